//! A ledger that lasts as long as its process.

use foldhash::HashMap;
use rust_decimal::Decimal;
use smol_str::SmolStr;

use super::{ApprovalRecord, CallRecord, Effects, Grant, Ledger, RememberedApproval, Spend, StoreError, SumPlan};
use crate::model::Principal;
use crate::provenance::SavedIndex;

/// The ledger of a [`super::Session`].
#[derive(Debug, Default)]
pub struct MemoryLedger {
    /// The sequence number of the last entry.
    pub seq: i64,
    /// Milliseconds since 1970.
    pub now: i64,
    /// For each series, the times of its spends and the sum up to each.
    sums: HashMap<String, Vec<(i64, Decimal)>>,
    approvals: HashMap<(String, SmolStr), ApprovalRecord>,
    grants: HashMap<String, Vec<Grant>>,
    saved: HashMap<SmolStr, SavedIndex>,
}

impl MemoryLedger {
    /// What `tenant`'s agents have written, if they have.
    pub fn saved(&self, tenant: &str) -> Option<&SavedIndex> {
        self.saved.get(tenant)
    }
}

impl Ledger for MemoryLedger {
    fn next_seq(&self) -> i64 {
        self.seq + 1
    }

    fn now(&self) -> i64 {
        self.now
    }

    fn new_id(&mut self) -> Result<String, StoreError> {
        Ok(self.next_seq().to_string())
    }

    fn sums(&mut self, plan: &SumPlan) -> Result<Vec<Decimal>, StoreError> {
        plan.read(|series, since| {
            let sums = self.sums.get(series).map_or(&[][..], Vec::as_slice);
            let before = since.map_or(0, |since| sums.partition_point(|(time, _)| *time <= since));
            let sum_of = |count: usize| count.checked_sub(1).and_then(|last| sums.get(last)).map(|(_, sum)| *sum);
            Ok(Spend::between(sum_of(before).unwrap_or_default(), sum_of(sums.len()).unwrap_or_default()))
        })
    }

    fn approval_for(&mut self, digest: &str, conversation: &str) -> Result<Option<ApprovalRecord>, StoreError> {
        Ok(self.approvals.get(&(digest.to_owned(), conversation.into())).cloned())
    }

    fn lasting(&mut self, key: &str, principal: &str) -> Result<Option<RememberedApproval>, StoreError> {
        let live = self.grants.get(key).into_iter().flatten().filter(|grant| self.now < grant.expires);
        let live = live.filter(|grant| grant.holds_for(principal));
        Ok(live.map(|grant| &grant.offer.covers).max_by_key(|covers| covers.up_to).cloned())
    }

    /// Always 0: the cap on pending requests protects approvers' queues, and a session has none.
    fn pending_count(&mut self, _: &Principal) -> Result<i64, StoreError> {
        Ok(0)
    }

    /// Always `None`: a session has no calls outside a conversation.
    fn call(&mut self, _: &Principal, _: &str) -> Result<Option<CallRecord>, StoreError> {
        Ok(None)
    }

    fn apply(&mut self, tenant: &str, effects: &Effects) -> Result<(), StoreError> {
        for Spend { series, amount } in &effects.spends {
            let sums = self.sums.entry(series.clone()).or_default();
            let (last, sum) = sums.last().copied().unwrap_or((i64::MIN, Decimal::ZERO));
            sums.push((self.now.max(last), sum.saturating_add(*amount)));
        }
        for set in effects.saved.iter() {
            self.saved.entry(tenant.into()).or_default().add(self.seq + 1, set);
        }
        for grant in &effects.grants {
            self.grants.entry(grant.offer.covers.key.clone()).or_default().push(grant.clone());
        }
        for record in effects.changed.iter().chain(&effects.opened) {
            self.approvals.insert((record.digest.clone(), record.conversation.clone()), record.clone());
        }
        Ok(())
    }
}
