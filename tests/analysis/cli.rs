//! The commands, as users run them.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::common::{Ran, Server, folder_with, gatewright, run};
use crate::edit;

const POLICY: &str = "tool pay(to: account, amount: decimal) { destination to }
allow payments on pay
confirm stranger on pay when trust(args.to) < trusted
invariant strangers_ask never unattended on pay when trust(args.to) < trusted
";

fn lax() -> String {
    edit(POLICY, "< trusted", "< trusted and args.amount > 100")
}

fn command(folder: &Path, args: &[&str]) -> Ran {
    run(gatewright().current_dir(folder).args(args), "")
}

#[test]
fn prove_prints_a_test_that_can_be_pasted() {
    let folder = folder_with(POLICY);
    let folder = folder.path();
    let proved = command(folder, &["prove", "policy.gate"]);
    assert!(proved.status == 0 && proved.out.contains("1 proved"), "{proved:?}");

    fs::write(folder.join("policy.gate"), lax()).unwrap();
    let refuted = command(folder, &["prove", "policy.gate"]);
    assert_eq!(refuted.status, 1, "{refuted:?}");
    let block = &refuted.out[refuted.out.find("# This").unwrap()..=refuted.out.rfind('}').unwrap()];
    fs::write(folder.join("pasted.gate"), block).unwrap();
    assert_eq!(command(folder, &["test", "."]).status, 0);
    let line = &command(folder, &["prove", "policy.gate", "--json"]).lines()[0];
    assert_eq!(
        (&line["answer"], &line["verdict"], &line["place"]["line"]),
        (&json!("refuted"), &json!("allow"), &json!(4))
    );
    assert_eq!(command(folder, &["prove", "missing.gate"]).status, 2);
}

#[test]
fn with_no_invariant_prove_reports_steering() {
    let folder = folder_with(lax().split("invariant").next().unwrap());
    let ran = command(folder.path(), &["prove", "policy.gate"]);
    assert!(ran.status == 0 && ran.out.contains("steerable pay"), "{ran:?}");
}

#[test]
fn diff_fails_only_when_more_is_permitted() {
    let folder = folder_with(POLICY);
    let folder = folder.path();
    fs::write(folder.join("lax.gate"), lax()).unwrap();
    let wider = command(folder, &["diff", "policy.gate", "lax.gate"]);
    assert!(
        wider.status == 1
            && wider.out.contains("newly permitted: confirm becomes allow")
            && wider.out.contains("lax.gate:3"),
        "{wider:?}"
    );
    let narrower = command(folder, &["diff", "lax.gate", "policy.gate", "--json"]);
    assert_eq!((narrower.status, &narrower.lines()[0]["changes"][0]["direction"]), (0, &json!("restricted")));

    fs::create_dir(folder.join("split")).unwrap();
    for (number, line) in POLICY.lines().rev().enumerate() {
        fs::write(folder.join(format!("split/{number}.gate")), line).unwrap();
    }
    let same = command(folder, &["diff", "policy.gate", "split"]);
    assert_eq!((same.status, same.out.as_str()), (0, "no change in meaning\n"));
}

#[test]
fn markdown_keeps_a_policys_text_as_text() {
    let folder = folder_with(POLICY);
    let more = format!("{POLICY}tool \"<img src=x>@all\"()\nallow more on \"<img src=x>@all\"\n");
    fs::write(folder.path().join("more.gate"), more).unwrap();
    let ran = command(folder.path(), &["diff", "policy.gate", "more.gate", "--markdown"]);
    assert!(ran.status == 1 && ran.out.starts_with("## Policy change: 1 newly permitted"), "{ran:?}");
    assert!(ran.out.lines().filter(|line| line.contains("<img")).all(|line| line.starts_with("    ")), "{}", ran.out);
}

#[test]
#[ignore = "needs git"]
fn diff_reads_git_revisions() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::create_dir_all(folder.join("rules/.old")).unwrap();
    fs::write(folder.join("rules/main.gate"), POLICY).unwrap();
    fs::write(folder.join("rules/.old/broken.gate"), "not a policy").unwrap();
    commit(folder);
    fs::write(folder.join("rules/main.gate"), lax()).unwrap();
    for [old, new] in
        [["HEAD", "rules"], ["HEAD", "rules/main.gate"], ["HEAD:rules", "rules"], ["HEAD:rules/main.gate", "rules"]]
    {
        assert_eq!(command(folder, &["diff", old, new]).status, 1, "{old} {new}");
        assert_eq!(command(folder, &["diff", new, old]).status, 0, "{new} {old}");
    }
    assert_eq!(command(folder, &["diff", "HEAD", "HEAD:rules"]).out, "no change in meaning\n");
    let missing = command(folder, &["diff", "nowhere", "rules"]);
    assert!(missing.status == 2 && missing.err.contains("nowhere is no file or folder"), "{missing:?}");
}

#[cfg(unix)]
#[test]
#[ignore = "needs git"]
fn diff_does_not_skip_a_linked_folder_in_a_revision() {
    let folder = folder_with(POLICY);
    let folder = folder.path();
    fs::create_dir_all(folder.join(".more")).unwrap();
    fs::write(folder.join(".more/deny.gate"), "deny everything on *").unwrap();
    std::os::unix::fs::symlink("policy.gate", folder.join("copy.txt")).unwrap();
    commit(folder);
    assert_eq!(command(folder, &["diff", "HEAD", "."]).status, 0);

    std::os::unix::fs::symlink(".more", folder.join("rules.d")).unwrap();
    commit(folder);
    fs::remove_file(folder.join("rules.d")).unwrap();
    let ran = command(folder, &["diff", "HEAD", "."]);
    assert!(ran.status == 2 && ran.err.contains("rules.d is a link"), "{ran:?}");
}

fn commit(folder: &std::path::Path) {
    for args in [
        &["init", "-q"][..],
        &["add", "."],
        &["-c", "user.name=t", "-c", "user.email=t@t.example", "commit", "-qm", "Start"],
    ] {
        let mut git = Command::new("git");
        assert!(
            git.env_clear()
                .env("PATH", std::env::var_os("PATH").unwrap())
                .current_dir(folder)
                .args(args)
                .status()
                .unwrap()
                .success()
        );
    }
}

#[test]
fn diff_counts_the_decisions_of_transcripts() {
    let folder = folder_with(POLICY);
    let folder = folder.path();
    fs::write(folder.join("lax.gate"), lax()).unwrap();
    let call = |id: &str, amount: u32| {
        let function = json!({"name": "pay", "arguments": json!({"to": "GB29NWBK6016", "amount": amount}).to_string()});
        json!({"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function}]})
    };
    let transcript =
        json!({"id": "t", "messages": [{"role": "user", "content": "Pay my bills."}, call("a", 50), call("b", 500)]});
    fs::write(folder.join("runs.jsonl"), transcript.to_string()).unwrap();
    let report =
        &command(folder, &["diff", "policy.gate", "lax.gate", "--transcripts", "runs.jsonl", "--json"]).lines()[0];
    let shifts = json!([{"tool": "pay", "was": "confirm", "now": "allow", "calls": 1}]);
    assert_eq!(
        report["transcripts"],
        json!({"decisions": 2, "changed": 1, "prompts_added": 0, "prompts_removed": 1, "shifts": shifts})
    );
}

#[test]
fn diff_counts_the_decisions_of_the_record() {
    let folder = folder_with(POLICY);
    let folder = folder.path();
    let server = Server::start(folder, &[]);
    let conversation = server.conversation("Pay my bills.");
    for amount in [50, 60, 500] {
        server.ask(&conversation, "pay", json!({"to": "GB29NWBK6016", "amount": amount}));
    }
    fs::write(folder.join("lax.gate"), lax()).unwrap();
    let counts = |old, new| {
        let report = command(folder, &["diff", old, new, "--record", "--state", "state", "--json"]).lines().remove(0);
        ["decisions", "changed", "prompts_added", "prompts_removed"]
            .map(|count| report["record"][count].as_u64().unwrap())
    };
    assert_eq!(counts("policy.gate", "lax.gate"), [3, 2, 0, 2]);
    assert_eq!(counts("lax.gate", "policy.gate"), [3, 2, 2, 0]);
    assert_eq!(counts("lax.gate", "lax.gate"), [3, 0, 0, 0]);
}

#[test]
fn check_warns_of_a_rule_that_does_nothing() {
    let folder = folder_with(&format!("{POLICY}deny odd on pay when args.amount > 9 and args.amount < 5"));
    let ran = command(folder.path(), &["check", "--strict", "policy.gate"]);
    assert!(ran.status == 1 && ran.err.contains("`odd` can never fire"), "{ran:?}");
}
