//! Rules that do nothing.

use crate::compile;

fn warned(rules: &str) -> Vec<String> {
    let tools = "tool pay(to: email, amount: int) { destination to }\ntool read(file: path)\n";
    let warnings =
        gatewright::internals::analysis::warnings(&compile(&format!("{tools}allow everything on *\n{rules}")));
    warnings.iter().map(|warning| format!("{} {}", warning.code, warning.message.split('`').nth(1).unwrap())).collect()
}

#[test]
fn a_contradiction_never_fires() {
    assert_eq!(warned("deny a on pay when args.amount > 5 and args.amount < 6"), ["never_fires a"]);
    assert_eq!(
        warned(r#"deny a on pay when args.to == "a@b.example" and args.to matches "*@c.example""#),
        ["never_fires a"]
    );
    assert_eq!(
        warned("deny a on pay when any d in destinations: trust(d) == user and trust(args.to) < trusted"),
        ["never_fires a"]
    );
}

#[test]
fn a_covered_rule_never_matters() {
    assert_eq!(
        warned("deny a on pay when args.amount > 5\nconfirm b on pay when args.amount > 9"),
        ["never_matters b"]
    );
    assert_eq!(warned("allow a on pay when args.amount < 5"), ["never_matters a"]);
    let nested =
        "deny a on read when args.file matches \"/etc/**\"\ndeny b on read when args.file matches \"/etc/ssh/**\"";
    assert_eq!(warned(nested), ["never_matters b"]);
}

#[test]
fn a_rule_matters_by_its_approver_its_memory_or_one_tool() {
    let covered = "confirm a on pay when args.amount > 5";
    assert!(warned(&format!("{covered}\nconfirm b on pay when args.amount > 9 approver role \"finance\"")).is_empty());
    assert!(warned(&format!("{covered} remember args.to\nconfirm b on pay when args.amount > 9")).is_empty());
    assert!(warned("confirm a on * when any d in destinations: trust(d) < trusted").is_empty());
}
