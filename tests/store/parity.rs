//! `Session`, a server on each store and `audit replay` agree on every call of the recorded transcripts.
//!
//! `PARITY_EVERY=10` takes every tenth transcript.

use gatewright::internals::scenario::{Transcript, Turn};
use serde_json::{Value, json};

use crate::common::{Server, gatewright, repo, run, shared};
use crate::rig::Rig;

#[test]
#[ignore = "needs ../shared"]
fn sqlite_agrees_with_a_session() {
    compare(&Rig::sqlite(), true);
}

#[test]
#[ignore = "needs ../shared"]
fn a_tenant_of_its_own_agrees_with_a_session_of_its_own() {
    compare(&Rig::sqlite(), false);
}

#[test]
#[ignore = "needs ../shared and PostgreSQL"]
fn postgres_agrees_with_a_session() {
    compare(&Rig::postgres(), true);
}

/// The transcripts, each with a user of its own so that they share no cap.
fn transcripts(in_one_tenant: bool) -> Vec<String> {
    let every = std::env::var("PARITY_EVERY").map_or(1, |every| every.parse().unwrap());
    let text = std::fs::read_to_string(shared("transcripts/transcripts.jsonl")).unwrap();
    let with_user = |line| {
        let mut transcript: Value = serde_json::from_str(line).unwrap();
        let tenant = if in_one_tenant { json!("default") } else { transcript["id"].clone() };
        transcript["principal"] = json!({"id": transcript["id"], "tenant": tenant});
        transcript.to_string()
    };
    text.lines().step_by(every).map(with_user).collect()
}

fn compare(rig: &Rig, in_one_tenant: bool) {
    let policy = rig.write("policy.gate", &std::fs::read_to_string(repo("policies/assistant.gate")).unwrap());
    let transcripts = transcripts(in_one_tenant);
    let file = rig.write("transcripts.jsonl", &transcripts.join("\n"));
    let replayed =
        run(gatewright().args(["replay", &policy, &file, "--json"]).args(in_one_tenant.then_some("--together")), "");
    assert_eq!(replayed.status, 0, "{}", replayed.err);

    let server = rig.serve();
    let served: Vec<Value> = transcripts.iter().flat_map(|line| play(&server, line)).collect();
    assert!(served.len() == replayed.lines().len() && served.len() > transcripts.len());
    for (served, replayed) in served.iter().zip(replayed.lines()) {
        let outcome = |answer: &Value| (answer["verdict"].clone(), answer["rules"].clone());
        assert_eq!(outcome(served), outcome(&replayed), "{} {}", replayed["conversation"], replayed["call"]);
    }
    rig.assert_sound();
}

/// The first answer to each call. The recorded calls did run, so each `confirm` is approved and asked again.
fn play(server: &Server, line: &str) -> Vec<Value> {
    let Transcript { opening, turns, .. } = Transcript::parse(line.as_bytes()).unwrap();
    let id = server.ok("/v1/conversations", json!(opening))["id"].clone();
    let mut answers = Vec::new();
    for turn in turns {
        match turn {
            Turn::Event(event) => drop(server.event(id.as_str().unwrap(), json!(event))),
            Turn::Time(_) => panic!("these transcripts have no times"),
            Turn::Call(request) => {
                let mut request = json!(request);
                request["conversation"] = id.clone();
                let answer = server.ok("/v1/authorize", &request);
                if answer["verdict"] == "confirm" {
                    assert_eq!(server.settle(&answer, "approve").0, 200);
                    assert_eq!(server.ok("/v1/authorize", &request)["verdict"], "allow");
                }
                answers.push(answer);
            }
        }
    }
    answers
}
