//! Backups, and restoring one so that nothing which was used, revoked or frozen after it comes back unseen.

use std::path::Path;

use serde_json::json;
use smol_str::SmolStr;
use tempfile::TempDir;

use super::{Chain, Record};
use crate::gate::{GateError, Settings, ensure_secret, prepare_folder};
use crate::permit::SigningKey;
use crate::store::{Freeze, Kind, Location, NewEntry, Restore, StoreError};

/// Conversations are marked this many at a time.
const BATCH: usize = 1024;

/// What an operator has to review in a restored store.
#[derive(Clone, Debug)]
pub struct Restored {
    /// The sequence number of the last entry that the backup held.
    pub last: i64,
    /// That entry's time, in milliseconds since 1970.
    pub time: i64,
    /// The id of the new signing key.
    pub key: String,
    /// The freezes of that time.
    pub freezes: Vec<Freeze>,
    /// The tenant and name of each approver of that time.
    pub approvers: Vec<(SmolStr, SmolStr)>,
}

fn invalid(path: &Path, cause: impl std::fmt::Display) -> GateError {
    GateError::Invalid(format!("{}: {cause}", path.display()))
}

/// A folder that only its owner can enter, on the same disk as `path`.
fn scratch_beside(path: &Path) -> Result<TempDir, GateError> {
    let folder = std::path::absolute(path).map_err(|error| invalid(path, error))?.with_file_name("");
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.tempdir_in(folder).map_err(|error| invalid(path, error))
}

impl Record {
    /// Writes the whole store to a new SQLite file and returns its last sequence number. Servers can keep running.
    pub fn back_up(&mut self, path: &Path) -> Result<i64, GateError> {
        if path.exists() {
            return Err(invalid(path, "it exists already, and a backup replaces no file"));
        }
        let scratch = scratch_beside(path)?;
        let settings = Settings::in_folder(scratch.path());
        prepare_folder(&settings)?;
        let mut copy = settings.location.connect()?;
        self.db.copy_to(copy.as_mut())?;
        // Sign the last entry, so that a truncated backup is detected. Without the key file, rely on the last
        // checkpoint.
        let head = copy.head()?;
        if let Ok(checkpoint) = self.sign(&head) {
            copy.add_checkpoint(head.seq, &checkpoint)?;
        }
        // This moves the write-ahead log into the file, which is then whole by itself.
        copy.script("PRAGMA journal_mode = DELETE")?;
        drop(copy);
        std::fs::rename(scratch.path().join("gate.db"), path).map_err(|error| invalid(path, error))?;
        Ok(head.seq)
    }

    /// Makes a new store from the backup at `path`, as [`Record::restore_in_place`] leaves it.
    pub fn restore(path: &Path, settings: &Settings) -> Result<Restored, GateError> {
        let occupied = |error: StoreError| GateError::Invalid(format!("cannot restore to this store: {error}"));
        prepare_folder(settings)?;
        let mut target = settings.location.connect()?;
        target.migrate()?;
        target.require_empty().map_err(occupied)?;

        // The work is done on a copy, so that the backup stays as it is and no server sees the store half restored.
        let scratch = scratch_beside(&settings.folder.clone().unwrap_or_else(std::env::temp_dir).join("restore"))?;
        let file = scratch.path().join("gate.db");
        let (mut from, to) =
            (std::fs::File::open(path).map_err(|error| invalid(path, error))?, std::fs::File::create(&file));
        to.and_then(|mut to| std::io::copy(&mut from, &mut to)).map_err(|error| invalid(path, error))?;
        let copy = Record::open(&Settings { location: Location::File(file), ..settings.clone() });
        let copy = copy.map_err(|error| invalid(path, format!("this is not a whole backup: {error}")))?;
        let mut copy = Record { key_file: settings.key_file(), ..copy };
        let restored = copy.restore_in_place()?;
        copy.db.copy_to(target.as_mut())?;
        Ok(restored)
    }

    /// Makes a rolled-back store safe to use. What happened since is unknown, so every permit, approval and token ends,
    /// each conversation is marked as having a gap, and all tools are frozen until an operator unfreezes them.
    pub fn restore_in_place(&mut self) -> Result<Restored, GateError> {
        let chain = Chain::new(self.keys()?);
        self.verify(chain)?.map_err(|fault| GateError::Invalid(format!("the record does not verify: {fault}")))?;
        let (key, secret) = (SigningKey::generate()?, ensure_secret(&self.key_file)?);
        self.transact(|tx| {
            let (last, now) = (tx.head().seq, tx.now);
            let time = tx.db().entry(last)?.map_or(now, |entry| entry.time);
            let freezes = tx.db().freezes()?;
            let approvers = tx.db().approvers()?.into_iter().map(|row| (row.tenant, row.name)).collect();

            let seq = tx.append_operation(None, &json!({"order": "restore", "after": last, "key": key.jwk()}));
            tx.db().note_restore(Restore { seq, time: now })?;
            tx.db().set_frozen(&Freeze::every_tool(), true)?;
            // Retire every key: one may have leaked, and been retired, after the backup was made.
            tx.db().retire_keys(now)?;
            tx.db().encrypt_keys(&secret)?;
            tx.db().add_key(&key, &secret)?;
            tx.invalidate();

            let mut conversations = Vec::new();
            tx.db().each_conversation(|id, opening| conversations.push((id, opening.principal.tenant)))?;
            for batch in conversations.chunks(BATCH) {
                for (id, tenant) in batch.iter().cloned() {
                    let body = json!({"order": "gap", "restore": seq}).to_string();
                    tx.append(NewEntry {
                        kind: Kind::Operation,
                        tenant,
                        conversation: Some(id),
                        body,
                        content: "{}".into(),
                    });
                }
                tx.log()?;
            }
            Ok(Restored { last, time, key: key.kid().into(), freezes, approvers })
        })
    }
}
