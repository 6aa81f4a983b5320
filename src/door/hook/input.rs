//! What a host writes to a hook. Hosts keep adding fields, so unknown ones are ignored.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use smol_str::SmolStr;

use super::hosts::{Host, ToolCall};
use crate::model::{Json, is_name, read_storable};

/// The id of a background command whose host gives it none.
pub const ANY_TASK: &str = "(a background command)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum EventName {
    SessionStart,
    #[serde(alias = "BeforeAgent")]
    UserPromptSubmit,
    #[serde(alias = "BeforeTool")]
    PreToolUse,
    /// A command that a skill or a slash command runs to fill in its own text. No result follows.
    PreSkillShellCommand,
    #[serde(alias = "AfterTool")]
    PostToolUse,
    PostToolUseFailure,
    /// All the calls of one turn are over, whether they ran or not.
    PostToolBatch,
    SessionEnd,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(expecting = "a hook event")]
pub struct Input<'a> {
    pub hook_event_name: EventName,
    pub session_id: SmolStr,
    pub cwd: Option<PathBuf>,
    pub transcript_path: Option<PathBuf>,
    pub source: Option<SmolStr>,
    pub tool_use_id: Option<SmolStr>,
    pub agent_id: Option<SmolStr>,
    pub prompt: Option<String>,
    pub attachments: Option<Vec<IgnoredAny>>,
    pub mcp_context: Option<McpContext>,
    #[serde(default)]
    pub tool_calls: Vec<BatchCall>,
    /// Only Codex sends it.
    turn_id: Option<IgnoredAny>,
    tool_name: Option<SmolStr>,
    #[serde(borrow)]
    tool_input: Option<&'a RawValue>,
    #[serde(borrow)]
    tool_response: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

/// Which MCP server's tool a call of Gemini CLI's is.
#[derive(Deserialize)]
pub struct McpContext {
    pub server_name: SmolStr,
    pub tool_name: SmolStr,
}

#[derive(Deserialize)]
pub struct BatchCall {
    pub tool_use_id: SmolStr,
}

impl Input<'_> {
    pub fn read(bytes: &[u8]) -> anyhow::Result<Input<'_>> {
        let input: Input = serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes))
            .context("the input is not a hook event")?;
        ensure!(is_name(&input.session_id), "`session_id` is not an id");
        let about_a_call = input.tool_name.is_some() && input.hook_event_name == EventName::Other;
        // Fail on an unknown event that names a tool: a silent reply to a misspelt `PreToolUse` would let the call run.
        ensure!(
            !about_a_call,
            "this hook does not answer this `hook_event_name`; `gatewright hook install` sets it up"
        );
        Ok(input)
    }

    /// The host that sent the event. Codex can run hooks set up for Claude Code,
    /// and must be told apart because it runs a call after an "ask".
    pub fn host(&self, set_up_for: Host) -> Host {
        if self.turn_id.is_some() { Host::Codex } else { set_up_for }
    }

    pub fn call(&self, host: Host) -> anyhow::Result<ToolCall> {
        let tool = self.tool_name.as_ref().filter(|name| is_name(name)).context("the event has no `tool_name`")?;
        let args = self.tool_input.context("the event has no `tool_input`")?;
        let args = read_storable(args.get()).context("`tool_input` is nested too deeply")?;
        ensure!(args.as_object().is_some(), "`tool_input` is not an object");
        // Do not translate arguments with a duplicate key: translation would drop one value and hide the ambiguity from
        // the gate.
        let is_ambiguous = args.duplicate_key().is_some();
        Ok(if is_ambiguous { Host::ClaudeCode } else { host }.translate(tool.clone(), args, self))
    }

    /// What the tool returned, or its error. JSON that is nested too deeply is kept as text,
    /// since the model still reads it.
    pub fn outcome(&self) -> Json {
        let read = |raw: &RawValue| read_storable(raw.get()).unwrap_or_else(|| raw.get().replace("\\n", "\n").into());
        let outcome = self.tool_response.or(self.error).map_or_else(|| "".into(), read);
        // The rest of Gemini CLI's result is for the screen.
        outcome.get("llmContent").filter(|_| outcome.get("returnDisplay").is_some()).cloned().unwrap_or(outcome)
    }

    /// Whether the call is known to have run. Of failures, only a command's exit status shows that.
    pub fn ran(&self) -> bool {
        self.hook_event_name == EventName::PostToolUse
            || self.error.is_some_and(|error| error.get().starts_with("\"Exit code "))
    }
}
