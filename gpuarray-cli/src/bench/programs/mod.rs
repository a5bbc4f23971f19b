//! Whole programs, written with slices as a NumPy user would. A time is that of all of a program's steps.

mod data;
mod factors;
mod gradients;
mod images;
mod large;
mod methods;
mod small;

use gpuarray::Result;
use gpuarray::prelude::*;

use self::small::Looping;
use super::inputs::{differs, input, noise};
use super::{Bench, Row};

pub const ALL: [(&str, Row); 35] = [
    ("heat", |bench| small::heat(bench, Looping::Plain)),
    ("heat_iterate", |bench| small::heat(bench, Looping::Recorded)),
    ("shallow_water", |bench| small::shallow_water(bench, Looping::Plain)),
    ("shallow_water_iterate", |bench| small::shallow_water(bench, Looping::Recorded)),
    ("lorenz", |bench| small::lorenz(bench, Looping::Plain)),
    ("lorenz_iterate", |bench| small::lorenz(bench, Looping::Recorded)),
    ("conjugate_gradient", |bench| small::conjugate_gradient(bench, Looping::Plain)),
    ("conjugate_gradient_iterate", |bench| small::conjugate_gradient(bench, Looping::Recorded)),
    ("wave_3d", large::wave_3d),
    ("lattice_boltzmann", large::lattice_boltzmann),
    ("gaussian_blur", |bench| images::gaussian_blur(bench, images::by_slices)),
    ("gaussian_blur_correlate", |bench| images::gaussian_blur(bench, images::by_correlate)),
    ("median_filter", images::median_filter),
    ("matmul_4x4", large::matmul_4x4),
    ("kmeans", data::kmeans),
    ("pagerank", data::pagerank),
    ("group_mean_few", |bench| data::group_mean(bench, 100)),
    ("group_mean_many", |bench| data::group_mean(bench, bench.n >> 8)),
    ("median", data::median),
    ("top_100", |bench| data::top(bench, bench.n, 100)),
    ("top_16_rows", |bench| data::top(bench, 4096, 16)),
    ("solve", |bench| factors::solve(bench, 1, bench.n.isqrt() / 2)),
    ("cholesky", factors::cholesky),
    ("eigh", |bench| factors::eigh(bench, 1, bench.n.isqrt() / 8)),
    ("svd", factors::svd),
    ("solve_4x4", |bench| factors::solve(bench, bench.n >> 8, 4)),
    ("solve_32x32", |bench| factors::solve(bench, bench.n >> 14, 32)),
    ("eigh_3x3", |bench| factors::eigh(bench, bench.n >> 14, 3)),
    ("rosenbrock_gradient", gradients::rosenbrock),
    ("pair_forces", gradients::pair_forces),
    ("curve_fit", gradients::curve_fit),
    ("classifier", gradients::classifier),
    ("sinkhorn", methods::sinkhorn),
    ("floyd_warshall", methods::floyd_warshall),
    ("spectral_flow", methods::spectral_flow),
];

fn field<T: Float, const N: usize>(bench: &Bench, seed: u64, shape: [usize; N]) -> Result<GpuArray<T, N>> {
    input(bench, seed, shape.iter().product()).cast::<T>().reshape(shape).eval()
}

fn field_on_host<T: Float>(seed: u64, len: usize) -> Vec<T> {
    (0..len).map(|k| noise(seed, k).cast()).collect()
}

/// A copy for a run to change, so that the next starts from the same values.
fn fresh<T: Element, const N: usize>(start: &GpuArray<T, N>) -> Result<GpuArray<T, N>> {
    let mut copy = start.clone();
    copy.assign(start).map(|()| copy)
}

/// The first element that is further than `tolerance` from what is expected.
fn compare<T: Float, const N: usize>(found: &Expr<T, N>, expected: &[T], tolerance: f64) -> Result<Option<String>> {
    let complaint = |(k, (found, expected)): (usize, (T, &T))| {
        Some(format!("at {k} {}", differs(found.cast(), (*expected).cast(), tolerance)?))
    };
    Ok(found.to_vec()?.into_iter().zip(expected).enumerate().find_map(complaint))
}
