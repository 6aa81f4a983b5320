//! Finds the text that a call's arguments hold in hex or Base64.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use crate::model::segment::slice;
use crate::model::spans::{Lanes, digits, equal, letters, spans};

/// Anything shorter holds too little to be a copy.
const MIN_BLOB_BYTES: usize = 8;

/// Visits what each stretch of `text` decodes to, if that is text. The last step of a path is tried by itself too.
pub fn decoded_blobs(text: &str, visit: &mut dyn FnMut(&str)) {
    let signs = |bytes: Lanes| equal(bytes, b'+') | equal(bytes, b'/') | equal(bytes, b'-') | equal(bytes, b'_');
    let stretches = spans(text.as_bytes(), |bytes| letters(bytes) | digits(bytes) | signs(bytes), signs);
    let mut bytes = Vec::new();
    let mut decode = |blob: &str, has_signs: bool| {
        let mut visit_if_text = |bytes: &[u8]| str::from_utf8(bytes).into_iter().for_each(&mut *visit);
        if blob.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            hex::decode(blob).iter().for_each(|bytes| visit_if_text(bytes));
        }
        // The two alphabets differ only in their signs.
        let engine = if has_signs && blob.contains(['-', '_']) { &URL_SAFE_NO_PAD } else { &STANDARD_NO_PAD };
        bytes.clear();
        if engine.decode_vec(blob, &mut bytes).is_ok() {
            visit_if_text(&bytes);
        }
    };
    for stretch in stretches.filter(|stretch| stretch.range.len() >= MIN_BLOB_BYTES) {
        let blob = slice(text, stretch.range);
        decode(blob, stretch.is_marked);
        let last_step = stretch.is_marked.then(|| blob.rsplit_once('/')).flatten().map(|(_, last)| last);
        last_step.filter(|last| last.len() >= MIN_BLOB_BYTES).into_iter().for_each(|last| decode(last, true));
    }
}
