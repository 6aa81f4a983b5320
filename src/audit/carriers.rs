//! Finds the events that read back a write which a traced source influenced.
//!
//! The record cannot say: a write that was trusted at the time left no hashes for a later result to match. So each
//! event is searched again, for what the writes would have left had the source been refuted then.

use foldhash::HashMap;
use smol_str::SmolStr;

use crate::engine::{History, is_identifier};
use crate::model::{Event, EventId};
use crate::provenance::{Field, KeySet, KeySetMeta, Recall, SavedIndex, SetKind};
use crate::store::{Db, StoreError};

/// By tenant, the parts of writes that carry a source further.
#[derive(Default)]
pub(super) struct Carriers(HashMap<SmolStr, SavedIndex>);

impl Carriers {
    /// Notes that `event` is a source, and so no proof that its tool held a value before a write.
    pub fn add_source(&mut self, db: &mut dyn Db, tenant: &SmolStr, event: EventId) -> Result<(), StoreError> {
        if !self.0.contains_key(tenant) {
            let index = self.0.entry(tenant.clone()).or_default();
            db.each_saved(tenant, 0, |seq, set| {
                if matches!(set.about.kind, SetKind::Held | SetKind::Cleared | SetKind::Revoked) {
                    index.add(seq, &set);
                }
            })?;
        }
        self.add(tenant, event, &KeySet { about: KeySetMeta::of_kind(SetKind::Revoked), keys: vec![event] });
        Ok(())
    }

    /// Adds a set of the entry `seq`, in a tenant that has a source.
    pub fn add(&self, tenant: &str, seq: i64, set: &KeySet) {
        if let Some(index) = self.0.get(tenant).filter(|_| !set.keys.is_empty()) {
            index.add(seq, set);
        }
    }

    /// Whether `tenant` has any write to read back.
    pub fn has_writes(&self, tenant: &str) -> bool {
        self.0.get(tenant).is_some_and(|index| index.has_writer(|_| true))
    }

    /// The writes that `event` brings back, when it follows `history` at the time `now`.
    pub fn read_back(&self, history: &History, event: &Event, now: i64) -> Vec<i64> {
        let (program, principal) = (history.program(), history.principal());
        let Some(index) = self.0.get(&principal.tenant) else { return Vec::new() };
        let tool = if let Event::Result { tool, .. } = event { Some(tool.as_str()) } else { None };
        let mut recall = Recall::new(index, program, tool, &principal.id, now);
        match event {
            Event::System { text } => recall.field(&Field::system_prompt(text)),
            Event::Result { tool, args, content, .. } => {
                history.reading(program, tool, args.as_ref()).fields(content, &mut |field| {
                    if !(field.path.ends_with('~') && is_identifier(field.text)) {
                        recall.field(&field);
                    }
                });
            }
            _ => {}
        }
        // A plain value turns up by chance, so it counts only where it was read back as trusted.
        let parts = recall.finish().0.into_iter().filter(|part| part.taints || part.is_code() || part.trust.is_some());
        parts.map(|part| part.entry).collect()
    }
}
