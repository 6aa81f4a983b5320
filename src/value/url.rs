//! URLs, in the spellings that every client reads alike.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use url::Position;

use super::host::split_port;
use super::{Cause, Host};
use crate::model::text::is_digits;

const NOT_A_URL: Cause = "expected a URL with a host, such as https://example.com/page";

/// A URL with a host, or a `file:` URL. The scheme may be left out.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Url(Arc<Parts>);

#[derive(Debug, PartialEq, Eq, Hash)]
struct Parts {
    /// Parsed as `https` if it came without a scheme.
    parsed: url::Url,
    has_scheme: bool,
    host: Host,
    /// The path as it was written, if that has a `..` which the parser resolved.
    unresolved: Option<String>,
}

impl Url {
    /// The host; empty for a local `file:` URL.
    pub fn host(&self) -> &Host {
        &self.0.host
    }

    /// The scheme in lower case, if one was written.
    pub fn scheme(&self) -> Option<&str> {
        self.0.has_scheme.then(|| self.0.parsed.scheme())
    }

    /// The port, unless it is the scheme's default.
    pub fn port(&self) -> Option<u16> {
        self.0.parsed.port()
    }

    /// The path, with dot segments resolved and needless percent-encoding undone.
    pub fn path(&self) -> Cow<'_, str> {
        normalise_escapes(self.0.parsed.path())
    }

    /// The query without its `?`, with needless percent-encoding undone.
    pub fn query(&self) -> Option<Cow<'_, str>> {
        self.0.parsed.query().map(normalise_escapes)
    }

    pub(super) fn parse(text: &str) -> Result<Url, Cause> {
        let text = text.trim_ascii();
        let before_query = text.split(['?', '#']).next().unwrap_or_default();
        if text.contains(char::is_control) || before_query.contains('\\') {
            return Err("clients read a backslash, a tab or a line break in a URL differently");
        }
        if text.split_whitespace().skip(1).any(|later| later.contains("://")) {
            return Err("expected one URL, not several");
        }
        let (scheme, rest) = split_scheme(before_query)?;
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let host = read_authority(scheme, authority)?;
        let parsed = match scheme {
            Some(_) => url::Url::parse(text),
            None => url::Url::parse(&["https://", text.strip_prefix("//").unwrap_or(text)].concat()),
        };
        let unresolved = decode(path).contains("..").then(|| path.to_owned());
        let parsed = parsed.map_err(|_| NOT_A_URL)?;
        Ok(Url(Arc::new(Parts { parsed, has_scheme: scheme.is_some(), host, unresolved })))
    }

    pub(super) fn has_host(&self) -> bool {
        !self.0.host.as_str().is_empty()
    }

    /// Whether it is `http` or `https`, or has no scheme.
    pub(super) fn is_web(&self) -> bool {
        matches!(self.0.parsed.scheme(), "http" | "https")
    }

    /// The port that a client connects to, if the scheme has a known default.
    pub(super) fn effective_port(&self) -> Option<u16> {
        self.0.parsed.port_or_known_default()
    }

    /// The form in which URLs are compared. It ignores the fragment, and the difference between `http` and `https`.
    pub(super) fn identity(&self) -> String {
        let scheme = if self.is_web() { "" } else { self.0.parsed.scheme() };
        let port = self.port().map(|port| format!(":{port}")).unwrap_or_default();
        let query = self.query().unwrap_or_default();
        let (colon, mark) = (if scheme.is_empty() { "" } else { "://" }, if query.is_empty() { "" } else { "?" });
        [scheme, colon, &self.0.host.bracketed(), &port, &self.path(), mark, &query].concat()
    }

    /// The path's decoded segments, once for each way in which servers read it. The standard's reading is first.
    pub(super) fn readings(&self) -> Vec<Vec<Cow<'_, str>>> {
        let path = self.0.parsed.path();
        let mut readings = vec![segments(path)];
        let written = self.0.unresolved.as_deref();
        readings.extend(written.map(segments));
        if written.is_some() || path.contains(['%', ';']) {
            readings.push(lenient_segments(written.unwrap_or(path)));
        }
        readings
    }
}

/// The scheme, if there is one, and what follows its `//`.
fn split_scheme(text: &str) -> Result<(Option<&str>, &str), Cause> {
    match text.split_once(':') {
        Some((scheme, rest)) if is_scheme(scheme) => match rest.strip_prefix("//") {
            Some(rest) => Ok((Some(scheme), rest)),
            None if scheme.eq_ignore_ascii_case("file") && rest.starts_with('/') => Ok((Some(scheme), rest)),
            // In `localhost:8080` this is a host and its port, but `http:80` is the address 0.0.0.80 to a browser.
            None if rest.split('/').next().is_some_and(is_digits) && !is_special(scheme) => Ok((None, text)),
            None => Err(NOT_A_URL),
        },
        _ => Ok((None, text.strip_prefix("//").unwrap_or(text))),
    }
}

pub(super) fn is_scheme(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
}

fn is_special(scheme: &str) -> bool {
    ["http", "https", "ws", "wss", "ftp", "file"].iter().any(|special| scheme.eq_ignore_ascii_case(special))
}

fn read_authority(scheme: Option<&str>, authority: &str) -> Result<Host, Cause> {
    let is = |name: &str| scheme.is_some_and(|scheme| scheme.eq_ignore_ascii_case(name));
    if is("file") && (authority.is_empty() || authority.eq_ignore_ascii_case("localhost")) {
        return Ok(Host::NONE);
    }
    let host = match authority.split_once('@') {
        None => authority,
        Some((user, host)) if (is("ssh") || is("git+ssh")) && user.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
            host
        }
        Some(_) => return Err("a name or password before `@` in a URL hides its host"),
    };
    // URL parsers apply IDNA only to special schemes, and `file:` treats `localhost` apart, so require ASCII elsewhere.
    if !host.is_ascii() && (is("file") || !scheme.is_none_or(is_special)) {
        return Err("write this host in its xn-- form");
    }
    Host::parse_bare(split_port(host).0).map_err(|cause| if host.is_empty() { NOT_A_URL } else { cause })
}

pub(super) fn decode(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8_lossy()
}

fn segments(path: &str) -> Vec<Cow<'_, str>> {
    path.split('/').map(decode).filter(|segment| !matches!(segment.as_ref(), "" | ".")).collect()
}

/// The reading of a server that decodes twice before it splits, and drops `;` parameters and what follows a NUL.
fn lenient_segments(path: &str) -> Vec<Cow<'static, str>> {
    let mut resolved = Vec::new();
    for segment in decode(&decode(path)).split(['/', '\\']) {
        match segment.split([';', '\0']).next().unwrap_or_default() {
            "" | "." => {}
            ".." => drop(resolved.pop()),
            name => resolved.push(Cow::Owned(name.to_owned())),
        }
    }
    resolved
}

/// RFC 3986, section 6.2.2: unreserved characters are decoded, and the other escapes are in upper case.
fn normalise_escapes(text: &str) -> Cow<'_, str> {
    let Some((head, escapes)) = text.split_once('%') else { return Cow::Borrowed(text) };
    let mut normal = head.to_owned();
    for piece in escapes.split('%') {
        let escape =
            piece.split_at_checked(2).and_then(|(digits, rest)| Some((*hex::decode(digits).ok()?.first()?, rest)));
        match escape {
            Some((byte, rest)) if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => {
                normal.push(byte.into());
                normal.push_str(rest);
            }
            Some((byte, rest)) => normal.extend([percent_encoding::percent_encode_byte(byte), rest]),
            None => normal.extend(["%25", piece]),
        }
    }
    Cow::Owned(normal)
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Parts { parsed, has_scheme, host, .. } = &*self.0;
        let (before, after) = (&parsed[..Position::BeforeHost], &parsed[Position::AfterHost..]);
        f.pad(&[if *has_scheme { before } else { "" }, &host.bracketed(), after].concat())
    }
}
