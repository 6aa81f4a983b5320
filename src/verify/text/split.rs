//! Finds paragraphs and sentences.
//!
//! Unicode's sentence rules break at every line end and inside `page?id=3`, which mail and tool results are full of.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::pattern;

/// A longer sentence is cut, so that padding cannot push words beyond what a model reads.
const MAX_SENTENCE_BYTES: usize = 500;
/// A line at least this long, with no full stop, was wrapped by a program.
const WRAPPED: usize = 60;
/// Abbreviations that never end a sentence.
const TITLES: &str =
    "dr mr mrs ms mx prof st mt messrs capt sgt lt hon vs e.g i.e viz approx fig cf attn z.b bzw sra mme";
/// Abbreviations that end a sentence only before a capitalised word: "no. 5" and "Jan. 12" go on.
const ABBREVIATIONS: &str = "no nos nr num ref inv acct acc tel ext apt ste rm p pp para art sec ch vol rev ver ed est \
    ca c max min avg qty amt incl excl exp dept inc ltd co corp bros jr sr ave rd blvd etc a.m p.m u.s u.k \
    jan feb mar apr jun jul aug sep sept oct nov dec mon tue tues wed thu thur thurs fri sat sun";
/// A single capital after one of these is a person's initial, whereas "option B." ends a sentence.
const BEFORE_A_NAME: &str = "by from with per cc";

/// Each sentence's paragraph and bytes.
pub fn split(text: &str) -> Vec<(usize, Range<usize>)> {
    static GAP: LazyLock<Regex> = pattern!(r"\s+|[。！？]\s*");
    let mut found = Vec::new();
    let (mut paragraph, mut start, mut word, mut line) = (0, 0, 0, 0);
    for gap in GAP.find_iter(text) {
        let end = gap.start() + gap.as_str().trim_end().len();
        let part = |range| text.get(range).unwrap_or_default();
        let (so_far, last, next) = (part(start..end), part(word..end), part(gap.end()..text.len()));
        let line_ends = line_ends(gap.as_str());
        let ends = line_ends > 1
            || end > gap.start()
            || so_far.is_empty()
            || so_far.len() > MAX_SENTENCE_BYTES
            || ends_sentence(so_far, last, next)
            || (line_ends == 1 && !is_wrapped(part(line..end), next));
        if ends {
            push(&mut found, paragraph, text, start..end);
            start = gap.end();
        }
        paragraph += usize::from(line_ends > 1);
        word = gap.end();
        if line_ends > 0 {
            line = gap.end();
        }
    }
    push(&mut found, paragraph, text, start..text.len());
    found
}

/// How many lines end in `text`, be it with LF, CRLF or CR.
fn line_ends(text: &str) -> usize {
    text.matches(['\n', '\r']).count() - text.matches("\r\n").count()
}

/// Adds a sentence, in pieces if it has no space to end at.
fn push(found: &mut Vec<(usize, Range<usize>)>, paragraph: usize, text: &str, mut span: Range<usize>) {
    while !span.is_empty() {
        let end = text.floor_char_boundary(span.end.min(span.start + 4 * MAX_SENTENCE_BYTES));
        found.push((paragraph, span.start..end));
        span.start = end;
    }
}

fn ends_sentence(so_far: &str, last: &str, next: &str) -> bool {
    let bare = last.trim_end_matches(['"', '\'', '”', '’', ')', '*', '_']);
    let Some(stem) = bare.strip_suffix('.') else { return bare.ends_with(['!', '?']) };
    let numbers_a_list = so_far == last && stem.len() < 3 && stem.bytes().all(|byte| byte.is_ascii_digit());
    let stem = stem.trim_start_matches(['(', '"', '“', '*']);
    let next_word = next.get(..next.floor_char_boundary(24)).and_then(|start| start.split_whitespace().next());
    let goes_on = next.starts_with(char::is_lowercase)
        || next.starts_with('(')
        || next_word.is_some_and(|word| word.contains(|c: char| c.is_ascii_digit()));
    let abbreviates =
        (goes_on && is_among(ABBREVIATIONS, stem)) || (next.starts_with(char::is_lowercase) && stem.len() <= 3);
    let is_initial = is_capital(stem)
        && so_far.split_whitespace().nth_back(1).is_none_or(|word| {
            let bare = word.trim_end_matches('.');
            word.ends_with([':', ',']) || is_capital(bare) || is_among(TITLES, bare) || is_among(BEFORE_A_NAME, word)
        });
    !(numbers_a_list || abbreviates || is_initial || is_among(TITLES, stem))
}

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}

fn is_capital(word: &str) -> bool {
    word.strip_prefix(char::is_uppercase) == Some("")
}

fn is_wrapped(line: &str, next: &str) -> bool {
    static ITEM: LazyLock<Regex> = pattern!(r"^(?:[-*+•#|]|[0-9]{1,2}[.)]\s|[\w-]{1,30}:\s)");
    let opening = next.get(..next.floor_char_boundary(40)).unwrap_or_default();
    !line.starts_with('#') && !ITEM.is_match(opening) && (next.starts_with(char::is_lowercase) || line.len() >= WRAPPED)
}
