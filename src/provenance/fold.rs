//! Forms of text in which spacing, punctuation, case and compatibility characters do not count.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hasher};
use std::sync::LazyLock;

use smallvec::SmallVec;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfkc_quick};

use crate::model::segment::{Class, ascii_digit, class};

/// Seeded per process, so that planted text cannot aim for collisions.
static SEED: LazyLock<foldhash::fast::RandomState> = LazyLock::new(Default::default);

/// The hash of a word, which has only letters, digits and marks, whatever its case.
#[inline]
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

#[inline]
fn hash_ignoring_ascii_case(bytes: &[u8]) -> u64 {
    // Sets the bit that makes an ASCII letter lower case. Digits have it already.
    let lower = |packed: u64| packed | (!packed & 0x8080_8080_8080_8080) >> 2;
    let mut hasher = SEED.build_hasher();
    let (whole, rest) = bytes.as_chunks();
    whole.iter().for_each(|chunk| hasher.write_u64(lower(u64::from_le_bytes(*chunk))));
    // Two loads that may overlap cover the rest without a loop.
    let packed = match (rest.first_chunk(), rest.last_chunk(), rest) {
        (Some(first), Some(last), _) => {
            u64::from(u32::from_le_bytes(*first)) << 32 | u64::from(u32::from_le_bytes(*last))
        }
        (.., [first, .., last] | [first @ last]) => {
            u64::from(*first) << 16 | u64::from(*rest.get(1).unwrap_or(first)) << 8 | u64::from(*last)
        }
        _ => 0,
    };
    hasher.write_u64(lower(packed));
    hasher.write_usize(bytes.len());
    hasher.finish()
}

/// Only the letters and digits, in lower case: what survives respacing and repunctuating.
///
/// Stores hold hashes of this form, so it must never change.
pub fn squash(text: &str) -> String {
    let mut all = String::with_capacity(text.len());
    squash_into(text, &mut all);
    all
}

/// Adds what [`squash`] gives to `all`.
pub fn squash_into(text: &str, all: &mut String) {
    if text.bytes().fold(true, |plain, byte| plain & (byte.is_ascii_lowercase() | byte.is_ascii_digit())) {
        return all.push_str(text);
    }
    squash_while(text, |c| {
        all.push(c);
        true
    });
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
