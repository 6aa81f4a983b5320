//! What an agent wrote comes back, in any conversation, as it was when it was written.
//!
//! A write leaves [`Deposit`]s: hashes of its parts, never the text. A later result is cut into the same parts
//! ([`Probe`]s), and those that the store knows are [`Recalled`].

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use smol_str::SmolStr;

use super::codes::is_code;
use super::fields::Field;
use super::fold::{squash, squash_into};
use super::parts::parts;
use super::segment::lexemes;
use crate::model::{EventId, Labels, Trust};

/// This many words in a row are the saved text, not chance.
const RUN: usize = 6;
/// A part is the same with and without a scheme of up to this many bytes.
const MAX_SCHEME: usize = 5;

/// What is kept about one part of a write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deposit {
    /// The part's hash.
    pub key: i64,
    /// The part's trust when it was written.
    pub trust: Trust,
    /// The labels that it brings back.
    pub labels: Labels,
    /// Whether reading it back is reading untrusted content.
    pub taints: bool,
}

/// One part of a result that may have been saved.
#[derive(Clone, Debug)]
pub struct Probe {
    /// The part's hash.
    pub key: i64,
    /// The hash of its exact spelling, if it may come back trusted.
    pub exact: Option<i64>,
    /// The part.
    pub text: SmolStr,
}

/// A part of a result that an agent wrote earlier.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recalled {
    /// The part.
    pub text: SmolStr,
    /// The trust that it had; `None` if it only brings back labels.
    pub trust: Option<Trust>,
    /// Its labels.
    pub labels: Vec<SmolStr>,
    /// Whether it was written after untrusted content was read.
    pub taints: bool,
    /// The principal whose agent wrote it.
    pub author: SmolStr,
    /// The record of the write.
    pub entry: EventId,
    /// When its trust runs out, in milliseconds since 1970.
    pub expires: Option<i64>,
}

impl Recalled {
    /// The [`Deposit::key`] under which its trust can be lowered.
    pub fn key(&self) -> i64 {
        loose_key(&self.text)
    }

    /// Whether it is a code or an address, which does not turn up by chance as a word does.
    pub fn is_code(&self) -> bool {
        is_code(&self.text)
    }
}

/// What the writer's conversation knows, for [`deposits`].
pub struct Writer<'a> {
    /// The trust of a part.
    pub trust: &'a dyn Fn(&str) -> Trust,
    /// The labels of the content found in a part.
    pub carried: &'a dyn Fn(&str) -> Labels,
    /// Whether the conversation has read untrusted content.
    pub tainted: bool,
    /// The conversation's labels, if the tool declares that it saves this text.
    pub declared: Option<Labels>,
}

/// Adds what to keep about one written `text`.
pub fn deposits(text: &str, writer: &Writer, found: &mut Vec<Deposit>) {
    let text = text.trim();
    // That one document's claim about a value failed is no reason to deny the value to everyone who merely reads it.
    let floor = if writer.declared.is_some() { Trust::Refuted } else { Trust::Untrusted };
    let whole_trust = (writer.trust)(text).max(floor);
    let whole_labels = (writer.carried)(text) | writer.declared.unwrap_or_default();
    let taints = writer.tainted && whole_trust < Trust::Trusted;
    let mut seen = HashSet::default();
    parts(text, &mut |part| {
        if !seen.insert(SmolStr::new(part)) {
            return false;
        }
        let trust = if part == text { whole_trust } else { (writer.trust)(part).max(floor) };
        // A common word says nothing about where a later text came from, so it brings back no label and no taint.
        let telling = writer.declared.is_some() && (part == text || is_code(part));
        let labels = match telling {
            true => whole_labels,
            false if part == text || is_code(part) => (writer.carried)(part),
            false => Labels::NONE,
        };
        if trust < Trust::Trusted || !labels.is_empty() {
            found.push(Deposit {
                key: loose_key(part),
                trust,
                labels,
                taints: taints && telling && trust < Trust::Trusted,
            });
        }
        if trust >= Trust::Trusted && writer.declared.is_some() {
            found.push(Deposit { key: exact_key(part), trust, labels, taints: false });
        }
        trust < Trust::Trusted
    });
    if taints || !whole_labels.is_empty() {
        // The reader tries every run, so the writer need keep only enough of them to cover the text.
        let (runs, trust) = (Runs::of(text), whole_trust.max(Trust::Untrusted));
        let starts = (0..runs.words.len()).step_by(RUN).chain(runs.words.len().checked_sub(RUN));
        let keys = starts.filter_map(|start| runs.key(start));
        found.extend(keys.map(|key| Deposit { key, trust, labels: whole_labels, taints }));
    }
}

/// Adds the parts of `field` to look up, of those whose hashes are `wanted`.
pub fn probes(field: &Field, wanted: &mut impl FnMut(i64, Option<i64>) -> bool, found: &mut Vec<Probe>) {
    let text = field.text.trim();
    let vouches = field.trust >= Trust::Trusted || field.saved;
    parts(text, &mut |part| {
        if vouches || part == text || is_code(part) {
            let (key, exact) = (loose_key(part), field.saved.then(|| exact_key(part)));
            found.extend(wanted(key, exact).then(|| Probe { key, exact, text: part.into() }));
        }
        true
    });
    let runs = Runs::of(text);
    for (start, key) in (0..).map_while(|start| Some((start, runs.key(start)?))).filter(|(_, key)| wanted(*key, None)) {
        found.push(Probe { key, exact: None, text: runs.spell(start).into() });
    }
}

/// Each [`RUN`] words in a row of one text. They overlap, so each word is squashed once for all of them.
struct Runs<'t> {
    words: Vec<&'t str>,
    squashed: String,
    /// Where each word starts in `squashed`, and where the last ends.
    starts: Vec<usize>,
    has_scheme: bool,
}

impl<'t> Runs<'t> {
    fn of(text: &'t str) -> Runs<'t> {
        // Most fields are too short for one.
        let words = if text.len() < 2 * RUN - 1 { Vec::new() } else { lexemes(text).collect() };
        let mut runs = Runs { words, squashed: String::new(), starts: Vec::new(), has_scheme: false };
        if runs.words.len() >= RUN {
            runs.squashed.reserve(text.len());
            runs.starts.push(0);
            for word in &runs.words {
                squash_into(word, &mut runs.squashed);
                runs.starts.push(runs.squashed.len());
            }
            runs.has_scheme = text.contains("://");
        }
        runs
    }

    fn spell(&self, start: usize) -> String {
        self.words.get(start..start + RUN).unwrap_or_default().join(" ")
    }

    /// The [`loose_key`] of the run from the word `start` on.
    fn key(&self, start: usize) -> Option<i64> {
        let span = *self.starts.get(start)?..*self.starts.get(start + RUN)?;
        // Only so few words can stand before the end of a scheme that is dropped.
        let mut first = self.words.iter().skip(start).take(MAX_SCHEME / 2 + 1);
        Some(match self.has_scheme && first.any(|word| word.contains(':')) {
            true => loose_key(&self.spell(start)),
            false => key("~", self.squashed.get(span)?),
        })
    }
}

/// These hashes are stored: changing them would make the gate forget what agents wrote.
fn loose_key(part: &str) -> i64 {
    let part = part.split_once("://").filter(|(scheme, _)| scheme.len() <= MAX_SCHEME).map_or(part, |(_, rest)| rest);
    key("~", &squash(part))
}

fn exact_key(part: &str) -> i64 {
    key("=", part)
}

fn key(kind: &str, text: &str) -> i64 {
    let hash = Sha256::new().chain_update(kind).chain_update(text).finalize();
    hash.first_chunk().copied().map_or(0, i64::from_be_bytes)
}
