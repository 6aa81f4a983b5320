//! Approvers' accounts, signing in, and issuing tokens.

mod approvers;
mod tokens;

pub use approvers::{Approver, Login, SignedIn};
