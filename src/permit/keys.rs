//! Ed25519 keys and compact JWS (RFC 7515, RFC 8037).

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ed25519_dalek::{Signature, Signer, VerifyingKey};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::PermitError;
use crate::model::from_json;

/// The gate's private key.
#[derive(Clone)]
pub struct SigningKey {
    key: ed25519_dalek::SigningKey,
    jwk: Jwk,
    /// The encoded header and its dot, which every token shares.
    header: String,
}

/// A public key. It has no `alg`, because JWT libraries disagree on the name of this one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Jwk {
    /// `OKP`.
    pub kty: String,
    /// `Ed25519`.
    pub crv: String,
    /// The key, in base64url.
    pub x: String,
    /// Its RFC 7638 thumbprint.
    pub kid: String,
    /// `sig`.
    #[serde(rename = "use")]
    pub usage: String,
}

/// The public keys that a gate signs with, as `/.well-known/jwks.json` serves them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Jwks {
    /// The keys.
    pub keys: Vec<Jwk>,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    crit: Option<IgnoredAny>,
}

impl SigningKey {
    /// A new key from the system's randomness.
    pub fn generate() -> Result<SigningKey, getrandom::Error> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed)?;
        Ok(SigningKey::from_seed(seed))
    }

    /// The key that `seed` stands for.
    pub fn from_seed(seed: [u8; 32]) -> SigningKey {
        let key = ed25519_dalek::SigningKey::from_bytes(&seed);
        let x = URL_SAFE_NO_PAD.encode(key.verifying_key().as_bytes());
        let kid = URL_SAFE_NO_PAD.encode(Sha256::digest(format!(r#"{{"crv":"Ed25519","kty":"OKP","x":"{x}"}}"#)));
        let header = URL_SAFE_NO_PAD.encode(format!(r#"{{"alg":"EdDSA","kid":"{kid}"}}"#)) + ".";
        SigningKey { key, header, jwk: Jwk { kty: "OKP".into(), crv: "Ed25519".into(), x, kid, usage: "sig".into() } }
    }

    /// The secret to store.
    pub fn seed(&self) -> [u8; 32] {
        self.key.to_bytes()
    }

    /// The RFC 7638 thumbprint that tokens name this key by.
    pub fn kid(&self) -> &str {
        &self.jwk.kid
    }

    /// The public key.
    pub fn jwk(&self) -> Jwk {
        self.jwk.clone()
    }

    /// `claims` as a compact JWS. If they cannot be serialised the payload is empty, which [`Jwks::open`] rejects.
    pub fn sign(&self, claims: &impl Serialize) -> String {
        let mut payload = Vec::with_capacity(384);
        if serde_json::to_writer(&mut payload, claims).is_err() {
            payload.clear();
        }
        let mut token = String::with_capacity(self.header.len() + payload.len() * 4 / 3 + 96);
        token.push_str(&self.header);
        URL_SAFE_NO_PAD.encode_string(&payload, &mut token);
        let signature = self.key.sign(token.as_bytes());
        token.push('.');
        URL_SAFE_NO_PAD.encode_string(signature.to_bytes(), &mut token);
        token
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SigningKey").field("kid", &self.kid()).finish_non_exhaustive()
    }
}

impl Jwks {
    /// The claims of `token`, if one of these keys signed it. Nothing else is checked: for a permit, use
    /// [`verify_permit`](super::verify_permit).
    pub fn open<T: DeserializeOwned>(&self, token: &str) -> Result<T, PermitError> {
        from_json(&self.payload(token)?).map_err(|_| PermitError::Malformed)
    }

    /// The bytes that `token` carries, if one of these keys signed it.
    pub fn payload(&self, token: &str) -> Result<Vec<u8>, PermitError> {
        let decode = |part| URL_SAFE_NO_PAD.decode(part).map_err(|_| PermitError::Malformed);
        let (signed, signature) = token.rsplit_once('.').ok_or(PermitError::Malformed)?;
        let (header, payload) = signed.split_once('.').ok_or(PermitError::Malformed)?;
        let header: Header = from_json(&decode(header)?).map_err(|_| PermitError::Malformed)?;
        // RFC 9864 renames `EdDSA` to `Ed25519`, so accept both.
        if !matches!(header.alg.as_str(), "EdDSA" | "Ed25519") || header.crit.is_some() {
            return Err(PermitError::Algorithm);
        }
        let signature = Signature::from_slice(&decode(signature)?).map_err(|_| PermitError::Malformed)?;
        let named = self.keys.iter().filter(|jwk| header.kid.as_ref().is_none_or(|kid| *kid == jwk.kid));
        let mut keys = named.filter_map(Jwk::verifying_key).peekable();
        keys.peek().ok_or(PermitError::UnknownKey)?;
        if !keys.any(|key| key.verify_strict(signed.as_bytes(), &signature).is_ok()) {
            return Err(PermitError::Signature);
        }
        decode(payload)
    }
}

impl Jwk {
    fn verifying_key(&self) -> Option<VerifyingKey> {
        let bytes = URL_SAFE_NO_PAD.decode(&self.x).ok().filter(|_| self.kty == "OKP" && self.crv == "Ed25519")?;
        VerifyingKey::try_from(bytes.as_slice()).ok()
    }
}
