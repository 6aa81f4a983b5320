//! Compiles `==`, `<` and `in`.

use super::compiler::Compiler;
use super::terms::{Typed, literal};
use crate::lang::report::quote;
use crate::lang::syntax::ast::{Expr, ExprKind, Op, Order};
use crate::lang::{Atom, Diagnostic, Formula, Span, Term};
use crate::value::{Type, Value};

const NEVER: Formula = Formula::Const(false);

impl<'a> Compiler<'a> {
    pub fn compare(&mut self, left: &'a Expr, op: Op, right: &'a Expr) -> Option<Formula> {
        let is_trust = |side: &Expr| matches!(side.kind, ExprKind::Trust(_)) || side.is_member("conversation", "trust");
        match op {
            Op::Order(order) if is_trust(left) => self.trust(left, order, right),
            Op::Order(order) if is_trust(right) => self.trust(right, order.flipped(), left),
            Op::Order(order) if order != Order::Equal && is_quoted(left) && !right.is_literal() => {
                self.order(right, order.flipped(), left)
            }
            Op::Order(Order::Equal) if left.is_literal() => self.equal(right, left),
            Op::Order(Order::Equal) => self.equal(left, right),
            Op::Order(order) => self.order(left, order, right),
            Op::In if right.is_member("conversation", "labels") => self.label(left, right, Atom::Label),
            Op::In if right.word() == Some("carried") => self.label(left, right, Atom::Carried),
            Op::In => match &right.kind {
                ExprKind::Sources(value) => self.source(left, value, right.span),
                ExprKind::List(items) if left.is_computed() => {
                    items.iter().map(|item| self.equal(left, item)).collect::<Option<Vec<_>>>().map(Formula::any)
                }
                ExprKind::List(items) => self.among_written(left, items),
                _ => self.among(left, right),
            },
            Op::Matches => self.matches(left, right),
            Op::Contains => self.contains(left, right),
        }
    }

    /// Returns `fits`, reporting `misfit` as an error if it is false. A loose `value` (see `Typed::loose`) only gets a
    /// warning, and only if it fits on none of the rule's tools.
    pub fn fits(&mut self, value: &Typed, span: Span, fits: bool, misfit: &dyn Fn() -> Diagnostic) -> Option<bool> {
        match &value.loose {
            None if !fits => return self.report.fail(misfit()),
            Some(kinds) if !kinds.is_empty() => self.pool.fit(span, (!fits).then_some(misfit)),
            _ => {}
        }
        Some(fits)
    }

    /// Whether `value` can be of a type that compares with `ty`.
    pub fn meets(&mut self, value: &Typed, ty: &Type, span: Span) -> Option<bool> {
        self.meet(value, &Typed::new(Term::Const(Value::Absent), ty.clone()), span)
    }

    fn meet(&mut self, left: &Typed, right: &Typed, span: Span) -> Option<bool> {
        let fits = left.kinds().iter().any(|one| right.kinds().iter().any(|other| one.compares_with(other)));
        let tool = self.tool;
        self.fits(if left.is_loose() { left } else { right }, span, fits, &|| {
            let message =
                format!("on {} this compares {} with {}", quote(&tool.name), left.describe(), right.describe());
            let is_temporal = |side: &Typed| side.ty.is_ordered() && !side.ty.is_number();
            Diagnostic::error("type", span, message).hint(match is_temporal(left) || is_temporal(right) {
                true => {
                    "a date or time stands in quotes, a duration has a unit, and `date(TIME, ZONE)` gives a time's date"
                }
                false => "values of different types are never equal; declare both alike",
            })
        })
    }

    /// A literal, read as each type that `model` can have.
    pub fn literals(&mut self, written: &Expr, model: &Typed) -> Option<Vec<Value>> {
        self.grow(written.items().len(), written.span)?;
        let values: Vec<Value> = model.readings().filter_map(|kind| literal(written, kind).ok()).collect();
        self.fits(model, written.span, !values.is_empty(), &|| {
            let error = model.readings().find_map(|kind| literal(written, kind).err());
            error.unwrap_or_else(|| Diagnostic::error("type", written.span, "no item has a site or a host"))
        })?;
        Some(values)
    }

    /// A value that is not one of the lists `controls`, `destinations` and `links`.
    fn single(&mut self, written: &'a Expr) -> Option<Typed> {
        let value = self.value(written)?;
        if value.is_loose() && matches!(value.ty, Type::List(_)) {
            return self.fail(written.span, "this list is compared item by item", "write `any x in LIST: ...`");
        }
        Some(value)
    }

    /// In `tool == "name"`, checks that the tool is declared: a misspelling would make the rule silently false.
    fn declared_tool(&mut self, value: &Expr, name: &Expr) -> Option<()> {
        if let (Some("tool"), ExprKind::Text(text)) = (value.word(), &name.kind) {
            self.names.tools.resolve((text, name.span), self.report)?;
        }
        Some(())
    }

    fn equal(&mut self, left: &'a Expr, right: &'a Expr) -> Option<Formula> {
        // Compile as `<=` and `>=`. A larger count helps one and hurts the other, so each needs its own `strict`.
        if left.is_computed() || right.is_computed() {
            let halves = [self.order(left, Order::AtMost, right)?, self.order(left, Order::AtLeast, right)?];
            return Some(Formula::all(halves));
        }
        let value = self.single(left);
        if right.is_literal() {
            self.declared_tool(left, right)?;
            let value = value?;
            let constants = self.literals(right, &value)?.into_iter();
            return Some(Formula::any(
                constants.map(|one| self.pool.atom(Atom::Equal(value.term.clone(), Term::Const(one)))),
            ));
        }
        let (other, value) = (self.single(right)?, value?);
        let fits = self.meet(&value, &other, left.span.to(right.span))?;
        Some(if fits { self.pool.atom(Atom::Equal(value.term, other.term)) } else { NEVER })
    }

    fn order(&mut self, left: &'a Expr, order: Order, right: &'a Expr) -> Option<Formula> {
        let mut side = |written, larger_holds| match larger_holds {
            true => self.ordered(written),
            false => self.flipped(|this| this.ordered(written)),
        };
        let rising = matches!(order, Order::Greater | Order::AtLeast);
        let (one, other) = match side(left, rising) {
            Some(Some(one)) if is_quoted(right) && !one.ty.is_number() && one.ty.is_ordered() => {
                let value = literal(right, &one.ty).map_err(|error| self.report.add(error)).ok();
                (Some(Some(one.clone())), value.map(|value| Some(Typed::new(Term::Const(value), one.ty))))
            }
            one => (one, side(right, !rising)),
        };
        let (Some(one), Some(other)) = (one?, other?) else { return Some(NEVER) };
        if !self.meet(&one, &other, left.span.to(right.span))? {
            return Some(NEVER);
        }
        let (one, other) = (like(one.term, &other.ty), like(other.term, &one.ty));
        Some(match order {
            Order::Less => self.pool.atom(Atom::Less(one, other)),
            Order::Greater => self.pool.atom(Atom::Less(other, one)),
            Order::AtLeast => !self.pool.atom(Atom::Less(one, other)),
            Order::AtMost => !self.pool.atom(Atom::Less(other, one)),
            Order::Equal => self.pool.atom(Atom::Equal(one, other)),
        })
    }

    /// A value that has an order. The inner `None` is a loose value that has none on this tool.
    fn ordered(&mut self, written: &'a Expr) -> Option<Option<Typed>> {
        let value = self.single(written)?;
        let first = value.kinds().iter().find(|kind| kind.is_ordered());
        let numbers = value.kinds().iter().filter(|kind| first.is_some_and(|first| first.compares_with(kind))).count();
        let tool = self.tool;
        let misfit = || {
            let message = format!("on {} this is of type {}, which has no order", quote(&tool.name), value.describe());
            let hint = "`<` and `>` compare numbers, written without quotes, dates, times, durations or trust";
            Diagnostic::error("type", written.span, message).hint(hint)
        };
        if numbers > 0 && numbers < value.kinds().len() {
            return self.report.fail(misfit());
        }
        Some(self.fits(&value, written.span, numbers > 0, &misfit)?.then_some(value))
    }

    /// The left side of `in`.
    fn item(&mut self, written: &'a Expr) -> Option<Typed> {
        let value = self.value(written)?;
        if matches!(value.ty, Type::List(_)) {
            let hint = format!("ask about each item: `all x in {}: x in ...`", written.path());
            return self.fail(written.span, "this is a list, and `in` takes one value", hint);
        }
        Some(value)
    }

    fn among_written(&mut self, left: &'a Expr, items: &'a [Expr]) -> Option<Formula> {
        let value = self.item(left)?;
        let (mut constants, mut others) = (Vec::new(), Vec::new());
        for item in items {
            if item.is_literal() {
                constants.push(self.declared_tool(left, item).and_then(|()| self.literals(item, &value)));
            } else {
                others.push(self.equal(left, item));
            }
        }
        let constants = constants.into_iter().collect::<Option<Vec<_>>>()?.into_iter().flatten().collect();
        others.push(Some(self.pool.atom(Atom::Member(value.term, Term::Const(Value::List(constants))))));
        others.into_iter().collect::<Option<Vec<_>>>().map(Formula::any)
    }

    fn among(&mut self, left: &'a Expr, right: &'a Expr) -> Option<Formula> {
        let listed = self.list(right);
        if left.is_literal() {
            let (list, item) = listed?;
            let constants = self.literals(left, &item)?.into_iter();
            return Some(Formula::any(
                constants.map(|one| self.pool.atom(Atom::Member(Term::Const(one), list.clone()))),
            ));
        }
        let (value, (list, item)) = (self.item(left)?, listed?);
        let fits = self.meet(&value, &item, left.span.to(right.span))?;
        Some(if fits { self.pool.atom(Atom::Member(value.term, list)) } else { NEVER })
    }
}

/// Whether this is a string literal. Beside a date, time or duration, it is parsed as that type.
fn is_quoted(written: &Expr) -> bool {
    matches!(written.kind, ExprKind::Text(_))
}

/// A whole literal beside a `decimal` becomes one, so that evaluation need not convert it.
fn like(term: Term, ty: &Type) -> Term {
    match &term {
        Term::Const(whole) if *ty == Type::Decimal => {
            whole.number().map_or(term, |exact| Term::Const(Value::Decimal(exact)))
        }
        _ => term,
    }
}
