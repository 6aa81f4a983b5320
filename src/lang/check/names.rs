//! What each name of a policy stands for, and whether anything uses it.

use std::cell::Cell;

use foldhash::HashMap;

use crate::lang::report::{Report, quote};
use crate::lang::syntax::ast::{
    ConditionDecl, InvariantDecl, LookupDecl, Name, PatternDecl, RecordDecl, RuleDecl, StoreDecl, Syntax, TableDecl,
    ToolDecl, ValueDecl,
};
use crate::lang::{BUILT_IN_RULES, Diagnostic, Span};
use crate::model::Labels;
use crate::value::Type;

/// Words that a condition reads as something else, so that no named condition or variable may take them.
const RESERVED: [&str; 13] =
    ["and", "or", "not", "any", "all", "has", "true", "false", "when", "because", "remember", "approver", "in"];

/// The built-in types whose names a record may take.
const YIELDING_TYPES: [Type; 5] = [Type::Date, Type::Time, Type::Duration, Type::Phone, Type::Sql];

/// The declarations of one kind, sorted by name, so that their order in the text never matters.
pub struct Table<'a, T> {
    what: &'static str,
    entries: Vec<Entry<'a, T>>,
    index: HashMap<&'a str, usize>,
}

struct Entry<'a, T> {
    name: &'a Name,
    declaration: &'a T,
    used: Cell<bool>,
}

impl<'a, T> Table<'a, T> {
    pub fn new(what: &'static str, all: &'a [T], name: fn(&'a T) -> &'a Name, report: &mut Report) -> Self {
        let entry = |declaration| Entry { name: name(declaration), declaration, used: Cell::new(false) };
        let mut entries: Vec<_> = all.iter().map(entry).collect();
        entries.sort_by_key(|entry| entry.name.text.as_str());
        entries.dedup_by(|again, first| {
            let same = again.name.text == first.name.text;
            if same {
                let message = format!("the {what} {} is declared twice", quote(&again.name.text));
                report.add(Diagnostic::error("duplicate", again.name.span, message).hint("remove or rename one"));
            }
            same
        });
        let index = entries.iter().enumerate().map(|(index, entry)| (entry.name.text.as_str(), index)).collect();
        Table { what, entries, index }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &'a T> {
        self.entries.iter().map(|entry| entry.declaration)
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.entries.iter().map(|entry| entry.name.text.as_str())
    }

    pub fn get(&self, index: usize) -> Option<&'a T> {
        self.entries.get(index).map(|entry| entry.declaration)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.index.contains_key(name)
    }

    /// The position and declaration of `name`, which now counts as used.
    pub fn find(&self, name: &str) -> Option<(usize, &'a T)> {
        let index = *self.index.get(name)?;
        let entry = self.entries.get(index)?;
        entry.used.set(true);
        Some((index, entry.declaration))
    }

    /// As `find`, and an unknown name is an error.
    pub fn resolve(&self, name: (&str, Span), report: &mut Report) -> Option<(usize, &'a T)> {
        self.find(name.0).or_else(|| {
            let message = format!("there is no {} {}", self.what, quote(name.0));
            report.unknown(name, message, self.names(), &format!("declare it with `{}`", self.what))
        })
    }

    pub fn unused(&self) -> impl Iterator<Item = (&'static str, &'a Name)> {
        self.entries.iter().filter(|entry| !entry.used.get()).map(|entry| (self.what, entry.name))
    }

    /// Reports each declaration whose name is `taken`. `by` completes the message "NAME is already ...".
    fn refuse(&self, taken: impl Fn(&str) -> bool, by: &str, report: &mut Report) {
        for Entry { name, .. } in self.entries.iter().filter(|entry| taken(&entry.name.text)) {
            let message = format!("{} is already {by}", quote(&name.text));
            report.add(Diagnostic::error("duplicate", name.span, message).hint(format!("rename this {}", self.what)));
        }
    }
}

pub struct Names<'a> {
    pub labels: Table<'a, Name>,
    pub tags: Table<'a, Name>,
    pub patterns: Table<'a, PatternDecl>,
    pub records: Table<'a, RecordDecl>,
    pub conditions: Table<'a, ConditionDecl>,
    pub values: Table<'a, ValueDecl>,
    pub lookups: Table<'a, LookupDecl>,
    pub tables: Table<'a, TableDecl>,
    pub tools: Table<'a, ToolDecl>,
    pub stores: Table<'a, StoreDecl>,
    pub rules: Table<'a, RuleDecl>,
    pub invariants: Table<'a, InvariantDecl>,
    /// The tools of each tag, in order.
    tagged: Vec<Vec<usize>>,
}

impl<'a> Names<'a> {
    pub fn new(syntax: &'a Syntax, report: &mut Report) -> Self {
        let mut names = Names {
            labels: Table::new("label", &syntax.labels, |label| label, report),
            tags: Table::new("tag", &syntax.tags, |tag| tag, report),
            patterns: Table::new("pattern", &syntax.patterns, |pattern| &pattern.name, report),
            records: Table::new("record", &syntax.records, |record| &record.name, report),
            conditions: Table::new("condition", &syntax.conditions, |condition| &condition.name, report),
            values: Table::new("named value", &syntax.values, |value| &value.name, report),
            lookups: Table::new("lookup", &syntax.lookups, |lookup| &lookup.keyed.name, report),
            tables: Table::new("table", &syntax.tables, |table| &table.keyed.name, report),
            tools: Table::new("tool", &syntax.tools, |tool| &tool.name, report),
            stores: Table::new("store", &syntax.stores, |store| &store.name, report),
            rules: Table::new("rule", &syntax.rules, |rule| &rule.name, report),
            invariants: Table::new("invariant", &syntax.invariants, |invariant| &invariant.name, report),
            tagged: Vec::new(),
        };
        names.tags.refuse(|name| names.tools.contains(name), "the name of a tool", report);
        names.tags.refuse(|name| name == "quoted", "the source of what the user quoted", report);
        names.tags.refuse(|name| name == "untrusted", "a level of trust", report);
        names.rules.refuse(|name| BUILT_IN_RULES.contains(&name), "one of the gate's own reasons", report);
        names.conditions.refuse(is_reserved, "a word of the language", report);
        names.records.refuse(
            |name| Type::named(name).is_some_and(|ty| !YIELDING_TYPES.contains(&ty)),
            "a type",
            report,
        );
        let is_built_in = |name: &str| is_reserved(name) || super::terms::is_yielding(name);
        let is_taken = |name: &str| is_built_in(name) || names.conditions.contains(name);
        names.values.refuse(is_taken, "a condition or a word of the language", report);
        let is_taken = |name: &str| is_taken(name) || names.values.contains(name);
        names.lookups.refuse(is_taken, "the name of something else", report);
        names.tables.refuse(
            |name| is_taken(name) || names.lookups.contains(name),
            "the name of something else",
            report,
        );
        for import in syntax.imports.iter().filter(|import| is_built_in(&import.name.text)) {
            let message = format!("{} is already a word of the language", quote(&import.name.text));
            report.add(Diagnostic::error("duplicate", import.name.span, message).hint("rename this import"));
        }
        if let Some(extra) = names.labels.get(Labels::MAX) {
            let message = format!("a policy may have at most {} labels", Labels::MAX);
            report.add(Diagnostic::error("limit", extra.span, message).hint("merge labels that rules treat alike"));
        }

        names.tagged = vec![Vec::new(); names.tags.iter().len()];
        for (index, tool) in names.tools.iter().enumerate() {
            for (tag, _) in tool.tags.iter().filter_map(|tag| names.tags.resolve(tag.at(), report)) {
                if let Some(tools) = names.tagged.get_mut(tag).filter(|tools| tools.last() != Some(&index)) {
                    tools.push(index);
                }
            }
        }
        names
    }

    /// Adds the tool of this name, or the tools with this tag, to `tools`.
    pub fn expand(&self, name: (&str, Span), tools: &mut Vec<usize>, report: &mut Report) -> Option<()> {
        if let Some((tool, _)) = self.tools.find(name.0) {
            tools.push(tool);
        } else if let Some((tag, _)) = self.tags.find(name.0) {
            tools.extend(self.tagged.get(tag)?);
        } else {
            let (message, known) = (format!("there is no tool or tag {}", quote(name.0)), self.tags.names());
            return report.unknown(name, message, known.chain(self.tools.names()), "declare it with `tool` or `tag`");
        }
        Some(())
    }

    pub fn label(&self, name: (&str, Span), report: &mut Report) -> Option<Labels> {
        self.labels.resolve(name, report).map(|(index, _)| Labels::only(index))
    }
}

pub fn is_reserved(name: &str) -> bool {
    RESERVED.contains(&name) || super::terms::ROOTS.contains(&name)
}
