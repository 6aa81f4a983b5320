//! A tool's result, as JSON, YAML, a Python repr or prose: reading it never panics, and if the tool is untrusted,
//! nothing in it earns a value any trust.

#![no_main]

use std::sync::{Arc, LazyLock};

use gatewright::{Event, Principal, Program, Request, Session, Verdict};

const POLICY: &str = r#"
    label secret
    tool web() { returns untrusted with secret returns untrusted at "$..body[*].text" }
    tool act(a: text?, b: account?, c: url?, d: email?, e: path?, f: decimal?) { control a, b, c, d, e, f }
    allow declared on *
    confirm stranger on act when any c in controls: trust(c) < trusted
    deny leak on act when secret in carried
"#;

static PROGRAM: LazyLock<Arc<Program>> = LazyLock::new(|| Arc::new(POLICY.parse().unwrap()));

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (value, content) = text.split_once('\n').unwrap_or((text, text));
    let mut session = Session::new(PROGRAM.clone(), Principal::new("ann"));
    session.report(Event::result("web", gatewright::internals::model::Json::Null, content)).unwrap();
    for name in ["a", "b", "c", "d", "e", "f"].into_iter().filter(|_| !value.is_empty()) {
        let args = gatewright::internals::model::Json::Object([(name.into(), value.into())].into());
        assert_ne!(session.authorize(&Request::new(Principal::new("ann"), "act", args)).verdict, Verdict::Allow);
    }
});
