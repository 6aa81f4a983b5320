//! OpenAI's Chat Completions, and the many APIs that follow it.

use foldhash::HashSet;

use super::vercel;
use crate::model::Json;
use crate::scenario::transcript::part::{Part, field, items, kind};

pub fn part(block: &Json) -> Option<Part> {
    match (kind(block), block.get("text").unwrap_or(block)) {
        (_, Json::Null) if *block == Json::Null => Some(Part::Ignored),
        ("", Json::String(text)) if block.as_str().is_some() => Some(Part::Text(text.clone())),
        ("text" | "input_text" | "output_text", Json::String(text)) => Some(Part::Text(text.clone())),
        ("refusal", _) => Some(Part::Ignored),
        ("image_url" | "input_audio" | "input_image" | "input_file" | "input_video" | "file", _) => {
            Some(Part::untrusted(block))
        }
        _ => None,
    }
}

/// Adds the calls that stand beside a message's content. LangChain repeats there those that are in the content.
pub fn add_calls(message: &Json, parts: &mut Vec<Part>) -> Result<(), String> {
    let id_of = |part: &Part| if let Part::Call { id, .. } = part { id.clone() } else { None };
    let in_content = parts.iter().filter_map(id_of).collect::<HashSet<_>>();
    for key in ["tool_calls", "toolCalls", "function_call", "toolInvocations"] {
        for call in message.get(key).map(items).unwrap_or_default() {
            let part = match key {
                "toolInvocations" => vercel::invocation(call, None),
                _ => {
                    Part::call(field(call, &["id", "toolCallId"]), field(call, &["function", "custom"]).unwrap_or(call))
                }
            };
            let part = part.ok_or("a tool call has no name")?;
            if id_of(&part).is_none_or(|id| !in_content.contains(&id)) {
                parts.push(part);
            }
        }
    }
    Ok(())
}

/// A tool's message. It is one result, unless it names no call and its blocks are results themselves.
pub fn results(message: &Json, content: &Json) -> Result<Vec<Part>, String> {
    let id = field(message, &["tool_call_id", "toolCallId"]);
    let is_result = |block| matches!(super::part(block), Some(Part::Result { .. } | Part::Ignored));
    if id.is_none() && (message.get("parts").is_some() || items(content).iter().any(is_result)) {
        return super::parts(items(content));
    }
    Ok(vec![Part::result(id, message, Some(content))])
}
