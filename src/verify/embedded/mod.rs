//! The default checker: a small language model that runs in this process.
//!
//! The model is prompted but never generates text. A linear head reads each answer from its middle layers, so later
//! layers are not loaded, and no input can make it return anything but a number.

mod claims;
mod decoder;
mod files;
mod heads;
mod language;
mod lazy;
mod model;
pub mod prompts;

use std::path::Path;

pub use self::files::Pin;
use self::heads::{HEADS, Head};
use self::lazy::Lazy;
pub use self::model::{Frame, Prompt};
use super::checker::{Checker, Claim, Error, Kind, Loading, Step};
use crate::permit::sha256_hex;

const PIN: &str = include_str!("assets/model.json");
/// A sentence that scores above this is not a fact.
const NOT_FACT: f32 = 0.5;
/// One that scores between this and [`NOT_FACT`] is doubtful.
const DOUBTFUL: f32 = 0.25;

/// The embedded model.
pub struct Embedded {
    model: Lazy,
    identity: String,
}

impl Embedded {
    /// Keeps its files under `models`, and touches none until a check needs them.
    pub fn new(models: &Path, loading: Loading) -> Self {
        #[expect(clippy::expect_used, reason = "the file is compiled in, and the tests read it")]
        Self::with_model(serde_json::from_str(PIN).expect("the pin"), models, loading)
    }

    /// Uses another model. The heads were not fitted to it, so only [`Embedded::features`] is useful.
    pub fn with_model(pin: Pin, models: &Path, loading: Loading) -> Self {
        let version = sha256_hex([&pin.revision, heads::SOURCE].concat().as_bytes());
        Self { identity: format!("{}, heads {version:.12}", pin.name()), model: Lazy::new(pin, models.into(), loading) }
    }

    /// Fetches every file that is missing, so that no check has to. If it may not, the error says how to get them.
    pub fn fetch(&self) -> Result<(), Error> {
        self.model.source.files().map(drop)
    }

    /// What a head is given for each question of `prompt`.
    pub fn features(&self, prompt: &Prompt) -> Result<Vec<Vec<f32>>, Error> {
        self.model.with(|model| model.features(prompt))
    }

    fn scores(&self, head: &Head, prompts: &[Prompt]) -> Result<Vec<f32>, Error> {
        let rows = prompts.iter().map(|prompt| self.features(prompt)).collect::<Result<Vec<_>, _>>()?;
        rows.iter().flatten().map(|row| head.score(row)).collect()
    }
}

impl Checker for Embedded {
    fn identity(&self) -> &str {
        &self.identity
    }

    /// Ignores the policy's `facts`: the heads were trained on one fixed notion of a fact.
    fn label(&self, sentences: &[&str], _: &[String]) -> Result<Vec<Kind>, Error> {
        let kind = |row: &Vec<f32>| {
            Ok(match HEADS.not_fact.score(row)? {
                _ if HEADS.instruction.score(row)? > NOT_FACT => Kind::Instruction,
                score if score > NOT_FACT => Kind::Judgment,
                score if score > DOUBTFUL => Kind::Doubtful,
                _ => Kind::Fact,
            })
        };
        self.features(&prompts::kinds(sentences))?.iter().map(kind).collect()
    }

    /// A judgment counts as speaking for `answer`, and so is checked, unless the answer would refute it.
    fn screen(&self, judgments: &[&str], question: &str, answer: &str) -> Result<Vec<bool>, Error> {
        let prompts =
            prompts::claims(judgments, &[&format!("The right answer to the question is: {answer}")], question);
        Ok(self.scores(&HEADS.claim, &prompts)?.into_iter().map(|doubt| doubt <= super::DEFAULT_THRESHOLD).collect())
    }

    fn doubt_claims(&self, claims: &[Claim<'_>], facts: &[&str], question: &str) -> Result<Vec<f32>, Error> {
        claims::doubts(claims, facts, |claims, facts| {
            self.scores(&HEADS.claim, &prompts::claims(claims, facts, question))
        })
    }

    fn doubt_step(&self, step: &Step<'_>) -> Result<f32, Error> {
        self.scores(&HEADS.step, &[prompts::step(step)])?.pop().ok_or(Error::Answer)
    }

    fn reads(&self, text: &str) -> bool {
        language::is_read(text)
    }
}
