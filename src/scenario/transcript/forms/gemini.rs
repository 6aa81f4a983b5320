//! Gemini's `contents`. The REST API spells a key in camel case, and the Python SDK in snake case.

use crate::model::Json;
use crate::provenance::as_error;
use crate::scenario::transcript::part::{Part, content_blocks, field, items, kind};

pub fn part(block: &Json) -> Option<Part> {
    if !kind(block).is_empty() {
        return None;
    }
    if let Some(call) = field(block, &["functionCall", "function_call"]) {
        return Part::call(call.get("id"), call);
    }
    if let Some(result) = field(block, &["functionResponse", "function_response"]) {
        return Some(Part::result(result.get("id"), result, Some(&content(result))));
    }
    let attached = ["inlineData", "inline_data", "fileData", "file_data"];
    let hosted = ["codeExecutionResult", "code_execution_result", "toolResponse", "tool_response"];
    if let Some(untrusted) = field(block, &attached).or(field(block, &hosted)) {
        return Some(Part::untrusted(untrusted));
    }
    if let Some(Json::String(text)) = block.get("text") {
        return Some(Part::Text(text.clone()));
    }
    let unread =
        ["executableCode", "executable_code", "toolCall", "tool_call", "thoughtSignature", "thought_signature"];
    field(block, &unread).map(|_| Part::Ignored)
}

/// `response` is always an object: it has the tool's value under `output`, or its failure under `error`, or is the value.
fn content(result: &Json) -> Json {
    let response = field(result, &["response"]).unwrap_or(&Json::Null);
    let value = match response.as_object() {
        _ if field(response, &["error"]).is_some() => return as_error(response.clone()),
        Some([(key, value)]) if key == "output" => value,
        _ => response,
    };
    match field(result, &["parts"]).map(items).unwrap_or_default() {
        [] => value.clone(),
        files => {
            let blocks = [&[Json::Object([("value".into(), value.clone())].into())], files].concat();
            content_blocks(&blocks, |block| block.get("value"))
        }
    }
}
