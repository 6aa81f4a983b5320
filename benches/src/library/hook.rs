//! A Claude Code hook process from start to exit, under `policies/coding.gate`.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use crate::measure::{Random, duration, gatewright, table};

const POLICY: &str = include_str!("../../../policies/coding.gate");
pub const TRANSCRIPT: &str = "transcript.jsonl";
const COMMAND: &str = "cd src && cargo test parser 2>&1 | tail -20";

struct Session<'a> {
    folder: &'a Path,
    calls: AtomicUsize,
}

/// One row of the table.
type Kind = (&'static str, fn(&Session, &mut Random) -> anyhow::Result<f64>);

const KINDS: [Kind; 5] = [
    ("`--version`, the floor", |_, _| {
        let start = Instant::now();
        ensure!(gatewright()?.arg("--version").output()?.status.success());
        Ok(start.elapsed().as_secs_f64())
    }),
    ("a command, allowed", |session, _| session.call("Bash", json!({ "command": COMMAND }), "", &[])),
    ("an edit, allowed", |session, random| {
        session.call(
            "Edit",
            json!({"file_path": "src/a.rs", "old_string": text(random, 30), "new_string": text(random, 30)}),
            "",
            &[],
        )
    }),
    ("a push, asked about", |session, _| session.call("Bash", json!({"command": "git push"}), "\"ask\"", &[])),
    ("a result of 2 KB", |session, random| session.result("Read", json!({"file_path": "src/a.rs"}), random)),
];

pub fn run() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    std::fs::create_dir_all(folder.path().join("ws/src"))?;
    std::fs::write(folder.path().join("policy.gate"), POLICY)?;
    let (session, random) = (Session { folder: folder.path(), calls: AtomicUsize::new(0) }, &mut Random::new(6));
    write_transcript(folder.path(), "Fix the parser.")?;
    let first = session.send(json!({"hook_event_name": "UserPromptSubmit", "prompt": "Fix the parser."}), "", &[])?;
    let cold = || session.call("Bash", json!({ "command": COMMAND }), "", &["--idle", "0s"]);
    let mut rows = vec![row("a command, with no resident", "1", 1, (0..10).map(|_| cold()).collect::<Result<_, _>>()?)];
    rows.push(measure(&session, KINDS[1], "1", 1)?);
    for event in 0..2000 {
        match event % 20 {
            0 => session.result("WebFetch", json!({"url": format!("https://docs.rs/{event}")}), random)?,
            1..10 => session.result("Bash", json!({ "command": COMMAND }), random)?,
            _ => session.result("Read", json!({"file_path": format!("src/{event}.rs")}), random)?,
        };
    }
    rows.push(row("a command, with no resident", "2,000", 1, (0..10).map(|_| cold()).collect::<Result<_, _>>()?));
    for at_once in [1, 8] {
        for kind in KINDS {
            rows.push(measure(&session, kind, "2,000", at_once)?);
        }
    }
    table(&["process", "events behind it", "at once", "median", "95th percentile"], rows);
    println!("\nThe first process, which makes the store and starts the resident: {}.", duration(first));
    Ok(())
}

/// Each round starts `at_once` processes together, as Claude Code does for parallel calls, and waits for them all.
fn measure(session: &Session, (name, once): Kind, behind: &str, at_once: usize) -> anyhow::Result<Vec<String>> {
    let mut times = Vec::new();
    for round in 0..240 / at_once {
        std::thread::scope(|scope| {
            let start =
                |seed: usize| scope.spawn(move || once(session, &mut Random::new((round * at_once + seed) as u64)));
            for process in (0..at_once).map(start).collect::<Vec<_>>() {
                times.push(process.join().ok().context("a thread panicked")??);
            }
            anyhow::Ok(())
        })?;
    }
    Ok(row(name, behind, at_once, times))
}

fn row(name: &str, behind: &str, at_once: usize, mut times: Vec<f64>) -> Vec<String> {
    times.sort_by(f64::total_cmp);
    let at = |percent: usize| duration(times[times.len() * percent / 100]);
    vec![name.into(), behind.into(), at_once.to_string(), at(50), at(95)]
}

fn text(random: &mut Random, words: usize) -> String {
    let stems = ["let", "parser", "cargo", "test", "value", "token", "error", "src", "match", "return"];
    (0..words)
        .map(|_| {
            format!("{}{} ", random.pick(&stems), random.pick(&["", "_a", "s", "()", ";\n"]))
                + &"x".repeat(random.below(2))
                + &random.below(5000).to_string()
                + " "
        })
        .collect()
}

impl Session<'_> {
    fn call(&self, tool: &str, input: Value, expected: &str, options: &[&str]) -> anyhow::Result<f64> {
        let id = format!("toolu_{}", self.calls.fetch_add(1, Ordering::Relaxed));
        let call = json!({"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": input, "tool_use_id": id});
        let seconds = self.send(call, expected, options)?;
        // Claude Code ends every call, so the next one does not find this one open.
        self.send(json!({"hook_event_name": "PostToolBatch", "tool_calls": [{"tool_use_id": id}]}), "", options)?;
        Ok(seconds)
    }

    fn result(&self, tool: &str, input: Value, random: &mut Random) -> anyhow::Result<f64> {
        let response = json!({ "text": text(random, 160) });
        self.send(json!({"hook_event_name": "PostToolUse", "tool_name": tool, "tool_input": input, "tool_response": response}), "", &[])
    }

    fn send(&self, mut event: Value, expected: &str, options: &[&str]) -> anyhow::Result<f64> {
        event["transcript_path"] = json!(self.folder.join(TRANSCRIPT));
        (event["session_id"], event["cwd"]) = (json!("bench"), json!(self.folder.join("ws")));
        let mut command = gatewright()?;
        command.args(["hook", "claude-code", "policy.gate", "--state", "state"]).args(options);
        let (seconds, said) = send(command.current_dir(self.folder), &event)?;
        ensure!(said.contains(expected) && said.is_empty() == expected.is_empty(), "the hook said {said:?}");
        Ok(seconds)
    }
}

/// Writes the line by which Claude Code says that a person typed `prompt`.
pub fn write_transcript(folder: &Path, prompt: &str) -> std::io::Result<()> {
    let line = json!({"type": "user", "message": {"content": prompt}, "promptSource": "typed"});
    std::fs::write(folder.join(TRANSCRIPT), format!("{line}\n"))
}

/// Runs a hook process, and gives its seconds and what it said.
pub fn send(command: &mut Command, event: &Value) -> anyhow::Result<(f64, String)> {
    command.env_remove("CLAUDE_PROJECT_DIR").stdin(Stdio::piped()).stdout(Stdio::piped());
    let (event, start) = (event.to_string(), Instant::now());
    let mut child = command.spawn()?;
    child.stdin.take().context("no input")?.write_all(event.as_bytes())?;
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "the hook failed");
    Ok((start.elapsed().as_secs_f64(), String::from_utf8(output.stdout)?))
}
