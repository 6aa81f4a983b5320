//! Makefiles and justfiles: a line `name: needs`, and its recipe indented below it.

use std::collections::BTreeMap;
use std::path::Path;

use super::Definitions;
use super::manifests::without_templates;
use crate::effects::read_text;
use crate::shell::{among, is_name_char};

const MAX_INCLUDES: usize = 16;
/// How deep variables may name others, and how long a line may grow by them.
const MAX_EXPANSIONS: usize = 4;
const MAX_LINE: usize = 16 << 10;

type Variables = BTreeMap<String, String>;

pub(super) fn make(folder: &Path, file: Option<&str>) -> Option<Definitions> {
    let names = file.map_or(vec!["GNUmakefile", "makefile", "Makefile"], |file| vec![file]);
    let mut texts = vec![names.iter().find_map(|name| read_text(&folder.join(name)))?];
    let mut variables = Variables::from(
        [("MAKE", "make"), ("RM", "rm -f"), ("CURDIR", ".")].map(|(name, value)| (name.into(), value.into())),
    );
    let (mut definitions, mut included) = (Definitions::default(), 0);
    while let Some(text) = texts.pop() {
        let mut targets: Vec<String> = Vec::new();
        for line in text.replace("\\\n", " ").lines() {
            let mut recipe = line.strip_prefix('\t');
            let line = line.split('#').next().unwrap_or_default().trim();
            let (first, rest) = line.split_once(' ').unwrap_or((line, ""));
            if recipe.is_some() {
            } else if among("include -include sinclude", first) {
                let files = rest.split_whitespace().take(MAX_INCLUDES.saturating_sub(included));
                texts.extend(files.inspect(|_| included += 1).filter_map(|file| read_text(&folder.join(file))));
            } else if let Some((name, value)) = assignment(line) {
                variables.insert(name.to_owned(), value.to_owned());
            } else if let Some((names, needs)) = line.split_once(':') {
                let (needs, inline) =
                    needs.split_once(';').map_or((needs, None), |(needs, inline)| (needs, Some(inline)));
                targets = expand(names, &variables, 0).split_whitespace().map(str::to_owned).collect();
                let needs = expand(needs.trim_start_matches(':'), &variables, 0).replace('*', "");
                for target in &targets {
                    definitions.task(target, folder).needs.extend(needs.split_whitespace().map(str::to_owned));
                }
                let first = targets.iter().find(|target| !target.starts_with(['.', '%']));
                definitions.default = definitions.default.take().or(first.cloned());
                recipe = inline;
            }
            for (target, recipe) in targets.iter().filter_map(|target| Some((target, recipe?))) {
                definitions
                    .task(target, folder)
                    .scripts
                    .push(recipe.trim_start_matches(['@', '-', '+', ' ', '\t']).to_owned());
            }
        }
    }
    for script in definitions.tasks.values_mut().flat_map(|task| &mut task.scripts) {
        *script = expand(script, &variables, 0);
    }
    definitions.default = variables.remove(".DEFAULT_GOAL").or(definitions.default);
    Some(definitions)
}

/// The name and the value in `NAME = value`, `NAME := value` or `export NAME ?= value`.
fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.trim_start_matches("export ").split_once('=')?;
    let name = name.trim_end_matches([':', '?', '+', '!', ' ', '\t']);
    name.chars().all(|c| is_name_char(c) || c == '.' || c == '-').then(|| (name, value.trim()))
}

/// `text` as the shell gets it, with an unknown value for each function and each variable that is not set.
fn expand(text: &str, variables: &Variables, depth: usize) -> String {
    let (mut done, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        let mut open = 0_usize;
        let closes = |c: char| {
            open = match c {
                '(' | '{' => open + 1,
                ')' | '}' => open.saturating_sub(1),
                _ => open,
            };
            open == 0
        };
        let end = after.match_indices(closes).next().map_or(after.len(), |(at, last)| at + last.len());
        let (reference, later) = after.split_at(end);
        let value = variables.get(reference.trim_matches(['(', ')', '{', '}']));
        done += before;
        done += &match value.filter(|_| depth < MAX_EXPANSIONS && done.len() < MAX_LINE) {
            Some(value) => expand(value, variables, depth + 1),
            None => if reference == "$" { "$" } else { "${_}" }.to_owned(),
        };
        rest = later;
    }
    done + rest
}

pub(super) fn just(folder: &Path) -> Option<Definitions> {
    let text = ["justfile", "Justfile", ".justfile"].iter().find_map(|name| read_text(&folder.join(name)))?;
    let (mut definitions, mut variables, mut current) = (Definitions::default(), Variables::new(), None::<String>);
    for line in text.replace("\\\n", " ").lines().filter(|line| !line.trim().is_empty()) {
        if line.starts_with([' ', '\t']) {
            let Some(name) = &current else { continue };
            let scripts = &mut definitions.task(name, folder).scripts;
            let line = line.trim_start().trim_start_matches(['@', '-']);
            // A recipe that begins with `#!` is one script.
            match scripts.first_mut().filter(|first| first.starts_with("#!")) {
                Some(script) => script.extend(["\n", line]),
                None => scripts.push(line.to_owned()),
            }
        } else if let Some((name, value)) = line.split_once(":=") {
            match name.strip_prefix("alias ") {
                Some(alias) => definitions.task(alias.trim(), folder).needs.push(value.trim().to_owned()),
                None => {
                    drop(variables.insert(name.trim().to_owned(), value.trim().trim_matches(['"', '\'']).to_owned()))
                }
            }
        } else if let Some((head, needs)) =
            line.split('#').next().and_then(|line| line.rsplit_once(':')).filter(|_| !line.starts_with('['))
        {
            let name = head.trim_start_matches('@').split_whitespace().next().unwrap_or_default();
            let needs = needs.split([' ', '(', ')']).filter(|need| !need.is_empty() && !need.contains('*'));
            definitions.task(name, folder).needs.extend(needs.map(str::to_owned));
            definitions.default.get_or_insert_with(|| name.to_owned());
            current = Some(name.to_owned());
        }
    }
    for script in
        definitions.tasks.values_mut().flat_map(|task| &mut task.scripts).filter(|script| script.contains("{{"))
    {
        let fill = |script: String, (name, value): (&String, &String)| match script.len() < MAX_LINE {
            true => script.replace(&format!("{{{{{name}}}}}"), value).replace(&format!("{{{{ {name} }}}}"), value),
            false => script,
        };
        *script = without_templates(&variables.iter().fold(std::mem::take(script), fill));
    }
    Some(definitions)
}
