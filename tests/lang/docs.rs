//! What the documentation and the editor's grammar say stays true.

use std::fs::{read_dir, read_to_string};
use std::sync::Arc;

use gatewright::internals::lang::{self, BUILT_IN_RULES};
use gatewright::internals::scenario::run_test;
use regex::Regex;

use crate::common::repo;
use crate::file;

fn blocks(page: &str, language: &str) -> Vec<String> {
    let block = Regex::new(&format!(r"(?ms)^ *```{language}\r?\n(.*?)^ *```")).unwrap();
    block.captures_iter(page).map(|found| found[1].to_owned()).collect()
}

/// A block is a policy by itself, or adds to the one above it on its page.
#[test]
fn every_policy_in_the_docs_compiles_and_passes_its_tests() {
    let pages = read_dir(repo("")).unwrap().chain(read_dir(repo("docs")).unwrap()).map(|entry| entry.unwrap().path());
    let mut count = 0;
    for page in pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        let mut above = Vec::new();
        for (index, block) in blocks(&read_to_string(&page).unwrap(), "gate").iter().enumerate() {
            let block = file(&format!("{}, block {}", page.display(), index + 1), block);
            above.push(block.clone());
            let program = lang::compile(above).or_else(|errors| lang::compile(vec![block]).map_err(|_| errors));
            let program = Arc::new(program.unwrap());
            for test in &program.tests {
                let failure = run_test(&program, test).failure;
                assert!(failure.is_none(), "{}: {}: {failure:?}", page.display(), test.name);
            }
            above = program.files.clone();
            count += 1;
        }
    }
    assert!(count >= 6, "only {count} blocks were found");
}

#[test]
fn the_reference_and_the_textmate_grammar_know_every_keyword() {
    let read = |path| read_to_string(repo(path)).unwrap();
    let [grammar, textmate] = ["grammar/gate.pest", "grammar/gate.tmLanguage.json"].map(read);
    let reference = ["docs/language.md", "docs/business-rules.md", "docs/policy-files.md"].map(read).concat();
    assert_eq!(serde_json::from_str::<serde_json::Value>(&textmate).unwrap()["scopeName"], "source.gate");
    let has = |text: &str, word: &str| text.split(|c: char| !c.is_ascii_lowercase() && c != '_').any(|one| one == word);
    let keyword = Regex::new(r"(?m)^k_(\w+)").unwrap();
    let keywords: Vec<_> = keyword.captures_iter(&grammar).map(|found| found.extract::<1>().1[0]).collect();
    assert!(keywords.len() > 50);
    for word in keywords {
        assert!(has(&textmate, word), "the TextMate grammar lacks {word}");
        // `null` is JSON's, which the reference names as a whole.
        assert!(has(&reference, word) || word == "null", "the reference lacks {word}");
    }
    for name in BUILT_IN_RULES {
        assert!(has(&reference, name), "the reference lacks {name}");
    }
}

#[cfg(unix)]
#[test]
#[ignore = "needs git"]
fn the_pre_commit_hook_checks_what_is_staged() {
    use std::process::Command;

    let hook = blocks(&read_to_string(repo("docs/review.md")).unwrap(), "sh")
        .into_iter()
        .find(|block| block.starts_with("#!"));
    let folder = tempfile::tempdir().unwrap();
    let binaries = std::path::Path::new(env!("CARGO_BIN_EXE_gatewright")).parent().unwrap();
    let shell = |script: &str| {
        let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
        crate::common::run(Command::new("sh").args(["-c", script]).current_dir(&folder).env("PATH", path), "").status
    };
    let hook = hook.unwrap();
    assert_eq!(shell("git init -q && mkdir policy && printf 'tool t()\\n' > policy/a.gate"), 0);
    assert_eq!(shell("echo 'allow a on u' > policy/b.gate && git add . && echo 'allow a on t' > policy/b.gate"), 0);
    assert_eq!(shell(&hook), 1);
    assert_eq!(shell("git add ."), 0);
    assert_eq!(shell(&hook), 0);
}
