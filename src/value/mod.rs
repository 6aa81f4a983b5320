//! The types that arguments have, and the patterns over them.

mod accessor;
mod account;
mod command;
mod email;
mod host;
mod links;
mod number;
pub(crate) mod path;
pub(crate) mod pattern;
mod typed;
mod types;
mod url;

pub use accessor::Accessor;
pub use account::Account;
pub use command::Command;
pub use email::Email;
pub use host::Host;
pub(crate) use links::FILE_ENDINGS;
pub use links::links;
pub use path::Path;
pub use pattern::{Pattern, PatternKind};
pub use rust_decimal::Decimal;
pub use typed::Value;
pub use types::{Field, Record, Type, TypeError};
pub use url::Url;

/// Why a spelling is refused. It is static, so that it can never repeat the value.
type Cause = &'static str;
