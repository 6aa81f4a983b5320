//! The Vercel AI SDK's model messages, and the UI messages that applications store.

use crate::model::Json;
use crate::provenance::as_error;
use crate::scenario::transcript::part::{Part, content_blocks, field, is_set, items, kind, text};

pub fn part(block: &Json) -> Option<Part> {
    let id = block.get("toolCallId");
    Some(match kind(block) {
        "tool-approval-request" | "tool-approval-response" | "step-start" | "reasoning-file" | "redacted-reasoning" => {
            Part::Ignored
        }
        // The provider runs such a tool, so no gate is asked about it.
        _ if is_set(block, "providerExecuted") => Part::untrusted(block),
        "tool-call" => Part::call(id, block)?,
        "tool-result" => {
            let content = field(block, &["output"]).map(output).or_else(|| block.get("result").cloned());
            Part::result(id, block, content.as_ref())
        }
        "tool-error" => Part::result(id, block, block.get("error")),
        "tool-invocation" => invocation(block.get("toolInvocation")?, None)?,
        "dynamic-tool" => invocation(block, None)?,
        "source" | "source-url" | "source-document" | "custom" => Part::untrusted(block),
        data if data.starts_with("data-") => Part::Ignored,
        tool => invocation(block, Some(tool.strip_prefix("tool-").filter(|_| id.is_some())?))?,
    })
}

/// A UI message's call, which also holds its result once there is one.
pub fn invocation(block: &Json, tool: Option<&str>) -> Option<Part> {
    let tool = tool.map(Into::into).or_else(|| text(block, &["toolName"]))?;
    let failure = field(block, &["errorText"]).cloned().map(as_error);
    let call = Part::call_to(block.get("toolCallId"), tool, field(block, &["input", "args", "rawInput"]));
    Some(call.answered(failure.or_else(|| field(block, &["output", "result"]).cloned())))
}

/// What a `ToolResultOutput` holds.
fn output(output: &Json) -> Json {
    match (kind(output), output.get("value")) {
        ("text" | "json", Some(value)) => value.clone(),
        ("content", Some(blocks)) => content_blocks(items(blocks), |block| block.get("text")),
        ("error-text" | "error-json", Some(value)) => as_error(value.clone()),
        ("execution-denied", _) => as_error(output.get("reason").cloned().unwrap_or_default()),
        _ => output.clone(),
    }
}
