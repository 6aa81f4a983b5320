//! Codex. It names its shell `Bash` and its MCP tools as Claude Code does, and edits files with `apply_patch`.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde_json::Value;
use smol_str::SmolStr;

use super::{ToolCall, renamed};
use crate::model::Json;

/// The most bytes read of a transcript's first line, which is long because it includes the system prompt.
const MAX_FIRST_LINE: u64 = 4 << 20;

pub fn translate(name: SmolStr, args: Json) -> ToolCall {
    let (name, args) = match name.as_str() {
        "view_image" => ("Read".into(), renamed(&args, &[("path", "file_path")])),
        "update_plan" => ("TodoWrite".into(), args),
        "request_user_input" => ("AskUserQuestion".into(), args),
        "tool_search" => ("ToolSearch".into(), args),
        "spawn_agent" => ("Agent".into(), args),
        "send_input" | "send_message" => ("SendMessage".into(), args),
        "wait_agent" | "resume_agent" => ("TaskOutput".into(), args),
        "close_agent" => ("TaskStop".into(), args),
        "list_agents" | "list_agent_models" => ("ListAgents".into(), args),
        "list_mcp_resources" | "list_mcp_resource_templates" => ("ListMcpResourcesTool".into(), args),
        _ => (name, args),
    };
    ToolCall { name, args, folder: None }
}

/// Whether the session is one of the terminal's or an editor's, not of `codex exec`, an SDK or another agent.
pub fn is_interactive(transcript: &Path) -> bool {
    let source = || {
        let mut line = String::new();
        let file = File::open(Some(transcript).filter(|file| file.is_file())?).ok()?;
        BufReader::new(file.take(MAX_FIRST_LINE)).read_line(&mut line).ok()?;
        let session = serde_json::from_str::<Value>(&line).ok()?.get_mut("payload")?.take();
        let text = |field| session.get(field).and_then(Value::as_str);
        Some(matches!(text("source")?, "cli" | "vscode") && text("thread_source").is_none_or(|source| source == "user"))
    };
    source().unwrap_or(false)
}
