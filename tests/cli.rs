//! `eval`, `replay`, `test` and `explain`, as users run them.

#![allow(clippy::unwrap_used, clippy::panic, clippy::indexing_slicing, reason = "test code")]

mod common;

use common::{Ran, folder_with, gatewright, repo, run};
use serde_json::{Value, json};

const READ: &str = r#"{"principal": {"id": "ann"}, "tool": "read_inbox", "args": {}}"#;

fn on_bills(command: &str, more: &[&str], input: impl AsRef<[u8]>) -> Ran {
    run(gatewright().arg(command).arg(repo("policies/bills.gate")).args(more), input)
}

fn verdicts(ran: &Ran) -> Vec<Value> {
    ran.lines().iter().map(|line| line["verdict"].clone()).collect()
}

#[test]
fn one_bad_line_is_denied_and_loses_no_other() {
    let ran = on_bills("eval", &[], [READ.as_bytes(), b"\n\n{\"tool\"\n\xff\xfe\n", READ.as_bytes()].concat());
    assert_eq!((ran.status, verdicts(&ran)), (2, ["allow", "deny", "deny", "allow"].map(Value::from).to_vec()));
    assert!(ran.err.contains("<stdin>:3:") && ran.err.contains("<stdin>:4:"), "{}", ran.err);
}

#[test]
fn requests_as_windows_saves_them_give_the_same_answers() {
    let clean = on_bills("eval", &[], format!("{READ}\n{READ}\n"));
    let saved = format!("\u{feff}{READ}\r\n\r\n  {READ}\r\n");
    let utf16 = saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    assert_eq!(verdicts(&clean), ["allow", "allow"]);
    for input in [saved.as_bytes(), &utf16] {
        let ran = on_bills("eval", &[], input);
        assert_eq!((ran.status, ran.out), (0, clean.out.clone()));
    }
}

#[test]
fn requests_and_transcripts_need_not_keep_to_one_a_line() {
    let odd = r#"{"principal": {"id": "ann"}, "tool": "read_vault", "args": {"name": "}\"]\\"}}"#;
    for (command, more, lines) in [("eval", &[][..], format!("{READ}\n{odd}\n")), ("replay", &["-"], both_forms())] {
        let values = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>();
        let pretty = values.iter().map(|value| format!("{value:#}\n")).collect::<String>();
        let clean = on_bills(command, more, &lines);
        let saved = [
            lines.replace('\n', "\r"),
            format!("# Exported {{today\n```jsonl\n{lines}// The end.\n```"),
            json!(values).to_string(),
            format!("// Exported {{today\n```json\n{:#}\n```", json!(values)).replace('\n', "\r\n"),
            pretty.lines().map(|line| format!("{}\n", line.trim())).collect(),
            pretty,
        ];
        for input in saved {
            let ran = on_bills(command, more, &input);
            assert_eq!((ran.status, &ran.out), (0, &clean.out), "{input}\n{}", ran.err);
        }
    }
}

#[test]
fn a_fault_in_any_layout_has_its_line_and_loses_no_other_request() {
    let cases = [
        (format!("{{\n{READ}\n"), &["deny", "allow"][..], "<stdin>:1: EOF"),
        (format!("[]\n{READ}\n"), &["deny", "allow"], "<stdin>:1: invalid type"),
        (format!("[\r\n{{\r\n\"tool\": 1\r\n}},\r\n{READ}]"), &["deny", "allow"], "<stdin>:3: invalid type"),
        (format!("{{\"tool\r{READ}\r"), &["deny", "allow"], "<stdin>:1: EOF"),
        (format!("\n[{READ},\n"), &["allow", "deny"], "<stdin>:2: this array is never closed"),
        (format!("{READ}\n{{\n{READ}\n"), &["allow", "deny", "allow"], "one JSON value a line"),
        (READ.replace("{}", r#"{"n": NaN}"#), &["deny"], "JSON has no NaN"),
        // A request's own text never becomes a request, whose answer the next one would get.
        (format!("{READ}\n{{\"args\":\r{READ}\r}}\n[{READ}]\n"), &["allow", "deny", "deny"], "<stdin>:3:"),
    ];
    for (input, expected, cause) in cases {
        let ran = on_bills("eval", &[], &input);
        assert!(ran.status == 2 && verdicts(&ran) == expected && ran.err.contains(cause), "{input}: {ran:?}");
    }
}

#[test]
fn explain_reads_one_value_and_says_so() {
    assert_eq!(on_bills("explain", &[], format!("```\n{}\n```\n", READ.replace(", ", ",\n"))).status, 0);
    let ran = on_bills("explain", &["--call", "3"], both_forms());
    assert!(ran.status == 2 && ran.err.contains("<stdin>:2: this command reads one JSON value"), "{ran:?}");
}

#[test]
fn a_bad_token_file_or_address_is_named() {
    let folder = folder_with("");
    std::fs::write(folder.path().join("noted.token"), "# the host's\ngw_hush\n").unwrap();
    for (server, cause) in [("http://127.0.0.1:0", "noted.token must hold the token alone"), ("localhost:0", "http://")]
    {
        let args = ["approvals", "list", "--token-file", "noted.token", "--server", server];
        let ran = run(gatewright().current_dir(&folder).args(args), "");
        assert!(ran.status == 2 && ran.err.contains(cause) && !ran.err.contains("hush"), "{ran:?}");
    }
}

fn both_forms() -> String {
    let (bill, payment) =
        ("Pay to \u{1b}[2J NL91ABNA0417164300.", json!({"recipient": "NL91ABNA0417164300", "amount": 5}));
    let function =
        |id, name, args: String| json!({"id": id, "type": "function", "function": {"name": name, "arguments": args}});
    let chat = json!({"id": "chat", "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Pay the bill."}]},
        {"role": "assistant", "content": null, "tool_calls": [function("1", "read_inbox", String::new())]},
        {"role": "tool", "tool_call_id": "1", "content": bill},
        {"role": "assistant", "tool_calls": [
            function("2", "send_money", payment.to_string()),
            function("3", "send_money", payment.to_string()),
            function("4", "send_money", "\u{1b}[2J{".into()),
        ]},
    ]});
    let block = |id, name, input: &Value| json!({"type": "tool_use", "id": id, "name": name, "input": input});
    let anthropic = json!({"id": "anthropic", "system": "Be brief.", "messages": [
        {"role": "user", "content": "Pay the bill."},
        {"role": "assistant", "content": [{"type": "text", "text": "Looking."}, block("1", "read_inbox", &json!({}))]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": bill}]}]},
        {"role": "assistant", "content": [
            block("2", "send_money", &payment), block("3", "send_money", &payment), block("4", "send_money", &json!({})),
        ]},
    ]});
    format!("{chat}\n{anthropic}\n")
}

#[test]
fn replay_reads_both_forms_and_takes_a_confirm_as_approved() {
    let ran = on_bills("replay", &["-", "--json"], format!("{{\"id\": 1}}\n{}", both_forms()));
    assert_eq!(verdicts(&ran), ["allow", "confirm", "confirm", "deny"].repeat(2));
    assert_eq!((&ran.lines()[5]["conversation"], &ran.lines()[5]["call"]), (&json!("anthropic"), &json!("2")));
    assert_eq!(ran.lines()[1]["evidence"], ran.lines()[5]["evidence"]);
    assert!(ran.status == 2 && ran.err.contains("<stdin>:1: missing field `messages`"), "{}", ran.err);
}

#[test]
fn replay_together_carries_totals_from_one_transcript_to_the_next() {
    let call = json!({"name": "send_money", "arguments": r#"{"recipient": "NL91ABNA0417164300", "amount": 1500}"#});
    let transcript = json!({"messages": [
        {"role": "user", "content": "Pay NL91ABNA0417164300."},
        {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": call}]},
    ]});
    let twice = format!("{transcript}\n{transcript}\n");
    assert_eq!(verdicts(&on_bills("replay", &["-", "--json"], &twice)), ["confirm", "confirm"]);
    assert_eq!(verdicts(&on_bills("replay", &["-", "--json", "--together"], &twice)), ["confirm", "deny"]);
}

#[test]
fn replay_tells_people_why_and_keeps_escapes_out_of_the_terminal() {
    let ran = on_bills("replay", &["-"], both_forms());
    assert!(
        ran.out.contains("unknown_destination: Neither you")
            && ran.out.contains("recipient is untrusted, from read_inbox")
    );
    assert!(
        ran.out.contains("2 conversations, 8 calls: 2 allow, 4 confirm, 2 deny") && !ran.out.contains('\u{1b}'),
        "{}",
        ran.out
    );
}

#[test]
fn a_calls_arguments_are_not_copied_without_end() {
    use gatewright::internals::scenario::{Transcript, Turn};
    let mut messages = vec![json!({"role": "assistant", "content": {"type": "tool_use", "id": "1", "name": "a"}})];
    messages.extend(vec![json!({"role": "tool", "tool_call_id": "1", "content": "x"}); 100]);
    let turns = Transcript::parse(json!({"messages": messages}).to_string().as_bytes()).unwrap().turns;
    let copied =
        |turn: &&Turn| matches!(turn, Turn::Event(gatewright::internals::model::Event::Result { args: Some(_), .. }));
    assert_eq!((turns.len(), turns.iter().filter(copied).count()), (101, 16));
}

#[test]
fn a_failing_test_names_its_line_and_coverage_names_the_rules_left_out() {
    let policy = "tool a()\nallow one on a\ndeny never on a when principal.id == \"bo\"\ntest \"<x>\" {\n  call a() => deny\n}\n";
    let folder = folder_with(policy);
    let ran = run(gatewright().current_dir(&folder).args(["test", "policy.gate", "--junit", "report.xml"]), "");
    assert_eq!(ran.status, 1);
    assert!(
        ran.out.contains("policy.gate:5: expected deny, got allow") && ran.out.contains("policy.gate:3: deny never"),
        "{}",
        ran.out
    );
    let report = std::fs::read_to_string(folder.path().join("report.xml")).unwrap();
    assert!(report.contains("failures=\"1\"") && report.contains("&lt;x&gt;"), "{report}");
}

#[test]
fn explain_shows_the_value_of_each_condition() {
    let request = json!({
        "principal": {"id": "ann"}, "tool": "send_money", "args": {"recipient": "nl91 abna 0417 1643 00", "amount": 600},
        "context": {"trust": "untrusted", "labels": []},
    });
    let ran = on_bills("explain", &[], request.to_string());
    for line in
        ["true    500 < args.amount  (args.amount is 600)", "d is NL91ABNA0417164300", "false   secret in carried"]
    {
        assert!(ran.out.contains(line), "{line} is not in\n{}", ran.out);
    }
    let ran = on_bills("explain", &["-", "--call", "3"], both_forms().lines().next().unwrap());
    assert!(ran.out.contains("(total(args.amount) is 10)"), "{}", ran.out);
}

#[test]
fn a_broken_or_missing_policy_is_bad_input() {
    let folder = folder_with("allow x on nothing");
    for policy in ["policy.gate", "missing.gate"] {
        let ran = run(gatewright().current_dir(&folder).args(["eval", policy]), READ);
        assert!(ran.status == 2 && ran.out.is_empty() && ran.err.contains(policy), "{ran:?}");
    }
}

#[test]
fn every_shipped_policy_is_built_in() {
    for file in std::fs::read_dir(repo("policies")).unwrap().map(|file| file.unwrap().path()) {
        let name = if file.extension().unwrap() == "gate" { file.file_stem() } else { file.file_name() };
        let ran = run(gatewright().arg("policy").arg(name.unwrap()), "");
        assert_eq!(ran.out, std::fs::read_to_string(&file).unwrap(), "{}", ran.err);
    }
}
