//! Programs on tables and graphs.

use gpuarray::prelude::*;
use gpuarray::{Csr, Result};

use super::{compare, field};
use crate::bench::inputs::{differs, input, noise, on_host};
use crate::bench::{Bench, Measured};

pub fn kmeans(bench: &Bench) -> Result<Measured> {
    const CENTRES: usize = 64;
    const AXES: usize = 16;
    const ROUNDS: usize = 10;
    let count = bench.n / 64;
    let (points, axes) = (field::<f32, 2>(bench, 1, [count, AXES])?, GpuArray::<usize, 1>::arange(bench.dev, AXES)?);
    let improve = |centres: &GpuArray<f32, 2>| {
        let scores = (centres * centres).sum_axis(1).insert_axis(0) - 2.0 * points.matmul(centres.t());
        let nearest = scores.argmin_axis(1).eval()?;
        let sums = (nearest.insert_axis(1) * AXES + &axes).bincount_weighted(CENTRES * AXES, &points);
        (sums.reshape([CENTRES, AXES]) / nearest.bincount(CENTRES).cast::<f32>().insert_axis(1)).eval()
    };
    let (microseconds, (before, after)) = bench.time(1, || {
        let before = (1..ROUNDS).try_fold(points.slice(s![..CENTRES, ..]).eval()?, |centres, _| improve(&centres))?;
        improve(&before).map(|after| (before, after))
    })?;

    // Rounding may move a point that lies between two centres, so only the last round is done again.
    let (before, mut sums) = (before.to_vec()?, [([0.0f64; AXES], 0.0); CENTRES]);
    for point in (0..count).map(|k| std::array::from_fn::<_, AXES, _>(|axis| noise(1, k * AXES + axis))) {
        let distance = |centre: &[f32]| centre.iter().zip(point).map(|(a, b)| (a - b) * (a - b)).sum::<f32>();
        let nearest = before.chunks(AXES).map(distance).enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
        let (sum, members) = &mut sums[nearest.expect("there are centres").0];
        sum.iter_mut().zip(point).for_each(|(sum, coordinate)| *sum += f64::from(coordinate));
        *members += 1.0;
    }
    let expected: Vec<f32> = sums.iter().flat_map(|(sum, members)| sum.map(|sum| (sum / members) as f32)).collect();
    Ok(Measured { microseconds, bytes: ROUNDS * 4 * AXES * count, wrong: compare(&after, &expected, 2e-3)? })
}

/// Row `i` holds entries in proportion to `1 / (i + 10)^0.8`, in random columns.
pub fn pagerank(bench: &Bench) -> Result<Measured> {
    const ROUNDS: usize = 20;
    let (rows, share) = (bench.n / 64, |row: usize| (row as f64 + 10.0).powf(-0.8));
    let (scale, mut starts) = (16.0 * rows as f64 / (0..rows).map(share).sum::<f64>(), vec![0u32]);
    (0..rows).for_each(|row| starts.push(starts[row] + ((share(row) * scale) as u32).max(1)));
    let (offsets, entries) = (GpuArray::from_slice(bench.dev, [rows + 1], &starts)?, starts[rows] as usize);
    let columns = (input(bench, 1, entries) * rows as f32).cast::<u32>();
    let links = Csr::from_parts([rows; 2], offsets, columns, input(bench, 2, entries) / 16.0)?;
    let (first, floor) = (field::<f32, 1>(bench, 3, [rows])?, 0.15 / rows as f32);
    let spread = |x: &GpuArray<f32, 1>| (floor + 0.85 * links.matmul(x)).eval();
    let (microseconds, (before, after)) = bench.time(1, || {
        let before = (1..ROUNDS).try_fold(first.clone(), |x, _| spread(&x))?;
        spread(&before).map(|after| (before, after))
    })?;

    let x = before.to_vec()?;
    let term = |k: u32| f64::from(noise(2, k as usize) / 16.0 * x[(noise(1, k as usize) * rows as f32) as usize]);
    let expected = starts.windows(2).map(|ends| floor + 0.85 * (ends[0]..ends[1]).map(term).sum::<f64>() as f32);
    let ratios = after / GpuArray::from_slice(bench.dev, [rows], &Vec::from_iter(expected))?;
    Ok(Measured { microseconds, bytes: ROUNDS * 12 * entries, wrong: compare(&ratios, &vec![1.0; rows], 2e-6)? })
}

pub fn group_mean(bench: &Bench, bins: usize) -> Result<Measured> {
    let len = bench.n / 2;
    let (keys, values) = gpuarray::eval(((input(bench, 1, len) * bins as f32).cast::<i32>(), input(bench, 2, len)))?;
    let (microseconds, means) =
        bench.time(10, || (keys.bincount_weighted(bins, &values) / keys.bincount(bins).cast::<f32>()).eval())?;

    let mut totals = vec![(0.0, 0.0); bins];
    for (k, value) in on_host(2, len).enumerate() {
        let (sum, count) = &mut totals[(noise(1, k) * bins as f32) as usize];
        (*sum, *count) = (*sum + value, *count + 1.0);
    }
    let expected = Vec::from_iter(totals.iter().map(|(sum, count)| (sum / count) as f32));
    Ok(Measured { microseconds, bytes: 8 * len, wrong: compare(&means, &expected, 2e-7)? })
}

pub fn median(bench: &Bench) -> Result<Measured> {
    let x = input(bench, 1, bench.n).eval()?;
    let (microseconds, found) = bench.time(10, || x.median().eval())?;

    let mut all = x.to_vec()?;
    let (lower, &mut high, _) = all.select_nth_unstable_by(bench.n / 2, f32::total_cmp);
    let low = lower.iter().copied().fold(f32::MIN, f32::max);
    Ok(Measured {
        microseconds,
        bytes: 4 * bench.n,
        wrong: differs(found.get()?.into(), low.midpoint(high).into(), 0.0),
    })
}

/// The `k` greatest of each row of `len`, and their places.
pub fn top(bench: &Bench, len: usize, k: usize) -> Result<Measured> {
    let x = field::<f32, 2>(bench, 1, [bench.n / len, len])?;
    let (microseconds, (values, places)) = bench.time(10, || gpuarray::eval(x.top_k(1, k)))?;

    let (values, places) = (values.to_vec()?, places.to_vec()?);
    let is_wrong = |&row: &usize| {
        let (values, places) = (&values[row * k..][..k], &places[row * k..][..k]);
        let all = (0..len).map(|place| (noise(1, row * len + place), place));
        let mut best: Vec<(f32, usize)> = all.filter(|&(value, _)| value >= values[k - 1]).collect();
        best.sort_by(|a, b| b.0.total_cmp(&a.0));
        !best.into_iter().take(k).eq(values.iter().copied().zip(places.iter().copied()))
    };
    let wrong =
        (0..bench.n / len).step_by(17).find(is_wrong).map(|row| format!("row {row} has other greatest elements"));
    Ok(Measured { microseconds, bytes: 4 * bench.n, wrong })
}
