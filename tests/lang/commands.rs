//! `check` and `fmt`, run as users run them.

use std::fs::{create_dir_all, read_to_string, write};
use std::path::Path;

use serde_json::json;

use crate::common::{Ran, folder_with, gatewright, run};

const GOOD: &str = "tool t(a: int) { control a }\nallow all on t\n";

fn ran(folder: &Path, args: &[&str]) -> Ran {
    run(gatewright().current_dir(folder).args(args), "")
}

#[test]
fn check_tells_a_failed_check_from_bad_input() {
    let folder = folder_with(GOOD);
    let at = folder.path();
    write(at.join("warn.gate"), format!("{GOOD}label spare\n")).unwrap();
    write(at.join("bad.gate"), format!("{GOOD}deny no on t when args.aa > 1\n")).unwrap();
    write(at.join("wide.gate"), GOOD.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>()).unwrap();
    write(at.join("blank.gate"), "").unwrap();
    create_dir_all(at.join("empty")).unwrap();
    for (args, status, words) in [
        (&["policy.gate"][..], 0, "ok: policy.gate: 1 tool, 1 rule\n"),
        (&["warn.gate"], 0, "warning[unused]"),
        (&["--strict", "warn.gate"], 1, "failed: warn.gate: 1 tool, 1 rule, 1 warning"),
        (&["bad.gate"], 1, "--> bad.gate:3:24"),
        (&["bad.gate", "policy.gate"], 1, "ok: policy.gate"),
        (&["missing.gate", "bad.gate"], 2, "cannot read missing.gate"),
        (&["wide.gate"], 2, "UTF-16"),
        (&["blank.gate"], 0, "every call is denied"),
        (&["empty"], 2, "no .gate file"),
        (&[], 2, "POLICY"),
    ] {
        let ran = ran(at, &[&["check"], args].concat());
        assert!(ran.status == status && format!("{}{}", ran.out, ran.err).contains(words), "{args:?}: {ran:?}");
    }
}

#[test]
fn a_folder_is_one_policy() {
    let folder = folder_with(GOOD);
    let at = folder.path();
    create_dir_all(at.join("rules")).unwrap();
    write(at.join("rules/More.GATE"), "deny no on t when args.a > 1").unwrap();
    write(at.join(".#policy.gate"), "an editor's lock").unwrap();
    write(at.join("notes.txt"), "no policy").unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink(at, at.join("rules/loop")).unwrap();
    assert_eq!(ran(at, &["check", "."]).out, "ok: .: 1 tool, 2 rules\n");
}

#[test]
fn check_prints_json_and_sarif() {
    let folder = folder_with(GOOD);
    let at = folder.path();
    write(at.join("my rules.gate"), format!("{GOOD}deny no on t because \"😀\" when args.aa > 1\n")).unwrap();
    let lines = ran(at, &["check", "--json", "my rules.gate"]).lines();
    let expected = json!({"severity": "error", "code": "unknown_name", "message": "`t` has no argument `aa`",
        "hint": "did you mean `a`?", "file": "my rules.gate", "line": 3, "column": 37});
    assert_eq!(lines, [expected]);

    let ran = ran(at, &["check", "--sarif", "./my rules.gate", "policy.gate"]);
    let log = &ran.lines()[0];
    assert_eq!((ran.status, &log["version"]), (1, &json!("2.1.0")));
    let run = &log["runs"][0];
    let rules = run["tool"]["driver"]["rules"].as_array().unwrap();
    assert!(rules.iter().any(|rule| rule["id"] == run["results"][0]["ruleId"]));
    let place = json!({"artifactLocation": {"uri": "my%20rules.gate"},
        "region": {"startLine": 3, "startColumn": 37, "endLine": 3, "endColumn": 39}});
    assert_eq!(run["results"][0]["locations"], json!([{ "physicalLocation": place }]));
}

#[test]
fn fmt_rewrites_what_it_can_and_loses_nothing() {
    let untidy = GOOD.replace("all on", "all   on");
    let folder = folder_with(&untidy);
    let at = folder.path();
    let checked = ran(at, &["fmt", "--check", "."]);
    assert_eq!((checked.status, checked.out.ends_with("policy.gate:2: not formatted\n")), (1, true), "{checked:?}");
    assert_eq!(read_to_string(at.join("policy.gate")).unwrap(), untidy);

    write(at.join("broken.gate"), "allow   a").unwrap();
    assert_eq!(ran(at, &["fmt", "."]).status, 2);
    assert_eq!(read_to_string(at.join("broken.gate")).unwrap(), "allow   a");
    assert_eq!(read_to_string(at.join("policy.gate")).unwrap(), GOOD);
    assert_eq!(at.read_dir().unwrap().count(), 2);
    assert_eq!(ran(at, &["fmt", "--check", "policy.gate"]).status, 0);
    assert_eq!(run(gatewright().args(["fmt", "-"]), untidy).out, GOOD);
}

#[cfg(unix)]
#[test]
fn fmt_keeps_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = folder_with("label   a\n");
    let (real, link) = (folder.path().join("policy.gate"), folder.path().join("link.gate"));
    std::fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&real, &link).unwrap();
    assert_eq!(ran(folder.path(), &["fmt", "link.gate"]).status, 0);
    assert!(link.is_symlink());
    assert_eq!(read_to_string(&real).unwrap(), "label a\n");
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}
