//! Large and deep policies: accepted up to the stated limits, refused past them, on a test thread's small stack.

use gatewright::internals::lang::limits::{MAX_BYTES, MAX_ERRORS, MAX_FIELDS, MAX_NESTING};
use gatewright::internals::lang::{self, Program};

use crate::{TOOLS, errors, file, program};

fn refused(text: &str) {
    let found = errors(&format!("{TOOLS}{text}"));
    assert!(found.items().iter().all(|item| item.code == "limit"), "{found}");
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| line(index) + "\n").collect()
}

#[test]
fn nesting_is_limited() {
    let shapes: [fn(usize) -> String; 6] = [
        |depth| format!("deny a on * when {}true{}", "(".repeat(depth), ")".repeat(depth)),
        |depth| format!("deny a on * when {}true", "not ".repeat(depth)),
        |depth| format!("deny a on * when {}true", lines(depth, |index| format!("any v{index} in links:"))),
        |depth| format!("deny a on fetch when trust(args.url{}) < user", ".site".repeat(depth - 2)),
        |depth| format!("record R {}int{}", "{ a: ".repeat(depth), " }".repeat(depth)),
        |depth| format!("test \"t\" {{ result look() = {}{} }}", "[".repeat(depth - 1), "]".repeat(depth - 1)),
    ];
    for shape in shapes {
        program(&shape(MAX_NESTING));
        lang::format(&file("a.gate", &shape(MAX_NESTING))).unwrap();
        refused(&shape(MAX_NESTING + 1));
        refused(&shape(5_000));
    }
}

#[test]
fn brackets_in_strings_and_comments_do_not_count() {
    let brackets = "(".repeat(MAX_NESTING * 2);
    assert_eq!(
        program(&format!("# {brackets}\nfacts \"\\\"{brackets}\"\nfacts \"\"\"\"\n{brackets}\"\"\"")).facts.len(),
        2
    );
}

#[test]
fn names_cannot_multiply_a_policy() {
    let conditions = |count, body: fn(usize) -> String| {
        format!(
            "{}condition c{count} = true\ndeny a on * when c0",
            lines(count, |n| format!("condition c{n} = {}", body(n + 1)))
        )
    };
    program(&conditions(120, |next| format!("c{next}")));
    refused(&conditions(2_000, |next| format!("c{next}")));
    refused(&conditions(60, |next| format!("c{next} and c{next}")));
    let records = |count, body: fn(usize) -> String| {
        format!("{}record R{count} {{ a: int }}", lines(count, |n| format!("record R{n} {{ {} }}", body(n + 1))))
    };
    refused(&records(2_000, |next| format!("a: R{next}")));
    refused(&records(40, |next| format!("a: R{next}, b: R{next}")));
}

#[test]
fn sizes_are_limited() {
    refused(&lines(64, |index| format!("label l{index}")));
    refused(&format!("tool wide({})", lines(MAX_FIELDS + 1, |index| format!("a{index}: int,"))));
    refused(
        &(lines(2_000, |index| format!("tool t{index}()"))
            + &lines(40, |index| format!("deny r{index} on * when count(per tenant) > 1"))),
    );
    assert!(" ".repeat(MAX_BYTES + 1).parse::<Program>().unwrap_err().is_unreadable());
}

#[test]
fn errors_are_counted_up_to_a_limit() {
    let found = errors(&"deny x\n".repeat(MAX_ERRORS * 50));
    assert_eq!((found.items().len(), found.items()[MAX_ERRORS].code), (MAX_ERRORS + 1, "limit"));
}

#[test]
fn a_long_declaration_after_an_error_is_read_whole() {
    let steps = lines(100, |_| "user \"a\"".into());
    let found =
        errors(&format!("deny x\n{TOOLS}test \"t\" {{\n{steps}result look() = 01\n}}\ntest \"u\" {{\n{steps}}}"));
    assert_eq!(crate::marked(&found), ["label", "01"], "{found}");
}

#[test]
fn long_runs_do_not_recurse() {
    let program =
        program(&format!("deny a on pay when {} false", lines(5_000, |index| format!("args.amount == {index} or"))));
    assert_eq!(program.atoms.len(), 5_000);
}

#[test]
fn long_literals_and_wide_records_count_for_what_they_cost() {
    let tools = lines(3_000, |index| format!("tool t{index}()"));
    refused(&format!("{tools}deny a on * when principal.id == \"{}\"", "x".repeat(200_000)));
    let record = format!("record R {{ {} }}", lines(MAX_FIELDS, |index| format!("a{index}: int,")));
    let wide = |count| format!("{record} tool wide({})", lines(count, |index| format!("r{index}: R,")));
    program(&wide(9));
    refused(&wide(10));
}

#[test]
fn regular_expressions_share_one_limit() {
    let pattern = |count, item: &str| format!("pattern p: regex = [{}]", format!("\"{item}\",").repeat(count));
    program(&pattern(100, "k-[0-9a-f]{12}"));
    refused(&pattern(100_000, ""));
}
