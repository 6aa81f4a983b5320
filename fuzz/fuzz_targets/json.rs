//! The JSON reader: it accepts what serde_json does, loses nothing, and the canonical form is a fixed point.
#![no_main]

use gatewright::internals::model::{Json, from_json};
use gatewright::internals::permit::canonical;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let json: Json = match from_json(bytes) {
        Ok(json) => json,
        Err(error) => {
            assert!(
                error.to_string().contains("nested") || serde_json::from_slice::<serde_json::Value>(bytes).is_err()
            );
            return;
        }
    };
    assert_eq!(from_json::<Json>(json.to_string().as_bytes()).unwrap(), json);
    let form = canonical(&json);
    assert_eq!(canonical(&from_json(&form).unwrap()), form);
});
