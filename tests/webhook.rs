//! The webhook, against a receiver on loopback.

#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "test code")]

mod common;

use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode, Uri};
use common::approving::{POLICY, id, start};
use common::{Server, folder_with, gatewright, run};
use gatewright::internals::approval::WebhookSecret;
use serde_json::{Value, json};

struct Post {
    path: String,
    headers: HeaderMap,
    body: String,
}

/// Answers with `statuses` in turn, and then with 204.
struct Endpoint {
    url: String,
    posts: Receiver<Post>,
    _runtime: tokio::runtime::Runtime,
}

impl Endpoint {
    fn new(statuses: &[u16]) -> Endpoint {
        let (runtime, (sender, posts)) = (tokio::runtime::Runtime::new().unwrap(), channel());
        let statuses = Arc::new(Mutex::new(Vec::from(statuses).into_iter()));
        let receive = move |uri: Uri, headers: HeaderMap, body: String| async move {
            sender.send(Post { path: uri.path().into(), headers, body }).unwrap();
            (StatusCode::from_u16(statuses.lock().unwrap().next().unwrap_or(204)).unwrap(), [("location", "/moved")])
        };
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/hook", listener.local_addr().unwrap());
        runtime.spawn(async { axum::serve(listener, axum::Router::new().fallback(receive)).await });
        Endpoint { url, posts, _runtime: runtime }
    }

    fn next(&self) -> Post {
        self.posts.recv_timeout(Duration::from_secs(60)).unwrap()
    }

    fn assert_quiet(&self) {
        assert!(self.posts.recv_timeout(Duration::from_millis(2500)).is_err());
    }
}

impl Post {
    fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    fn data(&self) -> Value {
        serde_json::from_str::<Value>(&self.body).unwrap()["data"].clone()
    }
}

fn ask(server: &Server, data: impl Into<Value>) -> Value {
    server.ok("/v1/authorize", json!({"principal": {"id": "ann"}, "tool": "keep", "args": {"data": data.into()}}))
}

/// The expected value comes from the `standardwebhooks` package for Python.
#[test]
fn the_signature_is_that_of_standard_webhooks() {
    let secret: WebhookSecret = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYX".parse().unwrap();
    assert_eq!(
        secret.sign("msg_1", 1_800_000_000, r#"{"type":"é"}"#),
        "v1,qA3ocbS8RQmCOGG1A/d2XQ8m+Zo0jSgCIsJhgcZCEfA="
    );
}

#[test]
fn a_request_is_announced_signed_and_retried_with_no_content_and_no_redirect() {
    let endpoint = Endpoint::new(&[500, 307]);
    let (_folder, server) = start(&["--webhook", &endpoint.url]);
    let conversation = server.conversation("Keep my PIN.");
    server.event(&conversation, json!({"type": "result", "tool": "vault", "args": {}, "content": "730-418-266"}));
    let asked = server.ask(&conversation, "note", json!({"text": "730-418-266"}));
    let secret: WebhookSecret = std::fs::read_to_string(server.state.join("webhook.secret")).unwrap().parse().unwrap();
    let posts = [endpoint.next(), endpoint.next(), endpoint.next()];
    for post in &posts {
        let (message, seconds) = (post.header("webhook-id"), post.header("webhook-timestamp").parse().unwrap());
        assert_eq!(post.header("webhook-signature"), secret.sign(message, seconds, &post.body));
        assert_eq!((post.path.as_str(), message), ("/hook", posts[0].header("webhook-id")));
        assert_eq!((&post.data()["url"], &post.data()["digest"]), (&asked["approval"]["url"], &asked["digest"]));
        assert!(!post.body.contains("730-418") && !post.body.contains("PIN"));
    }
    server.ask(&conversation, "note", json!({"text": "730-418-266"}));
    endpoint.assert_quiet();
}

#[test]
fn what_one_server_left_unsent_two_others_send_once() {
    let failing = Endpoint::new(&[503; 100]);
    let (folder, first) = start(&["--webhook", &failing.url]);
    let mut expected = vec![id(&ask(&first, "first")).to_owned()];
    failing.next();
    // Time to store the failure. Without it the others wait for the lease, and the test is only slower.
    std::thread::sleep(Duration::from_millis(400));
    drop(first);
    let endpoint = Endpoint::new(&[]);
    let servers = [(); 2].map(|()| Server::start(folder.path(), &["--webhook", &endpoint.url]));
    expected.extend((0..40).map(|number| id(&ask(&servers[number % 2], number)).to_owned()));
    let mut sent: Vec<_> = expected.iter().map(|_| endpoint.next().data()["id"].as_str().unwrap().to_owned()).collect();
    sent.sort();
    expected.sort();
    assert_eq!(sent, expected);
    endpoint.assert_quiet();
}

#[test]
fn a_bad_secret_stops_the_server_and_is_not_printed() {
    let (folder, endpoint) = (folder_with(POLICY), Endpoint::new(&[]));
    std::fs::write(folder.path().join("webhook.secret"), "hunter2").unwrap();
    let args = ["serve", "policy.gate", "--state", ".", "--listen", "127.0.0.1:0", "--webhook", &endpoint.url];
    let ran = run(gatewright().current_dir(folder.path()).args(args), "");
    assert!(
        ran.status == 2 && ran.err.contains("webhook.secret: a webhook secret is") && !ran.err.contains("hunter2"),
        "{ran:?}"
    );
}

#[test]
fn the_end_of_each_request_is_announced_once_even_if_the_server_was_down() {
    let endpoint = Endpoint::new(&[]);
    let options = ["--webhook", &endpoint.url, "--approval-lifetime", "4s"];
    let (folder, first) = start(&options);
    drop(first);
    let quiet = Server::start(folder.path(), &options[2..]);
    let asked = ["approve", "reject", "leave"].map(|data| ask(&quiet, data));
    assert_eq!([quiet.settle(&asked[0], "approve").0, quiet.settle(&asked[1], "reject").0], [200, 200]);
    drop(quiet);
    let _servers = [(); 2].map(|()| Server::start(folder.path(), &options));
    let mut ends = Vec::new();
    while ends.len() < asked.len() {
        let post = endpoint.next();
        let (kind, data) = (serde_json::from_str::<Value>(&post.body).unwrap()["type"].clone(), post.data());
        if kind != "approval.requested" {
            assert_eq!(post.header("webhook-id"), format!("msg_{}_end", data["id"].as_str().unwrap()));
            ends.push((asked.iter().position(|asked| data["id"] == id(asked)), json!([kind, data["decision"]])));
        }
    }
    ends.sort_by_key(|(place, _)| *place);
    let expected = json!([["approval.settled", "approve"], ["approval.settled", "reject"], ["approval.expired", null]]);
    assert_eq!(Value::from_iter(ends.into_iter().map(|(_, end)| end)), expected);
    endpoint.assert_quiet();
}
