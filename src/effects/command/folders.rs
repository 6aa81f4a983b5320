//! The folders that a command's parts run in, and the programs that their paths name from there.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Analysis;
use super::listings::is_stand_in;
use crate::effects::{Access, resolve, tidy};
use crate::shell::{Simple, Word};

/// Past this many, the folder counts as unknown.
const MAX_FOLDERS: usize = 32;
/// The system's and its package managers' programs are below these.
const SYSTEM_FOLDERS: [&str; 7] =
    ["/bin", "/sbin", "/usr", "/opt/homebrew", "/Applications", "/nix/store", "/snap/bin"];
/// Where installers put programs, below the home folder.
const USER_FOLDERS: [&str; 7] =
    [".cargo/bin", ".local/bin", "go/bin", ".bun/bin", ".deno/bin", ".docker/bin", ".local/share/mise/shims"];

/// The folders that a part may run in. `None` is one that cannot be known.
pub type Folders = BTreeSet<Option<PathBuf>>;

/// Where `part` may run. `moves` holds the index of each earlier `cd` among `parts`, and where it may have led.
pub fn at(parts: &[Simple], part: &Simple, moves: &[(usize, Folders)], start: &Folders) -> Folders {
    let mut before = std::iter::successors(part.flow.after, |at| parts.get(*at)?.flow.after);
    let sure = before.find_map(|at| moves.binary_search_by_key(&at, |(moved, _)| *moved).ok());
    let since = moves.iter().skip(sure.unwrap_or(0)).flat_map(|(_, folders)| folders);
    let mut since = since.chain(start.iter().filter(|_| sure.is_none()));
    let folders: Folders = since.by_ref().take(8 * MAX_FOLDERS).cloned().collect();
    if folders.len() > MAX_FOLDERS || since.next().is_some() { Folders::from([None]) } else { folders }
}

impl Analysis<'_, '_> {
    /// Where `words` leave the shell; nowhere if they do not move it.
    pub(super) fn move_to(&mut self, words: &[Word], from: &Folders, repeats: bool) -> Folders {
        let mut words =
            words.iter().skip_while(|word| matches!(word.literal(), Some("builtin" | "command" | "-p" | "--")));
        let Some(program @ ("cd" | "pushd" | "popd")) = words.next().and_then(Word::literal) else {
            return Folders::new();
        };
        let target = words.find(|word| !matches!(word.literal(), Some("-P" | "-L" | "--")));
        let target = target
            .map_or(Some("~").filter(|_| program == "cd"), Word::literal)
            // With a second operand, the folder is unknown: bash stays where it is, and zsh edits the current path.
            .filter(|text| !text.starts_with(['-', '+']) && !is_stand_in(text) && words.next().is_none());
        let Some(target) = target else { return Folders::from([None]) };
        if repeats && target.contains("..") {
            // Each round of the loop starts elsewhere, but we analyse only one, so assume an unknown write.
            self.files.add_unknown(Access::Write);
        }
        let mut reached = Folders::new();
        for folder in from {
            let named = self.files.places.absolute(folder.as_deref(), target);
            let real = named.as_deref().and_then(resolve);
            // A `cd` that fails leaves the shell where it was.
            if !real.as_ref().is_some_and(|real| real.is_dir() || self.will_exist(real)) {
                reached.insert(folder.clone());
            }
            reached.extend([real, named.and_then(|named| resolve(&tidy(&named)))]);
        }
        reached
    }

    /// Whether an earlier `mkdir` makes `folder` or one below it. Descendants sort right after it, so one lookup does.
    fn will_exist(&self, folder: &Path) -> bool {
        self.found.made.range(folder.to_owned()..).next().is_some_and(|made| made.starts_with(folder))
    }

    /// Whether `value`, which `text` gives to `PATH`, only adds folders that the agent cannot write unasked.
    pub(super) fn adds_installed_programs(&self, value: &Word, text: &str) -> bool {
        let (places, value) = (self.files.places, value.spelled());
        let is_installed = |folder: &str| {
            let real = places.absolute(None, folder).and_then(|folder| resolve(&folder));
            !folder.contains("${_}")
                && real.is_some_and(|real| places.root_of(&real).is_none() && !places.is_scratch_folder(&real))
        };
        let keeps_path =
            text.replace("$HOME", "").matches('$').count() == 1 && (text.contains("$PATH") || text.contains("${PATH}"));
        keeps_path && value.split(':').all(|folder| folder == "${_}" || is_installed(folder))
    }

    /// Normalises a program's path: an installed program becomes its bare name, and one in the workspace `./path`.
    pub(super) fn program_name(&self, program: &Word, folders: &Folders) -> Word {
        // A name such as `@scope/tool` is a package's.
        let Some(text) = program.literal().filter(|text| text.contains('/') && !text.starts_with('@')) else {
            return program.clone();
        };
        if is_stand_in(text) {
            return Word::UNKNOWN;
        }
        let places = self.files.places;
        let name = |folder: &Option<PathBuf>| {
            let path = places.absolute(folder.as_deref(), text)?;
            let (parent, name) = (resolve(path.parent()?)?, path.file_name()?.to_str()?);
            let inner = parent.strip_prefix(&places.workspace);
            let packaged = parent.ends_with("node_modules/.bin")
                || parent.ends_with("vendor/bin")
                || parent.to_string_lossy().ends_with("venv/bin");
            let installed = places.home.iter().any(|home| USER_FOLDERS.iter().any(|user| parent == home.join(user)));
            if (if inner.is_ok() { packaged } else { installed })
                || (inner.is_err() && SYSTEM_FOLDERS.iter().any(|system| parent.starts_with(system)))
            {
                return Some(name.to_owned());
            }
            let real = resolve(&path)?;
            Some(
                real.strip_prefix(&places.workspace)
                    .map_or(real.clone(), |inner| Path::new(".").join(inner))
                    .to_str()?
                    .to_owned(),
            )
        };
        let names: Option<Vec<String>> = folders.iter().map(name).collect();
        // If the possible folders give different programs, prefer one outside the workspace.
        names
            .and_then(|names| names.into_iter().max_by_key(|name| name.starts_with('/')))
            .map_or(Word::UNKNOWN, |name| Word::plain(&name))
    }
}
