//! The ways of real servers: logs on standard output, sessions that expire, redirects, outages and signals.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use serde_json::{Value, json};

use crate::common::{folder_with, run};
use crate::wire::{End, POLICY, Running, Wire, proxy, request, text};

/// Answers one HTTP request with a `head` (its status, and more headers) and a `body`. Gives the request, in lower case.
pub fn serve(listener: &TcpListener, head: &str, body: &str) -> String {
    let mut stream = BufReader::new(listener.accept().unwrap().0);
    let mut got = String::new();
    while stream.read_line(&mut got).unwrap() > 2 {}
    let got = got.to_lowercase();
    let length = got.lines().find_map(|line| line.strip_prefix("content-length: ")).map_or(0, |n| n.parse().unwrap());
    let mut sent = vec![0; length];
    stream.read_exact(&mut sent).unwrap();
    write!(stream.get_mut(), "HTTP/1.1 {head}\r\nconnection: close\r\n\r\n{body}").unwrap();
    got + &String::from_utf8(sent).unwrap().to_lowercase()
}

fn result(id: u64, result: Value) -> String {
    json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string()
}

/// A proxy in front of an HTTP server, in the session `one`. The server is about to be asked for its stream.
fn in_session(folder: &std::path::Path) -> (Running, End, TcpListener) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", server.local_addr().unwrap());
    let (process, mut client) = Running::start(&mut proxy(folder, &["--url", &url, "--header", "X-Key: abc"]));
    client.send(request(1, "initialize", json!({"capabilities": {}})));
    serve(&server, "200 OK\r\nmcp-session-id: one", &result(1, json!({"protocolVersion": "2025-11-25"})));
    client.line();
    client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    serve(&server, "202 Accepted", "");
    (process, client, server)
}

#[test]
fn an_expired_session_is_replaced_and_the_call_runs_once() {
    let folder = folder_with(POLICY);
    let (_process, mut client, server) = in_session(folder.path());
    assert!(serve(&server, "405 Method Not Allowed", "").starts_with("get "));
    client.send(request(2, "tools/call", json!({"name": "contacts"})));
    assert!(serve(&server, "404 Not Found", "").contains("mcp-session-id: one"));
    let hello = serve(&server, "200 OK\r\nmcp-session-id: two", &result(1, json!({"protocolVersion": "2025-11-25"})));
    assert!(hello.contains("\"initialize\"") && !hello.contains("mcp-session-id"), "{hello}");
    assert!(serve(&server, "202 Accepted", "").contains("notifications/initialized"));
    // The call and the request for a stream come in either order.
    let both = [(); 2].map(|()| serve(&server, "200 OK", &result(2, text("Ann"))));
    assert!(both.iter().all(|got| got.contains("mcp-session-id: two")), "{both:?}");
    assert_eq!(both.iter().filter(|got| got.contains("tools/call")).count(), 1);
    assert_eq!(client.json()["result"], text("Ann"));
}

#[test]
fn the_stream_of_notifications_outlasts_an_outage() {
    let folder = folder_with(POLICY);
    let (_process, mut client, server) = in_session(folder.path());
    let (stream, note) = ("200 OK\r\ncontent-type: text/event-stream", json!({"jsonrpc": "2.0", "method": "news"}));
    serve(&server, stream, "id: e1\nretry: 50\ndata:\n\n");
    serve(&server, "503 Service Unavailable", "");
    assert!(serve(&server, stream, &format!("data: {note}\n\n")).contains("last-event-id: e1"));
    assert_eq!(client.json(), note);
}

#[test]
fn a_redirect_is_followed_only_within_the_origin() {
    let folder = folder_with(POLICY);
    let (_process, mut client, server) = in_session(folder.path());
    serve(&server, "405 Method Not Allowed", "");
    client.send(request(2, "ping", json!({})));
    serve(&server, "307 Temporary Redirect\r\nlocation: /mcp/", "");
    let again = serve(&server, "200 OK", &result(2, json!({})));
    assert!(again.starts_with("post /mcp/ ") && again.contains("x-key: abc") && again.contains("ping"), "{again}");
    assert_eq!(client.json()["result"], json!({}));

    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    client.send(request(3, "ping", json!({})));
    serve(&server, &format!("307 Temporary Redirect\r\nlocation: http://{}/", other.local_addr().unwrap()), "");
    assert!(client.json()["error"]["message"].as_str().unwrap().contains("307"));
}

#[test]
fn a_log_on_standard_output_fails_no_slow_call() {
    let folder = folder_with(POLICY);
    let mut wire = Wire::start(folder.path(), &[]);
    let id = wire.call("contacts", json!({}));
    wire.server.line();
    for line in ["Working...".to_owned(), json!({"level": 30, "id": id, "error": "retrying"}).to_string()] {
        wire.server.send(line);
    }
    std::thread::sleep(Duration::from_secs(6));
    wire.server.send(result(id, text("Ann")));
    assert_eq!(wire.client.json()["result"], text("Ann"));
}

#[test]
#[cfg(unix)]
fn a_server_that_ignores_the_end_of_its_input_gets_sigterm() {
    let folder = folder_with(POLICY);
    let script = "trap 'echo tidy >&2; exit' TERM; while :; do sleep 0.1; done";
    let ran = run(&mut proxy(folder.path(), &["--", "sh", "-c", script]), "");
    assert!(ran.status == 0 && ran.err.contains("tidy"), "{ran:?}");
}

#[test]
fn tools_that_can_never_run_are_not_listed() {
    let policy = "tool \"a.get\"() tool \"a.ask\"() tool \"a.no\"() tool \"a.idle\"()
        allow some on * except \"a.idle\" confirm ask on \"a.ask\" deny never_this on \"a.no\"";
    let folder = folder_with(policy);
    let listing = |names: &[&str]| json!({"tools": names.iter().map(|name| json!({"name": name})).collect::<Vec<_>>()});
    let all = listing(&["get", "ask", "no", "idle", "undeclared"]);
    let mut wire = Wire::start(folder.path(), &["--prefix", "a."]);
    wire.request("tools/list", json!({}));
    wire.server.answer(all.clone());
    assert_eq!(wire.client.json()["result"], listing(&["get", "ask"]));
    wire.runs("get", json!({}), text("ok"));
    Wire::start(folder.path(), &["--observe"]).exchange("tools/list", json!({}), all);
}

#[test]
fn a_policy_that_needs_what_the_proxy_lacks_is_refused_at_the_start() {
    let refusal = |policy| run(&mut proxy(folder_with(policy).path(), &["--", "./never-started"]), "").err;
    assert!(refusal("tool close(id: text) { resource { owner: text } } allow all on *").contains("takes a `resource`"));
    let scoped = "scope { project: text } tool get(project: text) allow own on get when args.project == scope.project";
    assert!(refusal(scoped).contains("`scope.project`; give it with --scope"));
    let folder = folder_with(scoped);
    let mut wire = Wire::start(folder.path(), &["--scope", r#"{"project": "a"}"#]);
    wire.runs("get", json!({"project": "a"}), text("ok"));
    assert!(wire.stopped("get", json!({"project": "b"})).contains("no_allow"));
}

#[test]
fn a_cancelled_call_is_not_waited_for() {
    let folder = folder_with(&POLICY.replace("confirm tainted on post when conversation.trust < trusted", ""));
    let mut wire = Wire::start(folder.path(), &[]);
    let id = wire.call("vault", json!({}));
    wire.server.line();
    wire.client.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}));
    wire.server.line();
    wire.server_got_nothing();
    wire.runs("post", json!({"text": "Hello"}), text("ok"));
}

#[test]
fn a_call_that_never_reached_the_server_counts_for_nothing() {
    let folder = folder_with("tool get() allow all on * deny cap on get when count(per principal) > 1");
    let (_process, mut client, server) = in_session(folder.path());
    serve(&server, "405 Method Not Allowed", "");
    drop(server);
    for id in [2, 3] {
        client.send(request(id, "tools/call", json!({"name": "get"})));
        assert!(client.json()["error"]["message"].as_str().unwrap().contains("cannot be reached"));
    }
}

#[test]
fn a_form_says_what_it_remembers_and_can_make_that_last() {
    let folder = folder_with("tool get(site: text) allow all on * confirm new on get remember args.site for 90d");
    let mut wire = Wire::start(folder.path(), &["--conversation", "first"]);
    wire.exchange("initialize", json!({"capabilities": {"elicitation": {}}}), json!({}));
    wire.call("get", json!({"site": "a"}));
    let form = wire.client.answer(json!({"action": "accept", "content": {"approve": true, "lasting": true}}));
    assert!(form["params"]["message"].as_str().unwrap().contains("90 days"), "{form}");
    assert_eq!(form["params"]["requestedSchema"]["properties"]["lasting"]["default"], false);
    wire.server.answer(text("ok"));
    let mut later = Wire::start(folder.path(), &["--conversation", "second"]);
    later.runs("get", json!({"site": "a"}), text("ok"));
    later.stopped("get", json!({"site": "b"}));
}
