//! The part of a decision that needs only the call and its conversation.
//!
//! A store has [`Proposal::precompute`] do it before taking its lock. Under the lock, the rules run again only if the
//! sums differ, and then with every search already made.

use std::convert::Infallible;
use std::sync::Arc;

use rust_decimal::Decimal;

use super::checks::pending_checks;
use super::evidence::SearchCache;
use super::{
    ApprovalView, Assessment, CallContext, CheckProgress, GateError, History, Ledger, Options, PendingChecks, Permit,
    RememberedApproval, Spend, Status, SumPlan, Terms, Write,
};
use crate::eval::Decision;
use crate::lang::Program;
use crate::model::{Request, Verdict};
use crate::permit::digest_of;
use crate::provenance::KeySet;

/// How long a request waits for its checks, in milliseconds. They run again before its approval is used.
const MAX_CHECKING: i64 = 120_000;

/// A call that is to be decided, with what has been worked out about it.
pub struct Proposal {
    /// The call.
    pub request: Request,
    /// Its digest.
    pub digest: String,
    /// When it was made, in milliseconds since 1970.
    pub now: i64,
    /// The W3C `traceparent` that it came with.
    pub traceparent: Option<smol_str::SmolStr>,
    /// How far its checks have got.
    pub progress: CheckProgress,
    /// The lasting approvals that the ledger has for it.
    pub(super) lasting: Vec<RememberedApproval>,
    cache: SearchCache,
    pub(super) evaluation: Option<Evaluation>,
    /// The cached hashes of what the call writes, and whether they were computed for an approved call.
    saved: Option<(bool, Arc<[KeySet]>)>,
}

/// What the rules say, for one reading of the sums.
pub(super) struct Evaluation {
    plan: SumPlan,
    pub assessment: Assessment,
    spends: Vec<Spend>,
    /// For a `confirm`: what its request would cover, and show.
    request: Option<(Terms, Option<Arc<str>>)>,
    pub pending: Option<PendingChecks>,
}

impl Proposal {
    /// `request`, made at the time `now`.
    pub fn new(request: Request, now: i64) -> Proposal {
        let digest = digest_of(&request);
        Proposal {
            request,
            digest,
            now,
            traceparent: None,
            progress: CheckProgress::NotBegun,
            lasting: Vec::new(),
            cache: SearchCache::default(),
            evaluation: None,
            saved: None,
        }
    }

    /// Works out all that needs no ledger, afresh. Gives the checks that the call waits for, if there are any.
    pub fn precompute(
        &mut self,
        program: &Program,
        history: Option<&History>,
        options: Options,
    ) -> Option<PendingChecks> {
        (self.cache, self.saved, self.evaluation, self.lasting) = Default::default();
        let repeats =
            self.request.call_id.as_ref().and_then(|id| history?.call(id)).is_some_and(|call| call.permit.is_some());
        let Ok(mut evaluation) =
            self.evaluate(program, history, &mut |plan| Ok::<_, Infallible>(plan.alone()), None, options);
        if let Some(pending) = evaluation.pending.take_if(|_| !repeats) {
            return Some(pending);
        }
        let verdict = self.evaluation.insert(evaluation).assessment.verdict;
        let may_last = self.lasting_keys().next().is_some();
        // With no conversation, only the ledger knows. Guessing so keeps the hashing of a write out of the lock.
        let approved = history.map_or(verdict == Verdict::Confirm && !may_last, |history| {
            history.approval_status(&self.digest) == Some(Status::Approved)
        });
        if !repeats && (verdict == Verdict::Allow || approved || may_last || options.observe) {
            self.saved(
                program,
                history,
                verdict != Verdict::Deny && (approved || (options.observe && verdict == Verdict::Confirm)),
            );
        }
        None
    }

    /// The series that the decision reads, each with the start of its window, and the series that a permit adds to.
    pub fn series(&self) -> impl Iterator<Item = (&str, Option<i64>)> {
        let spends = self.spends().iter().map(|spend| (spend.series.as_str(), None));
        self.evaluation.iter().flat_map(|evaluation| evaluation.plan.series()).chain(spends)
    }

    /// What a permit for it adds to the running sums, once its rules have run.
    pub fn spends(&self) -> &[Spend] {
        self.evaluation.as_ref().map_or(&[], |evaluation| &evaluation.spends)
    }

    /// Whether deciding it needs to look for a request for approval. A conversation knows which of its calls have one.
    pub fn may_have_request(&self, history: Option<&History>) -> bool {
        history.is_none_or(|history| history.approval_status(&self.digest).is_some())
            || self.asks()
            || !self.lasting.is_empty()
    }

    /// Whether the rules ask about it.
    pub fn asks(&self) -> bool {
        self.approval_terms().is_some()
    }

    pub(super) fn approval_terms(&self) -> Option<&(Terms, Option<Arc<str>>)> {
        self.evaluation.as_ref()?.request.as_ref()
    }

    /// The keys of the lasting approvals that could spare it a request.
    pub fn lasting_keys(&self) -> impl Iterator<Item = &String> {
        self.approval_terms().into_iter().flat_map(|(terms, _)| &terms.offers).map(|offer| &offer.covers.key)
    }

    /// Evaluates the call against the sums and lasting approvals in `ledger`, reusing the last evaluation if it holds.
    pub(super) fn read_ledger(
        &mut self,
        program: &Program,
        history: Option<&History>,
        ledger: &mut dyn Ledger,
        earlier: Option<&Permit>,
        options: Options,
    ) -> Result<&mut Evaluation, GateError> {
        // The sums already include a repeated call, so judge it on the sums that its first decision read.
        let first = earlier.filter(|permit| permit.policy == program.hash).and_then(|permit| permit.grounds.as_ref());
        let mut read = |plan: &SumPlan| match first {
            Some((_, windows)) => Ok(windows.iter().filter_map(|sum| sum.parse().ok()).collect()),
            None => ledger.sums(plan),
        };
        // Any lasting approvals here were read in a transaction that rolled back,
        // so discard the evaluation that used them.
        let last = self.evaluation.take().filter(|_| std::mem::take(&mut self.lasting).is_empty());
        let evaluation = match last {
            Some(last) if read(&last.plan)? == last.assessment.windows => last,
            last => self.evaluate(program, history, &mut read, last, options)?,
        };
        let windows = self.evaluation.insert(evaluation).assessment.windows.clone();
        let principal = &self.request.principal.id;
        let found = self.lasting_keys().map(|key| ledger.lasting(key, principal)).collect::<Result<Vec<_>, _>>()?;
        self.lasting = found.into_iter().flatten().collect();
        let evaluation = match self.evaluation.take() {
            Some(evaluation) if self.lasting.is_empty() => evaluation,
            _ => self.evaluate(program, history, &mut |_| Ok::<_, GateError>(windows.clone()), None, options)?,
        };
        Ok(self.evaluation.insert(evaluation))
    }

    /// Runs the rules. The approval view of the `last` evaluation is reused if the same rules match.
    fn evaluate<E>(
        &mut self,
        program: &Program,
        history: Option<&History>,
        windows: &mut dyn FnMut(&SumPlan) -> Result<Vec<Decimal>, E>,
        last: Option<Evaluation>,
        options: Options,
    ) -> Result<Evaluation, E> {
        let mut ctx = match CallContext::new(program, &self.request, history, self.now) {
            Ok(ctx) => ctx,
            Err(refusal) => {
                let (plan, assessment) = (SumPlan::default(), Decision::from(refusal).into());
                return Ok(Evaluation { plan, assessment, spends: Vec::new(), request: None, pending: None });
            }
        };
        let plan = std::mem::take(&mut ctx.plan);
        (ctx.windows, ctx.lasting, ctx.cache) =
            (windows(&plan)?, self.lasting.clone(), std::mem::take(&mut self.cache));
        ctx.use_remembered_unless_blocked(&self.digest);
        let mut decision = ctx.decision();
        let mut pending = pending_checks(options.checker, &ctx, &mut decision, &self.progress);
        if let Some(pending) = &mut pending {
            // A call that has a request waits for its checks: an approval must never be used without them.
            let asked = history.and_then(|history| history.approval_status(&self.digest));
            let is_new = !matches!(asked, Some(Status::Pending | Status::Approved));
            pending.may_defer =
                is_new && decision.verdict == Verdict::Confirm && options.has_approvers && !options.observe;
        }
        let deferred = pending.take_if(|pending| pending.may_defer && matches!(self.progress, CheckProgress::Deferred));
        let assessment = ctx.assessment(decision.clone());
        let request = (decision.verdict == Verdict::Confirm && pending.is_none()).then(|| {
            let same = last.filter(|last| last.assessment.rules == assessment.rules).and_then(|last| last.request);
            let view = || serde_json::to_string(&ApprovalView::new(&ctx, &decision)).ok().map(Arc::from);
            let shown =
                same.and_then(|(_, shown)| shown).or_else(|| (options.has_approvers && !options.observe).then(view)?);
            let checking_until = deferred.map(|_| self.now.saturating_add(MAX_CHECKING));
            (Terms { checking_until, ..Terms::new(&ctx, &decision) }, shown)
        });
        let spends = ctx.spends();
        self.cache = std::mem::take(&mut ctx.cache);
        Ok(Evaluation { plan, assessment, spends, request, pending })
    }

    pub(super) fn saved(&mut self, program: &Program, history: Option<&History>, approved: bool) -> Arc<[KeySet]> {
        if let Some((_, sets)) = self.saved.as_ref().filter(|(known, _)| *known == approved) {
            return sets.clone();
        }
        let sets: Arc<[KeySet]> = Write::of_call(program, &self.request, history, approved, self.now).into();
        self.saved.insert((approved, sets)).1.clone()
    }
}
