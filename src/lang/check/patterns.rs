//! Compiles `matches` and `contains`.

use smol_str::SmolStr;

use super::compiler::Compiler;
use super::pool::bad_item;
use super::terms::Typed;
use super::types::innermost;
use crate::lang::report::quote;
use crate::lang::syntax::ast::{Expr, ExprKind};
use crate::lang::{Atom, Diagnostic, Formula};
use crate::model::Quantity;
use crate::value::{Pattern, PatternKind, Type};

impl<'a> Compiler<'a> {
    pub fn matches(&mut self, left: &'a Expr, right: &Expr) -> Option<Formula> {
        let value = self.value(left);
        let patterns = self.patterns(value.as_ref(), right, |item| item.into())?;
        let (value, quantity) = (value?, if self.state.strict { Quantity::Any } else { Quantity::All });
        if value.kinds().is_empty() {
            // The list is empty on this tool, and so matches as an empty list does on any other.
            self.state.ranges_over_nothing = true;
            return Some(Formula::Const(quantity == Quantity::All));
        }
        let term = value.term;
        let atoms = patterns.into_iter().map(|pattern| Atom::Matches { term: term.clone(), pattern, quantity });
        Some(Formula::any(atoms.map(|atom| self.pool.atom(atom))))
    }

    pub fn contains(&mut self, left: &'a Expr, right: &Expr) -> Option<Formula> {
        let mut value = self.value(left)?;
        let tool = self.tool;
        if matches!(value.ty, Type::List(_)) {
            let hint = "ask for an item with `... in LIST`, or search each with `any x in LIST: x contains ...`";
            return self.fail(left.span, "this is a list, and `contains` searches one text", hint);
        }
        let searchable = self.fits(&value, left.span, value.kinds().contains(&Type::Text), &|| {
            let message = format!("on {} this is of type {}, not `text`", quote(&tool.name), value.describe());
            Diagnostic::error("type", left.span, message)
                .hint("`contains` searches a text; use `matches` on other types")
        })?;
        value.loose = value.loose.map(|_| if searchable { vec![Type::Text] } else { Vec::new() });
        let patterns = self.patterns(Some(&value), right, |item| Pattern::escape(item).into())?;
        Some(Formula::any(
            patterns.into_iter().map(|pattern| self.pool.atom(Atom::Contains(value.term.clone(), pattern))),
        ))
    }

    /// Compiles `written` for matching `value`: one pattern for each of the value's possible types that it fits.
    fn patterns(&mut self, value: Option<&Typed>, written: &Expr, spell: fn(&str) -> SmolStr) -> Option<Vec<usize>> {
        let (span, tool) = (written.span, self.tool);
        let applies = |value: &Typed, kind: PatternKind| value.kinds().iter().any(|ty| kind.applies_to(ty));
        let misfit = |value: &Typed, pattern: &str| {
            let message =
                format!("on {} a value of type {} cannot match {pattern}", quote(&tool.name), value.describe());
            let hint = match innermost(&value.ty) {
                Type::Url | Type::Email => "use a pattern of the value's type, or match its `.host`",
                _ => "a pattern matches only values of its own type",
            };
            Diagnostic::error("type", span, message).hint(hint)
        };
        if let Some(word) = written.word() {
            let (index, declared) = self.names.patterns.resolve((word, span), self.report)?;
            let ((pattern, kind), value) = (self.pool.declared(index)?, value?);
            self.state.used.push(&declared.digest);
            let described = || misfit(value, &format!("the `{}` pattern {}", kind.name(), quote(word)));
            return Some(
                self.fits(value, span, applies(value, kind), &described)?.then_some(pattern).into_iter().collect(),
            );
        }

        let mut items = Vec::new();
        for item in written.items() {
            let ExprKind::Text(text) = &item.kind else {
                return self.fail(
                    item.span,
                    "this is not a pattern",
                    "write a pattern's name, a string, or a list of strings",
                );
            };
            items.push(spell(text));
        }
        let value = value?;
        self.grow(items.len(), span)?;
        let kinds = PatternKind::ALL
            .into_iter()
            .filter(|&kind| kind != PatternKind::Regex && value.readings().any(|ty| kind.applies_to(ty)));
        let readings: Vec<_> = kinds.map(|kind| (kind, self.pool.inline(kind, items.clone(), span))).collect();
        let Some((kind, first)) = readings.first() else {
            return self.fits(value, span, false, &|| misfit(value, "a pattern")).map(|_| Vec::new());
        };
        let mut failed = false;
        for (index, item) in written.items().iter().enumerate() {
            let fits = readings.iter().any(|(_, reading)| !reading.faults.contains_key(&index));
            let why = first.faults.get(&index).map_or("", String::as_str);
            failed |= self.fits(value, item.span, fits, &|| bad_item(*kind, why, item.span)).is_none();
        }
        (!failed).then(|| readings.iter().filter_map(|(_, reading)| reading.pattern).collect())
    }
}
