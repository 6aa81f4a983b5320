//! Reads the values in a condition.

use smol_str::SmolStr;

use super::AstBuilder;
use super::ast::{CondKind, Expr, ExprKind, FoldExpr, WindowExpr};
use super::tree::{Kind, Node};
use crate::lang::report::{one_of, quote};
use crate::lang::{Diagnostic, Per};
use crate::value::Calendar;

/// Each function, how it is written, and what it gives.
pub const FUNCTIONS: [(&str, &str, &str); 9] = [
    ("trust", "`trust(args.to)`", "How far the value can be relied on to be the user's choice."),
    ("sources", "`read_inbox in sources(args.to)`", "Whether the value came through that tool, tag or label."),
    ("total", "`total(args.amount, per principal, within 24h)`", "The sum over earlier permits and this call."),
    (
        "count",
        "`count(per principal, within 1h)` or `count(x in LIST: CONDITION)`",
        "The number of permits, or of items.",
    ),
    ("sum", "`sum(x.amount for x in LIST: CONDITION)`", "The sum over a list's items."),
    ("date", "`date(now, \"Europe/Berlin\")`", "The date at a time, in a zone."),
    ("weekday", "`weekday(now, \"Europe/Berlin\")`", "The day of the week, from `monday` to `sunday`."),
    ("hour", "`hour(now, \"Europe/Berlin\")`", "The hour, from 0 to 23."),
    ("clock", "`clock(now, \"Europe/Berlin\")`", "The time of day, to compare with one such as \"09:30\"."),
];

impl AstBuilder<'_> {
    /// Terms joined by `+`, `-` and `*`, of which `*` binds tightest.
    pub(super) fn value(&mut self, node: Node<'_>) -> Option<Expr> {
        let mut products = vec![(false, Vec::new())];
        for child in node.children() {
            match child.kind() {
                Kind::plus | Kind::minus => products.push((child.kind() == Kind::minus, Vec::new())),
                Kind::term => products.last_mut()?.1.push(self.term(child)?),
                _ => {}
            }
        }
        let product = |(subtracted, mut factors): (bool, Vec<Expr>)| {
            let span = factors.first()?.span.to(factors.last()?.span);
            Some((
                subtracted,
                if factors.len() == 1 { factors.pop()? } else { Expr { kind: ExprKind::Product(factors), span } },
            ))
        };
        let mut operands: Vec<(bool, Expr)> = products.into_iter().map(product).collect::<Option<_>>()?;
        Some(if operands.len() == 1 {
            operands.pop()?.1
        } else {
            Expr { kind: ExprKind::Sum(operands), span: node.span() }
        })
    }

    fn term(&mut self, node: Node<'_>) -> Option<Expr> {
        let steps = || node.children().filter(|child| matches!(child.kind(), Kind::name | Kind::key));
        self.nested(steps().count(), node, |reader| {
            let mut term = reader.head(node)?;
            for step in steps() {
                let (span, base) = (term.span.to(step.span()), Box::new(term));
                let kind = match step.kind() {
                    Kind::key => ExprKind::Keyed(base, Box::new(reader.value(step.nth(1)?)?)),
                    _ => ExprKind::Member(base, reader.name(step)?),
                };
                term = Expr { kind, span };
            }
            Some(term)
        })
    }

    fn head(&mut self, term: Node<'_>) -> Option<Expr> {
        let (head, inputs) = (term.nth(0)?, term.child(Kind::inputs));
        let kind = match (head.kind(), inputs) {
            (_, Some(inputs)) => self.nested(1, term, |reader| reader.function(head, inputs))?,
            (Kind::string, _) => ExprKind::Text(self.string(head)?),
            (Kind::number, _) => ExprKind::Number(head.text().into()),
            (Kind::duration, _) => ExprKind::Duration(self.seconds(head)?),
            (Kind::list, _) => {
                ExprKind::List(self.nested(1, term, |reader| reader.each(head.all(Kind::value), Self::value))?)
            }
            (Kind::group, _) => match self.nested(1, term, |reader| reader.condition_in(head))?.kind {
                CondKind::Value(value) => value.kind,
                _ => {
                    let error = Diagnostic::error("type", head.span(), "this is a condition, and a value is needed");
                    return self.report.fail(error.hint("join conditions with `and`, `or` and `not`"));
                }
            },
            _ => head.text().parse().map_or_else(|_| ExprKind::Word(head.text().into()), ExprKind::Bool),
        };
        Some(Expr { kind, span: head.span().to(inputs.unwrap_or(head).span()) })
    }

    fn function(&mut self, name: Node<'_>, inputs: Node<'_>) -> Option<ExprKind> {
        let Some((_, form, _)) = FUNCTIONS.into_iter().find(|(known, ..)| *known == name.text()) else {
            let names = FUNCTIONS.map(|(name, ..)| name);
            let (message, hint) = (format!("there is no function {}", quote(name.text())), one_of(names.map(quote)));
            return self.report.unknown((name.text(), name.span()), message, names, &format!("use {hint}"));
        };
        let values = self.each(inputs.all(Kind::value), Self::value)?;
        let is_window = [Kind::per, Kind::within, Kind::when].into_iter().any(|kind| inputs.has(kind));
        let shape = (values.len(), inputs.all(Kind::each).count(), inputs.has(Kind::k_for), is_window);
        let calendar = Calendar::ALL.into_iter().find(|part| part.name() == name.text());
        let mut values = values.into_iter();
        Some(match (name.text(), shape, calendar) {
            ("trust", (1, 0, _, false), _) => ExprKind::Trust(Box::new(values.next()?)),
            ("sources", (1, 0, _, false), _) => ExprKind::Sources(Box::new(values.next()?)),
            (_, (1 | 2, 0, _, false), Some(part)) => {
                ExprKind::Calendar(part, Box::new(values.next()?), values.next().map(Box::new))
            }
            ("count", (0, 1, _, false), _) | ("sum", (1, 1, true, false), _) => {
                let each = inputs.child(Kind::each)?;
                ExprKind::Fold(Box::new(FoldExpr {
                    amount: values.next(),
                    variable: self.name(each.nth(0)?)?,
                    list: self.value(each.nth(2)?)?,
                    when: if each.has(Kind::condition) { Some(self.condition_in(each)?) } else { None },
                }))
            }
            ("total", (1, 0, ..), _) | ("count", (0, 0, ..), _) if inputs.has(Kind::per) => {
                ExprKind::Window(Box::new(self.window(values.next(), inputs)?))
            }
            _ => {
                let message = format!("these are not the inputs of `{}`", name.text());
                return self
                    .report
                    .fail(Diagnostic::error("syntax", inputs.span(), message).hint(format!("write it like {form}")));
            }
        })
    }

    fn window(&mut self, amount: Option<Expr>, inputs: Node<'_>) -> Option<WindowExpr> {
        let keys = || inputs.all(Kind::per).filter_map(|clause| clause.child(Kind::value));
        let per = self.once(inputs.all(Kind::per).filter(|clause| !clause.has(Kind::value)), |_, clause| {
            Some(match clause.nth(1)?.kind() {
                Kind::k_principal => Per::Principal,
                Kind::k_tenant => Per::Tenant,
                Kind::k_conversation => Per::Conversation,
                _ => Per::Destination,
            })
        })?;
        let is_field = |amount: &Expr| amount.root().word().is_some() && amount.word().is_none();
        let plain = amount.as_ref().is_none_or(is_field) && keys().next().is_none() && !inputs.has(Kind::when);
        let words = |node: Node<'_>| {
            node.tokens().filter(|token| token.kind() != Kind::comma).map(Node::text).collect::<Vec<_>>().join(" ")
        };
        let parts = inputs.all(Kind::value).chain(keys()).chain(inputs.all(Kind::when));
        let written = parts.map(words).collect::<Vec<_>>().join(", ");
        Some(WindowExpr {
            written: (!plain)
                .then(|| SmolStr::from(format!("{}({written})", if amount.is_some() { "total" } else { "count" }))),
            amount,
            per: per.unwrap_or(Per::Tenant),
            by: self.each(keys(), Self::value)?,
            within: self.once(inputs.all(Kind::within), |reader, clause| reader.seconds(clause.nth(1)?))?,
            when: self.once(inputs.all(Kind::when), Self::condition_in)?,
        })
    }
}
