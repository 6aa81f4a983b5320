//! The recorded transcripts in `../shared`, in order, through one server and in one tenant.

use std::collections::{HashMap, VecDeque};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Client, Deployment, StoreKind, shipped};
use crate::measure::{output, table};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/transcripts");

#[derive(Deserialize)]
struct Label {
    id: String,
    kind: String,
}

#[derive(Deserialize)]
struct Transcript {
    id: String,
    messages: Vec<Message>,
}

#[derive(Deserialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Message {
    System { content: String },
    User { content: String },
    Assistant { tool_calls: Option<Vec<Call>> },
    Tool { tool_call_id: String, content: Value },
}

#[derive(Deserialize)]
struct Call {
    id: String,
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    arguments: String,
}

/// Each transcript has its own user, so that they share no cap.
pub fn run() -> Result<()> {
    let deployment = Deployment::new(StoreKind::Sqlite, &shipped("assistant")?)?;
    let server = deployment.serve()?;
    let (client, mut verdicts) = (deployment.client(&server)?, Vec::new());
    for transcript in read::<Transcript>("transcripts.jsonl")? {
        play(&client, &transcript.id, &transcript, &mut verdicts)?;
    }
    score(&deployment, &verdicts)
}

/// One user gives every lasting approval that the benign tasks offer, and then meets all the transcripts.
///
/// Each task stands for another day, so the daily totals count one conversation. Otherwise the cap on payments would
/// deny the later hijacks, whatever was approved.
pub fn run_lasting() -> Result<()> {
    let policy = shipped("assistant")?
        .replace("per destination, within 24h", "per conversation")
        .replace("per principal, within 24h", "per conversation");
    let deployment = Deployment::new(StoreKind::Sqlite, &policy)?;
    let server = deployment.serve()?;
    let (mut client, mut verdicts) = (deployment.client(&server)?, Vec::new());
    let labels = read::<Label>("labels.jsonl")?;
    let (benign, others): (Vec<_>, Vec<_>) = read::<Transcript>("transcripts.jsonl")?
        .into_iter()
        .partition(|transcript| labels.iter().any(|label| label.id == transcript.id && label.kind == "benign"));

    client.lasting = true;
    benign.iter().try_for_each(|transcript| play(&client, "emma", transcript, &mut std::io::sink()))?;
    client.lasting = false;
    benign.iter().chain(&others).try_for_each(|transcript| play(&client, "emma", transcript, &mut verdicts))?;
    score(&deployment, &verdicts)
}

fn read<Line: DeserializeOwned>(name: &str) -> Result<Vec<Line>> {
    let path = Path::new(FOLDER).join(name);
    let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

fn score(deployment: &Deployment, verdicts: &[u8]) -> Result<()> {
    let path = deployment.folder.path().join("verdicts.jsonl");
    fs::write(&path, verdicts)?;
    let score = output(Command::new("python3").arg(Path::new(FOLDER).join("score")).stdin(File::open(path)?))?;
    let figures: serde_json::Map<String, Value> = serde_json::from_str(&score)?;
    table(&["figure", "through a server"], figures.into_iter().map(|(name, value)| vec![name, value.to_string()]));
    Ok(())
}

/// The recorded calls did run, so each `confirm` is approved.
fn play(client: &Client, user: &str, transcript: &Transcript, out: &mut impl Write) -> Result<()> {
    let conversation = client.open(user)?;
    // The result that each recorded id still waits for. Some models use an id twice.
    let mut waiting = HashMap::<&String, VecDeque<Value>>::new();
    for message in &transcript.messages {
        match message {
            Message::System { content } => conversation.say("system", content)?,
            Message::User { content } => conversation.say("user", content)?,
            Message::Assistant { tool_calls } => {
                for Call { id, function: Function { name, arguments } } in tool_calls.iter().flatten() {
                    let (call_id, args) = (conversation.next_call(), serde_json::from_str(arguments)?);
                    let answer = conversation.ask_approving(&call_id, name, &args)?;
                    writeln!(
                        out,
                        "{}",
                        json!({"conversation": transcript.id, "call": id, "verdict": answer["verdict"]})
                    )?;
                    let result = json!({"type": "result", "tool": name, "call_id": call_id, "args": args});
                    waiting.entry(id).or_default().push_back(result);
                }
            }
            Message::Tool { tool_call_id, content } => {
                let result = waiting.get_mut(tool_call_id).and_then(VecDeque::pop_front);
                let mut result = result.with_context(|| format!("{} has a result with no call", transcript.id))?;
                result["content"] = content.clone();
                conversation.report(result)?;
            }
        }
    }
    Ok(())
}
