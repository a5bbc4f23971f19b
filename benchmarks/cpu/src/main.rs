//! Times the CPU backend beside `ndarray` and plain Rust with `rayon`, and prints the milliseconds as JSON, for `compare.py`.
//!
//! Any arguments name the rows to run. It exits with 1 if a row misses its target, or the two sides disagree.

mod closures;
mod rows;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use gpuarray::prelude::*;
use ndarray::{Array, Dimension};

type Row = fn(&Device) -> gpuarray::Result<Times>;

/// The most that a closure may take over plain Rust: in the geometric mean, and at worst.
const CLOSURE_TARGETS: [f64; 2] = [1.5, 3.0];

/// Milliseconds a call, and the greatest difference between the two sides' results, relative to the greatest result.
struct Times {
    ours: f64,
    theirs: f64,
    /// Writing to an array that exists, so that no page has to be mapped.
    theirs_in_place: Option<f64>,
    difference: f64,
}

/// The median time of each, over batches that are taken in turn, so that a busy moment slows them all.
fn medians<const N: usize>(mut sides: [&mut dyn FnMut(); N]) -> [f64; N] {
    let mut batch = |side: usize| {
        let (start, mut calls) = (Instant::now(), 0.0);
        while start.elapsed() < Duration::from_millis(30) {
            sides[side]();
            calls += 1.0;
        }
        start.elapsed().as_secs_f64() * 1e3 / calls
    };
    let mut rounds: Vec<[f64; N]> = (0..10).map(|_| std::array::from_fn(&mut batch)).skip(1).collect();
    std::array::from_fn(|side| {
        rounds.sort_by(|a, b| a[side].total_cmp(&b[side]));
        rounds[rounds.len() / 2][side]
    })
}

fn difference<T: Number>(ours: &[T], theirs: &[T]) -> f64 {
    let greatest = |all: &mut dyn Iterator<Item = f64>| all.map(f64::abs).max_by(f64::total_cmp).unwrap_or(f64::NAN);
    let gap = greatest(&mut ours.iter().zip(theirs).map(|(a, b)| a.cast::<f64>() - b.cast::<f64>()));
    if ours.len() == theirs.len() { gap / greatest(&mut theirs.iter().map(|b| b.cast())) } else { f64::NAN }
}

/// For work that gives a few numbers, or an array whose length is not known beforehand.
fn beside<T: Number, const N: usize>(
    ours: impl Fn() -> gpuarray::Result<GpuArray<T, N>>,
    theirs: impl Fn() -> Vec<T>,
) -> gpuarray::Result<Times> {
    let difference = difference(&ours()?.to_vec()?, &theirs());
    let [ours, theirs] = medians([&mut || drop(ours()), &mut || drop(std::hint::black_box(theirs()))]);
    Ok(Times { ours, theirs, theirs_in_place: None, difference })
}

/// For work that fills an array of a known shape. Its zeros are pages that have yet to be mapped, and cost no pass.
fn beside_filling<T: Number, const N: usize, D: Dimension>(
    ours: impl Fn() -> gpuarray::Result<GpuArray<T, N>>,
    shape: D,
    fill: impl Fn(&mut Array<T, D>),
) -> gpuarray::Result<Times> {
    let anew = || {
        let mut result = Array::zeros(shape.clone());
        fill(&mut result);
        std::hint::black_box(result)
    };
    let mut kept = anew();
    let difference = difference(&ours()?.to_vec()?, kept.as_slice().expect("a new array is dense"));
    let [ours, theirs, in_place] = medians([&mut || drop(ours()), &mut || drop(anew()), &mut || fill(&mut kept)]);
    Ok(Times { ours, theirs, theirs_in_place: Some(in_place), difference })
}

/// Runs a row. Gives its times, and whether they meet the target with results that agree.
fn run(dev: &Device, name: &str, row: Row, target: f64) -> gpuarray::Result<(Times, bool)> {
    let times = row(dev)?;
    dev.trim();
    // The peer's sums are running ones.
    let agrees = times.difference <= 1e-4;
    if !agrees {
        eprintln!("the two results of `{name}` differ by {:e}", times.difference);
    }
    let is_met = agrees && times.ours / times.theirs <= target;
    Ok((times, is_met))
}

fn main() -> gpuarray::Result<ExitCode> {
    let names: Vec<String> = std::env::args().skip(1).collect();
    let known: Vec<&str> = closures::ALL.iter().map(|row| row.0).chain(rows::ALL.map(|row| row.0)).collect();
    if let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) {
        eprintln!("there is no row `{unknown}`; the rows are {}", known.join(", "));
        return Ok(ExitCode::FAILURE);
    }
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|wanted| wanted == name);
    let (dev, mut all_met) = (gpuarray::open_device("cpu")?, true);
    let (mut of_closures, mut of_operations) = (Vec::new(), Vec::new());
    for (name, row) in closures::ALL.into_iter().filter(|row| is_wanted(row.0)) {
        let (Times { ours, theirs, .. }, is_met) = run(&dev, name, row, CLOSURE_TARGETS[1])?;
        of_closures.push((name, ours, theirs));
        all_met &= is_met;
    }
    if of_closures.len() == closures::ALL.len() {
        let logarithms = of_closures.iter().map(|(_, ours, theirs)| (ours / theirs).ln());
        all_met &= (logarithms.sum::<f64>() / of_closures.len() as f64).exp() <= CLOSURE_TARGETS[0];
    }
    for (name, target, row) in rows::ALL.into_iter().filter(|row| is_wanted(row.0)) {
        let (Times { ours, theirs, theirs_in_place, .. }, is_met) = run(&dev, name, row, target)?;
        of_operations.push((name, ours, theirs, theirs_in_place));
        all_met &= is_met;
    }
    println!("{}", serde_json::json!({ "closures": of_closures, "operations": of_operations }));
    Ok(if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
