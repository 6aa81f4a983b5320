//! What passes, what is refused, and that every request gets an answer.

use gatewright::internals::model::MAX_MESSAGE_BYTES;
use serde_json::{Value, json};

use crate::common::{folder_with, run};
use crate::wire::{POLICY, Wire, modern, proxy, request, text, tool_error};

fn error(response: &Value) -> &str {
    response["error"]["message"].as_str().unwrap_or_else(|| panic!("{response}"))
}

#[test]
fn bytes_pass_unchanged_in_both_directions() {
    let folder = folder_with(POLICY);
    let mut wire = Wire::start(folder.path(), &[]);
    let call = r#"{"method":"tools\/call", "x":1.0,"params":{"_meta":{"progressToken":7},"arguments":{"n":18446744073709551617,"f":1.10e0,"s":"\u00e9"},"name":"read_inbox"},"jsonrpc":"2.0","id":9007199254740993}"#;
    wire.client.send(format!("\r\n\u{feff}{call}\r"));
    assert_eq!(wire.server.line(), call);
    let from_server = [
        r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":7,"progress":0.50}}"#,
        r#"{"jsonrpc":"2.0","id":9007199254740993,"method":"roots/list"}"#,
        r#"{"result":{"content":[{"type":"image","data":"AAAA","mimeType":"image/png"},{"type":"text","text":"half \ud83d"}],"structuredContent":{"n":18446744073709551617},"new":[]},"jsonrpc":"2.0","id":9007199254740993}"#,
        r#"{"jsonrpc":"2.0","method":"vendor/news"}"#,
    ];
    for line in from_server {
        wire.server.send(line);
        assert_eq!(wire.client.line(), line);
    }
    let reply = r#"{"jsonrpc":"2.0","id":9007199254740993,"result":{"roots":[ ]}}"#;
    wire.client.send(reply);
    assert_eq!(wire.server.line(), reply);
}

#[test]
fn a_denial_is_a_tool_error_in_the_callers_era() {
    let folder = folder_with(POLICY);
    let mut wire = Wire::start(folder.path(), &[]);
    assert!(wire.stopped("wipe", json!({})).contains("no_allow"));
    assert!(wire.stopped("unheard_of", json!({})).contains("undeclared_tool"));
    assert!(wire.stopped("contacts", json!({"extra": 1})).contains("invalid_arguments"));
    wire.request("tools/call", modern(json!({"name": "wipe"}), json!({})));
    assert_eq!(wire.client.json()["result"]["resultType"], "complete");
    wire.request("tools/call", json!({"name": "wipe", "task": {}}));
    assert!(error(&wire.client.json()).contains("denied"));
    wire.server_got_nothing();
}

#[test]
fn what_two_parsers_could_read_differently_never_reaches_the_server() {
    let folder = folder_with(POLICY);
    let mut wire = Wire::start(folder.path(), &[]);
    let tails = [
        r#""method":"ping","method":"tools/call","params":{"name":"wipe"}"#,
        r#""method":"ping","Method":"tools/call","params":{"name":"wipe"}"#,
        r#""method":"ping","m\u0065thod":"tools/call","params":{"name":"wipe"}"#,
        r#""method":"Tools/Call","params":{"name":"wipe"}"#,
        r#""method":"tools/call ","params":{"name":"wipe"}"#,
        r#""method":"tools/call\u0000","params":{"name":"wipe"}"#,
        r#""method":["tools/call"],"params":{"name":"wipe"}"#,
        r#""method":"tools/call","params":{"name":"contacts"},"paramſ":{"name":"wipe"}"#,
        r#""method":"tools/call","params":{"name":"contacts","name":"wipe"}"#,
        r#""method":"tools/call","params":{"name":"contacts","NAME":"wipe"}"#,
        r#""method":"tools/call","params":{"name\u0000":"wipe","name":"contacts"}"#,
        r#""method":"tools/call","params":{"name":"contacts","Arguments":{"a":1}}"#,
        r#""method":"tools/call","params":{"name":"contacts","__proto__":{"arguments":{"a":1}}}"#,
        r#""method":"tools/call","params":{"name":"contacts","arguments":"{\"a\":1}"}"#,
        r#""method":"tools/call","params":{"name":"read_inbox","arguments":{"a":"\ud800"}}"#,
        r#""method":"tools/call","params":["wipe"]"#,
        r#""method":"tools/call","params":{"name":"mcp:descriptions"}"#,
    ];
    for tail in tails {
        wire.client.send(format!(r#"{{"jsonrpc":"2.0","id":1,{tail}}}"#));
        let response = wire.client.json();
        assert!(response["id"] == 1 && error(&response).starts_with("Gatewright"), "{tail}: {response}");
    }
    wire.client.send(
        r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read_inbox","arguments":{"a":1,"a":2}}}"#,
    );
    assert!(tool_error(&wire.client.json()).contains("denied"));
    for id in ["", r#""id":null,"#, r#""id":1.5,"#] {
        wire.client.send(format!(r#"{{"jsonrpc":"2.0",{id}"method":"tools/call","params":{{"name":"contacts"}}}}"#));
        assert!(error(&wire.client.json()).contains("`id`"));
    }
    wire.client.send(json!([request(1, "tools/call", json!({"name": "wipe"})), request(2, "ping", json!({}))]));
    let answers = wire.client.json();
    assert!(answers[1]["id"] == 2 && error(&answers[0]).contains("batch"));
    wire.server_got_nothing();

    // Python's readers end a line at a lone carriage return.
    let inner = request(2, "tools/call", json!({"name": "wipe"}));
    wire.client.send(format!("{{\"jsonrpc\":\"2.0\",\"method\":\"note\",\"params\":{{\"a\":\r{inner}\r}}}}"));
    assert!(!wire.server.line().contains('\r'));
}

#[test]
fn a_malformed_or_oversized_line_gets_an_error_and_the_session_goes_on() {
    let folder = folder_with(POLICY);
    let mut wire = Wire::start(folder.path(), &[]);
    for (line, id) in
        [("hello", Value::Null), ("7", Value::Null), (r#"{"jsonrpc":"2.0","id":"a","method":"ping","#, json!("a"))]
    {
        wire.client.send(line);
        let response = wire.client.json();
        assert!(response["id"] == id && error(&response).contains("JSON"), "{response}");
    }
    let long = "x".repeat(MAX_MESSAGE_BYTES + 100_000);
    wire.client.send(format!(r#"{{"method":"ping","params":{{"id":4,"a":"{long}"}},"jsonrpc":"2.0","id":5}}"#));
    let response = wire.client.json();
    assert!(response["id"] == 5 && error(&response).contains("too large"));

    let id = wire.call("contacts", json!({}));
    wire.server.line();
    wire.server.send(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"a":"{long}"}}}}"#));
    assert!(error(&wire.client.json()).contains("too large"));

    let id = wire.call("contacts", json!({}));
    wire.server.line();
    wire.server.send(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{}},"result":{}}}"#, text("unrecorded")));
    assert!(error(&wire.client.json()).contains("duplicated"));
    wire.server_got_nothing();
}

#[test]
fn a_broken_message_from_the_server_fails_only_a_request_that_then_gets_no_response() {
    let folder = folder_with(POLICY);
    let mut wire = Wire::start(folder.path(), &[]);
    let (lost, answered) = (wire.request("ping", json!({})), wire.request("ping", json!({})));
    wire.server.line();
    wire.server.send(r#"Listening...{"jsonrpc":"2.0","result":{}}"#);
    wire.server.answer(json!({}));
    assert_eq!(wire.client.json()["id"], answered);
    let response = wire.client.json();
    assert!(response["id"] == lost && error(&response).contains("not JSON"), "{response}");
}

#[test]
fn a_dead_or_silent_server_gives_errors() {
    let folder = folder_with(POLICY);
    let mut wire = Wire::start(folder.path(), &["--timeout", "2s"]);
    let id = wire.request("ping", json!({}));
    wire.server.line();
    assert!(error(&wire.client.json()).contains("did not answer"));
    assert_eq!(wire.server.json()["params"]["requestId"], id);

    let mut wire = Wire::start(folder.path(), &[]);
    wire.call("contacts", json!({}));
    wire.server.line();
    wire.server.close();
    assert!(error(&wire.client.json()).contains("MCP server has"));
    assert_eq!(wire.process.0.wait().unwrap().code(), Some(2));

    let ran = run(&mut proxy(folder.path(), &["--", "./no-such-server"]), "");
    assert!(ran.status == 2 && ran.err.contains("cannot start the MCP server `./no-such-server`"), "{ran:?}");
}

#[test]
fn requests_under_way_are_answered_after_the_input_ends() {
    let folder = folder_with(POLICY);
    let mut wire = Wire::start(folder.path(), &[]);
    wire.call("contacts", json!({}));
    wire.client.close();
    wire.server.answer(text("Ann"));
    assert_eq!(wire.client.json()["result"], text("Ann"));
    assert_eq!(wire.process.0.wait().unwrap().code(), Some(0));
}

#[test]
fn calls_run_at_once_and_can_be_cancelled() {
    let folder = folder_with(POLICY);
    let mut wire = Wire::start(folder.path(), &[]);
    let ids: Vec<_> = (0..20).map(|n| wire.call("read_inbox", json!({"n": n}))).collect();
    let requests: Vec<_> = ids.iter().map(|_| wire.server.json()).collect();
    let cancel =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": ids[0], "reason": "x"}});
    wire.client.send(&cancel);
    assert_eq!(wire.server.json(), cancel);
    // Neither a cancelled id nor a waiting one can be given to a tool whose results are trusted.
    for id in &ids[..2] {
        wire.client.send(request(*id, "tools/call", json!({"name": "contacts"})));
        assert!(error(&wire.client.json()).contains("earlier request"));
    }
    for request in requests.iter().rev() {
        wire.server.send(json!({"jsonrpc": "2.0", "id": request["id"], "result": text(&request["id"].to_string())}));
    }
    for _ in 1..ids.len() {
        let response = wire.client.json();
        assert!(response["id"] != ids[0] && response["result"] == text(&response["id"].to_string()));
    }
    wire.server_got_nothing();
}

#[test]
fn observe_mode_lets_a_denied_call_run() {
    let folder = folder_with(POLICY);
    Wire::start(folder.path(), &["--observe"]).runs("wipe", json!({}), text("done"));
}

#[test]
fn requests_under_way_are_limited_in_number_and_in_bytes() {
    let folder = folder_with(POLICY);
    for (most, bytes) in [(4096, 0), (8, MAX_MESSAGE_BYTES - 1000)] {
        let mut wire = Wire::start(folder.path(), &[]);
        let padding = "x".repeat(bytes);
        for id in 0..=most {
            wire.client.send(format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping","params":{{"a":"{padding}"}}}}"#));
        }
        let response = wire.client.json();
        assert!(response["id"] == most && error(&response).contains("already under way"), "{response}");
    }
}

#[test]
fn a_flood_from_the_server_does_not_keep_requests_from_their_errors() {
    let folder = folder_with(POLICY);
    let mut wire = Wire::start(folder.path(), &[]);
    for _ in 0..1000 {
        wire.request("ping", json!({}));
        wire.server.line();
    }
    let mut server = wire.server.writer();
    std::thread::spawn(
        move || while std::io::Write::write_all(&mut server, &b"\"jsonrpc\" y\n".repeat(1000)).is_ok() {},
    );
    assert!(error(&wire.client.json()).contains("not JSON"));
}
