//! The state folder: the database file, and the files that hold the first two tokens.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::UNIX_EPOCH;

use super::caller::new_token;
use super::{Identity, Settings, millis};
use crate::permit::sha256_hex;
use crate::store::{Location, StoreError, Tx};

/// A token file with less than this was cut short or emptied.
const MIN_TOKEN_BYTES: usize = 16;

/// Makes the token files that are missing. A token that the store already knows stays as it is there.
///
/// A file from before the time `restored` is replaced, since the store may have forgotten that its token was revoked.
/// This runs inside a transaction, so that processes which start together do not race for the files.
pub(super) fn register_token_files(tx: &mut Tx, folder: &Path, restored: i64) -> Result<(), StoreError> {
    let approver = Identity::Approver { name: None, tenant: None, roles: Vec::new() };
    for (name, identity) in [("host.token", Identity::Host { tenant: None }), ("approver.token", approver)] {
        let path = folder.join(name);
        if path.exists() {
            let hash = token_hash(&path)?;
            let written = path.metadata().and_then(|file| file.modified()).map_err(|error| at(&path, error))?;
            let is_from_before = written.duration_since(UNIX_EPOCH).map_or(0, millis) < restored;
            match tx.db().token::<Identity>(&hash)? {
                None | Some((_, Some(0))) if is_from_before => {
                    tracing::warn!("{} has a new token, since the store was restored", path.display())
                }
                Some((_, Some(0))) => {
                    tracing::warn!("{} holds a revoked token; delete the file to get a new one", path.display());
                    continue;
                }
                _ => {
                    tx.db().add_token(&hash, &identity, None)?;
                    continue;
                }
            }
        }
        write_private(&path, &new_token()?).map_err(|error| at(&path, error))?;
        tx.db().add_token(&token_hash(&path)?, &identity, None)?;
    }
    Ok(())
}

fn token_hash(path: &Path) -> Result<String, StoreError> {
    let token = fs::read_to_string(path).map_err(|error| at(path, error))?;
    let token = token.trim_start_matches('\u{feff}').trim();
    if token.len() < MIN_TOKEN_BYTES {
        return Err(at(path, "this is too short for a token; delete the file to get a new one"));
    }
    Ok(sha256_hex(token.as_bytes()))
}

/// Makes the folder and the database file, for their owner alone. SQLite gives its journals the file's mode.
pub(crate) fn prepare_folder(settings: &Settings) -> Result<(), StoreError> {
    let beside = if let Location::File(path) = &settings.location { path.parent() } else { None };
    if let Some(folder) = settings.folder.as_deref().or(beside) {
        make_private_folder(folder).map_err(|error| at(folder, error))?;
    }
    // Closing any handle to a database drops this process's locks on it, so an existing one is left alone.
    if let Location::File(path) = &settings.location
        && !path.exists()
    {
        private().append(true).open(path).map_err(|error| at(path, error))?;
    }
    Ok(())
}

/// Makes a folder that only its owner can enter, unless it is there.
pub fn make_private_folder(folder: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Writes a file that only its owner can read, whole or not at all.
pub fn write_private(path: &Path, text: &str) -> io::Result<()> {
    let partial = path.with_added_extension(format!("{}.partial", std::process::id()));
    let mut file = private().write(true).truncate(true).open(&partial)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    fs::rename(partial, path)
}

fn private() -> fs::OpenOptions {
    let mut options = fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true);
    options
}

pub(super) fn at(path: &Path, cause: impl std::fmt::Display) -> StoreError {
    StoreError::new(format!("{}: {cause}", path.display()))
}
