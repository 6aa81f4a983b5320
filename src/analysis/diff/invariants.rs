//! Invariants that claim less than before, or more.
//!
//! An invariant changes no verdict, but it is what stops a later edit from permitting too much.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use super::{Change, Direction, Line, Subject};
use crate::analysis::encode::{CallEncoder, Policies};
use crate::analysis::example::{Example, evaluate};
use crate::analysis::solver::{Doubt, Outcome, Problem, Side, World};
use crate::lang::{Formula, Invariant, Never, Program, all_of};
use crate::model::{Truth, Verdict};

/// An invariant with its condition on one tool.
type Claim<'p> = (&'p Invariant, &'p Formula);

/// A call about which one policy's invariant claims more than the other policy does.
enum Gap {
    Shown { example: Box<Example>, still_asks: bool },
    Unknown(Doubt),
}

/// One change for each invariant that is deleted or weakened, and for each that is added or strengthened.
pub(super) fn changes(policies: &Policies) -> Vec<Change> {
    let claims @ [old, _] = &[Side::Old, Side::New].map(|side| claims_by_tool(policies.program(side)));
    let mut gaps: BTreeMap<(Direction, &SmolStr), Vec<(&SmolStr, Gap)>> = BTreeMap::new();
    for tool in old.keys().copied() {
        let [old, new] = claims.each_ref().map(|claims| claims.get(tool).map(Vec::as_slice));
        // Nothing need be claimed about a tool that is not declared.
        let Some(claims) = old.zip(new).map(<[_; 2]>::from) else { continue };
        if claims.iter().all(|claims| claims.is_empty()) {
            continue;
        }
        let (mut problem, [Some(old), Some(new)]) = policies.calls_for_invariants(tool) else { continue };
        for direction in Direction::BOTH {
            let sides = [direction.stricter(), direction.stricter().other()];
            let readers @ [ours, theirs] = sides.map(|side| side.of([&old, &new]));
            let [stated, others] = sides.map(|side| side.of(claims));
            for claim @ (invariant, _) in stated {
                // Compare with invariants that have this name, or are new or edited: a rename or a merge is no change.
                // Being covered only by another, unchanged invariant is still reported.
                let succeeds = |(other, _): &&Claim| {
                    let text = theirs.program.text(other.span);
                    other.name == invariant.name
                        || named(ours.program, &other.name).is_none_or(|same| ours.program.text(same.span) != text)
                };
                let successors: Vec<Claim> = others.iter().filter(succeeds).copied().collect();
                if let Some(gap) = gap(&mut problem, readers, *claim, &successors) {
                    gaps.entry((direction, &invariant.name)).or_default().push((tool, gap));
                }
            }
        }
    }
    gaps.into_iter().filter_map(|((direction, name), gaps)| change(policies, direction, name, gaps)).collect()
}

fn claims_by_tool(program: &Program) -> BTreeMap<&SmolStr, Vec<Claim<'_>>> {
    let mut claims = vec![Vec::new(); program.tools.len()];
    for invariant in &program.invariants {
        for (tool, when) in &invariant.tools {
            claims.get_mut(*tool).into_iter().for_each(|claims| claims.push((invariant, when)));
        }
    }
    program.tools.iter().map(|tool| &tool.name).zip(claims).collect()
}

fn named<'p>(program: &'p Program, name: &str) -> Option<&'p Invariant> {
    program.invariants.get(program.invariants.binary_search_by(|one| one.name.as_str().cmp(name)).ok()?)
}

/// Looks for a well-typed call of which `claim` demands more than all of `successors` do.
fn gap<'p>(
    problem: &mut Problem<'p>,
    readers @ [ours, theirs]: [&CallEncoder<'p>; 2],
    claim: Claim<'p>,
    successors: &[Claim<'p>],
) -> Option<Gap> {
    let [(asks, denies), (still_asks, still_denies)] =
        [(ours, &[claim][..]), (theirs, successors)].map(|(reader, claims)| {
            let (mut asks, mut denies) = (Vec::new(), Vec::new());
            for (invariant, when) in claims {
                let holds = reader.formula(problem, when);
                asks.push(holds.maybe);
                denies.extend((invariant.never == Never::Permitted).then_some(holds.surely));
            }
            (problem.circuit.any(asks), problem.circuit.any(denies))
        });
    let lost = [problem.circuit.all([asks, !still_asks]), problem.circuit.all([denies, !still_denies])];
    let parts = [ours.is_valid(problem), theirs.is_valid(problem), problem.circuit.any(lost)];
    let goal = problem.circuit.all(parts);
    let shows = |world: World| {
        let (ours_demands, left) = (demanded(ours, &[claim], &world)?, demanded(theirs, successors, &world)?);
        let example = Box::new(Example::new(&ours.tool.name, &world, readers.into_iter()));
        (ours_demands > left).then_some(Gap::Shown { example, still_asks: left == Verdict::Confirm })
    };
    match problem.search(goal, shows) {
        Outcome::Impossible => None,
        Outcome::Found(gap) => Some(gap),
        Outcome::Unknown(doubt) => Some(Gap::Unknown(doubt)),
    }
}

/// The most permissive verdict that `claims` leave for the call, by the real evaluator.
fn demanded(reader: &CallEncoder, claims: &[Claim], world: &World) -> Option<Verdict> {
    let demanded = evaluate(reader, world, true, |evaluator| {
        let demand = |(invariant, when): &Claim| match (evaluator.truth(when, None), invariant.never) {
            (Truth::False, _) => Verdict::Allow,
            (Truth::True, Never::Permitted) => Verdict::Deny,
            _ => Verdict::Confirm,
        };
        claims.iter().map(demand).max().unwrap_or(Verdict::Allow)
    });
    demanded.ok()
}

fn change(policies: &Policies, direction: Direction, name: &str, gaps: Vec<(&SmolStr, Gap)>) -> Option<Change> {
    let side = direction.stricter();
    let tools = all_of(gaps.iter().filter(|(_, gap)| matches!(gap, Gap::Shown { .. })).map(|(tool, _)| tool.as_str()));
    let (tool, gap) = gaps.into_iter().min_by_key(|(_, gap)| matches!(gap, Gap::Unknown(_)))?;
    let how = match named(policies.program(side.other()), name) {
        None => side.of(["deleted", "added"]),
        Some(_) => side.of(["weakened", "strengthened"]),
    };
    let (summary, example) = match gap {
        Gap::Unknown(doubt) => (format!("the invariant `{name}` may be {how}: {doubt}"), None),
        Gap::Shown { example, still_asks } => {
            let what = if still_asks { "rules out approving" } else { "covers" };
            let when = side.of(["no longer", "now"]);
            (format!("the invariant `{name}` is {how}: on {tools} it {when} {what} calls such as this"), Some(*example))
        }
    };
    let line = |side| Some(Line::new(side, policies.program(side), named(policies.program(side), name)?.span));
    Some(Change {
        certain: example.is_some(),
        example,
        lines: [Side::Old, Side::New].into_iter().filter_map(line).collect(),
        ..Change::new(tool, direction, Subject::Invariant, summary)
    })
}
