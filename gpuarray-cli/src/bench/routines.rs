//! Matrix products and Fourier transforms.

use std::f64::consts::TAU;

use gpuarray::Result;
use gpuarray::prelude::*;

use super::inputs::{differs, input, noise, sample_some};
use super::{Bench, LARGE_CALLS, Measured, Row};

pub const ALL: [(&str, Row); 11] = [
    ("matmul_f32", matmul::<f32>),
    ("matmul_bf16", matmul::<bf16>),
    ("matmul_i32", matmul::<i32>),
    ("matrix_vector", |bench| with_vector(bench, false)),
    ("vector_matrix", |bench| with_vector(bench, true)),
    ("fft_rows", |bench| fft::<f32>(bench, LINE, 1)),
    ("fft_columns", |bench| fft::<f32>(bench, LINE, 0)),
    ("fft_long", |bench| fft::<f32>(bench, bench.n / 16, 1)),
    ("fft_f64", |bench| fft::<f64>(bench, LINE, 1)),
    ("rfft", rfft),
    ("irfft", irfft),
];

const LINE: usize = 4096;

fn matmul<T: Number>(bench: &Bench) -> Result<Measured> {
    let side = bench.n.isqrt() / if bench.dev.info().is_gpu { 2 } else { 8 };
    let scale = if T::from_f64(0.5) == T::zero() { 16.0 } else { 1.0 };
    let matrix = |seed| (input(bench, seed, side * side) * scale).cast::<T>().reshape([side, side]).eval();
    let (a, b) = (matrix(1)?, matrix(2)?);
    let (microseconds, c) = bench.time(LARGE_CALLS, || a.matmul(&b).eval())?;
    let element = |seed, at: usize| (noise(seed, at) * scale).cast::<T>().cast::<f64>();
    let wrong = sample_some(&c.flatten(), 100, |at, found| {
        let sum: f64 = (0..side).map(|k| element(1, at / side * side + k) * element(2, k * side + at % side)).sum();
        differs(found.cast(), sum, sum * if size_of::<T>() == 2 { 4e-3 } else { 1e-5 })
    })?;
    Ok(Measured { microseconds, bytes: 3 * side * side * size_of::<T>(), wrong })
}

fn with_vector(bench: &Bench, is_on_left: bool) -> Result<Measured> {
    let side = bench.n.isqrt();
    let (a, x) = (input(bench, 1, bench.n).reshape([side; 2]).eval()?, input(bench, 2, side).eval()?);
    let (microseconds, y) = bench.time(LARGE_CALLS, || if is_on_left { x.matmul(&a) } else { a.matmul(&x) }.eval())?;
    let wrong = sample_some(&y, 100, |at, found| {
        let place = |k: usize| if is_on_left { k * side + at } else { at * side + k };
        let sum: f64 = (0..side).map(|k| f64::from(noise(1, place(k)) * noise(2, k))).sum();
        differs(found.into(), sum, sum * 1e-6)
    })?;
    Ok(Measured { microseconds, bytes: 4 * bench.n, wrong })
}

/// Compares the last line's result 3 with its definition. The input's element `j` is `point(j)`.
fn wrong_bin<T: Float>(
    line: Expr<Complex<T>, 1>,
    length: usize,
    point: impl Fn(usize) -> Complex<f64>,
) -> Result<Option<String>> {
    let expected: Complex<f64> =
        (0..length).map(|j| point(j) * Complex::cis(-TAU * (3 * j) as f64 / length as f64)).sum();
    let (found, tolerance) = (line.slice(s![3]).get()?, 1e-6 * length as f64);
    Ok(differs(found.re.cast(), expected.re, tolerance).or(differs(found.im.cast(), expected.im, tolerance)))
}

fn fft<T: Float>(bench: &Bench, length: usize, axis: usize) -> Result<Measured> {
    let (count, lines) = (bench.n / 16, bench.n / 16 / length);
    let points = broadcast!(
        |re, im| Complex::new(re.cast::<T>(), im.cast::<T>()),
        input(bench, 1, count),
        input(bench, 2, count)
    );
    let x = points.reshape(if axis == 1 { [lines, length] } else { [length, lines] }).eval()?;
    let (microseconds, y) = bench.time(LARGE_CALLS, || x.fft(axis).eval())?;
    let place = |j: usize| if axis == 1 { count - length + j } else { j * lines + lines - 1 };
    let point = |j| Complex::new(noise(1, place(j)).into(), noise(2, place(j)).into());
    let wrong = wrong_bin(y.slice_axis(1 - axis, lines - 1..).flatten(), length, point)?;
    Ok(Measured { microseconds, bytes: 4 * count * size_of::<T>(), wrong })
}

fn real_rows(bench: &Bench) -> Result<GpuArray<f32, 2>> {
    input(bench, 1, bench.n / 8).reshape([bench.n / 8 / LINE, LINE]).eval()
}

fn rfft(bench: &Bench) -> Result<Measured> {
    let x = real_rows(bench)?;
    let (microseconds, y) = bench.time(LARGE_CALLS, || x.rfft(1).eval())?;
    let wrong = wrong_bin(y.slice(s![-1, ..]), LINE, |j| f64::from(noise(1, x.len() - LINE + j)).into())?;
    Ok(Measured { microseconds, bytes: 4 * x.len() + 8 * y.len(), wrong })
}

fn irfft(bench: &Bench) -> Result<Measured> {
    let x = real_rows(bench)?.rfft(1).eval()?;
    let (microseconds, y) = bench.time(LARGE_CALLS, || x.irfft(1, LINE).eval())?;
    let wrong = sample_some(&y.flatten(), 1 << 16, |k, found| differs(found.into(), noise(1, k).into(), 1e-5))?;
    Ok(Measured { microseconds, bytes: 8 * x.len() + 4 * y.len(), wrong })
}
