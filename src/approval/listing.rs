//! The queue and the history, as far as one caller may see them.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::Approval;
use crate::engine::{Argument, ControlEvidence, DecisionBody, DecisionContent, SECRET};
use crate::gate::{Caller, Gate, GateError, Identity};
use crate::model::{Verdict, from_json};
use crate::store::{EntryRow, Page};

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

/// A decision in the record.
#[derive(Clone, Debug)]
pub struct PastDecision {
    /// Its place.
    pub seq: i64,
    /// Milliseconds since 1970.
    pub time: i64,
    /// Its conversation.
    pub conversation: Option<SmolStr>,
    /// What was decided.
    pub body: DecisionBody,
    /// The arguments. Where a secret was in view, only those that hold a control.
    pub arguments: Vec<Argument>,
    /// Where each control came from.
    pub evidence: Vec<ControlEvidence>,
    /// Why arguments are missing, if some are.
    pub withheld: Option<&'static str>,
}

/// Why an entry has no content to show.
pub(super) const NO_CONTENT: &str = "Pruned, or too large to show here.";

impl PastDecision {
    pub(super) fn read(entry: &EntryRow) -> Result<PastDecision, GateError> {
        let body: DecisionBody = from_json(entry.body.as_bytes())?;
        let content = entry.content.as_ref().map(|json| from_json::<DecisionContent>(json.as_bytes())).transpose()?;
        let mut withheld = content.is_none().then_some(NO_CONTENT);
        let (mut arguments, evidence) =
            content.map(|content| (Argument::all(&content.args), content.evidence)).unwrap_or_default();
        if body.labels.iter().any(|label| label == SECRET) {
            let all = arguments.len();
            arguments.retain(|argument| evidence.iter().any(|evidence| argument.holds(&evidence.control)));
            withheld =
                withheld.or((arguments.len() < all).then_some("Arguments that could hold a secret are withheld."));
        }
        let (seq, time, conversation) = (entry.seq, entry.time, entry.conversation.clone());
        Ok(PastDecision { seq, time, conversation, body, arguments, evidence, withheld })
    }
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

    /// A page of decisions, for an approver.
    pub async fn past_decisions(
        &self,
        caller: Caller,
        verdict: Option<Verdict>,
        before: Option<i64>,
    ) -> Result<Page<PastDecision>, GateError> {
        let identity = self.identify(caller).await?;
        identity.require_approver()?;
        let (tenant, before) = (identity.tenant().cloned(), before.unwrap_or(i64::MAX));
        let page = self.read(move |db| db.decision_page(tenant.as_deref(), verdict, before, PAGE)).await?;
        Ok(Page { items: page.items.iter().map(PastDecision::read).collect::<Result<_, _>>()?, next: page.next })
    }
}
