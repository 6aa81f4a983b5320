//! Signed statements of where the chain stood.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{Head, KeyFile, StoreError, Tx};
use crate::permit::{Jwks, PermitError, SigningKey};

/// No tool has this name, so no executor takes a checkpoint for a permit.
const AUDIENCE: &str = "gatewright:checkpoint";
/// A busy process signs a checkpoint this often. Its first few commits each carry one, so that a short-lived process
/// such as a hook needs no further commit when it ends.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(10);
const FIRST_CHECKPOINTS: u64 = 8;

/// The claims of a checkpoint, which is a compact JWS. A stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    aud: String,
    /// The sequence number of the chain's last entry.
    pub seq: i64,
    /// That entry's hash, which covers all before it.
    pub hash: String,
    /// When it was signed, in Unix seconds.
    pub iat: i64,
}

impl Checkpoint {
    /// Signs `head` at the time `now`, in milliseconds.
    pub fn sign(key: &SigningKey, head: &Head, now: i64) -> String {
        key.sign(&Checkpoint { aud: AUDIENCE.into(), seq: head.seq, hash: head.hash.clone(), iat: now / 1000 })
    }

    /// The claims of `token`, if it is a checkpoint and one of `keys` signed it.
    pub fn open(keys: &Jwks, token: &str) -> Result<Checkpoint, PermitError> {
        Some(keys.open::<Checkpoint>(token)?).filter(|claims| claims.aud == AUDIENCE).ok_or(PermitError::Malformed)
    }
}

/// Decides which of one writer's transactions carry a checkpoint.
pub struct Checkpointer {
    key_file: KeyFile,
    checkpoints: u64,
    /// When the oldest of this writer's entries that no checkpoint covers was made.
    unsigned_since: Option<Instant>,
}

impl Checkpointer {
    /// Signs with the store's key, if `key_file` unlocks it.
    pub fn new(key_file: KeyFile) -> Checkpointer {
        Checkpointer { key_file, checkpoints: 0, unsigned_since: None }
    }

    /// Runs last in a transaction. With `now`, it signs for whatever has no checkpoint, however recent.
    pub fn sign_if_due(&mut self, tx: &mut Tx, now: bool) -> Result<(), StoreError> {
        if !tx.has_appended() && self.unsigned_since.is_none() {
            return Ok(());
        }
        let waited = self.unsigned_since.get_or_insert_with(Instant::now).elapsed();
        if now || self.checkpoints < FIRST_CHECKPOINTS || waited >= CHECKPOINT_EVERY {
            // Skip signing if the key file is missing, so that an operator's command still works. A server's next
            // checkpoint covers its entry.
            if let Some(Ok(key)) = tx.db().keys()?.last().map(|row| self.key_file.unlock(row)) {
                let (seq, token) = (tx.head().seq, Checkpoint::sign(&key, tx.head(), tx.now));
                tx.db().add_checkpoint(seq, &token)?;
            }
            (self.checkpoints, self.unsigned_since) = (self.checkpoints + 1, None);
        }
        Ok(())
    }

    pub(super) fn has_unsigned_entries(&self) -> bool {
        self.unsigned_since.is_some()
    }

    /// After a failed transaction, sign on the next few commits. If it only carried a checkpoint, do not retry it.
    pub(super) fn forget(&mut self, was_to_sign: bool) {
        (self.checkpoints, self.unsigned_since) = (0, self.unsigned_since.filter(|_| !was_to_sign));
    }
}
