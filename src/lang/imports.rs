//! Joins a policy's files with those that they import.
//!
//! Tools, tags, labels, `scope` and `principal` are common to the whole policy. Every other name that an import declares
//! gets the import's name in front, so that it cannot collide or be replaced.

use foldhash::HashSet;
use smol_str::{SmolStr, format_smolstr};

use super::limits::{MAX_IMPORT_DEPTH, MAX_IMPORTED_BYTES};
use super::program::SourceFile;
use super::references::{Links, is_data};
use super::report::{Report, quote};
use super::syntax::ast::{Expr, ExprKind, Fields, ImportDecl, Name, Syntax, Targets, TypeExpr};
use super::syntax::walk::{Role, Visit};
use super::{Diagnostic, Span, TestStep, syntax};
use crate::value::Type;

/// Every declaration of the policy.
pub(super) fn parse(files: &[SourceFile], links: &Links, report: &mut Report) -> Syntax {
    let mut joiner = Joiner { files, links, read: vec![false; files.len()], open: Vec::new(), bytes: 0 };
    let all: Vec<usize> = (0..files.len()).collect();
    let syntax = joiner.module(&all, report);
    // A file must never be left out in silence: it could hold a `deny`.
    let referenced: HashSet<usize> = links.all().map(|(.., to)| to).collect();
    for (index, file) in files.iter().enumerate().filter(|(index, _)| joiner.read.get(*index) == Some(&false)) {
        if report.errors() == 0 && !(is_data(&file.path) && referenced.contains(&index)) {
            let error = Diagnostic::error("cycle", Span { file: index, start: 0, end: 0 }, "this file imports itself");
            report.add(error.hint("imports cannot lead in a circle"));
        }
    }
    syntax
}

struct Joiner<'a> {
    files: &'a [SourceFile],
    links: &'a Links,
    read: Vec<bool>,
    /// The imports that are being read.
    open: Vec<Span>,
    bytes: usize,
}

impl Joiner<'_> {
    /// Parses `members` and merges in their imports. A member that another refers to is read only through that
    /// reference.
    fn module(&mut self, members: &[usize], report: &mut Report) -> Syntax {
        let referenced: HashSet<usize> = members.iter().flat_map(|member| self.links.from(*member)).collect();
        let mut syntax = Syntax::default();
        for &index in members.iter().filter(|member| !referenced.contains(member)) {
            let Some((file, read)) = self.files.get(index).zip(self.read.get_mut(index)) else { continue };
            // Do not parse a data file as policy text. It looks unreferenced if the line that names it has an error.
            if members.len() == 1 || !is_data(&file.path) {
                syntax::parse(index, &file.text, &mut syntax, report);
                (*read, self.bytes) = (true, self.bytes + file.text.len());
            }
        }
        let imports = std::mem::take(&mut syntax.imports);
        for (position, import) in imports.iter().enumerate() {
            if imports.iter().take(position).any(|other| other.name.text == import.name.text) {
                let message = format!("two imports are called {}", quote(&import.name.text));
                report.add(Diagnostic::error("duplicate", import.name.span, message).hint("rename one"));
            } else if let Some(mut imported) = self.import(import, report) {
                rename(&mut imported, import);
                merge(&mut syntax, imported);
            }
        }
        if !imports.is_empty() {
            join_qualified_names(&mut syntax);
        }
        syntax.imports = imports;
        syntax
    }

    fn import(&mut self, import: &ImportDecl, report: &mut Report) -> Option<Syntax> {
        let span = import.path.span;
        let members = self.links.targets(span.file, &import.path.text, true);
        let error = if members.is_empty() {
            Diagnostic::error("unknown_file", span, format!("there is no policy at {}", quote(&import.path.text)))
                .hint("name a .gate file or a folder, starting from this file's folder")
        } else if self.open.contains(&span) {
            Diagnostic::error("cycle", span, "this import leads back here").hint("imports cannot lead in a circle")
        } else if self.open.len() == MAX_IMPORT_DEPTH || self.bytes > MAX_IMPORTED_BYTES {
            let size = MAX_IMPORTED_BYTES >> 20;
            Diagnostic::error(
                "limit",
                span,
                format!("imports may go {MAX_IMPORT_DEPTH} levels deep, and add {size} MiB"),
            )
            .hint("import each policy once, from the top")
        } else {
            self.open.push(span);
            let syntax = self.module(members, report);
            self.open.pop();
            return Some(syntax);
        };
        report.fail(error)
    }
}

fn names<'a>(names: impl Iterator<Item = &'a Name>) -> HashSet<SmolStr> {
    names.map(|name| name.text.clone()).collect()
}

/// The names that can start a value or be a condition.
fn value_names(syntax: &Syntax) -> HashSet<SmolStr> {
    let Syntax { conditions, values, lookups, tables, .. } = syntax;
    let keyed = lookups.iter().map(|one| &one.keyed.name).chain(tables.iter().map(|one| &one.keyed.name));
    names(conditions.iter().map(|one| &one.name).chain(values.iter().map(|one| &one.name)).chain(keyed))
}

/// The grammar reads `base.cap` as a field of `base`. Where that is an imported name, this makes it one word again.
fn join_qualified_names(syntax: &mut Syntax) {
    let mut known = value_names(syntax);
    known.extend(names(syntax.patterns.iter().map(|one| &one.name)));
    syntax.walk(&mut |Visit { expr, bound, .. }| {
        if let ExprKind::Member(..) = expr.kind
            && expr.root().word().is_some_and(|root| !bound.iter().any(|variable| variable == root))
            && let Some(name) = known.get(expr.path().as_str())
        {
            expr.kind = ExprKind::Word(name.clone());
        }
        true
    });
}

fn rename(syntax: &mut Syntax, import: &ImportDecl) {
    let qualify = |name: &mut SmolStr| *name = format_smolstr!("{}.{name}", import.name.text);
    let (values, patterns) = (value_names(syntax), names(syntax.patterns.iter().map(|one| &one.name)));
    let (records, rules) =
        (names(syntax.records.iter().map(|one| &one.name)), names(syntax.rules.iter().map(|one| &one.name)));
    syntax.walk(&mut |Visit { expr, role, bound, .. }| {
        match (&mut expr.kind, role) {
            (ExprKind::Word(word), Role::Pattern) if patterns.contains(word) || values.contains(word) => qualify(word),
            (ExprKind::Word(word), Role::Value) if values.contains(word) && !bound.contains(word) => qualify(word),
            // A stored sum is named by its source text, which can mean something else in another file: qualify it too.
            (ExprKind::Window(window), _) => window.written.iter_mut().for_each(qualify),
            _ => {}
        }
        true
    });
    for_each_type(syntax, &mut |ty| match ty {
        TypeExpr::Named(name) if records.contains(&name.text) => qualify(&mut name.text),
        // Resolve built-in types now, so that a record of the same name in the importing policy cannot shadow them.
        TypeExpr::Named(name) if let Some(built_in) = Type::named(&name.text) => *ty = TypeExpr::BuiltIn(built_in),
        _ => {}
    });
    let declared = (syntax.patterns.iter_mut().map(|one| &mut one.name))
        .chain(syntax.records.iter_mut().map(|one| &mut one.name))
        .chain(syntax.conditions.iter_mut().map(|one| &mut one.name))
        .chain(syntax.values.iter_mut().map(|one| &mut one.name))
        .chain(syntax.lookups.iter_mut().map(|one| &mut one.keyed.name))
        .chain(syntax.tables.iter_mut().map(|one| &mut one.keyed.name))
        .chain(syntax.stores.iter_mut().map(|one| &mut one.name))
        .chain(syntax.rules.iter_mut().map(|one| &mut one.name))
        .chain(syntax.invariants.iter_mut().map(|one| &mut one.name))
        .chain(syntax.mentions.rules.iter_mut().filter(|name| rules.contains(&name.text)));
    declared.for_each(|name| qualify(&mut name.text));
    for (title, test) in syntax.mentions.titles.iter_mut().zip(&mut syntax.tests) {
        test.name = format!("{}: {}", import.name.text, test.name);
        title.text = test.name.as_str().into();
        for (step, _) in &mut test.steps {
            if let TestStep::Call { rules: expected, .. } = step {
                expected.iter_mut().filter(|name| rules.contains(*name)).for_each(qualify);
            }
        }
    }
    if let Some(prefix) = &import.prefix {
        prefix_tools(syntax, prefix);
    }
}

/// Puts `prefix` before the name of each imported tool, and restricts the import's rules and invariants to those tools.
fn prefix_tools(syntax: &mut Syntax, prefix: &str) {
    let own = names(syntax.tools.iter().map(|tool| &tool.name));
    let rename = |name: &mut SmolStr| {
        if own.contains(name) {
            *name = format_smolstr!("{prefix}{name}");
        }
    };
    syntax.walk(&mut |Visit { expr: Expr { kind, .. }, role, .. }| {
        match (&mut *kind, role) {
            (ExprKind::Word(name) | ExprKind::Text(name), Role::Source) => rename(name),
            (ExprKind::Word(word), Role::Value) if word == "tool" => *kind = ExprKind::ToolWithout(prefix.into()),
            (ExprKind::ToolWithout(inner), _) => *inner = format_smolstr!("{prefix}{inner}"),
            _ => {}
        }
        true
    });
    let rules = syntax.rules.iter_mut().map(|rule| &mut rule.targets);
    for Targets { on, except, among, .. } in rules.chain(syntax.invariants.iter_mut().map(|one| &mut one.targets)) {
        on.iter_mut().flatten().chain(except).for_each(|name| rename(&mut name.text));
        among.get_or_insert_with(|| own.iter().cloned().collect()).iter_mut().for_each(rename);
    }
    let mentioned = (syntax.tools.iter_mut().map(|tool| &mut tool.name))
        .chain(syntax.stores.iter_mut().flat_map(|store| &mut store.members))
        .chain(syntax.lookups.iter_mut().flat_map(|lookup| &mut lookup.providers).map(|(tool, _)| tool))
        .chain(syntax.mentions.tools.iter_mut().chain(&mut syntax.mentions.results));
    mentioned.for_each(|name| rename(&mut name.text));
    for (step, _) in syntax.tests.iter_mut().flat_map(|test| &mut test.steps) {
        if let TestStep::Call { tool, .. } | TestStep::Result { tool, .. } | TestStep::Earlier { tool, .. } = step {
            rename(tool);
        }
    }
}

fn for_each_type(syntax: &mut Syntax, visit: &mut dyn FnMut(&mut TypeExpr)) {
    fn in_type(ty: &mut TypeExpr, visit: &mut dyn FnMut(&mut TypeExpr)) {
        match ty {
            TypeExpr::List(item) => in_type(item, visit),
            TypeExpr::Record(record) => in_fields(record, visit),
            TypeExpr::Named(_) | TypeExpr::BuiltIn(_) => visit(ty),
        }
    }
    fn in_fields(record: &mut Fields, visit: &mut dyn FnMut(&mut TypeExpr)) {
        record.fields.iter_mut().for_each(|field| in_type(&mut field.ty, visit));
    }
    for tool in &mut syntax.tools {
        tool.resource.iter_mut().chain([&mut tool.args]).for_each(|record| in_fields(record, visit));
        tool.returns.iter_mut().flat_map(|clause| &mut clause.kind).for_each(|ty| in_type(ty, visit));
    }
    let shared = [&mut syntax.scope, &mut syntax.principal];
    let shared = shared.into_iter().flat_map(|shared| shared.own.iter_mut().chain(&mut shared.imported));
    shared.chain(syntax.records.iter_mut().map(|one| &mut one.fields)).for_each(|record| in_fields(record, visit));
    let keyed =
        syntax.lookups.iter_mut().map(|one| &mut one.keyed).chain(syntax.tables.iter_mut().map(|one| &mut one.keyed));
    keyed.for_each(|keyed| in_type(&mut keyed.ty, visit));
}

fn merge(syntax: &mut Syntax, imported: Syntax) {
    // Every field is named, so that a new kind of declaration cannot be lost in an import.
    let Syntax {
        labels,
        tags,
        patterns,
        records,
        imports: _,
        scope,
        principal,
        values,
        lookups,
        tables,
        conditions,
        facts,
        programs,
        tools,
        stores,
        rules,
        invariants,
        tests,
        mentions,
    } = imported;
    for (ours, theirs) in [(&mut syntax.labels, labels), (&mut syntax.tags, tags)] {
        let known = names(ours.iter());
        ours.extend(theirs.into_iter().filter(|name| !known.contains(&name.text)));
    }
    for (ours, theirs) in [(&mut syntax.scope, scope), (&mut syntax.principal, principal)] {
        ours.imported.extend(theirs.own.into_iter().chain(theirs.imported));
    }
    // Two imports may both import the file that declares a tool, so skip declarations that are already here.
    let known: HashSet<(SmolStr, Span)> = syntax.tools.iter().map(|tool| (tool.name.text.clone(), tool.span)).collect();
    syntax.tools.extend(tools.into_iter().filter(|tool| !known.contains(&(tool.name.text.clone(), tool.span))));
    syntax.patterns.extend(patterns);
    syntax.records.extend(records);
    syntax.conditions.extend(conditions);
    syntax.values.extend(values);
    syntax.lookups.extend(lookups);
    syntax.tables.extend(tables);
    syntax.facts.extend(facts);
    syntax.programs.extend(programs);
    syntax.stores.extend(stores);
    syntax.rules.extend(rules);
    syntax.invariants.extend(invariants);
    syntax.tests.extend(tests);
    syntax.mentions.titles.extend(mentions.titles);
    syntax.mentions.rules.extend(mentions.rules);
    syntax.mentions.labels.extend(mentions.labels);
    syntax.mentions.tools.extend(mentions.tools);
    syntax.mentions.results.extend(mentions.results);
}
