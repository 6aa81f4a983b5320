//! Who is calling, and the files that hold the first two tokens.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Gate, GateError, Settings, millis};
use crate::permit::{random_id, sha256_hex};
use crate::store::{Location, StoreError, Tx};

/// A token file with less than this was cut short or emptied.
const SHORTEST_TOKEN: usize = 16;

/// The credential that comes with a request.
#[derive(Clone, Debug)]
pub enum Caller {
    /// The process that holds the store, which could do anything to it anyway.
    Local,
    /// The hash of a bearer token.
    Bearer(String),
    /// The hash of the token that an approver got by signing in.
    Session(String),
    /// Someone whom a door has authenticated by other means.
    Known(Identity),
}

impl Caller {
    /// Whoever holds `token`.
    pub fn bearer(token: &str) -> Caller {
        let hash = sha256_hex(token.as_bytes());
        if token.starts_with(super::approvers::SESSION_PREFIX) { Caller::Session(hash) } else { Caller::Bearer(hash) }
    }
}

/// What a credential may do. A `tenant` of `None` covers all of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Identity {
    /// The process that holds the store.
    Local,
    /// The program around the agent: it opens conversations, reports events and asks.
    Host {
        /// The one tenant that it serves.
        tenant: Option<SmolStr>,
    },
    /// An agent: it can only ask, in one conversation, as that conversation's principal.
    Conversation {
        /// The conversation.
        id: SmolStr,
        /// Its tenant.
        tenant: SmolStr,
    },
    /// A person who approves or rejects.
    Approver {
        /// Their principal id; `None` for the shared token.
        name: Option<SmolStr>,
        /// The one tenant that they see.
        tenant: Option<SmolStr>,
        /// The roles that rules can require.
        roles: Vec<SmolStr>,
    },
}

impl Identity {
    /// The one tenant that it is limited to.
    pub fn tenant(&self) -> Option<&SmolStr> {
        match self {
            Identity::Local => None,
            Identity::Host { tenant } | Identity::Approver { tenant, .. } => tenant.as_ref(),
            Identity::Conversation { tenant, .. } => Some(tenant),
        }
    }

    /// Whether it may know that `tenant`'s things exist.
    pub fn sees(&self, tenant: &str) -> bool {
        self.tenant().is_none_or(|own| own == tenant)
    }

    pub(super) fn require_host(&self) -> Result<(), GateError> {
        match self {
            Identity::Local | Identity::Host { .. } => Ok(()),
            _ => Err(GateError::forbidden("this needs the host's token")),
        }
    }
}

impl Gate {
    /// Who `caller` is.
    pub async fn identify(&self, caller: Caller) -> Result<Identity, GateError> {
        self.transact(caller, |_, _, identity| Ok(identity.clone())).await
    }

    /// Makes a bearer token for `identity`. Only its hash is kept.
    pub async fn issue_token(&self, identity: Identity, lifetime: Option<Duration>) -> Result<String, GateError> {
        self.transact(Caller::Local, move |tx, _, _| {
            let expires = lifetime.map(|lifetime| tx.now.saturating_add(millis(lifetime)));
            issue(tx, &identity, expires)
        })
        .await
    }

    /// Makes the token files that are missing. A token that the store already knows stays as it is there.
    pub(super) async fn register_token_files(&self) -> Result<(), GateError> {
        let (folder, program) = (self.settings().folder.clone(), self.program());
        let in_memory = matches!(self.settings().location, Location::Memory);
        // Inside the transaction, so that processes which start together do not race for the files.
        self.transact(Caller::Local, move |tx, state, _| {
            // No audit can open such a store, and each test of a policy would copy all the others into its own.
            if in_memory {
                state.recorded_policy.clone_from(&program.hash);
            }
            let Some(folder) = folder else { return Ok(()) };
            let approver = Identity::Approver { name: None, tenant: None, roles: Vec::new() };
            for (name, identity) in [("host.token", Identity::Host { tenant: None }), ("approver.token", approver)] {
                let path = folder.join(name);
                if !path.exists() {
                    write_private(&path, &new_token()?).map_err(|error| at(&path, error))?;
                }
                let token = fs::read_to_string(&path).map_err(|error| at(&path, error))?;
                let token = token.trim_start_matches('\u{feff}').trim();
                if token.len() < SHORTEST_TOKEN {
                    return Err(at(&path, "this is too short for a token; delete the file to get a new one").into());
                }
                let hash = sha256_hex(token.as_bytes());
                match tx.db().token::<Identity>(&hash)? {
                    None => tx.db().add_token(&hash, &identity, None)?,
                    Some((_, Some(0))) => {
                        tracing::warn!("{} holds a revoked token; delete the file to get a new one", path.display())
                    }
                    Some(_) => {}
                }
            }
            // An incident is traced under the policy of the time, even if no call was decided.
            Ok(state.record_policy(tx, &program)?)
        })
        .await
    }
}

pub(super) fn issue(tx: &mut Tx, identity: &Identity, expires: Option<i64>) -> Result<String, GateError> {
    let token = new_token()?;
    tx.db().add_token(&sha256_hex(token.as_bytes()), identity, expires)?;
    Ok(token)
}

fn new_token() -> Result<String, GateError> {
    Ok(format!("gw_{}{}", random_id()?, random_id()?))
}

/// Makes the folder and the database file, for their owner alone. SQLite gives its journals the file's mode.
pub(super) fn prepare_folder(settings: &Settings) -> Result<(), StoreError> {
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

fn at(path: &Path, cause: impl std::fmt::Display) -> StoreError {
    StoreError::new(format!("{}: {cause}", path.display()))
}
