//! Inputs that the host can work out for itself, and the checking of results against plain Rust.

use gpuarray::Result;
use gpuarray::prelude::*;

use super::Bench;

/// Element `k` of input `seed`: random in `0.0..1.0`, and the same on the host as on any device.
#[device]
pub fn noise(seed: u64, k: usize) -> f32 {
    let mut bits = (k as u64).wrapping_add(seed << 40).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    bits = (bits ^ bits >> 32).wrapping_mul(0xD6E8_FEB8_6659_FD93);
    bits = (bits ^ bits >> 32).wrapping_mul(0xD6E8_FEB8_6659_FD93);
    (bits >> 40) as f32 * 5.960_464_5e-8
}

pub fn input(bench: &Bench, seed: u64, len: usize) -> Expr<f32, 1> {
    from_fn!(bench.dev, [len], |[k]| noise(seed, k))
}

pub fn on_host(seed: u64, len: usize) -> impl Iterator<Item = f64> {
    (0..len).map(move |k| noise(seed, k).into())
}

pub fn differs(found: f64, expected: f64, tolerance: f64) -> Option<String> {
    let right = (found - expected).abs() <= tolerance;
    (!right).then(|| format!("found {found}, expected {expected}"))
}

/// The first of some 65,000 elements that is further than `tolerance` from `expected` of its position.
pub fn sample<T: Number>(found: &Expr<T, 1>, tolerance: f64, expected: impl Fn(usize) -> T) -> Result<Option<String>> {
    sample_some(found, 1 << 16, |k, found| differs(found.cast(), expected(k).cast(), tolerance))
}

/// The first complaint about the last element, and about `count` others that are spread evenly.
pub fn sample_some<T: Element>(
    found: &Expr<T, 1>,
    count: usize,
    complaint: impl Fn(usize, T) -> Option<String>,
) -> Result<Option<String>> {
    let [len] = found.try_shape()?;
    let mut places: Vec<usize> = (0..len).step_by((len / count) | 1).chain([len - 1]).collect();
    places.dedup();
    let picked = found.take(0, GpuArray::from_slice(found.context(), [places.len()], &places)?).to_vec()?;
    Ok(places.iter().zip(picked).find_map(|(&k, found)| Some(format!("at {k} {}", complaint(k, found)?))))
}
