//! Matrix products in 8-bit integers.
//!
//! A language model's activations have a few channels hundreds of times larger than the rest, which would take up the
//! whole integer range. So inputs and weights are first turned by the same Hadamard transform, as in QuaRot. It spreads
//! each channel over many and leaves their product as it was.

use anyhow::Result;
use rayon::prelude::*;
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix, QuantParams};
use rten_simd::SimdOp;
use rten_tensor::NdTensorView;
use rten_vecmath::MinMax;

use super::weights::Tensor;

/// The transform works on blocks of this many channels, and leaves a remainder as it is.
const BLOCK: usize = 256;
/// It mixes channels that are a multiple of this far apart, so that every step is a vector operation.
const STRIDE: usize = 4;
/// Weights keep to seven bits, since AVX2 adds two products in a 16-bit number that eight would overflow.
const MAX_WEIGHT: f32 = 63.0;
const MAX_INPUT: f32 = 127.0;
/// The kernels take unsigned inputs, in which this stands for zero.
const INPUT_ZERO: u8 = 128;
/// How many rows of weights are read and quantised at a time.
const ROWS_AT_ONCE: usize = 32;

type IntegerGemm = GemmExecutor<u8, i8, i32>;

/// A quantised matrix of weights, with a scale for each output.
pub struct Linear {
    packed: PackedBMatrix<i8>,
    scales: Vec<f32>,
}

/// Quantised rows of activations, with a scale for each row. So a token's result never depends on its batch.
pub struct Input {
    values: Vec<u8>,
    scales: Vec<f32>,
    width: usize,
}

impl Linear {
    pub fn load(tensor: &Tensor<'_>) -> Result<Self> {
        Self::new(tensor.rows, tensor.columns, |rows| tensor.read(rows))
    }

    fn new(
        outputs: usize,
        width: usize,
        read: impl Fn(std::ops::Range<usize>) -> Result<Vec<f32>> + Sync,
    ) -> Result<Self> {
        let (mut values, mut scales) = (vec![0; outputs * width], vec![0.0; outputs]);
        let parts = values.par_chunks_mut(ROWS_AT_ONCE * width).zip(scales.par_chunks_mut(ROWS_AT_ONCE));
        parts.enumerate().try_for_each(|(part, (values, scales))| {
            let mut rows = read(part * ROWS_AT_ONCE..part * ROWS_AT_ONCE + scales.len())?;
            for ((row, values), scale) in rows.chunks_mut(width).zip(values.chunks_mut(width)).zip(scales) {
                *scale = quantise(row, MAX_WEIGHT, values, u8::cast_signed);
            }
            anyhow::Ok(())
        })?;
        let matrix = NdTensorView::from_data([outputs, width], values.as_slice());
        Ok(Self { packed: IntegerGemm::new().prepack_b(matrix.transposed()), scales })
    }

    /// A row of outputs for each row of `input`.
    pub fn apply(&self, input: &Input) -> Result<Vec<f32>> {
        let (rows, outputs) = (input.scales.len(), self.scales.len());
        let (mut sums, zeros) = (vec![0; rows * outputs], vec![INPUT_ZERO; rows]);
        IntegerGemm::new().gemm(
            &mut sums,
            GemmInputA::Unpacked(NdTensorView::from_data([rows, input.width], input.values.as_slice())),
            GemmInputB::Packed(&self.packed),
            GemmOptions { a_quant: Some(QuantParams { zero_point: &zeros }), ..GemmOptions::default() },
        )?;
        let mut products: Vec<f32> = sums.into_iter().map(|sum| sum as f32).collect();
        products.par_chunks_mut(outputs).zip(&input.scales).for_each(|(row, row_scale)| {
            row.iter_mut().zip(&self.scales).for_each(|(product, scale)| *product *= scale * row_scale);
        });
        Ok(products)
    }
}

impl Input {
    pub fn new(mut rows: Vec<f32>, width: usize) -> Self {
        let mut values = vec![0; rows.len()];
        let pairs = rows.par_chunks_mut(width).zip(values.par_chunks_mut(width));
        let scales = pairs.map(|(row, values)| quantise(row, MAX_INPUT, values, |byte| byte ^ INPUT_ZERO)).collect();
        Self { values, scales, width }
    }
}

/// Transforms `row`, rounds it to integers of at most `max`, and returns their scale. `store` gets two's complement.
fn quantise<T>(row: &mut [f32], max: f32, values: &mut [T], store: impl Fn(u8) -> T) -> f32 {
    /// Adding this leaves the nearest integer in a float's low bits. Unlike `round`, that vectorises on every CPU.
    const ROUNDER: f32 = 12_582_912.0;
    row.as_chunks_mut().0.iter_mut().for_each(hadamard);
    let (least, greatest) = MinMax::new(row).dispatch();
    let scale = greatest.max(-least).max(1e-20) / max;
    let inverse = scale.recip();
    values.iter_mut().zip(row).for_each(|(value, real)| *value = store((*real * inverse + ROUNDER).to_bits() as u8));
    scale
}

fn hadamard(block: &mut [f32; BLOCK]) {
    fn step<const DISTANCE: usize>(block: &mut [f32; BLOCK]) {
        for [low, high] in block.as_chunks_mut::<DISTANCE>().0.as_chunks_mut().0 {
            low.iter_mut().zip(high).for_each(|(a, b)| (*a, *b) = (*a + *b, *a - *b));
        }
    }
    step::<STRIDE>(block);
    step::<8>(block);
    step::<16>(block);
    step::<32>(block);
    step::<64>(block);
    step::<128>(block);
    // Normalise: each of the six steps has lengthened the vector by the root of two, so by 8 in all.
    block.iter_mut().for_each(|value| *value *= 0.125);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_product_survives_an_outlying_channel() {
        let (rows, outputs, width, mut rng) = (7, 40, 2 * BLOCK + 8, fastrand::Rng::with_seed(1));
        let mut random = |count| (0..count).map(|_| rng.f32() - 0.5).collect::<Vec<f32>>();
        let (mut weights, mut input) = (random(outputs * width), random(rows * width));
        input.chunks_mut(width).for_each(|row| row[3] = 30.0);
        weights.chunks_mut(width).for_each(|row| row[3] = 0.0);
        let linear = Linear::new(outputs, width, |rows| Ok(weights[rows.start * width..rows.end * width].to_vec()));
        let found = linear.unwrap().apply(&Input::new(input.clone(), width)).unwrap();

        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        let exact: Vec<f32> = input.chunks(width).flat_map(|x| weights.chunks(width).map(|w| dot(x, w))).collect();
        let error: Vec<f32> = found.iter().zip(&exact).map(|(a, b)| a - b).collect();
        assert!(dot(&error, &error) < 0.1_f32.powi(2) * dot(&exact, &exact));
    }
}
