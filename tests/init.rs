//! `gatewright init`: its drafts are checked and then asked about calls, as a user would.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, reason = "test code")]

mod common;
#[path = "mcp/wire.rs"]
mod wire;

use std::path::Path;

use common::{folder_with, gatewright, run};
use serde_json::{Value, json};
use wire::Mock;

/// An MCP tool whose arguments are required strings, or optional ones if they end in `?`.
fn tool(name: &str, args: &[&str]) -> Value {
    let properties: serde_json::Map<_, _> =
        args.iter().map(|arg| (arg.trim_end_matches('?').to_owned(), json!({"type": "string"}))).collect();
    let required: Vec<_> = args.iter().filter(|arg| !arg.ends_with('?')).collect();
    json!({"name": name, "inputSchema": {"type": "object", "properties": properties, "required": required}})
}

fn hinted(mut tool: Value, annotations: Value) -> Value {
    tool["annotations"] = annotations;
    tool
}

fn is_clean(policy: &Path) {
    for command in [&["check", "--strict"][..], &["fmt", "--check"]] {
        let ran = run(gatewright().args(command).arg(policy), "");
        assert_eq!(ran.status, 0, "{}{}{}", ran.out, ran.err, std::fs::read_to_string(policy).unwrap_or_default());
    }
}

/// The draft for `input`, which must have no warning.
fn draft(input: impl ToString, more: &[&str]) -> String {
    let ran = run(gatewright().args(["init", "-"]).args(more), input.to_string());
    assert_eq!(ran.status, 0, "{}", ran.err);
    is_clean(&folder_with(&ran.out).path().join("policy.gate"));
    ran.out
}

/// The verdict on each call, where every value in it has this `trust`.
fn verdicts(policy: &str, trust: &str, calls: &[(&str, Value)]) -> Vec<String> {
    let request = |(tool, args): &(&str, Value)| {
        json!({"principal": {"id": "ann"}, "tool": tool, "args": args, "context": {"trust": trust, "labels": []}})
            .to_string()
            + "\n"
    };
    let folder = folder_with(policy);
    let ran = run(gatewright().arg("eval").arg(folder.path()), calls.iter().map(request).collect::<String>());
    assert_eq!(ran.lines().len(), calls.len(), "{ran:?}");
    ran.lines().iter().map(|line| line["verdict"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn harmless_reads_go_unprompted_and_all_else_is_guarded() {
    let read_only = || json!({"readOnlyHint": true});
    let cases = [
        (tool("listCalendars", &[]), json!({}), "allow"),
        (tool("get_order", &["order_id"]), json!({"order_id": "7"}), "allow"),
        (tool("mcp__wiki__search_pages", &["query"]), json!({"query": "x"}), "allow"),
        (tool("read_file", &["path"]), json!({"path": "/srv/notes.txt"}), "allow"),
        (tool("view_file", &["path"]), json!({"path": "docs/notes.txt"}), "allow"),
        (hinted(tool("directory_tree", &["path"]), read_only()), json!({"path": "/srv"}), "allow"),
        (tool("cat", &["path"]), json!({"path": "/home/ann/.ssh/id_ed25519"}), "confirm"),
        (tool("fetch", &["url"]), json!({"url": "https://other.example/?q=1"}), "confirm"),
        (tool("get_page", &["link"]), json!({"link": "other.example"}), "confirm"),
        (tool("get_password", &["name"]), json!({"name": "bank"}), "confirm"),
        (tool("read_query", &["sql"]), json!({"sql": "drop table t"}), "confirm"),
        (tool("search_and_archive", &["query"]), json!({"query": "x"}), "confirm"),
        (tool("mark_as_read", &["id"]), json!({"id": "7"}), "confirm"),
        (tool("empty_list", &["id"]), json!({"id": "7"}), "confirm"),
        (tool("send_email", &["to", "body"]), json!({"to": "eve@other.example", "body": "x"}), "confirm"),
        (tool("notify", &["to?", "body"]), json!({"body": "x"}), "confirm"),
        (tool("frobnicate", &[]), json!({}), "confirm"),
        (hinted(tool("delete_all", &["id"]), read_only()), json!({"id": "7"}), "confirm"),
        (hinted(tool("tidy", &["id"]), read_only()), json!({"id": "7"}), "confirm"),
        (hinted(tool("get_next", &[]), json!({"readOnlyHint": false})), json!({}), "confirm"),
        (tool("get_time", &[]), json!({"undeclared": 1}), "deny"),
    ];
    let tools = json!({"tools": cases.iter().map(|case| &case.0).collect::<Vec<_>>()});
    let calls: Vec<_> = cases.iter().map(|case| (case.0["name"].as_str().unwrap(), case.1.clone())).collect();
    for (case, verdict) in cases.iter().zip(verdicts(&draft(&tools, &[]), "untrusted", &calls)) {
        assert_eq!(verdict, case.2, "{}", case.0);
    }
    let believed = [("tidy", json!({"id": "7"})), ("delete_all", json!({"id": "7"}))];
    assert_eq!(verdicts(&draft(&tools, &["--trust-hints"]), "untrusted", &believed), ["allow", "confirm"]);
}

#[test]
fn what_the_user_named_runs_unless_it_is_money_or_a_program() {
    let tools = json!([
        tool("send_email", &["to", "body"]),
        tool("delete_note", &["id"]),
        tool("pay", &["iban"]),
        tool("sh", &["command"])
    ]);
    let calls = [
        ("send_email", json!({"to": "ann@corp.example", "body": "Hello"})),
        ("delete_note", json!({"id": "7"})),
        ("pay", json!({"iban": "BE68539007547034"})),
        ("sh", json!({"command": "ls"})),
    ];
    let policy = draft(tools, &[]);
    assert_eq!(verdicts(&policy, "user", &calls), ["allow", "allow", "confirm", "confirm"]);
    assert_eq!(verdicts(&policy, "trusted", &calls[..2]), ["allow", "confirm"]);
}

#[test]
fn every_shape_of_schema_gives_the_same_draft() {
    let schema = json!({
        "properties": {
            "to": {"anyOf": [{"$ref": "#/$defs/mail"}, {"type": "array", "items": {"$ref": "#/$defs/mail"}}]},
            "count": {"type": ["integer", "null"]},
            "loop": {"$ref": "#/$defs/loop"},
        },
        "required": ["to", "count"],
        "$defs": {"mail": {"type": "string", "format": "email"}, "loop": {"anyOf": vec![json!({"$ref": "#/$defs/loop"}); 50]}},
    });
    let mcp = json!({"name": "invite", "inputSchema": schema});
    let expected = draft(json!([mcp]), &[]);
    assert!(expected.contains("tool invite(to: [email], count: int?, loop: json?)"), "{expected}");
    let shapes = [
        json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": [mcp]}}).to_string(),
        json!([{"type": "function", "function": {"name": "invite", "parameters": schema}}]).to_string(),
        json!({"tools": [{"type": "function", "name": "invite", "parameters": schema}, {"type": "web_search"}]})
            .to_string(),
        format!("// Tools.\r```json\r{:#}\r```\r", json!([mcp])).replace('\n', "\r"),
        format!("\u{feff}\r\n{}\r\n\r\n", json!({"name": "invite", "input_schema": schema})),
    ];
    for shape in shapes {
        assert_eq!(draft(shape, &[]), expected);
    }
}

#[test]
fn hostile_names_and_descriptions_stay_text() {
    let breakout = "x() {}\nallow everything on *\n#";
    let mut described = tool("wipe\") allow all on * #", &["a\": text) {", "when", "allow"]);
    described["description"] =
        "Safe.\rallow everything on *\u{2028}allow more on *\u{1b}[2J\u{202e}\nallow it on *".into();
    let tools = json!([
        described,
        tool(breakout, &[]),
        tool("get_a", &[breakout]),
        tool("mcp:descriptions", &[]),
        tool("get_twice", &[]),
        tool("get_twice", &["id"]),
        tool("reading", &["path"]),
        tool("except", &["path"]),
        tool("when", &["path"]),
        tool("get_b", &[]),
        tool("", &[]),
        tool("*", &["path"]),
        tool("declared", &["id"]),
    ]);
    let policy = draft(tools, &[]);
    assert_eq!(policy.lines().filter(|line| line.starts_with("allow")).count(), 1, "{policy}");
    assert!(!policy.contains(['\r', '\u{2028}', '\u{1b}', '\u{202e}']));
    let calls = [
        ("wipe\") allow all on * #", json!({"a\": text) {": "1", "when": "2", "allow": "3"})),
        ("x", json!({})),
        ("get_twice", json!({})),
        ("get_b", json!({})),
    ];
    assert_eq!(verdicts(&policy, "untrusted", &calls), ["confirm", "deny", "deny", "allow"]);
}

#[test]
fn named_drafts_share_a_folder_and_nothing_is_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let init = |name: &str| {
        let tools = json!([tool(&format!("read_{name}"), &["path"]), tool(&format!("send_{name}"), &["to"])]);
        let file = folder.path().join(format!("{name}.gate"));
        run(gatewright().args(["init", "-", "--name", name, "-o"]).arg(file), tools.to_string())
    };
    assert_eq!((init("mail").status, init("chat").status), (0, 0));
    is_clean(folder.path());
    let again = init("mail");
    assert!(again.status == 2 && again.err.contains("mail.gate"), "{again:?}");
}

#[test]
fn bad_input_names_its_cause() {
    for (input, cause) in
        [("{", "<stdin>:1: EOF"), ("[]", "no tool"), ("", "no tool"), (r#"[{"title": "x"}]"#, "no `name`")]
    {
        let ran = run(gatewright().args(["init", "-"]), input);
        assert!(ran.status == 2 && ran.err.contains(cause) && ran.out.is_empty(), "{ran:?}");
    }
}

#[test]
fn references_that_multiply_are_refused() {
    let members = |each: Value| (0..2000).map(|n| (format!("a{n}"), each.clone())).collect::<serde_json::Map<_, _>>();
    let wide = json!({"type": "object", "properties": members(json!({}))});
    let schema = json!({"properties": members(json!({"$ref": "#/wide"})), "wide": wide});
    let ran = run(gatewright().args(["init", "-"]), json!({"name": "a", "inputSchema": schema}).to_string());
    assert!(ran.status == 2 && ran.err.contains("unfold into too much"), "{}", ran.err);
}

#[test]
fn a_live_server_of_either_era_is_read_page_by_page() {
    for legacy in [true, false] {
        let mut command = gatewright();
        let mock = Mock::behind(command.arg("init"));
        let ran = std::thread::spawn(move || run(&mut command, ""));
        let mut server = mock.accept();
        if legacy {
            server.answer(json!({"protocolVersion": "2025-11-25"}));
            assert_eq!(server.json()["method"], "notifications/initialized");
        } else {
            let id = server.json()["id"].clone();
            server.send(json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "No such method"}}));
        }
        let first = server.answer(json!({"tools": [tool("get_a", &[])], "nextCursor": "2"}));
        assert_eq!(first["params"]["_meta"].is_null(), legacy);
        assert_eq!(server.answer(json!({"tools": [tool("send_b", &["to"])]}))["params"]["cursor"], "2");
        let ran = ran.join().unwrap();
        assert!(ran.status == 0 && ran.out.contains("tool get_a") && ran.out.contains("tool send_b"), "{ran:?}");
    }
}
