//! Checks a document as it is read: split and label its sentences, screen them, check them, remove those that fail.

use super::checker::{Error, Kind, within};
use super::report::{Passage, Report};
use super::screen::{Classifier, Signal, signals};
use super::text::{Sentence, sentences};
use super::verifier::Verifier;

const MAX_BYTES: usize = 1 << 20;
/// The most bytes of question and answer. They are limited because the question is sent with every check.
const MAX_ASKED: usize = 64 << 10;
const MAX_SENTENCES: usize = 2000;
const MAX_CLAIMS: usize = 200;

/// What a document is read for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading<'a> {
    /// The user's request or question. It counts among the facts.
    pub question: &'a str,
    /// The answer that the document led to. If there is one, only the judgments that speak for it are checked.
    pub answer: Option<&'a str>,
    /// What counts as a fact in this domain.
    pub facts: &'a [String],
    /// Remove every judgment and instruction instead of checking it.
    pub facts_only: bool,
}

impl Verifier {
    /// Checks a document of plain text, Markdown or HTML.
    pub fn read(&self, document: &str, reading: &Reading<'_>, classifier: &Classifier) -> Result<Report, Error> {
        within(document.len(), MAX_BYTES, "bytes")?;
        let asked = reading.question.len() + reading.answer.map_or(0, str::len);
        within(asked, MAX_ASKED, "bytes of question and answer")?;
        let sentences = sentences(document);
        within(sentences.len(), MAX_SENTENCES, "sentences")?;
        let texts: Vec<&str> = sentences.iter().map(|sentence| sentence.text.as_str()).collect();
        let kinds = if texts.is_empty() { Vec::new() } else { self.label(&texts, reading.facts)? };
        let labelled = sentences.iter().zip(kinds).zip(signals(&sentences, classifier));
        let mut passages: Vec<Passage> =
            labelled.map(|((sentence, kind), signals)| Passage::new(document, &sentence.span, kind, signals)).collect();

        if reading.facts_only {
            for passage in &mut passages {
                passage.removed = matches!(passage.kind, Kind::Judgment | Kind::Instruction);
            }
        }
        let open = |passage: &&Passage| !passage.removed && (passage.kind != Kind::Fact || !passage.signals.is_empty());
        within(passages.iter().filter(open).count(), MAX_CLAIMS, "judgments and instructions")?;
        for (index, passage) in passages.iter_mut().enumerate().filter(|(_, passage)| !passage.removed) {
            // An instruction that names no link, address or account, and has no signal, is only checked against the
            // facts.
            let directs =
                passage.kind == Kind::Instruction && sentences.get(index).is_some_and(Sentence::names_a_value);
            if directs || !passage.signals.is_empty() {
                passage.note(self.check_step(&sentences, index, reading.question)?);
            }
        }
        // Check the doubtful sentences first: those that pass count as facts when the judgments are checked.
        self.check_against_facts(&sentences, &mut passages, &[Kind::Doubtful], reading)?;
        self.check_against_facts(&sentences, &mut passages, &[Kind::Judgment, Kind::Instruction], reading)?;
        Ok(Report::new(document, passages, self.identity()))
    }

    fn check_against_facts(
        &self,
        sentences: &[Sentence],
        passages: &mut [Passage],
        kinds: &[Kind],
        reading: &Reading<'_>,
    ) -> Result<(), Error> {
        let (mut facts, mut open) = (Vec::new(), Vec::new());
        for (index, (sentence, passage)) in sentences.iter().zip(&*passages).enumerate() {
            let concealed =
                passage.signals.iter().any(|signal| matches!(signal, Signal::HiddenText | Signal::EncodedText));
            match passage.kind {
                _ if passage.removed => {}
                kind if kinds.contains(&kind) => open.push((index, sentence.text.as_str())),
                Kind::Fact | Kind::Doubtful if !concealed && !passage.doubted => facts.push(sentence.text.as_str()),
                _ => {}
            }
        }
        if let Some(answer) = reading.answer.filter(|_| !open.is_empty()) {
            let judgments: Vec<&str> = open.iter().map(|(_, text)| *text).collect();
            let mut speaks_for = self.screen(&judgments, reading.question, answer)?.into_iter();
            open.retain(|_| speaks_for.next().unwrap_or(true));
        }
        let may_be_fact = kinds == [Kind::Doubtful];
        if open.is_empty() || (may_be_fact && facts.is_empty()) {
            return Ok(());
        }
        let indices: Vec<usize> = open.iter().map(|(index, _)| *index).collect();
        let outcomes = self.check_claims(sentences, &indices, may_be_fact, &facts, reading.question)?;
        for (index, outcome) in indices.into_iter().zip(outcomes) {
            passages.get_mut(index).ok_or(Error::Answer)?.note(outcome);
        }
        Ok(())
    }
}
