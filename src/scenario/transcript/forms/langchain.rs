//! LangChain's messages, as `model_dump`, `messages_to_dict` and `dumpd` write them.

use crate::model::Json;
use crate::scenario::transcript::part::{Part, field, items, kind};

/// A message's role and its fields.
pub fn message(message: &Json) -> Option<(&'static str, &Json)> {
    let (class, body) = match kind(message) {
        "constructor" => (items(message.get("id")?).last()?.as_str()?, message.get("kwargs")?),
        class => (class, field(message, &["data"]).unwrap_or(message)),
    };
    let role = match class.trim_end_matches("Chunk").trim_end_matches("Message").to_ascii_lowercase().as_str() {
        "system" => "system",
        "human" => "user",
        "ai" => "assistant",
        "tool" | "function" => "tool",
        _ => return None,
    };
    Some((role, body))
}

/// Whether LangChain itself wrote a message, as its middleware does a summary.
pub fn is_generated(message: &Json) -> bool {
    message.get("additional_kwargs").and_then(|more| field(more, &["lc_source"])).is_some()
}

/// Adds the calls that older releases left in the provider's own form.
pub fn add_raw_calls(message: &Json, parts: &mut Vec<Part>) -> Result<(), String> {
    let is_parsed = parts.iter().any(|part| matches!(part, Part::Call { .. }))
        || !field(message, &["invalid_tool_calls"]).map(items).unwrap_or_default().is_empty();
    let raw = field(message, &["additional_kwargs"]).filter(|_| !is_parsed);
    raw.map_or(Ok(()), |raw| super::chat::add_calls(raw, parts))
}

pub fn part(block: &Json) -> Option<Part> {
    Some(match kind(block) {
        // OpenTelemetry's block has the same type.
        "tool_call" => Part::call(block.get("id"), block)?,
        "server_tool_result" | "audio" | "video" | "text-plain" => Part::untrusted(block),
        // LangChain runs no call that it could not parse.
        "server_tool_call" | "invalid_tool_call" => Part::Ignored,
        "non_standard" => super::part(block.get("value")?)?,
        _ => return None,
    })
}
