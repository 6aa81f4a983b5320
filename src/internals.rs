//! The private modules, for this project's own tests, benchmarks and fuzz targets. Nothing here is stable.

macro_rules! expose {
    ($($module:ident),*) => { $(pub mod $module { pub use crate::$module::*; })* };
}

expose!(
    analysis, approval, audit, auth, door, draft, engine, eval, gate, lang, model, permit, provenance, review,
    scenario, store, value, verify
);
