//! Finds numbers that meet a set of comparisons, or the comparisons that cannot hold together.
//!
//! Every constraint is an order between two numbers or a bound on one. Where a number is a sum of others,
//! [`super::linear`] takes over.

use std::collections::BTreeMap;

use rust_decimal::Decimal;

use super::circuit::Lit;
use super::linear::Linear;
use super::work::Work;

/// A number, or the point just above it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Point {
    /// The number.
    pub at: Decimal,
    /// Whether the number itself lies below the point.
    pub past: bool,
}

impl Point {
    /// The first integer at or above the point, if a `Decimal` holds it.
    pub fn whole(self) -> Point {
        let at = if self.past { self.at.floor().checked_add(Decimal::ONE) } else { Some(self.at.ceil()) };
        at.map_or(self, |at| Point { at, past: false })
    }
}

/// One comparison, over positions in [`System::whole`].
#[derive(Clone, Copy, Debug)]
pub enum Comparison {
    /// The number is at or above the point.
    AtLeast(usize, Point),
    /// The number is below the point.
    Below(usize, Point),
    /// The first is at most the second, or below it if `strict`.
    Order { low: usize, high: usize, strict: bool },
}

/// Numbers and what is asked of them.
#[derive(Clone, Debug, Default)]
pub struct System {
    /// For each number, whether it is an integer.
    pub whole: Vec<bool>,
    /// For each number, the value to prefer if the constraints allow it.
    pub wanted: Vec<Decimal>,
    /// The comparisons, each with the literal that states it.
    pub comparisons: Vec<(Comparison, Lit)>,
    /// The numbers that are sums of others, none of which is such a sum itself.
    pub definitions: BTreeMap<usize, Linear<usize>>,
}

/// A lower bound and the literals that it follows from.
type Floor = Option<(Point, Vec<Lit>)>;

impl System {
    /// Literals that contradict each other, if any do.
    pub fn conflict(&self, work: &Work) -> Option<Vec<Lit>> {
        let linear = || (!self.definitions.is_empty()).then(|| self.linear_conflict(work))?;
        self.strict_cycle(work).or_else(|| self.floors(work).err()).or_else(linear)
    }

    /// Whether `value` is within the bounds that are stated for `number` itself.
    pub fn admits(&self, number: usize, value: Decimal) -> bool {
        let at = Point { at: value, past: false };
        self.comparisons.iter().all(|(comparison, _)| match comparison {
            Comparison::AtLeast(bounded, point) => *bounded != number || at >= *point,
            Comparison::Below(bounded, point) => *bounded != number || at < *point,
            Comparison::Order { .. } => true,
        })
    }

    /// States that `number` is `at`.
    pub fn pin(&mut self, number: usize, at: Decimal, truth: Lit) {
        self.comparisons.push((Comparison::AtLeast(number, Point { at, past: false }), truth));
        self.comparisons.push((Comparison::Below(number, Point { at, past: true }), truth));
    }

    /// A value for each number of a system with no conflict. `None` if that takes more digits than a `Decimal` has.
    pub fn solve(mut self, work: &Work, truth: Lit) -> Option<Vec<Decimal>> {
        if !self.definitions.is_empty() {
            return self.solve_linear(work);
        }
        (0..self.whole.len()).map(|number| self.fix(number, work, truth)).collect()
    }

    fn fix(&mut self, number: usize, work: &Work, truth: Lit) -> Option<Decimal> {
        let floor = self.floors(work).ok()?.get(number)?.as_ref().map(|(point, _)| *point);
        let mut candidates = vec![*self.wanted.get(number)?];
        candidates.extend(floor.map(|floor| floor.whole().at));
        candidates.extend(floor.map(|floor| floor.at));
        let ceilings = self.comparisons.iter().filter_map(|(comparison, _)| match comparison {
            Comparison::Below(_, point) => Some(point.at),
            _ => None,
        });
        // With no lower bound, try values under the lowest upper bound, leaving room for the numbers that must lie
        // above this one.
        let lowest = ceilings.min().unwrap_or_default().floor();
        let room = [0, 1, self.whole.len() + 1].map(|steps| lowest.checked_sub(steps.into()));
        let near = (1..=Decimal::MAX_SCALE).map(|scale| floor?.at.checked_add(Decimal::new(1, scale)));
        candidates.extend(room.into_iter().filter(|_| floor.is_none()).chain(near).flatten());

        let stated = self.comparisons.len();
        candidates.into_iter().find(|at| {
            self.comparisons.truncate(stated);
            self.pin(number, *at, truth);
            self.floors(work).is_ok()
        })
    }

    /// The least value of each number. With no strict cycle the bounds settle, since each round only rounds up.
    fn floors(&self, work: &Work) -> Result<Vec<Floor>, Vec<Lit>> {
        let mut floors: Vec<Floor> = vec![None; self.whole.len()];
        let mut raised = true;
        while raised && work.spend(self.comparisons.len()) {
            raised = false;
            for (comparison, lit) in &self.comparisons {
                let (number, point, mut causes) = match *comparison {
                    Comparison::AtLeast(number, point) => (number, point, Vec::new()),
                    Comparison::Order { low, high, strict } => match floors.get(low) {
                        Some(Some((point, causes))) => {
                            (high, Point { past: point.past || strict, ..*point }, causes.clone())
                        }
                        _ => continue,
                    },
                    Comparison::Below(..) => continue,
                };
                let point = if self.whole.get(number) == Some(&true) { point.whole() } else { point };
                if let Some(floor) = floors.get_mut(number)
                    && floor.as_ref().is_none_or(|(known, _)| *known < point)
                {
                    causes.push(*lit);
                    *floor = Some((point, causes));
                    raised = true;
                }
            }
        }
        for (comparison, lit) in &self.comparisons {
            if let Comparison::Below(number, ceiling) = comparison
                && let Some(Some((floor, causes))) = floors.get(*number)
                && floor >= ceiling
            {
                return Err(causes.iter().copied().chain([*lit]).collect());
            }
        }
        Ok(floors)
    }

    /// Orders that lead from a number to itself, one of them strict.
    fn strict_cycle(&self, work: &Work) -> Option<Vec<Lit>> {
        let orders = self.comparisons.iter().filter_map(|(comparison, lit)| match *comparison {
            Comparison::Order { low, high, strict } => Some((low, high, strict, *lit)),
            _ => None,
        });
        let orders: Vec<_> = orders.collect();
        orders.iter().filter(|(.., strict, _)| *strict).find_map(|&(start, above, _, lit)| {
            let mut seen = vec![above];
            let mut open = vec![(above, vec![lit])];
            while let Some((number, path)) = open.pop().filter(|_| work.spend(orders.len())) {
                if number == start {
                    return Some(path);
                }
                for &(low, high, _, lit) in &orders {
                    if low == number && !seen.contains(&high) {
                        seen.push(high);
                        open.push((high, path.iter().copied().chain([lit]).collect()));
                    }
                }
            }
            None
        })
    }
}
