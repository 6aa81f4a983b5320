//! Patterns over URLs: `[scheme://]host[:port][/path][?query]`.
//!
//! | left out of the item | `All` | `Any` |
//! |---|---|---|
//! | scheme | `http`, `https` or none | any |
//! | port | the default; any for a range | any |
//! | path, query | any | any |
//!
//! A host or a path that software reads in several ways must match in each under `All`, and in one under `Any`. It is
//! unknown if the item names a web scheme and the URL has none; under `Any`, also if only the path's case differs, or
//! if the URL has some other query than the item's.

use smol_str::SmolStr;

use super::glob::{Glob, Step, match_steps};
use super::host::{HostItem, keys, other_readings};
use super::{Faults, Index, parse_all};
use crate::model::text::{fold, is_digits};
use crate::model::{Quantity, Truth};
use crate::value::url::{decode, is_scheme};
use crate::value::{Host, Url};

/// One item of a `url` pattern.
#[derive(Clone, Debug)]
pub(crate) struct UrlItem {
    /// In lower case; `*` for any.
    pub(crate) scheme: Option<SmolStr>,
    /// `Exact("")` for `file:///`.
    pub(crate) host: HostItem,
    pub(crate) port: Port,
    /// Over the decoded, non-empty segments.
    pub(crate) path: Vec<Step>,
    /// Over the decoded query.
    pub(crate) query: Option<Glob>,
}

/// The port of a [`UrlItem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Port {
    Unstated,
    Any,
    Exact(u16),
}

pub(super) fn compile(items: &[SmolStr]) -> Result<Index<UrlItem>, Faults> {
    Ok(Index::new(parse_all(items, parse)?, |item| item.host.key()))
}

fn parse(source: &str) -> Result<UrlItem, String> {
    if source.contains(['#', '\\']) {
        return Err("a `url` pattern has no fragment and no backslash".to_owned());
    }
    let source = source.trim();
    let (source, query) = source.split_once('?').map_or((source, None), |(head, query)| (head, Some(query)));
    let (scheme, rest) = match source.split_once("://") {
        Some((scheme, rest)) if scheme == "*" || is_scheme(scheme) => (Some(SmolStr::from(fold(scheme))), rest),
        Some(_) => return Err("expected a scheme or `*` before `://`".to_owned()),
        None => (None, source),
    };
    let (authority, path) = split_authority(rest);
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, "*")) => (host, Port::Any),
        Some((host, port)) if is_digits(port) && (!host.contains(':') || host.contains([']', '/'])) => {
            (host, Port::Exact(port.parse().map_err(|_| "a port is at most 65535")?))
        }
        _ => (authority, Port::Unstated),
    };
    let host = match (host, scheme.as_deref()) {
        ("" | "localhost", Some("file")) => HostItem::Exact("".into()),
        _ => HostItem::parse(host)?,
    };
    let port =
        if port == Port::Unstated && matches!(host, HostItem::Range(_) | HostItem::Any) { Port::Any } else { port };
    let decoded = |glob: &Glob| glob.map(|piece| SmolStr::from(decode(piece)));
    let segments = path.unwrap_or("**").split('/').filter(|segment| !matches!(*segment, "" | "."));
    let path = segments.map(|segment| Ok(Step::segment(segment)?.map(decoded))).collect::<Result<_, String>>()?;
    Ok(UrlItem { scheme, host, port, path, query: query.map(|query| decoded(&Glob::new(query))) })
}

/// Splits at the first slash, or at the second if the first belongs to a range such as `10.0.0.0/8`.
fn split_authority(text: &str) -> (&str, Option<&str>) {
    let Some((first, rest)) = text.split_once('/') else { return (text, None) };
    let (second, path) = rest.split_once('/').map_or((rest, None), |(second, path)| (second, Some(path)));
    let is_address = first.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok();
    if is_address && second.split([':', ']']).next().is_some_and(is_digits) {
        (text.get(..first.len() + 1 + second.len()).unwrap_or(text), path)
    } else {
        (first, Some(rest))
    }
}

pub(super) fn matches(items: &Index<UrlItem>, url: &Url, quantity: Quantity) -> Truth {
    let others: Vec<Host> = other_readings(url.host(), quantity).collect();
    let hosts = || std::iter::once(url.host()).chain(&others);
    let candidates =
        hosts().flat_map(|host| keys(host.as_str())).flat_map(|key| items.under(key)).chain(items.unfiled());
    let readings = std::cell::LazyCell::new(|| url.readings());
    Truth::any(candidates.map(|item| {
        let origin = quantity.over(hosts().map(|host| item.host.matches(host).into()));
        let origin = origin.min(item.scheme_matches(url, quantity)).min(item.port_matches(url, quantity).into());
        let known = origin.min(item.query_matches(url, quantity));
        if known == Truth::False || item.path == [Step::Run] {
            return known;
        }
        known.min(quantity.over(readings.iter().map(|segments| {
            if match_steps(&item.path, segments, |glob, segment| glob.matches(segment)) {
                return Truth::True;
            }
            let alike = || match_steps(&item.path, segments, |glob, segment| glob.folded().matches(&fold(segment)));
            Truth::maybe(quantity == Quantity::Any && alike())
        })))
    }))
}

impl UrlItem {
    fn scheme_matches(&self, url: &Url, quantity: Quantity) -> Truth {
        match (self.scheme.as_deref(), url.scheme()) {
            (None, _) => (url.is_web() || quantity == Quantity::Any).into(),
            (Some("*"), _) => Truth::True,
            (Some(wanted), Some(given)) => (wanted == given).into(),
            (Some(wanted), None) => Truth::maybe(matches!(wanted, "http" | "https")),
        }
    }

    fn port_matches(&self, url: &Url, quantity: Quantity) -> bool {
        match self.port {
            Port::Any => true,
            Port::Unstated => {
                url.port().is_none_or(|port| port == 80 && url.scheme().is_none()) || quantity == Quantity::Any
            }
            Port::Exact(port) => {
                let may_be_http = url.scheme().is_none() && url.port().is_none() && quantity == Quantity::Any;
                url.effective_port() == Some(port) || (may_be_http && port == 80)
            }
        }
    }

    fn query_matches(&self, url: &Url, quantity: Quantity) -> Truth {
        let Some(glob) = &self.query else { return Truth::True };
        let query = url.query().unwrap_or_default();
        if glob.matches(&decode(&query)) {
            Truth::True
        } else {
            Truth::maybe(quantity == Quantity::Any && !query.is_empty())
        }
    }
}
