//! On generated policies, `prove` and `diff` say what evaluating every call says.

use fastrand::Rng;
use gatewright::internals::analysis::{self, Answer, STEPS};

use crate::themes::{self, Theme};
use crate::{assert_reproduces, compile, directions};

/// How many answers there were, and how many of them were "unknown".
#[derive(Debug, Default)]
struct Tally {
    yes: usize,
    no: usize,
    unknown: usize,
}

impl Tally {
    /// `complete` says that the cases hold every kind of call, so that what they do not show is not there.
    fn check(&mut self, claimed: Option<bool>, shown: bool, complete: bool, about: impl Fn() -> String) {
        match claimed {
            Some(true) => self.yes += 1,
            Some(false) => self.no += 1,
            None => self.unknown += 1,
        }
        let agrees = if complete { claimed == Some(shown) } else { !shown || claimed != Some(false) };
        assert!(agrees, "the analysis says {claimed:?} and the evaluator {shown}:\n{}", about());
    }
}

fn compare(theme: &Theme, seeds: std::ops::Range<u64>, complete: bool) -> Tally {
    let mut tally = Tally::default();
    for seed in seeds {
        let random = &mut Rng::with_seed(seed);
        let rule = |random: &mut Rng, number: usize| {
            let effect =
                if number == 0 { "allow" } else { random.choice(["allow", "confirm", "confirm", "deny"]).unwrap() };
            let depth = random.usize(..3);
            format!("{effect} r{number} on t when {}\n", theme.condition(random, depth, false))
        };
        let mut rules: Vec<String> = (0..2 + random.usize(..3)).map(|number| rule(random, number)).collect();
        let old = format!("{}\n{}", theme.declarations, rules.concat());
        let changed = random.usize(..rules.len());
        rules[changed] = rule(random, changed);
        let new = format!("{}\n{}", theme.declarations, rules.concat());

        let claim = format!(
            "{old}invariant i never {} on t when {}",
            random.choice(["unattended", "permitted"]).unwrap(),
            theme.condition(random, 2, false)
        );
        let program = compile(&claim);
        let answer = analysis::prove(&program, STEPS).remove(0).answer;
        let refuted = match &answer {
            Answer::Refuted(found) if seed % 8 == 0 => {
                assert_reproduces(&claim, found);
                Some(true)
            }
            Answer::Refuted(_) => Some(true),
            Answer::Proved => Some(false),
            Answer::Unknown { .. } => None,
        };
        let broken = theme.cases.iter().find(|case| case.breaks(&program));
        tally.check(refuted, broken.is_some(), complete, || format!("{claim}\n{answer:#?}\n{broken:?}"));

        let programs = [compile(&old), compile(&new)];
        let changes = analysis::diff(&programs[0], &programs[1], STEPS);
        let orders: Vec<_> =
            theme.cases.iter().map(|case| case.verdict(&programs[0]).cmp(&case.verdict(&programs[1]))).collect();
        for (claimed, order) in
            directions(&changes).into_iter().zip([std::cmp::Ordering::Greater, std::cmp::Ordering::Less])
        {
            let shown = orders.iter().position(|found| *found == order).map(|case| &theme.cases[case]);
            tally.check(claimed, shown.is_some(), complete, || format!("{old}\n{new}\n{changes:#?}\n{shown:?}"));
        }
    }
    println!("{}: {tally:?}", theme.declarations.lines().find(|line| line.starts_with("tool t")).unwrap());
    assert!(tally.yes > 0 && tally.no > 0, "{tally:?}");
    tally
}

/// How many policies to take of each family. `ANALYSIS_POLICIES` asks for another number.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("ANALYSIS_POLICIES").map_or(usual, |count| count.parse().unwrap())
}

#[test]
fn lists_and_trust() {
    compare(&themes::lists(), seeds(60), true);
}

#[test]
fn numbers_and_totals() {
    compare(&themes::numbers(), seeds(30), true);
}

#[test]
fn texts_and_labels() {
    compare(&themes::texts(), seeds(80), true);
}

#[test]
fn patterns_of_every_kind() {
    for theme in themes::patterns() {
        let tally = compare(&theme, seeds(20), false);
        assert!(tally.unknown * 4 < tally.yes + tally.no, "{tally:?}");
    }
}

#[test]
fn parts_of_values() {
    for theme in themes::accessors() {
        compare(&theme, seeds(10), false);
    }
}

#[test]
fn arithmetic_times_lookups_and_tables() {
    for theme in themes::business() {
        let tally = compare(&theme, seeds(16), false);
        assert!(tally.unknown * 4 < tally.yes + tally.no, "{tally:?}");
    }
}
