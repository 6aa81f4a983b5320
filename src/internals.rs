//! The private modules, for this project's own tests, benchmarks and fuzz targets. Nothing here is stable.

macro_rules! expose {
    ($($module:ident),*) => { $(pub mod $module { pub use crate::$module::*; })* };
}

expose!(engine, eval, lang, model, permit, provenance, value);
#[cfg(feature = "checks")]
expose!(verify);
#[cfg(feature = "analysis")]
expose!(analysis, scenario);
#[cfg(feature = "gate")]
expose!(approval, audit, auth, gate, store);
#[cfg(feature = "cli")]
expose!(door, draft, review);
