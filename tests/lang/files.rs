//! Imports, and data files.

use std::fs::{create_dir_all, write};

use gatewright::internals::lang::{self, Diagnostics, Program};

use crate::common::{folder_with, gatewright, run};
use crate::{file, marked, passes};

fn compile(files: &[(&str, &str)]) -> Result<Program, Diagnostics> {
    lang::compile(files.iter().map(|(path, text)| file(path, text)).collect())
}

const VENDORS: &str = r#"
tool pay(to: account, name: text, amount: decimal)
pattern names: text from "data/v.csv" column name
table vendors: { iban: account, credit_limit: decimal, note: text? } by iban from "data/v.csv"
allow known on pay when args.name matches names and has vendors[args.to] and args.amount <= vendors[args.to].credit_limit
test "t" {
  call pay(to: "de 12", name: "A*, B", amount: 12.5) => allow
  call pay(to: "de 12", name: "A*, B", amount: 12.6) => deny
  call pay(to: "de 12", name: "Ax, B", amount: 1) => deny
  call pay(to: "de 12", name: "Name", amount: 1) => deny
}"#;

#[test]
fn a_spreadsheet_reads_alike_however_it_was_saved() {
    for csv in [
        "name,iban,credit_limit\n\"A*, B\",DE12,12.5",
        "\u{feff}Name, IBAN ,Credit Limit,Other\r\n\r\n\"A*, B\", de 12 ,12.50,x\r\n,,,\r\n",
        "Name;IBAN;Credit-Limit\nA*, B;DE12;12,5\nA*, B;DE12;12,5\n",
        "sep=;\nName;IBAN;Credit limit\nA*, B;DE12;12.5\n",
        "name,iban,credit_limit,address\r\n\"A*, B\",DE12,12.5,\"1 \"\"Old\"\" Road\r\nTown, 123\"\r\n",
        "name\tiban\tcredit_limit\nA*, B\tDE12\t12.5\n",
    ] {
        passes(compile(&[("p/a.gate", VENDORS), ("p/data/v.csv", csv)]).unwrap());
    }
    let json = r#"[{"name": "A*, B", "iban": "DE12", "credit_limit": 12.5, "note": null}]"#;
    passes(compile(&[("a.gate", &VENDORS.replace(".csv", ".json")), ("data/v.json", json)]).unwrap());
}

#[test]
fn a_bad_row_is_an_error_on_its_line() {
    for row in ["A;DE13;1.500", "A;DE12;2", "A;;2", "A;DE13;2;3", "A;DE13;lots", "\"A;DE13;2\nB;DE14;2"] {
        let csv = format!("name;iban;credit_limit\nA;DE12;1\n\n{row}\n");
        let found = compile(&[("a.gate", VENDORS), ("data/v.csv", &csv)]).unwrap_err();
        assert_eq!(marked(&found), [row.lines().next().unwrap()], "{found}");
    }
    for row in [
        "A;1,23457E+15;2;",
        "A;DE13;2;\"\nB;DE14;2;x",
        "A;DE13;2;\"5 inch\nB;DE14;2;x",
        "A;DE13;2;\"5 inch\nB;DE14;2;\"x\"",
    ] {
        let csv = format!("name;iban;credit_limit;unused\n{row}\n");
        let found = compile(&[("a.gate", VENDORS), ("data/v.csv", &csv)]).unwrap_err();
        assert_eq!(marked(&found).first().map(|marked| &**marked), row.lines().next(), "{found}");
    }
    let found =
        compile(&[("a.gate", "pattern p: email from \"a.json\""), ("a.json", r#"["a@b.example", "*@b.example"]"#)]);
    assert_eq!(marked(&found.unwrap_err()), [r#""*@b.example""#]);
    assert_eq!(marked(&compile(&[("a.gate", VENDORS)]).unwrap_err()), [r#""data/v.csv""#; 2]);
}

const BASE: &str = r#"
tag paying
scope { team: text? }
record Note { text: text }
let cap = 100
pattern own: account = ["DE*"]
condition large = args.amount > cap
tool pay(to: account, amount: decimal, note: Note?) is paying
allow routine on pay
deny too_much on paying when large or not args.to matches own
invariant capped never permitted on * when args.amount > cap
test "cap" { call pay(to: "DE1", amount: 101) => deny too_much }
"#;

const TEAM: &str = r#"
import "../base" as base
tag paying
scope { budget: decimal? }
let cap = 5000
condition large = false
tool tip(to: account, amount: decimal, note: base.Note?) is paying
allow routine on tip when args.to matches base.own
confirm too_much on tip when large or args.amount > base.cap * 0.5 and args.amount < cap
test "cap" {
  call tip(to: "DE1", amount: 51) => confirm too_much
  call tip(to: "DE1", amount: 101) => deny base.too_much
}"#;

#[test]
fn a_team_extends_a_base_and_cannot_replace_its_names() {
    let program = compile(&[("org/team/t.gate", TEAM), ("org/base/b.gate", BASE)]).unwrap();
    let portable: Vec<(String, &str)> = program.portable_files().collect();
    let moved = compile(&portable.iter().map(|(name, text)| (name.as_str(), *text)).collect::<Vec<_>>()).unwrap();
    assert_eq!((portable[0].0.as_str(), &moved.hash), ("base/b.gate", &program.hash));
    assert_eq!(program.tests.len(), 2);
    passes(program);
}

#[test]
fn one_file_serves_two_servers_under_two_prefixes() {
    let server = r#"tool read(path: path) { returns trusted }  tool write(path: path) { control path }
        allow all on *
        deny echo on write when tool == "write" and read in sources(args.path) and args.path matches "/etc/**"
        test "own" { call read(path: "/a") => allow all }"#;
    let both = r#"import "files.gate" as docs prefix "docs_"  import "files.gate" as code prefix "code_"  tool other()
        deny frozen_code on code_write
        test "t" {
          user "Write /a."
          call docs_write(path: "/a") => allow docs.all
          call code_write(path: "/a") => deny frozen_code
          call write(path: "/a") => deny undeclared_tool
          call other() => deny no_allow
        }"#;
    passes(compile(&[("files.gate", server), ("main.gate", both)]).unwrap());
}

#[test]
fn no_file_is_left_out_in_silence() {
    let circle = [("a.gate", "import \"b.gate\" as b"), ("b.gate", "import \"a.gate\" as a"), ("c.gate", "tool t()")];
    assert_eq!(compile(&circle).unwrap_err().items()[0].code, "cycle");
    assert_eq!(compile(&circle[..1]).unwrap_err().items()[0].code, "unknown_file");
    let tables = "pattern p: text from \"a.json\" pattern q: text from \"b.json\"";
    let hash = |a, b| compile(&[("p.gate", tables), ("a.json", a), ("b.json", b)]).unwrap().hash;
    assert_ne!(hash("[\"x\"]", "[]"), hash("[]", "[\"x\"]"));
}

#[test]
fn the_commands_follow_references() {
    let folder = folder_with("");
    let at = folder.path();
    let put = |path: &str, text: &str| {
        create_dir_all(at.join(path).parent().unwrap()).unwrap();
        write(at.join(path), text).unwrap();
    };
    put("base/b.gate", BASE);
    put("team/t.gate", &format!("{TEAM}\ntool gift(amount: decimal) allow gifts on gift"));
    for (version, rows) in [("old", "A,DE12,1\nB,DE13,1\n"), ("new", "A,DE12,1\nC,DE14,1\n")] {
        put(&format!("{version}/a.gate"), VENDORS);
        put(&format!("{version}/data/v.csv"), &format!("name,iban,credit_limit\n{rows}"));
    }
    let proved = run(gatewright().current_dir(at.join("team")).args(["prove", "."]), "");
    assert!(proved.status == 1 && proved.out.contains("base.capped") && proved.out.contains("gift("), "{proved:?}");
    let changed = run(gatewright().current_dir(at).args(["diff", "old", "new"]), "");
    assert!(changed.status == 1 && changed.out.contains("names: 1 added, 1 removed\n  + C\n  - B\n"), "{changed:?}");
}
