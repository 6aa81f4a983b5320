//! The queue and the history, as far as one caller may see them.

use serde::{Deserialize, Serialize};

use super::Approval;
use crate::gate::{Caller, Gate, GateError, Identity};
use crate::store::Page;

/// The rows in a page, unless fewer or more are asked for, and the most that can be.
const PAGE: u32 = 50;
const MAX_PAGE: u32 = 200;

/// Which requests to list.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApprovalQuery {
    /// Those that wait, or all.
    #[serde(default)]
    pub status: Which,
    /// The [`ApprovalList::next`] of the page before.
    pub before: Option<i64>,
    /// How many at most.
    pub limit: Option<u32>,
}

/// A choice of requests by their status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Which {
    /// Those that wait for a person.
    #[default]
    Pending,
    /// Every one.
    All,
}

impl Which {
    /// The word in a query.
    pub fn as_str(self) -> &'static str {
        match self {
            Which::Pending => "pending",
            Which::All => "all",
        }
    }
}

/// A page of requests.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApprovalList {
    /// Newest first.
    pub approvals: Vec<Approval>,
    /// The `before` of the next page, if there is one.
    pub next: Option<i64>,
    /// How many wait in all.
    pub waiting: i64,
}

impl Gate {
    /// A page of requests, for an approver or the host.
    pub async fn approvals(&self, caller: Caller, query: ApprovalQuery) -> Result<ApprovalList, GateError> {
        let identity = self.identify(caller).await?;
        if matches!(identity, Identity::Conversation { .. }) {
            identity.require_approver()?;
        }
        let (before, limit) = (query.before.unwrap_or(i64::MAX), query.limit.unwrap_or(PAGE));
        if !(1..=MAX_PAGE).contains(&limit) {
            return Err(GateError::Invalid(format!("`limit` is from 1 to {MAX_PAGE}")));
        }
        let (tenant, now) = (identity.tenant().cloned(), self.now());
        let read = self.read(move |db| {
            let page = match query.status {
                Which::Pending => db.waiting(tenant.as_deref(), now, before, limit)?,
                Which::All => db.all_approvals(tenant.as_deref(), before, limit)?,
            };
            Ok((page, db.waiting_count(tenant.as_deref(), now)?))
        });
        let (Page { items, next }, waiting) = read.await?;
        let approvals =
            items.into_iter().map(|row| Approval::seen_by(&identity, row, now)).collect::<Result<_, _>>()?;
        Ok(ApprovalList { approvals, next, waiting })
    }
}
