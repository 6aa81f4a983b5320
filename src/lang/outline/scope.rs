//! Which names can stand at a place in the parse tree.

use foldhash::HashSet;
use smol_str::SmolStr;

use super::{Outline, Symbol, SymbolKind, built_in};
use crate::lang::syntax::ast::{Expr, ExprKind, Fields, ToolDecl, TypeExpr};
use crate::lang::syntax::name;
use crate::lang::syntax::tree::{Kind, Node};
use crate::value::Type;

impl Outline<'_> {
    /// `path` leads from a declaration down to a word or string. `None` if that is no name.
    pub(super) fn candidates(&self, path: &[Node<'_>]) -> Option<Vec<Symbol>> {
        let (token, above) = path.split_last()?;
        let named = above.last()?.kind() == Kind::name;
        let above = if named { above.split_last()?.1 } else { above };
        let (parent, ancestors) = above.split_last()?;
        if token.kind() == Kind::string && !named && parent.kind() != Kind::term {
            return None;
        }
        let earlier = || names(*parent, token.span().start);
        Some(match parent.kind() {
            Kind::targets | Kind::except => [self.tools(), self.tags()].concat(),
            Kind::store if named => [self.tools(), self.tags()].concat(),
            Kind::tagged => self.tags(),
            Kind::with => self.labels(),
            Kind::call | Kind::result | Kind::earlier | Kind::provider => self.tools(),
            Kind::path if ancestors.last()?.kind() == Kind::rule_names => {
                imported([self.rules(), built_in::reasons()].concat(), &earlier())
            }
            Kind::path if ancestors.last()?.kind() == Kind::keyed_by => match earlier().is_empty() {
                true => self.members(path, path.first()?.nth(1)?.text(), &[]),
                false => self.members(path, "args", &[]),
            },
            Kind::value_type => [self.records(), built_in::types()].concat(),
            Kind::pattern if parent.nth(3)?.span() == token.span() => built_in::pattern_kinds(),
            Kind::saves => self.members(path, "args", &[]),
            Kind::path => self.members(path, "args", &earlier()),
            Kind::member => match (ancestors.last()?.kind(), ancestors.iter().rev().nth(1)?.kind()) {
                (Kind::arguments, _) => self.members(path, "args", &[]),
                (_, Kind::set_scope) => self.members(path, "scope", &[]),
                (_, Kind::call | Kind::earlier) => self.members(path, "resource", &[]),
                _ => return None,
            },
            Kind::term if named => self.members(path, parent.nth(0)?.text(), &earlier()),
            Kind::term => self.values(path, *parent, *ancestors.iter().rev().nth(1)?),
            // A name that is being declared stands for its own declaration.
            _ => {
                let own = |symbol: &Symbol| symbol.declared.is_some_and(|(name, _)| name == token.span());
                self.declarations().into_iter().filter(own).collect()
            }
        })
    }

    /// What can start `term`, going by what it is compared with.
    fn values(&self, path: &[Node<'_>], term: Node<'_>, parent: Node<'_>) -> Vec<Symbol> {
        let first_term = |side| parent.nth(side)?.nth(0);
        let sides = first_term(0).zip(parent.child(Kind::operator)).zip(first_term(2));
        if let Some(((left, operator), right)) = sides {
            let on_left = left.span() == term.span();
            let other = if on_left { right } else { left };
            let other = (other.nth(0).map_or("", Node::text), other.child(Kind::name).map_or("", Node::text));
            match (on_left, operator.text(), other) {
                (false, "matches" | "contains", _) => return self.patterns(),
                (true, _, ("carried", _) | ("conversation", "labels")) => return self.labels(),
                (true, _, ("sources", _)) => {
                    return [self.tools(), self.tags(), self.labels(), built_in::sources()].concat();
                }
                (_, _, ("trust", _) | ("conversation", "trust")) => return built_in::levels(),
                (false, _, ("tool", "")) if term.has(Kind::string) => return self.tools(),
                _ => {}
            }
        }
        if term.has(Kind::string) {
            return Vec::new();
        }
        let variables = binders(path).filter_map(|binder| {
            Some(Symbol::declared(&name(binder.child(Kind::word)?)?, SymbolKind::Variable, binder.span()))
        });
        let imports = self
            .syntax
            .imports
            .iter()
            .map(|one| Symbol::declared(&one.name, SymbolKind::Variable, one.path.span.to(one.name.span)));
        let mut symbols: Vec<Symbol> =
            variables.chain(self.named_values()).chain(imports).chain(built_in::roots()).collect();
        // A bare word may be a whole condition, or the start of `LABEL in ...`.
        if sides.is_none() && parent.kind() == Kind::comparison {
            symbols.extend(self.conditions().into_iter().chain(self.labels()));
        }
        symbols
    }

    /// What can follow `root.a.b.`
    fn members(&self, path: &[Node<'_>], root: &str, steps: &[SmolStr]) -> Vec<Symbol> {
        let (mut root, mut steps) = (root, steps.to_vec());
        // Replace a bound variable with the path of the list that it ranges over; `below` then uses the item type.
        let mut bound = false;
        for binder in binders(path) {
            let binds = binder.child(Kind::word).is_some_and(|variable| variable.text() == root);
            if let Some(list) = binder.child(Kind::value).and_then(|list| list.nth(0)).filter(|_| binds) {
                steps.splice(0..0, names(list, usize::MAX));
                (root, bound) = (list.nth(0).map_or("", Node::text), true);
            }
        }
        // Replace a `let` name with its definition. One round for each `let` is enough, and ends a cycle.
        for _ in &self.syntax.values {
            let Some(named) = self.syntax.values.iter().find(|named| named.name.text == root) else { break };
            root = unwind(&named.value, &mut steps);
        }
        if self.syntax.imports.iter().any(|import| import.name.text == root) {
            let qualifier: Vec<SmolStr> = [root.into()].into_iter().chain(steps).collect();
            return imported([self.named_values(), self.patterns(), self.conditions()].concat(), &qualifier);
        }
        let tools = self.tools_at(path).into_iter();
        let records: Vec<&Fields> = match root {
            "args" => tools.map(|tool| &tool.args).collect(),
            "resource" => tools.filter_map(|tool| tool.resource.as_ref()).collect(),
            "scope" => self.syntax.scope.own.iter().chain(&self.syntax.scope.imported).collect(),
            "principal" => self.syntax.principal.own.iter().chain(&self.syntax.principal.imported).collect(),
            _ if let Some(keyed) = self.keyed().find(|keyed| keyed.name.text == root) => {
                self.record(&keyed.ty).into_iter().collect()
            }
            "conversation" if steps.is_empty() => return built_in::conversation(),
            _ => return built_in::parts(None),
        };
        let fixed = if root == "principal" && steps.is_empty() { built_in::principal() } else { Vec::new() };
        records
            .into_iter()
            .flat_map(|record| self.below(record, &steps, bound).unwrap_or_default())
            .chain(fixed)
            .collect()
    }

    fn record<'s>(&'s self, ty: &'s TypeExpr) -> Option<&'s Fields> {
        match ty {
            TypeExpr::Record(fields) => Some(fields),
            TypeExpr::Named(name) => Some(&self.syntax.records.iter().find(|one| one.name.text == name.text)?.fields),
            TypeExpr::List(_) | TypeExpr::BuiltIn(_) => None,
        }
    }

    fn below(&self, record: &Fields, steps: &[SmolStr], item: bool) -> Option<Vec<Symbol>> {
        let Some((step, rest)) = steps.split_first() else {
            return Some(
                record
                    .fields
                    .iter()
                    .map(|field| Symbol::declared(&field.name, SymbolKind::Field, field.span))
                    .collect(),
            );
        };
        let written = &record.fields.iter().find(|field| field.name.text == *step)?.ty;
        let mut ty = written;
        while let TypeExpr::List(inner) = ty {
            ty = inner;
        }
        match ty {
            _ if let Some(inner) = self.record(ty) => self.below(inner, rest, item),
            _ if !rest.is_empty() => Some(built_in::parts(None)),
            _ if !item && matches!(written, TypeExpr::List(_)) => {
                Some(built_in::parts(Some(&Type::List(Box::new(Type::Any)))))
            }
            TypeExpr::Named(name) => Some(built_in::parts(Some(&Type::named(&name.text)?))),
            TypeExpr::BuiltIn(ty) => Some(built_in::parts(Some(ty))),
            TypeExpr::List(_) | TypeExpr::Record(_) => None,
        }
    }

    /// The tools that the declaration or test step around `path` applies to; all tools in a named condition.
    fn tools_at(&self, path: &[Node<'_>]) -> Vec<&ToolDecl> {
        let about = path.iter().rev().find_map(|&node| match node.kind() {
            Kind::tool | Kind::call | Kind::result | Kind::earlier => Some(node),
            Kind::rule_decl => node.child(Kind::targets),
            Kind::invariant => node.child(Kind::never)?.child(Kind::targets),
            _ => None,
        });
        let listed =
            |node: Option<Node<'_>>| node.iter().flat_map(|&node| names(node, usize::MAX)).collect::<HashSet<_>>();
        let (on, except) = (listed(about), listed(about.and_then(|node| node.child(Kind::except))));
        let among = |names: &HashSet<SmolStr>, tool: &ToolDecl| {
            names.contains(&tool.name.text) || tool.tags.iter().any(|tag| names.contains(&tag.text))
        };
        self.syntax.tools.iter().filter(|tool| (on.is_empty() || among(&on, tool)) && !among(&except, tool)).collect()
    }
}

/// For `a.b[key].c`, prepends the fields `b` and `c` to `steps` and returns the root `a`.
fn unwind<'e>(value: &'e Expr, steps: &mut Vec<SmolStr>) -> &'e str {
    match &value.kind {
        ExprKind::Member(base, name) => {
            steps.insert(0, name.text.clone());
            unwind(base, steps)
        }
        ExprKind::Keyed(base, _) => unwind(base, steps),
        _ => value.word().unwrap_or_default(),
    }
}

/// The symbols whose names start with `qualifier` and a dot, with that prefix removed.
fn imported(symbols: Vec<Symbol>, qualifier: &[SmolStr]) -> Vec<Symbol> {
    let start: String = qualifier.iter().flat_map(|part| [part, "."]).collect();
    symbols
        .into_iter()
        .filter_map(|symbol| Some(Symbol { name: symbol.name.strip_prefix(&start)?.into(), ..symbol }))
        .collect()
}

/// The names among the children of `node` that start before `end`.
fn names(node: Node<'_>, end: usize) -> Vec<SmolStr> {
    node.all(Kind::name).filter(|child| child.span().start < end).filter_map(|child| Some(name(child)?.text)).collect()
}

/// The binders in force at the end of `path`, innermost first. `remember` sees all those of its rule.
fn binders<'t>(path: &[Node<'t>]) -> impl Iterator<Item = Node<'t>> {
    let mut found = Vec::new();
    let end = path.last().map_or(0, |token| token.span().start);
    for node in path {
        let is_outside =
            |each: &Node<'_>| each.child(Kind::value).is_none_or(|list| path.iter().all(|on| on.span() != list.span()));
        found.extend(node.all(Kind::each).filter(is_outside));
        if node.kind() != Kind::condition {
            continue;
        }
        found.extend(
            node.children().flat_map(|operand| operand.all(Kind::binder)).filter(|binder| binder.span().end <= end),
        );
    }
    if path.iter().any(|node| node.kind() == Kind::remember) {
        let mut open: Vec<Node<'t>> = path.iter().take(1).copied().collect();
        while let Some(node) = open.pop() {
            if node.kind() == Kind::binder { found.push(node) } else { open.extend(node.children()) }
        }
        found.sort_by_key(|binder| binder.span());
    }
    found.into_iter().rev()
}
