//! Programs on tables and graphs.

use gpuarray::Result;
use gpuarray::prelude::*;

use super::{compare, field};
use crate::bench::inputs::{input, noise};
use crate::bench::{Bench, Measured};

pub fn kmeans(bench: &Bench) -> Result<Measured> {
    const CENTRES: usize = 64;
    const AXES: usize = 16;
    const ROUNDS: usize = 10;
    let count = bench.n / 64;
    let (points, numbers) =
        (field::<f32, 2>(bench, 1, [count, AXES])?, GpuArray::<usize, 1>::arange(bench.dev, CENTRES)?);
    let improve = |centres: &GpuArray<f32, 2>| {
        let scores = (centres * centres).sum_axis(1).insert_axis(0) - 2.0 * points.matmul(centres.t());
        let nearest = scores.argmin_axis(1).eval()?;
        let members = numbers.insert_axis(1).equal(nearest.insert_axis(0)).cast::<f32>().eval()?;
        (members.matmul(&points) / members.sum_keep(1)).eval()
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
    let (scale, mut on_host) = (16.0 * rows as f64 / (0..rows).map(share).sum::<f64>(), vec![0u32]);
    (0..rows).for_each(|row| on_host.push(on_host[row] + ((share(row) * scale) as u32).max(1)));
    let (starts, entries) = (GpuArray::from_slice(bench.dev, [rows + 1], &on_host)?, on_host[rows] as usize);
    let columns = (input(bench, 1, entries) * rows as f32).cast::<u32>().eval()?;
    let (values, first, floor) =
        ((input(bench, 2, entries) / 16.0).eval()?, field::<f32, 1>(bench, 3, [rows])?, 0.15 / rows as f32);
    let spread = |x: &GpuArray<f32, 1>| {
        let sums = from_fn!(bench.dev, [rows], |[row]| {
            let mut sum = 0.0;
            for k in starts[row] as usize..starts[row + 1] as usize {
                sum += values[k] * x[columns[k] as usize];
            }
            sum
        });
        (floor + 0.85 * sums).eval()
    };
    let (microseconds, (before, after)) = bench.time(1, || {
        let before = (1..ROUNDS).try_fold(first.clone(), |x, _| spread(&x))?;
        spread(&before).map(|after| (before, after))
    })?;

    let x = before.to_vec()?;
    let term = |k: u32| noise(2, k as usize) / 16.0 * x[(noise(1, k as usize) * rows as f32) as usize];
    let expected = on_host.windows(2).map(|ends| floor + 0.85 * (ends[0]..ends[1]).map(term).sum::<f32>());
    Ok(Measured { microseconds, bytes: ROUNDS * 12 * entries, wrong: compare(&after, &Vec::from_iter(expected), 0.0)? })
}
