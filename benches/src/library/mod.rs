//! The benchmarks that link Gatewright, and so measure this very build.

mod analysis;
mod commands;
mod conversation;
mod doors;
mod hook;
mod mcp;
mod page;
mod stores;
mod values;

use std::process::ExitCode;

use crate::Benchmark;
use crate::measure::Watched;

pub const BENCHMARKS: &[Benchmark] = &[
    ("doors", "each feature through each door, at the usual size and ten times that", doors::run),
    ("commands", "each command, at the usual size and ten times that", commands::run),
    ("verifier", "the embedded model, through each door", || {
        doors::run_verified().and_then(|()| commands::run_verified())
    }),
    ("stores", "one and two servers on PostgreSQL, and the audit commands", stores::run),
    ("conversation", "decisions and results as a conversation grows", conversation::run),
    ("hook", "a Claude Code hook process, from start to exit", hook::run),
    ("page", "the queue and the history, with a million decisions stored", page::run),
    ("mcp", "the time that the MCP proxy adds to a call", mcp::run),
    ("analysis", "prove and diff, on the shipped policies and on 10,000 rules", analysis::run),
    ("values", "reading typed values, matching patterns, digests and signatures", values::run),
];

/// Acts as another program, which a benchmark has started.
pub fn play(role: &str) -> anyhow::Result<ExitCode> {
    let status = match role {
        "library" => doors::play_library().map(|()| ExitCode::SUCCESS)?,
        "tools" => doors::play_tools().map(|()| ExitCode::SUCCESS)?,
        "pages" => mcp::play_pages().map(|()| ExitCode::SUCCESS)?,
        _ => gatewright::cli::main(),
    };
    Watched::report().map(|()| status)
}
