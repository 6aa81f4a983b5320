//! Domain names and IP addresses.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use smol_str::{SmolStr, ToSmolStr};

use super::Cause;
use crate::model::Truth;
use crate::model::text::is_digits;

const NOT_A_HOST: Cause = "expected a domain name or an IP address";
const MAX_NAME: usize = 253;

/// A domain name in lower-case ASCII, or an IP address in its canonical form. A port is no part of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Host {
    name: SmolStr,
    form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Form {
    Name,
    Address,
    /// Written with leading zeros, which the standard reads as octal and some software as this other address.
    Padded(Ipv4Addr),
}

impl Host {
    /// What a `file:` URL has for a host.
    pub(super) const NONE: Host = Host { name: SmolStr::new_static(""), form: Form::Name };

    /// The name, or the address without brackets.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.name
    }

    /// The registrable domain by the public suffix list. An address, a bare name or a public suffix is its own site.
    pub fn site(&self) -> Host {
        match psl::domain_str(&self.name) {
            Some(domain) if self.form == Form::Name => Host::named(domain.into()),
            _ => self.clone(),
        }
    }

    /// The address, if it is one. An IPv4-mapped IPv6 address is its IPv4 address.
    pub fn address(&self) -> Option<IpAddr> {
        if self.form == Form::Name { None } else { self.name.parse().ok() }
    }

    /// Reads `name`, `name:port`, an address, or `[address]:port`.
    #[inline]
    pub(super) fn parse(text: &SmolStr) -> Result<Host, Cause> {
        if is_plain_name(text) {
            return Ok(Host::named(text.clone()));
        }
        Host::parse_bare(split_port(text.trim()).0)
    }

    /// Reads a host that has no port and no space around it.
    pub(super) fn parse_bare(text: &str) -> Result<Host, Cause> {
        if is_plain_name(text) {
            return Ok(Host::named(text.into()));
        }
        if let Ok(address) = text.parse::<Ipv6Addr>() {
            return Ok(IpAddr::V6(address).into());
        }
        // IDNA 2003, which Python still uses, maps these to other letters than IDNA 2008 does.
        if text.contains(['%', 'ß', 'ẞ', 'ς', '\u{200c}', '\u{200d}']) {
            return Err("clients read this host differently; write it in plain ASCII or its xn-- form");
        }
        if text.len() > 4 * MAX_NAME {
            return Err(NOT_A_HOST);
        }
        match url::Host::parse(text).map_err(|_| NOT_A_HOST)? {
            url::Host::Domain(name) => {
                let name = name.strip_suffix('.').unwrap_or(&name);
                if is_name(name) { Ok(Host::named(name.into())) } else { Err(NOT_A_HOST) }
            }
            url::Host::Ipv4(address) => {
                let form = read_as_decimal(text).filter(|other| *other != address).map_or(Form::Address, Form::Padded);
                Ok(Host { name: address.to_smolstr(), form })
            }
            url::Host::Ipv6(address) => Ok(IpAddr::V6(address).into()),
        }
    }

    /// A name that is already checked and canonical.
    #[inline]
    pub(super) fn named(name: SmolStr) -> Host {
        Host { name, form: Form::Name }
    }

    /// The other address that some software reads this spelling as.
    #[inline]
    pub(super) fn other_reading(&self) -> Option<Host> {
        if let Form::Padded(other) = self.form { Some(IpAddr::V4(other).into()) } else { None }
    }

    /// An address that this host leads to with no look-up: loopback, or the IPv4 address inside an IPv6 one.
    pub(super) fn leads_to(&self) -> Option<IpAddr> {
        let Some(address) = self.address() else {
            return (self.name == "localhost" || self.name.ends_with(".localhost"))
                .then_some(Ipv4Addr::LOCALHOST.into());
        };
        let joined = |high: u16, low: u16| Some(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into());
        match address {
            _ if address.is_unspecified() || address == Ipv6Addr::LOCALHOST => Some(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V4(_) => None,
            IpAddr::V6(address) => match address.segments() {
                // IPv4-compatible, NAT64 and 6to4.
                [0, 0, 0, 0, 0, 0, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                    joined(high, low)
                }
                _ => None,
            },
        }
    }

    pub(super) fn equals(&self, other: &Host) -> Truth {
        let misread = |a: &Host, b: &Host| a.other_reading().is_some_and(|a| a.name == b.name);
        if self == other {
            Truth::True
        } else {
            Truth::maybe(self.name == other.name || misread(self, other) || misread(other, self))
        }
    }

    /// The host as a URL spells it.
    pub(super) fn bracketed(&self) -> SmolStr {
        if self.name.contains(':') { smol_str::format_smolstr!("[{}]", self.name) } else { self.name.clone() }
    }
}

/// Takes a numeric port off the end, unless the colon belongs to an IPv6 address without brackets.
pub(super) fn split_port(text: &str) -> (&str, Option<u16>) {
    match text.rsplit_once(':') {
        Some((host, port)) if is_digits(port) && (host.ends_with(']') || !host.contains(':')) => {
            port.parse().map_or((text, None), |port| (host, Some(port)))
        }
        _ => (text, None),
    }
}

/// Whether `text` is a name that the URL standard leaves as it is, so that its parser need not run.
#[inline]
pub(super) fn is_plain_name(text: &str) -> bool {
    let (mut plain, mut previous, mut first_of_label) = (true, b'.', b'.');
    // Branch-free on purpose: the CPU cannot predict where the dots are.
    for byte in text.bytes() {
        first_of_label = if previous == b'.' { byte } else { first_of_label };
        // Two hyphens may begin Punycode, and two dots are an empty label.
        let separates = ((byte == b'.') | (byte == b'-')) & (byte != previous);
        plain &= byte.is_ascii_lowercase() | byte.is_ascii_digit() | separates;
        previous = byte;
    }
    // A last label that begins with a digit may make the whole an IPv4 address.
    plain && previous != b'.' && first_of_label.is_ascii_lowercase() && text.len() <= MAX_NAME
}

/// Stricter than the URL standard, which allows `*`, `,`, `;`, quotes and more that other parsers split on.
fn is_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
    };
    name.len() <= MAX_NAME && name.split('.').all(is_label)
}

fn read_as_decimal(text: &str) -> Option<Ipv4Addr> {
    let octets: Vec<u8> = text.trim_end_matches('.').split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    <[u8; 4]>::try_from(octets).ok().map(Ipv4Addr::from)
}

impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Host {
        Host { name: address.to_canonical().to_smolstr(), form: Form::Address }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name)
    }
}
