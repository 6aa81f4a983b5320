//! The formatter. It changes only the blank space between tokens, so it keeps the meaning and every comment.
//!
//! Declarations, a tool's clauses and a test's steps each start a line. Other line breaks are the author's, and stay.

use super::diagnostic::Diagnostics;
use super::program::SourceFile;
use super::report::Report;
use super::source;
use super::syntax::tree::{self, Kind, Node};

const INDENT: &str = "  ";

/// The text of `file` in the standard layout, with the line ends that it had. Only a syntax error prevents that.
pub fn format(file: &SourceFile) -> Result<String, Diagnostics> {
    let crlf = file.text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
    let mut files = [file.clone()];
    source::prepare(&mut files)?;
    let [file] = files;
    let mut printer = Printer { source: &file.text, out: String::new(), read: 0, indent: 0, last: None };
    let mut report = Report::default();
    tree::each_declaration(0, &file.text, &mut report, &mut |node, _| printer.node(node, Place::line(0)));
    printer.gap(file.text.len(), Place { closing: true, ..Place::line(0) }, 0);
    let out = printer.out;
    match report.finish() {
        Ok(_) => Ok(if crlf { out.replace('\n', "\r\n") } else { out }),
        Err(errors) => Err(Diagnostics::new(vec![file], errors)),
    }
}

/// How a token is laid out relative to the one before it.
#[derive(Clone, Copy)]
struct Place {
    /// Its indentation, should it start a line.
    indent: usize,
    breaks: Breaks,
    /// No space stands before it.
    tight: bool,
    /// It ends a bracket or the file, so no blank line stands before it.
    closing: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Breaks {
    Always,
    AsWritten,
    OnlyAfterComment,
}

impl Place {
    fn line(indent: usize) -> Place {
        Place { breaks: Breaks::Always, ..Place::inline(indent) }
    }

    fn inline(indent: usize) -> Place {
        Place { indent, breaks: Breaks::AsWritten, tight: false, closing: false }
    }
}

struct Printer<'s> {
    source: &'s str,
    out: String,
    /// How much of the source has been printed.
    read: usize,
    /// The indentation of the line being printed.
    indent: usize,
    last: Option<Kind>,
}

impl Printer<'_> {
    fn node(&mut self, node: Node<'_>, place: Place) {
        let mut children = node.children();
        let Some(first) = children.next() else { return self.token(node, place, place.indent) };
        if is_opener(first.kind()) {
            return self.brackets(node, place);
        }
        self.node(first, place);
        // What continues a declaration or a clause hangs one level below the line that it starts on.
        let flat = matches!(
            node.kind(),
            Kind::condition | Kind::operand | Kind::binder | Kind::comparison | Kind::value | Kind::term
        );
        let indent = if flat { place.indent } else { self.indent + 1 };
        let is_clause = |child: Node<'_>| {
            matches!(node.kind(), Kind::rule_decl | Kind::invariant)
                && matches!(child.kind(), Kind::never | Kind::when | Kind::remember | Kind::approver | Kind::because)
        };
        // If one clause of a rule has a line to itself, each has.
        let apart = node.children().any(|child| is_clause(child) && self.starts_line(child));
        for child in children {
            self.node(child, if apart && is_clause(child) { Place::line(indent) } else { Place::inline(indent) });
        }
    }

    fn brackets(&mut self, node: Node<'_>, place: Place) {
        let children: Vec<Node<'_>> = node.children().collect();
        let [open, items @ .., close] = children.as_slice() else { return };
        let body = matches!(node.kind(), Kind::tool_body | Kind::test_body);
        let call = matches!(node.kind(), Kind::parameters | Kind::inputs | Kind::arguments | Kind::key);
        let breaks = if body || call { Breaks::OnlyAfterComment } else { place.breaks };
        self.token(*open, Place { breaks, tight: call, ..place }, place.indent);

        let outer = if body { 0 } else { self.indent };
        let block = body
            && !items.is_empty()
            && (node.kind() == Kind::test_body || items.len() > 1 || node.text().contains('\n'));
        for item in items {
            self.node(*item, if block { Place::line(outer + 1) } else { Place::inline(outer + 1) });
        }
        // The closing bracket has a line to itself if the opening one ends its line.
        let opened = block || items.first().is_some_and(|&item| self.starts_line(item));
        let breaks = if opened { Breaks::Always } else { Breaks::OnlyAfterComment };
        let tight = items.is_empty() || close.kind() != Kind::close_brace;
        self.token(*close, Place { indent: outer, breaks, tight, closing: true }, outer + 1);
    }

    fn starts_line(&self, node: Node<'_>) -> bool {
        self.source.get(..node.span().start).unwrap_or_default().trim_end_matches([' ', '\t']).ends_with('\n')
    }

    fn token(&mut self, token: Node<'_>, mut place: Place, comment_indent: usize) {
        let kind = token.kind();
        if matches!(kind, Kind::comma | Kind::colon | Kind::question | Kind::dot) || self.last == Some(Kind::dot) {
            place = Place { breaks: Breaks::OnlyAfterComment, tight: true, ..place };
        }
        if self.gap(token.span().start, place, comment_indent) {
            self.indent = place.indent;
            self.out.push_str(&INDENT.repeat(place.indent));
        } else if !place.tight && !matches!(self.last, Some(Kind::open_paren | Kind::open_bracket)) {
            self.out.push(' ');
        }
        self.out.push_str(token.text());
        (self.read, self.last) = (token.span().end, Some(kind));
    }

    /// Prints the comments and line breaks up to `end`, and says whether a new line has begun.
    fn gap(&mut self, end: usize, place: Place, comment_indent: usize) -> bool {
        let gap = self.source.get(self.read..end).unwrap_or_default();
        let breaks = match place.breaks {
            Breaks::Always => true,
            Breaks::AsWritten => gap.contains('\n'),
            Breaks::OnlyAfterComment => gap.contains('#'),
        };
        if !breaks {
            return false;
        }
        let mut lines = gap.split('\n').map(str::trim).peekable();
        if self.last.is_some() {
            if let Some(trailing) = lines.next().filter(|comment| !comment.is_empty()) {
                self.out.push(' ');
                self.out.push_str(trailing);
            }
            self.out.push('\n');
        }
        let mut may_space = self.last.is_some_and(|last| !is_opener(last));
        let mut blank = false;
        while let Some(line) = lines.next() {
            if line.is_empty() {
                // The gap's last piece is the next token's indentation, so it does not count as a blank line.
                blank |= may_space && lines.peek().is_some();
                continue;
            }
            self.out.extend([if blank { "\n" } else { "" }, &INDENT.repeat(comment_indent), line, "\n"]);
            (may_space, blank) = (true, false);
        }
        if blank && !place.closing {
            self.out.push('\n');
        }
        true
    }
}

fn is_opener(kind: Kind) -> bool {
    matches!(kind, Kind::open_paren | Kind::open_bracket | Kind::open_brace)
}
