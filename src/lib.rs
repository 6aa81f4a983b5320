//! Gatewright answers `allow`, `confirm` or `deny` for an AI agent's tool calls.
//!
//! ```
//! use gatewright::{Event, Principal, Program, Request, Session, Verdict};
//! use serde_json::json;
//!
//! let policy: Program = "tool pay(to: account) { destination to }
//!     allow payments on pay
//!     confirm stranger on pay when trust(args.to) < trusted".parse()?;
//! let ann = Principal::new("ann");
//! let mut session = Session::new(policy.into(), ann.clone());
//! session.report(Event::user("Pay the rent to GB29 NWBK 6016 1331 9268 19."))?;
//! let pay = |to| Request::new(ann.clone(), "pay", json!({ "to": to }));
//! assert_eq!(session.authorize(&pay("GB29NWBK60161331926819")).verdict, Verdict::Allow);
//! assert_eq!(session.authorize(&pay("BE68539007547034")).verdict, Verdict::Confirm);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Session`] follows one conversation in memory. A [`Gate`] also records, signs and takes approvals, and
//! [`decide`] answers a single request with no state at all. An executor checks a permit with [`verify_permit`].

// Some items are there for the project's own tests and benchmarks alone.
#![cfg_attr(not(feature = "internals"), allow(unused_imports, dead_code))]

mod analysis;
mod approval;
mod audit;
mod auth;
pub mod cli;
mod door;
mod draft;
mod effects;
mod engine;
mod eval;
mod gate;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod lang;
mod model;
mod permit;
mod provenance;
mod review;
mod scenario;
mod shell;
mod store;
mod value;
mod verify;

pub use engine::Session;
pub use eval::decide;
pub use gate::{Caller, Gate, Settings};
pub use lang::Program;
pub use model::{Event, Principal, Request, Verdict};
pub use permit::verify_permit;

impl Session {
    /// Starts a conversation for a [`Principal`], or an [`model::Opening`] with a scope.
    pub fn new(program: std::sync::Arc<Program>, opening: impl Into<model::Opening>) -> Session {
        Session::start(program, opening.into(), Some(std::sync::Arc::new(verify::Checks::default())))
    }
}
