//! The life of one request: decided, sent, answered, recorded.

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::{Ending, Out, Peer, Relay, Server, Sink};
use crate::door::mcp::alias::Alias;
use crate::door::mcp::asking::Client;
use crate::door::mcp::calls::Admission;
use crate::door::mcp::message::{CALL, Fault, LISTEN, Message, cancellation};
use crate::door::mcp::recording::Source;
use crate::door::mcp::remote::{Remote, passed_on, refusal};
use crate::model::Json;

pub struct Exchange {
    pub relay: Arc<Relay>,
    /// The request's id, as the client has it.
    pub id: Json,
    /// Its id, as the server has it.
    pub key: Json,
    pub alias: Option<Alias>,
    pub sink: Sink,
    pub _room: OwnedSemaphorePermit,
}

/// What is learnt of a request on its way.
struct Progress {
    source: Source,
    /// The status that an HTTP server gave.
    status: Option<StatusCode>,
    /// Dropped once the server has the request.
    unsent: Option<oneshot::Sender<()>>,
}

impl Exchange {
    /// Sees `request` through to its `ending`, which the relay gives exactly once.
    pub(super) async fn run(
        self,
        request: Message,
        headers: HeaderMap,
        unsent: oneshot::Sender<()>,
        ending: oneshot::Receiver<Ending>,
    ) {
        let relay = &self.relay;
        let (method, modern) = (request.method.clone().unwrap_or_default(), request.is_modern());
        let source = relay.proxy.source_for(&request, relay.session);
        let mut progress = Progress { source, status: None, unsent: Some(unsent) };
        let work = async {
            // A disconnect cancels the request only for a client with no session.
            let ending = tokio::select! {
                biased;
                () = self.sink.closed(), if matches!(relay.peer, Peer::Anyone) => Some(Ending::Cancelled(None)),
                done = self.forward(request, headers, &mut progress) => {
                    if let Err(fault) = done {
                        relay.give_up(&self.key, Ending::Failed(fault));
                    }
                    None
                }
                () = tokio::time::sleep(relay.proxy.options.timeout), if method != LISTEN => {
                    let limit = relay.proxy.options.timeout;
                    Some(Ending::Failed(Fault::failed(format_args!("the MCP server did not answer within {limit:?}"))))
                }
            };
            if ending.is_some_and(|ending| relay.give_up(&self.key, ending))
                && (!modern || matches!(relay.server, Server::Child(_)))
            {
                let (relay, text) = (relay.clone(), cancellation(&self.key));
                tokio::spawn(async move { relay.tell(text, HeaderMap::new()).await });
            }
            std::future::pending().await
        };
        let ending = tokio::select! {
            biased;
            ending = ending => ending.unwrap_or(Ending::Cancelled(None)),
            never = work => never,
        };
        let source = progress.source.clone();
        let (answer, _turn) = match ending {
            Ending::Cancelled(_recording) => {
                return relay.proxy.record_failure(source, &Fault::failed("the call was cancelled")).await;
            }
            Ending::Failed(fault) => (Err(fault), None),
            Ending::Stopped(text) => (Ok(Out { text, last: Some(StatusCode::OK) }), None),
            Ending::Answered(response, turn) => (self.deliver(*response, &method, modern, progress).await, turn),
        };
        if let Err(fault) = &answer {
            relay.proxy.record_failure(source, fault).await;
        }
        let out = answer.unwrap_or_else(|fault| Out { text: fault.reply(Some(&self.id)), last: Some(fault.status) });
        let _ = self.sink.send(out).await;
    }

    /// Has a call decided, and sends the request. It returns only when the request has an ending, or needs one.
    async fn forward(&self, mut request: Message, headers: HeaderMap, progress: &mut Progress) -> Result<(), Fault> {
        let relay = &self.relay;
        if request.is(CALL) {
            let capabilities = relay.state.lock().capabilities.clone();
            let client = Client { sink: &self.sink, capabilities, is_parent: matches!(relay.peer, Peer::Parent(_)) };
            match relay.proxy.admit(request, &self.id, &client).await? {
                Admission::Run(message, call) => (request, progress.source) = (*message, Source::Call(call)),
                Admission::Stopped(text) => {
                    relay.give_up(&self.key, Ending::Stopped(text));
                    return Ok(());
                }
            }
        }
        match relay.state.lock().pending.get_mut(&self.key) {
            Some(pending) => pending.sent = true,
            None => return Ok(()),
        }
        match &relay.server {
            Server::Remote(remote) => self.follow(remote, &request, headers, progress).await,
            Server::Child(child) => {
                child.send(request.into_text()).await;
                progress.unsent = None;
                std::future::pending().await
            }
        }
    }

    /// Posts the request and reads up to its response, taking the stream up again if the server allows it.
    async fn follow(
        &self,
        remote: &Remote,
        request: &Message,
        given: HeaderMap,
        progress: &mut Progress,
    ) -> Result<(), Fault> {
        let mut headers = self.relay.proxy.mirrors.headers(request);
        headers.extend(given);
        let mut stream = remote.request(request, headers).await?;
        let status = stream.status();
        progress.status = Some(passed_on(status));
        loop {
            let message = match stream.next().await {
                Some(Ok(message)) => message,
                _ if !status.is_success() => return Err(refusal(status)),
                Some(Err(refused)) => return Err(refused.fault.by_server()),
                None if stream.last_id().is_none() => {
                    return Err(Fault::failed("the MCP server ended its answer early"));
                }
                None => {
                    stream = remote.listen(&mut Some(stream)).await?;
                    continue;
                }
            };
            // An error on this stream is for this request, even if the server failed before reading the id.
            let message = if message.is_error { message.with_id(&self.key)? } else { message };
            if message.method.is_none() && message.id.as_ref() == Some(&self.key) {
                stream.finish();
                self.relay.on_server_message(Ok(message), None).await;
                return Ok(());
            }
            self.relay.on_server_message(Ok(message), Some(&self.sink)).await;
        }
    }

    async fn deliver(&self, response: Message, method: &str, modern: bool, progress: Progress) -> Result<Out, Fault> {
        let relay = &self.relay;
        match (method, &relay.server) {
            ("initialize", Server::Remote(remote)) => remote.settle(&response),
            ("tools/list", _) => relay.proxy.mirrors.learn(&response),
            _ => {}
        }
        let response = relay.proxy.record(response, progress.source, relay.session).await?;
        let response = if method == "tools/list" { relay.proxy.hide_denied(response)? } else { response };
        let code = response.get("code").filter(|_| response.is_error && modern);
        let status = progress.status.unwrap_or(match code {
            Some(Json::Int(-32601)) => StatusCode::NOT_FOUND,
            Some(Json::Int(-32022..=-32020)) => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        });
        let response = match &self.alias {
            Some(alias) => alias.restore(response)?,
            None => response,
        };
        Ok(Out { text: response.into_text(), last: Some(status) })
    }
}
