//! Tells the many positions of a common word apart by the letters that follow each.

use std::collections::BTreeSet;

use super::fold::squash_bytes_while;

/// If more positions than this share the prefix, the index does not help: scan the word's postings.
const MAX_POSITIONS: usize = 512;

/// The first letters and digits of a text, in lower case, padded with zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Prefix([u8; 32]);

impl Prefix {
    pub fn of(text: &str) -> Prefix {
        let mut prefix = Prefix::default();
        let mut slots = prefix.0.iter_mut();
        squash_bytes_while(text, |byte| slots.next().map(|slot| *slot = byte).is_some());
        prefix
    }

    pub fn is_empty(&self) -> bool {
        *self == Prefix::default()
    }

    /// Whether `text` begins so, in any spacing, punctuation or case.
    pub fn begins(&self, text: &str) -> bool {
        let mut letters = self.0.into_iter().take_while(|byte| *byte != 0).peekable();
        squash_bytes_while(text, |byte| letters.next_if_eq(&byte).is_some());
        letters.peek().is_none()
    }
}

/// One word's positions, sorted by what follows them.
#[derive(Debug, Default)]
pub struct PrefixIndex(BTreeSet<(Prefix, u32)>);

impl PrefixIndex {
    /// About how much memory a position takes.
    pub const BYTES_EACH: usize = 64;

    pub fn add(&mut self, at: u32, following: &str) {
        self.0.insert((Prefix::of(following), at));
    }

    /// The positions whose following text begins with `prefix`, in order, unless they are too many.
    pub fn positions(&self, prefix: Prefix) -> Option<Vec<u32>> {
        let last = Prefix(prefix.0.map(|byte| if byte == 0 { u8::MAX } else { byte }));
        let found = self.0.range((prefix, 0)..=(last, u32::MAX)).map(|(_, at)| *at);
        let mut found = found.take(MAX_POSITIONS + 1).collect::<Vec<_>>();
        found.sort_unstable();
        (found.len() <= MAX_POSITIONS).then_some(found)
    }
}
