//! Finds the stretches of a text whose bytes pass a test.
//!
//! A loop that stops at the end of each word is mispredicted once a word, and that is most of its time. Here the bytes
//! of a block are all tested, which compiles to vector instructions, and the ends are read off a bit mask.

use std::ops::Range;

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

/// The stretches of `bytes` that pass `is_inside`. For speed, write both tests with `|` and `&`, and no table.
#[inline]
pub fn spans(bytes: &[u8], is_inside: impl Fn(u8) -> bool, is_mark: impl Fn(u8) -> bool) -> impl Iterator<Item = Span> {
    Spans { bytes, is_inside, is_mark, next_block: 0, ends_inside: false, edges: 0, marks: 0 }
}

/// Whether `byte` lies from `low` to `high`, with no branch.
#[inline(always)]
pub const fn within(byte: u8, low: u8, high: u8) -> bool {
    byte.wrapping_sub(low) <= high - low
}

/// Whether `byte` is an ASCII letter, with no branch.
#[inline(always)]
pub const fn is_letter(byte: u8) -> bool {
    within(byte | 0x20, b'a', b'z')
}

/// Whether `byte` is an ASCII letter or digit, with no branch.
#[inline(always)]
pub const fn is_letter_or_digit(byte: u8) -> bool {
    is_letter(byte) | within(byte, b'0', b'9')
}

struct Spans<'b, Inside, Mark> {
    bytes: &'b [u8],
    is_inside: Inside,
    is_mark: Mark,
    next_block: usize,
    /// Whether the last byte of the current block passes.
    ends_inside: bool,
    /// A bit for each place in the current block where a span starts or ends, and that has not been handed out.
    edges: u64,
    /// The same for its marked bytes.
    marks: u64,
}

impl<Inside: Fn(u8) -> bool, Mark: Fn(u8) -> bool> Spans<'_, Inside, Mark> {
    /// Moves to the next block. The last is never full, so every span ends in one.
    #[inline(never)]
    fn advance(&mut self) -> Option<()> {
        let rest = self.bytes.get(self.next_block..)?;
        let block = rest.get(..BLOCK).unwrap_or(rest);
        let (whole, tail) = block.as_chunks::<LANES>();
        let (mut inside, mut marks, mut shift) = (0, 0, 0);
        let mut add = |lanes: &[u8; LANES]| {
            inside |= bits(lanes, &self.is_inside) << shift;
            marks |= bits(lanes, &self.is_mark) << shift;
            shift += LANES;
        };
        whole.iter().for_each(&mut add);
        if !tail.is_empty() {
            let mut padded = [0; LANES];
            padded.get_mut(..tail.len())?.copy_from_slice(tail);
            add(&padded);
            inside &= (1 << block.len()) - 1;
        }
        self.edges = inside ^ (inside << 1 | u64::from(self.ends_inside));
        (self.marks, self.ends_inside) = (marks & inside, inside >> (BLOCK - 1) == 1);
        self.next_block += BLOCK;
        Some(())
    }

    /// Takes the first edge, and gives its place in the block.
    #[inline]
    fn take_edge(&mut self) -> usize {
        let place = self.edges.trailing_zeros();
        self.edges &= self.edges - 1;
        place as usize
    }
}

impl<Inside: Fn(u8) -> bool, Mark: Fn(u8) -> bool> Iterator for Spans<'_, Inside, Mark> {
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

/// A bit for each byte that passes `test`, the first lowest.
#[inline(always)]
fn bits(lanes: &[u8; LANES], test: impl Fn(u8) -> bool) -> u64 {
    let mut flags = [0; LANES];
    for (flag, byte) in flags.iter_mut().zip(lanes) {
        *flag = u8::from(test(*byte));
    }
    // The product has the lowest bit of each of eight bytes in its top byte.
    let gather = |flags: u64| flags.wrapping_mul(0x0102_0408_1020_4080) >> 56;
    let flags = u128::from_le_bytes(flags);
    gather(flags as u64) | gather((flags >> 64) as u64) << 8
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
            assert_eq!(spans(&bytes, |byte| byte != b' ', |byte| byte != 0).collect::<Vec<_>>(), expected, "{bytes:?}");
        }
    }
}
