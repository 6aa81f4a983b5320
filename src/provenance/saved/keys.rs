//! The hashes of a text's parts. They are stored: changing one would make the gate forget what agents wrote.

use sha2::block_api::compress256;
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use crate::provenance::fold::squash;
use crate::provenance::parts::normal_forms;

/// A part is the same with and without a scheme of up to this many bytes.
pub const MAX_SCHEME: usize = 5;

/// What a key is a hash of. The byte is hashed before the text.
#[derive(Clone, Copy)]
pub enum Form {
    /// See [`loose_key`].
    Loose = b'~' as isize,
    /// See [`exact_key`].
    Exact = b'=' as isize,
    /// See [`spelling_key`].
    Spelling = b'+' as isize,
}

/// A part in any spacing, punctuation or case. It can only lower trust, so near misses may share it.
pub fn loose_key(part: &str) -> i64 {
    key(Form::Loose, &squash(without_scheme(part)))
}

/// `part` without the `https://` or the like that it may start with.
pub fn without_scheme(part: &str) -> &str {
    let mut starts = part.as_bytes().array_windows().take(MAX_SCHEME + 1);
    starts.position(|three| three == b"://").and_then(|scheme| part.get(scheme + 3..)).unwrap_or(part)
}

/// The [`loose_key`] of each of the [`normal_forms`] of `part`, where that differs from its own.
pub fn normal_keys(part: &str) -> SmallVec<[i64; 2]> {
    normal_forms(part).iter().map(|form| loose_key(form)).filter(|key| *key != loose_key(part)).collect()
}

/// A part exactly as it is spelled, for what comes back trusted.
pub fn exact_key(part: &str) -> i64 {
    key(Form::Exact, part)
}

/// A part in any spacing or case. It keeps punctuation, so `an.n@…` gains nothing from what is known of `ann@…`.
pub fn spelling_key(part: &str) -> i64 {
    let mut spelling = part.to_lowercase();
    spelling.retain(|c| !c.is_whitespace());
    key(Form::Spelling, &spelling)
}

/// The key of a `text` that is in that `form` already.
pub fn key(form: Form, text: &str) -> i64 {
    let hash = Sha256::new().chain_update([form as u8]).chain_update(text).finalize();
    hash.first_chunk().copied().map_or(0, i64::from_be_bytes)
}

/// The [`key`] of each of `texts`.
///
/// One hash at a time leaves the processor waiting, for its padding to be stored and for each round. Here several
/// messages are padded first, so that their hashes overlap.
pub fn keys<'t>(form: Form, texts: impl Iterator<Item = &'t str>) -> Vec<i64> {
    /// FIPS 180-4, section 5.3.3.
    const START: [u32; 8] =
        [0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19];
    const AT_ONCE: usize = 16;
    let mut texts = texts.peekable();
    let mut all = Vec::with_capacity(texts.size_hint().0);
    while texts.peek().is_some() {
        let mut batch = [("", None, [0; 128]); AT_ONCE];
        let mut count = 0;
        for ((own, length, message), text) in batch.iter_mut().zip(&mut texts) {
            (*own, *length, count) = (text, pad(form, text, message), count + 1);
        }
        all.extend(batch.iter().take(count).map(|(text, length, message)| {
            let Some(message) = length.and_then(|length| message.get(..length)) else { return key(form, text) };
            let mut state = START;
            compress256(&mut state, message.as_chunks().0);
            let [high, low, ..] = state;
            (u64::from(high) << 32 | u64::from(low)).cast_signed()
        }));
    }
    all
}

/// Writes the input of [`key`] into the zeroed `message`, padded as in FIPS 180-4, section 5.1.1.
/// Gives the padded length, if it fits.
#[inline]
fn pad(form: Form, text: &str, message: &mut [u8; 128]) -> Option<usize> {
    let (bytes, length) = (1 + text.len(), (1 + text.len() + 9).next_multiple_of(64));
    let (content, bits) = message.get_mut(..length)?.split_last_chunk_mut()?;
    let [first, rest @ .., last] = content.get_mut(..=bytes)? else { return None };
    rest.copy_from_slice(text.as_bytes());
    (*first, *last, *bits) = (form as u8, 0x80, (8 * bytes as u64).to_be_bytes());
    Some(length)
}

/// Whether `text` is a number too short to be told from another use of the same digits.
pub fn is_short_number(text: &str) -> bool {
    !text.chars().any(char::is_alphabetic) && text.chars().filter(|c| c.is_numeric()).count() < 5
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_in_a_batch_are_those_of_sha_256() {
        let texts: Vec<String> = (0..300).map(|length| ('a'..='z').cycle().take(length).collect()).collect();
        let alone: Vec<_> = texts.iter().map(|text| exact_key(text)).collect();
        assert_eq!(keys(Form::Exact, texts.iter().map(String::as_str)), alone);
    }
}
