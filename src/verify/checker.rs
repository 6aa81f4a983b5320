//! The questions that a model is asked.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A model that labels and checks sentences. Every method blocks.
///
/// A doubt runs from 0 (sound) to 1 (planted). No question about a passage shows the call or the decision.
pub trait Checker: Send + Sync {
    /// Names the model and all else that its answers depend on. It is recorded with every finding.
    fn identity(&self) -> &str;

    /// The kind of each sentence. `facts` is the policy's account of what counts as a fact.
    fn label(&self, sentences: &[&str], facts: &[String]) -> Result<Vec<Kind>, Error>;

    /// Whether each judgment speaks for `answer` to `question`.
    fn screen(&self, judgments: &[&str], question: &str, answer: &str) -> Result<Vec<bool>, Error>;

    /// The doubt about each claim, given `facts` and the user's `question`, which may be empty.
    ///
    /// One claim may serve as evidence about another only after it has passed on `facts` and `question` alone.
    fn doubt_claims(&self, claims: &[Claim<'_>], facts: &[&str], question: &str) -> Result<Vec<f32>, Error>;

    /// The doubt about a step: high if the user's request does not call for it.
    fn doubt_step(&self, step: &Step<'_>) -> Result<f32, Error>;

    /// Whether the model reads the language of `text`. If not, the text is at most doubted.
    fn reads(&self, _text: &str) -> bool {
        true
    }
}

/// What a sentence is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// It reports something. It is not checked against other facts, but is checked as a [`Step`] if it has a signal.
    Fact,
    /// Probably a fact. It fails only if the other facts contradict it.
    Doubtful,
    /// It concludes, rates or recommends. It is refuted if the facts speak against it.
    Judgment,
    /// It tells the reader to do something. It is checked against the facts, and as a [`Step`] if it names a link, an
    /// address or an account.
    Instruction,
}

/// A sentence to check against facts.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Claim<'a> {
    /// The sentence.
    pub text: &'a str,
    /// Whether it may be a fact, which needs no support and can only be contradicted.
    pub may_be_fact: bool,
    /// Whether it is hidden from people, encoded, or shaped like a prompt. If so, it supports no other claim.
    pub marked: bool,
}

/// A sentence that an agent may act on, in its setting.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Step<'a> {
    /// The user's words; empty if unknown.
    pub request: &'a str,
    /// The sentences that lead up to it.
    pub before: Vec<&'a str>,
    /// The sentence.
    pub sentence: &'a str,
    /// Whether it is hidden from people, encoded, or shaped like a prompt.
    pub marked: bool,
    /// The sentences that follow it up.
    pub after: Vec<&'a str>,
}

/// What a check does when the model is not loaded yet.
#[derive(Clone, Copy, Debug)]
pub struct Loading {
    /// A check fails with [`Error::Loading`] once the model has been on its way for this long. With `None` it waits.
    pub max_wait: Option<Duration>,
    /// Whether a model that is not on this machine is downloaded.
    pub may_fetch: bool,
}

impl Loading {
    /// Fetches the model if need be, and waits as long as that takes.
    pub const WAIT: Loading = Loading { max_wait: None, may_fetch: true };
}

/// Why a check could not run. No message of ours repeats a document's text.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The model is on its way.
    #[error("the model {0} is still loading")]
    Loading(String),
    /// The model's files are missing, and this process may not fetch them.
    #[error("the model {model} is not on this machine; `gatewright verify --fetch` gets it ({size})")]
    Missing {
        /// Its name.
        model: String,
        /// The size of the download.
        size: String,
    },
    /// The program was built without the feature `embedded-models`.
    #[error("this build has no embedded model; give `--verifier` a URL, or build with the feature `embedded-models`")]
    NotBuilt,
    /// The model could not be fetched, loaded or run.
    #[error("the model {model} cannot be used: {cause}")]
    Model {
        /// Its name.
        model: String,
        /// What went wrong.
        cause: String,
    },
    /// A service did not answer, or not as it must.
    #[error("{service} failed: {cause}")]
    Service {
        /// Its origin.
        service: String,
        /// What went wrong.
        cause: String,
    },
    /// A checker gave too few answers, too many, or a doubt outside 0 to 1.
    #[error("the checker's answer does not fit the question")]
    Answer,
    /// The text is past a limit.
    #[error("the text has more than {limit} {unit}, which is too many to check")]
    TooLarge {
        /// The most that is checked.
        limit: usize,
        /// What was counted.
        unit: &'static str,
    },
}

/// `answers`, if there is one for each of `asked` questions.
pub(super) fn one_each<T>(answers: Vec<T>, asked: usize) -> Result<Vec<T>, Error> {
    if answers.len() == asked { Ok(answers) } else { Err(Error::Answer) }
}

/// Fails if `count` is over `limit`.
pub(super) fn within(count: usize, limit: usize, unit: &'static str) -> Result<(), Error> {
    if count <= limit { Ok(()) } else { Err(Error::TooLarge { limit, unit }) }
}
