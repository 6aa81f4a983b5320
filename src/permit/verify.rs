//! Checking a permit against the call that is about to run.

use serde::{Deserialize, Serialize};

use super::{Jwks, digest};
use crate::model::{Json, Verdict};

/// The audience of every token that is not a permit, so that a stock JWT library cannot take it for one.
pub const REFUSAL_AUDIENCE: &str = "gatewright:refusal";

/// How many seconds the gate's clock may run ahead of the executor's.
const CLOCK_SKEW: i64 = 60;

/// What a decision's token says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claims {
    /// The call's [`digest`].
    pub digest: String,
    /// The answer.
    pub verdict: Verdict,
    /// The hash of the policy that decided.
    pub policy: String,
    /// The token's own id, by which a permit is redeemed once.
    pub jti: String,
    /// When it was issued, in Unix seconds.
    pub iat: i64,
    /// When it expires, in Unix seconds.
    pub exp: i64,
    /// The tool's name for an `allow`, else a name that no tool can have.
    pub aud: String,
}

/// The call that an executor is about to run.
#[derive(Clone, Copy, Debug)]
pub struct Intent<'a> {
    /// The tenant; `"default"` if the request named none.
    pub tenant: &'a str,
    /// The principal's id.
    pub principal: &'a str,
    /// The tool's name.
    pub tool: &'a str,
    /// The arguments, as the tool will receive them.
    pub args: &'a Json,
}

/// Proof that a token is an unexpired permit for one call. Only [`verify_permit`] makes one.
#[derive(Debug)]
pub struct VerifiedPermit(Claims);

impl VerifiedPermit {
    /// What the permit says.
    pub fn claims(&self) -> &Claims {
        &self.0
    }
}

/// Why a token does not permit a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PermitError {
    /// It is no compact JWS, or its claims are not the expected ones.
    #[error("the token is malformed")]
    Malformed,
    /// Its header asks for another algorithm or for an extension.
    #[error("the token is not signed with plain EdDSA")]
    Algorithm,
    /// The key set has no key with its `kid`.
    #[error("the token is signed with an unknown key")]
    UnknownKey,
    /// The signature is wrong.
    #[error("the token's signature is wrong")]
    Signature,
    /// It records a `confirm` or a `deny`.
    #[error("the token records the verdict `{0}`, and is no permit")]
    Refusal(Verdict),
    /// It is for another tool, principal, tenant or arguments.
    #[error("the permit is for another call")]
    OtherCall,
    /// Its time is over.
    #[error("the permit has expired")]
    Expired,
    /// It was issued later than now.
    #[error("the permit is dated in the future; check the clocks")]
    NotYetValid,
}

/// Checks offline that `token` permits `call` at `now_secs` (Unix time). Single use is the gate's to check, on redeeming.
pub fn verify_permit(
    jwks: &Jwks,
    token: &str,
    call: &Intent<'_>,
    now_secs: i64,
) -> Result<VerifiedPermit, PermitError> {
    let claims: Claims = jwks.open(token)?;
    if claims.verdict != Verdict::Allow {
        return Err(PermitError::Refusal(claims.verdict));
    }
    if claims.aud != call.tool || claims.digest != digest(call.tenant, call.principal, call.tool, call.args) {
        return Err(PermitError::OtherCall);
    }
    if now_secs >= claims.exp {
        return Err(PermitError::Expired);
    }
    if claims.iat > now_secs.saturating_add(CLOCK_SKEW) {
        return Err(PermitError::NotYetValid);
    }
    Ok(VerifiedPermit(claims))
}
