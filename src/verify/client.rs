//! Blocking HTTP, for model files and for the services that an operator configures.

use std::io::Read;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::StatusCode;
use reqwest::blocking::{Client, ClientBuilder};
use reqwest::redirect::Policy;
use serde::de::DeserializeOwned;
use url::Url;

use super::checker::Error;

const ATTEMPTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const MAX_ANSWER: u64 = 1 << 20;
/// After a service has failed every attempt, calls fail at once for this long instead of each waiting for it.
const REST: Duration = Duration::from_secs(2);

/// The settings that every client has.
pub fn builder() -> ClientBuilder {
    Client::builder().user_agent(concat!("gatewright/", env!("CARGO_PKG_VERSION")))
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
    down: Mutex<Option<(Instant, String)>>,
}

enum Failure {
    Passing(String),
    Lasting(String),
}

impl Service {
    /// Connects to nothing yet. `timeout` covers one request with its retries.
    pub fn new(url: Url, key: Option<String>, timeout: Duration) -> Self {
        Self { url, key, timeout, client: OnceLock::new(), down: Mutex::new(None) }
    }

    /// Its scheme, host and port.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// An error in this service's name.
    pub fn failed(&self, cause: impl Into<String>) -> Error {
        Error::Service { service: self.origin(), cause: cause.into() }
    }

    /// Sends `body`, again if the failure may pass.
    pub fn post<T: DeserializeOwned>(&self, body: &serde_json::Value) -> Result<T, Error> {
        if let Some((_, cause)) = self.down.lock().as_ref().filter(|(since, _)| since.elapsed() < REST) {
            return Err(self.failed(cause));
        }
        let started = Instant::now();
        let mut attempt = 1;
        loop {
            let pause = FIRST_PAUSE * attempt * attempt;
            match self.send(body, self.timeout.saturating_sub(started.elapsed())) {
                Ok(bytes) => {
                    return serde_json::from_slice(&bytes)
                        .map_err(|_| self.failed("its answer is not the JSON expected"));
                }
                Err(Failure::Lasting(cause)) => return Err(self.failed(cause)),
                Err(Failure::Passing(cause)) if attempt == ATTEMPTS || started.elapsed() + pause >= self.timeout => {
                    *self.down.lock() = Some((Instant::now(), cause.clone()));
                    return Err(self.failed(cause));
                }
                Err(Failure::Passing(_)) => std::thread::sleep(pause),
            }
            attempt += 1;
        }
    }

    fn send(&self, body: &serde_json::Value, timeout: Duration) -> Result<Vec<u8>, Failure> {
        // A redirect would send the text to a place that nobody configured.
        let client = self.client.get_or_init(|| builder().redirect(Policy::none()).build().map_err(describe));
        let client = client.as_ref().map_err(|cause| Failure::Lasting(cause.clone()))?;
        let mut request = client.post(self.url.clone()).timeout(timeout).json(body);
        if let Some(key) = &self.key {
            request = request.bearer_auth(key);
        }
        let response = request.send().map_err(|error| Failure::Passing(describe(error)))?;
        let status = response.status();
        if !status.is_success() {
            let passes = status.is_server_error()
                || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT);
            return Err(if passes { Failure::Passing } else { Failure::Lasting }(format!("it answered {status}")));
        }
        let mut bytes = Vec::new();
        response.take(MAX_ANSWER).read_to_end(&mut bytes).map_err(|error| Failure::Passing(error.to_string()))?;
        Ok(bytes)
    }
}
