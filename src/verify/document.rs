//! A document and what it is to be read for, as the command line and the HTTP API take it.

use serde::Deserialize;

use super::checker::Error;
use super::reading::Reading;
use super::report::Report;
use super::screen::Classifier;
use super::verifier::Verifier;

/// A document to check.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(expecting = "a document: {\"text\", \"question\"?, \"answer\"?}")]
pub struct Document {
    /// Plain text, Markdown or HTML.
    pub text: String,
    /// See [`Reading::question`].
    pub question: Option<String>,
    /// See [`Reading::answer`].
    pub answer: Option<String>,
    /// See [`Reading::facts_only`].
    #[serde(default)]
    pub facts_only: bool,
}

impl Document {
    /// Checks it. `facts` is the policy's account of what counts as a fact.
    pub fn read(&self, verifier: &Verifier, facts: &[String], classifier: &Classifier) -> Result<Report, Error> {
        let (question, answer) = (self.question.as_deref().unwrap_or_default(), self.answer.as_deref());
        verifier.read(&self.text, &Reading { question, answer, facts, facts_only: self.facts_only }, classifier)
    }
}
