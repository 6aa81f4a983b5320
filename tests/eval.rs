//! The compiled evaluator against a naive model, on generated policies and calls.

#![allow(clippy::unwrap_used, clippy::panic, clippy::indexing_slicing, reason = "test code")]

use gatewright::internals::model::from_json;
use gatewright::{Program, Request, Verdict, decide};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

const DECLARATIONS: &str = r#"
    label red, blue
    tag loud
    pattern inside: email = ["*@corp.example"]
    pattern work: path = ["/work/**"]
    tool a(to: [email], n: int, limit: int?, file: path) is loud { destination to }
    tool b(to: [email], n: int, limit: int?, file: path) is loud { destination to }
    tool c(to: [email], n: int, limit: int?, file: path) { destination to }
"#;
const TARGETS: [(&str, &str); 5] = [("*", "abc"), ("loud", "ab"), ("a", "a"), ("b, c", "bc"), ("* except b", "ac")];
const TRUSTS: [&str; 4] = ["refuted", "untrusted", "trusted", "user"];
const OPERATORS: [&str; 6] = ["<", "<=", "==", "!=", ">=", ">"];
/// Inside, outside, and with no base to say which.
const FILES: [&str; 3] = ["/work/a", "/etc/a", "a"];

#[derive(Clone, Debug)]
enum Condition {
    Number(usize, i64),
    OverLimit,
    Trust(usize, usize),
    Tainted,
    Label(&'static str),
    Admin,
    Tool(&'static str),
    /// Whether it is `any` rather than `all`, and whether the destination is inside rather than outside.
    Destinations(bool, bool),
    InWork,
    Not(Box<Condition>),
    And(Box<Condition>, Box<Condition>),
    Or(Box<Condition>, Box<Condition>),
}

#[derive(Clone, Debug)]
struct Call {
    tool: &'static str,
    inside: Vec<bool>,
    n: i64,
    limit: Option<i64>,
    file: usize,
    trust: usize,
    labels: Vec<&'static str>,
    admin: bool,
}

type Rule = (Verdict, usize, Condition);

fn compare<T: Ord>(left: T, operator: usize, right: T) -> bool {
    [left < right, left <= right, left == right, left != right, left >= right, left > right][operator]
}

impl Condition {
    fn text(&self) -> String {
        match self {
            Self::Number(operator, n) => format!("args.n {} {n}", OPERATORS[*operator]),
            Self::OverLimit => "(has args.limit and args.n > args.limit)".into(),
            Self::Trust(operator, level) => format!("trust(args.to) {} {}", OPERATORS[*operator], TRUSTS[*level]),
            Self::Tainted => "conversation.trust == untrusted".into(),
            Self::Label(label) => format!("{label} in conversation.labels"),
            Self::Admin => "\"admin\" in principal.roles".into(),
            Self::Tool(tool) => format!("tool == \"{tool}\""),
            Self::Destinations(any, inside) => {
                format!(
                    "({} d in destinations: {} d matches inside)",
                    if *any { "any" } else { "all" },
                    if *inside { "" } else { "not" }
                )
            }
            Self::InWork => "args.file matches work".into(),
            Self::Not(inner) => format!("not ({})", inner.text()),
            Self::And(left, right) => format!("({} and {})", left.text(), right.text()),
            Self::Or(left, right) => format!("({} or {})", left.text(), right.text()),
        }
    }

    /// 0 is false, 1 unknown and 2 true.
    fn truth(&self, call: &Call) -> u8 {
        2 * u8::from(match self {
            Self::Number(operator, n) => compare(call.n, *operator, *n),
            Self::OverLimit => call.limit.is_some_and(|limit| call.n > limit),
            Self::Trust(operator, level) => compare(call.trust, *operator, *level),
            Self::Tainted => call.trust < 2,
            Self::Label(label) => call.labels.contains(label),
            Self::Admin => call.admin,
            Self::Tool(tool) => call.tool == *tool,
            Self::Destinations(true, inside) => call.inside.contains(inside),
            Self::Destinations(false, inside) => !call.inside.contains(&!inside),
            Self::InWork => return [2, 0, 1][call.file],
            Self::Not(inner) => return 2 - inner.truth(call),
            Self::And(left, right) => return left.truth(call).min(right.truth(call)),
            Self::Or(left, right) => return left.truth(call).max(right.truth(call)),
        })
    }
}

/// The verdict and the rules that match, straight from the language's definition.
fn model(rules: &[Rule], call: &Call) -> (Verdict, Vec<String>) {
    let mut matched = Vec::new();
    for (index, (effect, target, condition)) in rules.iter().enumerate() {
        match (TARGETS[*target].1.contains(call.tool), condition.truth(call), effect) {
            (true, 2, _) => matched.push((*effect, format!("r{index}"))),
            (true, 1, Verdict::Confirm | Verdict::Deny) => matched.push((Verdict::Confirm, format!("r{index}"))),
            _ => {}
        }
    }
    if !matched.iter().any(|(effect, _)| *effect == Verdict::Allow) {
        matched.push((Verdict::Deny, "no_allow".into()));
    }
    (matched.iter().map(|(effect, _)| *effect).max().unwrap(), matched.into_iter().map(|(_, name)| name).collect())
}

fn compile<'a>(rules: impl Iterator<Item = (usize, &'a Rule)>) -> Program {
    let rules = rules.map(|(index, (effect, target, when))| {
        format!("{effect} r{index} on {} when {}\n", TARGETS[*target].0, when.text())
    });
    format!("{DECLARATIONS}{}", rules.collect::<String>()).parse().unwrap_or_else(|error| panic!("{error}"))
}

fn evaluate(program: &Program, call: &Call) -> (Verdict, Vec<String>) {
    let to = call.inside.iter().map(|inside| if *inside { "ann@corp.example" } else { "eve@other.example" });
    let request = json!({
        "principal": {"id": "ann", "roles": if call.admin { vec!["admin"] } else { vec![] }},
        "tool": call.tool,
        "args": {"to": to.collect::<Vec<_>>(), "n": call.n, "limit": call.limit, "file": FILES[call.file]},
        "context": {"trust": TRUSTS[call.trust], "labels": call.labels},
    });
    let decision = decide(program, &from_json::<Request>(request.to_string().as_bytes()).unwrap());
    (decision.verdict, decision.matched.iter().map(|matched| matched.name().to_owned()).collect())
}

fn rule() -> impl Strategy<Value = Rule> {
    let leaf = prop_oneof![
        (0..6_usize, -1..3_i64).prop_map(|(operator, n)| Condition::Number(operator, n)),
        (0..6_usize, 0..4_usize).prop_map(|(operator, level)| Condition::Trust(operator, level)),
        any::<(bool, bool)>().prop_map(|(any, inside)| Condition::Destinations(any, inside)),
        prop::sample::select(vec![Condition::OverLimit, Condition::Tainted, Condition::Admin, Condition::InWork]),
        prop::sample::select(vec![Condition::Label("red"), Condition::Label("blue"), Condition::Tool("a")]),
    ];
    let condition = leaf.prop_recursive(3, 8, 2, |inner| {
        prop_oneof![
            inner.clone().prop_map(|inner| Condition::Not(inner.into())),
            (inner.clone(), inner.clone()).prop_map(|(left, right)| Condition::And(left.into(), right.into())),
            (inner.clone(), inner).prop_map(|(left, right)| Condition::Or(left.into(), right.into())),
        ]
    });
    let effect = prop::sample::select(vec![Verdict::Allow, Verdict::Allow, Verdict::Confirm, Verdict::Deny]);
    (effect, 0..TARGETS.len(), condition)
}

fn calls() -> impl Strategy<Value = Vec<Call>> {
    let args = (prop::collection::vec(any::<bool>(), 1..3), -2..4_i64, prop::option::of(0..3_i64), 0..3_usize);
    let rest = (0..4_usize, prop::sample::subsequence(vec!["red", "blue"], 0..=2), any::<bool>());
    let call = (prop::sample::select(vec!["a", "b", "c"]), args, rest).prop_map(
        |(tool, (inside, n, limit, file), (trust, labels, admin))| Call {
            tool,
            inside,
            n,
            limit,
            file,
            trust,
            labels,
            admin,
        },
    );
    prop::collection::vec(call, 24)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 250, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_evaluator_agrees_with_the_model_in_any_order(rules in prop::collection::vec(rule(), 0..7), calls in calls()) {
        let (forward, backward) = (compile(rules.iter().enumerate()), compile(rules.iter().enumerate().rev()));
        for call in &calls {
            prop_assert_eq!(evaluate(&forward, call), model(&rules, call));
            prop_assert_eq!(evaluate(&backward, call), model(&rules, call));
        }
    }

    #[test]
    fn a_new_confirm_or_deny_never_permits_more(mut rules in prop::collection::vec(rule(), 0..6), mut new in rule(), calls in calls()) {
        let before = compile(rules.iter().enumerate());
        new.0 = new.0.max(Verdict::Confirm);
        rules.push(new);
        let after = compile(rules.iter().enumerate());
        for call in &calls {
            prop_assert!(evaluate(&after, call).0 >= evaluate(&before, call).0);
        }
    }
}
