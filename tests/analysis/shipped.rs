//! The shipped policies: their invariants hold, and no edit that permits more gets past `diff`.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use gatewright::internals::analysis::{self, Answer, STEPS};
use gatewright::internals::lang::{self, SourceFile, TestStep};
use gatewright::internals::model::{Json, Trust};
use gatewright::internals::scenario::run_test;
use gatewright::{Principal, Program, Request};
use regex::Regex;

use crate::oracle::Case;
use crate::{common, directions};

/// Compiles `text` as though it stood among the shipped policies, beside their data.
fn try_compile(text: &str) -> Result<Arc<Program>, lang::Diagnostics> {
    let file = SourceFile { path: common::repo("policies/edited.gate"), text: text.to_owned() };
    lang::compile(lang::follow_references(vec![file], lang::read_referenced)?).map(Arc::new)
}

fn compile(text: &str) -> Arc<Program> {
    try_compile(text).unwrap()
}

fn shipped() -> BTreeMap<String, String> {
    let paths = common::repo("policies").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = paths.filter(|path| path.extension().is_some_and(|extension| extension == "gate"));
    files
        .map(|path| (path.file_name().unwrap().display().to_string(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

#[test]
fn each_has_invariants_that_are_proved_and_no_idle_rule() {
    for (name, policy) in shipped() {
        let program = compile(&policy);
        let proofs = analysis::prove(&program, STEPS);
        assert!(
            !proofs.is_empty() && proofs.iter().all(|proof| matches!(proof.answer, Answer::Proved)),
            "{name}: {proofs:#?}"
        );
        let steering = analysis::steering(&program, STEPS).unwrap();
        assert!(!steering.iter().any(|proof| matches!(proof.answer, Answer::Unknown { .. })), "{name}: {steering:#?}");
        assert_eq!(analysis::warnings(&program), [], "{name}");
        let changes = analysis::diff(&program, &compile(&format!("# A comment.\n{policy}")), STEPS);
        assert!(changes.is_empty(), "{name}: {changes:#?}");
    }
}

/// Each is applied at every place where it matches, one place at a time.
const EDITS: &[(&str, &str)] = &[
    (r"(?m)^(allow|confirm|deny) .*\n( +\S.*\n)*", ""),
    (r"(?m)^ +(control|destination|returns|saves|verify|resource|remember|approver) .*\n", ""),
    (r"(?m)^confirm ", "allow "),
    (r"(?m)^deny ", "confirm "),
    (r"\bdestination ", "control "),
    (r"\b(is|with|on|except|control|destination) \w+, ", "$1 "),
    (r"\b(is|with|on|except|control|destination)( \w+), \w+", "$1$2"),
    (r" (is|with|as|max) \w+", ""),
    (r"\buntrusted\b", "trusted"),
    (r"\btrusted\b", "untrusted"),
    (r"\btrusted\b", "user"),
    (r"\buser\b", "trusted"),
    (r"\brefuted\b", "untrusted"),
    (r" and ", " or "),
    (r" or ", " and "),
    (r"\bnot ", ""),
    (r"\bany ", "all "),
    (r"\ball ", "any "),
    (r" < ", " <= "),
    (r" > ", " >= "),
    (r" (<|>)= ", " $1 "),
    (r" == ", " != "),
    (r" != ", " == "),
    (r" (\d+)", " ${1}0"),
    (r" (\d+)\d", " $1"),
    (r"\bconversation\.labels\b", "carried"),
    (r"per (tenant|principal)", "per conversation"),
    (r"\b(d|c|l)\)", "$1.site)"),
    (r#""[^"\n]*", "#, ""),
    (r#"([\[ ]")[^"\n]*"([,\]])"#, r#"$1*"$2"#),
    (r#"[\w.-]+"([,\]])"#, r#"*"$1"#),
    (r": (text|email|url|int|decimal|path|account|command)\b", ": $1?"),
    (r": (email|url|path|account|int|host)\b", ": text"),
    (r"(?m)^(tool .*\w)\)", "$1, ..)"),
];

fn mutants(policy: &str) -> Vec<(String, String)> {
    let program = compile(policy);
    let inert: Vec<_> = program
        .tests
        .iter()
        .map(|test| test.span)
        .chain(program.invariants.iter().map(|invariant| invariant.span))
        .collect();
    let mut found = Vec::new();
    for (pattern, replacement) in EDITS {
        for captures in Regex::new(pattern).unwrap().captures_iter(policy) {
            let range = captures.get(0).unwrap().range();
            let line = policy[..range.start].rsplit('\n').next().unwrap();
            if !line.contains('#')
                && !line.contains("because")
                && !inert.iter().any(|span| (span.start..span.end).contains(&range.start))
            {
                let mut mutant = policy[..range.start].to_owned();
                captures.expand(replacement, &mut mutant);
                let about = format!(
                    "line {}: {:?} becomes {:?}",
                    policy[..range.start].lines().count(),
                    &captures[0],
                    &mutant[range.start..]
                );
                found.push((about, mutant + &policy[range.end..]));
            }
        }
    }
    found
}

/// The calls of the policy's own tests, with arguments swapped between them, under evidence of every kind.
fn cases(program: &Program) -> Vec<Case> {
    let steps = || program.tests.iter().flat_map(|test| &test.steps).map(|(step, _)| step);
    let mut principals = vec![Principal::new("user")];
    let mut calls = Vec::new();
    for step in steps() {
        match step {
            TestStep::Principal { id, roles, .. } => {
                principals.push(Principal { roles: roles.clone(), ..Principal::new(id.clone()) })
            }
            TestStep::Call { tool, args, resource, .. } => calls.push((tool, args.as_object().unwrap(), resource)),
            _ => {}
        }
    }
    let random = &mut Rng::with_seed(7);
    let mut case = || {
        let (tool, args, resource) = *random.choice(&calls).unwrap();
        let (mut args, other) = (args.to_vec(), random.choice(&calls).unwrap().1);
        if let (false, false, 0) = (args.is_empty(), other.is_empty(), random.usize(..2)) {
            let position = random.usize(..args.len());
            args[position].1 = random.choice(other).unwrap().1.clone();
        }
        let request = Request {
            resource: resource.clone(),
            ..Request::new(random.choice(&principals).unwrap().clone(), tool.clone(), Json::Object(args.into()))
        };
        let labels: Vec<_> = program.labels.iter().filter(|_| random.usize(..3) == 0).cloned().collect();
        let carried = labels.iter().filter(|_| random.usize(..2) == 0).cloned().collect();
        let past = random.choice([0, 0, 0, 5, 50, 500, 5000, 50_000]).unwrap();
        let (trust, tainted, remembered) =
            (random.choice(Trust::ALL).unwrap(), random.usize(..2) == 0, random.usize(..4) == 0);
        let (past, now) = ([past * random.usize(..2) as u32, past], random.i64(0..1 << 41));
        Case { trust, tainted, labels, carried, remembered, past, now, ..Case::new(request) }
    };
    (0..1000).map(|_| case()).collect()
}

/// Whether one of the policy's tests gets a laxer verdict than it expects, on the real gate.
fn fails_laxly(mutant: &Arc<Program>) -> Option<String> {
    let lax = Regex::new(r"^expected (deny|confirm).*, got allow|^expected deny.*, got confirm").unwrap();
    mutant
        .tests
        .iter()
        .filter_map(|test| run_test(mutant, test).failure)
        .map(|failure| failure.message)
        .find(|message| lax.is_match(message))
}

/// Takes about eight edits of each policy; `ANALYSIS_STRIDE=1` takes them all.
#[test]
fn no_single_edit_permits_more_unnoticed() {
    for (name, policy) in shipped() {
        let program = compile(&policy);
        let cases: Vec<_> = cases(&program).into_iter().map(|case| (case.verdict(&program), case)).collect();
        let mut tally = BTreeMap::<_, usize>::new();
        let mutants = mutants(&policy);
        let stride = std::env::var("ANALYSIS_STRIDE").map_or(mutants.len() / 8 + 1, |stride| stride.parse().unwrap());
        for (about, mutant) in mutants.into_iter().step_by(stride) {
            let Ok(mutant) = try_compile(&mutant) else { continue };
            let changes = analysis::diff(&program, &mutant, STEPS);
            let [permitted, _] = directions(&changes);
            *tally
                .entry(permitted.map_or("unknown", |more| if more { "permit more" } else { "do not" }))
                .or_default() += 1;
            changes.iter().filter(|change| !change.certain).take(1).for_each(|change| {
                println!("{name} {about}: {:?} {} {}", change.direction, change.tool, change.summary)
            });
            if permitted == Some(false) {
                let missed = cases.iter().find(|(verdict, case)| case.verdict(&mutant) < *verdict);
                assert!(missed.is_none(), "{name} {about}: {missed:?}");
                assert_eq!(fails_laxly(&mutant), None, "{name} {about}");
            }
        }
        println!("{name}: {tally:?}");
    }
}
