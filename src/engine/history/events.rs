//! What each kind of event adds to a conversation.

use smol_str::SmolStr;

use super::{History, written};
use crate::engine::evidence::CallEvidence;
use crate::engine::{EventContent, GateError, UNVERIFIED};
use crate::eval::{Call, Evaluator};
use crate::lang::{Formula, Program};
use crate::model::{Citation, DESCRIPTIONS, Event, EventId, Json, Labels, Trust, Truth};
use crate::permit::sha256_hex;
use crate::provenance::{Clause, ODD_FIELD, ReturnsRules, Source, Speaker};

impl History {
    pub(super) fn add_event(&mut self, conversation: &SmolStr, id: EventId, content: &EventContent) {
        let EventContent { event, recalled, labels } = content;
        let program = self.program.clone();
        self.screened |= program.labels_named(labels);
        self.unverified.extend(labels.iter().any(|label| label == UNVERIFIED).then_some(id));
        let mut labels = Labels::NONE;
        for recalled in recalled.iter().filter(|recalled| !recalled.labels.is_empty()) {
            labels |= program.labels_named(&recalled.labels);
            self.provenance.add_labelled(&recalled.text, program.labels_named(&recalled.labels));
        }
        // A system prompt and a server's descriptions may come before the user's first words.
        let describes = matches!(event, Event::Result { tool, .. } if tool == DESCRIPTIONS);
        if !describes && !matches!(event, Event::System { .. }) {
            self.note_first_activity(conversation, matches!(event, Event::User { .. }));
        }
        let source = |speaker, trust, more| {
            let recalled = recalled.clone();
            Source { event: id, speaker, trust, labels: labels | more, revoked: false, recalled }
        };
        match event {
            Event::User { text } if self.is_principals(conversation) => {
                self.provenance.add_message(source(Speaker::User, Trust::User, Labels::NONE), text);
            }
            Event::User { text } => {
                self.provenance.add_message(source(Speaker::OtherUser, Trust::Trusted, Labels::NONE), text)
            }
            Event::System { text } => {
                self.provenance.add_message(source(Speaker::System, Trust::Trusted, Labels::NONE), text)
            }
            Event::Quoted { text } => {
                self.provenance.add_message(source(Speaker::Quoted, Trust::Untrusted, Labels::NONE), text)
            }
            Event::Result { tool, args, call_id, content } => {
                let answered = self.answered_by(conversation, tool, call_id.as_ref(), args.as_ref());
                let answered = answered.map(|index| self.outstanding.remove(index));
                // A result omits large arguments, so take them from the call with the same `call_id`.
                let named = answered.as_ref().filter(|call| call_id.is_some() && call.call_id == *call_id);
                let args = args.as_ref().or(named.map(|call| &*call.args));
                let reading = self.reading(&program, tool, args);
                let asked = args.or(answered.as_ref().filter(|_| call_id.is_some()).map(|call| &*call.args));
                self.add_records((tool, asked), (id, content), &reading, recalled);
                match args {
                    Some(args) if answered.as_ref().is_some_and(|call| *call.args == *args) => {}
                    Some(args) => self.provenance.note_sent_args(&written(args)),
                    None => self.provenance.note_possible_refusal(tool),
                }
                self.provenance.add_result(
                    source(Speaker::Tool(tool.clone()), Trust::Trusted, Labels::NONE),
                    &reading,
                    content,
                );
            }
            Event::Summary { text, sources } => {
                let (trust, labels) = self.inherited(sources.iter().copied());
                self.provenance.add_summary(source(Speaker::Agent, trust, labels), text);
            }
            Event::Handoff { claims } => {
                let (trust, labels) = self.inherited(claims.iter().map(|claim| claim.source.event));
                let text = claims.iter().map(|claim| claim.text.as_str()).collect::<Vec<_>>().join("\n");
                self.provenance.add_summary(source(Speaker::Agent, trust, labels), &text);
            }
        }
    }

    /// The index in `outstanding` of the call that a result answers: an exact match, or else the oldest that fits.
    pub(super) fn answered_by(
        &self,
        conversation: &str,
        tool: &str,
        call_id: Option<&SmolStr>,
        args: Option<&Json>,
    ) -> Option<usize> {
        let calls = self.outstanding.iter().enumerate();
        let mut calls = calls.filter(|(_, call)| {
            call.tool == tool && call.conversation == conversation && call.is_answered_by(call_id, args)
        });
        let exact = calls.clone().find(|(_, call)| Some(&*call.args) == args);
        exact.or_else(|| calls.next()).map(|(index, _)| index)
    }

    /// Whether a result with this `call_id` and no arguments would get those of that call.
    pub(in crate::engine) fn awaits_call(&self, tool: &str, call_id: &SmolStr) -> bool {
        let answered = self.answered_by(self.opening.id(), tool, Some(call_id), None);
        answered
            .and_then(|index| self.outstanding.get(index))
            .is_some_and(|call| call.call_id.as_ref() == Some(call_id))
    }

    /// Refuses a summary or hand-off that cites what the log does not hold.
    pub fn check_citations(&self, event: &Event) -> Result<(), GateError> {
        let known = |event: &EventId| match self.provenance.source(*event) {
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
                let fields = self.provenance.fields(*event).filter(|(path, _)| path == field || field.contains('*'));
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

    /// The lowest trust and all the labels of `events`.
    pub fn inherited(&self, events: impl Iterator<Item = EventId>) -> (Trust, Labels) {
        events.fold((Trust::Trusted, Labels::NONE), |(trust, labels), event| match self.provenance.source(event) {
            Some(source) if !source.revoked => (trust.min(source.trust), labels | source.labels),
            _ => (Trust::Untrusted, Labels::ALL),
        })
    }

    /// The `returns` clauses that apply to a call. With no well-typed arguments, a `when` may or may not hold.
    pub fn reading<'p>(&self, program: &'p Program, tool: &str, args: Option<&Json>) -> ReturnsRules<'p> {
        let Some(tool) = program.tool(tool) else { return ReturnsRules::default() };
        let conditional = tool.returns.iter().any(|returns| returns.when != Formula::Const(true));
        let call = args.filter(|_| conditional).and_then(|args| Call::of(program, tool, self.principal(), args).ok());
        let facts = call.as_ref().map(|call| (call, CallEvidence::of(self, call)));
        let clauses = tool.returns.iter().filter_map(|returns| {
            let truth = match (&returns.when, &facts) {
                (Formula::Const(holds), _) => Truth::from(*holds),
                (when, Some((call, facts))) => Evaluator::new(call, &[], facts).truth(when, None),
                (_, None) => Truth::Unknown,
            };
            (truth != Truth::False).then_some(Clause { returns, sure: truth == Truth::True })
        });
        ReturnsRules { clauses: clauses.collect(), odd: program.label(ODD_FIELD).unwrap_or_default() }
    }
}
