//! One conversation's entries, folded into what decisions need. The same entries and policy give the same history.

mod calls;
mod events;
mod findings;
mod lookups;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rust_decimal::Decimal;
use smol_str::SmolStr;

pub use calls::{CallRecord, Permit};

use self::calls::{NamedCall, Outstanding};
use super::{DecisionBody, DecisionContent, Entry, GateError, Lineage, RememberedApproval, Status};
use crate::eval::{Call, Lookups};
use crate::lang::Program;
use crate::model::{EventId, Finding, Json, Labels, Principal, Trust, Verdict};
use crate::permit::sha256_hex;
use crate::provenance::{ProvenanceIndex, spelling_key, spellings};
use crate::value::Value;

/// Past this many outstanding results, the oldest is taken never to come: what it could change stays unknown.
const MAX_OUTSTANDING: usize = 1024;

/// A conversation and its ancestors, under one policy.
#[derive(Debug)]
pub struct History {
    program: Arc<Program>,
    opening: Lineage,
    provenance: ProvenanceIndex,
    /// Every entry of the lineage up to this one has been taken in.
    pub seen: i64,
    /// Each ancestor's opening, which has its principal and its own ancestors.
    ancestors: HashMap<SmolStr, Lineage>,
    /// The conversations whose first event or call has been seen. Only that decides whether the user spoke first.
    begun: HashSet<SmolStr>,
    /// The labels that screening gave.
    screened: Labels,
    /// The keys of the checks that were made.
    checked: HashSet<String>,
    /// By passage, the finding that stands for each one that did not pass.
    findings: HashMap<String, Finding>,
    /// The results that were to be checked on reading and could not be.
    unverified: HashSet<EventId>,
    /// The conversation's own calls that have a `call_id`.
    calls: HashMap<SmolStr, NamedCall>,
    /// The tools that were called and that the policy does not declare.
    undeclared: HashSet<SmolStr>,
    outstanding: Vec<Outstanding>,
    /// The worst case for results dropped from `outstanding`: their possible labels, and whether a field could violate
    /// `max` or `as`.
    abandoned: (Labels, bool),
    /// By digest, the latest recorded status of each call that has asked for approval in this conversation.
    approval_status: HashMap<String, Status>,
    /// The digests of those calls, by the [`typed_key`] that all spellings of one call share.
    spellings: HashMap<String, Vec<String>>,
    /// By key, the highest limit that has been approved.
    remembered: HashMap<String, Option<Decimal>>,
    /// The [`spelling_key`] of each control of a call that a person approved.
    approved: HashSet<i64>,
    lookups: Lookups,
    /// Whether a result that the lookups would have read is pruned, or no longer awaited.
    lost_records: bool,
    call_bytes: usize,
}

impl History {
    /// A conversation in which nothing has happened.
    pub fn new(program: Arc<Program>, opening: Lineage) -> History {
        let (provenance, ancestors, begun, screened, checked, unverified) = Default::default();
        let (calls, undeclared, outstanding, abandoned, approval_status, remembered, approved) = Default::default();
        History {
            program,
            opening,
            provenance,
            seen: 0,
            ancestors,
            begun,
            screened,
            checked,
            findings: HashMap::default(),
            unverified,
            calls,
            undeclared,
            outstanding,
            abandoned,
            approval_status,
            spellings: HashMap::default(),
            remembered,
            approved,
            lookups: Lookups::default(),
            lost_records: false,
            call_bytes: 0,
        }
    }

    /// Takes in the entry at `seq`, which is of this conversation or an ancestor. Nothing else changes a history.
    pub fn apply(&mut self, seq: i64, time: i64, conversation: &SmolStr, entry: &Entry) {
        self.seen = seq;
        let is_own = conversation == self.opening.id();
        match entry {
            Entry::Opening(_) if is_own => {}
            Entry::Opening(ancestor) => drop(self.ancestors.insert(conversation.clone(), ancestor.clone())),
            Entry::Event(content) => self.add_event(conversation, seq, content),
            Entry::Findings(findings) => self.add_findings(findings),
            Entry::Decision(body, content) => self.add_decision(seq, time, conversation, body, content.as_ref()),
            // An approval holds in its own conversation alone.
            Entry::Approval(body) if is_own => {
                self.approval_status.insert(body.digest.clone(), body.status);
                self.remember(&body.remember);
            }
            Entry::Approval(_) => {}
            Entry::Revocation(body) => {
                self.revoke(&body.events);
                let permits = self.calls.values_mut().filter_map(|call| call.record.permit.as_mut());
                permits.filter(|permit| is_own && body.since < permit.seq).for_each(|permit| permit.revoked = true);
            }
            Entry::Release(body) => {
                self.outstanding.retain(|call| call.seq != body.decision);
                if let Some(call) = body.call_id.as_ref().filter(|_| is_own).and_then(|id| self.calls.get_mut(id)) {
                    call.record.permit.take_if(|permit| permit.seq == body.decision);
                }
            }
            Entry::Gap => {
                // The missing entry may have refuted a value that was approved earlier, so forget the approvals.
                self.forget_approvals();
                self.provenance.add_gap();
                self.lost_records = true;
            }
        }
    }

    /// The policy that it was read under.
    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    /// What was fixed when it opened.
    pub fn opening(&self) -> &Lineage {
        &self.opening
    }

    /// Whom the agent acts for.
    pub fn principal(&self) -> &Principal {
        &self.opening.principal
    }

    /// What was read.
    pub fn provenance(&self) -> &ProvenanceIndex {
        &self.provenance
    }

    /// `conversation.trust`, as far as the results reported so far say.
    pub fn trust(&self) -> Trust {
        if self.begun.is_empty() { Trust::Untrusted } else { self.provenance.trust() }
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        self.provenance.bytes() + self.lookups.bytes() + self.call_bytes + 2048
    }

    /// The labels that screening gave to what was read.
    pub fn screened(&self) -> Labels {
        self.screened
    }

    /// The call that `call_id` names here.
    pub fn call(&self, call_id: &str) -> Option<&CallRecord> {
        self.calls.get(call_id).map(|call| &call.record)
    }

    /// Whether a result answers exactly a call that had a permit. One with no arguments gets those of its call.
    pub fn answers_permit(
        &self,
        tool: &str,
        call_id: Option<&SmolStr>,
        args: &mut Option<Json>,
    ) -> Result<bool, GateError> {
        let Some(call) = call_id.and_then(|id| self.calls.get(id)) else {
            let answered = self.answered_by(self.opening.id(), tool, call_id, args.as_ref());
            return Ok(answered
                .and_then(|index| self.outstanding.get(index))
                .is_some_and(|call| Some(&*call.args) == args.as_ref()));
        };
        if call.tool != tool {
            return Err(GateError::Conflict("this `call_id` belongs to a call to another tool".into()));
        }
        let Some(decided) = call.args.as_deref() else { return Ok(false) };
        Ok(args.get_or_insert_with(|| decided.clone()) == decided && call.record.permit.is_some())
    }

    /// Refutes the whole of each event. What was approved with them in view is asked about again.
    pub fn revoke(&mut self, events: &[EventId]) {
        events.iter().for_each(|event| self.provenance.revoke(*event));
        self.forget_approvals();
    }

    /// Whether `tool`, which the policy does not declare, was called. The host then knows so from the denial.
    pub(super) fn has_called(&self, tool: &str) -> bool {
        self.undeclared.contains(tool)
    }

    pub(super) fn has_outstanding(&self) -> bool {
        !self.outstanding.is_empty()
    }

    pub(super) fn outstanding_labels(&self) -> Labels {
        self.outstanding.iter().fold(self.abandoned.0, |all, call| all | call.labels)
    }

    pub(super) fn may_become_untrusted(&self) -> bool {
        self.abandoned.1 || self.outstanding.iter().any(|call| call.may_violate_returns)
    }

    pub(super) fn awaits_any(&self, tools: &[SmolStr]) -> bool {
        self.outstanding.iter().any(|call| tools.contains(&call.tool))
    }

    pub(super) fn approval_status(&self, digest: &str) -> Option<Status> {
        self.approval_status.get(digest).copied()
    }

    /// Whether this call, in any spelling, has a request that was never answered or was rejected. The approval of
    /// another call must not let it through.
    pub(super) fn has_blocking_request(&self, call: &Call, digest: &str) -> bool {
        let holds = |digest: &str| matches!(self.approval_status(digest), Some(Status::Pending | Status::Rejected));
        let respelled =
            || self.spellings.get(&typed_key(call)).is_some_and(|digests| digests.iter().any(|other| holds(other)));
        holds(digest)
            || (!self.spellings.is_empty() && call.tool.rules.iter().any(|rule| rule.remembers) && respelled())
    }

    pub(super) fn remembers(&self, key: &str) -> Option<Option<Decimal>> {
        self.remembered.get(key).copied()
    }

    pub(super) fn has_remembered(&self) -> bool {
        !self.remembered.is_empty()
    }

    pub(super) fn approved_controls(&self) -> &HashSet<i64> {
        &self.approved
    }

    pub(super) fn has_checked(&self, key: &str) -> bool {
        self.checked.contains(key)
    }

    pub(super) fn is_unverified(&self, event: EventId) -> bool {
        self.unverified.contains(&event)
    }

    fn remember(&mut self, approved: &[RememberedApproval]) {
        for RememberedApproval { key, up_to } in approved {
            let limit = self.remembered.entry(key.clone()).or_default();
            *limit = (*limit).max(*up_to);
        }
    }

    fn forget_approvals(&mut self) {
        self.remembered.clear();
        self.approved.clear();
    }

    fn add_decision(
        &mut self,
        seq: i64,
        time: i64,
        conversation: &SmolStr,
        body: &DecisionBody,
        content: Option<&DecisionContent>,
    ) {
        self.note_first_activity(conversation, false);
        if self.program.tool(&body.tool).is_none() {
            self.undeclared.insert(body.tool.clone());
        }
        let args = content.map(|content| content.args.clone());
        if conversation == self.opening.id() {
            self.note_call(seq, time, body, content);
        }
        match args {
            _ if body.repeats.is_some() => {}
            Some(args) if body.ran() => self.add_permit(seq, conversation, body, args),
            Some(args) => self.provenance.note_refused_args(&body.tool, &written(&args)),
            None if body.ran() => self.provenance.add_gap(),
            None => {}
        }
    }

    fn note_call(&mut self, seq: i64, time: i64, body: &DecisionBody, content: Option<&DecisionContent>) {
        match (body.verdict, &body.approval) {
            (Verdict::Confirm, Some(_)) => {
                let is_new = self.approval_status.insert(body.digest.clone(), Status::Pending).is_none();
                let read = |(tool, content): (_, &DecisionContent)| {
                    Call::of(&self.program, tool, &body.principal, &content.args).ok()
                };
                if let Some(call) = self.program.tool(&body.tool).zip(content).filter(|_| is_new).and_then(read) {
                    self.spellings.entry(typed_key(&call)).or_default().push(body.digest.clone());
                }
            }
            (Verdict::Allow, Some(_)) => drop(self.approval_status.insert(body.digest.clone(), Status::Used)),
            _ => {}
        }
        self.remember(content.map_or(&[], |_| &body.remember));
        let Some(call_id) = &body.call_id else { return };
        let call = self.calls.entry(call_id.clone()).or_insert_with(|| {
            self.call_bytes += 512;
            content.inspect(|content| content.args.for_each_text(&mut |text| self.call_bytes += text.len() + 32));
            let record = CallRecord { digest: body.digest.clone(), decision: seq, permit: None };
            NamedCall { record, tool: body.tool.clone(), args: content.map(|content| content.args.clone()) }
        });
        call.record.decision = seq;
        if body.is_permit() {
            call.record.permit = Some(Permit::new(seq, time, body, content));
        }
    }

    /// A permitted call counts as read from now on, and what only its result can tell is unknown until that comes.
    fn add_permit(&mut self, seq: i64, conversation: &SmolStr, body: &DecisionBody, args: Arc<Json>) {
        let program = self.program.clone();
        let reading = self.reading(&program, &body.tool, Some(&args));
        let (trust, mut labels) = reading.worst();
        self.provenance.note_sent_args(&written(&args));
        self.provenance.assume_read(Some(&body.tool), trust, labels);
        if body.verdict == Verdict::Confirm || (body.verdict == Verdict::Allow && body.approval.is_some()) {
            let tool = program.tool(&body.tool);
            let call = tool.and_then(|tool| Call::of(&program, tool, &body.principal, &args).ok());
            self.approved.extend(call.iter().flat_map(control_keys));
        }
        // Enforcement would have stopped a denied call, so no later call is to wait for its result.
        if !body.is_permit() {
            return;
        }
        let may_violate_returns = Outstanding::may_violate_returns(&reading);
        if may_violate_returns {
            labels |= reading.odd;
        }
        if self.outstanding.len() == MAX_OUTSTANDING {
            let oldest = self.outstanding.remove(0);
            self.lost_records |= program.looks_up(&oldest.tool);
            self.abandoned = (self.abandoned.0 | oldest.labels, self.abandoned.1 || oldest.may_violate_returns);
        }
        let (conversation, tool, call_id) = (conversation.clone(), body.tool.clone(), body.call_id.clone());
        self.outstanding.push(Outstanding { seq, conversation, tool, call_id, args, labels, may_violate_returns });
    }

    /// Marks `conversation` as started. If it starts with anything but a user message and no ancestor has started, the
    /// agent acted on unseen input: assume an untrusted read.
    fn note_first_activity(&mut self, conversation: &SmolStr, is_user: bool) {
        if self.begun.contains(conversation) {
            return;
        }
        let own =
            if conversation == self.opening.id() { Some(&self.opening) } else { self.ancestors.get(conversation) };
        if !is_user && !own.is_some_and(|own| own.lineage.iter().any(|id| self.begun.contains(id))) {
            self.provenance.assume_read(None, Trust::Untrusted, Labels::NONE);
        }
        self.begun.insert(conversation.clone());
    }

    /// Whether the user of `conversation` is this conversation's principal.
    fn is_principals(&self, conversation: &SmolStr) -> bool {
        conversation == self.opening.id()
            || self.ancestors.get(conversation).is_some_and(|ancestor| ancestor.principal.id == self.principal().id)
    }
}

/// A hash of the tool and its arguments as their types read them.
fn typed_key(call: &Call) -> String {
    sha256_hex(format!("{} {:?}", call.tool.name, call.args.iter().map(Value::key).collect::<Vec<_>>()).as_bytes())
}

/// The [`spelling_key`] of each of a call's controls.
pub(super) fn control_keys(call: &Call) -> Vec<i64> {
    call.controls().iter().map(|value| spelling_key(&value.to_string())).collect()
}

/// All that a tool could echo of `args`.
fn written(args: &Json) -> String {
    let mut written = String::new();
    let mut add = |text: &str| written.extend([text, "\n"]);
    match args.as_object() {
        Some(fields) => fields.iter().for_each(|(name, value)| for_each_spelling(name, value, &mut add)),
        None => for_each_spelling("", args, &mut add),
    }
    written
}

/// Whether `name` looks like the name of a field, which a schema chose.
pub fn is_identifier(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
}

/// Visits the text that the agent wrote in one argument.
/// A plain identifier as its name comes from the tool's schema, so it is skipped.
pub(super) fn for_each_spelling(name: &str, value: &Json, visit: &mut dyn FnMut(&str)) {
    if !is_identifier(name) {
        spellings(name, visit);
    }
    value.for_each_text(&mut |text| spellings(text, visit));
}
