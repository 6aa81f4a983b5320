//! JSON that a door wraps before the gate stores it.

use super::{Json, MAX_DEPTH, from_json};

/// The most levels that a door puts around what it was sent.
const WRAPPING: usize = 4;

/// `text` as JSON, if the gate can read it back from the store once it is wrapped.
pub(crate) fn read_storable(text: &str) -> Option<Json> {
    from_json(text.as_bytes()).ok().filter(|json| depth(json) + WRAPPING <= MAX_DEPTH)
}

fn depth(json: &Json) -> usize {
    match json {
        Json::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Json::Object(members) => 1 + members.iter().map(|(_, value)| depth(value)).max().unwrap_or(0),
        _ => 0,
    }
}
