//! The record, on both stores, through the real binary.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, reason = "test code")]

/// Runs each function, which takes a [`rig::Rig`], once on each store.
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[test] fn $test() { super::$test(crate::rig::Rig::sqlite()) })*
        }
        mod postgres {
            $(#[test] #[ignore = "needs PostgreSQL"] fn $test() { super::$test(crate::rig::Rig::postgres()) })*
        }
    };
}

mod approvers;
mod audit;
mod backup;
#[cfg(unix)]
mod cluster;
#[path = "../common/mod.rs"]
mod common;
#[cfg(unix)]
mod connecting;
mod drivers;
mod erasure;
#[cfg(unix)]
mod faults;
mod incidents;
mod keys;
mod large;
mod parity;
mod released;
mod remembering;
mod rig;
mod running;
mod saved;
mod servers;
mod spends;
mod suggest;
