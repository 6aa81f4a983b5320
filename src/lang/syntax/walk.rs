//! Visits every value in the syntax tree, for the passes that rewrite it.

use smol_str::SmolStr;

use super::ast::{Cond, CondKind, Digest, Expr, ExprKind, Op, Syntax};

/// What a bare word means where it stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A value or a named condition.
    Value,
    /// A pattern.
    Pattern,
    /// A tool, tag or label, before `in sources(...)`.
    Source,
    /// A label, or a level of trust.
    Mark,
}

/// One value.
pub struct Visit<'v> {
    pub expr: &'v mut Expr,
    pub role: Role,
    /// The variables in scope.
    pub bound: &'v [SmolStr],
    /// The digests of the declaration that it stands in.
    pub digests: &'v mut [Digest],
}

/// A callback that returns whether to visit the value's subexpressions too.
pub type Visitor<'f> = dyn FnMut(Visit<'_>) -> bool + 'f;

/// A walk through one declaration.
pub struct Walk<'w, 'f> {
    pub visitor: &'w mut Visitor<'f>,
    pub bound: Vec<SmolStr>,
    pub digests: &'w mut [Digest],
}

impl Syntax {
    /// Visits each value before those inside it.
    pub fn walk(&mut self, visitor: &mut Visitor<'_>) {
        for named in &mut self.values {
            Walk::new(visitor, std::slice::from_mut(&mut named.digest)).value(&mut named.value, Role::Value);
        }
        for named in &mut self.conditions {
            Walk::new(visitor, std::slice::from_mut(&mut named.digest)).condition(&mut named.body);
        }
        let returns = self.tools.iter_mut().flat_map(|tool| &mut tool.returns).flat_map(|clause| &mut clause.when);
        for when in returns.chain(self.invariants.iter_mut().flat_map(|invariant| &mut invariant.when)) {
            Walk::new(visitor, &mut []).condition(when);
        }
        for rule in &mut self.rules {
            let mut digests = [rule.digest, rule.meaning];
            let mut walk = Walk::new(visitor, &mut digests);
            rule.when.iter_mut().for_each(|when| walk.condition(when));
            if let Some(remember) = &mut rule.remember {
                rule.when.iter().for_each(|when| binders(when, &mut walk.bound));
                remember.up_to.iter_mut().chain([&mut remember.value]).for_each(|one| walk.value(one, Role::Value));
                remember.condition.iter_mut().for_each(|condition| walk.condition(condition));
            }
            [rule.digest, rule.meaning] = digests;
            let mut walk = Walk::new(visitor, std::slice::from_mut(&mut rule.digest));
            rule.shown.iter_mut().for_each(|value| walk.value(value, Role::Value));
        }
    }
}

impl<'w, 'f> Walk<'w, 'f> {
    pub fn new(visitor: &'w mut Visitor<'f>, digests: &'w mut [Digest]) -> Self {
        Walk { visitor, bound: Vec::new(), digests }
    }

    fn condition(&mut self, condition: &mut Cond) {
        match &mut condition.kind {
            CondKind::Or(parts) | CondKind::And(parts) => parts.iter_mut().for_each(|part| self.condition(part)),
            CondKind::Not(inner) => self.condition(inner),
            CondKind::Has(value) | CondKind::Value(value) => self.value(value, Role::Value),
            CondKind::Quantified(quantified) => {
                self.value(&mut quantified.list, Role::Value);
                self.bound.push(quantified.variable.text.clone());
                self.condition(&mut quantified.body);
                self.bound.pop();
            }
            CondKind::Compare(left, op, right) => {
                let is_trust =
                    |side: &Expr| matches!(side.kind, ExprKind::Trust(_)) || side.is_member("conversation", "trust");
                let is_labels = right.word() == Some("carried") || right.is_member("conversation", "labels");
                let roles = match op {
                    Op::Matches | Op::Contains => (Role::Value, Role::Pattern),
                    Op::In if matches!(right.kind, ExprKind::Sources(_)) => (Role::Source, Role::Value),
                    Op::In if is_labels => (Role::Mark, Role::Value),
                    Op::Order(_) if is_trust(left) => (Role::Value, Role::Mark),
                    Op::Order(_) if is_trust(right) => (Role::Mark, Role::Value),
                    Op::In | Op::Order(_) => (Role::Value, Role::Value),
                };
                self.value(left, roles.0);
                self.value(right, roles.1);
            }
        }
    }

    pub fn value(&mut self, expr: &mut Expr, role: Role) {
        if !(self.visitor)(Visit { expr, role, bound: &self.bound, digests: self.digests }) {
            return;
        }
        let inner: Vec<&mut Expr> = match &mut expr.kind {
            ExprKind::Word(_) | ExprKind::Text(_) | ExprKind::Number(_) | ExprKind::Bool(_) => return,
            ExprKind::Duration(_) | ExprKind::ToolWithout(_) => return,
            ExprKind::List(items) | ExprKind::Product(items) => items.iter_mut().collect(),
            ExprKind::Sum(operands) => operands.iter_mut().map(|(_, operand)| operand).collect(),
            ExprKind::Member(inner, _) | ExprKind::Trust(inner) | ExprKind::Sources(inner) => vec![inner],
            ExprKind::Keyed(base, key) => vec![base, key],
            ExprKind::Calendar(_, time, zone) => [&mut **time].into_iter().chain(zone.as_deref_mut()).collect(),
            ExprKind::Window(window) => {
                window.when.iter_mut().for_each(|when| self.condition(when));
                window.amount.iter_mut().chain(&mut window.by).collect()
            }
            ExprKind::Fold(fold) => {
                self.bound.push(fold.variable.text.clone());
                fold.when.iter_mut().for_each(|when| self.condition(when));
                fold.amount.iter_mut().for_each(|amount| self.value(amount, Role::Value));
                self.bound.pop();
                vec![&mut fold.list]
            }
        };
        inner.into_iter().for_each(|inner| self.value(inner, Role::Value));
    }
}

/// The variables of a rule's condition, all of which its `remember` can read.
fn binders(condition: &Cond, found: &mut Vec<SmolStr>) {
    match &condition.kind {
        CondKind::Or(parts) | CondKind::And(parts) => parts.iter().for_each(|part| binders(part, found)),
        CondKind::Not(inner) => binders(inner, found),
        CondKind::Quantified(quantified) => {
            found.push(quantified.variable.text.clone());
            binders(&quantified.body, found);
        }
        CondKind::Has(_) | CondKind::Compare(..) | CondKind::Value(_) => {}
    }
}
