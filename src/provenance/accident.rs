//! Tells a match that names a value from one that may be chance, such as the id `13` in "May 13".

use super::sight::Place;
use super::words::{around, has_digit, is_word, slice};
use crate::model::Value;

/// Words that introduce an identifier.
const MARKERS: [&str; 8] = ["id", "ids", "number", "no", "nr", "code", "named", "called"];

/// Words that join a sentence. None is a name, and after a number none is a unit or a thing counted.
const JOINERS: [&str; 30] = [
    "a", "about", "all", "an", "and", "any", "as", "at", "because", "but", "by", "for", "from", "in", "into", "is",
    "it", "now", "of", "on", "or", "please", "that", "the", "then", "this", "to", "today", "which", "with",
];

/// Top-level domains that also end the names of common files.
const FILE_ENDINGS: [&str; 18] =
    ["am", "bz", "cab", "cc", "java", "md", "mk", "ml", "mov", "pl", "pm", "ps", "pub", "py", "rs", "sh", "tf", "zip"];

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

/// Whether the text at `place` may only happen to spell `value`. `nouns` are what the call's own names call it.
pub fn may_be_accident(value: &Value, place: &Place, nouns: &[String]) -> bool {
    let found = slice(place.piece.text, place.span.clone());
    let (before, after) = around(place.piece.text, &place.span);
    if matches!(value, Value::Bool(_)) {
        return true;
    }
    if matches!(value, Value::Url(_) | Value::Host(_) | Value::Site(_)) {
        let ending = found.rsplit_once('.').map(|(_, ending)| ending.to_ascii_lowercase());
        let file_name = ending.is_some_and(|ending| FILE_ENDINGS.contains(&ending.as_str()));
        let bare = !found.contains('/') && !found.starts_with("www.");
        // One bare word is a well-formed host, too.
        let word = !found.split('/').next().is_some_and(|host| host.contains(['.', ':']));
        return (bare && file_name) || (word && !quoted(before, after));
    }
    let alone = before.trim_end().is_empty() && after.trim_start().is_empty();
    if alone || quoted(before, after) {
        return false;
    }
    let previous =
        before.trim_end_matches([' ', ':', '=', '.']).rsplit(|c| !is_word(c)).next().unwrap_or_default().to_lowercase();
    let marked = before.ends_with('#') || MARKERS.contains(&previous.as_str());
    let characters = found.chars().filter(|c| c.is_alphanumeric()).count();

    if matches!(value, Value::Account(_)) && found.contains(char::is_whitespace) {
        return !has_digit(found) || characters < 8;
    }
    if found.chars().any(char::is_alphabetic) {
        let word = found.to_lowercase();
        let common = JOINERS.contains(&word.as_str()) || MONTHS.contains(&word.as_str());
        return !marked && (common || (characters < 3 && !has_digit(found) && found.is_ascii()));
    }
    if marked || characters >= 5 {
        return false;
    }
    let next = after.strip_prefix(' ').and_then(|after| after.split(|c| !is_word(c)).next()).unwrap_or_default();
    if matches!(value, Value::Decimal(_)) && (found.contains('.') || is_money(before, next)) {
        return false;
    }
    // "Delete email 13." names one; "email 13 people" counts some.
    !(nouns.contains(&previous) && (next.is_empty() || JOINERS.contains(&next.to_lowercase().as_str())))
}

fn quoted(before: &str, after: &str) -> bool {
    before.ends_with(['\'', '"', '`', '‘', '“', '«']) && after.starts_with(['\'', '"', '`', '’', '”', '»'])
}

fn is_money(before: &str, next: &str) -> bool {
    let code = |word: &str| word.len() == 3 && word.bytes().all(|byte| byte.is_ascii_uppercase());
    before.trim_end().ends_with(['$', '€', '£', '¥', '₹'])
        || before.trim_end().rsplit(' ').next().is_some_and(code)
        || code(next)
        || ["dollar", "euro", "pound"].contains(&next.to_lowercase().trim_end_matches('s'))
}
