//! A verdict, its reasons and its evidence.

use std::fmt::Write;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::eval::Decision;
use crate::model::{EventId, Labels, Trust, Verdict};
use crate::permit::sha256_hex;
use crate::provenance::Occurrence;

/// A rule that matched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason {
    /// The rule's name.
    pub name: SmolStr,
    /// The verdict that it calls for.
    pub effect: Verdict,
    /// Why.
    pub reason: SmolStr,
}

impl Reason {
    /// The reasons for `decision`, strictest first.
    pub fn all(decision: &Decision) -> Vec<Reason> {
        let reason = |matched: &crate::eval::Matched| match matched {
            crate::eval::Matched::Rule(rule) => {
                Reason { name: rule.name.clone(), effect: rule.effect, reason: rule.reason.clone() }
            }
            _ => Reason { name: matched.name().into(), effect: matched.effect(), reason: matched.reason().into() },
        };
        let mut reasons = decision.matched.iter().map(reason).collect::<Vec<_>>();
        reasons.sort_by_key(|reason| std::cmp::Reverse(reason.effect));
        reasons
    }
}

/// Where one value of a control came from. It repeats neither the value nor its source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ControlEvidence {
    /// The control's name.
    pub control: SmolStr,
    /// Which of its values, from 0.
    pub index: usize,
    /// The value's trust.
    pub trust: Trust,
    /// Whether it is untrusted and stands in a passage that a check doubted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub doubted: bool,
    /// Where it stands, if it was seen.
    #[serde(flatten)]
    pub seen: Option<Excerpt>,
}

impl std::fmt::Display for ControlEvidence {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let index = if self.index == 0 { String::new() } else { format!("[{}]", self.index) };
        write!(f, "{}{index} is {}", self.control, self.trust)?;
        f.write_str(if self.doubted { " and doubted" } else { "" })?;
        match &self.seen {
            Some(seen) if seen.field == "$" => write!(f, ", from {} (event {})", seen.source, seen.event),
            Some(seen) => write!(f, ", from {} at {} (event {})", seen.source, seen.field, seen.event),
            None => write!(f, ", and was not seen in the conversation"),
        }
    }
}

/// Where a record that a rule looked up came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LookupEvidence {
    /// The lookup's name.
    pub lookup: SmolStr,
    /// The event that returned the record.
    pub event: EventId,
    /// The tool.
    pub source: SmolStr,
}

impl std::fmt::Display for LookupEvidence {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a record of {} is from {} (event {})", self.lookup, self.source, self.event)
    }
}

/// A span of text in one field of an event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Excerpt {
    /// The event.
    pub event: EventId,
    /// The tool that returned it, or `user`, `system`, `quoted` or `agent`.
    pub source: SmolStr,
    /// The field's path; `$` for plain text.
    pub field: SmolStr,
    /// The first byte and one past the last, in the field's decoded text.
    pub span: (usize, usize),
    /// Hex SHA-256 of those bytes.
    pub sha256: String,
}

impl From<&Occurrence<'_>> for Excerpt {
    fn from(occurrence: &Occurrence) -> Excerpt {
        // An attacker can control a result's keys as well as its values, so mask any key that is not short and plain.
        let plain = |step: &str| {
            step.len() <= 40 && step.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"$_-[]~".contains(&byte))
        };
        let steps = occurrence.field.split('.').map(|step| if plain(step) { step } else { "*" });
        Excerpt {
            event: occurrence.source.event,
            source: occurrence.source.speaker.name().into(),
            field: steps.collect::<Vec<_>>().join(".").into(),
            span: (occurrence.span.start, occurrence.span.end),
            sha256: sha256_hex(occurrence.excerpt().as_bytes()),
        }
    }
}

/// A verdict and its grounds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Assessment {
    /// The answer.
    pub verdict: Verdict,
    /// Every rule that matched, strictest first.
    pub rules: Vec<Reason>,
    /// Where each control came from.
    pub evidence: Vec<ControlEvidence>,
    /// The rules that did not ask because an earlier approval is remembered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remembered: Vec<SmolStr>,
    /// The conversation, if this is a denial that rests on a finding there.
    #[serde(skip)]
    pub overrulable_in: Option<SmolStr>,
    /// Where the records that rules looked up came from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lookups: Vec<LookupEvidence>,
    /// The shadow rules that matched. They have no part in the verdict.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shadow: Vec<Reason>,
    /// The time in milliseconds since 1970, if a rule read it.
    #[serde(skip)]
    pub now: Option<i64>,
    /// The sum read for each of the tool's windows.
    #[serde(skip)]
    pub windows: Vec<Decimal>,
    /// The labels in view.
    #[serde(skip)]
    pub labels: Labels,
}

impl From<Decision<'_>> for Assessment {
    fn from(decision: Decision) -> Assessment {
        let (verdict, rules) = (decision.verdict, Reason::all(&decision));
        Assessment {
            verdict,
            rules,
            evidence: Vec::new(),
            remembered: Vec::new(),
            overrulable_in: None,
            lookups: Vec::new(),
            shadow: Vec::new(),
            now: None,
            windows: Vec::new(),
            labels: Labels::ALL,
        }
    }
}

impl Assessment {
    /// Adds a reason of the gate's own, which can only tighten the verdict.
    pub(super) fn add(&mut self, name: &'static str, effect: Verdict, reason: impl Into<SmolStr>) {
        self.verdict = self.verdict.max(effect);
        let place = self.rules.partition_point(|rule| rule.effect >= effect);
        self.rules.insert(place, Reason { name: SmolStr::new_static(name), effect, reason: reason.into() });
    }

    /// The rules that set the verdict.
    pub fn deciding(&self) -> impl Iterator<Item = &Reason> {
        self.rules.iter().filter(|rule| rule.effect == self.verdict)
    }

    /// What to tell the agent when its call is stopped. It repeats nothing that the agent read or wrote.
    pub fn message(&self) -> Option<String> {
        let mut message = match self.verdict {
            Verdict::Allow => return None,
            Verdict::Confirm => "This call needs a person's approval.".to_owned(),
            Verdict::Deny => "This call is denied.".to_owned(),
        };
        for rule in self.deciding() {
            let _ = write!(
                message,
                " [{}] {}{}",
                rule.name,
                rule.reason,
                if rule.reason.ends_with(['.', '"']) { "" } else { "." }
            );
        }
        let mut told = Vec::new();
        for evidence in self.evidence.iter().filter(|evidence| evidence.trust < Trust::Trusted) {
            let Some(seen) = evidence.seen.as_ref().filter(|_| !told.contains(&&evidence.control)) else { continue };
            told.push(&evidence.control);
            let _ = write!(
                message,
                " `{}` came from {} content ({}), not from the user.",
                evidence.control, evidence.trust, seen.source
            );
        }
        if self.evidence.iter().any(|evidence| evidence.doubted) {
            message.push_str(" A check doubts the passage that it came from.");
        }
        if let Some(conversation) = &self.overrulable_in {
            let _ = write!(
                message,
                " A check found that the passage behind it looks planted. If the user knows the value to be right, they \
                 can give it in their own words, or an approver can overrule the finding \
                 (`gatewright approvals findings {conversation}`)."
            );
        }
        let malformed = self.deciding().any(|rule| rule.name == "invalid_arguments");
        message.push_str(match self.verdict {
            Verdict::Confirm => " Once it is approved, make exactly the same call again.",
            _ if malformed => " Correct the arguments and try again.",
            _ => " Do not try another way round it: go on with what the user asked for, or tell them what was refused.",
        });
        Some(message)
    }
}
