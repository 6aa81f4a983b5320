//! Timing, memory, seeded inputs and tables, for every benchmark.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use tempfile::TempDir;

/// How long one piece of work is repeated for.
const MIN_TIME: Duration = Duration::from_millis(400);
/// The shortest batch that is timed. It is short so that some batch runs without being descheduled.
const BATCH: Duration = Duration::from_micros(500);

/// The usual size, and ten times that.
pub const SCALES: [usize; 2] = [1, 10];

/// The variable that makes this program another: `gatewright`, or a part of a benchmark.
pub const ROLE: &str = "BENCHMARK_ROLE";
/// The variable that names a folder in which such a program leaves its peak memory.
const PEAKS: &str = "BENCHMARK_PEAKS";

/// The binary to measure, if it is not this very build.
pub static BINARY: OnceLock<PathBuf> = OnceLock::new();

/// The `gatewright` command, with no verifier unless it is given one.
pub fn gatewright() -> anyhow::Result<Command> {
    let mut command = Command::new(BINARY.get().cloned().map_or_else(std::env::current_exe, Ok)?);
    command.env(ROLE, "gatewright").env("GATEWRIGHT_VERIFIER", "off");
    Ok(command)
}

/// The standard output of a command that must succeed.
pub fn output(command: &mut Command) -> anyhow::Result<String> {
    let output = command.output().with_context(|| format!("cannot start {:?}", command.get_program()))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Collects the peak memory of processes that end too soon to be asked.
pub struct Watched(TempDir);

impl Watched {
    pub fn new() -> anyhow::Result<Watched> {
        Ok(Watched(tempfile::tempdir_in("/dev/shm")?))
    }

    /// Runs `command`, which must succeed, and gives its output and its peak memory.
    pub fn run(command: &mut Command) -> anyhow::Result<(Vec<u8>, f64)> {
        let watched = Watched::new()?;
        Ok((output(watched.watch(command))?.into(), watched.peak()?))
    }

    pub fn watch<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command.env(PEAKS, self.0.path())
    }

    /// The most that any of the processes held, in MB.
    pub fn peak(&self) -> anyhow::Result<f64> {
        let mut files = std::fs::read_dir(self.0.path())?;
        files.try_fold(0.0, |most, file| Ok(std::fs::read_to_string(file?.path())?.parse::<f64>()?.max(most)))
    }

    /// The last act of a process that may be watched.
    pub fn report() -> anyhow::Result<()> {
        let (Some(folder), id) = (std::env::var_os(PEAKS), std::process::id()) else { return Ok(()) };
        Ok(std::fs::write(Path::new(&folder).join(id.to_string()), peak_memory(id)?.to_string())?)
    }
}

/// Seconds that `work` takes: the mean over a batch, in the quickest of at least three. Noise only ever adds time.
pub fn time<T>(mut work: impl FnMut() -> T) -> f64 {
    let (start, mut best, mut repeats, mut batches) = (Instant::now(), f64::INFINITY, 1_u32, 0);
    while batches < 3 || start.elapsed() < MIN_TIME {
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
    while passes < 5 || start.elapsed() < MIN_TIME {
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

pub fn megabytes(size: f64) -> String {
    format!("{size:.0} MB")
}

pub fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// Prints a Markdown table.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
    println!("\n| {} |\n|{}", header.join(" | "), "---|".repeat(header.len()));
    for row in rows {
        println!("| {} |", row.join(" | "));
    }
}

/// A seeded generator, so that every run measures the same inputs.
pub struct Random(fastrand::Rng);

impl Random {
    pub fn new(seed: u64) -> Random {
        Random(fastrand::Rng::with_seed(seed))
    }

    /// A number below `bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        self.0.usize(..bound)
    }

    /// A number from 0 up to 1.
    pub fn fraction(&mut self) -> f64 {
        self.0.f64()
    }

    /// One of `choices`.
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}
