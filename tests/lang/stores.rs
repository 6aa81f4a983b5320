//! Which tools can read back what another wrote.

use gatewright::internals::lang::{self, Outline, Program};

use crate::{errors, file, marked};

const TOOLS: &str = "
tag mail
tool add_payee(name: text)
tool find_payee(name: text) { returns trusted saves nothing }
tool send(body: text) is mail
tool inbox() is mail { returns untrusted saves nothing }
tool system(note: text)
";

fn program(stores: &str) -> Program {
    format!("{TOOLS}{stores}").parse().unwrap()
}

#[test]
fn a_write_comes_back_through_a_shared_store_or_by_assumption() {
    let program = program("store payees: add_payee, find_payee\nstore box: mail\nstore memory: system prompt, send");
    let pairs = [
        ("add_payee", Some("find_payee"), true),
        ("add_payee", Some("inbox"), false),
        ("add_payee", None, false),
        ("send", Some("inbox"), true),
        ("send", Some("find_payee"), false),
        ("send", None, true),
        ("system", Some("find_payee"), true),
        ("add_payee", Some("system"), true),
        ("undeclared", None, true),
        ("send", Some("undeclared"), true),
    ];
    for (writer, reader, expected) in pairs {
        assert_eq!(program.may_read_back(writer, reader), expected, "{writer} to {reader:?}");
    }
}

#[test]
fn the_assumed_pairs_are_named() {
    let notes =
        |stores| lang::assumed_sharing(&program(stores)).into_iter().map(|note| note.message).collect::<Vec<_>>();
    assert_eq!(
        notes("store payees: add_payee, find_payee"),
        [
            "what is written by `send` and `system` is assumed to be read back through the system prompt, `find_payee`",
            "what is written by `add_payee` is assumed to be read back through the system prompt",
        ]
    );
    assert_eq!(notes("store a: add_payee, find_payee store b: send store c: system, system prompt"), [""; 0]);
}

#[test]
fn a_store_is_checked_formatted_and_completed() {
    assert_eq!(marked(&errors(&format!("{TOOLS}store a: sned\nstore a: send"))), ["sned", "a"]);
    let formatted = lang::format(&file("a.gate", "store  a :send ,system   prompt")).unwrap();
    assert_eq!(formatted, "store a: send, system prompt\n");
    let text = format!("{TOOLS}store a: send, ");
    let (_, symbols) = Outline::completions(&[file("a.gate", &text)], 0, text.len()).unwrap();
    assert!(["mail", "inbox"].iter().all(|name| symbols.iter().any(|symbol| symbol.name == *name)), "{symbols:?}");
}
