//! The hashes of a text's parts. They are stored: changing one would make the gate forget what agents wrote.

use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use crate::model::segment::lexemes;
use crate::provenance::fold::{squash, squash_into};
use crate::provenance::parts::normal_forms;

/// This many words in a row are the saved text, not chance.
pub const RUN: usize = 6;
/// A part is the same with and without a scheme of up to this many bytes.
const MAX_SCHEME: usize = 5;

/// A part in any spacing, punctuation or case. It can only lower trust, so near misses may share it.
pub fn loose_key(part: &str) -> i64 {
    let part = part.split_once("://").filter(|(scheme, _)| scheme.len() <= MAX_SCHEME).map_or(part, |(_, rest)| rest);
    key("~", &squash(part))
}

/// The [`loose_key`] of each of the [`normal_forms`] of `part`, where that differs from its own.
pub fn normal_keys(part: &str) -> SmallVec<[i64; 2]> {
    normal_forms(part).iter().map(|form| loose_key(form)).filter(|key| *key != loose_key(part)).collect()
}

/// A part exactly as it is spelled, for what comes back trusted.
pub fn exact_key(part: &str) -> i64 {
    key("=", part)
}

/// A part in any spacing or case. It keeps punctuation, so `an.n@…` gains nothing from what is known of `ann@…`.
pub fn spelling_key(part: &str) -> i64 {
    let mut spelling = part.to_lowercase();
    spelling.retain(|c| !c.is_whitespace());
    key("+", &spelling)
}

fn key(kind: &str, text: &str) -> i64 {
    let hash = Sha256::new().chain_update(kind).chain_update(text).finalize();
    hash.first_chunk().copied().map_or(0, i64::from_be_bytes)
}

/// Whether `text` is a number too short to be told from another use of the same digits.
pub fn is_short_number(text: &str) -> bool {
    !text.chars().any(char::is_alphabetic) && text.chars().filter(|c| c.is_numeric()).count() < 5
}

/// The words of one text, for hashing runs of them. Runs overlap, so each word is squashed once for all.
pub struct Runs<'t> {
    words: Vec<&'t str>,
    squashed: String,
    /// Where each word starts in `squashed`, and where the last ends.
    starts: Vec<usize>,
    has_scheme: bool,
}

/// Some words in a row.
#[derive(Clone, Copy)]
pub struct Run {
    start: usize,
    length: usize,
}

impl<'t> Runs<'t> {
    pub fn of(text: &'t str) -> Runs<'t> {
        let (words, mut squashed, mut starts) = (lexemes(text).collect::<Vec<_>>(), String::new(), Vec::new());
        if words.len() > 1 {
            squashed.reserve(text.len());
            starts.push(0);
            for word in &words {
                squash_into(word, &mut squashed);
                starts.push(squashed.len());
            }
        }
        Runs { words, squashed, starts, has_scheme: text.contains("://") }
    }

    /// Runs of [`RUN`] words that cover the text, one starting every `step` words.
    pub fn every(&self, step: usize) -> impl Iterator<Item = Run> + use<> {
        let last = self.words.len().checked_sub(RUN);
        let starts = (0..last.unwrap_or(0)).step_by(step).chain(last);
        starts.map(|start| Run { start, length: RUN })
    }

    /// Each short number, with the word before it and with the word after it.
    pub fn number_pairs(&self) -> impl Iterator<Item = (&'t str, Run)> {
        self.words.windows(2).enumerate().filter_map(|(start, pair)| {
            Some((*pair.iter().find(|word| is_short_number(word))?, Run { start, length: 2 }))
        })
    }

    pub fn spell(&self, run: Run) -> String {
        self.words.get(run.start..run.start + run.length).unwrap_or_default().join(" ")
    }

    /// The [`loose_key`] of the run.
    pub fn key(&self, run: Run) -> i64 {
        // Only the first few words can hold the end of a scheme.
        let mut first = self.words.iter().skip(run.start).take(MAX_SCHEME / 2 + 1);
        let span = self.starts.get(run.start).zip(self.starts.get(run.start + run.length));
        match span.and_then(|(start, end)| self.squashed.get(*start..*end)) {
            Some(squashed) if !(self.has_scheme && first.any(|word| word.contains(':'))) => key("~", squashed),
            _ => loose_key(&self.spell(run)),
        }
    }
}
