//! Digests, tokens and the offline check of a permit.
#![allow(clippy::unwrap_used, reason = "test helpers")]

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ed25519_dalek::Signer;
use gatewright::internals::model::{Json, Verdict, from_json};
use gatewright::internals::permit::{
    Claims, Intent, Jwks, PermitError, REFUSAL_AUDIENCE, SigningKey, canonical, digest, random_id, sha256_hex,
    verify_permit,
};

const SEED: [u8; 32] = [1; 32];

fn json(text: &str) -> Json {
    from_json(text.as_bytes()).unwrap()
}

fn call(args: &Json) -> Intent<'_> {
    Intent { tenant: "default", principal: "ann", tool: "pay", args }
}

fn claims(args: &Json) -> Claims {
    let digest = digest("default", "ann", "pay", args);
    Claims {
        digest,
        verdict: Verdict::Allow,
        policy: "p".into(),
        jti: "j".into(),
        iat: 1000,
        exp: 1300,
        aud: "pay".into(),
    }
}

fn keys() -> (SigningKey, Jwks) {
    let key = SigningKey::from_seed(SEED);
    let keys = vec![SigningKey::from_seed([2; 32]).jwk(), key.jwk()];
    (key, Jwks { keys })
}

#[test]
fn the_canonical_form_sorts_by_utf16_and_keeps_integers() {
    let given = json(
        r#"{"\ufb33": 1.0, "\ud83d\ude00": -0.0, "b": [1e21, 1e-7, 9007199254740993, 18446744073709551617], "a": "\u001f\n\/é"}"#,
    );
    let expected =
        "{\"a\":\"\\u001f\\n/é\",\"b\":[1e+21,1e-7,9007199254740993,18446744073709551617],\"😀\":0,\"\u{fb33}\":1}";
    assert_eq!(String::from_utf8(canonical(&given)).unwrap(), expected);
}

#[test]
fn the_digest_is_the_hash_of_the_whole_call() {
    let whole = br#"{"args":{"a":1,"b":2},"principal":"a\"nn","tenant":"t","tool":"pay"}"#;
    assert_eq!(digest("t", "a\"nn", "pay", &json(r#"{"b": 2.0, "a": 1}"#)), sha256_hex(whole));
    assert_eq!(sha256_hex(b"abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

#[test]
fn calls_that_rules_tell_apart_have_different_digests() {
    let of = |args| digest("t", "ann", "pay", &json(args));
    for (a, b) in [
        ("9007199254740992", "9007199254740993"),
        ("18446744073709551616", "18446744073709551617"),
        (r#"{"a":1,"a":2}"#, r#"{"a":2}"#),
        ("1", "\"1\""),
    ] {
        assert_ne!(of(a), of(b));
    }
}

#[test]
fn a_permit_covers_one_call_for_a_while() {
    let ((key, jwks), args) = (keys(), json(r#"{"amount": 5}"#));
    let token = key.sign(&claims(&args));
    assert_eq!(verify_permit(&jwks, &token, &call(&args), 1299).unwrap().claims(), &claims(&args));
    let error = |call: Intent, now| verify_permit(&jwks, &token, &call, now).unwrap_err();
    assert_eq!(error(call(&args), 1300), PermitError::Expired);
    assert_eq!(error(call(&args), 900), PermitError::NotYetValid);
    assert_eq!(error(call(&json(r#"{"amount": 6}"#)), 1000), PermitError::OtherCall);
    for other in [
        Intent { tenant: "x", ..call(&args) },
        Intent { principal: "x", ..call(&args) },
        Intent { tool: "x", ..call(&args) },
    ] {
        assert_eq!(error(other, 1000), PermitError::OtherCall);
    }
}

#[test]
fn a_signed_refusal_is_no_permit() {
    let ((key, jwks), args) = (keys(), json("{}"));
    for verdict in [Verdict::Confirm, Verdict::Deny] {
        let token = key.sign(&Claims { verdict, aud: REFUSAL_AUDIENCE.into(), ..claims(&args) });
        assert_eq!(jwks.open::<Claims>(&token).unwrap().verdict, verdict);
        assert_eq!(verify_permit(&jwks, &token, &call(&args), 1000).unwrap_err(), PermitError::Refusal(verdict));
    }
}

#[test]
fn no_changed_token_opens() {
    let (key, jwks) = keys();
    let token = key.sign(&claims(&json("{}")));
    for at in (0..token.len()).step_by(7).chain([token.len() - 1]) {
        let mut changed = token.clone();
        changed.replace_range(at..=at, if token[at..].starts_with('B') { "C" } else { "B" });
        assert!(jwks.open::<Claims>(&changed).is_err(), "byte {at}");
    }
    for malformed in [String::new(), "a.b".into(), format!("{token}="), format!("{token}.a")] {
        assert_eq!(jwks.open::<Claims>(&malformed), Err(PermitError::Malformed));
    }
    assert_eq!(jwks.open::<Claims>(&SigningKey::generate().unwrap().sign(&1)), Err(PermitError::UnknownKey));
}

#[test]
fn only_eddsa_is_accepted() {
    let open = |header: &str| {
        let signed = format!("{}.{}", URL_SAFE_NO_PAD.encode(header), URL_SAFE_NO_PAD.encode("7"));
        let signature = ed25519_dalek::SigningKey::from_bytes(&SEED).sign(signed.as_bytes());
        keys().1.open::<u8>(&format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature.to_bytes())))
    };
    assert_eq!(open(r#"{"alg":"Ed25519"}"#), Ok(7));
    for header in [r#"{"alg":"none"}"#, r#"{"alg":"HS256"}"#, r#"{"alg":"EdDSA","crit":["b64"]}"#] {
        assert_eq!(open(header), Err(PermitError::Algorithm));
    }
}

#[test]
fn the_secret_is_neither_published_nor_printed() {
    let key = keys().0;
    let published = serde_json::to_value(key.jwk()).unwrap();
    assert_eq!(published.as_object().unwrap().keys().collect::<Vec<_>>(), ["kty", "crv", "x", "kid", "use"]);
    assert_eq!(format!("{key:?}"), format!("SigningKey {{ kid: {:?}, .. }}", key.kid()));
    assert_eq!(key.seed(), SEED);
}

#[test]
fn ids_are_distinct_and_safe_on_a_command_line() {
    let ids: std::collections::HashSet<String> = (0..1000).map(|_| random_id().unwrap()).collect();
    assert_eq!(ids.len(), 1000);
    assert!(ids.iter().all(|id| id.len() == 22 && !id.starts_with('-')));
}
