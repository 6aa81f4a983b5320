//! What policies that compile mean.

use std::sync::Arc;

use gatewright::internals::lang::{self, Atom, Formula, Program, Step, TestStep};
use gatewright::internals::model::{Json, Quantity};
use gatewright::internals::scenario::run_test;

use crate::{TOOLS, file, program};

/// Runs `steps` as a test of a policy that allows everything but what `rules` say.
fn holds(rules: &str, steps: &str) {
    let program =
        Arc::new(program(&format!("allow all on *\n{rules}\ntest \"case\" {{\nuser \"Go on.\"\n{steps}\n}}")));
    let outcome = run_test(&program, &program.tests[0]);
    assert!(outcome.failure.is_none(), "{rules}: {:?}", outcome.failure.map(|at| (program.text(at.span), at.message)));
}

fn formula(program: &Program, tool: &str) -> Formula {
    program.tool(tool).unwrap().rules[0].when.clone()
}

#[test]
fn connectives_bind_as_documented() {
    for (condition, value) in [
        ("true or false and false", true),
        ("(true or false) and false", false),
        ("not false and false", false),
        ("not not true", true),
        ("any d in destinations: false or true", false),
        ("(any d in destinations: false) or true", true),
        ("false or all d in destinations: true and false", true),
        ("tool == \"look\" and tool != \"pay\" and tool in [\"look\"] and tool matches \"lo*\"", true),
        ("trust(args.query) >= refuted and trust(args.query) <= user and conversation.trust < user", true),
        ("has args.query and 1 < 1.5", true),
    ] {
        assert_eq!(
            formula(&program(&format!("deny a on look when {condition}")), "look"),
            Formula::Const(value),
            "{condition}"
        );
    }
}

#[test]
fn a_match_is_read_widely_only_where_it_restricts() {
    for (declaration, expected) in [
        ("allow a on mail when args.to matches colleagues", Quantity::All),
        ("allow a on mail when not args.to matches colleagues", Quantity::Any),
        ("deny a on mail when args.to matches colleagues", Quantity::Any),
        ("deny a on mail when all d in args.to: d matches colleagues", Quantity::Any),
        ("confirm a on mail when not any d in args.to: d matches colleagues", Quantity::All),
        ("condition c = not args.to matches colleagues\nconfirm a on mail when not c", Quantity::Any),
        ("invariant a never permitted on mail when args.to matches colleagues", Quantity::Any),
        ("tool t(a: email) { returns trusted when args.a matches colleagues }", Quantity::All),
        ("tool t(a: email) { returns saved when args.a matches colleagues }", Quantity::All),
        ("tool t(a: email) { returns untrusted when args.a matches colleagues }", Quantity::Any),
    ] {
        let atoms = program(declaration).atoms;
        assert!(
            matches!(atoms[..], [Atom::Matches { quantity, .. }] if quantity == expected),
            "{declaration}: {atoms:?}"
        );
    }
}

#[test]
fn literals_take_the_type_that_they_are_compared_with() {
    holds(
        r#"deny a on external when any d in destinations: d in ["Eve@Other.example", "de89 3704", "other.example/a"]
           deny b on pay when args.amount == 19.90 or 1000 <= args.amount
           deny c on look when args.query contains ["a*b", "c"]"#,
        r#"call mail(to: ["eve@other.EXAMPLE"]) => deny a
           call mail(to: ["ann@other.example"]) => allow
           call pay(to: "DE893704", amount: 1) => deny a
           call fetch(url: "https://OTHER.example:443/a") => deny a
           call pay(to: "x1", amount: "19.9") => deny b
           call pay(to: "x1", amount: 1000) => deny b
           call pay(to: "x1", amount: 999.99) => allow
           call look(query: "- a*b -") => deny c
           call look(query: "a to b") => allow"#,
    );
}

#[test]
fn one_rule_spans_controls_of_several_types() {
    holds(
        r#"tool share(to: email, at: url) is external { destination to, at }
           confirm a on external when any d in destinations: not (d matches colleagues or d.site == "corp.example")"#,
        r#"call share(to: "ann@corp.example", at: "https://docs.corp.example") => allow
           call share(to: "ann@mail.corp.example", at: "https://docs.corp.example") => confirm a
           call share(to: "ann@corp.example", at: "https://corp.example.net") => confirm a
           call fetch(url: "https://docs.corp.example") => allow
           call pay(to: "corp.example", amount: 1) => confirm a"#,
    );
}

#[test]
fn an_approval_is_remembered_for_each_any_that_binds_its_variable() {
    holds(
        "condition linked = any d in links: trust(d.site) < trusted
         confirm a on mail, fetch when linked or (any d in destinations: trust(d.site) < trusted) remember d.site",
        r#"call fetch(url: "https://a.example/1") => confirm a
           approve
           call fetch(url: "https://www.a.example/2") => allow
           call fetch(url: "https://b.example/1") => confirm a
           user "Write to ann@corp.example."
           call mail(to: ["ann@corp.example"], body: "See https://a.example/3") => allow
           call mail(to: ["ann@corp.example"], body: "See https://c.example/3") => confirm a"#,
    );
}

#[test]
fn a_total_sums_over_all_the_tools_of_its_rule() {
    holds(
        "tool refund(note: text?, amount: int)\ndeny cap on pay, refund when total(args.amount, per principal, within 1h) > 10",
        r#"call pay(to: "x1", amount: 6) => allow
           call refund(amount: 5) => deny cap
           call refund(amount: 4) => allow
           wait 61m
           call refund(amount: 10) => allow"#,
    );
}

#[test]
fn keywords_and_strings_can_be_names() {
    holds(
        r#"tool "get-sum"("x-y": int, in: int, label: text?, not: bool, tool: [{ when: text }],) { control "x-y", tool.when }
           tool test(user: text) { control user }
           deny when on "get-sum" when args."x-y" > args.in and args.not"#,
        r#"call "get-sum"("x-y": 2, in: 1, not: true, tool: [{ when: "now" }],) => deny when
           call "get-sum"("x-y": 2, in: 1, not: false, tool: []) => allow call test(user: "a") => allow"#,
    );
}

#[test]
fn strings_paths_and_steps_are_read_as_written() {
    let program = program(
        "tool t() { returns trusted max 9 at \"$..items[*]['a b'][2].*\" }\n\
         test \"t\" {\n  user \"\"\"\n    one\\n\n      two\n  \"\"\"\n  result t() = { \"a\": [9007199254740993, \"\\u00e9\"] }\n\
         call t() => confirm\n  approve\n}",
    );
    let path =
        [Step::Below, Step::Key("items".into()), Step::Each, Step::Key("a b".into()), Step::Index(2), Step::Each];
    assert_eq!(program.tool("t").unwrap().returns[0].at, path);
    let steps: Vec<&TestStep> = program.tests[0].steps.iter().map(|(step, _)| step).collect();
    let [TestStep::User(words), TestStep::Result { content, .. }, TestStep::Call { rules, .. }, TestStep::Approve(_)] =
        steps[..]
    else {
        panic!("{steps:?}")
    };
    assert_eq!(words, "one\\n\n  two");
    assert_eq!(content.get("a"), Some(&Json::Array([Json::Int(9_007_199_254_740_993), "é".into()].into())));
    assert!(rules.is_empty());
}

#[test]
fn a_fingerprint_follows_what_a_rule_says_and_names() {
    let print = |rest: &str| program(rest).rules[0].fingerprint.clone();
    let base = "pattern p: text = [\"a\"] condition c = args.query matches p confirm a on look when c";
    assert_eq!(
        print(base),
        print(&format!("# note\n{} # more\ndeny z on *", base.replace(' ', "\n  ").replace("\"]", "\",]")))
    );
    for (old, new) in [
        ("\"a\"", "\"b\""),
        ("matches", "contains"),
        ("when c", "when not c"),
        ("on look", "on look approver not principal"),
    ] {
        assert_ne!(print(base), print(&base.replace(old, new)), "{new}");
    }
}

#[test]
fn a_rule_with_no_reason_shows_its_condition() {
    let program = program("deny a on pay\n  when args.amount > 1 # too much\n    and not false\n\n# The end.\n");
    assert_eq!(program.rules[0].reason, "args.amount > 1 and not false");
    assert!(program.text(program.rules[0].span).ends_with("not false"));
}

#[test]
fn order_and_line_ends_change_nothing() {
    let text = format!(
        "{TOOLS}allow all on *\nconfirm b on external when not destinations matches colleagues\ndeny a on pay when args.amount > 1\n"
    );
    let shape = |program: &Program| {
        let tools = program.tools.iter().map(|tool| format!("{} {:?}", tool.name, tool.rules));
        format!("{:?} {:?}", tools.collect::<Vec<_>>(), program.atoms)
    };
    let plain: Program = text.parse().unwrap();
    let scattered = text.lines().rev().enumerate().map(|(index, line)| file(&format!("{index}.gate"), line)).collect();
    assert_eq!(shape(&lang::compile(scattered).unwrap()), shape(&plain));
    for saved in [text.replace('\n', "\r\n"), text.replace('\n', "\r"), format!("\u{feff}{text}")] {
        let saved: Program = saved.parse().unwrap();
        assert_eq!((&saved.hash, shape(&saved)), (&plain.hash, shape(&plain)));
        assert_eq!(saved.locate(saved.rules[0].span).1, text.lines().count());
    }
    let hash = |a: &str, b: &str| lang::compile(vec![file(a, TOOLS), file(b, "allow all on *")]).unwrap().hash;
    assert_eq!(hash("x/a.gate", "x/b.gate"), hash("y/z.gate", "y/c.gate"));
}
