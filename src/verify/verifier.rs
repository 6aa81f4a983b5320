//! A checker with a threshold and a cache, and the check on acting.

use std::num::NonZeroUsize;
use std::ops::Range;

use lru::LruCache;
use parking_lot::Mutex;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::checker::{Checker, Claim, Error, Kind, Step, one_each, within};
use super::screen::is_marked;
use super::text::{Sentence, sentences, step};
use crate::model::Finding;

/// A passage is refuted when the doubt about it is above this.
pub const DEFAULT_THRESHOLD: f32 = 0.5;

const CACHED: NonZeroUsize = NonZeroUsize::MIN.saturating_add(16_383);
/// How many bytes on each side of a value are split into sentences: room for those that a step is read with.
const WINDOW: usize = 4096;
/// How many sentences one value may span. Each is a check of its own.
const MAX_SPANNED: usize = 200;

/// The part of `text` that [`Verifier::check`] reads for a value at `span`, and the value's place in that part.
pub fn surroundings(text: &str, span: Range<usize>) -> (&str, Range<usize>) {
    let start = text.floor_char_boundary(span.start.saturating_sub(WINDOW));
    let window = text.get(start..text.ceil_char_boundary(span.end.saturating_add(WINDOW))).unwrap_or_default();
    (window, span.start - start..span.end.saturating_sub(start))
}

/// Answers, by the hash of all that was asked. A verifier has one model, so that is part of every key.
struct Cache<T>(Mutex<LruCache<[u8; 32], T>>);

impl<T: Clone> Cache<T> {
    fn new() -> Self {
        Self(Mutex::new(LruCache::sparse(CACHED)))
    }

    fn answer(&self, question: &impl Serialize, ask: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        let key = Sha256::digest(serde_json::to_vec(question).map_err(|_| Error::Answer)?).into();
        if let Some(known) = self.0.lock().get(&key) {
            return Ok(known.clone());
        }
        let answer = ask()?;
        self.0.lock().put(key, answer.clone());
        Ok(answer)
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
    /// Refutes what `checker` doubts by more than `threshold`.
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
        let (mut passage, mut refuted) = (span.clone(), false);
        within(sentences.iter().filter(|sentence| holds(sentence)).count(), MAX_SPANNED, "sentences in one value")?;
        for (index, sentence) in sentences.iter().enumerate().filter(|(_, sentence)| holds(sentence)) {
            passage = passage.start.min(sentence.span.start)..passage.end.max(sentence.span.end);
            refuted |= self.refutes(self.doubt_step(&sentences, index, request)?);
        }
        let passage = window.get(passage).unwrap_or_default().to_owned();
        Ok(Finding { passage, refuted, model: self.identity().to_owned(), key: None })
    }

    pub(super) fn threshold(&self) -> f32 {
        self.threshold
    }

    pub(super) fn refutes(&self, doubt: f32) -> bool {
        doubt > self.threshold
    }

    pub(super) fn label(&self, sentences: &[&str], facts: &[String]) -> Result<Vec<Kind>, Error> {
        self.kinds.answer(&(sentences, facts), || one_each(self.checker.label(sentences, facts)?, sentences.len()))
    }

    pub(super) fn screen(&self, judgments: &[&str], question: &str, answer: &str) -> Result<Vec<bool>, Error> {
        let ask = || one_each(self.checker.screen(judgments, question, answer)?, judgments.len());
        self.screens.answer(&(judgments, question, answer), ask)
    }

    pub(super) fn doubt_claims(&self, claims: &[Claim<'_>], facts: &[&str]) -> Result<Vec<f32>, Error> {
        self.doubts.answer(&(claims, facts), || doubts(self.checker.doubt_claims(claims, facts)?, claims.len()))
    }

    pub(super) fn doubt_step(&self, sentences: &[Sentence], index: usize, request: &str) -> Result<f32, Error> {
        let marked = sentences.get(index).is_some_and(is_marked);
        let step = Step { marked, ..step(sentences, index, request).ok_or(Error::Answer)? };
        let answer = self.doubts.answer(&step, || doubts(vec![self.checker.doubt_step(&step)?], 1))?;
        answer.first().copied().ok_or(Error::Answer)
    }
}

/// Not a number would pass every threshold, so it is an error like any other that is out of range.
fn doubts(answers: Vec<f32>, asked: usize) -> Result<Vec<f32>, Error> {
    if answers.iter().all(|doubt| (0.0..=1.0).contains(doubt)) { one_each(answers, asked) } else { Err(Error::Answer) }
}
