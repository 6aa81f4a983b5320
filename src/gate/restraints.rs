//! What an operator's freezes and revocations stop, whatever the policy says.

use foldhash::HashSet;

use super::state::State;
use super::{DecisionBody, GateError, Identity, RevocationBody};
use crate::eval::Refusal;
use crate::model::{Principal, from_json};
use crate::store::{Freeze, Kind, StoreError, Target, Tx};

/// The name of the built-in reason.
pub(super) const FROZEN: &str = "frozen";

/// The freezes in force.
#[derive(Default)]
pub(super) struct Freezes(pub HashSet<Freeze>);

impl Freezes {
    /// The denial for a call, if its tool or principal is frozen.
    pub fn refusal(&self, principal: &Principal, tool: &str) -> Option<Refusal> {
        if self.0.is_empty() {
            return None;
        }
        let holds = |target, name: &str| {
            let tenants = [None, Some(principal.tenant.clone())];
            tenants.into_iter().any(|tenant| self.0.contains(&Freeze { target, name: name.into(), tenant }))
        };
        if holds(Target::Tool, tool) {
            return Some(Refusal::deny(FROZEN, "An operator has frozen this tool."));
        }
        holds(Target::Principal, &principal.id).then(|| Refusal::deny(FROZEN, "An operator has frozen this principal."))
    }
}

/// A token's id ends with its decision's place in the record, which saves an index on every decision.
pub(super) fn token_id(mut random: String, entry: i64) -> String {
    random.push('.');
    random.push_str(itoa::Buffer::new().format(entry));
    random
}

/// Checks that the permit `jti` is in the record, is `identity`'s to redeem, and has not been frozen or revoked since.
/// Gives its principal.
pub(super) fn check_permit(tx: &mut Tx, state: &State, identity: &Identity, jti: &str) -> Result<Principal, GateError> {
    let unknown = || GateError::forbidden("this permit is not in the record");
    let seq = jti.rsplit_once('.').and_then(|(_, seq)| seq.parse().ok()).ok_or_else(unknown)?;
    let entry = tx.log()?.entry(seq)?.filter(|entry| entry.kind == Kind::Decision).ok_or_else(unknown)?;
    let body: DecisionBody = from_json(entry.body.as_bytes())?;
    if body.jti != jti {
        return Err(unknown());
    }
    if !identity.sees(&body.principal.tenant) {
        return Err(GateError::forbidden("this permit is for another tenant"));
    }
    if let Some(refusal) = state.freezes.refusal(&body.principal, &body.tool) {
        return Err(GateError::forbidden(&refusal.reason));
    }
    if is_revoked(tx, entry.conversation.as_deref(), seq)? {
        return Err(GateError::forbidden("this permit was given under a source that has been revoked"));
    }
    Ok(body.principal)
}

/// Whether a source that the decision `seq` had in view has been revoked since.
pub(super) fn is_revoked(tx: &mut Tx, conversation: Option<&str>, seq: i64) -> Result<bool, StoreError> {
    let Some(conversation) = conversation else { return Ok(false) };
    for (_, body) in tx.log()?.bodies(conversation, Kind::Revocation, seq)? {
        if from_json::<RevocationBody>(body.as_bytes())?.since < seq {
            return Ok(true);
        }
    }
    Ok(false)
}
