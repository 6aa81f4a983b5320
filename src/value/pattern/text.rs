//! Patterns over text. Case counts, the whole text must match, and the quantity changes nothing.

use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use regex_automata::meta::{BuildError, Regex};
use regex_automata::nfa::thompson::WhichCaptures;
use regex_automata::{Anchored, Input, MatchKind};
use smol_str::SmolStr;

use super::glob::Glob;
use super::{Faults, Index, parse_all};

/// `*` is any text, and `\*` is a star.
pub(super) fn compile(items: &[SmolStr]) -> Index<Glob> {
    let parse = |item: &SmolStr| {
        let mut pieces: Vec<String> = Vec::new();
        let mut joins = false;
        let mut parts = item.split('*').peekable();
        while let Some(part) = parts.next() {
            let escaped = part.strip_suffix('\\').filter(|_| parts.peek().is_some());
            let text = escaped.map_or_else(|| part.to_owned(), |before| format!("{before}*"));
            match pieces.last_mut() {
                Some(last) if joins => last.push_str(&text),
                _ => pieces.push(text),
            }
            joins = escaped.is_some();
        }
        pieces.into_iter().collect()
    };
    Index::new(items.iter().map(parse).collect(), |glob: &Glob| glob.literal().cloned())
}

pub(super) fn matches(globs: &Index<Glob>, text: &str) -> bool {
    globs.under(text).next().is_some() || globs.unfiled().any(|glob| glob.matches(text))
}

/// Looks for all the literal items of a long list in one pass. It is built when first needed.
#[derive(Clone, Debug, Default)]
pub(super) struct Search(OnceLock<Option<AhoCorasick>>);

impl Search {
    pub(super) fn finds(&self, globs: &Index<Glob>, text: &str) -> bool {
        let build = || AhoCorasick::new(globs.items().iter().filter_map(Glob::literal).map(SmolStr::as_str)).ok();
        match self.0.get_or_init(|| (globs.items().len() > 16).then(build)?) {
            Some(literals) => literals.is_match(text) || globs.unfiled().any(|glob| glob.found_in(text)),
            None => globs.items().iter().any(|glob| glob.found_in(text)),
        }
    }
}

/// Regular expressions. Each reports its longest match, so that one compiled form serves to match and to search.
#[derive(Clone, Debug)]
pub(crate) struct Regexes(Vec<Regex>);

impl Regexes {
    pub(super) fn compile(items: &[SmolStr]) -> Result<Regexes, Faults> {
        let cause = |error: BuildError| match error.syntax_error() {
            // The library's error has several lines; keep only the last, which gives the cause.
            Some(error) => error.to_string().lines().last().unwrap_or_default().replace("error: ", ""),
            None => "the expression is too large once its repetitions are spelled out".to_owned(),
        };
        let mut builder = Regex::builder();
        builder.configure(Regex::config().match_kind(MatchKind::All).which_captures(WhichCaptures::Implicit));
        parse_all(items, |item| builder.build(item).map_err(cause)).map(Regexes)
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        let input = Input::new(text).anchored(Anchored::Yes);
        self.0.iter().any(|regex| regex.search_half(&input).is_some_and(|end| end.offset() == text.len()))
    }

    pub(super) fn found_in(&self, text: &str) -> bool {
        self.0.iter().any(|regex| regex.is_match(text))
    }
}
