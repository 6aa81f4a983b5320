//! Answers an editor's questions about a document. `None` is the protocol's `null`.

use std::cell::Cell;

use serde_json::{Value, json};

use super::workspace::Workspace;
use super::{Cursor, range};
use crate::lang::{self, Lines, Outline, Position, SourceFile, Span, Symbol, SymbolKind};

/// The most lines of a declaration, and the most declarations, that a hover shows.
const HOVER_LINES: usize = 30;
const HOVER_SYMBOLS: usize = 5;

/// A document within its policy, and perhaps a place in it.
pub struct Query<'w> {
    workspace: &'w Workspace,
    files: Vec<SourceFile>,
    lines: Vec<Lines>,
    file: usize,
    offset: Option<usize>,
    /// The file and start of the last range. Counting on from there keeps many names on one line cheap.
    last: Cell<(usize, Position)>,
}

impl<'w> Query<'w> {
    pub fn new(workspace: &'w Workspace, uri: &str, cursor: Option<Cursor>) -> Option<Self> {
        let (files, file) = workspace.policy_of(uri)?;
        if files.iter().map(|file| file.text.len()).sum::<usize>() > lang::limits::MAX_BYTES {
            return None;
        }
        let lines: Vec<Lines> = files.iter().map(|file| Lines::new(&file.text)).collect();
        let (text, index) = (&files.get(file)?.text, lines.get(file)?);
        let offset = cursor.map(|cursor| index.offset(text, cursor.line, cursor.character));
        Some(Query { workspace, files, lines, file, offset, last: Cell::default() })
    }

    fn range(&self, span: Span) -> Option<Value> {
        let (text, lines) = (&self.files.get(span.file)?.text, self.lines.get(span.file)?);
        let (file, known) = self.last.get();
        let start = lines.position(text, span.start, if file == span.file { known } else { Position::default() });
        self.last.set((span.file, start));
        Some(range(start, lines.position(text, span.end, start)))
    }

    /// The lines of a declaration, with the comment above it, as Markdown.
    fn excerpt(&self, span: Span) -> Option<String> {
        let (text, lines) = (&self.files.get(span.file)?.text, self.lines.get(span.file)?);
        let line = |number| text.get(lines.range(number)).unwrap_or_default();
        let first = lines.line(span.start);
        let comments =
            (0..first).rev().take(HOVER_LINES / 2).take_while(|&above| line(above).trim_start().starts_with('#'));
        let shown = (comments.last().unwrap_or(first)..=lines.line(span.end)).take(HOVER_LINES);
        let code = shown.map(line).collect::<Vec<_>>().join("\n");
        // A fence longer than any run of backticks inside keeps the policy's text from becoming Markdown.
        let fence = "`".repeat(code.split(|character| character != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
        Some(format!("{fence}gate\n{code}\n{fence}"))
    }
}

pub fn hover(query: &Query<'_>) -> Option<Value> {
    let (span, symbols) = Outline::new(&query.files).meaning(query.file, query.offset?)?;
    let describe =
        |symbol: &Symbol| symbol.declared.map_or(Some(symbol.meaning.to_owned()), |(_, whole)| query.excerpt(whole));
    let mut parts: Vec<String> = symbols.iter().take(HOVER_SYMBOLS).filter_map(describe).collect();
    parts.dedup();
    let contents = json!({ "kind": "markdown", "value": parts.join("\n\n") });
    (!parts.is_empty()).then(|| json!({ "contents": contents, "range": query.range(span) }))
}

pub fn definition(query: &Query<'_>) -> Option<Value> {
    let (_, symbols) = Outline::new(&query.files).meaning(query.file, query.offset?)?;
    let locations = symbols.iter().filter_map(|symbol| {
        let (name, _) = symbol.declared?;
        Some(json!({ "uri": query.workspace.uri(&query.files.get(name.file)?.path)?, "range": query.range(name)? }))
    });
    Some(locations.collect())
}

pub fn completion(query: &Query<'_>) -> Option<Value> {
    let (typed, symbols) = Outline::completions(&query.files, query.file, query.offset?)?;
    let range = query.range(typed)?;
    let items = symbols.iter().map(|symbol| {
        json!({
            "label": symbol.name,
            "kind": kinds(symbol.kind).0,
            "detail": symbol.meaning,
            "textEdit": { "range": range, "newText": lang::spell_name(&symbol.name) },
        })
    });
    Some(items.collect())
}

pub fn formatting(query: &Query<'_>) -> Option<Value> {
    let file = query.files.get(query.file)?;
    let formatted = lang::format(file).ok()?;
    let whole = query.range(Span { file: query.file, start: 0, end: file.text.len() })?;
    Some(if formatted == file.text { json!([]) } else { json!([{ "range": whole, "newText": formatted }]) })
}

pub fn symbols(query: &Query<'_>) -> Option<Value> {
    let declarations = Outline::new(&query.files).declarations();
    let own = declarations.iter().filter_map(|symbol| {
        // The protocol forbids a blank name.
        let (name, whole) =
            symbol.declared.filter(|(name, _)| name.file == query.file && !symbol.name.trim().is_empty())?;
        let (range, selection) = (query.range(whole)?, query.range(name)?);
        Some(json!({ "name": symbol.name, "kind": kinds(symbol.kind).1, "range": range, "selectionRange": selection }))
    });
    Some(own.collect())
}

/// The protocol's `CompletionItemKind` and `SymbolKind`.
fn kinds(kind: SymbolKind) -> (u8, u8) {
    match kind {
        SymbolKind::Tool => (3, 12),
        SymbolKind::Mark => (20, 22),
        SymbolKind::Pattern => (21, 14),
        SymbolKind::Type => (22, 23),
        SymbolKind::Condition => (2, 17),
        SymbolKind::Rule => (23, 24),
        SymbolKind::Field => (5, 8),
        SymbolKind::Variable => (6, 13),
        SymbolKind::Keyword => (14, 20),
    }
}
