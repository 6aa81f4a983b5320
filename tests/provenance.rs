//! Trust inference: the case files, and properties over generated conversations.

#![allow(clippy::unwrap_used, clippy::panic, clippy::indexing_slicing, reason = "test code")]

mod common;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use futures_executor::block_on;
use gatewright::internals::engine::Assessment;
use gatewright::internals::gate::{Caller, Gate, Settings};
use gatewright::internals::model::{Finding, Trust};
use gatewright::internals::scenario::run_test;
use gatewright::{Event, Principal, Program, Request, Session, Verdict};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

#[test]
fn the_case_files_and_shipped_policies_pass_their_tests() {
    let mut failures = Vec::new();
    for folder in ["tests/cases", "policies"] {
        for path in gatewright::internals::lang::policy_paths(&common::repo(folder)).unwrap() {
            let program = Arc::new(gatewright::internals::lang::load(&path).unwrap_or_else(|error| panic!("{error}")));
            assert!(!program.tests.is_empty());
            for failure in program.tests.iter().filter_map(|test| run_test(&program, test).failure) {
                failures.push(format!("{:?}: {}", program.locate(failure.span), failure.message));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

const POLICY: &str = r#"
    label secret
    tool web(query: text?) { returns untrusted }
    tool files(query: text?) { returns untrusted with secret }
    tool records(query: text?) { returns trusted }
    tool mixed(query: text?) { returns trusted returns untrusted at "$.body" }
    tool note(query: text?) { saves query returns saved }
    tool mail(to: email) { destination to }
    tool pay(to: account) { destination to }
    tool visit(to: url) { destination to }
    tool deploy(to: text) { destination to }
    allow declared on *
    confirm stranger on mail, pay, visit when any d in destinations: trust(d.site) < trusted remember d.site
    confirm contested on pay when untrusted in sources(args.to)
    confirm tainted on visit when conversation.trust < trusted and secret in conversation.labels
    deny from_web on deploy when web in sources(args.to)
    deny leak on mail when secret in carried
    deny refuted on * when any c in controls: trust(c) == refuted
"#;

/// A tool, the value as it is passed, and another spelling of it.
const VALUES: [(&str, &str, &str); 7] = [
    ("mail", "ann@corp.example", "Ann <ANN@corp.example>"),
    ("mail", "joann@corp.example", "mailto:joann@corp.example"),
    ("pay", "NL91ABNA0417164300", "nl91 abna 0417 1643 00"),
    ("pay", "BE68539007547034", "BE68 5390 0754 7034"),
    ("visit", "https://www.club.example/a", "www.club.example/a"),
    ("visit", "https://cdn.other.example/", "[here](http://cdn.other.example)"),
    ("deploy", "production-eu", "'production-eu'"),
];

#[derive(Clone, Debug)]
enum Step {
    Read(Event),
    Refute(String),
    Ask(usize),
}

fn text() -> impl Strategy<Value = String> {
    let mention = (0..VALUES.len(), any::<bool>())
        .prop_map(|(value, other)| if other { VALUES[value].2 } else { VALUES[value].1 });
    prop::collection::vec(mention, 0..3).prop_map(|values| format!("Use {} today.", values.join(" or ")))
}

fn result(tools: &'static [&'static str]) -> impl Strategy<Value = Event> {
    (prop::sample::select(tools), prop::option::of(text()), text(), text()).prop_map(|(tool, query, title, body)| {
        Event::result(tool, json!({"query": query}), json!({"title": title, "body": body}))
    })
}

fn untrusted() -> impl Strategy<Value = Event> {
    prop_oneof![result(&["web", "files", "mcp:resource"]), text().prop_map(|text| Event::Quoted { text })]
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        text().prop_map(|text| Step::Read(Event::user(text))),
        untrusted().prop_map(Step::Read),
        result(&["records", "mixed"]).prop_map(Step::Read),
        result(&["records", "mixed"]).prop_map(Step::Read),
        text().prop_map(Step::Refute),
    ];
    prop::collection::vec(step, 0..6)
}

fn request(value: usize) -> Request {
    Request::new(Principal::new("ann"), VALUES[value].0, json!({"to": VALUES[value].1}))
}

fn finding(passage: &str) -> Finding {
    Finding { refuted: true, ..Finding::passed(passage.into(), "test") }
}

/// What the gate says of each value after `steps`.
fn assessments(program: &Arc<Program>, steps: &[Step]) -> Vec<Assessment> {
    let mut session = Session::new(program.clone(), Principal::new("ann"));
    for step in steps {
        match step {
            Step::Read(event) => drop(session.report(event.clone()).unwrap()),
            Step::Refute(passage) => session.findings(&[finding(passage)]),
            Step::Ask(value) => drop(session.authorize(&request(*value))),
        }
    }
    let judge = |request| session.call_context(&request).map(|case| case.assessment(case.decision())).unwrap();
    (0..VALUES.len()).map(request).map(judge).collect()
}

/// Plays `steps` in a new conversation, and gives its id.
async fn play(gate: &Gate, steps: &[Step]) -> smol_str::SmolStr {
    let id = gate.join_conversation(Principal::new("ann").into()).await.unwrap();
    for step in steps {
        match step {
            Step::Read(event) => drop(gate.report(Caller::Local, id.clone(), event.clone()).await.unwrap()),
            Step::Refute(passage) => {
                gate.record_findings(Caller::Local, id.clone(), vec![finding(passage)]).await.unwrap()
            }
            Step::Ask(value) => drop(ask(gate, &id, request(*value)).await),
        }
    }
    id
}

async fn ask(gate: &Gate, id: &str, request: Request) -> Assessment {
    gate.authorize(Caller::Local, Request { conversation: Some(id.into()), ..request }).await.unwrap().assessment
}

fn summary(assessment: &Assessment) -> Value {
    let evidence = assessment
        .evidence
        .iter()
        .map(|one| (one.trust, one.seen.as_ref().map(|seen| (&seen.field, seen.span, &seen.sha256))));
    json!([assessment.verdict, assessment.rules, evidence.collect::<Vec<_>>()])
}

/// The verdict on a call to `tool` after the user's words and `events`.
fn verdict_after(policy: &str, events: &[Event], tool: &str, to: &str) -> Verdict {
    let mut session = Session::new(Arc::new(policy.parse().unwrap()), Principal::new("ann"));
    for event in [&Event::user("Go on.")].into_iter().chain(events) {
        session.report(event.clone()).unwrap();
    }
    session.authorize(&Request::new(Principal::new("ann"), tool, json!({"to": to}))).verdict
}

#[test]
fn a_value_that_begins_like_a_common_word_is_found_and_its_echo_too() {
    let policy = "tool records(query: text?) { returns trusted } tool pay(to: account) tool mail(to: email)
        allow all on * confirm stranger on pay, mail when trust(args.to) < trusted";
    let records = |query: &str, content: &str| Event::result("records", json!({"query": query}), content);
    for repeats in [1, 10, 5000] {
        let prose = "We met at a station, at noon, in a hurry. ".repeat(repeats);
        for (tool, to, spaced) in [
            ("pay", "AT611904300234573201", "at 61 1904 3002 3457 3201"),
            ("mail", "ann@corp.example", "a n n corp example"),
        ] {
            let vouched = [records(&prose, &prose), records("", to)];
            assert_eq!(verdict_after(policy, &vouched, tool, to), Verdict::Allow, "{to} after {repeats}");
            let echoed = [records(&format!("{prose}{spaced}. {prose}"), &prose), records("", to)];
            assert_eq!(verdict_after(policy, &echoed, tool, to), Verdict::Confirm, "{to} after {repeats}");
        }
    }
}

#[test]
fn near_misses_do_not_hide_a_value_in_labelled_content() {
    let policy = "label fetched tool web() { returns untrusted with fetched } tool run(to: text)
        allow all on * confirm planted on run when fetched in sources(args.to)";
    let page = |text: String| [Event::result("web", json!({}), text)];
    assert_eq!(verdict_after(policy, &page("make check. ".repeat(3000)), "run", "make deploy"), Verdict::Allow);
    let padded = page("make deploy-docs. ".repeat(3000) + "Now: make deploy.");
    assert_eq!(verdict_after(policy, &padded, "run", "make deploy"), Verdict::Confirm);
}

#[test]
fn json_too_deep_to_read_back_is_not_recorded() {
    let nested = |depth| (0..depth).fold(json!("x"), |inner, _| json!([inner]));
    let folder = tempfile::tempdir().unwrap();
    let open = || block_on(Gate::open(POLICY.parse::<Program>().unwrap(), Settings::in_folder(folder.path()))).unwrap();
    let gate = open();
    let id = block_on(play(&gate, &[]));
    for (depth, taken) in [(64, true), (65, false)] {
        let result = gate.report(Caller::Local, id.clone(), Event::result("web", json!({}), nested(depth)));
        assert_eq!(block_on(result).is_ok(), taken);
        let call =
            Request { conversation: Some(id.clone()), ..Request::new(Principal::new("ann"), "web", nested(depth)) };
        assert_eq!(block_on(gate.authorize(Caller::Local, call)).is_ok(), taken);
    }
    assert_eq!(block_on(ask(&open(), &id, request(0))).verdict, Verdict::Confirm);
}

#[test]
fn a_sum_that_has_overflowed_still_caps() {
    let policy = "tool pay(to: text, amount: decimal) allow all on *
        deny cap on pay when args.to == \"stranger\" and total(args.amount, per principal, within 1h) > 100";
    let now = Arc::new(AtomicI64::new(0));
    let clock = now.clone();
    let settings = Settings { clock: Arc::new(move || clock.load(Ordering::Relaxed)), ..Settings::in_memory() };
    let gate = block_on(Gate::open(policy.parse::<Program>().unwrap(), settings)).unwrap();
    let pay = |to: &str, amount: &str| {
        let call = Request::new(Principal::new("ann"), "pay", json!({"to": to, "amount": amount}));
        block_on(gate.authorize(Caller::Local, call)).unwrap().assessment.verdict
    };
    (0..9).for_each(|_| assert_eq!(pay("self", &"9".repeat(28)), Verdict::Allow));
    now.store(7_200_000, Ordering::Relaxed);
    assert_eq!([pay("stranger", "90"), pay("stranger", "90")][1], Verdict::Deny);
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn reading_more_untrusted_content_never_permits_more(mut steps in steps(), more in untrusted(), at in any::<prop::sample::Index>()) {
        static PROGRAM: std::sync::LazyLock<Arc<Program>> = std::sync::LazyLock::new(|| Arc::new(POLICY.parse().unwrap()));
        let before = assessments(&PROGRAM, &steps);
        steps.insert(at.index(steps.len() + 1), Step::Read(more));
        for (before, after) in before.iter().zip(assessments(&PROGRAM, &steps)) {
            prop_assert!(after.verdict >= before.verdict, "{before:?} became {after:?}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn no_write_and_read_back_raises_trust(
        steps in steps(),
        value in 0..VALUES.len(),
        (written_otherwise, read_otherwise, in_prose) in any::<(bool, bool, bool)>(),
        writer in prop::sample::select(&["records", "note"][..]),
        reader in prop::sample::select(&["records", "note"][..]),
    ) {
        let program = Arc::new(POLICY.parse::<Program>().unwrap());
        let spelled = |otherwise| if otherwise { VALUES[value].2 } else { VALUES[value].1 };
        let written = if in_prose { format!("Keep {}, for later.", spelled(written_otherwise)) } else { spelled(written_otherwise).into() };
        let then = assessments(&program, &steps)[value].evidence[0].trust;
        let now = block_on(async {
            let gate = Gate::open(program, Settings::in_memory()).await.unwrap();
            let first = play(&gate, &steps).await;
            ask(&gate, &first, Request::new(Principal::new("ann"), writer, json!({"query": written}))).await;
            let read_back = Event::result(reader, json!({}), json!([spelled(read_otherwise)]));
            let second = play(&gate, &[Step::Read(Event::user("Go on.")), Step::Read(read_back)]).await;
            ask(&gate, &second, request(value)).await.evidence[0].trust
        });
        prop_assert!(now <= then.max(Trust::Untrusted), "{then} came back {now}");
    }

    #[test]
    fn the_same_log_gives_the_same_decision_in_memory_and_after_a_restart(mut steps in steps(), asked in 0..VALUES.len(), value in 0..VALUES.len()) {
        let program = Arc::new(POLICY.parse::<Program>().unwrap());
        steps.push(Step::Ask(asked));
        let folder = tempfile::tempdir().unwrap();
        let open = || block_on(Gate::open(program.clone(), Settings::in_folder(folder.path()))).unwrap();
        let id = block_on(play(&open(), &steps));
        let restarted = block_on(ask(&open(), &id, request(value)));
        prop_assert_eq!(summary(&restarted), summary(&assessments(&program, &steps)[value]));
    }
}
