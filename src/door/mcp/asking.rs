//! Brings a `confirm` to a person: in the client's own form, by a link that the client opens, or by one that the model
//! passes on. No link carries a credential.

use std::fmt::Write;
use std::sync::Arc;

use serde_json::{Value, json};
use smol_str::SmolStr;
use tokio::net::TcpListener;
use tokio::sync::{OnceCell, watch};

use super::message::{CAPABILITIES, Fault, Message};
use super::relay::{Out, Sink};
use super::{Proxy, Recent};
use crate::approval::Approval;
use crate::door::GateClient;
use crate::door::http::{self, App};
use crate::engine::{ApprovalView, Ruling, Status};
use crate::gate::{ApprovalRef, Gate};
use crate::model::{Json, Verdict, visible};
use crate::permit::random_id;

/// What begins the id of each of our questions. The rest is random, so that the server cannot have one answered.
const PREFIX: &str = "gatewright-";
/// A longer question goes to the page, since a dialog may cut it short.
const MAX_FORM: usize = 2000;

/// The questions that clients have been asked.
#[derive(Default)]
pub struct Questions {
    open: Recent<SmolStr, Question>,
    /// The approvals that a client has been told of.
    told: Recent<SmolStr, ()>,
    /// The address of the approval page, once an embedded gate serves it.
    page: OnceCell<String>,
}

#[derive(Clone)]
struct Question {
    approval: SmolStr,
    /// The digest that a form showed; `None` for a link.
    form: Option<String>,
    /// Set when the person turns away without deciding.
    dismissed: watch::Sender<bool>,
}

/// The client whose call waits.
pub struct Client<'a> {
    pub sink: &'a Sink,
    /// What it declared in `initialize`.
    pub capabilities: Option<Json>,
    /// Whether it started the proxy. Any local program can connect over HTTP, the agent's shell included.
    pub is_parent: bool,
}

/// The question that a retried request answers, in the modern protocol.
pub struct Returned {
    approval: SmolStr,
    dismissed: bool,
}

/// How asking went.
pub enum AskOutcome {
    /// The request is no longer pending.
    Settled,
    Waiting,
    /// The result that puts the question to a modern client.
    InputRequired(Value),
}

impl Proxy {
    /// Asks about `approval`, and waits a while for the answer if a person can know of it. `for_anyone` is the whole
    /// request, if no rule says who must approve it.
    pub(super) async fn ask(
        &self,
        call: &Message,
        approval: &ApprovalRef,
        for_anyone: Option<&Approval>,
        returned: Option<Returned>,
        client: &Client<'_>,
    ) -> AskOutcome {
        let told = self.questions.told.get(&approval.id).is_some();
        self.questions.told.put(approval.id.clone(), ());
        if let Some(returned) = returned.filter(|returned| returned.approval == approval.id) {
            return if returned.dismissed { AskOutcome::Waiting } else { self.wait_for_answer(&approval.id).await };
        }
        let modern = call.is_modern();
        let capabilities = if modern { call.meta(CAPABILITIES) } else { client.capabilities.clone() };
        let is_open = || self.questions.open.0.lock().iter().any(|(_, question)| question.approval == approval.id);
        // Do not ask a legacy client twice: it still shows the question from an earlier try.
        let modes = capabilities.as_ref().and_then(|all| all.get("elicitation")).filter(|_| modern || !is_open());
        let Some((id, question, mut params)) = self.question(approval, for_anyone, modes, client).await else {
            return if told { self.wait_for_answer(&approval.id).await } else { AskOutcome::Waiting };
        };
        let (mut dismissed, is_link) = (question.dismissed.subscribe(), question.form.is_none());
        self.questions.open.put(id.clone(), question);
        if modern {
            let requests = json!({id.as_str(): {"method": "elicitation/create", "params": params}});
            return AskOutcome::InputRequired(
                json!({"resultType": "input_required", "inputRequests": requests, "requestState": id}),
            );
        }
        if let (true, Some(params)) = (is_link, params.as_object_mut()) {
            params.insert("elicitationId".into(), id.as_str().into());
        }
        let request = json!({"jsonrpc": "2.0", "id": id, "method": "elicitation/create", "params": params});
        let _ = client.sink.send(Out::note(request.to_string())).await;
        let asked = tokio::select! {
            asked = self.wait_for_answer(&approval.id) => asked,
            true = async { dismissed.wait_for(|dismissed| *dismissed).await.is_ok() } => AskOutcome::Waiting,
        };
        if let (true, AskOutcome::Settled) = (is_link, &asked) {
            let done = json!({"jsonrpc": "2.0", "method": "notifications/elicitation/complete", "params": {"elicitationId": id}});
            let _ = client.sink.send(Out::note(done.to_string())).await;
        }
        asked
    }

    /// Acts on a legacy client's response, if it is to a question of ours. It may come long after the call has timed out.
    pub(super) async fn take_response(&self, response: &Message) -> bool {
        let Some(id) = response.id.as_ref().and_then(Json::as_str).filter(|id| id.starts_with(PREFIX)) else {
            return false;
        };
        let answer = (!response.is_error).then(|| crate::model::from_json(response.body().as_bytes()).ok()).flatten();
        self.answered(id, &answer.unwrap_or_default()).await;
        true
    }

    /// Acts on the answer that a modern call brings back, and takes it out of what the server will get.
    pub(super) async fn take_answer(&self, call: Message) -> Result<(Message, Option<Returned>), Fault> {
        let Some(id) = call.string("requestState").filter(|state| state.starts_with(PREFIX)) else {
            return Ok((call, None));
        };
        let answer = call.get("inputResponses").and_then(|answers| answers.get(&id).cloned());
        let returned = self.answered(&id, &answer.unwrap_or_default()).await;
        Ok((call.with(&["params", "requestState"], None)?.with(&["params", "inputResponses"], None)?, returned))
    }

    /// Where a person finds `approval`. An embedded gate starts to serve its page when this is first needed.
    pub(super) async fn page_url(&self, approval: &ApprovalRef) -> Option<String> {
        let GateClient::Embedded(gate, _) = &self.gate else { return Some(approval.url.clone()) };
        let page = self.questions.page.get_or_try_init(|| serve_page(gate.clone(), &self.options.page_address)).await;
        let page = page.inspect_err(|error| tracing::error!("cannot serve the approval page: {error}")).ok()?;
        tracing::info!("a call waits for approval at {page}{}", approval.url);
        Some(format!("{page}{}", approval.url))
    }

    async fn question(
        &self,
        approval: &ApprovalRef,
        for_anyone: Option<&Approval>,
        modes: Option<&Json>,
        client: &Client<'_>,
    ) -> Option<(SmolStr, Question, Value)> {
        let modes = modes?;
        let forms = modes.get("form").is_some() || modes.as_object()?.is_empty();
        let may_approve = client.is_parent && self.options.forms && matches!(self.gate, GateClient::Embedded(..));
        let form = for_anyone.filter(|_| forms && may_approve).and_then(form);
        let (form, params) = match form {
            Some((digest, params)) => (Some(digest), params),
            None => {
                modes.get("url")?;
                let message = "Gatewright: a tool call needs your approval. Review it on this page.";
                (None, json!({"mode": "url", "message": message, "url": self.page_url(approval).await?}))
            }
        };
        let question = Question { approval: approval.id.clone(), form, dismissed: watch::Sender::new(false) };
        Some(([PREFIX, &random_id().ok()?].concat().into(), question, params))
    }

    async fn answered(&self, id: &str, answer: &Json) -> Option<Returned> {
        let Question { approval, form, dismissed } = self.questions.open.take(&id.into())?;
        let action = answer.get("action").and_then(Json::as_str);
        let ticked = |name| answer.get("content").and_then(|content| content.get(name));
        let ruling = match (action, ticked("approve")) {
            (Some("accept"), Some(Json::Bool(approve))) => Some(*approve),
            (Some("decline"), _) => Some(false),
            _ => None,
        };
        let goes_on = match (form, ruling) {
            (Some(digest), Some(approve)) => {
                let lasting = approve && ticked("lasting") == Some(&Json::Bool(true));
                let ruling = Ruling { digest, approve, note: Some("Answered in the MCP client.".into()), lasting };
                if let Err(error) = self.gate.settle_at_prompt(&approval, ruling).await {
                    tracing::warn!("the answer in the client was not taken: {error}");
                }
                true
            }
            // Accepting a link is only consent to open the page.
            (form, ..) => form.is_none() && action == Some("accept"),
        };
        dismissed.send_replace(!goes_on);
        Some(Returned { approval, dismissed: !goes_on })
    }

    async fn wait_for_answer(&self, id: &SmolStr) -> AskOutcome {
        match self.gate.approval(id, self.options.wait).await {
            Ok(approval) if approval.status != Status::Pending => AskOutcome::Settled,
            _ => AskOutcome::Waiting,
        }
    }
}

async fn serve_page(gate: Gate, address: &str) -> std::io::Result<String> {
    let listener = TcpListener::bind(address).await?;
    let url = format!("http://{}", listener.local_addr()?);
    let (running, stopping) = watch::channel(false);
    let router = http::router(App { gate, public_url: Arc::from(url.as_str()), stopping });
    tokio::spawn(http::serve(listener, router, async move { running.closed().await }));
    Ok(url)
}

/// The digest and the parameters of a form, if all of the call fits in one.
fn form(approval: &Approval) -> Option<(String, Value)> {
    let message = describe(approval.shown.as_ref()?, approval);
    let tick = |title| json!({"type": "boolean", "title": title, "default": false});
    let mut ticks = serde_json::Map::from_iter([("approve".into(), tick("Approve this call"))]);
    ticks.extend(approval.lasting.as_ref().map(|_| ("lasting".into(), tick("Make the approval last"))));
    let schema = json!({"type": "object", "properties": ticks, "required": ["approve"]});
    (message.len() <= MAX_FORM)
        .then(|| (approval.digest.clone(), json!({"message": message, "requestedSchema": schema})))
}

/// The call, for a dialog. Whatever the agent or a server wrote is quoted, so that it cannot pose as a line of ours.
fn describe(shown: &ApprovalView, approval: &Approval) -> String {
    let quoted = |text: &str| Json::from(text).to_string();
    let mut text = format!("Gatewright: run the tool {}?\n", quoted(&shown.tool));
    for (name, value) in shown.args.as_object().unwrap_or_default() {
        let _ = write!(text, "\n  {}: {value}", quoted(name));
    }
    text.push('\n');
    for rule in shown.rules.iter().filter(|rule| rule.effect == Verdict::Confirm) {
        let _ = write!(text, "\n{} [{}]", rule.reason, rule.name);
    }
    for warning in &shown.warnings {
        let _ = write!(text, "\nWarning: a check doubts {}. {}", quoted(&warning.passage), warning.reason);
    }
    for control in &shown.controls {
        let source =
            control.source.as_ref().map_or("was not seen".into(), |seen| format!("came from {}", quoted(&seen.source)));
        let _ = write!(text, "\n{} is {} and {source}.", quoted(&control.value), control.trust);
    }
    if !shown.carried.is_empty() {
        let _ = write!(text, "\nThe arguments carry content labelled {}.", shown.carried.join(", "));
    }
    text.extend(approval.remembers.iter().map(|sentence| format!("\n{sentence}")));
    text.extend(approval.lasting.iter().map(|sentence| format!("\nIf you make it last: {sentence}")));
    for memory in &shown.remember {
        let _ = write!(text, "\nThe value that [{}] remembers is {}.", memory.rule, quoted(&memory.value));
    }
    visible(&text).into_owned()
}
