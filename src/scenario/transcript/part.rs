//! What every form of transcript is reduced to, and helpers for reading one.

use smol_str::{SmolStr, ToSmolStr};

use crate::model::{Json, from_json};
use crate::provenance::as_error;

/// Keys under which forms keep encoded bytes, which hold no text to search.
const BINARY_KEYS: [&str; 9] =
    ["bytes", "data", "base64", "blob", "file_data", "image", "image_url", "encrypted_content", "signature"];

/// Who a message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    System,
    User,
    Assistant,
    /// A tool, or the host itself.
    Machine,
}

/// One block of a message.
#[derive(Debug)]
pub enum Part {
    /// Words of the message's author.
    Text(SmolStr),
    /// What the agent read and nobody vouches for: a file, or the work of a tool that the provider ran.
    Untrusted(String),
    /// A call, with its result if the form keeps the two in one block.
    Call { id: Option<SmolStr>, tool: SmolStr, args: Json, result: Option<Json> },
    /// A result, which names its call by `id`, or else by `tool` and order.
    Result { id: Option<SmolStr>, tool: Option<SmolStr>, content: Json },
    /// Reasoning, or bookkeeping that the agent does not read.
    Ignored,
}

impl Part {
    /// The call whose name and arguments are in `body`. `None` if it has no name.
    pub fn call(id: Option<&Json>, body: &Json) -> Option<Part> {
        let name = text(body, &["name", "toolName"])?;
        let tool = text(body, &["namespace"]).map_or_else(|| name.clone(), |space| format!("{space}.{name}").into());
        Some(Part::call_to(id, tool, field(body, &["arguments", "args", "input", "parameters"])))
    }

    pub fn call_to(id: Option<&Json>, tool: SmolStr, args: Option<&Json>) -> Part {
        let args = match args {
            None => Json::Object(Box::default()),
            Some(Json::String(text)) if text.trim().is_empty() => Json::Object(Box::default()),
            // Arguments that are not JSON stay a string, which the gate denies.
            Some(raw @ Json::String(text)) => from_json(text.as_bytes()).unwrap_or_else(|_| raw.clone()),
            Some(args) => args.clone(),
        };
        Part::Call { id: id.and_then(id_text), tool, args, result: None }
    }

    /// This call, with the result that its own block holds.
    pub fn answered(self, result: Option<Json>) -> Part {
        match self {
            Part::Call { id, tool, args, .. } => Part::Call { id, tool, args, result },
            other => other,
        }
    }

    /// The result `content`, whose tool and outcome are in `block`.
    pub fn result(id: Option<&Json>, block: &Json, content: Option<&Json>) -> Part {
        let content = content.cloned().unwrap_or_default();
        Part::Result {
            id: id.and_then(id_text),
            tool: text(block, &["name", "toolName", "tool_name"]),
            content: if has_failed(block) { as_error(content) } else { content },
        }
    }

    pub fn untrusted(block: &Json) -> Part {
        Part::Untrusted(readable(block))
    }
}

/// Forms mark a failure in many ways, and any of them is enough: an error message is never trusted.
pub fn has_failed(block: &Json) -> bool {
    let status = text(block, &["status"]).map(|status| status.to_ascii_lowercase());
    ["is_error", "isError"].iter().any(|key| is_set(block, key))
        || field(block, &["error"]).is_some_and(|error| *error != Json::Bool(false))
        || status.is_some_and(|status| !["success", "completed", "ok"].contains(&status.as_str()))
}

/// Content blocks as the gate reads them: a value for each that `value` knows, and an attachment for any other.
pub fn content_blocks<'j>(blocks: &'j [Json], value: impl Fn(&'j Json) -> Option<&'j Json>) -> Json {
    let block = |kind: &str, inner: Json| Json::Object([("type".into(), kind.into()), (kind.into(), inner)].into());
    let converted = blocks.iter().map(|given| match value(given) {
        Some(value) => block("text", value.clone()),
        None => block("resource", Json::Object([("text".into(), readable(given).into())].into())),
    });
    Json::Array(converted.collect())
}

/// The text in a block, a line for each string.
fn readable(block: &Json) -> String {
    fn collect(json: &Json, lines: &mut String) {
        match json {
            Json::String(text) => lines.extend([text.as_str(), "\n"]),
            Json::Array(items) => items.iter().for_each(|item| collect(item, lines)),
            Json::Object(members) => members
                .iter()
                .filter(|(key, _)| key != "type" && (kind(json) == "text" || !BINARY_KEYS.contains(&key.as_str())))
                .for_each(|(_, value)| collect(value, lines)),
            _ => {}
        }
    }
    let mut lines = String::new();
    collect(block, &mut lines);
    lines.pop();
    lines
}

/// The first of `keys` that is there. SDKs write a field that is not set as `null`.
pub fn field<'j>(json: &'j Json, keys: &[&str]) -> Option<&'j Json> {
    keys.iter().filter_map(|key| json.get(key)).find(|value| **value != Json::Null)
}

pub fn text(json: &Json, keys: &[&str]) -> Option<SmolStr> {
    if let Json::String(text) = field(json, keys)? { Some(text.clone()).filter(|text| !text.is_empty()) } else { None }
}

pub fn is_set(json: &Json, key: &str) -> bool {
    json.get(key) == Some(&Json::Bool(true))
}

/// A block's `type`.
pub fn kind(block: &Json) -> &str {
    block.get("type").and_then(Json::as_str).unwrap_or_default()
}

/// A list's items, or the one value that stands in its place.
pub fn items(json: &Json) -> &[Json] {
    match json {
        Json::Null => &[],
        Json::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

fn id_text(id: &Json) -> Option<SmolStr> {
    Some(id.as_str().map_or_else(|| id.to_smolstr(), SmolStr::new)).filter(|text| !text.is_empty() && *id != Json::Null)
}
