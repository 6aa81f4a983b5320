//! Which requests the webhook has yet to announce, and its secret.

use super::approvals::{SELECT, approval_from_row};
use super::db::{Db, StoreError, params};
use crate::engine::ApprovalRecord;

impl dyn Db + '_ {
    /// Up to `most` waiting requests that are due to be announced at `now`, each with its tries so far.
    pub fn due_notices(&mut self, now: i64, most: i64) -> Result<Vec<(ApprovalRecord, i64)>, StoreError> {
        let select = SELECT.replace(" shown, settlement", " CAST(NULL AS TEXT), settlement, tries");
        let sql =
            format!("{select} WHERE status = 'pending' AND expires > ?1 AND notify <= ?1 ORDER BY notify LIMIT ?2");
        self.all(&sql, params![now, most], |row| Ok((approval_from_row(row)?, row.int(12)?)))
    }

    /// Sets when the request `id` is next announced; `None` is never again.
    pub fn schedule_notice(&mut self, id: &str, next: Option<i64>, tries: i64) -> Result<(), StoreError> {
        let sql = "UPDATE approvals SET notify = ?2, tries = ?3 WHERE id = ?1 AND notify IS NOT NULL";
        self.execute(sql, params![id, next, tries]).map(drop)
    }

    /// What webhooks are signed with.
    pub fn webhook_secret(&mut self) -> Result<Option<String>, StoreError> {
        self.one("SELECT secret FROM webhook", &[], |row| Ok(row.text(0)?.into()))
    }

    /// Replaces it.
    pub fn set_webhook_secret(&mut self, secret: &str) -> Result<(), StoreError> {
        self.execute("DELETE FROM webhook", &[])?;
        self.execute("INSERT INTO webhook (secret) VALUES (?1)", params![secret]).map(drop)
    }
}
