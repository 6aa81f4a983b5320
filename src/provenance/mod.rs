//! Where a value came from.
//!
//! The agent is a black box, so trust is inferred: a value has the trust of the text that it stands in, whole and
//! compared by its type. Nothing but such a match earns trust, so no disguise can.

mod blobs;
mod codes;
mod coincidence;
mod content;
mod conversation;
mod corpus;
mod fields;
mod fingerprints;
mod fold;
mod notation;
mod parts;
mod pieces;
mod postings;
mod prefix_index;
mod repr;
mod saved;
mod search;
mod structure;
mod whole;

pub use content::{Content, as_error};
pub use conversation::{Occurrence, Origin, ProvenanceIndex, Source, Speaker};
pub use fields::{Clause, Field, ODD_FIELD, ReturnsRules};
#[cfg(feature = "internals")]
pub use parts::parts;
pub use saved::{
    KeySet, KeySetMeta, Recall, Recalled, SavedIndex, SetKind, WriteHashes, Writer, loose_key, recipients,
    spelling_key, value_keys,
};
pub use structure::{parse_structure, spellings};
