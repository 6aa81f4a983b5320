//! Erasing a principal or a conversation.

use serde_json::{Value, json};

use crate::common::Server;
use crate::released::load_0_2_0;
use crate::rig::{KNOWN, Rig, STRANGER, call, pay, read, redeem, verdict};

on_both!(
    nothing_of_a_principal_is_left_and_the_chain_verifies,
    a_conversation_goes_with_its_children_and_stays_closed,
    no_child_that_opens_during_an_erasure_outlives_its_parent,
    a_permit_that_is_redeemed_during_an_erasure_leaves_no_entry,
    a_tombstone_cannot_be_forged_or_hide_a_change,
    a_principal_that_0_2_0_recorded_is_erased,
);

fn open(server: &Server, opening: Value) -> String {
    server.ok("/v1/conversations", opening)["id"].as_str().unwrap().into()
}

fn nothing_of_a_principal_is_left_and_the_chain_verifies(rig: Rig) {
    let (server, zed) = (rig.serve(), json!({"id": "zedekiah", "roles": ["oncologist"]}));
    let chat = open(&server, json!({"principal": zed, "scope": {"tools": ["pay", "save_memory", "read_inbox"]}}));
    let ask = |conversation: Value, tool: &str, args: Value| {
        let request = json!({"principal": zed, "conversation": conversation, "call_id": format!("private-{tool}"), "tool": tool, "args": args});
        server.ok("/v1/authorize", request)
    };
    server.event(&chat, json!({"type": "user", "text": "My diagnosis is private."}));
    let kept = server.conversation(&format!("Pay {KNOWN}."));
    read(&server, &chat, "read_inbox", &format!("{STRANGER} {}", "A private mail, kept in pieces. ".repeat(35_000)));
    let permit = ask(json!(chat), "save_memory", json!({"note": STRANGER}));
    assert_eq!(redeem(&server, &permit), 200);
    ask(json!(chat), "private_tool", json!({}));
    for conversation in [json!(chat), Value::Null] {
        let asked = ask(conversation, "pay", json!({"to": STRANGER, "amount": 1}));
        let ruling = json!({"digest": asked["digest"], "decision": "approve", "note": "A private note."});
        let path = format!("/v1/approvals/{}", asked["approval"]["id"].as_str().unwrap());
        assert_eq!(server.post(&server.approver, &path, ruling).0, 200);
    }
    let unused = ask(Value::Null, "ping", json!({"note": "private"}));
    pay(&server, &kept, KNOWN, 600);
    let (before, checkpoint) = (rig.entries(), rig.write("checkpoint", &rig.ok(&["audit", "checkpoint"])));

    let counted = rig.ok(&["audit", "erase", "--principal", "zedekiah", "--dry-run"]);
    assert!(counted.contains("11 entries") && rig.entries() == before, "{counted}");
    rig.ok(&["audit", "erase", "--principal", "zedekiah"]);
    let mut left = rig.dump();
    if rig.database.is_none() {
        let files =
            std::fs::read_dir(rig.path("state")).unwrap().map(|file| std::fs::read(file.unwrap().path()).unwrap());
        left.extend(files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
    }
    for trace in ["zedekiah", "oncologist", "private", STRANGER, permit["digest"].as_str().unwrap(), r#""tools":["#] {
        assert!(!left.contains(trace), "{trace} is left");
    }

    assert!(rig.ok(&["audit", "verify", "--checkpoint", &checkpoint]).contains("11 have been erased"));
    for after in ["0", "4"] {
        rig.ok(&["audit", "verify", &rig.write("export", &rig.ok(&["audit", "export", "--after", after]))]);
    }
    assert_eq!(rig.entries().iter().filter(|entry| before.contains(entry)).count(), before.len() - 11);
    // Nothing is loosened: not a permit, another's cap, or what was planted in a memory.
    assert_eq!([&permit, &unused].map(|permit| redeem(&server, permit)), [403, 403]);
    assert_eq!(verdict(&pay(&server, &kept, KNOWN, 401)), "deny cap");
    read(&server, &kept, "find_payee", STRANGER);
    assert_eq!(verdict(&pay(&server, &kept, STRANGER, 1)), "confirm stranger");
    assert_eq!(rig.run(&["audit", "erase", "--principal", "zedekiah"]).status, 2);
    rig.assert_sound();
}

fn a_conversation_goes_with_its_children_and_stays_closed(rig: Rig) {
    let (server, keyed) = (rig.serve(), json!({"principal": {"id": "ann"}, "key": "monday"}));
    let (chat, other) = (open(&server, keyed.clone()), server.conversation(&format!("Pay {KNOWN}.")));
    let child = open(&server, json!({"principal": {"id": "bo"}, "parents": [other, chat]}));
    server.event(&chat, json!({"type": "user", "text": format!("Pay {KNOWN}, in private.")}));
    server.event(&child, json!({"type": "quoted", "text": "This is private too."}));
    assert_eq!(verdict(&pay(&server, &chat, KNOWN, 600)), "allow all");
    rig.ok(&["audit", "erase", "--conversation", &chat]);
    assert!(!rig.dump().contains("private"));

    let status = |path: &str, body: Value| server.post(&server.host, path, body).0;
    for id in [&chat, &child] {
        assert_eq!(status(&format!("/v1/conversations/{id}/events"), json!({"type": "user", "text": "Go on."})), 404);
        assert_eq!(status("/v1/conversations", json!({"principal": {"id": "ann"}, "parents": [id]})), 404);
    }
    assert_eq!(status("/v1/conversations", keyed), 409);
    assert_eq!([401, 400].map(|amount| verdict(&pay(&server, &other, KNOWN, amount))), ["deny cap", "allow all"]);
    rig.ok(&["incident", "trace", "--tool", "read_inbox"]);
    rig.ok(&["audit", "export"]);
    rig.assert_sound();
}

fn no_child_that_opens_during_an_erasure_outlives_its_parent(rig: Rig) {
    let server = rig.serve();
    let status = |path: &str, body: Value| server.post(&server.host, path, body);
    for _ in 0..3 {
        let parent = server.conversation("Hello.");
        let open_until_refused = || {
            let opening = json!({"principal": {"id": "ann"}, "parents": [parent]});
            let answers = std::iter::repeat_with(|| status("/v1/conversations", opening.clone()));
            answers.take(5000).map_while(|(_, opened)| opened["id"].as_str().map(String::from)).last()
        };
        let last_children: Vec<_> = std::thread::scope(|scope| {
            let threads = [(); 4].map(|()| scope.spawn(open_until_refused));
            rig.ok(&["audit", "erase", "--conversation", &parent]);
            threads.into_iter().filter_map(|thread| thread.join().unwrap()).collect()
        });
        for id in last_children.iter().chain([&parent]) {
            let words = json!({"type": "user", "text": "Go on."});
            assert_eq!(status(&format!("/v1/conversations/{id}/events"), words).0, 404);
        }
    }
    rig.assert_sound();
}

fn a_permit_that_is_redeemed_during_an_erasure_leaves_no_entry(rig: Rig) {
    let server = rig.serve();
    let chat = server.conversation(&format!("Pay {KNOWN}."));
    let permits: Vec<_> = (0..400).map(|_| pay(&server, &chat, KNOWN, 1)).collect();
    assert_eq!(redeem(&server, &permits[0]), 200);
    std::thread::scope(|scope| {
        scope.spawn(|| permits[1..].iter().take_while(|permit| redeem(&server, permit) == 200).count());
        rig.ok(&["audit", "erase", "--conversation", &chat]);
    });
    assert!(!rig.entries().iter().any(|entry| entry["kind"] == "redemption"));
    rig.assert_sound();
}

fn a_tombstone_cannot_be_forged_or_hide_a_change(rig: Rig) {
    let server = rig.serve();
    server.ok("/v1/authorize", call("ping", json!({})));
    let chat = server.conversation("Hello.");
    server.ok("/v1/authorize", call("ping", json!({})));
    let change = |sql: &str| rig.db().script(sql).unwrap();
    let assert_fails = |args: &[&str], status, cause: &str| {
        let ran = rig.run(args);
        assert!(ran.status == status && (ran.out.clone() + &ran.err).contains(cause), "{ran:?}");
    };
    change("UPDATE log SET time = time + 1 WHERE seq = 4");
    assert_fails(&["audit", "erase", "--conversation", &chat], 2, "entry 4");
    change("UPDATE log SET time = time - 1 WHERE seq = 4");
    rig.ok(&["audit", "erase", "--conversation", &chat]);
    rig.assert_sound();

    change(
        "UPDATE log SET kind = 'erased', content = NULL, content_hash = '', body = (SELECT body FROM log WHERE seq = 4) \
         WHERE seq = 5",
    );
    assert_fails(&["audit", "verify"], 1, "entry 5");
    // The entry before a tombstone is rewritten, with a hash that fits.
    let mut entry = rig.db().entry(2).unwrap().unwrap();
    entry.time += 1;
    let hash = entry.chain_hash(&rig.db().entry(1).unwrap().unwrap().hash);
    change(&format!(
        "UPDATE log SET time = time + 1, hash = '{hash}' WHERE seq = 2; DELETE FROM checkpoints WHERE seq = 2"
    ));
    assert_fails(&["audit", "verify"], 1, "entry 3");
}

fn a_principal_that_0_2_0_recorded_is_erased(rig: Rig) {
    load_0_2_0(&rig);
    for tenant in ["default", "acme"] {
        assert!(rig.dump().contains(r#""ann""#));
        rig.ok(&["audit", "erase", "--principal", "ann", "--tenant", tenant]);
    }
    let left = rig.dump();
    assert!(!left.contains(r#""ann""#) && !left.contains("|ann|") && !left.contains(KNOWN), "{left}");
    rig.assert_sound();
}
