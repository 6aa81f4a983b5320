//! The messages of OpenTelemetry's conventions for generative AI. Its `tool_call` block is the same as LangChain's.

use crate::model::Json;
use crate::scenario::transcript::part::{Part, field, kind};

pub fn part(block: &Json) -> Option<Part> {
    Some(match kind(block) {
        "text" => Part::Text(block.get("content")?.as_str()?.into()),
        "tool_call_response" => Part::result(block.get("id"), block, field(block, &["response", "result"])),
        // The `content` is Base64, so there is no text to keep.
        "blob" | "binary" => Part::Untrusted(String::new()),
        "uri" | "image-url" | "audio-url" | "video-url" | "document-url" | "server_tool_call_response" => {
            Part::untrusted(block)
        }
        _ => return None,
    })
}
