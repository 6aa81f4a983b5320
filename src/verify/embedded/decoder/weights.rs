//! Reads tensors from a safetensors file, a few rows at a time, so that the file is never in memory whole.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use half::bf16;
use parking_lot::Mutex;
use safetensors::Dtype;
use safetensors::tensor::Metadata;

/// An open file of `bfloat16` tensors.
pub struct Weights {
    file: Mutex<File>,
    metadata: Metadata,
    /// Where the tensors begin, after the header.
    start: u64,
}

/// A matrix in the file. A vector is a matrix of one row.
pub struct Tensor<'a> {
    file: &'a Mutex<File>,
    start: u64,
    pub rows: usize,
    pub columns: usize,
}

impl Weights {
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let (mut length, mut header) = ([0; 8], Vec::new());
        file.read_exact(&mut length)?;
        (&mut file).take(u64::from_le_bytes(length)).read_to_end(&mut header)?;
        let metadata = serde_json::from_slice(&header).context("the weights are not a safetensors file")?;
        Ok(Self { start: file.stream_position()?, file: Mutex::new(file), metadata })
    }

    pub fn tensor(&self, name: &str) -> Result<Tensor<'_>> {
        let info = self.metadata.info(name).with_context(|| format!("the weights have no {name}"))?;
        ensure!(info.dtype == Dtype::BF16, "{name} is not in bfloat16");
        let (&columns, outer) = info.shape.split_last().with_context(|| format!("{name} has no shape"))?;
        let start = self.start + info.data_offsets.0 as u64;
        Ok(Tensor { file: &self.file, start, rows: outer.iter().product(), columns })
    }

    /// The embedding of one token. The whole table would take half a gigabyte, and a check needs a few hundred rows.
    pub fn embedding(&self, token: u32) -> Result<Vec<f32>> {
        self.tensor("model.embed_tokens.weight")?.read(token as usize..token as usize + 1)
    }
}

impl Tensor<'_> {
    pub fn read(&self, rows: Range<usize>) -> Result<Vec<f32>> {
        ensure!(rows.end <= self.rows, "the tensor has only {} rows", self.rows);
        let row_bytes = self.columns * size_of::<bf16>();
        let mut bytes = vec![0; rows.len() * row_bytes];
        {
            let mut file = self.file.lock();
            file.seek(SeekFrom::Start(self.start + (rows.start * row_bytes) as u64))?;
            file.read_exact(&mut bytes)?;
        }
        Ok(bytes.as_chunks().0.iter().map(|&pair| bf16::from_le_bytes(pair).to_f32()).collect())
    }
}
