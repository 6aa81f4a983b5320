//! The hook, run as Claude Code runs it. `real/` has the real Claude Code, Codex and Gemini CLI run it.

#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, reason = "test code")]

mod coding;
#[path = "../common/mod.rs"]
mod common;
mod effects;
mod failures;
mod host;
mod install;
#[expect(dead_code, reason = "only a part of it is needed here")]
#[path = "../verify/mock.rs"]
mod mock;
mod sessions;
