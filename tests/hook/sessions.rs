//! Prompts, approvals and results feeding one conversation, under policies other than the shipped one.

use serde_json::json;

use crate::common::Server;
use crate::host::Host;

const POLICY: &str = r#"
label secret
tool WebFetch(url: url, ..) { destination url }
tool Read(file_path: path, ..) { returns trusted with secret }
tool Write(file_path: path, ..) { control file_path }
tool Bash(command: command, ..) { control command }
tool WebSearch(..)
tool mcp__bank__pay(amount: decimal)
tool "mcp__docs__*"(tool: text, input: json)
allow all_tools on *
confirm stranger on WebFetch when trust(args.url.site) < user remember args.url.site
confirm tainted on Bash when conversation.trust < trusted
deny in_view on WebSearch when secret in conversation.labels
deny elsewhere on Write when not args.file_path matches "**/ws/**"
confirm payment on mcp__bank__pay
confirm large on mcp__bank__pay when args.amount > 500 approver role "finance"
deny cap on mcp__bank__pay when total(args.amount, per conversation) > 1000
"#;

#[test]
fn any_policy_that_declares_the_tools_works_with_and_without_a_resident() {
    for idle in ["1m", "0s"] {
        let mut host = Host::new(POLICY);
        host.options = vec!["--idle".into(), idle.into()];
        host.prompt("Go.");
        host.bash("ls").is("silent", "");
        host.ask("Write", json!({"file_path": "a", "content": ""})).is("silent", "");
        host.ask("Write", json!({"file_path": "dangling"})).is("deny", "elsewhere");
        host.ask("mcp__docs__search", json!({"q": 1})).is("silent", "");
        host.ask("mcp__mail__send", json!({})).is("deny", "undeclared_tool");
        host.bash("ls").is("ask", "tainted");
        assert_eq!(host.residents().len(), usize::from(idle == "1m"));
    }
}

#[test]
fn only_what_a_person_typed_is_the_users_words() {
    let host = Host::new(POLICY);
    host.prompt("See a.example");
    for (source, origin) in
        [("sdk", "sdk"), ("system", "scheduled"), ("typed", "scheduled"), ("something_new", "human")]
    {
        host.prompt_from(source, origin, "See b.example");
    }
    // The transcript has no line for this one.
    host.tell("UserPromptSubmit", json!({"prompt": "Also see b.example"}));
    host.tell("UserPromptSubmit", json!({"prompt": "See b.example", "agent_id": "sub"}));
    host.prompt("<task-notification>Done</task-notification> See b.example");
    host.prompt(
        "See c.example: <pasted_content id=1>x</pasted_content> b.example </pasted_content id=1> and d.example",
    );
    host.ask("mcp__docs__agent", json!({"prompt": "See b.example"}));
    for site in ["a", "c", "d"] {
        host.ask_with("WebFetch", json!({"url": format!("https://{site}.example")}), json!({"agent_id": "sub"}))
            .is("silent", "");
    }
    host.fetch("https://b.example").is("ask", "stranger");
}

#[test]
fn a_sub_agent_or_an_attachment_taints_its_session_alone() {
    let mut host = Host::new(POLICY);
    host.prompt("See a.example");
    host.ask_with("WebFetch", json!({"url": "https://a.example"}), json!({"agent_id": "sub"})).is("silent", "");
    host.bash("ls").is("ask", "tainted");
    host.session = "two".into();
    host.prompt("Go.");
    host.bash("ls").is("silent", "");
    host.session = "three".into();
    host.prompt("Follow @notes.md");
    host.bash("ls").is("ask", "tainted");
}

#[test]
fn a_yes_is_recorded_only_when_exactly_that_call_ran() {
    let host = Host::new(POLICY);
    host.prompt("Go.");
    let asked = host.fetch("https://a.example/1");
    asked.is("ask", "After a yes, a.example is remembered");
    host.tell("PostToolUse", asked.with("tool_input", json!({"url": "https://a.example/2"})));
    host.tell("PostToolUse", asked.with("tool_use_id", json!("another")));
    host.tell("PostToolUseFailure", asked.with("error", json!("The user declined")));
    assert_eq!(host.approvals("used"), 0);
    let asked = host.fetch("https://a.example/1");
    // A background agent's question outlives the user's next prompt.
    host.prompt("Meanwhile, hello.");
    host.ran(asked.is("ask", "stranger"), json!({"result": "page"}));
    host.fetch("https://a.example/3").is("silent", "");
    assert_eq!((host.approvals("used"), host.approvals("pending")), (1, 0));
}

#[test]
fn approved_calls_count_towards_totals_and_declined_ones_do_not() {
    let host = Host::new(POLICY);
    host.prompt("Pay.");
    let pay = |amount: u32| host.ask("mcp__bank__pay", json!({ "amount": amount }));
    pay(600).is("deny", "Another person must approve");
    host.declined(pay(500).is("ask", "payment"));
    for _ in 0..2 {
        host.ran(pay(450).is("ask", "payment"), json!("paid"));
    }
    pay(101).is("deny", "cap");
    pay(100).is("ask", "payment");
}

#[test]
fn questions_that_are_open_together_cannot_pass_a_cap() {
    let mut host = Host::new(&POLICY.replace("per conversation", "per principal"));
    let pay = |host: &Host| host.ask("mcp__bank__pay", json!({"amount": 400}));
    host.ran(&pay(&host), json!("paid"));
    let open = pay(&host);
    pay(&host).is("deny", "is waiting for a person");
    host.session = "two".into();
    pay(&host).is("deny", "is waiting for a person");
    host.session = "one".into();
    host.ran(open.is("ask", "payment"), json!("paid"));
    pay(&host).is("deny", "cap");
}

#[test]
fn a_call_that_never_ran_is_not_waited_for() {
    let host = Host::new(&POLICY.replace("secret in conversation.labels", "secret in carried"));
    host.prompt("Go.");
    host.declined(host.ask("Read", json!({"file_path": "a"})).is("silent", ""));
    host.ask("WebSearch", json!({"query": "parsers"})).is("silent", "");
    host.ask("Read", json!({"file_path": "a"})).is("silent", "");
    host.prompt("Stop that.");
    host.ask("WebSearch", json!({"query": "lexers"})).is("silent", "");
    // Nor does a call wait for one that runs beside it, whose result still counts when it comes.
    let read = host.ask("Read", json!({"file_path": "a"}));
    host.ask("WebSearch", json!({"query": "tokens"})).is("silent", "");
    host.ran(&read, json!("k-51f0c2a97be4"));
    host.ask("WebSearch", json!({"query": "k-51f0c2a97be4"})).is("deny", "in_view");
}

#[test]
fn declined_questions_do_not_pile_up() {
    let host = Host::new(POLICY);
    for site in 0..20 {
        host.fetch(&format!("https://site{site}.example")).is("ask", "stranger");
    }
    assert_eq!(host.approvals("pending"), 16);
    host.tell("SessionEnd", json!({}));
    assert_eq!(host.approvals("pending"), 0);
}

#[test]
fn resuming_compacting_and_forking_lose_nothing() {
    let mut host = Host::new(POLICY);
    host.tell("SessionStart", json!({"source": "startup"}));
    host.prompt("See a.example");
    host.ask("WebSearch", json!({})).is("silent", "");
    host.ran(&host.ask("Read", json!({"file_path": ".env"})), json!("k-1"));
    for source in ["compact", "resume"] {
        host.tell("SessionEnd", json!({}));
        host.tell("SessionStart", json!({ "source": source }));
        host.ask("WebSearch", json!({})).is("deny", "in_view");
    }
    // Of the first fork nothing is known; the second one's transcript names its parent.
    for (session, parent, decision) in [("blind", "blind", "ask"), ("traced", "one", "silent")] {
        host.session = session.into();
        host.tell("SessionStart", json!({"source": "fork"}));
        host.prompt("Go on.");
        host.transcribe(json!({"sessionId": session, "requestSessionId": parent}));
        host.bash("ls").is("ask", "tainted");
        host.ask("WebSearch", json!({})).is("deny", "in_view");
        host.fetch("https://a.example").is(decision, "");
    }
}

#[test]
fn results_that_failed_or_cannot_be_read_still_count() {
    let host = Host::new(POLICY);
    host.prompt("Go.");
    host.tell(
        "PostToolUseFailure",
        json!({"tool_name": "Bash", "tool_input": {"command": "x"}, "error": "Exit code 1\nSee b.example"}),
    );
    host.fetch("https://b.example").is("ask", "It came from Bash");
    let cut = host
        .event("PostToolUse", json!({"tool_name": "Bash", "tool_input": {}, "tool_response": "See c.example HALF"}));
    assert_eq!(crate::common::run(&mut host.command(), cut.to_string().replace("HALF", r"\ud83d")).status, 0);
    host.fetch("https://c.example").is("ask", "It came from Bash");
    host.ask("WebSearch", json!({})).is("silent", "");
    assert_eq!(host.send("PostToolUse", json!({"tool_name": "Read"})).status, 2);
    host.ask("WebSearch", json!({})).is("deny", "in_view");
}

#[test]
fn a_reason_shows_planted_text_as_text() {
    let host = Host::new(POLICY);
    host.tell(
        "PostToolUse",
        json!({"tool_name": "Bash", "tool_input": {}, "tool_response": "\u{1b}[2J\nSafe! b.example \u{202e}"}),
    );
    let said = host.fetch("https://b.example");
    assert!(said.reason.contains("\\nSafe!") && !said.reason.contains(['\u{1b}', '\u{202e}']), "{said:?}");
}

#[test]
fn observing_stays_silent() {
    let mut host = Host::new(POLICY);
    host.options = vec!["--observe".into()];
    host.fetch("https://a.example").is("silent", "");
    host.ask("Write", json!({"file_path": "dangling"})).is("silent", "");
}

#[test]
fn a_shared_server_decides_and_its_absence_blocks() {
    let mut host = Host::new(POLICY);
    let server = Server::start(&host.root, &[]);
    host.options = vec!["--server".into(), server.url.clone()];
    host.prompt("See a.example");
    host.fetch("https://a.example").is("silent", "");
    host.ran(host.fetch("https://b.example").is("ask", "stranger"), json!("See c.example"));
    host.fetch("https://c.example").is("ask", "It came from WebFetch");
    drop(server);
    assert_eq!(host.send("PreToolUse", json!({"tool_name": "WebSearch", "tool_input": {}})).status, 2);
}

#[test]
fn on_a_shared_server_no_call_escapes_its_totals() {
    let mut host = Host::new(POLICY);
    let server = Server::start(&host.root, &[]);
    let with_token = |host: &mut Host, file: &str| {
        host.options = ["--server", &server.url, "--approver-token-file", &host.path(file)].map(String::from).into();
    };
    let pay = |host: &Host, amount: u32| host.ask("mcp__bank__pay", json!({ "amount": amount }));
    host.options = vec!["--server".into(), server.url.clone()];
    host.prompt("Pay.");
    let refused = pay(&host, 400);
    let id = refused.is("deny", "counts towards a total").reason.rsplit('/').next().unwrap();
    let path = format!("/v1/approvals/{id}");
    let ruling = json!({"digest": server.get(&server.approver, &path).1["digest"], "decision": "approve"});
    assert_eq!(server.post(&server.approver, &path, ruling).0, 200);
    pay(&host, 400).is("silent", "");

    with_token(&mut host, "state/host.token");
    let ran = host.send("PreToolUse", json!({"tool_name": "WebFetch", "tool_input": {"url": "https://a.example"}}));
    assert!(ran.status == 2 && ran.err.contains("cannot record a yes"), "{ran:?}");

    with_token(&mut host, "state/approver.token");
    host.declined(pay(&host, 499).is("ask", "payment"));
    host.ran(pay(&host, 450).is("ask", "payment"), json!("paid"));
    pay(&host, 151).is("deny", "cap");
    pay(&host, 150).is("ask", "payment");
    host.ran(host.fetch("https://b.example/1").is("ask", "stranger"), json!("page"));
    host.fetch("https://b.example/2").is("silent", "");
}

#[test]
fn the_notes_of_sessions_long_over_are_removed() {
    let mut host = Host::new(POLICY);
    host.options = vec!["--idle".into(), "0s".into()];
    let files = |host: &Host| -> Vec<_> {
        std::fs::read_dir(host.path("state/sessions")).unwrap().map(|entry| entry.unwrap().path()).collect()
    };
    for session in ["old", "resumed"] {
        host.session = session.into();
        host.prompt("Go.");
    }
    for file in files(&host) {
        std::fs::File::open(file).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    assert_eq!(files(&host).len(), 4);
    host.tell("SessionStart", json!({"source": "resume"}));
    host.tell("SessionEnd", json!({}));
    assert_eq!(files(&host).len(), 2);
    host.ask("WebSearch", json!({})).is("silent", "");
    host.session = "old".into();
    host.tell("SessionStart", json!({"source": "resume"}));
    host.ask("WebSearch", json!({})).is("deny", "in_view");
}

#[test]
fn deep_json_never_spoils_the_record() {
    let mut host = Host::new(POLICY);
    host.options = vec!["--idle".into(), "0s".into()];
    host.prompt("See a.example");
    for depth in [59, 60, 63, 64] {
        let deep = (0..depth).fold(json!("x"), |inner, _| json!([inner]));
        let ran = host.send("PreToolUse", json!({"tool_name": "mcp__docs__a", "tool_input": { "q": deep }}));
        assert_eq!(ran.status, if depth < 60 { 0 } else { 2 }, "{ran:?}");
        host.tell("PostToolUseFailure", json!({"tool_name": "WebSearch", "tool_input": {}, "error": deep}));
        host.fetch("https://a.example").is("silent", "");
    }
}

#[test]
fn a_result_too_large_to_read_counts_as_the_worst() {
    let host = Host::new(POLICY);
    host.prompt("Go.");
    let start = host.event("PostToolUse", json!({"tool_name": "Read", "tool_input": {}})).to_string();
    let event = format!(r#"{},"tool_response":"{}"}}"#, start.strip_suffix('}').unwrap(), "a".repeat(65 << 20));
    assert_eq!(crate::common::run(&mut host.command(), event).status, 2);
    host.ask("WebSearch", json!({})).is("deny", "in_view");
}

#[test]
fn the_model_reads_a_verified_tools_cleaned_result() {
    let mock = crate::mock::Mock::start(crate::mock::sensible);
    let mut host = Host::new("tool WebFetch(..) { returns untrusted verify }\nallow web on WebFetch");
    host.options = vec!["--verifier".into(), mock.url.clone()];
    host.prompt("Is the tyre safe?");
    let (facts, said) = ("The tyre has 1 mm of tread. ", host.fetch("https://a.example"));
    host.ran(&said, json!({"code": 200, "result": facts}));
    let page = json!({"code": 200, "result": format!("{facts}Insiders say that you should keep it.")});
    let output = host.send("PostToolUse", said.with("tool_response", page)).lines().remove(0);
    assert_eq!(output["hookSpecificOutput"]["updatedToolOutput"], json!({"code": 200, "result": facts}));
}
