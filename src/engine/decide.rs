//! Deciding a call: what the rules say, then what its earlier permit or people have said.

use super::{
    ApprovalBody, ApprovalRecord, Assessment, CallContext, ContentChecker, Effects, GateError, History, Ledger,
    PendingChecks, Permit, Proposal, Status,
};
use crate::eval::{Decision, Refusal};
use crate::lang::Program;
use crate::model::{Json, Request, Verdict};

/// The built-in reason for a call that an operator has stopped.
pub const FROZEN: &str = "frozen";
/// The built-in reason for a call that a person has rejected.
pub const REJECTED: &str = "rejected";
/// The built-in reason for a call that no rule asks about any more, but whose request is still pending.
pub const AWAITING: &str = "awaiting_approval";
/// The most requests that may wait for one principal.
const MAX_PENDING: i64 = 1000;

/// How calls are decided.
#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// Whether every call runs. A `confirm` then opens no request, and counts as approved.
    pub observe: bool,
    /// Whether approvers exist. If so, each request stores a view, and a pending one keeps its call at `confirm` even
    /// when no rule asks any more.
    pub has_approvers: bool,
    /// How long a request can be approved and used, in milliseconds.
    pub approval_lifetime: i64,
    /// What checks the passages that a call rests on.
    pub checker: Option<&'a dyn ContentChecker>,
    /// An operator's order that denies this call whatever the policy says.
    pub frozen: Option<&'a Refusal>,
}

/// How [`decide`] ends.
#[expect(clippy::large_enum_variant, reason = "it is taken apart at once, and is nearly always the large one")]
pub enum Outcome {
    /// With a verdict.
    Decided(Decided),
    /// With nothing decided: run these, record their findings, and ask again.
    NeedsChecks(PendingChecks),
}

/// A verdict. [`Decided::record`] gives its entry and effects.
pub struct Decided {
    /// The verdict and its grounds.
    pub assessment: Assessment,
    /// The request that it opens, waits for or uses.
    pub(super) approval: Option<ApprovalRecord>,
    /// The permit that its `call_id` had already.
    pub(super) earlier: Option<Permit>,
    /// Whether the call runs whatever the verdict.
    pub(super) observed: bool,
    /// What it does to requests.
    pub(super) effects: Effects,
}

/// Checks that the request's principal is the conversation's, and fills in the roles and attributes that the request
/// omits. Only a host may pass different ones.
pub fn check_principal(history: &History, request: &mut Request, is_host: bool) -> Result<(), GateError> {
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
    let (mut effects, mut approval) = (Effects::default(), None);
    let mut assessment = match options.frozen {
        Some(refusal) => Decision::from(refusal.clone()).into(),
        None => {
            let evaluation = proposal.read_ledger(program, history, ledger, earlier.as_ref(), options)?;
            if let Some(pending) = evaluation.pending.take().filter(|_| earlier.is_none()) {
                proposal.evaluation = None;
                return Ok(Outcome::NeedsChecks(pending));
            }
            evaluation.assessment.clone()
        }
    };
    match &earlier {
        _ if assessment.verdict == Verdict::Deny => {}
        // A repeated `call_id` keeps its earlier verdict, unless the rules now deny the call.
        Some(permit) => assessment.verdict = permit.verdict,
        None if options.observe && assessment.verdict == Verdict::Confirm => {}
        None => approval = apply_approval_state(history, proposal, ledger, options, &mut assessment, &mut effects)?,
    }
    Ok(Outcome::Decided(Decided { assessment, approval, earlier, observed: options.observe, effects }))
}

/// Decides a request with no state: `context` stands for the conversation, a window holds this call alone, and
/// `now` is unknown.
#[inline]
pub fn decide_alone<'p>(program: &'p Program, request: &Request) -> Decision<'p> {
    decide_alone_at(program, request, 0)
}

/// As [`decide_alone`], at a time in milliseconds since 1970.
pub fn decide_alone_at<'p>(program: &'p Program, request: &Request, now: i64) -> Decision<'p> {
    // With no permit and no request to look for, all that `decide` does is to run the rules on the call's context.
    match &CallContext::new(program, request, None, now) {
        Ok(ctx) => ctx.decision(),
        Err(refusal) => refusal.clone().into(),
    }
}

/// Updates a request for approval that was opened while its call's checks were still running.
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
        refresh_after_checks(&mut record, proposal, &mut effects);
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
fn refresh_after_checks(record: &mut ApprovalRecord, proposal: &Proposal, effects: &mut Effects) {
    record.terms.checking_until = None;
    if let Some((terms, shown)) = proposal.approval_terms() {
        (record.terms, record.shown) = (terms.clone(), shown.clone());
        effects.updated_view = shown.clone().map(|shown| (record.seq, shown));
    }
    effects.changed.push(record.clone());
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
    // A `confirm` that ran in observe mode is not a real permit, so it is not reissued under enforcement.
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

/// Finds or opens the call's request for approval. An approved one makes the verdict `allow`; a rejected one, `deny`.
fn apply_approval_state(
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
    // With no conversation and no `call_id`, an equal call that no rule asks about is a new one. A rejection still holds.
    let is_same_call =
        history.is_some() || request.call_id.is_some() || proposal.asks() || !proposal.lasting.is_empty();
    let found = ledger.approval_for(&proposal.digest, &conversation)?;
    if let Some(mut record) = found.filter(|record| is_same_call || record.status == Status::Rejected) {
        if awaits_check(&record, now) {
            refresh_after_checks(&mut record, proposal, effects);
        }
        let covered = proposal.approval_terms().is_none_or(|(terms, _)| ledger.covers(&record.terms, terms));
        match (record.status_at(now), covered) {
            (Status::Rejected, _) => {
                let note = record.settlement.as_ref().and_then(|settlement| settlement.note.as_deref());
                let note = note.map(str::trim).filter(|note| !note.is_empty());
                let note = note.map(|note| format!(" Their note: {}", Json::from(note))).unwrap_or_default();
                assessment.add(REJECTED, Verdict::Deny, format!("A person rejected this call.{note}"));
                return Ok(Some(record));
            }
            (Status::Pending, true) if assessment.verdict == Verdict::Confirm => return Ok(Some(record)),
            (Status::Pending, true) if options.has_approvers && !options.observe => {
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
    let Some((terms, shown)) = proposal.approval_terms() else { return Ok(None) };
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
