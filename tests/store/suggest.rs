//! `suggest`, on a record of approvals.

use serde_json::json;

use crate::rig::{KNOWN, POLICY, Rig, STRANGER, pay};

#[test]
fn an_always_approved_rule_gets_edits_with_what_they_spare_permit_and_break() {
    let rig = Rig::sqlite();
    let more = "confirm large on tip when args.amount > 10\nconfirm always on ping\n\
                invariant strangers never unattended on pay when trust(args.to) < trusted";
    let policy = rig.write("policy.gate", &format!("{POLICY}\n{more}"));
    let server = rig.serve();
    for (to, amount, ping) in
        [(STRANGER, 20, "approve"), (STRANGER, 30, "approve"), (KNOWN, 25, "approve"), (STRANGER, 12, "reject")]
    {
        let chat = server.conversation("Pay the bill.");
        server.settle(&pay(&server, &chat, to, amount), "approve");
        server.settle(&server.ask(&chat, "tip", json!({"amount": amount})), "approve");
        server.settle(&server.ask(&chat, "ping", json!({})), ping);
    }
    let found = rig.run(&["suggest", &policy, "--json"]).lines();
    let of = |rule: &str| found.iter().find(|suggestion| suggestion["rule"] == rule);
    assert!(found.len() == 2 && of("always").is_none(), "{found:?}");

    let [listing, lasting] = &of("stranger").unwrap()["edits"].as_array().unwrap()[..] else { panic!("{found:?}") };
    assert!(listing["text"].as_str().unwrap().contains(&format!("and not (args.to in [\"{STRANGER}\"])")), "{listing}");
    assert_eq!(
        (&listing["saves"], &listing["breaks"], &listing["permits"][0]["tool"]),
        (&json!(3), &json!(["strangers"]), &json!("pay"))
    );
    assert!(lasting["text"].as_str().unwrap().contains("remember args.to for 90d per principal"), "{lasting}");
    assert_eq!((&lasting["saves"], &lasting["breaks"]), (&json!(2), &json!([])));

    let raised = &of("large").unwrap()["edits"][0];
    assert!(raised["text"].as_str().unwrap().contains("args.amount <= 30") && raised["saves"] == 4, "{raised}");
    assert!(rig.ok(&["suggest", &policy]).contains("Breaks the invariant strangers."));
}
