//! Compiles one condition for one tool: connectives, quantifiers, named conditions and `remember`.

use foldhash::HashSet;

use super::evidence::Windows;
use super::names::{Names, is_reserved};
use super::pool::Pool;
use super::rules::Declared;
use super::terms::Typed;
use crate::lang::limits::{BYTES_PER_PART, MAX_EXPANDED_NESTING, MAX_EXPANSION};
use crate::lang::report::{Report, quote};
use crate::lang::syntax::ast::{Cond, CondKind, ConditionDecl, Expr, ExprKind, Name, Quantified, RememberDecl};
use crate::lang::{Atom, Diagnostic, Formula, Span, Term, Tool};
use crate::value::{Type, Value};

/// Where a condition stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Rule,
    /// A shadow rule, or the values of a `because`: recorded, and deciding nothing.
    Recorded,
    Invariant,
    Returns,
}

/// A rule's `remember` clause.
#[derive(Clone, Copy)]
pub struct Remember<'a> {
    pub rule: usize,
    pub clause: &'a RememberDecl,
    /// The variable that the value is made from, if it has one.
    pub variable: Option<&'a str>,
}

pub struct Compiler<'a> {
    pub names: &'a Names<'a>,
    pub declared: Declared<'a>,
    pub pool: &'a mut Pool,
    pub report: &'a mut Report,
    pub tool: &'a Tool,
    /// All the tools that the rule is on.
    pub peers: &'a [&'a Tool],
    pub windows: &'a mut Windows,
    pub place: Place,
    pub remember: Option<Remember<'a>>,
    pub state: State<'a>,
}

#[derive(Default)]
pub struct State<'a> {
    /// Whether the part being compiled makes the verdict stricter by being true.
    pub strict: bool,
    /// The bound variables, outermost first. One whose list had an error has no type.
    pub variables: Vec<(&'a str, Option<Typed>)>,
    /// How many of `variables` were bound outside the named condition being expanded, and so are hidden from it.
    pub hidden: usize,
    /// The optionals that are known to be present.
    pub present: HashSet<Term>,
    /// The named conditions being written out, with where each is used.
    expanding: Vec<(&'a str, Span)>,
    /// The fingerprints of the named conditions and patterns that were used.
    pub used: Vec<&'a [u8; 32]>,
    /// Whether it ranges over `controls` or `destinations` where the tool has none.
    pub ranges_over_nothing: bool,
    /// Whether the part being compiled is inside a `total` or `count` of calls.
    pub in_window: bool,
    remembered: bool,
    expansion: usize,
    depth: usize,
}

/// A formula, and the optionals that are present if it is true, and if it is false.
struct Narrowed {
    formula: Formula,
    if_true: Vec<Term>,
    if_false: Vec<Term>,
}

impl From<Formula> for Narrowed {
    fn from(formula: Formula) -> Narrowed {
        Narrowed { formula, if_true: Vec::new(), if_false: Vec::new() }
    }
}

impl<'a> Compiler<'a> {
    /// The formula of a whole `when`. `strict` says whether its being true makes the verdict stricter.
    pub fn compile(&mut self, when: Option<&'a Cond>, strict: bool) -> Option<Formula> {
        self.state.strict = strict;
        let compiled = when.map_or(Some(Formula::Const(true).into()), |when| self.condition(when))?;
        match self.remember {
            None => Some(compiled.formula),
            Some(remember @ Remember { variable: None, .. }) => self.unless_remembered(compiled, remember),
            Some(_) if self.state.remembered => Some(compiled.formula),
            Some(Remember { variable: Some(variable), clause, .. }) => {
                let message = format!("no `any` of this rule binds {}", quote(variable));
                let hint = "remember a value of the call, or the variable of an `any` that stands under no `not`";
                self.report.fail(Diagnostic::error("misplaced", clause.value.span, message).hint(hint))
            }
        }
    }

    pub fn fail<T>(&mut self, span: Span, message: impl Into<String>, hint: impl Into<String>) -> Option<T> {
        self.report.fail(Diagnostic::error("type", span, message).hint(hint))
    }

    pub fn grow(&mut self, parts: usize, span: Span) -> Option<()> {
        self.pool.grow(parts, span, self.report)
    }

    fn condition(&mut self, condition: &'a Cond) -> Option<Narrowed> {
        let is_leaf = matches!(condition.kind, CondKind::Has(_) | CondKind::Compare(..) | CondKind::Value(_));
        let bytes = if is_leaf { condition.span.end - condition.span.start + self.tool.name.len() } else { 0 };
        self.grow(1 + bytes / BYTES_PER_PART, condition.span)?;
        if let Some(&(_, used)) = self.state.expanding.first() {
            self.state.expansion += 1;
            if self.state.expansion > MAX_EXPANSION || self.state.depth > MAX_EXPANDED_NESTING {
                let message = format!(
                    "written out, named conditions make this more than {MAX_EXPANSION} parts long \
                     or {MAX_EXPANDED_NESTING} levels deep"
                );
                return self.report.fail(Diagnostic::error("limit", used, message).hint("split the rule"));
            }
        }
        self.state.depth += 1;
        let compiled = match &condition.kind {
            CondKind::And(parts) => self.joined(parts, true),
            CondKind::Or(parts) => self.joined(parts, false),
            CondKind::Not(inner) => self.negated(inner),
            CondKind::Quantified(quantified) => self.quantified(quantified).map(Narrowed::from),
            CondKind::Has(value) => self.has(value),
            CondKind::Compare(left, op, right) => self.compare(left, *op, right).map(Narrowed::from),
            CondKind::Value(value) => match value.word().filter(|word| self.variable(word).is_none()) {
                Some(word) if let Some((_, named)) = self.names.conditions.find(word) => self.named(named, value.span),
                _ => self.flag(value).map(Narrowed::from),
            },
        };
        self.state.depth -= 1;
        compiled
    }

    /// Compiles an `and` or `or`. For `has` checks, each part assumes that the earlier ones are true (`and`) or false
    /// (`or`).
    #[expect(clippy::mutable_key_type, reason = "the term of an optional is a path, and holds no value")]
    fn joined(&mut self, parts: &'a [Cond], all: bool) -> Option<Narrowed> {
        let mut formulas = Vec::with_capacity(parts.len());
        let mut assumed = Vec::new();
        let mut shared: Option<Vec<Term>> = None;
        for part in parts {
            let Some(Narrowed { formula, if_true, if_false }) = self.condition(part) else { continue };
            let (going_on, stopping) = if all { (if_true, if_false) } else { (if_false, if_true) };
            assumed.extend(self.assume(going_on));
            match &mut shared {
                Some(shared) if !shared.is_empty() => {
                    let stopping: HashSet<Term> = stopping.into_iter().collect();
                    shared.retain(|term| stopping.contains(term));
                }
                Some(_) => {}
                None => shared = Some(stopping),
            }
            formulas.push(formula);
        }
        self.forget(&assumed);
        let shared = shared.unwrap_or_default();
        (formulas.len() == parts.len()).then(|| match all {
            true => Narrowed { formula: Formula::all(formulas), if_true: assumed, if_false: shared },
            false => Narrowed { formula: Formula::any(formulas), if_true: shared, if_false: assumed },
        })
    }

    /// Takes `terms` to be present, and gives those that were not known to be.
    fn assume(&mut self, mut terms: Vec<Term>) -> Vec<Term> {
        terms.retain(|term| self.state.present.insert(term.clone()));
        terms
    }

    fn forget(&mut self, terms: &[Term]) {
        for term in terms {
            self.state.present.remove(term);
        }
    }

    fn negated(&mut self, inner: &'a Cond) -> Option<Narrowed> {
        let inner = self.flipped(|this| this.condition(inner));
        inner.map(|inner| Narrowed { formula: !inner.formula, if_true: inner.if_false, if_false: inner.if_true })
    }

    fn has(&mut self, value: &'a Expr) -> Option<Narrowed> {
        if !matches!(value.kind, ExprKind::Member(..) | ExprKind::Keyed(..)) {
            return self.fail(
                value.span,
                "`has` asks about an optional field or a record",
                "write it like `has args.cc` or `has orders[args.id]`",
            );
        }
        let mut optionals = Vec::new();
        self.reach(value, &mut optionals)?;
        let if_true: Vec<Term> = optionals.into_iter().map(|optional| optional.term).collect();
        let formula = Formula::all(if_true.iter().map(|term| self.pool.atom(Atom::Present(term.clone()))));
        Some(Narrowed { formula, if_true, if_false: Vec::new() })
    }

    fn flag(&mut self, value: &'a Expr) -> Option<Formula> {
        let flag = self.value(value)?;
        if !flag.is_loose() && flag.ty != Type::Bool {
            let message = format!("this is of type `{}`, and a condition is needed", flag.ty);
            return self.fail(value.span, message, "compare it with something, or ask whether it is there with `has`");
        }
        let fits = self.meets(&flag, &Type::Bool, value.span)?;
        Some(if fits {
            self.pool.atom(Atom::Equal(flag.term, Term::Const(Value::Bool(true))))
        } else {
            Formula::Const(false)
        })
    }

    fn named(&mut self, named: &'a ConditionDecl, used: Span) -> Option<Narrowed> {
        let name = named.name.text.as_str();
        if self.state.expanding.iter().any(|(open, _)| *open == name) {
            let error = Diagnostic::error("cycle", used, format!("the condition {} depends on itself", quote(name)));
            return self
                .report
                .fail(error.hint("a named condition is written out where it is used, so it cannot repeat"));
        }
        self.state.used.push(&named.digest);
        self.state.expanding.push((name, used));
        let hidden = std::mem::replace(&mut self.state.hidden, self.state.variables.len());
        let compiled = self.condition(&named.body);
        self.state.hidden = hidden;
        self.state.expanding.pop();
        compiled
    }

    fn quantified(&mut self, Quantified { all, variable, list, body }: &'a Quantified) -> Option<Formula> {
        let binds = |remember: &Remember| remember.variable == Some(&variable.text);
        let remember = self.remember.filter(|remember| binds(remember) && !all && self.state.strict);
        let (list, body) = self.for_each(variable, list, |this| {
            let body = this.condition(body)?;
            match remember {
                Some(remember) => this.unless_remembered(body, remember),
                None => Some(body.formula),
            }
        })?;
        let exists = |body| match (list, body) {
            (None, _) | (_, Formula::Const(false)) => Formula::Const(false),
            (Some(list), body) => Formula::Exists(list, Box::new(body)),
        };
        Some(if *all { !exists(!body) } else { exists(body) })
    }

    /// Compiles `body` with `variable` bound to an item of `list`. The list is `None` if it is empty on this tool.
    pub fn for_each<T>(
        &mut self,
        variable: &'a Name,
        list: &'a Expr,
        body: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<(Option<Term>, T)> {
        let name = variable.text.as_str();
        if is_reserved(name) || self.variable(name).is_some() || self.names.conditions.contains(name) {
            let error =
                Diagnostic::error("duplicate", variable.span, format!("{} already has a meaning here", quote(name)));
            return self.report.fail(error.hint("give the variable another name"));
        }
        let (list, item) = self.list(list).unzip();
        let empty = item.as_ref().is_some_and(|item| item.kinds().is_empty());
        let bound = Term::Var(self.state.variables.len());
        self.state.variables.push((name, item.map(|item| Typed { term: bound, ..item })));
        let body = body(self);
        self.state.variables.pop();

        let (list, body) = (list?, body?);
        self.state.ranges_over_nothing |= empty && matches!(list, Term::Controls | Term::Destinations);
        Some(((!empty).then_some(list), body))
    }

    /// Compiles the inner condition `when`, then runs `then` with the optionals that `when` proves to be present.
    pub fn provided<T>(
        &mut self,
        when: Option<&'a Cond>,
        then: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<(Formula, T)> {
        let remember = self.remember.take();
        let compiled = when.map_or(Some(Formula::Const(true).into()), |when| self.condition(when)).and_then(|when| {
            let assumed = self.assume(when.if_true);
            let value = then(self);
            self.forget(&assumed);
            Some((when.formula, value?))
        });
        self.remember = remember;
        compiled
    }

    /// A value that a reason shows, which may be absent.
    pub fn shown(&mut self, written: &'a Expr) -> Option<Term> {
        self.place = Place::Recorded;
        Some(self.reach(written, &mut Vec::new())?.term)
    }

    fn unless_remembered(&mut self, asks: Narrowed, remember: Remember<'a>) -> Option<Formula> {
        self.state.remembered = true;
        let assumed = self.assume(asks.if_true);
        let covered = self.covered(remember);
        self.forget(&assumed);
        Some(Formula::all([asks.formula, !covered?]))
    }

    /// The formula that holds when an earlier approval covers this call.
    fn covered(&mut self, Remember { rule, clause, .. }: Remember<'a>) -> Option<Formula> {
        let (bounds, (value, amount)) = self.flipped(|this| {
            this.provided(clause.condition.as_ref(), |this| {
                let value = this.call_value(&clause.value, "remember");
                let amount = clause.up_to.as_ref().map_or(Some(None), |written| this.limit(written).map(Some));
                value.zip(amount)
            })
        })?;
        Some(Formula::all([bounds, self.pool.atom(Atom::Remembered(rule, value, amount))]))
    }

    fn limit(&mut self, written: &'a Expr) -> Option<Term> {
        if !self.value(written)?.ty.is_number() {
            return self.fail(written.span, "`up to` takes an amount", "name an `int` or a `decimal` of the call");
        }
        if written.is_literal() {
            let hint = "for a fixed limit, write `while args.amount <= 500`";
            return self.fail(written.span, "`up to` takes the amount of the approved call", hint);
        }
        self.call_value(written, "up to")
    }

    /// Compiles a part that has the opposite effect on the verdict.
    pub fn flipped<T>(&mut self, compile: impl FnOnce(&mut Self) -> T) -> T {
        self.state.strict = !self.state.strict;
        let compiled = compile(self);
        self.state.strict = !self.state.strict;
        compiled
    }
}
