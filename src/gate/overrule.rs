//! An approver's overruling of a finding.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Caller, Gate, GateError};
use crate::engine::{History, Warning, require_short_note};
use crate::model::{Finding, Overruling};

/// A passage that a check has refuted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refutation {
    /// Names the passage, for overruling it.
    pub id: String,
    /// The passage, and why it failed.
    #[serde(flatten)]
    pub warning: Warning,
    /// What checked it.
    pub model: String,
}

/// The refutations that stand in one conversation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RefutationList {
    /// Oldest first.
    pub findings: Vec<Refutation>,
}

/// Which finding an approver overrules, and why.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an overruling: {\"finding\", \"note\"?}")]
pub struct Overrule {
    /// Its [`Refutation::id`].
    pub finding: String,
    /// Their note.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Refutation {
    fn new(history: &History, finding: &Finding) -> Refutation {
        Refutation { id: finding.id(), warning: Warning::new(history, finding), model: finding.model.clone() }
    }
}

impl Gate {
    /// The refutations that stand in `conversation`, for an approver.
    pub(crate) async fn refutations(&self, caller: Caller, conversation: SmolStr) -> Result<RefutationList, GateError> {
        let auth = self.authenticate(caller).await?;
        auth.identity.require_approver()?;
        let lease = self.lease(&auth, &self.program(), &conversation, true).await?;
        let history = lease.history()?;
        Ok(RefutationList { findings: history.refutations().map(|found| Refutation::new(history, found)).collect() })
    }

    /// Makes a refuted passage merely doubted, in `conversation` and its descendants, and records who did.
    pub(crate) async fn overrule(
        &self,
        caller: Caller,
        conversation: SmolStr,
        Overrule { finding, note }: Overrule,
    ) -> Result<Refutation, GateError> {
        let auth = self.authenticate(caller).await?;
        let approver = auth.identity.require_approver()?.name;
        require_short_note(note.as_deref())?;
        let lease = self.lease(&auth, &self.program(), &conversation, true).await?;
        let found = lease.history()?.refutations().find(|found| found.id() == finding);
        let found = found.ok_or(GateError::NotFound("finding"))?.clone();
        let refutation = Refutation::new(lease.history()?, &found);
        drop(lease);
        let overruled = Some(Overruling { approver, note });
        let finding = Finding { refuted: false, doubted: true, key: None, overruled, ..found };
        self.append_findings(auth, &conversation, vec![finding], None).await?;
        Ok(refutation)
    }
}
