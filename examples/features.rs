//! Gives `training/heads.py` the features that the product itself computes: `features MODELS_FOLDER`.
//!
//! Each line of input is a [`Request`] in JSON. Each answer is a line with the numbers of rows and of bytes, and then
//! the rows of features as little-endian floats.

use std::io::Write;

use anyhow::{Context, Result};
use gatewright::internals::verify::{Embedded, Loading, Step, prompts};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "lowercase")]
enum Request {
    Kinds { sentences: Vec<String> },
    Claims { claims: Vec<String>, facts: Vec<String>, question: String },
    Step { request: String, before: String, sentence: String, after: String },
}

fn main() -> Result<()> {
    let models = std::env::args_os().nth(1).context("usage: features MODELS_FOLDER")?;
    let model = Embedded::new(models.as_ref(), Loading::WAIT);
    for line in std::io::stdin().lines() {
        let prompts = match &serde_json::from_str(&line?)? {
            Request::Kinds { sentences } => vec![prompts::kinds(&borrowed(sentences))],
            Request::Claims { claims, facts, question } => {
                prompts::claims(&borrowed(claims), &borrowed(facts), question)
            }
            Request::Step { request, before, sentence, after } => {
                vec![prompts::step(&Step {
                    request,
                    before: vec![before],
                    sentence,
                    marked: false,
                    after: vec![after],
                })]
            }
        };
        let rows = prompts.iter().map(|prompt| model.features(prompt)).collect::<Result<Vec<_>, _>>()?;
        let (rows, mut output) = (rows.concat(), std::io::stdout().lock());
        let bytes: Vec<u8> = rows.iter().flatten().flat_map(|feature| feature.to_le_bytes()).collect();
        writeln!(output, "{} {}", rows.len(), bytes.len())?;
        output.write_all(&bytes)?;
        output.flush()?;
    }
    Ok(())
}

fn borrowed(texts: &[String]) -> Vec<&str> {
    texts.iter().map(String::as_str).collect()
}
