//! Installing and uninstalling, on settings files in a temporary home.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::common::{self, Ran};
use crate::host::{CODING, Host};

fn gatewright(host: &Host, args: &[&str]) -> Ran {
    common::run(host.isolate(common::gatewright()).arg("hook").args(args), "")
}

fn read(path: &str) -> Value {
    serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

#[test]
fn one_command_installs_a_hook_that_works() {
    let host = Host::new("");
    let ran = gatewright(&host, &["install"]);
    assert!(ran.status == 0 && ran.out.contains("Checked") && !ran.out.contains("Warning"), "{ran:?}");
    let handler = read(&host.path("home/.claude/settings.json"))["hooks"]["PreToolUse"][0]["hooks"][0].clone();
    assert_eq!(handler["onFailure"], "block");
    let mut shell = host.isolate(Command::new("sh"));
    let push = host.event("PreToolUse", json!({"tool_name": "Bash", "tool_input": {"command": "git push"}}));
    let ran = common::run(shell.args(["-c", handler["command"].as_str().unwrap()]), push.to_string());
    assert_eq!(ran.lines()[0]["hookSpecificOutput"]["permissionDecision"], "ask");
}

#[test]
fn other_settings_are_kept_and_a_second_run_changes_nothing() {
    let host = Host::new(CODING);
    let (kept, link) = (host.path("other/it's $mine.json"), host.path("other/settings.json"));
    let theirs = json!({"matcher": "Bash", "hooks": [{"type": "command", "command": "./lint.sh"}]});
    let before = json!({"model": "opus", "hooks": {"PreToolUse": [theirs], "Stop": []}, "env": {"Z": "é", "A": "1"}});
    fs::write(&kept, format!("\u{feff}{before}\r\n")).unwrap();
    std::os::unix::fs::symlink(&kept, &link).unwrap();
    let install =
        |state: &str| gatewright(&host, &["install", "../policy.gate", "--settings", &link, "--state", state]);
    assert!(install("../first").out.starts_with("Installed"));
    assert!(install("../it's $state").out.starts_with("Installed"));
    let once = fs::read(&kept).unwrap();
    assert!(install("../it's $state").out.starts_with("Already installed"));
    assert_eq!(fs::read(&kept).unwrap(), once);
    assert!(host.root.join("it's $state/gate.db").exists() && fs::symlink_metadata(&link).unwrap().is_symlink());
    let groups = read(&kept)["hooks"]["PreToolUse"].as_array().unwrap().clone();
    assert_eq!((groups.len(), &groups[0]), (2, &theirs));
    assert!(gatewright(&host, &["uninstall", "--settings", &link]).out.starts_with("Removed"));
    assert_eq!(read(&kept).to_string(), before.to_string());
    assert!(gatewright(&host, &["uninstall", "--settings", &link]).out.starts_with("It is not installed"));
}

#[test]
fn what_cannot_work_leaves_the_settings_alone() {
    let host = Host::new("allow x on Nothing");
    let path = host.path("ws/.claude/settings.local.json");
    let cases: [(&str, &[&str], &str); 7] = [
        ("{ // mine\n}", &[], "left as it is"),
        ("[]", &[], "left as it is"),
        (r#"{"env": 1, "env": 2}"#, &[], "twice"),
        (r#"{"hooks": []}"#, &[], "not an object"),
        (r#"{"disableAllHooks": true}"#, &[], "disableAllHooks"),
        ("{}", &["../policy.gate"], "Nothing"),
        ("{}", &["--", "--nonsense"], "does not work"),
    ];
    for (settings, more, cause) in cases {
        fs::write(&path, settings).unwrap();
        let ran = gatewright(&host, &[&["install", "--project"], more].concat());
        assert!(ran.status == 2 && ran.err.contains(cause), "{ran:?}");
        assert_eq!(fs::read_to_string(&path).unwrap(), settings);
    }
}
