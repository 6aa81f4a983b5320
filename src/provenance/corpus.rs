//! Append-only text, with indexes of its words and numbers.

use std::cell::{Cell, LazyCell, Ref, RefCell};
use std::ops::ControlFlow::{self, Continue};
use std::ops::Range;

use foldhash::HashMap;

use super::fold::{digits_of, hash_word, hash_word_in};
use super::pieces::{Piece, Pieces};
use super::postings::{List, Postings};
use super::prefix_index::{Prefix, PrefixIndex};
use crate::model::segment::{Class, class, digit_runs, next_word, slice, words};

/// A longer word is indexed by its first so many characters.
pub const MAX_KEY_CHARS: usize = 48;

/// Indexing text costs as much as scanning it a few dozen times, so a short corpus is scanned for its first lookups.
const MAX_SCANS: u32 = 32;
const MAX_SCANNED_BYTES: usize = 64 << 10;

/// A word with more positions than this gets a [`PrefixIndex`], once it is looked up with the text that follows it.
const FEW_POSITIONS: u32 = 16;

/// The letters that prose has most of, commonest first.
const COMMON_LETTERS: &[u8] = b"etaoinsrhlcdum";

/// Pieces of text, oldest first. A lookup costs what the word's own occurrences cost, however large the corpus.
#[derive(Debug, Default)]
pub struct Corpus {
    pieces: Pieces,
    /// The indexes are built on demand: most text is never searched.
    words: RefCell<Postings>,
    numbers: RefCell<Postings>,
    common: RefCell<HashMap<u32, CommonWord>>,
    prefixes: Cell<usize>,
    scans: Cell<u32>,
    /// Whether it is too long to scan, or has words outside ASCII, which a scan does not compare as the index does.
    needs_index: bool,
}

#[derive(Debug, Default)]
struct CommonWord {
    /// The last of the word's postings that `index` covers.
    covered: Option<u32>,
    index: PrefixIndex,
}

impl Corpus {
    /// Adds a piece. Gives `false`, and adds nothing, if the corpus is full.
    #[must_use]
    pub fn push(&mut self, source: usize, field: &str, text: &str) -> bool {
        let is_wide_word = |c: char| !c.is_ascii() && matches!(class(c), Class::Word(_) | Class::Mark);
        self.needs_index = self.needs_index
            || self.pieces.buffer().len() + text.len() > MAX_SCANNED_BYTES
            || (!text.is_ascii() && text.contains(is_wide_word));
        self.pieces.push(source, field, text)
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.len() == 0
    }

    pub fn pieces(&self) -> &Pieces {
        &self.pieces
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        let indexes = self.words.borrow().bytes() + self.numbers.borrow().bytes();
        self.pieces.bytes() + indexes + PrefixIndex::BYTES_EACH * self.prefixes.get()
    }

    /// Indexes the words that were pushed since the last lookup.
    pub fn build_index(&self) {
        self.word_index();
    }

    /// `false` only if the index proves that `word` is absent. A corpus small enough to scan gives `true` and builds no
    /// index.
    pub fn may_have_word(&self, word: &str) -> bool {
        !self.is_empty() && (self.is_scanned(word) || self.word_index().list(word_key(word)).is_some())
    }

    /// The word of `text` that is likely to have the fewest positions, looked up with or without what follows it.
    pub fn rarest(&self, text: &str, with_following: bool) -> Option<Range<usize>> {
        if self.is_scanned(text) {
            return words(text).max_by_key(ExactSizeIterator::len);
        }
        let index = self.word_index();
        let mut best = None;
        for word in words(text) {
            let positions = index.list(word_key(slice(text, word.clone()))).map_or(0, |list| list.length);
            // Nothing follows the last word, so no prefix narrows its positions down.
            let last = with_following && word.end == text.len();
            let cost = if last && positions > FEW_POSITIONS { positions.saturating_mul(16) } else { positions };
            if cost == 0 {
                return Some(word);
            }
            best = best.filter(|(least, _)| *least <= cost).or(Some((cost, word)));
        }
        best.map(|(_, word)| word)
    }

    /// Visits each position where `word` may start with `following` after it, oldest first. The visitor compares.
    pub fn visit_word<'c, T>(
        &'c self,
        word: &str,
        following: &str,
        mut visitor: impl FnMut(Piece<'c>, usize) -> ControlFlow<T>,
    ) -> Option<T> {
        let is_long = word.len() >= MAX_KEY_CHARS && word.chars().count() >= MAX_KEY_CHARS;
        let prefix = LazyCell::new(|| Prefix::of(if is_long { "" } else { following }));
        let follows = |piece: &Piece, at| prefix.is_empty() || prefix.begins(after_word(piece.text, at));
        if self.is_scanned(word) {
            self.scans.set(self.scans.get() + 1);
            let visit = |piece, at| if follows(&piece, at) { visitor(piece, at) } else { Continue(()) };
            return self.scan(key_part(word), visit);
        }
        let (index, key) = (self.word_index(), word_key(word));
        let list = index.list(key)?;
        let few = list.length <= FEW_POSITIONS;
        let narrowed = (!few && !prefix.is_empty()).then(|| self.narrow(&index, key, list, *prefix)).flatten();
        let is_narrowed = narrowed.is_some();
        let visit = |offset| {
            let (piece, at) = self.pieces.at(offset).filter(|(piece, at)| is_narrowed || follows(piece, *at))?;
            visitor(piece, at).break_value()
        };
        match narrowed {
            Some(offsets) => offsets.into_iter().find_map(visit),
            None => index.follow(list.first).map(|(_, offset)| offset).find_map(visit),
        }
    }

    /// Visits each position where a run of these ASCII `digits` may start, in any script, oldest first.
    pub fn visit_digits<'c, T>(
        &'c self,
        digits: &str,
        mut visitor: impl FnMut(Piece<'c>, usize) -> ControlFlow<T>,
    ) -> Option<T> {
        let key = |digits: &str| if digits.is_ascii() { word_key(digits) } else { word_key(&digits_of(digits)) };
        let index = self.updated(&self.numbers, digit_runs, |text, digits| key(slice(text, digits)));
        let mut places = index.follow(index.list(key(digits))?.first).filter_map(|(_, offset)| self.pieces.at(offset));
        places.find_map(|(piece, at)| visitor(piece, at).break_value())
    }

    fn word_index(&self) -> Ref<'_, Postings> {
        self.updated(&self.words, words, |text, word| match word.len() <= MAX_KEY_CHARS {
            true => hash_word_in(text, word) as u32,
            false => word_key(slice(text, word)),
        })
    }

    /// `index`, once it has the `terms` of every piece.
    fn updated<'c, Terms: Iterator<Item = Range<usize>>>(
        &'c self,
        index: &'c RefCell<Postings>,
        terms: impl Fn(&'c str) -> Terms,
        key: impl Fn(&str, Range<usize>) -> u32,
    ) -> Ref<'c, Postings> {
        if index.borrow().pieces < self.pieces.len() {
            let index = &mut *index.borrow_mut();
            for piece in self.pieces.range(index.pieces..self.pieces.len()) {
                for term in terms(piece.text) {
                    index.add(key(piece.text, term.clone()), piece.start + term.start as u32);
                }
            }
            index.pieces = self.pieces.len();
        }
        index.borrow()
    }

    fn narrow(&self, postings: &Postings, key: u32, list: List, prefix: Prefix) -> Option<Vec<u32>> {
        let mut common = self.common.borrow_mut();
        let CommonWord { covered, index } = common.entry(key).or_default();
        for (number, offset) in postings.follow(covered.unwrap_or(list.first)).skip(covered.iter().len()) {
            let (piece, at) = self.pieces.at(offset)?;
            index.add(offset, after_word(piece.text, at));
            self.prefixes.set(self.prefixes.get() + 1);
            *covered = Some(number);
        }
        index.positions(prefix)
    }

    fn is_scanned(&self, wanted: &str) -> bool {
        !self.needs_index && self.scans.get() < MAX_SCANS && wanted.is_ascii() && self.words.borrow().pieces == 0
    }

    /// Finds the positions that the index would, by the word's least common letter.
    fn scan<'c, T>(&'c self, word: &str, mut visitor: impl FnMut(Piece<'c>, usize) -> ControlFlow<T>) -> Option<T> {
        let rarity = |(_, byte): &(usize, u8)| {
            COMMON_LETTERS.iter().position(|common| common == byte).unwrap_or(COMMON_LETTERS.len())
        };
        let (offset, byte) = word.bytes().map(|byte| byte.to_ascii_lowercase()).enumerate().max_by_key(rarity)?;
        let buffer = self.pieces.buffer().as_bytes();
        let starts =
            memchr::memchr2_iter(byte, byte.to_ascii_uppercase(), buffer).filter_map(|at| at.checked_sub(offset));
        let mut starts = starts.filter(|at| {
            buffer.get(*at..at + word.len()).is_some_and(|found| found.eq_ignore_ascii_case(word.as_bytes()))
        });
        starts.find_map(|at| {
            let (piece, at) = self.pieces.at(at as u32)?;
            let in_word = |c: char| c.is_ascii_alphanumeric();
            let ends = word.len() == MAX_KEY_CHARS || !piece.text.get(at + word.len()..)?.starts_with(in_word);
            (ends && !piece.text.get(..at)?.ends_with(in_word)).then(|| visitor(piece, at))?.break_value()
        })
    }
}

/// What follows the word that starts at `at`.
fn after_word(text: &str, at: usize) -> &str {
    slice(text, next_word(text, at).map_or(at, |word| word.end)..text.len())
}

#[inline]
fn key_part(word: &str) -> &str {
    if word.len() <= MAX_KEY_CHARS {
        return word;
    }
    slice(word, 0..word.char_indices().nth(MAX_KEY_CHARS).map_or(word.len(), |(end, _)| end))
}

#[inline]
fn word_key(word: &str) -> u32 {
    hash_word(key_part(word)) as u32
}
