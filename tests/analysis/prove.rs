//! Invariants, each proved as written and refuted after one edit.

use gatewright::internals::analysis::{self, Answer, STEPS};

use crate::{answer, assert_reproduces, common, compile, edit};

#[track_caller]
fn holds_until(policy: &str, edits: &[(&str, &str)]) {
    let found = answer(policy);
    assert!(matches!(found, Answer::Proved), "{found:#?}");
    for (from, to) in edits {
        let found = answer(&edit(policy, from, to));
        assert!(matches!(found, Answer::Refuted(_)), "with `{to}` for `{from}`: {found:#?}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_design_example_holds_until_its_rule_is_removed_or_weakened() {
    let policy = std::fs::read_to_string(common::shared("design/example.gate")).unwrap();
    let rule = &policy[policy.find("confirm unfamiliar_destination on").unwrap()
        ..policy.find("confirm unrequested_deletion").unwrap()];
    let untested = &policy[..policy.find("test \"").unwrap()];
    holds_until(
        untested,
        &[
            (rule, ""),
            ("unfamiliar_destination on external", "unfamiliar_destination on send_email"),
            ("trust(d) < trusted and", "trust(d) < untrusted and"),
            ("not d matches colleagues\n  remember", "secret in carried\n  remember"),
            ("decimal, subject: text?) is external", "decimal, subject: text?)"),
        ],
    );
}

#[test]
fn a_remembered_approval_is_an_approval() {
    let policy = "tool pay(to: account, amount: decimal) { destination to }
        allow a on pay
        confirm stranger on pay when any d in destinations: trust(d) < trusted remember d
        invariant i never unattended on pay when trust(args.to) < trusted";
    holds_until(
        policy,
        &[("trust(d) < trusted", "trust(d) < trusted and args.amount > 5"), ("never unattended", "never permitted")],
    );
}

#[test]
fn a_list_may_need_several_witnesses() {
    let policy = r#"tool mail(to: [email], cc: [email]?) { destination to, cc }
        allow a on mail
        deny mixed on mail when (any d in destinations: trust(d) == user) and (any d in destinations: not d matches "*@corp.example")
        invariant i never permitted on mail
          when (any d in args.to: trust(d) == user) and (any d in args.cc: d.host == "a.example") and (any d in args.cc: d.host == "b.example")"#;
    holds_until(
        policy,
        &[("(any d in destinations: not", "(all d in destinations: not"), ("destination to, cc", "destination to")],
    );
}

#[test]
fn nested_quantifiers_and_scope() {
    let policy = "scope { repos: [text] }
        tool push(repos: [text])
        allow a on push when all r in args.repos: r in scope.repos
        invariant i never permitted on push when any r in args.repos: all s in scope.repos: r != s";
    holds_until(policy, &[("all r in", "any r in")]);
}

#[test]
fn totals_and_counts() {
    let policy = "tool pay(to: account, amount: decimal) { destination to }
        allow a on pay when args.amount <= 100
        deny cap on pay when total(args.amount, per tenant, within 24h) > 5000
        invariant i never permitted on pay when total(args.amount, per principal, within 1h) > 5000";
    holds_until(
        policy,
        &[
            ("24h) > 5000", "24h) > 5000.01"),
            ("24h", "30m"),
            ("per tenant", "per conversation"),
            ("per tenant", "per destination"),
        ],
    );
    let policy = "tool post()
        allow a on post
        deny rate on post when count(per tenant, within 1h) >= 100
        invariant i never permitted on post when count(per principal, within 1h) > 99";
    holds_until(policy, &[(">= 100", "> 100")]);
}

#[test]
fn a_value_has_one_trust_wherever_it_stands() {
    let policy = "tool move(from: account, to: account, n: int, m: int)
        allow a on move when trust(args.from) == user and trust(args.n) == user and args.from == args.to and args.n == args.m
        invariant i never permitted on move when trust(args.to) < user or trust(args.m) < user";
    holds_until(policy, &[("args.from == args.to", "true"), ("args.n == args.m", "args.n <= args.m")]);
}

#[test]
fn labels_sources_links_and_the_host() {
    let policy = r#"label secret
        tool vault() { returns trusted with secret }
        tool web(url: url) { returns untrusted }
        tool post(body: text, target: text) { resource { owner: text } }
        allow a on post when resource.owner == principal.id and "staff" in principal.roles
        confirm seen on post when secret in conversation.labels
        confirm linked on post when any l in links: trust(l) < trusted
        confirm steered on post when web in sources(args.target)
        invariant i never unattended on post
          when secret in conversation.labels or web in sources(args.target) or resource.owner != principal.id
            or any l in args.body.links: trust(l) < trusted"#;
    holds_until(
        policy,
        &[
            ("post when secret in conversation.labels", "post when secret in carried"),
            ("l in links: trust(l) < trusted", "l in links: trust(l.site) < trusted"),
            ("post when web in sources(args.target)", "post when trust(args.target) == refuted"),
            ("resource.owner == principal.id and", ""),
        ],
    );
}

#[test]
fn commands_paths_and_regexes() {
    let shell = r#"tool sh(line: command)
        allow a on sh
        confirm c on sh when not args.line matches ["ls *", "cat *"]
        invariant i never unattended on sh when args.line matches "rm -rf *""#;
    holds_until(shell, &[(r#""cat *""#, r#""sudo *""#), (r#""cat *""#, r#""rm *""#)]);
    let files = r#"tool write(file: path)
        allow a on write when args.file matches "/srv/work/**"
        invariant i never unattended on write when args.file matches "/etc/**""#;
    holds_until(files, &[("/srv/work/**", "**/*.conf"), ("/etc/**", "**/.env")]);
    let names = r#"pattern branch: regex = ["(feature|fix)/[a-z0-9-]{1,20}"]
        tool push(name: text)
        allow a on push when args.name matches branch
        invariant i never permitted on push when args.name == "main" or args.name contains ".." or args.name.length > 28"#;
    holds_until(names, &[("a-z0-9-", "a-z0-9.-"), ("fix)/", "fix)?/?"), ("20", "21")]);
}

#[test]
fn an_unknown_condition_has_to_ask() {
    let policy = r#"tool read(file: path)
        allow a on read
        deny d on read when args.file matches "/etc/**"
        invariant i never permitted on read when args.file matches "/etc/ssh/**""#;
    holds_until(policy, &[("deny d", "confirm d")]);
}

#[test]
fn steering_is_reported_for_each_tool_with_a_control() {
    let policy = "tool guarded(to: email) { destination to }
        tool open(id: int) { control id }
        tool plain()
        allow a on *
        confirm c on guarded when trust(args.to) < trusted";
    let proofs = analysis::steering(&compile(policy), STEPS).unwrap();
    let [guarded, open] = proofs.as_slice() else { panic!("{proofs:#?}") };
    assert!(guarded.name == "guarded" && matches!(guarded.answer, Answer::Proved));
    let Answer::Refuted(found) = &open.answer else { panic!("{open:#?}") };
    assert_reproduces(policy, found);
}

#[test]
fn past_the_work_limit_the_answer_is_unknown() {
    // Thirteen different numbers among twelve: clause learning needs exponentially many steps to refute it.
    let names: Vec<String> = (0..13).map(|number| format!("n{number}")).collect();
    let args = names.iter().map(|name| format!("{name}: int")).collect::<Vec<_>>().join(", ");
    let mut policy = format!("tool t({args})\nallow a on t\ninvariant i never permitted on t\n");
    for (at, name) in names.iter().enumerate() {
        policy += &format!("deny range_{name} on t when args.{name} < 0 or args.{name} > 11\n");
        for (other, hole) in names[..at].iter().flat_map(|other| (0..12).map(move |hole| (other, hole))) {
            policy +=
                &format!("deny {name}_{other}_{hole} on t when args.{name} == {hole} and args.{other} == {hole}\n");
        }
    }
    let Answer::Unknown { cause } = analysis::prove(&compile(&policy), STEPS / 25).remove(0).answer else {
        panic!("expected no answer")
    };
    assert!(cause.contains("limit"), "{cause}");
}

#[test]
fn a_value_may_equal_a_part_of_itself() {
    let policy = "tool open(repo: text)
        allow a on open when trust(args.repo.name) == user and args.repo == args.repo.name
        invariant i never permitted on open when trust(args.repo) < user";
    holds_until(policy, &[("allow a on open when trust(args.repo.name) == user and", "allow a on open when")]);
}

#[test]
fn what_is_asked_of_a_name_is_not_asked_of_the_whole_text() {
    let policy = r#"pattern keys: regex = ["[a-c]{3}/[a-z]+"]
        tool read(key: text)
        allow a on read when args.key.name != "root"
        invariant i never permitted on read when args.key matches keys and args.key.name == "root""#;
    holds_until(policy, &[(r#"!= "root""#, r#"!= "admin""#)]);
}

#[test]
fn quantifiers_over_written_lists_stop_at_the_work_limit() {
    let binders: String = (0..40).map(|n| format!("any v{n} in [1, 2, 3]: v{n} != args.a and ")).collect();
    let policy = format!("tool t(a: int) allow a on t when {binders}true invariant i never permitted on t");
    let [proof] = analysis::prove(&compile(&policy), 10_000).try_into().unwrap();
    assert!(matches!(&proof.answer, Answer::Unknown { cause } if cause.contains("work limit")), "{proof:?}");
}

#[test]
fn values_that_equal_one_literal_are_equal() {
    let policy = r#"tool t(a: text, b: text) allow a on t when args.a != args.b
        invariant i never permitted on t when args.a == "x" and args.b == "x""#;
    holds_until(policy, &[(r#"b == "x""#, r#"b == "y""#)]);
}
