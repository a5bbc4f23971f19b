//! Filters of a large picture.

use std::array;

use gpuarray::prelude::*;
use gpuarray::{Edge, Result};

use super::field;
use crate::bench::inputs::{differs, noise, sample_some};
use crate::bench::{Bench, Measured};

const REACH: usize = 12;

/// A way to blur a square picture by some taps, which are given on the host and on the device.
type Blur = fn(&GpuArray<f32, 2>, &[f32], &GpuArray<f32, 1>) -> Expr<f32, 2>;

pub fn by_slices(image: &GpuArray<f32, 2>, taps: &[f32], _: &GpuArray<f32, 1>) -> Expr<f32, 2> {
    let blur = |a: Expr<f32, 2>, axis| {
        let terms = taps.iter().enumerate().map(|(k, &tap)| tap * a.slice_axis(axis, k..k + image.shape()[axis]));
        terms.reduce(|sum, term| sum + term).expect("there are taps")
    };
    blur(blur(image.pad([(REACH, REACH); 2], Edge::Reflect), 0), 1)
}

pub fn by_correlate(image: &GpuArray<f32, 2>, _: &[f32], taps: &GpuArray<f32, 1>) -> Expr<f32, 2> {
    image.correlate(taps.insert_axis(1), Edge::Reflect).correlate(taps.insert_axis(0), Edge::Reflect)
}

pub fn gaussian_blur(bench: &Bench, blur: Blur) -> Result<Measured> {
    let side = (bench.n / 4).isqrt();
    let bell: [f32; 2 * REACH + 1] = array::from_fn(|k| (-(k.abs_diff(REACH).pow(2) as f32) / 18.0).exp());
    let (image, taps) = (field::<f32, 2>(bench, 1, [side; 2])?, bell.map(|tap| tap / bell.iter().sum::<f32>()));
    let on_device = GpuArray::from_slice(bench.dev, [taps.len()], &taps)?;
    let (microseconds, blurred) = bench.time(10, || blur(&image, &taps, &on_device).eval())?;

    let mirrored = |index: usize| (side - 1) - (side - 1).abs_diff(index.abs_diff(REACH));
    let along = |at: &dyn Fn(usize) -> f32| taps.iter().enumerate().map(|(k, tap)| tap * at(k)).sum::<f32>();
    let expected = |k: usize| {
        along(&|right| along(&|down| noise(1, mirrored(k / side + down) * side + mirrored(k % side + right))))
    };
    let wrong = sample_some(&blurred.flatten(), 1 << 13, |k, found| differs(found.into(), expected(k).into(), 1e-6))?;
    Ok(Measured { microseconds, bytes: 8 * side * side, wrong })
}

pub fn median_filter(bench: &Bench) -> Result<Measured> {
    let side = (bench.n / 4).isqrt();
    let image = field::<f32, 2>(bench, 1, [side; 2])?;
    let (microseconds, filtered) = bench
        .time(10, || image.pad([(2, 2); 2], Edge::Symmetric).windows(0, 5).windows(1, 5).median_axes([2, 3]).eval())?;

    let mirrored = |index: usize| if index < 2 { 1 - index } else { (index - 2).min(2 * side + 1 - index) };
    let expected = |k: usize| {
        let mut window: [f32; 25] =
            array::from_fn(|i| noise(1, mirrored(k / side + i / 5) * side + mirrored(k % side + i % 5)));
        *window.select_nth_unstable_by(12, f32::total_cmp).1
    };
    let wrong = sample_some(&filtered.flatten(), 1 << 16, |k, found| differs(found.into(), expected(k).into(), 0.0))?;
    Ok(Measured { microseconds, bytes: 8 * side * side, wrong })
}
