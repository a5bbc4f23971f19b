//! Scans, sorts, compaction, counting and gathers, written as a user would write them.

use gpuarray::Result;
use gpuarray::prelude::*;

use super::inputs::{differs, input, noise, on_host, sample, sample_some};
use super::{Bench, LARGE_CALLS, Measured, Row};

pub const ALL: [(&str, Row); 12] = [
    ("cumsum", |bench| cumsum(bench, bench.n, 1)),
    ("cumsum_rows", |bench| cumsum(bench, SHORT_ROW, 1)),
    ("cumsum_columns", |bench| cumsum(bench, bench.n.isqrt(), bench.n.isqrt())),
    ("sort", |bench| sort(bench, bench.n / 4)),
    ("sort_rows", |bench| sort(bench, SHORT_ROW)),
    ("argsort", |bench| argsort(bench, bench.n / 4)),
    ("argsort_rows", |bench| argsort(bench, SHORT_ROW)),
    ("filter", filter),
    ("histogram", |bench| histogram(bench, 256.0)),
    ("histogram_one_bin", |bench| histogram(bench, 1.0)),
    ("gather", gather),
    ("normal", normal),
];

const SHORT_ROW: usize = 256;

/// Of lines of `length`, whose elements lie `inner` apart. The first and the last are checked.
fn cumsum(bench: &Bench, length: usize, inner: usize) -> Result<Measured> {
    let x = input(bench, 1, bench.n).reshape([bench.n / length / inner, length, inner]).eval()?;
    let (microseconds, y) = bench.time(LARGE_CALLS, || x.cumsum(1).eval())?;
    let mut wrong = None;
    for (line, first) in [(y.slice(s![0, .., 0]), 0), (y.slice(s![-1, .., -1]), bench.n - 1 - (length - 1) * inner)] {
        let (found, mut sum) = (line.slice(s![..;251]).to_vec()?, 0.0);
        for k in 0..length {
            sum += f64::from(noise(1, first + k * inner));
            wrong = wrong.or_else(|| (k % 251 == 0).then(|| differs(found[k / 251].into(), sum, 1e-6 * sum)).flatten());
        }
    }
    Ok(Measured { microseconds, bytes: 8 * bench.n, wrong })
}

fn rows_of(bench: &Bench, length: usize) -> Result<GpuArray<f32, 2>> {
    input(bench, 1, bench.n / 4).reshape([bench.n / 4 / length, length]).eval()
}

fn unless(holds: Expr<bool, 2>, complaint: &str) -> Result<Option<String>> {
    Ok((!holds.all().get()?).then(|| complaint.to_owned()))
}

fn sort(bench: &Bench, length: usize) -> Result<Measured> {
    let x = rows_of(bench, length)?;
    let (microseconds, y) = bench.time(LARGE_CALLS, || x.sort(1).eval())?;
    let digest = |of: &Expr<f32, 2>| broadcast!(|v| v.to_bits().wrapping_mul(v.to_bits() | 1), of).sum_keep(1);
    let wrong = unless(y.slice(s![.., ..-1]).less_equal(y.slice(s![.., 1..])), "it is not in order")?;
    let wrong = wrong.or(unless(digest(&x).equal(digest(&y)), "the elements have changed")?);
    Ok(Measured { microseconds, bytes: 2 * bench.n, wrong })
}

fn argsort(bench: &Bench, length: usize) -> Result<Measured> {
    let x = rows_of(bench, length)?;
    let (microseconds, order) = bench.time(LARGE_CALLS, || x.argsort(1).eval())?;
    // Pairs that only rise are all different, so the indices are a permutation.
    let rises = from_fn!(bench.dev, [x.shape()[0], length - 1], |[row, k]| {
        let (i, j) = (order[[row, k]], order[[row, k + 1]]);
        (x[[row, i]], i) < (x[[row, j]], j)
    });
    Ok(Measured { microseconds, bytes: 3 * bench.n, wrong: unless(rises, "it is not in stable order")? })
}

fn filter(bench: &Bench) -> Result<Measured> {
    let x = input(bench, 1, bench.n).eval()?;
    let (microseconds, kept) = bench.time(LARGE_CALLS, || x.filter(func!(|v| v > 0.5)))?;
    let expected: Vec<f32> = (0..bench.n).map(|k| noise(1, k)).filter(|&v| v > 0.5).collect();
    let wrong = match differs(kept.len() as f64, expected.len() as f64, 0.0) {
        None => sample(&kept, 0.0, |k| expected[k])?,
        wrong_length => wrong_length,
    };
    Ok(Measured { microseconds, bytes: 4 * (bench.n + expected.len()), wrong })
}

/// Into 256 bins, of which the values fall in the first `used`.
fn histogram(bench: &Bench, used: f32) -> Result<Measured> {
    let x = (input(bench, 1, bench.n) * used).cast::<i32>().eval()?;
    let (microseconds, counts) = bench.time(LARGE_CALLS, || x.bincount(256).eval())?;
    let mut expected = [0; 256];
    on_host(1, bench.n).for_each(|v| expected[(v as f32 * used) as usize] += 1);
    Ok(Measured { microseconds, bytes: 4 * bench.n, wrong: sample(&counts, 0.0, |bin| expected[bin])? })
}

#[device]
fn scattered(k: usize, len: usize) -> usize {
    ((noise(2, k) * 16_777_216.0) as usize * 4096 + (noise(3, k) * 4096.0) as usize) % len
}

fn gather(bench: &Bench) -> Result<Measured> {
    let len = bench.n / 4;
    let (x, index) = (input(bench, 1, len).eval()?, from_fn!(bench.dev, [len], |[k]| scattered(k, len) as i32).eval()?);
    let (microseconds, y) = bench.time(LARGE_CALLS, || x.take(0, &index).eval())?;
    Ok(Measured { microseconds, bytes: 12 * len, wrong: sample(&y, 0.0, |k| noise(1, scattered(k, len)))? })
}

fn normal(bench: &Bench) -> Result<Measured> {
    let mut rng = Philox::new(1);
    let (microseconds, z) = bench.time(LARGE_CALLS, || rng.normal::<f32, 1>(bench.dev, [bench.n]).eval())?;
    let (mean, variance) = gpuarray::eval((z.mean(), z.var(0.0)))?;
    let tolerance = 8.0 / (bench.n as f64).sqrt();
    let wrong = differs(mean.get()?.into(), 0.0, tolerance).or(differs(variance.get()?.into(), 1.0, tolerance));
    let odd = sample_some(&z, 1 << 16, |_, draw| (draw.is_nan() || draw.abs() > 7.0).then(|| format!("found {draw}")))?;
    Ok(Measured { microseconds, bytes: 4 * bench.n, wrong: wrong.or(odd) })
}
