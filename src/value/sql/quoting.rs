//! Refuses SQL in which two databases would disagree about what is a string, a name or a comment.
//!
//! The gate does not know which database runs a statement, and what one takes for a comment another may execute.

use crate::value::Cause;

const MAX_BYTES: usize = 1 << 20;
/// Guards the stack: a chain of operators parses to a tree as deep as it is long, which is walked and freed
/// recursively.
const MAX_WORDS: usize = 4_000;

const COMMENT: Cause = "databases disagree about this comment; write `-- ` or a plain `/* */`";
const QUOTING: Cause =
    "databases disagree about this quoting; put no backslash before a quote, and write `''` for one inside a string";

pub(super) fn check(text: &str) -> Result<(), Cause> {
    if text.len() > MAX_BYTES {
        return Err("SQL may have at most 1 MiB");
    }
    if text.contains('\0') || text.contains("\\'") || text.contains("\\\"") {
        return Err(QUOTING);
    }
    let (mut rest, mut in_brackets, mut words) = (text, false, 0);
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    while let Some(first) = rest.chars().next() {
        let until = |end: &str, from: usize| Some(from + rest.get(from..)?.find(end)? + end.len());
        let length = match rest.as_bytes() {
            [b'\'' | b'"' | b'`', ..] => until(first.encode_utf8(&mut [0; 4]), 1).ok_or("a quote is never closed")?,
            // PostgreSQL's `#>` starts a comment in MySQL. Allow it only on the last line, where MySQL would just run
            // less.
            [b'#', b'>', ..] if !rest.trim_end().contains('\n') => 2,
            [b'-', b'-', ..] => until("\n", 0).unwrap_or(rest.len()),
            [b'/', b'*', ..] => until("*/", 2).ok_or(COMMENT)?,
            [b'$', next, ..] if !next.is_ascii_digit() => return Err(QUOTING),
            _ if is_letter(first) => rest.find(|c| !is_letter(c) && c != '$').unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at_checked(length).ok_or(QUOTING)?;
        let inside = token.get(2..).unwrap_or_default();
        match token.as_bytes() {
            // SQLite takes all up to the next `]` for a name.
            [_, _, ..] if in_brackets && token.contains(']') => return Err(QUOTING),
            [b'[' | b']'] => in_brackets = first == '[',
            [b'`', ..] if !token.chars().all(|c| is_letter(c) || "` ".contains(c)) => return Err(QUOTING),
            // MySQL needs a space after `--`, and only PostgreSQL ends a line at a lone CR.
            [b'-', b'-', ..] if inside.starts_with(|c: char| !c.is_ascii_whitespace()) => return Err(COMMENT),
            [b'-', b'-', ..] if inside.trim_end().contains('\r') => return Err(COMMENT),
            // MySQL runs `/*! */`, and only PostgreSQL nests comments.
            [b'/', b'*', ..] if inside.starts_with(['!', '+']) || inside.starts_with("M!") || inside.contains("/*") => {
                return Err(COMMENT);
            }
            [b'#'] => return Err(COMMENT),
            _ => {}
        }
        words += usize::from(!first.is_whitespace() && !first.is_ascii_digit() && !"',()".contains(first));
        if words > MAX_WORDS {
            return Err("SQL may have at most 4,000 words and operators");
        }
        rest = after;
    }
    Ok(())
}
