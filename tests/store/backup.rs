//! Backups, and what a restored store refuses.

use serde_json::json;

use crate::rig::{KNOWN, Rig, STRANGER, call, pay, read, redeem, verdict};

on_both!(
    nothing_used_revoked_or_frozen_after_a_backup_comes_back,
    a_backup_under_load_is_of_one_moment,
    a_bad_backup_or_a_used_store_is_refused_and_nothing_is_lost,
);

/// An empty store of the same kind.
fn another(rig: &Rig) -> Rig {
    if rig.database.is_some() { Rig::postgres() } else { Rig::sqlite() }
}

fn back_up(rig: &Rig) -> String {
    let file = rig.path("backup.db").display().to_string();
    rig.ok(&["backup", &file]);
    file
}

fn nothing_used_revoked_or_frozen_after_a_backup_comes_back(rig: Rig) {
    let server = rig.serve();
    let chat = server.conversation(&format!("Pay {KNOWN}."));
    read(&server, &chat, "read_inbox", &format!("{STRANGER} {}", "Large enough to be kept in pieces. ".repeat(32_000)));
    server.ask(&chat, "save_memory", json!({"note": STRANGER}));
    let mut named = call("pay", json!({"to": KNOWN, "amount": 600}));
    named["call_id"] = json!("c1");
    let (permit, asked) = (server.ok("/v1/authorize", &named), pay(&server, &chat, STRANGER, 1));
    assert_eq!(server.settle(&asked, "approve").0, 200);
    let token = rig.ok(&["token", "issue", "host"]).trim().to_owned();
    let (file, entries) = (back_up(&rig), rig.entries());

    // What the backup does not know of.
    assert_eq!((redeem(&server, &permit), &pay(&server, &chat, STRANGER, 1)["verdict"]), (200, &json!("allow")));
    let later_token = rig.ok(&["token", "issue", "host"]);
    let new = another(&rig);
    std::fs::create_dir(new.path("state")).unwrap();
    new.write("state/host.token", &later_token);
    new.write("state/approver.token", &server.approver);

    let said = new.ok(&["restore", &file]);
    assert!(said.contains(&format!("up to entry {}", entries.len())) && said.contains("frozen"), "{said}");
    assert_eq!(new.entries()[..entries.len()], entries);
    let restored = new.serve();
    for token in [&token, later_token.trim(), &server.host] {
        assert_eq!(restored.post(token, "/v1/authorize", call("ping", json!({}))).0, 401);
    }
    assert_eq!(verdict(&restored.ok("/v1/authorize", call("ping", json!({})))), "deny frozen");
    new.ok(&["incident", "unfreeze", "tool", "*"]);

    assert_eq!([&permit, &restored.ok("/v1/authorize", &named)].map(|it| redeem(&restored, it)), [403, 403]);
    let again = pay(&restored, &chat, STRANGER, 1);
    assert!(again["verdict"] == "confirm" && again["approval"]["id"] != asked["approval"]["id"], "{again}");
    assert_eq!(restored.settle(&again, "approve").0, 200);
    // The conversation may have read anything since.
    assert_eq!(
        new.entries().iter().rfind(|entry| entry["kind"] == "decision").unwrap()["body"]["labels"],
        json!(["secret"])
    );

    // Sums and saved values are kept, and new work goes on.
    let chat = restored.conversation(&format!("Pay {KNOWN}."));
    read(&restored, &chat, "find_payee", STRANGER);
    assert_eq!(verdict(&pay(&restored, &chat, STRANGER, 1)), "confirm stranger");
    assert_eq!(verdict(&pay(&restored, &chat, KNOWN, 401)), "deny cap");
    assert_eq!(redeem(&restored, &pay(&restored, &chat, KNOWN, 400)), 200);
    new.assert_sound();

    // The same holds of a store that was put back by other means, under a server that goes on running.
    rig.ok(&["restore", "--in-place"]);
    assert_eq!(server.post(&server.host, "/v1/authorize", call("ping", json!({}))).0, 401);
    assert!(rig.ok(&["incident", "frozen"]).contains("tool *"));
}

fn a_backup_under_load_is_of_one_moment(rig: Rig) {
    let server = rig.serve();
    let tip = |server: &crate::common::Server, amount| {
        verdict(&server.ok("/v1/authorize", call("tip", json!({"amount": amount}))))
    };
    (0..600).for_each(|_| drop(tip(&server, 1)));
    let file = std::thread::scope(|scope| {
        let backup = scope.spawn(|| back_up(&rig));
        while !backup.is_finished() {
            tip(&server, 1);
        }
        backup.join().unwrap()
    });
    // Whichever kind of store it came from, it restores to SQLite.
    let new = Rig::sqlite();
    new.ok(&["restore", &file]);
    new.ok(&["incident", "unfreeze", "tool", "*"]);
    let (left, restored) =
        (1_000_000 - new.entries().iter().filter(|entry| entry["kind"] == "decision").count(), new.serve());
    assert_eq!([tip(&restored, left + 1), tip(&restored, left)], ["deny tip_cap", "allow all"]);
}

fn a_bad_backup_or_a_used_store_is_refused_and_nothing_is_lost(rig: Rig) {
    rig.serve().conversation("Pay the rent.");
    let (file, new) = (back_up(&rig), another(&rig));
    let bytes = std::fs::read(&file).unwrap();
    let refused = |rig: &Rig, args: &[&str], cause: &str| {
        let ran = rig.run(args);
        assert!(ran.status == 2 && ran.err.contains(cause), "{ran:?}");
    };
    refused(&rig, &["backup", &file], "exists already");
    refused(&rig, &["restore", &file], "already holds a record");

    let mut edited = bytes.clone();
    edited[memchr::memmem::find(&bytes, b"the rent").unwrap()] = b'T';
    for (content, cause) in
        [(&edited[..], "was edited"), (&bytes[..bytes.len() / 2], "not a whole backup"), (&[], "not a whole backup")]
    {
        std::fs::write(rig.path("bad.db"), content).unwrap();
        refused(&new, &["restore", rig.path("bad.db").to_str().unwrap()], cause);
    }
    new.ok(&["restore", &file]);
    assert_eq!(std::fs::read(&file).unwrap(), bytes);
    rig.assert_sound();
}
