//! Decides every recorded call again, with no model, clock or network.

use std::sync::Arc;

use serde::Serialize;
use smol_str::SmolStr;

use super::past::Past;
use super::{Record, each_entry};
use crate::engine::{CallContext, DecisionBody, DecisionContent, Effects, FROZEN, Ledger, Reason, reconsider};
use crate::eval::{Decision, Refusal};
use crate::gate::GateError;
use crate::lang::{Program, Window};
use crate::model::{Request, Verdict, from_json};
use crate::store::{Db, EntryRow, Kind, Location, StoreError, Tx};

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
    /// The decision's place in the record.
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
    /// Those among the latter that another release decided. A release may mend how calls are judged.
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
        let mut replayer = Replayer { past: Past::new(), policy, sums: measures.then(Sums::new).transpose()? };
        let (head, mut replayed) = (self.db.head()?.seq, Replayed::default());
        each_entry(self.db.as_mut(), 0, head, |db, entry| {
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
    past: Past,
    policy: Option<Arc<Program>>,
    sums: Option<Sums>,
}

/// Running sums for the windows that only the new policy has. They are in a scratch file, since they grow with the log.
struct Sums {
    db: Box<dyn Db>,
    _folder: tempfile::TempDir,
}

impl Sums {
    fn new() -> Result<Sums, StoreError> {
        let folder = tempfile::tempdir().map_err(StoreError::new)?;
        let mut db = Location::File(folder.path().join("sums.db")).connect()?;
        db.migrate()?;
        db.begin()?;
        Ok(Sums { db, _folder: folder })
    }
}

impl Replayer {
    /// `None` if what the decision rested on has been pruned.
    fn decide(&mut self, db: &mut dyn Db, entry: &EntryRow, body: &DecisionBody) -> Result<Option<Outcome>, GateError> {
        let Some(content) = &entry.content else { return Ok(None) };
        if body.rules.iter().any(|rule| rule == FROZEN) {
            return Ok(Some(Outcome { verdict: Verdict::Deny, rules: vec![FROZEN.into()] }));
        }
        let DecisionContent { args, resource, windows, lasting, now, .. } = from_json(content.as_bytes())?;
        let args = Arc::unwrap_or_clone(args);
        let (principal, tool, context) = (body.principal.clone(), body.tool.clone(), body.context.clone());
        let (call_id, conversation) = (body.call_id.clone(), entry.conversation.clone());
        let request = Request { principal, tool, args, resource, call_id, conversation, context };
        let own = self.past.program(db, &body.policy)?;
        let program = self.policy.as_ref().unwrap_or(&own);
        let then =
            entry.conversation.as_ref().map(|id| self.past.conversation(db, program, id, entry.seq)).transpose()?;
        let gaps = then.as_ref().is_some_and(|then| then.gaps);
        let refused = |refusal: Refusal| Ok((!gaps).then(|| outcome(&refusal.into())));
        let mut case =
            match CallContext::new(program, &request, then.map(|then| &then.history), now.unwrap_or(entry.time)) {
                Ok(case) => case,
                Err(refusal) => return refused(refusal),
            };

        let plan = match case.sum_plan(entry.time) {
            Ok(plan) => plan,
            Err(refusal) => return refused(refusal),
        };
        let mut sums = self.sums.as_mut().map(|sums| Tx::scratch(sums.db.as_mut(), entry.time));
        case.windows = sums
            .as_mut()
            .map_or_else(|| Ok(plan.alone()), |sums| plan.read(|series, since| sums.spent(series, since)))?;
        case.lasting = lasting;
        let recorded = own.tool(&body.tool).map(|tool| tool.windows.as_slice()).unwrap_or_default();
        for (index, (sum, window)) in case.windows.iter_mut().zip(&case.call.tool.windows).enumerate() {
            let same =
                |old: &Window| (&old.measures, old.per, old.within) == (&window.measures, window.per, window.within);
            let place = if program.hash == own.hash { Some(index) } else { recorded.iter().position(same) };
            if let Some(read) = place.and_then(|place| windows.get(place)) {
                *sum = read.parse().map_err(StoreError::new)?;
            }
        }
        if let Some(sums) = sums.as_mut().filter(|_| body.is_permit()) {
            sums.apply(&entry.tenant, &Effects { spends: case.spends(), ..Effects::default() })?;
        }
        Ok((!gaps).then(|| outcome(&reconsider(&mut case, body))))
    }
}

fn outcome(decision: &Decision) -> Outcome {
    Outcome { verdict: decision.verdict, rules: Reason::all(decision).into_iter().map(|reason| reason.name).collect() }
}
