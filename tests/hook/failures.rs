//! Whatever goes wrong, the hook blocks; and the life of the resident process.

use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::common::{self, Ran};
use crate::host::Host;

const POLICY: &str = "tool Bash(command: command, ..) { control command }
allow shell on Bash
confirm tainted on Bash when conversation.trust < trusted";

fn list(host: &Host) -> String {
    host.event("PreToolUse", json!({"tool_name": "Bash", "tool_input": {"command": "ls"}})).to_string()
}

#[track_caller]
fn blocks(ran: Ran, cause: &str) {
    assert!(ran.status == 2 && ran.out.is_empty() && ran.err.contains(cause), "{ran:?}");
}

#[test]
fn unreadable_input_blocks() {
    let host = Host::new(POLICY);
    let good = list(&host);
    let deep = good.replace("\"ls\"", &format!("{}{}", "[".repeat(100_000), "]".repeat(100_000)));
    let changes = [
        ("session_id", "x"),
        ("tool_name", "x"),
        ("tool_input", "x"),
        ("PreToolUse", "pretooluse"),
        ("\"cwd\"", "\"tool_name\""),
    ];
    let changed = changes.map(|(from, to)| good.replace(from, to));
    for input in ["", "{", "[]", "null", "{}", &deep, &format!("{good}{good}")]
        .into_iter()
        .chain(changed.iter().map(String::as_str))
    {
        blocks(common::run(&mut host.command(), input), "Gatewright blocked this");
    }
    blocks(common::run(&mut host.command(), b"\xff\xfe{}"), "not a hook event");
    blocks(common::run(&mut host.command(), vec![b' '; 65 << 20]), "larger than 64 MB");
    let twice = common::run(&mut host.command(), good.replace("\"ls\"", "\"ls\",\"command\":\"rm x\""));
    assert!(twice.out.contains("\"deny\""), "{twice:?}");
    assert_eq!(common::run(&mut host.command(), format!("\u{feff}{good}\r\n")).status, 0);
    host.tell("Notification", json!({"message": "hello"}));
}

#[test]
fn bad_usage_and_an_unusable_state_folder_block() {
    let host = Host::new(POLICY);
    blocks(common::run(host.command().arg("--nonsense"), list(&host)), "--nonsense");
    std::fs::write(host.path("state"), "").unwrap();
    blocks(common::run(&mut host.command(), list(&host)), "state");
    std::fs::remove_file(host.path("state")).unwrap();
    std::fs::create_dir(host.path("state")).unwrap();
    std::fs::write(host.path("state/gate.db"), "not a database, though long enough to have a header").unwrap();
    blocks(common::run(&mut host.command(), list(&host)), "store");
}

#[test]
fn the_deadline_blocks() {
    let host = Host::new(POLICY);
    let mut child =
        host.command().args(["--deadline", "100ms"]).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _never_closed = child.stdin.take();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("no answer within"));
}

#[test]
fn a_changed_policy_holds_at_once_and_a_broken_one_blocks() {
    let host = Host::new(POLICY);
    host.prompt("Go.");
    host.bash("ls").is("silent", "");
    std::fs::write(host.path("policy.gate"), format!("{POLICY}\ndeny never on Bash")).unwrap();
    host.bash("ls").is("deny", "never");
    std::fs::write(host.path("policy.gate"), "allow x on Nothing").unwrap();
    blocks(common::run(&mut host.command(), list(&host)), "Nothing");
    std::fs::remove_file(host.path("policy.gate")).unwrap();
    blocks(common::run(&mut host.command(), list(&host)), "policy.gate");
    std::fs::write(host.path("policy.gate"), POLICY).unwrap();
    host.bash("ls").is("ask", "tainted");
}

#[test]
fn hooks_that_start_together_share_one_private_resident_and_outlive_it() {
    let host = Host::new(POLICY);
    let start = |mut command: Command, event: String| std::thread::spawn(move || common::run(&mut command, event));
    let prompt = host.event("UserPromptSubmit", json!({"prompt": "Go."})).to_string();
    host.transcribe(json!({"type": "user", "message": {"content": "Go."}, "promptSource": "typed"}));
    let running: Vec<_> = (0..8).map(|_| start(host.command(), prompt.clone())).collect();
    running.into_iter().for_each(|hook| assert_eq!(hook.join().unwrap().status, 0));
    let files = std::fs::read_dir(host.path("state")).unwrap().map(|entry| entry.unwrap().path());
    let sockets = files.filter(|path| path.extension().is_some_and(|ending| ending == "sock"));
    assert_eq!(sockets.map(|path| path.metadata().unwrap().permissions().mode() & 0o777).collect::<Vec<_>>(), [0o600]);
    host.bash("ls").is("silent", "");

    let [resident] = host.residents().try_into().unwrap();
    assert!(Command::new("kill").args(["-9", &resident]).status().unwrap().success());
    host.wait_for_no_resident();
    // A dying process loses its arguments a moment before its socket, and a hook that meets it then blocks.
    let answered = (0..100).map(|_| common::run(&mut host.command(), list(&host))).find(|ran| ran.status != 2);
    assert!(answered.unwrap().out.contains("tainted"));
}

#[test]
fn an_idle_resident_ends() {
    let mut host = Host::new(POLICY);
    host.options = vec!["--idle".into(), "300ms".into()];
    host.prompt("Go.");
    host.wait_for_no_resident();
    host.bash("ls").is("silent", "");
}

#[test]
fn the_state_is_kept_outside_the_workspace_and_may_have_a_long_path() {
    let host = Host::new(POLICY);
    let hook = |options: &[&str]| {
        let mut command = host.isolate(common::gatewright());
        assert_eq!(
            common::run(command.args(["hook", "claude-code", &host.path("policy.gate")]).args(options), list(&host))
                .status,
            0
        );
    };
    hook(&[]);
    assert!(
        host.root.join("home/.local/state/gatewright/gate.db").exists() && !host.root.join("ws/.gatewright").exists()
    );
    hook(&["--state", &host.path(&"long".repeat(40))]);
}
