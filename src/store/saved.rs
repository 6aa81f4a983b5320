//! The hashes of what agents wrote.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use super::db::{Db, StoreError, params};
use crate::model::{Trust, from_json};
use crate::provenance::{KeySet, KeySetMeta, SetKind};

impl dyn Db + '_ {
    /// Keeps `set`, which comes with the entry `seq` of the open transaction.
    pub fn add_saved(&mut self, tenant: &str, seq: i64, set: &KeySet) -> Result<(), StoreError> {
        let keys: Vec<u8> = set.keys.iter().flat_map(|key| key.to_be_bytes()).collect();
        // A labelled set is never pruned: a tool may keep the value past its lifetime,
        // and it must still bring its labels.
        let expires = set.about.expires.filter(|_| set.about.labels.is_empty());
        let sql = "INSERT INTO saved_sets (tenant, seq, expires, about, keys) VALUES (?1, ?2, ?3, ?4, ?5)";
        self.send(sql, params![tenant, seq, expires, &serde_json::to_string(&set.about)?, keys.as_slice()])
    }

    /// Visits the sets of `tenant` that came with the entries after `after`, each with its entry's sequence number.
    pub fn each_saved(
        &mut self,
        tenant: &str,
        after: i64,
        mut visit: impl FnMut(i64, KeySet),
    ) -> Result<(), StoreError> {
        let sql = "SELECT seq, about, keys FROM saved_sets WHERE tenant = ?1 AND seq > ?2 ORDER BY seq";
        self.each(sql, params![tenant, after], &mut |row| {
            let keys = row.blob(2)?.as_chunks().0.iter().map(|key| i64::from_be_bytes(*key)).collect();
            visit(row.int(0)?, KeySet { about: row.json(1)?, keys });
            Ok(())
        })
    }

    /// Drops the sets that had expired by the time `before`.
    pub fn prune_saved(&mut self, before: i64) -> Result<u64, StoreError> {
        self.execute("DELETE FROM saved_sets WHERE expires < ?1", params![before])
    }

    /// Moves schema 2's rows, one for each hash, into sets. They name no tool, so every tool can read them back.
    pub(super) fn migrate_saved(&mut self) -> Result<(), StoreError> {
        let mut writes = BTreeMap::<(SmolStr, i64, SmolStr, SmolStr, Option<i64>), Vec<i64>>::new();
        self.each("SELECT tenant, entry, worth, author, expires, key FROM saved", &[], &mut |row| {
            let write =
                (row.text(0)?.into(), row.int(1)?, row.text(2)?.into(), row.text(3)?.into(), row.optional_int(4)?);
            writes.entry(write).or_default().push(row.int(5)?);
            Ok(())
        })?;
        for ((tenant, entry, taint, author, expires), mut keys) in writes {
            let (trust, labels, taints): (Trust, _, _) = from_json(taint.as_bytes())?;
            keys.sort_unstable();
            let about = KeySetMeta { author, trust, labels, taints, expires, ..KeySetMeta::of_kind(SetKind::Parts) };
            self.add_saved(&tenant, entry, &KeySet { about, keys })?;
        }
        self.define("DROP TABLE saved; DROP TABLE saved_keys")
    }
}
