//! What the hook learns from the host's environment.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::{Host, Setup};
use crate::effects::{Places, resolve};

/// A project's own additions to the policy.
const PROJECT_POLICY: &str = ".gatewright.gate";

/// What the host's environment says. The agent's shell cannot change it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Environment {
    /// The folder that the host was started in.
    pub project: Option<PathBuf>,
    /// The user's home folder.
    pub home: Option<PathBuf>,
    /// The folder of the user's settings for the host.
    pub config: Option<PathBuf>,
    /// The user's temporary folder.
    pub temporary: Option<PathBuf>,
    /// Whether a person is at the host, if it says.
    pub attended: Option<bool>,
}

impl Environment {
    /// Those of this process.
    pub fn current(host: Host) -> Environment {
        let folder = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let home = std::env::home_dir();
        let (project, config) = match host {
            Host::ClaudeCode => (folder("CLAUDE_PROJECT_DIR"), folder("CLAUDE_CONFIG_DIR")),
            Host::Codex => (None, folder("CODEX_HOME")),
            Host::GeminiCli => {
                (folder("GEMINI_PROJECT_DIR"), folder("GEMINI_CLI_HOME").map(|home| home.join(host.folder())))
            }
        };
        let config = config.or_else(|| Some(home.as_ref()?.join(host.folder())));
        let attended = std::env::var_os("CLAUDE_CODE_SESSION_ATTENDED").map(|value| value == "1");
        Environment { project, home, config, temporary: Some(std::env::temp_dir()), attended }
    }

    /// The file of the project's own additions, if it has one: in the folder that the host was started in, or above it
    /// in the same repository.
    pub fn project_policy(&self) -> Option<PathBuf> {
        let start = self.project.clone().or_else(|| std::env::current_dir().ok())?;
        project_policies(&start).find(|file| file.is_file())
    }

    /// The user's and the project's settings files.
    pub(super) fn settings(&self, host: Host, workspace: &Path) -> impl Iterator<Item = PathBuf> {
        let folders = self.config.iter().cloned().chain([workspace.join(host.folder())]);
        folders.flat_map(move |folder| host.settings().iter().map(move |name| folder.join(name)))
    }

    pub(super) fn places(&self, setup: &Setup, workspace: &Path, cwd: Option<&Path>) -> anyhow::Result<Places> {
        let cwd = cwd.unwrap_or(workspace);
        ensure!(workspace.is_absolute() && cwd.is_absolute(), "the workspace and `cwd` must be absolute paths");
        let settings = self.settings(setup.host, workspace).chain(setup.host.managed().map(Path::to_owned));
        let own = setup.policies.iter().chain(&setup.own_files).cloned();
        let guarded = settings.chain(project_policies(workspace)).chain(own);
        let state: Vec<PathBuf> = [&setup.state].into_iter().chain(&setup.token_files).cloned().collect();
        let mut places = Places::new(workspace, cwd, self.home.as_deref(), &state, guarded.collect());
        places.temporary = self.temporary.as_deref().filter(|folder| folder.is_absolute()).and_then(resolve);
        Ok(places)
    }
}

/// Where a project's additions are looked for, nearest first.
fn project_policies(start: &Path) -> impl Iterator<Item = PathBuf> {
    let above = start.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    start.ancestors().take(above + 1).map(|folder| folder.join(PROJECT_POLICY))
}
