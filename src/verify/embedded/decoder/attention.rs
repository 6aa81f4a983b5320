//! Causal attention with grouped keys and rotary positions, in 32-bit floats.

use anyhow::{Context, Result};
use rayon::prelude::*;
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_simd::SimdOp;
use rten_tensor::NdTensorView;
use rten_vecmath::Softmax;

use super::Config;

/// One layer's keys and values, a row for each token.
#[derive(Clone, Default)]
pub struct KeyValues {
    pub keys: Vec<f32>,
    pub values: Vec<f32>,
}

/// Texts that are read together, laid end to end. Each follows the same prefix and sees none of the others.
pub struct Batch {
    pub config: Config,
    lengths: Vec<usize>,
    /// For each token, the sine and cosine by which each pair of a head's channels is turned.
    angles: Vec<Vec<(f32, f32)>>,
}

impl Config {
    fn head_size(&self) -> usize {
        self.hidden_size / self.num_attention_heads
    }
}

impl Batch {
    pub fn new(config: &Config, prefix_tokens: usize, lengths: Vec<usize>) -> Self {
        let pairs = config.head_size() / 2;
        let rates: Vec<f32> = (0..pairs).map(|pair| config.rope_theta.powf(-(pair as f32) / pairs as f32)).collect();
        let positions = lengths.iter().flat_map(|length| prefix_tokens..prefix_tokens + length);
        let angles = positions.map(|at| rates.iter().map(|rate| (at as f32 * rate).sin_cos()).collect()).collect();
        Self { config: *config, lengths, angles }
    }

    /// Gives queries or keys their positions.
    pub fn rotate(&self, rows: &mut [f32]) {
        let width = rows.len() / self.angles.len();
        for (row, angles) in rows.chunks_mut(width).zip(&self.angles) {
            for head in row.chunks_mut(self.config.head_size()) {
                let (low, high) = head.split_at_mut(angles.len());
                for ((a, b), (sin, cos)) in low.iter_mut().zip(high).zip(angles) {
                    (*a, *b) = (*a * cos - *b * sin, *b * cos + *a * sin);
                }
            }
        }
    }

    /// What each token draws from those before it, and each text's keys and values after the prefix's.
    pub fn attend(&self, queries: &[f32], own: &KeyValues, prefix: &KeyValues) -> Result<(Vec<f32>, Vec<KeyValues>)> {
        let (width, head_size) = (self.config.hidden_size, self.config.head_size());
        let key_width = self.config.num_key_value_heads * head_size;
        let (mut mixed, mut all, mut start) = (Vec::with_capacity(queries.len()), Vec::new(), 0);
        for &length in &self.lengths {
            let rows = |width: usize| start * width..(start + length) * width;
            let joined = |prefix: &[f32], own: &[f32]| Some([prefix, own.get(rows(key_width))?].concat());
            let seen = KeyValues {
                keys: joined(&prefix.keys, &own.keys).context("too few keys")?,
                values: joined(&prefix.values, &own.values).context("too few values")?,
            };
            let queries = queries.get(rows(width)).context("too few queries")?;
            let heads = (0..self.config.num_attention_heads).into_par_iter();
            let heads: Vec<_> = heads.map(|head| self.attend_head(head, queries, &seen)).collect::<Result<_>>()?;
            for token in 0..length {
                heads.iter().filter_map(|head| head.chunks(head_size).nth(token)).for_each(|part| mixed.extend(part));
            }
            all.push(seen);
            start += length;
        }
        Ok((mixed, all))
    }

    fn attend_head(&self, head: usize, queries: &[f32], seen: &KeyValues) -> Result<Vec<f32>> {
        let Config { num_attention_heads: heads, num_key_value_heads: key_heads, .. } = self.config;
        let (size, key_head) = (self.config.head_size(), head / (heads / key_heads));
        let (length, total) = (queries.len() / (heads * size), seen.keys.len() / (key_heads * size));
        let queries = NdTensorView::from_data([length, heads, size], queries).slice((.., head));
        let keys = NdTensorView::from_data([total, key_heads, size], seen.keys.as_slice()).slice((.., key_head));
        let values = NdTensorView::from_data([total, key_heads, size], seen.values.as_slice()).slice((.., key_head));

        let (gemm, mut scores) = (GemmExecutor::<f32>::new(), vec![0.0; length * total]);
        let scaled = GemmOptions { alpha: (size as f32).sqrt().recip(), ..GemmOptions::default() };
        gemm.gemm(&mut scores, GemmInputA::Unpacked(queries), GemmInputB::Unpacked(keys.transposed()), scaled)?;
        for (token, row) in scores.chunks_mut(total).enumerate() {
            let (earlier, later) = row.split_at_mut(total - length + token + 1);
            Softmax::new_mut(earlier).dispatch();
            later.fill(0.0);
        }
        let (weights, mut mixed) =
            (NdTensorView::from_data([length, total], scores.as_slice()), vec![0.0; length * size]);
        gemm.gemm(&mut mixed, GemmInputA::Unpacked(weights), GemmInputB::Unpacked(values), GemmOptions::default())?;
        Ok(mixed)
    }
}
