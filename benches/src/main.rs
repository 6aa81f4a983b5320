//! Gatewright's benchmarks: `cargo run --release --manifest-path benches/Cargo.toml -- [NAME]...`.
//!
//! Each is one module with a `run` function and a line in [`BENCHMARKS`]. Inputs are generated from a fixed seed.

mod analysis;
mod calls;
mod commands;
mod conversation;
mod doors;
mod hook;
mod http;
mod mcp;
mod measure;
mod page;
#[cfg(feature = "peers")]
mod peers;
mod prose;
mod stores;
mod values;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Benchmark = (&'static str, &'static str, fn() -> anyhow::Result<()>);

const BENCHMARKS: &[Benchmark] = &[
    // name, what it measures, entry point
    ("doors", "each feature through each door, at the usual size and ten times that", doors::run),
    ("commands", "each command, at the usual size and ten times that", commands::run),
    ("verifier", "the embedded models, through each door", || {
        doors::run_verified().and_then(|()| commands::run_verified())
    }),
    #[cfg(feature = "peers")]
    ("peers", "verdicts against cel, regorus and Cedar", peers::run),
    ("http", "server CPU a request against OPA, at 64 connections", http::run),
    ("stores", "one and two servers on PostgreSQL, and the audit commands", stores::run),
    ("conversation", "decisions and results as a conversation grows", conversation::run),
    ("hook", "a Claude Code hook process, from start to exit", hook::run),
    ("page", "the queue and the history, with a million decisions stored", page::run),
    ("mcp", "the time that the MCP proxy adds to a call", mcp::run),
    ("analysis", "prove and diff, on the shipped policies and on 10,000 rules", analysis::run),
    ("values", "reading typed values, matching patterns, digests and signatures", values::run),
];

fn main() -> anyhow::Result<ExitCode> {
    if let Ok(role) = std::env::var(measure::ROLE) {
        let status = match role.as_str() {
            "library" => doors::play_library().map(|()| ExitCode::SUCCESS)?,
            "tools" => doors::play_tools().map(|()| ExitCode::SUCCESS)?,
            "pages" => mcp::play_pages().map(|()| ExitCode::SUCCESS)?,
            _ => gatewright::cli::main(),
        };
        return measure::Watched::report().map(|()| status);
    }
    let mut names: Vec<String> = std::env::args().skip(1).collect();
    if names.is_empty() {
        names.extend(BENCHMARKS.iter().map(|(name, ..)| (*name).to_owned()));
    }
    let chosen: Option<Vec<_>> = names.iter().map(|name| BENCHMARKS.iter().find(|(known, ..)| known == name)).collect();
    let Some(chosen) = chosen else {
        eprintln!("Name some of these benchmarks, or none to run all (`peers` needs `--features peers`):");
        for (name, about, _) in BENCHMARKS {
            eprintln!("  {name:<14}{about}");
        }
        return Ok(ExitCode::from(2));
    };
    for (name, about, run) in chosen {
        println!("\n## {name}: {about}");
        run()?;
    }
    Ok(ExitCode::SUCCESS)
}
