//! `prove` and `diff` on lookups, arithmetic, times, tables and approvals.

use gatewright::internals::analysis::Answer;

use crate::{answer, changes, directions, edit};

const POLICY: &str = r#"
principal { limit: decimal }
tool get(id: text) { returns trusted }
tool pay(id: text, to: account, amount: decimal, currency: text)
lookup orders: { amount: decimal } by args.id from get
table rates: { code: text, euros: decimal } by code = [{ code: "EUR", euros: 1 }, { code: "JPY", euros: 0.01 }]
let order = orders[args.id]
allow known on pay when has rates[args.currency] and args.amount <= principal.limit
deny unseen on pay when not has order
deny above on pay when has order and args.amount > order.amount + 5
confirm large on pay when has rates[args.currency] and args.amount * rates[args.currency].euros > 200
  remember args.to for 30d up to args.amount
  approver role "lead" approver count 2 approver passkey
confirm late on pay when hour(now, "Europe/Berlin") >= 18
"#;

#[test]
fn a_claim_is_proved_or_refuted_by_a_test_that_runs() {
    for (claim, holds) in [
        ("permitted on pay when has order and args.amount - order.amount > 5", true),
        ("permitted on pay when has order and args.amount > order.amount", false),
        (r#"unattended on pay when args.currency == "JPY" and args.amount > 20000"#, true),
        (r#"unattended on pay when args.currency == "JPY" and args.amount > 19999"#, false),
        (r#"unattended on pay when hour(now, "Europe/Berlin") == 20"#, true),
        (r#"unattended on pay when weekday(now, "Europe/Berlin") == sunday"#, false),
        ("permitted on pay when 2 * args.amount > 2 * principal.limit", true),
    ] {
        let found = answer(&format!("{POLICY}invariant i never {claim}"));
        assert!(
            if holds { matches!(found, Answer::Proved) } else { matches!(found, Answer::Refuted(_)) },
            "{claim}: {found:?}"
        );
    }
}

#[test]
fn each_edit_is_reported_in_its_direction() {
    for (from, to, expected) in [
        ("+ 5", "+ 6", [true, false]),
        ("args.amount > order.amount + 5", "args.amount - 5 > order.amount", [false, false]),
        ("euros: 0.01", "euros: 0.02", [false, true]),
        ("= [", r#"= [{ code: "USD", euros: 1 }, "#, [true, false]),
        (">= 18", ">= 19", [true, false]),
        ("confirm late", "shadow confirm late", [true, false]),
        (
            "allow known",
            "shadow deny trial on pay when total(args.amount, per args.to) > 1\nallow known",
            [false, false],
        ),
        ("30d", "90d", [true, false]),
        ("30d", "30d per tenant", [true, false]),
        (" up to args.amount", "", [true, false]),
        (" up to args.amount", " up to args.amount while args.amount < 900", [false, true]),
        (r#""lead""#, r#""lead" or "clerk""#, [true, false]),
        ("count 2", "count 3", [false, true]),
        (" approver passkey", "", [true, false]),
    ] {
        let found = changes(POLICY, &edit(POLICY, from, to));
        assert_eq!(directions(&found), expected.map(Some), "{to}: {found:#?}");
    }
    assert_eq!(changes(POLICY, &POLICY.replace("orders", "purchases")).len(), 0);
}
