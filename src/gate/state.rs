//! What the store's writer keeps in memory. All of it can be rebuilt from the database.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lru::LruCache;
use serde_json::json;
use smol_str::SmolStr;

use super::restraints::Freezes;
use super::sieve::Sieve;
use super::{Caller, Checkpoint, GateError, History, Identity};
use crate::lang::Program;
use crate::permit::{Jwks, SigningKey};
use crate::store::{Cache, Kind, NewEntry, StoreError, Tx};

/// A conversation leaves memory after this long unused, or when the more recent ones fill `MAX_BYTES`.
const IDLE: Duration = Duration::from_secs(60);
const MAX_BYTES: usize = 256 << 20;
const MAX_CONVERSATIONS: usize = 4096;
const MAX_TOKENS: NonZeroUsize = NonZeroUsize::MIN.saturating_add(4095);
/// A busy process signs a checkpoint this often. Its first few commits each carry one, so that a short-lived process
/// such as a hook needs no further commit when it ends.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(10);
const FIRST_CHECKPOINTS: u64 = 8;

pub(super) struct State {
    epoch: Option<i64>,
    /// Those not retired, oldest first; the last one signs.
    keys: Vec<Arc<SigningKey>>,
    pub freezes: Freezes,
    /// Whether a health check has written since the last failure.
    pub probed: bool,
    checkpoints: u64,
    /// When the oldest of this writer's entries that no checkpoint covers was made.
    unsealed: Option<Instant>,
    tokens: LruCache<String, (Arc<Identity>, Option<i64>)>,
    /// The hash of the policy that this writer last put in the record.
    pub recorded_policy: String,
    pub histories: Histories,
    pub sieve: Sieve,
}

impl Default for State {
    fn default() -> State {
        State {
            epoch: None,
            keys: Vec::new(),
            freezes: Freezes::default(),
            probed: false,
            checkpoints: 0,
            unsealed: None,
            tokens: LruCache::new(MAX_TOKENS),
            recorded_policy: String::new(),
            histories: Histories { resident: LruCache::unbounded(), bytes: 0 },
            sieve: Sieve::default(),
        }
    }
}

impl Cache for State {
    fn shed(&mut self) {
        self.histories.shed();
    }

    fn seal(&mut self, tx: &mut Tx, resting: bool) -> Result<(), StoreError> {
        if !tx.has_appended() && self.unsealed.is_none() {
            return Ok(());
        }
        let waited = self.unsealed.get_or_insert_with(Instant::now).elapsed();
        if resting || self.checkpoints < FIRST_CHECKPOINTS || waited >= CHECKPOINT_EVERY {
            self.refresh(tx)?;
            let (seq, token) = (tx.head().seq, Checkpoint::sign(&*self.signing_key()?, tx.head(), tx.now));
            tx.db().add_checkpoint(seq, &token)?;
            (self.checkpoints, self.unsealed) = (self.checkpoints + 1, None);
        }
        Ok(())
    }

    fn is_unsealed(&self) -> bool {
        self.unsealed.is_some()
    }
}

impl State {
    /// Reads keys, tokens and freezes again if any server has changed them.
    pub fn refresh(&mut self, tx: &mut Tx) -> Result<(), StoreError> {
        if self.epoch == Some(tx.head().epoch) {
            return Ok(());
        }
        tx.db().schema_version()?;
        self.freezes = Freezes(tx.db().freezes()?.into_iter().collect());
        let live = tx.db().keys()?.into_iter().filter(|key| !key.retired);
        self.keys = live.map(|key| Arc::new(SigningKey::from_seed(key.seed))).collect();
        if self.keys.is_empty() {
            let key = SigningKey::generate().map_err(StoreError::new)?;
            tx.db().add_key(&key.seed())?;
            self.keys.push(key.into());
        }
        self.tokens.clear();
        self.epoch = Some(tx.head().epoch);
        Ok(())
    }

    pub fn signing_key(&self) -> Result<Arc<SigningKey>, StoreError> {
        self.keys.last().cloned().ok_or_else(|| StoreError::new("there is no signing key"))
    }

    pub fn jwks(&self) -> Jwks {
        Jwks { keys: self.keys.iter().rev().map(|key| key.jwk()).collect() }
    }

    pub fn identify(&mut self, tx: &mut Tx, caller: &Caller) -> Result<Arc<Identity>, GateError> {
        let hash = match caller {
            Caller::Local => return Ok(Arc::new(Identity::Local)),
            Caller::Known(identity) => return Ok(Arc::new(identity.clone())),
            Caller::Session(hash) => return super::approvers::resume(tx, hash).and_then(|own| self.identify(tx, &own)),
            Caller::Bearer(hash) => hash,
        };
        let now = tx.now;
        let (identity, expires) =
            self.tokens.try_get_or_insert_ref(hash, || tx.db().token(hash)?.ok_or(GateError::Unauthenticated))?;
        if expires.is_some_and(|expires| now >= expires) {
            Err(GateError::Unauthenticated)
        } else {
            Ok(identity.clone())
        }
    }

    /// Puts a policy's text in the record before the first decision that it makes, so that each can be reproduced.
    pub fn record_policy(&mut self, tx: &mut Tx, program: &Program) -> Result<(), StoreError> {
        if self.recorded_policy == program.hash {
            return Ok(());
        }
        if tx.db().policy_entry(&program.hash)?.is_none() {
            let name = |file: &crate::lang::SourceFile| file.path.file_name().unwrap_or_default().display().to_string();
            let files =
                program.files.iter().map(|file| json!({"name": name(file), "text": file.text})).collect::<Vec<_>>();
            let (body, content) = (json!({"policy": program.hash}).to_string(), json!({"files": files}).to_string());
            let seq = tx.append(NewEntry {
                kind: Kind::Policy,
                tenant: SmolStr::default(),
                conversation: None,
                body,
                content,
            });
            tx.db().add_policy(&program.hash, seq)?;
        }
        self.recorded_policy.clone_from(&program.hash);
        Ok(())
    }
}

/// The conversations in use.
pub(super) struct Histories {
    resident: LruCache<SmolStr, Resident>,
    bytes: usize,
}

struct Resident {
    history: History,
    used: Instant,
    bytes: usize,
}

impl Histories {
    /// The conversation `id`, with everything that any server has recorded in it, if `identity` may see it.
    pub fn get(
        &mut self,
        tx: &mut Tx,
        program: &Arc<Program>,
        identity: &Identity,
        id: &SmolStr,
    ) -> Result<&mut History, GateError> {
        // What a result is worth depends on the policy, so a new policy reads the log afresh.
        if self.resident.peek(id).is_some_and(|resident| resident.history.program().hash != program.hash) {
            self.bytes -= self.resident.pop(id).map_or(0, |resident| resident.bytes);
        }
        let resident = self.resident.try_get_or_insert_mut_ref(id, || {
            let row = tx.db().conversation(id)?.ok_or(GateError::NotFound("conversation"))?;
            Ok::<_, GateError>(Resident { history: History::new(program.clone(), row), used: Instant::now(), bytes: 0 })
        })?;
        if !identity.sees(&resident.history.principal().tenant) {
            return Err(GateError::NotFound("conversation"));
        }
        resident.history.catch_up(tx.log()?)?;
        self.bytes = self.bytes - resident.bytes + resident.history.bytes();
        (resident.used, resident.bytes) = (Instant::now(), resident.history.bytes());
        Ok(&mut resident.history)
    }

    fn shed(&mut self) {
        while let Some((_, oldest)) = self.resident.peek_lru() {
            let crowded =
                self.resident.len() > MAX_CONVERSATIONS || (self.bytes > MAX_BYTES && self.resident.len() > 1);
            if !crowded && oldest.used.elapsed() < IDLE {
                break;
            }
            self.bytes -= oldest.bytes;
            self.resident.pop_lru();
        }
    }
}
