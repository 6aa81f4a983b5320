//! The same day's work through every door, at the usual size and ten times that.

mod players;
pub mod work;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use gatewright::Verdict;

use self::players::{Played, Stage};
pub use self::players::{play_library, play_tools};
use self::work::{CHECKED, FEATURES};
use crate::measure::{SCALES, duration, median, megabytes, table};

const ROUNDS: usize = 40;
const CHECKED_ROUNDS: usize = 7;

type Player = fn(&Stage) -> Result<Played>;

const DOORS: [(&str, Player); 6] = [
    ("library", players::library),
    ("HTTP", players::http),
    ("Python", players::python),
    ("MCP", players::mcp),
    ("hook", players::hook),
    ("`replay`", players::command_line),
];

pub fn run() -> Result<()> {
    each_door(&FEATURES, "off", ROUNDS)
}

pub fn run_verified() -> Result<()> {
    each_door(&FEATURES[CHECKED..=CHECKED], "embedded", CHECKED_ROUNDS)
}

/// Plays the day through the library, and leaves its policy and record in `folder`.
pub fn record(folder: &Path, rounds: usize) -> Result<()> {
    play(players::library, folder, "off", rounds, 1).map(drop)
}

fn each_door(shown: &[&str], verifier: &str, rounds: usize) -> Result<()> {
    let mut rows = Vec::new();
    for ((door, player), scale) in DOORS.into_iter().flat_map(|door| SCALES.map(|scale| (door, scale))) {
        let (times, memory) = play(player, tempfile::tempdir()?.path(), verifier, rounds, scale)
            .with_context(|| format!("{door} at {scale}×"))?;
        let rounds = times.chunks(FEATURES.len());
        let feature = |(at, _): (usize, _)| match times.iter().all(|time| *time == times[0]) {
            true => String::new(),
            false => duration(median(rounds.clone().map(|round| round[at]).collect())),
        };
        let features = FEATURES.iter().enumerate().filter(|(_, name)| shown.contains(name)).map(feature);
        let totals = [duration(median(rounds.clone().map(|round| round.iter().sum()).collect())), megabytes(memory)];
        rows.push([door.to_owned(), format!("{scale}×")].into_iter().chain(features).chain(totals).collect());
    }
    table(&[&["door", "size"], shown, &["a round", "peak memory"]].concat(), rows);
    Ok(())
}

/// The seconds that each step of the rounds took, and the peak memory. Exactly the right calls must have run.
fn play(player: Player, folder: &Path, verifier: &str, rounds: usize, scale: usize) -> Result<(Vec<f64>, f64)> {
    let steps = work::steps(8, rounds, scale);
    std::fs::write(folder.join("policy.gate"), work::policy(scale))?;
    std::fs::write(folder.join("steps.json"), serde_json::to_vec(&steps)?)?;
    let (played, memory) = player(&Stage { folder, steps: &steps, verifier })?;
    ensure!(played.len() == steps.len(), "{} of {} steps were played", played.len(), steps.len());
    for (number, (step, (_, ran))) in steps.iter().zip(&played).enumerate() {
        ensure!(*ran == (step.verdict == Verdict::Allow), "step {number}, {}, should get {}", step.tool, step.verdict);
    }
    Ok((played[1..].iter().map(|(seconds, _)| *seconds).collect(), memory))
}
