//! Tasks that are written in JSON, TOML or YAML. Their runners agree on most of the form.

use std::path::Path;

use serde_json::Value;

use super::Definitions;
use crate::effects::read_text;
use crate::provenance::parse_structure;

/// The fields of a task that hold shell commands, and those that name other tasks.
const SCRIPT_FIELDS: [&str; 8] = ["run", "cmd", "cmds", "command", "shell", "sequence", "composite", "chain"];
const TASK_FIELDS: [&str; 7] = ["depends", "depends_post", "deps", "dependencies", "task", "tasks", "ref"];
const MISE_FILES: [&str; 6] =
    ["mise.toml", ".mise.toml", "mise.local.toml", "mise/config.toml", ".mise/config.toml", ".config/mise.toml"];
const MISE_FOLDERS: [&str; 5] = ["mise-tasks", ".mise-tasks", "mise/tasks", ".mise/tasks", ".config/mise/tasks"];
const TASKFILES: [&str; 4] = ["Taskfile.yml", "taskfile.yml", "Taskfile.yaml", "taskfile.yaml"];
const PYPROJECT_TABLES: [&str; 5] = [
    "/tool/poe/tasks",
    "/tool/pdm/scripts",
    "/tool/rye/scripts",
    "/tool/taskipy/tasks",
    "/tool/hatch/envs/default/scripts",
];

pub(super) fn json(file: &Path) -> Option<Value> {
    serde_json::from_str(&read_text(file)?).ok()
}

pub(super) fn yaml(file: &Path) -> Option<Value> {
    serde_json::to_value(parse_structure(&read_text(file)?)?).ok()
}

fn toml(file: &Path) -> Option<Value> {
    toml::from_str(&read_text(file)?).ok()
}

/// A string, or the strings of a list.
pub(super) fn texts(value: Option<&Value>) -> Vec<String> {
    let items = value.map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    items.into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

/// Adds the tasks of a table from names to definitions.
pub(super) fn add_tasks(definitions: &mut Definitions, table: Option<&Value>, folder: &Path) {
    for (name, definition) in table.and_then(Value::as_object).into_iter().flatten() {
        let task = definitions.task(name, folder);
        let mut open = vec![(definition, true)];
        while let Some((value, is_script)) = open.pop() {
            match value {
                Value::String(text) if is_script => {
                    task.scripts.push(without_templates(text));
                    // In a list of steps, a bare name or `@name` is another task.
                    task.needs.extend((!definition.is_string() || text.starts_with('@')).then(|| first_word(text)));
                }
                Value::String(text) => task.needs.push(first_word(text)),
                Value::Array(items) => open.extend(items.iter().rev().map(|item| (item, is_script))),
                Value::Object(fields) => {
                    open.extend(SCRIPT_FIELDS.iter().filter_map(|field| Some((fields.get(*field)?, true))));
                    open.extend(TASK_FIELDS.iter().filter_map(|field| Some((fields.get(*field)?, false))));
                }
                _ => {}
            }
        }
        task.folder.extend(texts(definition.get("dir")));
        for alias in texts(definition.get("alias").or(definition.get("aliases"))) {
            definitions.task(&alias, folder).needs.push(name.clone());
        }
    }
}

fn first_word(text: &str) -> String {
    text.trim_start_matches('@').split_whitespace().next().unwrap_or_default().to_owned()
}

/// `script` with an unknown value in place of each `{{…}}`.
pub(super) fn without_templates(script: &str) -> String {
    let mut pieces = script.split("{{");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |done, piece| done + "${_}" + piece.split_once("}}").map_or(piece, |(_, rest)| rest))
}

pub(super) fn mise(folder: &Path) -> Option<Definitions> {
    let mut definitions = Definitions { default: Some("default".into()), ..Definitions::default() };
    for config in MISE_FILES.iter().filter_map(|file| toml(&folder.join(file))) {
        add_tasks(&mut definitions, config.get("tasks"), folder);
    }
    MISE_FOLDERS.iter().for_each(|tasks| add_file_tasks(&mut definitions, &folder.join(tasks), "", folder));
    (!definitions.tasks.is_empty()).then_some(definitions)
}

/// mise also takes each script below `tasks` for a task: `lint/go` is `lint:go`, and `lint/_default` is `lint`.
fn add_file_tasks(definitions: &mut Definitions, tasks: &Path, prefix: &str, folder: &Path) {
    for entry in tasks.read_dir().into_iter().flatten().flatten() {
        let path = entry.path();
        let name = format!("{prefix}{}", path.file_stem().unwrap_or_default().to_string_lossy());
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            add_file_tasks(definitions, &path, &format!("{name}:"), folder);
        } else if let Some(script) = read_text(&path) {
            let task = definitions.task(name.trim_end_matches(":_default"), folder);
            let headers =
                script.lines().filter_map(|line| line.split_once("MISE")?.1.trim_start_matches(']').trim().into());
            for header in headers.filter_map(|header: &str| toml::from_str::<Value>(header).ok()) {
                task.needs.extend(
                    TASK_FIELDS.iter().flat_map(|field| texts(header.get(field))).map(|text| first_word(&text)),
                );
            }
            task.scripts.push(script);
        }
    }
}

pub(super) fn taskfile(folder: &Path) -> Option<Definitions> {
    let mut definitions = Definitions { default: Some("default".into()), ..Definitions::default() };
    add_tasks(&mut definitions, TASKFILES.iter().find_map(|file| yaml(&folder.join(file)))?.get("tasks"), folder);
    Some(definitions)
}

pub(super) fn composer(folder: &Path) -> Option<Definitions> {
    let mut definitions = Definitions::default();
    add_tasks(&mut definitions, json(&folder.join("composer.json"))?.get("scripts"), folder);
    for script in definitions.tasks.values_mut().flat_map(|task| &mut task.scripts) {
        *script = script.replace("@php ", "php ");
    }
    Some(definitions)
}

pub(super) fn pyproject(folder: &Path) -> Option<Definitions> {
    let (mut definitions, project) = (Definitions::default(), toml(&folder.join("pyproject.toml"))?);
    PYPROJECT_TABLES.iter().for_each(|table| add_tasks(&mut definitions, project.pointer(table), folder));
    Some(definitions)
}
