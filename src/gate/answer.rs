//! What the gate answers about a call.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::engine::{ApprovalRecord, Assessment, Status};
use crate::model::Verdict;

/// The approval that a decision asks for or used.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApprovalRef {
    /// Its id.
    pub id: SmolStr,
    /// Where a person finds it. The HTTP door puts its own address before the path.
    pub url: String,
    /// Where it stands.
    pub status: Status,
    /// When it lapses, in milliseconds since 1970.
    pub expires: i64,
    /// What an approval covers beyond this one call, as a sentence for whoever approves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remembers: Option<String>,
    /// What a lasting approval covers, if one can be chosen or was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lasting: Option<String>,
    /// Whether it opened before the call's checks ended. Asking again waits for them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub checking: bool,
}

impl From<&ApprovalRecord> for ApprovalRef {
    fn from(record: &ApprovalRecord) -> ApprovalRef {
        let ApprovalRecord { id, status, expires, terms, .. } = record;
        let remembers = terms.remembers().filter(|_| *status != Status::Rejected);
        ApprovalRef {
            id: id.clone(),
            url: format!("/approvals/{id}"),
            status: *status,
            expires: *expires,
            remembers,
            lasting: terms.lasting(),
            checking: *status == Status::Pending && terms.checking_until.is_some(),
        }
    }
}

/// A recorded, signed decision.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Answer {
    /// The verdict and its grounds.
    #[serde(flatten)]
    pub assessment: Assessment,
    /// The call's digest.
    pub digest: String,
    /// A JWS: a permit if the verdict is `allow`, else a signed refusal.
    pub token: String,
    /// The decision's sequence number in the record.
    pub entry: i64,
    /// See [`Assessment::message`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The approval that it asks for or used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalRef>,
    /// `false` in observe mode: the verdict is recorded, and the call may run whatever it is.
    #[serde(default = "enforced", skip_serializing_if = "Clone::clone")]
    pub enforced: bool,
}

fn enforced() -> bool {
    true
}

impl Answer {
    /// Whether a door lets the call through.
    pub fn may_run(&self) -> bool {
        self.verdict == Verdict::Allow || !self.enforced
    }
}

impl std::ops::Deref for Answer {
    type Target = Assessment;

    fn deref(&self) -> &Assessment {
        &self.assessment
    }
}
