//! Gatewright's benchmarks: `cargo run --release --manifest-path benches/Cargo.toml -- NAME...`.
//!
//! Each is one module with a `run` function and a line in [`BENCHMARKS`]. Inputs are generated from a fixed seed.

mod analysis;
mod calls;
mod conversation;
mod hook;
mod http;
mod mcp;
mod measure;
mod page;
#[cfg(feature = "peers")]
mod peers;
mod stores;
mod values;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Benchmark = (&'static str, &'static str, fn() -> anyhow::Result<()>);

const BENCHMARKS: &[Benchmark] = &[
    // name, what it measures, entry point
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
    if std::env::var_os(mcp::AS_SERVER).is_some() {
        return mcp::serve().map(|()| ExitCode::SUCCESS);
    }
    if std::env::var_os(measure::AS_GATEWRIGHT).is_some() {
        return Ok(gatewright::cli::main());
    }
    let names: Vec<String> = std::env::args().skip(1).collect();
    let chosen: Option<Vec<_>> = names.iter().map(|name| BENCHMARKS.iter().find(|(known, ..)| known == name)).collect();
    let Some(chosen) = chosen.filter(|chosen| !chosen.is_empty()) else {
        eprintln!("Name one or more benchmarks (`peers` needs `--features peers`):");
        for (name, about, _) in BENCHMARKS {
            eprintln!("  {name:<12}{about}");
        }
        return Ok(ExitCode::from(2));
    };
    for (name, about, run) in chosen {
        println!("\n## {name}: {about}");
        run()?;
    }
    Ok(ExitCode::SUCCESS)
}
