//! Append-only storage for the fields that a conversation has read.

use std::ops::Range;

use crate::model::segment::slice;

/// Every so many paths one is stored whole, which bounds the work of reading one back.
const WHOLE_PATH_EVERY: usize = 32;

/// Pieces of text, oldest first, in one buffer.
#[derive(Debug, Default)]
pub struct Pieces {
    text: String,
    /// For each piece, how many bytes its path shares with the one before, then the rest of the path. Stored whole,
    /// the paths of a large result would outweigh its text.
    paths: Vec<u8>,
    last_path: String,
    starts: Vec<Start>,
    sources: Vec<SourceStart>,
}

#[derive(Clone, Copy, Debug)]
struct Start {
    text: u32,
    path: u32,
}

#[derive(Debug)]
struct SourceStart {
    source: usize,
    first_piece: usize,
}

/// One field of one source.
#[derive(Clone, Copy)]
pub struct Piece<'c> {
    pub text: &'c str,
    /// The index of its source, which is never lower than an earlier piece's.
    pub source: usize,
    /// Where `text` starts in the buffer.
    pub start: u32,
    number: usize,
    pieces: &'c Pieces,
}

impl Piece<'_> {
    /// The field's path, such as `$[0].body`.
    pub fn field(&self) -> String {
        let mut field = String::new();
        self.pieces.for_each_field(self.number..self.number + 1, |path, _| field.push_str(path));
        field
    }
}

impl Pieces {
    /// Adds a piece. Gives `false`, and adds nothing, if its offsets would not fit 32 bits.
    #[must_use]
    pub fn push(&mut self, source: usize, path: &str, text: &str) -> bool {
        if u32::try_from(self.text.len() + text.len() + self.paths.len() + path.len() + 1).is_err() {
            return false;
        }
        if self.sources.last().is_none_or(|last| last.source != source) {
            self.sources.push(SourceStart { source, first_piece: self.len() });
        }
        let most = if self.len().is_multiple_of(WHOLE_PATH_EVERY) { 0 } else { usize::from(u8::MAX) };
        let shared = path.bytes().zip(self.last_path.bytes()).take(most).take_while(|(a, b)| a == b).count();
        self.starts.push(Start { text: self.text.len() as u32, path: self.paths.len() as u32 });
        self.paths.push(shared as u8);
        self.paths.extend_from_slice(path.as_bytes().get(shared..).unwrap_or_default());
        path.clone_into(&mut self.last_path);
        self.text.push_str(text);
        true
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    /// The text of all the pieces, with nothing between them.
    pub fn buffer(&self) -> &str {
        &self.text
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        self.text.len() + self.paths.len() + size_of_val(self.starts.as_slice()) + size_of_val(self.sources.as_slice())
    }

    pub fn iter(&self) -> impl Iterator<Item = Piece<'_>> {
        self.range(0..self.len())
    }

    /// Visits the path and the text of the pieces with these numbers.
    pub fn for_each_field(&self, numbers: Range<usize>, mut visit: impl FnMut(&str, &str)) {
        let start = |number: usize| self.starts.get(number).map_or(self.paths.len(), |start| start.path as usize);
        let mut path = Vec::new();
        for number in numbers.start - numbers.start % WHOLE_PATH_EVERY..numbers.end {
            if let Some([shared, rest @ ..]) = self.paths.get(start(number)..start(number + 1)) {
                path.truncate(usize::from(*shared));
                path.extend_from_slice(rest);
            }
            if let Some(piece) = numbers.contains(&number).then(|| self.get(number)).flatten() {
                visit(str::from_utf8(&path).unwrap_or_default(), piece.text);
            }
        }
    }

    /// The pieces with these numbers.
    pub fn range(&self, numbers: Range<usize>) -> impl Iterator<Item = Piece<'_>> {
        numbers.map_while(|number| self.get(number))
    }

    pub fn of_source(&self, source: usize) -> impl Iterator<Item = Piece<'_>> {
        let first_from = |source| {
            let found = self.sources.get(self.sources.partition_point(|start| start.source < source));
            found.map_or(self.len(), |start| start.first_piece)
        };
        self.range(first_from(source)..first_from(source + 1))
    }

    /// The piece that holds an offset of the buffer, and the offset in its text.
    pub fn at(&self, offset: u32) -> Option<(Piece<'_>, usize)> {
        let piece = self.get(self.starts.partition_point(|start| start.text <= offset).checked_sub(1)?)?;
        Some((piece, (offset - piece.start) as usize))
    }

    fn get(&self, number: usize) -> Option<Piece<'_>> {
        let start = self.starts.get(number)?.text;
        let end = self.starts.get(number + 1).map_or(self.text.len(), |next| next.text as usize);
        let later = self.sources.partition_point(|source| source.first_piece <= number);
        let source = self.sources.get(later.checked_sub(1)?)?.source;
        Some(Piece { text: slice(&self.text, start as usize..end), source, start, number, pieces: self })
    }
}
