//! The hook's event reader and its analysis of shell commands: no crash, and nothing that follows a push hides it.
#![no_main]

use std::sync::LazyLock;

use gatewright::internals::door::hook::{Environment, Host, Setup, read_call};
use gatewright::{Principal, Program, Verdict};
use serde_json::json;

static PROGRAM: LazyLock<Program> = LazyLock::new(|| include_str!("../../policies/coding.gate").parse().unwrap());

/// None of these folders exists, so the disk is read only where a command names another.
fn verdict(event: &[u8]) -> Option<Verdict> {
    let setup = Setup {
        state: "/nowhere/state".into(),
        host: Host::ClaudeCode,
        policies: vec!["/nowhere/state/coding.gate".into()],
        own_files: Vec::new(),
        token_files: Vec::new(),
        principal: Principal::new("ann"),
        conversation: None,
    };
    let around = Environment {
        project: Some("/nowhere/work".into()),
        home: Some("/nowhere/ann".into()),
        ..Environment::default()
    };
    let request = read_call(event, &PROGRAM, &setup, &around).ok()?;
    Some(gatewright::decide(&PROGRAM, &request).verdict)
}

fn call(tool: &str, input: serde_json::Value) -> Option<Verdict> {
    let event = json!({"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": tool, "tool_input": input});
    verdict(event.to_string().as_bytes())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    verdict(bytes);
    let Ok(text) = str::from_utf8(bytes) else { return };
    assert_ne!(call("Bash", json!({"command": format!("git push\n{text}")})), Some(Verdict::Allow));
    let (path, glob) = text.split_once('\n').unwrap_or((text, "*"));
    call("Grep", json!({"pattern": "a", "path": path, "glob": glob}));
});
