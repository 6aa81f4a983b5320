//! The record's entries. Their JSON is a stored format: add optional fields, and change no others.
//!
//! A body is kept for good and holds nothing that an agent read or wrote. Content may be pruned.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{ControlEvidence, Lineage, LookupEvidence, RememberedApproval, Spend, Status};
use crate::model::{Context, Event, EventId, Finding, Json, Principal, Request, Trust, Verdict};
use crate::provenance::Recalled;

/// Something that happened in a conversation.
#[derive(Clone, Debug)]
pub enum Entry {
    /// It began.
    Opening(Lineage),
    /// The agent read something.
    Event(EventContent),
    /// Passages were checked.
    Findings(Vec<Finding>),
    /// A call was decided. The content is `None` once pruned.
    Decision(Box<DecisionBody>, Option<DecisionContent>),
    /// A request for approval was settled or withdrawn.
    Approval(ApprovalBody),
    /// A source that it had read was revoked.
    Revocation(RevocationBody),
    /// A permitted call did not run.
    Release(ReleaseBody),
    /// Something that can no longer be read, and could have been anything.
    Gap,
}

/// The body of an event.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EventBody {
    /// The event's `type`.
    #[serde(rename = "type")]
    pub kind: SmolStr,
    /// The tool, for a result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<SmolStr>,
    /// Its lowest trust, under the policy of the time.
    pub trust: Trust,
    /// Its labels, under the policy of the time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<SmolStr>,
}

/// The content of an event, with all that was looked up for it, so that the log alone reproduces its effect.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EventContent {
    /// The event.
    pub event: Event,
    /// The earlier writes that it brings back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recalled: Vec<Recalled>,
    /// Labels that screening gave it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<SmolStr>,
}

impl From<Event> for EventContent {
    fn from(event: Event) -> EventContent {
        EventContent { event, recalled: Vec::new(), labels: Vec::new() }
    }
}

/// The body of a decision.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DecisionBody {
    /// Whom the agent acted for.
    pub principal: Principal,
    /// The tool.
    pub tool: SmolStr,
    /// The call's id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id: Option<SmolStr>,
    /// The call's digest.
    pub digest: String,
    /// The answer given.
    pub verdict: Verdict,
    /// The names of the rules that matched.
    pub rules: Vec<SmolStr>,
    /// The policy's hash.
    pub policy: String,
    /// The token's id.
    pub jti: String,
    /// The host's `context`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<Context>,
    /// The labels in view, which say whether the content may be exported.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<SmolStr>,
    /// The approval that it asked for or used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<SmolStr>,
    /// The earlier decision whose permit it gave again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<i64>,
    /// Whether the gate only observed, so that the call ran whatever the verdict.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub observed: bool,
    /// For a `confirm` in observe mode, which counts as approved: what that approval remembers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remember: Vec<RememberedApproval>,
    /// The rules that did not ask because an earlier approval was remembered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remembered: Vec<SmolStr>,
    /// The shadow rules that matched.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shadow: Vec<SmolStr>,
    /// The W3C `traceparent` that the request came with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<SmolStr>,
    /// The release that decided it; `None` before 0.3.0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<SmolStr>,
}

impl DecisionBody {
    /// Whether the rule or built-in reason called `name` matched.
    pub fn has_reason(&self, name: &str) -> bool {
        self.rules.iter().any(|rule| rule == name)
    }

    /// Whether this decision let a call run that no earlier one had.
    pub fn ran(&self) -> bool {
        self.repeats.is_none() && (self.verdict == Verdict::Allow || self.observed)
    }

    /// Whether the call ran and would also have run under enforcement, had every request been approved.
    pub fn is_permit(&self) -> bool {
        self.ran() && self.verdict != Verdict::Deny
    }

    /// The request that it answered in `conversation`, with the arguments and `resource` taken out of its `content`.
    pub fn request(&self, conversation: Option<SmolStr>, content: &mut DecisionContent) -> Request {
        let (args, resource) = (Arc::unwrap_or_clone(std::mem::take(&mut content.args)), content.resource.take());
        let DecisionBody { principal, tool, call_id, context, .. } = self;
        let (principal, tool, call_id, context) = (principal.clone(), tool.clone(), call_id.clone(), context.clone());
        Request { principal, tool, args, resource, call_id, conversation, context }
    }
}

/// The content of a decision.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DecisionContent {
    /// The arguments.
    pub args: Arc<Json>,
    /// The host's `resource`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<Json>,
    /// Where each control came from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<ControlEvidence>,
    /// Where the records that rules looked up came from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lookups: Vec<LookupEvidence>,
    /// The time that rules read as `now`, which can be a little before the entry's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub now: Option<i64>,
    /// The sum read for each of the tool's windows, this call included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub windows: Vec<SmolStr>,
    /// What its permit added to the running sums.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spends: Vec<Spend>,
    /// The lasting approvals that it found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lasting: Vec<RememberedApproval>,
}

/// The body of an entry of findings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FindingsBody {
    /// How many passages were checked.
    pub checked: usize,
    /// How many of them failed.
    pub refuted: usize,
    /// For each one that an approver overruled, their name; `None` for the shared token.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overruled_by: Vec<Option<SmolStr>>,
    /// The labels in view, which say whether the passages may be shown.
    pub labels: Vec<SmolStr>,
}

/// The body of a release: a permitted call did not run, and its spends were taken back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReleaseBody {
    /// The sequence number of the decision that permitted the call.
    pub decision: i64,
    /// The call's id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id: Option<SmolStr>,
    /// Whether its permit expired unredeemed. Otherwise the host said so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lapsed: bool,
}

/// The body of an approval, a rejection or a withdrawal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApprovalBody {
    /// The request's id.
    pub id: SmolStr,
    /// The call's digest.
    pub digest: String,
    /// `approved`, `rejected`, `pending` while more people must approve, or `expired` for a withdrawal.
    pub status: Status,
    /// Who decided; `None` for the shared token.
    pub approver: Option<SmolStr>,
    /// What is not asked about again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remember: Vec<RememberedApproval>,
    /// The ids of the lasting approvals that it gave.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lasting: Vec<SmolStr>,
    /// The bot that answered for the approver.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<SmolStr>,
}

/// The body of a revocation. Each conversation that a source influenced gets one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RevocationBody {
    /// The conversation's own events that are refuted from now on.
    pub events: Vec<EventId>,
    /// The first revoked event that it had in view, its ancestors' included.
    pub since: EventId,
    /// The sequence number of the entry that records the operator's order.
    pub order: i64,
}
