//! `gatewright policy`: the shipped policies, which are built into the binary so that any install has them.

use std::io::Write;

use anyhow::Context;

use super::{Exit, Outcome};

macro_rules! shipped {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../policies/", $name, ".gate")))),*] };
}

const POLICIES: &[(&str, &str)] = shipped![
    "airline",
    "assistant",
    "bills",
    "clinic",
    "coding",
    "lending",
    "pipeline",
    "records",
    "reference",
    "support"
];

/// The data files that they read.
const DATA: &[(&str, &str)] = &[("support-vendors.csv", include_str!("../../policies/support-vendors.csv"))];

#[derive(clap::Args)]
pub struct Args {
    /// The policy to print, to be saved as a .gate file, or a data file that one reads
    name: Option<String>,
}

/// The text of the shipped policy `name`.
pub fn text(name: &str) -> anyhow::Result<&'static str> {
    let name = name.trim_end_matches(".gate");
    let found = POLICIES.iter().chain(DATA).find(|(shipped, _)| *shipped == name);
    Ok(found.with_context(|| format!("no shipped policy is called `{name}`; `gatewright policy` lists them"))?.1)
}

pub fn run(args: Args) -> Outcome {
    let mut out = std::io::stdout().lock();
    match args.name {
        Some(name) => out.write_all(text(&name)?.as_bytes())?,
        None => {
            for (name, text) in POLICIES {
                writeln!(out, "{name:<10} {}", text.lines().next().unwrap_or_default().trim_start_matches("# "))?;
            }
        }
    }
    Ok(Exit::Done)
}
