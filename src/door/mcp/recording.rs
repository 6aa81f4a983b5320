//! Records a server's message before the client sees it.

use std::sync::Arc;

use smol_str::SmolStr;

use super::calls::Call;
use super::message::{Fault, Message};
use super::redactions::Redactions;
use super::{Proxy, Recent, sources};
use crate::model::{DESCRIPTIONS, Event, Json, read_storable};
use crate::permit::sha256_hex;

const RESOURCES: &str = "mcp:resources";
const PROMPTS: &str = "mcp:prompts";
const MESSAGES: &str = "mcp:messages";

/// The hashes of the descriptions and messages already recorded. Clients list and poll over and over.
#[derive(Default)]
pub struct Recorded(Recent<String, ()>);

/// Whose text it is.
#[derive(Clone)]
pub enum Source {
    Call(Arc<Call>),
    /// One of the reserved names, and a resource's URI or a prompt's name.
    Server(&'static str, SmolStr),
}

impl Source {
    /// Whatever a server says of its own accord.
    pub fn messages() -> Source {
        Source::Server(MESSAGES, SmolStr::default())
    }
}

impl Proxy {
    /// The source of the response to a request that is not a call. Task ids are unique within `session`.
    pub(super) fn source_for(&self, request: &Message, session: u64) -> Source {
        let named = |source, key| Source::Server(source, request.string(key).unwrap_or_default());
        match request.method.as_deref().unwrap_or_default() {
            "initialize" | "server/discover" | "tools/list" | "prompts/list" | "resources/templates/list" => {
                Source::Server(DESCRIPTIONS, SmolStr::default())
            }
            "resources/list" => Source::Server(RESOURCES, SmolStr::default()),
            "resources/read" => named(RESOURCES, "uri"),
            "prompts/get" => named(PROMPTS, "name"),
            "tasks/get" | "tasks/result" | "tasks/cancel" | "notifications/tasks" => {
                let call = request.string("taskId").and_then(|task| self.calls.of_task(session, task));
                call.map_or_else(Source::messages, Source::Call)
            }
            _ => Source::messages(),
        }
    }

    /// Records `message`, and gives what the client may see of it.
    pub(super) async fn record(&self, message: Message, source: Source, session: u64) -> Result<Message, Fault> {
        if self.options.secrets.iter().any(|secret| message.text().contains(secret)) {
            return Err(Fault::failed(
                "the MCP server's answer is withheld, since it holds one of the gate's own tokens",
            ));
        }
        let mut redactions = Redactions::default();
        for (source, content) in self.contents(&message, source, session) {
            self.report(source, content, &mut redactions).await.map_err(|error| {
                Fault::failed(format_args!(
                    "the MCP server answered, but its answer is withheld, since the gate could not record it: {error:#}"
                ))
            })?;
        }
        if redactions.is_empty() {
            return Ok(message);
        }
        let unreadable =
            || Fault::failed("the MCP server's answer is withheld, since a passage in it failed its check");
        let mut whole = read_storable(message.text()).ok_or_else(unreadable)?;
        if let Json::Object(members) = &mut whole {
            let bodies = members.iter_mut().filter(|(key, _)| ["params", "result", "error"].contains(&key.as_str()));
            bodies.for_each(|(_, body)| redactions.apply(body));
        }
        Message::parse(whole.to_string().as_bytes())
    }

    /// Ends a permitted call that gave the client no result. Left outstanding, it could make later calls need approval.
    pub(super) async fn record_failure(&self, source: Source, fault: &Fault) {
        let Source::Call(call) = &source else { return };
        let recorded = match call.permit.clone().filter(|_| fault.is_unsent) {
            Some(permit) => self.gate.release(permit).await,
            None => self.report(source, sources::unvouched(fault.to_string().into()), &mut Redactions::default()).await,
        };
        if let Err(error) = recorded {
            tracing::warn!("the gate could not record that a call failed: {error:#}");
        }
    }

    fn contents(&self, message: &Message, source: Source, session: u64) -> Vec<(Source, Json)> {
        if message.body().is_empty() {
            return Vec::new();
        }
        // Clients accept deeper nesting than the gate does, so record such a message as raw, untrusted text.
        let Some(mut body) = read_storable(message.body()) else {
            return vec![(source, sources::unvouched(message.body().into()))];
        };
        let rest = |source, body| Vec::from_iter(sources::other(body).map(|content| (source, content)));
        let task = body.get("task").unwrap_or(&body).get("taskId").and_then(Json::as_str).map(SmolStr::new);
        let asks = body.get("resultType") == Some(&"input_required".into());
        let holds = |key| body.get(key).is_some_and(|value| value != &Json::Null && value.as_array() != Some(&[]));
        let interim = (asks || task.is_some()) && !holds("content") && !holds("structuredContent");
        let content = match &source {
            Source::Server(DESCRIPTIONS | MESSAGES, _) => return rest(source, body),
            _ if message.is_error => sources::unvouched(body),
            Source::Call(call) => {
                self.calls.continues(call, session, task, asks.then(|| message.string("requestState")));
                if !interim {
                    return vec![(source, sources::tool_result(body))];
                }
                let result = sources::take(&mut body, "result").map(sources::tool_result);
                let error =
                    sources::take(&mut body, "error").filter(|error| *error != Json::Null).map(sources::unvouched);
                let outcomes = result.into_iter().chain(error).map(|content| (source.clone(), content));
                return outcomes.chain(rest(Source::messages(), body)).collect();
            }
            _ if interim => return rest(Source::messages(), body),
            Source::Server(PROMPTS, _) => sources::prompt(body),
            Source::Server(_, uri) if uri.is_empty() => return rest(source, body),
            Source::Server(_, uri) => sources::resource(body, uri),
        };
        vec![(source, content)]
    }

    /// Reports one piece of content, and notes what a check took out of it.
    async fn report(&self, source: Source, content: Json, redactions: &mut Redactions) -> anyhow::Result<()> {
        let (tool, args, call_id, hash) = match source {
            Source::Call(call) => (call.tool.clone(), None, Some(call.id.clone()), None),
            Source::Server(tool, name) => {
                let server = ("server".into(), Json::String(self.options.name.clone()));
                let name = matches!(tool, RESOURCES | PROMPTS).then(|| ("name".into(), Json::String(name)));
                let hash = name.is_none().then(|| sha256_hex(format!("{tool}{content}").as_bytes()));
                (tool.into(), Some(Json::Object([server].into_iter().chain(name).collect())), None, hash)
            }
        };
        if hash.as_ref().is_some_and(|hash| self.recorded.0.get(hash).is_some()) {
            return Ok(());
        }
        let event = Event::Result { tool, args, call_id, content: content.clone() };
        match (self.gate.report(&self.options.conversation, event).await?.cleaned, hash) {
            (Some(cleaned), _) => redactions.note(&content, &cleaned),
            (None, Some(hash)) => self.recorded.0.put(hash, ()),
            (None, None) => {}
        }
        Ok(())
    }
}
