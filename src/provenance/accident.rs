//! Tells a match that names a value from one that may be chance, such as the id `13` in "May 13".

use super::bounds::is_quoted;
use super::sight::Place;
use super::words::{around, has_digit, is_word, slice};
use crate::value::{FILE_ENDINGS, Value};

/// Words that introduce an identifier.
const MARKERS: [&str; 7] = ["id", "ids", "number", "nr", "code", "named", "called"];

/// Words that join a sentence. None is a name, and after a number none is a unit or a thing counted.
const JOINERS: [&str; 29] = [
    "a", "about", "all", "an", "and", "any", "as", "at", "because", "but", "by", "for", "from", "in", "into", "is",
    "it", "now", "on", "or", "please", "that", "the", "then", "this", "to", "today", "which", "with",
];

/// Longer top-level domains that make a bare name a site. Most of the others are words too: `user.email`, `app.run`.
const SITE_ENDINGS: [&str; 12] =
    ["app", "biz", "com", "dev", "edu", "example", "gov", "info", "int", "mil", "net", "org"];

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Whether the text at `place` may only happen to spell `value`. `nouns` are what the call's own names call it, and
/// `is_field` says that the text is a result's field, not something that a person said.
pub fn may_be_accident(value: &Value, place: &Place, nouns: &[String], is_field: bool) -> bool {
    let found = slice(place.piece.text, place.span.clone());
    let (before, after) = around(place.piece.text, &place.span);
    let characters = found.chars().filter(|c| c.is_alphanumeric()).count();
    let alone = is_field && place.piece.text.trim().len() == found.len();
    match value {
        Value::Bool(_) => true,
        Value::Url(_) | Value::Host(_) | Value::Site(_) => {
            !alone && !is_plainly_a_link(found, is_quoted(before, after))
        }
        _ if alone || is_quoted(before, after) => false,
        Value::Account(_) if found.contains(char::is_whitespace) => !has_digit(found) || characters < 8,
        _ if found.chars().any(char::is_alphabetic) => {
            let word = found.to_lowercase();
            let common = word == "of" || JOINERS.contains(&word.as_str()) || MONTHS.contains(&word.as_str());
            !is_marked(before) && (common || (characters < 3 && !has_digit(found) && found.is_ascii()))
        }
        _ if characters >= 5 => false,
        Value::Decimal(_) if found.contains('.') || is_money(before, next_word(after)) => false,
        _ => !is_introduced(before, after, nouns),
    }
}

/// A file name, a setting and a sentence with a missing space are all well-formed hosts too.
fn is_plainly_a_link(found: &str, quoted: bool) -> bool {
    let host = found.split(['/', '#', '?']).next().unwrap_or_default();
    let Some((name, ending)) = host.rsplit_once('.') else { return host.contains(':') || quoted };
    let country = ending.len() == 2 && !ending.contains(char::is_uppercase) && !FILE_ENDINGS.contains(&ending);
    let known =
        SITE_ENDINGS.iter().any(|known| known.eq_ignore_ascii_case(ending)) || has_digit(ending) || !ending.is_ascii();
    country
        || known
        || name.starts_with("www.")
        || found.contains('/')
        || (name.contains('.') && !FILE_ENDINGS.contains(&ending))
}

/// "Delete email 13." and "delete emails 13, 14 and 15" name some; "email 13 people" and "delete 3 of them" count.
fn is_introduced(before: &str, after: &str, nouns: &[String]) -> bool {
    let mut start = before;
    for _ in 0..16 {
        let listed = [", and ", " and ", " or ", ", "].iter().find_map(|joint| start.strip_suffix(joint));
        let Some(earlier) = listed.filter(|earlier| earlier.ends_with(|c: char| c.is_ascii_digit())) else { break };
        start = earlier.trim_end_matches(|c: char| c.is_ascii_digit());
    }
    let (noun, next) = (previous_word(start).to_lowercase(), next_word(after).to_lowercase());
    let named = start.ends_with(' ')
        && nouns.iter().any(|known| noun.strip_prefix(known).is_some_and(|rest| matches!(rest, "" | "s")));
    is_marked(before) || ((named || is_marked(start)) && (next.is_empty() || JOINERS.contains(&next.as_str())))
}

fn is_marked(before: &str) -> bool {
    let word = previous_word(before);
    before.ends_with('#')
        || before.trim_end().ends_with("No.")
        || MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(word))
}

fn previous_word(before: &str) -> &str {
    before.trim_end_matches([' ', ':', '=']).rsplit(|c| !is_word(c)).next().unwrap_or_default()
}

fn next_word(after: &str) -> &str {
    after.strip_prefix(' ').and_then(|after| after.split(|c| !is_word(c)).next()).unwrap_or_default()
}

fn is_money(before: &str, next: &str) -> bool {
    let code = |word: &str| word.len() == 3 && word.bytes().all(|byte| byte.is_ascii_uppercase());
    before.trim_end().ends_with(['$', '€', '£', '¥', '₹'])
        || code(previous_word(before))
        || code(next)
        || ["dollar", "euro", "pound"].contains(&next.to_lowercase().trim_end_matches('s'))
}
