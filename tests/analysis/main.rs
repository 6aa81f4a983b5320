//! `prove`, `diff` and the warnings that rest on the solver.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, reason = "test code")]

mod business;
mod cli;
#[path = "../common/mod.rs"]
mod common;
mod diff;
mod exhaustive;
mod oracle;
mod prove;
mod shipped;
mod themes;
mod warnings;

use std::sync::Arc;

use gatewright::Program;
use gatewright::internals::analysis::{Answer, Change, Counterexample, Direction, STEPS};
use gatewright::internals::scenario::run_test;

fn compile(policy: &str) -> Arc<Program> {
    Arc::new(policy.parse().unwrap_or_else(|errors| panic!("{errors}\nin\n{policy}")))
}

/// `policy` with one edit, which has to apply.
fn edit(policy: &str, from: &str, to: &str) -> String {
    assert!(policy.contains(from), "`{from}` is not in the policy");
    policy.replacen(from, to, 1)
}

/// The answer for the policy's only invariant. A counterexample is pasted in and run.
fn answer(policy: &str) -> Answer {
    let [proof] = gatewright::internals::analysis::prove(&compile(policy), STEPS).try_into().unwrap();
    if let Answer::Refuted(found) = &proof.answer {
        assert_reproduces(policy, found);
    }
    proof.answer
}

fn assert_reproduces(policy: &str, found: &Counterexample) {
    let pasted = compile(&format!("{policy}\n{}", found.test));
    let failure = run_test(&pasted, pasted.tests.last().unwrap()).failure;
    assert!(failure.is_none(), "{failure:?}\n{}", found.test);
}

fn changes(old: &str, new: &str) -> Vec<Change> {
    gatewright::internals::analysis::diff(&compile(old), &compile(new), STEPS)
}

/// Whether something is newly permitted, and whether something is newly restricted; `None` where that is unknown.
fn directions(changes: &[Change]) -> [Option<bool>; 2] {
    [Direction::Permitted, Direction::Restricted].map(|direction| {
        let found: Vec<bool> =
            changes.iter().filter(|change| change.direction == direction).map(|change| change.certain).collect();
        if found.contains(&true) { Some(true) } else { found.is_empty().then_some(false) }
    })
}
