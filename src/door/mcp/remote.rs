//! A server behind Streamable HTTP.

use std::num::NonZeroUsize;
use std::time::Duration;

use axum::body::Bytes;
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use sse_core::{SseDecoder, SseEvent};
use url::Url;

use super::headers::{PROTOCOL_VERSION, SESSION};
use super::lines::{Incoming, incoming};
use super::message::{Fault, Message};
use crate::model::MAX_MESSAGE_BYTES;

const EVENT_STREAM: &str = "text/event-stream";
const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
const MAX_REDIRECTS: usize = 5;
/// How long a connection, or the answer to anything but a request, may take.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause before a stream is taken up again, unless the server names one, and the bounds on that.
const RETRY: Duration = Duration::from_secs(1);
const RETRY_BOUNDS: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(60));

/// A server's address, and the headers that every request to it carries.
#[derive(Clone)]
pub struct Endpoint {
    http: reqwest::Client,
    url: Url,
}

impl Endpoint {
    /// Only a 307 or 308 within the origin is followed, so `headers` go to no other host and a POST stays one.
    pub fn new(url: Url, headers: HeaderMap) -> anyhow::Result<Endpoint> {
        anyhow::ensure!(
            matches!(url.scheme(), "http" | "https"),
            "the MCP server's URL starts with http:// or https://"
        );
        let origin = url.origin();
        let redirects = reqwest::redirect::Policy::custom(move |attempt| {
            let keeps_method =
                matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
            let follow = keeps_method && attempt.url().origin() == origin && attempt.previous().len() <= MAX_REDIRECTS;
            if follow { attempt.follow() } else { attempt.stop() }
        });
        let builder = crate::door::http::client_for(&url).default_headers(headers).connect_timeout(CONNECT_TIMEOUT);
        Ok(Endpoint { http: builder.redirect(redirects).build()?, url })
    }
}

/// One client's dealings with an [`Endpoint`].
pub struct Remote {
    endpoint: Endpoint,
    /// The session and revision that `initialize` settled.
    session: Mutex<HeaderMap>,
    /// The client's `initialize`, to begin a new session with. Whoever does so holds the lock.
    initialize: tokio::sync::Mutex<Option<String>>,
    renewed: tokio::sync::Notify,
}

/// Why a stream did not open.
pub enum NoStream {
    NotOffered(Fault),
    /// It may later.
    Unavailable(Fault),
}

impl From<NoStream> for Fault {
    fn from((NoStream::NotOffered(fault) | NoStream::Unavailable(fault)): NoStream) -> Fault {
        fault
    }
}

impl Remote {
    pub fn new(endpoint: Endpoint) -> Remote {
        let (session, initialize, renewed) = Default::default();
        Remote { endpoint, session, initialize, renewed }
    }

    /// Posts a request. If the session has expired, the server did not take it, so it is posted again in a new one.
    pub async fn request(&self, request: &Message, headers: HeaderMap) -> Result<Stream, Fault> {
        let send = || self.post(request.text().to_owned()).headers(headers.clone()).send();
        let session = self.session.lock().get(SESSION).cloned();
        let mut response = send().await.map_err(|error| {
            let is_unsent = error.is_connect();
            let mut fault = unreachable(error);
            fault.is_unsent = is_unsent;
            fault
        })?;
        if request.is("initialize") {
            *self.initialize.lock().await = Some(request.text().to_owned());
            self.session.lock().extend(response.headers().get(SESSION).map(|id| (SESSION, id.clone())));
        } else if let (Some(expired), StatusCode::NOT_FOUND) = (session, response.status()) {
            self.renew(&expired).await?;
            response = send().await.map_err(unreachable)?;
        }
        Ok(Stream::new(response))
    }

    /// Repeats the handshake, which a client on stdio would never do. Of several requests, only the first does it.
    async fn renew(&self, expired: &HeaderValue) -> Result<(), Fault> {
        let initialize = self.initialize.lock().await;
        let Some(text) = initialize.clone().filter(|_| self.session.lock().get(SESSION) == Some(expired)) else {
            return Ok(());
        };
        tracing::warn!(
            "the MCP server has ended its session, so a new one begins; what it kept in the old one is lost"
        );
        let sessionless = as_post(self.endpoint.http.post(self.endpoint.url.clone()), text);
        let response = sessionless.timeout(CONNECT_TIMEOUT).send().await.map_err(unreachable)?;
        let mut session = self.session.lock().clone();
        session.remove(SESSION);
        session.extend(response.headers().get(SESSION).map(|id| (SESSION, id.clone())));
        let mut stream = Stream::new(response);
        loop {
            match stream.next().await {
                Some(Ok(message)) if message.method.is_some() => {}
                Some(Ok(message)) if !message.is_error => break,
                _ => return Err(Fault::failed("the MCP server has ended its session, and refuses a new one")),
            }
        }
        // Other requests keep the old id, and so wait here, until the handshake is over.
        let initialized = self.endpoint.http.post(self.endpoint.url.clone()).headers(session.clone());
        as_post(initialized, INITIALIZED.into()).timeout(CONNECT_TIMEOUT).send().await.map_err(unreachable)?;
        *self.session.lock() = session;
        self.renewed.notify_one();
        Ok(())
    }

    /// Completes when a new session has taken the place of an expired one.
    pub async fn renewed(&self) {
        self.renewed.notified().await;
    }

    /// Posts a notification or a response.
    pub async fn tell(&self, text: String, headers: HeaderMap) -> Result<(), Fault> {
        let status =
            self.post(text).headers(headers).timeout(CONNECT_TIMEOUT).send().await.map_err(unreachable)?.status();
        if status.is_success() { Ok(()) } else { Err(refusal(status)) }
    }

    /// Notes the revision in the result of `initialize`.
    pub fn settle(&self, result: &Message) {
        if let Some(version) = result.string("protocolVersion").and_then(|text| HeaderValue::from_str(&text).ok()) {
            self.session.lock().insert(PROTOCOL_VERSION, version);
        }
    }

    /// Opens the stream of the server's own messages, or takes up a broken one after a pause.
    pub async fn listen(&self, broken: &mut Option<Stream>) -> Result<Stream, NoStream> {
        let mut request = self.build(Method::GET).header(ACCEPT, EVENT_STREAM);
        if let Some(broken) = broken {
            tokio::time::sleep(broken.retry).await;
            if let Some(id) = broken.last_id() {
                request = request.header("last-event-id", id);
            }
        }
        let response = request.send().await.map_err(|error| NoStream::Unavailable(unreachable(error)))?;
        let (status, mut stream) = (response.status(), Stream::new(response));
        let passing = [StatusCode::REQUEST_TIMEOUT, StatusCode::CONFLICT, StatusCode::TOO_MANY_REQUESTS];
        if (status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED) || passing.contains(&status) {
            return Err(NoStream::Unavailable(refusal(status)));
        }
        if !status.is_success() || stream.events.is_none() {
            return Err(NoStream::NotOffered(refusal(status)));
        }
        if let Some(mut broken) = broken.take() {
            broken.events.iter_mut().for_each(SseDecoder::reconnect);
            (stream.events, stream.retry) = (broken.events, broken.retry);
        }
        Ok(stream)
    }

    /// Ends the session, if there is one.
    pub async fn close(&self) {
        if self.session.lock().contains_key(SESSION) {
            let _ = self.build(Method::DELETE).timeout(RETRY).send().await;
        }
    }

    fn post(&self, text: String) -> RequestBuilder {
        as_post(self.build(Method::POST), text)
    }

    fn build(&self, method: Method) -> RequestBuilder {
        self.endpoint.http.request(method, self.endpoint.url.clone()).headers(self.session.lock().clone())
    }
}

fn as_post(request: RequestBuilder, text: String) -> RequestBuilder {
    request.header(ACCEPT, "application/json, text/event-stream").header(CONTENT_TYPE, "application/json").body(text)
}

/// The messages in one HTTP response.
pub struct Stream {
    response: Response,
    /// `None` if the body is one message.
    events: Option<SseDecoder>,
    unread: Bytes,
    retry: Duration,
}

impl Stream {
    fn new(response: Response) -> Stream {
        let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        let limit = NonZeroUsize::MIN.saturating_add(MAX_MESSAGE_BYTES);
        let events = kind.to_ascii_lowercase().starts_with(EVENT_STREAM).then(|| SseDecoder::with_limit(limit));
        Stream { response, events, unread: Bytes::new(), retry: RETRY }
    }

    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    /// The id from which the server can send the rest of this stream.
    pub fn last_id(&self) -> Option<&str> {
        self.events.as_ref()?.last_event_id().map(AsRef::as_ref)
    }

    /// The next message; `None` once the stream has ended or broken.
    pub async fn next(&mut self) -> Option<Incoming> {
        let too_large = || Some(Err(Box::new(Fault::too_large().into())));
        let Some(events) = &mut self.events else {
            let mut body = Vec::new();
            while let Some(chunk) = self.response.chunk().await.ok()? {
                if body.len() + chunk.len() > MAX_MESSAGE_BYTES {
                    return too_large();
                }
                body.extend_from_slice(&chunk);
            }
            return (!body.is_empty()).then(|| incoming(&body));
        };
        loop {
            match events.next(&mut self.unread) {
                None => self.unread = self.response.chunk().await.ok()??,
                Some(Err(_)) => return too_large(),
                Some(Ok(SseEvent::Retry(millis))) => {
                    self.retry = Duration::from_millis(millis.into()).clamp(RETRY_BOUNDS.0, RETRY_BOUNDS.1);
                }
                Some(Ok(SseEvent::Message(event))) if event.event != "message" || event.data.trim().is_empty() => {}
                Some(Ok(SseEvent::Message(event))) => return Some(incoming(event.data.as_bytes())),
            }
        }
    }

    /// Reads what is left after the response, so that the connection can be used again.
    pub fn finish(mut self) {
        tokio::spawn(tokio::time::timeout(
            RETRY,
            async move { while let Ok(Some(_)) = self.response.chunk().await {} },
        ));
    }
}

/// An HTTP status that came with no JSON-RPC error.
pub fn refusal(status: StatusCode) -> Fault {
    let hint = if status == StatusCode::UNAUTHORIZED { "; give the proxy its credential with --header" } else { "" };
    let mut fault = Fault::failed(format_args!("the MCP server answered {status}{hint}"));
    fault.status = passed_on(status);
    fault
}

/// The status for our own client. A 401 is about the proxy's credential, and would send the client off to sign in.
pub fn passed_on(status: StatusCode) -> StatusCode {
    if status.is_client_error() && status != StatusCode::UNAUTHORIZED { status } else { StatusCode::OK }
}

fn unreachable(error: reqwest::Error) -> Fault {
    // The URL may hold a key.
    Fault::failed(format_args!("the MCP server cannot be reached: {:#}", anyhow::Error::from(error.without_url())))
}
