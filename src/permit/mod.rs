//! Canonical JSON, digests, and the signed tokens that an executor checks offline.

mod digest;
#[cfg(feature = "permit")]
mod keys;
#[cfg(feature = "permit")]
mod verify;

#[cfg(feature = "permit")]
pub use digest::random_id;
pub use digest::{canonical, digest, digest_of, sha256_hex, to_hex};
#[cfg(feature = "permit")]
pub use keys::{Jwk, Jwks, SigningKey};
#[cfg(feature = "permit")]
pub use verify::{Claims, Intent, PermitError, REFUSAL_AUDIENCE, VerifiedPermit, verify_permit};
