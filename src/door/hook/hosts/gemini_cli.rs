//! Gemini CLI. Its tools have names and arguments of their own, and its calls have no id.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use smol_str::{SmolStr, format_smolstr};

use super::{ToolCall, renamed};
use crate::door::hook::input::{ANY_TASK, McpContext};
use crate::effects::object;
use crate::model::Json;

/// Gemini CLI puts the files that a prompt mentions after this.
pub const REFERENCED_FILES: &str = "\n--- Content from referenced files ---";

pub fn translate(name: SmolStr, args: Json, mcp: Option<&McpContext>) -> ToolCall {
    if let Some(McpContext { server_name, tool_name }) = mcp {
        return ToolCall { name: format_smolstr!("mcp__{server_name}__{tool_name}"), args, folder: None };
    }
    let folder = args.get("dir_path").and_then(Json::as_str).filter(|_| name == "run_shell_command").map(PathBuf::from);
    let (ours, args) = match name.as_str() {
        "run_shell_command" => {
            ("Bash", renamed(&args, &[("command", "command"), ("is_background", "run_in_background")]))
        }
        "read_file" => ("Read", args),
        "write_file" => ("Write", args),
        "replace" => ("Edit", args),
        "list_directory" => ("LS", renamed(&args, &[("dir_path", "path")])),
        "glob" => ("Glob", renamed(&args, &[("pattern", "pattern"), ("dir_path", "path")])),
        "grep_search" => {
            ("Grep", renamed(&args, &[("pattern", "pattern"), ("dir_path", "path"), ("include_pattern", "glob")]))
        }
        "web_fetch" => fetch(args.get("prompt").or(args.get("url")).and_then(Json::as_str).unwrap_or_default()),
        "google_web_search" => ("WebSearch", args),
        "read_background_output" => ("TaskOutput", object([("task_id", ANY_TASK.into())])),
        "list_background_processes" => ("TaskList", args),
        "write_todos" | "update_topic" => ("TodoWrite", args),
        "ask_user" => ("AskUserQuestion", args),
        "enter_plan_mode" => ("EnterPlanMode", args),
        "exit_plan_mode" => ("ExitPlanMode", args),
        "invoke_agent" => ("Agent", args),
        "activate_skill" | "get_internal_docs" => ("Skill", args),
        "complete_task" => ("StructuredOutput", args),
        other => (other, args),
    };
    ToolCall { name: ours.into(), args, folder }
}

/// `web_fetch` opens every word of its prompt that holds `://`.
fn fetch(prompt: &str) -> (&'static str, Json) {
    let words = prompt.split_whitespace().filter_map(|word| {
        let (before, _) = word.split_once("://")?;
        word.get(before.trim_end_matches(|c: char| c.is_ascii_alphabetic()).len()..)
    });
    let mut urls = words.map(Json::from);
    let Some(first) = urls.next() else { return ("WebSearch", object([("query", prompt.into())])) };
    ("WebFetch", object([("url", first), ("other_urls", Json::Array(urls.collect())), ("prompt", prompt.into())]))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Logged {
    session_id: String,
    message: String,
}

/// Whether `prompt` is the latest of the session in the log of typed lines, which only the interactive program keeps.
pub fn was_typed(prompt: &str, session: &str, transcript: &Path) -> bool {
    let typed = prompt.split(REFERENCED_FILES).next().unwrap_or_default();
    let latest = || {
        let log = transcript.parent()?.parent()?.join("logs.json");
        let entries: Vec<Logged> =
            serde_json::from_slice(&std::fs::read(Some(log).filter(|log| log.is_file())?).ok()?).ok()?;
        entries.into_iter().rfind(|entry| entry.session_id == session)
    };
    latest().is_some_and(|entry| entry.message.trim() == typed.trim())
}
