//! Sums, products, counts and the parts of a time as nodes, and when a value is not known.

use std::cell::RefCell;
use std::rc::Rc;

use num_traits::{One, Zero};

use super::CallEncoder;
use crate::analysis::solver::{Body, Distraction, Fact, Linear, Lit, Node, Origin, Point, Problem};
use crate::lang::{Computed, Fold, Keyed, Operation, Term};
use crate::value::{Accessor, Calendar, Decimal, Exact, Value, Zone};

impl<'p> CallEncoder<'p> {
    pub(super) fn computed(
        &self,
        problem: &mut Problem<'p>,
        Computed { operation, operands, ty }: &'p Computed,
    ) -> Node {
        let nodes: Vec<Node> = operands.iter().map(|operand| self.node(problem, operand)).collect();
        if nodes.iter().any(|node| !problem.nodes.is_number(*node)) {
            return problem.nodes.constant(Value::Absent);
        }
        let mut sums = nodes.iter().map(|node| problem.nodes.linear(*node));
        let result = match operation {
            Operation::Add => {
                Some(sums.fold(Linear::constant(Exact::zero()), |all, one| all.plus(&Exact::one(), &one)))
            }
            Operation::Multiply => {
                sums.try_fold(Linear::constant(Exact::one()), |all, one| match all.factors.is_empty() {
                    true => Some(one.times(&all.constant)),
                    false => one.factors.is_empty().then(|| all.times(&one.constant)),
                })
            }
        };
        problem.work.spend(20 * result.as_ref().map_or(1, |sum| 1 + sum.factors.len()) * nodes.len());
        match result {
            Some(sum)
                if sum.factors.is_empty()
                    && let Some(value) = ty.at_exactly(&sum.constant) =>
            {
                problem.nodes.constant(value)
            }
            Some(sum) => problem.nodes.make(Origin::Linear(sum), ty.clone()),
            None => problem.nodes.make(Origin::Product(nodes), ty.clone()),
        }
    }

    pub(super) fn calendar(&self, problem: &mut Problem<'p>, time: &'p Term, part: Calendar, zone: &Zone) -> Node {
        let time = self.node(problem, time);
        if let Some(value) = problem.nodes.value(time) {
            return problem.nodes.constant(part.of(value, zone).unwrap_or(Value::Absent));
        }
        let node = problem.nodes.make(Origin::Calendar(time, part, zone.clone()), part.result());
        if let Some(range) = part.range() {
            let [low, high] =
                [range.start, range.end].map(|at| problem.below(node, Point { at: at.into(), past: false }));
            problem.assume(!low);
            problem.assume(high);
        }
        node
    }

    /// Encodes a count or sum as a free number with few constraints: it is zero if no item counts, and otherwise a
    /// count lies between one and the list's length.
    pub(super) fn fold(&self, problem: &mut Problem<'p>, fold @ Fold { list, when, amount, ty }: &'p Fold) -> Node {
        let seen = Rc::new(RefCell::new(Vec::new()));
        let notes = Rc::clone(&seen);
        let some = self.for_item(problem, fold, move |item, problem| {
            let counts = item.formula(problem, when);
            let adds = amount.as_ref().map(|amount| item.node(problem, amount));
            notes.borrow_mut().push((counts, adds));
            counts.maybe
        });
        let items = self.node(problem, list);
        let node = problem.nodes.make(Origin::Fold(items, seen.take()), ty.clone());
        let [negative, none] = [false, true].map(|past| problem.below(node, Point { at: Decimal::ZERO, past }));
        let zero = problem.circuit.all([!negative, none]);
        let mut laws = vec![problem.circuit.any([some, zero])];
        if amount.is_none() {
            let length = problem.nodes.part(items, Accessor::Length);
            laws.extend([!negative, problem.circuit.any([!some, !none])]);
            laws.extend(problem.nodes.is_number(length).then(|| !problem.less(length, node)));
        } else {
            // An example is easiest to find where one item is the whole sum.
            let alone = self.for_item(problem, fold, move |item, problem| {
                let adds = amount.as_ref().map_or(node, |amount| item.node(problem, amount));
                let parts = [item.formula(problem, when).surely, problem.equal(adds, node).surely];
                problem.circuit.all(parts)
            });
            let spread = problem.circuit.all([some, !alone]);
            problem.avoid(spread, Distraction::Oddity);
            problem.watch(spread);
        }
        laws.into_iter().for_each(|law| problem.assume(law));
        node
    }

    /// A literal that is true when the value of `term` is unknown.
    pub(super) fn is_unknown(&self, problem: &mut Problem<'p>, term: &'p Term) -> Lit {
        let mut causes: Vec<Lit> = term.operands().iter().map(|operand| self.is_unknown(problem, operand)).collect();
        match term {
            Term::Calendar(time, ..) if !time.is_computed() => {}
            Term::Row(Keyed::Lookup(_), _) | Term::Rows(Keyed::Lookup(_)) | Term::Calendar(..) => {
                let node = self.node(problem, term);
                causes.push(problem.fact(Fact::Unknown(node)));
            }
            Term::Fold(fold) => causes.push(self.for_item(problem, fold, move |item, problem| {
                let counts = item.formula(problem, &fold.when);
                let adds = fold.amount.iter().map(|amount| item.is_unknown(problem, amount)).collect::<Vec<_>>();
                let unknown = problem.circuit.any(adds.into_iter().chain([!counts.surely]));
                problem.circuit.all([counts.maybe, unknown])
            })),
            _ => {}
        }
        problem.circuit.any(causes)
    }

    /// Whether `holds` is true of some item of the fold's list. `holds` is given an encoder with that item bound.
    fn for_item(
        &self,
        problem: &mut Problem<'p>,
        fold: &'p Fold,
        holds: impl Fn(&CallEncoder<'p>, &mut Problem<'p>) -> Lit + 'p,
    ) -> Lit {
        let outer = self.clone();
        let body: Body = Rc::new(move |problem, item| holds(&outer.inside(item), problem).into());
        self.any_item(problem, &fold.list, &body).surely
    }
}
