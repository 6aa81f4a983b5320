//! Finds where a whole value stands in text, compared by its type.
//!
//! Every search has a budget, and running out never works in the value's favour. A search that could earn it trust
//! then finds nothing. One that could cost it trust takes each remaining candidate for a match.

use std::ops::{ControlFlow, Range};

use super::corpus::{Corpus, MAX_KEY_CHARS};
use super::fold::{same_ignoring_case, squash};
use super::notation::Notation;
use super::pieces::Piece;
use super::whole::{Digits, Purpose, account_at, is_lone_number, is_whole, leading_groups, link_at, number_at};
use crate::model::segment::{Class, class, is_cased, slice, words, writing};
use crate::value::Value;

/// How many near misses a search for trust looks at. Only text that was made to be slow has so many.
pub const MAX_NEAR_MISSES: usize = 2048;

/// A trace compares at most this many times the size of the corpus, so its time is linear in that size. Only a long
/// value in text that repeats it over and over, each time with a difference, needs more.
const MAX_TRACE_PASSES: usize = 64;

/// A value, prepared for searching.
pub struct Needle<'v> {
    pub value: &'v Value,
    /// The spelling whose words lead to the places worth comparing.
    text: String,
    /// `text` with its Punycode decoded, if it has an international domain name.
    unicode: Option<String>,
    /// Its digits, if it may be written in other groups.
    digits: Option<Digits>,
    max_near_misses: usize,
}

/// A place where a value stands.
#[derive(Clone)]
pub struct Match<'c> {
    pub piece: Piece<'c>,
    pub span: Range<usize>,
    /// Whether a trace ran out of budget, so that the place counts without further checks.
    pub is_assumed: bool,
}

/// One search through one corpus.
struct Search<'s, 'c> {
    corpus: &'c Corpus,
    purpose: Purpose,
    eligible: &'s dyn Fn(&Piece) -> bool,
    wanted: &'s mut dyn FnMut(&Match<'c>) -> bool,
    /// How many more candidates may fail. A trace counts only those that spell the value and are not `wanted`.
    misses_left: usize,
    /// How many more bytes a trace may compare.
    bytes_left: usize,
    /// How many bytes one comparison reads.
    cost: usize,
}

/// Gives the value's span if it stands at an offset of a text, and adds any further bytes that it read to a count.
type Compare<'f> = &'f dyn Fn(&str, usize, &mut usize) -> Option<Range<usize>>;

impl<'v> Needle<'v> {
    pub fn new(value: &'v Value, max_near_misses: usize) -> Needle<'v> {
        let text = match value {
            Value::Text(text) => text.trim().to_owned(),
            Value::Command(command) => command.text().trim().to_owned(),
            Value::Int(_) | Value::Decimal(_) => value.number().unwrap_or_default().normalize().to_string(),
            Value::Url(_) => {
                let url = value.to_string();
                let rest = url.split_once("://").map_or(url.as_str(), |(_, rest)| rest);
                rest.split('#').next().unwrap_or_default().to_owned()
            }
            _ => value.to_string(),
        };
        let notation = Notation::of(value);
        let has_domain = matches!(notation, Notation::Email | Notation::Link);
        let unicode = (has_domain && text.contains("xn--")).then(|| without_punycode(&text));
        let is_regrouped = matches!(notation, Notation::Account | Notation::Text) && value.number().is_none();
        let digits = is_regrouped.then(|| Digits::of(&text)).flatten();
        Needle { value, text, unicode, digits, max_near_misses }
    }

    /// An early place that `wanted` accepts, among the pieces that `eligible` lets through.
    pub fn find<'c>(
        &self,
        corpus: &'c Corpus,
        purpose: Purpose,
        eligible: &dyn Fn(&Piece) -> bool,
        wanted: &mut dyn FnMut(&Match<'c>) -> bool,
    ) -> Option<Match<'c>> {
        if corpus.is_empty() {
            return None;
        }
        let cost = self.text.len();
        let (misses_left, bytes_left) = match purpose {
            Purpose::Trace => {
                (MAX_NEAR_MISSES, corpus.pieces().buffer().len().max(cost).saturating_mul(MAX_TRACE_PASSES))
            }
            _ => (self.max_near_misses, usize::MAX),
        };
        let mut search = Search { corpus, purpose, eligible, wanted, misses_left, bytes_left, cost };
        let mut spellings = self.unicode.iter().chain([&self.text]);
        spellings.find_map(|text| self.find_spelled(text, &mut search)).or_else(|| {
            let digits = self.digits.as_ref()?;
            let compare = |text: &str, at, _: &mut usize| digits.at(text, at, purpose);
            oldest(cuts(&digits.digits).filter_map(|(word, rest)| search.word(word, rest, &compare)))
        })
    }

    fn find_spelled<'c>(&self, spelled: &str, search: &mut Search<'_, 'c>) -> Option<Match<'c>> {
        let (corpus, purpose) = (search.corpus, search.purpose);
        match Notation::of(self.value) {
            Notation::Account => {
                let first = words(spelled).next()?;
                let compare = |text: &str, at: usize, _: &mut usize| {
                    account_at(text, at.checked_sub(first.start)?, spelled, purpose)
                };
                let cuts =
                    cuts(slice(spelled, first.start..spelled.len())).take_while(|(word, _)| word.len() <= first.len());
                oldest(cuts.filter_map(|(word, rest)| search.word(word, rest, &compare)))
            }
            Notation::Number => {
                let (number, whole) = (self.value.number()?, slice(spelled, words(spelled).next()?));
                let compare = |text: &str, at, _: &mut usize| number_at(text, at, number, purpose);
                let find = |digits| corpus.visit_digits(digits, |piece, at| search.try_at(piece, at, &compare))?;
                oldest(leading_groups(whole).into_iter().filter_map(find))
            }
            Notation::Link => {
                // Search only by the words before the first `%`: the text may have the decoded character there, so
                // later words may differ.
                let plain = spelled.split_once('%').map_or(spelled, |(plain, _)| plain.trim_end_matches(is_cased));
                let compare =
                    |text: &str, at, read: &mut usize| link_at(text, at, (self.value, spelled), purpose, read);
                search.word(slice(plain, corpus.rarest(plain, false)?), "", &compare)
            }
            Notation::Email | Notation::Path | Notation::Command | Notation::Text => {
                let word = corpus.rarest(spelled, true)?;
                let compare = |text: &str, at: usize, _: &mut usize| {
                    let start = at.checked_sub(word.start)?;
                    let span = start..start + spelled.len();
                    let is_same = self.is_spelled(text.get(span.clone())?, spelled);
                    (is_same && is_whole(self.value, text, span.clone(), purpose)).then_some(span)
                };
                search.word(slice(spelled, word.clone()), slice(spelled, word.end..spelled.len()), &compare)
            }
        }
    }

    fn is_spelled(&self, found: &str, spelled: &str) -> bool {
        match Notation::of(self.value) {
            Notation::Email => same_ignoring_case(found, spelled),
            Notation::Command => found == spelled,
            Notation::Path => {
                let has_drive = spelled.as_bytes().get(1) == Some(&b':');
                found.bytes().zip(spelled.bytes()).all(|(found, own)| {
                    found == own || (found, own) == (b'\\', b'/') || (has_drive && found.eq_ignore_ascii_case(&own))
                })
            }
            // Ignore case in a phrase, which a title may capitalise, but not in a single word, which may be a password.
            Notation::Text | Notation::Link | Notation::Account | Notation::Number => {
                found == spelled || (spelled.contains(' ') && same_ignoring_case(found, spelled))
            }
        }
    }

    /// The oldest source, up to `latest`, that holds the value in any spacing, punctuation or case.
    pub fn first_loosely(&self, corpus: &Corpus, latest: usize) -> Option<usize> {
        let squashed = squash(self.text.strip_prefix("www.").unwrap_or(&self.text));
        let is_number = self.value.number().is_some();
        let is_short = squashed.len() < 5 && squashed.bytes().all(|byte| byte.is_ascii_digit()) && !is_number;
        let mut candidates = 0;
        let search = |(word, following)| {
            corpus.visit_word(word, following, |piece, at| {
                if piece.source > latest {
                    return ControlFlow::Break(None);
                }
                candidates += 1;
                let rest = slice(piece.text, at..piece.text.len());
                // A few digits are not echoed by being part of a date, a time or an amount.
                let is_part =
                    || is_short && rest.starts_with(&*squashed) && !is_lone_number(piece.text, at..at + squashed.len());
                if candidates > self.max_near_misses || (starts_loosely(rest, &squashed, is_number) && !is_part()) {
                    return ControlFlow::Break(Some(piece.source));
                }
                ControlFlow::Continue(())
            })
        };
        // The word index misses numbers written as `EUR250` or `٢٥٠`, so search by numeric notation too.
        let in_notation =
            is_number.then(|| self.find(corpus, Purpose::Trace, &|piece| piece.source <= latest, &mut |_| true));
        cuts(&squashed).filter_map(search).flatten().chain(in_notation.flatten().map(|place| place.piece.source)).min()
    }
}

impl<'c> Search<'_, 'c> {
    /// Compares at each position of `word` that `following` may follow.
    fn word(&mut self, word: &str, following: &str, compare: Compare) -> Option<Match<'c>> {
        self.corpus.visit_word(word, following, |piece, at| self.try_at(piece, at, compare))?
    }

    fn try_at(&mut self, piece: Piece<'c>, at: usize, compare: Compare) -> ControlFlow<Option<Match<'c>>> {
        if !(self.eligible)(&piece) {
            return ControlFlow::Continue(());
        }
        let (is_assumed, mut read) = (self.misses_left == 0 || self.bytes_left == 0, self.cost);
        let span = match (is_assumed, self.purpose) {
            (false, _) => compare(piece.text, at, &mut read),
            (true, Purpose::Trace) => Some(at..piece.text.ceil_char_boundary(at + self.cost)),
            (true, _) => return ControlFlow::Break(None),
        };
        self.bytes_left = self.bytes_left.saturating_sub(read);
        self.misses_left =
            self.misses_left.saturating_sub(usize::from(span.is_some() || self.purpose != Purpose::Trace));
        let place = span.map(|span| Match { piece, span, is_assumed }).filter(|place| (self.wanted)(place));
        place.map_or(ControlFlow::Continue(()), |place| ControlFlow::Break(Some(place)))
    }
}

/// Decodes the Punycode in `text`, since people write an international domain name in its own letters.
fn without_punycode(text: &str) -> String {
    let readable = |part: &str| {
        let name = part.trim_end_matches(['@', '/']);
        let decoded = if name.contains("xn--") { url::quirks::domain_to_unicode(name) } else { name.to_owned() };
        decoded + slice(part, name.len()..part.len())
    };
    text.split_inclusive(['@', '/']).map(readable).collect()
}

/// Each word that `text` could begin with if it were spaced otherwise, and the rest of it.
fn cuts(text: &str) -> impl Iterator<Item = (&str, &str)> {
    // The index keys a word by its first `MAX_KEY_CHARS` characters, so longer cuts would find nothing new.
    text.char_indices().take(MAX_KEY_CHARS).map(|(at, c)| text.split_at(at + c.len_utf8()))
}

fn oldest<'c>(places: impl Iterator<Item = Match<'c>>) -> Option<Match<'c>> {
    places.min_by_key(|place| place.piece.source)
}

/// Whether `text` starts with these letters and digits, and its word then ends.
fn starts_loosely(text: &str, squashed: &str, is_number: bool) -> bool {
    let mut wanted = squashed.chars();
    let last = squashed.chars().rfind(|c| class(*c) != Class::Mark).and_then(writing).filter(|last| last.has_spaces());
    for (at, c) in text.char_indices() {
        if wanted.as_str().is_empty() {
            let rest = slice(text, at..text.len());
            let rest = if is_number { rest.trim_start_matches('0') } else { rest };
            return last.is_none() || !rest.starts_with(|c| writing(c) == last);
        }
        if c.is_alphanumeric() && !c.to_lowercase().all(|lower| wanted.next() == Some(lower)) {
            return false;
        }
    }
    wanted.as_str().is_empty()
}
