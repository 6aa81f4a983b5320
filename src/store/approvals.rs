//! Requests for a person's approval.

use super::db::{Db, Row, StoreError, params};
use super::log::from_word;
use crate::engine::ApprovalRecord;
use crate::model::from_json;

/// The columns that [`approval_from_row`] reads.
pub(super) const SELECT: &str = "SELECT seq, id, tenant, principal, conversation, digest, status, created, expires, \
                                 terms, shown, settlement FROM approvals";
/// The same, without the view, which can be large.
pub(super) const SELECT_WITHOUT_VIEW: &str = "SELECT seq, id, tenant, principal, conversation, digest, status, created, \
                                         expires, terms, CAST(NULL AS TEXT), settlement FROM approvals";

pub(super) fn approval_from_row(row: &dyn Row) -> Result<ApprovalRecord, StoreError> {
    Ok(ApprovalRecord {
        seq: row.int(0)?,
        id: row.text(1)?.into(),
        tenant: row.text(2)?.into(),
        principal: row.text(3)?.into(),
        conversation: row.text(4)?.into(),
        digest: row.text(5)?.into(),
        status: from_word(row.text(6)?)?,
        created: row.int(7)?,
        expires: row.int(8)?,
        terms: row.json(9)?,
        shown: row.optional_text(10)?.map(Into::into),
        settlement: row.optional_text(11)?.map(|json| from_json(json.as_bytes())).transpose()?,
    })
}

impl dyn Db + '_ {
    /// The request `id`.
    pub fn approval(&mut self, id: &str) -> Result<Option<ApprovalRecord>, StoreError> {
        self.one(&format!("{SELECT} WHERE id = ?1"), params![id], approval_from_row)
    }

    /// The same, without [`ApprovalRecord::shown`].
    pub fn approval_without_view(&mut self, id: &str) -> Result<Option<ApprovalRecord>, StoreError> {
        self.one(&format!("{SELECT_WITHOUT_VIEW} WHERE id = ?1"), params![id], approval_from_row)
    }

    pub(super) fn add_approval(&mut self, record: &ApprovalRecord) -> Result<(), StoreError> {
        let ApprovalRecord { seq, id, tenant, principal, conversation, digest, created, expires, .. } = record;
        let sql = "INSERT INTO approvals (seq, id, tenant, principal, conversation, digest, status, created, expires, terms, shown) \
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)";
        let (status, terms, shown) =
            (record.status.as_str(), serde_json::to_string(&record.terms)?, record.shown.as_deref());
        self.send(
            sql,
            params![*seq, id, tenant, principal, conversation, digest, status, *created, *expires, &terms, shown],
        )
    }

    /// Stores a request's status, terms and settlement.
    pub fn update_approval(&mut self, record: &ApprovalRecord) -> Result<(), StoreError> {
        let settlement = record.settlement.as_ref().map(serde_json::to_string).transpose()?;
        let sql = "UPDATE approvals SET status = ?2, terms = ?3, settlement = ?4 WHERE seq = ?1";
        self.send(
            sql,
            params![record.seq, record.status.as_str(), &serde_json::to_string(&record.terms)?, settlement.as_ref()],
        )
    }

    /// Replaces what the request that the decision `seq` opened shows, unless that has been pruned.
    pub fn replace_view(&mut self, seq: i64, shown: &str) -> Result<(), StoreError> {
        self.send("UPDATE approvals SET shown = ?2 WHERE seq = ?1 AND shown IS NOT NULL", params![seq, shown])
    }
}
