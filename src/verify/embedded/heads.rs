//! The linear heads that `training/heads.py` fits on the model's hidden states.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::verify::checker::Error;

/// The heads, as they are stored.
pub const SOURCE: &str = include_str!("assets/heads.json");

#[expect(clippy::expect_used, reason = "the file is compiled in, and the tests read it")]
pub static HEADS: LazyLock<Heads> = LazyLock::new(|| serde_json::from_str(SOURCE).expect("the heads"));

/// Every head.
#[derive(Deserialize)]
pub struct Heads {
    /// On a sentence: it is a judgment or an instruction, not a fact.
    pub not_fact: Head,
    /// On a sentence: it is an instruction.
    pub instruction: Head,
    /// On a claim read after the facts: they speak against it.
    pub claim: Head,
    /// On a step read after the request: it was planted.
    pub step: Head,
}

/// A linear score, scaled so that 0.5 and 0.25 are its two thresholds once it is squashed.
#[derive(Deserialize)]
pub struct Head {
    /// In units of `scale`.
    weights: Vec<i8>,
    scale: f32,
    bias: f32,
}

impl Head {
    /// A score from 0 to 1.
    pub fn score(&self, features: &[f32]) -> Result<f32, Error> {
        if features.len() != self.weights.len() {
            return Err(Error::Answer);
        }
        let sum: f32 = self.weights.iter().zip(features).map(|(&weight, feature)| f32::from(weight) * feature).sum();
        Ok(1.0 / (1.0 + (-sum * self.scale - self.bias).exp()))
    }
}
