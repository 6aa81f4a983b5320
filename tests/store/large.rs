//! Content that is written in pieces, the room that pruning frees, and what one conversation may cost the others.

use serde_json::json;

use crate::rig::{KNOWN, Rig, STRANGER, pay, read, verdict};

on_both!(
    large_content_is_whole_until_it_is_pruned,
    a_damaged_request_fails_alone,
    an_order_about_access_rebuilds_no_conversation,
    a_busy_family_has_every_result_recorded
);

fn large_content_is_whole_until_it_is_pruned(rig: Rig) {
    let server = rig.serve();
    let (chat, padding) = (server.conversation("Pay the plumber."), "é".repeat(600_000));
    read(&server, &chat, "find_payee", &format!("{padding} {KNOWN}"));
    assert_eq!(verdict(&pay(&rig.serve(), &chat, KNOWN, 1)), "allow all");
    rig.write("policy.gate", &format!("{}\nconfirm long on ping", crate::rig::POLICY));
    let changed = rig.serve();
    let asked = changed.ask(&chat, "ping", json!({"note": padding}));
    let shown =
        changed.get(&changed.approver, &format!("/v1/approvals/{}", asked["approval"]["id"].as_str().unwrap())).1;
    assert!(shown["shown"]["args"]["note"] == padding.as_str());
    rig.assert_sound();

    let pieces = || rig.db().all("SELECT number FROM chunks", &[], |_| Ok(())).unwrap().len();
    assert!(pieces() > 8);
    rig.ok(&["audit", "prune", "--older-than", "0s"]);
    assert_eq!(pieces(), 0);
    rig.ok(&["audit", "verify"]);
}

fn a_damaged_request_fails_alone(rig: Rig) {
    let server = rig.serve();
    let damaged = server.conversation("Pay.");
    pay(&server, &damaged, STRANGER, 1);
    rig.db().script("UPDATE approvals SET terms = 'not JSON'").unwrap();
    let call = json!({"principal": {"id": "ann"}, "conversation": damaged, "tool": "pay", "args": {"to": STRANGER, "amount": 1}});
    std::thread::scope(|scope| {
        scope.spawn(|| (0..20).for_each(|_| assert_eq!(server.post(&server.host, "/v1/authorize", &call).0, 503)));
        for _ in 0..4 {
            scope.spawn(|| {
                let chat = server.conversation("Tip.");
                (0..20)
                    .for_each(|_| assert_eq!(server.ask(&chat, "tip", json!({"amount": 12_500}))["verdict"], "allow"));
            });
        }
    });
    // Each of those tips was counted once.
    assert_eq!(verdict(&server.ask(&damaged, "tip", json!({"amount": 1}))), "deny tip_cap");
    rig.ok(&["audit", "verify"]);
}

fn an_order_about_access_rebuilds_no_conversation(rig: Rig) {
    let server = rig.serve();
    let chat = server.conversation(&format!("Pay {KNOWN}."));
    // A rebuild would now fail.
    rig.db().script("UPDATE log SET content = 'not JSON' WHERE kind = 'event'").unwrap();
    rig.ok(&["incident", "freeze", "tool", "ping"]);
    assert_eq!(verdict(&server.ask(&chat, "ping", json!({}))), "deny frozen");
    assert_eq!(verdict(&pay(&server, &chat, KNOWN, 1)), "allow all");
}

/// Each result restarts the work on its descendants' results, which then take their ancestors' leases.
fn a_busy_family_has_every_result_recorded(rig: Rig) {
    let server = rig.serve();
    let mut family = vec![server.conversation("Share out the work.")];
    for _ in 0..4 {
        let opened = server.ok("/v1/conversations", json!({"principal": {"id": "ann"}, "parents": family}));
        family.insert(0, opened["id"].as_str().unwrap().to_owned());
    }
    std::thread::scope(|scope| {
        for chat in &family {
            scope.spawn(|| (0..8).for_each(|_| drop(read(&server, chat, "read_inbox", &"word ".repeat(20_000)))));
        }
    });
    let events = rig.db().one("SELECT count(*) FROM log WHERE kind = 'event'", &[], |row| row.int(0)).unwrap();
    assert_eq!(events, Some(1 + 5 * 8));
    rig.assert_sound();
}

#[test]
fn pruned_room_is_used_again() {
    let rig = Rig::sqlite();
    let server = rig.serve();
    let pages = || rig.db().one("PRAGMA page_count", &[], |row| row.int(0)).unwrap().unwrap();
    let fill = || {
        let (before, chat) = (pages(), server.conversation("Read."));
        (0..200).for_each(|_| drop(read(&server, &chat, "read_inbox", &"word ".repeat(600))));
        pages() - before
    };
    let first = fill();
    rig.ok(&["audit", "prune", "--older-than", "0s"]);
    let second = fill();
    assert!(second * 3 < first, "{first} pages, and then {second}");
}
