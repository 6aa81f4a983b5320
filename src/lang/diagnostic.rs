//! Errors and warnings about a policy, and how a terminal shows them.

use std::fmt;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::program::{SourceFile, Span};
use super::source::{Lines, Position};
use crate::model::visible;

/// Bytes of a line shown on each side of a marked span, and the most that is marked.
const CONTEXT: usize = 200;
const UNREADABLE: &str = "unreadable";

/// Whether a diagnostic stops a policy from loading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    /// An error: the policy does not load.
    Error,
    /// Probably a mistake, but the policy loads.
    Warning,
    /// Only information: the policy loads.
    Note,
}

impl Severity {
    /// `error`, `warning` or `note`.
    pub fn as_str(self) -> &'static str {
        match self {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Note => "note",
        }
    }
}

/// One thing that is wrong with a policy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// Whether the policy still loads.
    pub severity: Severity,
    /// A stable name for this kind of fault, such as `unknown_name`.
    pub code: &'static str,
    /// What is wrong.
    pub message: String,
    /// Where, unless the policy could not be read.
    pub span: Option<Span>,
    /// What to do about it.
    pub hint: Option<String>,
}

impl Diagnostic {
    /// A fault that stops the policy from loading.
    pub fn error(code: &'static str, span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Error, code, message: message.into(), span: Some(span), hint: None }
    }

    /// Something legal that is probably not meant.
    pub fn warning(code: &'static str, span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Warning, ..Diagnostic::error(code, span, message) }
    }

    /// Something that the author may want to know.
    pub fn note(code: &'static str, span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Note, ..Diagnostic::error(code, span, message) }
    }

    pub(super) fn unreadable(message: String, hint: Option<&str>) -> Diagnostic {
        Diagnostic { severity: Severity::Error, code: UNREADABLE, message, span: None, hint: hint.map(str::to_owned) }
    }

    /// Adds what to do about it.
    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Diagnostic {
        Diagnostic { hint: Some(hint.into()), ..self }
    }

    /// The message, then the hint, for places that cannot show them apart.
    pub fn full_message(&self) -> String {
        self.hint.as_ref().map_or_else(|| self.message.clone(), |hint| format!("{}\nhelp: {hint}", self.message))
    }
}

/// Where a diagnostic points.
#[derive(Clone, Copy, Debug)]
pub struct Location<'a> {
    /// The file.
    pub path: &'a Path,
    /// The first character.
    pub start: Position,
    /// Just past the last.
    pub end: Position,
}

/// Diagnostics in source order, with the files that they point into.
#[derive(Clone)]
pub struct Diagnostics {
    files: Vec<SourceFile>,
    items: Vec<Diagnostic>,
}

impl Diagnostics {
    /// Pairs diagnostics with the files that their spans index, such as [`super::Program::files`].
    #[cfg_attr(feature = "internals", visibility::make(pub))]
    pub(crate) fn new(files: Vec<SourceFile>, mut items: Vec<Diagnostic>) -> Diagnostics {
        items.sort_by_key(|item| item.span);
        Diagnostics { files, items }
    }

    /// The diagnostics.
    pub fn items(&self) -> &[Diagnostic] {
        &self.items
    }

    /// The files that a diagnostic's span points into.
    pub fn files(&self) -> &[SourceFile] {
        &self.files
    }

    /// Each diagnostic with its location, if it has one.
    pub fn located(&self) -> impl Iterator<Item = (&Diagnostic, Option<Location<'_>>)> {
        let mut files: Vec<_> =
            self.files.iter().map(|file| (file, Lines::new(&file.text), Position::default())).collect();
        self.items.iter().map(move |item| {
            let location = item.span.and_then(|span| {
                let (file, lines, start) = files.get_mut(span.file)?;
                *start = lines.position(&file.text, span.start, *start);
                Some(Location { path: &file.path, start: *start, end: lines.position(&file.text, span.end, *start) })
            });
            (item, location)
        })
    }

    /// How many have this severity.
    pub fn count(&self, severity: Severity) -> usize {
        self.items.iter().filter(|item| item.severity == severity).count()
    }

    /// Whether the policy could not be read at all.
    pub fn is_unreadable(&self) -> bool {
        self.items.iter().any(|item| item.code == UNREADABLE)
    }

    /// As `Display` shows them, with ANSI colours.
    pub fn styled(&self) -> String {
        self.render(&Renderer::styled())
    }

    fn render(&self, renderer: &Renderer) -> String {
        let lines: Vec<Lines> = self.files.iter().map(|file| Lines::new(&file.text)).collect();
        let rendered = self.items.iter().map(|item| {
            let level = match item.severity {
                Severity::Error => Level::ERROR,
                Severity::Warning => Level::WARNING,
                Severity::Note => Level::NOTE,
            };
            let mut group = Group::with_title(level.primary_title(one_line(&item.message)).id(item.code));
            if let Some(span) = item.span
                && let Some((file, lines)) = self.files.get(span.file).zip(lines.get(span.file))
            {
                group = group.element(excerpt(file, lines, span));
            }
            if let Some(hint) = &item.hint {
                group = group.element(Level::HELP.message(one_line(hint)));
            }
            renderer.render(&[group])
        });
        rendered.collect::<Vec<_>>().join("\n\n")
    }
}

/// Escapes line breaks and hidden characters, so that policy text quoted in a message cannot forge lines of output.
fn one_line(text: &str) -> String {
    visible(text).replace('\n', "\\n")
}

/// The first line of `span`, marked. Only that much is handed on, so that the cost does not grow with the file.
fn excerpt(file: &SourceFile, lines: &Lines, span: Span) -> Snippet<'static, annotate_snippets::Annotation<'static>> {
    let line = lines.line(span.start);
    let range = lines.range(line);
    let cut = |offset: usize| file.text.floor_char_boundary(offset.clamp(range.start, range.end));
    let piece = |start, end| visible(file.text.get(cut(start)..cut(end)).unwrap_or_default());
    let end = span.end.min(span.start + CONTEXT);
    let before = piece(span.start.saturating_sub(CONTEXT), span.start);
    let marked = piece(span.start, end);
    Snippet::source(format!("{before}{marked}{}", piece(end, end + CONTEXT)))
        .path(one_line(&file.path.to_string_lossy()))
        .line_start(line + 1)
        .annotation(AnnotationKind::Primary.span(before.len()..before.len() + marked.len()))
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(&Renderer::plain()))
    }
}

// `unwrap` and `main` print `Debug`. A derived one would dump whole files and bury the errors, so reuse `Display`.
impl fmt::Debug for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n{self}")
    }
}

impl std::error::Error for Diagnostics {}
