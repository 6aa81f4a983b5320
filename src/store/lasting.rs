//! Lasting approvals.

use super::db::{Db, StoreError, params};
use crate::engine::Grant;

impl dyn Db + '_ {
    pub(super) fn add_grant(&mut self, grant: &Grant) -> Result<(), StoreError> {
        let Grant { id, tenant, entry, expires, offer, .. } = grant;
        let sql = "INSERT INTO lasting (id, key, tenant, entry, expires, about) VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        self.send(sql, params![id, &offer.covers.key, tenant, *entry, *expires, &serde_json::to_string(grant)?])
    }

    /// Those in force at the time `now`, in one tenant or in all, the newest first.
    pub fn grants(&mut self, tenant: Option<&str>, now: i64) -> Result<Vec<Grant>, StoreError> {
        let sql = "SELECT about FROM lasting WHERE expires > ?1 AND (?2 = '' OR tenant = ?2) ORDER BY entry DESC, id";
        self.all(sql, params![now, tenant.unwrap_or_default()], |row| row.json(0))
    }

    /// The lasting approval `id`.
    pub fn grant(&mut self, id: &str) -> Result<Option<Grant>, StoreError> {
        self.one("SELECT about FROM lasting WHERE id = ?1", params![id], |row| row.json(0))
    }

    /// Ends the lasting approval `id`.
    pub fn remove_grant(&mut self, id: &str) -> Result<(), StoreError> {
        self.send("DELETE FROM lasting WHERE id = ?1", params![id])
    }

    /// Ends those that were given on the request of the decision `entry`, and gives their number.
    pub fn remove_grants_of(&mut self, entry: i64) -> Result<u64, StoreError> {
        self.execute("DELETE FROM lasting WHERE entry = ?1", params![entry])
    }

    /// Drops those that had ended by the time `before`.
    pub fn prune_grants(&mut self, before: i64) -> Result<u64, StoreError> {
        self.execute("DELETE FROM lasting WHERE expires < ?1", params![before])
    }
}
