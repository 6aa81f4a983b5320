//! Puts the hook into a host's settings file, and takes it out.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::ValueEnum;
use serde_json::{Map, Value, json};

use super::Host;
use crate::effects::resolve;
use crate::model::{Json, from_json};

/// Seconds. It is longer than the hook's own deadline, because a time-out blocks only on recent versions.
const TIMEOUT: u64 = 60;

/// A settings file, with everything in it kept in its order.
pub struct SettingsFile {
    path: PathBuf,
    before: Map<String, Value>,
    settings: Map<String, Value>,
}

impl SettingsFile {
    /// Reads the file at the absolute `path`, which need not exist.
    pub fn read(path: &Path) -> anyhow::Result<SettingsFile> {
        let read = || -> anyhow::Result<Map<String, Value>> {
            let text = match std::fs::read_to_string(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
                text => text?,
            };
            let text = text.trim_start_matches('\u{feff}').trim();
            if text.is_empty() {
                return Ok(Map::new());
            }
            let twice = from_json::<Json>(text.as_bytes())?.duplicate_key().map(str::to_owned);
            ensure!(twice.is_none(), "the key `{}` appears twice", twice.unwrap_or_default());
            Ok(serde_json::from_str(text)?)
        };
        let settings =
            read().with_context(|| format!("cannot read {} as JSON, so it is left as it is", path.display()))?;
        // Resolve symlinks, so that saving replaces the target and not the link.
        Ok(SettingsFile {
            path: resolve(path).context("the settings file is a loop of links")?,
            before: settings.clone(),
            settings,
        })
    }

    /// Whether these settings switch every hook off.
    pub fn disables_hooks(&self) -> bool {
        self.settings.get("disableAllHooks") == Some(&Value::Bool(true))
            || self.settings.get("hooksConfig").and_then(|config| config.get("enabled")) == Some(&Value::Bool(false))
    }

    /// Has each event run the shell `command`, in place of any earlier Gatewright hook.
    pub fn add(&mut self, host: Host, command: &str) -> anyhow::Result<()> {
        let hooks = self.settings.entry("hooks").or_insert_with(|| json!({}));
        let hooks = hooks.as_object_mut().context("`hooks` in the settings is not an object")?;
        for event in host.events() {
            let ours = json!({"hooks": [handler(host, event, command)]});
            let groups = hooks.entry(*event).or_insert_with(|| json!([]));
            let groups =
                groups.as_array_mut().with_context(|| format!("`hooks.{event}` in the settings is not a list"))?;
            let at = groups.iter().position(|group| *group == ours);
            remove_from(groups);
            groups.insert(at.unwrap_or(usize::MAX).min(groups.len()), ours.clone());
        }
        Ok(())
    }

    /// Takes every Gatewright hook out, with the lists that held nothing else.
    pub fn remove(&mut self) {
        let Some(hooks) =
            self.settings.get_mut("hooks").and_then(Value::as_object_mut).filter(|hooks| !hooks.is_empty())
        else {
            return;
        };
        hooks
            .retain(|_, groups| groups.as_array_mut().is_none_or(|groups| !(remove_from(groups) && groups.is_empty())));
        if hooks.is_empty() {
            self.settings.shift_remove("hooks");
        }
    }

    /// Writes the file, whole or not at all, and says whether there was anything to change.
    pub fn save(&self) -> anyhow::Result<bool> {
        let save = || -> anyhow::Result<()> {
            let folder = self.path.parent().context("it is not a file")?;
            std::fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            writeln!(file, "{}", serde_json::to_string_pretty(&self.settings)?)?;
            if let Ok(old) = self.path.metadata() {
                file.as_file().set_permissions(old.permissions())?;
            }
            file.as_file().sync_all()?;
            Ok(file.persist(&self.path).map(drop)?)
        };
        let changed = self.settings != self.before;
        if changed {
            save().with_context(|| format!("cannot write {}", self.path.display()))?;
        }
        Ok(changed)
    }
}

fn handler(host: Host, event: &str, command: &str) -> Value {
    match host {
        Host::GeminiCli => {
            json!({"type": "command", "name": "gatewright", "command": command, "timeout": TIMEOUT * 1000})
        }
        // Codex takes `onFailure` only where a hook can block, and waits at most 3 s when it ends.
        Host::Codex if event == "SessionEnd" => json!({"type": "command", "command": command, "timeout": 3}),
        Host::Codex if event != "PreToolUse" => json!({"type": "command", "command": command, "timeout": TIMEOUT}),
        _ => json!({"type": "command", "command": command, "timeout": TIMEOUT, "onFailure": "block"}),
    }
}

/// Says whether one of the groups held a Gatewright hook.
fn remove_from(groups: &mut Vec<Value>) -> bool {
    let mut found = false;
    groups.retain_mut(|group| {
        let Some(handlers) = group.get_mut("hooks").and_then(Value::as_array_mut) else { return true };
        let removed = handlers.extract_if(.., |handler| is_ours(handler)).count() > 0;
        found |= removed;
        !(removed && handlers.is_empty())
    });
    found
}

fn is_ours(handler: &Value) -> bool {
    let command = handler.get("command").and_then(Value::as_str).unwrap_or_default();
    let words: Vec<String> = match handler.get("args").and_then(Value::as_array) {
        Some(args) => [command].into_iter().chain(args.iter().filter_map(Value::as_str)).map(str::to_owned).collect(),
        None => shlex::split(command).unwrap_or_default(),
    };
    matches!(words.as_slice(), [program, hook, host, ..] if program.contains("gatewright") && hook == "hook" && Host::from_str(host, false).is_ok())
}
