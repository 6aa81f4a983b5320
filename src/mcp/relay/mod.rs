//! Joins one client to the server, and sees that each of its requests gets one answer.

mod exchange;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::process::ChildStdout;
use tokio::sync::{OwnedRwLockReadGuard, RwLock, mpsc, oneshot};
use tokio::time::timeout;

use self::exchange::Exchange;
use super::alias::Alias;
use super::child::Child;
use super::lines::{Incoming, Lines, Refused};
use super::message::{CALL, CANCELLED, Fault, LISTEN, Message, SUBSCRIPTION};
use super::recording::Source;
use super::remote::Remote;
use super::{Proxy, Recent, Task, Upstream};
use crate::model::Json;

/// The most requests under way for one client.
const MOST_PENDING: usize = 4096;
/// After output that cannot be read, and so may have been a response, how long requests still wait for theirs.
const DOUBT: Duration = Duration::from_secs(5);
/// How long a notification waits so as not to overtake a response that is being recorded.
const IN_TURN: Duration = Duration::from_millis(250);
/// How long output is still read after the server has exited, in case a process that it started holds the pipe.
const LAST_WORDS: Duration = Duration::from_millis(500);

static SESSIONS: AtomicU64 = AtomicU64::new(1);

/// A message for the client.
pub struct Out {
    pub text: String,
    /// For the response that ends a request: its HTTP status.
    pub last: Option<StatusCode>,
}

impl Out {
    pub fn note(text: String) -> Out {
        Out { text, last: None }
    }
}

pub type Sink = mpsc::Sender<Out>;

/// Who is on the client's side, with the way to them for messages that belong to no request.
pub enum Peer {
    /// The program that started the proxy.
    Parent(Sink),
    /// One HTTP session.
    Session(Sink),
    /// Any number of HTTP clients with no session.
    Anyone,
}

enum Server {
    Child(Child),
    Remote(Arc<Remote>),
}

pub struct Relay {
    proxy: Arc<Proxy>,
    peer: Peer,
    server: Server,
    /// What task ids are unique within.
    session: u64,
    state: Mutex<State>,
    /// The requests that were given up, which the server may yet answer.
    abandoned: Recent<Json, ()>,
    /// Read by each response until the client has it.
    delivering: Arc<RwLock<()>>,
}

#[derive(Default)]
struct State {
    /// By the id that the server sees.
    pending: HashMap<Json, Pending>,
    count: u64,
    capabilities: Option<Json>,
    /// Why the server is gone.
    dead: Option<Fault>,
    reader: Option<Task>,
}

struct Pending {
    number: u64,
    sink: Sink,
    alias: Option<Alias>,
    progress_token: Option<Json>,
    /// Whether the server has it. Until then, nothing that the server says is about it.
    sent: bool,
    /// Whether it is a subscription, which has no end.
    endless: bool,
    end: oneshot::Sender<Ending>,
}

enum Ending {
    Answered(Box<Message>, OwnedRwLockReadGuard<()>),
    /// The gate's own answer to a call.
    Stopped(String),
    Failed(Fault),
    Cancelled,
}

impl Relay {
    /// Starts the server, if it is a program.
    pub fn open(proxy: Arc<Proxy>, peer: Peer) -> Result<Arc<Relay>, Fault> {
        let (server, output) = match &proxy.options.upstream {
            Upstream::Http(endpoint) => (Server::Remote(Arc::new(Remote::new(endpoint.clone()))), None),
            Upstream::Command(program, args) => {
                let (child, lines) = Child::spawn(program, args)?;
                let ended = child.ended();
                (Server::Child(child), Some((lines, ended)))
            }
        };
        let session = if matches!(peer, Peer::Anyone) { 0 } else { SESSIONS.fetch_add(1, Ordering::Relaxed) };
        let (state, abandoned, delivering) = Default::default();
        let relay = Arc::new(Relay { proxy, peer, server, session, state, abandoned, delivering });
        relay.state.lock().reader =
            output.map(|(lines, ended)| Task::spawn(read_child(Arc::downgrade(&relay), lines, ended)));
        Ok(relay)
    }

    /// Takes one message from the client, with the HTTP headers that go with it. What answers a request goes to `sink`.
    pub async fn take(self: &Arc<Self>, message: Message, headers: HeaderMap, sink: &Sink) -> Result<(), Fault> {
        if let (Some(id), Some(_)) = (message.id.clone(), &message.method) {
            let started = self.start(message, &id, headers, sink).await;
            if let Err(fault) = started {
                let _ = sink.send(Out { text: fault.reply(Some(&id)), last: Some(fault.status) }).await;
            }
            return Ok(());
        }
        if message.is(CANCELLED) {
            // With no session, the id could be anybody's.
            let id = message.get("requestId").filter(|_| !matches!(self.peer, Peer::Anyone));
            if !id.is_some_and(|id| self.give_up(&id, Ending::Cancelled)) {
                return Ok(());
            }
        } else if message.method.is_none() && self.proxy.take_response(&message).await {
            return Ok(());
        }
        let initialized = message.is("notifications/initialized") && !matches!(self.peer, Peer::Anyone);
        self.tell(message.into_text(), headers).await?;
        if let (true, Server::Remote(remote)) = (initialized, &self.server) {
            self.state.lock().reader = Some(Task::spawn(read_remote(Arc::downgrade(self), remote.clone())));
        }
        Ok(())
    }

    /// Tells the server that the client's answer to one of its requests was refused.
    pub async fn refuse(&self, refused: &Refused) {
        if let Some(stray) = refused.stray.as_ref().filter(|stray| !stray.is_request) {
            let _ = self.tell(refused.fault.reply(Some(&stray.id)), HeaderMap::new()).await;
        }
    }

    /// Whether any request but a subscription waits for its answer.
    pub fn is_busy(&self) -> bool {
        self.state.lock().pending.values().any(|pending| !pending.endless) || self.delivering.try_write().is_err()
    }

    /// Why the server is gone, if it is.
    pub fn death(&self) -> Option<Fault> {
        self.state.lock().dead.clone()
    }

    /// Answers what is pending, and lets the server go.
    pub async fn close(&self) {
        self.die(Fault::failed("the proxy is closing this connection"));
        match &self.server {
            Server::Remote(remote) => remote.close().await,
            Server::Child(child) => {
                child.stop();
                child.ended().await;
            }
        }
    }

    async fn start(
        self: &Arc<Self>,
        request: Message,
        id: &Json,
        headers: HeaderMap,
        sink: &Sink,
    ) -> Result<(), Fault> {
        let (request, alias) = match (&self.peer, &self.server) {
            (Peer::Anyone, Server::Child(_)) => {
                Alias::apply(&request, id).map(|(request, alias)| (request, Some(alias)))?
            }
            _ => (request, None),
        };
        let key = request.id.clone().unwrap_or_default();
        let (end, ending) = oneshot::channel();
        {
            let mut state = self.state.lock();
            if let Some(fault) = &state.dead {
                return Err(fault.clone());
            }
            // One call's result could otherwise be recorded as another's.
            if state.pending.contains_key(&key) || self.abandoned.get(&key).is_some() {
                return Err(Fault::invalid("this `id` belongs to an earlier request that has had no response"));
            }
            if state.pending.len() >= MOST_PENDING {
                return Err(Fault::failed(format_args!("{MOST_PENDING} requests are already under way")));
            }
            if request.is("initialize") {
                state.capabilities = request.get("capabilities");
            }
            state.count += 1;
            let (progress_token, endless) = (request.meta("progressToken"), request.is(LISTEN));
            let (number, sink, alias) = (state.count, sink.clone(), alias.clone());
            state
                .pending
                .insert(key.clone(), Pending { number, sink, alias, progress_token, sent: false, endless, end });
        }
        // What follows `initialize` needs its session, and what is not a call keeps its place in the order.
        let (is_call, opens) = (request.is(CALL), request.is("initialize"));
        let (sent, was_sent) = oneshot::channel();
        let exchange = Exchange { relay: self.clone(), id: id.clone(), key, alias, sink: sink.clone() };
        tokio::spawn(exchange.run(request, headers, sent, ending));
        if !is_call && matches!(self.peer, Peer::Parent(_)) && (opens || matches!(self.server, Server::Child(_))) {
            let _ = was_sent.await;
        }
        Ok(())
    }

    async fn tell(&self, text: String, headers: HeaderMap) -> Result<(), Fault> {
        match &self.server {
            Server::Remote(remote) => remote.tell(text, headers).await?,
            Server::Child(child) => child.send(text).await,
        }
        Ok(())
    }

    /// Ends a request without the server's answer. Says whether the server is at work on it.
    fn give_up(&self, key: &Json, ending: Ending) -> bool {
        let Some(pending) = self.state.lock().pending.remove(key) else { return false };
        if pending.sent {
            self.abandoned.put(key.clone(), ());
        }
        let _ = pending.end.send(ending);
        pending.sent
    }

    fn die(&self, fault: Fault) {
        let mut state = self.state.lock();
        let fault = state.dead.get_or_insert(fault).clone();
        for (_, pending) in state.pending.drain() {
            let _ = pending.end.send(Ending::Failed(fault.clone()));
        }
    }

    /// Takes one message from the server. `stream` is where the request that it came in answer to is answered.
    async fn hear(self: &Arc<Self>, incoming: Incoming, stream: Option<&Sink>) {
        let message = match incoming {
            Ok(message) => message,
            Err(refused) => {
                let fault = refused.fault.by_server();
                tracing::warn!("{fault}");
                return match &refused.stray {
                    Some(stray) if stray.is_request => drop(self.tell(refused.reply(), HeaderMap::new()).await),
                    Some(stray) => self.end(&stray.id, Ending::Failed(fault.clone()), fault),
                    None => self.doubt(fault),
                };
            }
        };
        if message.method.is_none() {
            let stray = Fault::failed("the MCP server sent a response with an `id` that no request has");
            let (key, turn) = (message.id.clone().unwrap_or_default(), self.delivering.clone().read_owned().await);
            return self.end(&key, Ending::Answered(Box::new(message), turn), stray);
        }
        drop(timeout(IN_TURN, self.delivering.write()).await);
        let (id, source) = (message.id.clone(), self.proxy.source_for(&message, self.session));
        let source = if message.is("notifications/tasks") { source } else { Source::messages() };
        match self.proxy.record(message, source, self.session).await {
            Ok(message) => self.pass_on(message, stream).await,
            Err(fault) if id.is_some() => drop(self.tell(fault.reply(id.as_ref()), HeaderMap::new()).await),
            Err(fault) => tracing::warn!("{fault}"),
        }
    }

    /// Ends the request that the server has as `key`. If there is none, the server may have meant any.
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
        let waiting = |(key, pending): (&Json, &Pending)| {
            (pending.sent && !pending.endless).then(|| (key.clone(), pending.number))
        };
        let (relay, doubted) =
            (Arc::downgrade(self), self.state.lock().pending.iter().filter_map(waiting).collect::<Vec<_>>());
        tokio::spawn(async move {
            tokio::time::sleep(DOUBT).await;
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

async fn read_child(relay: Weak<Relay>, mut lines: Lines<ChildStdout>, ended: impl Future<Output = Fault>) {
    let ended = futures_util::FutureExt::shared(ended);
    loop {
        let next = tokio::select! {
            biased;
            next = lines.next() => next.ok().flatten(),
            () = async { ended.clone().await; tokio::time::sleep(LAST_WORDS).await } => None,
        };
        let (Some(incoming), Some(relay)) = (next, relay.upgrade()) else { break };
        relay.hear(incoming, None).await;
    }
    let fault =
        timeout(LAST_WORDS, ended).await.unwrap_or_else(|_| Fault::failed("the MCP server has closed its output"));
    if let Some(relay) = relay.upgrade().filter(|relay| relay.death().is_none()) {
        tracing::error!("{fault}");
        relay.die(fault);
    }
}

/// Follows the stream of a legacy server's own messages, for as long as it offers one.
async fn read_remote(relay: Weak<Relay>, remote: Arc<Remote>) {
    let mut broken = None;
    while let Ok(mut stream) = remote.listen(broken).await {
        while let Some(incoming) = stream.next().await {
            let Some(relay) = relay.upgrade() else { return };
            relay.hear(incoming, None).await;
        }
        broken = Some(stream);
    }
}
