//! One event in, one reply out: sessions, their prompts and their results.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;
use foldhash::HashMap;
use parking_lot::Mutex;
use smol_str::SmolStr;

use super::call::{self, Call, Touched};
use super::disclosure::{ReadTool, text_of};
use super::input::{ANY_TASK, EventName, Input};
use super::prompt::{self, MAX_LAG, POLL, Prompt};
use super::session::{self, Output, Past, SessionFiles, SessionState, remember};
use super::{Environment, HookClient, Host, Reply};
use crate::effects::{Access, Files, Secrets};
use crate::lang::{Diagnostics, Program, SourceFile, read_sources};
use crate::model::{Event, Json, Opening, Principal, Request};
use crate::provenance::as_error;

/// How many of the files that the agent has written, and of the places that hold earlier output, a session remembers.
const MAX_WRITTEN: usize = 128;
const MAX_OUTPUTS: usize = 64;
/// The fields of a result that say where the rest of it is kept.
const OUTPUT_FIELDS: [&str; 5] =
    ["backgroundOutputPath", "persistedOutputPath", "rawOutputPath", "backgroundTaskId", "taskId"];

/// How the hook was started.
#[derive(Clone)]
pub struct Setup {
    /// The agent that it was set up for.
    pub host: Host,
    /// The state folder, absolute.
    pub state: PathBuf,
    /// The policy's file or folder, and then the project's additions if it has any; absolute.
    pub policies: Vec<PathBuf>,
    /// The other files that make the hook run, such as its binary.
    pub own_files: Vec<PathBuf>,
    /// The files that hold a server's tokens or the store's key, if they are not in the state folder.
    pub token_files: Vec<PathBuf>,
    /// Whom the agent acts for.
    pub principal: Principal,
    /// The conversation to feed, in place of one for each session.
    pub conversation: Option<SmolStr>,
}

impl Setup {
    /// The files of the whole policy.
    pub fn sources(&self) -> Result<Vec<SourceFile>, Diagnostics> {
        Ok(self.policies.iter().map(|policy| read_sources(policy)).collect::<Result<Vec<_>, _>>()?.concat())
    }
}

/// Answers a host's events from a gate.
pub struct Hook {
    pub(super) link: HookClient,
    /// Says which tools and which fields of `resource` are declared.
    pub(super) program: Arc<Program>,
    pub(super) setup: Setup,
    /// Each session's conversation.
    joined: Mutex<HashMap<SmolStr, SmolStr>>,
    /// For each session with an event under way: a lock that is held while it is opened and its prompts are reported, so
    /// that no parallel call is decided without them.
    catching_up: Mutex<HashMap<SmolStr, Arc<tokio::sync::Mutex<()>>>>,
    /// Held while a call that counts towards a total is decided.
    pub(super) counting: tokio::sync::Mutex<()>,
}

/// One event, and what it belongs to.
pub(super) struct EventContext<'a> {
    pub hook: &'a Hook,
    pub host: Host,
    pub input: Input<'a>,
    pub session: SessionFiles,
    pub conversation: SmolStr,
    pub environment: &'a Environment,
}

impl Hook {
    /// `program` is the policy that the gate behind `link` runs.
    pub fn new(link: HookClient, program: Arc<Program>, setup: Setup) -> Hook {
        let (joined, catching_up, counting) = Default::default();
        Hook { link, program, setup, joined, catching_up, counting }
    }

    /// Answers one event. An error must block.
    pub async fn handle(&self, event: &[u8], environment: &Environment) -> anyhow::Result<Reply> {
        let input = Input::read(event)?;
        let (name, host) = (input.hook_event_name, input.host(self.setup.host));
        if name == EventName::Other {
            return Ok(Reply::Silent);
        }
        let session = SessionFiles::new(&self.setup.state, &input.session_id);
        let catching_up = self.session_lock(&input.session_id).lock_owned().await;
        let is_new = !session.is_known();
        let prompt =
            (name == EventName::UserPromptSubmit).then(|| input.prompt.clone().context("the event has no `prompt`"));
        let prompt = prompt.transpose()?.map(|text| Prompt {
            typed: host.is_typed(&text, &input, environment),
            attached: input.attachments.as_ref().is_some_and(|attachments| !attachments.is_empty()),
            text,
        });
        let (forked, has_prompts) = session.update(|notes| {
            notes.workspace = notes.workspace.take().or(input.cwd.clone());
            notes.forked |= is_new && session::continues(&input);
            notes.attended = prompt.as_ref().map_or(notes.attended, |prompt| prompt.typed == Some(true));
            notes.prompts.extend(prompt);
            (notes.forked, !notes.prompts.is_empty())
        })?;
        // Put off opening a fork's conversation:
        // the transcript that names its parents is written only after the model answers.
        if forked && matches!(name, EventName::SessionStart | EventName::UserPromptSubmit | EventName::SessionEnd) {
            return Ok(Reply::Silent);
        }
        let conversation = self.join(&input, &session, is_new || forked, forked).await?;
        let turn = EventContext { hook: self, host, input, session, conversation, environment };
        if turn.session.has_unrecorded_read() {
            turn.report_unseen_content().await?;
        }
        if has_prompts
            || (name == EventName::PreToolUse && host == Host::ClaudeCode && turn.input.transcript_path.is_some())
        {
            // The model has read the prompts either way, so if reporting fails, mark an unrecorded read.
            turn.report_prompts()
                .await
                .or_else(|error| turn.session.mark_unrecorded_read().map_err(Into::into).and(Err(error)))?;
        }
        drop(catching_up);
        match name {
            EventName::PreToolUse | EventName::PreSkillShellCommand => return turn.decide().await,
            EventName::PostToolUse | EventName::PostToolUseFailure => return turn.record_result().await,
            EventName::PostToolBatch => turn.close_batch().await?,
            EventName::UserPromptSubmit => turn.withdraw_open_prompts().await?,
            EventName::SessionEnd => {
                turn.withdraw_open_prompts().await?;
                self.joined.lock().remove(&turn.input.session_id);
                session::prune(&self.setup.state);
            }
            EventName::SessionStart | EventName::Other => {}
        }
        Ok(Reply::Silent)
    }

    fn session_lock(&self, session: &SmolStr) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = self.catching_up.lock();
        locks.retain(|_, lock| Arc::strong_count(lock) > 1);
        locks.entry(session.clone()).or_default().clone()
    }

    /// Gives the session's conversation. One that `is_new` to the gate inherits from the sessions that it carries on.
    async fn join(
        &self,
        input: &Input<'_>,
        session: &SessionFiles,
        is_new: bool,
        forked: bool,
    ) -> anyhow::Result<SmolStr> {
        if let Some(id) = self.joined.lock().get(&input.session_id).filter(|_| !is_new) {
            return Ok(id.clone());
        }
        let (mut opening, began) = (self.opening(&input.session_id), Instant::now());
        let mut past = if is_new { session::past(&self.setup.state, input, forked) } else { Past::Nothing };
        while forked && matches!(past, Past::Unknown) && began.elapsed() < MAX_LAG {
            tokio::time::sleep(POLL).await;
            past = session::past(&self.setup.state, input, forked);
        }
        match past {
            Past::Sessions(sessions) if self.setup.conversation.is_none() => {
                for parent in sessions {
                    opening.parents.push(self.link.open(self.opening(&parent)).await?);
                }
            }
            Past::Sessions(_) | Past::Unknown => session.mark_unrecorded_read()?,
            Past::Nothing => {}
        }
        let id = self.link.open(opening).await?;
        session.update(|notes| notes.forked = false)?;
        session.touch()?;
        self.joined.lock().insert(input.session_id.clone(), id.clone());
        Ok(id)
    }

    fn opening(&self, session: &SmolStr) -> Opening {
        let key = self.setup.conversation.as_ref().unwrap_or(session).clone();
        Opening { key: Some(key), ..self.setup.principal.clone().into() }
    }
}

impl EventContext<'_> {
    pub fn call(&self, notes: &SessionState) -> anyhow::Result<Call<'_>> {
        Call::of(&self.hook.program, &self.hook.setup, self.environment, &self.input, notes)
    }

    pub fn request(&self, call: &Call) -> Request {
        Request { conversation: Some(self.conversation.clone()), ..call.request(self.hook.setup.principal.clone()) }
    }

    pub fn read_tool(&self) -> Option<ReadTool<'_>> {
        ReadTool::of(&self.hook.program, &self.hook.setup.principal)
    }

    pub async fn report(&self, events: impl IntoIterator<Item = Event>) -> anyhow::Result<()> {
        for event in Vec::from_iter(events) {
            self.hook.link.report(&self.conversation, event).await?;
        }
        Ok(())
    }

    /// Reports the prompts that the gate does not have yet. Claude Code's newest one is kept back until the transcript
    /// says who wrote it. The transcript also lists the folders added to the workspace.
    async fn report_prompts(&self) -> anyhow::Result<()> {
        let is_prompt = self.input.hook_event_name == EventName::UserPromptSubmit;
        let (mut prompts, searched) = self.session.update(|notes| {
            let waits = is_prompt && notes.prompts.last().is_some_and(|prompt| prompt.typed.is_none());
            (
                notes.prompts.drain(..notes.prompts.len().saturating_sub(usize::from(waits))).collect::<Vec<_>>(),
                notes.searched,
            )
        })?;
        if let Some(transcript) = self.input.transcript_path.as_deref().filter(|_| self.host == Host::ClaudeCode) {
            let may_wait = self.environment.attended == Some(true) && !is_prompt;
            let stretch = prompt::attribute(&mut prompts, transcript, searched, may_wait).await;
            self.session.update(|notes| {
                // Do not advance while a prompt is still unreported: its line may be in the part that was just read.
                notes.searched = if notes.prompts.is_empty() { stretch.end } else { searched };
                notes.added = stretch.added.unwrap_or_else(|| std::mem::take(&mut notes.added));
            })?;
        }
        for prompt in prompts {
            self.report(prompt.events()).await?;
            self.report(self.prompt_attachments(&prompt)?).await?;
        }
        Ok(())
    }

    /// The labelled text that comes with a prompt: the files that it mentions, and the output of a background command.
    fn prompt_attachments(&self, prompt: &Prompt) -> anyhow::Result<Vec<Event>> {
        let notes = self.session.read()?;
        let outputs: Vec<&Output> =
            notes.outputs.iter().filter(|output| prompt.text.contains(&format!(">{}<", output.name))).collect();
        let Some(reader) = self.read_tool().filter(|_| !outputs.is_empty() || prompt.mentions().next().is_some())
        else {
            return Ok(Vec::new());
        };
        let places = call::places(&self.hook.setup, self.environment, &self.input, &notes, self.input.cwd.as_deref())?;
        let mut files = Files::new(&places);
        prompt.mentions().for_each(|path| files.add(Some(&places.cwd), path, Access::Read));
        let mut events: Vec<Event> = files.read().filter_map(|file| reader.whole(file)).collect();
        // A notice is mostly the host's own words, so only the lines that hold a secret count.
        events.extend(reader.lines(
            &files,
            if outputs.is_empty() { Secrets::None } else { Secrets::Some },
            &prompt.text,
        ));
        Ok(events)
    }

    async fn record_result(&self) -> anyhow::Result<Reply> {
        let notes = self.session.read()?;
        let call = self.call(&notes)?;
        let mut request = self.request(&call);
        let (call_id, created) = self.settle(&call, &request).await?;
        request.call_id = call_id;
        let succeeded = self.input.hook_event_name == EventName::PostToolUse;
        let mut content = if succeeded { call.as_read(self.input.outcome()) } else { as_error(self.input.outcome()) };
        self.report(self.trace(&call, &request, &notes, created, &mut content)?).await?;
        let Some(declared) = call.declared else {
            // The tool is undeclared, so the call ran only because of observe mode.
            // Report its output as untrusted text.
            self.report([Event::Quoted { text: text_of(&content) }]).await?;
            return Ok(Reply::Silent);
        };
        let sent = (declared.verify.is_some() && succeeded).then(|| content.clone());
        let result = Event::Result { tool: request.tool, args: Some(request.args), call_id: request.call_id, content };
        let cleaned = self.hook.link.report(&self.conversation, result).await?;
        let changed = cleaned.zip(sent).filter(|(cleaned, sent)| cleaned != sent);
        Ok(changed.map_or(Reply::Silent, |(cleaned, _)| Reply::replace(self.host, &cleaned)))
    }

    /// Records the files that the call wrote and where its overflow output is. Returns synthetic `Read` results for the
    /// labelled files that it printed, and trims a secret file's `content` to its secrets.
    fn trace(
        &self,
        call: &Call,
        request: &Request,
        notes: &SessionState,
        created: Vec<PathBuf>,
        content: &mut Json,
    ) -> anyhow::Result<Vec<Event>> {
        let Touched { files, command } = call.analyze();
        let (reader, text) = (self.read_tool(), text_of(content));
        let is_given = |output: &&Output| {
            let mut is_named = files.printed().any(|file| file == Path::new(&output.name));
            call.args.for_each_text(&mut |arg| is_named |= arg == output.name && !arg.starts_with('/'));
            is_named
        };
        let given: Vec<&Output> = notes.outputs.iter().filter(is_given).collect();
        let shows_files = call.is_shell() || call.name == "Grep";
        let mut sources: Vec<PathBuf> = given.iter().flat_map(|output| output.sources.clone()).collect();
        let mut events = Vec::new();
        if let Some(reader) = &reader {
            sources.extend(shows_files.then(|| reader.printed(&files, command.secrets)).into_iter().flatten());
            events.extend(sources.iter().filter_map(|file| reader.result(file, &text)));
            if sources.is_empty() && (shows_files || !given.is_empty()) {
                events.extend(reader.lines(
                    &files,
                    if given.is_empty() { command.secrets } else { Secrets::Some },
                    &text,
                ));
            }
            let file = request.args.get("file_path").and_then(Json::as_str).filter(|_| call.name == "Read");
            let file = file.filter(|_| call.declared.is_some_and(|tool| tool.verify.is_none()));
            if let Some(part) = file.and_then(|file| reader.labelled_part(Path::new(file), &text)) {
                *content = part;
            }
        }
        let earlier = given.iter().filter_map(|output| output.call.clone());
        events.extend(earlier.map(|(tool, args)| Event::Result {
            tool,
            args: Some(args),
            call_id: None,
            content: as_error(text.as_str().into()),
        }));

        let mut kept: Vec<&str> =
            OUTPUT_FIELDS.iter().filter_map(|field| content.get(field)?.as_str()).filter(|_| call.is_shell()).collect();
        kept.extend((kept.is_empty() && call.args.get("run_in_background") == Some(&true.into())).then_some(ANY_TASK));
        let own = call.declared.map(|_| (request.tool.clone(), request.args.clone()));
        let real = |name: &str| {
            files
                .places
                .real(name)
                .filter(|_| name.starts_with('/'))
                .map_or(name.to_owned(), |path| path.to_string_lossy().into_owned())
        };
        let kept =
            kept.into_iter().map(|name| Output { name: real(name), sources: sources.clone(), call: own.clone() });
        // Files written by a call that printed a labelled file inherit the label.
        let copies = files.written().filter(|file| !sources.is_empty() && file.is_file());
        let copies = copies.map(|file| Output {
            name: file.to_string_lossy().into_owned(),
            sources: sources.clone(),
            call: None,
        });
        let outputs: Vec<Output> = kept.chain(copies).collect();
        let edited: Vec<PathBuf> =
            files.written().filter(|file| self.input.ran() && file.is_file()).map(Path::to_owned).collect();
        if !outputs.is_empty() || !edited.is_empty() {
            self.session.update(|notes| {
                remember(&mut notes.outputs, outputs, MAX_OUTPUTS);
                remember(&mut notes.created, created.into_iter().filter(|file| edited.contains(file)), MAX_WRITTEN);
                remember(&mut notes.edited, edited, MAX_WRITTEN);
            })?;
        }
        Ok(events)
    }

    /// Stands in for what the model read unseen: untrusted text, and a result of each tool that can bring a label.
    async fn report_unseen_content(&self) -> anyhow::Result<()> {
        self.report([Event::Quoted { text: "(content that the hook was not shown)".into() }]).await?;
        let labelling =
            self.hook.program.tools.iter().filter(|tool| tool.returns.iter().any(|returns| !returns.labels.is_empty()));
        let unseen = |tool: &crate::lang::Tool| Event::Result {
            tool: tool.name.clone(),
            args: None,
            call_id: None,
            content: as_error("?".into()),
        };
        self.report(labelling.map(unseen).collect::<Vec<_>>()).await?;
        self.session.clear_unrecorded_read();
        Ok(())
    }
}
