//! The evaluator proper: three-valued, and unable to fail.

use std::cell::Cell;

use smallvec::SmallVec;

use super::{Call, Decision, Evidence, Matched, Refusal};
use crate::lang::{Atom, Formula, Rule, Term, ToolRule};
use crate::model::{Trust, Truth, Verdict};
use crate::value::{Decimal, Value};

/// Evaluates formulas for one call.
pub struct Evaluator<'a, 'p, E> {
    pub(super) call: &'a Call<'p>,
    pub(super) scope: &'a [Value],
    pub(super) evidence: &'a E,
    /// Set on reading a value that is not known, and taken by the atom or quantifier that read it.
    pub(super) unknown: Cell<bool>,
}

/// What an approval of one rule is remembered for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Covered {
    /// The value of `remember`.
    pub value: Value,
    /// The amount of `up to`.
    pub up_to: Option<Decimal>,
}

/// The current item of each enclosing quantifier, innermost first.
pub struct Bound<'a> {
    depth: usize,
    value: &'a Value,
    outer: Option<&'a Bound<'a>>,
}

impl<'a> Bound<'a> {
    /// `outer`, with one more item bound.
    pub fn new(value: &'a Value, outer: Option<&'a Bound<'a>>) -> Bound<'a> {
        Bound { depth: outer.map_or(0, |outer| outer.depth + 1), value, outer }
    }

    /// The item that `Term::Var(depth)` stands for.
    #[inline]
    pub(super) fn item(&self, depth: usize) -> Option<&'a Value> {
        std::iter::successors(Some(self), |bound| bound.outer)
            .find(|bound| bound.depth == depth)
            .map(|bound| bound.value)
    }
}

impl<'a, 'p, E: Evidence> Evaluator<'a, 'p, E> {
    /// `scope` is what [`super::read_scope`] gave.
    pub fn new(call: &'a Call<'p>, scope: &'a [Value], evidence: &'a E) -> Self {
        Evaluator { call, scope, evidence, unknown: Cell::new(false) }
    }

    /// Runs the tool's rules.
    pub fn decide(&self) -> Decision<'p> {
        let mut decision = Decision { verdict: Verdict::Allow, matched: SmallVec::new() };
        let (mut granted, mut unsure) = (false, false);
        for compiled in &self.call.tool.rules {
            let truth = self.truth(&compiled.when, None);
            if truth == Truth::False {
                continue;
            }
            let Some(rule) = self.call.program.rules.get(compiled.rule) else { continue };
            let matched = match (truth, compiled.effect) {
                (Truth::True, _) => self.matched(rule, compiled),
                (_, Verdict::Allow) => {
                    unsure = true;
                    continue;
                }
                _ => Matched::Unsure(rule),
            };
            granted |= compiled.effect == Verdict::Allow;
            decision.verdict = decision.verdict.max(matched.effect());
            decision.matched.push(matched);
        }
        if !granted {
            let reason = if unsure {
                "No `allow` rule surely matches. Spell the call out: absolute paths, and no shell expansions."
            } else {
                "No `allow` rule matches this call."
            };
            decision.verdict = Verdict::Deny;
            decision.matched.push(Refusal::deny("no_allow", reason).into());
        }
        decision
    }

    /// The shadow rules that would have matched, or asked.
    pub fn shadows(&self) -> impl Iterator<Item = Matched<'p>> {
        self.call.tool.shadow_rules.iter().filter_map(|compiled| {
            let rule = self.call.program.rules.get(compiled.rule)?;
            match self.truth(&compiled.when, None) {
                Truth::True => Some(self.matched(rule, compiled)),
                Truth::Unknown if compiled.effect != Verdict::Allow => Some(Matched::Unsure(rule)),
                Truth::Unknown | Truth::False => None,
            }
        })
    }

    #[inline]
    fn matched(&self, rule: &'p Rule, compiled: &ToolRule) -> Matched<'p> {
        if compiled.shown.is_empty() {
            return Matched::Rule(rule);
        }
        let values = compiled.shown.iter().map(|term| self.show(term)).chain([String::new()]);
        let reason = rule.reason_parts.iter().zip(values).map(|(part, value)| format!("{part}{value}")).collect();
        Matched::Showing(Box::new((rule, reason)))
    }

    /// Whether `formula` holds.
    pub fn truth(&self, formula: &Formula, bound: Option<&Bound>) -> Truth {
        match formula {
            Formula::Const(value) => Truth::from(*value),
            Formula::Atom(atom) => {
                let truth = self.call.program.atoms.get(*atom).map_or(Truth::Unknown, |atom| self.atom(atom, bound));
                if self.unknown.take() { Truth::Unknown } else { truth }
            }
            Formula::Not(inner) => !self.truth(inner, bound),
            Formula::All(parts) => !any(parts, |part| !self.truth(part, bound)),
            Formula::Any(parts) => any(parts, |part| self.truth(part, bound)),
            Formula::Exists(list, body) => {
                let items = self.read_items(list, bound);
                if self.unknown.take() {
                    return Truth::Unknown;
                }
                any(&items, |item| self.truth(body, Some(&Bound::new(item, bound))))
            }
        }
    }

    /// The lowest trust of what `value` holds.
    pub fn trust(&self, value: &Value) -> Trust {
        Trust::ALL.into_iter().rfind(|level| self.is_trusted(value, *level) == Truth::True).unwrap_or(Trust::Refuted)
    }

    fn is_trusted(&self, value: &Value, level: Trust) -> Truth {
        !any_leaf(value, &|leaf| Truth::from(self.evidence.trust(leaf) < level))
    }

    /// The values that an approval of the rule with this condition would have it remember.
    pub fn to_remember(&self, when: &Formula) -> Vec<Covered> {
        let mut found = Vec::new();
        self.witnesses(when, true, None, &mut found);
        found
    }

    /// Collects the values to remember, from the subformulas that do or might give `formula` the `wanted` truth.
    fn witnesses(&self, formula: &Formula, wanted: bool, bound: Option<&Bound>, found: &mut Vec<Covered>) {
        if self.truth(formula, bound) == Truth::from(!wanted) {
            return;
        }
        let parts = if let Formula::All(parts) = formula { parts.as_slice() } else { std::slice::from_ref(formula) };
        if let Some((Formula::Atom(last), bounds)) = parts.split_last()
            && let Some(Atom::Remembered(_, value, amount)) = self.call.program.atoms.get(*last)
        {
            let up_to = amount.as_ref().map(|amount| self.value(amount, bound).number());
            if up_to != Some(None) && bounds.iter().all(|part| self.truth(part, bound) == Truth::True) {
                found.extend(
                    self.known(value, bound).map(|value| Covered { value: value.into_owned(), up_to: up_to.flatten() }),
                );
            }
            return;
        }
        match formula {
            Formula::Const(_) | Formula::Atom(_) => {}
            Formula::Not(inner) => self.witnesses(inner, !wanted, bound, found),
            Formula::All(parts) | Formula::Any(parts) => {
                parts.iter().for_each(|part| self.witnesses(part, wanted, bound, found));
            }
            Formula::Exists(list, body) => {
                for item in self.items(list, bound).iter() {
                    self.witnesses(body, wanted, Some(&Bound::new(item, bound)), found);
                }
            }
        }
    }

    fn atom(&self, atom: &Atom, bound: Option<&Bound>) -> Truth {
        let value = |term| self.read(term, bound);
        let program = self.call.program;
        match atom {
            Atom::Present(term) => Truth::from(!matches!(*value(term), Value::Absent)),
            Atom::Equal(left, right) => value(left).equals(&value(right)),
            Atom::Less(left, right) => self.is_less(left, right, bound).map_or(Truth::Unknown, Truth::from),
            Atom::Member(item, list) => {
                let item = value(item);
                any(&self.read_items(list, bound), |other| item.equals(other))
            }
            Atom::Matches { term, pattern, quantity } => program
                .patterns
                .get(*pattern)
                .map_or(Truth::Unknown, |named| named.pattern.matches(&value(term), *quantity)),
            Atom::Contains(term, pattern) => program.patterns.get(*pattern).map_or(Truth::Unknown, |named| {
                any_leaf(&value(term), &|leaf| {
                    Truth::from(match leaf {
                        Value::Text(text) => named.pattern.found_in(text),
                        other => named.pattern.found_in(&other.to_string()),
                    })
                })
            }),
            Atom::Trust(term, level) => self.is_trusted(&value(term), *level),
            Atom::ConversationTrusted => self.evidence.conversation_trusted(),
            Atom::Label(labels) => self.evidence.has_read(*labels),
            Atom::Carried(labels) => self.evidence.carries(*labels),
            Atom::Source(term, tools) => any_leaf(&value(term), &|leaf| self.evidence.came_through(leaf, tools)),
            Atom::Remembered(rule, term, amount) => Truth::from(program.rules.get(*rule).is_some_and(|rule| {
                let Some(amount) = amount else { return self.evidence.remembered(rule, &value(term)) };
                let limit = self.evidence.remembered_up_to(rule, &value(term));
                value(amount).number().zip(limit).is_some_and(|(amount, limit)| amount <= limit)
            })),
        }
    }

    fn is_less(&self, left: &Term, right: &Term, bound: Option<&Bound>) -> Option<bool> {
        if left.is_computed() || right.is_computed() {
            return Some(self.exact(left, bound)? < self.exact(right, bound)?);
        }
        Some(self.read(left, bound).ordinal()? < self.read(right, bound).ordinal()?)
    }
}

#[inline]
fn any<T>(items: &[T], test: impl Fn(&T) -> Truth) -> Truth {
    let mut most = Truth::False;
    for item in items {
        most = most.max(test(item));
        if most == Truth::True {
            break;
        }
    }
    most
}

fn any_leaf(value: &Value, test: &dyn Fn(&Value) -> Truth) -> Truth {
    match value {
        Value::Absent => Truth::False,
        Value::List(items) | Value::Record(items) => any(items, |item| any_leaf(item, test)),
        leaf => test(leaf),
    }
}
