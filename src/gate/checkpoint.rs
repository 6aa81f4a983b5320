//! Signed statements of where the chain stood.

use serde::{Deserialize, Serialize};

use crate::permit::{Jwks, PermitError, SigningKey};
use crate::store::Head;

/// No tool has this name, so no executor takes a checkpoint for a permit.
const AUDIENCE: &str = "gatewright:checkpoint";

/// The claims of a checkpoint, which is a compact JWS. A stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    aud: String,
    /// The place of the chain's last entry.
    pub seq: i64,
    /// That entry's hash, which covers all before it.
    pub hash: String,
    /// When it was signed, in Unix seconds.
    pub iat: i64,
}

impl Checkpoint {
    /// Signs `head` at the time `now`, in milliseconds.
    pub(super) fn sign(key: &SigningKey, head: &Head, now: i64) -> String {
        key.sign(&Checkpoint { aud: AUDIENCE.into(), seq: head.seq, hash: head.hash.clone(), iat: now / 1000 })
    }

    /// The claims of `token`, if it is a checkpoint and one of `keys` signed it.
    pub fn open(keys: &Jwks, token: &str) -> Result<Checkpoint, PermitError> {
        Some(keys.open::<Checkpoint>(token)?).filter(|claims| claims.aud == AUDIENCE).ok_or(PermitError::Malformed)
    }
}
