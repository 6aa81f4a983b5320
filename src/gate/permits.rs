//! What becomes of a permit: an executor redeems it, or its call does not run and its spends are given back.

use std::time::Duration;

use super::cache::Auth;
use super::step::split_store_error;
use super::{Caller, Gate, GateError};
use crate::engine::{CallRecord, DecisionBody, Effects, Entry, Ledger, ReleaseBody, RevocationBody, Spend};
use crate::model::{Verdict, from_json};
use crate::permit::Claims;
use crate::store::{Db, EntryRow, Kind, Lookup, NewEntry, StoreError, Tx};

/// How often lapsed permits are looked for, and how many are released in one transaction.
const SWEEP: Duration = Duration::from_secs(1);
const MAX_SWEPT: i64 = 64;

/// What the record says of a permit.
struct Permit {
    /// The sequence number of its decision.
    seq: i64,
    body: DecisionBody,
    /// Whether a source that the decision had in view has been revoked since.
    is_revoked: bool,
}

impl Gate {
    /// Uses up a permit, and gives its claims. A second time is a conflict.
    pub async fn redeem(&self, caller: Caller, token: String) -> Result<Claims, GateError> {
        self.use_permit(caller, token, |auth, claims, permit, tx| {
            if tx.now / 1000 >= claims.exp {
                return Err(GateError::forbidden("this permit has expired"));
            }
            if let Some(refusal) = auth.cache.frozen(&permit.body.principal, &permit.body.tool) {
                return Err(GateError::forbidden(&refusal.reason));
            }
            if permit.is_revoked {
                return Err(GateError::forbidden("this permit was given under a source that has been revoked"));
            }
            if !tx.mark_permit_used(&claims.jti, claims.exp)? {
                return Err(used_up());
            }
            let tenant = permit.body.principal.tenant.clone();
            let body = serde_json::json!({"jti": claims.jti, "digest": claims.digest}).to_string();
            tx.append(NewEntry { kind: Kind::Redemption, tenant, conversation: None, body, content: "{}".into() });
            Ok(())
        })
        .await
    }

    /// Notes that a permitted call did not run and never will. Its spends are given back, its result is no longer
    /// awaited, and its permit cannot be redeemed.
    pub async fn release(&self, caller: Caller, token: String) -> Result<Claims, GateError> {
        self.use_permit(caller, token, |_, claims, permit, tx| {
            let entry = tx.log()?.entry(permit.seq)?.ok_or_else(unknown)?;
            if release(tx, &entry, claims.exp, false)? { Ok(()) } else { Err(used_up()) }
        })
        .await
    }

    /// Releases the permits that have expired unredeemed, under [`super::Settings::release_unredeemed`].
    pub(crate) async fn release_lapsed(&self) -> Result<(), GateError> {
        let now = self.now() / 1000;
        while !self.read(move |db| db.lapsed_permits(now, 1)).await?.is_empty() {
            let swept = self.transact(Caller::Local, move |tx, _, _| {
                for (seq, unredeemed) in tx.db().lapsed_permits(now, MAX_SWEPT)? {
                    if let Some(entry) = if unredeemed { tx.log()?.entry(seq)? } else { None } {
                        release(tx, &entry, now, true)?;
                    }
                    tx.db().forget_permit(seq)?;
                }
                Ok(())
            });
            swept.await?;
        }
        Ok(())
    }

    /// Every second, gives back the spends of permits that expired unredeemed. This never ends: spawn it on tokio.
    pub async fn watch_permits(self) {
        loop {
            // The store has logged its failure, and the next round finds the same permits.
            let _ = self.release_lapsed().await;
            tokio::time::sleep(SWEEP).await;
        }
    }

    /// Runs `work` with the claims of `token`, if that is one of this gate's permits and `caller` is a host.
    async fn use_permit(
        &self,
        caller: Caller,
        token: String,
        work: fn(&Auth, &Claims, &Permit, &mut Tx) -> Result<(), GateError>,
    ) -> Result<Claims, GateError> {
        let outcome = async {
            let auth = self.authenticate_afresh(caller).await?;
            auth.identity.require_host()?;
            let foreign = |error| GateError::Forbidden(format!("this is not one of this gate's tokens: {error}"));
            let claims: Claims = auth.cache.jwks()?.open(&token).map_err(foreign)?;
            if claims.verdict != Verdict::Allow {
                return Err(GateError::forbidden("this token is a refusal, not a permit"));
            }
            let lookups = vec![Lookup::Redemption(claims.jti.clone())];
            let read = self.read(move |db| Ok((split_store_error(find_permit(db, &auth, &claims))?, auth, claims)));
            let (permit, auth, claims) = read.await?;
            let job = (auth, claims, permit?, work);
            let written = self.0.store.write_shared(job, lookups, |(auth, claims, permit, work), tx| {
                // A revocation, an erasure or a restore starts a new epoch,
                // so read the permit again if the epoch has changed.
                let is_current = auth.cache.holds_in(tx);
                split_store_error(auth.revalidate(tx).and_then(|auth| match is_current {
                    true => work(&auth, claims, permit, tx),
                    false => work(&auth, claims, &find_permit(tx.log()?, &auth, claims)?, tx),
                }))
            });
            let ((_, claims, ..), outcome) = written.await?;
            outcome.map(|()| claims)
        };
        self.count_error(outcome.await)
    }
}

fn used_up() -> GateError {
    GateError::Conflict("this permit has already been redeemed or released".into())
}

fn unknown() -> GateError {
    GateError::forbidden("this permit is not in the record")
}

/// The decision that gave a permit, if the permit is the caller's to use.
fn find_permit(db: &mut dyn Db, auth: &Auth, claims: &Claims) -> Result<Permit, GateError> {
    let seq = claims.jti.rsplit_once('.').and_then(|(_, seq)| seq.parse().ok()).ok_or_else(unknown)?;
    if seq < auth.cache.restore.seq {
        return Err(GateError::forbidden("this permit is from before the store was restored, and may have been used"));
    }
    let entry = db.bare_entry(seq)?.filter(|entry| entry.kind == Kind::Decision).ok_or_else(unknown)?;
    let body: DecisionBody = from_json(entry.body.as_bytes())?;
    if body.jti != claims.jti {
        return Err(unknown());
    }
    if !auth.identity.sees(&body.principal.tenant) {
        return Err(GateError::forbidden("this permit is for another tenant"));
    }
    Ok(Permit { seq, body, is_revoked: is_revoked(db, &entry)? })
}

fn is_revoked(db: &mut dyn Db, decision: &EntryRow) -> Result<bool, StoreError> {
    let Some(conversation) = &decision.conversation else { return Ok(false) };
    for (_, body) in db.bodies(conversation, Kind::Revocation, decision.seq)? {
        if from_json::<RevocationBody>(body.as_bytes())?.since < decision.seq {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Takes back what `decision` spent. `false` if its permit is used up.
fn release(tx: &mut Tx, decision: &EntryRow, expires: i64, lapsed: bool) -> Result<bool, StoreError> {
    let Some(Entry::Decision(body, content)) = decision.decode()? else { return Ok(false) };
    if !tx.mark_permit_used(&body.jti, expires)? {
        return Ok(false);
    }
    let DecisionBody { principal, call_id, digest, .. } = *body;
    let spends = content.into_iter().flat_map(|content| content.spends);
    let record = CallRecord { digest, decision: decision.seq, permit: None };
    let effects = Effects {
        spends: spends.map(|spend| Spend { amount: -spend.amount, ..spend }).collect(),
        spent_at: Some(decision.time),
        call: call_id.clone().filter(|_| decision.conversation.is_none()).map(|call_id| (principal, call_id, record)),
        ..Effects::default()
    };
    tx.apply(&decision.tenant, &effects)?;
    let body = serde_json::to_string(&ReleaseBody { decision: decision.seq, call_id, lapsed })?;
    let (tenant, conversation) = (decision.tenant.clone(), decision.conversation.clone());
    tx.append(NewEntry { kind: Kind::Release, tenant, conversation, body, content: "{}".into() });
    Ok(true)
}
