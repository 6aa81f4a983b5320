//! The language server, driven over the real binary's standard input and output.

#![allow(clippy::unwrap_used, clippy::panic, clippy::indexing_slicing, reason = "test code")]

mod common;

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use url::Url;

const TOOLS: &str = r#"label secret
tag external
# Our own people.
pattern colleagues: email = ["*@corp.example"]
record Item { id: text, link: url }
tool mail(to: [email], items: [Item]) is external { destination to }
tool "get-page"(url: url) { returns untrusted with secret }
"#;
const RULES: &str = "allow all on *\nconfirm out on external when not args.to matches colleagues\n";

struct Editor {
    child: Child,
    output: BufReader<ChildStdout>,
    folder: TempDir,
    /// The last diagnostics for each URI.
    shown: HashMap<String, Value>,
    version: u32,
}

impl Editor {
    fn start(files: &[(&str, &str)], options: Value) -> Editor {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join("my project").join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let mut child =
            common::gatewright().args(["lsp", "--stdio"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut editor = Editor { child, output, folder, shown: HashMap::new(), version: 0 };
        let started = editor.ask(
            "initialize",
            json!({"capabilities": {}, "rootUri": editor.uri(""), "initializationOptions": options}),
        );
        assert_eq!(started["result"]["capabilities"]["hoverProvider"], true);
        editor.tell("initialized", json!({}));
        editor
    }

    fn uri(&self, name: &str) -> String {
        Url::from_file_path(self.folder.path().join("my project").join(name)).unwrap().into()
    }

    fn send(&mut self, message: Value) {
        let body = message.to_string();
        write!(self.child.stdin.as_ref().unwrap(), "Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    }

    fn receive(&mut self) -> Value {
        let mut header = String::new();
        while !header.ends_with("\r\n\r\n") {
            assert_ne!(self.output.read_line(&mut header).unwrap(), 0, "the server is gone");
        }
        let mut body = vec![0; header.trim().strip_prefix("Content-Length: ").unwrap().parse().unwrap()];
        self.output.read_exact(&mut body).unwrap();
        let message: Value = serde_json::from_slice(&body).unwrap();
        if let Some(uri) = message["params"]["uri"].as_str() {
            self.shown.insert(uri.into(), message["params"]["diagnostics"].clone());
        }
        message
    }

    fn tell(&mut self, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        std::iter::repeat_with(|| self.receive()).find(|message| message["id"] == 1).unwrap()
    }

    /// Opens or changes a document, and gives its diagnostics once all that follow from the change have come.
    fn write(&mut self, uri: &str, text: &str) -> Value {
        self.version += 1;
        let version = self.version;
        if version == 1 {
            self.tell(
                "textDocument/didOpen",
                json!({"textDocument": {"uri": uri, "languageId": "gate", "version": 1, "text": text}}),
            );
        } else {
            self.tell(
                "textDocument/didChange",
                json!({"textDocument": {"uri": uri, "version": version}, "contentChanges": [{"text": text}]}),
            );
        }
        while self.receive()["params"]["version"] != version {}
        self.ask("$/pause", json!({}));
        self.shown[uri].clone()
    }

    /// Asks about the place that `|` marks in `text`.
    fn at(&mut self, method: &str, uri: &str, text: &str) -> Value {
        let (before, after) = text.split_once('|').unwrap();
        self.write(uri, &format!("{before}{after}"));
        let position = json!({"line": before.matches('\n').count(), "character": before.rsplit('\n').next().unwrap().encode_utf16().count()});
        self.ask(&format!("textDocument/{method}"), json!({"textDocument": {"uri": uri}, "position": position}))["result"].clone()
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

fn range(line: usize, start: usize, end: usize) -> Value {
    json!({"start": {"line": line, "character": start}, "end": {"line": line, "character": end}})
}

#[test]
fn diagnostics_follow_the_text_in_utf16() {
    let mut editor = Editor::start(&[], json!(null));
    let text = format!("{TOOLS}{RULES}deny no on mail because \"😀é\" when args.too == 1\n").replace('\n', "\r\n");
    let found = editor.write("untitled:one", &text);
    assert_eq!(found[0]["range"], range(9, 40, 43));
    assert!(found[0]["message"].as_str().unwrap().contains("did you mean `to`"));
    assert_eq!(editor.write("untitled:one", &format!("{TOOLS}{RULES}label spare"))[0]["severity"], 2);
    assert_eq!(editor.write("untitled:one", &format!("{TOOLS}{RULES}")), json!([]));
}

#[test]
fn the_files_of_a_folder_are_read_together() {
    for (tools, rules) in [("a.gate", "b.gate"), ("tools/a.gate", "rules/b.gate")] {
        let mut editor = Editor::start(&[(tools, TOOLS), (rules, RULES)], json!(null));
        let (tools, rules) = (editor.uri(tools), editor.uri(rules));
        assert_eq!(editor.write(&rules, RULES), json!([]));
        let found = editor.at("definition", &rules, &RULES.replace("colleagues", "coll|eagues"));
        assert_eq!(found, json!([{"uri": tools, "range": range(3, 8, 18)}]));

        editor.write(&rules, "allow all on *\ndeny no on external when args.to.length > 9");
        assert_eq!(editor.shown[&tools][0]["code"], "unused");
        editor.write(&rules, RULES);
        assert_eq!(editor.shown[&tools], json!([]));
    }
}

#[test]
fn policies_side_by_side_stay_apart_unless_the_settings_join_them() {
    let whole = format!("{TOOLS}{RULES}");
    let files = [("p/a.gate", whole.as_str()), ("p/b.gate", whole.as_str())];
    let mut editor = Editor::start(&files, json!(null));
    let uri = editor.uri("p/b.gate");
    assert_eq!(editor.write(&uri, &whole.replace("label secret", "")).as_array().unwrap().len(), 1);
    let mut editor = Editor::start(&files, json!({"policies": ["p"]}));
    let uri = editor.uri("p/b.gate");
    assert_eq!(editor.write(&uri, &whole)[0]["code"], "duplicate");
}

#[test]
fn hover_shows_a_declaration_or_a_meaning() {
    let mut editor = Editor::start(&[], json!(null));
    for (rule, words) in [
        ("deny a on mail when args.to matches colleag|ues", "```gate\n# Our own people.\npattern colleagues"),
        ("deny a on \"get-|page\"", "tool \"get-page\"(url: url)"),
        ("deny a on mail when any i in args.items: i.li|nk.site == \"a.example\"", "record Item"),
        ("deny a on mail when any i in args.items: i.link.si|te == \"a.example\"", "registrable domain"),
        ("confirm a on mail when any d in destinations: true remember |d", "any d in destinations"),
        ("deny a on mail when secret in carr|ied", "found inside"),
        ("deny a on mail when sec|ret in carried", "label secret"),
        ("# ``` [x](y)\ndeny a| on mail", "````gate\n# ```"),
    ] {
        let hover = editor.at("hover", "untitled:one", &format!("{TOOLS}{rule}"));
        assert!(hover["contents"]["value"].as_str().is_some_and(|text| text.contains(words)), "{rule}: {hover}");
    }
    assert_eq!(editor.at("hover", "untitled:one", &format!("{TOOLS}facts \"ma|il\"")), json!(null));
}

#[test]
fn completion_offers_what_fits_the_place() {
    let mut editor = Editor::start(&[], json!(null));
    for (typed, offered, not_offered) in [
        ("conf|", "confirm", "mail"),
        ("deny a on |", "\"get-page\"", "secret"),
        ("deny a on mail |", "when", "mail"),
        ("deny a on external when args.|", "items", "url"),
        ("deny a on mail when any i in args.items: trust(i.|", "link", "site"),
        ("deny a on \"get-page\" when args.url.s|", "site", "parts"),
        ("deny a on mail when args.to matches |\ndeny b on *", "colleagues", "args"),
        ("deny a on mail when trust(args.to) < |", "trusted", "args"),
        ("deny a on mail when any d in |", "destinations", "mail"),
        ("tool t(a: |", "Item", "mail"),
        ("tool t(abc: int) {\n  control |\n}", "abc", "to"),
        ("tool t(abc: int) {\n  |\n}", "destination", "allow"),
        ("tool t() { returns trusted with | }", "secret", "external"),
        ("test \"t\" {\n  call |\n}", "mail", "external"),
        ("test \"t\" {\n  call mail(|\n}", "to", "url"),
        ("test \"t\" {\n  call mail() => deny |\n}", "no_allow", "mail"),
    ] {
        let items = editor.at("completion", "untitled:one", &format!("{TOOLS}{typed}"));
        let texts: Vec<&Value> = items.as_array().unwrap().iter().map(|item| &item["textEdit"]["newText"]).collect();
        assert!(texts.contains(&&json!(offered)) && !texts.contains(&&json!(not_offered)), "{typed}: {texts:?}");
    }
    assert_eq!(editor.at("completion", "untitled:one", &format!("{TOOLS}# a |")), json!([]));
}

#[test]
fn formatting_and_the_outline_cover_the_document() {
    let mut editor = Editor::start(&[], json!(null));
    assert_eq!(
        editor.at("formatting", "untitled:one", "label   a|"),
        json!([{"range": range(0, 0, 9), "newText": "label a\n"}])
    );
    assert_eq!(editor.at("formatting", "untitled:one", "label   |"), json!(null));
    let outline = editor.at("documentSymbol", "untitled:one", &format!("{TOOLS}|"));
    let names: Vec<&Value> = outline.as_array().unwrap().iter().map(|symbol| &symbol["name"]).collect();
    assert_eq!(names, ["secret", "external", "colleagues", "Item", "mail", "get-page"]);
}

#[test]
fn bad_requests_get_errors_and_the_exit_status_follows_the_protocol() {
    let mut editor = Editor::start(&[], json!(null));
    assert_eq!(editor.ask("textDocument/rename", json!({}))["error"]["code"], -32601);
    assert_eq!(editor.ask("textDocument/hover", json!({"position": 3}))["error"]["code"], -32602);
    editor.write("untitled:one", TOOLS);
    let far = json!({"textDocument": {"uri": "untitled:one"}, "position": {"line": 999, "character": 999}});
    assert_eq!(editor.ask("textDocument/hover", far.clone()).get("result"), Some(&json!(null)));
    editor.ask("shutdown", json!(null));
    assert_eq!(editor.ask("textDocument/hover", far)["error"]["code"], -32600);
    editor.tell("exit", json!(null));
    assert_eq!(editor.child.wait().unwrap().code(), Some(0));

    let mut abrupt = Editor::start(&[], json!(null));
    abrupt.tell("exit", json!(null));
    assert_eq!(abrupt.child.wait().unwrap().code(), Some(1));
    assert_eq!(common::run(common::gatewright().arg("lsp"), "not a message\n").status, 2);
}

#[test]
fn a_message_past_the_limit_is_refused_before_it_is_read() {
    for start in ["Content-Length: 99999999999999\r\n\r\n".to_owned(), "A: b\r\n".repeat(2_000)] {
        let ran = common::run(common::gatewright().arg("lsp"), start);
        assert!(ran.status == 2 && ran.err.contains("at most 64 MiB"), "{ran:?}");
    }
}

#[test]
fn the_outline_skips_a_test_that_cannot_be_read() {
    let mut editor = Editor::start(&[], json!(null));
    let outline = editor.at("documentSymbol", "untitled:one", "test \"a\" { wait 0s }\ntest \"b\" {}|");
    assert_eq!((&outline[0]["name"], &outline[0]["range"]), (&json!("b"), &range(1, 0, 11)));
}
