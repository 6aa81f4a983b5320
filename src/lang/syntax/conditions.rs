//! Reads conditions. The grammar gives a flat list of operands and connectives, so precedence is applied here.

use std::iter::Peekable;
use std::vec::IntoIter;

use super::AstBuilder;
use super::ast::{Cond, CondKind, Op, Order, Quantified};
use super::tree::{Kind, Node};

/// The connectives, binders and comparisons of one level of brackets.
type Parts<'t> = Peekable<IntoIter<Node<'t>>>;

impl AstBuilder<'_> {
    /// The condition among the children of `parent`.
    pub(super) fn condition_in(&mut self, parent: Node<'_>) -> Option<Cond> {
        let mut parts = Vec::new();
        for child in parent.child(Kind::condition)?.children() {
            if child.is_token() { parts.push(child) } else { parts.extend(child.children()) }
        }
        self.joined(&mut parts.into_iter().peekable(), Kind::k_or)
    }

    /// A run of operands joined by `and`, or of such runs joined by `or`.
    fn joined(&mut self, parts: &mut Parts<'_>, joint: Kind) -> Option<Cond> {
        let mut next = |parts: &mut Parts<'_>| match joint {
            Kind::k_or => self.joined(parts, Kind::k_and),
            _ => self.operand(parts),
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

    fn operand(&mut self, parts: &mut Parts<'_>) -> Option<Cond> {
        let node = parts.next()?;
        let span = node.span();
        match node.kind() {
            Kind::k_not => {
                let inner = self.nested(1, node, |reader| reader.operand(parts))?;
                Some(Cond { span: span.to(inner.span), kind: CondKind::Not(Box::new(inner)) })
            }
            Kind::binder => {
                let (variable, list) = (self.name(node.nth(1)?)?, self.value(node.nth(3)?)?);
                let body = self.nested(1, node, |reader| reader.joined(parts, Kind::k_or))?;
                let span = span.to(body.span);
                let quantified = Quantified { all: node.has(Kind::k_all), variable, list, body };
                Some(Cond { kind: CondKind::Quantified(Box::new(quantified)), span })
            }
            Kind::presence => Some(Cond { kind: CondKind::Has(self.value(node.nth(1)?)?), span }),
            _ => self.comparison(node),
        }
    }

    fn comparison(&mut self, node: Node<'_>) -> Option<Cond> {
        let span = node.span();
        let head = node.nth(0)?.nth(0)?.nth(0)?;
        if head.kind() == Kind::group && head.span() == span {
            return Some(Cond { span, ..self.nested(1, head, |reader| reader.condition_in(head))? });
        }
        let left = self.value(node.nth(0)?);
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
        let right = self.value(node.nth(2)?)?;
        let plain = Cond { kind: CondKind::Compare(left?, op, right), span };
        Some(if matches!(sign, "!=" | "not") { Cond { kind: CondKind::Not(Box::new(plain)), span } } else { plain })
    }
}
