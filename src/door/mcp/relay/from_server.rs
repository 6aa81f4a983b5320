//! Takes what the server sends to the request or the client that it is for.

use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::http::HeaderMap;
use tokio::process::ChildStdout;
use tokio::time::timeout;

use super::{Ending, MAX_BUFFERED_BYTES, Out, Peer, Pending, Relay, Sink};
use crate::door::mcp::alias::Alias;
use crate::door::mcp::lines::{Incoming, Lines};
use crate::door::mcp::message::{Fault, Message, SUBSCRIPTION};
use crate::door::mcp::recording::Source;
use crate::door::mcp::remote::{NoStream, Remote};
use crate::model::Json;

/// After a broken message that may have been a response, how long requests still wait for theirs.
const BROKEN_MESSAGE_GRACE: Duration = Duration::from_secs(5);
/// How long a notification waits so as not to overtake a response that is being recorded.
const MAX_REORDER_WAIT: Duration = Duration::from_millis(250);
/// How long output is still read after the server has exited, in case a process that it started holds the pipe.
const DRAIN_AFTER_EXIT: Duration = Duration::from_millis(500);
/// The first and the longest pause before the stream of a server that is unavailable is tried again.
const RECONNECT: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(30));

impl Relay {
    /// Handles one message from the server. If it came on a request's HTTP stream, `stream` is that request's sink.
    pub(super) async fn on_server_message(self: &Arc<Self>, incoming: Incoming, stream: Option<&Sink>) {
        let message = match incoming {
            Ok(message) => message,
            Err(refused) => {
                let fault = refused.fault.by_server();
                tracing::warn!("{fault}");
                // Yield: this path has no other await, so a flood of bad messages would starve the timers on the
                // proxy's single thread.
                tokio::task::yield_now().await;
                return match &refused.stray {
                    _ if refused.is_noise => {}
                    Some(stray) if stray.is_request => drop(self.tell(refused.reply(), HeaderMap::new()).await),
                    Some(stray) => self.end(&stray.id, Ending::Failed(fault.clone()), fault),
                    None => self.doubt(fault),
                };
            }
        };
        if message.method.is_none() {
            let stray = Fault::failed("the MCP server sent a response with an `id` that no request has");
            let key = message.id.clone().unwrap_or_default();
            let turn = self.delivering.clone().acquire_many_owned(message.text().len() as u32).await.ok();
            return self.end(&key, Ending::Answered(Box::new(message), turn), stray);
        }
        drop(timeout(MAX_REORDER_WAIT, self.delivering.acquire_many(MAX_BUFFERED_BYTES as u32)).await);
        let (id, source) = (message.id.clone(), self.proxy.source_for(&message, self.session));
        let source = if message.is("notifications/tasks") { source } else { Source::messages() };
        match self.proxy.record(message, source, self.session).await {
            Ok(message) => self.pass_on(message, stream).await,
            Err(fault) if id.is_some() => drop(self.tell(fault.reply(id.as_ref()), HeaderMap::new()).await),
            Err(fault) => tracing::warn!("{fault}"),
        }
    }

    /// Completes the request with the server-side id `key`. An unknown id may be a garbled reply to any request, so
    /// they all get a short deadline.
    fn end(self: &Arc<Self>, key: &Json, ending: Ending, otherwise: Fault) {
        let mut state = self.state.lock();
        let sent = state.pending.get(key).is_some_and(|pending| pending.sent);
        let pending = if sent { state.pending.remove(key) } else { None };
        drop(state);
        match pending {
            Some(pending) => drop(pending.end.send(ending)),
            None if self.abandoned.take(key).is_some() => {}
            None => self.doubt(otherwise),
        }
    }

    fn doubt(self: &Arc<Self>, fault: Fault) {
        // Each request is doubted once, so that a server which floods its output costs no memory.
        let waiting = |(key, pending): (&Json, &mut Pending)| {
            let newly = pending.sent && !pending.endless && !std::mem::replace(&mut pending.doubted, true);
            newly.then(|| (key.clone(), pending.number))
        };
        let doubted = self.state.lock().pending.iter_mut().filter_map(waiting).collect::<Vec<_>>();
        if doubted.is_empty() {
            return;
        }
        let relay = Arc::downgrade(self);
        tokio::spawn(async move {
            tokio::time::sleep(BROKEN_MESSAGE_GRACE).await;
            let Some(relay) = relay.upgrade() else { return };
            for (key, number) in doubted {
                if relay.state.lock().pending.get(&key).is_some_and(|pending| pending.number == number) {
                    relay.give_up(&key, Ending::Failed(fault.clone()));
                }
            }
        });
    }

    /// Hands a notification or a request to the client.
    async fn pass_on(&self, message: Message, stream: Option<&Sink>) {
        let (sink, message) = match (stream, &self.peer) {
            (Some(sink), _) | (None, Peer::Parent(sink)) => (sink.clone(), Ok(message)),
            (None, peer) => match (self.request_about(&message), peer) {
                (Some((sink, Some(alias))), _) => (sink, alias.restore(message)),
                (Some((sink, None)), _) => (sink, Ok(message)),
                // The client may never listen, and must not hold up the server.
                (None, Peer::Session(sink)) => return drop(sink.try_send(Out::note(message.into_text()))),
                (None, _) => return,
            },
        };
        if let Ok(message) = message {
            let _ = sink.send(Out::note(message.into_text())).await;
        }
    }

    /// The request on whose HTTP stream `message` belongs. Over stdio a log line or a question names none, so it goes
    /// with the latest.
    fn request_about(&self, message: &Message) -> Option<(Sink, Option<Alias>)> {
        let (token, state) = (message.get("progressToken"), self.state.lock());
        let mut open = state.pending.values().filter(|pending| pending.sent && !pending.sink.is_closed());
        let pending = match message.meta(SUBSCRIPTION) {
            Some(key) => state.pending.get(&key),
            None if token.is_some() => open.find(|pending| pending.progress_token == token),
            None if message.id.is_some() || message.is("notifications/message") => {
                open.filter(|pending| !pending.endless).max_by_key(|pending| pending.number)
            }
            None => None,
        };
        pending.map(|pending| (pending.sink.clone(), pending.alias.clone()))
    }
}

pub(super) async fn read_child(relay: Weak<Relay>, mut lines: Lines<ChildStdout>, ended: impl Future<Output = Fault>) {
    let ended = futures_util::FutureExt::shared(ended);
    loop {
        let next = tokio::select! {
            biased;
            next = lines.next() => next.ok().flatten(),
            () = async { ended.clone().await; tokio::time::sleep(DRAIN_AFTER_EXIT).await } => None,
        };
        let (Some(incoming), Some(relay)) = (next, relay.upgrade()) else { break };
        relay.on_server_message(incoming, None).await;
    }
    let fault = timeout(DRAIN_AFTER_EXIT, ended)
        .await
        .unwrap_or_else(|_| Fault::failed("the MCP server has closed its output"));
    if let Some(relay) = relay.upgrade().filter(|relay| relay.exit_reason().is_none()) {
        tracing::error!("{fault}");
        relay.die(fault);
    }
}

/// Follows the stream of a legacy server's own messages, in this session and each that replaces it.
pub(super) async fn read_remote(relay: Weak<Relay>, remote: Arc<Remote>) {
    loop {
        tokio::select! {
            () = remote.renewed() => {}
            () = follow_stream(&relay, &remote) => remote.renewed().await,
        }
    }
}

/// Returns once the server says that it offers no stream. Any other failure is waited out.
async fn follow_stream(relay: &Weak<Relay>, remote: &Remote) {
    let (mut broken, mut pause) = (None, RECONNECT.0);
    loop {
        let mut stream = match remote.listen(&mut broken).await {
            Ok(stream) => stream,
            Err(NoStream::NotOffered(_)) => return,
            Err(NoStream::Unavailable(_)) => {
                tokio::time::sleep(pause).await;
                pause = (pause * 2).min(RECONNECT.1);
                continue;
            }
        };
        while let Some(incoming) = stream.next().await {
            let Some(relay) = relay.upgrade() else { return };
            relay.on_server_message(incoming, None).await;
        }
        (broken, pause) = (Some(stream), RECONNECT.0);
    }
}
