//! Serves clients over Streamable HTTP.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use foldhash::HashMap;
use futures_util::future::join_all;
use futures_util::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::timeout;
use url::{Host, Url};

use super::headers::{PROTOCOL_VERSION, SESSION};
use super::lines::incoming;
use super::message::{CAPABILITIES, FIRST_MODERN, Fault, Message};
use super::relay::{Out, Peer, Relay};
use super::{Proxy, Upstream};
use crate::door::http::{ApiError, Room, bearer_token, receive};
use crate::model::MAX_MESSAGE_BYTES;
use crate::permit::{random_id, sha256_hex};

/// The most legacy sessions, each of which may be a process. Past it, the one that has been idle longest is ended.
const MAX_SESSIONS: usize = 64;
/// How many messages may wait on one stream.
const QUEUE: usize = 256;
/// A response that takes longer comes as a stream, since clients give up on a silent connection.
const FIRST_BYTE: Duration = Duration::from_secs(10);

/// Who may connect.
pub enum Access {
    /// Programs on this machine, and no web page from elsewhere.
    Loopback,
    /// Whoever has this bearer token.
    Token(String),
}

struct Door {
    proxy: Arc<Proxy>,
    access: Access,
    sessions: Mutex<HashMap<String, Arc<HttpSession>>>,
    /// The one server process of all the clients that have no session.
    shared: Mutex<Option<Arc<Relay>>>,
}

struct HttpSession {
    relay: Arc<Relay>,
    /// The messages that belong to no request. Whoever listens holds the lock.
    others: Arc<tokio::sync::Mutex<mpsc::Receiver<Out>>>,
    used: Mutex<Instant>,
}

/// Serves the MCP endpoint at `/mcp` until `stop` completes.
pub async fn serve_http(proxy: Arc<Proxy>, listener: TcpListener, access: Access, stop: impl Future<Output = ()>) {
    let door = Arc::new(Door { proxy, access, sessions: Mutex::default(), shared: Mutex::default() });
    let handle = async |State(door): State<Arc<Door>>, request: Request| {
        door.handle(request).await.unwrap_or_else(|fault| json(fault.status, fault.reply(None)))
    };
    let router = axum::Router::new().route("/mcp", axum::routing::any(handle)).with_state(door.clone());
    // Streams with no end would hold up the shutdown, so their relays go first.
    let stop = async {
        stop.await;
        let mut relays = Vec::from_iter(door.shared.lock().take());
        relays.extend(door.sessions.lock().drain().map(|(_, session)| session.relay.clone()));
        join_all(relays.iter().map(|relay| relay.close())).await;
    };
    crate::door::http::serve(listener, router, stop).await;
}

impl Door {
    async fn handle(&self, request: Request) -> Result<Response, Fault> {
        let (head, body) = request.into_parts();
        self.admit(&head.headers)?;
        let id = head.headers.get(SESSION).map(|id| id.to_str().unwrap_or_default());
        match (head.method, id) {
            (Method::POST, _) => self.post(&head.headers, id, body).await,
            (Method::GET, Some(id)) => {
                let others = self.session(id)?.others.clone().try_lock_owned();
                let mut others =
                    others.map_err(|_| refusal(StatusCode::CONFLICT, "this session already has a stream"))?;
                Ok(events(stream::poll_fn(move |context| others.poll_recv(context))))
            }
            (Method::DELETE, Some(id)) => {
                let session = self.session(id)?;
                self.sessions.lock().remove(id);
                session.relay.close().await;
                Ok(StatusCode::OK.into_response())
            }
            _ => Ok((StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST")]).into_response()),
        }
    }

    /// Checks `Origin`, `Host` and any token. A web page can reach loopback too, by DNS rebinding.
    fn admit(&self, headers: &HeaderMap) -> Result<(), Fault> {
        let text = |name| headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
        let is_local = |url: &str| match Url::parse(url).as_ref().map(Url::host) {
            Ok(Some(Host::Domain(name))) => name == "localhost",
            Ok(Some(Host::Ipv4(address))) => address.is_loopback(),
            Ok(Some(Host::Ipv6(address))) => address.is_loopback(),
            _ => false,
        };
        let foreign_host = || !text(header::HOST).is_some_and(|host| is_local(&format!("http://{host}")));
        if text(header::ORIGIN).is_some_and(|origin| !is_local(origin))
            || (matches!(self.access, Access::Loopback) && foreign_host())
        {
            return Err(refusal(StatusCode::FORBIDDEN, "this `Origin` or `Host` may not use the proxy"));
        }
        let Access::Token(token) = &self.access else { return Ok(()) };
        // Hashes are compared, so that the time taken says nothing about the token.
        match bearer_token(headers) {
            Some(given) if sha256_hex(given.as_bytes()) == sha256_hex(token.as_bytes()) => Ok(()),
            _ => Err(refusal(StatusCode::UNAUTHORIZED, "this needs the proxy's bearer token")),
        }
    }

    async fn post(&self, headers: &HeaderMap, session: Option<&str>, body: Body) -> Result<Response, Fault> {
        let received = receive(body, MAX_MESSAGE_BYTES).await.map_err(ApiError::from);
        let (body, room) = received.map_err(|error| refusal(error.status, &error.message))?;
        let message = match incoming(&body) {
            Ok(message) => message,
            Err(refused) => {
                if let Some(session) = session.and_then(|id| self.session(id).ok()) {
                    session.relay.refuse(&refused).await;
                }
                return Ok(json(refused.fault.status, refused.reply()));
            }
        };
        drop(body);
        let id = message.id.clone().filter(|_| message.method.is_some());
        let answered = self.relay(headers, session, message, room).await;
        Ok(answered.unwrap_or_else(|fault| {
            let lost = fault.status.is_success() && id.is_none();
            json(if lost { StatusCode::BAD_GATEWAY } else { fault.status }, fault.reply(id.as_ref()))
        }))
    }

    async fn relay(
        &self,
        headers: &HeaderMap,
        session: Option<&str>,
        message: Message,
        room: Room,
    ) -> Result<Response, Fault> {
        let is_request = message.id.is_some() && message.method.is_some();
        let version = headers.get(PROTOCOL_VERSION).and_then(|version| version.to_str().ok());
        let modern = message.is_modern() || version.is_some_and(|version| session.is_none() && version >= FIRST_MODERN);
        let headers = self.proxy.mirrors.check(headers, &message)?;
        let is_program = matches!(self.proxy.options.upstream, Upstream::Command(..));
        if is_program && modern && is_request && !(message.is_modern() && message.meta(CAPABILITIES).is_some()) {
            return Err(Fault::params("`_meta` needs the protocol version and the client's capabilities"));
        }
        // Refuse `initialize`: the shared stdio server would take it for the start of a legacy session.
        if is_program && modern && message.is("initialize") {
            return Err(Fault::new(-32601, StatusCode::NOT_FOUND, "this revision has no `initialize`"));
        }
        let mut opened = None;
        let relay = match session {
            _ if modern => self.sessionless(is_program)?,
            Some(id) => self.session(id)?.relay.clone(),
            None if is_request && message.is("initialize") => {
                self.open(opened.insert(random_id().map_err(Fault::failed)?))?
            }
            None if is_program => {
                return Err(Fault::invalid("this needs the `Mcp-Session-Id` that `initialize` gives"));
            }
            None => self.sessionless(is_program)?,
        };
        let (sink, mut queue) = mpsc::channel(QUEUE);
        relay.take(message, headers, &sink).await?;
        // The relay has its own limit on what it holds, and the answer may wait for a person.
        drop((sink, room));
        if !is_request {
            return Ok(StatusCode::ACCEPTED.into_response());
        }
        let mut response = match timeout(FIRST_BYTE, queue.recv()).await.ok().flatten() {
            Some(Out { text, last: Some(status) }) => {
                let refused = |_: &mut _| !Message::parse(text.as_bytes()).is_ok_and(|response| !response.is_error);
                if let Some(id) = opened.take_if(refused) {
                    self.sessions.lock().remove(&id);
                }
                json(status, text)
            }
            first => events(stream::iter(first).chain(stream::poll_fn(move |context| queue.poll_recv(context)))),
        };
        if let Some(id) = opened {
            response.headers_mut().insert(SESSION, HeaderValue::from_str(&id).map_err(Fault::failed)?);
        }
        Ok(response)
    }

    fn session(&self, id: &str) -> Result<Arc<HttpSession>, Fault> {
        let mut sessions = self.sessions.lock();
        // A 404 has the client begin a new session, and so start a new server.
        if sessions.get(id).is_some_and(|session| session.relay.exit_reason().is_some()) {
            sessions.remove(id);
        }
        let session = sessions.get(id).ok_or_else(|| refusal(StatusCode::NOT_FOUND, "this session has ended"))?;
        *session.used.lock() = Instant::now();
        Ok(session.clone())
    }

    /// Counts the session against the limit before `initialize` is answered, so concurrent clients cannot start
    /// unlimited servers.
    fn open(&self, id: &str) -> Result<Arc<Relay>, Fault> {
        let mut sessions = self.sessions.lock();
        if sessions.len() >= MAX_SESSIONS {
            let idle = sessions.iter().filter(|(_, session)| !session.relay.is_busy());
            let oldest = idle.min_by_key(|(_, session)| (session.others.try_lock().is_err(), *session.used.lock()));
            let oldest = oldest.map(|(id, _)| id.clone()).and_then(|id| sessions.remove(&id));
            let oldest =
                oldest.ok_or_else(|| refusal(StatusCode::TOO_MANY_REQUESTS, "too many sessions are at work"))?;
            tokio::spawn(async move { oldest.relay.close().await });
        }
        let (sink, others) = mpsc::channel(QUEUE);
        let relay = Relay::open(self.proxy.clone(), Peer::Session(sink))?;
        let session =
            HttpSession { relay: relay.clone(), others: Arc::new(others.into()), used: Instant::now().into() };
        sessions.insert(id.to_owned(), Arc::new(session));
        Ok(relay)
    }

    fn sessionless(&self, is_program: bool) -> Result<Arc<Relay>, Fault> {
        let open = || Relay::open(self.proxy.clone(), Peer::Anyone);
        if !is_program {
            return open();
        }
        let mut shared = self.shared.lock();
        let relay = shared.take().filter(|relay| relay.exit_reason().is_none()).map_or_else(open, Ok)?;
        Ok(shared.insert(relay).clone())
    }
}

fn refusal(status: StatusCode, message: &str) -> Fault {
    Fault::new(-32600, status, message)
}

fn json(status: StatusCode, text: String) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], text).into_response()
}

fn events(messages: impl Stream<Item = Out> + Send + 'static) -> Response {
    let events = messages.map(|out| Ok::<_, Infallible>(Event::default().event("message").data(out.text)));
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response()
}
