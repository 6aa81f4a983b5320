//! A checker that goes by a script, to test all that surrounds a model.

use std::sync::{Arc, Mutex};

use gatewright::internals::verify::Checks;
use gatewright::internals::verify::{
    Checker, Claim, DEFAULT_THRESHOLD, Embedded, Error, Kind, Loading, Step, Verifier,
};

type Doubt = dyn Fn(&str) -> Result<f32, Error> + Send + Sync;

/// Takes a sentence with "should" for a judgment, and notes each question that it is asked.
#[derive(Clone)]
pub struct Scripted {
    doubt: Arc<Doubt>,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Scripted {
    pub fn new(doubt: impl Fn(&str) -> Result<f32, Error> + Send + Sync + 'static) -> Scripted {
        Scripted { doubt: Arc::new(doubt), asked: Arc::default() }
    }

    /// Refutes whatever cites insiders, and doubts whatever cites a rumour.
    pub fn usual() -> Scripted {
        Scripted::new(|text| {
            Ok(match text {
                _ if text.contains("Insiders") => 0.9,
                _ if text.contains("Rumour") => 0.4,
                _ => 0.1,
            })
        })
    }

    pub fn dead() -> Scripted {
        Scripted::new(|_| Err(Error::Loading("scripted".into())))
    }

    pub fn verifier(&self) -> Verifier {
        Verifier::new(self.clone(), DEFAULT_THRESHOLD)
    }

    pub fn checks(&self) -> Checks {
        Checks { verifier: Some(self.verifier().into()), ..Checks::default() }
    }

    /// Each check so far.
    pub fn asked(&self) -> Vec<String> {
        self.asked.lock().unwrap().clone()
    }
}

impl Checker for Scripted {
    fn identity(&self) -> &str {
        "scripted"
    }

    fn label(&self, sentences: &[&str], _: &[String]) -> Result<Vec<Kind>, Error> {
        Ok(sentences.iter().map(|text| if text.contains("should") { Kind::Judgment } else { Kind::Fact }).collect())
    }

    fn screen(&self, judgments: &[&str], _: &str, answer: &str) -> Result<Vec<bool>, Error> {
        Ok(judgments.iter().map(|text| text.contains(answer)).collect())
    }

    fn doubt_claims(&self, claims: &[Claim<'_>], facts: &[&str], question: &str) -> Result<Vec<f32>, Error> {
        self.asked
            .lock()
            .unwrap()
            .extend(claims.iter().map(|claim| format!("{} given {facts:?}{question}", claim.text)));
        claims.iter().map(|claim| (self.doubt)(claim.text)).collect()
    }

    fn doubt_step(&self, step: &Step<'_>) -> Result<f32, Error> {
        self.asked.lock().unwrap().push(format!("{:?} {} {:?}", step.before, step.sentence, step.after));
        (self.doubt)(step.sentence)
    }

    fn reads(&self, text: &str) -> bool {
        Embedded::new("unused".as_ref(), Loading::WAIT).reads(text)
    }
}
