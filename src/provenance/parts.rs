//! The parts of a text that a later call could take for a value.

use smallvec::SmallVec;

use super::codes::{chunks_with_codes, grouped_codes, is_date};
use crate::model::segment::{chunks, has_alphanumeric, is_cased, lexemes_of_chunk, slice, tokens, trim_token, writing};
use crate::value::{Accessor, Type, Value};

/// How many characters of a script without spaces are tried as the name, or the top-level domain, of an address.
const MAX_NAME_CHARS: usize = 8;
const MAX_DOMAIN_CHARS: usize = 4;
/// A part longer than this is not parsed as a typed value.
const MAX_NORMALISED_BYTES: usize = 4096;

/// Visits everything in `text` that a later call could take for a value, some of it twice. `visit` says whether to
/// look inside a part.
///
/// Stores hold hashes of these parts. A later release may add to them, but must leave none out.
pub fn parts(text: &str, visit: &mut dyn FnMut(&str) -> bool) {
    visit_parts(text, chunks(text), visit);
}

/// The same, but it may leave out the plain words: the parts that are neither a code nor all of `text`.
pub fn parts_but_words(text: &str, visit: &mut dyn FnMut(&str) -> bool) {
    visit_parts(text, chunks_with_codes(text), visit);
}

fn visit_parts<'t>(text: &'t str, chunks: impl Iterator<Item = &'t str>, visit: &mut dyn FnMut(&str) -> bool) {
    let is_one_word = || text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if !has_alphanumeric(text) || !visit(text) || is_one_word() {
        return;
    }
    grouped_codes(text, &mut |code| {
        visit(code);
    });
    for chunk in chunks.map(trim_token) {
        if chunk.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            if !chunk.is_empty() && chunk.len() < text.len() {
                visit(chunk);
            }
            continue;
        }
        lexemes_of_chunk(chunk).for_each(|lexeme| visit_token(lexeme, text, visit));
        if !chunk.chars().all(|c| c.is_ascii() || is_cased(c)) {
            tokens(chunk).for_each(|token| visit_token(token, text, visit));
            chunk.match_indices('@').for_each(|(at, _)| visit_unspaced_addresses(chunk, at, visit));
        }
    }
}

/// What `part` comes to as a URL, an address, a host or a path, if that may be spelled otherwise. A tool may store or
/// return a value in that form.
pub fn normal_forms(part: &str) -> SmallVec<[String; 2]> {
    let is_foreign = !part.is_ascii() || part.contains("xn--");
    let kind = match part {
        _ if part.len() > MAX_NORMALISED_BYTES || !part.contains(['.', '/']) => return SmallVec::new(),
        _ if part.contains("://") => Type::Url,
        _ if part.contains("/..") || part.contains("\\..") => Type::Path,
        _ if is_foreign && part.contains('@') => Type::Email,
        _ if is_foreign => Type::Host,
        _ => return SmallVec::new(),
    };
    let Ok(value) = kind.parse(part) else { return SmallVec::new() };
    let site = matches!(kind, Type::Url | Type::Host)
        .then(|| value.part(Accessor::Site))
        .filter(|_| is_foreign || !part.contains('.'));
    [Some(value), site].iter().flatten().map(Value::to_string).collect()
}

/// Visits a token of `text`, the pieces of a link or a `name=value`, and a host's site.
fn visit_token(token: &str, text: &str, visit: &mut dyn FnMut(&str) -> bool) {
    let is_word = || !token.bytes().any(|byte| byte.is_ascii_punctuation());
    if (token.len() < text.len() && !visit(token)) || is_word() || is_date(token) {
        return;
    }
    for part in token.split([':', '=', '/', '?', '&', '#']).filter(|part| part.len() > 1) {
        if (part.len() == token.len() || visit(part))
            && part.contains('.')
            && !part.contains('@')
            && let Ok(host) = Type::Host.parse(part)
            && let Value::Site(site) = host.part(Accessor::Site)
            && site.as_str() != part
        {
            visit(site.as_str());
        }
    }
}

/// An address in a script without spaces runs on into the sentence around it, so each likely start and end is visited.
fn visit_unspaced_addresses(chunk: &str, at: usize, visit: &mut dyn FnMut(&str) -> bool) {
    let is_unspaced = |c: char| writing(c).is_some_and(|writing| !writing.has_spaces());
    let is_plain = |c: char| is_cased(c) || matches!(c, '.' | '-' | '_' | '+');
    let (name, domain) = (slice(chunk, 0..at), slice(chunk, at + 1..chunk.len()));
    let plain_start = name.trim_end_matches(is_plain).len();
    let first_label = domain.split(['.', '@']).next().unwrap_or_default();
    if plain_start < at && !first_label.contains(is_unspaced) {
        return;
    }
    let letters = slice(name, 0..plain_start).char_indices().rev().take_while(|(_, c)| !c.is_ascii());
    let starts = letters.map(|(start, _)| start).take(MAX_NAME_CHARS).chain([plain_start]);
    let tail = slice(domain, first_label.len()..domain.len());
    let plain_end = chunk.len() - tail.trim_start_matches(is_plain).len();
    let more = if slice(chunk, 0..plain_end).ends_with('.') { MAX_DOMAIN_CHARS } else { 0 };
    let letters = slice(chunk, plain_end..chunk.len()).char_indices().take(more);
    let ends = letters.map(|(offset, c)| plain_end + offset + c.len_utf8()).chain([plain_end]);
    for start in starts.filter(|start| *start < at) {
        for end in ends.clone() {
            visit(slice(chunk, start..end));
        }
    }
}
