//! What a passkey's signature must be, and what `audit verify` finds. A real authenticator is in `tests/browser/`.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use gatewright::internals::auth::{Passkey, approval_challenge, enrolment_challenge};
use gatewright::internals::store::Location;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::common::approving::{id, start};
use crate::common::{Ran, Server, gatewright, run};
use crate::visitor::{Visitor, operate, path, status};

/// User present and user verified.
const VERIFIED: u8 = 5;

struct Device {
    key: Ed25519KeyPair,
    passkey: Passkey,
}

impl Device {
    fn new(server: &Server, id: &str) -> Device {
        let key = Ed25519KeyPair::generate().unwrap();
        let public_key = URL_SAFE_NO_PAD.encode(key.public_key().as_der().unwrap().as_ref());
        Device {
            key,
            passkey: Passkey { id: URL_SAFE_NO_PAD.encode(id), public_key, algorithm: -8, origin: server.url.clone() },
        }
    }

    fn sign(&self, challenge: &str, origin: &str, flags: u8) -> String {
        let client = json!({"type": "webauthn.get", "challenge": challenge, "origin": origin}).to_string();
        let data = [Sha256::digest("127.0.0.1").as_slice(), &[flags, 0, 0, 0, 0]].concat();
        let signature = self.key.sign(&[data.as_slice(), &Sha256::digest(&client)].concat());
        let [data, client, signature] =
            [&data, client.as_bytes(), signature.as_ref()].map(|bytes| URL_SAFE_NO_PAD.encode(bytes));
        json!({"id": self.passkey.id, "authenticator_data": data, "client_data": client, "signature": signature})
            .to_string()
    }

    fn sign_for(&self, asked: &Value) -> String {
        self.sign(&challenge(asked), &self.passkey.origin, VERIFIED)
    }

    fn enrol(&self, visitor: &Visitor, voucher: &str) -> u16 {
        let (page, Passkey { id, public_key, .. }) = (visitor.get("/passkeys"), &self.passkey);
        let fields = [
            ("csrf", page.field("csrf")),
            ("credential", id),
            ("public_key", public_key),
            ("algorithm", "-8"),
            ("voucher", voucher),
        ];
        visitor.post("/passkeys", &fields).status
    }
}

fn challenge(asked: &Value) -> String {
    approval_challenge(id(asked), asked["digest"].as_str().unwrap(), false)
}

fn approve(visitor: &Visitor, asked: &Value, signature: &str) -> u16 {
    let (page, digest) = (visitor.get(&path(asked)), asked["digest"].as_str().unwrap());
    visitor
        .post(
            &path(asked),
            &[("csrf", page.field("csrf")), ("digest", digest), ("decision", "approve"), ("signature", signature)],
        )
        .status
}

fn deploy(server: &Server) -> Value {
    server.ok("/v1/authorize", json!({"principal": {"id": "ann"}, "tool": "deploy", "args": {"version": "7"}}))
}

fn verify(server: &Server, more: &[&str]) -> Ran {
    run(gatewright().args(["audit", "verify", "--state"]).arg(&server.state).args(more), "")
}

#[test]
fn only_the_approvers_own_signature_over_this_request_approves_it() {
    let (_folder, server) = start(&[]);
    let (bo, cy) = (Visitor::named(&server, "bo", "default"), Visitor::named(&server, "cy", "default"));
    let (device, asked) = (Device::new(&server, "one"), deploy(&server));
    bo.get(&path(&asked)).has(&["you have none"]);
    assert_eq!([device.enrol(&Visitor::with_token(&server), ""), device.enrol(&bo, "")], [403, 303]);
    let refused = [
        String::new(),
        Device::new(&server, "one").sign_for(&asked),
        device.sign(&approval_challenge(id(&asked), "00", false), &server.url, VERIFIED),
        device.sign(&approval_challenge(id(&asked), asked["digest"].as_str().unwrap(), true), &server.url, VERIFIED),
        device.sign(&challenge(&asked), "https://other.example", VERIFIED),
        device.sign(&challenge(&asked), &server.url, 1),
    ];
    refused.iter().for_each(|signature| assert_eq!(approve(&bo, &asked, signature), 403, "{signature}"));
    assert_eq!((approve(&cy, &asked, &device.sign_for(&asked)), server.settle(&asked, "approve").0), (403, 403));
    assert_eq!(status(&server, &asked), "pending");
    assert_eq!(approve(&bo, &asked, &device.sign_for(&asked)), 303);
    assert_eq!(deploy(&server)["verdict"], "allow");
    assert_eq!(approve(&bo, &deploy(&server), &device.sign_for(&asked)), 403);
    assert!(verify(&server, &[]).out.contains("1 approvals are signed by a passkey"));

    let second = Device::new(&server, "two");
    let vouch = |by: &Device| by.sign(&enrolment_challenge("default", "bo", &second.passkey), &server.url, VERIFIED);
    assert_eq!(
        [second.enrol(&bo, ""), second.enrol(&bo, &vouch(&second)), second.enrol(&bo, &vouch(&device))],
        [403, 403, 303]
    );
    assert_eq!(verify(&server, &[]).status, 0);
}

#[test]
fn an_audit_finds_an_approval_that_the_store_was_edited_to_take_unsigned() {
    let (_folder, server) = start(&[]);
    let asked = deploy(&server);
    let edit = r#"UPDATE approvals SET terms = replace(terms, '"passkey":true', '"passkey":false')"#;
    Location::File(server.state.join("gate.db")).connect().unwrap().script(edit).unwrap();
    assert_eq!(server.settle(&asked, "approve").0, 200);
    let found = verify(&server, &[]);
    assert!(found.status == 1 && found.out.contains("approves a request without the passkey"), "{found:?}");
}

#[test]
fn an_audit_finds_a_permit_for_which_nobody_signed() {
    let (_folder, server) = start(&[]);
    deploy(&server);
    Location::File(server.state.join("gate.db"))
        .connect()
        .unwrap()
        .script("UPDATE approvals SET status = 'approved'")
        .unwrap();
    assert_eq!(deploy(&server)["verdict"], "allow");
    let found = verify(&server, &[]);
    assert!(found.status == 1 && found.out.contains("permits a call without the passkey"), "{found:?}");
}

#[test]
fn an_auditors_list_finds_a_passkey_that_was_put_in_the_approvers_place() {
    let (folder, server) = start(&[]);
    let (bo, own, planted) =
        (Visitor::named(&server, "bo", "default"), Device::new(&server, "one"), Device::new(&server, "two"));
    own.enrol(&bo, "");
    let (list, asked) = (folder.path().join("passkeys.jsonl"), deploy(&server));
    std::fs::write(&list, operate(&server, &["approvers", "passkeys"])).unwrap();
    approve(&bo, &asked, &own.sign_for(&asked));
    assert_eq!(
        (deploy(&server)["verdict"].clone(), verify(&server, &["--passkeys", list.to_str().unwrap()]).status),
        ("allow".into(), 0)
    );
    operate(&server, &["approvers", "remove-passkeys", "bo"]);
    let asked = deploy(&server);
    assert_eq!([planted.enrol(&bo, ""), approve(&bo, &asked, &planted.sign_for(&asked))], [303, 303]);
    let found = verify(&server, &["--passkeys", list.to_str().unwrap()]);
    assert!(found.status == 1 && found.out.contains(&planted.passkey.fingerprint()), "{found:?}");
}
