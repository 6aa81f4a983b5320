//! Canonical JSON, digests, and the signed tokens that an executor checks offline.

mod digest;
mod keys;
mod verify;

pub use digest::{canonical, digest, random_id, sha256_hex, to_hex};
pub use keys::{Jwk, Jwks, SigningKey};
pub use verify::{Claims, Intent, PermitError, REFUSAL_AUDIENCE, VerifiedPermit, verify_permit};
