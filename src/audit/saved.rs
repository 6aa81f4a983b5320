//! Lists the saved writes that lower a value's trust, and clears them.

use serde::Serialize;
use serde_json::json;
use smol_str::SmolStr;

use super::Record;
use crate::gate::GateError;
use crate::model::Trust;
use crate::provenance::{KeySet, KeySetMeta, SetKind, loose_key, spelling_key};

/// A write that lowers or labels a value wherever it is read back.
#[derive(Clone, Debug, Serialize)]
pub struct Lowering {
    /// The write's sequence number in the record.
    pub entry: i64,
    /// Its conversation.
    pub conversation: Option<SmolStr>,
    /// Its tool; `None` if it was written before 0.3.0, and so counts for every reader.
    pub tool: Option<SmolStr>,
    /// The principal whose agent wrote it.
    pub author: SmolStr,
    /// The value's trust at the time.
    pub trust: Trust,
    /// The labels that it brings back.
    pub labels: Vec<SmolStr>,
    /// When the tool stops keeping it, in milliseconds since 1970.
    pub expires: Option<i64>,
}

impl Record {
    /// The writes of `value` in `tenant` that still count.
    pub fn lowerings(&mut self, tenant: &str, value: &str) -> Result<Vec<Lowering>, GateError> {
        let (key, spelling, now) = (loose_key(value.trim()), spelling_key(value), (self.clock)());
        let (mut found, mut cleared) = (Vec::new(), 0);
        self.db.each_saved(tenant, 0, |seq, KeySet { about, keys }| match about.kind {
            SetKind::Cleared if keys.contains(&spelling) => cleared = seq,
            SetKind::Parts if about.is_live(now) && keys.contains(&key) => {
                let KeySetMeta { tool, author, trust, labels, expires, entry, .. } = about;
                found.push(Lowering {
                    entry: entry.unwrap_or(seq),
                    conversation: None,
                    tool,
                    author,
                    trust,
                    labels,
                    expires,
                });
            }
            _ => {}
        })?;
        found.retain(|write| write.entry > cleared);
        for write in &mut found {
            write.conversation = self.db.entries_within(&[write.entry], 0)?.pop().and_then(|entry| entry.conversation);
        }
        Ok(found)
    }

    /// Stops the writes so far from counting against `value` in `tenant`; later writes still count. Returns the order's
    /// sequence number.
    pub fn clear_saved(&mut self, tenant: &str, value: &str) -> Result<i64, GateError> {
        let writes: Vec<_> = self.lowerings(tenant, value)?.iter().map(|write| write.entry).collect();
        if writes.is_empty() {
            return Err(GateError::NotFound("saved value"));
        }
        self.transact(|tx| {
            let seq = tx.append_operation(Some(tenant), &json!({"order": "clear_saved", "writes": writes}));
            let set = KeySet { about: KeySetMeta::of_kind(SetKind::Cleared), keys: vec![spelling_key(value)] };
            Ok(tx.db().add_saved(tenant, seq, &set).map(|()| seq)?)
        })
    }
}
