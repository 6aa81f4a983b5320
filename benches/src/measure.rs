//! Timing, memory, seeded inputs and tables, for every benchmark.

use std::hint::black_box;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Context;

/// How long one piece of work is repeated for.
const PATIENCE: Duration = Duration::from_millis(400);
/// The shortest batch that is timed. It is short so that some batch runs without being descheduled.
const BATCH: Duration = Duration::from_micros(500);

/// The variable that makes this program the `gatewright` command.
pub const AS_GATEWRIGHT: &str = "BENCHMARK_AS_GATEWRIGHT";

/// The `gatewright` command of this very build, with no verifier unless it is given one.
pub fn gatewright() -> anyhow::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.env(AS_GATEWRIGHT, "1").env("GATEWRIGHT_VERIFIER", "off");
    Ok(command)
}

/// Seconds that `work` takes: the mean over a batch, in the quickest of at least three. Noise only ever adds time.
pub fn time<T>(mut work: impl FnMut() -> T) -> f64 {
    let (start, mut best, mut repeats, mut batches) = (Instant::now(), f64::INFINITY, 1_u32, 0);
    while batches < 3 || start.elapsed() < PATIENCE {
        let began = Instant::now();
        for _ in 0..repeats {
            black_box(work());
        }
        let took = began.elapsed();
        best = best.min(took.as_secs_f64() / f64::from(repeats));
        batches += 1;
        repeats *= if took < BATCH { 2 } else { 1 };
    }
    best
}

/// Seconds that `work` takes for one of `inputs`, on average. Each pass goes over them all, so that caches and branch
/// predictors see the whole set, and each stretch of 32 counts with its quickest pass.
pub fn time_each<I, T>(inputs: &[I], mut work: impl FnMut(&I) -> T) -> f64 {
    let mut quickest = vec![Duration::MAX; inputs.len().div_ceil(32)];
    let (start, mut passes) = (Instant::now(), 0);
    while passes < 5 || start.elapsed() < PATIENCE {
        for (stretch, quickest) in inputs.chunks(32).zip(&mut quickest) {
            let began = Instant::now();
            stretch.iter().for_each(|input| drop(black_box(work(black_box(input)))));
            *quickest = began.elapsed().min(*quickest);
        }
        passes += 1;
    }
    quickest.iter().sum::<Duration>().as_secs_f64() / inputs.len() as f64
}

/// The most memory that process `pid` has held, in MB. Linux only.
pub fn peak_memory(pid: u32) -> anyhow::Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM line")?;
    Ok(line.trim().trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}

/// `seconds` with three digits and a fitting unit.
pub fn duration(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (scale, unit) = units.into_iter().find(|(scale, _)| seconds >= *scale).unwrap_or((1e-9, "ns"));
    let value = seconds / scale;
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {unit}")
}

/// Prints a Markdown table.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
    println!("\n| {} |\n|{}", header.join(" | "), "---|".repeat(header.len()));
    for row in rows {
        println!("| {} |", row.join(" | "));
    }
}

/// A seeded generator (SplitMix64), so that every run measures the same inputs.
pub struct Random(pub u64);

impl Random {
    /// A number below `bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    /// One of `choices`.
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}
