//! An approval covers one digest, in one conversation, for the rules and evidence that were shown, once, until it expires.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::lasting::bounds;
use super::{ApprovalBody, CallContext, GateError, Grant, LastingOffer, Reason, RememberedApproval};
use crate::eval::{Decision, Matched};
use crate::lang::{Approver, Person};
use crate::model::{Trust, Verdict};
use crate::permit::{canonical, sha256_hex};

/// The most bytes in an approver's note.
const MAX_NOTE: usize = 4096;
/// Why a request cannot be approved yet.
pub const CHECKING: &str = "the text that this call came from is still being checked; try again in a moment";

/// Where a request stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It waits for a person.
    Pending,
    /// The call may be asked for again, and gets one permit.
    Approved,
    /// The call is denied from now on.
    Rejected,
    /// It has had its permit.
    Used,
    /// Its time ran out, it was withdrawn, or the call was retried with reasons that the approver was not shown.
    Expired,
}

impl Status {
    /// The word that is stored and sent.
    pub fn as_str(self) -> &'static str {
        match self {
            Status::Pending => "pending",
            Status::Approved => "approved",
            Status::Rejected => "rejected",
            Status::Used => "used",
            Status::Expired => "expired",
        }
    }
}

/// One request for approval.
#[derive(Clone, Debug)]
pub struct ApprovalRecord {
    /// The sequence number of the decision that opened this request.
    pub seq: i64,
    /// Its id, which is no credential.
    pub id: SmolStr,
    /// The call's tenant.
    pub tenant: SmolStr,
    /// The call's principal.
    pub principal: SmolStr,
    /// The call's conversation; empty if it has none.
    pub conversation: SmolStr,
    /// The call's digest.
    pub digest: String,
    /// As stored: see [`ApprovalRecord::status_at`].
    pub status: Status,
    /// Milliseconds since 1970.
    pub created: i64,
    /// When it can no longer be approved or used.
    pub expires: i64,
    /// What an approval would cover.
    pub terms: Terms,
    /// The [`super::ApprovalView`], as JSON; `None` if it was pruned or not read.
    pub shown: Option<Arc<str>>,
    /// Who decided, when, and their note.
    pub settlement: Option<Settlement>,
}

/// What an approval covers, and who may give it. A stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    /// The tool.
    pub tool: SmolStr,
    /// The rules that ask.
    pub rules: Vec<Reason>,
    /// Each reason to ask that the approver is shown. The approval covers a retry only if its reasons are among these.
    pub grounds: BTreeSet<String>,
    /// The values that will not be asked about again in this conversation once the request is approved.
    pub remember: Vec<RememberedApproval>,
    /// The rules that remember this approval, each with a phrase that says which later calls it covers.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub remembering: BTreeSet<(SmolStr, String)>,
    /// The lasting approvals on offer. Cleared as soon as one approver rejects, or approves only this call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offers: Vec<LastingOffer>,
    /// Every role that a rule names.
    pub roles: BTreeSet<SmolStr>,
    /// Whether a rule needs someone other than the principal.
    pub not_principal: bool,
    /// Whose approval each rule needs. A request from before 0.3.0 has none: see [`Terms::missing`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<Approver>,
    /// Who has approved so far.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approved_by: Vec<Person>,
    /// Set while the call's checks still run: the deadline after which they count as failed, in case their server died.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checking_until: Option<i64>,
}

/// A person's answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a decision: {\"digest\", \"decision\", \"note\"?, \"lasting\"?}")]
pub struct Ruling {
    /// The digest that they were shown.
    pub digest: String,
    /// `true` for `approve`, `false` for `reject`.
    #[serde(rename = "decision", with = "decision")]
    pub approve: bool,
    /// Their note.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Whether they choose the lasting approval that the request offers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lasting: bool,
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
    /// The bot that answered for them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<SmolStr>,
}

impl Terms {
    /// The terms of the request that `decision` calls for.
    pub(super) fn new(ctx: &CallContext, decision: &Decision) -> Terms {
        let rules =
            || decision.matched.iter().filter(|matched| matched.effect() == Verdict::Confirm).filter_map(Matched::rule);
        let (covered, principal) = (ctx.to_remember(), &ctx.request.principal);
        let kept = || covered.iter().filter(|_| ctx.history.is_some());
        let mut approvers: Vec<Approver> = Vec::new();
        for rule in rules() {
            approvers.extend((!approvers.contains(&rule.approver)).then(|| rule.approver.clone()));
        }
        // Terms are never pruned and go out in webhooks, so store each reason as the policy wrote it. Only the view has
        // the call's values filled in.
        let as_written =
            |reason: Reason| match rules().find(|rule| rule.name == reason.name && !rule.reason_parts.is_empty()) {
                Some(rule) => Reason { reason: rule.reason.clone(), ..reason },
                None => reason,
            };
        Terms {
            tool: ctx.request.tool.clone(),
            rules: Reason::all(decision)
                .into_iter()
                .filter(|rule| rule.effect == Verdict::Confirm)
                .map(as_written)
                .collect(),
            grounds: grounds(ctx, decision),
            remember: kept()
                .map(|(rule, one)| RememberedApproval {
                    key: RememberedApproval::key(rule, &one.value),
                    up_to: one.up_to,
                })
                .collect(),
            remembering: kept().map(|(rule, _)| (rule.name.clone(), bounds(rule))).collect(),
            offers: (0..)
                .zip(&covered)
                .filter_map(|(place, (rule, one))| LastingOffer::new(place, rule, one, principal))
                .collect(),
            roles: rules().flat_map(|rule| rule.approver.roles.clone()).collect(),
            not_principal: rules().any(|rule| rule.approver.not_principal),
            approvers,
            approved_by: Vec::new(),
            checking_until: None,
        }
    }

    /// The approvals that are still needed for a call of `principal`, each with how many more people it takes.
    pub fn missing(&self, principal: &str) -> Vec<Approver> {
        let mut needed = self.approvers.clone();
        if needed.is_empty() {
            let anyone = Approver { not_principal: self.not_principal, ..Approver::default() };
            needed.extend(self.roles.iter().map(|role| Approver { roles: vec![role.clone()], ..anyone.clone() }));
            needed.push(anyone);
        }
        // Drop the "any approver" requirement when another rule names approvers. Otherwise an unqualified person could
        // approve first.
        if needed.iter().any(|approver| *approver != Approver::default()) {
            needed.retain(|approver| *approver != Approver::default());
        }
        needed.retain(|approver| approver.missing(&self.approved_by, principal) > 0);
        needed
    }

    /// Why `person` cannot add to the approval of a call of `principal`, if there is a reason.
    pub fn why_cannot_approve(&self, person: &Person, principal: &str) -> Option<String> {
        let name = |person: &Person| person.name.as_ref().map(|name| name.to_lowercase());
        let reasons = self.missing(principal).into_iter().map(|approver| approver.refuses(person, principal));
        match reasons.collect::<Option<Vec<_>>>() {
            Some(reasons) => reasons.into_iter().next(),
            None if self
                .approved_by
                .iter()
                .any(|other| name(other) == name(person) && other.passkey >= person.passkey) =>
            {
                Some("you have approved this already, and it needs another person".into())
            }
            None => None,
        }
    }

    /// What an approval covers beyond its one call, as a sentence that repeats nothing from the call.
    pub fn remembers(&self) -> Option<String> {
        let clause =
            |(rule, bounds): &(SmolStr, String)| format!("[{rule}] will not ask again about the same value, {bounds}");
        let clauses = match self.remembering.iter().map(clause).collect::<Vec<_>>() {
            _ if self.remember.is_empty() => return None,
            none if none.is_empty() => "the rule will not ask again about the same value".to_owned(),
            clauses => clauses.join("; "),
        };
        Some(format!("An approval is remembered for the rest of this conversation: {clauses}."))
    }

    /// What a lasting approval would cover, if one is offered, as a sentence that repeats nothing from the call.
    pub fn lasting(&self) -> Option<String> {
        let clauses: BTreeSet<_> = self.offers.iter().map(LastingOffer::describe).collect();
        (!clauses.is_empty()).then(|| format!("With a lasting approval, {}.", Vec::from_iter(clauses).join("; ")))
    }
}

/// The rules that ask, and each fact shown that could get worse while the digest stays the same.
fn grounds(ctx: &CallContext, decision: &Decision) -> BTreeSet<String> {
    let asking = decision.matched.iter().filter(|matched| matched.effect() == Verdict::Confirm);
    let mut grounds: BTreeSet<_> = asking
        .map(|matched| format!("rule {}", matched.rule().map_or(matched.name(), |rule| &rule.fingerprint)))
        .collect();
    for (index, value) in ctx.call.controls().iter().chain(&ctx.call.links).enumerate() {
        let trust = ctx.trust(value);
        let below = Trust::ALL.iter().filter(|level| trust < **level);
        grounds.extend(below.map(|level| format!("value {index} below {level}")));
        grounds.extend((!ctx.doubts(value, 1).is_empty()).then(|| format!("value {index} doubted")));
    }
    grounds.extend(ctx.call.program.label_names(ctx.carried()).iter().map(|label| format!("carries {label}")));
    grounds.insert(format!("resource {}", sha256_hex(&canonical(&ctx.request.resource.clone().unwrap_or_default()))));
    grounds
}

/// Refuses an approver's note that is too long to record.
pub fn require_short_note(note: Option<&str>) -> Result<(), GateError> {
    match note.is_some_and(|note| note.len() > MAX_NOTE) {
        true => Err(GateError::Invalid(format!("a note has at most {MAX_NOTE} bytes"))),
        false => Ok(()),
    }
}

impl ApprovalRecord {
    /// Its status at the time `now`.
    pub fn status_at(&self, now: i64) -> Status {
        match self.status {
            Status::Pending | Status::Approved if now >= self.expires => Status::Expired,
            status => status,
        }
    }

    /// Whether it waits for a check, and so cannot be approved yet.
    pub fn is_checking(&self, now: i64) -> bool {
        self.status_at(now) == Status::Pending && self.terms.checking_until.is_some_and(|until| now < until)
    }

    /// Takes a person's answer. Gives the body of the entry that records it, and the lasting approvals that it completes.
    ///
    /// Any approver may reject. The request stays pending until every rule has the people that it needs.
    pub fn settle(
        &mut self,
        person: Person,
        ruling: Ruling,
        now: i64,
    ) -> Result<(ApprovalBody, Vec<Grant>), GateError> {
        require_short_note(ruling.note.as_deref())?;
        if let Some(why) = self.terms.why_cannot_approve(&person, &self.principal).filter(|_| ruling.approve) {
            return Err(GateError::Forbidden(why));
        }
        if ruling.digest != self.digest {
            return Err(GateError::Conflict("this is not the digest of the call that waits".into()));
        }
        let status = self.status_at(now);
        if status != Status::Pending {
            return Err(GateError::Conflict(format!("this request is already {}", status.as_str())));
        }
        if ruling.approve && self.is_checking(now) {
            return Err(GateError::Conflict(CHECKING.into()));
        }
        if !(ruling.approve && ruling.lasting) {
            self.terms.offers.clear();
        } else if self.terms.offers.is_empty() && self.terms.approved_by.is_empty() {
            return Err(GateError::Invalid("this request offers no lasting approval".into()));
        }
        let approver = person.name.clone();
        self.terms.approved_by.extend(ruling.approve.then_some(person));
        self.status = match ruling.approve {
            false => Status::Rejected,
            true if self.terms.missing(&self.principal).is_empty() => Status::Approved,
            true => Status::Pending,
        };
        self.settlement = Some(Settlement { approver: approver.clone(), time: now, note: ruling.note, via: None });
        let names =
            self.terms.approved_by.iter().filter_map(|person| Some(person.name.as_ref()?.to_lowercase().into()));
        let not_for: Vec<SmolStr> = names.filter(|_| self.terms.not_principal).collect();
        let grant = |offer: &LastingOffer| Grant {
            id: smol_str::format_smolstr!("{}-{}", self.id, offer.place),
            tenant: self.tenant.clone(),
            principal: self.principal.clone(),
            entry: self.seq,
            value: None,
            approver: approver.clone(),
            not_for: if offer.whole_tenant { not_for.clone() } else { Vec::new() },
            created: now,
            expires: now.saturating_add_unsigned(offer.seconds.saturating_mul(1000)),
            offer: offer.clone(),
        };
        let grants: Vec<_> = self.terms.offers.iter().filter(|_| self.status == Status::Approved).map(grant).collect();
        let lasting = grants.iter().map(|grant| grant.id.clone()).collect();
        // Leave values with a lasting approval out of the conversation's remembered ones, or revoking it would not stop
        // them.
        let mut body = ApprovalBody { approver, lasting, ..self.body() };
        let mut places = 0..;
        body.remember
            .retain(|_| places.next().is_some_and(|place| grants.iter().all(|grant| grant.offer.place != place)));
        Ok((body, grants))
    }

    /// Ends a request that still waits, and gives the body of the entry that records it.
    pub fn withdraw(&mut self) -> Option<ApprovalBody> {
        (self.status == Status::Pending).then(|| {
            self.status = Status::Expired;
            self.body()
        })
    }

    fn body(&self) -> ApprovalBody {
        let remember = if self.status == Status::Approved { self.terms.remember.clone() } else { Vec::new() };
        let (id, digest) = (self.id.clone(), self.digest.clone());
        ApprovalBody { id, digest, status: self.status, approver: None, remember, lasting: Vec::new(), via: None }
    }
}
