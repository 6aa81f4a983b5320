//! The databases. Storage logic is written once, against [`Db`]; each driver only runs statements.
//!
//! A write transaction holds the lock on the record's head, so processes that share a database take turns and every
//! decision sees all that came before it. Whatever can be done without that lock is done before it is taken.

mod approvals;
mod approvers;
mod audit;
mod browse;
mod checkpoint;
mod content;
mod copy;
mod db;
mod erasure;
mod incidents;
mod keys;
mod lasting;
mod ledger;
mod link;
mod log;
mod lookup;
mod notices;
mod permits;
#[cfg(feature = "postgres")]
mod postgres;
mod review;
mod saved;
mod schema;
mod search;
mod spends;
mod sqlite;
mod tokens;
mod tx;
mod worker;
mod writer;

pub use approvers::{ApproverRow, PasskeyRow, SessionRow};
pub use browse::Page;
pub use checkpoint::{Checkpoint, Checkpointer};
pub use content::Content;
pub use copy::Restore;
pub use db::{Db, Location, Param, Query, Row, StoreError};
pub use incidents::{Freeze, Target};
pub use keys::{KeyFile, Secret};
pub use log::{CONTENT_CHANGE, EntryRow, Head, Kind, NewEntry};
pub use lookup::Lookup;
#[cfg(feature = "postgres")]
pub use postgres::Address;
pub use review::EntrySummary;
pub use search::{SegmentRows, SeqRange};
pub use tokens::TokenRow;
pub use tx::Tx;
pub use worker::{Clock, Store};
