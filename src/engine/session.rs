//! The engine on a ledger in memory.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use rust_decimal::Decimal;
use smol_str::{SmolStr, format_smolstr};

use super::memory_ledger::MemoryLedger;
use super::{
    Assessment, CallContext, ContentChecker, Effects, Entry, EventContent, GateError, History, Ledger, Lineage,
    Options, Outcome, PreparedEvent, Proposal, Recording, Ruling, Status, check_principal, decide, require_shallow,
    user_prompt,
};
use crate::eval::{Decision, Refusal};
use crate::lang::{Person, Program};
use crate::model::{Event, EventId, Finding, Opening, Request, Verdict};
use crate::permit::digest_of;
use crate::provenance::SavedIndex;

/// How long a request can be approved and used, in milliseconds: a server's default.
const APPROVAL_LIFETIME: i64 = 3_600_000;
/// The labels that screening gives. With no checker, every result and quoted text is assumed to have them all.
const SCREENING_LABELS: [&str; 4] = ["hidden_text", "encoded_text", "instruction_like", "likely_injection"];

/// Follows conversations in memory, one at a time, and decides as a gate does. It neither records nor signs.
///
/// No request for approval stays open, as one does on a gate: a `confirm` that is not approved counts as withdrawn.
///
/// Totals and saved values carry over from one of its conversations to the next, and are lost when it is dropped.
pub struct Session {
    history: History,
    ledger: MemoryLedger,
    /// Every conversation so far, with its entries.
    conversations: HashMap<SmolStr, (Lineage, Vec<Recorded>)>,
    events: EventId,
    checker: Option<Arc<dyn ContentChecker>>,
}

struct Recorded {
    /// Its sequence number among all the session's entries.
    seq: i64,
    /// The id that the history sees: for an event, its number among events; otherwise `seq`.
    id: i64,
    time: i64,
    entry: Entry,
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("conversation", self.history.opening()).finish_non_exhaustive()
    }
}

impl Session {
    /// Starts a conversation. Parents that it names are not known, and so count as having read anything.
    pub(crate) fn start(program: Arc<Program>, opening: Opening, checker: Option<Arc<dyn ContentChecker>>) -> Session {
        let id = Lineage::keyed_id(&opening).unwrap_or_else(|| SmolStr::new_static("1"));
        let Opening { principal, scope, parents, .. } = opening;
        let own = Lineage { principal, lineage: vec![id], scopes: scope.into_iter().collect() };
        let history = History::new(program, own.clone());
        let mut session =
            Session { history, ledger: MemoryLedger::default(), conversations: HashMap::default(), events: 0, checker };
        session.add_conversation(own, !parents.is_empty());
        session
    }

    /// Sets the content checker. [`Session::report`] and [`Session::authorize`] then block while it runs.
    #[cfg_attr(feature = "internals", visibility::make(pub))]
    pub(crate) fn with_checks(self, checks: impl ContentChecker + 'static) -> Session {
        Session { checker: Some(Arc::new(checks)), ..self }
    }

    /// Leaves the current conversation for a new one, or for the earlier one with the same `key`, and gives its id.
    ///
    /// A parent that this session has not seen counts as having read anything.
    pub fn open(&mut self, opening: impl Into<Opening>) -> Result<SmolStr, GateError> {
        let mut opening = opening.into();
        let named = opening.parents.len();
        opening.parents.retain(|parent| self.conversations.contains_key(parent));
        let id = Lineage::keyed_id(&opening).unwrap_or_else(|| format_smolstr!("{}", self.conversations.len() + 1));
        let find = |id: &str| Ok(self.conversations.get(id).map(|(lineage, _)| lineage.clone()));
        let own = Lineage::open(self.history.program(), &opening, id.clone(), find)?;
        let known = find(&id)?;
        known.as_ref().map_or(Ok(()), |known| known.check_same_opening(&own))?;
        self.history = self.rebuild(known.clone().unwrap_or_else(|| own.clone()));
        if known.is_none() {
            self.add_conversation(own, opening.parents.len() < named);
        }
        Ok(id)
    }

    /// The current conversation's id, for a later one to name as its parent.
    pub fn conversation(&self) -> &str {
        self.history.opening().id()
    }

    /// Sets the time, in milliseconds since 1970. It stands still until it is set again. Before that, `now` is unknown.
    pub fn set_time(&mut self, now: i64) {
        self.ledger.now = now;
    }

    /// Takes in something that the agent read, and gives its id.
    ///
    /// A result under a tool that the policy does not declare is taken in as untrusted, and is also an error.
    pub fn report(&mut self, event: Event) -> Result<EventId, GateError> {
        let (id, fault) = self.report_with_warning(event)?;
        fault.map_or(Ok(id), Err)
    }

    /// Decides a call. An `allow` counts as permitted at once; a `confirm`, after [`Session::approve`].
    pub fn authorize(&mut self, request: &Request) -> Assessment {
        self.decide(request.clone(), false)
    }

    /// Notes that a person approved the call that got this `confirm`, and that it runs.
    pub fn approve(&mut self, request: &Request, assessment: &Assessment) {
        if assessment.verdict == Verdict::Confirm {
            // The host has said that the call runs, so it counts even if its request has lapsed meanwhile.
            if self.settle(request, None, true, false).is_err() || self.authorize(request).verdict == Verdict::Confirm {
                self.authorize_observing(request.clone());
            }
        }
    }

    /// What has happened in the current conversation.
    #[cfg_attr(feature = "internals", visibility::make(pub))]
    pub(crate) fn history(&self) -> &History {
        &self.history
    }

    /// Takes in the outcome of checks.
    #[cfg_attr(feature = "internals", visibility::make(pub))]
    pub(crate) fn findings(&mut self, findings: &[Finding]) {
        if !findings.is_empty() {
            self.append(Entry::Findings(findings.to_vec()), &Effects::default());
        }
    }

    /// The call with all that bears on it, or its denial if no rule can be applied.
    #[cfg_attr(feature = "internals", visibility::make(pub))]
    pub(crate) fn call_context<'a>(&'a mut self, request: &'a Request) -> Result<CallContext<'a, 'a>, Decision<'a>> {
        let mut ctx = CallContext::new(self.history.program(), request, Some(&self.history), self.ledger.now)?;
        ctx.windows = self.ledger.sums(&ctx.plan).unwrap_or_default();
        ctx.use_remembered_unless_blocked(&digest_of(request));
        Ok(ctx)
    }

    /// Like [`Session::report`], but an undeclared tool's error is returned beside the event's id, since the event is
    /// recorded anyway.
    pub(crate) fn report_with_warning(&mut self, event: Event) -> Result<(EventId, Option<GateError>), GateError> {
        let (program, mut content) = (self.history.program().clone(), EventContent::from(event));
        match self.checker.clone() {
            Some(checker) if checker.inspects(&program, &content.event) => {
                let found = checker.inspect(&program, &content.event, &user_prompt(&self.history));
                self.findings(&found.findings);
                content.labels = found.labels;
            }
            None if matches!(content.event, Event::Result { .. } | Event::Quoted { .. }) => {
                content.labels = SCREENING_LABELS.map(SmolStr::new_static).into();
            }
            _ => {}
        }
        let nothing = std::cell::LazyCell::new(SavedIndex::default);
        let saved = self.ledger.saved(&self.history.principal().tenant).unwrap_or_else(|| &nothing);
        let PreparedEvent { effects, fault, .. } =
            PreparedEvent::prepare(&self.history, saved, &mut content, self.ledger.now)?;
        Ok((self.append(Entry::Event(content), &effects), fault))
    }

    /// Decides a call as enforcement would, with its request approved at once if it has one.
    pub(crate) fn authorize_observing(&mut self, request: Request) -> Assessment {
        self.decide(request, true)
    }

    /// Approves or rejects the request that waits for `request`, as `person` or else as all the people that it needs.
    pub(crate) fn settle(
        &mut self,
        request: &Request,
        person: Option<Person>,
        approve: bool,
        lasting: bool,
    ) -> Result<Status, GateError> {
        let digest = digest_of(request);
        loop {
            let waiting = self.ledger.approval_for(&digest, self.history.opening().id())?;
            let mut record = waiting.ok_or_else(|| GateError::Invalid("no call waits for approval".into()))?;
            let name = Some(format_smolstr!("approver {} of {}", record.terms.approved_by.len() + 1, record.principal));
            let anyone = Person { name, roles: record.terms.roles.iter().cloned().collect(), passkey: true };
            let ruling = Ruling { digest: digest.clone(), approve, note: None, lasting };
            let (body, grants) = record.settle(person.clone().unwrap_or(anyone), ruling, self.ledger.now)?;
            let status = record.status;
            self.append(Entry::Approval(body), &Effects { changed: vec![record], grants, ..Effects::default() });
            if person.is_some() || status != Status::Pending {
                return Ok(status);
            }
        }
    }

    /// Adds to the running sums what `times` permits for `request` would.
    pub(crate) fn spend(&mut self, request: &Request, times: u64) -> Result<(), GateError> {
        let ctx = CallContext::new(self.history.program(), request, Some(&self.history), self.ledger.now);
        let mut spends = ctx.map_err(|refusal| GateError::Invalid(refusal.to_string()))?.spends();
        spends.iter_mut().for_each(|spend| spend.amount = spend.amount.saturating_mul(Decimal::from(times)));
        Ok(self.ledger.apply(&request.principal.tenant, &Effects { spends, ..Effects::default() })?)
    }

    fn decide(&mut self, request: Request, observe: bool) -> Assessment {
        self.try_decide(request, observe)
            .unwrap_or_else(|error| Decision::from(Refusal::deny("invalid_request", error.to_string())).into())
    }

    fn try_decide(&mut self, mut request: Request, observe: bool) -> Result<Assessment, GateError> {
        require_shallow(request.resource.iter().chain([&request.args]))?;
        check_principal(&self.history, &mut request, true)?;
        let (program, checker) = (self.history.program().clone(), self.checker.clone());
        let options = Options {
            observe,
            approval_lifetime: APPROVAL_LIFETIME,
            checker: checker.as_deref(),
            ..Options::default()
        };
        let mut proposal = Proposal::new(request, self.ledger.now);
        loop {
            match decide(&program, Some(&self.history), &mut proposal, &mut self.ledger, options)? {
                Outcome::Decided(decided) => {
                    let Recording { assessment, mut body, content, mut effects, .. } =
                        *decided.record(&program, Some(&self.history), &mut proposal, &mut self.ledger)?;
                    if body.verdict == Verdict::Deny {
                        (body.observed, effects.saved) = Default::default();
                    }
                    self.append(Recording::entry(body, content, proposal.request.args), &effects);
                    return Ok(assessment);
                }
                Outcome::NeedsChecks(pending) => {
                    let (findings, progress) =
                        options.checker.map(|checker| checker.check(pending)).unwrap_or_default();
                    self.findings(&findings);
                    proposal = Proposal::new(proposal.request, self.ledger.now);
                    proposal.progress = progress;
                }
            }
        }
    }

    fn add_conversation(&mut self, own: Lineage, has_unknown_parent: bool) {
        self.conversations.insert(own.id().clone(), (own.clone(), Vec::new()));
        self.append(Entry::Opening(own), &Effects::default());
        if has_unknown_parent {
            self.append(Entry::Gap, &Effects::default());
        }
    }

    fn append(&mut self, entry: Entry, effects: &Effects) -> i64 {
        // A ledger in memory cannot fail.
        let _ = self.ledger.apply(&self.history.principal().tenant, effects);
        self.ledger.seq += 1;
        let is_event = matches!(entry, Entry::Event(_));
        self.events += i64::from(is_event);
        let (seq, time, conversation) = (self.ledger.seq, self.ledger.now, self.history.opening().id().clone());
        let id = if is_event { self.events } else { seq };
        self.history.apply(id, time, &conversation, &entry);
        if let Some((_, entries)) = self.conversations.get_mut(&conversation) {
            entries.push(Recorded { seq, id, time, entry });
        }
        id
    }

    fn rebuild(&self, own: Lineage) -> History {
        let known = own.lineage.iter().filter_map(|id| self.conversations.get_key_value(id));
        let mut entries: Vec<_> =
            known.flat_map(|(id, (_, entries))| entries.iter().map(move |entry| (id, entry))).collect();
        entries.sort_by_key(|(_, recorded)| recorded.seq);
        let mut history = History::new(self.history.program().clone(), own);
        entries.into_iter().for_each(|(conversation, one)| history.apply(one.id, one.time, conversation, &one.entry));
        history
    }
}
