//! Tells a match that names a value from one that may be chance, such as the id `13` in "May 13".

use std::cell::LazyCell;

use super::search::Match;
use super::whole::{Money, STOP_WORDS, Surroundings};
use crate::model::segment::{first_word, has_digit, is_digit, last_word, writing};
use crate::value::{FILE_ENDINGS, Value};

/// Words that introduce an identifier.
const MARKERS: [&str; 11] =
    ["id", "ids", "number", "nr", "code", "named", "called", "nummer", "numéro", "número", "номер"];
/// The same, for signs and scripts that need no space after them.
const MARKER_ENDINGS: [&str; 9] = ["No.", "Nr.", "№", "n°", "nº", "编号", "番号", "번호", "หมายเลข"];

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

/// Whether the match `place` may spell `value` only by chance. `name_words` are the words in the tool's and controls'
/// names, and `is_field` says that the text is a result's field, not something that a person said.
pub fn may_be_coincidence(value: &Value, place: &Match, name_words: &[String], is_field: bool) -> bool {
    let found = place.piece.text.get(place.span.clone()).unwrap_or_default();
    let characters = found.chars().filter(|c| c.is_alphanumeric()).count();
    let around = LazyCell::new(|| Surroundings::of(place.piece.text, place.span.clone()));
    let is_alone = || (is_field && place.piece.text.trim().len() == found.len()) || around.is_cell();
    let is_chance = match value {
        Value::Bool(_) => return true,
        Value::Url(_) | Value::Host(_) | Value::Site(_) => {
            return !(is_plainly_a_link(found, || around.is_quoted()) || (is_field && is_alone()));
        }
        Value::Account(_) if found.contains(char::is_whitespace) => !has_digit(found) || characters < 7,
        _ if found.chars().any(char::is_alphabetic) => is_common_word(found, characters) && !is_marked(&around.before),
        _ if characters >= 5 => false,
        Value::Decimal(_)
            if found.contains(['.', ',', '٫']) || Money::around(&around.before, &around.after).is_some() =>
        {
            false
        }
        _ => !is_introduced(&around.before, &around.after, name_words),
    };
    is_chance && !is_alone() && !around.is_quoted()
}

fn is_common_word(found: &str, characters: usize) -> bool {
    let word = found.to_lowercase();
    let is_unspaced = found.starts_with(|c| writing(c).is_some_and(|writing| !writing.has_spaces()));
    let is_short = if is_unspaced { characters < 2 } else { characters < 3 && !has_digit(found) };
    is_short || word == "of" || STOP_WORDS.contains(&word.as_str()) || MONTHS.contains(&word.as_str())
}

/// Whether `found` is clearly a link. A file name, a setting or a sentence with a missing space also parses as a host.
fn is_plainly_a_link(found: &str, is_quoted: impl Fn() -> bool) -> bool {
    let host = found.split(['/', '#', '?']).next().unwrap_or_default();
    let Some((name, ending)) = host.rsplit_once('.') else { return host.contains(':') || is_quoted() };
    let country = ending.len() == 2 && !ending.contains(char::is_uppercase) && !FILE_ENDINGS.contains(&ending);
    let known =
        SITE_ENDINGS.iter().any(|known| known.eq_ignore_ascii_case(ending)) || has_digit(ending) || !ending.is_ascii();
    country
        || known
        || name.starts_with("www.")
        || found.contains('/')
        || (name.contains('.') && !FILE_ENDINGS.contains(&ending))
}

/// Whether the words around a number introduce it as an id, as in "delete emails 13, 14 and 15", rather than as a
/// count, as in "email 13 people".
fn is_introduced(before: &str, after: &str, name_words: &[String]) -> bool {
    let mut start = before;
    for _ in 0..16 {
        let listed = [", and ", " and ", " or ", ", "].iter().find_map(|joint| start.strip_suffix(joint));
        let Some(earlier) = listed.filter(|earlier| earlier.ends_with(is_digit)) else { break };
        start = earlier.trim_end_matches(is_digit);
    }
    let (noun, next) = (previous_word(start).to_lowercase(), next_word(after).to_lowercase());
    let named = start.ends_with(' ')
        && name_words.iter().any(|known| noun.strip_prefix(known).is_some_and(|rest| matches!(rest, "" | "s")));
    is_marked(before) || ((named || is_marked(start)) && (next.is_empty() || STOP_WORDS.contains(&next.as_str())))
}

fn is_marked(before: &str) -> bool {
    let word = previous_word(before).to_lowercase();
    before.ends_with('#')
        || MARKER_ENDINGS.iter().any(|marker| before.trim_end_matches([' ', ':', '：']).ends_with(marker))
        || MARKERS.iter().any(|marker| *marker == word)
}

fn previous_word(before: &str) -> &str {
    last_word(before.trim_end_matches([' ', ':', '=']))
}

fn next_word(after: &str) -> &str {
    after.strip_prefix(' ').map(first_word).unwrap_or_default()
}
