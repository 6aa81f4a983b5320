//! What a policy's names stand for, for an editor. It works on a policy with errors too.

mod built_in;
mod scope;

use smol_str::SmolStr;

use super::program::{SourceFile, Span};
use super::references::Links;
use super::report::Report;
use super::syntax::ast::{KeyedDecl, Name, Syntax};
use super::syntax::tree::{self, Kind, Node};
use super::syntax::{self, DECLARATIONS, scan};

/// Something that a name can stand for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// Its name, without quotes.
    pub name: SmolStr,
    /// What it is.
    pub kind: SymbolKind,
    /// Where its name is declared, and the whole declaration; `None` for what the language provides.
    pub declared: Option<(Span, Span)>,
    /// What it means, if the language provides it.
    pub meaning: &'static str,
}

/// The kinds of [`Symbol`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    /// A tool.
    Tool,
    /// A tag, a label, a store or a level of trust.
    Mark,
    /// A pattern.
    Pattern,
    /// A record or another type.
    Type,
    /// A named condition or a function.
    Condition,
    /// A rule, an invariant or a test.
    Rule,
    /// An argument, a field or a part of a value.
    Field,
    /// A bound variable, or a word such as `args`.
    Variable,
    /// A word of the grammar.
    Keyword,
}

impl Symbol {
    fn declared(name: &Name, kind: SymbolKind, whole: Span) -> Symbol {
        Symbol { name: name.text.clone(), kind, declared: Some((name.span, whole)), meaning: "" }
    }

    fn provided(name: &str, kind: SymbolKind, meaning: &'static str) -> Symbol {
        Symbol { name: name.into(), kind, declared: None, meaning }
    }
}

/// The declarations of a policy's files, which must be [normalised](SourceFile::normalise).
pub struct Outline<'f> {
    files: &'f [SourceFile],
    syntax: Syntax,
}

impl<'f> Outline<'f> {
    /// Reads every declaration that parses.
    pub fn new(files: &'f [SourceFile]) -> Self {
        Outline { files, syntax: super::imports::parse(files, &Links::new(files), &mut Report::default()) }
    }

    /// Whether it declares both tools and rules, as a whole policy does.
    pub fn is_whole(&self) -> bool {
        !self.syntax.tools.is_empty() && !self.syntax.rules.is_empty()
    }

    /// Every declaration that has a name, in the order of the text.
    pub fn declarations(&self) -> Vec<Symbol> {
        let Syntax { invariants, stores, tests, mentions, .. } = &self.syntax;
        let invariants = invariants.iter().map(|one| Symbol::declared(&one.name, SymbolKind::Rule, one.span));
        let stores = stores.iter().map(|one| Symbol::declared(&one.name, SymbolKind::Mark, one.span));
        let tests =
            mentions.titles.iter().zip(tests).map(|(title, test)| Symbol::declared(title, SymbolKind::Rule, test.span));
        let kinds = [
            Self::tools,
            Self::tags,
            Self::labels,
            Self::patterns,
            Self::records,
            Self::conditions,
            Self::named_values,
            Self::rules,
        ];
        let mut all: Vec<Symbol> =
            kinds.iter().flat_map(|kind| kind(self)).chain(invariants).chain(stores).chain(tests).collect();
        all.sort_by_key(|symbol| symbol.declared);
        all
    }

    /// The name at `offset` and the symbols it refers to. In a rule on several tools, an argument has one for each
    /// tool.
    pub fn meaning(&self, file: usize, offset: usize) -> Option<(Span, Vec<Symbol>)> {
        let (name, mut symbols) = self.in_reach(file, offset)?;
        symbols.retain(|symbol| symbol.name == name.text);
        Some((name.span, symbols))
    }

    /// What could be written at `offset`, and the part of a word that it would replace.
    pub fn completions(files: &[SourceFile], file: usize, offset: usize) -> Option<(Span, Vec<Symbol>)> {
        let text = &files.get(file)?.text;
        let start = text.get(..offset)?.trim_end_matches(scan::is_letter).len();
        let before = text.get(..start)?;
        let mut lines = before.rmatch_indices('\n').map(|(end, _)| end + 1);
        let declaration =
            lines.find(|&line| DECLARATIONS.contains(&scan::first_word(before.get(line..).unwrap_or_default())));
        let keywords = tree::keywords_after(before.get(declaration.unwrap_or(0)..)?);
        let mut symbols: Vec<Symbol> =
            keywords.iter().map(|word| Symbol::provided(word, SymbolKind::Keyword, "")).collect();

        // Insert a dummy name `x` at the cursor, trying several endings until the declaration parses.
        for filler in ["x", "x)", "x]", "x: true", "x from x", "x: 0", "x: 0) => allow", "x() => allow", "x = []"] {
            let mut repaired = files.to_vec();
            repaired.get_mut(file)?.text.insert_str(offset, filler);
            if let Some((_, names)) = Outline::new(&repaired).in_reach(file, offset) {
                symbols.extend(
                    names.into_iter().filter(|symbol| symbol.name != "x" || symbol.kind == SymbolKind::Variable),
                );
                break;
            }
            if !keywords.is_empty() && filler == "x]" {
                break;
            }
        }
        symbols.sort_by(|a, b| a.name.cmp(&b.name));
        symbols.dedup_by(|a, b| a.name == b.name);
        Some((Span { file, start, end: offset }, symbols))
    }

    /// The name at `offset`, and everything that could stand in its place.
    fn in_reach(&self, file: usize, offset: usize) -> Option<(Name, Vec<Symbol>)> {
        let mut found = None;
        let is_name = |token: &Node<'_>| matches!(token.kind(), Kind::word | Kind::variable | Kind::string);
        let touches = |node: &Node<'_>| (node.span().start..=node.span().end).contains(&offset);
        tree::each_declaration(file, &self.files.get(file)?.text, &mut Report::default(), &mut |declaration, _| {
            let Some(token) = declaration.tokens().filter(is_name).find(touches) else { return };
            let holds =
                |node: &Node<'_>| node.span().start <= token.span().start && token.span().end <= node.span().end;
            let path: Vec<Node<'_>> =
                std::iter::successors(Some(declaration), |node| node.children().find(holds)).collect();
            found = syntax::name(token).zip(self.candidates(&path));
        });
        found
    }

    fn tools(&self) -> Vec<Symbol> {
        self.syntax.tools.iter().map(|tool| Symbol::declared(&tool.name, SymbolKind::Tool, tool.span)).collect()
    }

    fn tags(&self) -> Vec<Symbol> {
        self.syntax.tags.iter().map(|tag| Symbol::declared(tag, SymbolKind::Mark, tag.span)).collect()
    }

    fn labels(&self) -> Vec<Symbol> {
        self.syntax.labels.iter().map(|label| Symbol::declared(label, SymbolKind::Mark, label.span)).collect()
    }

    fn patterns(&self) -> Vec<Symbol> {
        self.syntax.patterns.iter().map(|one| Symbol::declared(&one.name, SymbolKind::Pattern, one.span)).collect()
    }

    fn records(&self) -> Vec<Symbol> {
        let records = self.syntax.records.iter();
        records.map(|one| Symbol::declared(&one.name, SymbolKind::Type, one.name.span.to(one.fields.span))).collect()
    }

    fn conditions(&self) -> Vec<Symbol> {
        let conditions = self.syntax.conditions.iter();
        conditions
            .map(|one| Symbol::declared(&one.name, SymbolKind::Condition, one.name.span.to(one.body.span)))
            .collect()
    }

    /// Named values, lookups and tables.
    fn named_values(&self) -> Vec<Symbol> {
        let values = self.syntax.values.iter().map(|one| (&one.name, one.name.span.to(one.value.span)));
        let keyed = self.keyed().map(|one| (&one.name, one.span));
        values.chain(keyed).map(|(name, span)| Symbol::declared(name, SymbolKind::Variable, span)).collect()
    }

    fn keyed(&self) -> impl Iterator<Item = &KeyedDecl> {
        self.syntax.lookups.iter().map(|one| &one.keyed).chain(self.syntax.tables.iter().map(|one| &one.keyed))
    }

    fn rules(&self) -> Vec<Symbol> {
        self.syntax.rules.iter().map(|rule| Symbol::declared(&rule.name, SymbolKind::Rule, rule.span)).collect()
    }
}
