//! `gatewright test`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::options::PolicyArg;
use super::output::{self, colour, one_line};
use super::{Exit, Outcome};
use crate::lang::{Program, Span};
use crate::model::{Verdict, visible};
use crate::scenario::run_test;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArg,
    /// Fail unless every rule matches in some test
    #[arg(long)]
    require_coverage: bool,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

pub fn run(args: Args) -> Outcome {
    let program = args.policy.load()?;
    let mut out = output::styled();
    let mut suite = TestSuite::new(args.policy.policy.display().to_string());
    let mut untested = program.rules.iter().collect::<Vec<_>>();
    let (good, bad) = (colour(Verdict::Allow), colour(Verdict::Deny));
    for test in &program.tests {
        let outcome = run_test(&program, test);
        untested.retain(|rule| !outcome.matched.contains(&rule.name));
        let mut status = TestCaseStatus::success();
        match outcome.failure {
            None => writeln!(out, "{good}ok{good:#}      {}", one_line(&test.name, 200))?,
            Some(failure) => {
                let message = format!("{}: {}", place(&program, failure.span), failure.message);
                writeln!(out, "{bad}FAILED{bad:#}  {}", one_line(&test.name, 200))?;
                visible(&message).lines().try_for_each(|line| writeln!(out, "        {line}"))?;
                status = TestCaseStatus::non_success(NonSuccessKind::Failure);
                status.set_message(message);
            }
        }
        suite.add_test_case(TestCase::new(test.name.as_str(), status));
    }
    writeln!(
        out,
        "\nRule coverage: {} of {} rules matched in a test",
        program.rules.len() - untested.len(),
        program.rules.len()
    )?;
    for rule in &untested {
        writeln!(out, "  {}: {} {} never matched", visible(&place(&program, rule.span)), rule.effect, rule.name)?;
    }
    let failed = suite.failures;
    writeln!(out, "{} passed, {failed} failed", program.tests.len() - failed)?;
    out.flush()?;
    if let Some(path) = &args.junit {
        let xml = Report::new("gatewright").add_test_suite(suite).to_string()?;
        std::fs::write(path, xml).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(if failed > 0 || (args.require_coverage && !untested.is_empty()) { Exit::CheckFailed } else { Exit::Done })
}

fn place(program: &Program, span: Span) -> String {
    let (path, line) = program.locate(span);
    format!("{}:{line}", path.display())
}
