//! Runs one transformer encoder. `training/graphs.py` writes the graphs and describes their inputs.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use rten::{Model, ModelOptions, Value, op_registry};
use tokenizers::{EncodeOptions, Override, Tokenizer};

use super::files::Pin;

/// Sequences are packed into runs of about this many tokens: enough to pay for reading the weights once, few enough
/// that attention across the whole run costs little.
const RUN: usize = 256;
/// Added to the attention score of two tokens from different sequences.
const APART: f32 = -1e9;

/// The tokens of one input.
pub struct Sequence {
    ids: Vec<i32>,
    /// The tokens whose states are averaged.
    pooled: Range<usize>,
}

/// A loaded model.
pub struct Encoder {
    /// One run uses every core, so runs take turns; that also bounds their memory.
    model: Mutex<Model>,
    tokenizer: Tokenizer,
    start: i32,
    end: i32,
}

impl Encoder {
    /// Loads the weights that `graph` refers to, fetching them if need be.
    pub fn load(pin: &Pin, graph: &[u8], models: &Path) -> Result<Self> {
        let tokenizer = tokenizers::from_bytes(pin.read(&pin.tokenizer, models)?).map_err(|error| anyhow!(error))?;
        let operators = op_registry!(
            Add,
            Cast,
            Concat,
            Expand,
            Gather,
            GatherElements,
            Gelu,
            Gemm,
            LayerNormalization,
            MatMul,
            Mul,
            Reshape,
            Softmax,
            Sub,
            Transpose,
            Unsqueeze
        );
        let mut options = ModelOptions::with_ops(operators);
        let model = options.external_data("weights.data", pin.read(&pin.weights, models)?).load(graph.to_vec())?;
        Ok(Self { model: Mutex::new(model), tokenizer, start: pin.start, end: pin.end })
    }

    /// At most `limit` tokens of `text`. A special token's name in it is spelt out like any other word.
    pub fn tokens(&self, text: &str, limit: usize) -> Result<Vec<i32>> {
        let mut options = EncodeOptions::no_specials();
        (options.encode_special_tokens, options.padding, options.truncation) = (true, Override::Off, Override::Off);
        let encodings = self.tokenizer.encode(text, &options).wait().map_err(|error| anyhow!(error))?;
        let ids = encodings.iter().flat_map(|encoding| encoding.ids()).map(|id| id.cast_signed());
        // A vocabulary can hold those names as ordinary pieces too.
        Ok(ids.filter(|&id| id != self.start && id != self.end).take(limit).collect())
    }

    /// One text, pooled whole.
    pub fn single(&self, text: &[i32]) -> Sequence {
        Sequence { ids: [&[self.start], text, &[self.end]].concat(), pooled: 0..text.len() + 2 }
    }

    /// Two texts, pooled over the second.
    pub fn pair(&self, first: &[i32], second: &[i32]) -> Sequence {
        let ids = [&[self.start], first, &[self.end], second, &[self.end]].concat();
        Sequence { pooled: first.len() + 2..ids.len(), ids }
    }

    /// A row of features for each sequence.
    pub fn run(&self, mut sequences: &[Sequence]) -> Result<Vec<Vec<f32>>> {
        let mut rows = Vec::with_capacity(sequences.len());
        while !sequences.is_empty() {
            let mut tokens = 0;
            let fits = |sequence: &&Sequence| {
                tokens += sequence.ids.len();
                tokens <= RUN
            };
            let (run, rest) = sequences.split_at(sequences.iter().take_while(fits).count().max(1));
            rows.extend(self.run_packed(run)?);
            sequences = rest;
        }
        Ok(rows)
    }

    fn run_packed(&self, sequences: &[Sequence]) -> Result<Vec<Vec<f32>>> {
        let ids: Vec<i32> = sequences.iter().flat_map(|sequence| sequence.ids.iter().copied()).collect();
        let (tokens, count) = (ids.len(), sequences.len());
        let row = |span: Range<usize>, inside: f32, outside: f32| {
            [vec![outside; span.start], vec![inside; span.len()], vec![outside; tokens - span.end]].concat()
        };
        let (mut positions, mut starts, mut mask, mut pool) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for Sequence { ids, pooled } in sequences {
            let start = positions.len();
            starts.push(i32::try_from(start)?);
            positions.extend(0..i32::try_from(ids.len())?);
            mask.extend_from_slice(&row(start..start + ids.len(), 0.0, APART).repeat(ids.len()));
            pool.extend(row(start + pooled.start..start + pooled.end, 1.0 / pooled.len() as f32, 0.0));
        }
        let model = self.model.lock();
        let inputs = vec![
            (model.node_id("ids")?, Value::from_shape([tokens], ids)?.into()),
            (model.node_id("positions")?, Value::from_shape([tokens], positions)?.into()),
            (model.node_id("starts")?, Value::from_shape([count], starts)?.into()),
            (model.node_id("mask")?, Value::from_shape([tokens, tokens], mask)?.into()),
            (model.node_id("pool")?, Value::from_shape([count, tokens], pool)?.into()),
        ];
        let [rows] = model.run_n(inputs, [model.node_id("rows")?], None)?;
        let ([_, width], rows) = rows.into_shape_vec::<f32, 2>().context("the graph's output is not a matrix")?;
        Ok(rows.chunks(width.max(1)).map(<[f32]>::to_vec).collect())
    }
}
