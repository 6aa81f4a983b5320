//! One transformer layer: attention, then a gated feed-forward network.

use anyhow::Result;
use rayon::prelude::*;
use rten_simd::{SimdOp, SimdUnaryOp};
use rten_vecmath::{Silu, SumSquare};

use super::Config;
use super::attention::{Batch, KeyValues};
use super::linear::{Input, Linear};
use super::weights::Weights;

pub struct Layer {
    has_positions: bool,
    attention_norm: Vec<f32>,
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    feed_forward_norm: Vec<f32>,
    gate: Linear,
    up: Linear,
    down: Linear,
}

impl Layer {
    pub fn load(weights: &Weights, config: &Config, index: usize) -> Result<Self> {
        let tensor = |name: &str| weights.tensor(&format!("model.layers.{index}.{name}.weight"));
        let linear = |name| Linear::load(&tensor(name)?);
        // Packing a matrix takes one thread, so the large ones are loaded side by side.
        let (gate, up) = rayon::join(|| linear("mlp.gate_proj"), || linear("mlp.up_proj"));
        Ok(Self {
            has_positions: config.no_rope_layer_interval.is_none_or(|interval| !(index + 1).is_multiple_of(interval)),
            attention_norm: tensor("input_layernorm")?.read(0..1)?,
            query: linear("self_attn.q_proj")?,
            key: linear("self_attn.k_proj")?,
            value: linear("self_attn.v_proj")?,
            output: linear("self_attn.o_proj")?,
            feed_forward_norm: tensor("post_attention_layernorm")?.read(0..1)?,
            gate: gate?,
            up: up?,
            down: linear("mlp.down_proj")?,
        })
    }

    /// Updates `states`, and returns each text's keys and values after the prefix's.
    pub fn apply(&self, states: &mut [f32], batch: &Batch, prefix: &KeyValues) -> Result<Vec<KeyValues>> {
        let Config { hidden_size, rms_norm_eps, .. } = batch.config;
        let input = normalise(states, &self.attention_norm, rms_norm_eps);
        let mut queries = self.query.apply(&input)?;
        let mut own = KeyValues { keys: self.key.apply(&input)?, values: self.value.apply(&input)? };
        if self.has_positions {
            batch.rotate(&mut queries);
            batch.rotate(&mut own.keys);
        }
        let (mixed, seen) = batch.attend(&queries, &own, prefix)?;
        add(states, &self.output.apply(&Input::new(mixed, hidden_size))?);

        let input = normalise(states, &self.feed_forward_norm, rms_norm_eps);
        let (mut gated, up) = (self.gate.apply(&input)?, self.up.apply(&input)?);
        let width = gated.len() / (states.len() / hidden_size);
        gated.par_chunks_mut(width).zip(up.par_chunks(width)).for_each(|(gated, up)| {
            Silu {}.map_mut(gated);
            gated.iter_mut().zip(up).for_each(|(gate, up)| *gate *= up);
        });
        add(states, &self.down.apply(&Input::new(gated, width))?);
        Ok(seen)
    }
}

/// RMS normalisation of each row.
fn normalise(states: &[f32], gains: &[f32], epsilon: f32) -> Input {
    let mut rows = states.to_vec();
    for row in rows.chunks_mut(gains.len()) {
        let scale = (SumSquare::new(row).dispatch() / gains.len() as f32 + epsilon).sqrt().recip();
        row.iter_mut().zip(gains).for_each(|(value, gain)| *value *= scale * gain);
    }
    Input::new(rows, gains.len())
}

fn add(states: &mut [f32], change: &[f32]) {
    states.iter_mut().zip(change).for_each(|(state, change)| *state += change);
}
