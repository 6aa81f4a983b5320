//! Patterns over mail addresses. They are never unknown.
//!
//! `Any` also tries the local part folded, and without its `+tag`.

use smol_str::SmolStr;

use super::glob::Glob;
use super::host::{HostItem, keys};
use super::{Faults, Index, parse_all};
use crate::model::Quantity;
use crate::model::text::fold;
use crate::value::Email;
use crate::value::email::lower_case;

/// One item of an `email` pattern.
#[derive(Clone, Debug)]
pub(crate) struct EmailItem {
    /// What stands before the `@`, in lower case.
    pub(crate) local: Glob,
    folded: Glob,
    /// What stands after it; never a range.
    pub(crate) domain: HostItem,
}

pub(super) fn compile(items: &[SmolStr]) -> Result<Index<EmailItem>, Faults> {
    let key = |item: &EmailItem| match (item.folded.literal(), &item.domain) {
        (Some(local), HostItem::Exact(domain)) => Some(format!("{local}@{domain}").into()),
        (_, domain) => domain.key(),
    };
    Ok(Index::new(parse_all(items, parse)?, key))
}

fn parse(source: &str) -> Result<EmailItem, String> {
    let source = source.trim();
    let (local, domain) = match source.split_once('@') {
        None if source == "*" => ("*", "*"),
        None | Some(("", _)) => {
            return Err(format!("for every address at a domain, write `*@{}`", source.trim_start_matches('@')));
        }
        Some(parts) => parts,
    };
    Email::parse(&source.replace('*', "x"))
        .ok()
        .filter(|_| !source.contains(['<', ' ']))
        .map(drop)
        .or((source == "*").then_some(()))
        .ok_or("expected one address, in which `*` may stand")?;
    let local = Glob::new(&local.chars().map(lower_case).collect::<String>());
    Ok(EmailItem { folded: local.folded(), local, domain: HostItem::parse(domain)? })
}

pub(super) fn matches(items: &Index<EmailItem>, email: &Email, quantity: Quantity) -> bool {
    let (local, domain) = (email.local(), email.domain());
    let folded = fold(local);
    let untagged = folded.split_once('+').map(|(name, _)| name).filter(|_| quantity == Quantity::Any);
    let fits = |item: &EmailItem| {
        item.domain.matches_name(domain)
            && (item.local.matches(local)
                || (quantity == Quantity::Any && item.folded.matches(&folded))
                || untagged.is_some_and(|name| item.folded.matches(name)))
    };
    let filed_as = |name: &str| {
        if name == local {
            items.under(email.as_str()).any(fits)
        } else {
            items.under(&format!("{name}@{domain}")).any(fits)
        }
    };
    keys(domain).any(|key| items.under(key).any(fits))
        || filed_as(&folded)
        || untagged.is_some_and(filed_as)
        || items.unfiled().any(fits)
}
