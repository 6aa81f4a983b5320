//! Policies and conversations as they stood at an earlier entry, rebuilt from the log alone.

use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use serde::Deserialize;
use smol_str::SmolStr;

use crate::engine::History;
use crate::engine::Lineage;
use crate::gate::{Gate, GateError};
use crate::lang::{self, Program, SourceFile};
use crate::model::from_json;
use crate::store::{Db, Kind, StoreError};

const MAX_PROGRAMS: NonZeroUsize = NonZeroUsize::MIN.saturating_add(15);
const MAX_CONVERSATIONS: usize = 4096;
const MAX_BYTES: usize = 256 << 20;

/// Recently used policies and conversations, cached for a reader that moves forward through the log.
pub(crate) struct ReplayCache {
    programs: LruCache<String, Arc<Program>>,
    conversations: LruCache<SmolStr, HistoryAt>,
    bytes: usize,
}

/// One conversation, up to some entry.
pub(crate) struct HistoryAt {
    pub history: History,
    /// Whether any of it has been pruned.
    pub gaps: bool,
    bytes: usize,
}

#[derive(Deserialize)]
struct Policy {
    files: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    name: String,
    text: String,
}

impl ReplayCache {
    pub fn new() -> ReplayCache {
        ReplayCache { programs: LruCache::new(MAX_PROGRAMS), conversations: LruCache::unbounded(), bytes: 0 }
    }

    /// The policy with this hash.
    pub fn program(&mut self, db: &mut dyn Db, hash: &str) -> Result<Arc<Program>, StoreError> {
        let load = || {
            let unusable = |why: &str| StoreError::new(format!("the record's copy of policy {hash} {why}"));
            let entry = db.policy_entry(hash)?.map(|seq| db.entry(seq)).transpose()?.flatten();
            let content = entry.and_then(|entry| entry.content).ok_or_else(|| unusable("is missing"))?;
            match compile_recorded(&content) {
                Ok(program) if program.hash == hash => Ok(Arc::new(program)),
                Ok(_) => Err(unusable("was edited")),
                Err(errors) => Err(unusable(&format!("does not load: {errors}"))),
            }
        };
        self.programs.try_get_or_insert_ref(hash, load).cloned()
    }

    /// The conversation `id` just before the entry `before`. `before` must never decrease from one call to the next.
    pub fn conversation(
        &mut self,
        db: &mut dyn Db,
        program: &Arc<Program>,
        id: &SmolStr,
        before: i64,
    ) -> Result<&mut HistoryAt, StoreError> {
        let kept = self.conversations.pop(id).inspect(|then| self.bytes -= then.bytes);
        let mut then = match kept.filter(|then| then.history.program().hash == program.hash) {
            Some(then) => then,
            None => HistoryAt { history: History::new(program.clone(), opening(db, id)?), gaps: false, bytes: 0 },
        };
        for entry in db.entries_between(&then.history.opening().lineage, then.history.seen, before)? {
            then.gaps |= entry.content.is_none();
            entry.apply_to(&mut then.history)?;
        }
        while self.conversations.len() >= MAX_CONVERSATIONS || self.bytes > MAX_BYTES {
            self.bytes -= self.conversations.pop_lru().map_or(self.bytes, |(_, oldest)| oldest.bytes);
        }
        then.bytes = then.history.bytes();
        self.bytes += then.bytes;
        Ok(self.conversations.get_or_insert_mut(id.clone(), || then))
    }
}

/// What was fixed when the conversation `id` opened.
pub(super) fn opening(db: &mut dyn Db, id: &str) -> Result<Lineage, StoreError> {
    let content = db.first_entry(id)?.filter(|entry| entry.kind == Kind::Opening).and_then(|entry| entry.content);
    let content =
        content.ok_or_else(|| StoreError::new(format!("the record lacks the opening of conversation {id}")))?;
    Ok(from_json(content.as_bytes())?)
}

impl Gate {
    /// Loads the policy most recently added to the record, for a command that opened the store without one.
    pub(crate) async fn use_recorded_policy(&self) -> Result<(), GateError> {
        let newest =
            self.read(|db| db.newest_policy(i64::MAX)?.map(|hash| ReplayCache::new().program(db, &hash)).transpose());
        newest.await?.into_iter().for_each(|program| self.set_program(program));
        Ok(())
    }
}

/// The policy that is the `content` of a policy's entry.
pub(super) fn compile_recorded(content: &str) -> Result<Program, StoreError> {
    let files = from_json::<Policy>(content.as_bytes())?.files;
    let files = files.into_iter().map(|file| SourceFile { path: file.name.into(), text: file.text });
    lang::compile(files.collect()).map_err(StoreError::new)
}
