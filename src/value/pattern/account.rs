//! Patterns over accounts. They are never unknown.
//!
//! `Any` also tries the account folded and without punctuation, as a bank would read `DE89-3704…`.

use smol_str::SmolStr;

use super::glob::Glob;
use super::{Faults, Index, parse_all};
use crate::model::Quantity;
use crate::model::text::fold;
use crate::value::Account;

/// One item of an `account` pattern.
#[derive(Clone, Debug)]
pub(crate) struct AccountItem {
    /// Over the canonical spelling.
    pub(crate) glob: Glob,
    bare: Glob,
}

pub(super) fn compile(items: &[SmolStr]) -> Result<Index<AccountItem>, Faults> {
    let parse = |source: &str| {
        let glob = Glob::new(Account::parse(source)?.as_str());
        let bare_glob = glob.map(bare);
        // `*-*` without its punctuation would match everything.
        Ok(AccountItem { bare: if bare_glob.matches_everything() { glob.clone() } else { bare_glob }, glob })
    };
    Ok(Index::new(parse_all(items, parse)?, |item| item.bare.literal().cloned()))
}

pub(super) fn matches(items: &Index<AccountItem>, account: &Account, quantity: Quantity) -> bool {
    let bare = bare(account.as_str());
    let mut candidates = items.under(&bare).chain(items.unfiled());
    candidates
        .any(|item| item.glob.matches(account.as_str()) || (quantity == Quantity::Any && item.bare.matches(&bare)))
}

fn bare(text: &str) -> SmolStr {
    fold(text).chars().filter(|c| c.is_alphanumeric()).collect()
}
