//! The reads that a decision makes under the lock. A batch has all of them made in the lock's own round trip.

use rust_decimal::Decimal;
use smol_str::SmolStr;

use super::approvals::{SELECT_WITHOUT_VIEW, approval_from_row};
use super::db::{Query, Row, StoreError, params};
use crate::engine::{ApprovalRecord, Grant, Lineage, RememberedApproval};

/// Something that a job will read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lookup {
    /// The sequence number of a conversation's last entry.
    LastEntry(SmolStr),
    /// A series' running sum as of a time.
    Sum(String, i64),
    /// The latest request for a digest in a conversation.
    Approval(String, SmolStr),
    /// How many requests wait for a tenant's principal.
    Pending(SmolStr, SmolStr),
    /// What a tenant's principal's `call_id` stands for, outside any conversation.
    Call(SmolStr, SmolStr, SmolStr),
    /// The widest lasting approval under a key, for a principal.
    Lasting(String, SmolStr),
    /// A conversation.
    Conversation(SmolStr),
    /// Whether the permit with this id has been redeemed or released.
    Redemption(String),
}

/// What a [`Lookup`] found.
#[derive(Clone, Debug, Default)]
pub(super) enum Found {
    #[default]
    Nothing,
    Number(i64),
    /// The time of the last spend so far, and the sum.
    Sum(i64, Decimal),
    Approval(Box<ApprovalRecord>),
    Call {
        digest: String,
        decision: i64,
        permit: Option<i64>,
    },
    Lasting(RememberedApproval),
    Conversation(Box<Lineage>),
    ErasedConversation,
}

static APPROVAL: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
    format!("{SELECT_WITHOUT_VIEW} WHERE digest = ?1 AND conversation = ?2 ORDER BY seq DESC LIMIT 1")
});

impl Lookup {
    /// The lookup of a principal's `call_id`.
    pub fn call(principal: &crate::model::Principal, call_id: &str) -> Lookup {
        Lookup::Call(principal.tenant.clone(), smol_str::format_smolstr!("principal {}", principal.id), call_id.into())
    }

    pub(super) fn query(&self, now: i64) -> Query<'_> {
        let (sql, params): (&str, &[_]) = match self {
            Lookup::LastEntry(id) => {
                ("SELECT seq FROM log WHERE conversation = ?1 ORDER BY seq DESC LIMIT 1", params![id])
            }
            Lookup::Sum(series, time) => (
                "SELECT time, sum FROM spends WHERE series = ?1 AND time <= ?2 ORDER BY time DESC LIMIT 1",
                params![series, *time],
            ),
            Lookup::Approval(digest, conversation) => (&APPROVAL, params![digest, conversation]),
            Lookup::Pending(tenant, principal) => (
                "SELECT count(*) FROM approvals WHERE status = 'pending' AND tenant = ?1 AND principal = ?2 AND expires > ?3",
                params![tenant, principal, now],
            ),
            Lookup::Call(tenant, holder, call_id) => (
                "SELECT digest, decision, permit FROM calls WHERE tenant = ?1 AND holder = ?2 AND call_id = ?3",
                params![tenant, holder, call_id],
            ),
            Lookup::Lasting(key, _) => ("SELECT about FROM lasting WHERE key = ?1 AND expires > ?2", params![key, now]),
            Lookup::Conversation(id) => ("SELECT opening, tenant FROM conversations WHERE id = ?1", params![id]),
            Lookup::Redemption(jti) => ("SELECT expires FROM redemptions WHERE jti = ?1", params![jti]),
        };
        Query { sql, params: params.to_vec() }
    }

    /// Adds a row of its query to what has been `found`.
    pub(super) fn read(&self, row: &dyn Row, found: &mut Found) -> Result<(), StoreError> {
        *found = match self {
            Lookup::Lasting(_, principal) => match (row.json::<Grant>(0)?, &*found) {
                (new, _) if !new.holds_for(principal) => return Ok(()),
                (new, Found::Lasting(wider)) if wider.up_to >= new.offer.covers.up_to => return Ok(()),
                (new, _) => Found::Lasting(new.offer.covers),
            },
            Lookup::LastEntry(_) | Lookup::Pending(..) | Lookup::Redemption(_) => Found::Number(row.int(0)?),
            Lookup::Sum(..) => Found::Sum(row.int(0)?, row.text(1)?.parse().map_err(StoreError::new)?),
            Lookup::Approval(..) => Found::Approval(approval_from_row(row)?.into()),
            Lookup::Call(..) => {
                Found::Call { digest: row.text(0)?.into(), decision: row.int(1)?, permit: row.optional_int(2)? }
            }
            Lookup::Conversation(_) if row.text(1)?.is_empty() => Found::ErasedConversation,
            Lookup::Conversation(_) => Found::Conversation(row.json(0)?),
        };
        Ok(())
    }
}
