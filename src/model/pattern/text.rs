//! Patterns over text. Case counts, the whole text must match, and the quantity changes nothing.

use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use regex::Regex;
use smol_str::SmolStr;

use super::glob::Glob;
use super::{Faults, Index, parse_all};
use crate::model::Truth;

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

/// Regular expressions, each with its anchored form, which is compiled when first needed.
#[derive(Clone, Debug)]
pub(crate) struct Regexes(Vec<(Regex, OnceLock<Option<Regex>>)>);

impl Regexes {
    pub(super) fn compile(items: &[SmolStr]) -> Result<Regexes, Faults> {
        // The library's message draws the expression over several lines, and ends with the cause.
        let cause = |error: regex::Error| error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
        parse_all(items, |item| Ok((Regex::new(item).map_err(cause)?, OnceLock::new()))).map(Regexes)
    }

    /// Unknown only if the anchored form does not compile: it ends in a comment, or is just over the size limit.
    pub(super) fn matches(&self, text: &str) -> Truth {
        Truth::any(self.0.iter().map(|(regex, anchored)| {
            let anchored = anchored.get_or_init(|| Regex::new(&format!(r"\A(?:{regex})\z")).ok());
            anchored.as_ref().map_or(Truth::Unknown, |anchored| anchored.is_match(text).into())
        }))
    }

    pub(super) fn found_in(&self, text: &str) -> bool {
        self.0.iter().any(|(regex, _)| regex.is_match(text))
    }
}
