//! Removing what the store holds about a principal or a conversation.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::db::{Db, Row, StoreError, params};
use super::log::WITHOUT_CONTENT;
use super::{EntryRow, Kind, Lookup};
use crate::engine::Lineage;
use crate::model::{Principal, from_json};
use crate::permit::{Jwks, SigningKey};
use crate::provenance::KeySetMeta;

/// No tool has this name, so no executor takes a tombstone for a permit.
const AUDIENCE: &str = "gatewright:erasure";

/// An entry that is about to be erased.
pub struct Erasable {
    /// The entry, without its content.
    pub entry: EntryRow,
    /// The hash of the one before it.
    pub previous: String,
    /// The description of each set of hashes that was saved with it.
    saved: Vec<String>,
}

/// The body of an erased entry. A stored format.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Tombstone {
    /// A compact JWS over its [`Claims`].
    erased: String,
}

/// An erased entry's hash can no longer be computed, so the gate signs a statement that links it to the previous hash.
#[derive(PartialEq, Serialize, Deserialize)]
struct Claims {
    aud: String,
    seq: i64,
    time: i64,
    tenant: SmolStr,
    previous: String,
    hash: String,
}

impl EntryRow {
    fn claims(&self, previous: &str) -> Claims {
        let EntryRow { seq, time, tenant, hash, .. } = self.clone();
        Claims { aud: AUDIENCE.into(), seq, time, tenant, previous: previous.into(), hash }
    }

    /// Whether it was erased by the holder of one of `keys`, where it followed the hash `previous`.
    pub fn is_tombstone(&self, previous: &str, keys: &Jwks) -> bool {
        let claims = from_json::<Tombstone>(self.body.as_bytes()).ok().and_then(|body| keys.open(&body.erased).ok());
        let is_bare = self.conversation.is_none() && self.content.is_none() && self.content_hash.is_empty();
        self.kind == Kind::Erased && is_bare && claims == Some(self.claims(previous))
    }
}

impl dyn Db + '_ {
    /// What erasing the entry `seq` has to know, unless it is erased already.
    pub fn erasable(&mut self, seq: i64) -> Result<Option<Erasable>, StoreError> {
        let sql = format!(
            "SELECT {WITHOUT_CONTENT}, (SELECT hash FROM log WHERE seq = ?2) FROM log WHERE seq = ?1 AND kind <> 'erased'"
        );
        let read = |row: &dyn Row| Ok((EntryRow::from_row(row)?, row.optional_text(10)?.unwrap_or_default().into()));
        let Some((entry, previous)) = self.one(&sql, params![seq, seq - 1], read)? else { return Ok(None) };
        let sql = "SELECT about FROM saved_sets WHERE tenant = ?1 AND seq = ?2";
        let saved = self.all(sql, params![&entry.tenant, seq], |row| Ok(row.text(0)?.into()))?;
        Ok(Some(Erasable { entry, previous, saved }))
    }

    /// Visits the entries of `tenant` after `after` and up to `through`, without their content.
    pub fn each_body(
        &mut self,
        tenant: &str,
        after: i64,
        through: i64,
        mut visit: impl FnMut(EntryRow) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        // In steps, so that no statement runs for long.
        const STEP: i64 = 10_000;
        let sql =
            &format!("SELECT {WITHOUT_CONTENT} FROM log WHERE seq > ?1 AND seq <= ?2 AND tenant = ?3 ORDER BY seq");
        (after..through).step_by(STEP as usize).try_for_each(|after| {
            self.each(sql, params![after, through.min(after + STEP), tenant], &mut |row| {
                visit(EntryRow::from_row(row)?)
            })
        })
    }

    /// Leaves only a tombstone of an entry, and takes the author's name off what was saved with it. The hashes of that
    /// stay, since a tool still holds the values and would otherwise give them back as trusted.
    pub fn erase_entry(
        &mut self,
        Erasable { entry, previous, saved }: &Erasable,
        key: &SigningKey,
    ) -> Result<(), StoreError> {
        let body = serde_json::to_string(&Tombstone { erased: key.sign(&entry.claims(previous)) })?;
        let sql = "UPDATE log SET kind = 'erased', conversation = NULL, body = ?2, content = NULL, content_hash = '', \
                   chunks = NULL WHERE seq = ?1";
        self.send(sql, params![entry.seq, &body])?;
        for old in saved {
            let new = serde_json::to_string(&KeySetMeta { author: SmolStr::default(), ..from_json(old.as_bytes())? })?;
            let sql = "UPDATE saved_sets SET about = ?4 WHERE tenant = ?1 AND seq = ?2 AND about = ?3";
            self.send(sql, params![&entry.tenant, entry.seq, old, &new])?;
        }
        entry.chunks.iter().try_for_each(|id| self.send("DELETE FROM chunks WHERE id = ?1", params![id]))
    }

    /// Removes the request for approval that the decision `seq` opened, and what approving it granted.
    pub fn erase_request(&mut self, seq: i64) -> Result<(), StoreError> {
        self.send("DELETE FROM approvals WHERE seq = ?1", params![seq])?;
        self.send("DELETE FROM lasting WHERE entry = ?1", params![seq])
    }

    /// Closes a conversation for good. Its row stays, with no tenant, so that its key cannot open it again as if the
    /// agent had read nothing.
    pub fn erase_conversation(&mut self, tenant: &str, id: &SmolStr) -> Result<(), StoreError> {
        let principal = Principal { tenant: "erased".into(), ..Principal::new("erased") };
        let opening = serde_json::to_string(&Lineage { principal, lineage: vec![id.clone()], scopes: Vec::new() })?;
        self.send("UPDATE conversations SET tenant = '', opening = ?2 WHERE id = ?1", params![id, &opening])?;
        // Release 0.2.0 kept a conversation's calls here too.
        self.send("DELETE FROM calls WHERE tenant = ?1 AND holder = ?2", params![tenant, id])
    }

    /// Removes the calls that `principal` made outside any conversation.
    pub fn erase_calls(&mut self, principal: &Principal) -> Result<(), StoreError> {
        let Lookup::Call(tenant, holder, _) = Lookup::call(principal, "") else { return Ok(()) };
        self.send("DELETE FROM calls WHERE tenant = ?1 AND holder = ?2", params![&tenant, &holder])
    }
}
