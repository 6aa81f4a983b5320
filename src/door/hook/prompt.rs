//! Which part of a prompt is the user's own words, and which files it brings along.

use std::path::Path;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::hosts::claude_code::{Stretch, read_transcript};
use super::hosts::gemini_cli::REFERENCED_FILES;
use crate::model::Event;

/// Hosts put these around text in a prompt that the user did not type.
const MACHINE_TAGS: [&str; 11] = [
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
    "hook_prompt",
];
/// Claude Code writes its transcript a moment late. This is how long a line is waited for.
pub const MAX_LAG: Duration = Duration::from_millis(500);
pub const POLL: Duration = Duration::from_millis(20);
const MAX_MENTIONS: usize = 64;

/// A prompt that the gate has not been told yet. A stored format.
#[derive(Serialize, Deserialize)]
pub struct Prompt {
    pub text: String,
    /// Whether a person typed it, once that is known.
    pub typed: Option<bool>,
    /// Whether something came with it that the hook is not shown.
    pub attached: bool,
}

impl Prompt {
    /// The user's own words and whatever came with them. What is not known to be typed is not the user's.
    pub fn events(&self) -> Vec<Event> {
        let quoted = |text: &str| Event::Quoted { text: text.to_owned() };
        if self.typed != Some(true) {
            return vec![quoted(&self.text)];
        }
        let (prompt, files) = self.text.split_once(REFERENCED_FILES).unwrap_or((&self.text, ""));
        let mut events = match machine_made(prompt) {
            None => vec![Event::user(prompt)],
            Some(("", inner, _)) if !inner.starts_with("<pasted") && !inner.starts_with("<ide") => vec![quoted(prompt)],
            Some((before, inner, after)) => vec![Event::user(format!("{before}\n{after}")), quoted(inner)],
        };
        if !files.is_empty() {
            events.push(quoted(files));
        } else if self.attached || self.mentions().next().is_some() {
            events.push(quoted("(an attachment, which the hook is not shown)"));
        }
        events
    }

    /// The paths that may be meant by each `@path` or `@"a path"`. The host shows those files to the model with no call.
    pub fn mentions(&self) -> impl Iterator<Item = &str> {
        let starts = self.text.match_indices('@').filter_map(|(at, _)| self.text.split_at_checked(at));
        let starts = starts.filter(|(before, _)| !before.ends_with(char::is_alphanumeric)).take(MAX_MENTIONS);
        let paths = starts.filter_map(|(_, mention)| match mention.strip_prefix("@\"") {
            Some(quoted) => quoted.split('"').next(),
            None => mention.get(1..)?.split(char::is_whitespace).next(),
        });
        // `#L3-9` names lines, and a sentence may end just after the path.
        let bare = paths.filter_map(|path| path.split('#').next());
        bare.map(|path| path.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '\'', '`']))
            .filter(|path| !path.is_empty())
    }
}

/// Finds in Claude Code's transcript, from the byte `start` on, who wrote those of `prompts` that are in doubt.
pub async fn attribute(prompts: &mut [Prompt], transcript: &Path, start: u64, may_wait: bool) -> Stretch {
    let began = Instant::now();
    loop {
        let stretch = read_transcript(transcript, start);
        for prompt in prompts.iter_mut().filter(|prompt| prompt.typed.is_none()) {
            prompt.typed =
                stretch.prompts.iter().rfind(|(text, _)| text.trim() == prompt.text.trim()).map(|(_, typed)| *typed);
        }
        // Do not wait for a slash command or a notice: the transcript rewords or omits it.
        let is_late = |prompt: &Prompt| prompt.typed.is_none() && !prompt.text.starts_with(['/', '<']);
        if !may_wait || began.elapsed() >= MAX_LAG || !prompts.iter().any(is_late) {
            return stretch;
        }
        tokio::time::sleep(POLL).await;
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
