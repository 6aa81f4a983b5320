//! What a server keeps in memory. All of it can be read again from the store, and is when the store's epoch changes.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, LazyLock};

use arc_swap::ArcSwap;
use foldhash::HashSet;
use lru::LruCache;
use parking_lot::Mutex;
use smol_str::SmolStr;

use super::keys::{Keys, load_keys};
use super::leases::Conversations;
use super::{Caller, Gate, GateError, Identity};
use crate::engine::FROZEN;
use crate::eval::Refusal;
use crate::lang::Program;
use crate::model::Principal;
use crate::permit::{Jwks, SigningKey};
use crate::provenance::SavedIndex;
use crate::store::{CONTENT_CHANGE, Db, Freeze, KeyFile, Restore, SessionRow, StoreError, Target, Tx};

const MAX_TOKENS: NonZeroUsize = NonZeroUsize::MIN.saturating_add(16_383);
/// Past this, the saved values of the tenants that were quiet longest leave memory.
const MAX_SAVED_BYTES: usize = 256 << 20;

/// Whose a token is, and when it lapses.
type Token = (Arc<Identity>, Option<i64>);

/// What holds for one epoch of the store, on one connection.
pub(crate) struct Cache {
    epoch: i64,
    generation: u64,
    /// Set once a transaction has found the store in another epoch.
    stale: AtomicBool,
    /// The signing keys that are not retired, oldest first; the last one signs.
    keys: Keys,
    key_file: KeyFile,
    pub(super) restore: Restore,
    freezes: HashSet<Freeze>,
    /// By hash.
    tokens: Mutex<LruCache<String, Token>>,
    /// The hash of the last policy that is known to be in the record.
    recorded_policy: ArcSwap<String>,
    pub(super) conversations: Arc<Conversations>,
    saved: Arc<Mutex<LruCache<SmolStr, Arc<SavedValues>>>>,
}

/// One tenant's saved values.
#[derive(Default)]
pub(super) struct SavedValues {
    pub index: SavedIndex,
    /// The index has the sets of every entry up to this one.
    through: AtomicI64,
    first_read: tokio::sync::OnceCell<()>,
}

/// A caller, and who they were when `cache` was read.
#[derive(Clone)]
pub(super) struct Auth {
    pub caller: Caller,
    pub cache: Arc<Cache>,
    pub identity: Arc<Identity>,
}

impl Cache {
    /// Reads the keys and freezes. `epoch` was read before, so they are at least as new.
    pub(super) fn load(db: &mut dyn Db, key_file: KeyFile, epoch: i64, generation: u64) -> Result<Cache, StoreError> {
        db.schema_version()?;
        let keys = load_keys(db, &key_file)?;
        Ok(Cache {
            epoch,
            generation,
            // If the keys failed to load, start out stale, so that the next request tries the key file again.
            stale: keys.is_err().into(),
            keys,
            key_file,
            restore: db.last_restore()?,
            freezes: db.freezes()?.into_iter().collect(),
            tokens: Mutex::new(LruCache::sparse(MAX_TOKENS)),
            recorded_policy: ArcSwap::default(),
            conversations: Arc::default(),
            saved: Mutex::new(LruCache::unbounded()).into(),
        })
    }

    /// The cache that follows this one. It keeps the conversations and saved values if no content has changed.
    fn reload(&self, db: &mut dyn Db, epoch: i64, generation: u64) -> Result<Arc<Cache>, StoreError> {
        let mut next = Cache::load(db, self.key_file.clone(), epoch, generation)?;
        if self.has_content_of(epoch, generation) {
            (next.conversations, next.saved) = (self.conversations.clone(), self.saved.clone());
        }
        Ok(next.into())
    }

    /// Whether its conversations and saved values still hold in a store of this epoch and generation.
    pub(super) fn has_content_of(&self, epoch: i64, generation: u64) -> bool {
        (self.epoch / CONTENT_CHANGE, self.generation) == (epoch / CONTENT_CHANGE, generation)
    }

    pub(super) fn signing_key(&self) -> Result<Arc<SigningKey>, StoreError> {
        self.keys
            .as_ref()
            .map_err(Clone::clone)?
            .last()
            .cloned()
            .ok_or_else(|| StoreError::new("there is no signing key"))
    }

    pub(super) fn jwks(&self) -> Result<Jwks, StoreError> {
        Ok(Jwks { keys: self.keys.as_ref().map_err(Clone::clone)?.iter().rev().map(|key| key.jwk()).collect() })
    }

    /// The denial for a call, if its tool or principal is frozen.
    pub(crate) fn frozen(&self, principal: &Principal, tool: &str) -> Option<Refusal> {
        if self.freezes.is_empty() {
            return None;
        }
        let holds = |target, name: &str| {
            let tenants = [None, Some(principal.tenant.clone())];
            tenants.into_iter().any(|tenant| self.freezes.contains(&Freeze { target, name: name.into(), tenant }))
        };
        if holds(Target::Tool, tool) || holds(Target::Tool, &Freeze::every_tool().name) {
            return Some(Refusal::deny(FROZEN, "An operator has frozen this tool."));
        }
        holds(Target::Principal, &principal.id).then(|| Refusal::deny(FROZEN, "An operator has frozen this principal."))
    }

    pub(super) fn has_recorded(&self, program: &Program) -> bool {
        **self.recorded_policy.load() == program.hash
    }

    pub(super) fn note_recorded(&self, program: &Program) {
        self.recorded_policy.store(program.hash.clone().into());
    }

    /// Whether this cache is still valid in `tx`. If not, it is marked stale and the next request loads a new one.
    pub(super) fn holds_in(&self, tx: &Tx) -> bool {
        let holds = (self.epoch, self.generation) == (tx.head().epoch, tx.generation);
        if !holds {
            self.stale.store(true, Ordering::Relaxed);
        }
        holds
    }

    /// Who `caller` is, if that takes no read of the store.
    fn known(&self, caller: &Caller, now: i64) -> Option<Arc<Identity>> {
        static LOCAL: LazyLock<Arc<Identity>> = LazyLock::new(|| Identity::Local.into());
        match caller {
            Caller::Local => Some(LOCAL.clone()),
            Caller::Known(identity) => Some(identity.clone().into()),
            Caller::Session(_) => None,
            Caller::Bearer(hash) => {
                let (identity, expires) = self.tokens.lock().get(hash).cloned()?;
                expires.is_none_or(|expires| now < expires).then_some(identity)
            }
        }
    }

    /// Who `caller` is; `None` for a stranger. A session is looked up afresh for every request.
    fn identify(&self, db: &mut dyn Db, caller: &Caller, now: i64) -> Result<Option<Arc<Identity>>, StoreError> {
        match (self.known(caller, now), caller) {
            (None, Caller::Bearer(hash)) => {
                let Some(token) = db.token(hash)? else { return Ok(None) };
                self.tokens.lock().put(hash.clone(), token);
                Ok(self.known(caller, now))
            }
            (None, Caller::Session(hash)) => match db.session(hash, now)? {
                Some(SessionRow::Token(hash)) => self.identify(db, &Caller::Bearer(hash), now),
                Some(SessionRow::Approver { tenant, login }) => Ok(db.approver(&tenant, &login)?.map(|row| {
                    Identity::Approver { name: Some(row.name), tenant: Some(tenant), roles: row.roles }.into()
                })),
                None => Ok(None),
            },
            (known, _) => Ok(known),
        }
    }
}

impl Auth {
    /// The same caller as of `tx`, in which their token may have been revoked.
    pub fn revalidate(&self, tx: &mut Tx) -> Result<Auth, GateError> {
        let (epoch, generation, now) = (tx.head().epoch, tx.generation, tx.now);
        let holds = self.cache.holds_in(tx);
        let cache = if holds { self.cache.clone() } else { self.cache.reload(tx.db(), epoch, generation)? };
        let identity = cache.identify(tx.db(), &self.caller, now)?.ok_or(GateError::Unauthenticated)?;
        Ok(Auth { caller: self.caller.clone(), cache, identity })
    }
}

impl SavedValues {
    /// An empty set, for a kind of event that cannot contain earlier writes.
    pub fn none() -> Arc<SavedValues> {
        static NONE: LazyLock<Arc<SavedValues>> = LazyLock::new(Arc::default);
        NONE.clone()
    }
}

impl Gate {
    /// Who `caller` was when the store was last read. What is then written must [`Auth::revalidate`] it.
    pub(super) async fn authenticate(&self, caller: Caller) -> Result<Auth, GateError> {
        let cache = self.0.cache.load_full();
        match cache.known(&caller, self.now()).filter(|_| !cache.stale.load(Ordering::Relaxed)) {
            Some(identity) => Ok(Auth { caller, cache, identity }),
            None => self.authenticate_afresh(caller).await,
        }
    }

    /// Who `caller` is now.
    pub(super) async fn authenticate_afresh(&self, caller: Caller) -> Result<Auth, GateError> {
        let (last, generation, now) = (self.0.cache.load_full(), self.0.store.generation(), self.now());
        let known = last.clone();
        let read = self.read(move |db| {
            let epoch = db.head()?.epoch;
            let holds = (known.epoch, known.generation) == (epoch, generation) && !known.stale.load(Ordering::Relaxed);
            let cache = if holds { known } else { known.reload(db, epoch, generation)? };
            Ok((cache.identify(db, &caller, now)?, cache, caller))
        });
        let (identity, cache, caller) = read.await?;
        if !Arc::ptr_eq(&last, &cache) {
            self.0.cache.compare_and_swap(&last, cache.clone());
        }
        Ok(Auth { caller, cache, identity: identity.ok_or(GateError::Unauthenticated)? })
    }

    /// All that `tenant`'s agents had been permitted to write, through any server, when this was called.
    ///
    /// A result can bring back only what was permitted before its tool ran, so that is all that a report needs.
    pub(super) async fn saved_values(&self, cache: &Cache, tenant: SmolStr) -> Result<Arc<SavedValues>, GateError> {
        let saved = cache.saved.lock().get_or_insert_ref(&tenant, Arc::default).clone();
        let catch_up = || {
            let (saved, tenant) = (saved.clone(), tenant.clone());
            self.read(move |db| {
                let after = saved.through.load(Ordering::Acquire);
                let mut last = after;
                db.each_saved(&tenant, after, |seq, set| {
                    saved.index.add(seq, &set);
                    last = seq;
                })?;
                Ok(saved.through.fetch_max(last, Ordering::AcqRel) < last)
            })
        };
        // The first load can be slow, so concurrent callers share it.
        saved.first_read.get_or_try_init(|| async { catch_up().await.map(drop) }).await?;
        if catch_up().await? {
            let mut all = cache.saved.lock();
            let mut bytes: usize = all.iter().map(|(_, saved)| saved.index.bytes()).sum();
            while bytes > MAX_SAVED_BYTES && all.len() > 1 {
                bytes = bytes.saturating_sub(all.pop_lru().map_or(bytes, |(_, oldest)| oldest.index.bytes()));
            }
        }
        Ok(saved)
    }
}
