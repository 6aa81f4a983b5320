//! The databases. Storage logic is written once, against [`Db`]; each driver only runs statements.
//!
//! All writes go through one thread, which runs whatever has queued up in one transaction and answers after the
//! commit. The transaction holds the lock on the record's head, so processes that share a database take turns and
//! every decision sees all that came before it.

mod approvals;
mod approvers;
mod audit;
mod browse;
mod calls;
mod db;
mod incidents;
mod log;
mod notices;
mod postgres;
mod saved;
mod schema;
mod secrets;
mod spends;
mod sqlite;
mod worker;

pub use approvals::{ApprovalRow, Status};
pub use approvers::{ApproverRow, SessionRow};
pub use browse::Page;
pub use calls::{CallRow, ConversationRow};
pub use db::{Db, Location, Param, Query, Row, StoreError};
pub use incidents::{Freeze, Target};
pub use log::{Entry, Head, Kind, NewEntry, Tx};
pub use postgres::Address;
pub use saved::SavedRow;
pub use secrets::{KeyRow, TokenRow};
pub use worker::{Cache, Clock, Store};
