//! Adding, listing and removing approvers' passkeys. Each change is on the record, which is what an audit believes.

use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, StrExt};

use super::{Assertion, Passkey, enrolment_challenge};
use crate::gate::{Caller, Gate, GateError, Identity};
use crate::store::{PasskeyRow, StoreError, Tx};

const MAX_PASSKEYS: usize = 10;

/// The body of an entry that changes an approver's passkeys. A stored format.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "order", rename_all = "snake_case")]
pub enum PasskeyOrder {
    /// They added one.
    AddPasskey {
        /// Their name in lower case.
        name: SmolStr,
        /// The new passkey.
        passkey: Passkey,
        /// A signature over the new passkey by one that the approver already had.
        voucher: Option<Assertion>,
    },
    /// An operator removed all of theirs.
    RemovePasskeys {
        /// Their name in lower case.
        name: SmolStr,
    },
}

/// Whose a passkey is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Enrolled {
    /// Their tenant.
    pub tenant: SmolStr,
    /// Their name in lower case.
    pub name: SmolStr,
    /// See [`Passkey::fingerprint`].
    pub fingerprint: String,
}

impl Passkey {
    /// Checks that this may join `held`, the passkeys of one approver: any but their first needs another's signature.
    pub fn check_voucher(
        &self,
        (tenant, login): (&str, &str),
        held: &[Passkey],
        voucher: Option<&Assertion>,
    ) -> Result<(), &'static str> {
        if held.is_empty() {
            return Ok(());
        }
        let found = voucher.and_then(|voucher| Some((held.iter().find(|key| key.id == voucher.id)?, voucher)));
        let (key, voucher) = found.ok_or("none of the approver's passkeys has signed for the new one")?;
        key.verify(voucher, &enrolment_challenge(tenant, login, self))
    }
}

fn account(identity: &Identity) -> Result<(SmolStr, SmolStr), GateError> {
    let account = identity.tenant().cloned().zip(identity.approver_name().map(|name| name.to_lowercase_smolstr()));
    account.ok_or_else(|| GateError::forbidden("only an approver who has signed in by name has passkeys"))
}

impl Gate {
    /// The passkeys of the approver `identity`.
    pub(crate) async fn passkeys_of(&self, identity: &Identity) -> Result<Vec<PasskeyRow<Passkey>>, GateError> {
        let Ok((tenant, login)) = account(identity) else { return Ok(Vec::new()) };
        self.read(move |db| db.passkeys(Some((&tenant, &login)))).await
    }

    /// Every approver's passkeys.
    pub(crate) async fn passkeys(&self) -> Result<Vec<Enrolled>, GateError> {
        let enrolled = |row: PasskeyRow<Passkey>| Enrolled {
            tenant: row.tenant,
            name: row.login,
            fingerprint: row.passkey.fingerprint(),
        };
        Ok(self.read(|db| db.passkeys(None)).await?.into_iter().map(enrolled).collect())
    }

    /// Adds a passkey for `caller`. If they have one already, `voucher` is its signature for the new one.
    pub(crate) async fn add_passkey(
        &self,
        caller: Caller,
        passkey: Passkey,
        voucher: Option<Assertion>,
    ) -> Result<(), GateError> {
        if !passkey.is_usable() {
            return Err(GateError::Invalid("this is not an ES256, EdDSA or RS256 passkey".into()));
        }
        self.transact(caller, move |tx, _, identity| {
            let ((tenant, login), created) = (account(identity)?, tx.now);
            let held: Vec<Passkey> =
                tx.db().passkeys(Some((&tenant, &login)))?.into_iter().map(|row| row.passkey).collect();
            if held.len() >= MAX_PASSKEYS || held.iter().any(|key| key.id == passkey.id) {
                return Err(GateError::Conflict(format!("you have this passkey already, or {MAX_PASSKEYS} others")));
            }
            passkey.check_voucher((&tenant, &login), &held, voucher.as_ref()).map_err(GateError::forbidden)?;
            tx.db().add_passkey(
                &passkey.id,
                &PasskeyRow { tenant: tenant.clone(), login: login.clone(), created, passkey: &passkey },
            )?;
            let voucher = voucher.filter(|_| !held.is_empty());
            tx.append_operation(
                Some(&tenant),
                &serde_json::to_value(PasskeyOrder::AddPasskey { name: login, passkey, voucher })?,
            );
            Ok(())
        })
        .await
    }

    /// Removes all of an approver's passkeys, so that they can start again after losing them.
    pub(crate) async fn remove_passkeys(&self, tenant: SmolStr, name: SmolStr) -> Result<(), GateError> {
        let removed = self
            .transact(Caller::Local, move |tx, _, _| Ok(remove_passkeys(tx, &tenant, &name.to_lowercase_smolstr())?));
        removed.await?.then_some(()).ok_or(GateError::NotFound("passkey of that approver"))
    }
}

/// Removes an approver's passkeys, and returns whether there were any.
pub(super) fn remove_passkeys(tx: &mut Tx, tenant: &str, login: &SmolStr) -> Result<bool, StoreError> {
    let any = tx.db().remove_passkeys(tenant, login)? > 0;
    if any {
        tx.append_operation(Some(tenant), &serde_json::to_value(PasskeyOrder::RemovePasskeys { name: login.clone() })?);
    }
    Ok(any)
}
