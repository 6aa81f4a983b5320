//! A quick pass over a file before it is parsed, which knows only strings, comments and brackets.

use crate::lang::limits::MAX_NESTING;
use crate::lang::report::Report;
use crate::lang::{Diagnostic, Span};

/// Characters with which a comment can seem to end early, or to stand elsewhere than it does.
fn deceives(character: char) -> bool {
    matches!(character, '\u{b}' | '\u{c}' | '\u{1b}' | '\u{85}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The offset of each word that is first on its line, outside strings: the places where parsing can resume.
/// `None` if brackets nest too deeply to parse.
pub(super) fn line_openers(file: usize, text: &str, report: &mut Report) -> Option<Vec<usize>> {
    let mut openers = Vec::new();
    let (mut offset, mut depth, mut first) = (0, 0_usize, true);
    while let Some(&byte) = text.as_bytes().get(offset) {
        let rest = || text.get(offset..).unwrap_or_default();
        let mut length = 1;
        match byte {
            b'"' => length = string_length(rest()),
            b'#' => {
                let comment = rest().lines().next().unwrap_or_default();
                length = comment.len();
                if let Some((at, found)) = comment.match_indices(deceives).next() {
                    let span = Span { file, start: offset + at, end: offset + at + found.len() };
                    let message = "this comment holds a character that changes how the line is shown";
                    report.add(Diagnostic::error("syntax", span, message).hint("remove it"));
                }
            }
            b'(' | b'[' | b'{' if depth == MAX_NESTING => {
                report.skip(text);
                return report.fail(too_deep(Span { file, start: offset, end: offset + 1 }));
            }
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ if first && byte.is_ascii_alphabetic() => openers.push(offset),
            _ => {}
        }
        first = byte == b'\n' || (first && matches!(byte, b' ' | b'\t'));
        offset += length;
    }
    Some(openers)
}

pub(in crate::lang) fn too_deep(span: Span) -> Diagnostic {
    Diagnostic::error("limit", span, format!("this is nested more than {MAX_NESTING} levels deep"))
        .hint("look for a bracket that is never closed, or write it more flatly")
}

/// The length of the string that `text` starts with; if it is not closed, of as much as it could cover.
fn string_length(text: &str) -> usize {
    if let Some(inside) = text.strip_prefix("\"\"\"") {
        return inside.find("\"\"\"").map_or(text.len(), |end| end + 6);
    }
    let mut escaped = false;
    for (index, byte) in text.bytes().enumerate().skip(1) {
        match byte {
            b'\n' => return index,
            b'"' if !escaped => return index + 1,
            _ => escaped = byte == b'\\' && !escaped,
        }
    }
    text.len()
}

pub fn is_letter(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// The word that `text` starts with, which may be empty.
pub fn first_word(text: &str) -> &str {
    text.split(|character| !is_letter(character)).next().unwrap_or_default()
}
