//! `gatewright prove`.

use std::io::{self, Write};

use anstyle::Style;

use super::options::PolicyArg;
use super::output::{self, BOLD, DIM, colour, one_line};
use super::{Exit, Outcome};
use crate::analysis::{self, Answer, Example, Proof};
use crate::model::{Verdict, visible};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArg,
    /// Report for each tool whether an untrusted value can steer it unattended, as is done with no invariant
    #[arg(long)]
    steering: bool,
    /// Print one JSON object an invariant or tool
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    work: WorkArg,
}

/// The work limit.
#[derive(clap::Args)]
pub struct WorkArg {
    /// The steps that one tool may take before the answer is "unknown"; all together may take eight times as many
    #[arg(long, value_name = "N", default_value_t = analysis::STEPS)]
    pub steps: u64,
}

pub fn run(args: Args) -> Outcome {
    let program = args.policy.load()?;
    let steering = args.steering || program.invariants.is_empty();
    let proofs = if steering {
        analysis::steering(&program, args.work.steps)?
    } else {
        analysis::prove(&program, args.work.steps)
    };
    let count = |wanted: fn(&Answer) -> bool| proofs.iter().filter(|proof| wanted(&proof.answer)).count();
    let refuted = count(|answer| matches!(answer, Answer::Refuted(_)));
    let unknown = count(|answer| matches!(answer, Answer::Unknown { .. }));
    let proved = proofs.len() - refuted - unknown;
    if args.json {
        let mut out = output::plain();
        proofs.iter().try_for_each(|proof| output::json_line(&mut out, proof))?;
        out.flush()?;
    } else {
        let mut out = output::styled();
        if steering {
            writeln!(out, "Can an untrusted value steer a tool with no person's approval?")?;
        }
        proofs.iter().try_for_each(|proof| print(&mut out, proof, steering))?;
        let free = program.tools.len().saturating_sub(proofs.len());
        match steering {
            true => writeln!(
                out,
                "{BOLD}{proved} guarded, {refuted} steerable, {unknown} unknown;{BOLD:#} {free} with no control"
            )?,
            false => writeln!(out, "{BOLD}{proved} proved, {refuted} refuted, {unknown} unknown{BOLD:#}")?,
        }
        out.flush()?;
    }
    // A steerable tool does not fail the command: it breaks no invariant that the policy declares.
    Ok(if unknown > 0 || (refuted > 0 && !steering) { Exit::CheckFailed } else { Exit::Done })
}

fn print(out: &mut impl Write, proof: &Proof, steering: bool) -> io::Result<()> {
    let (word, style): (_, Style) = match &proof.answer {
        Answer::Proved => (if steering { "guarded" } else { "proved" }, colour(Verdict::Allow)),
        Answer::Refuted(_) => (if steering { "steerable" } else { "refuted" }, colour(Verdict::Deny)),
        Answer::Unknown { .. } => ("unknown", colour(Verdict::Confirm)),
    };
    let place = one_line(&proof.place.to_string(), 400);
    writeln!(out, "{style}{word:<9}{style:#} {} {DIM}{place}{DIM:#}", one_line(&proof.name, 200))?;
    match &proof.answer {
        Answer::Proved => Ok(()),
        Answer::Unknown { cause } => writeln!(out, "          {}", one_line(cause, 2000)),
        Answer::Refuted(found) => {
            example(out, "          ", &found.example)?;
            if steering {
                return Ok(());
            }
            writeln!(out, "\n# This passes today. Once the policy is fixed, correct its verdict and keep it.")?;
            // JSON escapes keep hidden characters harmless here and still mean the same when pasted.
            let escaped = |c: char| match visible(c.encode_utf8(&mut [0; 4])) {
                std::borrow::Cow::Borrowed(_) => c.to_string(),
                std::borrow::Cow::Owned(_) => {
                    c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
                }
            };
            writeln!(out, "{}", found.test.chars().map(escaped).collect::<String>())
        }
    }
}

/// Prints a call and its circumstances.
pub fn example(out: &mut impl Write, indent: &str, example: &Example) -> io::Result<()> {
    writeln!(out, "{indent}{}", one_line(&example.to_string(), 400))?;
    let words = std::iter::once("when").chain(std::iter::repeat(" and"));
    words.zip(&example.given).try_for_each(|(word, given)| writeln!(out, "{indent}  {word} {}", one_line(given, 400)))
}
