//! Finds where a whole value stands in text, compared by its type.

use std::cell::Cell;
use std::ops::{ControlFlow, Range};

use super::bounds::{is_whole_account, is_whole_command, is_whole_number, is_whole_path, is_whole_text};
use super::corpus::{Corpus, Piece};
use super::words::{around, is_word, separates, slice, squash, trim_lexeme, words};
use crate::value::{Type, Value};

/// No link is longer. It bounds the work at each place looked at.
const REACH: usize = 2048;
const MAX_FIRST_WORD: usize = 128;

/// How many near misses one search looks at before it gives up. Only text made to be slow has so many.
pub const PATIENCE: usize = 2048;

/// A value, prepared for searching.
pub struct Needle<'v> {
    pub value: &'v Value,
    /// The spelling whose words lead to the places worth comparing.
    text: String,
    /// The same, with its punycode spelled out.
    unicode: Option<Box<Needle<'v>>>,
    patience: usize,
    /// Whether a search gave up, so that finding nothing proves nothing.
    pub gave_up: Cell<bool>,
}

/// A place where a value stands.
#[derive(Clone, Debug)]
pub struct Place<'c> {
    pub piece: Piece<'c>,
    pub span: Range<usize>,
}

impl<'v> Needle<'v> {
    pub fn new(value: &'v Value, patience: usize) -> Needle<'v> {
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
        // People write an international name in its own letters.
        let readable =
            |part: &str| if part.contains("xn--") { url::quirks::domain_to_unicode(part) } else { part.to_owned() };
        let named =
            matches!(value, Value::Email(_) | Value::Url(_) | Value::Host(_) | Value::Site(_)) && text.contains("xn--");
        let parts = |text: &str| {
            text.split_inclusive(['@', '/'])
                .map(|part| {
                    readable(part.trim_end_matches(['@', '/'])) + part.trim_start_matches(|c| !matches!(c, '@' | '/'))
                })
                .collect()
        };
        let unicode = named.then(|| {
            Box::new(Needle { value, text: parts(&text), unicode: None, patience, gave_up: Cell::new(false) })
        });
        Needle { value, text, unicode, patience, gave_up: Cell::new(false) }
    }

    /// The oldest place that `wanted` accepts, among the pieces that `eligible` lets through.
    pub fn find<'c>(
        &self,
        corpus: &'c Corpus,
        eligible: &dyn Fn(&Piece) -> bool,
        wanted: &mut dyn FnMut(&Place<'c>) -> bool,
    ) -> Option<Place<'c>> {
        if corpus.is_empty() {
            return None;
        }
        let spelled_out = self.unicode.as_ref().and_then(|needle| needle.find(corpus, eligible, wanted));
        spelled_out.or_else(|| self.find_as_spelled(corpus, eligible, wanted))
    }

    fn find_as_spelled<'c>(
        &self,
        corpus: &'c Corpus,
        eligible: &dyn Fn(&Piece) -> bool,
        wanted: &mut dyn FnMut(&Place<'c>) -> bool,
    ) -> Option<Place<'c>> {
        let mut looked = 0;
        let mut search = |(word, sequel): (&str, &str), compare: &dyn Fn(&str, usize) -> Option<Range<usize>>| {
            let found = corpus.visit(word, sequel, |piece, at| {
                if !eligible(&piece) {
                    return ControlFlow::Continue(());
                }
                if self.tires(&mut looked) {
                    return ControlFlow::Break(None);
                }
                let place = compare(piece.text, at).map(|span| Place { piece, span }).filter(|place| wanted(place));
                place.map_or(ControlFlow::Continue(()), |place| ControlFlow::Break(Some(place)))
            });
            found.flatten()
        };
        match self.value {
            Value::Account(_) => {
                let compare = |text: &str, at| self.account_at(text, at);
                let first = words(&self.text).next()?;
                let cuts = cuts(slice(&self.text, first.start..self.text.len()));
                oldest(cuts.take_while(|(word, _)| word.len() <= first.len()).filter_map(|cut| search(cut, &compare)))
            }
            Value::Int(_) | Value::Decimal(_) => {
                let digits = slice(&self.text, words(&self.text).next()?);
                // With thousands separators, the number's first word is its leading group.
                let leading = (digits.len() > 3).then(|| slice(digits, 0..(digits.len() - 1) % 3 + 1));
                let compare = |text: &str, at| self.number_at(text, at);
                oldest([digits].into_iter().chain(leading).filter_map(|word| search((word, ""), &compare)))
            }
            Value::Url(_) | Value::Host(_) | Value::Site(_) => {
                // An escape may be spelled out in the text, so the words from there on lead nowhere.
                let plain = self.text.split_once('%').map_or(&*self.text, |(plain, _)| plain.trim_end_matches(is_word));
                search((slice(plain, corpus.rarest(plain, false)?), ""), &|text, at| self.link_at(text, at))
            }
            _ => {
                let word = corpus.rarest(&self.text, true)?;
                let cut = (slice(&self.text, word.clone()), slice(&self.text, word.end..self.text.len()));
                search(cut, &|text, at| self.literal_at(text, at.checked_sub(word.start)?))
            }
        }
    }

    /// The oldest source, up to `latest`, that holds the value in any spacing, punctuation or case.
    pub fn first_loosely(&self, corpus: &Corpus, latest: usize) -> Option<usize> {
        let squashed = squash(self.text.strip_prefix("www.").unwrap_or(&self.text));
        let number = self.value.number().is_some();
        let mut looked = 0;
        let search = |(word, sequel)| {
            corpus.visit(word, sequel, |piece, at| {
                let (before, rest) = piece.text.split_at_checked(at).unwrap_or_default();
                // A few digits are not echoed by being part of a date, a time or an amount.
                let part = || {
                    let short = squashed.len() < 5 && squashed.bytes().all(|byte| byte.is_ascii_digit()) && !number;
                    short && rest.strip_prefix(&squashed).is_some_and(|after| !is_whole_number(before, after))
                };
                match piece.source {
                    source if source > latest => ControlFlow::Break(None),
                    source if self.tires(&mut looked) || (starts_loosely(rest, &squashed, number) && !part()) => {
                        ControlFlow::Break(Some(source))
                    }
                    _ => ControlFlow::Continue(()),
                }
            })
        };
        let first = words(&self.text).next().filter(|word| word.len() > MAX_FIRST_WORD);
        let long_word = first.map(|word| (slice(&self.text, word), ""));
        cuts(&squashed).chain(long_word).filter_map(search).flatten().min()
    }

    fn tires(&self, looked: &mut usize) -> bool {
        *looked += 1;
        self.gave_up.set(self.gave_up.get() || *looked > self.patience);
        *looked > self.patience
    }

    fn literal_at(&self, text: &str, start: usize) -> Option<Range<usize>> {
        let span = start..start + self.text.len();
        let (found, (before, after)) = (text.get(span.clone())?, around(text, &span));
        let in_any_case =
            || found.chars().flat_map(char::to_lowercase).eq(self.text.chars().flat_map(char::to_lowercase));
        let whole = match self.value {
            Value::Email(_) => is_whole_text(before, found, after) && in_any_case(),
            Value::Command(_) => found == self.text && is_whole_command(before, after),
            Value::Path(_) => {
                let drive = self.text.as_bytes().get(1) == Some(&b':');
                let same = |(found, own): (u8, u8)| {
                    found == own || (found, own) == (b'\\', b'/') || (drive && found.eq_ignore_ascii_case(&own))
                };
                is_whole_path(before, after) && found.bytes().zip(self.text.bytes()).all(same)
            }
            // A phrase is the same in a title as in a sentence. One word may be a password.
            _ => is_whole_text(before, found, after) && (found == self.text || (in_any_case() && found.contains(' '))),
        };
        whole.then_some(span)
    }

    fn account_at(&self, text: &str, at: usize) -> Option<Range<usize>> {
        let start = at.checked_sub(words(&self.text).next()?.start)?;
        let mut rest = text.get(start..)?;
        for wanted in self.text.chars() {
            let mut chars = rest.chars();
            chars.by_ref().take(5).find(|c| !c.is_whitespace()).filter(|c| c.to_uppercase().eq([wanted]))?;
            rest = chars.as_str();
        }
        let span = start..text.len() - rest.len();
        let (before, after) = around(text, &span);
        is_whole_account(before, slice(text, span.clone()), after).then_some(span)
    }

    fn number_at(&self, text: &str, at: usize) -> Option<Range<usize>> {
        let rest = text.get(at..)?;
        let length = rest.bytes().take(64).take_while(|byte| byte.is_ascii_digit() || b".,".contains(byte)).count();
        let digits = slice(rest, 0..length).trim_end_matches(['.', ',']);
        let negative = slice(text, 0..at).ends_with('-');
        let span = at - usize::from(negative)..at + digits.len();
        let (before, after) = around(text, &span);
        let grouped = digits.split('.').next()?.split(',').skip(1).all(|group| group.len() == 3);
        let found = Type::Decimal.parse(&slice(text, span.clone()).replace(',', "")).ok()?;
        (grouped && is_whole_number(before, after) && found.number() == self.value.number()).then_some(span)
    }

    fn link_at(&self, text: &str, at: usize) -> Option<Range<usize>> {
        let inside = |c: &char| !separates(*c) || (c.is_ascii_punctuation() && self.text.contains(*c));
        let reach = |chars: &mut dyn Iterator<Item = char>| {
            chars.take(REACH).take_while(inside).map(char::len_utf8).sum::<usize>()
        };
        let mut start = at - reach(&mut text.get(..at)?.chars().rev());
        let mut lexeme = trim_lexeme(slice(text, start..at + reach(&mut text.get(at..)?.chars())));
        // What follows a comma in another link's query is that link's.
        let outer =
            around(text, &(start..start)).0.strip_suffix([',', ';', '|']).and_then(|before| before.rsplit(' ').next());
        if lexeme.len() >= REACH || outer.is_some_and(|outer| outer.contains('?')) {
            return None;
        }
        // `href=` and `Website:` are not part of the link; `https:` is.
        if let Some((label, rest)) = lexeme.split_once(['=', ':'])
            && label.chars().all(|c| c.is_ascii_alphabetic())
            && rest.starts_with(char::is_alphabetic)
        {
            (start, lexeme) = (start + label.len() + 1, rest);
        }
        if lexeme.split("//").take(2).any(|part| part.split(['/', '?']).next().is_some_and(|host| host.contains('@'))) {
            return None;
        }
        let same = match (Type::Url.parse(lexeme), self.value) {
            (Ok(Value::Url(url)), Value::Site(site)) => url.host().site().as_str() == site.as_str(),
            (Ok(Value::Url(url)), Value::Host(host)) => url.host().as_str() == host.as_str(),
            (Ok(url), _) => url.key() == self.value.key(),
            (Err(_), _) => matches!(self.value, Value::Host(_)) && lexeme.eq_ignore_ascii_case(&self.text),
        };
        same.then_some(start..start + lexeme.len())
    }
}

/// Each word that `text` could begin with if it were spaced otherwise, and the rest of it.
fn cuts(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.char_indices().take(MAX_FIRST_WORD).map(|(at, c)| text.split_at(at + c.len_utf8()))
}

fn oldest<'c>(places: impl Iterator<Item = Place<'c>>) -> Option<Place<'c>> {
    places.min_by_key(|place| place.piece.source)
}

fn starts_loosely(text: &str, squashed: &str, number: bool) -> bool {
    let mut wanted = squashed.chars();
    for (at, c) in text.char_indices() {
        if wanted.as_str().is_empty() {
            let rest = slice(text, at..text.len());
            return !if number { rest.trim_start_matches('0') } else { rest }.starts_with(is_word);
        }
        if c.is_alphanumeric() && !c.to_lowercase().all(|lower| wanted.next() == Some(lower)) {
            return false;
        }
    }
    wanted.as_str().is_empty()
}
