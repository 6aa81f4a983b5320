//! Chooses every number, date, time and duration of a call, all at once.

use std::collections::BTreeMap;

use super::{Asked, Obstacle};
use crate::analysis::solver::circuit::Lit;
use crate::analysis::solver::facts::Test;
use crate::analysis::solver::linear::Linear;
use crate::analysis::solver::nodes::{Node, Origin};
use crate::analysis::solver::numbers::{Comparison, Point, System};
use crate::analysis::solver::problem::Problem;
use crate::analysis::solver::search::Doubt;
use crate::value::{Calendar, Decimal, SECONDS_PER_DAY, Type};

/// Every zone's offset is a multiple of this many seconds.
const QUARTER_HOUR: i64 = 900;
/// A time with the wanted weekday and hour is sought this many days to each side.
const DAYS: i64 = 8;

/// The ordinal of each value that has an order.
pub(super) fn ordinals(problem: &Problem, asked: &Asked) -> Result<BTreeMap<Node, Decimal>, Obstacle> {
    let (nodes, truth) = (&problem.nodes, problem.circuit.constant(true));
    let mut numbers: Vec<Node> =
        asked.pieces.keys().copied().filter(|node| nodes.is_number(*node) && nodes.value(*node).is_none()).collect();
    // Choose window sums last, so that they adapt to the amounts already chosen.
    numbers.sort_by_key(|node| matches!(nodes.origin(*node), Origin::Sum(_)));
    let positions: BTreeMap<Node, usize> = numbers.iter().copied().zip(0..).collect();
    let position = |node: Node| positions.get(&node).copied();
    let mut system = System::default();
    for (number, node) in numbers.iter().enumerate() {
        let (least, shape) = (nodes.least(*node), nodes.shape(*node));
        let usual = shape.read(&shape.sample()).ok().filter(|_| !shape.is_number()).and_then(|value| value.ordinal());
        system.whole.push(nodes.is_whole(*node));
        system.wanted.push(least.or(usual).unwrap_or((10 + number).into()));
        system.comparisons.extend(least.map(|at| (Comparison::AtLeast(number, Point { at, past: false }), truth)));
        system.comparisons.extend(asked.tests_of(*node).iter().filter_map(|test| match test.fact {
            Test::Below(point) if test.holds => Some((Comparison::Below(number, point), test.lit)),
            Test::Below(point) => Some((Comparison::AtLeast(number, point), test.lit)),
            _ => None,
        }));
        if let Origin::Linear(Linear { factors, constant }) = nodes.origin(*node) {
            let factors = factors.iter().map(|(node, factor)| Some((position(*node)?, factor.clone())));
            let sum = factors.collect::<Option<_>>().map(|factors| Linear { factors, constant: constant.clone() });
            system.definitions.extend(sum.map(|sum| (number, sum)));
        }
    }
    system.comparisons.extend(asked.less.iter().filter_map(|stated| {
        let (left, right) = (position(stated.fact.0)?, position(stated.fact.1)?);
        let (low, high) = if stated.holds { (left, right) } else { (right, left) };
        Some((Comparison::Order { low, high, strict: stated.holds }, stated.lit))
    }));
    if let Some(lits) = system.conflict(&problem.work) {
        return Err(Obstacle::Conflict(lits));
    }
    let stuck = |what: &str| Obstacle::Stuck(Vec::new(), Doubt::NoValue(what.into()));
    for time in 0..numbers.len() {
        system = fit_calendar(problem, system, &numbers, time, truth).ok_or_else(|| stuck("a time"))?;
    }
    let values = system.solve(&problem.work, truth).ok_or_else(|| stuck("a number"))?;
    Ok(numbers.into_iter().zip(values).collect())
}

/// Pins `numbers[time]` and its calendar parts (hour, weekday and so on) to a nearby time that meets all their bounds.
fn fit_calendar(problem: &Problem, system: System, numbers: &[Node], time: usize, truth: Lit) -> Option<System> {
    let (nodes, work, node) = (&problem.nodes, &problem.work, *numbers.get(time)?);
    let parts = numbers.iter().enumerate().filter_map(|(position, part)| match nodes.origin(*part) {
        Origin::Calendar(of, part, zone) if *of == node => Some((position, *part, zone)),
        _ => None,
    });
    let parts: Vec<_> = if matches!(nodes.shape(node), Type::Time | Type::Date) { parts.collect() } else { Vec::new() };
    if parts.is_empty() {
        return Some(system);
    }
    let free = system.clone().solve(work, truth)?;
    let (day, step) = if *nodes.shape(node) == Type::Date { (1, 1) } else { (SECONDS_PER_DAY, QUARTER_HOUR) };
    let dates = parts.iter().filter(|(_, part, _)| *part == Calendar::Date);
    let dates = dates.filter_map(|(position, ..)| free.get(*position)?.checked_mul(day.into()));
    let mut candidates = free.get(time).copied().into_iter().chain(dates).flat_map(|start| {
        let offsets = (0..=DAYS * day / step).flat_map(|steps| [steps * step, -steps * step]);
        offsets.filter_map(move |offset| start.checked_add(offset.into()))
    });
    candidates.find_map(|at| {
        let value = nodes.shape(node).at(at).filter(|_| work.spend(system.comparisons.len() + 10))?;
        let shown = parts.iter().map(|(position, part, zone)| Some((*position, part.of(&value, zone)?.ordinal()?)));
        let pins: Vec<(usize, Decimal)> = shown.chain([Some((time, at))]).collect::<Option<_>>()?;
        let mut pinned = pins.iter().all(|(number, at)| system.admits(*number, *at)).then(|| system.clone())?;
        pins.into_iter().for_each(|(number, at)| pinned.pin(number, at, truth));
        pinned.conflict(work).is_none().then_some(pinned)
    })
}
