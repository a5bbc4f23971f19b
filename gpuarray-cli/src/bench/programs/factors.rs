//! Dense linear algebra in `f64`. Each result is checked on the host, by what it does to one vector.

use gpuarray::Result;
use gpuarray::prelude::*;

use super::{field, field_on_host};
use crate::bench::inputs::differs;
use crate::bench::{Bench, Measured};

/// Symmetric and positive definite.
fn positive(bench: &Bench, count: usize, n: usize) -> Result<GpuArray<f64, 3>> {
    let a = field::<f64, 3>(bench, 1, [count, n, n])?;
    (&a + a.swap_axes(1, 2) + GpuArray::<f64, 2>::eye(bench.dev, n)? * (2 * n) as f64).eval()
}

/// Each matrix of a batch times its own vector.
fn times(a: &Expr<f64, 3>, x: &[f64]) -> Result<Vec<f64>> {
    let [_, m, n] = a.try_shape()?;
    let product = |(k, row): (usize, &[f64])| row.iter().zip(&x[k / m * n..]).map(|(a, x)| a * x).sum();
    Ok(a.to_vec()?.chunks(n).enumerate().map(product).collect())
}

fn scaled(x: Vec<f64>, by: &Expr<f64, 2>) -> Result<Vec<f64>> {
    Ok(x.iter().zip(by.to_vec()?).map(|(x, by)| x * by).collect())
}

fn measured(microseconds: f64, a: &GpuArray<f64, 3>, found: Vec<f64>, expected: Vec<f64>) -> Result<Measured> {
    let tolerance = 1e-11 * expected.iter().fold(0.0, |most, x| x.abs().max(most));
    let wrong = found.iter().zip(&expected).find_map(|(&found, &expected)| differs(found, expected, tolerance));
    Ok(Measured { microseconds, bytes: 8 * a.len(), wrong })
}

pub fn solve(bench: &Bench, count: usize, n: usize) -> Result<Measured> {
    let (a, b) = (positive(bench, count, n)?, field::<f64, 3>(bench, 2, [count, n, 1])?);
    let (microseconds, x) = bench.time(if count > 1 { 10 } else { 1 }, || a.solve(&b).eval())?;
    measured(microseconds, &a, times(&a, &x.to_vec()?)?, b.to_vec()?)
}

pub fn cholesky(bench: &Bench) -> Result<Measured> {
    let n = bench.n.isqrt() / 2;
    let (a, x) = (positive(bench, 1, n)?, field_on_host(2, n));
    let (microseconds, l) = bench.time(1, || a.cholesky().eval())?;
    measured(microseconds, &a, times(&l, &times(&l.swap_axes(1, 2), &x)?)?, times(&a, &x)?)
}

pub fn eigh(bench: &Bench, count: usize, n: usize) -> Result<Measured> {
    let (a, x) = (positive(bench, count, n)?, field_on_host(2, count * n));
    let (microseconds, (values, vectors)) = bench.time(if count > 1 { 10 } else { 1 }, || gpuarray::eval(a.eigh()))?;
    let found = times(&vectors, &scaled(times(&vectors.swap_axes(1, 2), &x)?, &values)?)?;
    measured(microseconds, &a, found, times(&a, &x)?)
}

pub fn svd(bench: &Bench) -> Result<Measured> {
    let n = bench.n.isqrt() / 32;
    let (a, x) = (field::<f64, 3>(bench, 1, [1, 16 * n, n])?, field_on_host(2, n));
    let (microseconds, (u, values, vh)) = bench.time(1, || gpuarray::eval(a.svd()))?;
    measured(microseconds, &a, times(&u, &scaled(times(&vh, &x)?, &values)?)?, times(&a, &x)?)
}
