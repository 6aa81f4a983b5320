//! Checks on acting: which passages a call rests on, and what the verifier makes of them.
//!
//! Finding them is part of a decision. Checking them is not: it runs between two transactions, off the async workers.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Case, GateError, History, View};
use crate::eval::{Decision, Refusal};
use crate::model::{Finding, Verdict};
use crate::permit::sha256_hex;
use crate::store::StoreError;
use crate::value::Value;
use crate::verify::{Classifier, Verifier, surroundings};

/// The most passages that are checked for one call.
const MAX_PASSAGES: usize = 64;
/// Past this many values, each is taken to matter rather than tried alone.
const MAX_TRIED: usize = 16;
/// No further passage is begun after this long.
const BUDGET: Duration = Duration::from_secs(45);
/// How much of what the user said, counted from the end, a check is given.
const REQUEST_BYTES: usize = 2000;

/// What checks what an agent reads. The default has no verifier, and screens with the built-in classifier.
#[derive(Clone, Default)]
pub struct Checks {
    /// Refutes passages, on reading and on acting.
    pub verifier: Option<Arc<Verifier>>,
    /// Gives the `likely_injection` label.
    pub classifier: Arc<Classifier>,
}

impl fmt::Debug for Checks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.verifier.as_ref().map_or("no verifier", |verifier| verifier.identity()))
    }
}

/// A place where a value stands, with the text around it.
struct Suspect {
    text: String,
    span: Range<usize>,
    key: String,
}

/// The checks that a decision waits for.
pub(super) struct Pending {
    verifier: Arc<Verifier>,
    request: String,
    suspects: Vec<Suspect>,
}

/// How far the checks for one call have got.
#[derive(Clone, Debug, Default)]
pub(super) enum Progress {
    #[default]
    NotBegun,
    /// They ran, and this is why not all of them gave a finding.
    Ran(Option<String>),
}

impl Checks {
    /// The checks to run before `decision` can stand. Those that cannot run make it at least `confirm` instead.
    pub(super) fn before(&self, case: &Case, decision: &mut Decision, progress: &Progress) -> Option<Pending> {
        let (verifier, history) = (self.verifier.as_ref()?, case.history?);
        let values = deciding_values(case, decision.verdict);
        if values.is_empty() {
            return None;
        }
        let request = request(history);
        let (mut suspects, mut cannot) = (Vec::<Suspect>::new(), None);
        let sightings = values.iter().flat_map(|value| case.claims(value, MAX_PASSAGES + 1));
        for (count, sighting) in sightings.enumerate() {
            if count == MAX_PASSAGES {
                cannot = Some(format!("its values stand in more than {MAX_PASSAGES} passages"));
                break;
            }
            if history.is_unverified(sighting.source.event) {
                cannot = Some("a result that it draws on could not be checked on reading".to_owned());
            }
            let (text, span) = surroundings(sighting.text, sighting.span);
            let key = sha256_hex(format!("{:?}{text}", (verifier.identity(), &request, &span)).as_bytes());
            if !history.has_checked(&key) && suspects.iter().all(|suspect| suspect.key != key) {
                suspects.push(Suspect { text: text.to_owned(), span, key });
            }
        }
        if !suspects.is_empty() {
            let Progress::Ran(failure) = progress else {
                return Some(Pending { verifier: verifier.clone(), request, suspects });
            };
            cannot = Some(failure.clone().unwrap_or_else(|| "the conversation moved on meanwhile".to_owned()));
        }
        let reason = format!("A check that could stop this call did not run: {}.", cannot?).into();
        decision.add(Refusal { name: "unverified", effect: Verdict::Confirm, reason }.into());
        None
    }
}

/// The untrusted values whose refutation would make the verdict stricter.
fn deciding_values(case: &Case, verdict: Verdict) -> Vec<Value> {
    if verdict == Verdict::Deny || case.untrusted_values().is_empty() {
        return Vec::new();
    }
    let tightens = |refuted: &dyn Fn(&Value) -> bool| case.decide(View::Supposing(refuted)).verdict > verdict;
    let together = tightens(&|_| true);
    // Asked again, since that supposition may have led the rules to other values.
    let values = case.untrusted_values();
    if values.len() > MAX_TRIED {
        return if together { values } else { Vec::new() };
    }
    let (alone, others): (Vec<_>, Vec<_>) = values.into_iter().partition(|value| tightens(&|other| other == value));
    let others_matter = together && !others.is_empty() && tightens(&|value| !alone.contains(value));
    if others_matter { [alone, others].concat() } else { alone }
}

/// What the user asked for.
pub(super) fn request(history: &History) -> String {
    let mut words = history.log().user_words().collect::<Vec<_>>().join("\n");
    words.split_off(words.ceil_char_boundary(words.len().saturating_sub(REQUEST_BYTES)))
}

impl Pending {
    /// Blocks until every passage has its finding, or one check fails.
    pub fn run(self) -> (Vec<Finding>, Progress) {
        let (started, mut findings) = (Instant::now(), Vec::new());
        for Suspect { text, span, key } in self.suspects {
            if started.elapsed() > BUDGET {
                return (findings, Progress::Ran(Some("the checks took too long".to_owned())));
            }
            match self.verifier.check(&text, span, &self.request) {
                Ok(finding) => findings.push(Finding { key: Some(key), ..finding }),
                Err(error) => {
                    tracing::warn!("{error}");
                    return (findings, Progress::Ran(Some(error.to_string())));
                }
            }
        }
        (findings, Progress::Ran(None))
    }
}

/// Runs `work` where it holds up neither the async workers nor the store.
pub(super) async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, GateError> {
    // A gate also runs on a plain `block_on`, which has no workers to spare.
    let Ok(runtime) = tokio::runtime::Handle::try_current() else { return Ok(work()) };
    Ok(runtime.spawn_blocking(work).await.map_err(StoreError::new)?)
}
