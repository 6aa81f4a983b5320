//! One event in, one reply out.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use foldhash::HashMap;
use parking_lot::Mutex;
use smol_str::SmolStr;

use super::call::{self, Call};
use super::input::{EventName, Input};
use super::session::{Asked, Past, Session, past, prune};
use super::{Environment, Reply};
use crate::door::http::Client;
use crate::door::{GateClient, Next};
use crate::engine::Ruling;
use crate::engine::Status;
use crate::gate::Answer;
use crate::lang::Program;
use crate::model::{Event, Json, Opening, Principal, Request};
use crate::provenance::as_error;

/// No event says that a person declined. Past this many open questions in a session, the oldest is taken as declined.
const MAX_ASKED: usize = 16;

/// How the hook was started.
#[derive(Clone)]
pub struct Setup {
    /// The state folder, absolute.
    pub state: PathBuf,
    /// The policy's file or folder, absolute.
    pub policy: PathBuf,
    /// The other files that make the hook run, such as its binary.
    pub own_files: Vec<PathBuf>,
    /// The files that hold a server's tokens, if they are not in the state folder.
    pub token_files: Vec<PathBuf>,
    /// Whom the agent acts for.
    pub principal: Principal,
    /// The conversation to feed, in place of one for each session.
    pub conversation: Option<SmolStr>,
}

/// Answers Claude Code's events from a gate.
pub struct Hook {
    link: GateClient,
    /// Records the person's yes on a shared server, which a host's token cannot.
    approver: Option<GateClient>,
    /// Says which tools and which fields of `resource` are declared.
    program: Arc<Program>,
    setup: Setup,
    /// Each session's conversation.
    joined: Mutex<HashMap<SmolStr, SmolStr>>,
}

/// One event, and what it belongs to.
struct Turn<'a> {
    hook: &'a Hook,
    input: Input<'a>,
    session: Session,
    conversation: SmolStr,
    environment: &'a Environment,
}

impl Hook {
    /// `program` is the policy that the gate behind `link` runs.
    pub fn new(link: GateClient, program: Arc<Program>, setup: Setup) -> Hook {
        Hook { link, approver: None, program, setup, joined: Mutex::default() }
    }

    /// Records a yes in Claude Code's prompt on the shared server, through a client with an approver's token.
    pub fn approving_through(self, approver: Option<Client>) -> Hook {
        Hook { approver: approver.map(GateClient::Remote), ..self }
    }

    /// Answers one event. An error must block.
    pub async fn handle(&self, event: &[u8], environment: &Environment) -> anyhow::Result<Reply> {
        let input = Input::read(event)?;
        if input.hook_event_name == EventName::Other {
            return Ok(Reply::Silent);
        }
        let session = Session::new(&self.setup.state, &input.session_id);
        let conversation = self.join(&input, &session).await?;
        let turn = Turn { hook: self, input, session, conversation, environment };
        if turn.session.has_loss() {
            turn.assume_the_worst().await?;
        }
        match turn.input.hook_event_name {
            EventName::PreToolUse => return turn.decide().await,
            EventName::PostToolUse | EventName::PostToolUseFailure => return turn.record_result().await,
            EventName::UserPromptSubmit => {
                for event in turn.input.prompt()? {
                    self.link.report(&turn.conversation, event).await?;
                }
                turn.withdraw_questions().await?;
            }
            EventName::SessionEnd => {
                turn.withdraw_questions().await?;
                self.joined.lock().remove(&turn.input.session_id);
                prune(&self.setup.state);
            }
            EventName::SessionStart | EventName::Other => {}
        }
        Ok(Reply::Silent)
    }

    async fn join(&self, input: &Input<'_>, session: &Session) -> anyhow::Result<SmolStr> {
        if let Some(id) = self.joined.lock().get(&input.session_id) {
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
        session.touch()?;
        self.joined.lock().insert(input.session_id.clone(), id.clone());
        Ok(id)
    }

    fn opening(&self, session: &SmolStr) -> Opening {
        let key = self.setup.conversation.as_ref().unwrap_or(session).clone();
        Opening { key: Some(key), ..self.setup.principal.clone().into() }
    }

    fn can_approve(&self) -> bool {
        matches!(self.link, GateClient::Embedded(..)) || self.approver.is_some()
    }

    /// Records a yes. It is no error if the request has lapsed, or was settled elsewhere.
    async fn approve(&self, approval: SmolStr, digest: &str) -> anyhow::Result<()> {
        let note = Some("In Claude Code's prompt.".into());
        let ruling = Ruling { digest: digest.to_owned(), approve: true, note, lasting: false };
        let settled = self.approver.as_ref().unwrap_or(&self.link).settle_at_prompt(&approval, ruling).await;
        settled.context("the approver's token cannot record a yes")
    }
}

impl Turn<'_> {
    fn call(&self) -> anyhow::Result<Call<'_>> {
        let Hook { program, setup, .. } = self.hook;
        let began = match &self.environment.project {
            Some(_) => None,
            None => self.session.update(|notes| notes.workspace.clone())?,
        };
        Call::new(program, setup, self.environment, &self.input, began.as_deref())
    }

    fn request(&self, call: &Call) -> Request {
        let request = call.request(self.hook.setup.principal.clone(), self.input.tool_use_id.as_deref());
        Request { conversation: Some(self.conversation.clone()), ..request }
    }

    async fn decide(&self) -> anyhow::Result<Reply> {
        let call = self.call()?;
        let request = Request { resource: call.resource(), ..self.request(&call) };
        let (call_id, resource) = (request.call_id.clone(), request.resource.clone());
        let counted = self.hook.program.tool(&request.tool).is_some_and(|tool| !tool.measures.is_empty());
        let message = |answer: &Answer| answer.message.clone().unwrap_or_else(|| "This call is denied.".into());
        let elsewhere = |answer: &Answer, who: &str| {
            let url = answer.approval.as_ref().map_or("", |waiting| &waiting.url);
            Ok(Reply::deny(&format!("{} {who} must approve it, at {url}", message(answer))))
        };
        let (answer, approval) = match self.hook.link.ask(request).await? {
            Next::Run(_) => return Ok(Reply::Silent),
            Next::Refuse(answer) => return Ok(Reply::deny(&message(&answer))),
            Next::Refer(answer, _) => return elsewhere(&answer, "Another person"),
            Next::Prompt(answer, approval) => (answer, *approval),
        };
        // A yes that is not recorded would let the call run outside its totals.
        if counted && !(self.hook.can_approve() && call_id.is_some()) {
            return elsewhere(&answer, "It counts towards a total, so a person");
        }
        if self.hook.approver.is_some() {
            // No call has this digest, so this settles nothing. It shows a bad token while the call can still be stopped.
            self.hook.approve(approval.id.clone(), &"0".repeat(answer.digest.len())).await?;
        }
        let reply = Reply::ask(&answer, approval.shown.as_ref(), resource.as_ref());
        let Some(call_id) = call_id else { return self.hook.link.withdraw(approval.id).await.map(|()| reply) };
        let asked = Asked { call_id, resource, rules: asking(&answer).collect(), approval: Some(approval.id) };
        let oldest = self.session.update(|notes| {
            notes.asked.push(asked);
            (notes.asked.len() > MAX_ASKED).then(|| notes.asked.remove(0))
        })?;
        if let Some(approval) = oldest.and_then(|asked| asked.approval) {
            self.hook.link.withdraw(approval).await?;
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
            Some(asked) if self.input.ran() && self.hook.can_approve() => {
                self.record_approval(request.clone(), asked).await?
            }
            Some(Asked { approval: Some(approval), .. }) => self.hook.link.withdraw(approval).await?,
            _ => {}
        }
        let succeeded = self.input.hook_event_name == EventName::PostToolUse;
        let content = if succeeded { call.as_read(self.input.outcome()) } else { as_error(self.input.outcome()) };
        for read in call.disclosed(&self.hook.program, &request.principal, &content) {
            self.hook.link.report(&self.conversation, read).await?;
        }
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
            self.hook.approve(approval, &call::digest_of(&request)).await?;
        }
        let answer = self.hook.link.authorize(request.clone()).await?;
        // The first request may have lapsed while the person thought. Their yes covers only the rules that they saw.
        if let Some(again) = answer.approval.as_ref().filter(|again| again.status == Status::Pending) {
            if !asking(&answer).all(|rule| asked.rules.contains(&rule)) {
                return self.hook.link.withdraw(again.id.clone()).await;
            }
            self.hook.approve(again.id.clone(), &answer.digest).await?;
            self.hook.link.authorize(request).await?;
        }
        Ok(())
    }

    /// The person has moved on, so what they have not approved no longer waits.
    async fn withdraw_questions(&self) -> anyhow::Result<()> {
        let open: Vec<_> =
            self.session.update(|notes| notes.asked.iter_mut().filter_map(|asked| asked.approval.take()).collect())?;
        for approval in open {
            self.hook.link.withdraw(approval).await?;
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
