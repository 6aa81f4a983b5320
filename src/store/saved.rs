//! The hashes of what agents wrote.

use std::fmt::Write;

use smol_str::SmolStr;

use super::db::{Db, Param, StoreError, params};

/// Keys are looked up this many at a time.
const KEYS_A_QUERY: usize = 128;

/// One part of a write.
#[derive(Clone, Debug)]
pub struct SavedRow {
    /// The part's hash.
    pub key: i64,
    /// Its trust, labels and taint, as JSON.
    pub worth: SmolStr,
    /// The principal whose agent wrote it.
    pub author: SmolStr,
    /// The write's place in the record.
    pub entry: i64,
    /// When its trust runs out.
    pub expires: Option<i64>,
}

impl dyn Db + '_ {
    /// Keeps `rows`. Writing the same part again only renews its expiry.
    pub fn save(&mut self, tenant: &str, rows: &[SavedRow]) -> Result<(), StoreError> {
        let mut values: Vec<Param> = Vec::with_capacity(6 * rows.len());
        let mut seen = foldhash::HashSet::default();
        for row in rows.iter().filter(|row| seen.insert((row.key, &row.worth))) {
            values.extend(params![tenant, row.key, &row.worth, &row.author, row.entry, row.expires]);
        }
        let sql = "INSERT INTO saved (tenant, key, worth, author, entry, expires) VALUES (?1, ?2, ?3, ?4, ?5, ?6) \
                   ON CONFLICT (tenant, key, worth) DO UPDATE \
                   SET author = excluded.author, entry = excluded.entry, expires = excluded.expires \
                   WHERE saved.expires < excluded.expires";
        self.insert_all(sql, 6, &values)
    }

    /// Whether `tenant` has saved anything.
    pub fn has_saved(&mut self, tenant: &str) -> Result<bool, StoreError> {
        Ok(self.one("SELECT key FROM saved WHERE tenant = ?1 LIMIT 1", params![tenant], |_| Ok(()))?.is_some())
    }

    /// What `tenant` has saved under any of `keys`.
    pub fn saved(&mut self, tenant: &str, keys: &[i64]) -> Result<Vec<SavedRow>, StoreError> {
        let mut sql =
            "SELECT key, worth, author, entry, expires FROM saved WHERE tenant = ?1 AND key IN (?2".to_owned();
        (3..=KEYS_A_QUERY + 1).try_for_each(|place| write!(sql, ", ?{place}")).map_err(StoreError::new)?;
        sql.push(')');
        let mut rows = Vec::new();
        for keys in keys.chunks(KEYS_A_QUERY) {
            let mut values = vec![Param::Text(tenant)];
            values.extend(keys.iter().cycle().take(KEYS_A_QUERY).map(|key| Param::Int(*key)));
            rows.extend(self.all(&sql, &values, |row| {
                let (worth, author) = (row.text(1)?.into(), row.text(2)?.into());
                Ok(SavedRow { key: row.int(0)?, worth, author, entry: row.int(3)?, expires: row.optional_int(4)? })
            })?);
        }
        Ok(rows)
    }
}
