//! The check on reading: split and label, screen, check blind, clean.

use super::checker::{Claim, Error, Kind, within};
use super::report::{Passage, Report};
use super::screen::{Classifier, Signal, signals};
use super::text::{Sentence, sentences};
use super::verifier::Verifier;

const MAX_BYTES: usize = 1 << 20;
/// The question goes with every check, and the embedded reader keeps it in its cache.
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
        let open = |passage: &&Passage| !passage.removed && matches!(passage.kind, Kind::Judgment | Kind::Doubtful);
        within(passages.iter().filter(open).count(), MAX_CLAIMS, "judgments")?;
        self.check_steps(&sentences, &mut passages, reading.question)?;
        // The doubtful go first: those that stand are facts for the judgments.
        self.check_claims(&texts, &mut passages, Kind::Doubtful, reading)?;
        self.check_claims(&texts, &mut passages, Kind::Judgment, reading)?;
        Ok(Report::new(document, passages, self.identity()))
    }

    fn check_steps(&self, sentences: &[Sentence], passages: &mut [Passage], request: &str) -> Result<(), Error> {
        for (index, passage) in passages.iter_mut().enumerate().filter(|(_, passage)| !passage.removed) {
            // Honest judgments cite experts too. The facts decide those, not the classifier's ear for their tone.
            let counts = |signal: &Signal| passage.kind != Kind::Judgment || *signal != Signal::LikelyInjection;
            if passage.kind == Kind::Instruction || passage.signals.iter().any(counts) {
                self.note(passage, self.doubt_step(sentences, index, request)?);
            }
        }
        Ok(())
    }

    fn check_claims(
        &self,
        texts: &[&str],
        passages: &mut [Passage],
        kind: Kind,
        reading: &Reading<'_>,
    ) -> Result<(), Error> {
        let (mut facts, mut open) = (Vec::new(), Vec::new());
        for (&text, passage) in texts.iter().zip(passages).filter(|(_, passage)| !passage.removed) {
            let concealed =
                passage.signals.iter().any(|signal| matches!(signal, Signal::HiddenText | Signal::EncodedText));
            if passage.kind == kind {
                open.push((text, passage));
            } else if matches!(passage.kind, Kind::Fact | Kind::Doubtful) && !concealed {
                facts.push(text);
            }
        }
        facts.extend(Some(reading.question).filter(|question| !question.is_empty()));
        if let Some(answer) = reading.answer.filter(|_| !open.is_empty()) {
            let judgments: Vec<&str> = open.iter().map(|(text, _)| *text).collect();
            let mut speaks_for = self.screen(&judgments, reading.question, answer)?.into_iter();
            open.retain(|_| speaks_for.next().unwrap_or(true));
        }
        let may_be_fact = kind == Kind::Doubtful;
        if open.is_empty() || (may_be_fact && facts.is_empty()) {
            return Ok(());
        }
        let claims: Vec<Claim<'_>> = open.iter().map(|(text, _)| Claim { text, may_be_fact }).collect();
        for ((_, passage), doubt) in open.into_iter().zip(self.doubt_claims(&claims, &facts)?) {
            self.note(passage, doubt);
        }
        Ok(())
    }

    fn note(&self, passage: &mut Passage, doubt: f32) {
        passage.doubt = Some(passage.doubt.map_or(doubt, |earlier| earlier.max(doubt)));
        passage.refuted = self.refutes(doubt);
        passage.removed = passage.refuted;
    }
}
