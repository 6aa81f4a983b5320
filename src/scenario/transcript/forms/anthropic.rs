//! Anthropic's Messages.

use crate::model::Json;
use crate::scenario::transcript::part::{Part, kind};

pub fn part(block: &Json) -> Option<Part> {
    Some(match kind(block) {
        "tool_use" | "mcp_tool_use" => Part::call(block.get("id"), block)?,
        "tool_result" | "mcp_tool_result" => Part::result(block.get("tool_use_id"), block, block.get("content")),
        "image" | "document" | "search_result" | "container_upload" | "compaction" => Part::untrusted(block),
        // The provider runs these tools, so no gate is asked about them.
        "server_tool_use" => Part::Ignored,
        hosted if hosted.ends_with("_tool_result") => Part::untrusted(block),
        "thinking" | "redacted_thinking" | "fallback" | "mcp_tool_listing" | "tool_addition" | "tool_removal" => {
            Part::Ignored
        }
        _ => return None,
    })
}
