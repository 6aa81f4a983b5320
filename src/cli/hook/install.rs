//! `gatewright hook install` and `uninstall`.

use std::io::Write;
use std::path::{Path, PathBuf, absolute};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use crate::cli::options::default_state;
use crate::cli::{Exit, Outcome, shipped};
use crate::door::hook::install::SettingsFile;
use crate::door::hook::{Environment, Host};
use crate::gate::make_private_folder;
use crate::permit::{random_id, sha256_hex};

/// In the default state folder: the path of the state folder that the hook was last installed with.
const INSTALLED_STATE: &str = "hook-state";
/// Beside the saved policy: the hash that it had when it was saved.
const SAVED_HASH: &str = "coding.sha256";
/// The hash of the policy that 0.2.0 saved. That release wrote no hash file.
const FIRST_HASH: &str = "2c8d994867b6222b42fadb05df162c5aeedb7e0c067d3253325b4e68f52680ea";

#[derive(clap::Args)]
pub struct SettingsArgs {
    /// The coding agent
    #[arg(long, value_enum, default_value_t)]
    host: Host,
    /// The settings file to change [default: the user's, such as ~/.claude/settings.json]
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// Change this folder's own settings instead, such as .claude/settings.local.json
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
    #[arg(long, env = "GATEWRIGHT_STATE", value_name = "DIR", default_value = default_state())]
    state: PathBuf,
    /// The hook's --verifier
    #[arg(long, value_name = "VERIFIER")]
    verifier: Option<String>,
    /// Further options of the hook itself
    #[arg(last = true, value_name = "OPTIONS")]
    options: Vec<String>,
}

impl SettingsArgs {
    fn path(&self) -> anyhow::Result<PathBuf> {
        let (host, files) = (self.host, self.host.settings());
        let (folder, file) = match &self.settings {
            Some(path) => return Ok(absolute(path)?),
            None if self.project => (host.folder().into(), files.last()),
            None => {
                (Environment::current(host).config.context("there is no home folder; give --settings")?, files.first())
            }
        };
        Ok(absolute(folder.join(file.unwrap_or(&"")))?)
    }
}

/// The state folder of the installed hook, if there is one.
pub fn installed_state() -> Option<PathBuf> {
    let state = std::fs::read_to_string(Path::new(default_state()).join(INSTALLED_STATE));
    Some(state.map_or_else(|_| default_state().into(), PathBuf::from))
        .filter(|state: &PathBuf| state.join("gate.db").exists())
}

/// Saves the shipped policy as `file`, unless the user has changed the one that is there.
fn save_shipped(file: &Path) -> anyhow::Result<()> {
    let (text, hash_file) = (shipped::text("coding")?, file.with_file_name(SAVED_HASH));
    let saved = std::fs::read_to_string(&hash_file).unwrap_or_else(|_| FIRST_HASH.into());
    if !file.exists() || sha256_hex(&std::fs::read(file)?) == saved {
        std::fs::write(file, text)?;
        std::fs::write(hash_file, sha256_hex(text.as_bytes()))?;
    }
    Ok(())
}

pub fn install(args: InstallArgs) -> Outcome {
    let (host, path, state) = (args.settings.host, args.settings.path()?, absolute(&args.state)?);
    let mut settings = SettingsFile::read(&path)?;
    ensure!(
        !settings.disables_hooks(),
        "{} switches hooks off, with `disableAllHooks` or `hooksConfig`, so the hook would never run",
        path.display()
    );
    let policy = absolute(args.policy.clone().unwrap_or_else(|| state.join("coding.gate")))?;
    if args.policy.is_none() {
        make_private_folder(&state)?;
        save_shipped(&policy)?;
    }
    crate::lang::load(&policy)?;

    let binary = std::env::current_exe()?;
    let [binary, policy, state, guarded] =
        [&binary, &policy, &state, &path].map(|path| path.to_str().context("a path is not UTF-8"));
    let (policy, state) = (policy?, state?);
    let mut words = vec![binary?, "hook", host.word(), policy, "--state", state, "--guard", guarded?];
    words.extend(args.verifier.iter().flat_map(|verifier| ["--verifier", verifier]));
    words.extend(args.options.iter().map(String::as_str));
    // `|| exit 2` blocks the call if the binary is missing or killed: older hosts let it run on any other status.
    let command = format!("{} || exit 2", shlex::try_join(words)?);
    settings.add(host, &command)?;
    let guards_itself =
        check(host, &command, &path).context("the hook does not work, so the settings are left as they are")?;

    let mut out = std::io::stdout().lock();
    let done = if settings.save()? { "Installed" } else { "Already installed" };
    writeln!(
        out,
        "{done} in {}. New {} sessions use it.\n  policy: {policy}\n  state:  {state}",
        path.display(),
        host.title()
    )?;
    make_private_folder(Path::new(default_state()))?;
    std::fs::write(Path::new(default_state()).join(INSTALLED_STATE), state)?;
    if host == Host::Codex {
        writeln!(out, "Codex skips a new or changed hook until you trust it: start Codex and run /hooks.")?;
    }
    writeln!(out, "Checked: it records a prompt, decides a call, and blocks on unreadable input.")?;
    if args.policy.is_none() && std::fs::read(policy)? != shipped::text("coding")?.as_bytes() {
        writeln!(
            out,
            "The saved policy was changed, so it is kept. `gatewright policy coding` prints the shipped one."
        )?;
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

/// Plays a short session against `command`, as `host` would run it. Says whether it stops a write to `settings`.
fn check(host: Host, command: &str, settings: &Path) -> anyhow::Result<bool> {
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
    let [prompt, before_call, ..] = host.events() else { anyhow::bail!("the host has no events") };
    play(prompt, json!({"prompt": "Check the hook."}))?;
    let (tool, input) = match host {
        Host::ClaudeCode => ("Write", json!({"file_path": settings, "content": "{}"})),
        Host::Codex => ("apply_patch", json!({"command": format!("*** Update File: {}", settings.display())})),
        Host::GeminiCli => ("write_file", json!({"file_path": settings, "content": "{}"})),
    };
    let stopped =
        !play(before_call, json!({"tool_name": tool, "tool_use_id": "check", "tool_input": input}))?.stdout.is_empty();
    play("SessionEnd", json!({}))?;
    ensure!(run(command, "{")?.status.code() == Some(2), "it does not block on unreadable input");
    Ok(stopped)
}

fn run(command: &str, input: &str) -> anyhow::Result<Output> {
    let mut shell = Command::new("sh");
    // A short idle time, so that the background process which this check starts exits soon.
    shell.args(["-c", command]).env("GATEWRIGHT_HOOK_IDLE", "1s").env_remove("GATEWRIGHT_CONVERSATION");
    let mut child = shell
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot start `sh`")?;
    // Ignore a write error: a hook that fails before reading its input says why on standard error.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
    Ok(child.wait_with_output()?)
}
