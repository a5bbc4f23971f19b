//! The workloads of views and axes. A result is checked at some 65,000 places, or at as many as take the
//! host about as long.

use gpuarray::Result;
use gpuarray::prelude::*;

use super::inputs::{differs, input, noise, sample, sample_some};
use super::{Bench, LARGE_CALLS, Measured, Row};

pub const ALL: [(&str, Row); 9] = [
    ("row_col", row_col),
    ("add_transposed", add_transposed),
    ("nchw_to_nhwc", nchw_to_nhwc),
    ("sum_axis0", |bench| sum_along(bench, [bench.n.isqrt(); 2], 0)),
    ("sum_axis1", |bench| sum_along(bench, [bench.n.isqrt(); 2], 1)),
    ("sum_tall_axis0", |bench| sum_along(bench, [bench.n / 4, 3], 0)),
    ("sum_tall_axis1", |bench| sum_along(bench, [bench.n / 4, 3], 1)),
    ("nearest_centre", nearest_centre),
    ("softmax_rows", softmax_rows),
];

fn array<const N: usize>(bench: &Bench, seed: u64, shape: [usize; N]) -> Result<GpuArray<f32, N>> {
    input(bench, seed, shape.iter().product()).reshape(shape).eval()
}

fn row_col(bench: &Bench) -> Result<Measured> {
    let side = bench.n.isqrt();
    let (a, row, column) = (array(bench, 1, [side, side])?, array(bench, 2, [1, side])?, array(bench, 3, [side, 1])?);
    let (microseconds, z) = bench.time(LARGE_CALLS, || (&a * &row + &column).eval())?;
    let wrong = sample(&z.flatten(), 0.0, |k| noise(1, k) * noise(2, k % side) + noise(3, k / side))?;
    Ok(Measured { microseconds, bytes: 8 * (bench.n + side), wrong })
}

fn add_transposed(bench: &Bench) -> Result<Measured> {
    let side = bench.n.isqrt();
    let (a, b) = (array(bench, 1, [side, side])?, array(bench, 2, [side, side])?);
    let (microseconds, z) = bench.time(LARGE_CALLS, || (&a + b.t()).eval())?;
    let wrong = sample(&z.flatten(), 0.0, |k| noise(1, k) + noise(2, k % side * side + k / side))?;
    Ok(Measured { microseconds, bytes: 12 * bench.n, wrong })
}

fn nchw_to_nhwc(bench: &Bench) -> Result<Measured> {
    let side = bench.n.isqrt() / 32;
    let (images, plane) = (array(bench, 1, [256, 3, side, side])?, side * side);
    let (microseconds, z) = bench.time(LARGE_CALLS, || images.permute([0, 2, 3, 1]).eval())?;
    let wrong = sample(&z.flatten(), 0.0, |k| noise(1, (k / (3 * plane) * 3 + k % 3) * plane + k / 3 % plane))?;
    Ok(Measured { microseconds, bytes: 8 * images.len(), wrong })
}

fn sum_along(bench: &Bench, shape: [usize; 2], axis: usize) -> Result<Measured> {
    let (a, len, strides) = (array(bench, 1, shape)?, shape[axis], [shape[1], 1]);
    let (microseconds, sums) = bench.time(LARGE_CALLS, || a.sum_axis(axis).eval())?;
    let wrong = sample_some(&sums, ((1 << 22) / len).clamp(3, 1 << 16), |k, found| {
        let expected: f64 = (0..len).map(|j| f64::from(noise(1, k * strides[1 - axis] + j * strides[axis]))).sum();
        differs(found.into(), expected, 1e-6 * expected)
    })?;
    Ok(Measured { microseconds, bytes: 4 * (a.len() + sums.len()), wrong })
}

fn nearest_centre(bench: &Bench) -> Result<Measured> {
    const CENTRES: usize = 256;
    let (points, centres) = (array(bench, 1, [bench.n / CENTRES, 3])?, array(bench, 2, [CENTRES, 3])?);
    let (microseconds, nearest) = bench.time(LARGE_CALLS, || {
        (points.insert_axis(1) - centres.insert_axis(0)).powi(2).sum_axis(2).argmin_axis(1).eval()
    })?;
    let wrong = sample_some(&nearest, 1 << 12, |point, found| {
        let gap = |centre: usize, k: usize| noise(1, 3 * point + k) - noise(2, 3 * centre + k);
        let distance = |centre: &usize| (0..3).map(|k| gap(*centre, k) * gap(*centre, k)).sum::<f32>();
        differs(found as f64, (0..CENTRES).min_by(|a, b| distance(a).total_cmp(&distance(b)))? as f64, 0.0)
    })?;
    Ok(Measured { microseconds, bytes: 4 * (points.len() + centres.len()) + 8 * nearest.len(), wrong })
}

fn softmax_rows(bench: &Bench) -> Result<Measured> {
    let len = bench.n.isqrt() / 4;
    let a = array(bench, 1, [bench.n / len, len])?;
    let (microseconds, z) = bench.time(LARGE_CALLS, || {
        let powers = (&a - a.max_keep(1)).exp();
        (&powers / powers.sum_keep(1)).eval()
    })?;
    let wrong = sample_some(&z.flatten(), 1 << 10, |k, found| {
        let power = |k: usize| f64::from(noise(1, k)).exp();
        let expected = power(k) / (0..len).map(|j| power(k / len * len + j)).sum::<f64>();
        differs(found.into(), expected, 1e-6 * expected)
    })?;
    Ok(Measured { microseconds, bytes: 8 * bench.n, wrong })
}
