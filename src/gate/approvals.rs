//! An approval covers one digest, in one conversation, for the rules and evidence that were shown, once, until it expires.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{ApprovalBody, ApprovalRef, Caller, Case, Gate, GateError, Identity, Reason, Remember, Shown};
use crate::eval::{Decision, Matched};
use crate::model::{Trust, Verdict, from_json, is_name};
use crate::permit::{canonical, random_id, sha256_hex};
use crate::store::{ApprovalRow, Kind, NewEntry, Status, Tx};

/// The most requests that may wait for one principal.
const MAX_PENDING: i64 = 1000;
/// The most bytes in an approver's note.
const MAX_NOTE: usize = 4096;
/// How often a waiter looks for what another server has settled.
const POLL: Duration = Duration::from_millis(250);

/// What an approval covers, and who may give it. A stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    /// The tool.
    pub tool: SmolStr,
    /// The rules that ask.
    pub rules: Vec<Reason>,
    /// Each reason to ask that the approver is shown. The call may come back with fewer, never with others.
    pub grounds: BTreeSet<String>,
    /// What is not asked about again once it is approved.
    pub remember: Vec<Remember>,
    /// The roles that the approver must have.
    pub roles: BTreeSet<SmolStr>,
    /// Whether the approver must be someone other than the principal.
    pub not_principal: bool,
}

/// A person's answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a decision: {\"digest\", \"decision\", \"note\"?}")]
pub struct Ruling {
    /// The digest that they were shown.
    pub digest: String,
    /// `true` for `approve`, `false` for `reject`.
    #[serde(rename = "decision", with = "decision")]
    pub approve: bool,
    /// Their note.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

mod decision {
    use serde::{Deserialize, Deserializer, Serializer};

    #[derive(Deserialize)]
    #[serde(rename_all = "lowercase")]
    enum Word {
        Approve,
        Reject,
    }

    pub fn serialize<S: Serializer>(approve: &bool, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(if *approve { "approve" } else { "reject" })
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
        Ok(matches!(Word::deserialize(input)?, Word::Approve))
    }
}

/// Who settled a request. A stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settlement {
    /// Their name; `None` for the shared token.
    pub approver: Option<SmolStr>,
    /// Milliseconds since 1970.
    pub time: i64,
    /// Their note.
    pub note: Option<String>,
}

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
    /// The roles that the approver must have.
    pub roles: BTreeSet<SmolStr>,
    /// Whether the approver must be someone other than the principal.
    pub not_principal: bool,
    /// Who settled it.
    pub settlement: Option<Settlement>,
    /// The call and its sources. An agent does not get this, and it is gone once pruned. A list leaves out
    /// a large one.
    pub shown: Option<Shown>,
}

impl Approval {
    /// `row` at the time `now`, if `identity` may see it.
    pub(super) fn seen_by(identity: &Identity, row: ApprovalRow, now: i64) -> Result<Approval, GateError> {
        let agent = if let Identity::Conversation { id, .. } = identity { Some(id) } else { None };
        if !identity.sees(&row.tenant) || agent.is_some_and(|id| *id != row.conversation) {
            return Err(GateError::NotFound("approval"));
        }
        let terms: Terms = from_json(row.terms.as_bytes())?;
        Ok(Approval {
            status: row.status_at(now),
            id: row.id,
            digest: row.digest,
            tool: terms.tool,
            rules: terms.rules,
            tenant: row.tenant,
            principal: row.principal,
            conversation: Some(row.conversation).filter(|id| !id.is_empty()),
            created: row.created,
            expires: row.expires,
            roles: terms.roles,
            not_principal: terms.not_principal,
            settlement: row.settlement.map(|json| from_json(json.as_bytes())).transpose()?,
            shown: row.shown.filter(|_| agent.is_none()).map(|json| from_json(json.as_bytes())).transpose()?,
        })
    }

    /// Why `identity` may not approve this, if there is a reason. Any approver who sees a request may reject it.
    pub fn barred(&self, identity: &Identity) -> Option<String> {
        let (name, roles) = match identity {
            Identity::Local => return None,
            Identity::Approver { name, roles, .. } => (name, roles),
            _ => return Some("this needs an approver's credential".into()),
        };
        if let Some(role) = self.roles.iter().find(|role| !roles.contains(role)) {
            return Some(format!("this needs an approver with the role `{role}`"));
        }
        let other = name.as_ref().is_some_and(|name| name.to_lowercase() != self.principal.to_lowercase());
        (self.not_principal && !other).then(|| "this needs a named approver other than the principal".into())
    }
}

impl Identity {
    /// The name that it signed in with.
    pub fn approver_name(&self) -> Option<&SmolStr> {
        if let Identity::Approver { name, .. } = self { name.as_ref() } else { None }
    }

    pub(super) fn require_approver(&self) -> Result<(), GateError> {
        match self {
            Identity::Local | Identity::Approver { .. } => Ok(()),
            _ => Err(GateError::forbidden("this needs an approver's credential")),
        }
    }
}

impl Gate {
    /// The request `id`. While it is pending, waits up to `wait` for a person.
    pub async fn approval(&self, caller: Caller, id: SmolStr, wait: Duration) -> Result<Approval, GateError> {
        let identity = self.identify(caller).await?;
        let started = std::time::Instant::now();
        let mut changed = self.0.approvals_changed.subscribe();
        let (id, identity) = (&id, &identity);
        let read = |shown: bool| async move {
            let id = is_name(id).then(|| id.clone()).ok_or(GateError::NotFound("approval"))?;
            let row = self.0.store.read(move |db| if shown { db.approval(&id) } else { db.approval_unshown(&id) });
            Approval::seen_by(identity, row.await?.ok_or(GateError::NotFound("approval"))?, self.now())
        };
        // What is shown can be as large as a request, so it is read once, and only for someone who gets it.
        while started.elapsed() < wait && read(false).await?.status == Status::Pending {
            let _ = tokio::time::timeout(wait.saturating_sub(started.elapsed()).min(POLL), changed.changed()).await;
        }
        read(!matches!(identity, Identity::Conversation { .. })).await
    }

    /// Approves or rejects the request `id`.
    pub async fn settle(&self, caller: Caller, id: SmolStr, ruling: Ruling) -> Result<Approval, GateError> {
        let settled = self.transact(caller, move |tx, _, identity| settle(tx, identity, &id, ruling)).await?;
        self.0.approvals_changed.send_replace(());
        Ok(settled)
    }

    /// Lets the request `id` lapse now, if it still waits: the door that showed it knows that nobody will answer.
    pub async fn withdraw(&self, id: SmolStr) -> Result<(), GateError> {
        self.transact(Caller::Local, move |tx, _, _| {
            let waiting = tx.db().approval(&id)?.filter(|row| row.status == Status::Pending);
            Ok(waiting
                .map_or(Ok(()), |row| tx.db().update_approval(&ApprovalRow { status: Status::Expired, ..row }))?)
        })
        .await?;
        self.0.approvals_changed.send_replace(());
        Ok(())
    }
}

fn settle(tx: &mut Tx, identity: &Identity, id: &str, ruling: Ruling) -> Result<Approval, GateError> {
    identity.require_approver()?;
    let approver = identity.approver_name().cloned();
    if ruling.note.as_ref().is_some_and(|note| note.len() > MAX_NOTE) {
        return Err(GateError::Invalid(format!("a note has at most {MAX_NOTE} bytes")));
    }
    let row = if is_name(id) { tx.db().approval(id)? } else { None };
    let mut row = row.ok_or(GateError::NotFound("approval"))?;
    let approval = Approval::seen_by(identity, row.clone(), tx.now)?;
    if let Some(why) = approval.barred(identity).filter(|_| ruling.approve) {
        return Err(GateError::Forbidden(why));
    }
    if ruling.digest != row.digest {
        return Err(GateError::Conflict("this is not the digest of the call that waits".into()));
    }
    if approval.status != Status::Pending {
        return Err(GateError::Conflict(format!("this request is already {}", approval.status.as_str())));
    }
    let settlement =
        serde_json::to_string(&Settlement { approver: approver.clone(), time: tx.now, note: ruling.note })?;
    row.status = if ruling.approve { Status::Approved } else { Status::Rejected };
    row.settlement = Some(settlement.clone());
    tx.db().update_approval(&row)?;
    let remember = if ruling.approve { from_json::<Terms>(row.terms.as_bytes())?.remember } else { Vec::new() };
    let body = serde_json::to_string(&ApprovalBody {
        id: approval.id,
        digest: approval.digest,
        status: row.status,
        approver,
        remember,
    })?;
    tx.append(NewEntry {
        kind: Kind::Approval,
        tenant: approval.tenant,
        conversation: approval.conversation,
        body,
        content: settlement,
    });
    Approval::seen_by(identity, row, tx.now)
}

/// What people have said about a call that is being decided.
pub(super) enum Standing {
    /// The rules' verdict stands, and nobody is asked.
    Unneeded,
    Waiting(ApprovalRef),
    /// An approval covers it, and is now used up.
    Granted(ApprovalRef),
    Rejected(ApprovalRef),
}

pub(super) struct Asking<'a> {
    pub case: &'a Case<'a>,
    pub digest: &'a str,
    /// The place in the record that the decision will take.
    pub entry: i64,
    pub lifetime: i64,
}

impl Asking<'_> {
    /// Uses, finds or opens the approval that `decision` calls for.
    pub fn standing(&self, tx: &mut Tx, decision: &Decision) -> Result<Standing, GateError> {
        let asks = decision.verdict == Verdict::Confirm;
        // With no conversation to say what people have settled, a `call_id` is what makes this the same call.
        let again = self.case.request.call_id.is_some();
        let settled = self.case.history.map_or(again, |history| history.is_settled(self.digest));
        if decision.verdict == Verdict::Deny || !(asks || settled) {
            return Ok(Standing::Unneeded);
        }
        let request = self.case.request;
        let conversation = request.conversation.clone().unwrap_or_default();
        let grounds = if asks { self.grounds(decision) } else { BTreeSet::new() };
        let mut stale = None;
        if let Some(mut row) = tx.db().approval_for(self.digest, &conversation)? {
            let covered = grounds.is_subset(&from_json::<Terms>(row.terms.as_bytes())?.grounds);
            match (row.status_at(tx.now), covered) {
                (Status::Rejected, _) => return Ok(Standing::Rejected(reference(&row))),
                (Status::Pending, true) if asks => return Ok(Standing::Waiting(reference(&row))),
                (Status::Approved, true) => {
                    row.status = Status::Used;
                    tx.db().update_approval(&row)?;
                    return Ok(Standing::Granted(reference(&row)));
                }
                (Status::Pending | Status::Approved, false) => {
                    stale = Some(ApprovalRow { status: Status::Expired, ..row })
                }
                _ => {}
            }
        }
        if !asks {
            return Ok(Standing::Unneeded);
        }
        let (tenant, principal, now) = (request.principal.tenant.clone(), request.principal.id.clone(), tx.now);
        if tx.db().pending_count(&tenant, &principal, now)? >= MAX_PENDING {
            return Err(GateError::TooMany(format!(
                "{MAX_PENDING} requests already wait for approval for this principal"
            )));
        }
        let rules = || decision.matched.iter().filter_map(Matched::rule);
        let terms = Terms {
            tool: request.tool.clone(),
            rules: Reason::all(decision).into_iter().filter(|rule| rule.effect == Verdict::Confirm).collect(),
            grounds,
            remember: self.case.to_remember().iter().map(|(rule, value)| Remember::new(rule, value)).collect(),
            roles: rules().flat_map(|rule| rule.approver.roles.clone()).collect(),
            not_principal: rules().any(|rule| rule.approver.not_principal),
        };
        let row = ApprovalRow {
            seq: self.entry,
            id: random_id()?.into(),
            tenant,
            principal,
            conversation,
            digest: self.digest.to_owned(),
            status: Status::Pending,
            created: now,
            expires: now.saturating_add(self.lifetime),
            terms: serde_json::to_string(&terms)?,
            shown: Some(serde_json::to_string(&Shown::new(self.case, decision))?),
            settlement: None,
        };
        stale.iter().try_for_each(|stale| tx.db().update_approval(stale))?;
        tx.db().add_approval(&row)?;
        Ok(Standing::Waiting(reference(&row)))
    }

    /// The rules that ask, and each fact shown that could get worse while the digest stays the same.
    fn grounds(&self, decision: &Decision) -> BTreeSet<String> {
        let case = self.case;
        let asking = decision.matched.iter().filter(|matched| matched.effect() == Verdict::Confirm);
        let mut grounds: BTreeSet<_> = asking
            .map(|matched| format!("rule {}", matched.rule().map_or(matched.name(), |rule| &rule.fingerprint)))
            .collect();
        for (index, value) in case.call.controls().iter().chain(&case.call.links).enumerate() {
            let trust = case.trust(value);
            grounds.extend(
                Trust::ALL.iter().filter(|level| trust < **level).map(|level| format!("value {index} below {level}")),
            );
        }
        grounds.extend(case.call.program.label_names(case.carried()).iter().map(|label| format!("carries {label}")));
        grounds
            .insert(format!("resource {}", sha256_hex(&canonical(&case.request.resource.clone().unwrap_or_default()))));
        grounds
    }
}

fn reference(row: &ApprovalRow) -> ApprovalRef {
    ApprovalRef { id: row.id.clone(), url: format!("/approvals/{}", row.id), status: row.status, expires: row.expires }
}
