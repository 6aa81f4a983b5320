//! Arithmetic, times, named values, tables, totals, attributes, shadow rules and reasons.

use std::sync::Arc;

use gatewright::internals::lang::{self, Outline};
use gatewright::{Principal, Program, Request, Session};
use serde_json::json;

use crate::{errors, file, marked, passes};

const TOOL: &str = "
tool t(a: decimal, b: int, day: date, at: time, long: duration, to: account, items: [{ kind: text, price: decimal }])
";

#[test]
fn conditions_have_the_values_that_people_expect() {
    let call = r#"t(a: 0.1, b: 3, day: "2024-05-14", at: "2024-05-15T14:00:00", long: "PT90M", to: "de 12",
        items: [{ kind: "x", price: 1.5 }, { kind: "y", price: 2 }, { kind: "x", price: 4 }])"#;
    let declared = r#"let accounts = ["DE12", "DE13"]  let zone = "Asia/Tokyo"  let double = 2 * args.b
        table rates: { id: account, rate: decimal } by id = [{ id: "DE12", rate: 0.5 }]"#;
    for condition in [
        "args.a + 0.2 == 0.3 and args.b -1 == 2 and 1 + args.b * 2 == 7 and (1 + args.b) * 2 == 8",
        "args.b - (2 - args.b) in [4, 5] and double - -1 == 7",
        "args.b * 79000000000000000000000000000 + args.a > args.b * 79000000000000000000000000000",
        r#"count(i in args.items: i.kind == "x") == 2 and count(i in args.items) == 3"#,
        r#"sum(i.price for i in args.items) == 7.5 and sum(2 * i.price for i in args.items: i.kind == "x") == 11"#,
        r#"args.day < today and args.day + 1d == today and today - args.day == 24h and "2024-05-13" < args.day"#,
        r#"now - args.at == 1h and args.at + args.long > now and args.long == 90m and args.long * 2 == 3h"#,
        r#"date(now, zone) == "2024-05-16" and hour(now, zone) == 0 and clock(args.at, zone) >= "23:00""#,
        "weekday(now, zone) == thursday and weekday(args.day) in [monday, tuesday]",
        "args.to in accounts and args.to matches accounts",
        r#"has rates[args.to] and args.b * rates[args.to].rate == 1.5 and not has rates["DE13"]"#,
        "any r in rates: r.rate < 1",
    ] {
        let test = format!("test {condition:?} {{ now \"2024-05-15T15:00:00Z\" call {call} => allow }}");
        passes(format!("{TOOL}{declared}\nallow a on t when {condition}\n{test}").parse().unwrap());
    }
}

#[test]
fn what_has_no_meaning_is_an_error() {
    for (text, mark) in [
        ("deny r on t when args.a * args.b > 1", "args.a * args.b"),
        ("deny r on t when args.day < now", "args.day < now"),
        ("deny r on t when args.at + 1 > now", "1"),
        ("deny r on t when args.day + 1h > today", "1h"),
        ("deny r on t when args.long > 30", "args.long > 30"),
        (r#"deny r on t when args.day < "14.05.2024""#, r#""14.05.2024""#),
        (r#"deny r on t when hour(now, "Europe/Berln") > 1"#, r#""Europe/Berln""#),
        ("deny r on t when hour(now) > 1", "hour(now)"),
        ("deny r on t when args.a / 2 > 1", "/"),
        ("deny r on t when (args.a > 1) + 1 > 1", "(args.a > 1)"),
        ("deny r on t when count(per args.items) > 1", "args.items"),
        ("deny r on t when any i in args.items: total(i.price, per tenant) > 1", "i"),
        ("let p = i.price deny r on t when any i in args.items: p > 1", "i"),
        ("let now = 1", "now"),
        (r#"deny r on t because "{} and {}", args.a"#, r#"because "{} and {}", args.a"#),
        (r#"table m: { k: text } by k = [{ k: "a", l: 1 }]"#, r#"{ k: "a", l: 1 }"#),
    ] {
        assert_eq!(marked(&errors(&format!("{TOOL}{text}"))), [mark], "{text}");
    }
    let doubling: String = (0..60).map(|level| format!("let v{} = v{level} + v{level}\n", level + 1)).collect();
    for (text, code) in [("let v60 = v60 + 1".to_owned(), "cycle"), (format!("let v0 = args.a\n{doubling}"), "limit")] {
        let found = errors(&format!("{TOOL}{text}\ndeny r on t when v60 > 1"));
        assert!(found.items().iter().any(|item| item.code == code), "{found}");
    }
}

#[test]
fn the_new_words_are_still_names() {
    passes(
        r#"record date { day: int }  record phone { number: text }  label shadow  tag table
           tool lookup(import: date, let: phone, from: [int]) is table { returns trusted with shadow }
           condition today = args.import.day == 1
           allow shadow on lookup when today and any now in args.from: now > 1 and any sum in args.from: sum == now
           deny principal on table when shadow in carried because "Braces stay: {}"
           test "t" { user "Go." call lookup(import: { day: 1 }, let: { number: "1" }, from: [2]) => allow shadow }"#
            .parse()
            .unwrap(),
    );
}

#[test]
fn a_total_counts_only_its_own_calls() {
    passes(
        r#"scope { customer: text }
           tool pay(amount: decimal, currency: text)
           allow all on pay
           deny euros on pay when args.currency == "EUR" and total(args.amount, per principal, when args.currency == "EUR") > 100
           deny each on pay when count(per scope.customer, per args.currency, within 1h) > 2
           test "t" {
             scope { customer: "a" }
             call pay(amount: 9000, currency: "JPY") => allow
             call pay(amount: 100, currency: "EUR") => allow
             call pay(amount: 1, currency: "EUR") => deny euros
             principal "bo"
             call pay(amount: 1, currency: "JPY") => allow
             call pay(amount: 1, currency: "JPY") => deny each
             conversation child
             scope { customer: "b" }
             call pay(amount: 1, currency: "JPY") => deny each
             conversation
             scope { customer: "b" }
             call pay(amount: 1, currency: "JPY") => allow
           }"#
        .parse()
        .unwrap(),
    );
}

#[test]
fn attributes_are_typed_and_a_shadow_rule_refuses_nothing() {
    passes(
        r#"principal { limit: decimal }  scope { cap: decimal }
           tool pay(amount: decimal)  tool tip(amount: decimal)
           allow within on pay when args.amount <= principal.limit
           allow tips on tip
           shadow deny trial on tip when total(args.amount, per principal) > 5 or args.amount > scope.cap + principal.limit
           test "t" {
             call pay(amount: 1) => deny invalid_context
             call tip(amount: -1) => allow
             principal "ann" with { limit: 10, other: true }
             scope { cap: 100 }
             call pay(amount: 10) => allow
             call pay(amount: 11) => deny no_allow
             call tip(amount: 4) => allow
             call tip(amount: 4) => allow trial
           }"#
        .parse()
        .unwrap(),
    );
}

#[test]
fn a_reason_shows_values_and_keeps_text_in_its_place() {
    let policy = r#"tool t(a: int, note: text, cc: email?) allow all on t
        deny r on t because "{} of {}: {} to {}.", total(args.a, per tenant), 2 * 50, args.note, args.cc"#;
    let ann = Principal::new("ann");
    let mut session = Session::new(Arc::new(policy.parse::<Program>().unwrap()), ann.clone());
    let answer =
        session.authorize(&Request::new(ann, "t", json!({"a": 7, "note": format!("a\"\n{}", "b".repeat(99))})));
    assert_eq!(answer.rules[0].reason, format!(r#"7 of 100: "a\"\n{}… to none."#, "b".repeat(74)));
}

#[test]
fn the_formatter_and_the_editor_know_the_new_forms() {
    let tidy = "lookup o: { id: text, n: int } by id from get at \"$.a\", t\nlet x = o[args.a].n * (2 - 1) + sum(i.p for i in args.l: i.q)\n";
    let messy = "lookup o :{id:text,n:int} by id from get at \"$.a\",t let x=o [ args.a ] .n*( 2 -1 )+sum (i.p for i in args.l:i.q)";
    assert_eq!(lang::format(&file("a.gate", messy)).unwrap(), tidy);

    let policy = format!(
        "{TOOL}principal {{ team: text }}\nlookup o: {{ id: text, n: int }} by id from t\nlet mine = o[args.to]\n"
    );
    for (typed, expected) in [
        ("deny r on t when mine.", "n"),
        ("deny r on t when o[args.to].", "id"),
        ("deny r on t when 1 + mi", "mine"),
        ("deny r on t when principal.", "team"),
        ("deny r on t when count(i in args.items: i.", "price"),
        ("deny r on t when ", "now"),
        ("lookup p: { id: text } by id from ", "t"),
    ] {
        let text = format!("{policy}{typed}");
        let (_, symbols) = Outline::completions(&[file("a.gate", &text)], 0, text.len()).unwrap();
        assert!(symbols.iter().any(|symbol| symbol.name == expected), "{typed}: {symbols:?}");
    }
}
