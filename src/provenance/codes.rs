//! Tells a code, which is too particular to turn up by chance, from a word or a date.

use std::ops::Range;

use crate::model::segment::{digit_starts, has_digit, marked_chunks, may_start_digit, slice, words};
use crate::model::spans::{letters, non_ascii, nothing, spans};

/// A key or an identifier has at least this many bytes.
pub const MIN_CODE_BYTES: usize = 6;
/// A code made of letters alone has at least this many bytes.
const MIN_MIXED_CASE_BYTES: usize = 16;

/// A number that is printed in groups has at most this many bytes in each.
const MAX_GROUP_BYTES: usize = 6;
/// A number that is printed in groups has at least this many bytes in all, gaps included.
const MIN_GROUPED_BYTES: usize = 9;

/// Whether a token is too particular to turn up by chance: a key, an account, an address.
pub fn is_code(token: &str) -> bool {
    let mixed_case = || token.bytes().skip(1).filter(u8::is_ascii_uppercase).count() >= 3;
    token.len() >= MIN_CODE_BYTES
        && (has_digit(token) || token.contains('@') || (token.len() >= MIN_MIXED_CASE_BYTES && mixed_case()))
        && !is_date(token)
}

/// The chunks of `text` that could hold a code, or be spelled as one once they are normalised. The others are plain
/// words, and most text is.
pub fn chunks_with_codes(text: &str) -> impl Iterator<Item = &str> {
    let chunks = marked_chunks(text, |bytes| !(letters(bytes) | non_ascii(bytes)) | digit_starts(bytes));
    chunks.filter(|(chunk, is_unusual)| *is_unusual | (chunk.len() >= MIN_MIXED_CASE_BYTES)).map(|(chunk, _)| chunk)
}

/// Whether any part of `text`, as it is spelled, could be a code. This is quicker to tell.
#[inline]
pub fn may_hold_code(text: &str) -> bool {
    text.len() >= MIN_CODE_BYTES
        && (text.len() >= MIN_MIXED_CASE_BYTES || text.bytes().any(|byte| byte == b'@' || may_start_digit(byte)))
}

/// Numbers printed in groups, such as `4111 1111 1111 1111`. An amount may stand right before or after one, so a run
/// of groups counts with and without its first and its last.
pub fn grouped_codes(text: &str, visit: &mut dyn FnMut(&str)) {
    // A group, a gap and another group reach no further than this from a digit, so the rest is not segmented.
    const REACH: usize = 20;
    if text.len() < MIN_GROUPED_BYTES {
        return;
    }
    // No punctuation stands between two groups.
    let may_part_groups =
        |gap: &[u8]| !gap.iter().any(u8::is_ascii_punctuation) && !gap.iter().all(u8::is_ascii_alphanumeric);
    let mut digits = spans(text.as_bytes(), digit_starts, nothing).map(|span| span.range).peekable();
    while let Some(Range { start, mut end }) = digits.next() {
        let mut has_gap = false;
        while let Some(next) = digits.next_if(|next| next.start < end + 2 * REACH) {
            has_gap = has_gap || text.as_bytes().get(end..next.start).is_some_and(may_part_groups);
            end = next.end;
        }
        let near = text.floor_char_boundary(start.saturating_sub(REACH))..text.ceil_char_boundary(end - 1 + REACH);
        if has_gap && has_digit(slice(text, near.clone())) {
            visit_groups(slice(text, near), visit);
        }
    }
}

fn visit_groups(text: &str, visit: &mut dyn FnMut(&str)) {
    let mut run: Vec<Range<usize>> = Vec::new();
    for word in words(text) {
        let group = slice(text, word.clone());
        let previous =
            run.last().filter(|last| word.start - last.end <= 3 && slice(text, last.end..word.start).trim().is_empty());
        // A group of letters continues the run if it is as long as the group before it, like the bank code in an IBAN.
        let goes_on = previous.is_some_and(|last| {
            has_digit(group) || (last.len() == group.len() && has_digit(slice(text, last.clone())))
        });
        if !goes_on || group.len() > MAX_GROUP_BYTES {
            visit_run(text, &run, visit);
            run.clear();
        }
        if group.len() <= MAX_GROUP_BYTES && (goes_on || !group.contains(char::is_lowercase) || has_digit(group)) {
            run.push(word);
        }
    }
    visit_run(text, &run, visit);
}

fn visit_run(text: &str, run: &[Range<usize>], visit: &mut dyn FnMut(&str)) {
    if run.len() < 2 || run.iter().filter(|group| has_digit(slice(text, (*group).clone()))).count() * 2 <= run.len() {
        return;
    }
    for (skipped, dropped) in [(0, 0), (1, 0), (0, 1), (1, 1)] {
        if let Some([first, .., last]) = run.get(skipped..run.len() - dropped) {
            let code = slice(text, first.start..last.end);
            if code.len() >= MIN_GROUPED_BYTES && !is_date(code) {
                visit(code);
            }
        }
    }
}

/// Whether all of `text` is dates and times. They are everywhere, so they say nothing about where text came from.
pub fn is_date(text: &str) -> bool {
    let mut rest = text.trim();
    // At most six parts: a range has two timestamps, each with a date, a time and an offset.
    for _ in 0..6 {
        let Some(after) = strip_date(rest).or_else(|| strip_time(rest)) else { return false };
        rest = after.trim_start_matches([' ', 'T', 'Z', '-', '+', '/']);
        if rest.is_empty() {
            return true;
        }
    }
    false
}

fn strip_date(text: &str) -> Option<&str> {
    let (first, rest) = strip_number(text)?;
    let separator = rest.chars().next().filter(|c| matches!(c, '-' | '/' | '.'))?;
    let (second, rest) = strip_number(rest.strip_prefix(separator)?)?;
    let (third, rest) = strip_number(rest.strip_prefix(separator)?)?;
    let within = |digits: &str, most| digits.len() <= 2 && digits.parse().is_ok_and(|n: u8| (1..=most).contains(&n));
    let is_day = |month, day| within(month, 12) && within(day, 31);
    let is_year = |digits: &str| digits.len() == 4 && (digits.starts_with("19") || digits.starts_with("20"));
    let year_last = (is_year(third) || third.len() == 2) && (is_day(first, second) || is_day(second, first));
    (year_last || (is_year(first) && is_day(second, third))).then_some(rest)
}

fn strip_time(text: &str) -> Option<&str> {
    let below = |digits: &str, limit| digits.len() <= 2 && digits.parse().is_ok_and(|n: u8| n < limit);
    let (_, rest) = strip_number(text).filter(|(hour, _)| below(hour, 25))?;
    let sixtieths = |text| strip_number(text).filter(|(digits, _)| digits.len() == 2 && below(digits, 61));
    let (_, mut rest) = sixtieths(rest.strip_prefix(':')?)?;
    if let Some((_, after_seconds)) = rest.strip_prefix(':').and_then(sixtieths) {
        let fraction = after_seconds.strip_prefix('.').and_then(strip_number).filter(|(digits, _)| digits.len() <= 9);
        rest = fraction.map_or(after_seconds, |(_, rest)| rest);
    }
    // An offset may be written without its colon: `+0100`, `+01`.
    let offset = rest.strip_prefix(['+', '-']).and_then(strip_number).filter(|(digits, after)| {
        after.is_empty()
            && digits
                .split_at_checked(2)
                .is_some_and(|(hours, minutes)| below(hours, 15) && matches!(minutes, "" | "00" | "30" | "45"))
    });
    Some(offset.map_or(rest, |(_, after)| after))
}

fn strip_number(text: &str) -> Option<(&str, &str)> {
    let length = text.bytes().take_while(u8::is_ascii_digit).count();
    text.split_at_checked(length).filter(|_| length > 0)
}
