//! One event in, one reply out.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use smol_str::SmolStr;

use super::call::{self, Call};
use super::input::{Input, Moment};
use super::session::{Asked, Past, Session, past};
use super::{Reply, Surroundings};
use crate::gate::{Answer, Caller, GateError, Ruling};
use crate::lang::Program;
use crate::link::Link;
use crate::model::{Event, Json, Opening, Principal, Request, Verdict};
use crate::provenance::as_error;
use crate::store::Status;

/// No event says that a person declined. Past this many open questions in a session, the oldest is taken as declined.
const MOST_ASKED: usize = 16;

/// How the hook was started.
#[derive(Clone)]
pub struct Setup {
    /// The state folder, absolute.
    pub state: PathBuf,
    /// The policy's file or folder, absolute.
    pub policy: PathBuf,
    /// The other files that make the hook run, such as its binary.
    pub own_files: Vec<PathBuf>,
    /// The file that holds a server's token, if it is not in the state folder.
    pub token_file: Option<PathBuf>,
    /// Whom the agent acts for.
    pub principal: Principal,
    /// The conversation to feed, in place of one for each session.
    pub conversation: Option<SmolStr>,
}

/// Answers Claude Code's events from a gate.
pub struct Hook {
    link: Link,
    /// Says which tools and which fields of `resource` are declared.
    program: Arc<Program>,
    setup: Setup,
    /// Each session's conversation, and when it was last used.
    joined: Mutex<HashMap<SmolStr, (SmolStr, Instant)>>,
}

/// One event, and what it belongs to.
struct Turn<'a> {
    hook: &'a Hook,
    input: Input<'a>,
    session: Session,
    conversation: SmolStr,
    surroundings: &'a Surroundings,
}

impl Hook {
    /// `program` is the policy that the gate behind `link` runs.
    pub fn new(link: Link, program: Arc<Program>, setup: Setup) -> Hook {
        Hook { link, program, setup, joined: Mutex::default() }
    }

    /// Answers one event. An error must block.
    pub async fn handle(&self, event: &[u8], surroundings: &Surroundings) -> anyhow::Result<Reply> {
        let input = Input::read(event)?;
        if input.hook_event_name == Moment::Other {
            return Ok(Reply::Silent);
        }
        let session = Session::new(&self.setup.state, &input.session_id);
        let conversation = self.join(&input, &session).await?;
        let turn = Turn { hook: self, input, session, conversation, surroundings };
        if turn.session.has_loss() {
            turn.assume_the_worst().await?;
        }
        match turn.input.hook_event_name {
            Moment::PreToolUse => return turn.decide().await,
            Moment::PostToolUse | Moment::PostToolUseFailure => return turn.record_result().await,
            Moment::UserPromptSubmit => {
                for event in turn.input.prompt()? {
                    self.link.report(&turn.conversation, event).await?;
                }
                turn.withdraw_questions().await?;
            }
            Moment::SessionEnd => {
                turn.withdraw_questions().await?;
                self.joined.lock().remove(&turn.input.session_id);
            }
            Moment::SessionStart | Moment::Other => {}
        }
        Ok(Reply::Silent)
    }

    /// Keeps in memory the conversations used `within` this long: a person's pauses outlast the gate's own cache.
    pub async fn keep_warm(&self, within: Duration) {
        self.joined.lock().retain(|_, (_, used)| used.elapsed() < within);
        let conversations: Vec<_> = self.joined.lock().values().map(|(id, _)| id.clone()).collect();
        let Link::Embedded(gate) = &self.link else { return };
        for id in conversations {
            // The next event meets the same failure, and reports it.
            let _ = gate.keep_warm(id).await;
        }
    }

    async fn join(&self, input: &Input<'_>, session: &Session) -> anyhow::Result<SmolStr> {
        if let Some((id, used)) = self.joined.lock().get_mut(&input.session_id) {
            *used = Instant::now();
            return Ok(id.clone());
        }
        let mut opening = self.opening(&input.session_id);
        match if session.is_known() { Past::Nothing } else { past(&self.setup.state, input) } {
            Past::Sessions(sessions) if self.setup.conversation.is_none() => {
                for parent in sessions {
                    opening.parents.push(self.link.open_conversation(self.opening(&parent)).await?);
                }
            }
            Past::Sessions(_) | Past::Unknown => session.mark_loss()?,
            Past::Nothing => {}
        }
        let id = self.link.open_conversation(opening).await?;
        session.update(|notes| notes.workspace = notes.workspace.take().or(input.cwd.clone()))?;
        self.joined.lock().insert(input.session_id.clone(), (id.clone(), Instant::now()));
        Ok(id)
    }

    fn opening(&self, session: &SmolStr) -> Opening {
        let key = self.setup.conversation.as_ref().unwrap_or(session).clone();
        Opening { key: Some(key), ..self.setup.principal.clone().into() }
    }

    /// Settles or withdraws a request. A host's token can do neither, so on a shared server it lapses by itself.
    async fn close(&self, approval: SmolStr, approved_digest: Option<&str>) -> Result<(), GateError> {
        let Link::Embedded(gate) = &self.link else { return Ok(()) };
        let Some(digest) = approved_digest else { return gate.withdraw(approval).await };
        let ruling = Ruling { digest: digest.to_owned(), approve: true, note: Some("In Claude Code's prompt.".into()) };
        match gate.settle(Caller::Local, approval, ruling).await {
            // It has lapsed, or was settled elsewhere.
            Ok(_) | Err(GateError::Conflict(_) | GateError::NotFound(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

impl Turn<'_> {
    fn call(&self) -> anyhow::Result<Call<'_>> {
        let Hook { program, setup, .. } = self.hook;
        let began = match &self.surroundings.project {
            Some(_) => None,
            None => self.session.update(|notes| notes.workspace.clone())?,
        };
        Call::new(program, setup, self.surroundings, &self.input, began.as_deref())
    }

    fn request(&self, call: &Call) -> Request {
        let request = call.request(self.hook.setup.principal.clone(), self.input.tool_use_id.as_deref());
        Request { conversation: Some(self.conversation.clone()), ..request }
    }

    async fn decide(&self) -> anyhow::Result<Reply> {
        let call = self.call()?;
        let request = Request { resource: call.resource(), ..self.request(&call) };
        let (call_id, resource) = (request.call_id.clone(), request.resource.clone());
        let answer = self.hook.link.authorize(request).await?;
        if answer.may_run() {
            return Ok(Reply::Silent);
        }
        let message = answer.message.as_deref().unwrap_or("This call is denied.");
        let Some(waiting) = answer.approval.as_ref().filter(|_| answer.verdict == Verdict::Confirm) else {
            return Ok(Reply::deny(message));
        };
        let approval = self.hook.link.approval(&waiting.id, Duration::ZERO).await?;
        // Whoever sits at Claude Code is the principal, and has shown no role.
        if approval.not_principal || !approval.roles.is_empty() {
            return Ok(Reply::deny(&format!("{message} Another person must approve it, at {}", waiting.url)));
        }
        let reply = Reply::ask(&answer, approval.shown.as_ref(), resource.as_ref());
        let Some(call_id) = call_id else { return Ok(self.hook.close(approval.id, None).await.map(|()| reply)?) };
        let asked = Asked { call_id, resource, rules: asking(&answer).collect(), approval: Some(approval.id) };
        let oldest = self.session.update(|notes| {
            notes.asked.push(asked);
            (notes.asked.len() > MOST_ASKED).then(|| notes.asked.remove(0))
        })?;
        if let Some(approval) = oldest.and_then(|asked| asked.approval) {
            self.hook.close(approval, None).await?;
        }
        Ok(reply)
    }

    async fn record_result(&self) -> anyhow::Result<Reply> {
        let call = self.call()?;
        let request = self.request(&call);
        let asked = self.session.update(|notes| {
            let at = notes.asked.iter().rposition(|asked| Some(&asked.call_id) == request.call_id.as_ref())?;
            Some(notes.asked.remove(at))
        })?;
        match asked {
            Some(asked) if self.input.ran() => self.record_approval(request.clone(), asked).await?,
            Some(Asked { approval: Some(approval), .. }) => self.hook.close(approval, None).await?,
            _ => {}
        }
        let succeeded = self.input.hook_event_name == Moment::PostToolUse;
        let content = if succeeded { call.as_read(self.input.outcome()) } else { as_error(self.input.outcome()) };
        let verified = self.hook.program.tool(&request.tool).is_some_and(|tool| tool.verify.is_some());
        let sent = (verified && succeeded).then(|| content.clone());
        let result = Event::Result { tool: request.tool, args: Some(request.args), call_id: request.call_id, content };
        let cleaned = self.hook.link.report(&self.conversation, result).await?.cleaned;
        Ok(cleaned
            .zip(sent)
            .filter(|(cleaned, sent)| cleaned != sent)
            .map_or(Reply::Silent, |(cleaned, _)| Reply::replace(&cleaned)))
    }

    /// Exactly the call that Claude Code asked about has run, so the person said yes.
    async fn record_approval(&self, request: Request, asked: Asked) -> anyhow::Result<()> {
        let request = Request { resource: asked.resource, ..request };
        if let Some(approval) = asked.approval {
            self.hook.close(approval, Some(&call::digest_of(&request))).await?;
        }
        let answer = self.hook.link.authorize(request.clone()).await?;
        // The first request may have lapsed while the person thought. Their yes covers only the rules that they saw.
        if let Some(again) = answer.approval.as_ref().filter(|again| again.status == Status::Pending) {
            let seen = asking(&answer).all(|rule| asked.rules.contains(&rule));
            self.hook.close(again.id.clone(), Some(answer.digest.as_str()).filter(|_| seen)).await?;
            if seen && matches!(self.hook.link, Link::Embedded(_)) {
                self.hook.link.authorize(request).await?;
            }
        }
        Ok(())
    }

    /// The person has moved on, so what they have not approved no longer waits.
    async fn withdraw_questions(&self) -> anyhow::Result<()> {
        let open: Vec<_> =
            self.session.update(|notes| notes.asked.iter_mut().filter_map(|asked| asked.approval.take()).collect())?;
        for approval in open {
            self.hook.close(approval, None).await?;
        }
        Ok(())
    }

    /// Stands in for what the model read unseen: untrusted text, and a result of each tool that can bring a label.
    async fn assume_the_worst(&self) -> anyhow::Result<()> {
        let link = &self.hook.link;
        link.report(&self.conversation, Event::Quoted { text: "(content that the hook was not shown)".into() }).await?;
        let labelling =
            self.hook.program.tools.iter().filter(|tool| tool.returns.iter().any(|returns| !returns.labels.is_empty()));
        for tool in labelling {
            let result = Event::Result {
                tool: tool.name.clone(),
                args: None,
                call_id: None,
                content: as_error(Json::from("?")),
            };
            link.report(&self.conversation, result).await?;
        }
        self.session.clear_loss();
        Ok(())
    }
}

fn asking(answer: &Answer) -> impl Iterator<Item = SmolStr> {
    answer.deciding().map(|rule| rule.name.clone())
}
