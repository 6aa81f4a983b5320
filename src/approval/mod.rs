//! Requests for approval, as approvers and hosts see and settle them.

mod lasting;
mod listing;
mod notices;
mod requests;
mod timeline;

pub use lasting::{LastingApproval, LastingList};
pub use listing::{ApprovalList, ApprovalQuery, PastDecision, Which};
pub use notices::{Notice, WebhookSecret};
pub use requests::Approval;
pub use timeline::{Happening, Step, Timeline, Trace};
