//! What a shell command or a file tool touches, as far as its text and the disk can tell. It changes nothing.

mod command;
mod files;
mod paths;
mod places;

pub use command::analyze;
pub use files::{Access, Files};
pub use paths::{alternatives, resolve, tidy};
pub use places::Places;

use crate::model::Json;

/// A JSON object with these fields.
pub fn object<'k>(fields: impl IntoIterator<Item = (&'k str, Json)>) -> Json {
    Json::Object(fields.into_iter().map(|(name, value)| (name.into(), value)).collect())
}
