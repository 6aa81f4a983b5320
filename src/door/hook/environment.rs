//! What the hook learns from the host's environment.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::Setup;
use crate::effects::Places;

const SETTINGS: [&str; 2] = ["settings.json", "settings.local.json"];
const MANAGED: [&str; 3] =
    ["/etc/claude-code", "/Library/Application Support/ClaudeCode", r"C:\Program Files\ClaudeCode"];

/// What Claude Code's environment says. The agent's shell cannot change it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Environment {
    /// The folder that Claude Code was started in.
    pub project: Option<PathBuf>,
    /// The user's home folder.
    pub home: Option<PathBuf>,
    /// The folder of the user's Claude Code settings.
    pub config: Option<PathBuf>,
}

impl Environment {
    /// Those of this process.
    pub fn current() -> Environment {
        let folder = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let home = std::env::home_dir();
        let config = folder("CLAUDE_CONFIG_DIR").or_else(|| Some(home.as_ref()?.join(".claude")));
        Environment { project: folder("CLAUDE_PROJECT_DIR"), home, config }
    }

    pub(super) fn places(&self, setup: &Setup, workspace: &Path, cwd: Option<&Path>) -> anyhow::Result<Places> {
        let cwd = cwd.unwrap_or(workspace);
        ensure!(workspace.is_absolute() && cwd.is_absolute(), "the workspace and `cwd` must be absolute paths");
        let folders = self.config.iter().cloned().chain([workspace.join(".claude")]);
        let settings = folders.flat_map(|folder| SETTINGS.map(|name| folder.join(name)));
        let managed = MANAGED.iter().map(PathBuf::from).filter(|folder| folder.is_absolute());
        let guarded = settings.chain(managed).chain([&setup.policy].into_iter().chain(&setup.own_files).cloned());
        let state: Vec<PathBuf> = [&setup.state].into_iter().chain(&setup.token_files).cloned().collect();
        Ok(Places::new(workspace, cwd, self.home.as_deref(), &state, guarded.collect()))
    }
}
