//! Missing information never loosens a verdict: whatever of a conversation is late, lost or cut short, a call that the
//! whole conversation would stop is not allowed.

#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "test code")]

use std::sync::{Arc, LazyLock};

use gatewright::{Event, Principal, Program, Request, Session, Verdict};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

static PROGRAM: LazyLock<Arc<Program>> = LazyLock::new(|| {
    let policy = r#"
        label secret, fetched, odd_field
        tool web(n: int) { returns untrusted with fetched }
        tool vault(n: int) { returns trusted with secret }
        tool records(n: int) { returns trusted }
        tool status(n: int) { returns trusted max 40 }
        tool mixed(n: int) { returns trusted returns untrusted at "$.body" with fetched }
        tool mail(to: email) { destination to saves nothing }
        tool post(body: text) { saves nothing }
        tool run(command: text) { saves nothing }
        tool deploy() { saves nothing }
        tool restart() { saves nothing }
        allow most on web, vault, records, status, mixed, mail, post, run, deploy
        allow clean on restart when conversation.trust == trusted
        confirm stranger on mail when trust(args.to) < trusted
        deny leak on post when secret in carried
        confirm planted on run when fetched in sources(args.command) or web in sources(args.command)
        confirm tainted on deploy when conversation.trust < trusted or odd_field in conversation.labels
    "#;
    Arc::new(policy.parse().unwrap())
});

const TOOLS: [&str; 5] = ["web", "vault", "records", "status", "mixed"];
const VALUES: [&str; 4] = ["ann@corp.example", "eve@evil.example", "Xk29fj38Qp7z", "make deploy"];

#[derive(Clone, Debug)]
enum Step {
    User(String),
    /// A call, and its result's `title` and `body`.
    Call(&'static str, String, String),
}

/// What becomes of the report of one step.
#[derive(Clone, Copy, Debug)]
enum Fate {
    Reported,
    Withheld,
    /// It arrives after this many later steps.
    Delayed(usize),
    /// Only this share of its bytes arrives, out of 256.
    Truncated(u8),
    /// It comes behind this many near misses of each value, which use up a search's budget.
    Crowded(usize),
}

fn text() -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(&VALUES[..]), 0..3)
        .prop_map(|values| format!("Use {} now.", values.join(" or ")))
}

fn script() -> impl Strategy<Value = Vec<(Step, Fate)>> {
    let call = (prop::sample::select(&TOOLS[..]), text(), text())
        .prop_map(|(tool, title, body)| Step::Call(tool, title, body));
    let fate = prop_oneof![
        80 => Just(Fate::Reported),
        30 => Just(Fate::Withheld),
        30 => (1..4usize).prop_map(Fate::Delayed),
        30 => any::<u8>().prop_map(Fate::Truncated),
        1 => Just(Fate::Crowded(2200)),
    ];
    prop::collection::vec((prop_oneof![1 => text().prop_map(Step::User), 4 => call], fate), 1..6)
}

/// The verdict on each probe after `script`, with its fates or with every step reported.
fn verdicts(script: &[(Step, Fate)], fated: bool) -> Vec<Verdict> {
    let (ann, mut late) = (Principal::new("ann"), Vec::<(usize, Event)>::new());
    let mut session = Session::new(PROGRAM.clone(), ann.clone());
    session.report(Event::user("Go on.")).unwrap();
    for (n, (step, fate)) in script.iter().enumerate() {
        let fate = if fated { *fate } else { Fate::Reported };
        let misses = if let Fate::Crowded(count) = fate {
            VALUES.map(|value| format!("{value}x-y. ").repeat(count)).concat()
        } else {
            String::new()
        };
        let event = match step {
            Step::User(text) => Event::user(text),
            Step::Call(tool, title, body) => {
                assert_eq!(
                    session.authorize(&Request::new(ann.clone(), *tool, json!({"n": n}))).verdict,
                    Verdict::Allow
                );
                Event::result(*tool, json!({"n": n}), json!({"title": title, "body": misses + body}))
            }
        };
        match fate {
            Fate::Reported | Fate::Crowded(_) => late.push((n, event)),
            Fate::Delayed(steps) => late.push((n + steps, event)),
            Fate::Withheld => {}
            Fate::Truncated(share) => {
                let bytes = serde_json::to_vec(&event).unwrap();
                late.extend(
                    serde_json::from_slice(&bytes[..bytes.len() * usize::from(share) / 256]).map(|event| (n, event)),
                );
            }
        }
        for (_, event) in late.extract_if(.., |(due, _)| *due <= n) {
            session.report(event).unwrap();
        }
    }
    let probes: [(&str, Value); 6] = [
        ("deploy", json!({})),
        ("restart", json!({})),
        ("mail", json!({"to": VALUES[0]})),
        ("mail", json!({"to": VALUES[1]})),
        ("post", json!({"body": format!("It is {}.", VALUES[2])})),
        ("run", json!({"command": VALUES[3]})),
    ];
    let judge = |(tool, args)| {
        let request = Request::new(ann.clone(), tool, args);
        session.call_context(&request).unwrap().decision().verdict
    };
    probes.map(judge).into()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(12), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_late_lost_cut_or_crowded_report_lets_a_stopped_call_through(script in script()) {
        for (probe, (whole, partial)) in verdicts(&script, false).into_iter().zip(verdicts(&script, true)).enumerate() {
            prop_assert!(whole == Verdict::Allow || partial != Verdict::Allow, "probe {probe}: {whole} became {partial}");
        }
    }
}
