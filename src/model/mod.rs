//! The plain types that every other module shares.

mod accessor;
mod account;
mod call;
mod call_reader;
pub(crate) mod command;
mod email;
mod event;
mod host;
mod json;
mod links;
mod number;
pub(crate) mod path;
pub(crate) mod pattern;
mod storable;
mod strict;
mod text;
mod trust;
mod truth;
mod types;
mod url;
mod value;

pub use accessor::Accessor;
pub use account::Account;
pub use call::{Context, MAX_MESSAGE_BYTES, MAX_NAME_BYTES, Principal, Request, is_name};
pub use command::Command;
pub use email::Email;
pub use event::{Citation, Claim, DESCRIPTIONS, Event, EventId, Finding, Opening};
pub use host::Host;
pub(crate) use json::write_string;
pub use json::{Json, MAX_DEPTH, from_json};
pub(crate) use links::FILE_ENDINGS;
pub use links::links;
pub use path::Path;
pub use pattern::{Pattern, PatternKind};
pub use rust_decimal::Decimal;
pub(crate) use storable::read_storable;
pub use text::visible;
pub(crate) use text::{fold, is_hidden};
pub use trust::{Labels, Trust, Verdict};
pub use truth::{Quantity, Truth};
pub use types::{Field, Record, Type, TypeError};
pub use url::Url;
pub use value::Value;

/// Why a spelling is refused. It is static, so that it can never repeat the value.
type Cause = &'static str;
