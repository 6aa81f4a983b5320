//! How text falls into words, the unit that every index here is built on.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;
use std::sync::LazyLock;

/// From here up, scripts put no space between words, so each character is a word of its own.
const UNSPACED: char = '\u{2E80}';

/// Seeded per process, so that planted text cannot aim for collisions.
static SEED: LazyLock<foldhash::fast::RandomState> = LazyLock::new(Default::default);

/// Whether `c` continues a word.
pub fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || (!c.is_ascii() && c < UNSPACED && c.is_alphanumeric())
}

/// The byte range of each run of letters and digits.
pub fn words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = text.as_bytes();
    let wide = move |at: usize| text.get(at..)?.chars().next();
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let byte = *bytes.get(at)?;
            if byte.is_ascii_alphanumeric() {
                break;
            }
            if byte.is_ascii() {
                at += 1;
                continue;
            }
            let c = wide(at)?;
            if is_word(c) {
                break;
            }
            at += c.len_utf8();
            if c.is_alphanumeric() {
                return Some(at - c.len_utf8()..at);
            }
        }
        let start = at;
        loop {
            at += bytes.get(at..)?.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
            match bytes.get(at).filter(|byte| !byte.is_ascii()).and_then(|_| wide(at)) {
                Some(c) if is_word(c) => at += c.len_utf8(),
                _ => return Some(start..at),
            }
        }
    })
}

/// The part of `text` in `range`; empty if there is none.
pub fn slice(text: &str, range: Range<usize>) -> &str {
    text.get(range).unwrap_or_default()
}

/// The text on each side of `range`, as far as it can bear on what stands there.
pub fn around<'t>(text: &'t str, range: &Range<usize>) -> (&'t str, &'t str) {
    const MARGIN: usize = 96;
    let start = text.ceil_char_boundary(range.start.saturating_sub(MARGIN));
    (slice(text, start..range.start), slice(text, range.end..text.floor_char_boundary(range.end + MARGIN)))
}

/// A word's hash, whatever its case.
#[inline]
pub fn hash_word(word: &str) -> u64 {
    let mut hasher = SEED.build_hasher();
    let mut feed = |bytes: &[u8]| {
        for chunk in bytes.chunks(8) {
            hasher.write_u64(chunk.iter().fold(0, |packed, byte| packed << 8 | u64::from(byte.to_ascii_lowercase())));
        }
    };
    if word.is_ascii() {
        feed(word.as_bytes())
    } else {
        feed(squash(word).as_bytes())
    }
    hasher.finish()
}

/// Only the letters and digits, in lower case: what survives respacing and repunctuating.
pub fn squash(text: &str) -> String {
    let mut all = String::with_capacity(text.len());
    squash_into(text, &mut all);
    all
}

/// Adds what [`squash`] gives to `all`.
pub fn squash_into(text: &str, all: &mut String) {
    squash_while(text, |c| {
        all.push(c);
        true
    });
}

/// Hands `take` the characters that [`squash`] gives, for as long as it wants more.
#[inline]
pub fn squash_while(text: &str, mut take: impl FnMut(char) -> bool) {
    text.chars().all(|c| match c {
        'a'..='z' | '0'..='9' => take(c),
        'A'..='Z' => take(c.to_ascii_lowercase()),
        _ => c.is_ascii() || !c.is_alphanumeric() || c.to_lowercase().all(&mut take),
    });
}

/// Whether `c` cannot be inside an address, identifier or number as people write them in prose.
pub fn separates(c: char) -> bool {
    matches!(
        c,
        '\0'..=' ' | '"' | '\'' | '`' | '<' | '>' | '(' | ')' | '[' | ']' | '{' | '}' | '|' | ',' | ';' | '*' | '^'
    ) || !(c.is_ascii() || is_word(c))
}

/// `lexeme` without the punctuation of the sentence around it.
pub fn trim_lexeme(lexeme: &str) -> &str {
    lexeme.trim_end_matches(['.', ':', '!', '?'])
}

/// The runs between separators: a word, but also a whole address, path or identifier.
pub fn lexemes(text: &str) -> impl Iterator<Item = &str> {
    /// What [`separates`] says of each ASCII character.
    static ASCII: LazyLock<[bool; 128]> =
        LazyLock::new(|| std::array::from_fn(|byte| separates(char::from(byte as u8))));
    let ascii = &*ASCII;
    let separator = |c: char| ascii.get(c as usize).copied().unwrap_or_else(|| !c.is_alphanumeric());
    text.split(separator).map(trim_lexeme).filter(|lexeme| lexeme.chars().any(char::is_alphanumeric))
}

/// Whether `text` has a digit.
pub fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}
