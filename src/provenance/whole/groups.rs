//! Accounts and phone numbers, which people write in groups of any length.

use std::ops::Range;

use super::money::{Money, is_space};
use super::surroundings::{MASKS, Surroundings};
use super::{Purpose, may_be_whole};
use crate::model::segment::{
    Class, ascii_digit, class, first_word, has_digit, is_cased, is_dash, is_digit, last_word, slice,
};
use crate::provenance::codes::is_date;
use crate::provenance::fold::digits_of;

/// A phone number has at least this many digits.
const MIN_PHONE_DIGITS: usize = 7;
/// How many characters can stand between two groups.
const MAX_GAP_CHARS: usize = 4;

/// A phone number, or another long number whose grouping does not count.
pub struct Digits {
    /// In ASCII.
    pub digits: String,
    is_international: bool,
    is_grouped: bool,
}

impl Digits {
    /// The digits of `text`, unless it has anything else or reads as a date, an amount, a range or an IP address.
    pub fn of(text: &str) -> Option<Digits> {
        let bare = text.strip_prefix('+').unwrap_or(text);
        if !bare.starts_with(|c| is_digit(c) || c == '(') || !bare.chars().all(|c| is_digit(c) || is_gap(c)) {
            return None;
        }
        let (digits, is_international) = (digits_of(bare), bare.len() < text.len());
        let groups =
            bare.split(is_gap).map(|group| group.chars().count()).filter(|length| *length > 0).collect::<Vec<_>>();
        let is_dialled = is_international || digits.starts_with('0') || text.contains('(');
        let is_plain = match (bare.matches('.').count(), bare.contains('/')) {
            (_, true) | (3, _) => is_dialled,
            (1, _) => false,
            _ => is_dialled || groups.len() != 2 || groups == [3, 4] || !bare.contains(is_dash),
        };
        (digits.len() >= MIN_PHONE_DIGITS && is_plain && bare.ends_with(is_digit) && !is_date(text)).then_some(Digits {
            digits,
            is_international,
            is_grouped: groups.len() > 1,
        })
    }

    /// The same number in any grouping, if its first digit is at `at`.
    pub fn at(&self, text: &str, at: usize, purpose: Purpose) -> Option<Range<usize>> {
        let end = spelled_end(text, at, &self.digits, is_gap)?;
        let mut before = slice(text, 0..at);
        if slice(text, at..end).split('(').next().is_some_and(|area| area.contains(')')) {
            before = before.strip_suffix('(')?;
        }
        if self.is_international {
            before = before.strip_suffix('+').or((purpose == Purpose::Trace).then_some(before))?;
        }
        let span = before.len()..end;
        if purpose == Purpose::Trace {
            return may_be_whole(text, span.clone(), false).then_some(span);
        }
        let found = Digits::of(slice(text, span.clone()))?;
        // A short identifier's groups may mean something: `12-34-567` need not be `123-45-67`.
        let is_same = !(self.is_grouped && found.is_grouped) || self.digits.len() >= 9 || self.digits.starts_with('0');
        let around = Surroundings::of(text, span.clone());
        (is_same && !around.before.ends_with('+') && is_whole_account(&around)).then_some(span)
    }
}

/// The span of `account`, in any grouping and case, if it starts at `start`.
pub fn account_at(text: &str, start: usize, account: &str, purpose: Purpose) -> Option<Range<usize>> {
    let is_long = account.len() >= 8 && has_digit(account);
    let span = start..spelled_end(text, start, account, |c| c.is_whitespace() || (is_long && is_dash(c)))?;
    if purpose == Purpose::Trace {
        return may_be_whole(text, span.clone(), false).then_some(span);
    }
    let around = Surroundings::of(text, span.clone());
    let is_other_number = around.found != account
        && around.found.contains(is_dash)
        && !around.found.contains(char::is_alphabetic)
        && Digits::of(around.found).is_none();
    (!is_other_number && !around.before.ends_with('+') && is_whole_account(&around)).then_some(span)
}

/// Where `wanted` ends if it is spelled from `start` on, in any case and with gaps between its characters.
fn spelled_end(text: &str, start: usize, wanted: &str, is_gap: impl Fn(char) -> bool) -> Option<usize> {
    let mut chars = text.get(start..)?.chars();
    for wanted in wanted.chars() {
        let is_wanted = |c: char| c == wanted || ascii_digit(c) == Some(wanted) || c.to_uppercase().eq([wanted]);
        let is_skipped = |c: char| is_gap(c) || class(c) == Class::Invisible;
        chars.by_ref().take(MAX_GAP_CHARS + 1).find(|c| is_wanted(*c) || !is_skipped(*c)).filter(|c| is_wanted(*c))?;
    }
    Some(text.len() - chars.as_str().len())
}

fn is_gap(c: char) -> bool {
    is_space(c) || is_dash(c) || matches!(c, '.' | '(' | ')' | '/')
}

/// An account printed in groups goes on for as long as the groups do, unless its check digits say that it is whole.
fn is_whole_account(around: &Surroundings) -> bool {
    let Surroundings { before, found, after, .. } = around;
    if !around.starts_clearly() || !around.ends_clearly() || continues_digits(around) {
        return false;
    }
    if !found.contains(char::is_alphabetic) {
        // Digits alone may be the end of an IBAN, after its bank's code.
        return !before
            .strip_suffix(is_space)
            .is_some_and(|head| is_group(last_word(head)) && !head.ends_with(is_digit))
            || first_word(found).len() > 6;
    }
    let groups = found
        .split(|c: char| c.is_whitespace() || is_dash(c))
        .map(str::len)
        .filter(|length| *length > 0)
        .collect::<Vec<_>>();
    let (Some(&first), Some(&last)) = (groups.first(), groups.last()) else { return false };
    // A printed IBAN is often wrapped onto the next line.
    let gap = |c: char| is_space(c) || (groups.len() > 1 && c.is_whitespace());
    let next =
        after.strip_prefix(gap).map(|rest| first_word(rest.trim_start_matches(gap))).filter(|word| is_group(word));
    let previous = before.strip_suffix(is_space).map(last_word).filter(|word| is_group(word));
    let is_full = if groups.len() > 1 { last >= first } else { last <= 4 };
    let goes_on = is_full && has_digit(found) && next.is_some_and(|next| next.len() <= last);
    let began = first <= 6 && previous.is_some_and(|group| (first..=6).contains(&group.len()));
    let overran = groups.len() > 3 && groups.iter().rev().nth(1).is_some_and(|group| *group < first);
    !overran && (!(goes_on || began || is_masked(around)) || is_iban(found))
}

fn is_group(word: &str) -> bool {
    let is_bank_code = word.len() == 4 && word.bytes().all(|byte| byte.is_ascii_uppercase()) && word != "IBAN";
    word.chars().all(is_cased) && (has_digit(word) || is_bank_code)
}

/// Whether a masked group stands next to the match, as in `**** 4242`.
fn is_masked(around: &Surroundings) -> bool {
    let is_mask =
        |group: &str| group.chars().count() > 2 && group.chars().all(|c| MASKS.contains(&c) || "xX".contains(c));
    around.before.strip_suffix(is_space).and_then(|head| head.rsplit(char::is_whitespace).next()).is_some_and(is_mask)
        || around
            .after
            .strip_prefix(is_space)
            .and_then(|tail| tail.split(char::is_whitespace).next())
            .is_some_and(is_mask)
}

/// Whether a match of only digits and gaps may be part of a longer number, a time or an amount.
pub fn continues_digits(around: &Surroundings) -> bool {
    let Surroundings { before, found, after, .. } = around;
    let is_numeric = |text: &str| has_digit(text) && text.chars().all(|c| is_digit(c) || is_gap(c) || c == '+');
    if !is_numeric(found) || is_date(found) || around.is_cell() {
        return false;
    }
    let in_figure = before.strip_suffix([',', ':']).is_some_and(|head| head.ends_with(is_digit))
        || after.strip_prefix([',', ':']).is_some_and(|tail| tail.starts_with(is_digit));
    let length = digits_of(found).len();
    let is_grouped = found.contains(is_gap);
    let is_group = |word: &str| is_numeric(word) && !is_date(word) && digits_of(word).len() < MIN_PHONE_DIGITS;
    let mut earlier = before.strip_suffix(is_space).unwrap_or_default().rsplit(is_space).map(|word| {
        // A label may stand against the first group: `Tel:+49`.
        word.rsplit(|c| !is_digit(c) && !is_gap(c) && c != '+').next().unwrap_or_default()
    });
    let began = !found.starts_with('+')
        && earlier.next().filter(|word| is_group(word) && !word.ends_with('.')).is_some_and(|word| {
            let is_dialled = |word: &str| word.starts_with(['+', '0', '(']);
            // A sort code before an account number, and a row's number before an id, are apart from it.
            is_grouped
                || length < MIN_PHONE_DIGITS
                || is_dialled(word)
                || earlier.take_while(|word| is_group(word)).any(is_dialled)
        });
    let tail = after.strip_prefix(is_space).unwrap_or_default();
    let rest = tail.trim_start_matches(|c| is_digit(c) || is_dash(c));
    let next = slice(tail, 0..tail.len() - rest.len());
    let is_figure = rest.strip_prefix(['.', ',', ':', '/']).is_some_and(|rest| rest.starts_with(is_digit));
    let is_other = is_figure || rest.starts_with(is_cased) || is_date(next) || Money::around("", rest).is_some();
    let is_short = length < MIN_PHONE_DIGITS || (found.starts_with('+') && length < 11);
    let next_digits = digits_of(next).len();
    let goes_on = next_digits > 1 && !is_other && (is_short || (is_grouped && next_digits < MIN_PHONE_DIGITS));
    in_figure || began || goes_on || is_masked(around)
}

/// ISO 13616: with its first four characters moved to the end, an IBAN leaves 1 when divided by 97.
fn is_iban(text: &str) -> bool {
    let digits = text.chars().filter_map(|c| c.to_digit(36)).collect::<Vec<_>>();
    let Some((head @ [10..36, 10..36, 0..10, 0..10], rest)) = digits.split_first_chunk::<4>() else { return false };
    rest.len() >= 11
        && rest.iter().chain(head).fold(0, |left, digit| (left * if *digit < 10 { 10 } else { 100 } + digit) % 97) == 1
}
