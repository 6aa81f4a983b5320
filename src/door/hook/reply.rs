//! What a hook process says, and how it ends.

use std::fmt::{Display, Write};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Host;
use super::input::EventName;
use crate::engine::ApprovalView;
use crate::eval::Matched;
use crate::gate::Answer;
use crate::model::{Json, Trust, visible};

/// Claude Code cuts a hook's strings at 10,000 characters, and a person reads far fewer.
const MAX_LINES: usize = 6;

/// The end of one hook process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    /// Status 0 and no output: the host's own permissions apply.
    Silent,
    /// Status 0, with this JSON on standard output.
    Output(String),
    /// Status 2, which blocks, with this on standard error.
    Failed(String),
}

impl Reply {
    /// Blocks because of `cause`.
    pub fn failed(cause: impl Display) -> Reply {
        Reply::Failed(Reply::failure(cause))
    }

    /// What to say when `cause` blocks.
    pub fn failure(cause: impl Display) -> String {
        format!("Gatewright blocked this, because it could not check it: {}", visible(&format!("{cause:#}")))
    }

    pub(super) fn deny(host: Host, event: EventName, reason: &str) -> Reply {
        Reply::decision(host, event, "deny", &format!("Gatewright: {reason}"))
    }

    /// Asks the person, and shows them why, what, and where it came from.
    pub(super) fn ask(host: Host, answer: &Answer, shown: Option<&ApprovalView>, resource: Option<&Json>) -> Reply {
        let mut text = String::from("Gatewright:");
        // One unknown input can make many rules unsure. If any rule surely matched, list the unsure ones by name only.
        let (unsure, sure): (Vec<_>, Vec<_>) =
            answer.deciding().partition(|rule| rule.reason.starts_with(Matched::UNSURE));
        let (told, named) = if sure.is_empty() { (unsure, sure) } else { (sure, unsure) };
        for rule in told {
            let _ = write!(text, " {} [{}]", line(&rule.reason, 300), rule.name);
        }
        if !named.is_empty() {
            let _ = write!(
                text,
                " May also apply: {}.",
                named.iter().map(|rule| rule.name.as_str()).collect::<Vec<_>>().join(", ")
            );
        }
        for warning in shown.iter().flat_map(|shown| &shown.warnings).take(MAX_LINES) {
            let _ = write!(text, "\nWarning: a check doubts “{}” {}", line(&warning.passage, 400), warning.reason);
        }
        let doubted = shown.iter().flat_map(|shown| &shown.controls).filter(|control| control.trust < Trust::User);
        for control in doubted.take(MAX_LINES) {
            let _ = write!(text, "\n{}: {}", control.control, line(&control.value, 200));
            if let Some(source) = &control.source {
                let lead = source.before.chars().count().saturating_sub(60);
                let before: String = source.before.chars().skip(lead).collect();
                let around = [line(&before, 60), line(&source.excerpt, 200), line(&source.after, 60)].concat();
                let _ =
                    write!(text, "\n  It came from {} ({}), not from you: “{around}”", source.source, control.trust);
            }
        }
        let written = resource.and_then(|resource| resource.get("writes")?.as_array()).unwrap_or_default();
        let placed = written
            .iter()
            .filter(|file| file.get("temporary").is_none())
            .filter_map(|file| Some((file.get("path")?.as_str()?, file.get("place")?.as_str()?)));
        for (path, place) in placed.filter(|(_, place)| *place != "workspace").take(MAX_LINES) {
            let _ = write!(text, "\nIt may change {} ({place}).", line(path, 200));
        }
        let list = |name| resource.and_then(|resource| resource.get(name)?.as_array()).unwrap_or_default();
        for file in list("loses").iter().filter_map(Json::as_str).take(MAX_LINES) {
            let _ = write!(text, "\ngit cannot bring back what is in {}.", line(file, 200));
        }
        let recipes =
            list("runs").iter().filter_map(|run| Some((run.get("via")?.as_str()?, run.get("line")?.as_str()?)));
        for (task, command) in recipes.take(MAX_LINES) {
            let _ = write!(text, "\n{} runs: {}", line(task, 100), line(command, 200));
        }
        for memory in shown.iter().flat_map(|shown| &shown.remember).take(MAX_LINES) {
            let _ =
                write!(text, "\nAfter a yes, {} is remembered for [{}] alone.", line(&memory.value, 200), memory.rule);
        }
        // The host's prompt has only yes and no, so a yes is the lasting one where the rule offers that.
        let covers = answer.approval.iter().flat_map(|approval| [&approval.remembers, &approval.lasting]);
        text.extend(
            covers
                .flatten()
                .last()
                .map(|sentence| format!("\n{}", sentence.replace("With a lasting approval,", "A yes lasts:"))),
        );
        Reply::decision(host, EventName::PreToolUse, "ask", &text)
    }

    /// Has the model read `content` in place of what the tool returned.
    pub(super) fn replace(host: Host, content: &Json) -> Reply {
        if host != Host::ClaudeCode {
            // These hosts replace a result only by the reason for blocking it.
            let text = content.as_str().map_or_else(|| content.to_string(), str::to_owned);
            return Reply::Output(json!({"decision": "block", "reason": text}).to_string());
        }
        let specific = format!(r#"{{"hookEventName":"PostToolUse","updatedToolOutput":{content}}}"#);
        Reply::Output(format!(r#"{{"hookSpecificOutput":{specific}}}"#))
    }

    fn decision(host: Host, event: EventName, decision: &str, reason: &str) -> Reply {
        let event = if event == EventName::PreSkillShellCommand { "PreSkillShellCommand" } else { "PreToolUse" };
        let specific =
            json!({"hookEventName": event, "permissionDecision": decision, "permissionDecisionReason": reason});
        let output = match host {
            Host::GeminiCli => json!({"decision": decision, "reason": reason, "systemMessage": reason}),
            Host::ClaudeCode | Host::Codex => json!({ "hookSpecificOutput": specific }),
        };
        Reply::Output(output.to_string())
    }
}

/// Someone else's text, on one line, where it cannot pass for ours.
fn line(text: &str, limit: usize) -> String {
    let kept: String = text.chars().take(limit).collect();
    format!("{}{}", visible(&kept).replace('\n', "\\n"), if kept.len() < text.len() { "…" } else { "" })
}
