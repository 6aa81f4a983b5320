//! The transcript reader: no input panics, and every call gets an id.
#![no_main]

use gatewright::internals::scenario::{Transcript, Turn};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for turn in Transcript::parse(bytes).into_iter().flat_map(|transcript| transcript.turns) {
        if let Turn::Call(request) = turn {
            assert!(request.call_id.is_some());
        }
    }
});
