//! Joins one client to the server, and sees that each of its requests gets one answer.

mod exchange;
mod from_server;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::http::{HeaderMap, StatusCode};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot, watch};

use self::exchange::Exchange;
use self::from_server::{read_child, read_remote};
use super::alias::Alias;
use super::child::Child;
use super::lines::Refused;
use super::message::{CALL, CANCELLED, Fault, LISTEN, Message};
use super::remote::Remote;
use super::{Proxy, Recent, Task, Upstream};
use crate::model::{Json, MAX_MESSAGE_BYTES};

/// The most requests under way for one client.
const MAX_PENDING: usize = 4096;
/// The most bytes in those requests, and in the responses on their way to the client.
const MAX_BUFFERED_BYTES: usize = 8 * MAX_MESSAGE_BYTES;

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
    is_dead: watch::Sender<bool>,
    /// The requests that were given up, which the server may yet answer.
    abandoned: Recent<Json, ()>,
    /// Each request holds its share of [`MAX_BUFFERED_BYTES`] until its answer is out, so a client that does not read is held up.
    requests: Arc<Semaphore>,
    /// Each response holds its bytes until the client has it. With none left, the server is not read.
    delivering: Arc<Semaphore>,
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
    /// Whether output that could not be read may have been its response.
    doubted: bool,
    end: oneshot::Sender<Ending>,
}

enum Ending {
    Answered(Box<Message>, Option<OwnedSemaphorePermit>),
    /// The gate's own answer to a call.
    Stopped(String),
    Failed(Fault),
    /// The sender is dropped once the gate knows that no result will come.
    Cancelled(Option<oneshot::Sender<()>>),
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
        let (state, is_dead, abandoned) = Default::default();
        let [requests, delivering] = [MAX_BUFFERED_BYTES; 2].map(Semaphore::new).map(Arc::new);
        let relay = Arc::new(Relay { proxy, peer, server, session, state, is_dead, abandoned, requests, delivering });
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
            // Ignore a cancellation from a client with no session: the id could be another client's.
            let id = message.get("requestId").filter(|_| !matches!(self.peer, Peer::Anyone));
            let (recording, recorded) = oneshot::channel();
            let was_sent = id.is_some_and(|id| self.give_up(&id, Ending::Cancelled(Some(recording))));
            // Wait until the cancellation is recorded,
            // or the next call would be judged with this result still outstanding.
            let _ = recorded.await;
            if !was_sent {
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
        self.state.lock().pending.values().any(|pending| !pending.endless)
            || self.delivering.available_permits() < MAX_BUFFERED_BYTES
    }

    /// Why the server is gone, if it is.
    pub fn exit_reason(&self) -> Option<Fault> {
        self.state.lock().dead.clone()
    }

    /// Completes once the server is gone.
    pub async fn died(&self) {
        let _ = self.is_dead.subscribe().wait_for(|is_dead| *is_dead).await;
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
        let share = request.text().len().max(MAX_BUFFERED_BYTES / MAX_PENDING);
        let room = self.requests.clone().try_acquire_many_owned(share as u32).map_err(|_| {
            Fault::failed(format_args!(
                "{MAX_PENDING} requests, or {} MiB of them, are already under way",
                MAX_BUFFERED_BYTES >> 20
            ))
        })?;
        let (end, ending) = oneshot::channel();
        {
            let mut state = self.state.lock();
            if let Some(fault) = &state.dead {
                return Err(fault.clone());
            }
            // Refuse a reused id, or one call's result could be recorded as another's.
            if state.pending.contains_key(&key) || self.abandoned.get(&key).is_some() {
                return Err(Fault::invalid("this `id` belongs to an earlier request that has had no response"));
            }
            if request.is("initialize") {
                state.capabilities = request.get("capabilities");
            }
            state.count += 1;
            let (progress_token, endless) = (request.meta("progressToken"), request.is(LISTEN));
            let (number, sink, alias) = (state.count, sink.clone(), alias.clone());
            let pending = Pending { number, sink, alias, progress_token, sent: false, endless, doubted: false, end };
            state.pending.insert(key.clone(), pending);
        }
        // Wait below for the send: later messages need the session from `initialize`, and only calls may be reordered.
        let (is_call, opens) = (request.is(CALL), request.is("initialize"));
        let (sent, was_sent) = oneshot::channel();
        let exchange = Exchange { relay: self.clone(), id: id.clone(), key, alias, sink: sink.clone(), _room: room };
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
        // Only a child process can still answer late: over HTTP the response's stream is gone.
        if pending.sent && matches!(self.server, Server::Child(_)) {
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
        self.is_dead.send_replace(true);
    }
}
