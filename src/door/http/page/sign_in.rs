//! Signing in and out.

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::http::header::SET_COOKIE;
use axum::response::IntoResponse;
use serde::Deserialize;
use smol_str::SmolStr;

use super::guard::Confirmed;
use super::text::text;
use super::{Frame, Problem, Reply, Shared, render};
use crate::auth::Login;
use crate::gate::GateError;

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
    error: Option<String>,
}

pub async fn form(State(site): Shared, Query(Fields { next, .. }): Query<Fields>) -> Reply {
    let (fields, named) = (Fields { next, ..Fields::default() }, !site.gate.approvers().await?.is_empty());
    render(&SignInPage { frame: site.frame(), fields, named, error: None })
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
    let named = !site.gate.approvers().await?.is_empty();
    let page = render(&SignInPage { frame: site.frame(), fields, named, error: Some(problem.message) })?;
    Ok((problem.status, page).into_response())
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
