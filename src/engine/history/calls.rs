//! A conversation's calls: what each `call_id` stands for, and which results have yet to be reported.

use std::sync::Arc;

use smol_str::SmolStr;

use crate::engine::{DecisionBody, DecisionContent};
use crate::model::{Json, Labels, Verdict};
use crate::provenance::ReturnsRules;

/// What one `call_id` stands for.
#[derive(Clone, Debug)]
pub struct CallRecord {
    /// The call's digest.
    pub digest: String,
    /// The sequence number of the call's latest decision.
    pub decision: i64,
    /// Its permit, if it has had one.
    pub permit: Option<Permit>,
}

/// The decision that first let a call run.
#[derive(Clone, Debug)]
pub struct Permit {
    /// The decision's sequence number.
    pub seq: i64,
    /// Milliseconds since 1970.
    pub time: i64,
    /// `Allow`, or `Confirm` if the gate only observed.
    pub verdict: Verdict,
    /// The token's id.
    pub jti: String,
    /// The policy's hash.
    pub policy: String,
    /// The host's `resource` and the sums that were read; `None` once pruned.
    pub grounds: Option<(Option<Json>, Vec<SmolStr>)>,
    /// Whether a source that it had in view has been revoked since.
    pub revoked: bool,
}

impl Permit {
    /// The permit that the decision at `seq` gave.
    pub fn new(seq: i64, time: i64, body: &DecisionBody, content: Option<&DecisionContent>) -> Permit {
        let grounds = content.map(|content| (content.resource.clone(), content.windows.clone()));
        let (jti, policy) = (body.jti.clone(), body.policy.clone());
        Permit { seq, time, verdict: body.verdict, jti, policy, grounds, revoked: false }
    }
}

/// A call with a `call_id`, with what its result needs.
#[derive(Debug)]
pub struct NamedCall {
    pub record: CallRecord,
    pub tool: SmolStr,
    /// `None` once pruned.
    pub args: Option<Arc<Json>>,
}

/// A permitted call whose result has not been reported.
#[derive(Debug)]
pub struct Outstanding {
    /// The decision's sequence number.
    pub seq: i64,
    pub conversation: SmolStr,
    pub tool: SmolStr,
    pub call_id: Option<SmolStr>,
    pub args: Arc<Json>,
    /// All the labels that the result could have.
    pub labels: Labels,
    /// Whether a field could break its `max` or `as`, and so be untrusted.
    pub may_violate_returns: bool,
}

impl Outstanding {
    /// Whether a result read by these clauses could have a field that breaks its `max` or `as`.
    pub fn may_violate_returns(reading: &ReturnsRules) -> bool {
        reading.clauses.iter().any(|clause| clause.returns.max.is_some() || clause.returns.kind.is_some())
    }

    /// Whether a result of this tool could be this call's. Hosts leave out arguments, or add their defaults.
    pub fn is_answered_by(&self, call_id: Option<&SmolStr>, args: Option<&Json>) -> bool {
        if let Some((own, given)) = self.call_id.as_ref().zip(call_id) {
            return own == given;
        }
        let given = args.and_then(Json::as_object).unwrap_or_default();
        given.iter().all(|(name, value)| self.args.get(name).is_none_or(|own| own == value))
    }
}
