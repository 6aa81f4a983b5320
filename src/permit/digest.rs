//! Digests and identifiers.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

use crate::model::{Json, Request, write_string};

/// The RFC 8785 form of `json`, except that an integer keeps its exact digits. Duplicate keys stay, in document order.
pub fn canonical(json: &Json) -> Vec<u8> {
    json.canonical().into_bytes()
}

/// The hex SHA-256 of the canonical form of `{"args", "principal", "tenant", "tool"}`.
pub fn digest(tenant: &str, principal: &str, tool: &str, args: &Json) -> String {
    let mut call = String::with_capacity(512);
    call.push_str("{\"args\":");
    args.write_canonical(&mut call);
    for (key, value) in [(",\"principal\":", principal), (",\"tenant\":", tenant), (",\"tool\":", tool)] {
        call.push_str(key);
        write_string(value, &mut call);
    }
    call.push('}');
    sha256_hex(call.as_bytes())
}

/// The [`digest`] of the call in `request`.
pub fn digest_of(Request { principal, tool, args, .. }: &Request) -> String {
    digest(&principal.tenant, &principal.id, tool, args)
}

/// The SHA-256 of `bytes`, in lower-case hex.
pub fn sha256_hex(bytes: &[u8]) -> String {
    to_hex(Sha256::digest(bytes).into())
}

/// A hash in hex. Every decision writes several, and `hex::encode` goes a character at a time.
pub fn to_hex(hash: [u8; 32]) -> String {
    let mut digits = [0; 64];
    hex::encode_to_slice(hash, &mut digits)
        .ok()
        .and_then(|()| String::from_utf8(digits.into()).ok())
        .unwrap_or_default()
}

/// 128 random bits, safe in a URL. It never starts with `-`, so that a command line cannot mistake it for an option.
#[cfg(feature = "permit")]
pub fn random_id() -> Result<String, getrandom::Error> {
    loop {
        let mut bits = [0; 16];
        getrandom::fill(&mut bits)?;
        let id = URL_SAFE_NO_PAD.encode(bits);
        if !id.starts_with('-') {
            return Ok(id);
        }
    }
}
