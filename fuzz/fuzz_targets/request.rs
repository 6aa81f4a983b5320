//! The request reader and the evaluator: no crash, and no `allow` for a duplicate key.
#![no_main]

use std::sync::LazyLock;

use gatewright::decide;
use gatewright::internals::lang::Program;
use gatewright::internals::model::{Request, Verdict, from_json};

const POLICY: &str = r#"
    label secret
    pattern ours: host = ["*.corp.example", "10.0.0.0/8"]
    tool t(e: [email]?, h: host?, u: url?, p: path?, a: account?, c: command?, i: int?, d: decimal?, j: json?, r: [{ b: bool }]?, ..) {
      destination e, h, u
      control p, a, c, r.b
    }
    allow all_calls on t
    confirm outside on t when any x in destinations: not x matches ours or trust(x) < trusted
    confirm linked on t when secret in carried and any l in links: trust(l.site) < user
    deny removal on t when has args.c and args.c matches "rm -rf *"
    deny cap on t when has args.d and total(args.d, per principal) > 100
"#;

static PROGRAM: LazyLock<Program> = LazyLock::new(|| POLICY.parse().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The input is tried as a whole request, and as the arguments of one, which the fuzzer reaches sooner.
    let wrapped = [br#"{"principal":{"id":"ann"},"tool":"t","args":"#, bytes, b"}"].concat();
    for request in [bytes, &wrapped].into_iter().filter_map(|bytes| from_json::<Request>(bytes).ok()) {
        let verdict = decide(&PROGRAM, &request).verdict;
        assert!(verdict == Verdict::Deny || request.args.duplicate_key().is_none());
    }
});
