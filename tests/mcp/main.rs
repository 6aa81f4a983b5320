//! `gatewright mcp`, as a process between a scripted client and a scripted server.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, reason = "test code")]

mod approvals;
#[path = "../common/mod.rs"]
mod common;
mod http;
mod relay;
mod sources;
mod wire;
