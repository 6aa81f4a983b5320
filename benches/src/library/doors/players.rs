//! Each door, as its users call it. A player finds `policy.gate` and `steps.json` in its folder.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use gatewright::internals::door::GateClient;
use gatewright::internals::door::http::Client;
use gatewright::internals::verify::Checks;
use gatewright::internals::verify::{DEFAULT_THRESHOLD, Embedded, Loading, Verifier};
use gatewright::{Event, Gate, Principal, Program, Request, Settings, Verdict};
use serde_json::{Value, json};

use super::work::{REQUEST, Step, transcript};
use crate::measure::{ROLE, Watched, gatewright, peak_memory};
use crate::server::Server;

/// What to play, and where.
pub struct Stage<'a> {
    pub folder: &'a Path,
    pub steps: &'a [Step],
    /// `off` or `embedded`.
    pub verifier: &'a str,
}

/// For each step, its seconds from the call to the recorded result and whether it ran; and the gate's peak memory.
pub type Played = (Vec<(f64, bool)>, f64);

/// A Rust program with a gate of its own, on disk.
pub fn library(stage: &Stage) -> Result<Played> {
    let mut player = Command::new(std::env::current_exe()?);
    let (printed, memory) = Watched::run(player.env(ROLE, "library").arg(stage.verifier).current_dir(stage.folder))?;
    Ok((serde_json::from_slice(&printed)?, memory))
}

/// That program.
pub fn play_library() -> Result<()> {
    let (program, mut settings) =
        (std::fs::read_to_string("policy.gate")?.parse::<Program>()?, Settings::in_folder("state"));
    if std::env::args().any(|argument| argument == "embedded") {
        let models = std::env::home_dir().context("no home")?.join(".cache/gatewright/models");
        let verifier = Verifier::new(Embedded::new(&models, Loading::WAIT), DEFAULT_THRESHOLD);
        settings.checks = Checks { verifier: Some(Arc::new(verifier)), ..Checks::default() };
    }
    let runtime = runtime()?;
    let link = GateClient::from(runtime.block_on(Gate::open(program, settings))?);
    Ok(serde_json::to_writer(std::io::stdout(), &runtime.block_on(play(&link, &read_steps()?))?)?)
}

/// `replay`, which records nothing. One process takes the whole day, so each step is given an equal share.
pub fn command_line(stage: &Stage) -> Result<Played> {
    std::fs::write(stage.folder.join("day.jsonl"), transcript("day", stage.steps))?;
    let started = Instant::now();
    let (printed, memory) = Watched::run(
        stage.gatewright(&["replay", "policy.gate", "day.jsonl", "--json"])?.stderr(std::process::Stdio::null()),
    )?;
    let share = started.elapsed().as_secs_f64() / stage.steps.len() as f64;
    let lines = serde_json::Deserializer::from_slice(&printed).into_iter::<Value>();
    Ok((lines.map(|line| Ok((share, line?["verdict"] == "allow"))).collect::<Result<_>>()?, memory))
}

/// `serve`, asked by a Rust program.
pub fn http(stage: &Stage) -> Result<Played> {
    let (server, runtime) = (stage.server()?, runtime()?);
    let token = std::fs::read_to_string(stage.folder.join("state/host.token"))?;
    let link = GateClient::Remote(Client::new(server.url().parse()?, &token)?);
    Ok((runtime.block_on(play(&link, stage.steps))?, peak_memory(server.id())?))
}

/// `serve`, asked through the Python client, which also verifies and redeems each permit.
pub fn python(stage: &Stage) -> Result<Played> {
    let server = stage.server()?;
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/player.py");
    let output = Command::new("python3").args([script, &server.url(), REQUEST]).current_dir(stage.folder).output()?;
    ensure!(
        output.status.success(),
        "it needs `pip install ./clients/python`: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok((serde_json::from_slice(&output.stdout)?, peak_memory(server.id())?))
}

/// The proxy on stdio, before a server that answers at once.
pub fn mcp(stage: &Stage) -> Result<Played> {
    let mut proxy = stage.gatewright(&["mcp", "policy.gate", "--state", "state", "--wait", "0s"])?;
    proxy
        .args(["--", "env", &format!("{ROLE}=tools")])
        .arg(std::env::current_exe()?)
        .stderr(std::process::Stdio::null());
    let mut client = crate::library::mcp::Client::start(&mut proxy)?;
    let call = |(id, step): (usize, &Step)| client.call(id, &step.tool, &step.args);
    let played = stage.steps.iter().enumerate().map(call).collect::<Result<_>>()?;
    Ok((played, client.stop()?))
}

/// That server.
pub fn play_tools() -> Result<()> {
    let steps = read_steps()?;
    crate::library::mcp::serve(|call| Some(steps.get(call["id"].as_u64()? as usize)?.result.clone()))
}

/// A hook process before each call and one after it. The memory is the resident process's.
pub fn hook(stage: &Stage) -> Result<Played> {
    let watched = Watched::new()?;
    let send = |mut event: Value| {
        (event["session_id"], event["cwd"]) = (json!("day"), json!(stage.folder));
        event["transcript_path"] = json!(stage.folder.join(crate::library::hook::TRANSCRIPT));
        let mut hook = stage.gatewright(&["hook", "claude-code", "policy.gate", "--state", "state", "--idle", "2s"])?;
        crate::library::hook::send(watched.watch(&mut hook), &event)
    };
    crate::library::hook::write_transcript(stage.folder, REQUEST)?;
    send(json!({"hook_event_name": "UserPromptSubmit", "prompt": REQUEST}))?;
    let call = |(id, step): (usize, &Step)| {
        let event = |name| json!({"hook_event_name": name, "tool_name": step.tool, "tool_input": step.args, "tool_use_id": id.to_string()});
        let (before, said) = send(event("PreToolUse"))?;
        let mut result = event("PostToolUse");
        result["tool_response"] = json!(step.result);
        Ok(if said.is_empty() { (before + send(result)?.0, true) } else { (before, false) })
    };
    let played = stage.steps.iter().enumerate().map(call).collect::<Result<_>>()?;
    // The resident process reports its memory when it ends.
    std::thread::sleep(Duration::from_secs(5));
    Ok((played, watched.peak()?))
}

impl Stage<'_> {
    fn gatewright(&self, args: &[&str]) -> Result<Command> {
        let mut command = gatewright()?;
        command.args(args).args(["--verifier", self.verifier]).current_dir(self.folder);
        Ok(command)
    }

    fn server(&self) -> Result<Server> {
        Server::start(self.gatewright(&["serve", "policy.gate", "--state", "state"])?.arg("--listen"), self.folder)
    }
}

async fn play(link: &GateClient, steps: &[Step]) -> Result<Vec<(f64, bool)>> {
    let ann = Principal::new("ann");
    let id = link.open_conversation(ann.clone().into()).await?;
    link.report(&id, Event::user(REQUEST)).await?;
    let mut played = Vec::new();
    for (number, step) in steps.iter().enumerate() {
        let (call_id, conversation) = (Some(number.to_string().into()), Some(id.clone()));
        let request = Request { conversation, call_id, ..Request::new(ann.clone(), &step.tool, step.args.clone()) };
        let result = json!({"type": "result", "tool": step.tool, "call_id": request.call_id, "content": step.result});
        let (result, started) = (serde_json::from_value(result)?, Instant::now());
        let runs = link.authorize(request).await?.assessment.verdict == Verdict::Allow;
        if runs {
            link.report(&id, result).await?;
        }
        played.push((started.elapsed().as_secs_f64(), runs));
    }
    Ok(played)
}

fn read_steps() -> Result<Vec<Step>> {
    Ok(serde_json::from_slice(&std::fs::read("steps.json")?)?)
}

fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}
