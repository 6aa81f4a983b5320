//! Compiles what a condition asks about the past: trust, labels, sources and totals.

use foldhash::{HashMap, HashSet};
use smol_str::{SmolStr, format_smolstr};

use super::compiler::{Compiler, Place};
use super::terms::Typed;
use crate::lang::limits::BYTES_PER_PART;
use crate::lang::report::quote;
use crate::lang::syntax::ast::{Expr, ExprKind, Order, WindowExpr};
use crate::lang::{Atom, Diagnostic, Formula, Keyed, Measure, Per, Selection, Span, Term, Window};
use crate::model::{Labels, Trust};
use crate::value::Type;

/// One tool's windows and measures, each once.
#[derive(Default)]
pub struct Windows {
    all: Vec<Window>,
    /// Each window's index in `all`. Keys always have `enforced: false`, so enforced and shadow rules share a window.
    positions: HashMap<Window, usize>,
    measures: Vec<Measure>,
    measured: HashSet<(SmolStr, Per)>,
}

impl Windows {
    pub fn finish(self) -> (Vec<Window>, Vec<Measure>) {
        (self.all, self.measures)
    }

    fn position(&mut self, window: Window, enforced: bool) -> usize {
        let position = *self.positions.entry(window).or_insert_with_key(|window| {
            self.all.push(window.clone());
            self.all.len() - 1
        });
        self.all.get_mut(position).into_iter().for_each(|window| window.enforced |= enforced);
        position
    }
}

impl<'a> Compiler<'a> {
    pub fn trust(&mut self, subject: &'a Expr, order: Order, level: &Expr) -> Option<Formula> {
        let term = match &subject.kind {
            ExprKind::Trust(value) => self.call_value(value, "trust").map(Some),
            _ => self.beyond_arguments(subject.span).map(|()| None),
        };
        let (level, term) = (self.level(level)?, term?);
        let mut at_least = |level: Option<Trust>| match (level, &term) {
            (Some(Trust::Refuted), _) | (Some(Trust::Untrusted), None) => Formula::Const(true),
            (None, _) | (Some(Trust::User), None) => Formula::Const(false),
            (Some(level), Some(term)) => self.pool.atom(Atom::Trust(term.clone(), level)),
            (Some(Trust::Trusted), None) => self.pool.atom(Atom::ConversationTrusted),
        };
        let above = Trust::ALL.into_iter().find(|&other| other > level);
        Some(match order {
            Order::AtLeast => at_least(Some(level)),
            Order::Less => !at_least(Some(level)),
            Order::Greater => at_least(above),
            Order::AtMost => !at_least(above),
            Order::Equal => Formula::all([at_least(Some(level)), !at_least(above)]),
        })
    }

    fn level(&mut self, written: &Expr) -> Option<Trust> {
        Trust::ALL.into_iter().find(|level| written.word() == Some(level.as_str())).or_else(|| {
            let hint = "the levels are `refuted`, `untrusted`, `trusted` and `user`, without quotes";
            let message = "a trust is compared with a level".to_owned();
            match written.word() {
                Some(word) => self.report.unknown((word, written.span), message, Trust::ALL.map(Trust::as_str), hint),
                None => self.fail(written.span, message, hint),
            }
        })
    }

    /// The name before `in`, bare or in quotes.
    fn name<'e>(&mut self, written: &'e Expr, what: &str) -> Option<(&'e str, Span)> {
        match &written.kind {
            ExprKind::Word(name) | ExprKind::Text(name) => Some((name, written.span)),
            _ => self.fail(
                written.span,
                format!("{what} is needed here"),
                "ask about one at a time, and join them with `or`",
            ),
        }
    }

    pub fn label(&mut self, name: &Expr, set: &Expr, atom: fn(Labels) -> Atom) -> Option<Formula> {
        self.beyond_arguments(set.span)?;
        let label = self.name(name, "the name of a label")?;
        let label = self.names.label(label, self.report)?;
        self.warn_if_loosening(name.span.to(set.span));
        Some(self.pool.atom(atom(label)))
    }

    pub fn source(&mut self, name: &Expr, value: &'a Expr, span: Span) -> Option<Formula> {
        self.beyond_arguments(span)?;
        let term = self.call_value(value, "sources");
        let sources = match self.name(name, "the name of a tool, a tag or a label, `quoted` or `untrusted`,")? {
            (word @ ("quoted" | "untrusted"), _) => vec![SmolStr::new(word)],
            (name, _)
                if !self.names.tools.contains(name)
                    && !self.names.tags.contains(name)
                    && self.names.labels.find(name).is_some() =>
            {
                vec![format_smolstr!("{}{name}", Atom::LABELLED)]
            }
            ("doubted", _) if !self.names.tools.contains("doubted") && !self.names.tags.contains("doubted") => {
                vec![SmolStr::new_static(Atom::DOUBTED)]
            }
            name => {
                let mut tools = Vec::new();
                self.names.expand(name, &mut tools, self.report)?;
                self.grow(tools.len(), span)?;
                tools.into_iter().filter_map(|tool| Some(self.names.tools.get(tool)?.name.text.clone())).collect()
            }
        };
        self.warn_if_loosening(name.span.to(span));
        Some(self.pool.atom(Atom::Source(term?, sources)))
    }

    /// Warns if a label or source makes a rule more permissive: a fooled agent can gain either just by reading more.
    fn warn_if_loosening(&mut self, span: Span) {
        if !self.state.strict && self.place == Place::Rule {
            let warning = Diagnostic::warning("loosens_on_reading", span, "this permits more as the agent reads more");
            self.report
                .add(warning.hint("a fooled agent can make it true; grant on `trust(...)`, and only restrict on this"));
        }
    }

    pub fn window(&mut self, written: &'a WindowExpr, span: Span) -> Option<Typed> {
        let WindowExpr { per, within, .. } = *written;
        if self.state.in_window {
            return self.fail(span, "a total cannot stand inside another", "compare the two side by side");
        }
        self.beyond_arguments(span)?;
        let parts = self.peers.iter().map(|peer| 1 + (peer.name.len() + span.end - span.start) / BYTES_PER_PART);
        self.grow(parts.sum(), span)?;
        if per == Per::Destination && !self.tool.controls.iter().any(|control| control.destination) {
            let message = format!("{} has no destination to sum by", quote(&self.tool.name));
            return self.fail(span, message, "mark one with `destination`, or sum per something else");
        }
        let (amount, selection) = self.selection(written)?;
        let what = written.written.clone().or_else(|| Some(written.amount.as_ref()?.path().into()));
        let name = |tool: &str| format_smolstr!("{tool}:{}", what.as_deref().unwrap_or("count"));
        // An invariant only describes, so it stores no sum of its own.
        if self.place != Place::Invariant && self.windows.measured.insert((name(&self.tool.name), per)) {
            let (name, amount, selection) = (name(&self.tool.name), amount.clone(), selection.clone());
            self.windows.measures.push(Measure { name, amount, per, selection });
        }
        let measures = self.peers.iter().map(|peer| name(&peer.name)).collect();
        let window = Window { amount, measures, per, within, selection, enforced: false };
        Some(Typed::new(Term::Window(self.windows.position(window, self.place != Place::Recorded)), Type::Decimal))
    }

    /// Compiles a total's amount, filter and keys. Rules share a stored sum by its source text, so outer variables are
    /// hidden and the filter is always compiled as strict: a call that may match counts.
    #[expect(clippy::mutable_key_type, reason = "the term of an optional is a path, and holds no value")]
    fn selection(&mut self, written: &'a WindowExpr) -> Option<(Option<Term>, Selection)> {
        let state = &mut self.state;
        let outer = (std::mem::take(&mut state.variables), std::mem::take(&mut state.hidden), state.strict);
        (state.strict, state.in_window) = (true, true);
        let present = std::mem::take(&mut state.present);
        let compiled = self.provided(written.when.as_ref(), |this| {
            // An amount that is absent adds nothing, so a `has` around the total is enough for it.
            let own = this.state.present.clone();
            this.state.present.extend(present.iter().cloned());
            let amount = written.amount.as_ref().map_or(Some(None), |amount| this.amount(amount).map(Some));
            this.state.present = own;
            Some((amount?, written.by.iter().map(|key| this.key(key)).collect::<Option<Vec<Term>>>()?))
        });
        (self.state.variables, self.state.hidden, self.state.strict) = outer;
        (self.state.present, self.state.in_window) = (present, false);
        compiled.map(|(when, (amount, by))| (amount, Selection { when, by }))
    }

    fn amount(&mut self, written: &'a Expr) -> Option<Term> {
        let Typed { term, ty, .. } = self.value(written)?;
        let is_of_call = |term: &Term| {
            matches!(term, Term::Arg(_) | Term::Resource(_) | Term::Controls | Term::Destinations | Term::Links)
        };
        if !ty.is_number() || !term.contains(is_of_call) || term.contains(is_looked_up) {
            let hint = "`total` sums an `int` or `decimal` of `args` or `resource`; `count` counts calls";
            return self.fail(written.span, "this cannot be summed", hint);
        }
        Some(term)
    }

    /// Compiles a `per VALUE` key. It may be optional: calls that leave it out share one sum.
    fn key(&mut self, written: &'a Expr) -> Option<Term> {
        let Typed { term, ty, .. } = self.reach(written, &mut Vec::new())?;
        if matches!(ty, Type::List(_)) || written.is_literal() || term.contains(is_looked_up) {
            let hint =
                "name one value of `args`, `resource`, `scope` or `principal`; for a list, use `per destination`";
            return self.fail(written.span, "a total cannot be kept per this", hint);
        }
        Some(term)
    }
}

/// Whether `term` reads a lookup. A total cannot use one as its amount or key, because its value may be unknown.
fn is_looked_up(term: &Term) -> bool {
    matches!(term, Term::Row(Keyed::Lookup(_), _) | Term::Rows(Keyed::Lookup(_)))
}
