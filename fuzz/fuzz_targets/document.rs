//! Splitting and screening any text, and any email, ends without a panic.

#![no_main]

use gatewright::internals::verify::{Classifier, mail_text, screen};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for text in [str::from_utf8(bytes).ok(), mail_text(bytes).ok().as_deref()].into_iter().flatten() {
        screen(text, &Classifier::default());
    }
});
