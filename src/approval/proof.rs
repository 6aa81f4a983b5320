//! Who gives an answer: the caller, a person for whom a bot speaks, or the holder of a passkey.

use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, StrExt};

use crate::auth::{Assertion, Passkey, approval_challenge};
use crate::engine::{ApprovalBody, ApprovalRecord, Ruling};
use crate::gate::{GateError, Identity};
use crate::lang::Person;
use crate::model::is_name;
use crate::store::Db;

/// What an answer can bring besides its caller's credential.
#[derive(Clone, Debug)]
pub enum Proof {
    /// A bot's claim that the approver with this name gave the answer.
    OnBehalfOf(SmolStr),
    /// The approver's signature over the request.
    Passkey(Assertion),
}

/// An approver's own signature, with all that is needed to check it. A stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signed {
    /// The passkey that made it.
    pub key: Passkey,
    /// What the authenticator gave for [`approval_challenge`].
    pub assertion: Assertion,
    /// Whether they chose a lasting approval.
    pub lasting: bool,
}

/// The body of an approval as it is recorded. The engine does not read the signature.
#[derive(Debug, Serialize, Deserialize)]
pub struct SignedBody {
    /// The answer.
    #[serde(flatten)]
    pub body: ApprovalBody,
    /// The approver's signature, if they gave one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passkey: Option<Signed>,
}

/// The person whose answer `ruling` is, and their signature once it has been checked.
pub(super) fn who_answers(
    db: &mut dyn Db,
    identity: &Identity,
    request: &ApprovalRecord,
    ruling: &Ruling,
    proof: Option<Proof>,
) -> Result<(Person, Option<Signed>), GateError> {
    match (identity, proof) {
        (Identity::Bot { .. }, Some(Proof::OnBehalfOf(name))) => {
            let found =
                if is_name(&name) { db.approver(&request.tenant, &name.trim().to_lowercase_smolstr())? } else { None };
            let row =
                found.ok_or_else(|| GateError::forbidden("`approver` is not an approver of this request's tenant"))?;
            Ok((Person { name: Some(row.name), roles: row.roles, passkey: false }, None))
        }
        (Identity::Bot { .. }, _) => {
            Err(GateError::Invalid("a bot names the person for whom it answers, in `approver`".into()))
        }
        (_, Some(Proof::OnBehalfOf(_))) => Err(GateError::forbidden("only a bot's token answers for someone else")),
        (_, None) => Ok((identity.require_approver()?, None)),
        (_, Some(Proof::Passkey(assertion))) => {
            let person = identity.require_approver()?;
            let login = person.name.clone().unwrap_or_default().to_lowercase();
            let mut own = db.passkeys::<Passkey>(Some((&request.tenant, &login)))?.into_iter().map(|row| row.passkey);
            let key = own
                .find(|key| key.id == assertion.id)
                .ok_or_else(|| GateError::forbidden("this passkey is not one of yours"))?;
            key.verify(&assertion, &approval_challenge(&request.id, &request.digest, ruling.lasting))
                .map_err(|why| GateError::Forbidden(format!("the signature was refused: {why}")))?;
            Ok((Person { passkey: true, ..person }, Some(Signed { key, assertion, lasting: ruling.lasting })))
        }
    }
}
