//! What the hook notes about a session beside the gate's record, in `sessions/` of the state folder.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Context;
use memchr::memmem;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::input::{Input, Moment};
use crate::gate::make_private_folder;
use crate::model::{Json, from_json};
use crate::permit::sha256_hex;

/// More of a transcript than this is not searched for where it came from.
const LONGEST_TRANSCRIPT: u64 = 64 << 20;
const MOST_PARENTS: usize = 8;

/// The files of one session.
pub struct Session(PathBuf);

/// A stored format.
#[derive(Default, Serialize, Deserialize)]
pub struct Notes {
    /// Where the session began.
    pub workspace: Option<PathBuf>,
    /// The latest calls that the person was asked about, oldest first.
    pub asked: Vec<Asked>,
}

/// A call that Claude Code was told to ask about.
#[derive(Serialize, Deserialize)]
pub struct Asked {
    pub call_id: SmolStr,
    /// As it was then: the call itself may move the working folder or the files.
    pub resource: Option<Json>,
    /// The rules that the person was shown.
    pub rules: Vec<SmolStr>,
    /// Its request for approval, until that is withdrawn.
    pub approval: Option<SmolStr>,
}

/// What a session's model had read before the hook first heard of the session.
pub enum Past {
    Nothing,
    /// It was forked from these sessions.
    Sessions(Vec<SmolStr>),
    Unknown,
}

impl Session {
    pub fn new(state: &Path, id: &str) -> Session {
        Session(state.join("sessions").join(sha256_hex(id.as_bytes())))
    }

    pub fn is_known(&self) -> bool {
        self.0.exists()
    }

    /// Reads and changes the notes, under a lock that other hook processes respect.
    pub fn update<T>(&self, change: impl FnOnce(&mut Notes) -> T) -> anyhow::Result<T> {
        let update = || -> anyhow::Result<T> {
            let lock = self.create("lock")?;
            lock.lock()?;
            let before = if self.is_known() { fs::read(&self.0)? } else { Vec::new() };
            let mut notes = if before.is_empty() { Notes::default() } else { from_json(&before)? };
            let outcome = change(&mut notes);
            let after = serde_json::to_vec(&notes)?;
            if after != before {
                let partial = self.0.with_extension("partial");
                fs::write(&partial, after)?;
                fs::rename(partial, &self.0)?;
            }
            Ok(outcome)
        };
        update().with_context(|| format!("cannot keep the session's notes in {}", self.0.display()))
    }

    /// Notes that the model has read something that the record lacks.
    pub fn mark_loss(&self) -> io::Result<()> {
        self.create("loss").map(drop)
    }

    pub fn has_loss(&self) -> bool {
        self.0.with_extension("loss").exists()
    }

    pub fn clear_loss(&self) {
        // A mark that stays is only recorded once more.
        let _ = fs::remove_file(self.0.with_extension("loss"));
    }

    fn create(&self, extension: &str) -> io::Result<File> {
        let open = || File::options().create(true).append(true).open(self.0.with_extension(extension));
        open().or_else(|_| self.0.parent().map_or(Ok(()), make_private_folder).and_then(|()| open()))
    }
}

/// After a failure on `event`: Claude Code cannot hold back a result, so the session's next event assumes the worst.
pub fn note_loss(state: &Path, event: &[u8]) {
    let read_anyway = |input: &Input| {
        let resumed = input.hook_event_name == Moment::SessionStart && continues(input);
        matches!(input.hook_event_name, Moment::PostToolUse | Moment::PostToolUseFailure)
            || (resumed && !Session::new(state, &input.session_id).is_known())
    };
    if let Some(input) = Input::read(event).ok().filter(read_anyway) {
        // If even this fails, so does every later call.
        let _ = Session::new(state, &input.session_id).mark_loss();
    }
}

fn continues(input: &Input) -> bool {
    input.hook_event_name == Moment::SessionStart
        && input.source.as_ref().is_some_and(|source| source != "startup" && source != "clear")
}

/// No event names the session that a fork came from, but its transcript's lines do.
pub fn past(state: &Path, input: &Input) -> Past {
    let mut transcript = Vec::new();
    if let Some(path) = input.transcript_path.as_ref().filter(|path| path.is_file()) {
        let read = File::open(path).and_then(|file| file.take(LONGEST_TRANSCRIPT).read_to_end(&mut transcript));
        if !read.is_ok_and(|length| (length as u64) < LONGEST_TRANSCRIPT) {
            return Past::Unknown;
        }
    }
    let key = br#""sessionId":""#;
    let mut others: Vec<SmolStr> = Vec::new();
    for at in memmem::find_iter(&transcript, key) {
        let id = transcript.get(at + key.len()..).and_then(|rest| rest.split(|byte| *byte == b'"').next());
        let id = SmolStr::from(String::from_utf8_lossy(id.unwrap_or_default()));
        if id != input.session_id && !others.contains(&id) && others.len() <= MOST_PARENTS {
            others.push(id);
        }
    }
    let accounted = |id: &SmolStr| Session::new(state, id).is_known() && !Session::new(state, id).has_loss();
    if (1..=MOST_PARENTS).contains(&others.len()) && others.iter().all(accounted) {
        Past::Sessions(others)
    } else if continues(input) || memmem::find(&transcript, br#""tool_result""#).is_some() {
        Past::Unknown
    } else {
        Past::Nothing
    }
}
