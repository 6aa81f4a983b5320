//! Edits that permit more, and rewrites that change nothing.

use gatewright::internals::analysis::Subject;

use crate::{changes, compile, directions, edit};

const POLICY: &str = r#"
label secret
tag outward
pattern colleagues: email = ["*@corp.example", "*@lab.example"]
pattern docs: url = ["corp.example/docs/**"]
pattern routine: command = ["git status", "cargo test *"]
pattern work: path = ["/srv/work/**"]

tool inbox(folder: text) {
  returns untrusted with secret
  returns trusted at "$[*].id" as int
  returns trusted at "$[*].name" max 40 when args.folder == "sent"
  verify facts only
}
tool note(body: text, title: text) { saves body for 7d }
tool mail(to: [email], cc: [email]?, body: text) is outward { destination to, cc }
tool fetch(url: url) is outward { destination url }
tool pay(to: account, amount: decimal, times: int, items: [{ id: text }]?) is outward {
  destination to
  resource { owner: text }
}
tool sh(line: command, folder: path)

allow routine_work on inbox, note, mail, fetch, sh
allow payments on pay when args.amount > 0 and args.amount <= 900
confirm stranger on outward
  when any d in destinations: trust(d) < trusted and not d matches colleagues and not d matches docs
  remember d
confirm linked on mail when any l in links: trust(l) < trusted remember l
confirm large on pay when args.amount > 500 approver role "finance" approver not principal
confirm unusual on sh when not (args.line matches routine and args.folder matches work)
deny leak on outward when secret in carried
deny cap on pay when total(args.amount, per tenant, within 24h) > 2000
"#;

#[test]
fn a_pure_refactoring_is_no_change() {
    let rewrites: &[&[(&str, &str)]] = &[
        &[(
            r#""*@corp.example", "*@lab.example""#,
            r#""*@lab.example", "*@CORP.example", "*@lab.example", "ann@corp.example""#,
        )],
        &[
            (r#", "*@lab.example"]"#, "]\npattern lab: email = [\"*@lab.example\"]"),
            ("not d matches colleagues", "not (d matches lab or d matches colleagues)"),
        ],
        &[("pattern work", "pattern workspace"), ("matches work)", "matches workspace)")],
        &[("confirm stranger", "confirm unfamiliar"), ("confirm large", "confirm big")],
        &[(
            "not (args.line matches routine and args.folder matches work)",
            "not args.folder matches work or not args.line matches routine",
        )],
        &[(
            "not (args.line matches routine and args.folder matches work)",
            "not args.folder matches work\nconfirm odd on sh when not args.line matches routine",
        )],
        &[("not (args.line matches routine and", "not ((all p in args.line.parts: p matches routine) and")],
        &[(
            "any l in links: trust(l) < trusted remember l",
            "any l in args.body.links: not trust(l) >= trusted remember l",
        )],
        &[("deny leak on outward when", "deny again on mail when secret in carried\ndeny leak on outward when")],
        &[("deny leak on outward", "deny leak on mail, fetch, pay")],
        &[(
            "confirm stranger on outward",
            "confirm payee on pay when trust(args.to) < trusted remember args.to\nconfirm stranger on mail, fetch",
        )],
        &[
            ("to: [email], cc: [email]?, body: text", "body: text, cc: [email]?, to: [email]"),
            ("destination to, cc", "destination cc, to"),
        ],
        &[
            ("amount: decimal, times: int", "times: int, amount: decimal"),
            ("body: text, title: text", "title: text, body: text"),
        ],
        &[("args.amount <= 900", "not args.amount > 900 and args.amount < 1000")],
        &[("  returns untrusted with secret\n", ""), ("  verify", "  returns untrusted with secret\n  verify")],
        &[(r#"args.folder == "sent""#, r#"args.folder in ["sent"]"#), ("label secret", "label another, secret")],
        &[("destination url }", "destination url\n returns untrusted }")],
    ];
    for rewrite in rewrites {
        let found =
            changes(POLICY, &rewrite.iter().fold(POLICY.to_owned(), |policy, (from, to)| edit(&policy, from, to)));
        assert!(found.is_empty(), "{rewrite:?}: {found:#?}");
    }
}

#[test]
fn a_widening_is_found_and_undoing_it_only_restricts() {
    let edits = [
        (r#""*@lab.example""#, r#""*@lab.example", "*@*.lab.example""#, Subject::Verdict),
        (r#""*@lab.example""#, r#""*@*""#, Subject::Verdict),
        ("corp.example/docs/**", "corp.example/**", Subject::Verdict),
        ("cargo test *", "cargo *", Subject::Verdict),
        ("/srv/work/**", "/srv/**", Subject::Verdict),
        ("<= 900", "<= 900.01", Subject::Verdict),
        ("> 2000", "> 2001", Subject::Verdict),
        ("within 24h", "within 23h", Subject::Verdict),
        ("per tenant", "per principal", Subject::Verdict),
        ("destination to, cc", "destination to", Subject::Verdict),
        ("url: url) is outward", "url: url)", Subject::Verdict),
        ("times: int", "times: decimal", Subject::Verdict),
        ("times: int", "times: int?", Subject::Verdict),
        ("times: int", "times: [int]", Subject::Verdict),
        ("times: int", "times: json", Subject::Verdict),
        ("times: int", "times: int, memo: text?", Subject::Verdict),
        ("{ id: text }", "{ id: text, .. }", Subject::Verdict),
        ("{ id: text }", "{ id: text? }", Subject::Verdict),
        ("folder: path", "folder: path, ..", Subject::Verdict),
        ("body: text)", "body: text, ..)", Subject::Verdict),
        ("resource { owner: text }", "", Subject::Verdict),
        ("allow routine_work on", "tool more()\nallow routine_work on more,", Subject::Verdict),
        ("deny leak", "confirm leak", Subject::Verdict),
        ("remember d", "remember d.site", Subject::Verdict),
        ("args.folder matches work)", "args.folder matches work) remember args.folder", Subject::Verdict),
        (r#"approver role "finance""#, "", Subject::Approver),
        ("approver not principal", "", Subject::Approver),
        ("returns untrusted with secret", "returns trusted with secret", Subject::Result),
        ("returns untrusted with secret", "returns untrusted", Subject::Result),
        ("as int", "as decimal", Subject::Result),
        (" as int", "", Subject::Result),
        ("max 40", "max 41", Subject::Result),
        (r#"args.folder == "sent""#, r#"args.folder in ["sent", "drafts"]"#, Subject::Result),
        ("verify facts only", "verify", Subject::Verify),
        ("for 7d", "for 8d", Subject::Saves),
    ];
    for (from, to, subject) in edits {
        let wider = edit(POLICY, from, to);
        let found = changes(POLICY, &wider);
        assert_eq!(directions(&found), [Some(true), Some(false)], "`{to}` for `{from}`: {found:#?}");
        assert!(
            found.iter().all(|change| change.subject == subject && !change.lines.is_empty()),
            "`{to}` for `{from}`: {found:#?}"
        );
        let undone = changes(&wider, POLICY);
        assert_eq!(directions(&undone), [Some(false), Some(true)], "`{from}` for `{to}`: {undone:#?}");
    }
}

#[test]
fn an_edit_can_go_both_ways() {
    let edits = [
        (r#"role "finance""#, r#"role "sales""#),
        ("title: text", "heading: text"),
        ("$[*].id", "$[*].key"),
        ("secret in carried", "conversation.trust < trusted"),
        ("trust(l) < trusted remember", "trust(l.site) < trusted remember"),
    ];
    for (from, to) in edits {
        let found = changes(POLICY, &edit(POLICY, from, to));
        assert_eq!(directions(&found), [Some(true), Some(true)], "`{to}` for `{from}`: {found:#?}");
    }
}

#[test]
fn a_type_that_escapes_a_rule_permits_more() {
    for (from, to) in [
        ("cc: [email]?, body: text", "cc: [email]?, body: account"),
        ("saves body for 7d", "saves nothing"),
        ("to: account", "to: email"),
    ] {
        let found = changes(POLICY, &edit(POLICY, from, to));
        assert_eq!(directions(&found)[0], Some(true), "`{to}` for `{from}`: {found:#?}");
    }
}

#[test]
fn merging_rules_that_remember_shares_their_approvals() {
    let tools = "tool visit(url: url) { destination url }\ntool submit(url: url) { destination url }\nallow a on *\n";
    let rule =
        |name: &str, on: &str| format!("confirm {name} on {on} when trust(args.url) < trusted remember args.url\n");
    let found = changes(
        &[tools, &rule("page", "visit"), &rule("form", "submit")].concat(),
        &[tools, &rule("page", "*")].concat(),
    );
    assert_eq!(found.iter().map(|change| change.subject).collect::<Vec<_>>(), [Subject::Memory]);
}

#[test]
fn each_cause_gets_an_example_and_its_lines() {
    let wider = edit(&edit(POLICY, "> 2000", "> 3000"), r#""*@lab.example""#, r#""*@lab.example", "*@new.example""#);
    let found = changes(POLICY, &edit(&wider, "> 500 ", "> 600 "));
    let summaries: Vec<String> = found.iter().map(|change| format!("{}: {}", change.tool, change.summary)).collect();
    let expected = [
        "mail: confirm becomes allow: `stranger` no longer asks",
        "pay: deny becomes allow: `cap` no longer denies it",
        "pay: confirm becomes allow: `large` no longer asks",
        "pay: more people may approve what `large` asks about: it no longer needs one person with the role `finance`, \
         other than the principal",
    ];
    assert_eq!(summaries, expected);
    assert!(found[0].example.as_ref().unwrap().to_string().contains("@new.example"));
    assert_eq!(found[0].lines.iter().filter(|line| line.text.starts_with("pattern colleagues")).count(), 2);
}

#[test]
fn dropping_a_tool_may_hand_it_to_the_catch_all() {
    let rest = "tool \"*\"(tool: text, input: json)\nallow a on *\n";
    let found = changes(&format!("{rest}tool wipe()\ndeny d on wipe"), rest);
    assert_eq!(directions(&found), [None, Some(false)]);
}

#[test]
fn a_shallower_untrusted_path_or_other_facts_may_permit_more() {
    let policy = |clauses: &str| format!("tool read() {{ returns trusted verify {clauses} }}\nallow a on *\n");
    let deep = policy(r#"returns untrusted at "$..note""#);
    let shallow = policy(r#"returns untrusted at "$.note" returns untrusted at "$.*.note""#);
    assert_eq!(directions(&changes(&deep, &shallow))[0], Some(true));
    assert_eq!(directions(&changes(&deep, &format!("facts \"Anything.\"\n{deep}")))[0], None);
}

#[test]
fn undeclared_arguments_are_saved_too() {
    let policy = |clause: &str| format!("tool note(..) {{ {clause} }}\nallow a on *\n");
    assert_eq!(directions(&changes(&policy(""), &policy("saves nothing"))), [Some(true), Some(false)]);
}

#[test]
fn a_looser_bound_is_reported_even_with_no_example() {
    let policy = |bound: &str| format!("tool read() {{ returns trusted at \"$.a\" {bound} }}\nallow a on *\n");
    for (tight, loose) in [
        ("as { id: int }", "as { id: int, .. }"),
        ("as { id: int }", "as { id: int, note: text? }"),
        ("as url max 5", "as url max 8"),
        ("max 2000000", ""),
    ] {
        let (tight, loose) = (policy(tight), policy(loose));
        assert_ne!(directions(&changes(&tight, &loose))[0], Some(false), "{loose}");
        assert_eq!(directions(&changes(&loose, &tight))[0], Some(false), "{tight}");
    }
    assert!(changes(&policy("as { a: int, b: text }"), &policy("as { b: text, a: int }")).is_empty());
}

#[test]
fn a_label_that_an_allow_looks_for_among_sources_permits_more() {
    let policy = "label seen tool read() { returns untrusted } tool use(a: text)
        allow a on read allow b on use when seen in sources(args.a)";
    assert_eq!(directions(&changes(policy, &edit(policy, "untrusted", "untrusted with seen")))[0], Some(true));
}

#[test]
fn no_work_limit_hides_a_widening() {
    let policy = |most: u32| {
        let when = format!("any n in args.l: any m in args.l: n < m and m < {most}");
        compile(&format!("tool read(l: [int]) {{ returns trusted when {when} }} allow a on *"))
    };
    for steps in (1..1500).step_by(7) {
        assert_ne!(
            directions(&gatewright::internals::analysis::diff(&policy(5), &policy(6), steps))[0],
            Some(false),
            "{steps}"
        );
    }
}

#[test]
fn a_far_list_position_is_paid_for_before_it_is_made() {
    let policy = |at: u64| format!("tool read() {{ returns trusted at \"$[{at}][{at}]\" }} allow a on *");
    assert_eq!(directions(&changes(&policy(1 << 40), &policy(1 << 41)))[0], None);
}

#[test]
fn many_rules_that_remember_are_compared_within_the_limit() {
    let rules: String = (0..500).map(|n| format!("confirm c{n} on t when args.a > {n} remember args.s\n")).collect();
    let [old, new] = ["a", "b"].map(|name| compile(&format!("tool t(a: int, s: text) allow {name} on t {rules}")));
    assert!(gatewright::internals::analysis::diff(&old, &new, 1_000_000).is_empty());
}

const CLAIMS: &str = r#"
scope { limit: decimal? }
tool pay(to: account, amount: decimal) { destination to }
tool refund(to: account, amount: decimal) { destination to }
allow all on *
invariant large never permitted on pay, refund when args.amount > 1000
invariant huge never permitted on pay when args.amount > 9000
invariant scoped never unattended on pay when has scope.limit and args.amount > scope.limit
"#;

#[test]
fn an_invariant_that_claims_less_permits_more() {
    let edits = [
        ("invariant large never permitted on pay, refund when args.amount > 1000", "", "`large` is deleted"),
        ("invariant huge never permitted on pay when args.amount > 9000", "", "`huge` is deleted"),
        ("> 1000", "> 1001", "`large` is weakened: on `pay` and `refund` it no longer covers"),
        ("on pay, refund", "on pay", "`large` is weakened: on `refund` it"),
        ("large never permitted", "large never unattended", "no longer rules out approving"),
        ("> scope.limit", "> scope.limit and args.amount > 5", "`scoped` is weakened"),
    ];
    for (from, to, said) in edits {
        let edited = edit(CLAIMS, from, to);
        let found = changes(CLAIMS, &edited);
        assert_eq!(directions(&found), [Some(true), Some(false)], "{from}: {found:#?}");
        assert!(
            matches!(&found[..], [one] if one.subject == Subject::Invariant && one.summary.contains(said)),
            "{found:#?}"
        );
        assert_eq!(directions(&changes(&edited, CLAIMS)), [Some(false), Some(true)], "{from}");
    }
    let split =
        "invariant one never permitted on refund when not args.amount <= 1000\ninvariant two never permitted on pay";
    let found = changes(CLAIMS, &edit(CLAIMS, "invariant large never permitted on pay, refund", split));
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_pair_that_no_longer_shares_a_store_permits_more() {
    let tools = "tool put(x: text)\ntool get() { returns trusted saves nothing }\nallow all on *\n";
    let with = |stores: &str| format!("{tools}{stores}");
    assert!(changes(tools, &with("store a: put, get, system prompt")).is_empty());
    assert!(changes(&with("store a: put, get"), &with("store b: get, put")).is_empty());
    for (stores, said) in
        [("store a: put store b: get", "`get`"), ("store a: put store b: system prompt", "the system prompt")]
    {
        let [found] = changes(tools, &with(stores)).try_into().unwrap();
        assert_eq!(found.summary, format!("what it writes is no longer followed into {said}"));
        assert_eq!(directions(&[found]), [Some(true), Some(false)]);
        assert_eq!(directions(&changes(&with(stores), tools)), [Some(false), Some(true)]);
    }
    let saving = edit(&edit(tools, "returns trusted", "returns saved"), "x: text)", "x: text) { saves x }");
    let joined = changes(&format!("{saving}store a: put store b: get"), &format!("{saving}store a: put, get"));
    assert_eq!(directions(&joined), [Some(true), Some(false)]);
}
