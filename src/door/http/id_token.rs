//! Checks an OpenID Connect ID token, as section 3.1.3.7 of that specification asks.

use aws_lc_rs::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Deserialize;
use serde_json::Value;

/// How far the provider's clock may be from ours, in seconds.
const LEEWAY: i64 = 60;

/// A provider's public keys.
#[derive(Deserialize)]
pub struct KeySet {
    keys: Vec<Key>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Key {
    kid: Option<String>,
    #[serde(rename = "use")]
    purpose: Option<String>,
    kty: String,
    crv: String,
    n: String,
    e: String,
    x: String,
    y: String,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
}

/// What a token must say to be the answer to one sign-in.
pub struct Expected<'a> {
    /// The provider.
    pub issuer: &'a str,
    /// This server, as the provider knows it.
    pub client_id: &'a str,
    /// What the sign-in began with.
    pub nonce: &'a str,
    /// Seconds since 1970.
    pub now: i64,
}

fn decode(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()
}

impl Key {
    /// `Some` if `signature` is this key's over `message`. No algorithm with a shared secret, or with none, is known.
    fn verify(&self, alg: &str, message: &[u8], signature: &[u8]) -> Option<()> {
        let rsa = |scheme| {
            RsaPublicKeyComponents { n: decode(&self.n)?, e: decode(&self.e)? }.verify(scheme, message, signature).ok()
        };
        let point = || Some([vec![4], decode(&self.x)?, decode(&self.y)?].concat());
        let curve = |scheme, key: Vec<u8>| UnparsedPublicKey::new(scheme, key).verify(message, signature).ok();
        match (alg, self.kty.as_str(), self.crv.as_str()) {
            ("RS256", "RSA", _) => rsa(&signature::RSA_PKCS1_2048_8192_SHA256),
            ("RS384", "RSA", _) => rsa(&signature::RSA_PKCS1_2048_8192_SHA384),
            ("RS512", "RSA", _) => rsa(&signature::RSA_PKCS1_2048_8192_SHA512),
            ("PS256", "RSA", _) => rsa(&signature::RSA_PSS_2048_8192_SHA256),
            ("ES256", "EC", "P-256") => {
                curve(&signature::ECDSA_P256_SHA256_FIXED as &dyn signature::VerificationAlgorithm, point()?)
            }
            ("ES384", "EC", "P-384") => curve(&signature::ECDSA_P384_SHA384_FIXED, point()?),
            ("EdDSA" | "Ed25519", "OKP", "Ed25519") => curve(&signature::ED25519, decode(&self.x)?),
            _ => None,
        }
    }
}

/// The claims of `token`, or why it is refused.
pub fn verify(token: &str, keys: &KeySet, expected: &Expected) -> Result<Value, &'static str> {
    let read = || {
        let (signed, signature) = token.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let header: Header = serde_json::from_slice(&decode(header)?).ok()?;
        Some((signed, header, serde_json::from_slice::<Value>(&decode(claims)?).ok()?, decode(signature)?))
    };
    let (signed, header, claims, signature) = read().ok_or("it is not a signed JWT")?;
    let may_sign =
        |key: &&Key| (header.kid.is_none() || key.kid == header.kid) && key.purpose.as_deref() != Some("enc");
    if !keys.keys.iter().filter(may_sign).any(|key| key.verify(&header.alg, signed.as_bytes(), &signature).is_some()) {
        return Err("none of the provider's keys signed it");
    }
    let text = |name| claims.get(name).and_then(Value::as_str);
    let time = |name| claims.get(name).and_then(Value::as_f64).map(|time| time as i64);
    let audiences =
        claims.get("aud").map_or(&[][..], |aud| aud.as_array().map_or(std::slice::from_ref(aud), Vec::as_slice));
    let is_ours = audiences.iter().any(|audience| audience == expected.client_id)
        && text("azp").map_or(audiences.len() == 1, |party| party == expected.client_id);
    let checks = [
        (text("iss") == Some(expected.issuer), "it is from another issuer"),
        (is_ours, "it is for another client"),
        (text("nonce") == Some(expected.nonce), "it answers another sign-in"),
        (time("exp").is_some_and(|end| expected.now - LEEWAY < end), "it has expired"),
        (time("nbf").is_none_or(|start| start <= expected.now + LEEWAY), "it is not valid yet"),
        (text("sub").is_some_and(|subject| !subject.is_empty()), "it names nobody"),
    ];
    match checks.into_iter().find(|(holds, _)| !holds) {
        Some((_, why)) => Err(why),
        None => Ok(claims),
    }
}
