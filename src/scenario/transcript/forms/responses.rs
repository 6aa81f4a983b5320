//! OpenAI's Responses, whose calls and results are items beside the messages. The Agents SDKs keep the same items.

use crate::model::Json;
use crate::provenance::as_error;
use crate::scenario::transcript::part::{Part, field, has_failed, kind};

/// Tools that the provider runs, so that no gate is asked about them.
const HOSTED: [&str; 9] = [
    "web_search_",
    "file_search_",
    "code_interpreter_",
    "image_generation_",
    "tool_search_",
    "hosted_tool_",
    "clock_",
    "video_",
    "program",
];

pub fn item(item: &Json) -> Option<Part> {
    let id = field(item, &["call_id", "callId", "id"]);
    Some(match kind(item) {
        "function_call" | "custom_tool_call" | "mcp_approval_request" => Part::call(id, item)?,
        built_in @ ("shell_call" | "local_shell_call" | "computer_call" | "apply_patch_call") => Part::call_to(
            id,
            built_in.trim_end_matches("_call").into(),
            field(item, &["action", "operation", "actions"]),
        ),
        "function_call_output"
        | "function_call_result"
        | "custom_tool_call_output"
        | "shell_call_output"
        | "local_shell_call_output"
        | "computer_call_output"
        | "computer_call_result"
        | "apply_patch_call_output" => Part::result(id, item, item.get("output")),
        "mcp_call" => {
            let output = field(item, &["error", "output"]);
            match field(item, &["approval_request_id"]) {
                // The earlier `mcp_approval_request` was recorded as the call, so this item is only its result.
                request @ Some(_) => Part::result(request, item, output),
                None => Part::call(id, item)?
                    .answered(output.cloned().map(|output| if has_failed(item) { as_error(output) } else { output })),
            }
        }
        // `result` holds the picture as Base64, so there is no text to keep.
        "image_generation_call" => Part::Untrusted(String::new()),
        "item_reference" | "compaction" => Part::untrusted(item),
        hosted if HOSTED.iter().any(|prefix| hosted.starts_with(prefix)) => Part::untrusted(item),
        "reasoning"
        | "reasoning_deadline"
        | "mcp_list_tools"
        | "mcp_approval_response"
        | "additional_tools"
        | "compaction_trigger"
        | "configuration_update"
        | "current_time_reminder" => Part::Ignored,
        _ => return None,
    })
}
