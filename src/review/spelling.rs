//! Finds a value however it is spelled. This serves people who search, and earns a value no trust.

use std::borrow::Cow;
use std::ops::Range;

use rust_decimal::Decimal;

use crate::model::fold;

/// A longer value is found by its words alone.
const MAX_WHOLE: usize = 256;
/// The longest group in a code that is printed in groups, such as an account or a card number.
const MAX_GROUP: usize = 8;

/// The letters and digits of `text`, whatever their case or width.
pub fn squash(text: &str) -> String {
    fold(text).chars().filter(|c| c.is_alphanumeric()).collect()
}

/// Visits the keys by which `text` is found: its words, its grouped codes, its amounts, and all of it.
pub fn keys(text: &str, visit: &mut dyn FnMut(&str)) {
    let text = decoded(text);
    if text.len() <= MAX_WHOLE {
        visit(&squash(&text));
    }
    let mut code = String::new();
    for word in words(&text) {
        let key = fold(word);
        visit(&key);
        if word.len() <= MAX_GROUP && !word.chars().any(char::is_lowercase) && word.is_ascii() {
            code.push_str(&key);
        } else if !code.is_empty() {
            visit(&std::mem::take(&mut code));
        }
    }
    if !code.is_empty() {
        visit(&code);
    }
    let figures = text.split(|c: char| !c.is_ascii_digit() && c != '.' && c != ',');
    figures.filter(|figure| figure.contains(['.', ','])).flat_map(amounts).for_each(|amount| visit(&amount));
}

/// The ways in which `query` can match: each is a list of [`keys`] that must all be there.
pub fn readings(query: &str) -> Vec<Vec<String>> {
    let query = decoded(query);
    // A URL matches with or without its scheme.
    let bare = query.split_once("://").map_or(&*query, |(_, rest)| rest);
    let figure: String = fold(bare).chars().filter(|c| c.is_alphanumeric() || ".,".contains(*c)).collect();
    let amounts = amounts(&figure);
    let mut readings: Vec<Vec<String>> = amounts.iter().map(|amount| vec![amount.clone()]).collect();
    if amounts.is_empty() || !figure.contains(['.', ',']) {
        readings.push(vec![squash(bare)]);
        readings.push(words(bare).map(|word| fold(word).into_owned()).collect());
    }
    readings.retain(|keys| keys.first().is_some_and(|key| !key.is_empty()));
    readings.dedup();
    readings
}

/// Where `value` stands whole in `text`, whatever its case, spacing and punctuation.
pub fn find(value: &str, text: &str) -> Vec<Range<usize>> {
    let needle = squash(value.split_once("://").map_or(value, |(_, rest)| rest));
    if needle.is_empty() || !squash(text).contains(&needle) {
        return Vec::new();
    }
    // For each byte of the squashed text, the place in `text` of the character that gave it.
    let (mut squashed, mut places) = (String::new(), Vec::new());
    for (at, c) in text.char_indices().filter(|(_, c)| c.is_alphanumeric()) {
        if c.is_ascii() {
            squashed.push(c.to_ascii_lowercase());
        } else {
            squashed.push_str(&squash(c.encode_utf8(&mut [0; 4])));
        }
        places.resize(squashed.len(), at);
    }
    let whole = |(at, _)| {
        let (start, last) = (*places.get(at)?, *places.get(at + needle.len() - 1)?);
        let end = text.ceil_char_boundary(last + 1);
        let joins = |c: char| c.is_ascii_alphanumeric();
        (!text.get(..start)?.ends_with(joins) && !text.get(end..)?.starts_with(joins)).then_some(start..end)
    };
    squashed.match_indices(&needle).filter_map(whole).collect()
}

/// `text` with percent escapes and Punycode undone.
fn decoded(text: &str) -> Cow<'_, str> {
    let text = percent_encoding::percent_decode_str(text).decode_utf8_lossy();
    if !text.contains("xn--") {
        return text;
    }
    let label = |piece: &str| {
        let label = piece.trim_end_matches(|c: char| !c.is_alphanumeric());
        let unicode = label.strip_prefix("xn--").and_then(idna::punycode::decode_to_string);
        unicode.map_or_else(|| piece.to_owned(), |unicode| piece.replacen(label, &unicode, 1))
    };
    text.split_inclusive(|c: char| !c.is_alphanumeric() && c != '-').map(label).collect::<String>().into()
}

/// Runs of letters and digits. Chinese and Japanese have no spaces, so there each character is a word.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let unspaced = |c: char| matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}');
    let runs = text.split(|c: char| !c.is_alphanumeric()).flat_map(move |run| run.split_inclusive(unspaced));
    runs.flat_map(move |run| {
        let (before, last) = run.split_at(run.trim_end_matches(unspaced).len());
        [before, last]
    })
    .filter(|word| !word.is_empty())
}

/// The number that `figure` spells with a decimal point, and the one with a decimal comma.
fn amounts(figure: &str) -> Vec<String> {
    let figure = figure.trim_end_matches(['.', ',']);
    let read = |(point, grouping): (char, char)| {
        let (whole, fraction) = figure.split_once(point).unwrap_or((figure, "0"));
        let grouped = whole.split(grouping).skip(1).all(|group| group.len() == 3);
        let digits = figure.starts_with(|c: char| c.is_ascii_digit()) && !fraction.contains(grouping);
        let number = format!("{}.{fraction}", whole.replace(grouping, ""));
        Decimal::from_str_exact(&number).ok().filter(|_| grouped && digits).map(|number| number.normalize().to_string())
    };
    let mut amounts: Vec<_> = [('.', ','), (',', '.')].into_iter().filter_map(read).collect();
    amounts.dedup();
    amounts
}
