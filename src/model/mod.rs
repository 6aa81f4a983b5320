//! The plain types that every other module shares.

mod trust;

pub use trust::{Labels, Trust, Verdict};
