//! What conversations share.

use std::sync::Arc;

use rust_decimal::Decimal;
use smol_str::SmolStr;

use super::{ApprovalRecord, CallRecord, Grant, RememberedApproval, Spend, StoreError, SumPlan, Terms};
use crate::model::Principal;
use crate::provenance::KeySet;

/// The shared state, as of one moment: in memory, in a store's transaction, or in the record.
pub trait Ledger {
    /// The sequence number that the next entry gets.
    fn next_seq(&self) -> i64;
    /// Milliseconds since 1970.
    fn now(&self) -> i64;
    /// An id that nothing else has.
    fn new_id(&mut self) -> Result<String, StoreError>;
    /// The value of each of a call's windows, that call included.
    fn sums(&mut self, plan: &SumPlan) -> Result<Vec<Decimal>, StoreError>;
    /// The latest request for one call, without its view. `conversation` is empty for a call outside any conversation.
    fn approval_for(&mut self, digest: &str, conversation: &str) -> Result<Option<ApprovalRecord>, StoreError>;
    /// Whether every reason to ask in `now` was also in `shown`, the terms that the approver saw.
    fn covers(&self, shown: &Terms, now: &Terms) -> bool {
        now.grounds.is_subset(&shown.grounds)
    }
    /// The widest lasting approval in force under `key` for `principal`.
    fn lasting(&mut self, key: &str, principal: &str) -> Result<Option<RememberedApproval>, StoreError>;
    /// How many of a principal's requests wait.
    fn pending_count(&mut self, principal: &Principal) -> Result<i64, StoreError>;
    /// The call that `call_id` names outside any conversation.
    fn call(&mut self, principal: &Principal, call_id: &str) -> Result<Option<CallRecord>, StoreError>;
    /// Takes in the effects of the next entry, which is `tenant`'s.
    fn apply(&mut self, tenant: &str, effects: &Effects) -> Result<(), StoreError>;
}

/// What one entry changes in the [`Ledger`].
#[derive(Clone, Debug, Default)]
pub struct Effects {
    /// What it adds to running sums.
    pub spends: Vec<Spend>,
    /// When the spends count as made; `None` is now. A refund uses the time of the original spend.
    pub spent_at: Option<i64>,
    /// What a call wrote, or a result showed that its tool holds.
    pub saved: Arc<[KeySet]>,
    /// The requests whose status it changes.
    pub changed: Vec<ApprovalRecord>,
    /// A new view for an open request: the sequence number of its decision, and the view's JSON.
    pub updated_view: Option<(i64, std::sync::Arc<str>)>,
    /// The request that it opens.
    pub opened: Option<ApprovalRecord>,
    /// The lasting approvals that it gives.
    pub grants: Vec<Grant>,
    /// The call, if it has a `call_id` and no conversation.
    pub call: Option<(Principal, SmolStr, CallRecord)>,
}
