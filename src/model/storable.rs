//! JSON that a door wraps before the gate stores it.

use super::{Json, MAX_DEPTH, from_json, mend_json};

/// The most levels that a door puts around what it was sent.
const WRAPPING: usize = 4;

/// `text` as JSON, if the gate can read it back from the store once it is wrapped.
pub(crate) fn read_storable(text: &str) -> Option<Json> {
    from_json::<Json>(mend_json(text.as_bytes()).as_bytes()).ok().filter(|json| json.nests_within(MAX_DEPTH - WRAPPING))
}
