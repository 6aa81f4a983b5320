//! The parse tree of each declaration, which holds every token. Comments are what lies between tokens.

use pest::error::{Error, ErrorVariant, InputLocation};
use pest::iterators::Pairs;
use pest::{Parser, Token};

use super::{DECLARATIONS, errors, scan};
use crate::lang::Span;
use crate::lang::report::Report;

mod grammar {
    #[derive(pest_derive::Parser)]
    #[grammar = "../grammar/gate.pest"]
    pub struct Grammar;
}

pub use grammar::{Grammar, Rule as Kind};

/// A node, followed in its array by the nodes below it.
struct Raw {
    kind: Kind,
    start: usize,
    end: usize,
    below: usize,
}

#[derive(Clone, Copy)]
pub struct Node<'t> {
    file: usize,
    source: &'t str,
    raw: &'t Raw,
    below: &'t [Raw],
}

impl<'t> Node<'t> {
    pub fn kind(self) -> Kind {
        self.raw.kind
    }

    /// From its first token to its last.
    pub fn span(self) -> Span {
        Span { file: self.file, start: self.raw.start, end: self.raw.end }
    }

    pub fn text(self) -> &'t str {
        self.source.get(self.raw.start..self.raw.end).unwrap_or_default()
    }

    pub fn is_token(self) -> bool {
        self.below.is_empty()
    }

    pub fn children(self) -> impl Iterator<Item = Node<'t>> {
        let mut rest = self.below;
        std::iter::from_fn(move || {
            let (raw, after) = rest.split_first()?;
            let (below, siblings) = after.split_at_checked(raw.below)?;
            rest = siblings;
            Some(Node { raw, below, ..self })
        })
    }

    pub fn all(self, kind: Kind) -> impl Iterator<Item = Node<'t>> {
        self.children().filter(move |child| child.kind() == kind)
    }

    pub fn child(self, kind: Kind) -> Option<Node<'t>> {
        self.all(kind).next()
    }

    pub fn has(self, kind: Kind) -> bool {
        self.child(kind).is_some()
    }

    pub fn nth(self, index: usize) -> Option<Node<'t>> {
        self.children().nth(index)
    }

    /// The tokens below it, in order.
    pub fn tokens(self) -> impl Iterator<Item = Node<'t>> {
        self.below.iter().filter(|raw| raw.below == 0).map(move |raw| Node { raw, below: &[], ..self })
    }

    /// Its text on one line, without comments.
    pub fn one_line(self) -> String {
        let mut line = String::with_capacity(self.text().len());
        let mut end = self.raw.start;
        for token in self.tokens() {
            if token.raw.start > end {
                line.push(' ');
            }
            line.push_str(token.text());
            end = token.raw.end;
        }
        line
    }
}

/// Hands each declaration of a file to `visit`. After a syntax error, parsing resumes at the next declaration.
pub(in crate::lang) fn each_declaration(
    file: usize,
    source: &str,
    report: &mut Report,
    visit: &mut dyn FnMut(Node<'_>, &mut Report),
) {
    let Some(openers) = scan::line_openers(file, source, report) else { return };
    let mut nodes = Vec::new();
    let mut deliver = |pairs: Pairs<'_, Kind>, offset: usize, report: &mut Report| {
        flatten(pairs, offset, &mut nodes);
        let (raw, below) = nodes.split_first().filter(|(raw, _)| raw.kind != Kind::EOI)?;
        visit(Node { file, source, raw, below }, report);
        Some(raw.end)
    };
    let parse = |start: usize, end: usize| Grammar::parse(Kind::next, source.get(start..end).unwrap_or_default());
    let mut offset = 0;
    while !report.is_full() {
        let parsed =
            if report.errors() == 0 { parse(offset, source.len()) } else { parse_nearby(source, &openers, offset) };
        let error = match parsed {
            Ok(pairs) => match deliver(pairs, offset, report) {
                Some(end) => {
                    offset = end;
                    continue;
                }
                None => return,
            },
            Err(error) => error,
        };
        let at = offset + position(&error);
        let start = openers.get(openers.partition_point(|&opener| opener < offset)).filter(|start| **start < at);
        let keyword = start.map_or("", |start| scan::first_word(source.get(*start..).unwrap_or_default()));
        report.add(errors::describe(file, source, (keyword, at), &error.variant));
        // If the error is at a line's first word, the text before it may be a complete declaration: check that too.
        let mut lost = offset;
        if openers.binary_search(&at).is_ok()
            && let Ok(pairs) = parse(offset, at)
        {
            lost = deliver(pairs, offset, report).unwrap_or(offset);
        }
        let resume = resumption(source, &openers, offset, at);
        report.skip(source.get(lost..resume.unwrap_or(source.len())).unwrap_or_default());
        let Some(resume) = resume else { return };
        offset = resume;
    }
}

/// Parses one declaration from the next few lines, doubling them while the parse reaches the last. Used after the first
/// error, because pest scans its whole input to build each error.
fn parse_nearby<'s>(source: &'s str, openers: &[usize], start: usize) -> Result<Pairs<'s, Kind>, Error<Kind>> {
    let ahead = openers.get(openers.partition_point(|&opener| opener < start)..).unwrap_or_default();
    let mut lines = 16;
    while let Some(&[last, end]) = ahead.get(lines..lines + 2) {
        let parsed = Grammar::parse(Kind::next, source.get(start..end).unwrap_or_default());
        let reached = match &parsed {
            Ok(pairs) => pairs.peek().map_or(end, |pair| start + pair.as_span().end()),
            Err(error) => start + position(error),
        };
        if reached < last {
            return parsed;
        }
        lines *= 2;
    }
    Grammar::parse(Kind::next, source.get(start..).unwrap_or_default())
}

fn position(error: &Error<Kind>) -> usize {
    let (InputLocation::Pos(at) | InputLocation::Span((at, _))) = error.location;
    at
}

/// The keywords that could follow `text`, which starts with a declaration.
pub fn keywords_after(text: &str) -> Vec<String> {
    if scan::line_openers(0, text, &mut Report::default()).is_none() {
        return Vec::new();
    }
    // No grammar rule accepts NUL, so parsing fails there and the error lists the expected tokens.
    let text = format!("{text}\0");
    let mut rest = text.as_str();
    loop {
        match Grammar::parse(Kind::next, rest) {
            Ok(pairs) => match pairs.last().and_then(|pair| rest.get(pair.as_span().end()..)) {
                Some(after) if !after.is_empty() => rest = after,
                _ => return Vec::new(),
            },
            Err(error) => {
                return match error.variant {
                    ErrorVariant::ParsingError { positives, .. }
                        if error.location == InputLocation::Pos(rest.len() - 1) =>
                    {
                        errors::keywords(&positives)
                    }
                    _ => Vec::new(),
                };
            }
        }
    }
}

/// Where to resume parsing: the first line, from the error's on, that looks like a declaration and is indented no
/// deeper than the broken one.
fn resumption(source: &str, openers: &[usize], start: usize, error: usize) -> Option<usize> {
    let line_start = |offset: usize| source.get(..offset).and_then(|text| text.rfind('\n')).map_or(0, |end| end + 1);
    let indent = |offset: usize| offset - line_start(offset);
    let from = |offset: usize| openers.get(openers.partition_point(|&opener| opener < offset)..).unwrap_or_default();
    let margin = from(start).first().map_or(0, |&first| indent(first));
    from(line_start(error).max(start + 1)).iter().copied().find(|&opener| {
        let word = scan::first_word(source.get(opener..).unwrap_or_default()).to_ascii_lowercase();
        indent(opener) <= margin && DECLARATIONS.iter().any(|keyword| strsim::osa_distance(&word, keyword) <= 1)
    })
}

/// Flattens pest's tree into `nodes`. Spans end at their last token, without the trailing space that pest may include.
fn flatten(pairs: Pairs<'_, Kind>, offset: usize, nodes: &mut Vec<Raw>) {
    nodes.clear();
    let mut open = Vec::with_capacity(16);
    let mut last_end = offset;
    for token in pairs.tokens() {
        match token {
            Token::Start { rule, pos } => {
                open.push(nodes.len());
                nodes.push(Raw { kind: rule, start: offset + pos.pos(), end: 0, below: 0 });
            }
            Token::End { pos, .. } => {
                let Some((raw, below)) = open.pop().and_then(|index| nodes.get_mut(index..)?.split_first_mut()) else {
                    continue;
                };
                match below.first() {
                    Some(first) => raw.start = first.start,
                    None => last_end = offset + pos.pos(),
                }
                (raw.end, raw.below) = (last_end, below.len());
            }
        }
    }
}
