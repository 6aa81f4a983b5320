//! The folders that a call is judged against.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::paths::{MAX_PATH, read_text, resolve, tidy};

const TEMPORARY: [&str; 4] = ["/tmp", "/var/tmp", "/private/tmp", "/private/var/tmp"];

/// The folders that matter to one call, with their links resolved.
pub struct Places {
    pub workspace: PathBuf,
    pub cwd: PathBuf,
    pub home: Option<PathBuf>,
    /// Each holds the gate's keys or tokens.
    pub state: Vec<PathBuf>,
    /// Each can switch the gate off or change its answers. They are not resolved until a call writes.
    pub setup: Vec<PathBuf>,
    /// The user's own temporary folder.
    pub temporary: Option<PathBuf>,
    /// The folders that the user has added to the workspace.
    pub added: Vec<PathBuf>,
    /// The files that the agent has made in this session, and those that it has changed.
    pub created: Vec<PathBuf>,
    pub edited: Vec<PathBuf>,
    /// The other worktrees of the workspace's repository.
    worktrees: OnceLock<Vec<PathBuf>>,
}

impl Places {
    pub fn new(workspace: &Path, cwd: &Path, home: Option<&Path>, state: &[PathBuf], setup: Vec<PathBuf>) -> Places {
        let real = |path: &Path| resolve(path).unwrap_or_else(|| path.to_owned());
        let state = state.iter().map(|path| real(path)).collect();
        let (workspace, cwd, home) = (real(workspace), real(cwd), home.map(real));
        let (temporary, added, created, edited, worktrees) = Default::default();
        Places { workspace, cwd, home, state, setup, temporary, added, created, edited, worktrees }
    }

    /// The folder of the workspace that `path` is in: the workspace itself, an added folder or another worktree.
    pub fn root_of(&self, path: &Path) -> Option<&Path> {
        let holds = |root: &&PathBuf| path.starts_with(root);
        let worktrees = || self.worktrees.get_or_init(|| worktrees(&self.workspace).unwrap_or_default());
        let root = [&self.workspace].into_iter().chain(&self.added).find(holds);
        root.or_else(|| worktrees().iter().find(holds)).map(PathBuf::as_path)
    }

    /// Whether `path` is in a temporary folder, and apart from the workspace, the home folder and the gate's state.
    pub fn is_temporary(&self, path: &Path) -> bool {
        let mut entries = path.ancestors().filter_map(|entry| Some((entry.parent()?, entry.file_name()?)));
        entries.any(|(folder, entry)| {
            let mut kept = [&self.workspace].into_iter().chain(&self.home).chain(&self.state);
            self.is_temporary_folder(folder) && entry != "*" && !kept.any(|kept| kept.starts_with(folder.join(entry)))
        })
    }

    /// Whether changes in `folder` harm no work: it is outside the workspace, and is or lies in a temporary folder.
    pub fn is_scratch_folder(&self, folder: &Path) -> bool {
        self.root_of(folder).is_none() && (self.is_temporary_folder(folder) || self.is_temporary(folder))
    }

    fn is_temporary_folder(&self, folder: &Path) -> bool {
        // macOS gives each user one, such as `/var/folders/ab/cdef/T`.
        let is_macos = |base: &Path| base == Path::new("/var/folders") || base == Path::new("/private/var/folders");
        TEMPORARY.iter().map(Path::new).chain(self.temporary.as_deref()).any(|temporary| temporary == folder)
            || (folder.ends_with("T") && folder.ancestors().nth(3).is_some_and(is_macos))
    }

    /// What an approval of a program or a tool covers: `name` in this project, from any of its worktrees.
    pub fn subject(&self, name: &str) -> String {
        let common = common_folder(&self.workspace);
        format!("{name} in {}", common.as_deref().and_then(Path::parent).unwrap_or(&self.workspace).display())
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

/// The path that one of git's small files holds, which may be relative to that file's folder.
fn pointer(file: &Path) -> Option<PathBuf> {
    let text = read_text(file)?;
    resolve(&file.parent()?.join(text.trim().trim_start_matches("gitdir: ")))
}

/// The `.git` folder that all the worktrees of the repository at `root` share.
fn common_folder(root: &Path) -> Option<PathBuf> {
    let own = root.join(".git");
    if own.is_dir() {
        return Some(own);
    }
    // Only a worktree that the repository itself lists belongs to it.
    let entry = pointer(&own).filter(|entry| pointer(&entry.join("gitdir")).as_ref() == Some(&own))?;
    pointer(&entry.join("commondir")).filter(|common| common.ends_with(".git"))
}

fn worktrees(root: &Path) -> Option<Vec<PathBuf>> {
    let common = common_folder(root)?;
    let entries = common.join("worktrees").read_dir().into_iter().flatten().flatten();
    let links = entries.filter_map(|entry| pointer(&entry.path().join("gitdir"))).chain([common.clone()]);
    let roots = links.filter_map(|link| Some(link.parent()?.to_owned()));
    Some(roots.filter(|root| common_folder(root).as_ref() == Some(&common)).collect())
}
