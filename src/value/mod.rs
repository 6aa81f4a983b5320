//! The types that arguments have, and the patterns over them.
//!
//! A type has a file that reads it, a row in `scalar_types!` and a variant of [`Value`]. The matches over all types in
//! this module have no wildcard arm, so the compiler lists what a new one still has to say.

mod accessor;
mod account;
mod command;
mod email;
mod exact;
mod host;
mod links;
mod number;
pub(crate) mod path;
pub(crate) mod pattern;
mod phone;
mod sql;
mod time;
mod typed;
mod types;
mod url;

pub use accessor::Accessor;
pub use account::Account;
pub use command::Command;
pub use email::Email;
pub use exact::{Exact, exact, nearest};
pub use host::Host;
pub(crate) use links::FILE_ENDINGS;
pub use links::links;
pub use path::Path;
pub use pattern::{Pattern, PatternKind};
pub use phone::Phone;
pub use rust_decimal::Decimal;
pub use sql::Sql;
pub use time::{Calendar, SECONDS_PER_DAY, Zone};
pub use typed::Value;
pub use types::{Field, Record, Type, TypeError};
pub use url::Url;

/// Why a spelling is refused. It is static, so that it can never repeat the value.
type Cause = &'static str;
