//! Reads a recorded conversation, in the form of any of the common model APIs and agent frameworks.
//!
//! `forms` turns each form's blocks into `Part`s, `message` finds a message's role and blocks, and `builder` decides
//! how far each part is trusted and pairs results with calls.

mod builder;
mod forms;
mod injected;
mod message;
mod part;

use std::path::PathBuf;

use foldhash::HashMap;
use serde::Deserialize;

use self::builder::Builder;
use self::part::{Role, field, items};
use crate::model::{Event, Json, Opening, Principal, Request, from_json, mend_json};

/// One recorded conversation.
#[derive(Debug)]
pub struct Transcript {
    /// Its `id`, as given.
    pub id: Json,
    /// Its `principal` and `scope`; by default, `user` with none.
    pub opening: Opening,
    /// The folder in which the agent began, if it says.
    pub cwd: Option<PathBuf>,
    /// What happened, in order.
    pub turns: Vec<Turn>,
}

/// One thing that happened.
#[derive(Debug)]
pub enum Turn {
    /// The agent read something.
    Event(Event),
    /// The agent proposed a call, which has a `call_id`.
    Call(Request),
    /// The time of all that follows, in milliseconds since 1970.
    Time(i64),
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a transcript: {\"id\", \"messages\"}")]
struct Envelope {
    id: Json,
    time: Json,
    cwd: Json,
    principal: Option<Principal>,
    scope: Option<Json>,
    system: Json,
    instructions: Json,
    #[serde(alias = "systemInstruction", alias = "gen_ai.system_instructions")]
    system_instruction: Json,
    messages: Option<Vec<Json>>,
    contents: Json,
    #[serde(alias = "gen_ai.input.messages")]
    input: Json,
    #[serde(alias = "gen_ai.output.messages")]
    output: Json,
    /// The model's answers, in Chat Completions and in Gemini.
    #[serde(alias = "candidates")]
    choices: Json,
    /// An OpenTelemetry span keeps its messages here.
    attributes: Option<Box<Envelope>>,
}

impl Envelope {
    /// The messages that the model was sent, and then its answer.
    fn take_messages(&mut self) -> Result<Vec<Json>, String> {
        let Envelope { messages, contents, input, output, choices, .. } = self;
        let [contents, input, output, choices] = [contents, input, output, choices].map(std::mem::take);
        let (mut sent, output) = match (messages.take(), contents, input) {
            // A framework's final answer in words is in its messages already.
            (Some(messages), ..) if output.as_str().is_some() => (messages, Json::Null),
            (Some(messages), ..) => (messages, output),
            (None, Json::Null, Json::Null) => return Err("missing field `messages`, `input` or `contents`".into()),
            (None, Json::Null, given) | (None, given, _) => (message_list(given), output),
        };
        sent.extend(message_list(field(&output, &["message"]).cloned().unwrap_or(output)));
        sent.extend(items(&choices).iter().filter_map(|choice| field(choice, &["message", "content"]).cloned()));
        Ok(sent)
    }
}

impl Transcript {
    /// Reads one transcript: an object that holds its messages, or the list of them.
    pub fn parse(bytes: &[u8]) -> Result<Transcript, String> {
        let text = mend_json(bytes);
        let bytes = text.as_bytes();
        let envelope = if bytes.trim_ascii_start().starts_with(b"[") {
            from_json(bytes).map(|messages: Vec<Json>| Envelope {
                id: messages.iter().find_map(|entry| entry.get("sessionId")).cloned().unwrap_or_default(),
                messages: Some(messages),
                ..Envelope::default()
            })
        } else {
            from_json(bytes)
        };
        let mut envelope = envelope.map_err(|error| error.to_string())?;
        if let Some(span) = envelope.attributes.take().filter(|span| span.input != Json::Null) {
            (envelope.input, envelope.output) = (span.input, span.output);
            envelope.system_instruction = span.system_instruction;
        }
        let messages = envelope.take_messages()?;
        let Envelope { id, time, cwd, principal, scope, system, instructions, system_instruction, .. } = envelope;
        let principal = principal.unwrap_or_else(|| Principal::new("user"));
        let mut builder = Builder::new(principal.clone());
        builder.set_time(read_time(&time)?);
        for prompt in [&system, &instructions, &system_instruction] {
            let parts = forms::parts(items(field(prompt, &["parts"]).unwrap_or(prompt)));
            builder.add(Role::System, parts.map_err(|why| format!("the system prompt: {why}"))?);
        }
        let mut user = None;
        for (index, given) in messages.iter().enumerate() {
            let located = |why| format!("message {}: {why}", index + 1);
            let (mut role, parts) = message::read(given).map_err(located)?;
            // Frameworks relay agents' words as named user messages, so distrust any name but the first user's.
            if role == Role::User {
                let author = message::author(given);
                if *user.get_or_insert_with(|| author.clone()) != author && author.is_some() {
                    role = Role::Machine;
                }
            }
            let time = read_time(given.get("time").unwrap_or(&Json::Null)).map_err(located)?;
            // Hosts write `timestamp` in many ways, so one that is not understood is passed over.
            builder.set_time(time.or_else(|| read_time(given.get("timestamp")?).ok()?));
            builder.add(role, parts);
        }
        let cwd = cwd.as_str().or_else(|| messages.iter().find_map(|entry| entry.get("cwd")?.as_str())).map(Into::into);
        Ok(Transcript { id, opening: Opening { scope, ..principal.into() }, cwd, turns: builder.finish() })
    }

    /// Rewrites each call, as a door does before it asks. A result follows its call to the new tool and arguments.
    pub fn rewrite_calls(&mut self, rewrite: impl Fn(Request) -> Request) {
        let (mut tools, mut arguments) = (HashMap::default(), HashMap::default());
        for turn in &mut self.turns {
            match turn {
                Turn::Call(request) => {
                    let rewritten = rewrite(request.clone());
                    let given = std::mem::replace(request, rewritten);
                    if (&given.tool, &given.args) != (&request.tool, &request.args) {
                        tools.insert(given.tool.clone(), request.tool.clone());
                        arguments.insert((given.tool, given.args), request.args.clone());
                    }
                }
                Turn::Event(Event::Result { tool, args, .. }) => {
                    let Some(renamed) = tools.get(tool) else { continue };
                    let key = args.take().map(|args| (tool.clone(), args));
                    *args = key.map(|key| arguments.get(&key).cloned().unwrap_or(key.1));
                    *tool = renamed.clone();
                }
                Turn::Event(_) | Turn::Time(_) => {}
            }
        }
    }
}

/// A list of messages, or one. A span's attribute holds the list as a string of JSON.
fn message_list(given: Json) -> Vec<Json> {
    match given {
        Json::Null => Vec::new(),
        Json::Array(messages) => messages.into(),
        Json::String(text) => from_json(text.as_bytes()).unwrap_or_else(|_| vec![Json::String(text)]),
        message => vec![message],
    }
}

/// An ISO 8601 date and time, in milliseconds. With no offset it is in UTC.
fn read_time(given: &Json) -> Result<Option<i64>, String> {
    if *given == Json::Null {
        return Ok(None);
    }
    let text = given.as_str().unwrap_or_default().trim();
    let in_utc = || jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok();
    let time = text.parse::<jiff::Timestamp>().ok().or_else(in_utc);
    Ok(Some(time.ok_or("`time` is not a date and time, such as 2027-01-31T09:30:00Z")?.as_millisecond()))
}
