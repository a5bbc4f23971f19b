//! The element-wise and whole-array workloads, written as a user would write them. Each result is checked
//! against plain Rust: a reduction in full, and an array at some 65,000 places.

use gpuarray::prelude::*;
use gpuarray::{Result, math};

use super::inputs::{differs, input, noise, on_host, sample};
use super::{Bench, LARGE_CALLS, Measured, Row};

pub const ALL: [(&str, Row); 11] = [
    ("copy", copy),
    ("axpy", axpy),
    ("black_scholes", black_scholes),
    ("add_u8", add_u8),
    ("sum", sum),
    ("squared_distance", squared_distance),
    ("argmax", argmax),
    ("mean_var", mean_var),
    ("stencil", stencil),
    ("small_add", small_add),
    ("small_sum_to_host", small_sum_to_host),
];

const SMALL_CALLS: u32 = 2000;
const SMALL: usize = 1024;

/// The driver's own copy, which is what writing to a shared array starts with.
pub fn copy(bench: &Bench) -> Result<Measured> {
    let x = input(bench, 1, bench.n).eval()?;
    let (microseconds, y) = bench.time(LARGE_CALLS, || {
        let mut y = x.clone();
        y.buffer_mut()?;
        Ok(y)
    })?;
    Ok(Measured { microseconds, bytes: 8 * bench.n, wrong: sample(&y, 0.0, |k| noise(1, k))? })
}

fn axpy(bench: &Bench) -> Result<Measured> {
    let (x, y) = (input(bench, 1, bench.n).eval()?, input(bench, 2, bench.n).eval()?);
    let (microseconds, z) = bench.time(LARGE_CALLS, || broadcast!(|x, y| 0.5 * x + y, &x, &y).eval())?;
    Ok(Measured { microseconds, bytes: 12 * bench.n, wrong: sample(&z, 0.0, |k| 0.5 * noise(1, k) + noise(2, k))? })
}

/// The prices of a call and a put, at a rate of 2% and a volatility of 30%.
#[device]
fn option_prices(spot: f32, strike: f32, years: f32) -> (f32, f32) {
    let root = 0.3 * years.sqrt();
    let d1 = ((spot / strike).ln() + 0.065 * years) / root;
    let c1 = 0.5 + 0.5 * math::erf(d1 * std::f32::consts::FRAC_1_SQRT_2);
    let c2 = 0.5 + 0.5 * math::erf((d1 - root) * std::f32::consts::FRAC_1_SQRT_2);
    let discounted = strike * (-0.02 * years).exp();
    let call = spot * c1 - discounted * c2;
    (call, call - spot + discounted)
}

type Prices = (GpuArray<f32, 1>, GpuArray<f32, 1>);

fn black_scholes(bench: &Bench) -> Result<Measured> {
    time_black_scholes(bench, |call| bench.time(LARGE_CALLS, call))
}

pub fn time_black_scholes(
    bench: &Bench,
    time: impl FnOnce(&dyn Fn() -> Result<Prices>) -> Result<(f64, Prices)>,
) -> Result<Measured> {
    let len = bench.n / 4;
    let positive = |seed| input(bench, seed, len) + 0.5;
    let (s, k, t) = gpuarray::eval((positive(1), positive(2), positive(3)))?;
    let (microseconds, (call, put)) = time(&|| gpuarray::eval(broadcast!(option_prices, &s, &k, &t).unzip()))?;
    let expected = |k| option_prices(noise(1, k) + 0.5, noise(2, k) + 0.5, noise(3, k) + 0.5);
    let wrong = sample(&call, 2e-6, |k| expected(k).0)?.or(sample(&put, 2e-6, |k| expected(k).1)?);
    Ok(Measured { microseconds, bytes: 20 * len, wrong })
}

fn add_u8(bench: &Bench) -> Result<Measured> {
    let bytes = |seed| (input(bench, seed, 4 * bench.n) * 127.0).cast::<u8>().eval();
    let (x, y) = (bytes(1)?, bytes(2)?);
    let (microseconds, z) = bench.time(LARGE_CALLS, || (&x + &y).eval())?;
    let wrong = sample(&z, 0.0, |k| (noise(1, k) * 127.0) as u8 + (noise(2, k) * 127.0) as u8)?;
    Ok(Measured { microseconds, bytes: 12 * bench.n, wrong })
}

fn off_by_more_than_rounding(found: f32, expected: f64) -> Option<String> {
    differs(found.into(), expected, 1e-6 * expected)
}

fn sum(bench: &Bench) -> Result<Measured> {
    let x = input(bench, 1, bench.n).eval()?;
    let (microseconds, total) = bench.time(LARGE_CALLS, || x.sum().eval())?;
    Ok(Measured {
        microseconds,
        bytes: 4 * bench.n,
        wrong: off_by_more_than_rounding(total.get()?, on_host(1, bench.n).sum()),
    })
}

fn squared_distance(bench: &Bench) -> Result<Measured> {
    let (x, y) = (input(bench, 1, bench.n).eval()?, input(bench, 2, bench.n).eval()?);
    let (microseconds, total) =
        bench.time(LARGE_CALLS, || mapreduce!(|x, y| (x - y) * (x - y), |a, b| a + b, 0.0, &x, &y).eval())?;
    let expected = on_host(1, bench.n).zip(on_host(2, bench.n)).map(|(x, y)| (x - y) * (x - y)).sum();
    Ok(Measured { microseconds, bytes: 8 * bench.n, wrong: off_by_more_than_rounding(total.get()?, expected) })
}

fn argmax(bench: &Bench) -> Result<Measured> {
    let x = input(bench, 1, bench.n).eval()?;
    let (microseconds, at) = bench.time(LARGE_CALLS, || x.argmax().eval())?;
    let (expected, _) =
        on_host(1, bench.n).enumerate().fold((0, -1.0), |best, next| if next.1 > best.1 { next } else { best });
    Ok(Measured { microseconds, bytes: 4 * bench.n, wrong: differs(at.get()? as f64, expected as f64, 0.0) })
}

fn mean_var(bench: &Bench) -> Result<Measured> {
    let x = input(bench, 1, bench.n).eval()?;
    let (microseconds, (mean, var)) = bench.time(LARGE_CALLS, || gpuarray::eval((x.mean(), x.var(0.0))))?;
    let (sum, squares) = on_host(1, bench.n).fold((0.0, 0.0), |(sum, squares), x| (sum + x, squares + x * x));
    let (expected_mean, mean_square) = (sum / bench.n as f64, squares / bench.n as f64);
    let wrong = off_by_more_than_rounding(mean.get()?, expected_mean)
        .or(off_by_more_than_rounding(var.get()?, mean_square - expected_mean * expected_mean));
    Ok(Measured { microseconds, bytes: 4 * bench.n, wrong })
}

fn stencil(bench: &Bench) -> Result<Measured> {
    let side = bench.n.isqrt();
    let (a, inner) = (input(bench, 1, bench.n).reshape([side, side]).eval()?, side - 2);
    let (microseconds, smooth) = bench.time(LARGE_CALLS, || {
        from_fn!(bench.dev, [inner, inner], |[i, j]| 0.25
            * (a[[i, j + 1]] + a[[i + 2, j + 1]] + a[[i + 1, j]] + a[[i + 1, j + 2]]))
        .eval()
    })?;
    let expected = |k: usize| {
        let near = |down: usize, right: usize| noise(1, (k / inner + down) * side + k % inner + right);
        0.25 * (near(0, 1) + near(2, 1) + near(1, 0) + near(1, 2))
    };
    Ok(Measured {
        microseconds,
        bytes: 4 * (bench.n + inner * inner),
        wrong: sample(&smooth.flatten(), 0.0, expected)?,
    })
}

fn small_add(bench: &Bench) -> Result<Measured> {
    let (x, y) = (input(bench, 1, SMALL).eval()?, input(bench, 2, SMALL).eval()?);
    let (microseconds, z) = bench.time(SMALL_CALLS, || (&x + &y).eval())?;
    Ok(Measured { microseconds, bytes: 12 * SMALL, wrong: sample(&z, 0.0, |k| noise(1, k) + noise(2, k))? })
}

fn small_sum_to_host(bench: &Bench) -> Result<Measured> {
    let x = input(bench, 1, SMALL).eval()?;
    let (microseconds, total) = bench.time(SMALL_CALLS, || x.sum().get())?;
    Ok(Measured { microseconds, bytes: 4 * SMALL, wrong: off_by_more_than_rounding(total, on_host(1, SMALL).sum()) })
}
