//! Requests for approval, as approvers and hosts see and settle them.

mod lasting;
mod listing;
mod notices;
mod proof;
mod requests;

pub use lasting::{LastingApproval, LastingList};
pub use listing::{ApprovalList, ApprovalQuery, Which};
pub use notices::{Notice, WebhookSecret};
pub use proof::{Proof, SignedBody};
pub use requests::Approval;
