//! The JSON inside the record's entries. It is a stored format: add optional fields, and change no others.
//!
//! A body is kept for good and holds nothing that an agent read or wrote. Content may be pruned.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::ControlEvidence;
use crate::model::{Context, Event, EventId, Json, Principal, Trust, Verdict};
use crate::provenance::Recalled;
use crate::store::Status;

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
}

impl DecisionBody {
    /// Whether this decision let a call run that no earlier one had.
    pub fn ran(&self) -> bool {
        self.repeats.is_none() && (self.verdict == Verdict::Allow || self.observed)
    }
}

/// The content of a decision.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DecisionContent {
    /// The arguments.
    pub args: Json,
    /// The host's `resource`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<Json>,
    /// Where each control came from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<ControlEvidence>,
    /// The sum read for each of the tool's windows, this call included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub windows: Vec<SmolStr>,
}

/// The body of an approval or rejection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApprovalBody {
    /// The request's id.
    pub id: SmolStr,
    /// The call's digest.
    pub digest: String,
    /// `approved` or `rejected`.
    pub status: Status,
    /// Who decided; `None` for the shared token.
    pub approver: Option<SmolStr>,
    /// What is not asked about again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remember: Vec<Remember>,
}

/// The body of a revocation. Each conversation that a source influenced gets one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RevocationBody {
    /// The conversation's own events that are refuted from now on.
    pub events: Vec<EventId>,
    /// The first revoked event that it had in view, its ancestors' included.
    pub since: EventId,
    /// The place of the operator's order.
    pub order: i64,
}

/// One rule's approval of one value: a hash of the rule's fingerprint and the typed value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Remember(String);

impl Remember {
    pub(super) fn new(rule: &crate::lang::Rule, value: &crate::value::Value) -> Remember {
        Remember(crate::permit::sha256_hex(format!("{} {}", rule.fingerprint, value.key()).as_bytes()))
    }
}
