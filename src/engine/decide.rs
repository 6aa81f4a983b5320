//! Deciding a call: what the rules say, then what its earlier permit or people have said.

use std::sync::Arc;

use smol_str::{SmolStr, ToSmolStr};

use super::{
    ApprovalBody, ApprovalRecord, Assessment, CallContext, CallRecord, ContentChecker, DecisionBody, DecisionContent,
    Effects, Entry, GateError, History, Ledger, Pending, Permit, Proposal, Status, UNVERIFIED,
};
use crate::eval::{Decision, Refusal};
use crate::lang::Program;
use crate::model::{Json, Request, Verdict};

/// The built-in reason for a call that an operator has stopped.
pub const FROZEN: &str = "frozen";
const REJECTED: &str = "rejected";
const AWAITING: &str = "awaiting_approval";
/// The most requests that may wait for one principal.
const MAX_PENDING: i64 = 1000;

/// How calls are decided.
#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// Whether every call runs. A `confirm` then opens no request, and counts as approved.
    pub observe: bool,
    /// Whether people can see requests. Each then has a view, and holds its call while it waits.
    pub attended: bool,
    /// How long a request can be approved and used, in milliseconds.
    pub approval_lifetime: i64,
    /// What checks the passages that a call rests on.
    pub checker: Option<&'a dyn ContentChecker>,
    /// An operator's order that denies this call whatever the policy says.
    pub frozen: Option<&'a Refusal>,
}

/// How [`decide`] ends.
pub enum Outcome {
    /// With a verdict.
    Decided(Box<Decided>),
    /// With nothing decided: run these, record their findings, and ask again.
    NeedsChecks(Pending),
}

/// A verdict, and all that recording it changes.
pub struct Decided {
    /// The verdict and its grounds.
    pub assessment: Assessment,
    /// The request that it opens, waits for or uses.
    pub approval: Option<ApprovalRecord>,
    /// The earlier permit that it gives again.
    pub repeats: Option<Permit>,
    /// Its entry's body.
    pub body: DecisionBody,
    /// Its entry's content, but for the arguments, which [`Decided::entry`] moves in.
    pub content: DecisionContent,
    /// What it changes in the ledger.
    pub effects: Effects,
}

impl Decided {
    /// The entry, for a call with these arguments.
    pub fn entry(body: DecisionBody, content: DecisionContent, args: Json) -> Entry {
        Entry::Decision(body.into(), Some(DecisionContent { args: args.into(), ..content }))
    }
}

/// Checks that a request's principal is its conversation's, and gives it that one's roles and attributes unless it
/// brings its own. Only a host may bring others.
pub fn join(history: &History, request: &mut Request, is_host: bool) -> Result<(), GateError> {
    let (own, asked) = (history.principal(), &mut request.principal);
    if own.tenant != asked.tenant {
        return Err(GateError::NotFound("conversation"));
    }
    let has_others = asked.roles.iter().any(|role| !own.roles.contains(role))
        || (asked.attributes.is_some() && asked.attributes != own.attributes);
    if own.id != asked.id || (!is_host && has_others) {
        return Err(GateError::forbidden("this is not the conversation's principal"));
    }
    if !is_host || asked.roles.is_empty() {
        asked.roles.clone_from(&own.roles);
    }
    if asked.attributes.is_none() {
        asked.attributes.clone_from(&own.attributes);
    }
    Ok(())
}

/// Decides a call. It changes neither `history` nor `ledger`.
pub fn decide(
    program: &Program,
    history: Option<&History>,
    proposal: &mut Proposal,
    ledger: &mut dyn Ledger,
    options: Options,
) -> Result<Outcome, GateError> {
    let earlier = earlier_permit(history, proposal, ledger, options)?;
    let options = Options { observe: options.observe && options.frozen.is_none(), ..options };
    let (mut effects, mut approval, mut remember) = (Effects::default(), None, Vec::new());
    let mut assessment = match options.frozen {
        Some(refusal) => Decision::from(refusal.clone()).into(),
        None => {
            let draft = proposal.read_ledger(program, history, ledger, earlier.as_ref(), options)?;
            if let Some(pending) = draft.pending.take().filter(|_| earlier.is_none()) {
                proposal.draft = None;
                return Ok(Outcome::NeedsChecks(pending));
            }
            draft.assessment.clone()
        }
    };
    match &earlier {
        _ if assessment.verdict == Verdict::Deny => {}
        // The permit is out already. Only a denial holds it back.
        Some(permit) => assessment.verdict = permit.verdict,
        None if options.observe && assessment.verdict == Verdict::Confirm => {
            remember = proposal.asked().map(|(terms, _)| terms.remember.clone()).unwrap_or_default();
        }
        None => approval = consult_people(history, proposal, ledger, options, &mut assessment, &mut effects)?,
    }
    let runs = earlier.is_none() && (assessment.verdict == Verdict::Allow || options.observe);
    if runs {
        let approved =
            assessment.verdict == Verdict::Confirm || (assessment.verdict == Verdict::Allow && approval.is_some());
        effects.saved = proposal.saved(program, history, approved);
    }
    if let Some(draft) = proposal.draft.as_ref().filter(|_| runs && assessment.verdict != Verdict::Deny) {
        effects.spends.clone_from(&draft.spends);
    }

    let (seq, request) = (ledger.next_seq(), &proposal.request);
    let repeats = earlier.clone().filter(|_| assessment.verdict != Verdict::Deny);
    let body = DecisionBody {
        principal: request.principal.clone(),
        tool: request.tool.clone(),
        call_id: request.call_id.clone(),
        digest: proposal.digest.clone(),
        verdict: assessment.verdict,
        rules: assessment.rules.iter().map(|rule| rule.name.clone()).collect(),
        policy: program.hash.clone(),
        // A token's id ends with its decision's place in the record, which saves an index on every decision.
        jti: match &repeats {
            Some(permit) => permit.jti.clone(),
            None => ledger.new_id()? + "." + itoa::Buffer::new().format(seq),
        },
        context: request.context.clone(),
        labels: program.label_names(assessment.labels),
        approval: approval.as_ref().map(|approval| approval.id.clone()),
        repeats: repeats.as_ref().map(|permit| permit.seq),
        observed: options.observe,
        remember,
        remembered: assessment.remembered.clone(),
        shadow: assessment.shadow.iter().map(|rule| rule.name.clone()).collect(),
        traceparent: proposal.traceparent.clone(),
        version: Some(SmolStr::new_static(env!("CARGO_PKG_VERSION"))),
    };
    let content = DecisionContent {
        args: Arc::default(),
        resource: request.resource.clone(),
        evidence: assessment.evidence.clone(),
        lookups: assessment.lookups.clone(),
        now: assessment.now,
        windows: assessment.windows.iter().map(ToSmolStr::to_smolstr).collect(),
        spends: effects.spends.clone(),
        lasting: proposal.lasting.clone(),
    };
    if let Some(call_id) = request.call_id.as_ref().filter(|_| history.is_none()) {
        let permit =
            earlier.or_else(|| body.is_permit().then(|| Permit::new(seq, ledger.now(), &body, Some(&content))));
        let record = CallRecord { digest: proposal.digest.clone(), decision: seq, permit };
        effects.call = Some((request.principal.clone(), call_id.clone(), record));
    }
    Ok(Outcome::Decided(Decided { assessment, approval, repeats, body, content, effects }.into()))
}

/// Brings the outcome of a call's checks to the request that opened before they ended.
///
/// If the call is now denied, the request ends, and the body of the entry that records that is given too.
pub fn conclude_check(
    program: &Program,
    history: &History,
    proposal: &mut Proposal,
    ledger: &mut dyn Ledger,
    options: Options,
) -> Result<(Effects, Option<ApprovalBody>), GateError> {
    let (mut effects, now) = (Effects::default(), ledger.now());
    let record = ledger.approval_for(&proposal.digest, history.opening().id())?;
    let Some(mut record) = record.filter(|record| awaits_check(record, now)) else { return Ok((effects, None)) };
    if proposal.read_ledger(program, Some(history), ledger, None, options)?.assessment.verdict != Verdict::Deny {
        show_outcome(&mut record, proposal, &mut effects);
        return Ok((effects, None));
    }
    let ended = record.withdraw();
    effects.changed.push(record);
    Ok((effects, ended))
}

/// Whether `record` opened before its checks ended, and nobody has approved what it shows.
fn awaits_check(record: &ApprovalRecord, now: i64) -> bool {
    let terms = &record.terms;
    record.status_at(now) == Status::Pending && terms.checking_until.is_some() && terms.approved_by.is_empty()
}

/// Gives `record` the terms and the view that `proposal` has now that its checks have ended.
fn show_outcome(record: &mut ApprovalRecord, proposal: &Proposal, effects: &mut Effects) {
    record.terms.checking_until = None;
    if let Some((terms, shown)) = proposal.asked() {
        (record.terms, record.shown) = (terms.clone(), shown.clone());
        effects.reshown = shown.clone().map(|shown| (record.seq, shown));
    }
    effects.changed.push(record.clone());
}

/// What `case` comes to under the circumstances that `body` records, which came from people or from failed checks.
pub fn reconsider<'a>(case: &mut CallContext<'a>, body: &DecisionBody) -> Decision<'a> {
    case.use_memories_unless_held(&body.digest);
    let mut decision = case.decision();
    let recorded = |name: &str| body.rules.iter().any(|rule| rule == name);
    let circumstances = [(REJECTED, Verdict::Deny), (UNVERIFIED, Verdict::Confirm), (AWAITING, Verdict::Confirm)];
    for (name, effect) in circumstances.into_iter().filter(|(name, _)| recorded(name)) {
        decision.add(Refusal { name, effect, reason: "".into() }.into());
    }
    // An approval, or a permit already given, answers the reasons that were there at the time.
    let answered = body.repeats.is_some() || (body.verdict == Verdict::Allow && body.approval.is_some());
    let mut asking = decision.matched.iter().filter(|matched| matched.effect() == Verdict::Confirm);
    if answered && decision.verdict != Verdict::Deny && asking.all(|matched| recorded(matched.name())) {
        decision.verdict = body.verdict;
    }
    decision
}

/// The permit that the call's `call_id` already has.
fn earlier_permit(
    history: Option<&History>,
    proposal: &Proposal,
    ledger: &mut dyn Ledger,
    options: Options,
) -> Result<Option<Permit>, GateError> {
    let conflict = |why: &str| Err(GateError::Conflict(format!("this `call_id` {why}")));
    let request = &proposal.request;
    let call = match (&request.call_id, history) {
        (Some(call_id), Some(history)) => history.call(call_id).cloned(),
        (Some(call_id), None) => ledger.call(&request.principal, call_id)?,
        (None, _) => None,
    };
    let Some(call) = call else { return Ok(None) };
    if call.digest != proposal.digest {
        return conflict("was used for a different call");
    }
    // A call that ran unasked while the gate only observed has no permit to give again.
    let Some(permit) = call.permit.filter(|permit| permit.verdict == Verdict::Allow || options.observe) else {
        return Ok(None);
    };
    match &permit.grounds {
        _ if permit.revoked => conflict("was permitted under a source that has been revoked"),
        None => conflict("had its permit long ago"),
        Some((resource, _)) if *resource != request.resource => conflict("was permitted with another `resource`"),
        Some(_) => Ok(Some(permit)),
    }
}

/// Uses, finds or opens the request that the call needs, and has `assessment` follow what people have said.
fn consult_people(
    history: Option<&History>,
    proposal: &Proposal,
    ledger: &mut dyn Ledger,
    options: Options,
    assessment: &mut Assessment,
    effects: &mut Effects,
) -> Result<Option<ApprovalRecord>, GateError> {
    let (request, now) = (&proposal.request, ledger.now());
    if !proposal.may_have_request(history) {
        return Ok(None);
    }
    let conversation = history.map(|history| history.opening().id().clone()).unwrap_or_default();
    if let Some(mut record) = ledger.approval_for(&proposal.digest, &conversation)? {
        if awaits_check(&record, now) {
            show_outcome(&mut record, proposal, effects);
        }
        let covered = proposal.asked().is_none_or(|(terms, _)| terms.grounds.is_subset(&record.terms.grounds));
        match (record.status_at(now), covered) {
            (Status::Rejected, _) => {
                let note = record.settlement.as_ref().and_then(|settlement| settlement.note.as_deref());
                let note = note.map(str::trim).filter(|note| !note.is_empty());
                let note = note.map(|note| format!(" Their note: {}", Json::from(note))).unwrap_or_default();
                assessment.add(REJECTED, Verdict::Deny, format!("A person rejected this call.{note}"));
                return Ok(Some(record));
            }
            (Status::Pending, true) if assessment.verdict == Verdict::Confirm => return Ok(Some(record)),
            (Status::Pending, true) if options.attended && !options.observe => {
                assessment.add(AWAITING, Verdict::Confirm, "This call's request still waits for a person.");
                return Ok(Some(record));
            }
            (Status::Approved, true) => {
                (record.status, assessment.verdict) = (Status::Used, Verdict::Allow);
                effects.changed.push(record.clone());
                return Ok(Some(record));
            }
            (Status::Pending | Status::Approved, _) => {
                effects.changed.push(ApprovalRecord { status: Status::Expired, ..record });
            }
            (Status::Used | Status::Expired, _) => {}
        }
    }
    let Some((terms, shown)) = proposal.asked() else { return Ok(None) };
    if ledger.pending_count(&request.principal)? >= MAX_PENDING {
        return Err(GateError::TooMany(format!("{MAX_PENDING} requests already wait for approval for this principal")));
    }
    let record = ApprovalRecord {
        seq: ledger.next_seq(),
        id: ledger.new_id()?.into(),
        tenant: request.principal.tenant.clone(),
        principal: request.principal.id.clone(),
        conversation,
        digest: proposal.digest.clone(),
        status: Status::Pending,
        created: now,
        expires: now.saturating_add(options.approval_lifetime),
        terms: terms.clone(),
        shown: shown.clone(),
        settlement: None,
    };
    Ok(Some(effects.opened.insert(record).clone()))
}
