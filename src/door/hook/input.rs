//! What Claude Code writes to a hook. It keeps adding fields, so unknown ones are ignored.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;
use smol_str::SmolStr;

use crate::model::{Event, Json, is_name, read_storable};

/// Claude Code puts these around text in a prompt that the user did not type.
const MACHINE_TAGS: [&str; 10] = [
    "pasted_content",
    "task-notification",
    "system-reminder",
    "teammate-message",
    "agent-message",
    "cross-session-message",
    "channel",
    "local-command-stdout",
    "bash-stdout",
    "ide_selection",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum EventName {
    SessionStart,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
    SessionEnd,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(expecting = "a Claude Code hook event")]
pub struct Input<'a> {
    pub hook_event_name: EventName,
    pub session_id: SmolStr,
    pub cwd: Option<PathBuf>,
    pub transcript_path: Option<PathBuf>,
    pub source: Option<SmolStr>,
    pub tool_use_id: Option<SmolStr>,
    agent_id: Option<SmolStr>,
    prompt: Option<String>,
    attachments: Option<Vec<serde::de::IgnoredAny>>,
    tool_name: Option<SmolStr>,
    #[serde(borrow)]
    tool_input: Option<&'a RawValue>,
    #[serde(borrow)]
    tool_response: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

impl Input<'_> {
    pub fn read(bytes: &[u8]) -> anyhow::Result<Input<'_>> {
        let input: Input = serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes))
            .context("the input is not a Claude Code hook event")?;
        ensure!(is_name(&input.session_id), "`session_id` is not an id");
        let about_a_call = input.tool_name.is_some() && input.hook_event_name == EventName::Other;
        // A misspelt `PreToolUse` must not read as leave to go on.
        ensure!(
            !about_a_call,
            "this hook does not answer this `hook_event_name`; `gatewright hook install` sets it up"
        );
        Ok(input)
    }

    /// The tool's name and arguments.
    pub fn call(&self) -> anyhow::Result<(&SmolStr, Json)> {
        let tool = self.tool_name.as_ref().filter(|name| is_name(name)).context("the event has no `tool_name`")?;
        let args = self.tool_input.context("the event has no `tool_input`")?;
        let args = read_storable(args.get()).context("`tool_input` is nested too deeply, or holds half a character")?;
        ensure!(args.as_object().is_some(), "`tool_input` is not an object");
        Ok((tool, args))
    }

    /// What the tool returned, or its error. The model reads it even if it is too deep or half a character is missing.
    pub fn outcome(&self) -> Json {
        let read = |raw: &RawValue| read_storable(raw.get()).unwrap_or_else(|| raw.get().replace("\\n", "\n").into());
        self.tool_response.or(self.error).map_or_else(|| "".into(), read)
    }

    /// Whether the call is known to have run. Of failures, only a command's exit status shows that.
    pub fn ran(&self) -> bool {
        self.hook_event_name == EventName::PostToolUse
            || self.error.is_some_and(|error| error.get().starts_with("\"Exit code "))
    }

    /// The prompt, as the user's own words and whatever came with them.
    pub fn prompt(&self) -> anyhow::Result<Vec<Event>> {
        let prompt = self.prompt.as_deref().context("the event has no `prompt`")?;
        let quoted = |text: &str| Event::Quoted { text: text.to_owned() };
        if self.agent_id.is_some() || self.source.as_ref().is_some_and(|source| source != "user") {
            return Ok(vec![quoted(prompt)]);
        }
        let mut events = match machine_made(prompt) {
            None => vec![Event::user(prompt)],
            Some(("", inner, _)) if !inner.starts_with("<pasted") && !inner.starts_with("<ide") => vec![quoted(prompt)],
            Some((before, inner, after)) => vec![Event::user(format!("{before}\n{after}")), quoted(inner)],
        };
        let mentions_a_file = prompt.split_whitespace().any(|word| word.len() > 1 && word.starts_with('@'));
        if mentions_a_file || self.attachments.as_ref().is_some_and(|attachments| !attachments.is_empty()) {
            events.push(quoted("(an attachment, which the hook is not shown)"));
        }
        Ok(events)
    }
}

/// Cuts at the first opening tag and the last closing one, so that text inside cannot close its own tag.
fn machine_made(prompt: &str) -> Option<(&str, &str, &str)> {
    let (start, tag) = MACHINE_TAGS.iter().filter_map(|tag| Some((prompt.find(&format!("<{tag}"))?, tag))).min()?;
    let (before, rest) = prompt.split_at_checked(start)?;
    let end = rest.rfind(&format!("</{tag}")).and_then(|at| Some(at + rest.get(at..)?.find('>')? + 1));
    let end = end.filter(|end| rest.get(*end..).is_some_and(|after| !after.contains("</")));
    let (inner, after) = rest.split_at_checked(end.unwrap_or(rest.len()))?;
    Some((before.trim(), inner, after))
}
