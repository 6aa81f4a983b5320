//! The files that one call reads and writes.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use super::paths::{own_name, resolve, tidy, wildcard, within};
use super::{Places, object};
use crate::model::Json;
use crate::value::Type;

/// Past this many files in one call, the rest are not looked at, and count as unknown.
const MAX_FILES: usize = 4096;
/// Likewise for the entries of folders that one call's wildcards are tried on.
const MAX_ENTRIES: usize = 100_000;
const UNKNOWN: (&str, &str) = ("/?", "unknown");

/// What a call does to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Sees at most its name and size.
    List,
    Read,
    /// Reads it and does not print it, as `source` does.
    Load,
    /// Passes it to a build or a test. Counts as `Load` inside the workspace, and as `Write` outside.
    Use,
    Write,
    /// Removes, moves or replaces it, as one of many that a search finds.
    Remove,
    /// Removes, moves or replaces it, with all that is below it.
    Replace,
}

impl Access {
    fn only_reads(self) -> bool {
        matches!(self, Access::Read | Access::Load)
    }
}

/// The files that one call reads and writes, each with its `place` fact, such as `workspace` or `outside`.
pub struct Files<'a> {
    pub places: &'a Places,
    /// Each of `places.setup` as it is named and as it is resolved.
    setup: std::cell::OnceCell<Vec<PathBuf>>,
    reads: BTreeSet<(String, &'static str)>,
    writes: BTreeSet<(String, &'static str)>,
    /// Those of `writes` that may be removed, moved or replaced.
    removed: BTreeSet<String>,
    /// Those of `reads` that may be printed.
    printed: BTreeSet<String>,
    /// The folders outside the workspace that a program runs in, which it may change without naming a file.
    working: BTreeSet<String>,
    /// The folders that files were looked for in.
    roots: BTreeSet<PathBuf>,
    /// Whether files whose names are not known are passed over, as they are in the project's own scripts.
    pub(super) known_only: bool,
    looked_at: usize,
    entries: usize,
}

impl<'a> Files<'a> {
    pub fn new(places: &'a Places) -> Files<'a> {
        let (setup, reads, writes, removed, printed, working, roots) = Default::default();
        Files {
            places,
            setup,
            reads,
            writes,
            removed,
            printed,
            working,
            roots,
            known_only: false,
            looked_at: 0,
            entries: 0,
        }
    }

    /// Whether any further file counts as unknown.
    pub fn is_full(&self) -> bool {
        self.looked_at > MAX_FILES
    }

    pub fn read(&self) -> impl Iterator<Item = &Path> {
        self.reads.iter().map(|(path, _)| Path::new(path))
    }

    /// The files that the call may print as they are.
    pub fn printed(&self) -> impl Iterator<Item = &Path> {
        self.printed.iter().map(Path::new)
    }

    pub fn written(&self) -> impl Iterator<Item = &Path> {
        self.writes.iter().map(|(path, _)| Path::new(path))
    }

    pub fn reads_unknown(&self) -> bool {
        self.reads.iter().any(|(_, place)| *place == UNKNOWN.1)
    }

    /// The outermost of the folders that are read.
    pub fn searched(&self) -> Vec<PathBuf> {
        let named = self.read().filter(|path| path.is_dir()).map(Path::to_owned);
        let mut folders = Vec::from_iter(named.chain(self.roots.iter().cloned()).collect::<BTreeSet<_>>());
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        folders
    }

    /// Notes `path` under each name that it goes by: its own, and that of what it leads to.
    pub fn add(&mut self, cwd: Option<&Path>, path: &str, access: Access) {
        if access == Access::List {
            return;
        }
        self.looked_at += 1;
        let Some(path) = self.places.absolute(cwd, path).filter(|_| !self.is_full()) else {
            return self.add_unknown(access);
        };
        let climbs = path.components().any(|part| part == Component::ParentDir);
        let real = resolve(&path);
        // A program may remove `..` before or after it follows links, so record both results.
        let tidied = if climbs { resolve(&tidy(&path)) } else { real.clone() };
        let own = if path.is_symlink() { own_name(&path) } else { real.clone() };
        for found in BTreeSet::from([real, tidied, own]) {
            let Some(found) = found else { return self.add_unknown(access) };
            let access = match access {
                Access::Use if self.places.root_of(&found).is_some() => Access::Load,
                Access::Use => Access::Write,
                _ => access,
            };
            let place = self.place(&found, access);
            // Also record the path as written: resolving a link such as `.ssh` can hide a name that rules match.
            let named = tidy(&path);
            self.note(&named, place, access, named != found && !climbs && !self.is_harmless_alias(&named, &found));
            self.note(&found, place, access, true);
        }
    }

    /// Records a shell pattern and the files that match it now, and returns those files.
    pub fn add_matching(&mut self, cwd: Option<&Path>, pattern: &str, access: Access) -> Vec<PathBuf> {
        self.add(cwd, pattern, access);
        let path = self.places.absolute(cwd, pattern).filter(|_| access != Access::List && !self.is_full());
        let Some(path) = path else { return Vec::new() };
        if !pattern.contains(['*', '?']) {
            return vec![path];
        }
        let Some(found) = self.matching(&path) else {
            self.add_unknown(access);
            return Vec::new();
        };
        found.iter().for_each(|path| self.add(None, &path.to_string_lossy(), access));
        found
    }

    /// The files that match an absolute pattern, unless there are too many to look at.
    pub(super) fn matching(&mut self, pattern: &Path) -> Option<Vec<PathBuf>> {
        let mut found = vec![PathBuf::new()];
        for part in pattern.components() {
            let name = part.as_os_str().to_string_lossy();
            self.entries += found.len();
            if !name.contains(['*', '?']) {
                found.iter_mut().for_each(|path| path.push(part));
            } else if !found.is_empty() {
                let entries = found.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
                let entries = entries.take(MAX_ENTRIES.saturating_sub(self.entries)).inspect(|_| self.entries += 1);
                let matches = wildcard(&name, true);
                let matching = entries.filter(|entry| matches(&entry.file_name().to_string_lossy()));
                found = matching.map(|entry| entry.path()).take(MAX_FILES + 1).collect();
            }
            if found.len() > MAX_FILES || self.entries >= MAX_ENTRIES {
                return None;
            }
        }
        found.retain(|path| path.symlink_metadata().is_ok());
        Some(found)
    }

    /// Notes the files below `root` that have a name like `name`, without walking the tree.
    pub fn add_below(&mut self, cwd: Option<&Path>, root: &str, name: Option<&str>, access: Access) {
        if access == Access::List {
            return;
        }
        if name.is_none() && access == Access::Replace {
            self.add_unknown(access);
        }
        let name = name.unwrap_or("*");
        // Unlike a shell's, these wildcards match a leading dot.
        if name.starts_with('*') && name != "*" {
            self.add_below(cwd, root, Some(&format!(".{name}")), access);
        }
        let each = if access == Access::Replace { Access::Remove } else { access };
        self.add_matching(cwd, &format!("{root}/{name}"), each);
        if let Some((_, last)) = name.rsplit_once('/') {
            // `**/` may stand for no folder at all.
            self.add_below(cwd, root, Some(last).filter(|last| !last.is_empty()), access);
        } else if access == Access::Read && name.contains('*') {
            // The tree is not walked, so also record the bare name: `.env*` may find a `.env` in a subfolder.
            self.add(cwd, &format!("{root}/{}", name.trim_end_matches('*').trim_end_matches('.')), access);
        }
        let root = self.places.absolute(cwd, root).filter(|_| !self.is_full());
        let Some(root) = root.and_then(|root| resolve(&root)) else { return };
        if access == Access::Use && self.places.root_of(&root).is_some() {
            return;
        } else if access.only_reads() {
            if self.places.root_of(&root).is_none() {
                self.note(&root, self.place(&root, access), access, true);
            }
            self.roots.insert(root);
            return;
        }
        let matches = wildcard(name, false);
        let reached = |own: &PathBuf| {
            let mut names = own.strip_prefix(&root).into_iter().flat_map(Path::iter);
            own.exists()
                && (names.any(|name| matches(&name.to_string_lossy())) || (own.is_dir() && own.starts_with(&root)))
        };
        if self.setup().iter().chain(&self.places.state).any(reached) {
            self.add_unknown(access);
        }
    }

    /// Notes a folder that a program which may change it runs in.
    pub(super) fn add_working_folder(&mut self, folder: &Path) {
        let text = folder.to_string_lossy();
        if self.places.root_of(folder).is_some() || self.places.is_scratch_folder(folder) {
        } else if self.place(folder, Access::Write) == "outside" && Type::Path.parse(&text).is_ok() {
            self.working.insert(text.into_owned());
        } else {
            self.add(Some(folder), ".", Access::Write);
        }
    }

    /// Notes a file whose name is only made when the call runs.
    pub fn add_unknown(&mut self, access: Access) {
        self.note(Path::new(UNKNOWN.0), UNKNOWN.1, access, !matches!(access, Access::List | Access::Use));
    }

    pub fn into_facts(mut self) -> [(&'static str, Json); 2] {
        self.working.retain(|folder| self.writes.insert((folder.clone(), "outside")));
        let file = |(path, place): (String, &str)| {
            let stays = (!self.removed.contains(&path)).then(|| ("stays", true.into()));
            let working = self.working.contains(&path).then(|| ("working", true.into()));
            let (file, places) = (Path::new(&path), self.places);
            let temporary = (place == "outside" && places.is_temporary(file)).then(|| ("temporary", true.into()));
            let inner = (place == "workspace").then(|| file.strip_prefix(places.root_of(file)?).ok()).flatten();
            let inner = inner.map(|inner| ("inner", inner.to_string_lossy().replace('\\', "/").into()));
            object(
                [("path", path.into()), ("place", place.into())]
                    .into_iter()
                    .chain(inner)
                    .chain(stays)
                    .chain(temporary)
                    .chain(working),
            )
        };
        [("reads", self.reads), ("writes", self.writes)]
            .map(|(name, files)| (name, Json::Array(files.into_iter().map(file).collect())))
    }

    fn note(&mut self, path: &Path, place: &'static str, access: Access, wanted: bool) {
        if !wanted {
            return;
        }
        // Record a word that is not a valid `path` as unknown: an ill-typed fact would get the whole call denied.
        let odd = |c: char| c.is_control() || (c == '\\' && cfg!(unix));
        let text = path.to_string_lossy().replace(odd, "?");
        let file = if Type::Path.parse(&text).is_ok() { (text, place) } else { (UNKNOWN.0.to_owned(), UNKNOWN.1) };
        if self.known_only && file.1 == UNKNOWN.1 {
            return;
        }
        match access {
            Access::Remove | Access::Replace => drop(self.removed.insert(file.0.clone())),
            Access::Read if file.1 != UNKNOWN.1 => drop(self.printed.insert(file.0.clone())),
            _ => {}
        }
        if access.only_reads() { &mut self.reads } else { &mut self.writes }.insert(file);
    }

    /// Whether the two differ only above the workspace, as `/tmp` and `/private/tmp` do.
    fn is_harmless_alias(&self, named: &Path, found: &Path) -> bool {
        found.strip_prefix(&self.places.workspace).is_ok_and(|inner| named.ends_with(inner))
            || named.strip_prefix("/").is_ok_and(|inner| found.ends_with(inner))
    }

    fn setup(&self) -> &[PathBuf] {
        self.setup.get_or_init(|| {
            self.places.setup.iter().flat_map(|path| [own_name(path), resolve(path)]).flatten().collect()
        })
    }

    fn place(&self, path: &Path, access: Access) -> &'static str {
        let hits = |own: &PathBuf| within(path, own) || (access == Access::Replace && within(own, path));
        // The workspace, or a folder above it, counts as state or setup only if the gate's file in it really exists.
        let guarded = |own: &PathBuf| hits(own) && (own.exists() || !self.places.workspace.starts_with(path));
        if self.places.state.iter().any(guarded) {
            "state"
        } else if !access.only_reads() && self.setup().iter().any(guarded) {
            "setup"
        } else if self.places.home.as_ref().is_some_and(|home| home.starts_with(path))
            || (!path.starts_with(&self.places.workspace) && self.places.state.iter().any(|state| within(state, path)))
        {
            "home"
        } else if self.places.root_of(path).is_some_and(|root| path != root || access != Access::Replace) {
            "workspace"
        } else {
            "outside"
        }
    }
}
