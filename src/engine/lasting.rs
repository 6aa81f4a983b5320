//! What approvals are remembered for: the rest of their conversation, or as long as the rule lets them last.

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::eval::Covered;
use crate::lang::{Per, Rule};
use crate::model::Principal;
use crate::permit::sha256_hex;
use crate::value::Value;

/// One rule's approval of one value. A stored format: the key, and then the limit after a space.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct RememberedApproval {
    /// A hash of the rule and the typed value.
    pub key: String,
    /// The amount of the rule's `up to`.
    pub up_to: Option<Decimal>,
}

impl From<RememberedApproval> for String {
    fn from(RememberedApproval { key, up_to }: RememberedApproval) -> String {
        up_to.map_or_else(|| key.clone(), |limit| format!("{key} {limit}"))
    }
}

impl TryFrom<String> for RememberedApproval {
    type Error = rust_decimal::Error;

    fn try_from(text: String) -> Result<RememberedApproval, rust_decimal::Error> {
        Ok(match text.split_once(' ') {
            Some((key, limit)) => RememberedApproval { key: key.to_owned(), up_to: Some(limit.parse()?) },
            None => RememberedApproval { key: text, up_to: None },
        })
    }
}

impl RememberedApproval {
    /// The key within one conversation.
    pub(super) fn key(rule: &Rule, value: &Value) -> String {
        sha256_hex(format!("{} {}", rule.fingerprint, value.key()).as_bytes())
    }

    /// The key of a lasting approval, if the rule offers one. It hashes the rule's meaning,
    /// so a changed rule loses its approvals.
    pub(super) fn lasting_key(rule: &Rule, value: &Value, principal: &Principal) -> Option<String> {
        let holder = if rule.remember.as_ref()?.lasting?.per == Per::Tenant { "" } else { &principal.id };
        Some(sha256_hex(format!("{}\0{holder}\0{}\0{}", principal.tenant, rule.meaning, value.key()).as_bytes()))
    }
}

/// A lasting approval that an approver may choose. A stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastingOffer {
    /// What it covers.
    pub covers: RememberedApproval,
    /// The value's index in [`super::ApprovalView::remember`].
    pub place: usize,
    /// The rule.
    pub rule: SmolStr,
    /// The rule's [`Rule::meaning`].
    pub meaning: SmolStr,
    /// How long it lasts.
    pub seconds: u64,
    /// Whether it holds for everyone in the tenant, or for the principal alone.
    pub whole_tenant: bool,
    /// Which later calls it covers, as a phrase that repeats nothing from the call.
    pub bounds: String,
}

impl LastingOffer {
    pub(super) fn new(place: usize, rule: &Rule, covered: &Covered, principal: &Principal) -> Option<LastingOffer> {
        let lasting = rule.remember.as_ref()?.lasting?;
        Some(LastingOffer {
            covers: RememberedApproval {
                key: RememberedApproval::lasting_key(rule, &covered.value, principal)?,
                up_to: covered.up_to,
            },
            place,
            rule: rule.name.clone(),
            meaning: rule.meaning.clone(),
            seconds: lasting.seconds,
            whole_tenant: lasting.per == Per::Tenant,
            bounds: bounds(rule),
        })
    }

    /// What choosing it means, as a clause.
    pub(super) fn describe(&self) -> String {
        let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
        let (size, unit) =
            units.into_iter().find(|(size, _)| self.seconds.is_multiple_of(*size)).unwrap_or((1, "second"));
        let (count, whom) =
            (self.seconds / size, if self.whole_tenant { "anyone in this tenant" } else { "this principal" });
        let plural = if count == 1 { "" } else { "s" };
        format!("for {count} {unit}{plural}, [{}] will not ask {whom} about the same value, {}", self.rule, self.bounds)
    }
}

/// A lasting approval that was given. A stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// Its id.
    pub id: SmolStr,
    /// Its tenant.
    pub tenant: SmolStr,
    /// The principal of the call that was approved.
    pub principal: SmolStr,
    /// The sequence number of the decision that asked for approval.
    pub entry: i64,
    /// The value, as the approver saw it.
    pub value: Option<String>,
    /// Who gave it; `None` for the shared token.
    pub approver: Option<SmolStr>,
    /// Lower-cased names of principals that this grant does not cover: they gave it, and the rule forbids approving
    /// one's own call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_for: Vec<SmolStr>,
    /// When it was given, in milliseconds since 1970.
    pub created: i64,
    /// When it ends.
    pub expires: i64,
    /// What it covers.
    #[serde(flatten)]
    pub offer: LastingOffer,
}

impl Grant {
    /// Whether this grant may cover a call for `principal`, given that its key matches.
    pub fn holds_for(&self, principal: &str) -> bool {
        self.not_for.is_empty() || !self.not_for.contains(&principal.to_lowercase().into())
    }
}

/// Which later calls with the same value a remembered approval of `rule` covers.
pub(super) fn bounds(rule: &Rule) -> String {
    let remember = rule.remember.clone().unwrap_or_default();
    let up_to = remember.up_to.map(|amount| format!("`{amount}` is no more than in this call"));
    let conditions: Vec<_> =
        up_to.into_iter().chain(remember.condition.map(|condition| format!("`{condition}`"))).collect();
    match conditions.is_empty() {
        true => "however often it is used and whatever the other arguments are".to_owned(),
        false => format!("however often it is used, while {}", conditions.join(" and ")),
    }
}
