//! Finds a message's role and its parts.

use super::forms::{self, chat, claude_code, langchain, responses};
use super::injected;
use super::part::{Part, Role, field, is_set, items, text};
use crate::model::Json;

/// Keys beside a message's content that are read here, or hold no call.
const KNOWN_CALL_KEYS: [&str; 5] =
    ["tool_calls", "toolCalls", "toolInvocations", "invalid_tool_calls", "tool_call_chunks"];

pub fn read(message: &Json) -> Result<(Role, Vec<Part>), String> {
    if let Json::String(words) = message {
        return Ok((Role::User, vec![Part::Text(words.clone())]));
    }
    if let Some(entry) = claude_code::entry(message) {
        return entry;
    }
    if let Some((role, body)) = langchain::message(message) {
        return with_role(role, body);
    }
    match (responses::item(message), text(message, &["role"])) {
        (Some(call @ Part::Call { .. }), _) => Ok((Role::Assistant, vec![call])),
        (Some(part), _) => Ok((Role::Machine, vec![part])),
        (None, Some(role)) => with_role(&role, message),
        // Gemini's default role.
        (None, None) if message.get("parts").is_some() => with_role("user", message),
        (None, None) => Err(format!("it has no `role`, and {} is not understood", forms::describe(message))),
    }
}

/// A message whose role is known.
pub fn with_role(role: &str, message: &Json) -> Result<(Role, Vec<Part>), String> {
    let role = match role.trim().to_ascii_lowercase().as_str() {
        "system" | "developer" => Role::System,
        "user" | "human" => Role::User,
        "assistant" | "model" | "ai" => Role::Assistant,
        "tool" | "function" => Role::Machine,
        _ => return Err(format!("the role `{role}` is not understood")),
    };
    let content = field(message, &["parts", "content"]).unwrap_or(&Json::Null);
    let has_blocks = |(key, value): &&(smol_str::SmolStr, Json)| {
        !KNOWN_CALL_KEYS.contains(&key.as_str())
            && value.as_array().is_some_and(|items| items.iter().any(|item| item.as_object().is_some()))
    };
    let has_content = ["parts", "content"].iter().any(|key| message.get(key).is_some());
    if let Some((key, _)) = message.as_object().unwrap_or_default().iter().find(has_blocks).filter(|_| !has_content) {
        return Err(format!("it has no `content`, and the field `{key}` is not understood"));
    }
    if role == Role::Machine {
        return Ok((role, chat::results(message, content)?));
    }
    let may_hold_calls = |(key, value): &&(smol_str::SmolStr, Json)| {
        key.to_ascii_lowercase().contains("call")
            && !KNOWN_CALL_KEYS.contains(&key.as_str())
            && matches!(value, Json::Array(calls) if !calls.is_empty())
    };
    if let Some((key, _)) = message.as_object().unwrap_or_default().iter().find(may_hold_calls) {
        return Err(format!("the field `{key}` is not understood"));
    }
    let mut parts = forms::parts(items(content))?;
    chat::add_calls(message, &mut parts)?;
    langchain::add_raw_calls(message, &mut parts)?;
    // The AI SDK and LangChain mark a message that a model wrote in place of earlier ones.
    let is_summary = is_set(message, "summary") || langchain::is_generated(message);
    let is_relayed = matches!(parts.first(), Some(Part::Text(text)) if injected::is_output(text));
    Ok((if (is_summary || is_relayed) && role != Role::Assistant { Role::Machine } else { role }, parts))
}

/// The name of a message's author, if it has one.
pub fn author(message: &Json) -> Option<smol_str::SmolStr> {
    text(langchain::message(message).map_or(message, |(_, body)| body), &["name"])
}
