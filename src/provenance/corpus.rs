//! Append-only text with an index from each word to the places where it stands.

use std::cell::{Cell, RefCell};
use std::ops::{ControlFlow, Range};

use foldhash::HashMap;

use super::words::{hash_word, is_word, slice, words};

const END: u32 = u32::MAX;

/// Indexing text costs as much as scanning it a few dozen times, so a short corpus is scanned for its first lookups.
const MOST_SCANS: u32 = 32;
const MOST_SCANNED: usize = 64 << 10;

/// The letters that prose has most of, commonest first.
const COMMON: &[u8] = b"etaoinsrhlcdum";

/// Pieces of text, oldest first. A lookup costs what the word's own occurrences cost, however large the corpus.
#[derive(Debug, Default)]
pub struct Corpus {
    /// Each piece's field path, then its text.
    buffer: String,
    pieces: Vec<Entry>,
    /// Built on demand: most text is never searched.
    index: RefCell<Index>,
    scans: Cell<u32>,
}

#[derive(Debug)]
struct Entry {
    field: u32,
    start: u32,
    end: u32,
    source: u32,
}

/// One field of one source.
#[derive(Clone, Copy, Debug)]
pub struct Piece<'c> {
    pub field: &'c str,
    pub text: &'c str,
    /// Never lower than that of an earlier piece.
    pub source: usize,
}

#[derive(Debug, Default)]
struct Index {
    pieces: usize,
    chains: HashMap<u32, Chain>,
    postings: Vec<Posting>,
}

#[derive(Clone, Copy, Debug)]
struct Chain {
    first: u32,
    last: u32,
    length: u32,
}

#[derive(Debug)]
struct Posting {
    at: u32,
    next: u32,
}

impl Corpus {
    /// Adds a piece. The gate's limit on a conversation's size keeps offsets within 32 bits; text past that is not
    /// found, and so earns nothing.
    pub fn push(&mut self, source: usize, field: &str, text: &str) {
        let at = self.buffer.len();
        let offsets = [at, at + field.len(), at + field.len() + text.len(), source].map(u32::try_from);
        if let [Ok(field_at), Ok(start), Ok(end), Ok(source)] = offsets {
            self.buffer.reserve(if self.pieces.is_empty() { 4096 } else { 0 });
            self.buffer.push_str(field);
            self.buffer.push_str(text);
            self.pieces.push(Entry { field: field_at, start, end, source });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        let index = self.index.borrow();
        self.buffer.len() + 16 * self.pieces.len() + 8 * index.postings.len() + 20 * index.chains.len()
    }

    pub fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        self.pieces.iter().map(|entry| self.piece(entry))
    }

    pub fn pieces_of(&self, source: usize) -> impl Iterator<Item = Piece<'_>> {
        let first = self.pieces.partition_point(|entry| (entry.source as usize) < source);
        self.pieces.iter().skip(first).map(|entry| self.piece(entry)).take_while(move |piece| piece.source == source)
    }

    /// Indexes what was pushed since the last lookup.
    pub fn settle(&self) {
        if self.index.borrow().pieces == self.pieces.len() {
            return;
        }
        let index = &mut *self.index.borrow_mut();
        for entry in self.pieces.iter().skip(index.pieces) {
            let text = self.piece(entry).text;
            for word in words(text) {
                let new = index.postings.len() as u32;
                index.postings.push(Posting { at: entry.start + word.start as u32, next: END });
                let chain =
                    index.chains.entry(key(slice(text, word))).or_insert(Chain { first: new, last: END, length: 0 });
                if let Some(last) = index.postings.get_mut(chain.last as usize) {
                    last.next = new;
                }
                chain.last = new;
                chain.length += 1;
            }
        }
        index.pieces = self.pieces.len();
    }

    /// The word of `text` that the corpus holds least often, or is likely to.
    pub fn rarest(&self, text: &str) -> Option<Range<usize>> {
        if self.is_scanned(text) {
            return words(text).max_by_key(ExactSizeIterator::len);
        }
        self.settle();
        let index = self.index.borrow();
        words(text).min_by_key(|word| index.chains.get(&key(slice(text, word.clone()))).map_or(0, |chain| chain.length))
    }

    /// Visits each place where `word` may start, oldest first. The visitor compares the text.
    pub fn visit<'c, T>(
        &'c self,
        word: &str,
        mut visitor: impl FnMut(Piece<'c>, usize) -> ControlFlow<T>,
    ) -> Option<T> {
        if self.is_scanned(word) {
            self.scans.set(self.scans.get() + 1);
            return self.scan(word, visitor);
        }
        self.settle();
        let index = self.index.borrow();
        let mut next = index.chains.get(&key(word))?.first;
        while let Some(posting) = index.postings.get(next as usize) {
            let entry = self.entry_at(posting.at)?;
            if let ControlFlow::Break(found) = visitor(self.piece(entry), (posting.at - entry.start) as usize) {
                return Some(found);
            }
            next = posting.next;
        }
        None
    }

    fn is_scanned(&self, wanted: &str) -> bool {
        self.scans.get() < MOST_SCANS
            && self.buffer.len() <= MOST_SCANNED
            && wanted.is_ascii()
            && self.index.borrow().pieces == 0
    }

    /// Finds the places that the index would, by the word's least common letter.
    fn scan<'c, T>(&'c self, word: &str, mut visitor: impl FnMut(Piece<'c>, usize) -> ControlFlow<T>) -> Option<T> {
        let rarity = |(_, byte): &(usize, u8)| COMMON.iter().position(|common| common == byte).unwrap_or(COMMON.len());
        let (offset, byte) = word.bytes().map(|byte| byte.to_ascii_lowercase()).enumerate().max_by_key(rarity)?;
        let found = memchr::memchr2_iter(byte, byte.to_ascii_uppercase(), self.buffer.as_bytes());
        let mut starts = found.filter_map(|at| at.checked_sub(offset)).filter(|at| {
            self.buffer
                .as_bytes()
                .get(*at..at + word.len())
                .is_some_and(|found| found.eq_ignore_ascii_case(word.as_bytes()))
        });
        starts.find_map(|at| {
            let entry = self.entry_at(at as u32)?;
            let (piece, at) = (self.piece(entry), at.checked_sub(entry.start as usize)?);
            let whole =
                !piece.text.get(..at)?.ends_with(is_word) && !piece.text.get(at + word.len()..)?.starts_with(is_word);
            whole.then(|| visitor(piece, at))?.break_value()
        })
    }

    fn entry_at(&self, at: u32) -> Option<&Entry> {
        self.pieces.get(self.pieces.partition_point(|entry| entry.end <= at))
    }

    fn piece(&self, entry: &Entry) -> Piece<'_> {
        let part = |from: u32, to: u32| slice(&self.buffer, from as usize..to as usize);
        Piece {
            field: part(entry.field, entry.start),
            text: part(entry.start, entry.end),
            source: entry.source as usize,
        }
    }
}

fn key(word: &str) -> u32 {
    hash_word(word) as u32
}
