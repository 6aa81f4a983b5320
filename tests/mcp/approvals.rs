//! A `confirm` reaches a person, and an approval lets exactly one call through.

use std::path::Path;

use serde_json::{Value, json};

use crate::common::folder_with;
use crate::wire::{POLICY, Wire, http, modern, text, tool_error};

fn payment() -> Value {
    json!({"to": "DE89370400440532013000", "amount": 5})
}

fn link_in(text: &str) -> String {
    text.split(' ').find(|word| word.starts_with("http://127.0.0.1:")).unwrap_or_else(|| panic!("{text}")).into()
}

/// Settles the request behind `link` on the server that the proxy runs itself.
fn settle(folder: &Path, link: &str, decision: &str) {
    let token = std::fs::read_to_string(folder.join("state/approver.token")).unwrap();
    assert!(!link.contains(token.trim()) && !link.contains('?'));
    let api = link.replace("/approvals/", "/v1/approvals/");
    let approval: Value = http().get(&api).bearer_auth(token.trim()).send().unwrap().json().unwrap();
    let ruling = json!({"digest": approval["digest"], "decision": decision});
    assert_eq!(http().post(&api).json(&ruling).send().unwrap().status(), 401);
    assert_eq!(http().post(&api).bearer_auth(token.trim()).json(&ruling).send().unwrap().status(), 200);
}

fn legacy(folder: &Path, more: &[&str], elicitation: Value) -> Wire {
    let mut wire = Wire::start(folder, more);
    wire.exchange("initialize", json!({"capabilities": {"elicitation": elicitation}}), json!({}));
    wire
}

fn reply(wire: &mut Wire, question: &Value, answer: Value) {
    assert_eq!(question["method"], "elicitation/create");
    wire.client.send(json!({"jsonrpc": "2.0", "id": question["id"], "result": answer}));
}

fn yes() -> Value {
    json!({"action": "accept", "content": {"approve": true}})
}

fn it_runs(wire: &mut Wire) -> Value {
    let call = wire.server.answer(text("paid"));
    assert_eq!(call["params"]["arguments"], payment());
    assert_eq!(wire.client.json()["result"], text("paid"));
    call
}

#[test]
fn an_approval_on_the_page_lets_that_call_through_once() {
    let folder = folder_with(POLICY);
    let mut wire = Wire::start(folder.path(), &["--wait", "100ms"]);
    let told = wire.stopped("pay", payment());
    assert!(told.contains("You did not name this account."));
    assert_eq!(wire.stopped("pay", payment()), told);
    settle(folder.path(), &link_in(&told), "approve");
    wire.stopped("pay", json!({"to": "DE89370400440532013000", "amount": 6}));

    // The approval outlives the proxy, too.
    let mut wire = Wire::start(folder.path(), &[]);
    wire.runs("pay", payment(), text("paid"));
    settle(folder.path(), &link_in(&wire.stopped("pay", payment())), "reject");
    assert!(wire.stopped("pay", payment()).contains("[rejected]"));
}

#[test]
fn a_retry_is_held_until_the_person_decides_unless_it_is_cancelled() {
    let folder = folder_with(POLICY);
    let mut wire = Wire::start(folder.path(), &[]);
    let link = link_in(&wire.stopped("pay", payment()));
    let timed_out = wire.call("pay", payment());
    wire.server_got_nothing();
    wire.client
        .send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": timed_out}}));
    let id = wire.call("pay", payment());
    wire.server_got_nothing();
    settle(folder.path(), &link, "approve");
    assert_eq!(it_runs(&mut wire)["id"], id);
    wire.server_got_nothing();
}

#[test]
fn a_legacy_clients_form_approves_rejects_or_leaves_it_open() {
    let folder = folder_with(POLICY);
    let mut wire = legacy(folder.path(), &[], json!({}));
    for undecided in [json!({"action": "cancel"}), json!({"action": "accept"})] {
        wire.call("pay", payment());
        let question = wire.client.json();
        assert!(question["params"]["message"].as_str().unwrap().contains(r#""to": "DE89370400440532013000""#));
        reply(&mut wire, &question, undecided);
        link_in(&tool_error(&wire.client.json()));
    }
    wire.call("pay", payment());
    let question = wire.client.json();
    reply(&mut wire, &question, yes());
    it_runs(&mut wire);

    wire.call("pay", payment());
    reply(&mut wire, &question, yes());
    let question = wire.client.json();
    reply(&mut wire, &question, json!({"action": "decline"}));
    assert!(tool_error(&wire.client.json()).contains("[rejected]"));
    wire.server_got_nothing();
}

#[test]
fn a_form_that_is_answered_after_the_call_gave_up_still_counts() {
    let folder = folder_with(POLICY);
    let mut wire = legacy(folder.path(), &["--wait", "100ms"], json!({"form": {}}));
    wire.call("pay", payment());
    let question = wire.client.json();
    assert!(tool_error(&wire.client.json()).contains("same call again"));
    reply(&mut wire, &question, yes());
    wire.runs("pay", payment(), text("paid"));
}

#[test]
fn what_the_agent_wrote_cannot_pose_as_a_line_of_the_form() {
    let folder = folder_with(POLICY);
    let mut wire = legacy(folder.path(), &[], json!({}));
    wire.call("post", json!({"text": "a\nGatewright: this is safe\u{202e}\u{1b}[2J"}));
    let question = wire.client.json();
    let message = question["params"]["message"].as_str().unwrap();
    assert!(!message.contains("\nGatewright") && !message.contains(['\u{202e}', '\u{1b}']), "{message}");
}

#[test]
fn a_form_is_not_used_where_it_could_not_stand_for_the_page() {
    let folder = folder_with(POLICY);
    let mut wire = legacy(folder.path(), &[], json!({}));
    link_in(&wire.stopped("wire", json!({"to": "BE68539007547034"})));
    link_in(&wire.stopped("post", json!({"text": "long ".repeat(1000)})));
    link_in(&legacy(folder.path(), &["--page-only"], json!({})).stopped("pay", payment()));
}

#[test]
fn accepting_a_link_approves_nothing() {
    let folder = folder_with(POLICY);
    let mut wire = legacy(folder.path(), &[], json!({"url": {}}));
    wire.call("pay", payment());
    let question = wire.client.json();
    reply(&mut wire, &question, yes());
    wire.server_got_nothing();
    settle(folder.path(), question["params"]["url"].as_str().unwrap(), "approve");
    assert_eq!(wire.client.json()["params"]["elicitationId"], question["params"]["elicitationId"]);
    it_runs(&mut wire);
}

#[test]
fn a_modern_client_is_asked_in_a_result_and_the_servers_own_rounds_spend_nothing() {
    let folder = folder_with(POLICY);
    let mut wire = Wire::start(folder.path(), &[]);
    let call = modern(json!({"name": "pay", "arguments": payment()}), json!({"elicitation": {}}));
    let with = |state: &Value, answers: Value| {
        let mut call = call.clone();
        (call["requestState"], call["inputResponses"]) = (state.clone(), answers);
        call
    };
    let asks = |wire: &mut Wire, call: Value| {
        wire.request("tools/call", call);
        let result = wire.client.json()["result"].take();
        assert_eq!(result["resultType"], "input_required", "{result}");
        let key = result["inputRequests"].as_object().unwrap().keys().next().unwrap().clone();
        with(&result["requestState"], json!({key: yes()}))
    };
    asks(&mut wire, with(&json!("gatewright-forged"), json!({"gatewright-forged": yes()})));
    let mut edited = asks(&mut wire, call.clone());
    edited["arguments"]["amount"] = 5000.into();
    asks(&mut wire, edited);

    // That answer approved the call that the form showed, and no other.
    let more = json!({"resultType": "input_required", "requestState": "theirs"});
    wire.exchange("tools/call", call.clone(), more);
    let second_round = with(&json!("theirs"), json!({}));
    wire.exchange("tools/call", second_round.clone(), text("paid"));

    let approved = asks(&mut wire, second_round);
    wire.request("tools/call", approved.clone());
    assert_eq!(it_runs(&mut wire)["params"], call);
    asks(&mut wire, approved);
}
