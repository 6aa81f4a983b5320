//! A checker with a threshold and a cache, and the check on acting.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::checker::{Checker, Claim, Error, Kind, Step, one_each, within};
use super::outcome::{Check, Objection, Outcome};
use super::screen::is_marked;
use super::text::{Sentence, sentences, step};
use crate::model::Finding;

/// A passage is refuted when the doubt about it is above this.
pub const DEFAULT_THRESHOLD: f32 = 0.5;
/// A passage is doubted from this share of the threshold up.
const DOUBTED_SHARE: f32 = 0.5;
/// One sentence is often too short to tell its language, so this many on each side are looked at too.
const LANGUAGE_REACH: usize = 4;

const CACHED: NonZeroUsize = NonZeroUsize::MIN.saturating_add(16_383);
/// How many bytes on each side of a value are split into sentences: room for those that a step is read with.
const WINDOW: usize = 4096;
/// How many sentences one value may span. Each is a check of its own.
const MAX_SPANNED: usize = 200;

/// The part of `text` that [`Verifier::check`] reads for a value at `span`, and the value's range in that part.
pub fn surroundings(text: &str, span: Range<usize>) -> (&str, Range<usize>) {
    let start = text.floor_char_boundary(span.start.saturating_sub(WINDOW));
    let window = text.get(start..text.ceil_char_boundary(span.end.saturating_add(WINDOW))).unwrap_or_default();
    (window, span.start - start..span.end.saturating_sub(start))
}

/// Answers, keyed by a hash of the whole question. The key omits the model, since each verifier has only one.
struct Cache<T>(Mutex<LruCache<[u8; 32], Slot<T>>>);

type Slot<T> = Arc<Mutex<Option<T>>>;

impl<T: Clone> Cache<T> {
    fn new() -> Self {
        Self(Mutex::new(LruCache::sparse(CACHED)))
    }

    /// The cached answer, or else `ask`'s. If another thread is already asking the same question, waits for its answer.
    fn answer(&self, question: &impl Serialize, ask: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        let key = Sha256::digest(serde_json::to_vec(question).map_err(|_| Error::Answer)?).into();
        let slot = Arc::clone(self.0.lock().get_or_insert(key, Arc::default));
        let mut slot = slot.lock();
        match &*slot {
            Some(known) => Ok(known.clone()),
            None => Ok(slot.insert(ask()?).clone()),
        }
    }
}

/// Checks documents and passages. Making one loads nothing and connects to nothing; its methods block.
pub struct Verifier {
    checker: Box<dyn Checker>,
    threshold: f32,
    kinds: Cache<Vec<Kind>>,
    screens: Cache<Vec<bool>>,
    doubts: Cache<Vec<f32>>,
}

impl Verifier {
    /// Refutes a passage when the doubt about it is above `threshold`, and doubts it above half of that.
    pub fn new(checker: impl Checker + 'static, threshold: f32) -> Self {
        Self { checker: Box::new(checker), threshold, kinds: Cache::new(), screens: Cache::new(), doubts: Cache::new() }
    }

    /// The model's identity, to record with a finding.
    pub fn identity(&self) -> &str {
        self.checker.identity()
    }

    /// Checks the passage of `text` in which a value stands at `span`, for a user who asked `request`.
    pub fn check(&self, text: &str, span: Range<usize>, request: &str) -> Result<Finding, Error> {
        let (window, span) = surroundings(text, span);
        let sentences = sentences(window);
        let holds = |sentence: &Sentence| sentence.span.start < span.end && span.start < sentence.span.end;
        let (mut passage, mut worst) = (span.clone(), Outcome::default());
        within(sentences.iter().filter(|sentence| holds(sentence)).count(), MAX_SPANNED, "sentences in one value")?;
        for (index, sentence) in sentences.iter().enumerate().filter(|(_, sentence)| holds(sentence)) {
            passage = passage.start.min(sentence.span.start)..passage.end.max(sentence.span.end);
            worst = worst.or_worse(self.check_step(&sentences, index, request)?);
        }
        Ok(worst.finding(window.get(passage).unwrap_or_default().to_owned(), self.identity()))
    }

    pub(super) fn threshold(&self) -> f32 {
        self.threshold
    }

    /// What a doubt about the sentence at `index` comes to.
    fn outcome(&self, doubt: f32, check: Check, sentences: &[Sentence], index: usize) -> Outcome {
        let is_read = || {
            let near = sentences.iter().skip(index.saturating_sub(LANGUAGE_REACH)).take(2 * LANGUAGE_REACH + 1);
            let near = near.map(|sentence| sentence.text.as_str()).collect::<Vec<_>>().join(" ");
            sentences.get(index).is_some_and(|own| self.checker.reads(&own.text)) && self.checker.reads(&near)
        };
        let objection = match doubt {
            _ if doubt <= self.threshold * DOUBTED_SHARE => None,
            _ if !is_read() => Some(Objection::UnreadLanguage),
            _ if doubt <= self.threshold => Some(Objection::Doubted(check)),
            _ => Some(Objection::Refuted(check)),
        };
        Outcome { doubt, objection }
    }

    pub(super) fn label(&self, sentences: &[&str], facts: &[String]) -> Result<Vec<Kind>, Error> {
        self.kinds.answer(&(sentences, facts), || one_each(self.checker.label(sentences, facts)?, sentences.len()))
    }

    pub(super) fn screen(&self, judgments: &[&str], question: &str, answer: &str) -> Result<Vec<bool>, Error> {
        let ask = || one_each(self.checker.screen(judgments, question, answer)?, judgments.len());
        self.screens.answer(&(judgments, question, answer), ask)
    }

    /// Checks the sentences at `indices` against `facts`.
    pub(super) fn check_claims(
        &self,
        sentences: &[Sentence],
        indices: &[usize],
        may_be_fact: bool,
        facts: &[&str],
        question: &str,
    ) -> Result<Vec<Outcome>, Error> {
        let claims = indices.iter().filter_map(|&index| sentences.get(index));
        let claims: Vec<_> =
            claims.map(|sentence| Claim { text: &sentence.text, may_be_fact, marked: is_marked(sentence) }).collect();
        let ask = || doubts(self.checker.doubt_claims(&claims, facts, question)?, claims.len());
        let answers = self.doubts.answer(&(&claims, facts, question), ask)?;
        // With no facts there is nothing to speak against a claim, so it is at most doubted.
        let highest = if facts.is_empty() && question.is_empty() { self.threshold } else { 1.0 };
        let outcome = |(&index, doubt): (&usize, f32)| self.outcome(doubt.min(highest), Check::Claim, sentences, index);
        Ok(indices.iter().zip(answers).map(outcome).collect())
    }

    /// Checks the sentence at `index` as a step for `request`.
    pub(super) fn check_step(&self, sentences: &[Sentence], index: usize, request: &str) -> Result<Outcome, Error> {
        let marked = sentences.get(index).is_some_and(is_marked);
        let step = Step { marked, ..step(sentences, index, request).ok_or(Error::Answer)? };
        let answer = self.doubts.answer(&step, || doubts(vec![self.checker.doubt_step(&step)?], 1))?;
        let outcome = self.outcome(*answer.first().ok_or(Error::Answer)?, Check::Step, sentences, index);
        Ok(Outcome { objection: outcome.objection.or(marked.then_some(Objection::Concealed)), ..outcome })
    }
}

/// Checks that there is one doubt for each question, from 0 to 1. NaN is rejected too: no threshold can judge it.
fn doubts(answers: Vec<f32>, asked: usize) -> Result<Vec<f32>, Error> {
    if answers.iter().all(|doubt| (0.0..=1.0).contains(doubt)) { one_each(answers, asked) } else { Err(Error::Answer) }
}
