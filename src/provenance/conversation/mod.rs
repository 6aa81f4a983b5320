//! What one conversation has read and sent.

mod origin;
mod planted;

use std::cell::RefCell;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use smol_str::SmolStr;

pub use origin::{Occurrence, Origin};

use self::planted::Planted;
use super::corpus::Corpus;
use super::fields::ReturnsRules;
use super::fingerprints::Fingerprints;
use super::parts::normal_forms;
use super::pieces::Piece;
use super::saved::Recalled;
use crate::model::segment::{chunks, trim_token};
use crate::model::{EventId, Json, Labels, Trust};

/// The field name for a value that is read back with the trust it had when saved. The echo check skips it, since that
/// trust predates the write.
const RESTORED: &str = "saved";

/// Who wrote a source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Speaker {
    /// The user.
    User,
    /// The user of an ancestor, who is not this conversation's principal.
    OtherUser,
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
            Speaker::OtherUser => "other user",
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
    /// The event's id.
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

/// Everything that an agent has read and passed to tools, in order.
#[derive(Debug, Default)]
pub struct ProvenanceIndex {
    sources: Vec<Source>,
    user: Corpus,
    trusted: Corpus,
    untrusted: Corpus,
    /// What the agent gave to tools, each under the number of the first source that could echo it.
    passed: Corpus,
    refuted: Corpus,
    doubted: Corpus,
    planted: Planted,
    /// The tools whose untrusted content was read.
    read_from: HashSet<SmolStr>,
    /// Labelled text that `fingerprints` does not cover yet.
    pending: RefCell<Vec<(Labels, Labelled)>>,
    fingerprints: RefCell<Fingerprints>,
    /// What refused calls would have given each tool.
    unsent: HashMap<SmolStr, String>,
    other_bytes: usize,
    tainted: bool,
    labels: Labels,
    revocations: bool,
    /// Whether part of the log is gone, so that any later result might be an echo.
    gaps: bool,
}

/// Text that has labels.
#[derive(Debug)]
enum Labelled {
    /// The pieces with these numbers in the corpus of this trust.
    Pieces(Trust, Range<usize>),
    Text(SmolStr),
}

impl ProvenanceIndex {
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
    pub fn fields(&self, event: EventId) -> impl Iterator<Item = (String, &str)> {
        let corpora = [&self.user, &self.trusted, &self.untrusted];
        let pieces = self
            .position(event)
            .into_iter()
            .flat_map(move |source| corpora.into_iter().flat_map(move |corpus| corpus.pieces().of_source(source)));
        pieces.map(|piece| (piece.field(), piece.text))
    }

    /// Each thing that the user said.
    pub fn user_words(&self) -> impl Iterator<Item = &str> {
        self.user
            .pieces()
            .iter()
            .filter(|piece| self.source_of(piece).is_some_and(|source| source.speaker == Speaker::User))
            .map(|piece| piece.text)
    }

    /// Each passage that failed its check.
    pub fn refuted_passages(&self) -> impl Iterator<Item = &str> {
        self.refuted.pieces().iter().map(|piece| piece.text)
    }

    /// Whether anything has been refuted, doubted or revoked.
    pub fn has_findings(&self) -> bool {
        self.revocations || !self.refuted.is_empty() || !self.doubted.is_empty()
    }

    /// About how much memory it holds. The time that this takes does not grow with the conversation.
    pub fn bytes(&self) -> usize {
        let corpora = [&self.user, &self.trusted, &self.untrusted, &self.passed, &self.refuted, &self.doubted];
        corpora.map(Corpus::bytes).iter().sum::<usize>()
            + self.fingerprints.borrow().bytes()
            + size_of_val(self.pending.borrow().as_slice())
            + size_of_val(self.sources.as_slice())
            + self.other_bytes
    }

    /// Does now the indexing that the next decision would otherwise wait for.
    pub fn build_indexes(&self) {
        [&self.user, &self.trusted, &self.untrusted, &self.passed].into_iter().for_each(Corpus::build_index);
        self.fingerprint(Labels::ALL);
    }

    /// Takes in plain text of one trust.
    pub fn add_message(&mut self, mut source: Source, text: &str) {
        let trust = source.trust;
        self.recall(&mut source);
        self.push(trust, "$", text);
        self.finish(source);
    }

    /// Takes in an agent's own words about other sources. They keep the sources' labels and vouch for nothing: a value
    /// that a source vouches for is already in the log.
    pub fn add_summary(&mut self, source: Source, text: &str) {
        self.push(Trust::Untrusted, "$", text);
        if !source.labels.is_empty() {
            self.add_labelled(text, source.labels);
        }
        self.finish(source);
    }

    /// Takes in a tool's result. `source` starts with what is known of it beyond its fields.
    pub fn add_result(&mut self, mut source: Source, reading: &ReturnsRules, content: &Json) {
        self.recall(&mut source);
        let (trust, labels) = reading.fields(content, &mut |field| {
            self.push(field.trust, field.path, field.text);
            if !field.labels.is_empty() {
                self.label_last_piece(field.trust, field.labels);
            }
        });
        source.trust = source.trust.min(trust);
        source.labels |= labels;
        self.finish(source);
    }

    /// Counts content as read before, or without, its arrival.
    pub fn assume_read(&mut self, tool: Option<&SmolStr>, trust: Trust, labels: Labels) {
        self.labels |= labels;
        if trust < Trust::Trusted {
            self.tainted = true;
            self.read_from.extend(tool.cloned());
        }
    }

    /// Notes text that the agent gave to a tool: from now on, a result that repeats it vouches for nothing.
    pub fn note_sent_args(&mut self, text: &str) {
        let may_differ = |chunk: &&str| !chunk.is_ascii() || chunk.contains(['/', '\\']);
        let normal =
            chunks(text).filter(may_differ).map(trim_token).flat_map(normal_forms).collect::<Vec<_>>().join("\n");
        for text in [text, &normal].into_iter().filter(|text| !text.is_empty()) {
            self.gaps |= !self.passed.push(self.sources.len(), "", text);
        }
    }

    /// Notes the text of a call that was not permitted.
    pub fn note_refused_args(&mut self, tool: &SmolStr, text: &str) {
        self.other_bytes += text.len();
        self.unsent.entry(tool.clone()).or_default().push_str(text);
    }

    /// Notes a result of `tool` that names no call. It may be the refusal of one, and repeat its arguments.
    pub fn note_possible_refusal(&mut self, tool: &str) {
        if let Some(text) = self.unsent.remove(tool) {
            self.other_bytes -= text.len();
            self.note_sent_args(&text);
        }
    }

    /// Notes labelled text that came back from an earlier write.
    pub fn add_labelled(&mut self, text: &str, labels: Labels) {
        self.other_bytes += text.len();
        self.pending.get_mut().push((labels, Labelled::Text(text.into())));
    }

    /// Notes a passage that failed its check.
    pub fn refute(&mut self, passage: &str) {
        self.gaps |= !self.refuted.push(0, "", passage);
    }

    /// Notes a passage that its check doubted.
    pub fn doubt(&mut self, passage: &str) {
        self.gaps |= !self.doubted.push(0, "", passage);
    }

    /// Makes a refuted passage a doubted one.
    pub fn overrule(&mut self, passage: &str) {
        let refuted = std::mem::take(&mut self.refuted);
        refuted.pieces().iter().filter(|piece| piece.text != passage).for_each(|piece| self.refute(piece.text));
        self.doubt(passage);
    }

    /// Refutes the whole of `event`.
    pub fn revoke(&mut self, event: EventId) {
        if let Some(source) = self.position(event).and_then(|position| self.sources.get_mut(position)) {
            source.revoked = true;
            (self.revocations, self.tainted) = (true, true);
        }
    }

    /// Stands in for an entry whose content has been pruned: it could have been anything.
    pub fn add_gap(&mut self) {
        self.gaps = true;
        self.assume_read(None, Trust::Untrusted, Labels::ALL);
    }

    /// The labels of the content that is found inside `text`: all that are among `wanted`, and perhaps others.
    pub fn carried(&self, text: &str, wanted: Labels) -> Labels {
        self.fingerprint(wanted);
        if self.gaps { Labels::ALL } else { self.fingerprints.borrow().carried(text) }
    }

    fn fingerprint(&self, wanted: Labels) {
        let (mut pending, mut fingerprints) = (self.pending.borrow_mut(), self.fingerprints.borrow_mut());
        for (labels, labelled) in pending.extract_if(.., |(labels, _)| labels.intersects(wanted)) {
            match labelled {
                Labelled::Text(text) => fingerprints.add("$", &text, labels),
                Labelled::Pieces(trust, numbers) => {
                    let pieces = self.corpus(trust).pieces();
                    // Estimate the number of runs: one for each word of about seven bytes,
                    // less the last five words of each piece.
                    let runs = pieces.range(numbers.clone()).map(|piece| (piece.text.len() / 7).saturating_sub(5));
                    fingerprints.reserve(runs.sum(), labels);
                    pieces.for_each_field(numbers, |path, text| fingerprints.add(path, text, labels));
                }
            }
        }
    }

    fn label_last_piece(&mut self, trust: Trust, labels: Labels) {
        let trust = self.usable(trust);
        let end = self.corpus(trust).pieces().len();
        // Fields of two trusts alternate, so the run to extend may be the last but one.
        for (own, labelled) in self.pending.get_mut().iter_mut().rev().take(2) {
            if let Labelled::Pieces(own_trust, numbers) = labelled
                && (*own, *own_trust, numbers.end + 1) == (labels, trust, end)
            {
                numbers.end = end;
                return;
            }
        }
        self.pending.get_mut().push((labels, Labelled::Pieces(trust, end.saturating_sub(1)..end)));
    }

    fn recall(&mut self, source: &mut Source) {
        let mut echoes = Vec::new();
        self.other_bytes +=
            source.recalled.iter().map(|recalled| size_of_val(recalled) + 2 * recalled.text.len()).sum::<usize>();
        for recalled in &source.recalled {
            match (recalled.trust, &recalled.field) {
                (None, _) => {}
                (Some(trust @ (Trust::User | Trust::Trusted)), _) => self.push(trust, RESTORED, &recalled.text),
                (Some(_), Some(field)) => self.planted.add(self.sources.len(), field, &recalled.text),
                (Some(_), None) => echoes.push(recalled.text.as_str()),
            }
            if recalled.trust == Some(Trust::Refuted) {
                self.refute(&recalled.text);
            }
            if recalled.taints {
                source.trust = source.trust.min(Trust::Untrusted);
            }
        }
        // Join the parts into one text, so that a value made of several saved words also counts as an echo.
        if !echoes.is_empty() {
            self.note_sent_args(&echoes.join(" "));
        }
    }

    fn push(&mut self, trust: Trust, field: &str, text: &str) {
        let corpus = match self.usable(trust) {
            Trust::User => &mut self.user,
            Trust::Trusted => &mut self.trusted,
            _ => &mut self.untrusted,
        };
        // If the corpus is full, treat the lost text as a gap, like pruned content.
        self.gaps |= !corpus.push(self.sources.len(), field, text);
    }

    /// After a gap, any trusted field may be an echo.
    fn usable(&self, trust: Trust) -> Trust {
        if self.gaps && trust == Trust::Trusted { Trust::Untrusted } else { trust }
    }

    fn corpus(&self, trust: Trust) -> &Corpus {
        match trust {
            Trust::User => &self.user,
            Trust::Trusted => &self.trusted,
            _ => &self.untrusted,
        }
    }

    fn finish(&mut self, source: Source) {
        self.assume_read(Some(&source.speaker.name().into()), source.trust, source.labels);
        self.sources.push(source);
    }

    fn position(&self, event: EventId) -> Option<usize> {
        self.sources.binary_search_by_key(&event, |source| source.event).ok()
    }

    fn source_of(&self, piece: &Piece) -> Option<&Source> {
        self.sources.get(piece.source)
    }
}
