//! Finds a value however it is spelled. This serves people who search, and earns a value no trust.

use std::borrow::Cow;
use std::ops::Range;

use rust_decimal::Decimal;

use crate::model::fold;
use crate::model::segment::{is_alphanumeric, slice, word_stretches};
use crate::model::spans::{digits, equal, spans};
use crate::model::text::percent_decoded;

/// A longer value is found by its words alone.
const MAX_WHOLE: usize = 256;
/// The longest group in a code that is printed in groups, such as an account or a card number.
const MAX_GROUP: usize = 8;

/// The letters and digits of `text`, whatever their case or width.
pub fn squash(text: &str) -> String {
    let mut squashed = fold(text).into_owned();
    squashed.retain(is_alphanumeric);
    squashed
}

/// Visits the keys by which `text` is found: its words, its grouped codes, its amounts, and all of it.
pub fn keys(text: &str, visit: &mut dyn FnMut(&str)) {
    let text = decoded(text);
    if text.len() <= MAX_WHOLE {
        visit(&squash(&text));
    }
    let mut code = String::new();
    each_word(&text, |word| {
        let key = fold(word);
        visit(&key);
        if word.len() <= MAX_GROUP && !word.chars().any(char::is_lowercase) && word.is_ascii() {
            code.push_str(&key);
        } else if !code.is_empty() {
            visit(&code);
            code.clear();
        }
    });
    if !code.is_empty() {
        visit(&code);
    }
    let marks = |bytes| equal(bytes, b'.') | equal(bytes, b',');
    let figures = spans(text.as_bytes(), |bytes| digits(bytes) | marks(bytes), marks).filter(|figure| figure.is_marked);
    figures.flat_map(|figure| amounts(slice(&text, figure.range))).for_each(|amount| visit(&amount));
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
        let mut words = Vec::new();
        each_word(bare, |word| words.push(fold(word).into_owned()));
        readings.push(words);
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
    // For each byte of the squashed text, the offset in `text` of the character that produced it.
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
    let text = percent_decoded(text);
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

/// Visits each run of letters and digits. Chinese and Japanese have no spaces, so there each character is a word.
fn each_word<'t>(text: &'t str, mut visit: impl FnMut(&'t str)) {
    let unspaced = |c: char| matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}');
    for stretch in word_stretches(text) {
        let part = slice(text, stretch.range);
        if !stretch.is_marked {
            visit(part);
            continue;
        }
        for run in part.split(|c| !is_alphanumeric(c)).flat_map(|run| run.split_inclusive(unspaced)) {
            let (before, last) = run.split_at(run.trim_end_matches(unspaced).len());
            [before, last].into_iter().filter(|word| !word.is_empty()).for_each(&mut visit);
        }
    }
}

/// The number that `figure` spells with a decimal point, and the one with a decimal comma.
fn amounts(figure: &str) -> Vec<String> {
    let figure = figure.trim_end_matches(['.', ',']);
    if !figure.starts_with(|c: char| c.is_ascii_digit()) {
        return Vec::new();
    }
    let read = |(point, grouping): (char, char)| {
        let (whole, fraction) = figure.split_once(point).unwrap_or((figure, "0"));
        let grouped = whole.split(grouping).skip(1).all(|group| group.len() == 3) && !fraction.contains(grouping);
        let number = format!("{}.{fraction}", whole.replace(grouping, ""));
        Decimal::from_str_exact(&number).ok().filter(|_| grouped).map(|number| number.normalize().to_string())
    };
    let mut amounts: Vec<_> = [('.', ','), (',', '.')].into_iter().filter_map(read).collect();
    amounts.dedup();
    amounts
}
