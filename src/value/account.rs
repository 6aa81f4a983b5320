//! Identifiers whose spaces and case do not count.

use std::fmt;

use smol_str::SmolStr;

use super::Cause;
use crate::model::text::{is_hidden, upper_case};

/// An IBAN, an account number or any other identifier, in upper case and without spaces.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Account(SmolStr);

impl Account {
    /// The identifier.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn parse(text: &str) -> Result<Account, Cause> {
        let text = text.trim();
        if text.is_empty() {
            return Err("an account cannot be empty");
        }
        if text.contains(is_hidden) {
            return Err("an account cannot hold a line break or an invisible character");
        }
        Ok(Account(text.chars().filter(|c| !c.is_whitespace()).map(upper_case).collect()))
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
