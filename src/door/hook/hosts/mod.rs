//! The coding agents that can run the hook. Each one's calls are put in Claude Code's terms, so one policy serves all.

pub(super) mod claude_code;
mod codex;
pub(super) mod gemini_cli;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::Environment;
use super::input::Input;
use crate::model::Json;

/// A coding agent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Host {
    /// Anthropic's Claude Code
    #[default]
    ClaudeCode,
    /// OpenAI's Codex
    Codex,
    /// Google's Gemini CLI
    GeminiCli,
}

/// A call in Claude Code's terms.
pub struct ToolCall {
    pub name: SmolStr,
    pub args: Json,
    /// The folder that it runs in, if that is not the event's.
    pub folder: Option<PathBuf>,
}

impl Host {
    /// Its word on the command line.
    pub fn word(self) -> &'static str {
        match self {
            Host::ClaudeCode => "claude-code",
            Host::Codex => "codex",
            Host::GeminiCli => "gemini-cli",
        }
    }

    /// Its name in a sentence.
    pub fn title(self) -> &'static str {
        match self {
            Host::ClaudeCode => "Claude Code",
            Host::Codex => "Codex",
            Host::GeminiCli => "Gemini CLI",
        }
    }

    /// The events that the hook must receive. The first is the prompt event, and the second comes before a call.
    pub fn events(self) -> &'static [&'static str] {
        match self {
            Host::ClaudeCode => &[
                "UserPromptSubmit",
                "PreToolUse",
                "PreSkillShellCommand",
                "PostToolUse",
                "PostToolUseFailure",
                "PostToolBatch",
                "SessionStart",
                "SessionEnd",
            ],
            Host::Codex => &["UserPromptSubmit", "PreToolUse", "PostToolUse", "SessionStart", "SessionEnd"],
            Host::GeminiCli => &["BeforeAgent", "BeforeTool", "AfterTool", "SessionStart", "SessionEnd"],
        }
    }

    /// The name of the folder of its settings, in the home folder and in a project.
    pub fn folder(self) -> &'static str {
        match self {
            Host::ClaudeCode => ".claude",
            Host::Codex => ".codex",
            Host::GeminiCli => ".gemini",
        }
    }

    /// The files in that folder that can switch hooks off. The user's hooks go in the first, and a project's in the last.
    pub fn settings(self) -> &'static [&'static str] {
        match self {
            Host::ClaudeCode => &["settings.json", "settings.local.json"],
            Host::Codex => &["hooks.json", "config.toml", "hooks.json"],
            Host::GeminiCli => &["settings.json"],
        }
    }

    /// Where an administrator's settings are, on any system.
    pub(super) fn managed(self) -> impl Iterator<Item = &'static Path> {
        let folders: &[&str] = match self {
            Host::ClaudeCode => {
                &["/etc/claude-code", "/Library/Application Support/ClaudeCode", r"C:\Program Files\ClaudeCode"]
            }
            Host::Codex => &["/etc/codex"],
            Host::GeminiCli => {
                &["/etc/gemini-cli", "/Library/Application Support/GeminiCli", r"C:\ProgramData\gemini-cli"]
            }
        };
        folders.iter().map(Path::new).filter(|folder| folder.is_absolute())
    }

    pub(super) fn translate(self, name: SmolStr, args: Json, input: &Input) -> ToolCall {
        match self {
            Host::ClaudeCode => ToolCall { name, args, folder: None },
            Host::Codex => codex::translate(name, args),
            Host::GeminiCli => gemini_cli::translate(name, args, input.mcp_context.as_ref()),
        }
    }

    /// Whether a person typed `prompt`. `None` if that can only be told once the model has answered.
    pub(super) fn is_typed(self, prompt: &str, input: &Input, environment: &Environment) -> Option<bool> {
        let transcript = input.transcript_path.as_deref();
        match self {
            _ if input.agent_id.is_some() => Some(false),
            Host::ClaudeCode => match &input.source {
                Some(source) => Some(source == "user"),
                None => (transcript.is_none() || environment.attended == Some(false)).then_some(false),
            },
            Host::Codex => Some(transcript.is_some_and(codex::is_interactive)),
            Host::GeminiCli => {
                Some(transcript.is_some_and(|file| gemini_cli::was_typed(prompt, &input.session_id, file)))
            }
        }
    }
}

/// The fields of `args` that `names` lists, each as its own name and then Claude Code's.
fn renamed(args: &Json, names: &[(&str, &str)]) -> Json {
    crate::effects::object(names.iter().filter_map(|(own, name)| Some((*name, args.get(own)?.clone()))))
}
