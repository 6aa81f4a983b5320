//! What Claude Code's transcript and settings say, and its events do not.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use memchr::memmem;
use serde_json::Value;

use super::Host;
use crate::door::hook::Environment;
use crate::effects::read_text;

/// Only lines with one of these are parsed.
const MARKS: [&str; 3] = [r#""promptSource""#, r#""queued_command""#, r#""additionalWorkingDirectories""#];

/// What a stretch of a transcript says.
#[derive(Default)]
pub struct Stretch {
    /// Each prompt's text, and whether a person typed it.
    pub prompts: Vec<(String, bool)>,
    /// The folders that are added to the workspace, if it says.
    pub added: Option<Vec<PathBuf>>,
    /// Where its last whole line ends.
    pub end: u64,
}

/// Reads the transcript from the byte `start` on. What cannot be read says nothing.
pub fn read_transcript(transcript: &Path, start: u64) -> Stretch {
    let size = transcript.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
    // If the file is now shorter than `start`, it was rewritten: read it from the beginning.
    let mut stretch = Stretch { end: if size >= Some(start) { start } else { 0 }, ..Stretch::default() };
    let Some(mut file) = size.and_then(|_| File::open(transcript).ok()).map(BufReader::new) else { return stretch };
    let (mut line, sought) = (Vec::new(), file.seek(SeekFrom::Start(stretch.end)).is_ok());
    while sought && file.read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
        if MARKS.iter().any(|mark| memmem::find(&line, mark.as_bytes()).is_some()) {
            serde_json::from_slice(&line).into_iter().for_each(|row| stretch.add(&row));
        }
        stretch.end += if line.ends_with(b"\n") { line.len() as u64 } else { 0 };
        line.clear();
    }
    stretch
}

impl Stretch {
    fn add(&mut self, row: &Value) {
        let text = |pointer| row.pointer(pointer).and_then(Value::as_str);
        let is_human = |pointer| text(pointer).is_none_or(|origin| origin == "human");
        let (content, typed) = match (text("/type"), text("/attachment/type")) {
            (Some("user"), _) => (
                row.pointer("/message/content"),
                matches!(text("/promptSource"), Some("typed" | "queued"))
                    && is_human("/turnOrigin")
                    && is_human("/origin/kind"),
            ),
            // A prompt that came while the model was at work.
            (_, Some("queued_command")) => {
                (row.pointer("/attachment/prompt"), text("/attachment/origin/kind") == Some("human"))
            }
            _ => (None, false),
        };
        let blocks = content.map(|content| content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice));
        let texts = blocks.into_iter().flatten().filter_map(|block| block.get("text").unwrap_or(block).as_str());
        self.prompts.extend(texts.map(|text| (text.to_owned(), typed)));
        if let Some(folders) =
            row.pointer("/attachment/snapshot/additionalWorkingDirectories").and_then(Value::as_array)
        {
            self.added = Some(folders.iter().filter_map(Value::as_str).map(PathBuf::from).collect());
        }
    }
}

/// Whether the settings leave no way for a command to run outside the sandbox, but for the call's own request.
pub fn is_sandboxed(environment: &Environment, workspace: &Path) -> bool {
    let host = Host::ClaudeCode;
    let managed = host.managed().map(|folder| folder.join("managed-settings.json"));
    let files = environment.settings(host, workspace).chain(managed);
    let sandboxes: Vec<Value> = files
        .filter_map(|file| Some(serde_json::from_str::<Value>(&read_text(&file)?).ok()?.get_mut("sandbox")?.take()))
        .collect();
    let is_on = |name| {
        let mut values = sandboxes.iter().filter_map(|sandbox| sandbox.get(name)).peekable();
        values.peek().is_some() && values.all(|value| value == true)
    };
    let is_empty =
        |pointer| sandboxes.iter().filter_map(|sandbox| sandbox.pointer(pointer)?.as_array()).all(Vec::is_empty);
    // Without `failIfUnavailable`, Claude Code runs commands unconfined where its sandbox cannot start.
    is_on("enabled")
        && is_on("failIfUnavailable")
        && is_empty("/excludedCommands")
        && is_empty("/filesystem/allowWrite")
        && sandboxes
            .iter()
            .all(|sandbox| sandbox.pointer("/filesystem/disabled").is_none_or(|disabled| disabled == false))
}
