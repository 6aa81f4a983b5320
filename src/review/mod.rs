//! The record as a person reads it: search, the overview, one decision, one source, one conversation.
//!
//! Everything that an agent read or wrote leaves this module through [`secrets`], which withholds what is secret.

mod call;
mod exported;
mod index;
mod overview;
mod places;
mod rebuild;
mod request;
mod search;
mod secrets;
mod source;
mod spelling;
mod timeline;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use serde_json::{Value, json};
use smol_str::SmolStr;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

pub use call::{ArgumentView, DecisionView, PastCall};
pub use exported::{approval_to_read, approvals_to_read, lasting_to_read};
pub use index::{build_index, keep_index};
pub use overview::{Overview, Period, Verdicts};
pub use places::{Message, Passage};
pub use request::{QueueItem, RequestView};
pub use search::{Cursor, Filter, Found, Listing};
pub use source::{Reach, Source};
pub use timeline::{Happening, Step, Timeline, Trace};

use self::secrets::Secrets;
use crate::engine::Lineage;
use crate::engine::head;
use crate::gate::{Caller, Gate, GateError, Identity};
use crate::lang::Program;
use crate::store::{Db, EntryRow, Kind, StoreError};

/// Entries are fetched together up to this size each. A larger one is fetched alone, to bound memory.
const MAX_BATCHED: usize = 64 << 10;
const BATCH: usize = 256;

/// Limits how many reviews run at once, so that they leave threads free for decisions.
static TURNS: Semaphore = Semaphore::const_new(4);

/// One approver's look at the record. Its methods block.
pub struct Review {
    gate: Gate,
    identity: Identity,
    program: Arc<Program>,
    runtime: Handle,
    /// Whether the approver has asked to reveal secrets. If so, nothing is withheld.
    revealed: Cell<bool>,
    /// Whether anything has been withheld so far.
    withheld: Cell<bool>,
    openings: RefCell<HashMap<SmolStr, Rc<Lineage>>>,
    secrets: RefCell<HashMap<SmolStr, Rc<Secrets>>>,
    credentials: RefCell<HashMap<SmolStr, Rc<Vec<String>>>>,
}

impl Review {
    /// Runs `job` for the approver or bot `identity`, on a thread that may block.
    pub async fn run<T: Send + 'static>(
        gate: &Gate,
        identity: &Identity,
        job: impl FnOnce(&Review) -> Result<T, GateError> + Send + 'static,
    ) -> Result<T, GateError> {
        if !matches!(identity, Identity::Bot { .. }) {
            identity.require_approver()?;
        }
        let (gate, identity, runtime) = (gate.clone(), identity.clone(), Handle::current());
        let turn = TURNS.acquire().await.map_err(StoreError::new)?;
        let done = tokio::task::spawn_blocking(move || {
            let (_turn, program) = (turn, gate.program());
            let (revealed, withheld, openings, secrets, credentials) = Default::default();
            job(&Review { gate, identity, program, runtime, revealed, withheld, openings, secrets, credentials })
        });
        done.await.map_err(StoreError::new)?
    }

    /// Records that this approver revealed the entry `seq`, and then stops withholding secrets.
    pub fn reveal(&self, seq: i64) -> Result<(), GateError> {
        let entry = self.entry(seq, &[Kind::Decision, Kind::Event], "entry")?;
        self.record(&entry.tenant, json!({"order": "reveal", "entries": [seq]}))?;
        self.revealed.set(true);
        Ok(())
    }

    /// Whether anything that was read so far had a part withheld.
    pub fn has_withheld(&self) -> bool {
        self.withheld.get()
    }

    /// Puts an act of this approver's on the record.
    fn record(&self, tenant: &SmolStr, mut order: Value) -> Result<(), GateError> {
        if let Some(fields) = order.as_object_mut() {
            fields.insert("approver".into(), json!(self.identity.approver_name()));
        }
        let tenant = tenant.clone();
        self.runtime
            .block_on(self.gate.transact(Caller::Local, move |tx, _, _| Ok(tx.append_operation(Some(&tenant), &order))))
            .map(drop)
    }

    fn caller(&self) -> Caller {
        Caller::Known(self.identity.clone())
    }

    /// Runs `query` on a store reader. Decisions share those readers, so `query` should only fetch rows, not process
    /// them.
    fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut dyn Db) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, GateError> {
        self.runtime.block_on(self.gate.read(query))
    }

    /// The entry `seq`, if it is of one of `kinds` and the approver may see it.
    fn entry(&self, seq: i64, kinds: &[Kind], name: &'static str) -> Result<EntryRow, GateError> {
        let entry = self.read(move |db| db.entry(seq))?;
        entry
            .filter(|entry| kinds.contains(&entry.kind) && self.identity.sees(&entry.tenant))
            .ok_or(GateError::NotFound(name))
    }

    /// Visits the entries with the sequence numbers `places`, in that order.
    fn each_entry(
        &self,
        places: &[i64],
        mut visit: impl FnMut(EntryRow) -> Result<(), GateError>,
    ) -> Result<(), GateError> {
        for batch in places.chunks(BATCH).map(<[i64]>::to_vec) {
            for entry in self.read(move |db| db.entries_within(&batch, MAX_BATCHED))? {
                let (seq, too_large) = (entry.seq, entry.content.as_deref() == Some(""));
                visit(if too_large { self.read(move |db| db.entry(seq))?.unwrap_or(entry) } else { entry })?;
            }
        }
        Ok(())
    }

    fn opening(&self, id: &SmolStr) -> Result<Rc<Lineage>, GateError> {
        if let Some(row) = self.openings.borrow().get(id) {
            return Ok(row.clone());
        }
        let key = id.clone();
        let row = self.read(move |db| db.conversation(&key))?.filter(|row| self.identity.sees(&row.principal.tenant));
        let row = Rc::new(row.ok_or(GateError::NotFound("conversation"))?);
        self.openings.borrow_mut().insert(id.clone(), row.clone());
        Ok(row)
    }
}
