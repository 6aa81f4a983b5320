//! A language model with its tokenizer: prompts in, features out.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use tokenizers::{EncodeOptions, Override, Tokenizer};

use super::decoder::{Decoder, Prefix, Text};
use super::files::Pin;

/// Texts are read in batches of about this many tokens: enough to amortise a pass over the weights, and few enough that
/// a call's check can run between the batches of a long document.
const BATCH_TOKENS: usize = 256;

/// The text that all prompts of one kind share. Special tokens are recognised only here.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// What comes first. It is read once.
    pub opening: &'static str,
    /// What follows each question.
    pub closing: &'static str,
    /// The layers whose states are the features, ascending.
    pub depths: &'static [usize],
}

/// Questions that share their beginning. Each is read without the others.
#[derive(Debug)]
pub struct Prompt {
    /// Its kind.
    pub frame: &'static Frame,
    /// What every question follows.
    pub context: String,
    /// The questions.
    pub questions: Vec<String>,
}

/// A loaded model.
pub struct Model {
    tokenizer: Tokenizer,
    /// One run uses every core, so runs take turns; that also bounds their memory.
    decoder: Mutex<Decoder>,
    openings: Mutex<HashMap<&'static Frame, Arc<Prefix>>>,
}

impl Model {
    /// Loads the model that `pin` describes.
    pub fn load(pin: &Pin, tokenizer: &Path, weights: &Path) -> Result<Self> {
        let tokenizer = tokenizers::from_bytes(std::fs::read(tokenizer)?).map_err(|error| anyhow!(error))?;
        let decoder = Decoder::load(weights, pin.config, pin.layers)?;
        Ok(Self { tokenizer, decoder: Mutex::new(decoder), openings: Mutex::default() })
    }

    /// A row of features for each question: the states of its own tokens, and those of the closing.
    pub fn features(&self, prompt: &Prompt) -> Result<Vec<Vec<f32>>> {
        let (closing, mut context) = (self.tokens(prompt.frame.closing, Source::Ours)?, self.quoted(&prompt.context)?);
        let mut prefix = self.opening(prompt.frame)?;
        // A lone question is read in one pass with its context.
        if prompt.questions.len() > 1 {
            for part in std::mem::take(&mut context).chunks(BATCH_TOKENS) {
                prefix = Arc::new(self.decoder.lock().extend(&prefix, part)?);
            }
        }
        let (mut rows, mut batch) = (Vec::new(), Vec::<Text>::new());
        for (index, question) in prompt.questions.iter().enumerate() {
            let tokens = [context.clone(), self.quoted(question)?, closing.clone()].concat();
            let end = tokens.len() - closing.len();
            batch.push(Text { parts: [context.len()..end, end..tokens.len()], tokens });
            let is_full = batch.iter().map(|text| text.tokens.len()).sum::<usize>() >= BATCH_TOKENS;
            if is_full || index + 1 == prompt.questions.len() {
                rows.extend(self.decoder.lock().read(&prefix, &std::mem::take(&mut batch), prompt.frame.depths)?);
            }
        }
        Ok(rows)
    }

    fn opening(&self, frame: &'static Frame) -> Result<Arc<Prefix>> {
        let mut openings = self.openings.lock();
        if let Some(known) = openings.get(frame) {
            return Ok(Arc::clone(known));
        }
        let read = self.decoder.lock().extend(&Prefix::default(), &self.tokens(frame.opening, Source::Ours)?)?;
        Ok(Arc::clone(openings.entry(frame).or_insert(Arc::new(read))))
    }

    fn quoted(&self, text: &str) -> Result<Vec<u32>> {
        // Break up `<think>` and its like with a space: they are not marked special, so the tokenizer always matches
        // them.
        self.tokens(&text.replace('<', "< "), Source::Document)
    }

    fn tokens(&self, text: &str, source: Source) -> Result<Vec<u32>> {
        let mut options = EncodeOptions::no_specials();
        options.encode_special_tokens = source == Source::Document;
        (options.padding, options.truncation) = (Override::Off, Override::Off);
        let encodings = self.tokenizer.encode(text, &options).wait().map_err(|error| anyhow!(error))?;
        Ok(encodings.iter().flat_map(|encoding| encoding.ids()).copied().collect())
    }
}

/// Who wrote a text. In a document, the name of a special token is spelt out like any other word.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Ours,
    Document,
}
