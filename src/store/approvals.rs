//! Requests for a person's approval.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::db::{Db, Row, StoreError, params};
use super::log::from_word;

/// Where a request stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It waits for a person.
    Pending,
    /// The call may be asked for again, and gets one permit.
    Approved,
    /// The call is denied from now on.
    Rejected,
    /// It has had its permit.
    Used,
    /// Its time ran out, or the call came back with reasons that it does not show.
    Expired,
}

impl Status {
    /// The word that is stored and sent.
    pub fn as_str(self) -> &'static str {
        match self {
            Status::Pending => "pending",
            Status::Approved => "approved",
            Status::Rejected => "rejected",
            Status::Used => "used",
            Status::Expired => "expired",
        }
    }
}

/// One request. The gate owns the JSON inside.
#[derive(Clone, Debug)]
pub struct ApprovalRow {
    /// The place in the record of the decision that asked.
    pub seq: i64,
    /// Its id, which is no credential.
    pub id: SmolStr,
    /// The call's tenant.
    pub tenant: SmolStr,
    /// The call's principal.
    pub principal: SmolStr,
    /// The call's conversation; empty if it has none.
    pub conversation: SmolStr,
    /// The call's digest.
    pub digest: String,
    /// As stored: see [`ApprovalRow::status_at`].
    pub status: Status,
    /// Milliseconds since 1970.
    pub created: i64,
    /// When it can no longer be approved or used.
    pub expires: i64,
    /// What an approval would cover.
    pub terms: String,
    /// What the approver sees; `None` once pruned.
    pub shown: Option<String>,
    /// Who decided, when, and their note.
    pub settlement: Option<String>,
}

impl ApprovalRow {
    /// The columns that [`ApprovalRow::from_row`] reads.
    pub(super) const SELECT: &str = "SELECT seq, id, tenant, principal, conversation, digest, status, created, expires, \
                                     terms, shown, settlement FROM approvals";

    /// Its status at the time `now`.
    pub fn status_at(&self, now: i64) -> Status {
        match self.status {
            Status::Pending | Status::Approved if now >= self.expires => Status::Expired,
            status => status,
        }
    }

    pub(super) fn from_row(row: &dyn Row) -> Result<ApprovalRow, StoreError> {
        Ok(ApprovalRow {
            seq: row.int(0)?,
            id: row.text(1)?.into(),
            tenant: row.text(2)?.into(),
            principal: row.text(3)?.into(),
            conversation: row.text(4)?.into(),
            digest: row.text(5)?.into(),
            status: from_word(row.text(6)?)?,
            created: row.int(7)?,
            expires: row.int(8)?,
            terms: row.text(9)?.into(),
            shown: row.optional_text(10)?.map(Into::into),
            settlement: row.optional_text(11)?.map(Into::into),
        })
    }
}

impl dyn Db + '_ {
    /// The request `id`.
    pub fn approval(&mut self, id: &str) -> Result<Option<ApprovalRow>, StoreError> {
        self.one(&format!("{} WHERE id = ?1", ApprovalRow::SELECT), params![id], ApprovalRow::from_row)
    }

    /// The same, without [`ApprovalRow::shown`].
    pub fn approval_unshown(&mut self, id: &str) -> Result<Option<ApprovalRow>, StoreError> {
        let select = ApprovalRow::SELECT.replace(" shown,", " CAST(NULL AS TEXT),");
        self.one(&format!("{select} WHERE id = ?1"), params![id], ApprovalRow::from_row)
    }

    /// The latest request for one call in one conversation.
    pub fn approval_for(&mut self, digest: &str, conversation: &str) -> Result<Option<ApprovalRow>, StoreError> {
        let sql = format!("{} WHERE digest = ?1 AND conversation = ?2 ORDER BY seq DESC LIMIT 1", ApprovalRow::SELECT);
        self.one(&sql, params![digest, conversation], ApprovalRow::from_row)
    }

    /// How many of a principal's requests wait at the time `now`.
    pub fn pending_count(&mut self, tenant: &str, principal: &str, now: i64) -> Result<i64, StoreError> {
        let sql = "SELECT count(*) FROM approvals WHERE status = 'pending' AND tenant = ?1 AND principal = ?2 AND expires > ?3";
        Ok(self.one(sql, params![tenant, principal, now], |row| row.int(0))?.unwrap_or(0))
    }

    /// Adds a request.
    pub fn add_approval(&mut self, row: &ApprovalRow) -> Result<(), StoreError> {
        let ApprovalRow {
            seq,
            id,
            tenant,
            principal,
            conversation,
            digest,
            status,
            created,
            expires,
            terms,
            shown,
            ..
        } = row;
        let sql = "INSERT INTO approvals (seq, id, tenant, principal, conversation, digest, status, created, expires, terms, shown) \
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)";
        let (status, shown) = (status.as_str(), shown.as_ref());
        self.execute(
            sql,
            params![*seq, id, tenant, principal, conversation, digest, status, *created, *expires, terms, shown],
        )
        .map(drop)
    }

    /// Stores a request's status and settlement.
    pub fn update_approval(&mut self, row: &ApprovalRow) -> Result<(), StoreError> {
        let sql = "UPDATE approvals SET status = ?2, settlement = ?3 WHERE seq = ?1";
        self.execute(sql, params![row.seq, row.status.as_str(), row.settlement.as_ref()]).map(drop)
    }
}
