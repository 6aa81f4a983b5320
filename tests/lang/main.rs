//! The policy language: what it means, what it refuses and how it says so, its layout, and its commands.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, reason = "test code")]

mod approvals;
mod commands;
#[path = "../common/mod.rs"]
mod common;
mod docs;
mod errors;
mod files;
mod format;
mod limits;
mod lookups;
mod meaning;
mod stores;
mod values;

use gatewright::internals::lang::{Diagnostics, Program, SourceFile};

/// What the cases' rules are about.
const TOOLS: &str = r#"
label secret
tag external
pattern colleagues: email = ["*@corp.example"]
tool mail(to: [email], cc: email?, body: text?, urgent: bool?) is external { destination to, cc }
tool fetch(url: url, retries: int?) is external { destination url }
tool pay(to: account, amount: decimal, fee: { amount: decimal? }?) is external { destination to }
tool look(query: text) { returns untrusted with secret }
"#;

fn file(path: &str, text: &str) -> SourceFile {
    SourceFile { path: path.into(), text: text.into() }
}

fn program(rules: &str) -> Program {
    format!("{TOOLS}{rules}").parse().unwrap()
}

/// Runs every test of `program`.
#[track_caller]
fn passes(program: Program) {
    let program = std::sync::Arc::new(program);
    assert!(!program.tests.is_empty());
    for test in &program.tests {
        let failure = gatewright::internals::scenario::run_test(&program, test).failure;
        assert!(failure.is_none(), "{}: {:?}", test.name, failure.map(|at| (program.text(at.span), at.message)));
    }
}

fn errors(text: &str) -> Diagnostics {
    text.parse::<Program>().map(drop).expect_err(text)
}

/// The text that each diagnostic marks.
fn marked(found: &Diagnostics) -> Vec<&str> {
    let spans = found.items().iter().map(|item| item.span.unwrap());
    spans.map(|span| &found.files()[span.file].text[span.start..span.end]).collect()
}
