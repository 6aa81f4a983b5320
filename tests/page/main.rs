//! The approval page over plain HTTP. What needs a browser is in `tests/browser/`.

#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "test code")]

mod access;
#[path = "../common/mod.rs"]
mod common;
mod company;
mod deciding;
mod looking_back;
mod passkeys;
mod secrets;
mod visitor;
