//! Linear arithmetic over exact numbers, by Fourier-Motzkin elimination.
//!
//! A reported conflict is always real. Integers are handled only by rounding, so an unsolvable system may show none.

use std::collections::{BTreeMap, BTreeSet};

use num_traits::{One, Signed, Zero};

use super::circuit::Lit;
use super::numbers::{Comparison, System};
use super::work::Work;
use crate::value::{Decimal, Exact, exact, nearest};

/// What one operation on exact numbers costs in steps.
const STEPS: usize = 30;
/// How many values are tried in all before the search for a solution gives up.
const MAX_TRIES: usize = 400;

/// A constant, plus a multiple of each of some unknowns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Linear<K> {
    /// No factor is zero.
    pub factors: BTreeMap<K, Exact>,
    /// The constant.
    pub constant: Exact,
}

impl<K: Ord + Copy> Linear<K> {
    /// A number.
    pub fn constant(constant: Exact) -> Self {
        Linear { factors: BTreeMap::new(), constant }
    }

    /// One unknown.
    pub fn of(unknown: K) -> Self {
        Linear { factors: [(unknown, Exact::one())].into(), constant: Exact::zero() }
    }

    /// This, plus `factor` times `other`.
    pub fn plus(mut self, factor: &Exact, other: &Self) -> Self {
        self.constant += factor * &other.constant;
        for (unknown, own) in &other.factors {
            *self.factors.entry(*unknown).or_default() += factor * own;
        }
        self.factors.retain(|_, factor| !factor.is_zero());
        self
    }

    /// This, `factor` times.
    pub fn times(&self, factor: &Exact) -> Self {
        Linear::constant(Exact::zero()).plus(factor, self)
    }

    fn at(&self, values: &BTreeMap<K, Exact>) -> Exact {
        let known = self.factors.iter().filter_map(|(unknown, factor)| Some(factor * values.get(unknown)?));
        known.sum::<Exact>() + &self.constant
    }
}

/// `sum` is at most zero, or below it if `strict`.
#[derive(Clone)]
struct Inequality {
    sum: Linear<usize>,
    strict: bool,
    causes: BTreeSet<Lit>,
}

/// Each unknown, with the inequalities that bound it by the unknowns before it.
type Stages = Vec<(usize, Vec<Inequality>)>;

impl System {
    /// Literals that contradict each other, given the definitions.
    pub(super) fn linear_conflict(&self, work: &Work) -> Option<Vec<Lit>> {
        self.eliminate(work).err()
    }

    /// A value for each number that also meets the definitions.
    pub(super) fn solve_linear(&self, work: &Work) -> Option<Vec<Decimal>> {
        let mut values = BTreeMap::new();
        self.choose(&self.eliminate(work).ok()?, &mut values, &mut { MAX_TRIES }).then_some(())?;
        (0..self.whole.len()).map(|number| nearest(&self.expand(number).at(&values))).collect()
    }

    fn expand(&self, number: usize) -> Linear<usize> {
        self.definitions.get(&number).cloned().unwrap_or_else(|| Linear::of(number))
    }

    fn is_whole(&self, number: usize) -> bool {
        self.whole.get(number) == Some(&true)
    }

    /// Eliminates the unknowns one by one. Past the work limit it drops inequalities, which can miss a conflict but
    /// never invent one.
    fn eliminate(&self, work: &Work) -> Result<Stages, Vec<Lit>> {
        let minus = -Exact::one();
        let stated = self.comparisons.iter().map(|&(comparison, lit)| {
            let (low, high, strict) = match comparison {
                Comparison::AtLeast(number, point) => {
                    (Linear::constant(exact(point.at)), self.expand(number), point.past)
                }
                Comparison::Below(number, point) => {
                    (self.expand(number), Linear::constant(exact(point.at)), !point.past)
                }
                Comparison::Order { low, high, strict } => (self.expand(low), self.expand(high), strict),
            };
            Inequality { sum: low.plus(&minus, &high), strict, causes: [lit].into() }
        });
        let mut open = self.tightest(stated, work)?;
        let mut stages = Vec::new();
        for number in (0..self.whole.len()).rev().filter(|number| !self.definitions.contains_key(number)) {
            let (bounds, others): (Vec<_>, Vec<_>) =
                open.into_iter().partition(|one| one.sum.factors.contains_key(&number));
            let factors = || bounds.iter().filter_map(|one| Some((one, one.sum.factors.get(&number)?)));
            let combined = factors().filter(|(_, factor)| factor.is_positive()).flat_map(|(upper, up)| {
                factors().filter(|(_, factor)| factor.is_negative()).map(move |(lower, down)| Inequality {
                    sum: upper.sum.times(&-down).plus(up, &lower.sum),
                    strict: upper.strict || lower.strict,
                    causes: &upper.causes | &lower.causes,
                })
            });
            open = self.tightest(others.into_iter().chain(combined), work)?;
            stages.push((number, bounds));
        }
        stages.reverse();
        Ok(stages)
    }

    /// Of inequalities that differ only in their constant, the tightest. One with no unknown is true, or a conflict.
    fn tightest(&self, all: impl Iterator<Item = Inequality>, work: &Work) -> Result<Vec<Inequality>, Vec<Lit>> {
        let mut kept = BTreeMap::<_, Inequality>::new();
        for mut one in all.take_while(|one| work.spend(STEPS * (1 + one.sum.factors.len()) + one.causes.len())) {
            let Some(first) = one.sum.factors.values().next() else {
                if one.sum.constant.is_positive() || (one.strict && one.sum.constant.is_zero()) {
                    return Err(one.causes.into_iter().collect());
                }
                continue;
            };
            // Scale to the smallest integer factors, so that with integer unknowns the constant can be rounded.
            one.sum = one.sum.times(&first.abs().recip());
            while let Some(fraction) = one.sum.factors.values().find(|factor| !factor.is_integer()) {
                one.sum = one.sum.times(&Exact::from_integer(fraction.denom().clone()));
            }
            if one.sum.factors.keys().all(|number| self.is_whole(*number)) {
                let constant = &one.sum.constant;
                one.sum.constant = if one.strict { constant.floor() + Exact::one() } else { constant.ceil() };
                one.strict = false;
            }
            let is_looser = |known: &Inequality| (&known.sum.constant, known.strict) < (&one.sum.constant, one.strict);
            if kept.get(&one.sum.factors).is_none_or(is_looser) {
                kept.insert(one.sum.factors.clone(), one);
            }
        }
        Ok(kept.into_values().collect())
    }

    fn choose(
        &self,
        stages: &[(usize, Vec<Inequality>)],
        values: &mut BTreeMap<usize, Exact>,
        tries: &mut usize,
    ) -> bool {
        let Some(((number, bounds), rest)) = stages.split_first() else { return true };
        let edges = bounds.iter().filter_map(|one| Some(-one.sum.at(values) / one.sum.factors.get(number)?));
        let edges: Vec<Exact> = edges.collect();
        let scales = if self.is_whole(*number) { 0..=0 } else { 0..=Decimal::MAX_SCALE };
        let near = scales.map(|scale| exact(Decimal::new(1, scale))).flat_map(|unit| {
            let steps = |edge: &Exact| {
                [0, 1, -1, 2].map(|step| ((edge / &unit).floor() + Exact::from_integer(step.into())) * &unit)
            };
            edges.iter().flat_map(steps).collect::<Vec<_>>()
        });
        let mut tried = Vec::new();
        for value in self.wanted.get(*number).copied().map(exact).into_iter().chain(near) {
            values.insert(*number, value.clone());
            let holds = |one: &Inequality| {
                if one.strict { one.sum.at(values).is_negative() } else { !one.sum.at(values).is_positive() }
            };
            if tried.contains(&value) || !bounds.iter().all(holds) {
                continue;
            }
            if self.choose(rest, values, tries) {
                return true;
            }
            tried.push(value);
            *tries = tries.saturating_sub(1);
            if *tries == 0 || tried.len() > 6 {
                break;
            }
        }
        values.remove(number);
        false
    }
}
