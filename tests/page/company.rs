//! Bots, tokens, traces and ID tokens. Sign-in against a real provider is in `tests/browser/`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use gatewright::internals::door::http::id_token::{self, Expected};
use serde_json::{Value, json};

use crate::common::approving::{PASSWORD, POLICY, add_approver, start};
use crate::common::{Server, folder_with, gatewright, run};
use crate::visitor::{Visitor, bill, decision, operate, path, result};

#[test]
fn a_bot_settles_for_a_named_person_with_that_persons_rights() {
    let (_folder, server) = start(&[]);
    for person in [
        &["Bo", "--role", "finance"][..],
        &["cy"],
        &["ann", "--role", "finance"],
        &["di", "--role", "finance", "--tenant", "north"],
    ] {
        add_approver(&server.state, person);
    }
    let issue =
        |tenant| operate(&server, &["token", "issue", "bot", "--name", "chat", "--tenant", tenant]).trim().to_owned();
    let (bot, foreign, (conversation, asked)) = (issue("default"), issue("north"), bill(&server, 5000));
    let answer = |token: &str, approver: Value| {
        server.post(
            token,
            &format!("/v1{}", path(&asked)),
            json!({"digest": asked["digest"], "decision": "approve", "approver": approver}),
        )
    };
    for (approver, status) in
        [(Value::Null, 400), ("nobody".into(), 403), ("cy".into(), 403), ("ann".into(), 403), ("di".into(), 403)]
    {
        assert_eq!(answer(&bot, approver.clone()).0, status, "{approver}");
    }
    assert_eq!([&foreign, &server.approver, &server.host].map(|token| answer(token, "bo".into()).0), [404, 403, 403]);
    assert_eq!(server.post(&bot, "/v1/conversations", json!({"principal": {"id": "ann"}})).0, 403);
    assert_eq!(Visitor::new(&server).post("/sign-in", &[("token", &bot)]).status, 403);
    assert_eq!(server.get(&bot, "/v1/approvals").1["waiting"], 1);
    let settlement = &answer(&bot, "bo".into()).1["settlement"];
    assert_eq!((&settlement["approver"], &settlement["via"]), (&"Bo".into(), &"chat".into()));
    assert_eq!(
        server.ask(&conversation, "pay", json!({"to": "NL91ABNA0417164300", "amount": 5000}))["verdict"],
        "allow"
    );
    Visitor::with_token(&server).get("/history").has(&["Approved by Bo", "through the bot"]);
    assert!(operate(&server, &["audit", "export"]).contains(r#""approver":"Bo","via":"chat""#));
}

#[test]
fn the_api_and_the_terminal_withhold_secrets_from_all_but_the_person_who_decides() {
    let (_folder, server) = start(&[]);
    let (conversation, key) = (server.conversation("Keep my key."), "sk-live-7f3a9c1e5b");
    result(&server, &conversation, "vault", key);
    let asked = server.ask(&conversation, "keep", json!({"data": key}));
    let (bot, one) = (operate(&server, &["token", "issue", "bot", "--name", "chat"]), format!("/v1{}", path(&asked)));
    let holds_key = |token: &str, path: &str| server.get(token.trim(), path).1.to_string().contains(key);
    let reveals = || operate(&server, &["audit", "export"]).matches(r#""order":"reveal""#).count();
    assert!(!holds_key(&bot, &one) && !holds_key(&server.approver, "/v1/approvals") && holds_key(&server.host, &one));
    assert_eq!(reveals(), 0);
    assert!(holds_key(&server.approver, &one));
    assert_eq!(reveals(), 1);
    assert!(!server.settle(&asked, "reject").1.to_string().contains(key));
    assert!(!holds_key(&server.approver, &one) && !holds_key(&server.approver, "/v1/approvals?status=all"));
    for command in [["approvals", "list", "--all"], ["approvals", "show", asked["approval"]["id"].as_str().unwrap()]] {
        let printed = operate(&server, &command);
        assert!(printed.contains("[withheld]") && !printed.contains(key), "{printed}");
    }
}

#[test]
fn a_server_need_not_make_tokens_for_every_tenant() {
    let folder = folder_with(POLICY);
    let args = [
        "serve",
        "policy.gate",
        "--state",
        "state",
        "--listen",
        "127.0.0.1:0",
        "--verifier",
        "off",
        "--no-token-files",
        "--until-input-ends",
    ];
    let mut server = gatewright()
        .current_dir(folder.path())
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let line = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let listed = run(gatewright().current_dir(folder.path()).args(["token", "list", "--state", "state"]), "");
    assert!(server.wait().unwrap().success() && line.starts_with("listening on"));
    assert_eq!((listed.status, listed.out.as_str()), (0, ""));
    assert!(["host.token", "approver.token"].iter().all(|name| !folder.path().join("state").join(name).exists()));
}

#[test]
fn a_conversations_token_expires() {
    let ask = |server: &Server| {
        let opened = server.ok("/v1/conversations", json!({"principal": {"id": "ann"}}));
        std::thread::sleep(std::time::Duration::from_millis(20));
        let call = json!({"principal": {"id": "ann"}, "tool": "read", "args": {}});
        let left = opened["token_expires"].as_i64().unwrap() - jiff::Timestamp::now().as_millisecond();
        (server.post(opened["token"].as_str().unwrap(), "/v1/authorize", call).0, (left + 1_800_000) / 3_600_000)
    };
    assert_eq!(ask(&start(&[]).1), (200, 24));
    assert_eq!(ask(&start(&["--conversation-token-lifetime", "10ms"]).1), (401, 0));
}

#[test]
fn a_traceparent_reaches_the_log_and_the_record() {
    let (folder, good) = (folder_with(POLICY), "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01");
    let log = folder.path().join("log");
    let server = Server::start_with(folder.path(), &["--log-level", "debug"], |command| {
        _ = command.stderr(std::fs::File::create(&log).unwrap())
    });
    let ask = |traceparent: &str, call: Value| {
        let request = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let request = request
            .post(format!("{}/v1/authorize", server.url))
            .bearer_auth(&server.host)
            .header("traceparent", traceparent);
        request.json(&call).send().unwrap().json::<Value>().unwrap()
    };
    let call = json!({"principal": {"id": "ann"}, "tool": "read", "args": {}});
    let answer = ask(good, call.clone());
    ask(good, json!({"tool": 1}));
    for bad in [
        good.to_uppercase(),
        format!("{good}-more"),
        good.replace("00f067aa0ba902b7", "0000000000000000"),
        "<b>".into(),
    ] {
        assert_eq!(ask(&bad, call.clone())["verdict"], "allow");
    }
    for text in [operate(&server, &["audit", "export"]), std::fs::read_to_string(log).unwrap()] {
        assert_eq!((text.matches(good).count(), text.matches("traceparent").count()), (2, 2), "{text}");
    }
    Visitor::with_token(&server).get(&decision(&answer)).has(&[good]);
}

#[test]
fn sign_in_ignores_the_tenants_case() {
    let (_folder, server) = start(&[]);
    add_approver(&server.state, &["bo", "--tenant", "North"]);
    let mut visitor = Visitor::new(&server);
    visitor.sign_in(&[("name", "Bo"), ("tenant", "nORTH "), ("password", PASSWORD)]);
    visitor.get("/approvals").has(&[">North<"]);
}

#[test]
fn an_id_token_must_be_the_providers_and_answer_this_sign_in() {
    let (key, other) = (Ed25519KeyPair::generate().unwrap(), Ed25519KeyPair::generate().unwrap());
    let keys = json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "x": URL_SAFE_NO_PAD.encode(key.public_key())}]});
    let check = |key: &Ed25519KeyPair, alg: &str, (name, value): (&str, Value)| {
        let mut claims = json!({"iss": "https://id.example", "aud": "gate", "nonce": "n", "exp": 2000, "sub": "bo"});
        claims[name] = value;
        let signed = [json!({"alg": alg}), claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let token = format!("{signed}.{}", URL_SAFE_NO_PAD.encode(key.sign(signed.as_bytes())));
        let expected = Expected { issuer: "https://id.example", client_id: "gate", nonce: "n", now: 1000 };
        id_token::verify(&token, &serde_json::from_value(keys.clone()).unwrap(), &expected).is_ok()
    };
    assert!(check(&key, "EdDSA", ("aud", json!(["gate"]))));
    for (key, alg) in [(&other, "EdDSA"), (&key, "none"), (&key, "HS256")] {
        assert!(!check(key, alg, ("sub", "bo".into())), "{alg}");
    }
    let wrong = [
        ("iss", json!("https://other.example")),
        ("aud", json!("other")),
        ("aud", json!(["gate", "other"])),
        ("azp", json!("other")),
    ];
    for claim in wrong.into_iter().chain([
        ("nonce", json!("m")),
        ("exp", json!(900)),
        ("exp", Value::Null),
        ("nbf", json!(1500)),
        ("sub", json!("")),
    ]) {
        assert!(!check(&key, "EdDSA", claim.clone()), "{claim:?}");
    }
}
