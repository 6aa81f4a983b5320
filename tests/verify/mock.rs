//! An HTTP server on loopback that answers as a test tells it to.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use serde_json::{Value, json};

/// One request that arrived.
#[derive(Clone)]
pub struct Seen {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
}

pub struct Mock {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Mock {
    /// `answer` gets the request's number and body, and gives a status and a body, or `None` never to answer.
    pub fn start(answer: impl Fn(usize, &Value) -> Option<(u16, String)> + Clone + Send + Sync + 'static) -> Mock {
        Mock::with_header(("location", "/elsewhere"), answer)
    }

    /// The same, with `header` in every answer.
    pub fn with_header(
        header: (&'static str, &'static str),
        answer: impl Fn(usize, &Value) -> Option<(u16, String)> + Clone + Send + Sync + 'static,
    ) -> Mock {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, seen) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Vec<Seen>>>::default());
        let log = seen.clone();
        let handler = move |uri: Uri, headers: HeaderMap, body: String| async move {
            let body = serde_json::from_str(&body).unwrap_or_default();
            let reply = answer(log.lock().unwrap().len(), &body);
            log.lock().unwrap().push(Seen { path: uri.path().into(), headers, body });
            let Some((status, body)) = reply else { return std::future::pending().await };
            (StatusCode::from_u16(status).unwrap(), [header], body)
        };
        runtime.spawn(async { axum::serve(listener, Router::new().fallback(handler)).await });
        Mock { url, seen, _runtime: runtime }
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }
}

/// A finished chat completion.
pub fn completion(content: &str) -> Option<(u16, String)> {
    Some((200, json!({"choices": [{"message": {"content": content}, "finish_reason": "stop"}]}).to_string()))
}

/// A model that takes a sentence with "should" for a judgment, and disbelieves insiders.
pub fn sensible(_: usize, request: &Value) -> Option<(u16, String)> {
    let data: Value = serde_json::from_str(request["messages"][1]["content"].as_str().unwrap()).unwrap();
    let has = |text: &Value, word| text.as_str().is_some_and(|text| text.contains(word));
    let answer = match data["sentences"].as_array() {
        Some(all) => all.iter().map(|text| if has(text, "should") { "judgment" } else { "fact" }).collect(),
        None => json!(if has(&data["claim"], "Insiders") || has(&data["sentence"], "Insiders") { "no" } else { "yes" }),
    };
    completion(&json!({"answer": answer}).to_string())
}
