//! The three orders that decisions are made of: trust, labels and verdicts.

use std::fmt;
use std::ops::{BitAnd, BitOr, BitOrAssign};

use serde::{Deserialize, Serialize};

/// How far a value can be relied on to be the user's choice, lowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Trust {
    /// It stands in a passage that failed its check.
    Refuted,
    /// Nothing vouches for it.
    Untrusted,
    /// It stands in a trusted field.
    Trusted,
    /// It stands in the user's own words.
    User,
}

impl Trust {
    /// Every level, lowest first.
    pub const ALL: [Trust; 4] = [Trust::Refuted, Trust::Untrusted, Trust::Trusted, Trust::User];

    /// The word that policies and JSON use.
    pub fn as_str(self) -> &'static str {
        match self {
            Trust::Refuted => "refuted",
            Trust::Untrusted => "untrusted",
            Trust::Trusted => "trusted",
            Trust::User => "user",
        }
    }
}

impl fmt::Display for Trust {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The gate's answer, most permissive first, so that `max` is the stricter of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The call may run.
    Allow,
    /// The call may run once a person approves it.
    Confirm,
    /// The call may not run.
    Deny,
}

impl Verdict {
    /// The word that policies and JSON use.
    pub fn as_str(self) -> &'static str {
        match self {
            Verdict::Allow => "allow",
            Verdict::Confirm => "confirm",
            Verdict::Deny => "deny",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A set of one policy's labels, by their position in its sorted list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels(u64);

impl Labels {
    /// The most labels that a policy may declare.
    pub const MAX: usize = 64;
    /// No label.
    pub const NONE: Labels = Labels(0);
    /// Every label.
    pub const ALL: Labels = Labels(u64::MAX);

    /// The set that holds only the label at `index`.
    pub fn only(index: usize) -> Labels {
        Labels(if index < Self::MAX { 1 << index } else { 0 })
    }

    /// Whether the sets share a label.
    pub fn intersects(self, other: Labels) -> bool {
        self.0 & other.0 != 0
    }

    /// Whether the set has no label.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl BitOr for Labels {
    type Output = Labels;
    fn bitor(self, other: Labels) -> Labels {
        Labels(self.0 | other.0)
    }
}

impl BitOrAssign for Labels {
    fn bitor_assign(&mut self, other: Labels) {
        self.0 |= other.0;
    }
}

impl BitAnd for Labels {
    type Output = Labels;
    fn bitand(self, other: Labels) -> Labels {
        Labels(self.0 & other.0)
    }
}
