//! Blocking HTTP, for model files and for the services that an operator configures.

use std::io::Read;
use std::net::IpAddr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use reqwest::StatusCode;
use reqwest::blocking::{Client, ClientBuilder, RequestBuilder, Response};
use reqwest::header::RETRY_AFTER;
use reqwest::redirect::Policy;
use serde::de::DeserializeOwned;
use url::{Host, Url};

use super::checker::Error;
use crate::model::visible;

const ATTEMPTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const MAX_ANSWER: u64 = 1 << 20;
/// After two requests in a row have failed every attempt, calls fail at once for this long instead of each waiting.
/// One failure says too little: its own text may be the cause.
const REST: Duration = Duration::from_secs(2);
/// Caps the pause that a service can ask for with `Retry-After`.
const MAX_PAUSE: Duration = Duration::from_secs(3600);
/// How much of a service's own error message is shown.
const MAX_MESSAGE: usize = 300;

/// The settings of a client for `url`. A proxy named in the environment never sees a request to this machine.
pub fn builder(url: &Url) -> ClientBuilder {
    let builder = Client::builder().user_agent(concat!("gatewright/", env!("CARGO_PKG_VERSION")));
    let is_local = |address: IpAddr| address.to_canonical().is_loopback() || address.is_unspecified();
    let local = match url.host() {
        Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        Some(Host::Ipv4(address)) => is_local(address.into()),
        Some(Host::Ipv6(address)) => is_local(address.into()),
        None => false,
    };
    if local { builder.no_proxy() } else { builder }
}

/// Why a request failed.
pub struct Failure {
    pub cause: String,
    pub retry: Retry,
}

/// Whether a request that failed may be sent again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Retry {
    Never,
    Soon,
    After(Duration),
}

impl Failure {
    /// A failure that another attempt would meet too.
    pub fn lasting(cause: impl ToString) -> Failure {
        Failure { cause: cause.to_string(), retry: Retry::Never }
    }

    /// A failure of the connection.
    pub fn passing(cause: impl ToString) -> Failure {
        Failure { cause: cause.to_string(), retry: Retry::Soon }
    }

    /// How long to wait after attempt number `attempt`, if another is worth making.
    pub fn pause(&self, attempt: u32) -> Option<Duration> {
        match self.retry {
            Retry::Never => None,
            Retry::Soon => Some(FIRST_PAUSE * attempt * attempt),
            Retry::After(pause) => Some(pause),
        }
    }
}

/// Sends `request`, with `key` as its bearer token. Any status but a success is a failure, in the service's own words.
pub fn send(request: RequestBuilder, key: Option<&str>) -> Result<Response, Failure> {
    let request = key.into_iter().fold(request, RequestBuilder::bearer_auth);
    let response = request.send().map_err(|error| Failure::passing(describe(error)))?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let passes =
        status.is_server_error() || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT);
    let retry = if passes { retry_after(&response).map_or(Retry::Soon, Retry::After) } else { Retry::Never };
    let mut cause = format!("it answered {status}");
    if let Retry::After(pause) = retry {
        cause += &format!(" and asked for a pause of {} s", pause.as_secs_f32().ceil());
    }
    // Remove the key from the message: some services quote a key that they refuse.
    let message = key.into_iter().fold(message(response), |message, key| message.replace(key, "[the key]"));
    let message = message.split_whitespace().collect::<Vec<_>>().join(" ");
    if !message.is_empty() {
        cause += &format!(": {}", visible(message.get(..message.floor_char_boundary(MAX_MESSAGE)).unwrap_or_default()));
    }
    Err(Failure { cause, retry })
}

/// `Retry-After`, which is a number of seconds or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok().map(|pause| pause.min(MAX_PAUSE)),
        Err(_) => Some(httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).unwrap_or_default()),
    }
}

/// The message in an error's body, where OpenAI, Ollama, vLLM or FastAPI put it, or else the body.
fn message(response: Response) -> String {
    let mut body = Vec::new();
    // What was read before a failure is still worth showing.
    let _ = response.take(MAX_ANSWER).read_to_end(&mut body);
    let json: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
    let found = ["/error/message", "/error", "/message", "/detail"].iter().find_map(|at| json.pointer(at)?.as_str());
    found.map_or_else(|| String::from_utf8_lossy(&body).into_owned(), str::to_owned)
}

/// An error with its causes, less the URL, which may hold a key.
pub fn describe(error: reqwest::Error) -> String {
    format!("{:#}", anyhow::Error::new(error.without_url()))
}

/// A URL that takes and returns JSON.
pub struct Service {
    url: Url,
    key: Option<String>,
    timeout: Duration,
    client: OnceLock<Result<Client, String>>,
    /// Whether the last request to end failed every attempt.
    last_failed: AtomicBool,
    /// After repeated failure: until when calls fail without being sent, and the cause that they report.
    down: Mutex<Option<(Instant, String)>>,
}

impl Service {
    /// Connects to nothing yet. `timeout` covers one request with its retries.
    pub fn new(url: Url, key: Option<String>, timeout: Duration) -> Self {
        let key = key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        Self { url, key, timeout, client: OnceLock::new(), last_failed: false.into(), down: Mutex::new(None) }
    }

    /// Its scheme, host and port.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// Wraps `cause` in an error that names this service.
    pub fn failed(&self, cause: impl Into<String>) -> Error {
        Error::Service { service: self.origin(), cause: cause.into() }
    }

    /// Posts `body`, and retries if the failure may be temporary.
    pub fn post<T: DeserializeOwned>(&self, body: &serde_json::Value) -> Result<T, Error> {
        if let Some((_, cause)) = self.down.lock().as_ref().filter(|(until, _)| Instant::now() < *until) {
            return Err(self.failed(cause));
        }
        let (started, mut attempt) = (Instant::now(), 1);
        loop {
            let failure = match self.attempt(body, self.timeout.saturating_sub(started.elapsed())) {
                Ok(bytes) => {
                    self.last_failed.store(false, Ordering::Relaxed);
                    return serde_json::from_slice(&bytes)
                        .map_err(|_| self.failed("its answer is not the JSON expected"));
                }
                Err(failure) => failure,
            };
            let Some(pause) = failure.pause(attempt) else { return Err(self.failed(failure.cause)) };
            if attempt == ATTEMPTS || started.elapsed() + pause >= self.timeout {
                if self.last_failed.swap(true, Ordering::Relaxed) || matches!(failure.retry, Retry::After(_)) {
                    *self.down.lock() = Some((Instant::now() + pause.clamp(REST, MAX_PAUSE), failure.cause.clone()));
                }
                return Err(self.failed(failure.cause));
            }
            std::thread::sleep(pause);
            attempt += 1;
        }
    }

    fn attempt(&self, body: &serde_json::Value, timeout: Duration) -> Result<Vec<u8>, Failure> {
        // Follow no redirect: it would send the text to an address that nobody configured.
        let client = self.client.get_or_init(|| builder(&self.url).redirect(Policy::none()).build().map_err(describe));
        let request = client.as_ref().map_err(Failure::lasting)?.post(self.url.clone()).timeout(timeout).json(body);
        let mut bytes = Vec::new();
        send(request, self.key.as_deref())?.take(MAX_ANSWER).read_to_end(&mut bytes).map_err(Failure::passing)?;
        Ok(bytes)
    }
}
