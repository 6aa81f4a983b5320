//! The signing key, which no copy of the store gives away.

use gatewright::internals::permit::SigningKey;
use serde_json::{Value, json};

use crate::common::Server;
use crate::released::load_0_2_0;
use crate::rig::{Rig, call, redeem};

on_both!(
    nothing_in_the_store_signs_not_even_a_key_from_0_2_0,
    a_key_that_is_written_into_the_store_is_never_published,
    without_the_key_file_orders_work_and_serving_does_not,
    a_named_key_file_takes_over_an_older_store_only_on_an_order,
);

fn published(server: &Server) -> Value {
    server.get("", "/.well-known/jwks.json").1["keys"].clone()
}

fn nothing_in_the_store_signs_not_even_a_key_from_0_2_0(rig: Rig) {
    load_0_2_0(&rig);
    let usable = || {
        let seeds = rig.db().all("SELECT seed FROM keys", &[], |row| Ok(hex::decode(row.text(0)?).unwrap())).unwrap();
        let public = rig.ok(&["key", "list"]);
        seeds
            .into_iter()
            .filter(|seed| public.contains(SigningKey::from_seed(seed[..].try_into().unwrap()).kid()))
            .count()
    };
    assert_eq!(usable(), 2);
    let server = rig.serve();
    rig.ok(&["key", "rotate"]);
    assert_eq!((usable(), published(&server).as_array().unwrap().len()), (0, 3));
    assert!(!rig.dump().contains(std::fs::read_to_string(rig.path("state/signing.key")).unwrap().trim()));
}

fn a_key_that_is_written_into_the_store_is_never_published(rig: Rig) {
    let (server, own) = (rig.serve(), SigningKey::generate().unwrap());
    let (seed, public) = (hex::encode(own.seed()), json!(own.jwk()));
    for public in ["NULL".into(), format!("'{public}'")] {
        let insert = format!("INSERT INTO keys (number, seed, public) VALUES (9, '{seed}', {public})");
        rig.db()
            .script(&format!("DELETE FROM keys WHERE number = 9; {insert}; UPDATE head SET epoch = epoch + 1"))
            .unwrap();
        assert_eq!(server.get("", "/.well-known/jwks.json").0, 503);
        assert_eq!(server.post(&server.host, "/v1/authorize", call("ping", json!({}))).0, 503);
        assert_eq!(rig.run(&["serve", rig.path("policy.gate").to_str().unwrap()]).status, 2);
    }
}

fn without_the_key_file_orders_work_and_serving_does_not(rig: Rig) {
    let permit = rig.serve().ok("/v1/authorize", call("ping", json!({})));
    let lost = rig.path("lost.key").display().to_string();
    let without = |args: &[&str]| rig.run(&[args, &["--key-file", &lost]].concat());
    for args in
        [&["incident", "freeze", "tool", "tip"][..], &["audit", "verify"], &["key", "list"], &["approvers", "list"]]
    {
        assert_eq!(without(args).status, 0, "{args:?}");
    }
    for args in
        [&["serve", rig.path("policy.gate").to_str().unwrap()][..], &["audit", "checkpoint"], &["key", "rotate"]]
    {
        let ran = without(args);
        assert!(ran.status == 2 && ran.err.contains("lost.key is missing"), "{ran:?}");
    }

    assert_eq!(without(&["key", "rotate", "--retire"]).status, 0);
    let server = rig.serve_with(&["--key-file", &lost]);
    assert_eq!(
        [&permit, &server.ok("/v1/authorize", call("ping", json!({})))].map(|it| redeem(&server, it)),
        [403, 200]
    );
    assert!(rig.run(&["audit", "checkpoint"]).err.contains("is not the key file of this store"));
    rig.assert_sound();
}

fn a_named_key_file_takes_over_an_older_store_only_on_an_order(rig: Rig) {
    let held = load_0_2_0(&rig);
    let file = rig.write("company.key", "\u{feff}3f1c9a7e5b2d4068a1c3e5f7092b4d6f\r\n");
    let refused = rig.run(&["serve", rig.path("policy.gate").to_str().unwrap(), "--key-file", &file]);
    assert!(refused.status == 2 && refused.err.contains("key rotate"), "{refused:?}");
    rig.ok(&["key", "rotate", "--key-file", &file]);
    let server = rig.serve_with(&["--key-file", &rig.write("copy.key", "3f1c9a7e5b2d4068a1c3e5f7092b4d6f")]);
    assert_eq!(redeem(&server, &json!({"token": held["permits"]["unused"]})), 200);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn servers_of_one_user_share_the_key_file_whatever_their_state_folders() {
    let rig = Rig::postgres();
    let first = rig.serve();
    std::fs::rename(rig.path("state"), rig.path("first")).unwrap();
    assert_eq!(published(&rig.serve()), published(&first));
}
