//! The hashes of what agents wrote.

use std::sync::LazyLock;

use smol_str::SmolStr;

use super::db::{Db, Param, StoreError, params};
use super::log::Tx;

/// Keys are looked up this many at a time.
const KEYS_A_QUERY: usize = 128;
/// A row of `saved_keys` holds this many, and this many rows are read at once.
const KEYS_A_ROW: usize = 1024;
const MAX_ROWS: i64 = 4096;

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

impl Tx<'_> {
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
        self.db().insert_all(sql, 6, &values)?;
        let entry = self.head().seq + 1;
        rows.chunks(KEYS_A_ROW).try_for_each(|rows| {
            let keys = hex::encode(rows.iter().flat_map(|row| row.key.to_be_bytes()).collect::<Vec<_>>());
            self.db().send("INSERT INTO saved_keys (entry, keys) VALUES (?1, ?2)", params![entry, &keys])
        })
    }
}

impl dyn Db + '_ {
    /// Visits the keys saved since the record ended at `entry`. Says whether they were few enough to visit all.
    pub fn keys_saved_after(&mut self, entry: i64, visit: &mut dyn FnMut(i64)) -> Result<bool, StoreError> {
        let (sql, mut rows) = ("SELECT keys FROM saved_keys WHERE entry > ?1 ORDER BY entry LIMIT ?2", 0);
        self.each(sql, params![entry, MAX_ROWS], &mut |row| {
            let keys = hex::decode(row.text(0)?).map_err(StoreError::new)?;
            keys.as_chunks().0.iter().for_each(|key| visit(i64::from_be_bytes(*key)));
            rows += 1;
            Ok(())
        })?;
        Ok(rows < MAX_ROWS)
    }

    /// Visits up to `most` keys, in order, that follow a tenant and key. Gives the last, if more may follow.
    pub fn saved_keys(
        &mut self,
        (tenant, key): &(SmolStr, i64),
        most: usize,
        visit: &mut dyn FnMut(i64),
    ) -> Result<Option<(SmolStr, i64)>, StoreError> {
        let sql = "SELECT tenant, key FROM saved WHERE (tenant, key) > (?1, ?2) ORDER BY tenant, key LIMIT ?3";
        let (mut left, mut last) = (most, None);
        self.each(sql, params![tenant, *key, i64::try_from(most).map_err(StoreError::new)?], &mut |row| {
            visit(row.int(1)?);
            left -= 1;
            if left == 0 {
                last = Some((row.text(0)?.into(), row.int(1)?));
            }
            Ok(())
        })?;
        Ok(last)
    }

    /// What `tenant` has saved under any of `keys`.
    pub fn saved(&mut self, tenant: &str, keys: &[i64]) -> Result<Vec<SavedRow>, StoreError> {
        static SQL: LazyLock<String> = LazyLock::new(|| {
            let places = (2..KEYS_A_QUERY + 2).map(|place| format!("?{place}")).collect::<Vec<_>>().join(", ");
            format!("SELECT key, worth, author, entry, expires FROM saved WHERE tenant = ?1 AND key IN ({places})")
        });
        let mut rows = Vec::new();
        for keys in keys.chunks(KEYS_A_QUERY) {
            let mut values = vec![Param::Text(tenant)];
            values.extend(keys.iter().cycle().take(KEYS_A_QUERY).map(|key| Param::Int(*key)));
            rows.extend(self.all(&SQL, &values, |row| {
                let (worth, author) = (row.text(1)?.into(), row.text(2)?.into());
                Ok(SavedRow { key: row.int(0)?, worth, author, entry: row.int(3)?, expires: row.optional_int(4)? })
            })?);
        }
        Ok(rows)
    }
}
