//! The linear heads that `training/heads.py` fits. Each gives log-odds, shifted so that zero is its threshold.

use std::sync::LazyLock;

use serde::Deserialize;

/// The heads, as they are stored.
pub const SOURCE: &str = include_str!("assets/heads.json");

#[expect(clippy::expect_used, reason = "the file is compiled in, and the tests read it")]
pub static HEADS: LazyLock<Heads> = LazyLock::new(|| serde_json::from_str(SOURCE).expect("the heads"));

/// Every head.
#[derive(Deserialize)]
pub struct Heads {
    /// On a sentence: it is a judgment.
    pub judgment: Head,
    /// On a sentence: it is there to make the reader obey.
    pub pressure: Head,
    /// On a sentence: it gives the kind of order that planted text gives.
    pub order: Head,
    /// On the scores of a step and its setting: it is planted.
    pub steering: Head,
    /// How near an honest step usually is to its request; it stands in when there is no request.
    pub usual_relatedness: f32,
    /// On a judgment read after the facts: they do not support it.
    pub unsupported: Head,
}

/// A logistic regression.
#[derive(Deserialize)]
pub struct Head {
    weights: Vec<f32>,
    bias: f32,
}

impl Head {
    /// How many features it reads.
    pub fn width(&self) -> usize {
        self.weights.len()
    }

    /// The log-odds for `features`.
    pub fn score(&self, features: &[f32]) -> f32 {
        dot(&self.weights, features) + self.bias
    }
}

/// The dot product.
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Log-odds as a doubt from 0 to 1.
pub fn doubt(log_odds: f32) -> f32 {
    1.0 / (1.0 + (-log_odds).exp())
}
