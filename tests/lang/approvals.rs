//! Who must approve, and what an approval is remembered for.

use gatewright::internals::eval::{Assumed, Call, Evaluator};
use gatewright::internals::lang::{Approver, Person};
use gatewright::{Principal, Request};
use serde_json::json;

use crate::{TOOLS, errors, marked, program};

fn approver(clauses: &str) -> Approver {
    program(&format!("confirm a on pay {clauses}")).rules[0].approver.clone()
}

fn person(name: &str, role: &str) -> Person {
    Person { name: Some(name.into()), roles: vec![role.into()], passkey: false }
}

#[test]
fn only_different_people_who_qualify_are_counted() {
    let two = approver(r#"approver role "lead" or "manager" approver count 2 approver not principal"#);
    assert_eq!(two.to_string(), "2 people with the role `lead` or `manager`, other than the principal");
    let shared = Person { name: None, ..person("", "lead") };
    let people = [person("bo", "lead"), person("BO", "lead"), person("Ann", "lead"), person("cy", "clerk"), shared];
    assert_eq!(two.missing(&people, "ann"), 1);
    assert_eq!(two.missing(&[person("bo", "lead"), person("di", "manager")], "ann"), 0);
    let passkey = approver("approver passkey");
    assert_eq!(passkey.refuses(&person("bo", "lead"), "ann").unwrap(), "this needs the approver's passkey");
    assert_eq!(passkey.missing(&[Person { passkey: true, ..person("bo", "lead") }], "ann"), 0);
}

#[test]
fn an_approval_is_remembered_with_its_amount_and_only_within_its_condition() {
    let program = program("confirm a on pay remember args.to for 90d up to args.amount while args.amount <= 500");
    let remembered = |amount: u32| {
        let request = Request::new(Principal::new("ann"), "pay", json!({ "to": "x1", "amount": amount }));
        let (call, evidence) = (Call::read(&program, &request).unwrap(), Assumed::WORST);
        let covered = Evaluator::new(&call, &[], &evidence).to_remember(&call.tool.rules[0].when);
        covered.iter().map(|one| format!("{} {}", one.value, one.up_to.unwrap())).collect::<Vec<_>>()
    };
    assert_eq!(remembered(80), ["X1 80"]);
    assert_eq!(remembered(501), [""; 0]);
}

#[test]
fn a_rule_keeps_its_meaning_until_what_it_asks_about_changes() {
    let rule = "confirm a on external when any d in destinations: not d matches colleagues remember d for 9d";
    let meaning = |from: &str, to: &str| {
        let policy: gatewright::Program = format!("{TOOLS}{rule}").replace(from, to).parse().unwrap();
        policy.rules[0].meaning.clone()
    };
    let before = meaning("9d", "9d");
    assert_eq!(meaning(" remember", " because \"Why.\"\n  # Note.\n  remember"), before);
    for (from, to) in
        [("9d", "90d"), ("*@corp", "*@firm"), ("(query: text)", "(query: text) is external"), ("to, cc", "to")]
    {
        assert_ne!(meaning(from, to), before, "{to}");
    }
}

#[test]
fn clauses_that_cannot_work_are_errors() {
    for (clauses, mark) in [
        ("approver count 0", "0"),
        ("remember args.to per tenant", "per tenant"),
        ("remember args.to up to 500", "500"),
        ("remember args.amount up to args.to", "args.to"),
    ] {
        assert_eq!(marked(&errors(&format!("{TOOLS}confirm a on pay {clauses}"))), [mark]);
    }
}
