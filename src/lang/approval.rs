//! What a `confirm` asks of the people who approve it, and what it remembers of their approval.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::Per;
use super::report::{one_of, quote};

/// Whose approval one rule needs. A call is approved once every rule that asked about it is satisfied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approver {
    /// `approver role "lead" or "manager"`: each person has one of these. If there is none, anybody counts.
    pub roles: Vec<SmolStr>,
    /// `approver count 2`: how many different people. At least one.
    pub count: u32,
    /// `approver not principal`.
    pub not_principal: bool,
    /// `approver passkey`.
    pub passkey: bool,
}

/// Someone who approves a call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Person {
    /// The name that they signed in with; `None` for the shared credential.
    pub name: Option<SmolStr>,
    /// Their roles.
    pub roles: Vec<SmolStr>,
    /// Whether they used their passkey for this approval.
    pub passkey: bool,
}

impl Default for Approver {
    fn default() -> Approver {
        Approver { roles: Vec::new(), count: 1, not_principal: false, passkey: false }
    }
}

impl Approver {
    /// Why `person` does not count for this rule, on a call made for `principal`.
    pub fn refuses(&self, person: &Person, principal: &str) -> Option<String> {
        let is_principal = |name: &SmolStr| name.to_lowercase() == principal.to_lowercase();
        let needed = if !self.roles.is_empty() && !self.roles.iter().any(|role| person.roles.contains(role)) {
            format!("an approver with the role {}", self.role_names())
        } else if self.not_principal && person.name.as_ref().is_none_or(is_principal) {
            "a named approver other than the principal".to_owned()
        } else if self.count > 1 && person.name.is_none() {
            format!("{} named approvers", self.count)
        } else if self.passkey && !person.passkey {
            "the approver's passkey".to_owned()
        } else {
            return None;
        };
        Some(format!("this needs {needed}"))
    }

    /// How many more people have to approve, after `people` did.
    pub fn missing(&self, people: &[Person], principal: &str) -> u32 {
        let counted = people.iter().filter(|person| self.refuses(person, principal).is_none());
        let names: BTreeSet<_> = counted.map(|person| person.name.as_ref().map(|name| name.to_lowercase())).collect();
        self.count.saturating_sub(u32::try_from(names.len()).unwrap_or(u32::MAX))
    }

    /// Whether all approvals that are enough for this rule are enough for `other` too.
    pub fn covers(&self, other: &Approver) -> bool {
        let narrower = !self.roles.is_empty() && self.roles.iter().all(|role| other.roles.contains(role));
        (other.roles.is_empty() || narrower)
            && self.count >= other.count
            && self.not_principal >= other.not_principal
            && self.passkey >= other.passkey
    }

    fn role_names(&self) -> String {
        one_of(self.roles.iter().map(|role| quote(role)))
    }
}

impl fmt::Display for Approver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.count {
            1 => f.write_str("one person")?,
            count => write!(f, "{count} people")?,
        }
        let terms = [
            (!self.roles.is_empty()).then(|| format!(" with the role {}", self.role_names())),
            self.not_principal.then(|| " other than the principal".to_owned()),
            self.passkey.then(|| " with a passkey".to_owned()),
        ];
        f.write_str(&terms.into_iter().flatten().collect::<Vec<_>>().join(","))
    }
}

/// A rule's `remember` clause, as an approver is told of it. The rule's formula enforces its bounds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Remembering {
    /// `for 90d per principal`: the approver may let the approval outlive its conversation.
    pub lasting: Option<Lasting>,
    /// The amount of `up to`, as written.
    pub up_to: Option<SmolStr>,
    /// The condition of `while`, as written.
    pub condition: Option<SmolStr>,
}

/// How long, and for whom, a lasting approval holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lasting {
    /// Its lifetime.
    pub seconds: u64,
    /// [`Per::Principal`] or [`Per::Tenant`].
    pub per: Per,
}
