//! `gatewright suggest`.

use std::io::Write;

use super::options::{PolicyArg, StoreArgs};
use super::output::{self, BOLD, DIM, one_line};
use super::{Exit, Outcome, prove};
use crate::model::visible;
use crate::suggest::{Suggestion, suggest};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArg,
    /// The most rules to look at
    #[arg(long, value_name = "N", default_value_t = 5)]
    limit: usize,
    #[command(flatten)]
    store: StoreArgs,
    /// Print one JSON object a rule
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    work: prove::WorkArg,
}

pub fn run(args: Args) -> Outcome {
    let suggestions = suggest(&args.policy.load()?, &mut args.store.record()?, args.limit, args.work.steps)?;
    let mut out = output::styled();
    for suggestion in &suggestions {
        if args.json { output::json_line(&mut out, suggestion) } else { print(&mut out, suggestion) }?;
    }
    if suggestions.is_empty() && !args.json {
        writeln!(out, "No rule has been approved three times and never rejected.")?;
    }
    out.flush()?;
    Ok(Exit::Done)
}

fn print(out: &mut impl Write, Suggestion { rule, place, asked, approved, edits }: &Suggestion) -> std::io::Result<()> {
    let (rule, place) = (one_line(rule, 200), one_line(place, 400));
    writeln!(out, "{BOLD}{rule}{BOLD:#} asked {asked} times: {approved} approved, none rejected  {DIM}{place}{DIM:#}")?;
    if edits.is_empty() {
        writeln!(out, "  No edit was found that would have spared a prompt.")?;
    }
    for edit in edits {
        writeln!(out, "\n  To spare {} of these prompts, {}:\n", edit.saves, one_line(&edit.summary, 400))?;
        visible(&edit.text).lines().try_for_each(|line| writeln!(out, "      {line}"))?;
        writeln!(out)?;
        for change in &edit.permits {
            let heading = if change.certain { "Newly permits" } else { "May newly permit" };
            writeln!(out, "    {heading}, for {}: {}", one_line(&change.tool, 200), one_line(&change.summary, 600))?;
            change.example.iter().try_for_each(|example| prove::example(out, "      ", example))?;
        }
        edit.breaks
            .iter()
            .try_for_each(|name| writeln!(out, "    {BOLD}Breaks the invariant {}.{BOLD:#}", one_line(name, 200)))?;
    }
    writeln!(out)
}
