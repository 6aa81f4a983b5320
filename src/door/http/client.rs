//! A client for the API, for the doors and commands that use a shared server.

use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;

use crate::approval::{Approval, ApprovalList, ApprovalQuery};
use crate::gate::{Answer, Opened, Receipt};
use crate::model::{Event, Json, Opening, Request, from_json};

/// How long a request may take, beyond any wait that it asks for.
const TIMEOUT: Duration = Duration::from_secs(120);

/// A server's address and a bearer token.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    token: String,
}

/// A request that got no answer, or an error for one.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The server could not be reached, or is not a gate.
    #[error("no answer from the gate: {0}")]
    Unreachable(String),
    /// The server refused.
    #[error("the gate answered {status}: {message}")]
    Refused {
        /// The HTTP status.
        status: StatusCode,
        /// Its reason.
        message: String,
    },
}

impl From<reqwest::Error> for ClientError {
    fn from(error: reqwest::Error) -> ClientError {
        ClientError::Unreachable(format!("{:#}", anyhow::Error::from(error)))
    }
}

/// An HTTP client that will carry a credential to `url`, and nowhere else.
pub(crate) fn client_for(url: &Url) -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    // For plain HTTP, skip the system's certificates, which are slow to load, and any proxy, which would see the token.
    if url.scheme() == "http" { builder.tls_certs_only([]).no_proxy() } else { builder }
}

impl Client {
    /// A client for the server at `base`.
    pub fn new(base: Url, token: &str) -> Result<Client, ClientError> {
        Ok(Client { http: client_for(&base).build()?, base, token: token.trim().to_owned() })
    }

    /// `POST /v1/conversations`.
    pub async fn open_conversation(&self, opening: &Opening) -> Result<Opened, ClientError> {
        self.post(&["v1", "conversations"], opening).await
    }

    /// `POST /v1/conversations/{id}/events`.
    pub async fn report(&self, conversation: &str, event: &Event) -> Result<Receipt, ClientError> {
        self.post(&["v1", "conversations", conversation, "events"], event).await
    }

    /// `POST /v1/authorize`.
    pub async fn authorize(&self, request: &Request) -> Result<Answer, ClientError> {
        self.post(&["v1", "authorize"], request).await
    }

    /// `GET /v1/approvals/{id}?wait=`.
    pub async fn approval(&self, id: &str, wait: Duration) -> Result<Approval, ClientError> {
        let mut url = self.url(&["v1", "approvals", id]);
        url.set_query(Some(&format!("wait={}", wait.as_secs_f64())));
        self.send(self.http.get(url).timeout(TIMEOUT + wait)).await
    }

    /// `GET /v1/approvals`.
    pub async fn approvals(&self, query: ApprovalQuery) -> Result<ApprovalList, ClientError> {
        let mut url = self.url(&["v1", "approvals"]);
        let numbers = [("before", query.before), ("limit", query.limit.map(i64::from))];
        let numbers = numbers.into_iter().filter_map(|(name, number)| Some((name, number?.to_string())));
        url.query_pairs_mut().append_pair("status", query.status.as_str()).extend_pairs(numbers);
        self.send(self.http.get(url).timeout(TIMEOUT)).await
    }

    /// Deletes the path with these segments.
    pub async fn delete<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, ClientError> {
        self.send(self.http.delete(self.url(path)).timeout(TIMEOUT)).await
    }

    /// Gets the path with these segments.
    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, ClientError> {
        self.send(self.http.get(self.url(path)).timeout(TIMEOUT)).await
    }

    /// Posts `body` to the path with these segments.
    pub async fn post<T: DeserializeOwned>(&self, path: &[&str], body: &impl Serialize) -> Result<T, ClientError> {
        self.send(self.http.request(Method::POST, self.url(path)).json(body).timeout(TIMEOUT)).await
    }

    fn url(&self, path: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        url
    }

    async fn send<T: DeserializeOwned>(&self, request: reqwest::RequestBuilder) -> Result<T, ClientError> {
        let response = request.bearer_auth(&self.token).send().await?;
        let (status, body) = (response.status(), response.bytes().await?);
        if status.is_success() {
            return from_json(&body).map_err(|error| ClientError::Unreachable(error.to_string()));
        }
        let error = from_json::<Json>(&body).unwrap_or_default();
        let message = error.get("error").and_then(|error| error.get("message")?.as_str()).unwrap_or("no reason given");
        Err(ClientError::Refused { status, message: message.to_owned() })
    }
}
