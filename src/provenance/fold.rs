//! Forms of text in which spacing, punctuation, case and compatibility characters do not count.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hasher};
use std::ops::Range;
use std::sync::LazyLock;

use smallvec::SmallVec;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfkc_quick};

use crate::model::segment::{Class, ascii_digit, class, slice, word_stretches};

/// Seeded per process, so that planted text cannot aim for collisions.
static SEED: LazyLock<foldhash::fast::RandomState> = LazyLock::new(Default::default);

/// The top bit of each of sixteen bytes, which is clear in ASCII.
const TOP_BITS: u128 = u128::from_le_bytes([0x80; 16]);

/// For each length, the bits of that many bytes.
const FIRST_BYTES: [u128; 17] = {
    let (mut masks, mut rest) = ([0; 17], 0);
    let mut slots: &mut [u128] = &mut masks;
    while let [slot, later @ ..] = slots {
        (*slot, rest, slots) = (rest, rest << 8 | 0xFF, later);
    }
    masks
};

/// The hash of a word, which has only letters, digits and marks, whatever its case.
pub fn hash_word(word: &str) -> u64 {
    if word.is_ascii() {
        return hash_ignoring_ascii_case(word.as_bytes());
    }
    let mut squashed = SmallVec::<[u8; 64]>::new();
    squash_bytes_while(word, |byte| {
        squashed.push(byte);
        true
    });
    hash_ignoring_ascii_case(&squashed)
}

/// The [`hash_word`] of a `word` of `text`. Reading past the word's end saves the branches on its length.
#[inline]
pub fn hash_word_in(text: &str, word: Range<usize>) -> u64 {
    let bytes = text.as_bytes().get(word.start..).and_then(<[u8]>::first_chunk);
    match bytes.zip(FIRST_BYTES.get(word.len())).map(|(bytes, mask)| u128::from_le_bytes(*bytes) & mask) {
        Some(packed) if packed & TOP_BITS == 0 => hash_packed([packed]),
        _ => hash_word(slice(text, word)),
    }
}

fn hash_ignoring_ascii_case(bytes: &[u8]) -> u64 {
    hash_packed(bytes.chunks(16).map(|chunk| chunk.iter().rfold(0, |packed, byte| packed << 8 | u128::from(*byte))))
}

/// Hashes bytes that are packed sixteen to a number, the last padded with zeros.
#[inline]
fn hash_packed(all: impl IntoIterator<Item = u128>) -> u64 {
    let mut hasher = SEED.build_hasher();
    for packed in all {
        // Sets the bit that makes an ASCII letter lower case. Digits have it already.
        hasher.write_u128(packed | (!packed & TOP_BITS) >> 2);
    }
    hasher.finish()
}

/// Only the letters and digits, in lower case: what survives respacing and repunctuating.
///
/// Stores hold hashes of this form, so it must never change.
pub fn squash(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| byte.is_ascii_lowercase() | byte.is_ascii_digit()) {
        return Cow::Borrowed(text);
    }
    let mut all = String::with_capacity(text.len());
    squash_into(text, &mut all);
    Cow::Owned(all)
}

/// Adds what [`squash`] gives to `all`.
pub fn squash_into(text: &str, all: &mut String) {
    let start = all.len();
    let add_each_char = |text: &str, all: &mut String| {
        squash_while(text, |c| {
            all.push(c);
            true
        })
    };
    // For a word or two, going character by character is faster than finding the stretches.
    if text.len() <= 16 {
        return add_each_char(text, all);
    }
    for stretch in word_stretches(text) {
        if stretch.is_marked {
            add_each_char(slice(text, stretch.range), all);
        } else {
            all.push_str(slice(text, stretch.range));
        }
    }
    all.get_mut(start..).into_iter().for_each(str::make_ascii_lowercase);
}

/// Hands `take` the bytes that [`squash`] gives, for as long as it wants more.
#[inline]
pub fn squash_bytes_while(text: &str, mut take: impl FnMut(u8) -> bool) {
    squash_while(
        text,
        |c| if c.is_ascii() { take(c as u8) } else { c.encode_utf8(&mut [0; 4]).bytes().all(&mut take) },
    );
}

#[inline]
fn squash_while(text: &str, mut take: impl FnMut(char) -> bool) {
    text.chars().all(|c| match c {
        'a'..='z' | '0'..='9' => take(c),
        'A'..='Z' => take(c.to_ascii_lowercase()),
        _ if c.is_ascii() => true,
        // Looking a character up in the standard library's tables is slow, and these need no lookup.
        'ß'..='ö' | 'ø'..='ÿ' | 'а'..='я' | '\u{4e00}'..='\u{9fff}' => take(c),
        _ => !c.is_alphanumeric() || c.to_lowercase().all(&mut take),
    });
}

/// `text` as a tool that normalises it would keep it: in NFKC, with ASCII digits and no invisible character.
pub fn normalise(text: &str) -> Cow<'_, str> {
    let is_kept = |c: char| c.is_ascii() || (class(c) != Class::Invisible && ascii_digit(c).is_none());
    // The characters from `À` to `ÿ`, whose first byte is 0xC3, never change.
    let is_latin = || text.bytes().fold(true, |all, byte| all & (byte < 0xC2 || byte == 0xC3));
    if is_latin() || (text.chars().all(is_kept) && is_nfkc_quick(text.chars()) == IsNormalized::Yes) {
        return Cow::Borrowed(text);
    }
    let shown = text.chars().filter(|c| class(*c) != Class::Invisible);
    shown.nfkc().map(|c| ascii_digit(c).unwrap_or(c)).collect()
}

/// The digits of `text`, in ASCII.
pub fn digits_of(text: &str) -> String {
    text.chars().filter_map(ascii_digit).collect()
}

/// Whether two texts differ only in case.
pub fn same_ignoring_case(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b)
        || (!a.is_ascii() && a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase)))
}
