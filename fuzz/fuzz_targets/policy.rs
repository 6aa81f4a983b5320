//! The policy parser, checker and formatter: any text gives a program or diagnostics, and formatting changes neither.
#![no_main]

use gatewright::internals::lang::{Program, SourceFile, format};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let compiles =
        |text: &str| text.parse::<Program>().inspect_err(|faults| assert!(!faults.to_string().is_empty())).is_ok();
    let formatted = |text: &str| format(&SourceFile { path: "fuzz.gate".into(), text: text.to_owned() }).ok();
    let compiled = compiles(text);
    if let Some(once) = formatted(text) {
        assert_eq!(formatted(&once).as_ref(), Some(&once));
        assert_eq!(compiles(&once), compiled);
    }
});
