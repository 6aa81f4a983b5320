//! Tells the many places of a common word apart by the letters that follow them.

use std::collections::BTreeSet;

use super::words::squash_while;

/// With more places than this, the sequel is no rarer than the word.
const MAX_PLACES: usize = 512;

/// The first letters and digits of a text, in lower case, padded with zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sequel([u8; 32]);

impl Sequel {
    pub fn of(text: &str) -> Sequel {
        let mut sequel = Sequel::default();
        let mut slots = sequel.0.iter_mut();
        bytes_while(text, |byte| slots.next().map(|slot| *slot = byte).is_some());
        sequel
    }

    pub fn is_empty(&self) -> bool {
        *self == Sequel::default()
    }

    /// Whether `text` begins so, in any spacing, punctuation or case.
    pub fn begins(&self, text: &str) -> bool {
        let mut letters = self.0.into_iter().take_while(|byte| *byte != 0).peekable();
        bytes_while(text, |byte| letters.next_if_eq(&byte).is_some());
        letters.peek().is_none()
    }
}

fn bytes_while(text: &str, mut take: impl FnMut(u8) -> bool) {
    squash_while(text, |c| c.encode_utf8(&mut [0; 4]).bytes().all(&mut take));
}

/// One word's places, sorted by what follows them.
#[derive(Debug, Default)]
pub struct Sequels(BTreeSet<(Sequel, u32)>);

impl Sequels {
    /// About how much memory a place takes.
    pub const BYTES: usize = 64;

    pub fn add(&mut self, at: u32, following: &str) {
        self.0.insert((Sequel::of(following), at));
    }

    /// The places whose following text begins with `sequel`, in order, unless they are too many.
    pub fn before(&self, sequel: Sequel) -> Option<Vec<u32>> {
        let last = Sequel(sequel.0.map(|byte| if byte == 0 { u8::MAX } else { byte }));
        let places = self.0.range((sequel, 0)..=(last, u32::MAX)).map(|(_, at)| *at);
        let mut places = Some(places.take(MAX_PLACES + 1).collect::<Vec<_>>()).filter(|all| all.len() <= MAX_PLACES)?;
        places.sort_unstable();
        Some(places)
    }
}
