//! Spends that are given back, and spends under a wrong clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use futures_executor::block_on;
use gatewright::internals::store::Location;
use gatewright::{Caller, Gate, Principal, Program, Request, Settings, Verdict};
use serde_json::{Value, json};

use crate::common::Server;
use crate::rig::{KNOWN, POLICY, Rig, call, eventually, pay, redeem, verdict};

on_both!(
    a_call_that_did_not_run_gives_its_spend_back_once,
    a_permit_that_expires_unredeemed_is_released,
    a_spend_under_a_wrong_clock_counts_for_one_window,
);

fn release(server: &Server, answer: &Value) -> u16 {
    server.post(&server.host, "/v1/permits/release", json!({"token": answer["token"]})).0
}

fn a_call_that_did_not_run_gives_its_spend_back_once(rig: Rig) {
    let server = rig.serve();
    let chat = server.conversation(&format!("Pay {KNOWN}."));
    let (unrun, ran) = (pay(&server, &chat, KNOWN, 600), pay(&server, &chat, KNOWN, 300));
    assert_eq!(verdict(&pay(&server, &chat, KNOWN, 700)), "deny cap");
    assert_eq!([redeem(&server, &ran), release(&server, &ran)], [200, 409]);
    assert_eq!([release(&server, &unrun), release(&server, &unrun), redeem(&server, &unrun)], [200, 409, 409]);
    assert_eq!(
        [701, 700, 1].map(|amount| verdict(&pay(&server, &chat, KNOWN, amount))),
        ["deny cap", "allow all", "deny cap"]
    );

    // Its `call_id` no longer stands for a permit, in a conversation or outside one.
    for conversation in [json!(chat), Value::Null] {
        let mut tip = call("tip", json!({"amount": 1}));
        (tip["call_id"], tip["conversation"]) = (json!("c1"), conversation);
        let first = server.ok("/v1/authorize", &tip);
        assert_eq!(release(&server, &first), 200);
        assert_eq!(redeem(&server, &server.ok("/v1/authorize", &tip)), 200);
    }
    rig.assert_sound();
}

fn a_permit_that_expires_unredeemed_is_released(rig: Rig) {
    let server = rig.serve_with(&["--release-unredeemed", "--permit-lifetime", "4s"]);
    let chat = server.conversation(&format!("Pay {KNOWN}."));
    assert_eq!(redeem(&server, &pay(&server, &chat, KNOWN, 400)), 200);
    assert_eq!(pay(&server, &chat, KNOWN, 600)["verdict"], "allow");
    eventually("the release", || rig.entries().iter().any(|entry| entry["kind"] == "release"));
    assert_eq!([601, 600].map(|amount| verdict(&pay(&server, &chat, KNOWN, amount))), ["deny cap", "allow all"]);
}

fn a_spend_under_a_wrong_clock_counts_for_one_window(rig: Rig) {
    const DAY: i64 = 86_400_000;
    let now = Arc::new(AtomicI64::new(0));
    let clock = now.clone();
    let shared = rig.database.as_ref().map(|url| Location::Postgres(Box::new(url.parse().unwrap())));
    let usual = Settings::in_folder(rig.path("state"));
    let (location, clock) = (shared.unwrap_or(usual.location.clone()), Arc::new(move || clock.load(Ordering::Relaxed)));
    let gate = block_on(Gate::open(POLICY.parse::<Program>().unwrap(), Settings { location, clock, ..usual })).unwrap();
    let tip = |day: i64, amount: u32| {
        now.store((1000 + day) * DAY, Ordering::Relaxed);
        let request = Request::new(Principal::new("ann"), "tip", json!({"amount": amount}));
        block_on(gate.authorize(Caller::Local, request)).unwrap().verdict == Verdict::Allow
    };
    assert!(tip(365, 900_000));
    assert_eq!([tip(0, 200_000), tip(0, 100_000), tip(0, 1)], [false, true, false]);
    assert_eq!([tip(2, 1_000_000), tip(2, 1), tip(4, 1_000_000)], [true, false, true]);
    // A clock that falls behind frees nothing.
    assert!(!tip(-365, 1));
    assert!(!tip(4, 1));
}
