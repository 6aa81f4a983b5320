//! Reads conditions, which the grammar leaves flat, and the values in them.

use std::iter::Peekable;
use std::vec::IntoIter;

use super::Reader;
use super::ast::{Cond, CondKind, Expr, ExprKind, Op, Order, Quantified};
use super::scan::too_deep;
use super::tree::{Kind, Node};
use crate::lang::limits::MAX_NESTING;
use crate::lang::report::quote;
use crate::lang::{Diagnostic, Per};

/// The connectives, binders and comparisons of one level of brackets.
type Parts<'t> = Peekable<IntoIter<Node<'t>>>;

impl Reader<'_> {
    /// The condition among the children of `parent`.
    pub(super) fn condition_in(&mut self, parent: Node<'_>) -> Option<Cond> {
        self.condition(parent.child(Kind::condition)?, 0)
    }

    fn condition(&mut self, node: Node<'_>, depth: usize) -> Option<Cond> {
        let mut parts = Vec::new();
        for child in node.children() {
            if child.is_token() { parts.push(child) } else { parts.extend(child.children()) }
        }
        self.joined(&mut parts.into_iter().peekable(), Kind::k_or, depth)
    }

    /// A run of operands joined by `and`, or of such runs joined by `or`.
    fn joined(&mut self, parts: &mut Parts<'_>, joint: Kind, depth: usize) -> Option<Cond> {
        let mut next = |parts: &mut Parts<'_>| match joint {
            Kind::k_or => self.joined(parts, Kind::k_and, depth),
            _ => self.operand(parts, depth),
        };
        let first = next(parts)?;
        if parts.peek().is_none_or(|part| part.kind() != joint) {
            return Some(first);
        }
        let start = first.span;
        let mut all = vec![first];
        while parts.next_if(|part| part.kind() == joint).is_some() {
            all.push(next(parts)?);
        }
        let span = start.to(all.last()?.span);
        Some(Cond { kind: if joint == Kind::k_or { CondKind::Or(all) } else { CondKind::And(all) }, span })
    }

    fn operand(&mut self, parts: &mut Parts<'_>, depth: usize) -> Option<Cond> {
        let node = parts.next()?;
        let span = node.span();
        if depth > MAX_NESTING {
            return self.report.fail(too_deep(span));
        }
        match node.kind() {
            Kind::k_not => {
                let inner = self.operand(parts, depth + 1)?;
                Some(Cond { span: span.to(inner.span), kind: CondKind::Not(Box::new(inner)) })
            }
            Kind::binder => {
                let (variable, list) = (self.name(node.nth(1)?)?, self.term(node.nth(3)?, 0)?);
                let body = self.joined(parts, Kind::k_or, depth + 1)?;
                let span = span.to(body.span);
                let quantified = Quantified { all: node.has(Kind::k_all), variable, list, body };
                Some(Cond { kind: CondKind::Quantified(Box::new(quantified)), span })
            }
            Kind::group => Some(Cond { span, ..self.condition(node.nth(1)?, depth + 1)? }),
            Kind::presence => Some(Cond { kind: CondKind::Has(self.term(node.nth(1)?, 0)?), span }),
            _ => self.comparison(node),
        }
    }

    fn comparison(&mut self, node: Node<'_>) -> Option<Cond> {
        let span = node.span();
        let left = self.term(node.nth(0)?, 0);
        let Some(operator) = node.nth(1) else { return Some(Cond { kind: CondKind::Value(left?), span }) };
        let sign = operator.nth(0)?.text();
        let op = match sign {
            "==" | "!=" => Op::Order(Order::Equal),
            "<" => Op::Order(Order::Less),
            "<=" => Op::Order(Order::AtMost),
            ">" => Op::Order(Order::Greater),
            ">=" => Op::Order(Order::AtLeast),
            "in" | "not" => Op::In,
            "matches" => Op::Matches,
            "contains" => Op::Contains,
            _ => return None,
        };
        let right = self.term(node.nth(2)?, 0)?;
        let plain = Cond { kind: CondKind::Compare(left?, op, right), span };
        Some(if matches!(sign, "!=" | "not") { Cond { kind: CondKind::Not(Box::new(plain)), span } } else { plain })
    }

    pub(super) fn term(&mut self, node: Node<'_>, depth: usize) -> Option<Expr> {
        let depth = depth + node.all(Kind::name).count();
        if depth > MAX_NESTING {
            return self.report.fail(too_deep(node.span()));
        }
        let head = node.nth(0)?;
        let inputs = node.child(Kind::inputs);
        let kind = match (head.kind(), inputs) {
            (_, Some(inputs)) => self.function(head, inputs, depth + 1)?,
            (Kind::string, _) => ExprKind::Text(self.string(head)?),
            (Kind::number, _) => ExprKind::Number(head.text().into()),
            (Kind::list, _) => {
                ExprKind::List(self.each(head.all(Kind::term), |reader, item| reader.term(item, depth + 1))?)
            }
            _ => head.text().parse().map_or_else(|_| ExprKind::Word(head.text().into()), ExprKind::Bool),
        };
        let mut term = Expr { kind, span: head.span().to(inputs.unwrap_or(head).span()) };
        for name in node.all(Kind::name) {
            term = Expr { span: term.span.to(name.span()), kind: ExprKind::Member(Box::new(term), self.name(name)?) };
        }
        Some(term)
    }

    fn function(&mut self, name: Node<'_>, inputs: Node<'_>, depth: usize) -> Option<ExprKind> {
        let mut values = self.each(inputs.all(Kind::term), |reader, value| reader.term(value, depth))?;
        let within = self.once(inputs.all(Kind::within), |reader, clause| reader.seconds(clause.nth(1)?))?;
        let per = self.once(inputs.all(Kind::per), |_, clause| match clause.nth(1)?.kind() {
            Kind::k_principal => Some(Per::Principal),
            Kind::k_tenant => Some(Per::Tenant),
            Kind::k_conversation => Some(Per::Conversation),
            _ => Some(Per::Destination),
        })?;
        let count = values.len();
        let form = match (name.text(), count, values.pop().map(Box::new), per, within) {
            ("trust", 1, Some(value), None, None) => return Some(ExprKind::Trust(value)),
            ("sources", 1, Some(value), None, None) => return Some(ExprKind::Sources(value)),
            ("total", 1, amount, Some(per), _) | ("count", 0, amount, Some(per), _) => {
                return Some(ExprKind::Window { amount, per, within });
            }
            ("trust", ..) => "trust(args.to)",
            ("sources", ..) => "sources(args.to)",
            ("total", ..) => "total(args.amount, per principal, within 24h)",
            ("count", ..) => "count(per principal, within 1h)",
            (other, ..) => {
                let hint = "the functions are `trust`, `sources`, `total` and `count`";
                let message = format!("there is no function {}", quote(other));
                return self.report.unknown(
                    (other, name.span()),
                    message,
                    ["trust", "sources", "total", "count"],
                    hint,
                );
            }
        };
        let error =
            Diagnostic::error("syntax", inputs.span(), format!("these are not the inputs of `{}`", name.text()));
        self.report.fail(error.hint(format!("write it like `{form}`")))
    }
}
