//! Sign-in by OpenID Connect: the authorization code flow, with PKCE.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};
use smol_str::SmolStr;
use url::{Host, Url, form_urlencoded};

use super::id_token::{self, Expected, KeySet};
use crate::auth::Approver;
use crate::engine::GateError;
use crate::permit::sha256_hex;

const TIMEOUT: Duration = Duration::from_secs(10);
/// The most bytes in one of the provider's answers.
const MAX_ANSWER: usize = 1 << 20;

/// An OpenID provider, and how its claims make an approver.
pub struct OidcSettings {
    /// The provider's issuer identifier.
    pub issuer: String,
    /// This server's id there.
    pub client_id: String,
    /// Its secret, unless it is a public client.
    pub client_secret: Option<String>,
    /// The scopes to ask for.
    pub scopes: String,
    /// The claim that is the approver's name.
    pub name_claim: String,
    /// The claim that lists their roles.
    pub roles_claim: String,
    /// The claim that is their tenant; with none, they see `default`.
    pub tenant_claim: Option<String>,
    /// The role that lets someone in; `*` lets in all whom the provider knows.
    pub admitted_role: String,
}

/// A client of one provider.
pub struct Oidc {
    settings: OidcSettings,
    http: reqwest::Client,
}

/// What a provider publishes about itself.
#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    userinfo_endpoint: Option<String>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    access_token: Option<String>,
}

/// One sign-in under way. Its secret is in the browser's cookie alone, so any server can finish it.
pub struct Attempt(pub String);

impl Attempt {
    fn derive(&self, purpose: &str) -> String {
        sha256_hex(format!("{purpose} {}", self.0).as_bytes())
    }

    /// Whether `state` came back for this attempt.
    pub fn has_state(&self, state: &str) -> bool {
        sha256_hex(state.as_bytes()) == sha256_hex(self.derive("state").as_bytes())
    }
}

fn failed(cause: impl std::fmt::Display) -> GateError {
    GateError::Forbidden(format!("single sign-on failed: {cause}"))
}

/// `url`, if nobody on the way can read or change what goes there.
fn secure(url: &str) -> Result<Url, GateError> {
    let is_secure = |url: &Url| match (url.scheme(), url.host()) {
        ("https", _) | ("http", Some(Host::Domain("localhost"))) => true,
        ("http", Some(Host::Ipv4(address))) => address.is_loopback(),
        ("http", Some(Host::Ipv6(address))) => address.is_loopback(),
        _ => false,
    };
    Url::parse(url).ok().filter(is_secure).ok_or_else(|| GateError::Invalid(format!("{url} is not an https URL")))
}

impl Oidc {
    /// A client that first contacts the provider when someone signs in, so that an outage there stops no server.
    pub fn new(settings: OidcSettings) -> Result<Oidc, GateError> {
        let http = super::client_for(&secure(&settings.issuer)?).timeout(TIMEOUT).build().map_err(failed)?;
        Ok(Oidc { settings, http })
    }

    /// Where to send the browser.
    pub async fn begin(&self, attempt: &Attempt, redirect_uri: &str) -> Result<Url, GateError> {
        let mut url = secure(&self.metadata().await?.authorization_endpoint)?;
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.settings.client_id),
            ("redirect_uri", redirect_uri),
            ("scope", &self.settings.scopes),
            ("state", &attempt.derive("state")),
            ("nonce", &attempt.derive("nonce")),
            ("code_challenge", &URL_SAFE_NO_PAD.encode(Sha256::digest(attempt.derive("verifier")))),
            ("code_challenge_method", "S256"),
        ]);
        Ok(url)
    }

    /// Exchanges `code` for the person whom it stands for, and the issuer with their id there. `now` is in seconds.
    pub async fn finish(
        &self,
        attempt: &Attempt,
        redirect_uri: &str,
        code: &str,
        now: i64,
    ) -> Result<(Approver, String), GateError> {
        let metadata = self.metadata().await?;
        let tokens: Tokens = fetch(self.token_request(&metadata, attempt, redirect_uri, code)?).await?;
        let keys: KeySet = fetch(self.http.get(secure(&metadata.jwks_uri)?)).await?;
        let (issuer, client_id, nonce) = (&metadata.issuer, &self.settings.client_id, &attempt.derive("nonce"));
        let signed = id_token::verify(&tokens.id_token, &keys, &Expected { issuer, client_id, nonce, now })
            .map_err(|why| failed(format!("the ID token was refused: {why}")))?;
        let subject = signed.get("sub").and_then(Value::as_str).unwrap_or_default().to_owned();
        let mut claims = vec![signed];
        // Many providers put only the subject in the ID token, so fetch missing claims from the userinfo endpoint.
        let OidcSettings { name_claim, roles_claim, tenant_claim, .. } = &self.settings;
        let lacks_any =
            [name_claim, roles_claim].into_iter().chain(tenant_claim).any(|name| claim(&claims, name).is_none());
        if let (true, Some(endpoint), Some(token)) = (lacks_any, &metadata.userinfo_endpoint, &tokens.access_token) {
            let more: Value = fetch(self.http.get(secure(endpoint)?).bearer_auth(token)).await?;
            if more.get("sub").and_then(Value::as_str) != Some(&subject) {
                return Err(failed("the provider's user information is about someone else"));
            }
            claims.push(more);
        }
        Ok((self.approver(&claims)?, format!("{issuer} {subject}")))
    }

    async fn metadata(&self) -> Result<Metadata, GateError> {
        let issuer = self.settings.issuer.trim_end_matches('/');
        let metadata: Metadata = fetch(self.http.get(format!("{issuer}/.well-known/openid-configuration"))).await?;
        if metadata.issuer.trim_end_matches('/') != issuer {
            return Err(failed(format!("the provider calls itself {}, not {issuer}", metadata.issuer)));
        }
        Ok(metadata)
    }

    fn token_request(
        &self,
        metadata: &Metadata,
        attempt: &Attempt,
        redirect_uri: &str,
        code: &str,
    ) -> Result<reqwest::RequestBuilder, GateError> {
        let OidcSettings { client_id, client_secret, .. } = &self.settings;
        let mut request = self.http.post(secure(&metadata.token_endpoint)?);
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs([("grant_type", "authorization_code"), ("code", code), ("redirect_uri", redirect_uri)]);
        form.append_pair("code_verifier", &attempt.derive("verifier"));
        let methods = metadata.token_endpoint_auth_methods_supported.as_ref();
        match client_secret {
            Some(secret)
                if methods.is_none_or(|methods| methods.iter().any(|method| method == "client_secret_basic")) =>
            {
                // RFC 6749, section 2.3.1: both are form-encoded first.
                let encode = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
                request = request.basic_auth(encode(client_id), Some(encode(secret)));
            }
            _ => {
                _ = form
                    .append_pair("client_id", client_id)
                    .extend_pairs(client_secret.iter().map(|secret| ("client_secret", secret)))
            }
        }
        Ok(request.header("content-type", "application/x-www-form-urlencoded").body(form.finish()))
    }

    fn approver(&self, claims: &[Value]) -> Result<Approver, GateError> {
        let OidcSettings { name_claim, roles_claim, tenant_claim, admitted_role, .. } = &self.settings;
        let text = |name: &str| {
            let text = claim(claims, name).and_then(Value::as_str);
            text.map(SmolStr::new).ok_or_else(|| failed(format!("the provider gave no text for the claim `{name}`")))
        };
        // Refuse an unverified email address: at some providers anyone can enter someone else's.
        let verified = claim(claims, "email_verified");
        if name_claim == "email" && verified.is_some_and(|verified| *verified == false || verified == "false") {
            return Err(failed("the provider has not verified your email address"));
        }
        let roles = claim(claims, roles_claim)
            .map_or(&[][..], |roles| roles.as_array().map_or(std::slice::from_ref(roles), Vec::as_slice));
        let roles: Vec<SmolStr> = roles.iter().filter_map(Value::as_str).map(SmolStr::new).collect();
        if admitted_role != "*" && !roles.iter().any(|role| role == admitted_role) {
            return Err(failed(format!("an approver needs `{admitted_role}` in the claim `{roles_claim}`")));
        }
        let tenant = tenant_claim.as_deref().map_or(Ok("default".into()), text)?;
        Ok(Approver { name: text(name_claim)?, tenant, roles })
    }
}

/// The first of `claims` that has `name`. A name with dots can also lead into objects, as `realm_access.roles` does.
fn claim<'c>(claims: &'c [Value], name: &str) -> Option<&'c Value> {
    claims
        .iter()
        .find_map(|claims| claims.get(name).or_else(|| name.split('.').try_fold(claims, |object, key| object.get(key))))
}

async fn fetch<T: DeserializeOwned>(request: reqwest::RequestBuilder) -> Result<T, GateError> {
    let unreachable =
        |error: reqwest::Error| failed(format!("the provider does not answer: {:#}", anyhow::Error::from(error)));
    let (mut response, mut body) = (request.send().await.map_err(unreachable)?, Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        body.extend(chunk);
        if body.len() > MAX_ANSWER {
            return Err(failed("the provider's answer is too long"));
        }
    }
    if !response.status().is_success() {
        let error = serde_json::from_slice::<Value>(&body).unwrap_or_default();
        let code = error.get("error").and_then(Value::as_str).unwrap_or_default();
        return Err(failed(format!("the provider answered {} {code}", response.status())));
    }
    serde_json::from_slice(&body).map_err(|error| failed(format!("the provider's answer cannot be read: {error}")))
}
