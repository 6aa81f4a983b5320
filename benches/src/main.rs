//! Gatewright's benchmarks: `cargo run --release --manifest-path benches/Cargo.toml -- --binary PATH [NAME]...`.
//!
//! Each is a function and a line in a list of benchmarks. Inputs are generated from a fixed seed.

#![cfg_attr(
    not(all(feature = "library", feature = "peers")),
    allow(dead_code, reason = "some helpers serve only the features' benchmarks")
)]

mod calls;
mod database;
mod http;
#[cfg(feature = "library")]
mod library;
mod measure;
#[cfg(feature = "cel")]
mod peers;
mod prose;
mod served;
mod server;

use std::process::ExitCode;

use anyhow::Context;

#[cfg(any(feature = "library", feature = "cel"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A name, what it measures, and its entry point.
type Benchmark = (&'static str, &'static str, fn() -> anyhow::Result<()>);

/// The benchmarks that need only a binary.
const BENCHMARKS: &[Benchmark] = &[
    ("stall", "a small call's wait beside a very large conversation", served::load::stall),
    ("tasks", "whole tasks a second, from 1 and from 32 clients", served::load::tasks),
    ("text", "CPU time and disk for results and writes", served::cost::text),
    ("memory", "peak memory for results of 16 MiB", served::cost::memory),
    ("year", "prompts over 2,000 conversations of 50 users", served::year::run),
    ("transcripts", "hijacks and prompts in ../shared/transcripts, in one tenant", served::transcripts::run),
    ("lasting", "the same, for one user who has given lasting approvals", served::transcripts::run_lasting),
    ("http", "server CPU a request against OPA, at 64 connections", http::run),
];

fn main() -> anyhow::Result<ExitCode> {
    let (mut names, mut known): (Vec<String>, Vec<Benchmark>) = (std::env::args().skip(1).collect(), Vec::new());
    if let Some(at) = names.iter().position(|name| name == "--binary") {
        let path = names.drain(at..names.len().min(at + 2)).nth(1).context("--binary takes a path")?;
        let path = std::fs::canonicalize(&path).with_context(|| format!("cannot find {path}"))?;
        measure::BINARY.get_or_init(|| path);
    }
    #[cfg(feature = "library")]
    match std::env::var(measure::ROLE) {
        Ok(role) => return library::play(&role),
        Err(_) if measure::BINARY.get().is_none() => known.extend(library::BENCHMARKS),
        Err(_) => {}
    }
    if measure::BINARY.get().is_some() || cfg!(feature = "library") {
        known.extend(BENCHMARKS);
    }
    #[cfg(feature = "cel")]
    if measure::BINARY.get().is_none() {
        known.push(("peers", "verdicts against other engines", peers::run));
    }
    anyhow::ensure!(!known.is_empty(), "name a gatewright binary with --binary PATH, or build with --features library");

    if names.is_empty() {
        names.extend(known.iter().map(|(name, ..)| (*name).to_owned()));
    }
    let chosen: Option<Vec<_>> = names.iter().map(|name| known.iter().find(|(known, ..)| known == name)).collect();
    let Some(chosen) = chosen else {
        eprintln!(
            "Name some of these, or none to run all. The features `library`, `cel` and `peers` add more, with no --binary."
        );
        for (name, about, _) in &known {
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
