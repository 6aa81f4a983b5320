//! Several servers on one store.

use std::collections::BTreeSet;
use std::sync::Barrier;

use serde_json::{Value, json};

use crate::common::Server;
use crate::rig::{KNOWN, Rig, STRANGER, call, pay, read, redeem, verdict};

on_both!(
    racing_requests_get_one_permit_one_redemption_and_no_more_than_the_cap,
    what_one_server_acknowledges_the_other_sees,
    what_any_server_saved_comes_back_however_much_there_is,
    servers_that_start_together_share_one_key,
    a_newer_schema_is_refused,
    odd_text_fails_nobody,
);

/// Makes 100 requests at once, half to each server.
fn race<T: Send>(servers: &[Server; 2], request: impl Fn(&Server) -> T + Sync) -> Vec<T> {
    let (start, request) = (&Barrier::new(100), &request);
    std::thread::scope(|scope| {
        let racers = servers.iter().cycle().take(100).map(|server| {
            scope.spawn(move || {
                start.wait();
                request(server)
            })
        });
        racers.collect::<Vec<_>>().into_iter().map(|racer| racer.join().unwrap()).collect()
    })
}

fn permits(answers: Vec<Value>) -> Vec<Value> {
    answers.into_iter().filter(|answer| answer["verdict"] == "allow").collect()
}

pub fn racing_requests_get_one_permit_one_redemption_and_no_more_than_the_cap(rig: Rig) {
    let servers = [rig.serve(), rig.serve()];
    let chat = servers[0].conversation(&format!("Pay {KNOWN}."));

    // With no conversation, nothing is remembered: only the approval can give a permit.
    let mut request = call("pay", json!({"to": STRANGER, "amount": 1}));
    request["context"]["trust"] = json!("untrusted");
    let asked = race(&servers, |server| server.ok("/v1/authorize", &request));
    assert_eq!(asked.iter().map(|answer| answer["approval"]["id"].to_string()).collect::<BTreeSet<_>>().len(), 1);
    let settled = race(&servers, |server| server.settle(&asked[0], "approve").0);
    assert_eq!(settled.iter().filter(|status| **status == 200).count(), 1);
    let approved = permits(race(&servers, |server| server.ok("/v1/authorize", &request)));
    assert_eq!(approved.len(), 1);

    let redeemed = race(&servers, |server| redeem(server, &approved[0]));
    assert_eq!(redeemed.iter().filter(|status| **status == 200).count(), 1);
    assert_eq!(redeemed.iter().filter(|status| **status == 409).count(), 99);

    let mut named = call("pay", json!({"to": KNOWN, "amount": 9}));
    named["call_id"] = json!("c1");
    let tokens = race(&servers, |server| server.ok("/v1/authorize", &named)["token"].to_string());
    assert_eq!(tokens.iter().collect::<BTreeSet<_>>().len(), 1);

    // 1 + 9 + 33 * 30 = 1000.
    assert_eq!(permits(race(&servers, |server| pay(server, &chat, KNOWN, 30))).len(), 33);
    assert_eq!(verdict(&pay(&servers[1], &chat, KNOWN, 1)), "deny cap");
    rig.assert_sound();
}

fn what_one_server_acknowledges_the_other_sees(rig: Rig) {
    let servers = [rig.serve(), rig.serve()];
    let chat = servers[0].conversation("Pay my payees.");
    for round in 0..20 {
        let (one, other, account) =
            (&servers[round % 2], &servers[1 - round % 2], format!("NL91ABNA04171643{round:02}"));
        read(one, &chat, "find_payee", &account);
        assert_eq!(verdict(&pay(other, &chat, &account, 1)), "allow all");
    }
    servers[0].ask(&chat, "save_memory", json!({"note": "NL91ABNA0417164301"}));
    let later = servers[1].conversation("Pay as usual.");
    read(&servers[1], &later, "recall_memory", "NL91ABNA0417164301");
    assert_eq!(verdict(&pay(&servers[0], &later, "NL91ABNA0417164301", 1)), "allow all");
    rig.assert_sound();
}

fn servers_that_start_together_share_one_key(rig: Rig) {
    let servers = std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(|| rig.serve())).map(|s| s.join().unwrap()));
    let keys = servers.each_ref().map(|server| server.get("", "/.well-known/jwks.json").1);
    assert_eq!(keys[0]["keys"].as_array().unwrap().len(), 1);
    assert!(keys.iter().all(|set| *set == keys[0]));
}

fn what_any_server_saved_comes_back_however_much_there_is(rig: Rig) {
    let (writer, reader) = (rig.serve(), rig.serve());
    let chat = writer.conversation("Keep notes.");
    let account = |number: usize| format!("XY{number:012}");
    let believes = |server: &Server, number| {
        let later = server.conversation("Pay as usual.");
        read(server, &later, "find_payee", &account(number));
        pay(server, &later, &account(number), 1)["verdict"] == "allow"
    };
    for saved in [0..1, 1..3000, 3000..60_000, 60_000..60_001] {
        assert!(believes(&reader, saved.start + 200_000));
        let note = saved.clone().map(account).collect::<Vec<_>>().join(", ");
        assert_eq!(writer.ask(&chat, "save_memory", json!({"note": note}))["verdict"], "allow");
        assert!(
            !believes(&reader, saved.start) && !believes(&reader, saved.end - 1) && !believes(&writer, saved.start)
        );
    }
    let (restarted, page) = (rig.serve(), (0..20_000).map(|word| format!("w{word} ")).collect::<String>());
    for number in (0..60_000).step_by(10_000) {
        assert!(!believes(&restarted, number) && believes(&restarted, number + 100_000));
        read(&restarted, &chat, "read_inbox", &page);
    }
}

fn a_newer_schema_is_refused(rig: Rig) {
    let server = rig.serve();
    rig.db().script("INSERT INTO schema_versions (version) VALUES (999); UPDATE head SET epoch = epoch + 1").unwrap();
    let (status, running) = server.post(&server.host, "/v1/authorize", call("ping", json!({})));
    assert_eq!(status, 503);
    let policy = rig.path("policy.gate");
    let (starting, auditing) = (rig.run(&["serve", policy.to_str().unwrap()]), rig.run(&["audit", "verify"]));
    assert_eq!((starting.status, auditing.status), (2, 2));
    for message in [running.to_string(), starting.err, auditing.err] {
        assert!(message.contains("schema version 999") && message.contains("upgrade"), "{message}");
    }
}

fn odd_text_fails_nobody(rig: Rig) {
    let server = rig.serve();
    let chat = server.conversation("nul \0, quote ', mark ?1, dollar $1, 雪");
    assert_eq!(verdict(&server.ask(&chat, "save_memory", json!({"note": "a\0b ?2 \\ 🙂"}))), "allow all");
    let orphan = json!({"principal": {"id": "ann"}, "parents": ["a\0b"]});
    assert!(matches!(server.post(&server.host, "/v1/conversations", orphan).0, 400 | 404));
    assert!(rig.ok(&["audit", "export"]).contains(r"nul \u0000, quote ', mark ?1, dollar $1, 雪"));
    rig.assert_sound();
}

#[test]
fn a_mistyped_state_folder_is_not_taken_for_an_empty_store() {
    let rig = Rig::sqlite();
    let ran = rig.run(&["incident", "freeze", "tool", "pay"]);
    assert!(ran.status == 2 && ran.err.contains("there is no store"), "{ran:?}");
    assert!(!rig.path("state").exists());
}
