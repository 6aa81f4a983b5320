//! The folders that a call is judged against.

use std::path::{Path, PathBuf};

use super::paths::{MAX_PATH, resolve, tidy};

/// The folders that matter to one call, with their links resolved.
pub struct Places {
    pub workspace: PathBuf,
    pub cwd: PathBuf,
    pub home: Option<PathBuf>,
    /// Each holds the gate's keys or tokens.
    pub state: Vec<PathBuf>,
    /// Each can switch the gate off or change its answers. They are not resolved until a call writes.
    pub setup: Vec<PathBuf>,
}

impl Places {
    pub fn new(workspace: &Path, cwd: &Path, home: Option<&Path>, state: &[PathBuf], setup: Vec<PathBuf>) -> Places {
        let real = |path: &Path| resolve(path).unwrap_or_else(|| path.to_owned());
        let state = state.iter().map(|path| real(path)).collect();
        Places { workspace: real(workspace), cwd: real(cwd), home: home.map(real), state, setup }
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
