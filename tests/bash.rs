//! Our reading of commands against Bash's own, in an empty folder with no programs.
#![cfg(unix)]

use std::process::{Command, Stdio};

use gatewright::internals::model::{Quantity, Truth};
use gatewright::internals::value::{Pattern, PatternKind, Type};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

/// Ways to surround a stretch of script. Some run it, some quote it, and some leave a quote or bracket open.
const FRAMES: &[(&str, &str)] = &[
    ("echo ", ""),
    ("echo $(", ")"),
    ("echo \"$(", ")\""),
    ("$(", ")"),
    ("`", "`"),
    ("\\`", "\\`"),
    ("'", "'"),
    ("\"", "\""),
    ("$'", "'"),
    ("$\"", "\""),
    ("${x:-", "}"),
    ("${x#", "}"),
    ("${x[", "]}"),
    ("$((", "))"),
    ("$[", "]"),
    ("((", "))"),
    ("(", ")"),
    ("<(", ")"),
    ("{ ", "; }"),
    ("{a,", "}"),
    ("[", "]"),
    ("[[ a == ", " ]]"),
    ("[[ a =~ ", " ]]"),
    ("x=", ""),
    ("x=(", ")"),
    ("echo <<E\n", "\nE\n"),
    ("echo <<'E'\n", "\nE\n"),
    ("echo <<-\\E;", "\n\tE\n"),
    ("echo <<<", ""),
    ("case a in a) ", ";; esac"),
    ("eval ", ""),
    ("#", "\n"),
    (" #", ""),
    ("\\", ""),
    ("\\\n", ""),
    ("$", ""),
    (";", ""),
    ("\n", ""),
    ("E\n", ""),
    ("'", ""),
    ("\"", ""),
    (")", ""),
    ("}", ""),
    ("", ""),
];

fn script() -> impl Strategy<Value = String> {
    let leaf = select(&["mark", "$(mark)", "; mark ", "echo a", ""][..]).prop_map(String::from);
    let nested = leaf.prop_recursive(4, 8, 2, |inner| {
        let inside = prop::collection::vec(inner, 1..3);
        (select(FRAMES), inside).prop_map(|((open, close), inside)| format!("{open}{}{close}", inside.concat()))
    });
    (select(&["echo ", ""][..]), nested).prop_map(|(start, rest)| format!("{start}{rest}"))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    #[ignore = "needs Bash"]
    fn whatever_bash_runs_is_seen(scripts in prop::collection::vec(script(), 16)) {
        let permitted = Pattern::new(PatternKind::Command, &["echo *"]).unwrap();
        let forbidden = Pattern::new(PatternKind::Command, &["mark *"]).unwrap();
        let folder = tempfile::tempdir()?;
        for script in scripts.iter().filter(|script| script.contains("mark")) {
            let Ok(command) = Type::Command.parse(script) else { continue };
            let answers = (permitted.matches(&command, Quantity::All), forbidden.matches(&command, Quantity::Any));
            if answers.0 == Truth::True || answers.1 == Truth::False {
                let program = format!("PATH=; exec 9>&1 >/dev/null; mark() {{ echo ran >&9; }}\n{script}");
                let bash = Command::new("bash").args(["-c", &program]).current_dir(&folder).stdin(Stdio::null()).output()?;
                prop_assert!(bash.stdout.is_empty(), "Bash runs `mark` in {:?}, which we judge {:?}", script, answers);
            }
        }
    }
}
