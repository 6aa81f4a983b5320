//! Where a path really leads, and whose place that is.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use anyhow::ensure;
use glob::{MatchOptions, Pattern};
use serde::{Deserialize, Serialize};

use super::Setup;
use super::call::object;
use crate::model::Json;
use crate::value::Type;

/// As in Linux, a longer chain of links is a loop.
const MAX_LINKS: usize = 40;
/// Past this many files in one call, the rest are not looked at, and count as unknown.
const MAX_FILES: usize = 4096;
/// Likewise for the entries of folders that one call's wildcards are tried on.
const MAX_ENTRIES: usize = 100_000;
/// Likewise for a path with more bytes than a system call takes.
pub const MAX_PATH: usize = 4096;
const UNKNOWN: (&str, &str) = ("/?", "unknown");
const SETTINGS: [&str; 2] = ["settings.json", "settings.local.json"];
const MANAGED: [&str; 3] =
    ["/etc/claude-code", "/Library/Application Support/ClaudeCode", r"C:\Program Files\ClaudeCode"];

/// What Claude Code's environment says. The agent's shell cannot change it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Surroundings {
    /// The folder that Claude Code was started in.
    pub project: Option<PathBuf>,
    /// The user's home folder.
    pub home: Option<PathBuf>,
    /// The folder of the user's Claude Code settings.
    pub config: Option<PathBuf>,
}

impl Surroundings {
    /// Those of this process.
    pub fn current() -> Surroundings {
        let folder = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let home = std::env::home_dir();
        let config = folder("CLAUDE_CONFIG_DIR").or_else(|| Some(home.as_ref()?.join(".claude")));
        Surroundings { project: folder("CLAUDE_PROJECT_DIR"), home, config }
    }
}

/// What a call does to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Sees at most its name and size.
    List,
    Read,
    Write,
    /// Removes, moves or replaces it, as one of many that a search finds.
    Remove,
    /// Removes, moves or replaces it, with all that is below it.
    Replace,
}

/// The folders that matter to one call, with their links resolved.
pub struct Places {
    pub workspace: PathBuf,
    pub cwd: PathBuf,
    pub home: Option<PathBuf>,
    /// Each holds the gate's keys or tokens.
    state: Vec<PathBuf>,
    /// Each can switch the gate off or change its answers. They are not resolved until a call writes.
    setup: Vec<PathBuf>,
}

impl Places {
    pub fn new(setup: &Setup, around: &Surroundings, workspace: &Path, cwd: Option<&Path>) -> anyhow::Result<Places> {
        let cwd = cwd.unwrap_or(workspace);
        ensure!(workspace.is_absolute() && cwd.is_absolute(), "the workspace and `cwd` must be absolute paths");
        let real = |path: &Path| resolve(path).unwrap_or_else(|| path.to_owned());
        let folders = around.config.iter().cloned().chain([workspace.join(".claude")]);
        let settings = folders.flat_map(|folder| SETTINGS.map(|name| folder.join(name)));
        let managed = MANAGED.iter().map(PathBuf::from).filter(|folder| folder.is_absolute());
        Ok(Places {
            workspace: real(workspace),
            cwd: real(cwd),
            home: around.home.as_deref().map(real),
            state: [&setup.state].into_iter().chain(&setup.token_files).map(|path| real(path)).collect(),
            setup: settings
                .chain(managed)
                .chain([&setup.policy].into_iter().chain(&setup.own_files).cloned())
                .collect(),
        })
    }

    /// The file that a file tool reaches by `path`. Those tools take `..` away before they follow links.
    pub fn real(&self, path: &str) -> Option<PathBuf> {
        resolve(&tidy(&self.absolute(Some(&self.cwd), path)?))
    }

    /// `path` from `cwd`, if it is known where it starts and it is not too long.
    pub fn absolute(&self, cwd: Option<&Path>, path: &str) -> Option<PathBuf> {
        let (base, rest) = match path.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                (self.home.as_deref()?, rest.trim_start_matches('/'))
            }
            Some(_) => return None,
            None if Path::new(path).is_absolute() => (Path::new(""), path),
            None => (cwd?, path),
        };
        (base.as_os_str().len() + rest.len() <= MAX_PATH).then(|| base.join(rest))
    }
}

/// The files that one call reads and writes, each with its place.
pub struct Files<'a> {
    pub places: &'a Places,
    /// Each of `places.setup` as it is named and as it is resolved.
    setup: std::cell::OnceCell<Vec<PathBuf>>,
    reads: BTreeSet<(String, &'static str)>,
    writes: BTreeSet<(String, &'static str)>,
    /// Those of `writes` that may be removed, moved or replaced.
    removed: BTreeSet<String>,
    /// The folders that files were looked for in.
    roots: BTreeSet<PathBuf>,
    looked_at: usize,
    entries: usize,
}

impl<'a> Files<'a> {
    pub fn new(places: &'a Places) -> Files<'a> {
        let (setup, reads, writes, removed, roots) = Default::default();
        Files { places, setup, reads, writes, removed, roots, looked_at: 0, entries: 0 }
    }

    /// Whether any further file counts as unknown.
    pub fn is_full(&self) -> bool {
        self.looked_at > MAX_FILES
    }

    pub fn read(&self) -> impl Iterator<Item = &Path> {
        self.reads.iter().map(|(path, _)| Path::new(path))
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
        // A program may take `..` away before or after it follows links.
        let tidied = if climbs { resolve(&tidy(&path)) } else { real.clone() };
        let own = if path.is_symlink() { own_name(&path) } else { real.clone() };
        for found in BTreeSet::from([real, tidied, own]) {
            let Some(found) = found else { return self.add_unknown(access) };
            let place = self.place(&found, access);
            // A link on the way, such as a `.ssh` kept elsewhere, hides a name that the policy may know.
            let named = tidy(&path);
            self.note(&named, place, access, named != found && !climbs && !self.is_harmless_alias(&named, &found));
            self.note(&found, place, access, true);
        }
    }

    /// Notes a shell pattern, and the files that match it now.
    pub fn add_matching(&mut self, cwd: Option<&Path>, pattern: &str, access: Access) {
        self.add(cwd, pattern, access);
        if access == Access::List || !pattern.contains(['*', '?']) || self.is_full() {
            return;
        }
        let Some(path) = self.places.absolute(cwd, pattern) else { return };
        let mut found = vec![PathBuf::new()];
        for part in path.components() {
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
                return self.add_unknown(access);
            }
        }
        for path in found.iter().filter(|path| path.symlink_metadata().is_ok()) {
            self.add(None, &path.to_string_lossy(), access);
        }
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
            // Deeper down, `.env*` finds a `.env`.
            self.add(cwd, &format!("{root}/{}", name.trim_end_matches('*').trim_end_matches('.')), access);
        }
        let root = self.places.absolute(cwd, root).filter(|_| !self.is_full());
        let Some(root) = root.and_then(|root| resolve(&root)) else { return };
        if access == Access::Read {
            if !root.starts_with(&self.places.workspace) {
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

    /// Notes a file whose name is only made when the call runs.
    pub fn add_unknown(&mut self, access: Access) {
        self.note(Path::new(UNKNOWN.0), UNKNOWN.1, access, access != Access::List);
    }

    pub fn into_facts(self) -> [(&'static str, Json); 2] {
        let file = |(path, place): (String, &str)| {
            let stays = (!self.removed.contains(&path)).then(|| ("stays", true.into()));
            let inner = Path::new(&path).strip_prefix(&self.places.workspace).ok().filter(|_| place == "workspace");
            let inner = inner.map(|inner| ("inner", inner.to_string_lossy().replace('\\', "/").into()));
            object([("path", path.into()), ("place", place.into())].into_iter().chain(inner).chain(stays))
        };
        [("reads", self.reads), ("writes", self.writes)]
            .map(|(name, files)| (name, Json::Array(files.into_iter().map(file).collect())))
    }

    fn note(&mut self, path: &Path, place: &'static str, access: Access, wanted: bool) {
        if !wanted {
            return;
        }
        // A word need not be a path at all, and one that the `path` type refuses would have the whole call denied.
        let odd = |c: char| c.is_control() || (c == '\\' && cfg!(unix));
        let text = path.to_string_lossy().replace(odd, "?");
        let file = if Type::Path.parse(&text).is_ok() { (text, place) } else { (UNKNOWN.0.to_owned(), UNKNOWN.1) };
        if matches!(access, Access::Remove | Access::Replace) {
            self.removed.insert(file.0.clone());
        }
        if access == Access::Read { &mut self.reads } else { &mut self.writes }.insert(file);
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
        // The workspace itself is only the gate's to guard if something of the gate's is in it.
        let guarded = |own: &PathBuf| hits(own) && (own.exists() || !self.places.workspace.starts_with(path));
        if self.places.state.iter().any(guarded) {
            "state"
        } else if access != Access::Read && self.setup().iter().any(guarded) {
            "setup"
        } else if self.places.home.as_ref().is_some_and(|home| home.starts_with(path))
            || (!path.starts_with(&self.places.workspace) && self.places.state.iter().any(|state| within(state, path)))
        {
            "home"
        } else if path == self.places.workspace && access == Access::Replace {
            "outside"
        } else if path.starts_with(&self.places.workspace) {
            "workspace"
        } else {
            "outside"
        }
    }
}

/// Ignores case, as some file systems do.
fn within(path: &Path, folder: &Path) -> bool {
    let mut parts = path.iter();
    folder.iter().all(|wanted| parts.next().is_some_and(|part| part.eq_ignore_ascii_case(wanted)))
}

/// Tests names against a pattern whose only wildcards are `*` and `?`.
fn wildcard(pattern: &str, hides_dots: bool) -> impl Fn(&str) -> bool + use<> {
    let pieces = pattern.split('*').enumerate().filter(|(at, piece)| *at == 0 || !piece.is_empty());
    let escaped = pieces.map(|(_, piece)| Pattern::escape(piece).replace("[?]", "?")).collect::<Vec<_>>().join("*");
    let pattern = Pattern::new(&(escaped + if pattern.ends_with('*') { "*" } else { "" }));
    let options = MatchOptions {
        case_sensitive: false,
        require_literal_separator: false,
        require_literal_leading_dot: hides_dots,
    };
    move |name| pattern.as_ref().map_or(true, |pattern| pattern.matches_with(name, options))
}

/// The globs that a search's filter stands for. A class, or braces too many to spell out, may match anything.
pub fn alternatives(filter: &str) -> Vec<String> {
    const MOST: usize = 256;
    let (mut open, mut done) = (vec![filter.to_owned()], Vec::new());
    while let Some(glob) = open.pop() {
        if open.len() + done.len() > MOST || glob.len() > 4 * MOST {
            return vec!["*".into(), ".*".into()];
        }
        match glob.split_once('}').and_then(|(head, tail)| Some((head.rsplit_once('{')?, tail))) {
            Some(((start, choices), tail)) => {
                open.extend(choices.split(',').map(|choice| [start, choice, tail].concat()))
            }
            None => done.extend(glob.split([' ', ',']).filter(|name| !name.is_empty() && !name.starts_with('!')).map(
                |name| {
                    let class = name.split_once('[').zip(name.rsplit_once(']'));
                    class.map_or_else(|| name.to_owned(), |((start, _), (_, end))| [start, "*", end].concat())
                },
            )),
        }
    }
    done
}

/// `path` with its folder resolved, but not its last name.
fn own_name(path: &Path) -> Option<PathBuf> {
    Some(resolve(path.parent()?)?.join(path.file_name()?))
}

/// Takes `.` and `..` away without looking at the disk.
pub fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidy, part| {
        match part {
            Component::ParentDir => drop(tidy.pop()),
            _ => tidy.push(part),
        }
        tidy
    })
}

/// Follows the links of an absolute path, dangling ones too, as far as it exists. `None` for a loop.
pub fn resolve(path: &Path) -> Option<PathBuf> {
    /// `missing` is how many of the last names of `real` do not exist.
    fn follow(path: &Path, real: &mut PathBuf, links: &mut usize, missing: &mut usize) -> Option<()> {
        for part in path.components() {
            match part {
                Component::CurDir => continue,
                // That folder is a link into `/proc`.
                Component::ParentDir if real.starts_with("/dev/fd") => return None,
                Component::ParentDir => {
                    real.pop();
                    *missing = missing.saturating_sub(1);
                    continue;
                }
                _ => real.push(part),
            }
            if *missing > 0 {
                *missing += 1;
                continue;
            }
            // The links there speak of this process, not of the agent's.
            let ours = ["/proc", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"]
                .iter()
                .any(|ours| real.starts_with(ours));
            // Another process's open files may be any, the gate's store among them.
            let theirs = ["fd", "map_files"].iter().any(|name| real.ends_with(name))
                && real.starts_with("/proc")
                && !real.starts_with("/proc/self");
            if theirs || (ours && (real.ends_with("root") || real.ends_with("cwd"))) {
                return None;
            }
            match (!ours && matches!(part, Component::Normal(_))).then(|| real.read_link()) {
                Some(Ok(target)) => {
                    *links = links.checked_sub(1)?;
                    real.pop();
                    follow(dunce::simplified(&target), real, links, missing)?;
                }
                Some(Err(error)) if error.kind() == std::io::ErrorKind::NotFound => *missing = 1,
                _ => {}
            }
        }
        Some(())
    }
    let mut real = PathBuf::new();
    follow(path, &mut real, &mut { MAX_LINKS }, &mut 0).map(|()| real)
}
