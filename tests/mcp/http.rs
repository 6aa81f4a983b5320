//! Streamable HTTP, on the client's side and on the server's.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::thread;

use reqwest::blocking::{RequestBuilder, Response};
use serde_json::{Value, json};

use crate::common::{folder_with, run};
use crate::wire::{End, Mock, POLICY, Running, http, modern, proxy, request, text, tool_error};

/// A proxy that listens, with the mock behind it.
fn listening(folder: &Path, more: &[&str]) -> (Running, String, Mock) {
    let mut command = proxy(folder, &[&["--listen", "127.0.0.1:0"], more].concat());
    let mock = Mock::behind(&mut command);
    let (process, mut out) = Running::start(&mut command);
    (process, out.line().replace("listening on ", ""), mock)
}

fn post(url: &str, id: u64, method: &str, params: Value) -> RequestBuilder {
    let post = http().post(url).header("mcp-protocol-version", "2026-07-28").header("mcp-method", method);
    post.json(&request(id, method, modern(params, json!({"elicitation": {}}))))
}

fn call(url: &str, tool: &str, params: Value) -> RequestBuilder {
    let mut params = params;
    params["name"] = tool.into();
    post(url, 1, "tools/call", params).header("mcp-name", tool)
}

fn later(request: RequestBuilder) -> thread::JoinHandle<Response> {
    thread::spawn(|| request.send().unwrap())
}

fn events(response: Response) -> impl Iterator<Item = Value> {
    let lines = BufReader::new(response).lines().map_while(Result::ok);
    lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
}

#[test]
fn a_legacy_session_passes_through_both_http_sides() {
    let (inner, outer) = (folder_with(POLICY), folder_with(POLICY));
    let (_listener, url, mock) = listening(inner.path(), &[]);
    let (mut process, mut client) = Running::start(&mut proxy(outer.path(), &["--url", &url]));
    client.send(request(1, "initialize", json!({"capabilities": {}})));
    client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    let mut server = mock.accept();
    server.answer(json!({"protocolVersion": "2025-11-25"}));
    assert_eq!(client.json()["id"], 1);
    assert_eq!(server.json()["method"], "notifications/initialized");

    let pass = |from: &mut End, to: &mut End, line: &str| {
        from.send(line);
        assert_eq!(to.line(), line);
    };
    pass(&mut server, &mut client, r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}"#);
    let call =
        r#"{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"read_inbox","arguments":{"n":1.50}}}"#;
    pass(&mut client, &mut server, call);
    pass(&mut server, &mut client, r#"{"jsonrpc":"2.0","id":2,"method":"roots/list"}"#);
    pass(&mut client, &mut server, r#"{"jsonrpc":"2.0","id":2,"result":{"roots":[]}}"#);
    pass(&mut server, &mut client, r#"{"jsonrpc":"2.0","id":2,"result":{"content":[],"n":18446744073709551617}}"#);
    pass(&mut client, &mut server, call);
    pass(&mut client, &mut server, r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}"#);
    client.close();
    assert!(process.0.wait().unwrap().success());
    let unknown = http().post(&url).header("mcp-session-id", "gone").json(&request(1, "ping", json!({})));
    assert_eq!(unknown.send().unwrap().status(), 404);
}

#[test]
fn modern_clients_share_a_server_without_mixing_their_ids() {
    let folder = folder_with(POLICY);
    let (_listener, url, mock) = listening(folder.path(), &[]);
    let ask = |n: u64| later(call(&url, "read_inbox", json!({"arguments": {"n": n}, "_meta": {"progressToken": "p"}})));
    let (first, mut server) = (ask(1), mock.accept());
    let (one, second, two) = (server.json(), ask(2), server.json());
    assert_ne!(one["id"], two["id"]);
    for (sent, progress) in [(&two, 2), (&one, 1)] {
        let params = json!({"progressToken": sent["params"]["_meta"]["progressToken"], "progress": progress});
        server.send(json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}));
    }
    server.send(json!({"jsonrpc": "2.0", "id": one["id"], "result": text("one")}));
    let got: Vec<_> = events(first.join().unwrap()).collect();
    assert_eq!(got[0]["params"], json!({"progressToken": "p", "progress": 1}));
    assert_eq!(got[1], json!({"jsonrpc": "2.0", "id": 1, "result": text("one")}));

    // Closing the stream is how a modern client cancels.
    assert_eq!(events(second.join().unwrap()).next().unwrap()["params"]["progress"], 2);
    assert_eq!(server.json()["params"]["requestId"], two["id"]);

    // Any local program can connect, so none is given a form that would approve.
    let asked = call(&url, "pay", json!({"arguments": {"to": "BE68539007547034"}})).send().unwrap();
    assert!(tool_error(&asked.json().unwrap()).contains("/approvals/"));
}

#[test]
fn headers_must_agree_with_the_body_and_strangers_are_kept_out() {
    let folder = folder_with(POLICY);
    let (_listener, url, mock) = listening(folder.path(), &[]);
    let (listing, mut server) = (later(post(&url, 1, "tools/list", json!({}))), mock.accept());
    let schema = json!({"properties": {"box": {"type": "string", "x-mcp-header": "Box"}}});
    server.answer(json!({"tools": [{"name": "read_inbox", "inputSchema": schema}]}));
    listing.join().unwrap();
    let inbox = || call(&url, "read_inbox", json!({"arguments": {"box": "é"}}));
    let named = |name| post(&url, 1, "tools/call", json!({"name": "contacts"})).header("mcp-name", name);
    for wrong in
        [named("wipe"), named("contacts").header("mcp-name", "wipe"), inbox(), inbox().header("mcp-param-box", "x")]
    {
        let response = wrong.send().unwrap();
        assert_eq!(response.status(), 400);
        assert_eq!(response.json::<Value>().unwrap()["error"]["code"], -32020);
    }
    for (name, value) in [("origin", "https://evil.example"), ("origin", "null"), ("host", "evil.example")] {
        assert_eq!(named("contacts").header(name, value).send().unwrap().status(), 403);
    }
    let right = later(inbox().header("mcp-param-box", "=?base64?w6k=?="));
    assert_eq!(server.answer(text("ok"))["params"]["name"], "read_inbox");
    assert_eq!(right.join().unwrap().status(), 200);

    let file = folder.path().join("client.token");
    std::fs::write(&file, "\u{feff}open-sesame\r\n").unwrap();
    let (_listener, url, _mock) = listening(folder.path(), &["--listen-token-file", file.to_str().unwrap()]);
    assert_eq!(http().get(&url).bearer_auth("guess").send().unwrap().status(), 401);
    assert_eq!(http().get(&url).bearer_auth("open-sesame").send().unwrap().status(), 405);
}

fn serve_once(listener: &TcpListener, status: &str, kind: &str, body: &str) -> String {
    crate::servers::serve(listener, &format!("{status}\r\ncontent-type: {kind}"), body)
}

#[test]
fn an_http_server_gets_the_headers_it_needs_and_its_failures_are_answers() {
    let folder = folder_with(POLICY);
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp?key=hush", server.local_addr().unwrap());
    let (_process, mut client) = Running::start(&mut proxy(folder.path(), &["--url", &url, "--header", "X-Key: abc"]));
    let result = |id: u64, result: Value| json!({"jsonrpc": "2.0", "id": id, "result": result});

    client.send(request(1, "tools/list", modern(json!({}), json!({}))));
    let schema = json!({"properties": {"box": {"type": "string", "x-mcp-header": "Box"}}});
    let tools = result(1, json!({"tools": [{"name": "read_inbox", "inputSchema": schema}]}));
    serve_once(&server, "200 OK", "application/json", &serde_json::to_string_pretty(&tools).unwrap());
    assert_eq!(client.json(), tools);

    client.send(request(
        2,
        "tools/call",
        modern(json!({"name": "read_inbox", "arguments": {"box": "a\r\nb"}}), json!({})),
    ));
    let head = serve_once(&server, "200 OK", "text/event-stream", "id: e1\r\nretry: 50\r\ndata:\r\n\r\n");
    let expected = [
        "x-key: abc",
        "mcp-protocol-version: 2026-07-28",
        "mcp-name: read_inbox",
        "mcp-param-box: =?base64?yq0kyg==?=",
    ];
    assert!(expected.iter().all(|header| head.contains(header)), "{head}");
    let head =
        serve_once(&server, "200 OK", "text/event-stream", &format!(": hi\n\ndata: {}\n\n", result(2, text("late"))));
    assert!(head.starts_with("get ") && head.contains("last-event-id: e1"), "{head}");
    assert_eq!(client.json(), result(2, text("late")));

    let failures = [
        (
            "400 Bad Request",
            "application/json",
            r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"No session"}}"#,
            "No session",
        ),
        ("401 Unauthorized", "text/plain", "who?", "--header"),
        ("200 OK", "text/html", "<html>", "not JSON"),
        ("200 OK", "text/event-stream", "data: {\"jsonrpc\"", "ended its answer early"),
    ];
    for (status, kind, body, cause) in failures {
        client.send(request(3, "ping", json!({})));
        serve_once(&server, status, kind, body);
        let response = client.json();
        assert!(response["id"] == 3 && response["error"]["message"].as_str().unwrap().contains(cause), "{response}");
    }
}

#[test]
fn a_bad_header_is_not_repeated() {
    let folder = folder_with(POLICY);
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    let ran = run(&mut proxy(folder.path(), &["--url", &url, "--header", "Bearer hush"]), "");
    assert!(ran.status == 2 && ran.err.contains("`Name: value`") && !ran.err.contains("hush"), "{ran:?}");
}

#[test]
fn sessions_that_are_still_opening_count_towards_the_limit() {
    let folder = folder_with(POLICY);
    let (_listener, url, mock) = listening(folder.path(), &[]);
    let client = http();
    let open = || client.post(&url).json(&request(1, "initialize", json!({"capabilities": {}})));
    let waiting = |_| {
        let request = open();
        thread::spawn(|| request.send().ok());
        let mut server = mock.accept();
        server.line();
        server
    };
    let _servers = (0..64).map(waiting).collect::<Vec<_>>();
    assert_eq!(open().send().unwrap().status(), 429);
}
