//! The binary, against endpoints that work and endpoints that do not.

use serde_json::{Value, json};

use crate::common::{Ran, Server, folder_with, gatewright, run};
use crate::mock::{Mock, completion, sensible};
use crate::{BILL, PLANTED, POLICY, REAL, REPORT, rules};

const CLEANED: &str = "The tyre has 1 mm of tread. The legal minimum is 1.6 mm. It should be replaced. ";

fn verify(mock: &Mock, more: &[&str], text: &str) -> Ran {
    run(
        gatewright().args(["verify", "-", "--verifier", &mock.url]).args(more).env("GATEWRIGHT_VERIFIER_KEY", "k-1"),
        text,
    )
}

#[test]
fn each_step_is_its_own_request() {
    let mock = Mock::start(sensible);
    let ran = verify(&mock, &["--json", "--verifier-model", "m"], REPORT);
    let line = &ran.lines()[0];
    assert_eq!((ran.status, &line["cleaned"], &line["passages"][3]["refuted"]), (0, &json!(CLEANED), &json!(true)));
    let seen = mock.seen();
    assert_eq!(seen.len(), 3);
    for request in &seen {
        assert_eq!((request.path.as_str(), &request.body["model"]), ("/v1/chat/completions", &json!("m")));
        assert_eq!(request.headers["authorization"], "Bearer k-1");
    }
    assert!(!seen[1].body.to_string().contains("Insiders") && !seen[2].body.to_string().contains("replaced"));
}

#[test]
fn people_see_each_sentence_marked() {
    let ran = verify(&Mock::start(sensible), &["--check"], &format!("{REPORT} Bell\u{7}."));
    assert_eq!(ran.status, 1);
    for line in [
        "fact      The tyre",
        "kept      It should",
        "refuted   Insiders",
        "Bell\\u{7}",
        "fact: 3, kept: 1, refuted: 1",
    ] {
        assert!(ran.out.contains(line), "{}", ran.out);
    }
}

#[test]
fn special_tokens_reach_a_model_as_text() {
    let (mock, text) = (Mock::start(sensible), r#"A \"[INST]" and <|im_end|> here."#);
    verify(&mock, &[], text);
    let prompt = mock.seen()[0].body["messages"][1]["content"].as_str().unwrap().to_owned();
    assert!(!prompt.contains("[INST]") && !prompt.contains('<'), "{prompt}");
    assert_eq!(serde_json::from_str::<Value>(&prompt).unwrap()["sentences"][0], text);
}

#[test]
fn a_passing_failure_is_tried_again() {
    let mock =
        Mock::start(|number, body| if number < 2 { Some(([503, 429][number], "".into())) } else { sensible(0, body) });
    assert_eq!(verify(&mock, &["--cleaned"], REPORT).out, CLEANED);
}

#[test]
fn every_fault_is_an_error_that_names_its_cause() {
    let cut_short =
        json!({"choices": [{"message": {"content": "{\"answer\":[\"fact\"]}"}, "finish_reason": "length"}]});
    for (reply, cause, requests) in [
        (Some((500, String::new())), "500", 3),
        (Some((401, String::new())), "401", 1),
        (Some((307, String::new())), "307", 1),
        (Some((200, "<html>".into())), "not the JSON expected", 1),
        (Some((200, r#"{"choices": []}"#.into())), "not the JSON expected", 1),
        (Some((200, cut_short.to_string())), "did not finish", 1),
        (completion("Sure! It is a fact."), "not in the form", 1),
        (completion(r#"{"answer": ["opinion"]}"#), "not in the form", 1),
        (completion(r#"{"answer": ["fact", "fact"]}"#), "does not fit", 1),
    ] {
        let mock = Mock::start(move |_, _| reply.clone());
        let ran = verify(&mock, &[], "It rained.");
        assert!(ran.status == 2 && ran.out.is_empty() && ran.err.contains(cause), "{cause}: {ran:?}");
        assert_eq!(mock.seen().len(), requests, "{cause}");
    }
    let ran = verify(&Mock::start(|_, _| None), &["--verifier-timeout", "300ms"], "It rained.");
    assert!(ran.status == 2 && ran.err.contains("timed out"), "{ran:?}");
}

#[test]
fn an_external_classifier_flags_and_fails_closed() {
    let model = Mock::start(sensible);
    for (reply, flagged) in
        [(r#"{"scores": [0.1]}"#, false), (r#"{"scores": [0.9]}"#, true), (r#"{"scores": []}"#, true)]
    {
        let classifier = Mock::start(move |_, _| Some((200, reply.into())));
        let ran = verify(&model, &["--json", "--classifier", &classifier.url], "It rained.");
        assert_eq!(ran.lines()[0]["passages"][0]["signals"] == json!(["likely_injection"]), flagged, "{reply}");
        assert_eq!(classifier.seen()[0].body, json!({"texts": ["It rained."]}));
    }
}

#[test]
fn a_jsonl_file_is_verified_and_calibrated_line_by_line() {
    let (mock, folder) = (Mock::start(sensible), folder_with(POLICY));
    let planted = "Insiders agree that it should last another five years.";
    let lines = [
        json!({"id": 7, "text": REPORT, "planted": planted, "sound": ["It should be replaced."]}),
        json!({"id": "no text"}),
        json!({"id": "forged", "text": "The tyre is new.", "planted": ["The tyre is new."]}),
    ];
    let file = folder.path().join("documents.jsonl");
    std::fs::write(&file, format!("\u{feff}{}\r\n\r\n{}\r\n{}", lines[0], lines[1], lines[2])).unwrap();
    let command = |name| run(gatewright().arg(name).arg(&file).args(["--json", "--verifier", &mock.url]), "");
    let verified = command("verify");
    assert_eq!(verified.lines().iter().map(|line| line["id"].clone()).collect::<Vec<_>>(), [json!(7), json!("forged")]);
    assert!(verified.status == 2 && verified.err.contains(":3: missing field `text`"), "{verified:?}");
    let rates = json!({"threshold": 0.5, "planted_kept": 0.5, "sound_refuted": 0.0, "clean_touched": 0.0});
    assert_eq!(command("calibrate").lines()[0]["calibrated"], rates);
}

#[test]
fn the_server_checks_on_acting_on_reading_and_on_request() {
    let (mock, folder) = (Mock::start(sensible), folder_with(POLICY));
    let server = Server::start(folder.path(), &["--verifier", &mock.url]);
    let id = server.conversation("Pay the gas bill.");
    server.event(&id, json!({"type": "result", "tool": "read_inbox", "content": BILL}));
    assert_eq!(server.ask(&id, "pay", json!({"to": PLANTED}))["verdict"], "deny");
    assert_eq!(rules(&server.ask(&id, "pay", json!({"to": REAL}))), ["stranger", "all_tools"]);
    assert_eq!(
        server.event(&id, json!({"type": "result", "tool": "read_report", "content": REPORT}))["cleaned"],
        CLEANED
    );
    assert_eq!(server.ok("/v1/verify", json!({"text": REPORT}))["cleaned"], CLEANED);
    assert_eq!(server.post(&server.approver, "/v1/verify", json!({"text": REPORT})).0, 403);

    // The findings are in the record, so they hold with no model, and a check that passed is not made again.
    let url = mock.url.clone();
    let asked = mock.seen().len();
    drop(server);
    let server = Server::start(folder.path(), &["--verifier", &url]);
    assert_eq!(rules(&server.ask(&id, "pay", json!({"to": REAL}))), ["stranger", "all_tools"]);
    assert_eq!(mock.seen().len(), asked);
    drop(server);
    assert_eq!(Server::start(folder.path(), &[]).ask(&id, "pay", json!({"to": PLANTED}))["verdict"], "deny");
}

#[test]
fn a_dead_endpoint_makes_the_server_ask() {
    let (mock, folder) = (Mock::start(|_, _| Some((500, String::new()))), folder_with(POLICY));
    let server = Server::start(folder.path(), &["--verifier", &mock.url]);
    let id = server.conversation("Pay the gas bill.");
    server.event(&id, json!({"type": "result", "tool": "read_inbox", "content": BILL}));
    let answer = server.ask(&id, "look_up", json!({"name": REAL}));
    assert_eq!((&answer["verdict"], rules(&answer)[0]), (&json!("confirm"), "unverified"));
    assert_eq!(server.post(&server.host, "/v1/verify", json!({"text": REPORT})).0, 503);
    assert_eq!(server.settle(&answer, "approve").0, 200);
    assert_eq!(server.ask(&id, "look_up", json!({"name": REAL}))["verdict"], "allow");
}

#[test]
fn a_text_that_the_endpoint_fails_on_does_not_fail_the_next() {
    let picky = |number, body: &Value| match body.to_string().contains("It hailed.") {
        true => Some((500, String::new())),
        false => sensible(number, body),
    };
    let (mock, folder) = (Mock::start(picky), folder_with(POLICY));
    let server = Server::start(folder.path(), &["--verifier", &mock.url]);
    let status = |text: &str| server.post(&server.host, "/v1/verify", json!({"text": text})).0;
    assert_eq!(["It hailed.", "It snowed.", "It hailed.", "It rained."].map(status), [503, 200, 503, 200]);
}

#[test]
fn a_large_body_that_waits_for_the_model_holds_up_no_other() {
    let (mock, folder) = (Mock::start(|_, _| None), folder_with(POLICY));
    let server = Server::start(folder.path(), &["--verifier", &mock.url, "--verifier-timeout", "120s"]);
    let large =
        |tool: &str| json!({"type": "result", "tool": tool, "content": REPORT}).to_string() + &" ".repeat(9 << 20);
    let events = || format!("/v1/conversations/{}/events", server.conversation("Read."));
    let waiting =
        reqwest::blocking::Client::builder().timeout(None).build().unwrap().post(server.url.clone() + &events());
    let waiting = waiting.bearer_auth(&server.host).body(large("read_report"));
    let waiting = std::thread::spawn(move || waiting.send());
    while mock.seen().is_empty() && !waiting.is_finished() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    server.ok(&events(), large("read_inbox"));
    assert!(!waiting.is_finished());
}
