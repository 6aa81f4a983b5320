//! Verifying, exporting, replaying and pruning.

use gatewright::internals::permit::sha256_hex;
use gatewright::internals::store::{EntryRow, Param};
use serde_json::{Value, json};

use crate::common::{Server, gatewright, run};
use crate::rig::{KNOWN, POLICY, Rig, STRANGER, call, pay, read, verdict};

on_both!(
    an_edited_removed_or_reordered_entry_is_found,
    only_a_checkpoint_kept_elsewhere_shows_a_rewrite_by_someone_with_the_key,
    replay_reproduces_decisions_and_lists_what_a_policy_would_change,
    replay_finds_a_permit_whose_approval_was_never_given,
    a_retry_replays_after_its_first_decision_is_pruned,
    another_policy_counts_a_retry_once_and_keeps_a_reworded_rules_approvals,
    a_running_server_forgets_what_is_pruned,
    secrets_stay_out_of_exports_and_logs,
    pruning_drops_content_and_leaves_the_chain_verifiable,
);

fn settle_with_note(server: &Server, answer: &Value, decision: &str, note: &str) {
    let path = format!("/v1/approvals/{}", answer["approval"]["id"].as_str().unwrap());
    let ruling = json!({"digest": answer["digest"], "decision": decision, "note": note});
    assert_eq!(server.post(&server.approver, &path, ruling).0, 200);
}

/// Makes entries of every everyday kind, nine of them decisions, and gives the conversation.
fn fill(server: &Server) -> String {
    let chat = server.conversation(&format!("Pay the plumber, at {KNOWN}."));
    read(server, &chat, "read_inbox", &format!("The plumber has moved to {STRANGER}."));
    assert_eq!(verdict(&pay(server, &chat, KNOWN, 600)), "allow all");
    settle_with_note(server, &pay(server, &chat, STRANGER, 100), "approve", "I rang the plumber.");
    assert_eq!(pay(server, &chat, STRANGER, 100)["verdict"], "allow");
    assert_eq!(verdict(&pay(server, &chat, STRANGER, 50)), "allow all");
    assert_eq!(verdict(&pay(server, &chat, KNOWN, 600)), "deny cap");
    server.settle(&pay(server, &chat, "DE89370400440532013000", 1), "reject");
    assert_eq!(verdict(&pay(server, &chat, "DE89370400440532013000", 1)), "deny rejected");
    assert_eq!(verdict(&server.ask(&chat, "pay", json!({"to": KNOWN, "amount": -1}))), "deny negative_amount");
    assert_eq!(verdict(&server.ask(&chat, "launch", json!({}))), "deny undeclared_tool");
    assert_eq!(server.post(&server.host, "/v1/authorize", "{").0, 400);
    chat
}

fn fails(rig: &Rig, args: &[&str], cause: &str) {
    let ran = rig.run(&[&["audit", "verify"], args].concat());
    assert!(ran.status == 1 && ran.out.contains(cause), "expected `{cause}`: {ran:?}");
}

/// Makes every hash agree again, as someone who has edited the log would.
fn recompute(rig: &Rig) {
    let (mut db, mut previous) = (rig.db(), String::new());
    for entry in db.page(0, i64::MAX).unwrap() {
        let entry = EntryRow { content_hash: sha256_hex(entry.content.as_ref().unwrap().as_bytes()), ..entry };
        previous = entry.chain_hash(&previous);
        let values = [Param::Int(entry.seq), Param::Text(&previous), Param::Text(&entry.content_hash)];
        db.execute("UPDATE log SET hash = ?2, content_hash = ?3 WHERE seq = ?1", &values).unwrap();
        db.execute("UPDATE head SET seq = ?1, hash = ?2", &values[..2]).unwrap();
    }
}

fn an_edited_removed_or_reordered_entry_is_found(rig: Rig) {
    fill(&rig.serve());
    rig.ok(&["audit", "verify"]);
    let mut db = rig.db();
    db.script("CREATE TABLE good AS SELECT * FROM log").unwrap();
    for (sql, cause) in [
        ("UPDATE log SET body = replace(body, 'allow', 'deny') WHERE seq = 5", "entry 5 was edited"),
        ("UPDATE log SET time = time + 1 WHERE seq = 3", "entry 3 was edited"),
        ("UPDATE log SET tenant = 'other' WHERE seq = 3", "entry 3 was edited"),
        ("UPDATE log SET kind = 'note' WHERE seq = 3", "entry 3 was edited"),
        (
            "UPDATE log SET content = replace(content, 'plumber', 'roofer') WHERE seq = 4",
            "content of entry 4 was edited",
        ),
        ("UPDATE log SET content = NULL WHERE seq = 4", "content of entry 4 was removed"),
        ("DELETE FROM log WHERE seq = 1", "entry 1 is missing"),
        ("DELETE FROM log WHERE seq = 6", "entry 6 is missing"),
        ("DELETE FROM log WHERE seq > 12", "cut short"),
        (
            "UPDATE log SET seq = -seq WHERE seq IN (5, 6); UPDATE log SET seq = 11 + seq WHERE seq < 0",
            "entry 5 was edited or moved",
        ),
        (
            "INSERT INTO log SELECT 99, time, kind, tenant, conversation, body, content, content_hash, hash, chunks FROM good WHERE seq = 5",
            "entry 99",
        ),
    ] {
        db.script(sql).unwrap();
        fails(&rig, &[], cause);
        db.script("DELETE FROM log; INSERT INTO log SELECT * FROM good").unwrap();
    }
    rig.ok(&["audit", "verify"]);
    db.script("UPDATE log SET content = replace(content, 'plumber', 'roofer') WHERE seq = 4").unwrap();
    recompute(&rig);
    fails(&rig, &[], "the chain was rewritten");
    db.script("DELETE FROM checkpoints").unwrap();
    fails(&rig, &[], "checkpoints were removed");
}

fn only_a_checkpoint_kept_elsewhere_shows_a_rewrite_by_someone_with_the_key(rig: Rig) {
    fill(&rig.serve());
    let checkpoint = rig.write("checkpoint", &format!("\u{feff}{}\r\n\r\n", rig.ok(&["audit", "checkpoint"]).trim()));
    let keys = rig.write("keys.json", &rig.ok(&["key", "list"]));
    let kept = ["--checkpoint", &checkpoint, "--jwks", &keys];
    rig.ok(&[&["audit", "verify"][..], &kept].concat());

    rig.db().script("DELETE FROM log WHERE seq > 5; DELETE FROM checkpoints WHERE seq > 5").unwrap();
    recompute(&rig);
    rig.ok(&["audit", "verify"]);
    fails(&rig, &kept, "cut short");

    let server = rig.serve();
    (0..20).for_each(|_| drop(server.ok("/v1/authorize", call("ping", json!({})))));
    rig.ok(&["audit", "verify"]);
    fails(&rig, &kept, "the chain was rewritten");

    rig.db().script("DELETE FROM keys; DELETE FROM checkpoints").unwrap();
    rig.ok(&["key", "rotate"]);
    rig.ok(&["audit", "verify"]);
    fails(&rig, &kept[2..], "unknown key");
}

#[test]
fn an_export_verifies_without_the_store() {
    let rig = Rig::sqlite();
    fill(&rig.serve());
    let keys = rig.write("keys.json", &rig.ok(&["key", "list"]));
    let check = |text: &str| run(gatewright().args(["audit", "verify", "-", "--jwks", &keys]), text);
    let export = rig.ok(&["audit", "export"]);
    for good in [export.clone(), export.replace('\n', "\r\n\r\n"), rig.ok(&["audit", "export", "--after", "7"])] {
        assert_eq!(check(&good).status, 0);
    }
    let lines = export.lines().collect::<Vec<_>>();
    for (bad, cause) in [
        (export.replace("has moved", "has gone"), "content of entry 4 was edited"),
        (export.replacen(r#""verdict":"deny""#, r#""verdict":"allow""#, 1), "was edited"),
        ([&lines[..3], &lines[4..]].concat().join("\n"), "entry 3 is missing"),
        ([&lines[..3], &[lines[4], lines[3]], &lines[5..]].concat().join("\n"), "out of order"),
        (lines[..9].join("\n"), "cut short"),
        (export[..export.len() - 20].into(), "is not an entry"),
    ] {
        let ran = check(&bad);
        assert!(ran.status == 1 && ran.out.contains(cause), "expected `{cause}`: {ran:?}");
    }
}

#[test]
#[cfg(unix)]
fn a_server_signs_the_end_of_the_record_when_it_stops() {
    let rig = Rig::sqlite();
    let mut server = rig.serve();
    fill(&server);
    assert!(
        std::process::Command::new("sh")
            .arg("-c")
            .arg(format!("kill {}", server.child.id()))
            .status()
            .unwrap()
            .success()
    );
    assert!(server.child.wait().unwrap().success());
    let verified = &rig.run(&["audit", "verify", "--json"]).lines()[0]["verified"];
    assert_eq!(verified["signed_through"], verified["last"]);
}

fn replay_reproduces_decisions_and_lists_what_a_policy_would_change(rig: Rig) {
    fill(&rig.serve());
    // Nothing but the log is needed, not even the policy's file.
    rig.db()
        .script("DELETE FROM spends; DELETE FROM approvals; DELETE FROM conversations; DELETE FROM saved_sets")
        .unwrap();
    std::fs::remove_file(rig.path("policy.gate")).unwrap();
    assert_eq!(rig.ok(&["audit", "replay"]), "9 of 9 decisions reproduced\n");

    let changes = |policy: String| {
        let found = rig.run(&["audit", "replay", &rig.write("new.gate", &policy), "--json"]).lines();
        found
            .iter()
            .map(|change| {
                format!("{} {} {}", change["entry"], change["was"]["verdict"], change["now"]["verdict"])
                    .replace('"', "")
            })
            .collect::<Vec<_>>()
    };
    assert!(changes(format!("# The same rules.\n{POLICY}")).is_empty());
    assert_eq!(changes(POLICY.replace("> 1000\n", "> 2000\n")), ["10 deny allow"]);
    // The record holds no sums for this window, so they are rebuilt from its permits.
    let counted = "deny few on pay when count(per principal, within 1h) > 2 and args.amount == 50";
    assert_eq!(changes(format!("{POLICY}\n{counted}")), ["9 allow deny"]);

    rig.db().script("UPDATE log SET body = replace(body, 'allow', 'deny') WHERE seq = 5").unwrap();
    let ran = rig.run(&["audit", "replay"]);
    assert!(ran.status == 1 && ran.out.starts_with("entry 5: pay for ann: deny [all] -> allow [all]"), "{ran:?}");
}

fn replay_finds_a_permit_whose_approval_was_never_given(rig: Rig) {
    let server = rig.serve();
    let mut request = call("pay", json!({"to": STRANGER, "amount": 5}));
    request["context"] = json!({"trust": "untrusted", "labels": []});
    let ask = || server.ok("/v1/authorize", &request);
    server.settle(&ask(), "approve");
    assert_eq!(ask()["verdict"], "allow");
    assert_eq!(rig.ok(&["audit", "replay"]), "2 of 2 decisions reproduced\n");
    rig.db().script("UPDATE log SET body = replace(body, 'approved', 'pending') WHERE kind = 'approval'").unwrap();
    let ran = rig.run(&["audit", "replay"]);
    assert!(ran.status == 1 && ran.out.contains("allow [stranger, all] -> confirm [stranger, all]"), "{ran:?}");
}

fn a_retry_replays_after_its_first_decision_is_pruned(rig: Rig) {
    let server = rig.serve();
    let mut retries = [call("ping", json!({})), call("ping", json!({}))];
    retries[1]["conversation"] = server.conversation("Ping.").into();
    retries.iter_mut().for_each(|request| request["call_id"] = "once".into());
    let ask = |at: usize| verdict(&server.ok("/v1/authorize", &retries[at]));
    assert_eq!([ask(0), ask(1), ask(0)], ["allow all"; 3]);
    rig.ok(&["incident", "freeze", "tool", "ping"]);
    assert_eq!(ask(1), "deny frozen");
    let first_two = "SELECT seq FROM log WHERE kind = 'decision' ORDER BY seq LIMIT 2";
    rig.db().script(&format!("UPDATE log SET content = NULL WHERE seq IN ({first_two})")).unwrap();
    assert_eq!(rig.ok(&["audit", "replay"]), "1 of 1 decisions reproduced; 3 more rest on pruned content\n");
}

fn another_policy_counts_a_retry_once_and_keeps_a_reworded_rules_approvals(rig: Rig) {
    let server = rig.serve();
    let chat = server.conversation("Pay the bill.");
    let mut request = call("pay", json!({"to": STRANGER, "amount": 100}));
    (request["conversation"], request["call_id"]) = (chat.into(), "once".into());
    server.settle(&server.ok("/v1/authorize", &request), "approve");
    assert_eq!([(); 2].map(|()| server.ok("/v1/authorize", &request)["verdict"].take()), ["allow"; 2]);
    let capped = format!("{POLICY}\ndeny hourly on pay when total(args.amount, per principal, within 1h) > 150");
    for policy in [capped, POLICY.replace("trust(args.to) < trusted", "trust(args.to) <= untrusted")] {
        assert_eq!(rig.ok(&["audit", "replay", &rig.write("new.gate", &policy)]), "0 of 3 decisions would change\n");
    }
}

fn a_running_server_forgets_what_is_pruned(rig: Rig) {
    let server = rig.serve();
    let chat = server.conversation(&format!("Pay {KNOWN}."));
    assert_eq!(verdict(&pay(&server, &chat, KNOWN, 1)), "allow all");
    rig.ok(&["audit", "prune", "--older-than", "0s"]);
    assert_eq!(verdict(&pay(&server, &chat, KNOWN, 1)), "confirm stranger");
}

fn secrets_stay_out_of_exports_and_logs(rig: Rig) {
    let server = rig.serve_with(&["--log-level", "debug"]);
    let chat = server.conversation("An everyday request.");
    read(&server, &chat, "read_vault", "hunter2-71");
    server.ask(&chat, "ping", json!({"note": "hunter2-71"}));
    read(&server, &chat, "read_inbox", "Bounced: hunter2-71");
    settle_with_note(&server, &pay(&server, &chat, STRANGER, 1), "reject", "It knows hunter2-71!");
    let child = server.ok("/v1/conversations", json!({"principal": {"id": "ann"}, "parents": [chat]}));
    server.event(child["id"].as_str().unwrap(), json!({"type": "quoted", "text": "Use hunter2-71"}));
    let mut labelled = call("pay", json!({"to": "hunter2-71", "amount": 1}));
    labelled["context"] = json!({"trust": "untrusted", "labels": ["secret"]});
    settle_with_note(&server, &server.ok("/v1/authorize", labelled), "reject", "hunter2-71 again");
    assert_eq!(server.post(&server.host, "/v1/authorize", json!({"principal": "hunter2-71"})).0, 400);
    server.conversation("Another everyday request.");

    for after in ["0", "5"] {
        let export = rig.ok(&["audit", "export", "--after", after]);
        assert!(!export.contains("hunter2") && export.contains("Another everyday request."), "{export}");
        rig.ok(&["audit", "verify", &rig.write("export.jsonl", &export)]);
    }
    assert!(rig.ok(&["audit", "export"]).contains("An everyday request."));
    assert_eq!(rig.entries().iter().filter(|entry| entry.to_string().contains("hunter2")).count(), 8);
    assert!(rig.log().contains("decided") && !rig.log().contains("hunter2"));
}

fn pruning_drops_content_and_leaves_the_chain_verifiable(rig: Rig) {
    let server = rig.serve();
    let chat = fill(&server);
    let waiting = pay(&server, &chat, "FR1420041010050500013M02606", 1);
    drop(server);
    assert_eq!(rig.ok(&["audit", "prune", "--older-than", "1d"]), "pruned the content of 0 entries\n");
    assert_eq!(rig.ok(&["audit", "prune", "--older-than", "0s"]), "pruned the content of 15 entries\n");
    if rig.database.is_none() {
        let bytes = std::fs::read(rig.path("state/gate.db")).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("plumber"));
    }
    let sql = "SELECT seq FROM approvals WHERE shown IS NOT NULL OR settlement LIKE '%plumber%'";
    assert!(rig.db().all(sql, &[], |row| row.int(0)).unwrap().is_empty());
    assert!(!rig.ok(&["audit", "export", "--include-secret"]).contains("plumber"));

    let server = rig.serve();
    assert_eq!(server.settle(&waiting, "approve").0, 409);
    assert_eq!(verdict(&pay(&server, &chat, KNOWN, 1)), "confirm stranger");
    assert_eq!(verdict(&server.ok("/v1/authorize", call("pay", json!({"to": KNOWN, "amount": 600})))), "deny cap");
    rig.ok(&["audit", "verify"]);
    assert_eq!(rig.ok(&["audit", "replay"]), "1 of 1 decisions reproduced; 11 more rest on pruned content\n");
}
