//! `gatewright mcp`, as a process between a scripted client and a scripted server.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, reason = "test code")]

mod approvals;
#[path = "../common/mod.rs"]
mod common;
mod http;
mod relay;
mod servers;
mod sources;
#[path = "../verify/mock.rs"]
#[allow(dead_code, reason = "only the model that works is used here")]
mod verifier;
mod wire;
mod wrap;
