//! Gatewright answers `allow`, `confirm` or `deny` for an AI agent's tool calls.

pub mod lang;
pub mod model;
pub mod permit;
