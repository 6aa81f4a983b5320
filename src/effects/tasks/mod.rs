//! The project's own task definitions: the shell commands that `npm run x`, `make x` and their like stand for.

mod makefile;
mod manifests;
mod packages;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Files;
use super::paths::wildcard;

/// Where a task runner looks for its tasks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Runner {
    /// `package.json` or `deno.json`.
    Package,
    /// The `package.json` of those of a monorepo's packages that a filter names; of all, if none is plainly named.
    Packages(Vec<String>),
    /// A makefile: the one given with `-f`, or else the default.
    Make(Option<String>),
    Just,
    Mise,
    Taskfile,
    Composer,
    /// The scripts of poe, pdm, hatch, rye and taskipy.
    Pyproject,
}

/// One task's definition.
#[derive(Clone, Debug, Default)]
pub struct Task {
    pub name: String,
    /// Each runs in a shell of its own.
    pub scripts: Vec<String>,
    /// Where they run.
    pub folder: PathBuf,
    /// The tasks that run with it. `*` is a wildcard.
    needs: Vec<String>,
}

/// The tasks of one file.
#[derive(Default)]
struct Definitions {
    tasks: BTreeMap<String, Task>,
    /// The one that runs when none is named.
    default: Option<String>,
}

impl Definitions {
    fn task(&mut self, name: &str, folder: &Path) -> &mut Task {
        let new = || Task { name: name.to_owned(), folder: folder.to_owned(), ..Task::default() };
        self.tasks.entry(name.to_owned()).or_insert_with(new)
    }

    /// The tasks that `name` stands for, then all that they need.
    fn closure(&self, name: Option<&str>) -> Vec<Task> {
        let mut open: Vec<&str> = name.or(self.default.as_deref()).into_iter().collect();
        let (mut seen, mut found) = (BTreeSet::new(), Vec::new());
        while let Some(name) = open.pop() {
            let named: Vec<&Task> = if name.contains('*') {
                let fits = wildcard(name, false);
                self.tasks.values().filter(|task| fits(&task.name)).collect()
            } else {
                self.tasks.get(name).into_iter().collect()
            };
            for task in named.into_iter().filter(|task| seen.insert(&task.name)) {
                open.extend(task.needs.iter().map(String::as_str));
                found.push(task.clone());
            }
        }
        found
    }
}

/// What `runner` runs for the task `name`, or for no name, when it is started in `folder`.
pub fn find(runner: &Runner, name: Option<&str>, folder: &Path, files: &mut Files) -> Vec<Task> {
    let upward = |read: fn(&Path) -> Option<Definitions>| Vec::from_iter(folder.ancestors().find_map(read));
    let definitions = match runner {
        Runner::Package => upward(packages::scripts),
        Runner::Packages(filters) => packages::members(folder, filters, files),
        Runner::Make(file) => Vec::from_iter(makefile::make(folder, file.as_deref())),
        Runner::Just => upward(makefile::just),
        Runner::Mise => folder.ancestors().filter_map(manifests::mise).collect(),
        Runner::Taskfile => upward(manifests::taskfile),
        Runner::Composer => upward(manifests::composer),
        Runner::Pyproject => upward(manifests::pyproject),
    };
    definitions.iter().flat_map(|definitions| definitions.closure(name)).collect()
}
