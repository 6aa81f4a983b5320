//! One tenant's saved hashes, in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::{HashMap, HashSet};
use parking_lot::RwLock;
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::{KeySet, KeySetMeta, SetKind};
use crate::model::Trust;

/// Each shard has its own lock, held for at most [`KEYS_A_LOCK`] keys, so a large write holds up no reader.
const SHARDS: usize = 16;
pub(super) const KEYS_A_LOCK: usize = 1024;

/// A [`KeySet`] without its keys.
#[derive(Debug)]
pub struct Set {
    /// The sequence number of the call, the result or the operator's order.
    pub entry: i64,
    /// What is known.
    pub about: KeySetMeta,
}

/// The sets that say the same of one key.
#[derive(Clone, Debug)]
pub struct Hit {
    /// The latest.
    pub set: Arc<Set>,
    /// The entry of the earliest.
    pub first: i64,
}

type Shard = HashMap<i64, SmallVec<[Hit; 1]>>;

/// What is known about each hash.
#[derive(Debug, Default)]
pub struct SavedIndex {
    shards: [RwLock<Shard>; SHARDS],
    writers: RwLock<HashSet<Option<SmolStr>>>,
    revoked: RwLock<HashSet<i64>>,
    keys: AtomicUsize,
}

impl SavedIndex {
    /// Adds a set that was stored with the entry `seq`. Adding it again changes nothing.
    pub fn add(&self, seq: i64, set: &KeySet) {
        match set.about.kind {
            SetKind::Revoked => return self.revoked.write().extend(&set.keys),
            SetKind::Parts | SetKind::Text(_) => drop(self.writers.write().insert(set.about.tool.clone())),
            SetKind::Held | SetKind::Addresses | SetKind::Cleared => {}
        }
        let new = Arc::new(Set { entry: set.about.entry.unwrap_or(seq), about: set.about.clone() });
        let slices = set.keys.chunk_by(|a, b| shard_of(*a) == shard_of(*b)).flat_map(|keys| keys.chunks(KEYS_A_LOCK));
        for keys in slices {
            let Some(shard) = keys.first().and_then(|key| self.shards.get(shard_of(*key))) else { continue };
            let mut shard = shard.write();
            for key in keys {
                let hits = shard.entry(*key).or_default();
                match hits.iter_mut().find(|hit| says_the_same(&hit.set, &new)) {
                    Some(hit) => {
                        hit.first = hit.first.min(new.entry);
                        if new.entry > hit.set.entry {
                            hit.set = new.clone();
                        }
                    }
                    None => {
                        hits.push(Hit { set: new.clone(), first: new.entry });
                        self.keys.fetch_add(1, Ordering::Relaxed);
                    }
                }
            }
        }
    }

    /// All that is known about `key`.
    pub fn get(&self, key: i64) -> SmallVec<[Hit; 1]> {
        self.shards.get(shard_of(key)).and_then(|shard| shard.read().get(&key).cloned()).unwrap_or_default()
    }

    /// The indexes in `keys` of the known keys. It takes each lock once for all of them, so their cache misses overlap.
    pub fn known(&self, keys: &[i64]) -> Vec<usize> {
        let has = |shard: &Shard, key: &i64| shard.contains_key(key);
        let places = keys.iter().enumerate();
        if keys.len() < SHARDS {
            let is_known = |key| self.shards.get(shard_of(key)).is_some_and(|shard| has(&shard.read(), &key));
            return places.filter(|(_, key)| is_known(**key)).map(|(place, _)| place).collect();
        }
        let shards = self.shards.each_ref().map(RwLock::read);
        let is_known = |key| shards.get(shard_of(key)).is_some_and(|shard| has(shard, &key));
        places.filter(|(_, key)| is_known(**key)).map(|(place, _)| place).collect()
    }

    /// Whether any tool that `wanted` accepts has written something.
    pub fn has_writer(&self, wanted: impl Fn(Option<&str>) -> bool) -> bool {
        self.writers.read().iter().any(|tool| wanted(tool.as_deref()))
    }

    /// Whether what the entry `seq` vouched for has been taken back.
    pub fn is_revoked(&self, seq: i64) -> bool {
        self.revoked.read().contains(&seq)
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        48 * self.keys.load(Ordering::Relaxed)
    }
}

/// Shards by the top bits, so that a set's sorted keys are grouped by shard.
fn shard_of(key: i64) -> usize {
    (key.cast_unsigned() >> (64 - SHARDS.ilog2())) as usize
}

/// Whether the later of two sets makes the earlier needless, so that a common word has one hit however often it is written.
fn says_the_same(a: &Set, b: &Set) -> bool {
    let (earlier, later) = if a.entry <= b.entry { (&a.about, &b.about) } else { (&b.about, &a.about) };
    let own = |about: &KeySetMeta| (about.kind, about.trust, about.taints);
    own(earlier) == own(later)
        && (&earlier.tool, &earlier.labels) == (&later.tool, &later.labels)
        && earlier.expires.unwrap_or(i64::MAX) <= later.expires.unwrap_or(i64::MAX)
        && (earlier.trust < Trust::User || earlier.author == later.author)
        // Never merge two `Text` sets from different entries: each counts its own pieces.
        && (a.entry == b.entry || !matches!(earlier.kind, SetKind::Text(_)))
}
