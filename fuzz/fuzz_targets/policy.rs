//! The policy parser and checker: any text gives a program, or diagnostics that can be shown.
#![no_main]

use gatewright::lang::Program;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Err(diagnostics) = text.parse::<Program>() {
        assert!(!diagnostics.to_string().is_empty());
    }
});
