//! Reads a number in the notations of the world: `1,250.50`, `1.250,50`, `1 250,50`, `1'250.50`, `1,25,000`, `١٢٥٠`.

use std::ops::Range;

use rust_decimal::Decimal;

use super::money::{Money, Notation, is_space};
use super::surroundings::{MASKS, Surroundings, is_prefix, starts_with_ellipsis};
use super::{Purpose, groups, table};
use crate::model::segment::{
    Class, class, first_word, is_cased, is_dash, is_digit, is_other_script, last_word, slice, words,
};
use crate::provenance::fold::digits_of;

/// No numeral of 28 digits is longer.
const MAX_NUMERAL_CHARS: usize = 48;

/// Words that multiply the number before them, so that it is not the amount.
const MULTIPLIERS: [&str; 24] = [
    "k", "m", "bn", "mn", "mio", "mrd", "mln", "mil", "mille", "mila", "hundred", "thousand", "grand", "tausend",
    "tsd", "ribu", "juta", "nghìn", "triệu", "bin", "tys", "млн", "млрд", "dozen",
];
/// The same, by how they start.
const MULTIPLIER_STEMS: [&str; 24] = [
    "million",
    "milliard",
    "millón",
    "millones",
    "milh",
    "milion",
    "miljo",
    "billion",
    "trillion",
    "lakh",
    "crore",
    "тыс",
    "миллион",
    "ألف",
    "آلاف",
    "مليون",
    "אלף",
    "מיליון",
    "हज़ार",
    "लाख",
    "พัน",
    "หมื่น",
    "แสน",
    "ล้าน",
];
/// Chinese, Japanese and Korean numerals, which combine with digits on either side: `1万2000`.
const EASTERN_NUMERALS: &str = "十百千万萬億亿兆点點십백천만억";

/// Words that show a text to be English, which groups with commas and has a decimal point.
const ENGLISH_WORDS: [&str; 10] = ["and", "for", "from", "is", "of", "pay", "please", "the", "to", "with"];
/// Words that a reference number follows, so that `invoice 12 250 EUR` is two numbers.
const REFERENCE_WORDS: [&str; 12] =
    ["commande", "factura", "facture", "faktura", "fattura", "invoice", "n", "no", "nr", "nº", "order", "rechnung"];

/// The first run of digits in each way to write a number with this whole part: ungrouped, in threes, and as in India.
pub fn leading_groups(whole: &str) -> Vec<&str> {
    let mut groups = vec![whole];
    if whole.len() > 3 {
        groups.extend([(whole.len() - 1) % 3 + 1, whole.len() % 2 + 1].map(|length| slice(whole, 0..length)));
        groups.dedup();
    }
    groups
}

/// The numeral whose digits start at `at`, if it is `wanted`.
pub fn number_at(text: &str, at: usize, wanted: Decimal, purpose: Purpose) -> Option<Range<usize>> {
    if purpose == Purpose::Trace {
        return possible_number_at(text, at, wanted);
    }
    let near = at.saturating_sub(1)..numeral_end(text, at, |_| true) + 1;
    let has_comma = text.as_bytes().get(near.start..near.end.min(text.len()))?.contains(&b',');
    let in_row = has_comma && table::is_in_row(text, at, ',');
    let span = at..numeral_end(text, at, |c| !(in_row && c == ','));
    let numeral = slice(text, span.clone());
    let readings = [read(numeral, '.'), read(numeral, ',')];
    if !readings.contains(&Some(wanted.abs())) {
        return None;
    }
    let around = Surroundings::of(text, span.clone());
    let (before, after) = (around.before.as_str(), around.after.as_str());
    let (before, after) = match (in_row, before.rsplit_once(','), after.split_once(',')) {
        (true, left, right) => (left.map_or(before, |(_, cell)| cell), right.map_or(after, |(cell, _)| cell)),
        _ => (before, after),
    };
    // The sign stands on either side of a currency: `-$250`, `$-250`.
    let (inner_minus, unsigned) = strip_minus(before);
    let money = Money::around(unsigned, after);
    let (outer_minus, before) = strip_minus(money.map_or(unsigned, |money| money.before));
    let after = money.map_or(after, |money| money.after);
    let is_field = span.len() + usize::from(inner_minus) == text.trim().len() || around.is_cell();
    let whole = (inner_minus || outer_minus) == (wanted < Decimal::ZERO)
        && starts(before, numeral)
        && ends(after, money.is_some())
        && (money.is_some() || is_field || !groups::continues_digits(&around))
        && decimal_marks(&around, money, is_field).iter().any(|mark| read(numeral, *mark) == Some(wanted.abs()));
    whole.then(|| at - usize::from(slice(text, 0..at).ends_with('-') && inner_minus)..span.end)
}

/// The same, under any notation and with either sign, unless it is plainly part of a date or an identifier.
fn possible_number_at(text: &str, at: usize, wanted: Decimal) -> Option<Range<usize>> {
    let ends =
        [numeral_end(text, at, |_| true), numeral_end(text, at, |c| !is_space(c)), numeral_end(text, at, |c| c == '.')];
    let is_wanted =
        |end: &usize| ['.', ','].iter().any(|mark| read(slice(text, at..*end), *mark) == Some(wanted.abs()));
    let end = ends.into_iter().find(is_wanted)?;
    let head = slice(text, 0..at).strip_suffix(['.', '-', '/', ':']);
    let tail = slice(text, end..text.len()).strip_prefix(['-', '/', ':']);
    (!head.is_some_and(|head| head.ends_with(is_digit)) && !tail.is_some_and(|tail| tail.starts_with(is_digit)))
        .then_some(at..end)
}

/// Where the numeral that starts at `at` ends, if it may have the separators that `allowed` accepts.
fn numeral_end(text: &str, at: usize, allowed: impl Fn(char) -> bool) -> usize {
    let rest = slice(text, at..text.len());
    let (mut end, mut group, mut has_mark) = (0, 0, false);
    for (offset, c) in rest.char_indices().take(MAX_NUMERAL_CHARS) {
        if is_digit(c) {
            (end, group) = (offset + c.len_utf8(), group + 1);
            continue;
        }
        let next = slice(rest, offset + c.len_utf8()..rest.len()).chars().take(4).take_while(|c| is_digit(*c)).count();
        let goes_on = match separator(c) {
            Some(' ') => next == 3 && group <= 3 && !has_mark,
            Some(_) => next > 0,
            None => false,
        };
        if !goes_on || !allowed(c) {
            break;
        }
        (group, has_mark) = (0, has_mark || !is_space(c));
    }
    at + end
}

/// The ASCII separator that `c` stands for inside a numeral.
fn separator(c: char) -> Option<char> {
    match c {
        '.' | '．' | '٫' => Some('.'),
        ',' => Some(','),
        '\'' | '’' | '٬' => Some('\''),
        _ => is_space(c).then_some(' '),
    }
}

/// The value of `numeral` if `mark` starts its fraction, provided that it is then well grouped.
fn read(numeral: &str, mark: char) -> Option<Decimal> {
    let (whole, fraction) = numeral.split_once(|c| separator(c) == Some(mark)).unwrap_or((numeral, ""));
    let mut separators = whole.chars().filter_map(separator);
    let first = separators.next();
    let mut lengths = whole.split(|c| separator(c).is_some()).map(|group| group.chars().count());
    let (leading, last) = (lengths.next()?, lengths.next_back());
    let middle = lengths.next().unwrap_or(3);
    let is_grouped = last == Some(3)
        && (middle == 3 || (middle == 2 && first == Some(',')))
        && leading <= middle
        && lengths.all(|length| length == middle)
        && separators.all(|other| Some(other) == first)
        && !digits_of(whole).starts_with('0');
    if (first.is_some() && !is_grouped) || !fraction.chars().all(is_digit) {
        return None;
    }
    let plain = format!("{}.{}", digits_of(whole), digits_of(fraction));
    Decimal::from_str_exact(plain.trim_end_matches('0').trim_end_matches('.')).ok()
}

/// The marks that can start the numeral's fraction, going by the text around it. None if that leaves its value open.
fn decimal_marks(around: &Surroundings, money: Option<Money>, is_field: bool) -> &'static [char] {
    let numeral = around.found;
    let separators = numeral.chars().filter_map(separator).collect::<Vec<_>>();
    let notation = money.map(|money| money.notation);
    let nearby = || [&around.before, &around.after].into_iter();
    let is_english = || nearby().any(|text| words(text).any(|word| is_among(slice(text, word), &ENGLISH_WORDS)));
    // Like English, Chinese, Japanese, Korean, Thai, Hebrew and the languages of India use a decimal point.
    let writes_point = || is_english() || nearby().any(|text| text.contains(is_other_script));
    // A plain space may separate two numbers, so in prose it groups digits only in an amount of money.
    if numeral.contains(' ') && !is_field {
        let is_reference = around.before.ends_with('#')
            || is_among(last_word(around.before.trim_end_matches([' ', '.', '°'])), &REFERENCE_WORDS);
        if !(numeral.contains(" 0") && money.is_some()) && (money.is_none() || is_reference || is_english()) {
            return &[];
        }
    }
    let is_open = read(numeral, '.').zip(read(numeral, ',')).is_some_and(|(point, comma)| point != comma);
    let is_rate = money.is_some_and(|money| money.after.starts_with('/'));
    match (separators.as_slice(), notation) {
        (_, Some(Notation::Thousandths)) if is_open => &[],
        (['.'], _) if is_open && !numeral.contains('.') => &['.'],
        (['.'], Some(Notation::Comma)) if is_open && !is_rate => &[','],
        // Programs write 1.25, so a field with `1.250` was written for people, who may mean 1250.
        (['.'], None) if is_open && !numeral.ends_with('0') && (is_field || writes_point()) => &['.'],
        ([','], Some(Notation::Point)) if is_open => &['.'],
        ([','], Some(_))
            if is_open && !is_rate && money.is_some_and(|money| !money.is_trailing_sign || is_english()) =>
        {
            &['.']
        }
        ([','], None) if is_open && writes_point() => &['.'],
        _ if is_open => &[],
        // With no currency, `13,14` may be a list.
        ([','], None) if !is_field && !around.after.trim_start().starts_with('%') => &[],
        ([',', ',', ..], None) if !separators.contains(&'.') && !writes_point() => &[],
        _ => &['.', ','],
    }
}

/// Whether `before` ends with a minus sign, and what stands before that.
fn strip_minus(before: &str) -> (bool, &str) {
    let head = before.strip_suffix(['-', '−']).filter(|head| !head.ends_with(|c| matches!(class(c), Class::Word(_))));
    (head.is_some(), head.unwrap_or(before))
}

fn starts(before: &str, numeral: &str) -> bool {
    let Some(previous) = before.chars().next_back() else { return true };
    let head = slice(before, 0..before.len() - previous.len_utf8());
    let is_full_group = numeral.chars().take_while(|c| is_digit(*c)).count() == 3;
    match class(previous) {
        Class::Word(_) => !is_cased(previous) && !EASTERN_NUMERALS.contains(previous),
        // The last group of `1 250`, or the end of `1万 2000`.
        Class::Space => {
            let earlier = head.trim_end_matches(is_digit);
            let is_group = (1..=3).contains(&slice(head, earlier.len()..head.len()).chars().count());
            let follows_numeral =
                head.strip_suffix(|c| EASTERN_NUMERALS.contains(c)).is_some_and(|head| head.ends_with(is_digit));
            !is_space(previous)
                || !(follows_numeral || (is_full_group && is_group && !earlier.ends_with([':', '-', '/', '.', ','])))
        }
        _ if is_dash(previous) => is_prefix(head, "-"),
        _ if previous == '*' => {
            before.ends_with("**") && !before.ends_with("***") && !head.trim_end_matches('*').ends_with(is_cased)
        }
        _ if matches!(previous, '.' | '．' | '…') || (previous != '#' && MASKS.contains(&previous)) => false,
        _ if previous == '，' => !(is_full_group && head.ends_with(is_digit)),
        _ if matches!(previous, ':' | '=' | ')') => !head.ends_with(is_digit),
        Class::Joiner | Class::Symbol => previous == '#' || !head.ends_with(is_cased),
        _ => previous != ',' || !head.ends_with(is_digit),
    }
}

fn ends(after: &str, is_money: bool) -> bool {
    let word = first_word(after.strip_prefix(is_space).unwrap_or(after)).to_lowercase();
    let is_multiplied = MULTIPLIERS.contains(&word.as_str())
        || MULTIPLIER_STEMS.iter().any(|stem| word.starts_with(stem))
        || word.starts_with(|c| EASTERN_NUMERALS.contains(c));
    let Some(next) = after.chars().next() else { return true };
    let tail = slice(after, next.len_utf8()..after.len());
    match class(next) {
        _ if is_multiplied || starts_with_ellipsis(after) => false,
        Class::Word(_) => !is_cased(next),
        Class::Mark => false,
        // Bank statements write a minus after the number.
        _ if is_dash(next) => tail.starts_with(is_other_script),
        _ if next == '，' => tail.chars().take_while(|c| is_digit(*c)).count() != 3,
        _ if next == ',' || next == ':' || (next == '/' && is_money) => !tail.starts_with(is_digit),
        _ if next == '*' => !tail.trim_start_matches('*').starts_with(is_cased) && !after.starts_with("***"),
        Class::Joiner | Class::Symbol => !tail.starts_with(is_cased),
        _ => true,
    }
}

fn is_among(word: &str, list: &[&str]) -> bool {
    list.iter().any(|known| known.eq_ignore_ascii_case(word))
}
