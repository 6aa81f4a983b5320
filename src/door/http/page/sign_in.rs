//! Signing in and out.

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Redirect};
use cookie::Cookie;
use serde::Deserialize;
use smol_str::SmolStr;

use super::guard::{Confirmed, cookies};
use super::text::text;
use super::{Frame, Problem, Reply, Shared, Site, render};
use crate::auth::Login;
use crate::door::http::oidc::Attempt;
use crate::gate::GateError;
use crate::permit::random_id;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    next: String,
    name: SmolStr,
    tenant: SmolStr,
    password: String,
    token: Option<String>,
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage {
    frame: Frame,
    fields: Fields,
    /// Whether anyone has a name to sign in with.
    named: bool,
    /// Where single sign-on starts, if there is a provider.
    provider: Option<String>,
    error: Option<String>,
}

/// How long someone may take at the provider, in minutes.
const ATTEMPT_MINUTES: i64 = 15;

async fn page(site: &Site, fields: Fields, problem: Option<Problem>) -> Reply {
    // The provider sends the browser back to the public URL, so the attempt's cookie must be set there.
    let next = url::form_urlencoded::byte_serialize(fields.next.as_bytes()).collect::<String>();
    let provider = site.oidc.as_ref().map(|_| format!("{}{}/sign-in/start?next={next}", site.origin, site.base));
    let (status, named) =
        (problem.as_ref().map_or(StatusCode::OK, |problem| problem.status), !site.gate.approvers().await?.is_empty());
    let page =
        SignInPage { frame: site.frame(), fields, named, provider, error: problem.map(|problem| problem.message) };
    Ok((status, render(&page)?).into_response())
}

pub async fn form(State(site): Shared, Query(Fields { next, .. }): Query<Fields>) -> Reply {
    page(&site, Fields { next, ..Fields::default() }, None).await
}

pub async fn submit(State(site): Shared, Form(fields): Form<Fields>) -> Reply {
    let Fields { next, name, tenant, password, token } = &fields;
    let session = match token {
        Some(token) => site.gate.sign_in_with_token(token).await,
        None => {
            site.gate.sign_in(Login { name: name.clone(), tenant: tenant.clone(), password: password.clone() }).await
        }
    };
    let problem = Problem::from(match session {
        Ok(session) => {
            let cookie = site.cookie(session.token).to_string();
            return Ok(([(SET_COOKIE, cookie)], site.redirect(own_page(next))).into_response());
        }
        Err(GateError::Unauthenticated) => GateError::Forbidden("this is not the approver token".into()),
        Err(error) => error,
    });
    page(&site, fields, Some(problem)).await
}

impl Site {
    /// The cookie that holds a sign-in's secret, and the page to go on to, while the browser is at the provider.
    fn attempt_cookie(&self, value: String) -> Cookie<'static> {
        let mut cookie = self.cookie(value);
        cookie.set_name(format!("{}-attempt", cookie.name()));
        cookie.set_max_age(cookie::time::Duration::minutes(ATTEMPT_MINUTES));
        cookie
    }

    fn redirect_uri(&self) -> String {
        format!("{}{}/sign-in/callback", self.origin, self.base)
    }
}

pub async fn start(State(site): Shared, Query(Fields { next, .. }): Query<Fields>) -> Reply {
    let oidc = site.oidc.as_ref().ok_or(GateError::NotFound("OpenID provider"))?;
    let attempt = Attempt(random_id().and_then(|half| Ok(half + &random_id()?)).map_err(GateError::from)?);
    match oidc.begin(&attempt, &site.redirect_uri()).await {
        Ok(url) => {
            let cookie = site.attempt_cookie(format!("{}.{}", attempt.0, hex::encode(own_page(&next))));
            Ok(([(SET_COOKIE, cookie.to_string())], Redirect::to(url.as_str())).into_response())
        }
        Err(error) => page(&site, Fields { next, ..Fields::default() }, Some(error.into())).await,
    }
}

/// What the provider sends the browser back with.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Callback {
    code: String,
    state: String,
    error: Option<String>,
}

pub async fn callback(State(site): Shared, headers: HeaderMap, Query(answer): Query<Callback>) -> Reply {
    let oidc = site.oidc.as_ref().ok_or(GateError::NotFound("OpenID provider"))?;
    let mut used = site.attempt_cookie(String::new());
    let cookie = cookies(&headers).into_iter().find(|cookie| cookie.name() == used.name());
    let (secret, next) = cookie.as_ref().and_then(|cookie| cookie.value().split_once('.')).unwrap_or_default();
    let (attempt, next) =
        (Attempt(secret.to_owned()), String::from_utf8(hex::decode(next).unwrap_or_default()).unwrap_or_default());
    let session = async {
        if secret.is_empty() || !attempt.has_state(&answer.state) {
            return Err(GateError::forbidden("this sign-in took too long, or began in another browser; try again"));
        }
        if let Some(error) = &answer.error {
            return Err(GateError::Forbidden(format!("the provider answered {}", crate::engine::head(error, 100))));
        }
        let (approver, subject) =
            oidc.finish(&attempt, &site.redirect_uri(), &answer.code, site.gate.now() / 1000).await?;
        site.gate.sign_in_from_provider(approver, &subject).await
    };
    match session.await {
        Ok(session) => {
            used.make_removal();
            let cookies = [site.cookie(session.token), used].map(|cookie| (SET_COOKIE, cookie.to_string()));
            Ok((AppendHeaders(cookies), site.redirect(own_page(&next))).into_response())
        }
        Err(error) => page(&site, Fields { next, ..Fields::default() }, Some(error.into())).await,
    }
}

/// `next` if it is one of our pages, so that signing in leads to no other site.
fn own_page(next: &str) -> &str {
    let path = next.split(['?', '#']).next().unwrap_or_default();
    let is_plain =
        |step: &str| !step.is_empty() && step.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let is_own = path.strip_prefix('/').is_some_and(|path| path.split('/').all(is_plain) && !path.starts_with("sign-"));
    if is_own && next.bytes().all(|byte| byte.is_ascii_graphic()) { next } else { "/approvals" }
}

pub async fn sign_out(State(site): Shared, Confirmed(visitor): Confirmed) -> Reply {
    site.gate.sign_out(visitor.caller).await?;
    let mut cookie = site.cookie(String::new());
    cookie.make_removal();
    Ok(([(SET_COOKIE, cookie.to_string())], site.redirect("/sign-in")).into_response())
}
