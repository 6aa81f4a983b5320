//! The formatter, and the front end on mangled text.

use std::sync::LazyLock;

use gatewright::internals::lang::{self, Outline, Program};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use regex::Regex;

use crate::file;

const MESSY: &str = r#"

# About.
label   a,b   # two


tag t pattern p:email=[ "*@a.example" ,
    # the second
        "*@b.example", ]
pattern q : text = [
"x", "y"]
record R{a:int?,..} scope{b:[R]?}
condition c=not(tool=="u"or false)
tool "t-1" ( to : [ email ] , r : R ) is t
{

    destination to control r . a   # why
	returns untrusted at"$.a"with a,b
    # last

}
tool u(x:text){control x}
allow all on*except u
confirm ask on t when c and any d in destinations:trust( d )<trusted
and not d matches p
      remember d because """
  Kept   as it is.
"""
deny no on u when args.x matches q and count(per tenant,within 1h)>=2
invariant i
never permitted on u when false
test "one"{ principal "ann"roles["x"] result u(x:"1")={a:[1,{ }]} call u(x:"x")=>confirm ask,no approve }
test "two" { }
# The end."#;

const TIDY: &str = r#"# About.
label a, b # two

tag t
pattern p: email = ["*@a.example",
  # the second
  "*@b.example",]
pattern q: text = [
  "x", "y"
]
record R { a: int?, .. }
scope { b: [R]? }
condition c = not (tool == "u" or false)
tool "t-1"(to: [email], r: R) is t {
  destination to
  control r.a # why
  returns untrusted at "$.a" with a, b
  # last
}
tool u(x: text) { control x }
allow all on * except u
confirm ask on t
  when c and any d in destinations: trust(d) < trusted
    and not d matches p
  remember d
  because """
  Kept   as it is.
"""
deny no on u when args.x matches q and count(per tenant, within 1h) >= 2
invariant i
  never permitted on u
  when false
test "one" {
  principal "ann" roles ["x"]
  result u(x: "1") = { a: [1, {}] }
  call u(x: "x") => confirm ask, no
  approve
}
test "two" {}
# The end.
"#;

fn format(text: &str) -> String {
    lang::format(&file("a.gate", text)).unwrap()
}

/// The tokens and comments of a text, by a reading that shares nothing with the grammar.
fn pieces(text: &str) -> Vec<&str> {
    static PIECE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?s:""".*?""")|"[^"]*"|#.*|\w+|[=!<>]=|=>|\.\.|\S"#).unwrap());
    PIECE.find_iter(text).map(|found| found.as_str().trim_end()).collect()
}

fn meaning(text: &str) -> String {
    let program: Program = text.parse().unwrap();
    let rules: Vec<_> = program.tools.iter().map(|tool| &tool.rules).collect();
    let prints: Vec<_> = program.rules.iter().map(|rule| &rule.fingerprint).collect();
    let steps: Vec<_> = program.tests.iter().flat_map(|test| &test.steps).map(|(step, _)| step).collect();
    format!("{rules:?} {prints:?} {:?} {steps:?}", program.atoms)
}

#[test]
fn a_messy_policy_comes_out_tidy() {
    assert_eq!(format(MESSY), TIDY);
    assert_eq!(format(TIDY), TIDY);
    assert_eq!(format(&format!("\u{feff}{}", MESSY.replace('\n', "\r\n"))), TIDY.replace('\n', "\r\n"));
    assert_eq!(format(" \n\n"), "");
    assert_eq!(format("\n  # Only this.  "), "# Only this.\n");
}

#[test]
fn only_a_syntax_error_stops_it() {
    assert_eq!(format("deny  a on nothing"), "deny a on nothing\n");
    assert!(lang::format(&file("a.gate", "allow a on *\ndeny b\n")).is_err());
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_layout_keeps_its_tokens_comments_and_meaning(
        gaps in prop::collection::vec(prop::sample::select(vec![
            " ", " ", " ", " ", " ", "\t ", "\n", "\n\n\n  ", " # a ( \"\n", "\n# b\n\n   #\n",
        ]), 400),
    ) {
        let tokens: Vec<&str> = pieces(TIDY).into_iter().filter(|piece| !piece.starts_with('#')).collect();
        let mut text = String::new();
        for (index, token) in tokens.iter().enumerate() {
            // The rules that a test expects start on the verdict's line.
            let expected = index > 1 && tokens[index - 2] == "=>";
            text.extend([if expected { " " } else { gaps[index] }, token]);
        }
        let once = format(&text);
        prop_assert_eq!(&format(&once), &once);
        prop_assert_eq!(pieces(&once), pieces(&text));
        prop_assert_eq!(meaning(&once), meaning(TIDY));
    }

    #[test]
    fn mangled_text_compiles_or_gets_errors_that_can_be_shown(
        edits in prop::collection::vec((0..TIDY.len(), 0..12_usize, "[ -~\n“é😀]{0,3}"), 1..4),
    ) {
        let mut text = TIDY.to_owned();
        let mut cursor = 0;
        for (start, length, new) in edits {
            cursor = text.floor_char_boundary(start);
            text.replace_range(cursor..text.floor_char_boundary(start + length), &new);
        }
        let files = [file("a.gate", &text)];
        Outline::new(&files).meaning(0, cursor);
        Outline::completions(&files, 0, cursor);
        match text.parse::<Program>() {
            Ok(_) => prop_assert_eq!(meaning(&format(&text)), meaning(&text)),
            Err(found) => {
                prop_assert!(!found.items().is_empty() && found.items().iter().all(|item| item.hint.is_some()));
                prop_assert_eq!(found.to_string().matches("--> policy.gate:").count(), found.items().len());
            }
        }
    }
}
