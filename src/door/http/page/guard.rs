//! What stands before every page: the Host and Origin checks, the session's cookie, and the response's headers.

use std::net::IpAddr;
use std::sync::Arc;

use askama::Template;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use cookie::{Cookie, SameSite};

use super::text::text;
use super::{Frame, Problem, Shared, Site, render};
use crate::door::http::body::BODY_TIME;
use crate::gate::{Caller, GateError, Identity};
use crate::permit::sha256_hex;

const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    // Under `no-referrer` a browser would send our own forms with `Origin: null`.
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemPage {
    frame: Frame,
    problem: Problem,
}

pub async fn guard(State(site): Shared, request: Request, next: Next) -> Response {
    let path = request.uri().path().to_owned();
    let mut response = match site.admit(request.method(), request.headers()) {
        Ok(()) => {
            let slow = Problem { status: StatusCode::REQUEST_TIMEOUT, message: "this request took too long".into() };
            tokio::time::timeout(BODY_TIME, next.run(request)).await.unwrap_or_else(|_| slow.into_response())
        }
        Err(error) => Problem::from(error).into_response(),
    };
    if let Some(problem) = response.extensions_mut().remove::<Problem>() {
        response = if problem.status == StatusCode::UNAUTHORIZED {
            let next = url::form_urlencoded::byte_serialize(path.as_bytes()).collect::<String>();
            site.redirect(&format!("/sign-in?next={next}")).into_response()
        } else {
            (problem.status, render(&ProblemPage { frame: site.frame(), problem })).into_response()
        };
    }
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

impl Site {
    fn admit(&self, method: &Method, headers: &HeaderMap) -> Result<(), GateError> {
        let value = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = value("host").unwrap_or_default();
        if !self.answers_to(host) {
            return Err(GateError::Forbidden(
                "this server does not answer to that host name; start it with --public-url set to the address that you use".into(),
            ));
        }
        // A browser sends at least one of these with a form. Anything else has no cookie of ours to ride on.
        let own = |origin: &str| origin == self.origin || origin.strip_prefix("http://") == Some(host);
        let foreign = value("origin").is_some_and(|origin| !own(origin))
            || value("sec-fetch-site").is_some_and(|from| !matches!(from, "same-origin" | "none"));
        if foreign && !method.is_safe() {
            return Err(GateError::Forbidden(
                "this form was sent from another site; behind a proxy, set --public-url to the address that you use"
                    .into(),
            ));
        }
        Ok(())
    }

    /// Any other name may be a stranger's, pointed at this server to get round the same-origin rule.
    fn answers_to(&self, host: &str) -> bool {
        let (Ok(host), Ok(own)) = (host.parse::<Authority>(), self.authority.parse::<Authority>()) else {
            return false;
        };
        let name = host.host();
        name.eq_ignore_ascii_case(own.host())
            || name.eq_ignore_ascii_case("localhost")
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    }

    /// The cookie that holds a session's token.
    pub fn cookie(&self, token: String) -> Cookie<'static> {
        let secure = self.origin.starts_with("https:");
        // The prefix keeps a sibling domain from setting it. `Lax` lets a link in a chat open a request.
        let name = if secure { "__Host-gatewright" } else { "gatewright" };
        Cookie::build((name, token)).path("/").http_only(true).secure(secure).same_site(SameSite::Lax).build()
    }
}

/// An approver who has signed in.
pub struct Visitor {
    pub caller: Caller,
    pub identity: Identity,
    csrf: String,
}

impl FromRequestParts<Arc<Site>> for Visitor {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Result<Visitor, Problem> {
        let own = site.cookie(String::new());
        // Other programs on the same host set cookies too, and not always in ASCII.
        let lines = parts.headers.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let cookie = lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == own.name());
        let token = cookie.ok_or(GateError::Unauthenticated)?.value().to_owned();
        let caller @ Caller::Session(_) = Caller::bearer(&token) else { return Err(GateError::Unauthenticated.into()) };
        let identity = site.gate.identify(caller.clone()).await?;
        Ok(Visitor { caller, identity, csrf: sha256_hex(format!("form {token}").as_bytes()) })
    }
}

impl Visitor {
    /// Checks that a form came from a page that this session was given.
    pub fn check(&self, csrf: &str) -> Result<(), GateError> {
        // Comparing hashes gives no timing to learn from.
        let own = sha256_hex(csrf.as_bytes()) == sha256_hex(self.csrf.as_bytes());
        own.then_some(())
            .ok_or_else(|| GateError::Forbidden("this form is from another session; open the page again".into()))
    }

    pub fn frame(self, site: &Site, section: &'static str) -> Frame {
        Frame { identity: Some(self.identity), csrf: self.csrf, section, ..site.frame() }
    }
}
