//! Finds where a whole value stands in text, compared by its type.

use std::ops::{ControlFlow, Range};

use super::corpus::{Corpus, Piece};
use super::words::{around, has_digit, is_word, separates, slice, squash, trim_lexeme, words};
use crate::model::{Type, Value};

/// No address, number or word of an account is longer. It bounds the work at each place looked at.
const REACH: usize = 4096;
const LONGEST_FIRST_WORD: usize = 128;

/// A value, prepared for searching.
pub struct Needle<'v> {
    pub value: &'v Value,
    /// The spelling whose words lead to the places worth comparing.
    text: String,
}

/// A place where a value stands.
#[derive(Clone, Debug)]
pub struct Place<'c> {
    pub piece: Piece<'c>,
    pub span: Range<usize>,
}

impl<'v> Needle<'v> {
    pub fn new(value: &'v Value) -> Needle<'v> {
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
        Needle { value, text }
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
        let mut search = |word: &str, compare: &dyn Fn(&str, usize) -> Option<Range<usize>>| {
            corpus.visit(word, |piece, at| {
                let place =
                    eligible(&piece).then(|| compare(piece.text, at)).flatten().map(|span| Place { piece, span });
                place.filter(|place| wanted(place)).map_or(ControlFlow::Continue(()), ControlFlow::Break)
            })
        };
        match self.value {
            Value::Account(_) => {
                let compare = |text: &str, at| self.account_at(text, at);
                let spelled = slice(&self.text, words(&self.text).next()?);
                oldest(prefixes(spelled).filter_map(|word| search(word, &compare)))
            }
            Value::Int(_) | Value::Decimal(_) => {
                let digits = slice(&self.text, words(&self.text).next()?);
                // With thousands separators, the number's first word is its leading group.
                let leading = (digits.len() > 3).then(|| slice(digits, 0..(digits.len() - 1) % 3 + 1));
                let compare = |text: &str, at| self.number_at(text, at);
                oldest([digits].into_iter().chain(leading).filter_map(|word| search(word, &compare)))
            }
            Value::Url(_) | Value::Host(_) | Value::Site(_) => {
                // Escapes and punycode may be spelled out in the text, so their words lead nowhere.
                let plain = self.text.split('%').next().unwrap_or_default();
                let parts = plain.split(['.', '/']).filter(|part| !part.starts_with("xn--")).collect::<Vec<_>>();
                let cut = usize::from(plain.len() < self.text.len());
                let plain = parts.get(..parts.len().saturating_sub(cut)).unwrap_or_default().join(" ");
                search(slice(&plain, corpus.rarest(&plain)?), &|text, at| self.link_at(text, at))
            }
            _ => {
                let word = corpus.rarest(&self.text)?;
                search(slice(&self.text, word.clone()), &|text, at| self.literal_at(text, at.checked_sub(word.start)?))
            }
        }
    }

    /// The oldest source, up to `latest`, that holds the value in any spacing, punctuation or case.
    pub fn first_loosely(&self, corpus: &Corpus, latest: usize) -> Option<usize> {
        let squashed = squash(self.text.strip_prefix("www.").unwrap_or(&self.text));
        let number = self.value.number().is_some();
        let search = |word| {
            corpus.visit(word, |piece, at| match piece.source {
                source if source > latest => ControlFlow::Break(None),
                source if starts_loosely(slice(piece.text, at..piece.text.len()), &squashed, number) => {
                    ControlFlow::Break(Some(source))
                }
                _ => ControlFlow::Continue(()),
            })
        };
        let long_word = words(&self.text).next().map(|word| slice(&self.text, word));
        prefixes(&squashed).chain(long_word).filter_map(search).flatten().min()
    }

    fn literal_at(&self, text: &str, start: usize) -> Option<Range<usize>> {
        let mut span = start..start + self.text.len();
        let found = text.get(span.clone())?;
        let (same, glue) = match self.value {
            Value::Email(_) => (found.to_lowercase() == self.text, ".-_+'@%"),
            Value::Path(_) => {
                let found = found.replace('\\', "/");
                let drive = self.text.as_bytes().get(1) == Some(&b':');
                (found == self.text || (drive && found.eq_ignore_ascii_case(&self.text)), GLUE)
            }
            // A phrase is the same in a title as in a sentence. One word may be a password.
            Value::Text(_) if found.contains(' ') => (found.to_lowercase() == self.text.to_lowercase(), GLUE),
            _ => (found == self.text, GLUE),
        };
        let (before, mut after) = around(text, &span);
        if matches!(self.value, Value::Path(_)) {
            if before.ends_with(['/', '\\', '.', '~']) {
                return None;
            }
            if let Some(rest) = after.strip_prefix(['/', '\\']) {
                // A folder's own trailing slash is part of it; anything more is another path.
                if !trim_lexeme(rest.split(separates).next()?).is_empty() {
                    return None;
                }
                (span.end, after) = (span.end + 1, rest);
            }
        }
        // More words, or more of the last one, would make another command: `make deploy --dry-run`.
        let ends = after.trim_start_matches(['.', ',', '!']);
        if matches!(self.value, Value::Command(_))
            && !(after.is_empty()
                || after.starts_with(['`', '"', '\'', '\n', '\r'])
                || (ends.len() < after.len() && ends.chars().next().is_none_or(char::is_whitespace))
                || [" and ", " then "].iter().any(|word| after.starts_with(word)))
        {
            return None;
        }
        let numeric = self.text.bytes().all(|byte| byte.is_ascii_digit());
        let glue = if numeric { NUMBER_GLUE } else { glue };
        (same && !joined(before.chars().rev(), glue) && !joined(after.chars(), glue)).then_some(span)
    }

    fn account_at(&self, text: &str, at: usize) -> Option<Range<usize>> {
        let start = at.checked_sub(words(&self.text).next()?.start)?;
        let mut rest = text.get(start..)?;
        for wanted in self.text.chars() {
            let gap = rest.len() - rest.trim_start().len();
            let mut chars = slice(rest, gap.min(4)..rest.len()).chars();
            chars.next().filter(|c| c.to_uppercase().eq([wanted]))?;
            rest = chars.as_str();
        }
        let span = start..text.len() - rest.len();
        let (before, found) = (slice(text, 0..start), slice(text, span.clone()));
        if joined(before.chars().rev(), GLUE) || joined(rest.chars(), GLUE) {
            return None;
        }
        // An account printed in groups goes on for as long as the groups do.
        let groups = found.split_whitespace().map(str::len).collect::<Vec<_>>();
        let (first, last) = (*groups.first()?, *groups.last()?);
        let is_group = |word: &str| {
            has_digit(word) || (word.len() == 4 && word.bytes().all(|byte| byte.is_ascii_uppercase()) && word != "IBAN")
        };
        let full = if groups.len() > 1 { last >= first } else { last <= 4 };
        let next = rest.strip_prefix(' ').and_then(|rest| rest.split(|c| !is_word(c)).next());
        let previous = before.strip_suffix(' ').and_then(|before| before.rsplit(|c| !is_word(c)).next());
        let goes_on = full && has_digit(found) && next.is_some_and(|next| is_group(next) && next.len() <= last);
        let began =
            first <= 6 && previous.is_some_and(|group| is_group(group) && group.len() >= first && group.len() <= 6);
        let overran = groups.len() > 3 && groups.iter().rev().nth(1).is_some_and(|group| *group < first);
        (!goes_on && !began && !overran).then_some(span)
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
        let whole = !joined(before.chars().rev(), NUMBER_GLUE) && !joined(after.chars(), NUMBER_GLUE);
        (grouped && whole && found.number() == self.value.number()).then_some(span)
    }

    fn link_at(&self, text: &str, at: usize) -> Option<Range<usize>> {
        let inside = |c: &char| !separates(*c) || (c.is_ascii_punctuation() && self.text.contains(*c));
        let reach = |chars: &mut dyn Iterator<Item = char>| {
            chars.take(REACH).take_while(inside).map(char::len_utf8).sum::<usize>()
        };
        let mut start = at - reach(&mut text.get(..at)?.chars().rev());
        let mut lexeme = trim_lexeme(slice(text, start..at + reach(&mut text.get(at..)?.chars())));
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

/// Characters that make one longer name of what they stand between.
const GLUE: &str = ".-_/\\@+";
const NUMBER_GLUE: &str = ".-_/\\@+,:";

/// Whether the text that runs outward from a match continues it.
fn joined(outward: impl Iterator<Item = char>, glue: &str) -> bool {
    outward.take(4).find(|c| !glue.contains(*c)).is_some_and(is_word)
}

fn prefixes(word: &str) -> impl Iterator<Item = &str> {
    word.char_indices().take(LONGEST_FIRST_WORD).map(|(at, c)| slice(word, 0..at + c.len_utf8()))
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
