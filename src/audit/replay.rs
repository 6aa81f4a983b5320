//! Decides every recorded call again, with no model, clock or network.

use std::num::NonZeroUsize;
use std::sync::Arc;

use foldhash::HashSet;
use lru::LruCache;
use rust_decimal::Decimal;
use serde::Serialize;
use smol_str::SmolStr;

use super::ledger::{RecordLedger, ScratchSums};
use super::past::ReplayCache;
use super::{Record, each_entry};
use crate::engine::{
    self, AWAITING, ApprovalBody, CheckProgress, DecisionBody, DecisionContent, Effects, FROZEN, Ledger, Options,
    Permit, Proposal, Status, UNVERIFIED,
};
use crate::eval::Refusal;
use crate::gate::GateError;
use crate::lang::Program;
use crate::model::{Verdict, from_json};
use crate::store::{Db, EntryRow, Kind};

/// How many recent permits' sums are kept for retries. A retry of an older one counts twice in a window that is new.
const MAX_RETRIED_PERMITS: NonZeroUsize = NonZeroUsize::MIN.saturating_add(1 << 18);

/// A verdict, and the rules that matched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Outcome {
    /// The answer.
    pub verdict: Verdict,
    /// The rules' names, strictest first.
    pub rules: Vec<SmolStr>,
}

/// A recorded decision that comes out differently. It holds nothing that an agent read or wrote.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// The decision's sequence number in the record.
    pub entry: i64,
    /// When it was made, in milliseconds since 1970.
    pub time: i64,
    /// The call's tenant.
    pub tenant: SmolStr,
    /// Its principal.
    pub principal: SmolStr,
    /// Its conversation.
    pub conversation: Option<SmolStr>,
    /// Its tool.
    pub tool: SmolStr,
    /// What was recorded.
    pub was: Outcome,
    /// What comes out now.
    pub now: Outcome,
}

/// How a replay went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Replayed {
    /// The decisions that were made again.
    pub decisions: u64,
    /// Those among them that came out differently.
    pub changed: u64,
    /// The changed decisions that another version of Gatewright made. A new version may fix how calls are judged.
    pub changed_by_release: u64,
    /// The decisions left out, because they or their conversation's earlier entries have been pruned.
    pub pruned: u64,
}

impl Record {
    /// Gives `each` every decision whose verdict `policy` would change. With no policy, each decision is made under its
    /// own, and any difference in the verdict or the rules counts.
    ///
    /// Every call is judged on what had really happened before it, so one change does not lead to others.
    pub fn replay(
        &mut self,
        policy: Option<Arc<Program>>,
        each: &mut dyn FnMut(Change) -> anyhow::Result<()>,
    ) -> anyhow::Result<Replayed> {
        let measures = policy.iter().flat_map(|policy| &policy.tools).any(|tool| !tool.measures.is_empty());
        let sums = measures.then(ScratchSums::new).transpose()?;
        let (permit_sums, approved) = (LruCache::sparse(MAX_RETRIED_PERMITS), HashSet::default());
        let mut replayer = Replayer { past: ReplayCache::new(), policy, sums, permit_sums, approved };
        let (head, mut replayed) = (self.db.head()?.seq, Replayed::default());
        each_entry(self.db.as_mut(), 0, head, |db, entry| {
            if entry.kind == Kind::Approval {
                let body: ApprovalBody = from_json(entry.body.as_bytes())?;
                replayer.approved.extend((body.status == Status::Approved).then_some(body.id));
            }
            if entry.kind != Kind::Decision {
                return Ok(());
            }
            let body: DecisionBody = from_json(entry.body.as_bytes())?;
            let Some(now) = replayer.decide(db, entry, &body)? else {
                replayed.pruned += 1;
                return Ok(());
            };
            replayed.decisions += 1;
            let was = Outcome { verdict: body.verdict, rules: body.rules };
            let same_rules =
                now.rules.len() == was.rules.len() && now.rules.iter().all(|rule| was.rules.contains(rule));
            if now.verdict == was.verdict && (same_rules || replayer.policy.is_some()) {
                return Ok(());
            }
            replayed.changed += 1;
            replayed.changed_by_release += u64::from(body.version.as_deref() != Some(env!("CARGO_PKG_VERSION")));
            let (tenant, principal, tool) = (body.principal.tenant, body.principal.id, body.tool);
            let (conversation, time) = (entry.conversation.clone(), entry.time);
            each(Change { entry: entry.seq, time, tenant, principal, conversation, tool, was, now })
        })?;
        Ok(replayed)
    }
}

struct Replayer {
    past: ReplayCache,
    policy: Option<Arc<Program>>,
    sums: Option<ScratchSums>,
    /// By decision, the sums that recent permits read under `policy`. A retry reuses them, so that it is not counted
    /// twice.
    permit_sums: LruCache<i64, Vec<Decimal>>,
    /// The requests that people have approved, and that no decision has used.
    approved: HashSet<SmolStr>,
}

impl Replayer {
    /// `None` if what the decision rested on has been pruned.
    fn decide(&mut self, db: &mut dyn Db, entry: &EntryRow, body: &DecisionBody) -> Result<Option<Outcome>, GateError> {
        let used = body.approval.as_ref().filter(|_| body.verdict == Verdict::Allow);
        let was_approved = used.is_some_and(|id| self.approved.remove(id));
        let Some(content) = &entry.content else { return Ok(None) };
        let mut content: DecisionContent = from_json(content.as_bytes())?;
        let repeats = body.repeats.map(|seq| Permit::new(seq, entry.time, body, Some(&content)));
        let request = body.request(entry.conversation.clone(), &mut content);
        let mut proposal = Proposal::new(request, content.now.unwrap_or(entry.time));
        let own = self.past.program(db, &body.policy)?;
        let program = self.policy.as_ref().unwrap_or(&own);
        let then =
            entry.conversation.as_ref().map(|id| self.past.conversation(db, program, id, entry.seq)).transpose()?;
        let (history, gaps) = then.map_or((None, false), |then| (Some(&then.history), then.gaps));

        // Recover failed checks, freezes and waiting requests from the built-in reasons that the decision recorded.
        if body.has_reason(UNVERIFIED) {
            proposal.progress = CheckProgress::RecordedFailure;
        }
        let frozen = body.has_reason(FROZEN).then(|| Refusal::deny(FROZEN, "An operator had frozen this call."));
        let has_approvers = body.has_reason(AWAITING);
        let options = Options { observe: body.observed, has_approvers, frozen: frozen.as_ref(), ..Options::default() };
        let first_sums = body.repeats.and_then(|seq| self.permit_sums.get(&seq)).cloned();
        let scratch = self.sums.as_mut().map(|sums| sums.at(entry.time));
        let mut ledger = RecordLedger {
            entry,
            body,
            content: &content,
            own: &own,
            program,
            was_approved,
            repeats,
            first_sums,
            scratch,
        };
        let outcome = match engine::decide(program, history, &mut proposal, &mut ledger, options) {
            Ok(engine::Outcome::Decided(decided)) => {
                if body.is_permit() && body.call_id.is_some() && ledger.scratch.is_some() {
                    self.permit_sums.put(entry.seq, decided.assessment.windows);
                }
                let rules = decided.assessment.rules.into_iter().map(|rule| rule.name).collect();
                Outcome { verdict: decided.assessment.verdict, rules }
            }
            // A server would have answered with an error, and no permit.
            Ok(engine::Outcome::NeedsChecks(_)) | Err(GateError::Conflict(_)) => {
                Outcome { verdict: Verdict::Deny, rules: vec!["invalid_request".into()] }
            }
            Err(error) => return Err(error),
        };
        if body.is_permit() {
            ledger.apply(&entry.tenant, &Effects { spends: proposal.spends().to_vec(), ..Effects::default() })?;
        }
        Ok((!gaps).then_some(outcome))
    }
}
