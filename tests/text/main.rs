//! Finding values in text: whole values in every script, secrets inside sentences, and the budgets of the searches.

#![allow(clippy::unwrap_used, clippy::panic, clippy::indexing_slicing, reason = "test code")]

mod budgets;
mod named;
mod scripts;
mod secrets;

use std::sync::{Arc, LazyLock};

use gatewright::internals::scenario::run_test;
use gatewright::{Event, Principal, Program, Request, Session, Verdict};
use serde_json::{Value, json};

const POLICY: &str = r#"
    label secret, fetched
    tag using
    tool records(query: text?) { returns trusted }
    tool agenda() { returns trusted returns untrusted at "$..description" }
    tool vault() { returns trusted with secret }
    tool web() { returns untrusted with fetched }
    tool note(text: text) { saves text }
    tool post(v: text) { saves nothing }
    tool run(v: text) { saves nothing }
    tool visit(v: url) { saves nothing }
    tool use_email(v: email) is using { control v }
    tool use_url(v: url) is using { control v }
    tool use_host(v: host) is using { control v }
    tool use_path(v: path) is using { control v }
    tool use_account(v: account) is using { control v }
    tool use_decimal(v: decimal) is using { control v }
    tool use_int(v: int) is using { control v }
    tool use_text(v: text) is using { control v }
    allow declared on *
    confirm unnamed on using when trust(args.v) < trusted
    deny refuted on using when trust(args.v) == refuted
    deny leak on post when secret in carried
    deny planted on run when fetched in sources(args.v)
    deny planted_site on visit when fetched in sources(args.v.site)
"#;

/// The verdict on a call of `tool` with `value`, after `events`.
fn verdict(events: &[Event], tool: &str, value: &str) -> Verdict {
    static PROGRAM: LazyLock<Arc<Program>> = LazyLock::new(|| Arc::new(POLICY.parse().unwrap()));
    let mut session = Session::new(PROGRAM.clone(), Principal::new("ann"));
    for event in [&Event::user("Go on.")].into_iter().chain(events) {
        session.report(event.clone()).unwrap();
    }
    session.authorize(&Request::new(Principal::new("ann"), tool, json!({"v": value}))).verdict
}

fn result(tool: &str, content: impl Into<Value>) -> Event {
    Event::result(tool, json!({}), content.into())
}

/// Runs the steps of a policy test, which can span conversations, and gives its failure.
fn failure(steps: &str) -> Option<String> {
    let program = Arc::new(format!("{POLICY} test \"steps\" {{\n{steps}\n}}").parse::<Program>().unwrap());
    run_test(&program, &program.tests[0]).failure.map(|failure| failure.message)
}
