//! What approvals say that they cover, and lasting ones, over HTTP and in the terminal.

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::common::Server;
use crate::rig::{POLICY, Rig, STRANGER, call, eventually, pay, read, verdict};

on_both!(
    a_waiting_request_holds_its_call,
    a_rejection_holds_outside_a_conversation_when_no_rule_asks,
    a_rejections_note_reaches_the_agent,
    large_arguments_are_recorded_once_and_still_decide_their_results_trust,
    a_lasting_approval_is_listed_and_ends_with_its_revocation_rule_or_source,
    a_lasting_approval_given_after_its_rule_changed_does_not_hold_when_that_is_undone,
    observing_forecasts_enforcement_with_every_request_approved,
    each_parents_start_counts_and_an_undeclared_result_is_an_error,
);

fn rule_on(server: &Server, answer: &Value, mut ruling: Value) -> Value {
    ruling["digest"] = answer["digest"].clone();
    let path = format!("/v1/approvals/{}", answer["approval"]["id"].as_str().unwrap());
    let (status, settled) = server.post(&server.approver, &path, ruling);
    assert_eq!(status, 200, "{settled}");
    settled
}

fn a_waiting_request_holds_its_call(rig: Rig) {
    let server = rig.serve();
    let chat = server.conversation("Pay the bills.");
    let (small, large) = (pay(&server, &chat, STRANGER, 84), pay(&server, &chat, STRANGER, 484));
    let told = small["approval"]["remembers"].as_str().unwrap();
    assert!(told.contains("[stranger] will not ask again about the same value"), "{told}");
    assert_eq!(server.settle(&small, "approve").1["remembers"], told);
    assert_eq!(pay(&server, &chat, STRANGER, 84)["verdict"], "allow");
    assert_eq!(pay(&server, &chat, STRANGER, 484)["approval"]["id"], large["approval"]["id"]);
    assert_eq!(pay(&server, &chat, STRANGER, 5)["remembered"], json!(["stranger"]));
    server.event(&chat, json!({"type": "user", "text": STRANGER}));
    assert_eq!(verdict(&pay(&server, &chat, STRANGER, 484)), "confirm awaiting_approval");
    assert_eq!(server.settle(&large, "reject").1["remembers"], Value::Null);
    assert_eq!(verdict(&pay(&server, &chat, STRANGER, 484)), "deny rejected");
    rig.assert_sound();
}

fn a_rejection_holds_outside_a_conversation_when_no_rule_asks(rig: Rig) {
    let server = rig.serve();
    let ask = |trust: &str| {
        let mut request = call("pay", json!({"to": STRANGER, "amount": 5}));
        request["context"] = json!({"trust": trust, "labels": []});
        server.ok("/v1/authorize", request)
    };
    let asked = ask("untrusted");
    assert_eq!([verdict(&asked), verdict(&ask("user"))], ["confirm stranger", "allow all"]);
    server.settle(&asked, "reject");
    assert_eq!([verdict(&ask("untrusted")), verdict(&ask("user"))], ["deny rejected"; 2]);
    rig.assert_sound();
}

fn a_rejections_note_reaches_the_agent(rig: Rig) {
    let server = rig.serve();
    let chat = server.conversation("Pay the bill.");
    rule_on(&server, &pay(&server, &chat, STRANGER, 9), json!({"decision": "reject", "note": "Use the\nold account."}));
    let message = pay(&server, &chat, STRANGER, 9)["message"].to_owned();
    assert!(message.as_str().unwrap().contains(r#"Their note: "Use the\nold account.""#), "{message}");
}

fn large_arguments_are_recorded_once_and_still_decide_their_results_trust(rig: Rig) {
    let tool = r#"tool look(mode: text, text: text) { returns trusted when args.mode == "own" }"#;
    rig.write("policy.gate", &format!("{POLICY}\n{tool}"));
    let (server, other) = (rig.serve(), rig.serve());
    let (chat, text) = (server.conversation("Pay the bill."), "Long text. ".repeat(500));
    let args = json!({"mode": "own", "text": text});
    let call = json!({"principal": {"id": "ann"}, "conversation": chat, "call_id": "1", "tool": "look", "args": args});
    assert_eq!(server.ok("/v1/authorize", call)["verdict"], "allow");
    server.event(&chat, json!({"type": "result", "tool": "look", "call_id": "1", "args": args, "content": STRANGER}));
    assert_eq!([&server, &other].map(|server| verdict(&pay(server, &chat, STRANGER, 9))), ["allow all"; 2]);
    assert_eq!(rig.run(&["audit", "export"]).out.matches(&text).count(), 1);
    rig.assert_sound();
}

fn a_lasting_approval_is_listed_and_ends_with_its_revocation_rule_or_source(rig: Rig) {
    let policy = POLICY.replace("remember args.to", "remember args.to for 90d per principal up to args.amount");
    rig.write("policy.gate", &policy);
    let (server, other) = (rig.serve(), rig.serve());
    let grant = || {
        let chat = server.conversation("Pay the bill.");
        let mail = read(&server, &chat, "read_inbox", STRANGER);
        let asked = pay(&server, &chat, STRANGER, 50);
        assert!(asked["approval"]["lasting"].as_str().unwrap().contains("for 90 days"), "{asked}");
        rule_on(&server, &asked, json!({"decision": "approve", "lasting": true}));
        (chat, mail)
    };
    let later = |server: &Server, amount| verdict(&pay(server, &server.conversation("Again."), STRANGER, amount));

    let (chat, _) = grant();
    assert_eq!([later(&other, 50), later(&other, 51)], ["allow all", "confirm stranger"]);
    let listed = rig.run(&["approvals", "lasting", "--json"]).lines();
    assert_eq!((listed.len(), &listed[0]["value"], &listed[0]["up_to"]), (1, &json!(STRANGER), &json!("50")));
    assert_eq!(server.get(&server.host, "/v1/lasting").0, 403);
    rig.ok(&["approvals", "revoke", listed[0]["id"].as_str().unwrap()]);
    assert_eq!([later(&other, 50), verdict(&pay(&server, &chat, STRANGER, 40))], ["confirm stranger"; 2]);

    rig.ok(&["incident", "revoke", "--event", &grant().1]);
    assert_eq!(later(&other, 50), "confirm stranger");

    grant();
    rig.write("policy.gate", &policy.replace("trust(args.to) < trusted", "trust(args.to) <= untrusted"));
    eventually("the reload ends it", || rig.run(&["approvals", "lasting", "--json"]).lines().is_empty());
    let hash = |server: &Server| server.get(&server.host, "/healthz").1["policy"].take();
    eventually("both servers have the change", || hash(&server) == hash(&other));
    let changed = hash(&server);
    rig.write("policy.gate", &policy);
    eventually("both have undone it", || hash(&server) != changed && hash(&other) != changed);
    assert_eq!(later(&other, 50), "confirm stranger");

    grant();
    drop((server, other));
    rig.write("policy.gate", &policy.replace("trust(args.to) < trusted", "trust(args.to) < user"));
    let changed = rig.serve();
    assert_eq!(later(&changed, 50), "confirm stranger");
    assert_eq!(changed.get(&changed.approver, "/v1/lasting").1["lasting"], json!([]));
    rig.assert_sound();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_rule_that_changes_while_the_database_is_down_still_ends_its_lasting_approvals() {
    let (cluster, rig) = Cluster::start();
    let policy = POLICY.replace("remember args.to", "remember args.to for 90d per principal");
    rig.write("policy.gate", &policy);
    let server = rig.serve();
    let ask = || pay(&server, &server.conversation("Pay the bill."), STRANGER, 50);
    rule_on(&server, &ask(), json!({"decision": "approve", "lasting": true}));
    assert_eq!(verdict(&ask()), "allow all");

    cluster.tell(&["stop"]);
    let reloads = || rig.log().matches("loaded the changed policy").count();
    rig.write("policy.gate", &policy.replace("trust(args.to) < trusted", "trust(args.to) < user"));
    eventually("the change is loaded", || reloads() == 1);
    eventually("the store is found to be down", || rig.log().contains("the store failed"));
    rig.write("policy.gate", &format!("{policy}\ndeny stop on ping\n"));
    eventually("a second change is loaded, which undoes the first", || reloads() == 2);
    cluster.tell(&["start"]);
    assert_eq!(verdict(&server.ok("/v1/authorize", call("ping", json!({})))), "deny stop");
    assert_eq!(verdict(&ask()), "confirm stranger");
}

fn a_lasting_approval_given_after_its_rule_changed_does_not_hold_when_that_is_undone(rig: Rig) {
    let policy = POLICY.replace("remember args.to", "remember args.to for 90d per principal");
    rig.write("policy.gate", &policy);
    let server = rig.serve();
    let ask = || pay(&server, &server.conversation("Pay the bill."), STRANGER, 50);
    let reload = |policy: &str, count: usize| {
        rig.write("policy.gate", policy);
        eventually("the policy is loaded", || rig.log().matches("loaded the changed policy").count() == count);
    };
    let asked = ask();
    reload(&policy.replace("trust(args.to) < trusted", "trust(args.to) < user"), 1);
    assert_eq!(verdict(&ask()), "confirm stranger");
    rule_on(&server, &asked, json!({"decision": "approve", "lasting": true}));
    reload(&policy, 2);
    assert_eq!(verdict(&ask()), "confirm stranger");

    rule_on(&server, &ask(), json!({"decision": "approve", "lasting": true}));
    reload(&format!("{policy}\ndeny stop on ping\n"), 3);
    assert_eq!(verdict(&ask()), "allow all");
    rig.assert_sound();
}

fn observing_forecasts_enforcement_with_every_request_approved(rig: Rig) {
    let play = |server: &Server| {
        let chat = server.conversation("Pay the bills.");
        [(STRANGER, 600), (STRANGER, 300), (STRANGER, 200), ("NL91ABNA0417164300", 100), (STRANGER, 1)].map(
            |(to, amount)| {
                let answer = pay(server, &chat, to, amount);
                if answer["approval"].is_object() {
                    server.settle(&answer, "approve");
                    assert_eq!(pay(server, &chat, to, amount)["verdict"], "allow");
                }
                verdict(&answer)
            },
        )
    };
    let forecast = play(&rig.serve_with(&["--observe"]));
    assert_eq!(forecast, ["confirm stranger", "allow all", "deny cap", "confirm stranger", "deny cap"]);
    assert_eq!(forecast, play(&Rig::sqlite().serve()));
    rig.assert_sound();
}

fn each_parents_start_counts_and_an_undeclared_result_is_an_error(rig: Rig) {
    rig.write("policy.gate", &format!("{POLICY}\nconfirm tainted on ping when conversation.trust < trusted"));
    let server = rig.serve();
    let open = |parents: Value| {
        server.ok("/v1/conversations", json!({"principal": {"id": "ann"}, "parents": parents}))["id"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let (spoken, unprompted) = (server.conversation("Hello."), open(json!([])));
    read(&server, &unprompted, "find_payee", "nobody asked");
    for (parents, expected) in
        [(json!([spoken, unprompted]), "confirm"), (json!([unprompted, spoken]), "confirm"), (json!([spoken]), "allow")]
    {
        assert_eq!(server.ask(&open(parents), "ping", json!({}))["verdict"], expected);
    }
    let misspelt = json!({"type": "result", "tool": "read_valut", "content": "x"});
    assert_eq!(server.post(&server.host, &format!("/v1/conversations/{spoken}/events"), misspelt).0, 400);
    assert_eq!(server.ask(&spoken, "ping", json!({}))["verdict"], "confirm");
    rig.assert_sound();
}
