//! Which requests the webhook has yet to announce, and its secret.

use super::approvals::{SELECT, SELECT_WITHOUT_VIEW, approval_from_row};
use super::db::{Db, StoreError, params};
use crate::engine::ApprovalRecord;

impl dyn Db + '_ {
    /// Up to `limit` waiting requests that are due to be announced at `now`, each with its tries so far.
    pub fn due_notices(&mut self, now: i64, limit: i64) -> Result<Vec<(ApprovalRecord, i64)>, StoreError> {
        let select = SELECT.replace(" shown, settlement", " CAST(NULL AS TEXT), settlement, tries");
        let sql =
            format!("{select} WHERE status = 'pending' AND expires > ?1 AND notify <= ?1 ORDER BY notify LIMIT ?2");
        self.all(&sql, params![now, limit], |row| Ok((approval_from_row(row)?, row.int(12)?)))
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

    /// Replaces the webhook secret.
    pub fn set_webhook_secret(&mut self, secret: &str) -> Result<(), StoreError> {
        if self.execute("UPDATE webhook SET secret = ?1", params![secret])? == 0 {
            self.execute("INSERT INTO webhook (secret) VALUES (?1)", params![secret])?;
        }
        Ok(())
    }

    /// Whether any request has been opened since `watch_new_requests` last ran.
    pub fn has_unwatched_requests(&mut self) -> Result<bool, StoreError> {
        let sql = "SELECT 1 FROM webhook WHERE watched IS NULL OR watched < (SELECT max(seq) FROM approvals)";
        Ok(self.one(sql, &[], |_| Ok(()))?.is_some())
    }

    /// Queues an end notice for each request opened since the last call, unless it expired before `since`. The first
    /// call queues only the requests still pending at `now`.
    pub fn watch_new_requests(&mut self, since: i64, now: i64) -> Result<(), StoreError> {
        let insert = "INSERT INTO endings (seq, due, tries) SELECT seq, 0, 0 FROM approvals WHERE";
        match self.one("SELECT watched FROM webhook", &[], |row| row.optional_int(0))?.flatten() {
            Some(watched) => self.send(&format!("{insert} seq > ?1 AND expires > ?2"), params![watched, since])?,
            None => self.send(&format!("{insert} status = 'pending' AND expires > ?1"), params![now])?,
        }
        self.send("UPDATE webhook SET watched = (SELECT coalesce(max(seq), 0) FROM approvals)", &[])
    }

    /// Up to `limit` requests that have ended and are due to be announced at `now`, each with its tries so far.
    pub fn due_endings(&mut self, now: i64, limit: i64) -> Result<Vec<(ApprovalRecord, i64)>, StoreError> {
        let ended =
            "SELECT 1 FROM approvals WHERE approvals.seq = endings.seq AND (status <> 'pending' OR expires <= ?1)";
        let sql =
            format!("SELECT seq, tries FROM endings WHERE due <= ?1 AND EXISTS ({ended}) ORDER BY due, seq LIMIT ?2");
        let mut due = Vec::new();
        for (seq, tries) in self.all(&sql, params![now, limit], |row| Ok((row.int(0)?, row.int(1)?)))? {
            let record = self.one(&format!("{SELECT_WITHOUT_VIEW} WHERE seq = ?1"), params![seq], approval_from_row)?;
            due.extend(record.map(|record| (record, tries)));
        }
        Ok(due)
    }

    /// Sets when the end of the request that the decision `seq` opened is next announced; `None` is never again.
    pub fn schedule_ending(&mut self, seq: i64, next: Option<i64>, tries: i64) -> Result<(), StoreError> {
        match next {
            Some(due) => self.send("UPDATE endings SET due = ?2, tries = ?3 WHERE seq = ?1", params![seq, due, tries]),
            None => self.send("DELETE FROM endings WHERE seq = ?1", params![seq]),
        }
    }
}
