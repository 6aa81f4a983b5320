//! Approvals that are remembered for more than before, because one rule now does the asking of several.
//!
//! Calls are compared as though every rule shared one memory, so that a renamed or split rule is no change. This finds
//! what that hides: approving a visit must not come to approve a form as well.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::SmolStr;

use super::{Change, Direction, Line, Subject, lines};
use crate::analysis::encode::{CallEncoder, Memory, Policies};
use crate::analysis::example::duration;
use crate::analysis::solver::{Lit, Problem, Side};
use crate::lang::{Lasting, Per, Remembering};

/// Maps each new `remember` rule (the heir) to the old rules that it replaces, and the tools on which it does.
#[derive(Default)]
pub(super) struct Heirs {
    legacies: BTreeMap<SmolStr, BTreeMap<SmolStr, BTreeSet<SmolStr>>>,
    /// For each old `remember` rule, its tools and its condition on each. Equal conditions have the same literal.
    conditions: BTreeMap<SmolStr, Vec<(SmolStr, Lit)>>,
}

impl Heirs {
    /// Records which new rules replace which old ones on one tool.
    pub(super) fn note<'p>(&mut self, problem: &mut Problem<'p>, readers: [&CallEncoder<'p>; 2]) {
        if !readers.iter().all(|reader| reader.tool.rules.iter().any(|rule| rule.remembers)) {
            return;
        }
        let tool = &Side::Old.of(readers).tool.name;
        let [(old, _), (new, permits)] = readers.map(|reader| {
            let mut reader = reader.clone();
            reader.memory = Memory::Empty;
            let judged = reader.judge(problem);
            let rules = reader.tool.rules.iter().zip(judged.fires).filter(|(rule, _)| rule.remembers);
            let named = rules.filter_map(|(rule, fires)| Some((&reader.program.rules.get(rule.rule)?.name, fires)));
            (named.collect::<BTreeMap<_, _>>(), judged.permits)
        });
        for (name, fired) in &old {
            if !problem.work.spend(new.len() / 8) {
                return;
            }
            self.conditions.entry((*name).clone()).or_default().push((tool.clone(), *fired));
            // The heir is the new rule with the same condition or, failing that, the one with the same name.
            let same = new
                .iter()
                .filter(|(_, fires)| *fires == fired)
                .min_by_key(|(heir, _)| *heir != name)
                .map(|(heir, _)| *heir);
            let kept = same.or(new.contains_key(name).then_some(*name));
            for (heir, fires) in new.iter().filter(|(heir, _)| kept.is_none_or(|kept| kept == **heir)) {
                if problem.work.is_spent() {
                    return;
                }
                let mut asks_alone = || {
                    let others = new.values().filter(|other| *other != fires).map(|other| !*other);
                    let alone = problem.circuit.all(others.chain([*fired, *fires, permits]));
                    !problem.is_impossible(alone)
                };
                if kept.is_some() || asks_alone() {
                    self.legacies
                        .entry((*heir).clone())
                        .or_default()
                        .entry((*name).clone())
                        .or_default()
                        .insert(tool.clone());
                }
            }
        }
    }

    /// A change for each new rule that stands in for old ones which differ, or whose approvals reach further or less far.
    pub(super) fn changes(&self, policies: &Policies) -> Vec<Change> {
        let line = |side, name: &SmolStr| {
            Some(Line::new(side, policies.program(side), lines::rule(policies.program(side), name)?.span))
        };
        let change = |(heir, legacy): (&SmolStr, &BTreeMap<SmolStr, BTreeSet<SmolStr>>)| {
            let first = legacy.keys().next()?;
            let (other, tools) =
                legacy.iter().find(|(other, _)| self.conditions.get(*other) != self.conditions.get(first))?;
            let summary =
                format!("one approval of `{heir}` is remembered for what `{first}` and `{other}` asked about apart");
            let lines = [(Side::Old, first), (Side::Old, other), (Side::New, heir)]
                .into_iter()
                .filter_map(|(side, name)| line(side, name));
            Some(Change {
                lines: lines.collect(),
                ..Change::new(tools.first()?, Direction::Permitted, Subject::Memory, summary)
            })
        };
        let mut changes: Vec<Change> = self.legacies.iter().filter_map(change).collect();
        for (heir, legacy) in &self.legacies {
            for (name, tool) in legacy.iter().filter_map(|(name, tools)| Some((name, tools.first()?))) {
                let rules = [(Side::Old, name), (Side::New, heir)];
                let terms = rules.map(|(side, name)| lines::rule(policies.program(side), name)?.remember.as_ref());
                let [Some(old), Some(new)] = terms else { continue };
                for (direction, reach) in
                    [(Direction::Permitted, wider(new, old)), (Direction::Restricted, wider(old, new))]
                {
                    let when = direction.stricter().of(["now", "no longer"]);
                    changes.extend(reach.into_iter().map(|reach| Change {
                        lines: rules.into_iter().filter_map(|(side, name)| line(side, name)).collect(),
                        ..Change::new(
                            tool,
                            direction,
                            Subject::Memory,
                            format!("an approval of `{heir}` {when} {reach}"),
                        )
                    }));
                }
            }
        }
        changes
    }
}

/// The ways in which an approval reaches further under `terms` than under `other`.
fn wider(terms: &Remembering, other: &Remembering) -> Vec<String> {
    let outlasts = |lasting: &Lasting| other.lasting.is_none_or(|other| other.seconds < lasting.seconds);
    let is_shared = |terms: &Remembering| terms.lasting.is_some_and(|lasting| lasting.per == Per::Tenant);
    let limit = other.up_to.as_ref().filter(|_| terms.up_to != other.up_to);
    let ways = [
        terms.lasting.filter(outlasts).map(|lasting| format!("can last {}", duration(lasting.seconds))),
        (is_shared(terms) && !is_shared(other)).then(|| "can hold for the whole tenant".to_owned()),
        limit.map(|amount| format!("covers a higher `{amount}` than was approved")),
    ];
    ways.into_iter().flatten().collect()
}
