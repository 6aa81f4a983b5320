//! Patterns over hosts. They are never unknown, and no name is looked up.
//!
//! An address with leading zeros has two readings: `All` needs both to match, and `Any` one. `Any` also tries the
//! address that a host is known to lead to, such as 127.0.0.1 for `localhost`.

use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Net};
use smol_str::SmolStr;

use super::glob::{Glob, Step, match_steps};
use super::{Faults, Index, parse_all};
use crate::model::Quantity;
use crate::value::Host;

/// One item of a `host` pattern, or the host of an `email` or `url` item.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum HostItem {
    /// `*`.
    Any,
    /// One name or address, in its canonical spelling.
    Exact(SmolStr),
    /// `*.corp.example`, held as `.corp.example`: the names at any depth below it.
    Below(SmolStr),
    /// `api-*.corp.example`, label by label. A leading `*.` matches one or more labels.
    Labels(Vec<Step>),
    /// `10.0.0.0/8`.
    Range(IpNet),
}

impl HostItem {
    pub(super) fn parse(source: &str) -> Result<HostItem, String> {
        let source = source.trim();
        if matches!(source, "*" | "**") {
            return Ok(HostItem::Any);
        }
        if source.contains('/') {
            return parse_range(source).map(HostItem::Range);
        }
        if crate::value::host::split_port(source).1.is_some() {
            return Err("a host has no port; to match ports, use a `url` pattern".to_owned());
        }
        let below = source.strip_prefix("*.").or_else(|| source.strip_prefix("**."));
        let name = below.unwrap_or(source);
        if name.starts_with('.') {
            return Err(format!("for the names below a domain, write `*{name}`"));
        }
        if name.contains('*') && name.chars().all(|c| c.is_ascii_digit() || ".*".contains(c)) {
            return Err("write a range of addresses as CIDR, such as `10.0.0.0/8`".to_owned());
        }
        let host = Host::parse_bare(&name.replace('*', "x"))?;
        if host.other_reading().is_some() {
            return Err("write the address without leading zeros".to_owned());
        }
        match (below, name.contains('*')) {
            (None, false) => Ok(HostItem::Exact(host.as_str().into())),
            _ if host.address().is_some() => Err("write a range of addresses as CIDR, such as `10.0.0.0/8`".to_owned()),
            (Some(_), false) => Ok(HostItem::Below(format!(".{host}").into())),
            _ if !name.is_ascii() => Err("write a name with `*` inside it in its xn-- form".to_owned()),
            _ => {
                let lead = below.map(|_| [Step::One(Glob::new("*")), Step::Run]).into_iter().flatten();
                let labels = name.trim_end_matches('.').split('.').map(|label| Step::One(Glob::new(label).folded()));
                Ok(HostItem::Labels(lead.chain(labels).collect()))
            }
        }
    }

    /// Whether it matches the domain name `name`.
    pub(super) fn matches_name(&self, name: &str) -> bool {
        match self {
            HostItem::Any => true,
            HostItem::Exact(exact) => exact == name,
            HostItem::Below(suffix) => name.ends_with(suffix.as_str()),
            HostItem::Labels(steps) => {
                match_steps(steps, &name.split('.').collect::<Vec<_>>(), |glob, label| glob.matches(label))
            }
            HostItem::Range(_) => false,
        }
    }

    /// Whether it matches `host` in its standard reading.
    pub(crate) fn matches(&self, host: &Host) -> bool {
        match self {
            HostItem::Range(range) => host.address().is_some_and(|address| range.contains(&address)),
            HostItem::Labels(_) if host.address().is_some() => false,
            _ => self.matches_name(host.as_str()),
        }
    }

    /// Its key in the index, if it has one: a text that [`keys`] yields for every name that the item matches.
    pub(super) fn key(&self) -> Option<SmolStr> {
        match self {
            HostItem::Exact(key) | HostItem::Below(key) => Some(key.clone()),
            HostItem::Range(IpNet::V4(range)) if range.prefix_len() >= 8 => {
                let whole = usize::from(range.prefix_len() / 8).min(3);
                Some(range.addr().octets().iter().take(whole).map(|octet| format!("{octet}.")).collect())
            }
            _ => None,
        }
    }
}

fn parse_range(source: &str) -> Result<IpNet, String> {
    let range: IpNet = source.replace(['[', ']'], "").parse().map_err(
        |_| "expected a name, an address or a range such as `10.0.0.0/8`; for a scheme or a path, use a `url` pattern",
    )?;
    // Hosts hold an IPv4-mapped address as IPv4, so a range of them must too.
    let mapped = match (range.addr().to_canonical(), range.prefix_len().checked_sub(96)) {
        (IpAddr::V4(address), Some(length)) => Ipv4Net::new(address, length).ok(),
        _ => None,
    };
    Ok(mapped.map_or(range, IpNet::V4).trunc())
}

/// The index keys to try: `name`, then each suffix from a dot on; for an IPv4 address, each prefix up to a dot.
pub(super) fn keys(name: &str) -> impl Iterator<Item = &str> {
    let is_address = name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let dots = name.bytes().enumerate().filter(|(_, byte)| *byte == b'.');
    std::iter::once(name)
        .chain(dots.filter_map(move |(at, _)| if is_address { name.get(..=at) } else { name.get(at..) }))
}

/// The other hosts that `host` may mean: its decimal reading and, under `Any`, the address that it leads to.
pub(super) fn other_readings(host: &Host, quantity: Quantity) -> impl Iterator<Item = Host> {
    let leads_to = if quantity == Quantity::Any { host.leads_to() } else { None };
    host.other_reading().into_iter().chain(leads_to.map(Host::from))
}

/// The items of a `host` pattern.
#[derive(Clone, Debug)]
pub(crate) struct Hosts {
    pub(crate) index: Index<HostItem>,
    /// Whether every item is one domain name, which one look-up settles.
    only_names: bool,
}

impl Hosts {
    pub(super) fn compile(items: &[SmolStr]) -> Result<Hosts, Faults> {
        let items = parse_all(items, HostItem::parse)?;
        let only_names =
            items.iter().all(|item| matches!(item, HostItem::Exact(name) if name.parse::<IpAddr>().is_err()));
        Ok(Hosts { index: Index::new(items, HostItem::key), only_names })
    }

    #[inline]
    pub(super) fn matches(&self, host: &Host, quantity: Quantity) -> bool {
        if self.only_names {
            self.index.under(host.as_str()).next().is_some()
        } else {
            self.matches_readings(host, quantity)
        }
    }

    fn matches_readings(&self, host: &Host, quantity: Quantity) -> bool {
        let candidates =
            |host| keys(Host::as_str(host)).flat_map(|key| self.index.under(key)).chain(self.index.unfiled());
        let mut others = other_readings(host, quantity);
        match quantity {
            Quantity::All => {
                let other = others.next();
                candidates(host)
                    .any(|item| item.matches(host) && other.as_ref().is_none_or(|other| item.matches(other)))
            }
            Quantity::Any => {
                candidates(host).any(|item| item.matches(host))
                    || others.any(|other| self.matches_readings(&other, Quantity::All))
            }
        }
    }
}
