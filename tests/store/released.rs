//! What an earlier release stored opens whole.

use gatewright::internals::store::Db;
use serde_json::json;

use crate::rig::{KNOWN, Rig, STRANGER, pay, read, verdict};

on_both!(a_store_with_schema_1_is_migrated_and_goes_on);

fn a_store_with_schema_1_is_migrated_and_goes_on(rig: Rig) {
    std::fs::create_dir(rig.path("state")).unwrap();
    Db::define(rig.db().as_mut(), include_str!("schema-1-store.sql")).unwrap();
    let server = rig.serve();
    assert_eq!(rig.db().schema_version().unwrap(), 2);
    let kinds: Vec<_> = rig.entries().iter().map(|entry| entry["kind"].as_str().unwrap().to_owned()).collect();
    assert_eq!(kinds.join(" "), "policy opening event event decision approval decision redemption decision redemption");

    // The user's words, the remembered approval and the call's id all still hold.
    let opened = server.ok("/v1/conversations", json!({"principal": {"id": "ann"}, "key": "released"}));
    let chat = opened["id"].as_str().unwrap();
    assert_eq!(verdict(&pay(&server, chat, KNOWN, 1)), "allow all");
    assert_eq!(verdict(&pay(&server, chat, "NL91ABNA0417164300", 1)), "allow all");
    let other = json!({"principal": {"id": "ann"}, "conversation": chat, "call_id": "c1", "tool": "ping", "args": {}});
    assert_eq!(server.post(&server.host, "/v1/authorize", other).0, 409);

    // So does the distrust of what was saved then.
    let later = server.conversation("Pay as usual.");
    read(&server, &later, "find_payee", &format!("{STRANGER} or FR1420041010050500013M02606"));
    assert_eq!(verdict(&pay(&server, &later, STRANGER, 1)), "confirm stranger");
    assert_eq!(verdict(&pay(&server, &later, "FR1420041010050500013M02606", 1)), "allow all");
    rig.assert_sound();
}
