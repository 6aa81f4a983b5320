//! `gatewright hook install` and `uninstall`.

use std::io::Write;
use std::path::{Path, PathBuf, absolute};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use crate::cli::{Exit, Outcome, shipped};
use crate::door::hook::Environment;
use crate::door::hook::install::SettingsFile;
use crate::gate::make_private_folder;
use crate::permit::random_id;

#[derive(clap::Args)]
pub struct SettingsArgs {
    /// The settings file to change [default: the user's, ~/.claude/settings.json]
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// Change this folder's .claude/settings.local.json instead
    #[arg(long, conflicts_with = "settings")]
    project: bool,
}

#[derive(clap::Args)]
pub struct InstallArgs {
    /// A .gate file, or a folder of them [default: the shipped coding.gate, saved in the state folder]
    #[arg(value_name = "POLICY")]
    policy: Option<PathBuf>,
    #[command(flatten)]
    settings: SettingsArgs,
    /// The folder for the store and the signing key
    #[arg(long, env = "GATEWRIGHT_STATE", value_name = "DIR", default_value = crate::cli::options::default_state())]
    state: PathBuf,
    /// The hook's --verifier
    #[arg(long, value_name = "VERIFIER")]
    verifier: Option<String>,
    /// Further options of `gatewright hook claude-code`
    #[arg(last = true, value_name = "OPTIONS")]
    options: Vec<String>,
}

impl SettingsArgs {
    fn path(&self) -> anyhow::Result<PathBuf> {
        Ok(absolute(match &self.settings {
            Some(path) => path.clone(),
            None if self.project => Path::new(".claude").join("settings.local.json"),
            None => {
                Environment::current().config.context("there is no home folder; give --settings")?.join("settings.json")
            }
        })?)
    }
}

pub fn install(args: InstallArgs) -> Outcome {
    let (path, state) = (args.settings.path()?, absolute(&args.state)?);
    let mut settings = SettingsFile::read(&path)?;
    ensure!(!settings.disables_hooks(), "{} sets `disableAllHooks`, so the hook would never run", path.display());
    let policy = absolute(args.policy.clone().unwrap_or_else(|| state.join("coding.gate")))?;
    if args.policy.is_none() && !policy.exists() {
        make_private_folder(&state)?;
        std::fs::write(&policy, shipped::text("coding")?)?;
    }
    crate::lang::load(&policy)?;

    let binary = std::env::current_exe()?;
    let [binary, policy, state, guarded] =
        [&binary, &policy, &state, &path].map(|path| path.to_str().context("a path is not UTF-8"));
    let (policy, state) = (policy?, state?);
    let mut words = vec![binary?, "hook", "claude-code", policy, "--state", state, "--guard", guarded?];
    words.extend(args.verifier.iter().flat_map(|verifier| ["--verifier", verifier]));
    words.extend(args.options.iter().map(String::as_str));
    // A binary that is gone or is killed ends with some other status, which older versions let pass.
    let command = format!("{} || exit 2", shlex::try_join(words)?);
    settings.add(&command)?;
    let guards_itself =
        check(&command, &path).context("the hook does not work, so the settings are left as they are")?;

    let mut out = std::io::stdout().lock();
    let done = if settings.save()? { "Installed" } else { "Already installed" };
    writeln!(
        out,
        "{done} in {}. New Claude Code sessions use it.\n  policy: {policy}\n  state:  {state}",
        path.display()
    )?;
    writeln!(out, "Checked: it records a prompt, decides a call, and blocks on unreadable input.")?;
    if args.policy.is_none() && std::fs::read(policy)? != shipped::text("coding")?.as_bytes() {
        writeln!(out, "The saved policy differs from the shipped one, which `gatewright policy coding` prints.")?;
    }
    if !guards_itself {
        writeln!(out, "Warning: as it is set up, the hook lets the agent rewrite these settings without asking.")?;
    }
    Ok(Exit::Done)
}

pub fn uninstall(args: &SettingsArgs) -> Outcome {
    let path = args.path()?;
    let mut settings = SettingsFile::read(&path)?;
    settings.remove();
    let done = if settings.save()? { "Removed from" } else { "It is not installed in" };
    writeln!(std::io::stdout(), "{done} {}.", path.display())?;
    Ok(Exit::Done)
}

/// Plays a short session against `command`, as Claude Code would run it. Says whether it stops a write to `settings`.
fn check(command: &str, settings: &Path) -> anyhow::Result<bool> {
    let (session, cwd) = (format!("install-check-{}", random_id()?), std::env::current_dir()?);
    let play = |event: &str, mut fields: Value| -> anyhow::Result<Output> {
        let common = [("hook_event_name", json!(event)), ("session_id", json!(session)), ("cwd", json!(cwd))];
        fields
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.extend(common.clone().map(|(name, value)| (name.into(), value))));
        let output = run(command, &fields.to_string())?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(output)
    };
    play("UserPromptSubmit", json!({"prompt": "Check the hook."}))?;
    let write =
        json!({"tool_name": "Write", "tool_use_id": "check", "tool_input": {"file_path": settings, "content": "{}"}});
    let stopped = !play("PreToolUse", write)?.stdout.is_empty();
    play("SessionEnd", json!({}))?;
    ensure!(run(command, "{")?.status.code() == Some(2), "it does not block on unreadable input");
    Ok(stopped)
}

fn run(command: &str, input: &str) -> anyhow::Result<Output> {
    let mut shell = Command::new("sh");
    // The check's own background process need not stay.
    shell.args(["-c", command]).env("GATEWRIGHT_HOOK_IDLE", "1s").env_remove("GATEWRIGHT_CONVERSATION");
    let mut child = shell
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot start `sh`")?;
    // A hook that fails before it reads says why on standard error.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
    Ok(child.wait_with_output()?)
}
