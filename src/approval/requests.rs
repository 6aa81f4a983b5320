//! One request: reading it, waiting for it, and settling it.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::proof::{Proof, SignedBody, who_answers};
use crate::engine::{
    ApprovalBody, ApprovalRecord, ApprovalView, Effects, Entry, Ledger, Reason, Ruling, Settlement, Status, Terms,
};
use crate::gate::{Caller, Gate, GateError, Identity};
use crate::lang::Person;
use crate::model::{from_json, is_name};
use crate::store::{Db, Kind, NewEntry, StoreError, Tx};

/// How often a waiter looks for what another server has settled.
const POLL: Duration = Duration::from_millis(250);

/// A request for approval, as one caller may see it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    /// Its id.
    pub id: SmolStr,
    /// Where it stands.
    pub status: Status,
    /// The call's digest.
    pub digest: String,
    /// The tool.
    pub tool: SmolStr,
    /// The rules that ask.
    pub rules: Vec<Reason>,
    /// The call's tenant.
    pub tenant: SmolStr,
    /// The call's principal.
    pub principal: SmolStr,
    /// The call's conversation.
    pub conversation: Option<SmolStr>,
    /// Milliseconds since 1970.
    pub created: i64,
    /// When it lapses.
    pub expires: i64,
    /// Every role that its rules name.
    pub roles: BTreeSet<SmolStr>,
    /// Whether a rule needs someone other than the principal.
    pub not_principal: bool,
    /// Whose approval it still needs, as phrases. There are none if any one approver will do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<String>,
    /// The names of those who have approved; `None` for the shared token.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approved_by: Vec<Option<SmolStr>>,
    /// What an approval covers beyond this one call, as a sentence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remembers: Option<String>,
    /// What a lasting approval covers, if one can be chosen or was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lasting: Option<String>,
    /// Whether it cannot be approved yet, because a check of the call is still running.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub checking: bool,
    /// Who settled it.
    pub settlement: Option<Settlement>,
    /// The call and its sources. An agent does not get this, and it is gone once pruned. A list leaves out
    /// large arguments.
    pub shown: Option<ApprovalView>,
    #[serde(skip)]
    terms: Terms,
}

impl Approval {
    /// `record` at the time `now`, if `identity` may see it.
    pub(crate) fn seen_by(identity: &Identity, record: ApprovalRecord, now: i64) -> Result<Approval, GateError> {
        require_visible(identity, &record)?;
        let (status, checking, terms) = (record.status_at(now), record.is_checking(now), record.terms);
        let shown = record.shown.filter(|_| !matches!(identity, Identity::Conversation { .. }));
        let shown: Option<ApprovalView> = shown.map(|json| from_json(json.as_bytes())).transpose()?;
        // Prefer the view's copy of each reason, which has the call's values filled in.
        let with_values = |rule: &Reason| {
            shown.iter().flat_map(|shown| &shown.rules).find(|own| own.name == rule.name).unwrap_or(rule).clone()
        };
        let rules = terms.rules.iter().map(with_values).collect();
        let missing = terms.missing(&record.principal).into_iter().filter(|approver| *approver != Default::default());
        // What an approval remembers still applies after it expires unused, so this cannot go by `status` alone.
        let was_approved = match terms.approved_by.is_empty() {
            true => record.settlement.is_some(),
            false => terms.missing(&record.principal).is_empty(),
        };
        let stands = status == Status::Pending || (was_approved && status != Status::Rejected);
        Ok(Approval {
            status,
            checking,
            id: record.id,
            digest: record.digest,
            tool: terms.tool.clone(),
            rules,
            tenant: record.tenant,
            conversation: Some(record.conversation).filter(|id| !id.is_empty()),
            created: record.created,
            expires: record.expires,
            roles: terms.roles.clone(),
            not_principal: terms.not_principal,
            needs: missing.filter(|_| status == Status::Pending).map(|approver| approver.to_string()).collect(),
            approved_by: terms.approved_by.iter().map(|person| person.name.clone()).collect(),
            remembers: terms.remembers().filter(|_| stands),
            lasting: terms.lasting().filter(|_| stands),
            principal: record.principal,
            settlement: record.settlement.filter(|_| status != Status::Pending),
            shown,
            terms,
        })
    }

    /// Whether everyone whom it needs has approved it, even if it has expired since.
    pub fn is_approved(&self) -> bool {
        self.status != Status::Rejected
            && self.settlement.is_some()
            && (self.approved_by.is_empty() || self.terms.missing(&self.principal).is_empty())
    }

    /// Whether an approval that it still needs must be signed with a passkey.
    pub fn needs_passkey(&self) -> bool {
        self.terms.missing(&self.principal).iter().any(|approver| approver.passkey)
    }

    /// Whether any one approver will do, even one who has not signed in.
    pub fn needs_no_named_approver(&self) -> bool {
        self.needs.is_empty() && self.roles.is_empty() && !self.not_principal
    }

    /// Why `identity` may not approve this, even with a passkey, if there is a reason. Any approver may reject it.
    pub fn barred(&self, identity: &Identity) -> Option<String> {
        match identity.require_approver() {
            Ok(person) => {
                let passkey = person.name.is_some() && self.needs_passkey();
                self.terms.why_cannot_approve(&Person { passkey, ..person }, &self.principal)
            }
            Err(error) => Some(error.to_string()),
        }
    }
}

impl Gate {
    /// The request `id`. While it is pending, waits up to `wait` for a person.
    pub async fn approval(&self, caller: Caller, id: SmolStr, wait: Duration) -> Result<Approval, GateError> {
        let identity = self.identify(caller).await?;
        let started = std::time::Instant::now();
        let mut changed = self.approvals_changed().subscribe();
        let (id, identity) = (&id, &identity);
        let read = |shown: bool| async move {
            let id = is_name(id).then(|| id.clone()).ok_or(GateError::NotFound("approval"))?;
            let record = self.read(move |db| if shown { db.approval(&id) } else { db.approval_without_view(&id) });
            let record = record.await?.ok_or(GateError::NotFound("approval"))?;
            Ok::<_, GateError>((record.seq, Approval::seen_by(identity, record, self.now())?))
        };
        // Poll without the view, which can be as large as a request. It is read once, below, if the caller may see it.
        while started.elapsed() < wait && read(false).await?.1.status == Status::Pending {
            let _ = tokio::time::timeout(wait.saturating_sub(started.elapsed()).min(POLL), changed.changed()).await;
        }
        let (seq, mut approval) = read(!matches!(identity, Identity::Conversation { .. })).await?;
        if let Some(shown) = approval.shown.take_if(|shown| shown.args_omitted) {
            approval.shown = self.read(move |db| with_args(db, seq, shown)).await?;
        }
        Ok(approval)
    }

    /// Approves or rejects the request `id`.
    pub async fn settle(&self, caller: Caller, id: SmolStr, ruling: Ruling) -> Result<Approval, GateError> {
        self.settle_with(caller, id, ruling, None).await
    }

    /// Like [`Gate::settle`], with a `proof`: the approver for whom a bot answers, or a passkey signature.
    pub(crate) async fn settle_with(
        &self,
        caller: Caller,
        id: SmolStr,
        ruling: Ruling,
        proof: Option<Proof>,
    ) -> Result<Approval, GateError> {
        let settled = self.transact(caller, move |tx, _, identity| settle(tx, identity, &id, ruling, proof));
        settled.await.inspect(|_| self.approvals_changed().send_replace(()))
    }

    /// Expires the request `id` now if it is pending. For when whoever showed it knows that nobody will answer.
    pub(crate) async fn withdraw(&self, id: SmolStr) -> Result<(), GateError> {
        let withdrawn = self.transact(Caller::Local, move |tx, _, _| {
            let Some(mut record) = tx.db().approval_without_view(&id)? else { return Ok(()) };
            let Some(body) = record.withdraw() else { return Ok(()) };
            Ok(append(tx, &body, "{}".into(), Effects { changed: vec![record], ..Effects::default() })?)
        });
        withdrawn.await.inspect(|()| self.approvals_changed().send_replace(()))
    }
}

fn require_visible(identity: &Identity, record: &ApprovalRecord) -> Result<(), GateError> {
    let is_foreign = matches!(identity, Identity::Conversation { id, .. } if *id != record.conversation);
    if identity.sees(&record.tenant) && !is_foreign { Ok(()) } else { Err(GateError::NotFound("approval")) }
}

/// `shown` with the arguments of the decision `seq`, unless they have been pruned.
fn with_args(db: &mut dyn Db, seq: i64, shown: ApprovalView) -> Result<Option<ApprovalView>, StoreError> {
    let Some(Entry::Decision(_, Some(content))) = db.entry(seq)?.map(|entry| entry.decode()).transpose()?.flatten()
    else {
        return Ok(None);
    };
    Ok(Some(ApprovalView { args: std::sync::Arc::unwrap_or_clone(content.args), args_omitted: false, ..shown }))
}

fn settle(
    tx: &mut Tx,
    identity: &Identity,
    id: &str,
    ruling: Ruling,
    proof: Option<Proof>,
) -> Result<Approval, GateError> {
    let bot = if let Identity::Bot { name, .. } = identity { Some(name.clone()) } else { None };
    if bot.is_none() {
        identity.require_approver()?;
    }
    let record = if is_name(id) { tx.db().approval(id)? } else { None };
    let mut record = record.ok_or(GateError::NotFound("approval"))?;
    require_visible(identity, &record)?;
    let (person, passkey) = who_answers(tx.db(), identity, &record, &ruling, proof)?;
    let (body, mut grants) = record.settle(person, ruling, tx.now)?;
    record.settlement.iter_mut().for_each(|settlement| settlement.via.clone_from(&bot));
    let body = SignedBody { body: ApprovalBody { via: bot, ..body }, passkey };
    let approval = Approval::seen_by(identity, record.clone(), tx.now)?;
    for grant in &mut grants {
        let memory = approval.shown.as_ref().and_then(|shown| shown.remember.get(grant.offer.place));
        grant.value = memory.map(|memory| memory.value.clone());
    }
    let settlement = serde_json::to_string(&record.settlement)?;
    append(tx, &body, settlement, Effects { changed: vec![record], grants, ..Effects::default() })?;
    Ok(approval)
}

/// Records a change to the one request of `effects`.
fn append(tx: &mut Tx, body: &impl Serialize, content: String, effects: Effects) -> Result<(), StoreError> {
    let Some(ApprovalRecord { tenant, conversation, .. }) = effects.changed.first() else { return Ok(()) };
    tx.apply(tenant, &effects)?;
    let (tenant, conversation) = (tenant.clone(), Some(conversation.clone()).filter(|id| !id.is_empty()));
    tx.append(NewEntry {
        kind: Kind::Approval,
        tenant,
        conversation,
        body: serde_json::to_string(body)?,
        content: content.into(),
    });
    Ok(())
}
