//! One conversation's log, folded into what decisions need. The same log and policy always give the same history.

use std::sync::Arc;

use foldhash::HashSet;
use smol_str::SmolStr;

use super::case::Facts;
use super::{
    ApprovalBody, DecisionBody, DecisionContent, EventContent, GateError, Remember, RevocationBody, UNVERIFIED,
};
use crate::eval::{Call, Evaluator};
use crate::lang::{Formula, Program};
use crate::model::{Citation, DESCRIPTIONS, Event, EventId, Finding, Json, Labels, Principal, Trust, Truth, from_json};
use crate::permit::sha256_hex;
use crate::provenance::{Clause, Conversation, ODD_FIELD, Reading, Source, Speaker, spellings};
use crate::store::{ConversationRow, Db, Entry, Kind, StoreError};

/// A conversation and its ancestors, under one policy.
#[derive(Debug)]
pub struct History {
    program: Arc<Program>,
    opening: ConversationRow,
    log: Conversation,
    remembered: HashSet<Remember>,
    /// The digests that a person has approved or rejected here.
    settled: HashSet<String>,
    /// The last entry taken in.
    pub(super) seen: i64,
    /// The conversations of the lineage that have begun, and so cannot begin with anything else.
    begun: HashSet<SmolStr>,
    /// Whether the user has spoken before anything else happened.
    user_began: bool,
    /// The labels that screening gave.
    screened: Labels,
    /// The keys of the checks that were made.
    checked: HashSet<String>,
    /// The results that were to be checked on reading and could not be.
    unverified: HashSet<EventId>,
}

impl History {
    /// A conversation in which nothing has happened.
    pub fn new(program: Arc<Program>, opening: ConversationRow) -> History {
        let (log, remembered, settled, begun, screened, checked, unverified) = Default::default();
        History {
            program,
            opening,
            log,
            remembered,
            settled,
            seen: 0,
            begun,
            user_began: false,
            screened,
            checked,
            unverified,
        }
    }

    /// The policy that it was read under.
    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    /// What was fixed when it opened.
    pub fn opening(&self) -> &ConversationRow {
        &self.opening
    }

    /// Whom the agent acts for.
    pub fn principal(&self) -> &Principal {
        &self.opening.principal
    }

    /// What was read.
    pub fn log(&self) -> &Conversation {
        &self.log
    }

    /// `conversation.trust`.
    pub fn trust(&self) -> Trust {
        if self.user_began { self.log.trust() } else { Trust::Untrusted }
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        self.log.bytes() + 2048
    }

    pub(super) fn remembers(&self, remember: &Remember) -> bool {
        self.remembered.contains(remember)
    }

    pub(super) fn has_memories(&self) -> bool {
        !self.remembered.is_empty()
    }

    /// The labels that screening gave to what was read.
    pub fn screened(&self) -> Labels {
        self.screened
    }

    pub(super) fn has_checked(&self, key: &str) -> bool {
        self.checked.contains(key)
    }

    pub(super) fn is_unverified(&self, event: EventId) -> bool {
        self.unverified.contains(&event)
    }

    pub(super) fn is_settled(&self, digest: &str) -> bool {
        self.settled.contains(digest)
    }

    pub(super) fn remember(&mut self, remember: impl IntoIterator<Item = Remember>) {
        self.remembered.extend(remember);
    }

    /// Takes in what the store has that is new.
    pub fn catch_up(&mut self, db: &mut dyn Db) -> Result<(), StoreError> {
        db.entries_of(&self.opening.lineage, self.seen)?.into_iter().try_for_each(|entry| self.take(&entry))
    }

    /// Takes in the next entry of this conversation or an ancestor.
    pub fn take(&mut self, entry: &Entry) -> Result<(), StoreError> {
        self.seen = entry.seq;
        let (body, content) = (entry.body.as_bytes(), entry.content.as_ref().map(String::as_bytes));
        match (entry.kind, content) {
            (Kind::Event, Some(content)) => {
                self.event_in(entry.conversation.clone(), entry.seq, from_json(content)?);
            }
            (Kind::Findings, Some(content)) => self.findings(&from_json::<Vec<_>>(content)?),
            (Kind::Event | Kind::Findings, None) => {
                // It may have refuted a value that was approved earlier.
                self.remembered.clear();
                self.log.skip();
            }
            (Kind::Decision, _) => match (from_json::<DecisionBody>(body)?, content) {
                (body, Some(content)) if body.ran() => {
                    self.permit(&body.tool, &from_json::<DecisionContent>(content)?.args);
                }
                (body, None) if body.ran() => self.log.skip(),
                (body, Some(content)) if body.repeats.is_none() => {
                    self.refuse(&body.tool, &from_json::<DecisionContent>(content)?.args)
                }
                _ => {}
            },
            (Kind::Revocation, _) => self.revoke(&from_json::<RevocationBody>(body)?.events),
            // An approval holds in its own conversation alone.
            (Kind::Approval, _) if entry.conversation.as_ref() == self.opening.lineage.last() => {
                let body: ApprovalBody = from_json(body)?;
                self.settled.insert(body.digest);
                self.remember(body.remember.into_iter().filter(|_| content.is_some()));
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes in the outcome of checks.
    pub fn findings(&mut self, findings: &[Finding]) {
        self.checked.extend(findings.iter().filter_map(|finding| finding.key.clone()));
        findings.iter().filter(|finding| finding.refuted).for_each(|finding| self.log.refute(&finding.passage));
    }

    /// Refutes the whole of each event. What was approved with them in view is asked about again.
    pub(super) fn revoke(&mut self, events: &[EventId]) {
        events.iter().for_each(|event| self.log.revoke(*event));
        self.remembered.clear();
    }

    /// A permitted call counts as read from now on, result or not.
    pub(super) fn permit(&mut self, tool: &SmolStr, args: &Json) {
        let program = self.program.clone();
        let (trust, labels) = self.reading(&program, tool, Some(args)).worst();
        self.log.pass(&written(args));
        self.log.expect(Some(tool), trust, labels);
    }

    /// Refuses a summary or hand-off that cites what the log does not hold.
    pub(super) fn check(&self, event: &Event) -> Result<(), GateError> {
        let known = |event: &EventId| match self.log.source(*event) {
            Some(_) => Ok(()),
            None => Err(GateError::Invalid(format!("event {event} is not in this conversation or its parents"))),
        };
        match event {
            Event::Summary { sources, .. } if sources.is_empty() => {
                Err(GateError::Invalid("a summary needs `sources`".into()))
            }
            Event::Summary { sources, .. } => sources.iter().try_for_each(known),
            Event::Handoff { claims } => claims.iter().enumerate().try_for_each(|(index, claim)| {
                let Citation { event, field, span: (start, end), sha256 } = &claim.source;
                known(event)?;
                let fields = self.log.fields(*event).filter(|(path, _)| path == field || field.contains('*'));
                let mut excerpts =
                    fields.filter_map(|(_, text)| text.get(*start..*end)).filter(|excerpt| !excerpt.is_empty());
                if excerpts.any(|excerpt| sha256_hex(excerpt.as_bytes()).eq_ignore_ascii_case(sha256)) {
                    return Ok(());
                }
                Err(GateError::Invalid(format!(
                    "claim {index}: event {event} has no excerpt with that hash at that place"
                )))
            }),
            _ => Ok(()),
        }
    }

    /// Takes in an event of this conversation itself.
    pub(super) fn event(&mut self, id: EventId, content: EventContent) {
        self.event_in(self.opening.lineage.last().cloned(), id, content);
    }

    fn event_in(&mut self, conversation: Option<SmolStr>, id: EventId, content: EventContent) {
        let EventContent { event, recalled, labels } = content;
        let program = self.program.clone();
        self.screened |= program.labels_named(&labels);
        self.unverified.extend(labels.iter().any(|label| label == UNVERIFIED).then_some(id));
        let mut labels = Labels::NONE;
        for recalled in recalled.iter().filter(|recalled| !recalled.labels.is_empty()) {
            labels |= program.labels_named(&recalled.labels);
            self.log.label(&recalled.text, program.labels_named(&recalled.labels));
        }
        // A system prompt may come first. Anything else before the user's words leaves the start unaccounted for,
        // unless a parent accounts for it.
        let describes = matches!(&event, Event::Result { tool, .. } if tool == DESCRIPTIONS);
        if !describes && !matches!(event, Event::System { .. }) && self.begun.insert(conversation.unwrap_or_default()) {
            match event {
                Event::User { .. } => self.user_began = true,
                _ if !self.user_began => self.log.expect(None, Trust::Untrusted, Labels::NONE),
                _ => {}
            }
        }
        let source = |speaker, trust, more| Source {
            event: id,
            speaker,
            trust,
            labels: labels | more,
            revoked: false,
            recalled,
        };
        match &event {
            Event::User { text } => self.log.hear(source(Speaker::User, Trust::User, Labels::NONE), text),
            Event::System { text } => self.log.hear(source(Speaker::System, Trust::Trusted, Labels::NONE), text),
            Event::Quoted { text } => self.log.hear(source(Speaker::Quoted, Trust::Untrusted, Labels::NONE), text),
            Event::Result { tool, args, content, .. } => {
                let reading = self.reading(&program, tool, args.as_ref());
                match args {
                    Some(args) => self.log.pass(&written(args)),
                    None => self.log.pass_withheld(tool),
                }
                self.log.read(source(Speaker::Tool(tool.clone()), Trust::Trusted, Labels::NONE), &reading, content);
            }
            Event::Summary { text, sources } => {
                let (trust, labels) = self.inherited(sources.iter().copied());
                self.log.retell(source(Speaker::Agent, trust, labels), text);
            }
            Event::Handoff { claims } => {
                let (trust, labels) = self.inherited(claims.iter().map(|claim| claim.source.event));
                let text = claims.iter().map(|claim| claim.text.as_str()).collect::<Vec<_>>().join("\n");
                self.log.retell(source(Speaker::Agent, trust, labels), &text);
            }
        }
    }

    /// The lowest trust and all the labels of `events`.
    fn inherited(&self, events: impl Iterator<Item = EventId>) -> (Trust, Labels) {
        events.fold((Trust::Trusted, Labels::NONE), |(trust, labels), event| match self.log.source(event) {
            Some(source) if !source.revoked => (trust.min(source.trust), labels | source.labels),
            _ => (Trust::Untrusted, Labels::ALL),
        })
    }

    /// The `returns` clauses that apply to a call. With no well-typed arguments, a `when` may or may not hold.
    pub fn reading<'p>(&self, program: &'p Program, tool: &str, args: Option<&Json>) -> Reading<'p> {
        let Some(tool) = program.tool(tool) else { return Reading::default() };
        let conditional = tool.returns.iter().any(|returns| returns.when != Formula::Const(true));
        let call = args.filter(|_| conditional).and_then(|args| Call::of(program, tool, self.principal(), args).ok());
        let facts = call.as_ref().map(|call| (call, Facts::of(self, call)));
        let clauses = tool.returns.iter().filter_map(|returns| {
            let truth = match (&returns.when, &facts) {
                (Formula::Const(holds), _) => Truth::from(*holds),
                (when, Some((call, facts))) => Evaluator::new(call, &[], facts).truth(when, None),
                (_, None) => Truth::Unknown,
            };
            (truth != Truth::False).then_some(Clause { returns, sure: truth == Truth::True })
        });
        Reading { clauses: clauses.collect(), odd: program.label(ODD_FIELD).unwrap_or_default() }
    }

    /// Notes a call that was not permitted.
    pub(super) fn refuse(&mut self, tool: &SmolStr, args: &Json) {
        self.log.withhold(tool, &written(args));
    }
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

/// Visits the text that the agent wrote in one argument. A name that is a plain identifier is the tool's own.
pub(super) fn for_each_spelling(name: &str, value: &Json, visit: &mut dyn FnMut(&str)) {
    if !name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_') {
        spellings(name, visit);
    }
    value.for_each_text(&mut |text| spellings(text, visit));
}
