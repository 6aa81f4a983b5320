//! What an agent wrote comes back, in any conversation, no more trusted than it was.
//!
//! A write leaves hashes of its parts, never the text, in [`KeySet`]s. A later result from a tool that could have read
//! the write back is cut into the same parts, and those that the [`SavedIndex`] knows are [`Recalled`].

mod addresses;
mod index;
mod keys;
mod recall;
mod runs;
mod write_hashes;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

pub use addresses::recipients;
pub use index::SavedIndex;
pub use keys::{is_short_number, loose_key, spelling_key};
pub use recall::Recall;
pub use write_hashes::{WriteHashes, Writer, value_keys};

use crate::model::{EventId, Trust};

/// The `tool` name under which values from the system prompt are stored.
const SYSTEM_PROMPT: &str = "system prompt";

/// Hashes about which one thing is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeySet {
    /// What is known.
    pub about: KeySetMeta,
    /// The hashes.
    pub keys: Vec<i64>,
}

/// What is known about a set of hashes. A stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeySetMeta {
    /// What the hashes are.
    pub kind: SetKind,
    /// The tool that wrote or returned them. With none, every tool is taken to share its store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<SmolStr>,
    /// The principal whose agent made the call.
    #[serde(default, skip_serializing_if = "SmolStr::is_empty")]
    pub author: SmolStr,
    /// Their trust at the time.
    pub trust: Trust,
    /// The labels that they bring back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<SmolStr>,
    /// Whether reading them back is reading untrusted content.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub taints: bool,
    /// When the tool stops keeping them, in milliseconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<i64>,
    /// The call's sequence number, if the set was stored with a later entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry: Option<i64>,
}

/// What the hashes of a [`KeySet`] are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SetKind {
    /// Parts of a write. Each counts alone.
    Parts,
    /// The pieces of one text, which count once this many of them come back in one result.
    Text(usize),
    /// Preexisting values: a trusted result already had them, so no later write can have planted them there.
    Held,
    /// Mail addresses that the tool sent something to, or returned with only these labels though no call had named them.
    Addresses,
    /// Values that an operator has cleared of all earlier writes.
    Cleared,
    /// Not hashes, but the sequence numbers of entries whose writes and results no longer vouch for anything.
    Revoked,
}

impl KeySetMeta {
    /// A set that says nothing of a tool, an author or trust.
    pub fn of_kind(kind: SetKind) -> KeySetMeta {
        let (tool, author, labels, taints, expires, entry) = Default::default();
        KeySetMeta { kind, tool, author, trust: Trust::Trusted, labels, taints, expires, entry }
    }

    /// Whether the tool still keeps the write at the time `now`.
    pub fn is_live(&self, now: i64) -> bool {
        self.expires.is_none_or(|expires| now < expires)
    }
}

/// A part of a result that an agent wrote earlier. A stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recalled {
    /// The part.
    pub text: SmolStr,
    /// The field that it stands in. With none, it counts as an echo in all that is read from then on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<SmolStr>,
    /// The trust that it had; `None` if it changes no value's trust.
    pub trust: Option<Trust>,
    /// Its labels.
    pub labels: Vec<SmolStr>,
    /// Whether it was written after untrusted content was read.
    pub taints: bool,
    /// The principal whose agent wrote it.
    pub author: SmolStr,
    /// The sequence number of the write's entry.
    pub entry: EventId,
    /// When the tool stops keeping it, in milliseconds since 1970.
    pub expires: Option<i64>,
}

impl Recalled {
    /// Whether it is a code or an address, which does not turn up by chance as a word does.
    pub fn is_code(&self) -> bool {
        super::codes::is_code(&self.text)
    }
}
