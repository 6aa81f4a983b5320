//! Calls that get another verdict, or that other people may approve.

use smol_str::SmolStr;

use super::{Change, Direction, Subject, lines};
use crate::analysis::encode::{CallEncoder, Judged, Policies};
use crate::analysis::example::{Example, decide};
use crate::analysis::solver::{Lit, Outcome, Problem, Side, World};
use crate::eval::{Decision, Matched};
use crate::lang::{Approver, Rule};
use crate::model::Verdict;

/// How many causes are shown for one tool and direction.
const MAX_CAUSES: usize = 8;

/// The verdicts of the stricter and the laxer policy, the widest gap first.
const GAPS: [[Verdict; 2]; 3] =
    [[Verdict::Deny, Verdict::Allow], [Verdict::Confirm, Verdict::Allow], [Verdict::Deny, Verdict::Confirm]];

/// One tool under both policies.
struct Pair<'a, 'p> {
    policies: &'a Policies<'a>,
    tool: &'a SmolStr,
    readers: &'a [Option<CallEncoder<'p>>; 2],
    judged: [Judged; 2],
}

pub(super) fn changes<'p>(
    problem: &mut Problem<'p>,
    policies: &Policies,
    tool: &SmolStr,
    readers: &[Option<CallEncoder<'p>>; 2],
) -> Vec<Change> {
    let judged = readers.each_ref().map(|reader| match reader {
        Some(reader) => reader.judge(problem),
        None => Judged::undeclared(problem),
    });
    let pair = Pair { policies, tool, readers, judged };
    let mut changes = Vec::new();
    for direction in Direction::BOTH {
        let verdicts = pair.verdicts(problem, direction);
        let open = verdicts.iter().any(|change| !change.certain);
        changes.extend(
            verdicts.into_iter().chain(pair.approvers(problem, direction).filter(|change| change.certain || !open)),
        );
    }
    changes
}

impl<'p> Pair<'_, 'p> {
    /// Finds one example call per cause of a verdict change. Each cause found is excluded from the next search.
    fn verdicts(&self, problem: &mut Problem<'p>, direction: Direction) -> Vec<Change> {
        let side = direction.stricter();
        let [strict, lax] = [side, side.other()].map(|side| side.of(self.judged.each_ref()));
        let (mut changes, mut doubt, mut shown) = (Vec::new(), None, Vec::<Lit>::new());
        if (strict.permits, strict.allows) == (lax.permits, lax.allows) && !problem.work.is_spent() {
            return changes;
        }
        for gap @ [high, low] in GAPS {
            while changes.len() < MAX_CAUSES {
                let parts = [strict.is(problem, high), lax.is(problem, low)];
                let goal = problem.circuit.all(parts.into_iter().chain(shown.iter().map(|cause| !*cause)));
                let shows = |world: World| {
                    let decisions = [side, side.other()].map(|side| self.decide(side, &world));
                    (decisions.each_ref().map(|decision| decision.verdict) == gap).then_some((world, decisions))
                };
                let (world, decisions) = match problem.search(goal, shows) {
                    Outcome::Found(found) => found,
                    Outcome::Impossible => break,
                    Outcome::Unknown(why) => {
                        doubt.get_or_insert(why);
                        break;
                    }
                };
                let (cause, names, why) = self.cause(problem, direction, &decisions);
                let [before, after] = side.of([gap, [low, high]]);
                let summary = format!("{before} becomes {after}: {why}");
                changes.push(Change {
                    verdicts: Some([before, after]),
                    ..self.change(direction, Subject::Verdict, summary, &world, &names)
                });
                if shown.contains(&cause) {
                    changes.pop();
                    break;
                }
                shown.push(cause);
            }
        }
        changes.extend(
            doubt
                .filter(|_| changes.is_empty())
                .map(|doubt| Change::unknown(self.tool, direction, Subject::Verdict, &doubt)),
        );
        changes
    }

    /// What makes the first decision stricter than the second: as a literal, as names of rules, and in words.
    fn cause(
        &self,
        problem: &mut Problem,
        direction: Direction,
        [strict, lax]: &[Decision<'p>; 2],
    ) -> (Lit, Vec<&'p str>, String) {
        let side = direction.stricter();
        let judged = side.of(self.judged.each_ref());
        let of_rules = |decision: &Decision<'p>, wanted: &dyn Fn(Verdict) -> bool| {
            let matched =
                decision.matched.iter().filter(|matched| matched.rule().is_some() && wanted(matched.effect()));
            matched.map(Matched::name).collect::<Vec<_>>()
        };
        let built_in = strict.matched.iter().find(|matched| matched.rule().is_none());
        let (now, no_longer) = ("now", "no longer");
        match built_in.map(Matched::name) {
            Some("no_allow") => {
                let names = of_rules(lax, &|effect| effect == Verdict::Allow);
                let allowing = self.any_fires(problem, side.other(), &names);
                let why = format!("{} {} it", listed(&names), side.of(["now allows", "no longer allows"]));
                (problem.circuit.all([!judged.granted, allowing]), names, why)
            }
            Some("undeclared_tool") => {
                (!judged.valid, Vec::new(), side.of(["the tool is new", "the tool is gone"]).to_owned())
            }
            Some(_) => {
                let reason = built_in.map(Matched::reason).unwrap_or_default();
                let why = format!(
                    "it is {} refused before any rule ({})",
                    side.of([no_longer, now]),
                    reason.trim_end_matches('.')
                );
                (!judged.valid, Vec::new(), why)
            }
            None => {
                let names = of_rules(strict, &|effect| effect == strict.verdict);
                let verb = if strict.verdict == Verdict::Deny { "denies it" } else { "asks" };
                let why = format!("{} {} {verb}", listed(&names), side.of([no_longer, now]));
                (self.any_fires(problem, side, &names), names, why)
            }
        }
    }

    fn any_fires(&self, problem: &mut Problem, side: Side, names: &[&str]) -> Lit {
        let rules = self.rules(side).filter(|(rule, _)| names.contains(&rule.name.as_str()));
        problem.circuit.any(rules.map(|(_, fires)| fires))
    }

    /// The tool's rules in one policy, each with the literal that says that it fires.
    fn rules(&self, side: Side) -> impl Iterator<Item = (&'p Rule, Lit)> {
        let rules = side
            .of(self.readers.each_ref())
            .iter()
            .flat_map(|reader| reader.tool.rules.iter().filter_map(|rule| reader.program.rules.get(rule.rule)));
        rules.zip(side.of(self.judged.each_ref()).fires.iter().copied())
    }

    /// A call that asks under both policies, where the stricter one needs approvers that the laxer one does not.
    fn approvers(&self, problem: &mut Problem<'p>, direction: Direction) -> Option<Change> {
        let sides @ [side, other] = [direction.stricter(), direction.stricter().other()];
        let mut dropped = Vec::new();
        for (rule, fires) in self.rules(side).filter(|(rule, _)| rule.approver != Approver::default()) {
            if !problem.work.spend(self.rules(other).count()) {
                break;
            }
            let covering = self.rules(other).filter(|(other, _)| other.approver.covers(&rule.approver));
            dropped.push(problem.circuit.all(covering.map(|(_, fires)| !fires).chain([fires])));
        }
        let both_ask = self.judged.each_ref().map(|judged| judged.is(problem, Verdict::Confirm));
        let dropped = problem.circuit.any(dropped);
        let goal = problem.circuit.all(both_ask.into_iter().chain([dropped]));
        let shows = |world: World| {
            let [strict, lax] = sides.map(|side| {
                let decision = self.decide(side, &world);
                let rules: Vec<&Rule> = decision.matched.iter().filter_map(Matched::rule).collect();
                (decision.verdict == Verdict::Confirm).then_some(rules)
            });
            let lax = lax?;
            let rule =
                strict?.into_iter().find(|rule| !lax.iter().any(|other| other.approver.covers(&rule.approver)))?;
            let [who, when] = side.of([["more", "no longer"], ["fewer", "now"]]);
            let Rule { name, approver, .. } = rule;
            let summary = format!("{who} people may approve what `{name}` asks about: it {when} needs {approver}");
            Some(self.change(direction, Subject::Approver, summary, &world, &[name]))
        };
        match problem.search(goal, shows) {
            Outcome::Found(change) => Some(change),
            Outcome::Impossible => None,
            Outcome::Unknown(doubt) => Some(Change::unknown(self.tool, direction, Subject::Approver, &doubt)),
        }
    }

    fn decide(&self, side: Side, world: &World) -> Decision<'p> {
        decide(side.of(self.readers.each_ref()).as_ref(), world)
    }

    fn change(&self, direction: Direction, subject: Subject, summary: String, world: &World, names: &[&str]) -> Change {
        Change {
            example: Some(Example::new(self.tool, world, self.readers.iter().flatten())),
            lines: lines::responsible(self.policies, self.readers, names),
            ..Change::new(self.tool, direction, subject, summary)
        }
    }
}

fn listed(names: &[&str]) -> String {
    names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" with ")
}
