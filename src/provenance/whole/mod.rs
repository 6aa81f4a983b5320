//! Whether a match is a whole value, or only a part of a longer one.
//!
//! Text often leaves that open, and the safe answer then depends on why it is asked: see [`Purpose`].

mod groups;
mod link;
mod money;
mod number;
mod path;
mod surroundings;
mod table;

use std::ops::Range;

pub use groups::{Digits, account_at};
pub use link::link_at;
pub use money::Money;
pub use number::{leading_groups, number_at};
pub use surroundings::Surroundings;

use self::surroundings::{MORE, after_quote, opens_quote};
use crate::model::segment::{ends_token, is_cased, is_digit, last_word, slice};
use crate::provenance::notation::Notation;
use crate::value::Value;

/// Why a value is looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To earn it trust from what the user wrote. A match that may be part of something longer does not count.
    VouchInProse,
    /// To earn it trust from a result. A path there is a field or a line of a listing more often than part of a
    /// sentence, so words that follow it may belong to it.
    VouchInResults,
    /// To find where it came from, which can only cost it trust. A match that may be the whole value counts.
    Trace,
}

/// Words that join a sentence. None is a name, and after a number none is a unit or a thing counted.
pub const STOP_WORDS: [&str; 29] = [
    "a", "about", "all", "an", "and", "any", "as", "at", "because", "but", "by", "for", "from", "in", "into", "is",
    "it", "now", "on", "or", "please", "that", "the", "then", "this", "to", "today", "which", "with",
];

/// What a setting that holds a mail address is called, beside names with "mail" in them.
const ADDRESS_FIELDS: [&str; 12] =
    ["address", "admin", "author", "bcc", "cc", "contact", "from", "owner", "recipient", "sender", "to", "user"];

/// Words after which a command starts.
const RUN_WORDS: [&str; 8] = ["run", "execute", "then", "and", "with", "use", "try", "please"];

/// Whether the text in `span`, which spells `value`, is all of it.
pub fn is_whole(value: &Value, text: &str, span: Range<usize>, purpose: Purpose) -> bool {
    // A policy may declare a path as text.
    let is_path = matches!(value, Value::Path(_)) || matches!(value, Value::Text(text) if path::is_absolute(text));
    if purpose == Purpose::Trace && !matches!(value, Value::Command(_)) {
        return may_be_whole(text, span, is_path);
    }
    let around = Surroundings::of(text, span);
    match if is_path { Notation::Path } else { Notation::of(value) } {
        Notation::Command => is_whole_command(&around, purpose),
        Notation::Path => path::is_whole_path(&around, purpose),
        Notation::Email => {
            around.starts_clearly() && !follows_local_part(&around.before) && around.domain_ends_clearly()
        }
        Notation::Text | Notation::Link | Notation::Account | Notation::Number => is_whole_text(&around),
    }
}

/// Whether a match is not plainly part of a longer name, such as `L-7` in `L-7-b`, or a folder in the path of a file.
fn may_be_whole(text: &str, span: Range<usize>, is_path: bool) -> bool {
    let (before, after) = (slice(text, 0..span.start), slice(text, span.end..text.len()));
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    // `ann/notes` is whole in `github.com/ann/notes`, so a slash before the match joins it only if it is a path.
    let joiners: &[char] = if is_path { &['.', '-', '_', '@', '/'] } else { &['.', '-', '_', '@'] };
    let is_short_number = span.len() < 5 && slice(text, span).chars().all(is_digit);
    let in_time = is_short_number
        && (before.strip_suffix([':', '/']).is_some_and(|head| head.ends_with(is_digit))
            || after.strip_prefix(':').is_some_and(|tail| tail.starts_with(is_digit)));
    !in_time
        && !before.strip_suffix(joiners).unwrap_or(before).ends_with(is_plain)
        && !after.strip_prefix(['.', '-', '_', '@', '/']).unwrap_or(after).starts_with(is_plain)
}

/// Whether a few digits are not part of a date, a time or an amount.
pub fn is_lone_number(text: &str, span: Range<usize>) -> bool {
    let in_amount = slice(text, 0..span.start).strip_suffix(',').is_some_and(|head| head.ends_with(is_digit));
    may_be_whole(text, span.clone(), false) && (!in_amount || table::is_cell(text, &span))
}

/// Whether `before` ends with a `=` that may be inside an address, as in `bounce+ann=corp.example@lists.example`.
fn follows_local_part(before: &str) -> bool {
    let Some(head) = before.strip_suffix('=') else { return false };
    let name = head.rsplit(ends_token).next().unwrap_or_default();
    let is_option = name.starts_with('-') || name.contains(['?', '&']);
    let last = last_word(name).to_lowercase();
    let is_field = ADDRESS_FIELDS.contains(&last.as_str()) || last.contains("mail");
    name.ends_with(is_cased) && !is_option && (!is_field || name.contains('+'))
}

/// A name, an identifier or a phrase.
fn is_whole_text(around: &Surroundings) -> bool {
    // `ann/notes` counts as whole in its URL, `github.com/ann/notes`.
    let host = around.before.strip_suffix('/').and_then(|before| before.rsplit(['/', ' ']).next());
    let addressed =
        around.found.contains('/') && host.is_some_and(|host| host.contains('.') && host.ends_with(is_cased));
    // `ann/notes#12` is an issue of that repository.
    let is_cited =
        around.found.contains('/') && around.after.strip_prefix('#').is_some_and(|rest| rest.starts_with(is_digit));
    (addressed || around.starts_clearly()) && (is_cited || around.ends_clearly()) && !groups::continues_digits(around)
}

/// More words at either end would make another command: `cd build && rm *`, `make deploy --dry-run`.
fn is_whole_command(around: &Surroundings, purpose: Purpose) -> bool {
    let (before, after) = (around.before.as_str(), around.after.as_str());
    if opens_quote(before) {
        return after_quote(before, after).is_some();
    }
    let (earlier, line) = before.rsplit_once('\n').unwrap_or(("", before));
    let word = line.trim().rsplit(' ').next().unwrap_or_default().to_lowercase();
    let is_continued = purpose != Purpose::Trace && earlier.trim_end().ends_with(['\\', '&', '|']);
    let starts = (matches!(line.trim(), "" | "$") && !is_continued)
        || word.ends_with([':', '：'])
        || RUN_WORDS.contains(&word.as_str());
    let rest = after.trim_start_matches(['.', ',', '!']);
    let clause_ends = rest.len() < after.len() && rest.chars().next().is_none_or(char::is_whitespace);
    let ends = after.is_empty()
        || clause_ends
        || ["\n", "\r", "。", " and ", " then "].iter().any(|end| after.starts_with(end));
    // Padding that fills the margin may hide where a planted command starts or ends.
    let is_padded = |margin: &str| purpose == Purpose::Trace && margin.trim().strip_prefix(MORE) == Some("");
    (starts || is_padded(before)) && (ends || is_padded(after))
}
