//! A concrete call, with all the evidence about it.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use super::facts::{Flag, Mark};
use super::nodes::Node;
use crate::model::{Json, Principal, Trust, Truth};
use crate::value::{Decimal, Value};

/// A value and what the conversation says of it.
#[derive(Clone, Debug)]
pub struct Marked {
    /// The value.
    pub value: Value,
    /// Its trust.
    pub trust: Trust,
    /// The tools that it came, or may have come, through.
    pub sources: BTreeMap<SmolStr, Truth>,
    /// Whether an approval is remembered for it.
    pub remembered: bool,
}

impl Marked {
    /// `value` with the least evidence that gives these answers.
    pub(super) fn new<'a>(value: Value, marks: impl Iterator<Item = (&'a Mark, bool)>) -> Marked {
        let mut marked = Marked { value, trust: Trust::Untrusted, sources: BTreeMap::new(), remembered: false };
        for (mark, holds) in marks {
            match (mark, holds) {
                (Mark::Trust(Trust::Untrusted), false) => marked.trust = Trust::Refuted,
                (Mark::Trust(level), true) => marked.trust = marked.trust.max(*level),
                (Mark::Source(tool, rail), true) => {
                    let truth = marked.sources.entry(tool.clone()).or_insert(Truth::False);
                    *truth = rail.least().max(*truth);
                }
                (Mark::Remembered(_), true) => marked.remembered = true,
                _ => {}
            }
        }
        marked
    }
}

/// A record that a lookup holds, or that is not known.
#[derive(Clone, Debug)]
pub struct Held {
    /// The lookup's identity, which is the same in both policies.
    pub source: SmolStr,
    /// Its key, if a rule asks for it by one.
    pub key: Option<Value>,
    /// Its fields; `None` while a result is outstanding.
    pub record: Option<Json>,
    /// The record types that it is not of, where two policies differ in the type.
    pub unlike: Vec<SmolStr>,
}

/// A call and its evidence. A value that is not listed is untrusted.
#[derive(Clone, Debug)]
pub struct World {
    /// Whom the agent acts for.
    pub principal: Principal,
    /// The arguments.
    pub args: Json,
    /// The host's `resource`.
    pub resource: Option<Json>,
    /// The conversation's scope.
    pub scope: Option<Json>,
    /// The values that the rules ask about, by [`Value::key`].
    pub values: BTreeMap<String, Marked>,
    /// Whether an approval is remembered for the lists that a rule puts together, such as `destinations`.
    pub remembers_lists: bool,
    /// The flags that matter, and their answers.
    pub flags: Vec<(Flag, bool)>,
    /// The sum over each window that matters, this call included.
    pub sums: BTreeMap<Node, Decimal>,
    /// What the lookups hold.
    pub records: Vec<Held>,
    /// The time in milliseconds, if it matters.
    pub now: Option<i64>,
}

impl World {
    /// The principal, where no rule asks who it is.
    pub const PRINCIPAL: &str = "ann";

    /// The answer for `flag`, if it matters.
    pub fn flag(&self, flag: &Flag) -> Option<bool> {
        self.flags.iter().find(|(known, _)| known == flag).map(|(_, holds)| *holds)
    }

    /// The labels in `carried`.
    pub fn carried(&self) -> Vec<SmolStr> {
        self.labels_where(|flag| if let Flag::Carried(label) = flag { Some(label) } else { None })
    }

    /// The labels in `conversation.labels`.
    pub fn labels(&self) -> Vec<SmolStr> {
        self.labels_where(|flag| if let Flag::Label(label) | Flag::Carried(label) = flag { Some(label) } else { None })
    }

    fn labels_where(&self, label: fn(&Flag) -> Option<&SmolStr>) -> Vec<SmolStr> {
        let held = self.flags.iter().filter(|(_, holds)| *holds).filter_map(|(flag, _)| label(flag).cloned());
        held.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }
}
