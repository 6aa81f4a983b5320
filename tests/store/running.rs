//! Reloading, observe mode, metrics and logs.

use std::fs;

use serde_json::{Value, json};

use crate::common::Server;
use crate::rig::{KNOWN, POLICY, Rig, STRANGER, call, eventually, pay, redeem, verdict};

on_both!(observe_mode_records_verdicts_and_signs_no_permit_for_a_refusal);

const QUIET: &str = "deny quiet on ping\n  because \"No pings.\"\n";

fn ping(server: &Server) -> String {
    verdict(&server.ok("/v1/authorize", call("ping", json!({}))))
}

fn metrics(server: &Server) -> String {
    let http = reqwest::blocking::Client::builder().tls_certs_only([]).no_proxy().build().unwrap();
    http.get(format!("{}/metrics", server.url)).send().unwrap().text().unwrap()
}

#[test]
fn a_changed_policy_is_loaded_and_a_bad_save_is_not() {
    let rig = Rig::sqlite();
    let server = rig.serve();
    assert_eq!(ping(&server), "allow all");
    let strict = format!("{POLICY}\n{QUIET}");
    fs::rename(rig.write("policy.gate.tmp", &strict), rig.path("policy.gate")).unwrap();
    eventually("the rule is in force", || ping(&server) == "deny quiet");

    let cut = &strict[..strict.find("\n  because \"Everything").unwrap()];
    let saves = [
        (Some("allow on on"), "policy.gate:1"),
        (Some(""), "is empty"),
        (Some(cut), "cut short"),
        (None, "cannot read"),
    ];
    for (text, cause) in saves {
        match text {
            Some(text) => drop(rig.write("policy.gate", text)),
            None => fs::remove_file(rig.path("policy.gate")).unwrap(),
        }
        eventually(cause, || rig.log().contains(cause));
        assert_eq!(ping(&server), "deny quiet");
        assert_eq!(server.get("", "/healthz").1["policy_stale"], true);
        assert!(metrics(&server).contains("gatewright_policy_stale 1\n"));
    }
    rig.write("policy.gate", POLICY);
    eventually("the rule is gone", || ping(&server) == "allow all");
    assert_eq!(server.get("", "/healthz").1["policy_stale"], false);
    assert!(metrics(&server).contains("gatewright_policy_reloads_total{outcome=\"loaded\"} 2\n"));
    rig.assert_sound();
}

#[test]
#[cfg(unix)]
fn a_folder_behind_a_swapped_link_is_followed() {
    let rig = Rig::sqlite();
    let point_at = |version: &str, more: &str| {
        fs::create_dir(rig.path(version)).unwrap();
        rig.write(&format!("{version}/main.gate"), POLICY);
        rig.write(&format!("{version}/more.gate"), more);
        std::os::unix::fs::symlink(version, rig.path("link")).unwrap();
        fs::rename(rig.path("link"), rig.path("policy.gate")).unwrap();
    };
    point_at("v1", "# Nothing yet.\n");
    let server = rig.serve();
    assert_eq!(ping(&server), "allow all");
    point_at("v2", QUIET);
    eventually("the new folder is in force", || ping(&server) == "deny quiet");
    rig.write("v2/more.gate", "");
    eventually("the emptied file is refused", || rig.log().contains("more.gate is empty"));
    assert_eq!(ping(&server), "deny quiet");
    fs::remove_file(rig.path("v2/more.gate")).unwrap();
    eventually("the deleted file's rule is gone", || ping(&server) == "allow all");
    rig.assert_sound();
}

fn observe_mode_records_verdicts_and_signs_no_permit_for_a_refusal(rig: Rig) {
    let rules = "deny locked on read_vault\ndeny hush on ping when secret in conversation.labels\n";
    rig.write("policy.gate", &format!("{POLICY}\n{rules}"));
    let (watching, enforcing) = (rig.serve_with(&["--observe"]), rig.serve());
    let chat = watching.conversation(&format!("Pay {KNOWN}."));
    for (answer, expected, redeemed) in [
        (pay(&watching, &chat, KNOWN, 1), "allow all", 200),
        (pay(&watching, &chat, STRANGER, 1), "confirm stranger", 403),
        (watching.ask(&chat, "ping", json!({})), "allow all", 200),
        (watching.ask(&chat, "read_vault", json!({})), "deny locked", 403),
        // The denied call ran, so the vault counts as read.
        (watching.ask(&chat, "ping", json!({})), "deny hush", 403),
    ] {
        assert_eq!((verdict(&answer).as_str(), redeem(&watching, &answer)), (expected, redeemed));
        assert_eq!((&answer["enforced"], &answer["approval"]), (&json!(false), &Value::Null));
    }
    let answer = enforcing.ask(&chat, "ping", json!({}));
    assert_eq!((verdict(&answer).as_str(), &answer["enforced"]), ("deny hush", &Value::Null));
    assert!(metrics(&watching).contains("gatewright_unenforced_total 3\n"));
    rig.assert_sound();
}

#[test]
fn metrics_count_decisions_and_take_no_label_from_a_request() {
    let rig = Rig::sqlite();
    let server = rig.serve();
    ping(&server);
    (0..3).for_each(|number| drop(server.ok("/v1/authorize", call(&format!("made_up_{number}"), json!({})))));
    server.post("not-a-token", "/v1/authorize", call("ping", json!({})));
    let text = metrics(&server);
    for line in [
        r#"gatewright_decisions_total{verdict="allow"} 1"#,
        r#"gatewright_decisions_total{verdict="confirm"} 0"#,
        r#"gatewright_refusals_total{rule="undeclared_tool"} 3"#,
        r#"gatewright_errors_total{code="unauthenticated"} 1"#,
        "gatewright_decision_seconds_count 4",
    ] {
        assert!(text.lines().any(|found| found == line), "{line} is not in {text}");
    }
    assert!(!text.contains("made_up"));
    assert_eq!(rig.log(), "");
}

#[test]
fn the_log_can_be_json() {
    let rig = Rig::sqlite();
    ping(&rig.serve_with(&["--log-format", "json", "--log-level", "debug"]));
    let lines: Vec<Value> = rig.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["message"] == "decided" && line["verdict"] == "allow"), "{lines:?}");
}
