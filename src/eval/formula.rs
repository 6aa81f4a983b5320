//! The evaluator proper: three-valued, and unable to fail.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::{Call, Decision, Evidence, Matched, Refusal};
use crate::lang::{Atom, Formula, Term};
use crate::model::{Trust, Truth, Verdict};
use crate::value::{Decimal, Value};

static ABSENT: Value = Value::Absent;

/// Evaluates formulas for one call.
pub struct Evaluator<'a, 'p, E> {
    call: &'a Call<'p>,
    scope: &'a [Value],
    evidence: &'a E,
}

/// What an approval of one rule is remembered for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Covered {
    /// The value of `remember`.
    pub value: Value,
    /// The amount of `up to`.
    pub up_to: Option<Decimal>,
}

/// The items that the enclosing quantifiers stand on, innermost first.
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
}

impl<'a, 'p, E: Evidence> Evaluator<'a, 'p, E> {
    /// `scope` is what [`super::read_scope`] gave.
    pub fn new(call: &'a Call<'p>, scope: &'a [Value], evidence: &'a E) -> Self {
        Evaluator { call, scope, evidence }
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
                (Truth::True, _) => Matched::Rule(rule),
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

    /// Whether `formula` holds.
    pub fn truth(&self, formula: &Formula, bound: Option<&Bound>) -> Truth {
        match formula {
            Formula::Const(value) => Truth::from(*value),
            Formula::Atom(atom) => {
                self.call.program.atoms.get(*atom).map_or(Truth::Unknown, |atom| self.atom(atom, bound))
            }
            Formula::Not(inner) => !self.truth(inner, bound),
            Formula::All(parts) => !any(parts, |part| !self.truth(part, bound)),
            Formula::Any(parts) => any(parts, |part| self.truth(part, bound)),
            Formula::Exists(list, body) => {
                any(&self.items(list, bound), |item| self.truth(body, Some(&Bound::new(item, bound))))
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

    /// Walks the parts that make the whole hold, or might.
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
                found.push(Covered { value: self.value(value, bound).into_owned(), up_to: up_to.flatten() });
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
        let value = |term| self.value(term, bound);
        let program = self.call.program;
        match atom {
            Atom::Present(term) => Truth::from(!matches!(*value(term), Value::Absent)),
            Atom::Equal(left, right) => value(left).equals(&value(right)),
            Atom::Less(left, right) => match (value(left).number(), value(right).number()) {
                (Some(left), Some(right)) => Truth::from(left < right),
                _ => Truth::Unknown,
            },
            Atom::Member(item, list) => {
                let item = value(item);
                any(&self.items(list, bound), |other| item.equals(other))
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

    /// What `term` stands for.
    #[inline]
    pub fn value<'v>(&'v self, term: &'v Term, bound: Option<&'v Bound>) -> Cow<'v, Value> {
        let found = match term {
            Term::Const(value) => Some(value),
            Term::Arg(index) => self.call.args.get(*index),
            Term::Resource(index) => self.call.resource.get(*index),
            Term::Scope(index) => self.scope.get(*index),
            Term::PrincipalId => Some(&self.call.principal_id),
            Term::Tenant => Some(&self.call.tenant),
            Term::Roles => Some(&self.call.roles),
            Term::Var(depth) => std::iter::successors(bound, |bound| bound.outer)
                .find(|bound| bound.depth == *depth)
                .map(|bound| bound.value),
            _ => return self.derived(term, bound),
        };
        Cow::Borrowed(found.unwrap_or(&ABSENT))
    }

    fn derived<'v>(&'v self, term: &'v Term, bound: Option<&'v Bound>) -> Cow<'v, Value> {
        fn field(record: &Value, index: usize) -> &Value {
            if let Value::Record(fields) = record { fields.get(index).unwrap_or(&ABSENT) } else { &ABSENT }
        }
        Cow::Owned(match term {
            Term::Field(record, index) => match self.value(record, bound) {
                Cow::Borrowed(record) => return Cow::Borrowed(field(record, *index)),
                Cow::Owned(record) => field(&record, *index).clone(),
            },
            Term::Part(whole, accessor) => self.value(whole, bound).part(*accessor),
            Term::List(terms) => Value::List(terms.iter().map(|term| self.value(term, bound).into_owned()).collect()),
            Term::Window(index) => {
                self.evidence.windows().get(*index).map_or(Value::Absent, |sum| Value::Decimal(*sum))
            }
            _ => Value::List(self.items(term, bound).into_owned()),
        })
    }

    /// The items of the list that `term` stands for; none if it is absent.
    #[inline]
    pub fn items<'v>(&'v self, term: &'v Term, bound: Option<&'v Bound>) -> Cow<'v, [Value]> {
        Cow::Borrowed(match term {
            Term::Controls => self.call.controls(),
            Term::Destinations => self.call.destinations(),
            Term::Links => &self.call.links,
            _ => match self.value(term, bound) {
                Cow::Borrowed(Value::List(items)) => items,
                Cow::Owned(Value::List(items)) => return Cow::Owned(items),
                _ => &[],
            },
        })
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
