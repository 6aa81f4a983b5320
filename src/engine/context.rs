//! One call, with everything that bears on it.

use rust_decimal::Decimal;
use smallvec::{SmallVec, smallvec};

use super::evidence::SearchCache;
use super::{
    Assessment, Assumption, CallEvidence, ControlEvidence, Excerpt, History, LookupEvidence, Reason,
    RememberedApproval, SumPlan,
};
use crate::eval::{Assumed, Call, Covered, Decision, Evaluator, Evidence, Matched, Refusal, read_scope};
use crate::lang::{Program, Rule};
use crate::model::{Labels, Request, Trust, Verdict};
use crate::provenance::Occurrence;
use crate::value::{Accessor, Value};

/// The built-in reason for a call whose verdict depends on a result that has not been reported yet.
const OUTSTANDING: &str = "outstanding_result";

/// The most lookup records cited as evidence. It is capped because a rule may read every record of a lookup.
const MAX_LOOKUP_EVIDENCE: usize = 32;

/// A well-typed call, ready to be judged.
pub struct CallContext<'p, 'a> {
    /// The call.
    pub call: Call<'p>,
    /// The request that it was read from.
    pub request: &'a Request,
    /// Its conversation.
    pub history: Option<&'a History>,
    /// The sums that its rules read.
    pub plan: SumPlan,
    /// The sum over each of the tool's windows, this call included. A rule that reads a missing one asks a person.
    pub windows: Vec<Decimal>,
    /// The lasting approvals that may bear on it.
    pub lasting: Vec<RememberedApproval>,
    context: Assumed,
    /// The fields of each scope that the call must pass under.
    scopes: SmallVec<[Vec<Value>; 1]>,
    /// Whether remembered approvals count. They do not for a call whose own request waits or was rejected.
    pub(super) use_remembered: bool,
    pub(super) cache: SearchCache,
}

impl<'p, 'a> CallContext<'p, 'a> {
    /// Checks the call, its `context` and its conversation's scopes. Each window holds this call alone, until the caller
    /// has read the `plan`.
    ///
    /// `now` is in milliseconds since 1970; 0 is a clock that was never set, which leaves the rules' `now` unknown.
    #[inline]
    pub fn new(
        program: &'p Program,
        request: &'a Request,
        history: Option<&'a History>,
        now: i64,
    ) -> Result<Self, Refusal> {
        // Build the value in place: moving the struct costs about 5% of a stateless decision.
        let mut built = CallContext::without_sums(program, request, history, now);
        if let Ok(ctx) = &mut built
            && !ctx.call.tool.windows.is_empty()
        {
            match ctx.sum_plan(now) {
                Ok(plan) => (ctx.windows, ctx.plan) = (plan.alone(), plan),
                Err(refusal) => built = Err(refusal),
            }
        }
        built
    }

    #[inline(always)]
    fn without_sums(
        program: &'p Program,
        request: &'a Request,
        history: Option<&'a History>,
        now: i64,
    ) -> Result<Self, Refusal> {
        let call = Call::read(program, request)?;
        let mut context = match history {
            Some(_) => Assumed::UNLIMITED.with(program, request.context.as_ref())?,
            None => Assumed::from_context(program, request.context.as_ref())?,
        };
        context.now = (now != 0).then_some(now);
        let scopes = match history.map(|history| history.opening().scopes.as_slice()).unwrap_or_default() {
            [] => smallvec![read_scope(program, call.tool, None)?],
            scopes => {
                scopes.iter().map(|scope| read_scope(program, call.tool, Some(scope))).collect::<Result<_, _>>()?
            }
        };
        Ok(CallContext {
            call,
            request,
            history,
            plan: SumPlan::default(),
            windows: Vec::new(),
            lasting: Vec::new(),
            context,
            scopes,
            use_remembered: true,
            cache: SearchCache::default(),
        })
    }

    /// Enables remembered approvals, unless the call with this `digest` has a pending or rejected request.
    pub fn use_remembered_unless_blocked(&mut self, digest: &str) {
        self.use_remembered = self.history.is_none_or(|history| !history.has_blocking_request(&self.call, digest));
    }

    /// The decision: findings can only tighten, so it is the stricter of those with and without them.
    pub fn decision(&self) -> Decision<'p> {
        let Some(history) = self.history else { return self.decide(Assumption::AsRecorded) };
        let mut decision = self.decide(Assumption::AsRecorded);
        let is_ungranted = |matched: &Matched| matched.name() == "no_allow";
        if history.has_outstanding() && decision.matched.iter().any(is_ungranted) {
            self.confirm_if_result_outstanding(&mut decision);
        }
        if history.provenance().has_findings() || !history.screened().is_empty() {
            let mut without = self.decide(Assumption::WithoutFindings);
            if decision.matched.iter().any(|matched| matched.name() == OUTSTANDING) {
                self.confirm_if_result_outstanding(&mut without);
            }
            return decision.and(without);
        }
        decision
    }

    /// Replaces a `no_allow` denial with `confirm` when an `allow` rule would match if the unreported results changed
    /// nothing.
    fn confirm_if_result_outstanding(&self, decision: &mut Decision<'p>) {
        let is_ungranted = |matched: &Matched| matched.name() == "no_allow";
        if self.decide(Assumption::NothingOutstanding).matched.iter().any(is_ungranted) {
            return;
        }
        decision.matched.retain(|matched| !is_ungranted(matched));
        decision.verdict = decision.matched.iter().map(Matched::effect).fold(Verdict::Allow, Verdict::max);
        let reason = "Whether this call is allowed depends on an earlier call's result, which has not been reported.";
        decision.add(Refusal { name: OUTSTANDING, effect: Verdict::Confirm, reason: reason.into() }.into());
    }

    /// The decision under one [`Assumption`] about the evidence.
    pub fn decide(&self, view: Assumption) -> Decision<'p> {
        let call_evidence = self.call_evidence(view);
        let under = |scope: &Vec<Value>| Evaluator::new(&self.call, scope, &call_evidence).decide();
        match self.scopes.as_slice() {
            [] => Refusal::deny("invalid_scope", "There is no scope.").into(),
            [first, more @ ..] if more.is_empty() || !self.call.tool.reads_scope => under(first),
            [first, more @ ..] => more.iter().map(under).fold(under(first), Decision::and),
        }
    }

    /// Runs `visit` with the evaluator that decides this call, under the conversation's own scope.
    pub fn with_evaluator<T>(&self, visit: impl FnOnce(&Evaluator<CallEvidence>) -> T) -> T {
        visit(&Evaluator::new(
            &self.call,
            self.scopes.last().map_or(&[], Vec::as_slice),
            &self.call_evidence(Assumption::AsRecorded),
        ))
    }

    /// Runs `visit` once under each scope that the call must pass under.
    pub(super) fn under_each_scope<T>(&self, visit: impl Fn(&Evaluator<'_, 'p, CallEvidence>) -> T) -> Vec<T> {
        let call_evidence = self.call_evidence(Assumption::AsRecorded);
        self.scopes.iter().map(|scope| visit(&Evaluator::new(&self.call, scope, &call_evidence))).collect()
    }

    /// The shadow rules that would have matched, each once.
    fn shadows(&self) -> Vec<Reason> {
        let mut shadows = Decision { verdict: Verdict::Allow, matched: Default::default() };
        if !self.call.tool.shadow_rules.is_empty() {
            let matched = self.under_each_scope(|evaluator| evaluator.shadows().collect::<Vec<_>>());
            matched.into_iter().flatten().for_each(|matched| shadows.add(matched));
        }
        Reason::all(&shadows)
    }

    fn looked_up(&self) -> Vec<LookupEvidence> {
        let evidence = |&(lookup, event): &(usize, _)| {
            let source = self.history?.provenance().source(event)?.speaker.name().into();
            Some(LookupEvidence { lookup: self.call.program.lookups.get(lookup)?.name.clone(), event, source })
        };
        self.cache.looked_up.borrow().iter().filter_map(evidence).take(MAX_LOOKUP_EVIDENCE).collect()
    }

    /// `decision` with its evidence.
    pub fn assessment(&self, decision: Decision) -> Assessment {
        let asking = |name: &&smol_str::SmolStr| decision.matched.iter().any(|matched| matched.name() == name.as_str());
        let remembered = self.cache.remembered.take().iter().filter(|name| !asking(name)).cloned().collect();
        Assessment {
            evidence: self.evidence(),
            overrulable_in: self.overrulable_in(&decision),
            remembered,
            shadow: self.shadows(),
            lookups: self.looked_up(),
            now: self.cache.now.get(),
            windows: self.windows.clone(),
            labels: self.call_evidence(Assumption::AsRecorded).labels(),
            ..decision.into()
        }
    }

    /// The rules and values that an approval of this call would have remembered.
    pub fn to_remember(&self) -> Vec<(&'p Rule, Covered)> {
        let rules = self.call.tool.rules.iter().filter(|compiled| compiled.remembers);
        let rules = rules.filter_map(|compiled| Some((self.call.program.rules.get(compiled.rule)?, &compiled.when)));
        let lasts = |rule: &Rule| rule.remember.as_ref().is_some_and(|remember| remember.lasting.is_some());
        let mut seen = foldhash::HashSet::default();
        let found = rules.filter(|(rule, _)| self.history.is_some() || lasts(rule)).flat_map(|(rule, when)| {
            self.with_evaluator(|evaluator| evaluator.to_remember(when)).into_iter().map(move |one| (rule, one))
        });
        found.filter(|(rule, one)| seen.insert((&rule.name, one.value.key(), one.up_to))).collect()
    }

    /// A value's trust, findings and `context` included.
    pub fn trust(&self, value: &Value) -> Trust {
        self.call_evidence(Assumption::AsRecorded).trust(value)
    }

    /// What the host's `context` says, with its defaults.
    pub fn context(&self) -> &Assumed {
        &self.context
    }

    /// The policy's `carried`: the labels of the content found in the call's arguments.
    pub fn carried(&self) -> Labels {
        self.call_evidence(Assumption::AsRecorded).carried(Labels::ALL)
    }

    /// Up to `limit` occurrences of `value`: the one that earned its trust, or else those where it was seen.
    /// A URL that was never seen whole is traced by its site.
    pub fn occurrences(&self, value: &Value, limit: usize) -> Vec<Occurrence<'a>> {
        let Some(history) = self.history else { return Vec::new() };
        let call_evidence = self.call_evidence(Assumption::AsRecorded);
        let earned = |value: &Value| match call_evidence.inferred(history, value) {
            Trust::Untrusted => None,
            _ => call_evidence.origin(history, value, true).occurrence,
        };
        let trace = |value: &Value| match earned(value) {
            Some(occurrence) => vec![occurrence],
            None => history.provenance().occurrences(value, call_evidence.name_words(), limit),
        };
        let found = trace(value);
        if found.is_empty() && matches!(value, Value::Url(_)) { trace(&value.part(Accessor::Site)) } else { found }
    }

    /// The untrusted values whose trust a rule has read so far, in a fixed order.
    pub(super) fn untrusted_values(&self) -> Vec<Value> {
        let trusts = self.cache.trusts.borrow();
        let untrusted = trusts.iter().filter(|((_, findings), trust)| *findings && **trust == Trust::Untrusted);
        let mut values: Vec<Value> = untrusted.map(|((value, _), _)| value.clone()).collect();
        values.sort_by_cached_key(Value::key);
        values
    }

    /// Up to `limit` occurrences of `value` whose passage, if refuted, would refute the value.
    pub(super) fn claims(&self, value: &Value, limit: usize) -> Vec<Occurrence<'a>> {
        let call_evidence = self.call_evidence(Assumption::AsRecorded);
        self.history
            .map(|history| history.provenance().claims(value, call_evidence.name_words(), limit))
            .unwrap_or_default()
    }

    /// Up to `limit` doubted passages in which `value` stands.
    pub(super) fn doubts(&self, value: &Value, limit: usize) -> Vec<&str> {
        self.call_evidence(Assumption::AsRecorded).doubts(value, limit)
    }

    /// The conversation, if `decision` is a denial that overruling a finding there could lift.
    fn overrulable_in(&self, decision: &Decision) -> Option<smol_str::SmolStr> {
        let history = self.history.filter(|_| decision.verdict == Verdict::Deny)?;
        let reads_refuted = self.cache.trusts.borrow().values().any(|trust| *trust == Trust::Refuted);
        let rests_on_one = reads_refuted && history.refutations().next().is_some();
        (rests_on_one && self.decide(Assumption::WithoutFindings).verdict != Verdict::Deny)
            .then(|| history.opening().id().clone())
    }

    fn evidence(&self) -> Vec<ControlEvidence> {
        let mut all: Vec<ControlEvidence> = Vec::with_capacity(self.call.controls().len());
        for (control, value) in self.call.declared_controls() {
            let index = all.last().filter(|last| last.control == control.name).map_or(0, |last| last.index + 1);
            let seen = self.occurrences(value, 1).first().map(Excerpt::from);
            let doubted = !self.doubts(value, 1).is_empty();
            all.push(ControlEvidence { control: control.name.clone(), index, trust: self.trust(value), doubted, seen });
        }
        all
    }

    fn call_evidence<'f>(&'f self, view: Assumption<'f>) -> CallEvidence<'f> {
        let CallContext { call, history, context, windows, use_remembered, cache, request, lasting, .. } = self;
        let (args, history, use_remembered) = (&request.args, *history, *use_remembered);
        let lasting = Some((&request.principal, lasting.as_slice())).filter(|_| !lasting.is_empty());
        CallEvidence { lasting, call, args, history, context, windows, view, use_remembered, cache: Some(cache) }
    }
}
