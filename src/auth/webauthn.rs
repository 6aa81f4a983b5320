//! Checks WebAuthn signatures, as section 7.2 of that specification asks. It needs no server, so an audit can do it too.

use aws_lc_rs::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::permit::sha256_hex;

/// The authenticator's flags: someone was there, and it knew them by a PIN or a fingerprint.
const USER_PRESENT: u8 = 0x01;
const USER_VERIFIED: u8 = 0x04;
/// The most characters in one field of a passkey or a signature.
const MAX_FIELD: usize = 4096;

/// The public half of a passkey. A stored format, with bytes in base64url.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Passkey {
    /// The credential's id.
    pub id: String,
    /// Its key, as a DER `SubjectPublicKeyInfo`.
    pub public_key: String,
    /// Its COSE algorithm: -7, -8 or -257.
    pub algorithm: i64,
    /// The origin of the page that made it. Its host is the relying party's id.
    pub origin: String,
}

/// What an authenticator gave for a challenge. A stored format, with bytes in base64url.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Assertion {
    /// The credential's id.
    pub id: String,
    /// `authenticatorData`.
    pub authenticator_data: String,
    /// `clientDataJSON`.
    pub client_data: String,
    /// The signature over both.
    pub signature: String,
}

#[derive(Deserialize)]
struct ClientData {
    #[serde(rename = "type")]
    kind: String,
    challenge: String,
    origin: String,
    #[serde(default, rename = "crossOrigin")]
    cross_origin: bool,
}

/// What an approver signs, in base64url. With the request's id in it, a signature approves no later copy of the call.
pub fn approval_challenge(request: &str, digest: &str, lasting: bool) -> String {
    challenge(&["gatewright approval 1", request, digest, if lasting { "lasting" } else { "once" }])
}

/// What an approver's passkey signs to vouch for another of theirs.
pub fn enrolment_challenge(tenant: &str, login: &str, new: &Passkey) -> String {
    challenge(&["gatewright passkey 1", tenant, login, &new.public_key])
}

fn challenge(lines: &[&str]) -> String {
    URL_SAFE_NO_PAD.encode(Sha256::digest(lines.join("\n")))
}

fn decode(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok().filter(|bytes| !bytes.is_empty() && text.len() <= MAX_FIELD)
}

impl Passkey {
    /// A name for its key that a person can compare: the first 128 bits of that key's SHA-256.
    pub fn fingerprint(&self) -> String {
        sha256_hex(&decode(&self.public_key).unwrap_or_default()).chars().take(32).collect()
    }

    /// Whether its fields can be read, and its key is one of its algorithm.
    pub fn is_usable(&self) -> bool {
        let parses = |(scheme, key)| signature::ParsedPublicKey::new(scheme, key).is_ok();
        decode(&self.id).is_some() && self.scheme().zip(decode(&self.public_key)).is_some_and(parses)
    }

    fn scheme(&self) -> Option<&'static dyn VerificationAlgorithm> {
        match self.algorithm {
            -7 => Some(&signature::ECDSA_P256_SHA256_ASN1),
            -8 => Some(&signature::ED25519),
            -257 => Some(&signature::RSA_PKCS1_2048_8192_SHA256),
            _ => None,
        }
    }

    /// Checks that its holder signed `challenge`, on the page that made it. The counter is not read: synced passkeys
    /// have none, and no challenge is used twice.
    pub fn verify(&self, assertion: &Assertion, challenge: &str) -> Result<(), &'static str> {
        let read = || {
            let (client_json, data) = (decode(&assertion.client_data)?, decode(&assertion.authenticator_data)?);
            let client: ClientData = serde_json::from_slice(&client_json).ok()?;
            let party = Sha256::digest(url::Url::parse(&self.origin).ok()?.host_str()?);
            let key = UnparsedPublicKey::new(self.scheme()?, decode(&self.public_key)?);
            let signed = [data.as_slice(), &Sha256::digest(&client_json)].concat();
            let flags = *data.get(party.len())?;
            Some([
                (
                    assertion.id == self.id && key.verify(&signed, &decode(&assertion.signature)?).is_ok(),
                    "the passkey did not sign it",
                ),
                (client.kind == "webauthn.get" && client.challenge == challenge, "it signs something else"),
                (
                    client.origin == self.origin && !client.cross_origin && data.starts_with(&party),
                    "it was made on another site",
                ),
                (flags & USER_PRESENT != 0 && flags & USER_VERIFIED != 0, "the device did not verify its user"),
            ])
        };
        let checks = read().ok_or("it cannot be read")?;
        checks.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, why)| Err(why))
    }
}
