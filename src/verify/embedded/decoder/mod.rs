//! Runs the first layers of a Llama-style language model on the CPU, in 8-bit integers, and returns its hidden states.
//!
//! It reads the publisher's `bfloat16` file and quantises it as it loads. The kernels are RTen's. Its graph runner is
//! not used: that either keeps every matrix twice, or packs each one anew for every run, which at the length of a
//! check takes 1.7 to 3 times as long.

mod attention;
mod layer;
mod linear;
mod weights;

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::Deserialize;

use self::attention::{Batch, KeyValues};
use self::layer::Layer;
use self::weights::Weights;

/// A model's architecture, under the names that its `config.json` uses.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Config {
    hidden_size: usize,
    num_attention_heads: usize,
    num_key_value_heads: usize,
    rope_theta: f32,
    /// Every layer whose number, counted from one, is a multiple of this has no position embedding.
    no_rope_layer_interval: Option<usize>,
    rms_norm_eps: f32,
}

/// A loaded model.
pub struct Decoder {
    config: Config,
    weights: Weights,
    layers: Vec<Layer>,
}

/// The keys and values of tokens that the model has read, so that texts which begin with them start from there.
#[derive(Default)]
pub struct Prefix {
    tokens: usize,
    layers: Vec<KeyValues>,
}

/// The tokens of one text.
pub struct Text {
    pub tokens: Vec<u32>,
    /// The runs of tokens whose states are the features.
    pub parts: [Range<usize>; 2],
}

impl Decoder {
    /// Loads the first `depth` layers from a safetensors file, which stays open for the token embeddings.
    pub fn load(path: &Path, config: Config, depth: usize) -> Result<Self> {
        let weights = Weights::open(path)?;
        let layers = (0..depth).map(|index| Layer::load(&weights, &config, index)).collect::<Result<_>>()?;
        Ok(Self { config, weights, layers })
    }

    /// `prefix` followed by `tokens`.
    pub fn extend(&self, prefix: &Prefix, tokens: &[u32]) -> Result<Prefix> {
        let mut layers = Vec::with_capacity(self.layers.len());
        self.run(prefix, &[tokens], self.layers.len(), |_, _, mut own| layers.append(&mut own))?;
        Ok(Prefix { tokens: prefix.tokens + tokens.len(), layers })
    }

    /// A row of features for each text, read after `prefix` and apart from the others.
    ///
    /// For each of `depths`, which ascend, and each of the text's parts, a row has the last token's state and then
    /// the mean state, each scaled to a root mean square of one.
    pub fn read(&self, prefix: &Prefix, texts: &[Text], depths: &[usize]) -> Result<Vec<Vec<f32>>> {
        let (width, mut rows) = (self.config.hidden_size, vec![Vec::new(); texts.len()]);
        let tokens: Vec<&[u32]> = texts.iter().map(|text| text.tokens.as_slice()).collect();
        self.run(prefix, &tokens, depths.last().copied().unwrap_or_default(), |depth, states, _| {
            let mut states = states.chunks(width);
            for (text, row) in texts.iter().zip(&mut rows).filter(|_| depths.contains(&depth)) {
                let own: Vec<&[f32]> = states.by_ref().take(text.tokens.len()).collect();
                for part in text.parts.iter().filter_map(|part| own.get(part.clone())) {
                    let mut sum = vec![0.0; width];
                    for state in part {
                        sum.iter_mut().zip(*state).for_each(|(sum, value)| *sum += value);
                    }
                    row.extend(unit(part.last().copied().unwrap_or_default()).chain(unit(&sum)));
                }
            }
        })?;
        Ok(rows)
    }

    /// Gives `observe` each layer's number from one, its output, and each text's keys and values with the prefix's.
    fn run(
        &self,
        prefix: &Prefix,
        texts: &[&[u32]],
        depth: usize,
        mut observe: impl FnMut(usize, &[f32], Vec<KeyValues>),
    ) -> Result<()> {
        ensure!(depth <= self.layers.len(), "only {} layers are loaded", self.layers.len());
        ensure!(!texts.is_empty() && texts.iter().all(|text| !text.is_empty()), "there is no text to read");
        let rows: Vec<_> = texts.concat().into_iter().map(|id| self.weights.embedding(id)).collect::<Result<_>>()?;
        let mut states = rows.concat();
        let batch = Batch::new(&self.config, prefix.tokens, texts.iter().map(|text| text.len()).collect());
        let nothing = KeyValues::default();
        for (index, layer) in self.layers.iter().take(depth).enumerate() {
            let read = layer.apply(&mut states, &batch, prefix.layers.get(index).unwrap_or(&nothing))?;
            observe(index + 1, &states, read);
        }
        Ok(())
    }
}

fn unit(state: &[f32]) -> impl Iterator<Item = f32> {
    let scale = (state.len() as f32 / state.iter().map(|value| value * value).sum::<f32>()).sqrt();
    state.iter().map(move |value| value * scale)
}
