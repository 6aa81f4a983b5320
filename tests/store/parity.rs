//! `Session`, a server on each store and `audit replay` agree on every call of the recorded transcripts.
//!
//! `PARITY_EVERY=10` takes every tenth transcript.

use std::sync::Arc;

use gatewright::internals::scenario::{Transcript, Turn};
use gatewright::{Assessment, Program, Request, Session};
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
    let approved =
        approve_in_a_session(std::fs::read_to_string(&policy).unwrap().parse().unwrap(), &transcripts, in_one_tenant);
    assert_eq!(approved.len(), served.len());
    for (served, assessment) in served.iter().zip(approved) {
        assert_eq!([&served["verdict"], &served["rules"]], [&json!(assessment.verdict), &json!(assessment.rules)]);
    }
    rig.assert_sound();
}

/// What [`play`] does to a server, through the library's own calls. `replay` takes a shorter way to the same state.
fn approve_in_a_session(program: Program, transcripts: &[String], in_one_tenant: bool) -> Vec<Assessment> {
    let (program, mut last, mut answers) = (Arc::new(program), None::<Session>, Vec::new());
    for line in transcripts {
        let Transcript { opening, turns, .. } = Transcript::parse(line.as_bytes()).unwrap();
        let earlier = last.take().filter(|_| in_one_tenant);
        let session = last.insert(earlier.unwrap_or_else(|| Session::new(program.clone(), opening.clone())));
        session.open(opening).unwrap();
        for turn in turns {
            match turn {
                Turn::Event(event) => drop(session.report(event).unwrap()),
                Turn::Time(now) => session.set_time(now),
                Turn::Call(request) => answers.push(authorize_and_approve(session, &request)),
            }
        }
    }
    answers
}

fn authorize_and_approve(session: &mut Session, request: &Request) -> Assessment {
    let assessment = session.authorize(request);
    session.approve(request, &assessment);
    assessment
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
