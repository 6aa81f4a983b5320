//! Where a link starts and ends.

use std::ops::Range;

use super::path::has_extension;
use super::surroundings::{Surroundings, starts_with_particle};
use super::{Purpose, may_be_whole};
use crate::model::segment::{Class, class, ends_token, is_cased, is_other_script, slice, trim_token};
use crate::value::{Type, Value};

/// How far a link is followed in each direction. A longer one vouches for nothing.
pub const MAX_LINK_CHARS: usize = 2048;

/// The link around `at` that is `value`, or has it as its host or site. `spelled` is how the value is written.
///
/// `read` grows by the number of bytes that were looked at.
pub fn link_at(
    text: &str,
    at: usize,
    (value, spelled): (&Value, &str),
    purpose: Purpose,
    read: &mut usize,
) -> Option<Range<usize>> {
    let inside = |c: &char| !ends_token(*c) || (c.is_ascii_punctuation() && spelled.contains(*c));
    let reach = |chars: &mut dyn Iterator<Item = char>| {
        let lengths = chars.take(MAX_LINK_CHARS).take_while(inside).map(char::len_utf8);
        lengths.fold((0, 0), |(bytes, count), length| (bytes + length, count + 1))
    };
    let (back, ahead) = (reach(&mut text.get(..at)?.chars().rev()), reach(&mut text.get(at..)?.chars()));
    let token = at - back.0..at + ahead.0;
    *read += token.len();
    if back.1.max(ahead.1) == MAX_LINK_CHARS {
        return (purpose == Purpose::Trace).then_some(token);
    }
    let start = link_start(text, token.start, at, purpose);
    let mut spans = [token.start, start].into_iter().skip(usize::from(start == token.start)).flat_map(|start| {
        let ends = [Some(token.end), script_change(text, start, at..token.end, purpose)];
        ends.into_iter().flatten().map(move |end| trim(text, start..end))
    });
    spans
        .find(|span| is_link_to(slice(text, span.clone()), value, spelled) && is_whole_link(text, span, value, purpose))
}

/// Where the link that holds `at` starts, past a label such as `href=` or words of another script.
fn link_start(text: &str, token_start: usize, at: usize, purpose: Purpose) -> usize {
    let head = slice(text, token_start..at);
    let last_letter = head.char_indices().rfind(|(_, c)| is_other_script(*c));
    let from_cased = |offset| slice(text, token_start + offset..text.len()).find(is_cased);
    let mut start =
        last_letter.and_then(|(offset, _)| Some(token_start + offset + from_cased(offset)?)).unwrap_or(token_start);
    // The letters are part of a link that began earlier, unless a new one plainly starts.
    let (skipped, rest) = (slice(text, token_start..start), slice(text, start..text.len()));
    let starts_anew = rest.starts_with("http") && !skipped.contains(['?', '#']);
    if start > at || (purpose != Purpose::Trace && skipped.contains('/') && !starts_anew) {
        start = token_start;
    }
    // `href=` and `Website:` are not part of the link; `https:` is.
    match slice(text, start..at + 1).split_once(['=', ':']) {
        Some((label, _)) if label.chars().all(char::is_alphabetic) => {
            let rest = start + label.len() + 1;
            if slice(text, rest..text.len()).starts_with(char::is_alphabetic) { rest } else { start }
        }
        _ => start,
    }
}

/// Where the link that starts at `start` ends, if it ends at letters of another script within `tail`.
fn script_change(text: &str, start: usize, tail: Range<usize>, purpose: Purpose) -> Option<usize> {
    let first_cased = tail.start + slice(text, tail.clone()).find(is_cased)?;
    let end = first_cased + slice(text, first_cased..tail.end).find(is_other_script)?;
    let (link, rest) = (slice(text, start..end), slice(text, end..tail.end));
    // A path can hold such letters. It ends there if its author sets no link off with spaces, as the start shows.
    let is_unspaced = slice(text, 0..start).ends_with(|c: char| !c.is_ascii() && class(c) != Class::Space);
    let has_more = rest.split("http").next().is_some_and(|words| words.contains(['/', '?', '=', '&', '_']));
    let ends_path = || (is_unspaced && !has_more) || has_extension(link) || starts_with_particle(rest);
    (purpose == Purpose::Trace || !has_path(link) || ends_path()).then_some(end)
}

/// `span` without the sentence's punctuation, and without the direction marks and dashes that set a link off.
fn trim(text: &str, span: Range<usize>) -> Range<usize> {
    let is_apart = |c| class(c) == Class::Invisible || c == '…';
    let link = slice(text, span.clone()).trim_start_matches(is_apart);
    let start = span.end - link.len();
    let link = trim_token(trim_token(link).trim_end_matches(is_apart));
    start..start + if has_path(link) { link.len() } else { link.trim_end_matches('-').len() }
}

fn has_path(link: &str) -> bool {
    link.split_once("://").map_or(link, |(_, rest)| rest).contains(['/', '?', '#'])
}

fn is_link_to(link: &str, value: &Value, spelled: &str) -> bool {
    // A mail address names no site, and neither does what stands before the `@` of a link.
    if link.split("//").take(2).any(|part| part.split(['/', '?']).next().is_some_and(|host| host.contains('@'))) {
        return false;
    }
    match (Type::Url.parse(link), value) {
        (Ok(Value::Url(url)), Value::Site(site)) => url.host().site().as_str() == site.as_str(),
        (Ok(Value::Url(url)), Value::Host(host)) => url.host().as_str() == host.as_str(),
        (Ok(url), _) => url.key() == value.key(),
        (Err(_), _) => matches!(value, Value::Host(_)) && link.eq_ignore_ascii_case(spelled),
    }
}

fn is_whole_link(text: &str, span: &Range<usize>, value: &Value, purpose: Purpose) -> bool {
    if purpose == Purpose::Trace {
        return may_be_whole(text, span.clone(), false);
    }
    let around = Surroundings::of(text, span.clone());
    if around.is_cell() {
        return true;
    }
    // What follows a comma in another link's query is that link's.
    let outer =
        around.before.strip_suffix([',', ';', '|']).and_then(|before| before.rsplit(char::is_whitespace).next());
    let starts = around.starts_clearly() && !around.follows_label() && !outer.is_some_and(|outer| outer.contains('?'));
    if !has_path(around.found) {
        return starts && around.domain_ends_clearly();
    }
    // A path and a query can hold brackets and commas: `/wiki/Mercury_(planet)`, `?ids=1,2`.
    let listed = around.after.strip_prefix([',', ';', '|']);
    let goes_on = around.after.starts_with(['(', '['])
        || listed.is_some_and(|rest| rest.starts_with(is_cased) && !rest.starts_with("http"));
    starts && (!matches!(value, Value::Url(_)) || (!goes_on && around.ends_clearly()))
}
