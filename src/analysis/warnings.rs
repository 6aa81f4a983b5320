//! Rules that can never fire, and rules that never change a verdict.

use super::encode::{CallEncoder, Memory, Policies};
use super::solver::{Lit, Problem, Rails, STEPS, Work};
use crate::lang::{Approver, Diagnostic, Program, Rule, ToolRule};
use crate::model::Verdict;

/// What is proved of a rule on every one of its tools so far.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    NeverFires,
    NeverMatters,
    MayMatter,
}

/// Warns of rules that are proved to have no effect. If the work limit is reached, some warnings are missed.
pub fn warnings(program: &Program) -> Vec<Diagnostic> {
    // `check` runs on every save, so it gets fewer steps than `prove`.
    let policies = Policies::new(program, None, Work::new(STEPS / 8));
    let mut uses: Vec<Option<Use>> = vec![None; program.rules.len()];
    for tool in &program.tools {
        let mut open = tool.rules.iter().filter(|rule| uses.get(rule.rule) != Some(&Some(Use::MayMatter))).peekable();
        if open.peek().is_none() {
            continue;
        }
        let (mut problem, [Some(reader), _]) = policies.calls(&tool.name, Memory::ByRule) else { continue };
        let judged = reader.judge(&mut problem);
        let decisive = decisive(&mut problem, &reader, &judged.rules);
        for ((rule, fires), decisive) in tool.rules.iter().zip(judged.fires).zip(decisive) {
            let Some(known) = uses.get_mut(rule.rule).filter(|known| **known != Some(Use::MayMatter)) else { continue };
            let mut never = |lit| {
                let goal = problem.circuit.all([judged.valid, lit]);
                problem.is_impossible(goal)
            };
            let found = match never(decisive) {
                false => Use::MayMatter,
                true if never(fires) => Use::NeverFires,
                true => Use::NeverMatters,
            };
            *known = (*known).max(Some(found));
        }
    }
    program.rules.iter().zip(uses).filter_map(|(rule, found)| warning(rule, found?)).collect()
}

fn warning(rule: &Rule, found: Use) -> Option<Diagnostic> {
    let name = &rule.name;
    let why = match (found, rule.effect) {
        (Use::MayMatter, _) => return None,
        (Use::NeverFires, _) => {
            let warning = Diagnostic::warning("never_fires", rule.span, format!("`{name}` can never fire"));
            return Some(warning.hint("no well-typed call to any of its tools meets its condition"));
        }
        (_, Verdict::Allow) => "every call that it matches is matched by another `allow`, or is denied",
        (_, Verdict::Confirm) => "every call that it matches is denied, or asks already",
        (_, Verdict::Deny) => "every call that it matches is denied by another rule, or has no `allow`",
    };
    let warning = Diagnostic::warning("never_matters", rule.span, format!("`{name}` never changes a verdict"));
    Some(warning.hint(format!("{why}; of two rules that cover each other, remove only one")))
}

/// For each rule, a literal that is true when removing the rule would change the verdict or the approver.
fn decisive(problem: &mut Problem, reader: &CallEncoder, truths: &[Rails]) -> Vec<Lit> {
    let never = problem.circuit.constant(false);
    let rules = || reader.tool.rules.iter().zip(truths);
    let approver =
        |rule: &ToolRule| reader.program.rules.get(rule.rule).map(|rule| rule.approver.clone()).unwrap_or_default();
    let sure = |effect| {
        rules().map(|(rule, truth)| if rule.effect == effect { truth.surely } else { never }).collect::<Vec<_>>()
    };
    let (allows, denies) = (sure(Verdict::Allow), sure(Verdict::Deny));
    let granted = problem.circuit.any(allows.iter().copied());
    let (other_allows, other_denies) = (others(problem, &allows), others(problem, &denies));

    // Another rule makes this one redundant only if its approver requirement is at least as strict.
    let mut covering: Vec<(Approver, Vec<Lit>)> = Vec::new();
    let mut found = Vec::new();
    for (position, ((rule, truth), (other_allows, other_denies))) in
        rules().zip(other_allows.into_iter().zip(other_denies)).enumerate()
    {
        let wanted = approver(rule);
        if !covering.iter().any(|(known, _)| *known == wanted) && problem.work.spend(truths.len()) {
            let covers = |theirs: Approver| theirs.covers(&wanted);
            let asks: Vec<Lit> = rules()
                .map(
                    |(rule, truth)| {
                        if rule.effect != Verdict::Allow && covers(approver(rule)) { truth.maybe } else { never }
                    },
                )
                .collect();
            covering.push((wanted.clone(), others(problem, &asks)));
        }
        let asks_already =
            covering.iter().find(|(known, _)| *known == wanted).and_then(|(_, lits)| lits.get(position).copied());
        let asks = problem.circuit.all([truth.maybe, !asks_already.unwrap_or(never)]);
        let (acts, with) = match rule.effect {
            Verdict::Allow => (truth.surely, !other_allows),
            Verdict::Confirm => (asks, granted),
            Verdict::Deny => (problem.circuit.any([truth.surely, asks]), granted),
        };
        found.push(problem.circuit.all([acts, with, !other_denies]));
    }
    found
}

/// For each literal, the disjunction of all the others. Prefix and suffix disjunctions keep the size linear.
fn others(problem: &mut Problem, lits: &[Lit]) -> Vec<Lit> {
    let mut running = |lits: &mut dyn Iterator<Item = &Lit>| {
        let mut so_far = problem.circuit.constant(false);
        let next = |lit: &Lit| {
            let further = problem.circuit.any([so_far, *lit]);
            std::mem::replace(&mut so_far, further)
        };
        lits.map(next).collect::<Vec<_>>()
    };
    let (before, after) = (running(&mut lits.iter()), running(&mut lits.iter().rev()));
    before
        .into_iter()
        .zip(after.into_iter().rev())
        .map(|(before, after)| problem.circuit.any([before, after]))
        .collect()
}
