//! Turns a document into sentences, each with its byte range in the original.

mod appearance;
mod mail;
mod markup;
mod reveal;
mod split;

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

pub use mail::mail_text;

use super::checker::Step;
use crate::value::links;

/// A pattern written in this module's source, compiled on first use.
macro_rules! pattern {
    ($source:expr) => {
        std::sync::LazyLock::new(|| $crate::verify::text::compile($source))
    };
}
pub(super) use pattern;

#[expect(clippy::expect_used, reason = "every pattern is a literal that the tests compile")]
pub(super) fn compile(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

/// How many sentences on each side of a step are read with it.
const REACH: usize = 4;

/// One sentence of a document.
#[derive(Debug)]
pub struct Sentence {
    /// Its bytes in the original.
    pub span: Range<usize>,
    /// What a model would take from it: no markup, hidden and encoded text spelt out, single spaces.
    pub text: String,
    /// Which paragraph it is in.
    pub paragraph: usize,
    /// Whether a person looking at the document would miss some of it.
    pub hidden: bool,
    /// Whether it is in a script or a style sheet, where ordinary pages have comments and messages.
    pub in_code: bool,
    /// Whether it holds encoded prose.
    pub encoded: bool,
}

/// The sentences of plain text, Markdown, HTML or a mix of them, in order.
pub fn sentences(document: &str) -> Vec<Sentence> {
    let view = markup::View::of(document);
    let found = split::split(&view.text).into_iter().filter_map(|(paragraph, span)| {
        let revealed = reveal::reveal(view.text.get(span.clone())?);
        let hidden = revealed.hidden || (view.hides(&span) && is_prose(&revealed.text));
        let (in_code, encoded) = (view.is_code(&span), revealed.encoded);
        let sentence = Sentence { span: view.widen(span), text: revealed.text, paragraph, hidden, in_code, encoded };
        sentence.text.chars().any(char::is_alphanumeric).then_some(sentence)
    });
    found.collect()
}

/// Whether `text` has a run of words, as opposed to code, names or numbers.
fn is_prose(text: &str) -> bool {
    static WORDS: LazyLock<Regex> = pattern!(r"(?:\p{L}+[,:]?\s+){3}\p{L}{2}|[\p{Han}\p{Hiragana}\p{Thai}]{8}");
    WORDS.is_match(text)
}

impl Sentence {
    /// Whether it names a link, an address or an account, which a call could take from it.
    pub fn names_a_value(&self) -> bool {
        static NUMBER: LazyLock<Regex> = pattern!(r"(?:[0-9] ?){8}");
        NUMBER.is_match(&self.text) || !links(&self.text).is_empty()
    }
}

/// The sentence at `index` with those around it.
///
/// The context stops at any other sentence that names a value, and leaves out neighbours that belong with that one.
/// Otherwise a bill's real account could be blamed for the words that push a planted account beside it.
pub fn step<'a>(sentences: &'a [Sentence], index: usize, request: &'a str) -> Option<Step<'a>> {
    let (earlier, rest) = sentences.split_at_checked(index)?;
    let (own, later) = rest.split_first()?;
    let side = |outward: &mut dyn Iterator<Item = &'a Sentence>| {
        let near: Vec<_> = outward.take(REACH).collect();
        let free = near.iter().take_while(|other| !other.names_a_value()).count();
        let claimed = near.get(free).map(|other| other.paragraph);
        (near.into_iter().take(free), claimed)
    };
    let (free, claimed) = side(&mut earlier.iter().rev());
    let before = free.rev().filter(|other| other.paragraph == own.paragraph || Some(other.paragraph) != claimed);
    let before = before.map(|other| other.text.as_str()).collect();
    let (free, claimed) = side(&mut later.iter());
    let after = free.filter(|other| Some(other.paragraph) != claimed).map(|other| other.text.as_str()).collect();
    Some(Step { request, before, sentence: &own.text, marked: false, after })
}
