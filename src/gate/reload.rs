//! Follows a policy's files. A decision sees the whole of one policy, and a bad save leaves the last good one in force.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::HashSet;
use parking_lot::Mutex;
use serde_json::json;
use smol_str::SmolStr;
use tokio::task::JoinHandle;

use super::{Cache, Gate, GateError};
use crate::engine::Grant;
use crate::lang::{self, Program};
use crate::store::{Kind, NewEntry, StoreError, Tx};

/// The polling interval. Files are loaded once two polls in a row see the same metadata. Polling, unlike file
/// notifications, survives renames, symlink swaps and network mounts.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// What tells that a policy's files have changed; `None` if they cannot be listed.
type Stamp = Option<Vec<Option<(PathBuf, u64, SystemTime, [i64; 3])>>>;

/// The rules that reloads have changed or removed, by their meaning.
#[derive(Default)]
pub(super) struct ChangedRules {
    ever: Mutex<HashSet<SmolStr>>,
    /// Those whose lasting approvals have yet to be ended in the store. Each reload adds one set.
    owed: Mutex<Vec<Arc<HashSet<SmolStr>>>>,
}

impl ChangedRules {
    fn note_reload(&self, earlier: &Program, later: &Program) {
        let [earlier, later] =
            [earlier, later].map(|program| program.rules.iter().map(|rule| &rule.meaning).collect::<HashSet<_>>());
        let mut ever = self.ever.lock();
        ever.extend(earlier.difference(&later).copied().cloned());
        // A rule that comes back counts too: a request that waited may have had its lasting approval in between.
        let changed = earlier.symmetric_difference(&later).copied().filter(|meaning| ever.contains(*meaning));
        self.owed.lock().push(Arc::new(changed.cloned().collect()));
    }
}

impl Gate {
    /// Puts `program` in force for every request that arrives from now on.
    pub fn set_program(&self, program: impl Into<Arc<Program>>) {
        self.0.program.store(program.into());
    }

    /// Whether the policy's files hold something that could not be loaded, so that an older policy is in force.
    pub(crate) fn is_policy_stale(&self) -> bool {
        self.0.metrics.stale.get() != 0
    }

    /// Loads the policy at `path` whenever it changes. This never ends: spawn it on a tokio runtime.
    pub async fn watch_policy(self, path: PathBuf) {
        let (mut seen, mut tried, mut referenced, mut recording) = (None, None, Vec::new(), None);
        loop {
            let (path, old, last_seen, last_tried) = (path.clone(), self.program(), seen.take(), tried.clone());
            let known = referenced.clone();
            let look = tokio::task::spawn_blocking(move || {
                let now = Some(stamp(&path, &known));
                let loaded = (now == last_seen && now != last_tried).then(|| load(&path, &old));
                let current = if now == last_seen { known.clone() } else { lang::referenced_paths(&path) };
                // Discard the load if the files changed meanwhile: it may mix two versions.
                (loaded.filter(|_| Some(stamp(&path, &known)) == now), now, current)
            });
            if let Ok((loaded, now, current)) = look.await {
                (seen, referenced) = (now, current);
                if let Some(loaded) = loaded {
                    tried.clone_from(&seen);
                    self.take_policy(loaded);
                }
            }
            // Record in a task of its own, so that a store that is down delays no later policy.
            if !self.0.changed_rules.owed.lock().is_empty() && recording.as_ref().is_none_or(JoinHandle::is_finished) {
                let gate = self.clone();
                recording = Some(tokio::spawn(async move {
                    gate.ensure_recorded(&gate.0.cache.load_full(), &gate.program()).await
                }));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Puts a policy's text in the record before the first decision that it makes, so that each can be reproduced. Ends
    /// the lasting approvals of changed rules too, before a decision under a reverted policy could use them.
    pub(super) async fn ensure_recorded(&self, cache: &Cache, program: &Arc<Program>) -> Result<(), GateError> {
        if !cache.has_recorded(program) {
            self.0.store.write_shared(program.clone(), Vec::new(), |program, tx| record_policy(tx, program)).await?;
            cache.note_recorded(program);
        }
        let owed = self.0.changed_rules.owed.lock().clone();
        for changed in owed {
            let rules = changed.clone();
            match self.0.store.write(move |tx| end_lasting_approvals(tx, &rules)).await {
                Ok(()) => {}
                Err(error) if error.is_connection() => return Err(error.into()),
                // Another try would fail too, and every request with it.
                Err(error) => {
                    tracing::warn!(%error, "the changed rules' lasting approvals will hold again if the change is undone");
                }
            }
            self.0.changed_rules.owed.lock().retain(|other| !Arc::ptr_eq(other, &changed));
        }
        Ok(())
    }

    fn take_policy(&self, loaded: Result<Option<Program>, String>) {
        let metrics = &self.0.metrics;
        let was_stale = metrics.stale.set(loaded.is_err().into()) != 0;
        match loaded {
            Ok(Some(program)) => {
                let program = Arc::new(program);
                self.0.changed_rules.note_reload(&self.program(), &program);
                self.set_program(program.clone());
                metrics.reloads.inc();
                tracing::info!(policy = program.hash, "loaded the changed policy");
            }
            Ok(None) if was_stale => tracing::info!("the policy's files again hold the policy in force"),
            Ok(None) => {}
            Err(cause) => {
                metrics.failed_reloads.inc();
                let policy = &self.program().hash;
                tracing::error!(policy, "the changed policy was not loaded, and the old one stays in force: {cause}");
            }
        }
    }
}

/// Revokes the lasting approvals of the `changed` rules, so that reverting the policy does not revive them.
fn end_lasting_approvals(tx: &mut Tx, changed: &HashSet<SmolStr>) -> Result<(), StoreError> {
    let now = tx.now;
    for Grant { id, tenant, offer, .. } in tx.db().grants(None, now)? {
        if changed.contains(&offer.meaning) {
            tx.db().remove_grant(&id)?;
            tx.append_operation(
                Some(&tenant),
                &json!({"order": "revoke_lasting", "id": id, "changed_rule": offer.rule}),
            );
        }
    }
    Ok(())
}

/// Adds a policy's text to the record, unless it is there.
pub(super) fn record_policy(tx: &mut Tx, program: &Program) -> Result<(), StoreError> {
    if tx.db().policy_entry(&program.hash)?.is_some() {
        return Ok(());
    }
    let files = program.portable_files().map(|(name, text)| json!({"name": name, "text": text})).collect::<Vec<_>>();
    let (body, content) = (json!({"policy": program.hash}).to_string(), json!({"files": files}).to_string().into());
    let seq = tx.append(NewEntry { kind: Kind::Policy, tenant: Default::default(), conversation: None, body, content });
    tx.db().add_policy(&program.hash, seq)
}

/// `referenced` are the policy's imports and data files.
fn stamp(path: &Path, referenced: &[PathBuf]) -> Stamp {
    let of_file = |path: PathBuf| {
        let file = path.metadata().ok()?;
        // Deployment tools preserve or pin modification times, so compare the inode and ctime too.
        #[cfg(unix)]
        let identity = {
            use std::os::unix::fs::MetadataExt;
            [file.ino().cast_signed(), file.ctime(), file.ctime_nsec()]
        };
        #[cfg(not(unix))]
        let identity = [0; 3];
        Some((path.canonicalize().ok()?, file.len(), file.modified().ok()?, identity))
    };
    let others = referenced.iter().flat_map(|path| lang::policy_paths(path).unwrap_or_default());
    Some(lang::policy_paths(path).ok()?.into_iter().chain(others).map(of_file).collect())
}

/// The policy at `path`, unless it equals `old`. A file that looks truncated is refused:
/// it can compile, yet lack a `deny`.
fn load(path: &Path, old: &Program) -> Result<Option<Program>, String> {
    let new = lang::load(path).map_err(|errors| errors.to_string())?;
    if new.hash == old.hash {
        return Ok(None);
    }
    for file in &new.files {
        let Some(before) = old.files.iter().find(|before| before.path == file.path) else { continue };
        let Some(lost) = before.text.strip_prefix(&file.text).filter(|lost| !lost.trim().is_empty()) else { continue };
        if file.text.trim().is_empty() {
            return Err(format!("{} is empty; to drop its rules, delete it", file.path.display()));
        }
        // A file that now stops in the middle of a line was probably truncated: deleting the last rule by hand would
        // not do that.
        let mid_line = !file.text.ends_with('\n') && (before.text.ends_with('\n') || !lost.starts_with('\n'));
        if mid_line {
            return Err(format!("{} looks cut short; if it is whole, end it with a line break", file.path.display()));
        }
    }
    if new.rules.is_empty() && !old.rules.is_empty() {
        return Err("it has no rules".into());
    }
    Ok(Some(new))
}
