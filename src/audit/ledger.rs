//! The record as the engine's ledger: the sums, requests and approvals that one past decision found.

use rust_decimal::Decimal;

use crate::engine::{
    AWAITING, ApprovalRecord, CallRecord, DecisionBody, DecisionContent, Effects, Ledger, Permit, REJECTED,
    RememberedApproval, Status, SumPlan, Terms,
};
use crate::lang::{Program, Window};
use crate::model::{Principal, Verdict};
use crate::store::{Db, EntryRow, Location, StoreError, Tx};

/// The shared state just before one recorded decision.
pub(super) struct RecordLedger<'a> {
    pub entry: &'a EntryRow,
    pub body: &'a DecisionBody,
    pub content: &'a DecisionContent,
    /// The policy that made the decision.
    pub own: &'a Program,
    /// The policy that makes it again.
    pub program: &'a Program,
    /// Whether an earlier entry approved the request that this decision used, and no other decision has used it.
    pub was_approved: bool,
    /// The earlier permit that this decision reissued, if the call was a retry.
    pub repeats: Option<Permit>,
    /// The sums that `program` read for that permit's first decision, if they are still known.
    pub first_sums: Option<Vec<Decimal>>,
    /// The sums of the windows that only `program` has.
    pub scratch: Option<Tx<'a>>,
}

/// Running sums under a policy that was never in force. They are in a temporary file, since they grow with the log.
pub(super) struct ScratchSums {
    db: Box<dyn Db>,
    _folder: tempfile::TempDir,
}

impl ScratchSums {
    pub fn new() -> Result<ScratchSums, StoreError> {
        let folder = tempfile::tempdir().map_err(StoreError::new)?;
        let mut db = Location::File(folder.path().join("sums.db")).connect()?;
        db.migrate()?;
        db.begin()?;
        Ok(ScratchSums { db, _folder: folder })
    }

    /// The sums at `time`, which is in milliseconds since 1970.
    pub fn at(&mut self, time: i64) -> Tx<'_> {
        Tx::scratch(self.db.as_mut(), time)
    }
}

impl Ledger for RecordLedger<'_> {
    fn next_seq(&self) -> i64 {
        self.entry.seq
    }

    fn now(&self) -> i64 {
        self.entry.time
    }

    fn new_id(&mut self) -> Result<String, StoreError> {
        Ok(self.entry.seq.to_string())
    }

    /// For a window that the decision's own policy also has, uses the recorded sum. Others come from the scratch sums.
    fn sums(&mut self, plan: &SumPlan) -> Result<Vec<Decimal>, StoreError> {
        if let Some(sums) = &self.first_sums {
            return Ok(sums.clone());
        }
        let mut sums = self.scratch.as_mut().map_or_else(|| Ok(plan.alone()), |scratch| scratch.sums(plan))?;
        let [recorded, wanted] = [self.own, self.program]
            .map(|program| program.tool(&self.body.tool).map(|tool| tool.windows.as_slice()).unwrap_or_default());
        for (index, (sum, window)) in sums.iter_mut().zip(wanted).enumerate() {
            let same =
                |old: &Window| (&old.measures, old.per, old.within) == (&window.measures, window.per, window.within);
            let place = if self.program.hash == self.own.hash { Some(index) } else { recorded.iter().position(same) };
            if let Some(read) = place.and_then(|place| self.content.windows.get(place)) {
                *sum = read.parse().map_err(StoreError::new)?;
            }
        }
        Ok(sums)
    }

    /// The request that changed the decision's verdict, if one did.
    fn approval_for(&mut self, digest: &str, conversation: &str) -> Result<Option<ApprovalRecord>, StoreError> {
        let status = match self.body.verdict {
            Verdict::Allow if self.was_approved => Status::Approved,
            Verdict::Confirm if self.body.has_reason(AWAITING) => Status::Pending,
            Verdict::Deny if self.body.has_reason(REJECTED) => Status::Rejected,
            Verdict::Allow | Verdict::Confirm | Verdict::Deny => return Ok(None),
        };
        Ok(self.body.approval.clone().map(|id| ApprovalRecord {
            seq: self.entry.seq,
            id,
            tenant: self.body.principal.tenant.clone(),
            principal: self.body.principal.id.clone(),
            conversation: conversation.into(),
            digest: digest.to_owned(),
            status,
            created: self.entry.time,
            expires: i64::MAX,
            terms: Terms::default(),
            shown: None,
            settlement: None,
        }))
    }

    /// Compares rules by name, which is all that the record keeps. So a rule that was reworded keeps its approval.
    fn covers(&self, _: &Terms, now: &Terms) -> bool {
        now.rules.iter().all(|rule| self.body.has_reason(&rule.name) || self.body.remembered.contains(&rule.name))
    }

    fn lasting(&mut self, key: &str, _: &str) -> Result<Option<RememberedApproval>, StoreError> {
        Ok(self.content.lasting.iter().find(|found| found.key == key).cloned())
    }

    /// Always 0: a call over the cap on pending requests got an error, not a decision, so it is never replayed.
    fn pending_count(&mut self, _: &Principal) -> Result<i64, StoreError> {
        Ok(0)
    }

    fn call(&mut self, _: &Principal, _: &str) -> Result<Option<CallRecord>, StoreError> {
        let record = |permit: Permit| CallRecord {
            digest: self.body.digest.clone(),
            decision: permit.seq,
            permit: Some(permit),
        };
        Ok(self.repeats.clone().map(record))
    }

    /// Updates only the scratch sums. All other state that later decisions read is recorded in their own entries.
    fn apply(&mut self, tenant: &str, effects: &Effects) -> Result<(), StoreError> {
        self.scratch.as_mut().map_or(Ok(()), |scratch| scratch.apply(tenant, effects))
    }
}
