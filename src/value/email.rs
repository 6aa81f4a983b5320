//! Mail addresses, alone or in a header's list.

use std::fmt;

use email_address::EmailAddress;
use mailparse::{MailAddr, SingleInfo};
use smol_str::{SmolStr, SmolStrBuilder};

use super::{Cause, Host};
use crate::model::text::{is_hidden, strip_prefix_ignoring_case, upper_case};

const NOT_AN_ADDRESS: Cause = "expected a mail address, or several separated by commas";

/// One address in lower case, without its display name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Email {
    address: SmolStr,
    at: u8,
}

impl Email {
    /// The whole address.
    pub fn as_str(&self) -> &str {
        &self.address
    }

    /// What stands before the `@`.
    pub fn local(&self) -> &str {
        self.address.get(..self.at.into()).unwrap_or_default()
    }

    /// What stands after the `@`.
    pub fn domain(&self) -> &str {
        self.address.get(usize::from(self.at) + 1..).unwrap_or_default()
    }

    /// The domain, as a host.
    pub fn host(&self) -> Host {
        Host::named(self.domain().into())
    }

    pub(super) fn parse(text: &str) -> Result<Email, Cause> {
        let (mut last, mut count) = (None, 0);
        Email::parse_each(text, |email| (last, count) = (Some(email), count + 1))?;
        last.filter(|_| count == 1).ok_or("expected exactly one mail address")
    }

    /// Reads a list as a `To` header spells it, and calls `found` with each address.
    pub(super) fn parse_each(text: &str, mut found: impl FnMut(Email)) -> Result<(), Cause> {
        let text = text.trim();
        let bare = strip_prefix_ignoring_case(text, "mailto:").unwrap_or(text);
        if bare.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"@.-_+".contains(&byte)) && !text.is_empty() {
            return Email::parse_bare(bare).map(found);
        }
        if text.contains(char::is_control) {
            return Err("a line break or control character in an address can add recipients");
        }
        let mut signs = 0;
        for entry in mailparse::addrparse(text).map_err(|_| NOT_AN_ADDRESS)?.iter() {
            let mailboxes = match entry {
                MailAddr::Single(single) => std::slice::from_ref(single),
                MailAddr::Group(group) => &group.addrs,
            };
            for SingleInfo { display_name, addr } in mailboxes {
                let repeats = |name: &str| name.trim_matches('\'').eq_ignore_ascii_case(addr.trim());
                signs += 1 + usize::from(display_name.as_deref().is_some_and(repeats));
                found(Email::parse_bare(addr.trim())?);
            }
        }
        // Refuse any extra `@`: a simpler parser would take an address in a display name or comment for a recipient.
        if text.matches('@').count() != signs {
            return Err("another address stands in a display name or a comment");
        }
        Ok(())
    }

    fn parse_bare(text: &str) -> Result<Email, Cause> {
        let (local, domain) = text.split_once('@').ok_or(NOT_AN_ADDRESS)?;
        // `%` and `!` route mail onward, quotes can hold a second `@`, and `=?` is decoded by some libraries.
        let reroutes = |c: char| matches!(c, '%' | '!' | '"' | '?') || c.is_whitespace() || is_hidden(c);
        if local.contains(reroutes) || !EmailAddress::is_valid_local_part(local) {
            return Err(NOT_AN_ADDRESS);
        }
        let host = Host::parse_bare(domain).ok().filter(|host| host.address().is_none()).ok_or(NOT_AN_ADDRESS)?;
        let mut address = SmolStrBuilder::new();
        local.chars().for_each(|c| address.push(lower_case(c)));
        let at = u8::try_from(address.len()).map_err(|_| NOT_AN_ADDRESS)?;
        address.push('@');
        address.push_str(host.as_str());
        Ok(Email { address: address.finish(), at })
    }
}

/// `c` in lower case, unless that would merge it with another letter.
pub(super) fn lower_case(c: char) -> char {
    if c.is_ascii() {
        return c.to_ascii_lowercase();
    }
    c.to_lowercase().next().filter(|lower| upper_case(*lower) == c).unwrap_or(c)
}

impl fmt::Display for Email {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.address)
    }
}
