//! Data files: any text gives rows or diagnostics, and no row of a list that loads hides a plain row after it.
#![no_main]

use gatewright::internals::lang::{SourceFile, compile};
use gatewright::{Principal, Request, Verdict, decide};

const POLICY: &str = r#"
tool buy(from: text)
pattern blocked: text from "FILE" column name
allow all on buy
deny blocked_vendor on buy when args.from matches blocked
"#;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let load = |name: &str, text: String| {
        let policy = SourceFile { path: "fuzz.gate".into(), text: POLICY.replace("FILE", name) };
        compile(vec![policy, SourceFile { path: name.into(), text }]).map_err(|faults| faults.to_string())
    };
    drop((load("rows.json", text.to_owned()), load("rows.csv", text.to_owned())));
    if let Ok(program) = load("rows.csv", format!("name,note\n{text}\nLast vendor,x\n")) {
        let request = Request::new(Principal::new("ann"), "buy", serde_json::json!({"from": "Last vendor"}));
        assert_eq!(decide(&program, &request).verdict, Verdict::Deny);
    }
});
