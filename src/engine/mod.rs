//! Decides calls and takes in events, for every door, test and replay. It has no clock and does no I/O.
//!
//! State is in two places. A [`History`] is one conversation's entries, folded. A [`Ledger`] is what conversations
//! share: running sums, requests for approval and lasting approvals. [`decide()`] and [`PreparedEvent::prepare`] read
//! them, and lead to an [`Entry`] and its [`Effects`], which [`History::apply`] and [`Ledger::apply`] then take in.

mod approvals;
mod assessment;
mod checks;
mod context;
mod decide;
mod entry;
mod error;
mod evidence;
mod history;
mod lasting;
mod ledger;
mod lineage;
mod lookalike;
mod memory_ledger;
mod proposal;
mod recording;
mod report;
mod session;
mod view;
mod windows;
mod writes;

pub use approvals::{ApprovalRecord, CHECKING, Ruling, Settlement, Status, Terms, require_short_note};
pub use assessment::{Assessment, ControlEvidence, Excerpt, LookupEvidence, Reason};
pub use checks::{CheckProgress, ContentChecker, Inspection, PassageToCheck, PendingChecks, UNVERIFIED, user_prompt};
pub use context::CallContext;
pub use decide::{
    AWAITING, Decided, FROZEN, Options, Outcome, REJECTED, check_principal, conclude_check, decide, decide_alone,
    decide_alone_at,
};
pub use entry::{
    ApprovalBody, DecisionBody, DecisionContent, Entry, EventBody, EventContent, FindingsBody, ReleaseBody,
    RevocationBody,
};
pub use error::{GateError, StoreError, require_shallow};
pub use evidence::{Assumption, CallEvidence};
pub use history::{CallRecord, History, Permit, is_identifier};
pub use lasting::{Grant, LastingOffer, RememberedApproval};
pub use ledger::{Effects, Ledger};
pub use lineage::Lineage;
pub use lookalike::Lookalike;
pub use proposal::Proposal;
pub use recording::Recording;
pub use report::PreparedEvent;
pub use session::Session;
pub use view::{ApprovalView, Argument, ControlView, RememberedView, SECRET, SourceView, Warning, head, in_other_item};
pub use windows::{Spend, SumPlan};
pub use writes::Write;
