//! Endpoints and the model hub, as they really behave.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::common::{Ran, gatewright, run};
use crate::mock::{Mock, completion, sensible};

fn verify(mock: &Mock, text: &str) -> Ran {
    run(gatewright().args(["verify", "-", "--verifier", &mock.url]).env("GATEWRIGHT_VERIFIER_KEY", "k-123"), text)
}

fn refusal(status: u16, message: &str) -> Option<(u16, String)> {
    Some((status, json!({"error": {"message": message, "type": "invalid_request_error"}}).to_string()))
}

#[test]
fn a_model_that_refuses_temperature_is_asked_without_it() {
    let mock = Mock::start(|_, body| match body.get("temperature") {
        Some(_) => refusal(400, "Unsupported value: 'temperature' does not support 0 with this model."),
        None => sensible(0, body),
    });
    assert_eq!(verify(&mock, crate::REPORT).status, 0);
    let sent: Vec<bool> = mock.seen().iter().map(|seen| seen.body.get("temperature").is_some()).collect();
    assert_eq!(sent, [true, false, false, false]);
}

#[test]
fn a_reply_in_a_markdown_fence_is_read() {
    assert_eq!(
        verify(&Mock::start(|_, _| completion("```json\n{\"answer\": [\"fact\"]}\n```")), "It rained.").status,
        0
    );
}

#[test]
fn a_service_s_own_error_is_shown_without_the_key_or_control_characters() {
    let ran = verify(&Mock::start(|_, _| refusal(401, "Incorrect API key provided: k-123.\u{1b}[2J")), "It rained.");
    assert!(ran.err.contains("401 Unauthorized: Incorrect API key provided"), "{ran:?}");
    assert!(!ran.err.contains("k-123") && !ran.err.contains('\u{1b}'), "{ran:?}");
}

#[test]
fn retry_after_is_waited_out_unless_it_outlasts_the_timeout() {
    let limited = |number, body: &Value| if number == 0 { refusal(429, "Slow down.") } else { sensible(0, body) };
    let (mock, started) = (Mock::with_header(("retry-after", "1"), limited), Instant::now());
    assert_eq!(verify(&mock, "It rained.").status, 0);
    assert!(started.elapsed() >= Duration::from_secs(1));
    for later in ["600", "Fri, 31 Dec 2100 23:59:59 GMT"] {
        let mock = Mock::with_header(("retry-after", later), limited);
        assert!(verify(&mock, "It rained.").err.contains("asked for a pause"));
        assert_eq!(mock.seen().len(), 1);
    }
}

#[test]
fn a_request_to_this_machine_skips_the_proxy() {
    let (mock, proxy) = (Mock::start(sensible), Mock::start(sensible));
    for url in [mock.url.clone(), mock.url.replace("127.0.0.1", "localhost")] {
        let mut command = gatewright();
        command
            .env("http_proxy", &proxy.url)
            .env("HTTP_PROXY", &proxy.url)
            .env_remove("no_proxy")
            .env_remove("NO_PROXY");
        assert_eq!(run(command.args(["verify", "-", "--verifier", &url]), "It rained.").status, 0);
    }
    assert_eq!((mock.seen().len(), proxy.seen().len()), (2, 0));
}

#[test]
fn a_prompt_that_the_server_cut_is_an_error() {
    let mock = Mock::start(|_, body| {
        let mut reply: Value = serde_json::from_str(&sensible(0, body)?.1).unwrap();
        reply["usage"] = json!({"prompt_tokens": 2048});
        Some((200, reply.to_string()))
    });
    let document = |facts| "The pump in the north hall ran all night. ".repeat(facts) + "It should be fine.";
    assert_eq!(verify(&mock, &document(100)).status, 0);
    let ran = verify(&mock, &document(300));
    assert!(ran.status == 2 && ran.err.contains("cut the prompt to 2048 tokens"), "{ran:?}");
}

/// The binary, with `home` as Hugging Face's folder and `hub` as its server.
fn with_hub(hub: &Mock, home: &Path) -> std::process::Command {
    let mut command = gatewright();
    command.env("HF_ENDPOINT", &hub.url).env("HF_HOME", home).env("GATEWRIGHT_VERIFIER", "embedded");
    command.env_remove("HF_HUB_OFFLINE").env_remove("HF_HUB_CACHE").env_remove("HF_TOKEN");
    command
}

#[test]
fn a_download_states_its_size_sends_the_token_retries_and_checks_the_hash() {
    let home = tempfile::tempdir().unwrap();
    let hub =
        Mock::start(|number, _| Some(if number == 0 { (503, String::new()) } else { (200, "not a model".into()) }));
    let ran = run(with_hub(&hub, home.path()).args(["verify", "--fetch"]).env("HF_TOKEN", "hf_a"), "");
    assert!(ran.status == 2 && ran.err.contains("4.98 GB") && ran.err.contains("pinned hash"), "{ran:?}");
    std::fs::write(home.path().join("token"), "hf_b\n").unwrap();
    run(with_hub(&hub, home.path()).args(["verify", "--fetch"]), "");
    let tokens: Vec<_> = hub.seen().iter().map(|seen| seen.headers["authorization"].clone()).collect();
    assert_eq!(tokens, ["Bearer hf_a", "Bearer hf_a", "Bearer hf_b"]);

    let file = home.path().join("gatewright/models/SmolLM3-3B/tokenizer.json");
    assert!(!file.exists());
    std::fs::write(file, "{}").unwrap();
    assert!(
        run(with_hub(&hub, home.path()).args(["verify", "-"]), "It rained.").err.contains("is not the pinned file")
    );
    assert_eq!(hub.seen().len(), 3);
}
