//! The scripts of `package.json` and `deno.json`, and a monorepo's packages.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Definitions;
use super::manifests::{add_tasks, json, texts, yaml};
use crate::effects::Files;

pub(super) fn scripts(folder: &Path) -> Option<Definitions> {
    let (package, deno) = (json(&folder.join("package.json")), json(&folder.join("deno.json")));
    package.as_ref().or(deno.as_ref())?;
    let mut definitions = Definitions::default();
    add_tasks(&mut definitions, deno.as_ref().and_then(|deno| deno.get("tasks")), folder);
    add_tasks(&mut definitions, package.as_ref().and_then(|package| package.get("scripts")), folder);
    for task in definitions.tasks.values_mut() {
        task.needs.extend(["pre", "post"].map(|when| format!("{when}{}", task.name)));
    }
    Some(definitions)
}

/// The scripts of the packages that `filters` name by their name or folder. Any other filter may stand for all.
pub(super) fn members(folder: &Path, filters: &[String], files: &mut Files) -> Vec<Definitions> {
    let globs = |root: &Path| {
        let listed = yaml(&root.join("pnpm-workspace.yaml"))
            .or_else(|| json(&root.join("package.json"))?.get("workspaces").cloned())?;
        Some((root.to_owned(), texts(listed.get("packages").or(Some(&listed)))))
    };
    let Some((root, globs)) = folder.ancestors().find_map(globs) else { return Vec::from_iter(scripts(folder)) };
    // `**` is followed two levels down.
    let patterns = globs.iter().flat_map(|glob| [glob.replace("**", "*"), glob.replace("**", "*/*")]);
    let mut members: Vec<PathBuf> = patterns.filter_map(|glob| files.matching(&root.join(glob))).flatten().collect();
    members.push(root);
    members.sort();
    members.dedup();
    let is_named = |member: &Path, filter: &str| {
        member.ends_with(filter.trim_start_matches("./"))
            || json(&member.join("package.json"))
                .is_some_and(|package| package.get("name") == Some(&Value::from(filter)))
    };
    let named: Option<Vec<Vec<&PathBuf>>> = filters
        .iter()
        .map(|filter| {
            Some(members.iter().filter(|member| is_named(member, filter)).collect())
                .filter(|named: &Vec<_>| !named.is_empty())
        })
        .collect();
    let chosen =
        named.filter(|named| !named.is_empty()).map_or_else(|| members.iter().collect(), |named| named.concat());
    chosen.into_iter().filter_map(|member| scripts(member)).collect()
}
