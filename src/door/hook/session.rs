//! What the hook notes about a session beside the gate's record, in `sessions/` of the state folder.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use memchr::memmem;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::input::{EventName, Input};
use super::prompt::Prompt;
use crate::gate::make_private_folder;
use crate::model::{Json, from_json};
use crate::permit::sha256_hex;

/// More of a transcript than this is not searched for where it came from.
const MAX_TRANSCRIPT: u64 = 64 << 20;
const MAX_PARENTS: usize = 8;
/// Three times as long as Claude Code keeps a transcript by default.
const KEPT: Duration = Duration::from_secs(90 * 24 * 60 * 60);
const FOLDER: &str = "sessions";
const TOTALS: &str = "totals";
/// After this long, a question that nobody has answered no longer holds up other calls.
const MAX_CLAIM: Duration = Duration::from_secs(60 * 60);
/// The fields by which a transcript's lines name the session that they were written in.
const SESSION_FIELDS: [&str; 3] = ["sessionId", "requestSessionId", "forked_from_id"];
/// A transcript with one of these holds a tool's result.
const RESULT_MARKS: [&str; 3] = [r#""tool_result""#, r#""function_call_output""#, r#""functionResponse""#];

/// The files of one session.
pub struct SessionFiles(PathBuf);

/// A stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionState {
    /// Where the session began.
    pub workspace: Option<PathBuf>,
    /// The folders that the user has added to that.
    pub added: Vec<PathBuf>,
    /// Whether it carries on from other sessions, and it is not yet known from which.
    pub forked: bool,
    /// Whether a person typed its latest prompt.
    pub attended: bool,
    /// The prompts that the gate has not been told, oldest first.
    pub prompts: Vec<Prompt>,
    /// How much of the transcript has been searched for prompts.
    pub searched: u64,
    /// The latest calls that the person was asked about, oldest first.
    pub asked: Vec<OpenPrompt>,
    /// The permitted calls whose results have not come.
    pub running: Vec<Running>,
    /// The latest files that the agent has made, and those that it has changed.
    pub created: Vec<PathBuf>,
    pub edited: Vec<PathBuf>,
    /// Where the output of earlier calls is kept.
    pub outputs: Vec<Output>,
}

/// A permitted call.
#[derive(Serialize, Deserialize)]
pub struct Running {
    pub call_id: SmolStr,
    /// Its tool, while the gate waits for its result.
    pub tool: Option<SmolStr>,
    pub started: SystemTime,
    /// The files that it writes, which do not exist yet.
    pub creates: Vec<PathBuf>,
}

/// A file or a background task that holds what an earlier call printed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// The file's path, or the task's id.
    pub name: String,
    /// The labelled files that the call printed.
    pub sources: Vec<PathBuf>,
    /// The call's tool and its arguments, if this is the call's own result.
    pub call: Option<(SmolStr, Json)>,
}

/// Adds those of `items` that are new to `list`, and forgets the oldest past `limit`.
pub fn remember<T: PartialEq>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>, limit: usize) {
    for item in items.into_iter().take(limit) {
        if !list.contains(&item) {
            list.push(item);
        }
    }
    list.drain(..list.len().saturating_sub(limit));
}

/// A call that the host was told to ask about.
#[derive(Serialize, Deserialize)]
pub struct OpenPrompt {
    pub call_id: SmolStr,
    /// As it was then: the call itself may move the working folder or the files.
    pub resource: Option<Json>,
    /// The rules that the person was shown.
    pub rules: Vec<SmolStr>,
    /// Its request for approval, until that is withdrawn.
    pub approval: Option<SmolStr>,
    /// The files that it writes, which do not exist yet.
    #[serde(default)]
    pub creates: Vec<PathBuf>,
    /// Whether the person was told that a yes lasts.
    #[serde(default)]
    pub lasting: bool,
}

/// What a session's model had read before the hook first heard of the session.
pub enum Past {
    Nothing,
    /// It was forked from these sessions.
    Sessions(Vec<SmolStr>),
    Unknown,
}

impl SessionFiles {
    pub fn new(state: &Path, id: &str) -> SessionFiles {
        SessionFiles(state.join(FOLDER).join(sha256_hex(id.as_bytes())))
    }

    pub fn is_known(&self) -> bool {
        self.0.exists()
    }

    /// Reads and changes the notes, under a lock that other hook processes respect.
    pub fn update<T>(&self, change: impl FnOnce(&mut SessionState) -> T) -> anyhow::Result<T> {
        let update = || -> anyhow::Result<T> {
            let lock = self.create("lock")?;
            lock.lock()?;
            let before = if self.is_known() { fs::read(&self.0)? } else { Vec::new() };
            let mut notes = if before.is_empty() { SessionState::default() } else { from_json(&before)? };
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

    /// The notes as they are now. They are replaced whole, so reading takes no lock.
    pub fn read(&self) -> anyhow::Result<SessionState> {
        let read = || anyhow::Ok(from_json(&fs::read(&self.0)?)?);
        read().with_context(|| format!("cannot read the session's notes in {}", self.0.display()))
    }

    /// Notes that the session, which has notes, is still in use.
    pub fn touch(&self) -> io::Result<()> {
        File::options().write(true).open(&self.0)?.set_modified(SystemTime::now())
    }

    /// Notes that the model has read something that the record lacks.
    pub fn mark_unrecorded_read(&self) -> io::Result<()> {
        self.create("loss").map(drop)
    }

    pub fn has_unrecorded_read(&self) -> bool {
        self.0.with_extension("loss").exists()
    }

    pub fn clear_unrecorded_read(&self) {
        // If removal fails, the next event just reports the unseen content again.
        let _ = fs::remove_file(self.0.with_extension("loss"));
    }

    /// Claims the single slot, shared by all sessions, for an unanswered call that counts towards a total. Returns
    /// `false` if another call has it.
    pub fn claim_totals(&self, call: &str) -> anyhow::Result<bool> {
        let (file, claim) = (self.0.with_file_name(TOTALS), self.claim(call));
        let lock = File::options().create(true).append(true).open(file.with_extension("lock"))?;
        lock.lock()?;
        let is_fresh = file
            .metadata()
            .and_then(|file| file.modified())
            .is_ok_and(|time| !time.elapsed().is_ok_and(|age| age > MAX_CLAIM));
        let is_free = !is_fresh || fs::read_to_string(&file)? == claim;
        if is_free {
            fs::write(&file, claim)?;
        }
        Ok(is_free)
    }

    /// Frees the slot that `claim_totals` took, if a call of this session whose id begins with `call` has it.
    pub fn release_totals(&self, call: &str) {
        let file = self.0.with_file_name(TOTALS);
        if fs::read_to_string(&file).is_ok_and(|claim| claim.starts_with(&self.claim(call))) {
            // If removal fails, the claim expires after `MAX_CLAIM`.
            let _ = fs::remove_file(file);
        }
    }

    fn claim(&self, call: &str) -> String {
        format!("{} {call}", self.0.display())
    }

    fn create(&self, extension: &str) -> io::Result<File> {
        let open = || File::options().create(true).append(true).open(self.0.with_extension(extension));
        open().or_else(|_| self.0.parent().map_or(Ok(()), make_private_folder).and_then(|()| open()))
    }
}

/// Removes the files of the sessions that are long over. One that comes back all the same has an unknown past.
pub fn prune(state: &Path) {
    let is_recent = |file: &Path| {
        file.metadata().and_then(|file| file.modified()).is_ok_and(|time| !time.elapsed().is_ok_and(|age| age > KEPT))
    };
    for file in state.join(FOLDER).read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        if !is_recent(&file.with_extension("")) && !is_recent(&file) {
            // If removal fails, it is tried again when the next session ends.
            let _ = fs::remove_file(file);
        }
    }
}

/// Called when handling `event` failed. The model sees a result anyway,
/// so mark the session as having an unrecorded read.
pub fn note_unrecorded_read(state: &Path, event: &[u8]) {
    let read_anyway = |input: &Input| {
        let resumed = input.hook_event_name == EventName::SessionStart && continues(input);
        matches!(input.hook_event_name, EventName::PostToolUse | EventName::PostToolUseFailure)
            || (resumed && !SessionFiles::new(state, &input.session_id).is_known())
    };
    let session = match Input::read(event) {
        Ok(input) => Some(input).filter(read_anyway).map(|input| input.session_id),
        // An event that is too large is cut short, but these fields come early in it.
        Err(_) => strings_of("session_id", event).next().filter(|_| {
            strings_of("hook_event_name", event)
                .take(1)
                .any(|name| name.starts_with("PostToolUse") || name == "AfterTool")
        }),
    };
    if let Some(session) = session {
        // If even this fails, so does every later call.
        let _ = SessionFiles::new(state, &session).mark_unrecorded_read();
    }
}

/// Each plain string that follows `key` in compact JSON, which need not be whole.
fn strings_of<'j>(key: &str, json: &'j [u8]) -> impl Iterator<Item = SmolStr> + use<'j> {
    let lead = format!(r#""{key}":""#);
    let skipped = lead.len();
    memmem::find_iter(json, &lead).into_owned().map(move |at| {
        let text = json.get(at + skipped..).and_then(|rest| rest.split(|byte| *byte == b'"').next());
        String::from_utf8_lossy(text.unwrap_or_default()).into()
    })
}

/// Whether the event starts a session that has a past.
pub fn continues(input: &Input) -> bool {
    input.hook_event_name == EventName::SessionStart
        && input.source.as_ref().is_some_and(|source| source != "startup" && source != "clear")
}

/// What the session read before the hook saw it. No event names a fork's parents, so they are found in its transcript.
pub fn past(state: &Path, input: &Input, forked: bool) -> Past {
    let mut transcript = Vec::new();
    if let Some(path) = input.transcript_path.as_ref().filter(|path| path.is_file()) {
        let read = File::open(path).and_then(|file| file.take(MAX_TRANSCRIPT).read_to_end(&mut transcript));
        if !read.is_ok_and(|length| (length as u64) < MAX_TRANSCRIPT) {
            return Past::Unknown;
        }
    }
    let mut others: Vec<SmolStr> = Vec::new();
    for id in SESSION_FIELDS.iter().flat_map(|field| strings_of(field, &transcript)) {
        if id != input.session_id && !others.contains(&id) && others.len() <= MAX_PARENTS {
            others.push(id);
        }
    }
    let accounted = |id: &SmolStr| {
        let session = SessionFiles::new(state, id);
        session.is_known() && !session.has_unrecorded_read() && session.update(|notes| !notes.forked).unwrap_or(false)
    };
    if (1..=MAX_PARENTS).contains(&others.len()) && others.iter().all(accounted) {
        Past::Sessions(others)
    } else if forked || RESULT_MARKS.iter().any(|mark| memmem::find(&transcript, mark.as_bytes()).is_some()) {
        Past::Unknown
    } else {
        Past::Nothing
    }
}
