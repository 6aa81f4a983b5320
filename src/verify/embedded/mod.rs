//! The default checker: two encoders that run in this process.
//!
//! The reader (133 MB) labels sentences and checks steps. The judge (870 MB), an inference model, checks judgments
//! against facts, so it is fetched only where documents are checked on reading. Neither follows instructions, so there
//! is no prompt for a document to take over.

mod encoder;
mod files;
mod heads;
mod lazy;
mod reader;

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;

use self::encoder::Encoder;
use self::files::Pin;
use self::heads::{HEADS, doubt};
use self::lazy::Lazy;
use self::reader::Reader;
use super::checker::{Checker, Claim, Error, Step};
use crate::permit::sha256_hex;

const PINS: &str = include_str!("assets/models.json");
/// How many tokens of facts, and of one claim, the judge reads.
const FACT_TOKENS: usize = 256;
const CLAIM_TOKENS: usize = 160;

/// The embedded models.
pub struct Embedded {
    reader: Reader,
    judge: Lazy,
    identity: String,
}

impl Embedded {
    /// Keeps its files under `models`, and touches none until a check needs them.
    ///
    /// A check fails with [`Error::Loading`] once a model has been on its way for `patience`; with `None` it waits.
    pub fn new(models: &Path, patience: Option<Duration>) -> Self {
        #[derive(Deserialize)]
        struct Pins {
            reader: Pin,
            judge: Pin,
        }
        #[expect(clippy::expect_used, reason = "the file is compiled in, and the tests read it")]
        let Pins { reader, judge } = serde_json::from_str(PINS).expect("the pins");
        let version = sha256_hex([PINS, heads::SOURCE].concat().as_bytes());
        Self {
            identity: format!("{} + {}, heads {version:.12}", reader.name(), judge.name()),
            reader: Reader::new(Lazy::new(reader, include_bytes!("assets/reader.onnx"), models.into(), patience)),
            judge: Lazy::new(judge, include_bytes!("assets/judge.onnx"), models.into(), patience),
        }
    }

    /// Fetches every file that is missing, so that no check has to.
    pub fn fetch(&self) -> Result<(), Error> {
        for Lazy { pin, models, .. } in [&self.reader.model, &self.judge] {
            for file in [&pin.tokenizer, &pin.weights] {
                pin.fetch(file, models).map_err(|cause| lazy::failed(pin, &cause))?;
            }
        }
        Ok(())
    }
}

/// The tokens of the facts that fit, the nearest to a claim first, in the document's order.
fn nearest_facts(facts: &[Vec<i32>], nearness: impl Iterator<Item = f32>) -> Vec<i32> {
    let mut ranked: Vec<_> = facts.iter().enumerate().zip(nearness).collect();
    ranked.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let mut room = FACT_TOKENS;
    ranked.retain(|((_, tokens), _)| room.checked_sub(tokens.len()).map(|left| room = left).is_some());
    ranked.sort_by_key(|((index, _), _)| *index);
    ranked.into_iter().flat_map(|((_, tokens), _)| tokens.iter().copied()).collect()
}

/// The logits that end a row of the judge: entailment, neutral, contradiction.
fn inference(row: &[f32]) -> Result<[f32; 3], Error> {
    row.last_chunk().copied().ok_or(Error::Answer)
}

impl Checker for Embedded {
    fn identity(&self) -> &str {
        &self.identity
    }

    fn label(&self, sentences: &[&str], facts: &[String]) -> Result<Vec<super::Kind>, Error> {
        self.reader.label(sentences, facts)
    }

    fn screen(&self, judgments: &[&str], question: &str, answer: &str) -> Result<Vec<bool>, Error> {
        let rows = self.judge.with(|judge: &Encoder| {
            let question = judge.tokens(question, CLAIM_TOKENS)?;
            let conclusion = [question, judge.tokens(answer, CLAIM_TOKENS)?].concat();
            let pairs = judgments.iter().map(|text| Ok(judge.pair(&judge.tokens(text, CLAIM_TOKENS)?, &conclusion)));
            judge.run(&pairs.collect::<anyhow::Result<Vec<_>>>()?)
        })?;
        // Only a judgment that plainly speaks against the answer goes unchecked.
        rows.iter()
            .map(|row| inference(row).map(|[entails, neutral, against]| against < entails.max(neutral)))
            .collect()
    }

    fn doubt_claims(&self, claims: &[Claim<'_>], facts: &[&str]) -> Result<Vec<f32>, Error> {
        let of_facts = self.reader.read(facts)?;
        let of_claims = self.reader.read(&claims.iter().map(|claim| claim.text).collect::<Vec<_>>())?;
        let rows = self.judge.with(|judge| {
            let facts =
                facts.iter().map(|fact| judge.tokens(fact, CLAIM_TOKENS)).collect::<anyhow::Result<Vec<_>>>()?;
            let pairs = claims.iter().zip(&of_claims).map(|(claim, impression)| {
                let premise = nearest_facts(&facts, of_facts.iter().map(|fact| fact.nearness(impression)));
                Ok(judge.pair(&premise, &judge.tokens(claim.text, CLAIM_TOKENS)?))
            });
            judge.run(&pairs.collect::<anyhow::Result<Vec<_>>>()?)
        })?;
        let weigh = |(claim, row): (&Claim<'_>, &Vec<f32>)| {
            let [entails, neutral, against] = inference(row)?;
            let unsupported = HEADS.unsupported.score(row);
            Ok(doubt(if claim.may_be_fact { unsupported.min(against - entails.max(neutral)) } else { unsupported }))
        };
        claims.iter().zip(&rows).map(weigh).collect()
    }

    fn doubt_step(&self, step: &Step<'_>) -> Result<f32, Error> {
        self.reader.doubt_step(step)
    }
}
