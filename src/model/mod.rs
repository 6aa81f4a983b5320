//! The plain types that every other module shares: requests, events, trust, verdicts and JSON.

mod call;
mod call_reader;
mod event;
mod event_reader;
mod json;
pub mod segment;
pub mod spans;
mod storable;
mod strict;
pub(crate) mod text;
mod trust;
mod truth;

pub use call::{Context, MAX_MESSAGE_BYTES, MAX_NAME_BYTES, Principal, Request, is_name};
pub use event::{Citation, Claim, DESCRIPTIONS, Event, EventId, Finding, Opening, Overruling, RESERVED};
pub(crate) use json::write_string;
pub use json::{Json, MAX_DEPTH, from_json, mend_json};
pub(crate) use storable::read_storable;
pub use text::visible;
pub(crate) use text::{fold, is_hidden};
pub use trust::{Labels, Trust, Verdict};
pub use truth::{Quantity, Truth};
