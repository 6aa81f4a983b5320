//! What an operator does with a store: check it, export it, replay it, prune it, and act on an incident.
//!
//! None of it needs a policy or a running server. Reading holds no lock, and an order is an entry in the chain that
//! every server obeys from its next request.

mod backup;
mod carriers;
mod chain;
mod credentials;
mod erase;
mod export;
mod influence;
mod ledger;
mod orders;
mod passkeys;
mod past;
mod prune;
mod replay;
mod requests;
mod saved;

pub use backup::Restored;
pub use chain::{Chain, Fault, Verified};
pub(crate) use credentials::{WITHHELD, each_credential, names_credential, without_credentials};
pub use erase::{Erased, Subject};
pub use export::{Exported, Header, Line};
pub use influence::{Action, Influence, Influenced, Memory, Revoked, Source};
pub use orders::{Token, Tokens};
pub(crate) use past::ReplayCache;
pub use replay::{Change, Outcome, Replayed};
pub use requests::PastRequest;
pub use saved::Lowering;

use crate::gate::{GateError, Settings};
use crate::permit::{Jwks, SigningKey};
use crate::store::{Checkpoint, Checkpointer, Clock, Db, EntryRow, Head, KeyFile, Location, StoreError, Tx};

/// A store that exists already. Its methods block, so call them outside any async runtime.
pub struct Record {
    db: Box<dyn Db>,
    clock: Clock,
    key_file: KeyFile,
}

impl Record {
    /// Connects. A mistyped location is an error, never a new and empty store.
    pub fn open(settings: &Settings) -> Result<Record, GateError> {
        let location = &settings.location;
        if let Location::File(path) = location
            && !path.is_file()
        {
            return Err(GateError::Invalid(format!("there is no store at {}", path.display())));
        }
        let mut db = location.connect()?;
        db.upgrade()?;
        Ok(Record { db, clock: settings.clock.clone(), key_file: settings.key_file() })
    }

    /// Every public key that the store has ever signed with, the newest first.
    pub fn keys(&mut self) -> Result<Jwks, GateError> {
        Ok(Jwks { keys: self.db.keys()?.into_iter().rev().map(|key| key.public).collect() })
    }

    /// A checkpoint for the end of the chain, to be kept where the store's writers cannot reach.
    pub fn checkpoint(&mut self) -> Result<String, GateError> {
        let head = self.db.head()?;
        self.sign(&head)
    }

    fn sign(&mut self, head: &Head) -> Result<String, GateError> {
        Ok(Checkpoint::sign(&self.signing_key()?, head, (self.clock)()))
    }

    fn signing_key(&mut self) -> Result<SigningKey, GateError> {
        let row = self.db.keys()?.pop().ok_or_else(|| StoreError::new("there is no signing key"))?;
        self.key_file.unlock(&row).map_err(|error| GateError::Invalid(error.to_string()))
    }

    /// Runs `job` in one transaction, which any error undoes.
    fn transact<T>(&mut self, job: impl FnOnce(&mut Tx) -> Result<T, GateError>) -> Result<T, GateError> {
        let run = || {
            let mut tx = Tx::begin(self.db.as_mut(), &*self.clock)?;
            let value = job(&mut tx)?;
            Checkpointer::new(self.key_file.clone()).sign_if_due(&mut tx, true)?;
            tx.commit()?;
            Ok(value)
        };
        run().inspect_err(|_| drop(self.db.script("ROLLBACK")))
    }
}

/// Visits the entries after `after`, up to `through`, in order and in bounded memory.
fn each_entry<E: From<StoreError>>(
    db: &mut dyn Db,
    mut after: i64,
    through: i64,
    mut visit: impl FnMut(&mut dyn Db, &EntryRow) -> Result<(), E>,
) -> Result<(), E> {
    loop {
        let page = db.page(after, through)?;
        let Some(last) = page.last() else { return Ok(()) };
        after = last.seq;
        page.iter().try_for_each(|entry| visit(db, entry))?;
    }
}
