//! Has each `tools/call` decided, and follows a permitted one through its tasks and further rounds.

use std::sync::Arc;

use serde_json::json;
use smol_str::SmolStr;

use super::asking::{AskOutcome, Client};
use super::message::{Fault, Message, success};
use super::{Proxy, Recent};
use crate::door::{Next, Question, Response};
use crate::model::{Json, RESERVED, Request, Verdict, from_json, is_name, visible};
use crate::permit::random_id;

/// A permitted call.
pub struct Call {
    pub tool: SmolStr,
    /// Its `call_id`.
    pub id: SmolStr,
    digest: String,
    /// Its permit, if that can still be given back: it is not for a further round of a call that has begun.
    pub permit: Option<String>,
}

/// The permitted calls that are not over with their first response.
#[derive(Default)]
pub struct Calls {
    /// By session and task id.
    tasks: Recent<(u64, SmolStr), Arc<Call>>,
    /// The `call_id` of each call for which the server asked for input, by digest and `requestState`.
    rounds: Recent<(String, Option<SmolStr>), SmolStr>,
}

impl Calls {
    pub fn of_task(&self, session: u64, task: SmolStr) -> Option<Arc<Call>> {
        self.tasks.get(&(session, task))
    }

    /// Notes that `call` goes on as `task`, or in one more round with this `requestState`.
    pub fn continues(&self, call: &Arc<Call>, session: u64, task: Option<SmolStr>, round: Option<Option<SmolStr>>) {
        if let Some(task) = task {
            self.tasks.put((session, task), call.clone());
        }
        if let Some(state) = round {
            self.rounds.put((call.digest.clone(), state), call.id.clone());
        }
    }
}

/// What becomes of a call.
pub enum Admission {
    /// This goes to the server.
    Run(Box<Message>, Arc<Call>),
    /// This goes back to the client.
    Stopped(String),
}

impl Proxy {
    /// Decides the call `message`, whose id is `id`, asking a person if need be.
    pub(super) async fn admit(&self, message: Message, id: &Json, client: &Client<'_>) -> Result<Admission, Fault> {
        let (message, asked) = self.take_answer(message).await?;
        let request = self.request(&message)?;
        let mut input_required = None;
        let ask_person = async |question: Question| {
            let Some(approval) = &question.answer.approval else { return Response::Pending };
            let for_prompt = question.is_for_prompt().then_some(&*question.approval);
            match self.ask(&message, approval, for_prompt, asked, client).await {
                AskOutcome::Settled => return Response::Settled,
                AskOutcome::InputRequired(result) => input_required = Some(result),
                AskOutcome::Waiting => {}
            }
            Response::Pending
        };
        let next = self.gate.ask_and_settle(&request, &self.gate, ask_person).await.map_err(|error| {
            Fault::failed(format_args!("the call was not run, since the gate could not decide it: {error:#}"))
        })?;
        if let Some(result) = input_required {
            return Ok(Admission::Stopped(success(id, result)));
        }
        let may_run = matches!(next, Next::Run(_));
        let (Next::Run(answer) | Next::Refuse(answer) | Next::Wait(Question { answer, .. })) = next;
        if may_run {
            let is_first_round = message.raw("requestState").or(message.raw("inputResponses")).is_none();
            let permit = (answer.verdict == Verdict::Allow && is_first_round).then_some(answer.token);
            let call =
                Call { tool: request.tool, id: request.call_id.unwrap_or_default(), digest: answer.digest, permit };
            return Ok(Admission::Run(Box::new(message), Arc::new(call)));
        }
        let url = match (answer.verdict, &answer.approval) {
            (Verdict::Confirm, Some(approval)) => self.page_url(approval).await,
            _ => None,
        };
        let mut text = answer.message.unwrap_or_default();
        tracing::info!("{}: {}", visible(&request.tool), visible(&text));
        text.extend(url.map(|url| format!(" Tell the user to approve or reject it at {url}")));
        // A client that asked for a task reads nothing but a task or an error.
        if !message.is_modern() && message.raw("task").is_some() {
            return Err(Fault::failed(text));
        }
        let mut result = json!({"content": [{"type": "text", "text": format!("Gatewright: {text}")}], "isError": true});
        if let (true, Some(result)) = (message.is_modern(), result.as_object_mut()) {
            result.insert("resultType".into(), "complete".into());
        }
        Ok(Admission::Stopped(success(id, result)))
    }

    fn request(&self, message: &Message) -> Result<Request, Fault> {
        let tool = message.string("name").map(|name| self.policy_name(&name)).filter(|name| is_name(name));
        let tool = tool.ok_or_else(|| Fault::params("`tools/call` needs the `name` of a tool"))?;
        if tool.starts_with(RESERVED) {
            return Err(Fault::params(format_args!("a tool's name cannot begin with `{RESERVED}`")));
        }
        let args = match message.raw("arguments").filter(|raw| *raw != "null").unwrap_or("{}") {
            raw if raw.starts_with('{') => from_json::<Json>(raw.as_bytes())
                .map_err(|error| Fault::params(format_args!("`arguments` cannot be read: {error}")))?,
            _ => return Err(Fault::params("`arguments` must be an object")),
        };
        let principal = self.options.principal.clone();
        // A further round is the same call: it keeps its permit, and spends no second approval.
        let state = message.string("requestState");
        let continued = (state.is_some() || message.raw("inputResponses").is_some())
            .then(|| crate::permit::digest(&principal.tenant, &principal.id, &tool, &args))
            .and_then(|digest| self.calls.rounds.take(&(digest, state)));
        let call_id = continued.map_or_else(|| random_id().map(SmolStr::from), Ok).map_err(Fault::failed)?;
        let conversation = Some(self.options.conversation.clone());
        Ok(Request { call_id: Some(call_id), conversation, ..Request::new(principal, tool, args) })
    }
}
