//! What a shell command or a file tool touches, as far as its text, the disk and git can tell. It changes nothing.

mod command;
mod files;
mod losses;
mod names;
mod paths;
mod places;
mod tasks;

pub use command::{Analyzed, Secrets, analyze, analyze_patch};
pub use files::{Access, Files};
pub(crate) use names::{effect_of_verb, is_destructive_query, is_secret_name};
pub use paths::{alternatives, read_text, resolve, tidy};
pub use places::Places;

use crate::model::Json;

/// A JSON object with these fields.
pub fn object<'k>(fields: impl IntoIterator<Item = (&'k str, Json)>) -> Json {
    Json::Object(fields.into_iter().map(|(name, value)| (name.into(), value)).collect())
}
