//! Append-only text with an index from each word to the places where it stands.

use std::cell::{Cell, LazyCell, RefCell};
use std::ops::ControlFlow::{self, Continue};
use std::ops::Range;

use foldhash::HashMap;

use super::sequels::{Sequel, Sequels};
use super::words::{hash_word, is_word, slice, words};

const END: u32 = u32::MAX;

/// Indexing text costs as much as scanning it a few dozen times, so a short corpus is scanned for its first lookups.
const MAX_SCANS: u32 = 32;
const MAX_SCANNED: usize = 64 << 10;

/// A word with more places than this has them sorted by what follows, once it is looked up with a sequel.
const FEW_PLACES: u32 = 16;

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
    /// For each common word that was looked up: the last of its postings that is covered, and their sequels.
    common: RefCell<HashMap<u32, (Option<u32>, Sequels)>>,
    sequels: Cell<usize>,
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
        let indexes = 8 * index.postings.len() + 20 * index.chains.len() + Sequels::BYTES * self.sequels.get();
        self.buffer.len() + 16 * self.pieces.len() + indexes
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

    /// The word of `text` that leads to the fewest places, or is likely to, when it is looked up with or without its sequel.
    pub fn rarest(&self, text: &str, with_sequel: bool) -> Option<Range<usize>> {
        if self.is_scanned(text) {
            return words(text).max_by_key(ExactSizeIterator::len);
        }
        self.settle();
        let index = self.index.borrow();
        let mut best = None;
        for word in words(text) {
            let places = index.chains.get(&key(slice(text, word.clone()))).map_or(0, |chain| chain.length);
            // No sequel narrows down the places of the last word.
            let last = with_sequel && word.end == text.len();
            let cost = if last && places > FEW_PLACES { places.saturating_mul(16) } else { places };
            if cost == 0 {
                return Some(word);
            }
            best = best.filter(|(least, _)| *least <= cost).or(Some((cost, word)));
        }
        best.map(|(_, word)| word)
    }

    /// Visits each place where `word` may start with `sequel` after it, oldest first. The visitor compares the text.
    pub fn visit<'c, T>(
        &'c self,
        word: &str,
        sequel: &str,
        mut visitor: impl FnMut(Piece<'c>, usize) -> ControlFlow<T>,
    ) -> Option<T> {
        let sequel = LazyCell::new(|| Sequel::of(sequel));
        let follows = |piece: &Piece, at| sequel.is_empty() || sequel.begins(after_word(piece.text, at));
        if self.is_scanned(word) {
            self.scans.set(self.scans.get() + 1);
            return self.scan(word, |piece, at| if follows(&piece, at) { visitor(piece, at) } else { Continue(()) });
        }
        self.settle();
        let (index, key) = (self.index.borrow(), key(word));
        let chain = *index.chains.get(&key)?;
        let few = chain.length <= FEW_PLACES;
        let visit = |at| {
            let (piece, at) = self.place(at).filter(|(piece, at)| !few || follows(piece, *at))?;
            visitor(piece, at).break_value()
        };
        match (!few && !sequel.is_empty()).then(|| self.narrow(&index, key, chain, *sequel)).flatten() {
            Some(places) => places.into_iter().find_map(visit),
            None => index.follow(chain.first).map(|(_, posting)| posting.at).find_map(visit),
        }
    }

    fn narrow(&self, index: &Index, key: u32, chain: Chain, sequel: Sequel) -> Option<Vec<u32>> {
        let mut common = self.common.borrow_mut();
        let (covered, sequels) = common.entry(key).or_default();
        for (number, posting) in index.follow(covered.unwrap_or(chain.first)).skip(covered.iter().len()) {
            let (piece, at) = self.place(posting.at)?;
            sequels.add(posting.at, after_word(piece.text, at));
            self.sequels.set(self.sequels.get() + 1);
            *covered = Some(number);
        }
        sequels.before(sequel)
    }

    fn is_scanned(&self, wanted: &str) -> bool {
        self.scans.get() < MAX_SCANS
            && self.buffer.len() <= MAX_SCANNED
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
            let (piece, at) = self.place(at as u32)?;
            let whole =
                !piece.text.get(..at)?.ends_with(is_word) && !piece.text.get(at + word.len()..)?.starts_with(is_word);
            whole.then(|| visitor(piece, at))?.break_value()
        })
    }

    /// The piece that holds an offset of the buffer, and the offset in its text.
    fn place(&self, at: u32) -> Option<(Piece<'_>, usize)> {
        let entry = self.pieces.get(self.pieces.partition_point(|entry| entry.end <= at))?;
        Some((self.piece(entry), at.checked_sub(entry.start)? as usize))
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

impl Index {
    /// The postings of one chain, from the one numbered `first`.
    fn follow(&self, first: u32) -> impl Iterator<Item = (u32, &Posting)> {
        let numbered = |number: u32| Some((number, self.postings.get(number as usize)?));
        std::iter::successors(numbered(first), move |(_, posting)| numbered(posting.next))
    }
}

/// What follows the word that starts at `at`.
fn after_word(text: &str, at: usize) -> &str {
    let rest = slice(text, at..text.len());
    slice(rest, words(rest).next().map_or(0, |word| word.end)..rest.len())
}

fn key(word: &str) -> u32 {
    hash_word(word) as u32
}
