//! The key file: where it is, and making it and the first signing key.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Settings;
use super::folder::{at, make_private_folder};
use crate::permit::{SigningKey, random_id};
use crate::store::{Db, KeyFile, Location, Secret, StoreError};

const KEY_FILE: &str = "signing.key";

/// The signing keys, or why this process cannot use them.
pub(super) type Keys = Result<Vec<Arc<SigningKey>>, StoreError>;

impl Settings {
    /// Where the secret that encrypts the signing keys is looked for.
    pub(crate) fn key_file(&self) -> KeyFile {
        KeyFile(match (&self.key_file, &self.location) {
            (Some(path), _) => vec![path.clone()],
            (None, Location::Memory) => Vec::new(),
            (None, Location::File(database)) => vec![database.with_file_name(KEY_FILE)],
            // Also look in the user's state folder:
            // other processes here may use this database with another folder, or none.
            #[cfg(feature = "postgres")]
            (None, Location::Postgres(_)) => {
                self.folder.iter().cloned().chain([user_state_folder()]).map(|folder| folder.join(KEY_FILE)).collect()
            }
        })
    }
}

/// Gatewright's folder under `$XDG_STATE_HOME`.
pub fn user_state_folder() -> PathBuf {
    let named = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let default = || std::env::home_dir().unwrap_or_else(|| "/".into()).join(".local").join("state");
    named.unwrap_or_else(default).join("gatewright")
}

/// Makes a new store's first key, or encrypts those of a store that an earlier release wrote.
pub(super) fn prepare_keys(db: &mut dyn Db, settings: &Settings) -> Result<(), StoreError> {
    let keys = db.keys()?;
    if keys.is_empty() {
        return db.add_key(&SigningKey::generate()?, &ensure_secret(&settings.key_file())?);
    }
    // A command that only approves may run on a machine with no server, so it must not create the key file there.
    let serves = settings.folder.is_some() || !settings.location.is_remote();
    // Anyone who can write the database could have planted plaintext keys. With an explicit key file, only `key rotate`
    // adopts them.
    if serves && settings.key_file.is_none() && keys.iter().all(|key| !key.is_encrypted) {
        db.encrypt_keys(&ensure_secret(&settings.key_file())?)?;
    }
    Ok(())
}

/// The keys that verify permits, oldest first. Each is one that the holder of the key file made or accepted.
pub(super) fn load_keys(db: &mut dyn Db, file: &KeyFile) -> Result<Keys, StoreError> {
    let rows = db.live_keys()?;
    if rows.iter().any(|row| !row.is_encrypted) {
        let advice = "if an earlier release wrote it, run `gatewright key rotate` with this key file";
        return Ok(Err(StoreError::new(format!("the store holds a signing key in the clear: {advice}"))));
    }
    Ok(rows.iter().map(|row| file.unlock(row).map(Arc::new)).collect())
}

/// The secret in `file`, which is made if it is missing.
pub(crate) fn ensure_secret(file: &KeyFile) -> Result<Secret, StoreError> {
    if let Some(secret) = file.read()? {
        return Ok(secret);
    }
    let mut text = format!("{}{}\n", random_id()?, random_id()?);
    // Create the fallback paths first: other stores share them, so if another process wins the race we reuse its
    // secret.
    for (index, path) in file.0.iter().enumerate().rev() {
        match create(path, &text).and_then(|()| std::fs::read_to_string(path)) {
            Ok(written) => text = written,
            Err(error) if index == 0 => return Err(at(path, error)),
            Err(error) => tracing::warn!("{}", at(path, error)),
        }
    }
    file.read()?.ok_or_else(|| StoreError::new("the key file was removed as it was made"))
}

/// Writes a file that only its owner can read, unless it is there.
fn create(path: &Path, text: &str) -> std::io::Result<()> {
    let folder = std::path::absolute(path)?.with_file_name("");
    make_private_folder(&folder)?;
    let mut file = tempfile::NamedTempFile::new_in(&folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => return Err(failure.error),
        _ => {}
    }
    // The store is about to depend on the file, so its name must be on disk first.
    if cfg!(unix) { std::fs::File::open(folder)?.sync_all() } else { Ok(()) }
}
