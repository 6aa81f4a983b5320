//! Errors and warnings: what is marked, and what is said.

use gatewright::internals::lang::{Diagnostics, Program};

use crate::{TOOLS, errors, marked, program};

/// Each case is a declaration with one fault, the text to be marked, and words of the message or hint.
fn each_fails(cases: &[(&str, &str, &str)]) {
    for (declaration, mark, words) in cases {
        let found = errors(&format!("{TOOLS}{declaration}\n"));
        assert_eq!(marked(&found), [*mark], "{found}");
        assert!(found.items()[0].full_message().contains(words), "{found}");
        assert!(found.items()[0].hint.is_some(), "{found}");
    }
}

#[test]
fn syntax_errors_name_their_cause() {
    each_fails(&[
        ("Allow a on *", "Allow", "lower case"),
        ("alow a on *", "alow", "did you mean `allow`"),
        ("allow on *", "*", "allow NAME on TOOLS"),
        ("deny a on pay when args.amount = 1", "=", "`==`"),
        ("deny a on pay when true && false", "&", "`and`"),
        ("deny a on pay when args.amount > 1,000", ",", "separators"),
        ("deny a on pay when args.amount / 2 > 2", "/", "no division"),
        ("deny a on pay when 1 < args.amount < 2", "<", "two values at a time"),
        ("deny a on pay when now - now > 2 days", "days", "such as `24h`"),
        ("deny a on pay when count(per tenant where true) > 1", "where", "when CONDITION"),
        ("confirm a on pay approver role \"a\", \"b\"", ",", "\"a\" or \"b\""),
        ("lookup o from look", "from", "by KEY from TOOLS"),
        ("const cap = 5", "const", "`let NAME"),
        ("deny a on pay because “no”", "“", "curly quote"),
        ("deny a on pay because 'no'", "'", "double quotes"),
        ("deny a on pay because \"no", "\"", "not closed"),
        ("deny a on pay because \"\"\"no", "\"", "never closed"),
        ("deny a on\u{a0}pay", "\u{a0}", "U+00A0"),
        ("deny a on \u{200b}pay", "\u{200b}", "U+200B"),
        ("// note", "/", "`#`"),
        ("# hidden\u{2028}deny a on *", "\u{2028}", "how the line is shown"),
        ("tool get-sum(a: int)", "-", "in quotes"),
        ("tool t(a: int b: int)", "b", "separated by `,`"),
        ("tool t(a: int", "", "`)` missing"),
        ("tool t(a: int) { contorl a }", "contorl", "did you mean `control`"),
        ("tool t() { returns trusted at \"items\" }", "\"items\"", "a path is `$`"),
        ("tool t() { returns trusted max 1.5 }", "1.5", "whole number"),
        (r#"pattern p: regex = ["\d+"]"#, r#""\d+""#, "backslash"),
        ("deny a on pay when count(per tenant, within 1 hour) > 3", "1", "such as `24h`"),
        ("deny a on pay when count(per tenant, within 0s) > 3", "0s", "at least"),
        ("deny a on pay when total(args.amount) > 3", "(args.amount)", "per principal"),
        ("deny a on pay when true when false", "when", "twice"),
        ("deny a on pay remember args.to", "remember", "only on a `confirm`"),
        ("test \"t\" { usr \"hello\" }", "usr", "did you mean `user`"),
        ("test \"t\" { call pay(amount: 007) => deny }", "007", "leading zero"),
    ]);
}

#[test]
fn unknown_names_get_a_suggestion() {
    each_fails(&[
        ("allow a on extrenal", "extrenal", "did you mean `external`"),
        ("allow a on * except Mail", "Mail", "did you mean `mail`"),
        ("deny a on pay when args.amuont > 1", "amuont", "did you mean `amount`"),
        ("deny a on pay when amount > 1", "amount", "`args.amount`"),
        ("deny a on pay when resource.owner == principal.id", "owner", "`resource` of `pay`"),
        ("deny a on pay when \"x\" in principal.role", "role", "did you mean `roles`"),
        ("deny a on mail when args.to matches coleagues", "coleagues", "did you mean `colleagues`"),
        ("deny a on mail when secrets in carried", "secrets", "did you mean `secret`"),
        ("deny a on fetch when trust(args.url.sit) < user", "sit", "did you mean `site`"),
        ("deny a on fetch when trust(args.url) < trustd", "trustd", "did you mean `trusted`"),
        ("deny a on fetch when trsut(args.url) < user", "trsut", "did you mean `trust`"),
        ("deny a on fetch when lok in sources(args.url)", "lok", "did you mean `look`"),
        ("deny a on * when tool == \"fetc\"", "\"fetc\"", "did you mean `fetch`"),
        ("deny a on * when tool in [\"pay\", \"fetc\"]", "\"fetc\"", "did you mean `fetch`"),
        ("tool t(a: emial) { control a }\ndeny a on t when args.a == 1", "emial", "did you mean `email`"),
        ("tool t(path: path) { control pth }", "pth", "did you mean `path`"),
        ("tool t(path: path) { saves pth }", "pth", "did you mean `path`"),
        ("test \"t\" { call pay() => deny no_alow }", "no_alow", "did you mean `no_allow`"),
    ]);
}

#[test]
fn types_are_checked_for_each_tool() {
    each_fails(&[
        ("deny a on external when args.amount > 1", "amount", "`fetch` has no argument"),
        ("deny a on pay when args.amount == \"much\"", "\"much\"", "`decimal`"),
        ("deny a on pay when args.to == 5", "5", "double quotes"),
        ("deny a on pay when args.to > 5", "args.to", "no order"),
        ("deny a on pay when args.to == principal.id", "args.to == principal.id", "`account` with `text`"),
        ("deny a on pay when args.to matches colleagues", "colleagues", "cannot match"),
        ("deny a on pay when args.amount", "args.amount", "a condition is needed"),
        ("deny a on pay when args.to.site == \"a.example\"", "site", "`account`"),
        ("deny a on pay when any x in args.to: true", "args.to", "a list is needed"),
        ("deny a on mail when args.to in [\"a@b.example\"]", "args.to", "all x in args.to"),
        ("deny a on mail when args.to matches [\"*@a.example\", \"a b\"]", "\"a b\"", "`email` pattern"),
        ("deny a on mail when principal.roles contains \"admin\"", "principal.roles", "in LIST"),
        ("deny a on mail when destinations == \"a@b.example\"", "destinations", "item by item"),
        ("deny a on mail when trust(\"a\") < user", "\"a\"", "a value of the call"),
        ("deny a on look when count(per destination) > 1", "count(per destination)", "no destination"),
        ("deny a on pay when total(args.to, per tenant) > 1", "args.to", "cannot be summed"),
        ("tool t(a: text) { returns trusted when principal.id == args.a }", "principal", "reads `args`"),
        ("tool t(a: text) { returns trusted when secret in carried }", "carried", "reads `args`"),
        ("scope { tools: [int] }", "tools: [int]", "every scope has"),
    ]);
}

#[test]
fn an_optional_is_read_only_where_it_is_known_to_be_there() {
    for sound in [
        "has args.fee.amount and args.fee.amount > 1",
        "not has args.fee.amount or args.fee.amount > 1",
        "not (not has args.fee.amount or false) and args.fee.amount > 1",
        "(has args.fee.amount and args.amount > 1 or has args.fee.amount) and args.fee.amount > 1",
        "charged and total(args.fee.amount, per tenant) > 1",
    ] {
        program(&format!("condition charged = has args.fee.amount\ndeny a on pay when {sound}"));
    }
    for unsound in [
        "args.fee.amount > 1",
        "has args.fee and args.fee.amount > 1",
        "has args.fee.amount or args.fee.amount > 1",
        "args.fee.amount > 1 and has args.fee.amount",
        "not has args.fee.amount and args.fee.amount > 1",
        "(has args.fee.amount or args.amount > 1) and args.fee.amount > 1",
        "(all d in destinations: has args.fee.amount) and args.fee.amount > 1",
    ] {
        each_fails(&[(&format!("deny a on pay when {unsound}"), "args.fee.amount", "may be absent")]);
    }
}

#[test]
fn duplicates_cycles_and_unbound_variables_are_errors() {
    each_fails(&[
        ("label secret", "secret", "twice"),
        ("tool pay()", "pay", "twice"),
        ("tag look", "look", "name of a tool"),
        ("allow a on *\ndeny a on *", "a", "twice"),
        ("deny no_allow on *", "no_allow", "gate's own"),
        ("tool t(a: int, a: text)", "a", "twice"),
        ("tool t(a: url) { control a destination a }", "a", "marked twice"),
        ("scope { a: int }\nscope { b: int }", "{ b: int }", "twice"),
        ("test \"t\" {}\ntest \"t\" {}", "\"t\"", "twice"),
        ("record A { b: [A] }", "A", "contains itself"),
        ("condition p = q\ncondition q = not p\ndeny a on * when p", "p", "depends on itself"),
        ("condition p = trust(d) < user\ndeny a on * when any d in controls: p", "d", "means nothing"),
        ("deny a on * when any d in controls: any d in links: true", "d", "already has a meaning"),
        ("confirm a on * when all d in controls: trust(d) < user remember d", "d", "no `any`"),
        ("confirm a on * when not any d in controls: trust(d) == user remember d.site", "d.site", "no `any`"),
    ]);
}

#[test]
fn one_run_reports_every_error_once() {
    let found = errors(
        "tag a\n\
         tool one(x: int is a\n\
         tool two(y: int) is a { control y\n\
         tool three(z: int) is a\n\
         tool four(z: int) is a\n\
         deny first on a when args.w > 1 or args.z == \"q\"\n\
         Deny second on one\n\
         deny third on one, two, five\n",
    );
    assert_eq!(marked(&found), ["is", "tool", "w", "\"q\"", "Deny", "five"], "{found}");
    let lines: Vec<usize> = found.located().map(|(_, at)| at.unwrap().start.line + 1).collect();
    assert_eq!(lines, [2, 4, 6, 6, 7, 8]);
}

#[test]
fn a_policy_cannot_drive_the_terminal() {
    let shown = errors("tool t() is \"\\u001b[2J\\nok: forged\"\ndeny \u{1b}]0;title\u{7} on \"\u{202e}\"").to_string();
    assert!(!shown.contains(['\u{1b}', '\u{7}', '\u{202e}']), "{shown:?}");
    assert!(!shown.lines().any(|line| line.trim_start().starts_with("ok:")), "{shown}");
}

#[test]
fn warnings_point_at_what_is_probably_not_meant() {
    let used = "allow all on *\nconfirm out on external when not destinations matches colleagues\n";
    assert_eq!(program(used).warnings, []);
    for (declaration, code, mark) in [
        ("label spare", "unused", "spare"),
        ("tag spare", "unused", "spare"),
        ("pattern spare: text = []", "unused", "spare"),
        ("record Spare { a: int }", "unused", "Spare"),
        ("condition spare = true", "unused", "spare"),
        ("tool wipe(id: int)", "no_control", "wipe"),
        ("tool post(body: text) is external { returns trusted }", "no_control", "post"),
        ("tag none\ndeny a on none", "no_tool", "on none"),
        ("deny a on fetch, pay when any d in destinations: d matches colleagues", "never_matches", "colleagues"),
        ("allow a on mail when secret in carried", "loosens_on_reading", "secret in carried"),
        ("deny a on pay when look not in sources(args.to)", "loosens_on_reading", "look not in sources(args.to)"),
        ("test \"t\" { result lok() = 1 }", "undeclared_result", "lok"),
    ] {
        let Program { files, warnings, .. } = program(&format!("{used}{declaration}"));
        let found = Diagnostics::new(files, warnings);
        assert_eq!((marked(&found), found.items().first().map(|item| item.code)), (vec![mark], Some(code)), "{found}");
    }
}
