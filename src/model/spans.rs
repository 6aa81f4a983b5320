//! Finds the stretches of a text whose bytes pass a test.
//!
//! A loop that stops at the end of each word is mispredicted once a word, and that is most of its time. Here the bytes
//! of a block are tested with vector instructions, and the ends are read off a bit mask.

use std::ops::Range;

/// Sixteen bytes of a text. A test gives the same type, with all bits set in each byte that passes.
pub use wide::u8x16 as Lanes;

const BLOCK: usize = 64;
const LANES: usize = 16;

/// A longest stretch of bytes that pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// Where it is.
    pub range: Range<usize>,
    /// Whether any of its bytes passes the second test too.
    pub is_marked: bool,
}

/// The stretches of `bytes` that pass `is_inside`.
#[inline]
pub fn spans(
    bytes: &[u8],
    is_inside: impl Fn(Lanes) -> Lanes,
    is_mark: impl Fn(Lanes) -> Lanes,
) -> impl Iterator<Item = Span> {
    Spans { bytes, is_inside, is_mark, next_block: 0, ends_inside: false, edges: 0, marks: 0 }
}

/// Tests for the bytes from `low` to `high`.
#[inline]
pub fn within(bytes: Lanes, low: u8, high: u8) -> Lanes {
    let above_low = bytes - Lanes::splat(low);
    above_low.min(Lanes::splat(high - low)).simd_eq(above_low)
}

/// Tests for one byte.
#[inline]
pub fn equal(bytes: Lanes, byte: u8) -> Lanes {
    bytes.simd_eq(Lanes::splat(byte))
}

/// Tests for ASCII letters.
#[inline]
pub fn letters(bytes: Lanes) -> Lanes {
    within(bytes | Lanes::splat(0x20), b'a', b'z')
}

/// Tests for ASCII digits.
#[inline]
pub fn digits(bytes: Lanes) -> Lanes {
    within(bytes, b'0', b'9')
}

/// Tests for the bytes of characters outside ASCII.
#[inline]
pub fn non_ascii(bytes: Lanes) -> Lanes {
    within(bytes, 0x80, 0xFF)
}

/// A test that no byte passes.
#[inline]
pub fn nothing(_: Lanes) -> Lanes {
    Lanes::splat(0)
}

struct Spans<'b, Inside, Mark> {
    bytes: &'b [u8],
    is_inside: Inside,
    is_mark: Mark,
    next_block: usize,
    /// Whether the last byte of the current block passes.
    ends_inside: bool,
    /// A bit for each offset in the current block where a span starts or ends, cleared once it has been consumed.
    edges: u64,
    /// A bit for each marked byte of the current block that has not been consumed.
    marks: u64,
}

impl<Inside: Fn(Lanes) -> Lanes, Mark: Fn(Lanes) -> Lanes> Spans<'_, Inside, Mark> {
    /// Moves to the next block. An empty one follows a span that ends with the last full block.
    #[inline(never)]
    fn advance(&mut self) -> Option<()> {
        let rest = self.bytes.get(self.next_block..).filter(|rest| !rest.is_empty() || self.ends_inside)?;
        let block = rest.get(..BLOCK).unwrap_or(rest);
        let (whole, tail) = block.as_chunks::<LANES>();
        let mut padded = [0; LANES];
        if !tail.is_empty() {
            padded.get_mut(..tail.len())?.copy_from_slice(tail);
        }
        let (mut inside, mut marks) = (0, 0);
        for place in 0..block.len().div_ceil(LANES) {
            let lanes = Lanes::from(*whole.get(place).unwrap_or(&padded));
            inside |= u64::from((self.is_inside)(lanes).to_bitmask()) << (place * LANES);
            marks |= u64::from((self.is_mark)(lanes).to_bitmask()) << (place * LANES);
        }
        inside &= !u64::MAX.unbounded_shl(block.len() as u32);
        self.edges = inside ^ (inside << 1 | u64::from(self.ends_inside));
        (self.marks, self.ends_inside) = (marks & inside, inside >> (BLOCK - 1) == 1);
        self.next_block += BLOCK;
        Some(())
    }

    /// Removes the first edge, and returns its offset in the block.
    #[inline]
    fn take_edge(&mut self) -> usize {
        let place = self.edges.trailing_zeros();
        self.edges &= self.edges - 1;
        place as usize
    }
}

impl<Inside: Fn(Lanes) -> Lanes, Mark: Fn(Lanes) -> Lanes> Iterator for Spans<'_, Inside, Mark> {
    type Item = Span;

    #[inline]
    fn next(&mut self) -> Option<Span> {
        while self.edges == 0 {
            self.advance()?;
        }
        let (start, mut is_marked) = (self.next_block - BLOCK + self.take_edge(), false);
        while self.edges == 0 {
            is_marked |= self.marks != 0;
            self.advance()?;
        }
        let end = self.take_edge();
        let before_end = (1 << end) - 1;
        is_marked |= self.marks & before_end != 0;
        self.marks &= !before_end;
        Some(Span { range: start..self.next_block - BLOCK + end, is_marked })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_are_those_of_a_plain_split() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in (0..200).flat_map(|length| [length; 20]) {
            let spaces = random.choice([0, 2, 10, 60]).unwrap_or(0);
            let byte = |_| {
                if random.u8(..100) < spaces {
                    b' '
                } else if random.u8(..30) == 0 {
                    b'!'
                } else {
                    0
                }
            };
            let bytes: Vec<u8> = (0..length).map(byte).collect();
            let (mut expected, mut start) = (Vec::new(), 0);
            for piece in bytes.split(|byte| *byte == b' ') {
                let span = Span { range: start..start + piece.len(), is_marked: piece.contains(&b'!') };
                expected.extend((!piece.is_empty()).then_some(span));
                start += piece.len() + 1;
            }
            let found = spans(&bytes, |bytes| !equal(bytes, b' '), |bytes| within(bytes, 1, u8::MAX));
            assert_eq!(found.collect::<Vec<_>>(), expected, "{bytes:?}");
        }
    }
}
