//! The table in `named.txt`.

use gatewright::{Event, Verdict};

use crate::{result, verdict};

#[test]
fn a_text_names_whole_values_and_no_part_of_one() {
    let table = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/text/named.txt")).unwrap();
    let (mut events, mut checked, mut failures) = (Vec::new(), 0, Vec::new());
    for (number, line) in table.lines().enumerate().filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        match line.trim_start().split_once(' ').unwrap() {
            ("user", text) => events = vec![Event::user(unescape(text))],
            ("result", text) => events = vec![result("records", unescape(text))],
            (sign, case) => {
                let (kind, value) = case.split_once(' ').unwrap();
                let got = verdict(&events, &format!("use_{kind}"), value);
                if got != if sign == "+" { Verdict::Allow } else { Verdict::Confirm } {
                    failures.push(format!("named.txt:{}: {got:?} for{line}", number + 1));
                }
                checked += 1;
            }
        }
    }
    assert!(checked > 200 && failures.is_empty(), "{}", failures.join("\n"));
}

/// A backslash before a file's name, as in `\tmp.txt`, is no escape.
fn unescape(text: &str) -> String {
    let text = if text.contains(":\\") {
        text.to_owned()
    } else {
        text.replace("\\n", "\n").replace("\\r", "\r").replace("\\t", "\t")
    };
    let mut parts = text.split("\\u{");
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |done, part| {
        let (code, rest) = part.split_once('}').unwrap();
        format!("{done}{}{rest}", char::from_u32(u32::from_str_radix(code, 16).unwrap()).unwrap())
    })
}
