//! Which passages a call rests on, and what their checks make of it.
//!
//! Finding them is part of a decision. Checking them is not: the caller has a [`ContentChecker`] do that, records the
//! findings and asks again, so that a past decision needs no model.

use std::ops::Range;

use smol_str::SmolStr;

use super::{Assumption, CallContext, History};
use crate::eval::{Decision, Refusal};
use crate::lang::Program;
use crate::model::{Event, Finding, Json, Verdict};
use crate::permit::sha256_hex;
use crate::value::Value;

/// The label of a result that was to be checked on reading and could not be.
pub const UNVERIFIED: &str = "unverified";
/// The most passages that are checked for one call.
const MAX_PASSAGES: usize = 64;
/// With more untrusted values than `MAX_TRIED`, check them all if any one affects the verdict. With more than
/// `MAX_TRIED_ALONE`, check them all without testing each.
const MAX_TRIED: usize = 16;
const MAX_TRIED_ALONE: usize = 512;
/// How much of what the user said, counted from the end, a check is given.
const REQUEST_BYTES: usize = 2000;

/// What screens and checks the content that an agent reads. Its methods may block.
pub trait ContentChecker: Send + Sync {
    /// Whether [`ContentChecker::inspect`] has anything to do.
    fn inspects(&self, program: &Program, event: &Event) -> bool;
    /// Screens an event and, if its tool is marked `verify`, checks it. `request` is what the user asked for.
    fn inspect(&self, program: &Program, event: &Event, request: &str) -> Inspection;
    /// The identity of what checks passages on acting; `None` if nothing does.
    fn identity(&self) -> Option<&str>;
    /// The part of `text` that is read to check the value at `span`, and the value's span within that part.
    fn surroundings<'t>(&self, text: &'t str, span: Range<usize>) -> (&'t str, Range<usize>);
    /// Checks passages until each has its finding, or one check fails.
    fn check(&self, pending: PendingChecks) -> (Vec<Finding>, CheckProgress);
}

/// What inspecting an event found.
#[derive(Default)]
pub struct Inspection {
    /// The labels that screening gave.
    pub labels: Vec<SmolStr>,
    /// The outcome of each passage that was checked.
    pub findings: Vec<Finding>,
    /// The content in the same shape, less the passages that failed.
    pub cleaned: Option<Json>,
    /// Why it could not be checked.
    pub unverified: Option<String>,
}

/// One occurrence of a value, with the text around it.
pub struct PassageToCheck {
    /// The text around it.
    pub text: String,
    /// The value's bytes in `text`.
    pub span: Range<usize>,
    /// The [`Finding::key`] of its check.
    pub key: String,
}

/// The checks that a decision waits for.
pub struct PendingChecks {
    /// What the user asked for.
    pub request: String,
    /// The passages to check.
    pub suspects: Vec<PassageToCheck>,
    /// Whether the call needs a person whatever they find, so that its request may open before they end.
    pub may_defer: bool,
}

/// How far the checks for one call have got.
#[derive(Clone, Debug, Default)]
pub enum CheckProgress {
    /// None has run.
    #[default]
    NotBegun,
    /// They are running, and the call's request is not to wait for them.
    Deferred,
    /// They ran, and this is why not all of them gave a finding.
    Ran(Option<String>),
    /// The record says that one could not run.
    RecordedFailure,
}

/// The checks to run before `decision` can stand. Those that cannot run make it at least `confirm` instead.
pub(super) fn pending_checks(
    checker: Option<&dyn ContentChecker>,
    ctx: &CallContext,
    decision: &mut Decision,
    progress: &CheckProgress,
) -> Option<PendingChecks> {
    if matches!(progress, CheckProgress::RecordedFailure) {
        decision.add(unverified("the record says so").into());
    }
    let (checker, history) = (checker?, ctx.history?);
    let identity = checker.identity()?;
    let values = deciding_values(ctx, decision.verdict);
    if values.is_empty() {
        return None;
    }
    let request = user_prompt(history);
    let (mut suspects, mut cannot) = (Vec::<PassageToCheck>::new(), None);
    let occurrences = values.iter().flat_map(|value| ctx.claims(value, MAX_PASSAGES + 1));
    for (count, occurrence) in occurrences.enumerate() {
        if count == MAX_PASSAGES {
            cannot = Some(format!("its values stand in more than {MAX_PASSAGES} passages"));
            break;
        }
        if history.is_unverified(occurrence.source.event) {
            cannot = Some("a result that it draws on could not be checked on reading".to_owned());
        }
        let (text, span) = checker.surroundings(occurrence.text, occurrence.span);
        let key = sha256_hex(format!("{:?}{text}", (identity, &request, &span)).as_bytes());
        if !history.has_checked(&key) && suspects.iter().all(|suspect| suspect.key != key) {
            suspects.push(PassageToCheck { text: text.to_owned(), span, key });
        }
    }
    if !suspects.is_empty() {
        let CheckProgress::Ran(failure) = progress else {
            return Some(PendingChecks { request, suspects, may_defer: false });
        };
        cannot = Some(failure.clone().unwrap_or_else(|| "the conversation moved on meanwhile".to_owned()));
    }
    decision.add(unverified(&cannot?).into());
    None
}

fn unverified(cause: &str) -> Refusal {
    let reason = format!("A check that could stop this call did not run: {cause}.").into();
    Refusal { name: UNVERIFIED, effect: Verdict::Confirm, reason }
}

/// The untrusted values whose refutation would make the verdict stricter.
fn deciding_values(ctx: &CallContext, verdict: Verdict) -> Vec<Value> {
    if verdict == Verdict::Deny || ctx.untrusted_values().is_empty() {
        return Vec::new();
    }
    let tightens = |refuted: &dyn Fn(&Value) -> bool| ctx.decide(Assumption::Supposing(refuted)).verdict > verdict;
    let together = tightens(&|_| true);
    // Fetch the values again: supposing them all refuted may have made the rules read the trust of further values.
    let values = ctx.untrusted_values();
    if values.len() > MAX_TRIED {
        let alone = |value: &Value| values.len() > MAX_TRIED_ALONE || tightens(&|other| other == value);
        return if together || values.iter().any(alone) { values } else { Vec::new() };
    }
    let (alone, others): (Vec<_>, Vec<_>) = values.into_iter().partition(|value| tightens(&|other| other == value));
    let others_matter = together && !others.is_empty() && tightens(&|value| !alone.contains(value));
    if others_matter { [alone, others].concat() } else { alone }
}

/// What the user asked for.
pub fn user_prompt(history: &History) -> String {
    let mut words = history.provenance().user_words().collect::<Vec<_>>().join("\n");
    words.split_off(words.ceil_char_boundary(words.len().saturating_sub(REQUEST_BYTES)))
}
