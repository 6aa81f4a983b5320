//! Compiles what a condition asks about the past: trust, labels, sources and totals.

use foldhash::{HashMap, HashSet};
use smol_str::{SmolStr, format_smolstr};

use super::compare::is_number;
use super::compiler::{Compiler, Place};
use super::terms::Typed;
use crate::lang::limits::BYTES_PER_PART;
use crate::lang::report::quote;
use crate::lang::syntax::ast::{Expr, ExprKind, Order};
use crate::lang::{Atom, Diagnostic, Formula, Measure, Per, Span, Term, Window};
use crate::model::{Labels, Trust};
use crate::value::Type;

/// One tool's windows and measures, each once.
#[derive(Default)]
pub struct Windows {
    positions: HashMap<Window, usize>,
    measures: Vec<Measure>,
    measured: HashSet<(SmolStr, Per)>,
}

impl Windows {
    pub fn finish(self) -> (Vec<Window>, Vec<Measure>) {
        let mut windows: Vec<(Window, usize)> = self.positions.into_iter().collect();
        windows.sort_unstable_by_key(|(_, position)| *position);
        (windows.into_iter().map(|(window, _)| window).collect(), self.measures)
    }
}

impl Compiler<'_> {
    pub fn trust(&mut self, subject: &Expr, order: Order, level: &Expr) -> Option<Formula> {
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

    pub fn source(&mut self, name: &Expr, value: &Expr, span: Span) -> Option<Formula> {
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

    /// Labels and sources only grow, and a fooled agent chooses what it reads.
    fn warn_if_loosening(&mut self, span: Span) {
        if !self.state.strict && self.place == Place::Rule {
            let warning = Diagnostic::warning("loosens_on_reading", span, "this permits more as the agent reads more");
            self.report
                .add(warning.hint("a fooled agent can make it true; grant on `trust(...)`, and only restrict on this"));
        }
    }

    pub fn window(&mut self, amount: Option<&Expr>, per: Per, within: Option<u64>, span: Span) -> Option<Typed> {
        self.beyond_arguments(span)?;
        let parts = self.peers.iter().map(|peer| 1 + (peer.name.len() + span.end - span.start) / BYTES_PER_PART);
        self.grow(parts.sum(), span)?;
        if per == Per::Destination && !self.tool.controls.iter().any(|control| control.destination) {
            let message = format!("{} has no destination to sum by", quote(&self.tool.name));
            return self.fail(span, message, "mark one with `destination`, or sum per something else");
        }
        let (what, amount) = match amount {
            Some(written) => (written.path(), Some(self.amount(written)?)),
            None => ("count".to_owned(), None),
        };
        let name = |tool: &str| format_smolstr!("{tool}:{what}");
        // An invariant only describes, so it stores no sum of its own.
        if self.place == Place::Rule && self.windows.measured.insert((name(&self.tool.name), per)) {
            self.windows.measures.push(Measure { name: name(&self.tool.name), amount: amount.clone(), per });
        }
        let window = Window { amount, measures: self.peers.iter().map(|peer| name(&peer.name)).collect(), per, within };
        let next = self.windows.positions.len();
        Some(Typed::new(Term::Window(*self.windows.positions.entry(window).or_insert(next)), Type::Decimal))
    }

    /// A stored sum is named by how its amount is written, so that must mean the same in every rule.
    fn amount(&mut self, written: &Expr) -> Option<Term> {
        let mut root = written;
        while let ExprKind::Member(base, _) = &root.kind {
            root = base;
        }
        let amount = self.value(written)?;
        if !is_number(&amount.ty)
            || !matches!(root.word(), Some("args" | "resource" | "controls" | "destinations" | "links"))
        {
            let hint = "`total` sums an `int` or `decimal` of `args` or `resource`; `count` counts calls";
            return self.fail(written.span, "this cannot be summed", hint);
        }
        Some(amount.term)
    }
}
