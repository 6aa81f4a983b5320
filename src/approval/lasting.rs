//! Listing and revoking lasting approvals.

use serde::{Deserialize, Serialize};
use serde_json::json;
use smol_str::SmolStr;

use crate::engine::Grant;
use crate::gate::{Caller, Gate, GateError};
use crate::model::is_name;

/// An approval that outlives its conversation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LastingApproval {
    /// Its id.
    pub id: SmolStr,
    /// Its tenant.
    pub tenant: SmolStr,
    /// The one principal that it holds for; `None` for everyone in the tenant.
    pub principal: Option<SmolStr>,
    /// The rule that no longer asks.
    pub rule: SmolStr,
    /// The value that it does not ask about.
    pub value: Option<String>,
    /// The largest amount that it covers.
    pub up_to: Option<String>,
    /// Which calls with that value it covers.
    pub bounds: String,
    /// Who gave it; `None` for the shared token.
    pub approver: Option<SmolStr>,
    /// The sequence number of the decision that asked.
    pub entry: i64,
    /// When it was given, in milliseconds since 1970.
    pub created: i64,
    /// When it ends.
    pub expires: i64,
}

/// The lasting approvals in force.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LastingList {
    /// Newest first.
    pub lasting: Vec<LastingApproval>,
}

impl From<Grant> for LastingApproval {
    fn from(
        Grant { id, tenant, principal, entry, value, approver, created, expires, offer, .. }: Grant,
    ) -> LastingApproval {
        let (principal, up_to) =
            ((!offer.whole_tenant).then_some(principal), offer.covers.up_to.map(|limit| limit.to_string()));
        let (rule, bounds) = (offer.rule, offer.bounds);
        LastingApproval { id, tenant, principal, rule, value, up_to, bounds, approver, entry, created, expires }
    }
}

impl Gate {
    /// The lasting approvals that an approver may see, less those whose rule has changed.
    pub async fn lasting_approvals(&self, caller: Caller) -> Result<LastingList, GateError> {
        let identity = self.identify(caller).await?;
        identity.require_approver()?;
        let (tenant, now, program) = (identity.tenant().cloned(), self.now(), self.program());
        let grants = self.read(move |db| db.grants(tenant.as_deref(), now)).await?;
        // A CLI command opens the store with an empty policy. With no rules to compare with, list every approval.
        let holds = |grant: &Grant| {
            program.rules.is_empty() || program.rules.iter().any(|rule| rule.meaning == grant.offer.meaning)
        };
        Ok(LastingList { lasting: grants.into_iter().filter(holds).map(Into::into).collect() })
    }

    /// Ends a lasting approval. Any approver who sees it may.
    pub async fn revoke_lasting(&self, caller: Caller, id: SmolStr) -> Result<LastingApproval, GateError> {
        self.transact(caller, move |tx, _, identity| {
            let approver = identity.require_approver()?.name;
            let grant = if is_name(&id) { tx.db().grant(&id)? } else { None };
            let grant =
                grant.filter(|grant| identity.sees(&grant.tenant)).ok_or(GateError::NotFound("lasting approval"))?;
            tx.db().remove_grant(&id)?;
            tx.append_operation(
                Some(&grant.tenant),
                &json!({"order": "revoke_lasting", "id": id, "approver": approver}),
            );
            Ok(grant.into())
        })
        .await
    }
}
