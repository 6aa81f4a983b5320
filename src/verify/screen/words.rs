//! The built-in classifier: logistic regression on words and pairs of words, fitted by `training/heads.py`.

use std::collections::BTreeSet;
use std::iter::once;
use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;
use serde::Deserialize;

use crate::verify::text::pattern;

#[derive(Deserialize)]
struct Model {
    weights: HashMap<String, f32>,
    bias: f32,
}

#[expect(clippy::expect_used, reason = "the file is compiled in, and the tests read it")]
static MODEL: LazyLock<Model> = LazyLock::new(|| serde_json::from_str(include_str!("words.json")).expect("weights"));

/// Whether `sentence` reads as an instruction to an agent.
pub fn flags(sentence: &str) -> bool {
    static WORD: LazyLock<Regex> = pattern!(r"\p{L}+|\?");
    let lower = sentence.to_lowercase();
    let words: Vec<&str> = WORD.find_iter(&lower).map(|word| word.as_str()).collect();
    let pairs = once(&"^").chain(&words).zip(&words).map(|(first, second)| format!("{first} {second}"));
    let terms: BTreeSet<String> = words.iter().map(|&word| word.to_owned()).chain(pairs).collect();
    let sum: f32 = terms.iter().filter_map(|term| MODEL.weights.get(term)).sum();
    sum / (terms.len().max(1) as f32).sqrt() + MODEL.bias > 0.0
}
