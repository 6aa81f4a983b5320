//! Gatewright answers `allow`, `confirm` or `deny` for an AI agent's tool calls.

pub mod eval;
pub mod gate;
pub mod lang;
pub mod model;
pub mod permit;
pub mod provenance;
pub mod store;
