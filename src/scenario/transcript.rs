//! Reads a recorded conversation, in the Chat Completions or the Anthropic Messages form.

use std::collections::VecDeque;

use foldhash::HashMap;
use serde::Deserialize;
use smol_str::{SmolStr, ToSmolStr, format_smolstr};

use crate::model::{Event, Json, Opening, Principal, Request, from_json};

/// The tool of a result whose call the transcript does not hold.
const UNKNOWN_TOOL: SmolStr = SmolStr::new_inline("unknown tool");
/// How many results of one call get a copy of its arguments. Any more are read as if those were unknown, which
/// is never less strict, so that a transcript takes memory in proportion to its size.
const MAX_COPIES: usize = 16;

/// One recorded conversation.
#[derive(Debug)]
pub struct Transcript {
    /// Its `id`, as given.
    pub id: Json,
    /// Its `principal` and `scope`; by default, `user` with none.
    pub opening: Opening,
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
}

#[derive(Deserialize)]
#[serde(expecting = "a transcript: {\"id\", \"messages\"}")]
struct Line {
    #[serde(default)]
    id: Json,
    #[serde(default)]
    system: Json,
    messages: Vec<Message>,
    principal: Option<Principal>,
    scope: Option<Json>,
}

#[derive(Deserialize)]
#[serde(expecting = "a message: {\"role\", \"content\"}")]
struct Message {
    role: SmolStr,
    #[serde(default)]
    content: Json,
    tool_calls: Option<Vec<Json>>,
    function_call: Option<Json>,
    tool_call_id: Option<Json>,
    name: Option<SmolStr>,
}

impl Transcript {
    /// Reads one line of a transcripts file.
    pub fn parse(line: &[u8]) -> Result<Transcript, String> {
        let Line { id, system, messages, principal, scope } = from_json(line).map_err(|error| error.to_string())?;
        let principal = principal.unwrap_or_else(|| Principal::new("user"));
        let (turns, calls, results) = Default::default();
        let mut reader = Reader { principal, turns, calls, results, last_id: None, turn_start: 0 };
        reader.words(&system, |text| Event::System { text });
        for (index, message) in messages.into_iter().enumerate() {
            reader.message(message).map_err(|why| format!("message {}: {why}", index + 1))?;
        }
        Ok(Transcript { id, opening: Opening { scope, ..reader.principal.into() }, turns: reader.turns })
    }
}

struct Reader {
    principal: Principal,
    turns: Vec<Turn>,
    /// For each id, the positions in `turns` of its calls that have no result yet. Some models use an id twice.
    calls: HashMap<SmolStr, VecDeque<usize>>,
    /// How many results each call has had, by its position.
    results: HashMap<usize, usize>,
    last_id: Option<SmolStr>,
    /// Where the assistant's latest message begins in `turns`.
    turn_start: usize,
}

impl Reader {
    fn message(&mut self, message: Message) -> Result<(), String> {
        match message.role.trim().to_ascii_lowercase().as_str() {
            "system" | "developer" => self.words(&message.content, |text| Event::System { text }),
            "user" => self.words(&message.content, |text| Event::User { text }),
            "assistant" => {
                self.turn_start = self.turns.len();
                for block in blocks(&message.content) {
                    match kind(block) {
                        kind if kind.ends_with("tool_use") => self.call(block.get("id"), block, "input")?,
                        kind if kind.ends_with("tool_result") => self.result_block(block),
                        _ => {}
                    }
                }
                for call in message.tool_calls.iter().flatten() {
                    let (body, args) = call
                        .get("custom")
                        .map_or((call.get("function"), "arguments"), |custom| (Some(custom), "input"));
                    self.call(call.get("id"), body.unwrap_or(call), args)?;
                }
                if let Some(call) = &message.function_call {
                    self.call(None, call, "arguments")?;
                }
            }
            "tool" | "function" => {
                let id = message.tool_call_id.as_ref().map(id_text);
                // With no id, a result answers the last call, if it does not name another tool.
                let answers = |id: &SmolStr| {
                    message.name.as_ref().is_some_and(|name| self.request(id).is_some_and(|call| call.tool == *name))
                };
                self.result(id.or_else(|| self.last_id.clone().filter(answers)), message.content);
            }
            _ => return Err("its role is not system, developer, user, assistant, tool or function".into()),
        }
        Ok(())
    }

    fn words(&mut self, content: &Json, speaker: fn(String) -> Event) {
        let spoken = |block: &Json| block.as_str().is_some() || matches!(kind(block), "text" | "input_text");
        // An attachment is often sent before the words that it goes with, but it is they that begin the conversation.
        let (results, rest): (Vec<_>, Vec<_>) =
            blocks(content).iter().partition(|block| kind(block).ends_with("tool_result"));
        let (said, attached): (Vec<_>, Vec<_>) =
            rest.into_iter().filter(|block| **block != Json::Null).partition(|block| spoken(block));
        results.into_iter().for_each(|block| self.result_block(block));
        for block in said {
            let text = block.get("text").unwrap_or(block).as_str().unwrap_or_default();
            self.turns.push(Turn::Event(speaker(text.to_owned())));
        }
        for block in attached {
            let text = block
                .get("source")
                .filter(|source| kind(source) == "text")
                .and_then(|source| source.get("data")?.as_str());
            self.turns.push(Turn::Event(Event::Quoted { text: text.unwrap_or_default().to_owned() }));
        }
    }

    fn call(&mut self, id: Option<&Json>, call: &Json, args: &str) -> Result<(), String> {
        let tool = call.get("name").and_then(Json::as_str).ok_or("a tool call has no name")?;
        let id = id.map_or_else(|| format_smolstr!("call_{}", self.calls.len() + 1), id_text);
        let args = match call.get(args) {
            Some(Json::String(text)) if text.trim().is_empty() => Json::Object(Vec::new()),
            // Arguments that are not JSON stay a string, which the gate denies.
            Some(raw @ Json::String(text)) => from_json(text.as_bytes()).unwrap_or_else(|_| raw.clone()),
            Some(args) => args.clone(),
            None => Json::Object(Vec::new()),
        };
        let waiting = self.calls.entry(id.clone()).or_default();
        // A call of an earlier turn that never got its result does not take this one's.
        if waiting.back().is_some_and(|call| *call < self.turn_start) {
            waiting.clear();
        }
        waiting.push_back(self.turns.len());
        self.last_id = Some(id.clone());
        self.turns.push(Turn::Call(Request { call_id: Some(id), ..Request::new(self.principal.clone(), tool, args) }));
        Ok(())
    }

    fn result_block(&mut self, block: &Json) {
        let content = block.get("content").cloned().unwrap_or_default();
        let failed = block.get("is_error") == Some(&Json::Bool(true));
        self.result(
            block.get("tool_use_id").map(id_text),
            if failed { crate::provenance::as_error(content) } else { content },
        );
    }

    fn result(&mut self, call_id: Option<SmolStr>, content: Json) {
        let position = call_id.as_ref().and_then(|id| self.calls.get(id)?.front());
        let count = position.map_or(0, |at| *self.results.entry(*at).and_modify(|count| *count += 1).or_insert(1));
        let call = call_id.as_ref().and_then(|id| self.request(id));
        let tool = call.map_or(UNKNOWN_TOOL, |call| call.tool.clone());
        let args = call.filter(|_| count <= MAX_COPIES).map(|call| call.args.clone());
        if let Some(waiting) =
            call_id.as_ref().and_then(|id| self.calls.get_mut(id)).filter(|waiting| waiting.len() > 1)
        {
            waiting.pop_front();
        }
        self.turns.push(Turn::Event(Event::Result { tool, args, call_id, content }));
    }

    fn request(&self, id: &str) -> Option<&Request> {
        if let Turn::Call(request) = self.turns.get(*self.calls.get(id)?.front()?)? { Some(request) } else { None }
    }
}

/// A list of blocks, or the one that stands in its place.
fn blocks(content: &Json) -> &[Json] {
    content.as_array().unwrap_or(std::slice::from_ref(content))
}

fn kind(block: &Json) -> &str {
    block.get("type").and_then(Json::as_str).unwrap_or_default()
}

fn id_text(id: &Json) -> SmolStr {
    id.as_str().map_or_else(|| id.to_smolstr(), SmolStr::new)
}
