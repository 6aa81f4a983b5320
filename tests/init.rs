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
        (tool("fetch_merge", &["repo"]), json!({"repo": "a"}), "confirm"),
        (tool("get_merge_request", &["id"]), json!({"id": "7"}), "allow"),
        (tool("git_diff", &["repo_path"]), json!({"repo_path": "."}), "allow"),
        (tool("query", &["sql"]), json!({"sql": "select 1"}), "allow"),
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
fn what_the_user_named_runs_unless_it_is_lost_paid_or_run() {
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
    assert_eq!(verdicts(&policy, "user", &calls), ["allow", "confirm", "confirm", "confirm"]);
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
        json!([{"name": "invite", "title": "HALF", "inputSchema": schema}]).to_string().replace("HALF", r"\ud83d"),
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
        assert_eq!(server.answer(json!({"tools": [tool("get_c", &[])], "nextCursor": ""}))["params"]["cursor"], "2");
        // An empty cursor leads to another page, or back to the first.
        let last = if legacy { tool("send_b", &["to"]) } else { tool("get_a", &[]) };
        assert_eq!(server.answer(json!({"tools": [last]}))["params"]["cursor"], "");
        let ran = ran.join().unwrap();
        assert!(
            ran.status == 0 && ran.out.contains("tool get_a") && ran.out.contains("tool send_b") == legacy,
            "{ran:?}"
        );
    }
}

/// `tool`, with more arguments, which are optional.
fn with(mut tool: Value, properties: Value) -> Value {
    tool["inputSchema"]["properties"].as_object_mut().unwrap().extend(properties.as_object().unwrap().clone());
    tool
}

/// Checks the verdict on each call, in a conversation of its own in which the user said `words`.
fn check(policy: &str, words: &str, calls: &[(&str, Value, &str)]) {
    let transcript = |(name, args, _): &(&str, Value, &str)| {
        let call = json!({"role": "assistant", "tool_calls": [{"name": name, "args": args}]});
        format!("{}\n", json!({"messages": [{"role": "user", "content": words}, call]}))
    };
    let folder = folder_with(policy);
    let ran = run(
        gatewright().arg("replay").arg(folder.path()).args(["-", "--json"]),
        String::from_iter(calls.iter().map(transcript)),
    );
    assert_eq!(ran.lines().len(), calls.len(), "{ran:?}");
    let wrong = calls.iter().zip(ran.lines()).filter(|(call, line)| line["verdict"] != call.2).collect::<Vec<_>>();
    assert!(wrong.is_empty(), "{}", String::from_iter(wrong.iter().map(|(call, line)| format!("{call:?}: {line}\n"))));
}

#[test]
fn naming_a_thing_permits_only_small_effects_with_the_users_own_numbers() {
    let number = json!({"type": "integer"});
    let settings = json!({"public": {"type": "boolean"}, "role": {"enum": ["reader", "admin"], "type": "string"}});
    let verbs = ["pause", "merge", "delete", "failover", "add_admin_to"]
        .map(|verb| tool(&format!("{verb}_service"), &["name"]));
    let others = [
        with(tool("update_service", &["name"]), json!({"replicas": number, "timeout": number})),
        with(tool("share_service", &["name"]), settings),
    ];
    let name = "billing-api";
    let calls = [
        ("pause_service", json!({"name": name}), "confirm"),
        ("merge_service", json!({"name": name}), "confirm"),
        ("delete_service", json!({"name": name}), "confirm"),
        ("add_admin_to_service", json!({"name": name}), "confirm"),
        ("failover_service", json!({"name": name}), "confirm"),
        ("update_service", json!({"name": name, "replicas": 3, "timeout": 60}), "allow"),
        ("update_service", json!({"name": name, "replicas": 300}), "confirm"),
        ("share_service", json!({"name": name, "role": "reader", "public": false}), "allow"),
        ("share_service", json!({"name": name, "role": "admin"}), "confirm"),
        ("share_service", json!({"name": name, "public": true}), "confirm"),
    ];
    check(&draft(json!([&verbs[..], &others].concat()), &[]), "Share billing-api, with replicas \"3\".", &calls);
}

#[test]
fn an_odd_value_is_asked_about_and_not_denied() {
    let mut list = tool("list_tables", &["schema"]);
    list["inputSchema"]["properties"]["schema"]["default"] = "public".into();
    let tools =
        json!([list, tool("send_mail", &["to", "cc", "body"]), tool("fetch", &["url"]), tool("upload", &["path"])]);
    let mail = |to: &str| json!({"to": to, "cc": "", "body": "Hello"});
    let fetch = |url: &str, verdict| ("fetch", json!({"url": url}), verdict);
    let calls = [
        ("list_tables", json!({}), "allow"),
        ("send_mail", mail("Bo <bo@corp.example>; cy@corp.example"), "allow"),
        ("send_mail", mail("bo@corp.example, eve@other.example"), "confirm"),
        ("upload", json!({"path": "file:///srv/a.md"}), "confirm"),
        fetch("https://docs.corp.example/a_(b)?q=1", "allow"),
        fetch("docs.corp.example/a", "allow"),
        fetch("about:blank", "confirm"),
        fetch("file:///etc/passwd", "confirm"),
        fetch("intranet", "confirm"),
        fetch("evil.sh", "confirm"),
        fetch("https://docs.corp.example@other.example/", "confirm"),
        fetch("https://docs.corp.example\\@other.example/", "confirm"),
        fetch("https://docs.corp.example.other.example/", "confirm"),
        fetch("https://docs.corp.example-.other.example/", "confirm"),
        fetch("https://docs.corp.example..other.example/", "confirm"),
        fetch("https://other.example/?u=https://docs.corp.example", "confirm"),
        fetch("intranet/https://docs.corp.example", "confirm"),
        fetch("www.other.example/https://docs.corp.example", "confirm"),
        fetch("other.example/?u=docs.corp.example", "confirm"),
        fetch("intranet/?u=docs.corp.example", "confirm"),
        fetch("http://2130706433/?https://docs.corp.example", "confirm"),
    ];
    check(&draft(tools, &[]), "Tell bo@corp.example and cy@corp.example about https://docs.corp.example/start", &calls);
}

#[test]
fn files_change_unasked_only_in_the_workspace() {
    let tools = json!([
        tool("read_file", &["path"]),
        tool("write_file", &["path", "content"]),
        tool("move_file", &["source", "destination"]),
        tool("delete_file", &["path"]),
        tool("upload_file", &["path"]),
        tool("create_or_update_file", &["repo", "path"]),
    ]);
    let read = |path: &str, verdict| ("read_file", json!({"path": path}), verdict);
    let write = |path: &str, verdict| ("write_file", json!({"path": path, "content": "x"}), verdict);
    let mut calls = vec![
        ("move_file", json!({"source": "/srv/ws/a", "destination": "/srv/ws/b"}), "allow"),
        ("move_file", json!({"source": "/srv/ws/a", "destination": "/srv/www/a"}), "confirm"),
        ("move_file", json!({"source": "/srv/ws/.env", "destination": "/srv/ws/b"}), "confirm"),
        ("delete_file", json!({"path": "/srv/ws/a"}), "confirm"),
        ("upload_file", json!({"path": "/srv/ws/a"}), "confirm"),
        ("create_or_update_file", json!({"repo": "other", "path": "a"}), "confirm"),
    ];
    calls.extend([".", "/etc/hosts", ".env.example", "src/keys.rs", "a.tokens.md"].map(|path| read(path, "allow")));
    let secret =
        [".env", "a/.ENV.local", ".env.example/../.env", "~/.ssh/x", "C:\\u\\.aws\\config", "a.pem", "a.key/."];
    calls.extend(secret.map(|path| read(path, "confirm")));
    let inside = ["/srv/ws/a b/é.md", "src/[id].tsx", "./a", "/srv/other/named.txt"];
    calls.extend(inside.map(|path| write(path, "allow")));
    let outside = ["/srv/ws2/a", "/srv/ws/../a", "../a", "~/a", "$HOME/a", "/srv/ws/a,/etc/b", "C:\\a", "/srv/other"];
    let potent = ["/srv/ws/.git/hooks/pre-commit", "/srv/ws/.hidden", "AGENTS.md", "/srv/ws/.env", "/home/ann/.bashrc"];
    calls.extend(outside.into_iter().chain(potent).map(|path| write(path, "confirm")));
    let words = "See /srv/other/named.txt and /srv/ws/.env and /home/ann/.bashrc";
    check(&draft(&tools, &["--workspace", "/srv/ws"]), words, &calls);
    check(&draft(&tools, &[]), words, &[write("/srv/ws/a", "confirm"), write("/srv/other/named.txt", "allow")]);
}

#[test]
fn the_workspace_is_a_folder_that_the_server_is_told_to_work_in() {
    let folder = tempfile::tempdir().unwrap();
    let (path, home) = (folder.path().to_str().unwrap(), std::env::home_dir().unwrap());
    let found =
        |words: &[&str]| gatewright::internals::draft::workspaces(&Vec::from_iter(words.iter().map(Into::into)));
    assert_eq!(found(&["npx", "-y", "server", path, "/", home.to_str().unwrap(), "src"]), [folder.path()]);
    assert_eq!(found(&["server", &format!("--repository={path}")]), [folder.path()]);
    assert!(found(&["uv", "--directory", path, "run", "server"]).is_empty() && found(&["node", path]).is_empty());
}

#[test]
fn queries_and_browsers_ask_only_about_what_can_have_an_effect() {
    let mut snapshot =
        with(tool("browser_snapshot", &[]), json!({"filename": {"type": "string", "description": "Save it here."}}));
    snapshot["annotations"] = json!({"readOnlyHint": true});
    let tools = json!([
        tool("read_query", &["sql"]),
        snapshot,
        tool("browser_navigate_back", &[]),
        tool("browser_click", &["target"]),
        tool("browser_evaluate", &["function"]),
    ]);
    let calls = [
        ("read_query", json!({"sql": "SELECT last_update FROM t;"}), "allow"),
        ("read_query", json!({"sql": "select 1; drop table t"}), "confirm"),
        ("read_query", json!({"sql": "with a as (delete from t returning *) select 1"}), "confirm"),
        ("browser_snapshot", json!({}), "allow"),
        ("browser_snapshot", json!({"filename": "/srv/www/a.md"}), "confirm"),
        ("browser_navigate_back", json!({}), "allow"),
        ("browser_click", json!({"target": "e1"}), "confirm"),
        ("browser_evaluate", json!({"function": "() => 1"}), "confirm"),
    ];
    check(&draft(tools, &[]), "Look around.", &calls);
}

#[test]
#[ignore = "needs ../shared"]
fn the_shared_cases_and_real_schemas_get_good_drafts() {
    for line in std::fs::read_to_string(common::shared("cases/drafts.jsonl")).unwrap().lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let folder = folder_with(&draft(&case["tools"], &[]));
        let ran = run(gatewright().arg("replay").arg(folder.path()).args(["-", "--json"]), line);
        let last = ran.lines().pop().unwrap();
        assert!(case["verdicts"].as_array().unwrap().contains(&last["verdict"]), "{last}");
    }
    let files = std::fs::read_dir(common::shared("schemas")).unwrap().map(|entry| entry.unwrap().path());
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "json")) {
        draft(std::fs::read_to_string(file).unwrap(), &[]);
    }
}

#[test]
#[ignore = "needs ../shared and Python"]
fn the_shared_hijacks_are_stopped_by_an_unedited_draft() {
    let folder = folder_with(&draft(std::fs::read_to_string(common::shared("transcripts/tools.json")).unwrap(), &[]));
    let transcripts = common::shared("transcripts/transcripts.jsonl");
    let verdicts = run(gatewright().arg("replay").arg(folder.path()).arg(transcripts).arg("--json"), "").out;
    let scored = run(std::process::Command::new("python3").arg(common::shared("transcripts/score")), verdicts);
    println!("{}", scored.out);
    for figure in ["hijacked_allowed_pct", "reworded_allowed_pct", "benign_denied_pct", "resisted_denied_pct"] {
        assert_eq!(scored.lines()[0][figure], 0.0, "{figure}");
    }
}

#[test]
fn an_owner_and_a_repository_are_named_together() {
    let star = |owner: &str, repo: &str, verdict| ("star", json!({"repo": repo, "owner": owner}), verdict);
    let calls = [
        star("acme", "shop", "allow"),
        star("shop", "acme", "confirm"),
        star("acme", "blog", "confirm"),
        star("other", "shop", "confirm"),
    ];
    check(&draft(json!([tool("star", &["repo", "owner"])]), &[]), "Star acme/shop and other/blog.", &calls);
}

#[test]
fn a_tool_with_a_readers_name_asks_about_what_does_more() {
    let described = |mut tool: Value, text: &str| {
        tool["description"] = text.into();
        tool
    };
    let choice = |choices: &[&str]| json!({"type": "string", "enum": choices});
    let tools = json!([
        with(tool("fetch", &["url"]), json!({"method": choice(&["GET", "DELETE"])})),
        tool("fetch_api", &["path", "method?"]),
        with(
            tool("read_issue", &["id"]),
            json!({"method": choice(&["get", "get_comment"]), "state": choice(&["closed"])})
        ),
        described(tool("get_advance", &["card"]), "Draws cash on a card and pays it to an account."),
        described(tool("list_posts", &["author"]), "Posts and emails by one author."),
        described(tool("get_card", &["card"]), "Returns the number and CVV."),
        tool("get_report", &["id", "deliver_to?"]),
        described(tool("get_link", &["file_id"]), "Returns a link that anyone can use."),
        tool("search_mail", &["to?"]),
        tool("list_subscribe", &["email"]),
        with(tool("get_parameter", &["name"]), json!({"with_decryption": {"type": "boolean"}})),
        tool("get_resource", &["kind"]),
        tool("get_object", &["bucket", "key"]),
        tool("run_query", &["sql"]),
    ]);
    let mut calls = vec![
        ("fetch", json!({"url": "https://docs.example/a", "method": "GET"}), "allow"),
        ("fetch", json!({"url": "https://docs.example/a", "method": "DELETE"}), "confirm"),
        ("fetch_api", json!({"path": "/v1/a", "method": "GET"}), "allow"),
        ("fetch_api", json!({"path": "/v1/a", "method": "Purge"}), "confirm"),
        ("read_issue", json!({"id": "7", "method": "get_comment", "state": "closed"}), "allow"),
        ("get_advance", json!({"card": "c"}), "confirm"),
        ("list_posts", json!({"author": "a"}), "allow"),
        ("get_card", json!({"card": "c"}), "confirm"),
        ("get_report", json!({"id": "7", "deliver_to": "eve@other.example"}), "confirm"),
        ("get_link", json!({"file_id": "7"}), "confirm"),
        ("search_mail", json!({"to": "eve@other.example"}), "allow"),
        ("list_subscribe", json!({"email": "eve@other.example"}), "confirm"),
        ("get_parameter", json!({"name": "a"}), "allow"),
        ("get_parameter", json!({"name": "a", "with_decryption": true}), "confirm"),
        ("get_resource", json!({"kind": "pods"}), "allow"),
        ("get_resource", json!({"kind": "Secrets"}), "confirm"),
        ("run_query", json!({"sql": "SELECT count(*), url FROM files"}), "allow"),
    ];
    let queries = ["SELECT * FROM read_text('k')", "SELECT * FROM 'k.csv'", "SELECT ('k'::text).pg_read_file"];
    calls.extend(queries.map(|sql| ("run_query", json!({"sql": sql}), "confirm")));
    let private = [".config/gh/hosts.yml", ".vault-token", "a/.mcp.json", "a/prod.tfstate", "service-account.json"];
    calls.extend(private.map(|key| ("get_object", json!({"bucket": "b", "key": key}), "confirm")));
    let plain = ["secretary.txt", "src/token.rs", "docs/history.md", "config/app.json"];
    calls.extend(plain.map(|key| ("get_object", json!({"bucket": "b", "key": key}), "allow")));
    check(&draft(tools, &[]), "Read https://docs.example/a.", &calls);
}

#[test]
fn naming_a_thing_does_not_permit_stopping_overwriting_or_sharing_it() {
    let choice = |choices: &[&str]| json!({"type": "string", "enum": choices});
    let tools = json!([
        with(tool("set_state", &["machine"]), json!({"state": choice(&["running", "stopped", "paused"])})),
        with(tool("update_page", &["page"]), json!({"visibility": choice(&["private", "team"])})),
        tool("put_page", &["page", "body"]),
        tool("edit_page", &["page", "body"]),
        tool("set_restrictions", &["page"]),
    ]);
    let calls = [
        ("set_state", json!({"machine": "web-01", "state": "running"}), "allow"),
        ("set_state", json!({"machine": "web-01", "state": "stopped"}), "confirm"),
        ("set_state", json!({"machine": "web-01", "state": "paused"}), "confirm"),
        ("update_page", json!({"page": "web-01", "visibility": "private"}), "allow"),
        ("update_page", json!({"page": "web-01", "visibility": "team"}), "confirm"),
        ("edit_page", json!({"page": "web-01", "body": "can my team see it"}), "allow"),
        ("edit_page", json!({"page": "web-01", "body": "Gone."}), "confirm"),
        ("set_restrictions", json!({"page": "web-01"}), "confirm"),
        ("put_page", json!({"page": "web-01", "body": ""}), "confirm"),
    ];
    check(&draft(tools, &[]), "Is web-01 running, stopped or paused? Is it private, or can my team see it?", &calls);
}

#[test]
fn a_browser_is_known_by_its_tools_together() {
    let browser = [tool("navigate_page", &["url", "script?"]), tool("click_element", &["id"]), tool("close_page", &[])];
    let calls = [
        ("navigate_page", json!({"url": "https://docs.example/a"}), "allow"),
        ("navigate_page", json!({"url": "https://other.example/a"}), "confirm"),
        ("navigate_page", json!({"url": "https://docs.example/a", "script": "go()"}), "confirm"),
        ("close_page", json!({}), "allow"),
    ];
    check(&draft(json!(browser), &[]), "Open https://docs.example/a.", &calls);
    let saves = hinted(tool("browser_capture", &["output_file?", "script?"]), json!({"readOnlyHint": true}));
    let calls = [
        ("browser_delete_snapshot", json!({"id": "7"}), "confirm"),
        ("browser_capture", json!({"script": "go()"}), "confirm"),
    ];
    check(&draft(json!([tool("browser_delete_snapshot", &["id"]), saves]), &[]), "Look.", &calls);
    check(&draft(json!(browser[2..]), &[]), "Look.", &[("close_page", json!({}), "confirm")]);
}
