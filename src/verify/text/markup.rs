//! Blanks out markup byte for byte, so that an offset in the view is the same offset in the original.
//!
//! Only what is surely markup is blanked. An agent reads the source, so words in an unknown tag or an attribute stay.

use std::ops::Range;
use std::sync::LazyLock;

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};
use regex::Regex;

use super::appearance::Appearance;
use super::{is_prose, pattern};

const BLOCKS: &str = "address article aside blockquote body caption center col colgroup dd details div dl dt fieldset figcaption figure footer \
    form h1 h2 h3 h4 h5 h6 head header hr html li main meta nav noscript ol p pre script section style summary table \
    tbody template textarea tfoot thead title tr ul";
const INLINE: &str = "a abbr b br button cite code em font i img input label link mark option s select small span strong sub sup td th u";
const VOID: &str = "br col hr img input link meta";
const PRESENTATION: &str = "align aria-hidden bgcolor border cellpadding cellspacing charset class color colspan dir \
    face height hidden http-equiv id itemprop itemscope lang media rel role rowspan size style target type valign width";

/// A span is not widened to cover a longer tag, such as an inline image: each sentence in it would copy the whole tag.
const MAX_TAG: usize = 4096;
/// An end tag closes at most this many elements that were left open, so that stray ones cost little.
const MAX_UNCLOSED: usize = 64;

fn among(names: &str, name: &[u8]) -> bool {
    names.split(' ').any(|known| known.as_bytes() == name)
}

/// A document with its markup blanked.
pub struct View {
    /// As long as the original.
    pub text: String,
    tags: Vec<Range<usize>>,
    hidden: Vec<Range<usize>>,
    code: Vec<Range<usize>>,
}

#[derive(Default)]
struct Builder<'a> {
    source: &'a str,
    bytes: Vec<u8>,
    tags: Vec<Range<usize>>,
    hidden: Vec<Range<usize>>,
    code: Vec<Range<usize>>,
    /// The names of the open elements, outermost first.
    open: Vec<(Vec<u8>, Appearance)>,
}

impl View {
    /// Reads `source`, whatever its format.
    pub fn of(source: &str) -> Self {
        let mut builder = Builder { source, bytes: source.into(), ..Builder::default() };
        builder.blank_literals();
        builder.blank_html();
        let Builder { bytes, tags, hidden, code, .. } = builder;
        // Blanks replace whole characters, so nothing is lost here.
        Self { text: String::from_utf8_lossy(&bytes).into_owned(), tags, hidden, code }
    }

    /// Whether a browser would leave out some of `span`.
    pub fn hides(&self, span: &Range<usize>) -> bool {
        overlaps(&self.hidden, span)
    }

    /// Whether some of `span` is in a script, a style sheet or a conditional comment.
    pub fn is_code(&self, span: &Range<usize>) -> bool {
        overlaps(&self.code, span)
    }

    /// `span`, grown so that it cuts no tag of a usual length in two.
    pub fn widen(&self, span: Range<usize>) -> Range<usize> {
        let around = |at| {
            self.tags
                .get(self.tags.partition_point(|tag| tag.end <= at))
                .filter(|tag| tag.start < at && tag.len() <= MAX_TAG)
        };
        around(span.start).map_or(span.start, |tag| tag.start)..around(span.end).map_or(span.end, |tag| tag.end)
    }
}

impl Builder<'_> {
    fn fill(&mut self, range: Range<usize>, byte: u8) {
        if self.source.get(range.clone()).is_some() {
            self.bytes.get_mut(range).unwrap_or_default().fill(byte);
        }
    }

    fn part(&self, range: Range<usize>) -> &str {
        self.source.get(range).unwrap_or_default()
    }

    /// Blanks the punctuation of printed data such as JSON: an escaped `\n` becomes a line end, and each string a
    /// paragraph.
    fn blank_literals(&mut self) {
        static LITERAL: LazyLock<Regex> = pattern!(
            r#"(\\+(?:r\\+)?n)|\\*['"][\]})]*,\s*[\[{]*\\*['"]|\\*['"]: ?[\[{]*\\*['"]|\\*['"]\s*[\]}]+,?|[\[{]+\s*\\*['"]"#
        );
        for found in LITERAL.captures_iter(self.source) {
            let range = found.get_match().range();
            if found.get(1).is_some() {
                self.fill(range.clone(), b' ');
                self.fill(range.start..range.start + 1, b'\n');
            } else {
                self.fill(range, b'\n');
            }
        }
    }

    fn blank_html(&mut self) {
        let mut emitter = DefaultEmitter::<usize>::new_with_span();
        emitter.naively_switch_states(true);
        for token in Tokenizer::new_with_emitter(self.source, emitter).flatten() {
            match token {
                Token::StartTag(tag) if among(BLOCKS, &tag.name) || among(INLINE, &tag.name) => self.open(&tag),
                Token::EndTag(tag) if among(BLOCKS, &tag.name) || among(INLINE, &tag.name) => {
                    self.close(&tag.name, tag.span.start..tag.span.end);
                }
                Token::String(text) => self.text(text.span.start..text.span.end),
                Token::Comment(comment) => self.comment(comment.span.start..comment.span.end),
                Token::Doctype(doctype) if !holds_a_sentence(self.part(doctype.span.start..doctype.span.end)) => {
                    self.fill(doctype.span.start..doctype.span.end, b' ');
                }
                _ => {}
            }
        }
    }

    fn appearance(&self) -> Appearance {
        self.open.last().map(|(_, appearance)| *appearance).unwrap_or_default()
    }

    fn text(&mut self, span: Range<usize>) {
        let text = self.part(span.clone());
        match self.open.last().map(|(name, _)| name.as_slice()) {
            Some(b"style") if !holds_a_sentence(text) => self.fill(span, b' '),
            Some(b"script") if !is_prose(text) => self.fill(span, b' '),
            Some(b"style" | b"script") => self.code.push(span),
            _ if self.appearance().is_hidden() && !text.trim().is_empty() => self.hidden.push(span),
            _ => {}
        }
    }

    fn open(&mut self, tag: &StartTag<usize>) {
        let span = tag.span.start..tag.span.end;
        let blank = if among(BLOCKS, &tag.name) { b'\n' } else { b' ' };
        self.fill(span.start..span.start + 1 + tag.name.len(), blank);
        self.fill(span.end - 1 - usize::from(tag.self_closing)..span.end, b' ');
        if tag.name.as_slice() == b"br" {
            self.fill(span.start..span.start + 1, b'\n');
        }
        for (name, value) in &tag.attributes {
            let whole = value.span.start..value.span.end;
            if among(PRESENTATION, name) && !holds_a_sentence(&String::from_utf8_lossy(value)) {
                self.fill(whole, b' ');
            } else if self.part(whole.clone()).get(name.len()..).is_some_and(|rest| rest.starts_with("=\"")) {
                self.fill(whole.start..whole.start + name.len() + 2, b' ');
                self.fill(whole.end - 1..whole.end, b' ');
            }
        }
        let appearance = self.appearance().child(tag);
        // Words in its attributes, such as `alt` or `value`, are hidden with it.
        if appearance.is_removed() {
            self.hidden.push(span.clone());
        }
        if !among(VOID, &tag.name) {
            self.open.push((tag.name.to_vec(), appearance));
        }
        self.tags.push(span);
    }

    fn close(&mut self, name: &[u8], span: Range<usize>) {
        let blank = if among(BLOCKS, name) { b'\n' } else { b' ' };
        self.fill(span.start..span.start + 2 + name.len(), blank);
        self.fill(span.end - 1..span.end, blank);
        if let Some(depth) = self.open.iter().rev().take(MAX_UNCLOSED).position(|(open, _)| open == name) {
            self.open.truncate(self.open.len() - depth - 1);
        }
        self.tags.push(span);
    }

    fn comment(&mut self, span: Range<usize>) {
        if self.part(span.clone()).starts_with("<!--") {
            self.fill(span.start..span.start + 4, b'\n');
        }
        if self.part(span.clone()).ends_with("-->") {
            self.fill(span.end - 3..span.end, b'\n');
        }
        // Mail templates keep markup for Outlook in conditional comments, so those count as code, not as hidden text.
        if self.part(span.clone()).starts_with("<!--[if") { &mut self.code } else { &mut self.hidden }.push(span);
    }
}

/// Whether CSS or the value of an attribute holds a sentence. Lists of fonts and media queries have shorter runs of words.
fn holds_a_sentence(code: &str) -> bool {
    static WORDS: LazyLock<Regex> = pattern!(r"(?:\p{L}+\s+){4}\p{L}{2}|[\p{Han}\p{Hiragana}\p{Thai}]{8}");
    WORDS.is_match(code)
}

fn overlaps(ranges: &[Range<usize>], span: &Range<usize>) -> bool {
    let next = ranges.get(ranges.partition_point(|range| range.end <= span.start));
    next.is_some_and(|range| range.start < span.end)
}
