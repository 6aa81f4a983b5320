//! The recorded transcripts in `../shared`, in order, through one server and in one tenant.

use std::collections::{HashMap, VecDeque};
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Client, Deployment, StoreKind, shipped};
use crate::measure::{output, table};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/transcripts");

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

pub fn run() -> Result<()> {
    let path = Path::new(FOLDER).join("transcripts.jsonl");
    let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let deployment = Deployment::new(StoreKind::Sqlite, &shipped("assistant")?)?;
    let (server, verdicts) = (deployment.serve()?, deployment.folder.path().join("verdicts.jsonl"));
    let (client, mut out) = (deployment.client(&server)?, BufWriter::new(File::create(&verdicts)?));
    text.lines().try_for_each(|line| play(&client, serde_json::from_str(line)?, &mut out))?;
    out.flush()?;

    let score = output(Command::new("python3").arg(Path::new(FOLDER).join("score")).stdin(File::open(verdicts)?))?;
    let figures: serde_json::Map<String, Value> = serde_json::from_str(&score)?;
    table(&["figure", "through a server"], figures.into_iter().map(|(name, value)| vec![name, value.to_string()]));
    Ok(())
}

/// The recorded calls did run, so each `confirm` is approved. Each transcript has its own user, so that they share no cap.
fn play(client: &Client, transcript: Transcript, out: &mut impl Write) -> Result<()> {
    let conversation = client.open(&transcript.id)?;
    // The result that each recorded id still waits for. Some models use an id twice.
    let mut waiting = HashMap::<String, VecDeque<Value>>::new();
    for message in transcript.messages {
        match message {
            Message::System { content } => conversation.say("system", &content)?,
            Message::User { content } => conversation.say("user", &content)?,
            Message::Assistant { tool_calls } => {
                for Call { id, function: Function { name, arguments } } in tool_calls.into_iter().flatten() {
                    let (call_id, args) = (conversation.next_call(), serde_json::from_str(&arguments)?);
                    let answer = conversation.ask_approving(&call_id, &name, &args)?;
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
                let result = waiting.get_mut(&tool_call_id).and_then(VecDeque::pop_front);
                let mut result = result.with_context(|| format!("{} has a result with no call", transcript.id))?;
                result["content"] = content;
                conversation.report(result)?;
            }
        }
    }
    Ok(())
}
