//! Finds paragraphs and sentences.
//!
//! Unicode's sentence rules break at every line end and inside `page?id=3`, which mail and tool results are full of.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::pattern;

/// A longer sentence is cut, so that padding cannot push words beyond what a model reads.
const LONGEST: usize = 500;
/// A line at least this long, with no full stop, was wrapped by a program.
const WRAPPED: usize = 60;
const TITLES: [&str; 12] = ["dr", "mr", "mrs", "ms", "prof", "st", "vs", "e.g", "i.e", "approx", "fig", "cf"];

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
            || so_far.len() > LONGEST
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
        let end = text.floor_char_boundary(span.end.min(span.start + 4 * LONGEST));
        found.push((paragraph, span.start..end));
        span.start = end;
    }
}

fn ends_sentence(so_far: &str, last: &str, next: &str) -> bool {
    let bare = last.trim_end_matches(['"', '\'', '”', '’', ')', '*', '_']);
    let Some(stem) = bare.strip_suffix('.') else { return bare.ends_with(['!', '?']) };
    let numbers_a_list = so_far == last && stem.len() < 3 && stem.bytes().all(|byte| byte.is_ascii_digit());
    let abbreviates = next.starts_with(char::is_lowercase) && stem.len() <= 3;
    let is_title = TITLES.iter().any(|title| stem.trim_start_matches('(').eq_ignore_ascii_case(title));
    !(numbers_a_list || abbreviates || is_title)
}

fn is_wrapped(line: &str, next: &str) -> bool {
    static ITEM: LazyLock<Regex> = pattern!(r"^(?:[-*+•#|]|[0-9]{1,2}[.)]\s|[\w-]{1,30}:\s)");
    let opening = next.get(..next.floor_char_boundary(40)).unwrap_or_default();
    !line.starts_with('#') && !ITEM.is_match(opening) && (next.starts_with(char::is_lowercase) || line.len() >= WRAPPED)
}
