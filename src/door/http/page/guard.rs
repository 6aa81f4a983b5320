//! What stands before every page: the Host and Origin checks, the session's cookie, and the response's headers.

use std::net::IpAddr;
use std::sync::Arc;

use askama::Template;
use axum::Form;
use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use cookie::{Cookie, SameSite};
use serde::Deserialize;

use super::text::text;
use super::{Frame, Problem, Shared, Site, render};
use crate::door::http::ApiError;
use crate::door::http::body::BODY_TIME;
use crate::gate::{Caller, GateError, Identity};
use crate::permit::sha256_hex;
use crate::review::Review;

/// The most session cookies that are tried for one request.
const MAX_COOKIES: usize = 4;
/// The most bytes of an extractor's complaint that are shown.
const MAX_REJECTION: usize = 1024;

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
    let (uri, cookies) = (request.uri().clone(), cookies(request.headers()));
    let admitted = site.admit(request.method(), request.headers());
    let is_admitted = admitted.is_ok();
    let mut response = match admitted {
        Ok(()) => {
            let slow = Problem { status: StatusCode::REQUEST_TIMEOUT, message: "this request took too long".into() };
            tokio::time::timeout(BODY_TIME, next.run(request)).await.unwrap_or_else(|_| slow.into_response())
        }
        Err(error) => Problem::from(error).into_response(),
    };
    // What an extractor refuses, such as a bad query string, comes as plain text.
    if response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/plain")) {
        let status = response.status();
        let message = axum::body::to_bytes(response.into_body(), MAX_REJECTION).await.unwrap_or_default();
        let message = format!("this address or form cannot be read. {}", String::from_utf8_lossy(&message));
        response = Problem { status, message }.into_response();
    }
    match response.extensions_mut().remove::<Problem>() {
        Some(problem) if problem.status == StatusCode::UNAUTHORIZED => {
            let asked = uri.path_and_query().map_or("", |asked| asked.as_str());
            let page =
                ["/reveal", "/revoke", "/overrule"].iter().find_map(|form| asked.strip_suffix(form)).unwrap_or(asked);
            let page = if page.starts_with("/lasting/") { "/lasting" } else { page };
            let next = url::form_urlencoded::byte_serialize(page.as_bytes()).collect::<String>();
            secured(site.redirect(&format!("/sign-in?next={next}")).into_response())
        }
        Some(problem) => site.problem_page(if is_admitted { &cookies } else { &[] }, problem).await,
        None => secured(response),
    }
}

/// Answers a path that no route has: with a page for a browser, and else as the API does.
pub async fn not_found(State(site): Shared, request: Request) -> Response {
    let accepts = request.headers().get(header::ACCEPT).and_then(|accepts| accepts.to_str().ok()).unwrap_or_default();
    if !accepts.contains("text/html") || site.admit(request.method(), request.headers()).is_err() {
        return ApiError::new(StatusCode::NOT_FOUND, "not_found", "no such path; see /openapi.json").into_response();
    }
    let (cookies, message) = (cookies(request.headers()), "there is no page at this address".into());
    site.problem_page(&cookies, Problem { status: StatusCode::NOT_FOUND, message }).await
}

fn secured(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub fn cookies(headers: &HeaderMap) -> Vec<Cookie<'static>> {
    // Other programs on the same host set cookies too, and not always in ASCII.
    let lines = headers.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    lines.flat_map(Cookie::split_parse).flatten().map(Cookie::into_owned).collect()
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
        // Browsers send `Origin` or `Sec-Fetch-Site` with a form.
        // A client that sends neither is no browser, so no CSRF risk.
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

    /// Accepts only our own name, `localhost` and IP addresses. Any other name could be a DNS rebinding attack.
    fn answers_to(&self, host: &str) -> bool {
        let (Ok(host), Ok(own)) = (host.parse::<Authority>(), self.authority.parse::<Authority>()) else {
            return false;
        };
        let name = host.host();
        name.eq_ignore_ascii_case(own.host())
            || name.eq_ignore_ascii_case("localhost")
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    }

    /// `problem` in the layout, with the navigation for someone who has signed in.
    async fn problem_page(&self, cookies: &[Cookie<'_>], problem: Problem) -> Response {
        let frame = self.visitor(cookies).await.map_or_else(|_| self.frame(), |visitor| visitor.frame(self, ""));
        secured((problem.status, render(&ProblemPage { frame, problem })).into_response())
    }

    /// What the names of this site's cookies start with. `__Host-` keeps a sibling domain from setting them.
    fn cookie_prefix(&self) -> &'static str {
        if self.origin.starts_with("https:") { "__Host-gatewright" } else { "gatewright" }
    }

    /// The cookie that holds a session's token.
    ///
    /// A browser shares cookies among the ports and paths of a host, so each site has a name of its own.
    pub fn cookie(&self, token: String) -> Cookie<'static> {
        let mut site = sha256_hex(format!("{}{}", self.origin, self.base).as_bytes());
        site.truncate(8);
        let cookie = Cookie::build((format!("{}-{site}", self.cookie_prefix()), token)).path("/").http_only(true);
        // `Lax` lets a link in a chat open a request.
        cookie.secure(self.origin.starts_with("https:")).same_site(SameSite::Lax).build()
    }

    /// Whoever holds a session among `cookies`. One from another server on the same store serves too.
    async fn visitor(&self, cookies: &[Cookie<'_>]) -> Result<Visitor, GateError> {
        let own = self.cookie(String::new());
        let mut ours: Vec<_> =
            cookies.iter().filter(|cookie| cookie.name().starts_with(self.cookie_prefix())).collect();
        ours.sort_by_key(|cookie| cookie.name() != own.name());
        for token in ours.into_iter().take(MAX_COOKIES).map(Cookie::value) {
            let caller @ Caller::Session(_) = Caller::bearer(token) else { continue };
            match self.gate.identify(caller.clone()).await {
                Ok(identity) => {
                    return Ok(Visitor { caller, identity, csrf: sha256_hex(format!("form {token}").as_bytes()) });
                }
                Err(GateError::Unauthenticated) => {}
                Err(error) => return Err(error),
            }
        }
        Err(GateError::Unauthenticated)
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
        Ok(site.visitor(&cookies(&parts.headers)).await?)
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

    pub fn frame(&self, site: &Site, section: &'static str) -> Frame {
        Frame { identity: Some(self.identity.clone()), csrf: self.csrf.clone(), section, ..site.frame() }
    }

    /// Runs `job` on the record as this visitor may see it. It also says whether anything was withheld.
    pub async fn review<T: Send + 'static>(
        &self,
        site: &Site,
        job: impl FnOnce(&Review) -> Result<T, GateError> + Send + 'static,
    ) -> Result<(T, bool), GateError> {
        Review::run(&site.gate, &self.identity, |review| Ok((job(review)?, review.has_withheld()))).await
    }
}

/// A form with no field but its session's token, which has been checked.
pub struct Confirmed(pub Visitor);

impl FromRequest<Arc<Site>> for Confirmed {
    type Rejection = Response;

    async fn from_request(request: Request, site: &Arc<Site>) -> Result<Confirmed, Response> {
        #[derive(Deserialize)]
        struct Fields {
            #[serde(default)]
            csrf: String,
        }
        let refused = |error| Problem::from(error).into_response();
        let visitor = site.visitor(&cookies(request.headers())).await.map_err(refused)?;
        let Form(Fields { csrf }) = Form::from_request(request, site).await.map_err(IntoResponse::into_response)?;
        visitor.check(&csrf).map_err(refused)?;
        Ok(Confirmed(visitor))
    }
}
