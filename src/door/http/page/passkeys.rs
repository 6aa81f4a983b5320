//! An approver's own passkeys, and adding one.

use askama::Template;
use axum::Form;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;
use serde::Deserialize;

use super::guard::Visitor;
use super::text::{text, time};
use super::{Frame, Reply, Shared, render};
use crate::auth::{Assertion, Passkey};
use crate::gate::GateError;
use crate::store::PasskeyRow;

#[derive(Template)]
#[template(path = "passkeys.html")]
struct PasskeysPage {
    frame: Frame,
    held: Vec<PasskeyRow<Passkey>>,
}

pub async fn list(State(site): Shared, visitor: Visitor) -> Reply {
    render(&PasskeysPage { frame: visitor.frame(&site, ""), held: site.gate.passkeys_of(&visitor.identity).await? })
}

/// The credentials' ids, as the script reads them.
pub fn ids(held: &[PasskeyRow<Passkey>]) -> String {
    held.iter().map(|row| row.passkey.id.as_str()).collect::<Vec<_>>().join(" ")
}

/// The signature that the script has put in a form, if it has.
pub fn assertion(field: &str) -> Result<Option<Assertion>, GateError> {
    let unreadable = |_| GateError::Invalid("the passkey's signature cannot be read".into());
    (!field.is_empty()).then(|| serde_json::from_str(field).map_err(unreadable)).transpose()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    csrf: String,
    credential: String,
    public_key: String,
    algorithm: String,
    voucher: String,
}

pub async fn add(State(site): Shared, visitor: Visitor, headers: HeaderMap, Form(form): Form<Fields>) -> Reply {
    visitor.check(&form.csrf)?;
    // The guard has checked that this is one of our own origins.
    let origin = headers.get(header::ORIGIN).and_then(|origin| origin.to_str().ok()).unwrap_or(&site.origin).to_owned();
    let algorithm =
        form.algorithm.parse().map_err(|_| GateError::Invalid("adding a passkey needs JavaScript".into()))?;
    let passkey = Passkey { id: form.credential, public_key: form.public_key, algorithm, origin };
    site.gate.add_passkey(visitor.caller, passkey, assertion(&form.voucher)?).await?;
    Ok(site.redirect("/passkeys").into_response())
}
