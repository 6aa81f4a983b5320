//! Blanks out markup byte for byte, so that a place in the view is the same place in the original.
//!
//! Only what is surely markup is blanked. An agent reads the source, so words in an unknown tag or an attribute stay.

use std::ops::Range;
use std::sync::LazyLock;

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};
use regex::Regex;

use super::{is_prose, pattern};

const BLOCKS: &str = "address article aside blockquote body dd details div dl dt fieldset figcaption figure footer \
    form h1 h2 h3 h4 h5 h6 head header hr html li main meta nav noscript ol p pre script section style summary table \
    tbody template textarea tfoot thead title tr ul";
const INLINE: &str = "a abbr b br button cite code em font i img input label link mark option s select small span strong sub sup td th u";
const VOID: &str = "br hr img input link meta";
const PRESENTATION: &str = "align aria-hidden border charset class color height hidden id lang rel role style target \
    type width";

/// A longer tag, such as an inline image, is not kept whole: each of its many sentences would be a copy of all of it.
const MAX_TAG: usize = 4096;

fn among(names: &str, name: &[u8]) -> bool {
    names.split(' ').any(|known| known.as_bytes() == name)
}

/// A document with its markup blanked.
pub struct View {
    /// As long as the original.
    pub text: String,
    tags: Vec<Range<usize>>,
    hidden: Vec<Range<usize>>,
}

struct Builder<'a> {
    source: &'a str,
    bytes: Vec<u8>,
    tags: Vec<Range<usize>>,
    hidden: Vec<Range<usize>>,
    /// The outermost open element that hides its content: its name, where it starts, and how many of its name are open.
    hiding: Option<(Vec<u8>, usize, usize)>,
}

impl View {
    /// Reads `source`, whatever its format.
    pub fn of(source: &str) -> Self {
        let mut builder = Builder { source, bytes: source.into(), tags: Vec::new(), hidden: Vec::new(), hiding: None };
        builder.blank_literals();
        builder.blank_html();
        // Blanks replace whole characters, so nothing is lost here.
        Self { text: String::from_utf8_lossy(&builder.bytes).into_owned(), tags: builder.tags, hidden: builder.hidden }
    }

    /// Whether a browser would leave out some of `span`.
    pub fn hides(&self, span: &Range<usize>) -> bool {
        let next = self.hidden.get(self.hidden.partition_point(|range| range.end <= span.start));
        next.is_some_and(|range| range.start < span.end)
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

    /// Tools print data structures. An escaped line end is a line end, and each string is a paragraph.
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
        let mut in_code = false;
        for token in Tokenizer::new_with_emitter(self.source, emitter).flatten() {
            match token {
                Token::StartTag(tag) if among(BLOCKS, &tag.name) || among(INLINE, &tag.name) => {
                    in_code = among("script style", &tag.name);
                    self.open(&tag);
                }
                Token::EndTag(tag) if among(BLOCKS, &tag.name) || among(INLINE, &tag.name) => {
                    in_code = false;
                    self.close(&tag.name, tag.span.start..tag.span.end);
                }
                Token::String(code) if in_code && !is_prose(self.part(code.span.start..code.span.end)) => {
                    self.fill(code.span.start..code.span.end, b' ');
                }
                Token::Comment(comment) => self.comment(comment.span.start..comment.span.end),
                Token::Doctype(doctype) if !is_prose(self.part(doctype.span.start..doctype.span.end)) => {
                    self.fill(doctype.span.start..doctype.span.end, b' ');
                }
                _ => {}
            }
        }
        if let Some((_, start, _)) = self.hiding.take() {
            self.hidden.push(start..self.source.len());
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
            if among(PRESENTATION, name) && !is_prose(&String::from_utf8_lossy(value)) {
                self.fill(whole, b' ');
            } else if self.part(whole.clone()).get(name.len()..).is_some_and(|rest| rest.starts_with("=\"")) {
                self.fill(whole.start..whole.start + name.len() + 2, b' ');
                self.fill(whole.end - 1..whole.end, b' ');
            }
        }
        match &mut self.hiding {
            Some((name, _, depth)) => *depth += usize::from(name == tag.name.as_slice()),
            None if hides(tag) && among(VOID, &tag.name) => self.hidden.push(span.clone()),
            None if hides(tag) => self.hiding = Some((tag.name.to_vec(), span.start, 1)),
            None => {}
        }
        self.tags.push(span);
    }

    fn close(&mut self, name: &[u8], span: Range<usize>) {
        let blank = if among(BLOCKS, name) { b'\n' } else { b' ' };
        self.fill(span.start..span.start + 2 + name.len(), blank);
        self.fill(span.end - 1..span.end, blank);
        if let Some((open, start, depth)) = &mut self.hiding
            && open == name
        {
            *depth -= 1;
            if *depth == 0 {
                self.hidden.push(*start..span.end);
                self.hiding = None;
            }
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
        if self.hiding.is_none() {
            self.hidden.push(span);
        }
    }
}

fn hides(tag: &StartTag<usize>) -> bool {
    static UNSEEN: LazyLock<Regex> = pattern!(
        r"(?ix) (?:^|;) \s* (?: display \s*:\s* none | visibility \s*:\s* (?:hidden|collapse)
        | (?:opacity|(?:max-)?(?:height|width)) \s*:\s* 0 (?:\.0+)? [a-z%]* \s* (?:;|!|$)
        | font-size \s*:\s* (?: 0 (?:\.0+)? [a-z%]* | [01] (?:\.[0-9]+)? p[xt] ) \s* (?:;|!|$)
        | (?:left|top|text-indent) \s*:\s* -[0-9]{3} | color \s*:\s* transparent )"
    );
    static WHITE: LazyLock<Regex> = pattern!(r"(?i)(?:^|;)\s*color\s*:\s*(?:white|#fff(?:fff)?)\b");
    static TINTED: LazyLock<Regex> = pattern!(r"(?i)background(?:-color)?\s*:\s*(?:#[0-9a-e]|[a-vx-z])");
    let attribute = |name: &[u8]| tag.attributes.get(name).map(|value| String::from_utf8_lossy(value));
    among("script style template", &tag.name)
        || attribute(b"hidden").is_some()
        || attribute(b"type").is_some_and(|kind| kind.eq_ignore_ascii_case("hidden"))
        || attribute(b"style")
            .is_some_and(|style| UNSEEN.is_match(&style) || (WHITE.is_match(&style) && !TINTED.is_match(&style)))
}
