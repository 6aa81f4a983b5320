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
//! A [`Session`] follows conversations in memory, and [`decide`] answers a single request with no state at all. Both
//! need no feature. With the feature `gate`, a `Gate` also records, signs and takes approvals. With `permit`, an
//! executor checks a permit with `verify_permit`.

// Some items serve only a feature that is off, or only the project's own tests and benchmarks.
#![cfg_attr(not(all(feature = "internals", feature = "default")), allow(unused_imports, dead_code))]

#[cfg(feature = "analysis")]
mod analysis;
#[cfg(feature = "gate")]
mod approval;
#[cfg(feature = "gate")]
mod audit;
#[cfg(feature = "gate")]
mod auth;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
mod door;
#[cfg(feature = "cli")]
mod draft;
#[cfg(feature = "cli")]
mod effects;
mod engine;
mod eval;
#[cfg(feature = "gate")]
mod gate;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod lang;
mod model;
mod permit;
mod provenance;
#[cfg(feature = "cli")]
mod review;
#[cfg(feature = "analysis")]
mod scenario;
mod shell;
#[cfg(feature = "gate")]
mod store;
#[cfg(feature = "cli")]
mod suggest;
mod value;
#[cfg(feature = "checks")]
mod verify;

use std::sync::Arc;

pub use engine::{Assessment, ControlEvidence, GateError, Reason, Session, decide_alone as decide};
pub use eval::Decision;
pub use lang::{Diagnostics, Program};
pub use model::{Context, Event, Json, Opening, Principal, Request, Trust, Verdict, from_json};
#[cfg(feature = "permit")]
pub use permit::{Claims, Intent, Jwks, PermitError, VerifiedPermit, verify_permit};
#[cfg(feature = "gate")]
pub use {
    approval::Approval,
    engine::{Ruling, Status},
    gate::{Answer, Caller, Gate, Identity, Receipt, Settings},
    store::Location,
};

impl Session {
    /// Starts a conversation for a [`Principal`], or an [`Opening`] with a scope.
    ///
    /// Without the feature `checks` nothing is screened, so every result counts as having each of screening's labels.
    pub fn new(program: Arc<Program>, opening: impl Into<Opening>) -> Session {
        #[cfg(feature = "checks")]
        let checker = Some(Arc::new(verify::Checks::default()) as Arc<dyn engine::ContentChecker>);
        #[cfg(not(feature = "checks"))]
        let checker = None;
        Session::start(program, opening.into(), checker)
    }
}
