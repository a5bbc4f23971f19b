//! What the host spends on a statement that has run before. The arrays are so small that the device keeps up.

use gpuarray::Result;
use gpuarray::prelude::*;

use super::inputs::{input, noise, sample};
use super::{Bench, Measured, Row};

pub const ALL: [(&str, Row); 3] =
    [("small_chain", chain), ("small_closure", closure), ("small_moving_slice", moving_slice)];

const CALLS: u32 = 2000;
const LEN: usize = 1024;

/// Forty operators.
fn chain(bench: &Bench) -> Result<Measured> {
    let x = input(bench, 1, LEN).eval()?;
    let (microseconds, y) = bench.time(CALLS, || (0..20).fold(Expr::from(&x), |y, _| y * 0.5 + &x).eval())?;
    let wrong = sample(&y, 0.0, |k| (0..20).fold(noise(1, k), |y, _| y * 0.5 + noise(1, k)))?;
    Ok(Measured { microseconds, bytes: 8 * LEN, wrong })
}

/// A closure that indexes an array, and captures a value that changes.
fn closure(bench: &Bench) -> Result<Measured> {
    let (x, mut scale) = (input(bench, 1, LEN + 2).eval()?, 0.0f32);
    let (microseconds, y) = bench.time(CALLS, || {
        scale += 1.0;
        from_fn!(bench.dev, [LEN], |[k]| scale * (x[k] - 2.0 * x[k + 1] + x[k + 2])).eval()
    })?;
    let wrong = sample(&y, 0.0, |k| scale * (noise(1, k) - 2.0 * noise(1, k + 1) + noise(1, k + 2)))?;
    Ok(Measured { microseconds, bytes: 8 * LEN, wrong })
}

/// A sweep down the rows of an array, one statement for each.
fn moving_slice(bench: &Bench) -> Result<Measured> {
    let (rows, mut row) = (CALLS as usize + 1, 0);
    let (x, mut y) =
        (input(bench, 1, rows * LEN).reshape([rows, LEN]).eval()?, GpuArray::<f32, 2>::zeros(bench.dev, [rows, LEN])?);
    let (microseconds, ()) = bench.time(CALLS, || {
        row = row % (rows - 1) + 1;
        y.assign_slice(s![row, ..], y.slice(s![row - 1, ..]) + x.slice(s![row, ..]))
    })?;
    let wrong = sample(&y.slice(s![-1, ..]), 0.0, |k| (1..rows).map(|row| noise(1, row * LEN + k)).sum())?;
    Ok(Measured { microseconds, bytes: 12 * LEN, wrong })
}
