//! Checks invariants over every call.

use std::cell::OnceCell;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde::Serialize;
use smol_str::SmolStr;

use super::encode::{CallEncoder, Memory, Policies};
use super::example::{Example, decide};
use super::solver::{Doubt, Outcome, Work, World};
use super::{Place, story};
use crate::lang::{self, Formula, Invariant, Never, Program, SourceFile, Span, Test, TestStep};
use crate::model::Verdict;
use crate::scenario::run_test;

/// The rule that an invariant becomes while its counterexample is checked.
const WITNESS: &str = "gatewright_prove_witness";
/// What running one test on a gate costs in steps.
const TEST_STEPS: usize = 20_000;

/// Whether a claim holds.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "answer", rename_all = "lowercase")]
pub enum Answer {
    /// It holds for every call.
    Proved,
    /// This call breaks it.
    Refuted(Box<Counterexample>),
    /// Neither could be shown.
    Unknown {
        /// Why not.
        cause: String,
    },
}

/// A call that breaks a claim, as the real gate confirmed.
#[derive(Clone, Debug, Serialize)]
pub struct Counterexample {
    /// The call.
    #[serde(flatten)]
    pub example: Example,
    /// The gate's verdict on it.
    pub verdict: Verdict,
    /// A `test` block that reproduces it, and so passes until the policy is fixed.
    pub test: String,
}

/// The answer for one invariant, or for one tool.
#[derive(Clone, Debug, Serialize)]
pub struct Proof {
    /// The invariant's or the tool's name.
    pub name: SmolStr,
    /// Its declaration.
    pub place: Place,
    /// The answer.
    #[serde(flatten)]
    pub answer: Answer,
}

/// Checks each of the policy's invariants. Each tool may take `steps`, usually [`super::STEPS`].
pub fn prove(program: &Arc<Program>, steps: u64) -> Vec<Proof> {
    let mut answers = vec![Answer::Proved; program.invariants.len()];
    check(program, steps, &mut |invariant, _, answer| {
        let Some(known) = answers.get_mut(invariant) else { return false };
        if matches!((&*known, &answer), (Answer::Proved, _) | (_, Answer::Refuted(_))) {
            *known = answer;
        }
        !matches!(known, Answer::Refuted(_))
    });
    let proof = |(invariant, answer): (&Invariant, _)| Proof {
        name: invariant.name.clone(),
        place: Place::of(program, invariant.span),
        answer,
    };
    program.invariants.iter().zip(answers).map(proof).collect()
}

/// For each tool with a control, checks that no untrusted value steers it without a person's approval.
pub fn steering(program: &Program, steps: u64) -> Result<Vec<Proof>, lang::Diagnostics> {
    const NAME: &str = "an_untrusted_value_never_steers_unattended";
    let claim = format!("invariant {NAME} never unattended on * when any c in controls: trust(c) < trusted");
    let program = extended(program, None, claim)?;
    let mut proofs = Vec::new();
    check(&program, steps, &mut |invariant, tool, answer| {
        let ours = program.invariants.get(invariant).is_some_and(|invariant| invariant.name == NAME);
        let tool = program.tools.get(tool).filter(|tool| ours && !tool.controls.is_empty());
        proofs.extend(tool.map(|tool| Proof {
            name: tool.name.clone(),
            place: Place::of(&program, tool.span),
            answer,
        }));
        ours
    });
    Ok(proofs)
}

/// Compiles the policy with `text` added: at the end of `file`, so that it sees that file's names, or as a new file.
fn extended(program: &Program, file: Option<usize>, text: String) -> Result<Arc<Program>, lang::Diagnostics> {
    let mut files = program.files.clone();
    match file.and_then(|file| files.get_mut(file)) {
        Some(file) => file.text.extend(["\n", &text]),
        None => files.push(SourceFile { path: "<prove>".into(), text }),
    }
    lang::compile(files).map(Arc::new)
}

/// Calls `report(invariant, tool, answer)` for each pair. Once it returns `false`, that invariant is skipped.
fn check(program: &Arc<Program>, steps: u64, report: &mut dyn FnMut(usize, usize, Answer) -> bool) {
    let policies = Policies::new(program, None, Work::new(steps));
    // A claim can hold a copy of the whole policy, so only the last is kept.
    let mut last: Option<Claim> = None;
    let mut wanted = vec![true; program.invariants.len()];
    let mut by_tool: Vec<Vec<(usize, &Formula)>> = vec![Vec::new(); program.tools.len()];
    for (position, invariant) in program.invariants.iter().enumerate() {
        for (tool, when) in &invariant.tools {
            by_tool.get_mut(*tool).into_iter().for_each(|conditions| conditions.push((position, when)));
        }
    }
    for (position, (tool, conditions)) in
        program.tools.iter().zip(by_tool).enumerate().filter(|(_, (_, on))| !on.is_empty())
    {
        let (mut problem, [Some(reader), _]) = policies.calls(&tool.name, Memory::Empty) else { continue };
        let judged = reader.judge(&mut problem);
        for (invariant, when) in conditions {
            let (Some(stated), Some(wanted @ true)) = (program.invariants.get(invariant), wanted.get_mut(invariant))
            else {
                continue;
            };
            last.take_if(|claim| claim.invariant.name != stated.name);
            let claim = &*last.get_or_insert_with(|| Claim { program, invariant: stated, witnessing: OnceCell::new() });
            let holds = reader.formula(&mut problem, when);
            // As with a `deny` rule, a call for which the condition is unknown must at least ask, so `allow` breaks it.
            let unattended = problem.circuit.all([holds.maybe, judged.allows]);
            let permitted = problem.circuit.all([holds.surely, judged.permits]);
            let broken = if claim.invariant.never == Never::Permitted {
                problem.circuit.any([unattended, permitted])
            } else {
                unattended
            };
            let (work, mut untold) = (problem.work.clone(), None);
            let answer = match problem.search(broken, |world| claim.counterexample(&reader, &world, &work, &mut untold))
            {
                Outcome::Impossible => Answer::Proved,
                Outcome::Found(counterexample) => Answer::Refuted(Box::new(counterexample)),
                Outcome::Unknown(doubt) => Answer::Unknown { cause: cause(&tool.name, &doubt, untold) },
            };
            *wanted = report(invariant, position, answer);
        }
    }
}

fn cause(tool: &str, doubt: &Doubt, untold: Option<Example>) -> String {
    match untold.filter(|_| *doubt == Doubt::Unconfirmed) {
        Some(example) if !example.given.is_empty() => {
            format!(
                "`{example}` may break it when {}, but no test was found that brings that about",
                example.given.join(" and ")
            )
        }
        _ => format!("on `{tool}`, {doubt}"),
    }
}

struct Claim<'p> {
    program: &'p Arc<Program>,
    invariant: &'p Invariant,
    /// The policy with the invariant as a `deny` rule, so that the gate itself says whether its condition holds.
    witnessing: OnceCell<Option<Arc<Program>>>,
}

impl Claim<'_> {
    /// `world` as a counterexample, if a test on the real gate reproduces it. If only the evaluator agrees, the example
    /// is stored in `untold`.
    fn counterexample(
        &self,
        reader: &CallEncoder,
        world: &World,
        work: &Work,
        untold: &mut Option<Example>,
    ) -> Option<Counterexample> {
        let verdict = decide(Some(reader), world).verdict;
        let enough = match (verdict, self.invariant.never) {
            (Verdict::Allow, _) => &[Verdict::Deny, Verdict::Confirm][..],
            (Verdict::Confirm, Never::Permitted) => &[Verdict::Deny],
            _ => return None,
        };
        let example = Example::new(&reader.tool.name, world, [reader].into_iter());
        let lead_up = story::lead_up(reader, world);
        let steps = |verdict, rules| {
            let (tool, args, resource) = (reader.tool.name.clone(), world.args.clone(), world.resource.clone());
            [lead_up.clone(), vec![TestStep::Call { tool, args, resource, verdict, rules }]].concat()
        };
        let passes = |program: &Arc<Program>, steps: Vec<TestStep>| {
            let steps = steps.into_iter().map(|step| (step, Span::default())).collect();
            work.spend(TEST_STEPS)
                && run_test(program, &Test { name: String::new(), steps, span: Span::default() }).failure.is_none()
        };
        let name = &self.invariant.name;
        let witness =
            name.rsplit_once('.').map_or_else(|| WITNESS.to_owned(), |(import, _)| format!("{import}.{WITNESS}"));
        let witnessed = |verdict: &Verdict| {
            self.witnessing(work).is_some_and(|program| passes(program, steps(*verdict, vec![witness.as_str().into()])))
        };
        if !(passes(self.program, steps(verdict, Vec::new())) && enough.iter().any(witnessed)) {
            untold.get_or_insert(example);
            return None;
        }
        let test = story::spell(&format!("a counterexample to {}", self.invariant.name), &steps(verdict, Vec::new()));
        Some(Counterexample { example, verdict, test })
    }

    fn witnessing(&self, work: &Work) -> Option<&Arc<Program>> {
        static HEAD: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r"\A(?:#.*\n|[^#])*?\bnever(?:\s|#.*)+(?:unattended|permitted)\b").ok());
        let compile = || {
            work.spend(self.program.files.iter().map(|file| file.text.len()).sum());
            let rule = HEAD.as_ref()?.replace(self.program.text(self.invariant.span), format!("deny {WITNESS}"));
            extended(self.program, Some(self.invariant.span.file), rule.into_owned()).ok()
        };
        self.witnessing.get_or_init(compile).as_ref()
    }
}
