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
/// How long a connection, or the answer to anything but a request, may take.
const PROMPTLY: Duration = Duration::from_secs(10);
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
    /// Redirects are not followed, so `headers` go to `url` alone.
    pub fn new(url: Url, headers: HeaderMap) -> anyhow::Result<Endpoint> {
        anyhow::ensure!(
            matches!(url.scheme(), "http" | "https"),
            "the MCP server's URL starts with http:// or https://"
        );
        let builder = crate::door::http::client_for(&url).default_headers(headers).connect_timeout(PROMPTLY);
        Ok(Endpoint { http: builder.build()?, url })
    }
}

/// One client's dealings with an [`Endpoint`].
pub struct Remote {
    endpoint: Endpoint,
    /// The session and revision that `initialize` settled.
    session: Mutex<HeaderMap>,
}

impl Remote {
    pub fn new(endpoint: Endpoint) -> Remote {
        Remote { endpoint, session: Mutex::default() }
    }

    /// Posts a request.
    pub async fn request(&self, request: &Message, headers: HeaderMap) -> Result<Stream, Fault> {
        let response = self.post(request.text().to_owned()).headers(headers).send().await.map_err(unreachable)?;
        if let Some(session) = response.headers().get(SESSION).filter(|_| request.is("initialize")) {
            self.session.lock().insert(SESSION, session.clone());
        }
        Ok(Stream::new(response))
    }

    /// Posts a notification or a response.
    pub async fn tell(&self, text: String, headers: HeaderMap) -> Result<(), Fault> {
        let status = self.post(text).headers(headers).timeout(PROMPTLY).send().await.map_err(unreachable)?.status();
        if status.is_success() { Ok(()) } else { Err(refusal(status)) }
    }

    /// Notes the revision in the result of `initialize`.
    pub fn settle(&self, result: &Message) {
        if let Some(version) = result.string("protocolVersion").and_then(|text| HeaderValue::from_str(&text).ok()) {
            self.session.lock().insert(PROTOCOL_VERSION, version);
        }
    }

    /// Opens the stream of the server's own messages, or takes up a broken one after a pause.
    pub async fn listen(&self, broken: Option<Stream>) -> Result<Stream, Fault> {
        let mut request = self.build(Method::GET).header(ACCEPT, EVENT_STREAM);
        if let Some(broken) = &broken {
            tokio::time::sleep(broken.retry).await;
            if let Some(id) = broken.last_id() {
                request = request.header("last-event-id", id);
            }
        }
        let mut stream = Stream::new(request.send().await.map_err(unreachable)?);
        if !stream.status().is_success() || stream.events.is_none() {
            return Err(refusal(stream.status()));
        }
        if let Some(mut broken) = broken {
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
        let request = self.build(Method::POST).header(ACCEPT, "application/json, text/event-stream");
        request.header(CONTENT_TYPE, "application/json").body(text)
    }

    fn build(&self, method: Method) -> RequestBuilder {
        self.endpoint.http.request(method, self.endpoint.url.clone()).headers(self.session.lock().clone())
    }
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
