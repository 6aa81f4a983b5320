//! What one conversation has read, and what that says about a value.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use smol_str::SmolStr;

use super::accident::may_be_accident;
use super::corpus::{Corpus, Piece};
use super::fields::Reading;
use super::marks::{Marks, Role, is_code};
use super::saved::Recalled;
use super::sight::{Needle, PATIENCE, Place};
use super::words::{slice, squash};
use crate::model::{EventId, Json, Labels, Trust, Truth, Value};

/// The field of a value that came back with the trust that it was saved with. That trust was earned before the write,
/// so it is no echo.
const RESTORED: &str = "saved";

/// Who wrote a source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Speaker {
    /// The user.
    User,
    /// The host, in the system prompt.
    System,
    /// Someone whom the user quoted.
    Quoted,
    /// An agent, in a summary or a hand-off.
    Agent,
    /// A tool.
    Tool(SmolStr),
}

impl Speaker {
    /// The tool's name, or a word for the kind of speaker.
    pub fn name(&self) -> &str {
        match self {
            Speaker::User => "user",
            Speaker::System => "system",
            Speaker::Quoted => "quoted",
            Speaker::Agent => "agent",
            Speaker::Tool(name) => name,
        }
    }
}

/// One event that the agent read.
#[derive(Clone, Debug)]
pub struct Source {
    /// Its place in the record.
    pub event: EventId,
    /// Who wrote it.
    pub speaker: Speaker,
    /// The lowest trust of its fields.
    pub trust: Trust,
    /// All the labels of its fields.
    pub labels: Labels,
    /// Whether it was revoked, which refutes all of it.
    pub revoked: bool,
    /// The earlier writes that it brought back.
    pub recalled: Vec<Recalled>,
}

/// A place where a value stands.
#[derive(Clone, Debug)]
pub struct Sighting<'c> {
    /// The event.
    pub source: &'c Source,
    /// The field's path.
    pub field: &'c str,
    /// The field's whole text, decoded.
    pub text: &'c str,
    /// The value's bytes in `text`.
    pub span: Range<usize>,
}

impl<'c> Sighting<'c> {
    /// The value as it is spelled there.
    pub fn excerpt(&self) -> &'c str {
        slice(self.text, self.span.clone())
    }
}

/// A value's trust, and the place that earned it, if one did.
#[derive(Clone, Debug)]
pub struct Origin<'c> {
    /// Its trust.
    pub trust: Trust,
    /// Where it stands in the user's words, a trusted field or a revoked source.
    pub sighting: Option<Sighting<'c>>,
}

/// Everything that an agent has read and passed to tools, in order.
#[derive(Debug, Default)]
pub struct Conversation {
    sources: Vec<Source>,
    user: Corpus,
    trusted: Corpus,
    untrusted: Corpus,
    /// What the agent gave to tools, each under the number of the first source that could echo it.
    passed: Corpus,
    refuted: Corpus,
    /// The tools whose untrusted content was read.
    read_from: HashSet<SmolStr>,
    /// Labelled text that `marks` does not cover yet.
    unmarked: RefCell<Vec<(SmolStr, Labels, Role)>>,
    marks: RefCell<Marks>,
    /// What refused calls would have given each tool.
    unsent: HashMap<SmolStr, String>,
    other_bytes: usize,
    tainted: bool,
    labels: Labels,
    revocations: bool,
    /// Whether part of the log is gone, so that any later result might be an echo.
    gaps: bool,
}

impl Conversation {
    /// `conversation.trust`: the lowest trust of what was read.
    pub fn trust(&self) -> Trust {
        if self.tainted { Trust::Untrusted } else { Trust::Trusted }
    }

    /// `conversation.labels`: all the labels of what was read.
    pub fn labels(&self) -> Labels {
        self.labels
    }

    /// Everything read, oldest first.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// The source that `event` is.
    pub fn source(&self, event: EventId) -> Option<&Source> {
        self.sources.get(self.position(event)?)
    }

    /// The path and decoded text of each field of `event`.
    pub fn fields(&self, event: EventId) -> impl Iterator<Item = (&str, &str)> {
        let corpora = [&self.user, &self.trusted, &self.untrusted];
        let pieces = self
            .position(event)
            .into_iter()
            .flat_map(move |source| corpora.into_iter().flat_map(move |corpus| corpus.pieces_of(source)));
        pieces.map(|piece| (piece.field, piece.text))
    }

    /// Each thing that the user said.
    pub fn user_words(&self) -> impl Iterator<Item = &str> {
        self.user
            .pieces()
            .filter(|piece| self.source_of(piece).is_some_and(|source| source.speaker == Speaker::User))
            .map(|piece| piece.text)
    }

    /// Each passage that failed its check.
    pub fn refuted_passages(&self) -> impl Iterator<Item = &str> {
        self.refuted.pieces().map(|piece| piece.text)
    }

    /// Whether anything has been refuted or revoked.
    pub fn has_findings(&self) -> bool {
        self.revocations || !self.refuted.is_empty()
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        let corpora = [&self.user, &self.trusted, &self.untrusted, &self.passed, &self.refuted];
        corpora.map(Corpus::bytes).iter().sum::<usize>()
            + self.marks.borrow().bytes()
            + size_of_val(self.sources.as_slice())
            + self.other_bytes
    }

    /// Does now the indexing that the next decision would otherwise wait for.
    pub fn settle(&self) {
        [&self.user, &self.trusted, &self.untrusted, &self.passed].into_iter().for_each(Corpus::settle);
        self.mark(Labels::ALL);
    }

    /// Takes in plain text of one trust.
    pub fn hear(&mut self, mut source: Source, text: &str) {
        let trust = source.trust;
        self.recall(&mut source);
        self.push(trust, "$", text);
        self.finish(source);
    }

    /// Takes in an agent's own words about other sources. They keep the sources' labels and vouch for nothing: a value
    /// that a source vouches for is already in the log.
    pub fn retell(&mut self, source: Source, text: &str) {
        self.push(Trust::Untrusted, "$", text);
        if !source.labels.is_empty() {
            self.label(text, source.labels);
        }
        self.finish(source);
    }

    /// Takes in a tool's result. `source` starts with what is known of it beyond its fields.
    pub fn read(&mut self, mut source: Source, reading: &Reading, content: &Json) {
        self.recall(&mut source);
        let (trust, labels) = reading.fields(content, &mut |field| {
            self.push(field.trust, field.path, field.text);
            let role = (!field.labels.is_empty()).then(|| Role::of(field.path));
            if let Some(role) = role.filter(|role| *role != Role::Key || is_code(field.text)) {
                self.unmarked.get_mut().push((field.text.into(), field.labels, role));
            }
        });
        source.trust = source.trust.min(trust);
        source.labels |= labels;
        self.finish(source);
    }

    /// Counts content as read before, or without, its arrival.
    pub fn expect(&mut self, tool: Option<&SmolStr>, trust: Trust, labels: Labels) {
        self.labels |= labels;
        if trust < Trust::Trusted {
            self.tainted = true;
            self.read_from.extend(tool.cloned());
        }
    }

    /// Notes text that the agent gave to a tool: from now on, a result that repeats it vouches for nothing.
    pub fn pass(&mut self, text: &str) {
        self.passed.push(self.sources.len(), "", text);
    }

    /// Notes the text of a call that was not permitted.
    pub fn withhold(&mut self, tool: &SmolStr, text: &str) {
        self.other_bytes += text.len();
        self.unsent.entry(tool.clone()).or_default().push_str(text);
    }

    /// Notes a result of `tool` that names no call. It may be the refusal of one, and repeat its arguments.
    pub fn pass_withheld(&mut self, tool: &str) {
        if let Some(text) = self.unsent.remove(tool) {
            self.other_bytes -= text.len();
            self.pass(&text);
        }
    }

    /// Notes labelled text that came back from an earlier write.
    pub fn label(&mut self, text: &str, labels: Labels) {
        self.unmarked.get_mut().push((text.into(), labels, Role::Named));
    }

    /// Notes a passage that failed its check.
    pub fn refute(&mut self, passage: &str) {
        self.refuted.push(0, "", passage);
    }

    /// Refutes the whole of `event`.
    pub fn revoke(&mut self, event: EventId) {
        if let Some(source) = self.position(event).and_then(|position| self.sources.get_mut(position)) {
            source.revoked = true;
            (self.revocations, self.tainted) = (true, true);
        }
    }

    /// Stands in for an entry whose content has been pruned: it could have been anything.
    pub fn skip(&mut self) {
        self.gaps = true;
        self.expect(None, Trust::Untrusted, Labels::ALL);
    }

    /// Infers a value's trust. `nouns` are what the call's own names call it, and `findings` whether those count.
    pub fn origin(&self, value: &Value, nouns: &[String], findings: bool) -> Origin<'_> {
        self.infer(&Needle::new(value, PATIENCE), nouns, findings)
    }

    /// The trust of one of the many parts of a write. It gives up early, and so may be too low.
    pub fn rough_trust(&self, value: &Value) -> Trust {
        self.infer(&Needle::new(value, 32), &[], true).trust
    }

    fn infer(&self, needle: &Needle, nouns: &[String], findings: bool) -> Origin<'_> {
        let value = needle.value;
        let found = |trust, place| Origin { trust, sighting: self.sighting(place) };
        let named = |place: &Place| !self.may_be_accident(value, place, nouns);
        let live = |piece: &Piece| !(findings && self.is_revoked(piece));
        if let Some(place) = needle.find(&self.user, &live, &mut |place| named(place)) {
            return found(Trust::User, place);
        }
        let passage = if findings { needle.find(&self.refuted, &|_| true, &mut |place| named(place)) } else { None };
        let squashed = passage.as_ref().map(|passage| squash(passage.piece.text));
        let since = Cell::new(usize::MAX);
        let may_echo = |piece: &Piece| {
            let prompt = |source: &Source| source.speaker == Speaker::System && source.recalled.is_empty();
            piece.field != RESTORED && !self.source_of(piece).is_some_and(prompt)
        };
        let eligible = |piece: &Piece| live(piece) && (piece.source < since.get() || !may_echo(piece));
        let vouched = needle.find(&self.trusted, &eligible, &mut |place| {
            if !named(place) || squashed.as_ref().is_some_and(|passage| squash(place.piece.text).contains(passage)) {
                return false;
            }
            if !may_echo(&place.piece) {
                return true;
            }
            // The tool may have been given another spelling of the value, and repeat that.
            let spelled = Value::Text(slice(place.piece.text, place.span.clone()).into());
            let echoed = |needle: &Needle| needle.first_loosely(&self.passed, place.piece.source);
            let echoed_since = echoed(needle).or_else(|| echoed(&Needle::new(&spelled, PATIENCE)));
            since.set(echoed_since.unwrap_or(usize::MAX));
            echoed_since.is_none()
        });
        if let Some(place) = vouched {
            return found(Trust::Trusted, place);
        }
        if passage.is_some() {
            return Origin { trust: Trust::Refuted, sighting: None };
        }
        let corpora =
            if findings && self.revocations { &[&self.user, &self.trusted, &self.untrusted][..] } else { &[] };
        match corpora
            .iter()
            .find_map(|corpus| needle.find(corpus, &|piece| self.is_revoked(piece), &mut |place| named(place)))
        {
            Some(place) => found(Trust::Refuted, place),
            None => Origin { trust: Trust::Untrusted, sighting: None },
        }
    }

    /// Up to `most` places where a value stands in untrusted content, or else is echoed; the surest first.
    pub fn sightings(&self, value: &Value, nouns: &[String], most: usize) -> Vec<Sighting<'_>> {
        let needle = Needle::new(value, PATIENCE);
        let (mut sure, mut chance) = (Vec::new(), Vec::new());
        for corpus in [&self.untrusted, &self.trusted] {
            let mut looked = 0;
            needle.find(corpus, &|_| true, &mut |place| {
                if self.may_be_accident(value, place, nouns) { &mut chance } else { &mut sure }.push(place.clone());
                looked += 1;
                sure.len() >= most || looked >= most.saturating_add(32)
            });
            if !sure.is_empty() {
                break;
            }
        }
        sure.into_iter().chain(chance).take(most).filter_map(|place| self.sighting(place)).collect()
    }

    /// Up to `most` places in untrusted content whose refutation would refute a value.
    pub fn claims(&self, value: &Value, nouns: &[String], most: usize) -> Vec<Sighting<'_>> {
        let mut places = Vec::new();
        Needle::new(value, PATIENCE).find(&self.untrusted, &|_| true, &mut |place| {
            if !self.may_be_accident(value, place, nouns) {
                places.push(place.clone());
            }
            places.len() >= most
        });
        places.into_iter().filter_map(|place| self.sighting(place)).collect()
    }

    /// Whether a value of this `trust` came through any of `tools`; for `untrusted`, through any untrusted content.
    ///
    /// One that nothing vouches for may be a disguise of anything that was read, so it is unknown, not false.
    pub fn came_through(&self, value: &Value, trust: Trust, tools: &[SmolStr]) -> Truth {
        let theirs = |piece: &Piece| {
            self.source_of(piece).is_some_and(|source| tools.iter().any(|tool| tool == source.speaker.name()))
        };
        let needle = Needle::new(value, PATIENCE);
        let seen = |corpus, eligible: &dyn Fn(&Piece) -> bool| {
            needle.find(corpus, eligible, &mut |_| true).is_some() || needle.gave_up.get()
        };
        match trust {
            Trust::User => Truth::False,
            _ if tools == ["untrusted"] => Truth::from(trust < Trust::Trusted || seen(&self.untrusted, &|_| true)),
            Trust::Trusted => Truth::from(seen(&self.trusted, &theirs)),
            _ if seen(&self.untrusted, &theirs) || seen(&self.trusted, &theirs) => Truth::True,
            _ if self.gaps || tools.iter().any(|tool| self.read_from.contains(tool)) => Truth::Unknown,
            _ => Truth::False,
        }
    }

    /// Whether a value of this `trust` stands, undisguised, in content that has one of `labels`.
    pub fn seen_under(&self, value: &Value, trust: Trust, labels: Labels) -> Truth {
        if trust == Trust::User || !self.labels.intersects(labels) {
            return Truth::False;
        }
        let labelled = |piece: &Piece| self.source_of(piece).is_some_and(|source| source.labels.intersects(labels));
        let needle = Needle::new(value, PATIENCE);
        let seen_in = |corpus| needle.find(corpus, &labelled, &mut |_| true).is_some();
        let seen = seen_in(&self.untrusted) || seen_in(&self.trusted);
        Truth::from(seen).max(Truth::maybe(self.gaps || needle.gave_up.get()))
    }

    /// The labels of the content that is found inside `text`: all that are among `wanted`, and perhaps others.
    pub fn carried(&self, text: &str, wanted: Labels) -> Labels {
        self.mark(wanted);
        if self.gaps { Labels::ALL } else { self.marks.borrow().carried(text) }
    }

    fn mark(&self, wanted: Labels) {
        let mut unmarked = self.unmarked.borrow_mut();
        for (text, labels, role) in unmarked.extract_if(.., |(_, labels, _)| labels.intersects(wanted)) {
            self.marks.borrow_mut().add(&text, labels, role);
        }
    }

    fn recall(&mut self, source: &mut Source) {
        let mut echoes = Vec::new();
        self.other_bytes +=
            source.recalled.iter().map(|recalled| size_of_val(recalled) + recalled.text.len()).sum::<usize>();
        for recalled in &source.recalled {
            match recalled.trust {
                None => {}
                Some(trust @ (Trust::User | Trust::Trusted)) => self.push(trust, RESTORED, &recalled.text),
                Some(Trust::Untrusted) => echoes.push(recalled.text.as_str()),
                Some(Trust::Refuted) => {
                    echoes.push(&recalled.text);
                    self.refute(&recalled.text);
                }
            }
            if recalled.taints {
                source.trust = source.trust.min(Trust::Untrusted);
            }
        }
        // As one text, so that a value of several saved words is an echo too.
        if !echoes.is_empty() {
            self.pass(&echoes.join(" "));
        }
    }

    fn push(&mut self, trust: Trust, field: &str, text: &str) {
        let corpus = match trust {
            Trust::User => &mut self.user,
            Trust::Trusted if !self.gaps => &mut self.trusted,
            _ => &mut self.untrusted,
        };
        corpus.push(self.sources.len(), field, text);
    }

    fn finish(&mut self, source: Source) {
        self.expect(Some(&source.speaker.name().into()), source.trust, source.labels);
        self.sources.push(source);
    }

    fn position(&self, event: EventId) -> Option<usize> {
        self.sources.binary_search_by_key(&event, |source| source.event).ok()
    }

    fn source_of(&self, piece: &Piece) -> Option<&Source> {
        self.sources.get(piece.source)
    }

    fn may_be_accident(&self, value: &Value, place: &Place, nouns: &[String]) -> bool {
        let is_field = self.source_of(&place.piece).is_some_and(|source| matches!(source.speaker, Speaker::Tool(_)));
        may_be_accident(value, place, nouns, is_field)
    }

    fn is_revoked(&self, piece: &Piece) -> bool {
        self.revocations && self.source_of(piece).is_some_and(|source| source.revoked)
    }

    fn sighting<'c>(&'c self, place: Place<'c>) -> Option<Sighting<'c>> {
        Some(Sighting {
            source: self.source_of(&place.piece)?,
            field: place.piece.field,
            text: place.piece.text,
            span: place.span,
        })
    }
}
