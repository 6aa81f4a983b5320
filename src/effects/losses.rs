//! What a deletion, an overwrite or a restore would lose for good. git is asked what it could bring back.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Places;
use super::paths::{own_name, resolve, wildcard};
use crate::shell::among;

/// Folders that a build, a package manager or a test run makes again.
const REBUILT_FOLDERS: &str = "target node_modules dist build _build out obj coverage htmlcov tmp temp __pycache__ venv .venv \
    .pytest_cache .mypy_cache .ruff_cache .tox .nox .next .nuxt .output .svelte-kit .astro .vite .cache .parcel-cache .turbo \
    .gradle .dart_tool .nyc_output .zig-cache zig-out DerivedData Pods test-results playwright-report storybook-static \
    *.egg-info";
const REBUILT_FILES: &str = "*.log *.pyc *.o *.a *.so *.class *.out *.prof *.tmp *.bak *.orig *.rej *.swp *~ *.pid *.lock \
    *-lock.json *-lock.yaml *.tsbuildinfo *.snap.new .coverage .eslintcache .DS_Store";
/// How ELF, Mach-O and Windows programs begin.
const PROGRAM_MARKS: [&[u8]; 3] = [b"\x7fELF", b"\xcf\xfa\xed\xfe", b"MZ\x90\0"];
/// A folder with more entries than this, outside any repository, counts as lost without a closer look.
const MAX_WALKED: usize = 10_000;

/// How a file's content goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    Deleted,
    Overwritten,
}

/// A file or folder whose content a command takes away.
pub struct Target {
    pub path: PathBuf,
    /// Of a folder, only what has a name that fits this pattern.
    pub name: Option<String>,
    pub loss: Loss,
}

/// The files among `targets` that could not be recovered. Those outside the workspace are left to rules on `place`.
pub fn lost(targets: &[Target], places: &Places) -> Vec<PathBuf> {
    let mut by_repository: BTreeMap<Option<PathBuf>, Vec<(PathBuf, &Target)>> = BTreeMap::new();
    for target in targets {
        let follows_link = target.loss == Loss::Overwritten || target.name.is_some();
        let path = if follows_link { resolve(&target.path) } else { own_name(&target.path).or(resolve(&target.path)) };
        let Some(path) = path.filter(|path| matters(path, places)) else { continue };
        if target.loss == Loss::Overwritten && (path.is_dir() || places.edited.contains(&path)) {
            continue;
        }
        let skipped = usize::from(target.name.is_none());
        let repository = path.ancestors().skip(skipped).find(|folder| folder.join(".git").exists());
        by_repository.entry(repository.map(Path::to_owned)).or_default().push((path, target));
    }
    let mut lost = Vec::new();
    for (repository, targets) in by_repository {
        let paths = || targets.iter().map(|(path, _)| path);
        let unsaved = repository.and_then(|repository| {
            let args = ["--literal-pathspecs", "ls-files", "-z", "--modified", "--others"].map(String::from);
            listed(&repository, args.into_iter().chain(exclusions()), paths())
        });
        let unsaved = walk(unsaved.unwrap_or_else(|| paths().cloned().collect()), places);
        let names: Vec<_> =
            targets.iter().map(|(_, target)| target.name.as_ref().map(|name| wildcard(name, false))).collect();
        lost.extend(unsaved.into_iter().filter(|file| {
            paths().zip(&names).any(|(path, fits)| {
                file.strip_prefix(path).is_ok_and(|inner| {
                    let mut parts = inner.iter().map(OsStr::to_string_lossy);
                    fits.as_ref().is_none_or(|fits| parts.any(|part| fits(&part)))
                })
            })
        }));
    }
    lost
}

/// The files whose uncommitted changes go if `pathspecs` are restored. `None` if git cannot say.
pub fn uncommitted(folder: &Path, pathspecs: &[String], places: &Places) -> Option<Vec<PathBuf>> {
    let root = folder.ancestors().find(|folder| folder.join(".git").exists())?;
    let status = git(folder, ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=no"], pathspecs)?;
    let entries = status.split('\0').filter_map(|entry| entry.split_at_checked(3));
    // Skip files with merge conflicts: git still has both sides.
    let changed = entries.filter(|(state, _)| !state.contains('U') && !matches!(*state, "AA " | "DD "));
    Some(changed.map(|(_, file)| root.join(file)).filter(|file| matters(file, places)).collect())
}

/// The files that `git clean` takes, the `ignored` ones too if it is told to.
pub fn untracked(folder: &Path, pathspecs: &[String], ignored: bool, places: &Places) -> Option<Vec<PathBuf>> {
    let args = ["ls-files", "-z", "--others"].into_iter().chain((!ignored).then_some("--exclude-standard"));
    Some(walk(listed(folder, args.map(String::from).chain(exclusions()), pathspecs)?, places))
}

/// Whether every commit of `branches` is also on another branch, a tag or `new_tip`. `None` if git cannot say.
pub fn is_kept_elsewhere(folder: &Path, branches: &[String], new_tip: Option<&str>) -> Option<bool> {
    let mut args = vec!["rev-list".to_owned(), "--max-count=1".to_owned()];
    args.extend(branches.iter().map(|branch| format!("refs/heads/{branch}")));
    args.push("--not".to_owned());
    args.extend(branches.iter().map(|branch| format!("--exclude={branch}")));
    args.extend(["--branches", "--remotes", "--tags", "--end-of-options"].into_iter().chain(new_tip).map(String::from));
    Some(git(folder, args, [""; 0])?.is_empty())
}

pub fn current_branch(folder: &Path) -> Option<String> {
    Some(git(folder, ["branch", "--show-current"], [""; 0])?.trim().to_owned()).filter(|name| !name.is_empty())
}

/// Whether `path` is the workspace's, holds something, and was neither built nor made by the agent.
fn matters(path: &Path, places: &Places) -> bool {
    let Some(inner) = places.root_of(path).and_then(|root| path.strip_prefix(root).ok()) else { return false };
    let Ok(entry) = path.symlink_metadata() else { return false };
    let fits = |patterns: &str, name: &OsStr| {
        let name = name.to_string_lossy();
        among(patterns, &name)
            || patterns.split(' ').any(|one| one.strip_prefix('*').is_some_and(|end| name.ends_with(end)))
    };
    let folders = if entry.is_dir() { Some(inner) } else { inner.parent() };
    let is_program = || {
        let mut start = [0; 4];
        std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && PROGRAM_MARKS.contains(&start.as_slice())
    };
    let holds_work = || {
        entry.is_file()
            && entry.len() > 0
            && !inner.file_name().is_some_and(|name| fits(REBUILT_FILES, name))
            && !places.created.iter().any(|created| created == path)
            && !is_program()
    };
    !folders.into_iter().flatten().any(|name| fits(REBUILT_FOLDERS, name)) && (entry.is_dir() || holds_work())
}

/// The files that matter among and below `open`.
fn walk(mut open: Vec<PathBuf>, places: &Places) -> Vec<PathBuf> {
    let (mut files, mut walked) = (Vec::new(), 0);
    while let Some(path) = open.pop() {
        if !matters(&path, places) {
            continue;
        }
        match path.read_dir().ok().filter(|_| walked < MAX_WALKED) {
            Some(entries) => open.extend(entries.flatten().map(|entry| entry.path()).inspect(|_| walked += 1)),
            None => files.push(path),
        }
    }
    files
}

/// `--exclude` options that keep git out of generated folders, which may be huge.
fn exclusions() -> impl Iterator<Item = String> {
    REBUILT_FOLDERS.split_whitespace().map(|name| format!("--exclude={name}/"))
}

fn listed(
    folder: &Path,
    args: impl IntoIterator<Item = String>,
    paths: impl IntoIterator<Item = impl AsRef<OsStr>>,
) -> Option<Vec<PathBuf>> {
    Some(git(folder, args, paths)?.split_terminator('\0').map(|file| folder.join(file)).collect())
}

/// What git prints. It takes no lock, and starts no file monitor that the repository may name.
fn git(
    folder: &Path,
    args: impl IntoIterator<Item = impl AsRef<OsStr>>,
    paths: impl IntoIterator<Item = impl AsRef<OsStr>>,
) -> Option<String> {
    let mut git = Command::new("git");
    git.current_dir(folder)
        .args(["--no-optional-locks", "-c", "core.fsmonitor=false"])
        .args(args)
        .arg("--")
        .args(paths);
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    let output = git.stdin(Stdio::null()).stderr(Stdio::null()).output().ok()?;
    String::from_utf8(output.stdout).ok().filter(|_| output.status.success())
}
