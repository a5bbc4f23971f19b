//! Programs that take gradients. Each is checked against derivatives that are written out by hand.

use gpuarray::prelude::*;
use gpuarray::{Result, assign, grad, iterate};

use super::{compare, field, field_on_host, fresh};
use crate::bench::{Bench, Measured};

pub fn rosenbrock(bench: &Bench) -> Result<Measured> {
    const CHECKED: usize = 1 << 16;
    let x = field::<f32, 1>(bench, 1, [bench.n])?;
    let valley = |x: &Expr<f32, 1>| {
        let (this, next) = (x.slice(s![..-1]), x.slice(s![1..]));
        Ok((100.0 * (next - this.powi(2)).powi(2) + (1.0 - this).powi(2)).sum())
    };
    let (microseconds, slopes) = bench.time(10, || grad(&x, valley)?.1.eval())?;

    let x: Vec<f32> = field_on_host(1, CHECKED + 1);
    let gap = |k: usize| x[k + 1] - x[k] * x[k];
    let slope = |k: usize| -400.0 * x[k] * gap(k) - 2.0 * (1.0 - x[k]) + if k > 0 { 200.0 * gap(k - 1) } else { 0.0 };
    let wrong = compare(&slopes.slice(s![..CHECKED]), &Vec::from_iter((0..CHECKED).map(slope)), 1e-3)?;
    Ok(Measured { microseconds, bytes: 8 * bench.n, wrong })
}

pub fn pair_forces(bench: &Bench) -> Result<Measured> {
    const CHECKED: usize = 64;
    let count = bench.n.isqrt();
    let points = (field::<f32, 2>(bench, 1, [count, 3])? * 30.0).eval()?;
    let energy = |p: &Expr<f32, 2>| {
        let inverse = 1.0 / ((p.insert_axis(1) - p.insert_axis(0)).powi(2).sum_axis(2) + 0.5).powi(3);
        Ok((&inverse * &inverse - &inverse).sum())
    };
    let (microseconds, slopes) = bench.time(10, || grad(&points, energy)?.1.eval())?;

    let all = Vec::from_iter(points.to_vec()?.into_iter().map(f64::from));
    let slope = |k: usize| {
        let term = |other: &[f64]| {
            let squared = 0.5 + (0..3).map(|axis| (all[k / 3 * 3 + axis] - other[axis]).powi(2)).sum::<f64>();
            (2.0 * squared.powi(-3) - 1.0) * -12.0 * squared.powi(-4) * (all[k] - other[k % 3])
        };
        all.chunks(3).map(term).sum::<f64>() as f32
    };
    let wrong = compare(&slopes.slice(s![..CHECKED, ..]), &Vec::from_iter((0..3 * CHECKED).map(slope)), 2e-3)?;
    Ok(Measured { microseconds, bytes: 24 * count, wrong })
}

pub fn curve_fit(bench: &Bench) -> Result<Measured> {
    const STEPS: usize = 200;
    let count = bench.n >> 8;
    let (start, x, y) = (
        (field::<f32, 2>(bench, 1, [3, 4])? + 0.5).eval()?,
        field::<f32, 1>(bench, 2, [count])?,
        field::<f32, 1>(bench, 3, [count])?,
    );
    let loss = |w: &Expr<f32, 2>| {
        let [height, centre, width] = [0, 1, 2].map(|k| w.slice(s![k, ..]));
        Ok(((height * (-((x.insert_axis(1) - centre) / width).powi(2)).exp()).sum_axis(1) - &y).powi(2).mean())
    };
    let descend = |from: &GpuArray<f32, 2>, steps| {
        let mut w = fresh(from)?;
        iterate(steps, &mut w, |_, w| w.assign(&*w - 0.01 * grad(&*w, loss)?.1)).map(|()| w)
    };
    let (microseconds, last) = bench.time(1, || descend(&start, STEPS))?;

    // Only one more step is done again.
    let (w, mut slopes) = (last.to_vec()?, [0.0f64; 12]);
    for (x, y) in field_on_host::<f32>(2, count).into_iter().zip(field_on_host::<f32>(3, count)) {
        let reach = |k: usize| (x - w[4 + k]) / w[8 + k];
        let bells: [f32; 4] = std::array::from_fn(|k| (-reach(k).powi(2)).exp());
        let error = 2.0 * ((0..4).map(|k| w[k] * bells[k]).sum::<f32>() - y);
        for (k, bell) in bells.into_iter().enumerate() {
            let by_centre = 2.0 * w[k] * bell * reach(k) / w[8 + k];
            [bell, by_centre, by_centre * reach(k)]
                .into_iter()
                .enumerate()
                .for_each(|(row, it)| slopes[4 * row + k] += f64::from(error * it));
        }
    }
    let expected = Vec::from_iter(w.iter().zip(slopes).map(|(w, slope)| w - 0.01 * (slope / count as f64) as f32));
    Ok(Measured {
        microseconds,
        bytes: STEPS * 8 * count,
        wrong: compare(&descend(&last, 1)?.into(), &expected, 5e-7)?,
    })
}

/// The weights and the biases of two layers.
type Network = (GpuArray<f32, 2>, GpuArray<f32, 1>, GpuArray<f32, 2>, GpuArray<f32, 1>);

pub fn classifier(bench: &Bench) -> Result<Measured> {
    const BATCH: usize = 256;
    const SIZES: [usize; 3] = [784, 256, 10];
    let ([inputs, hidden, classes], steps) = (SIZES, if bench.dev.info().is_gpu { 500 } else { 30 });
    let matrix = |seed, shape: [usize; 2]| (field::<f32, 2>(bench, seed, shape)? * 0.02).eval();
    let row = |seed, len| matrix(seed, [1, len])?.flatten().eval();
    let start: Network =
        (matrix(1, [inputs, hidden])?, row(2, hidden)?, matrix(3, [hidden, classes])?, row(4, classes)?);
    let x = field::<f32, 2>(bench, 5, [BATCH, inputs])?;
    let y = from_fn!(bench.dev, [BATCH, classes], |[i, j]| f32::from(i * 7 % classes == j)).eval()?;
    let descend = |from: &Network, steps| {
        let mut it = (fresh(&from.0)?, fresh(&from.1)?, fresh(&from.2)?, fresh(&from.3)?);
        iterate(steps, (&mut it.0, &mut it.1, &mut it.2, &mut it.3), |_, (w, b, v, c)| {
            let (_, (dw, db, dv, dc)) = grad((&*w, &*b, &*v, &*c), |(w, b, v, c)| {
                let scores = (x.matmul(w) + b).tanh().matmul(v) + c;
                let shifted = &scores - scores.max_keep(1).detach();
                Ok(-(&y * (&shifted - shifted.exp().sum_keep(1).ln())).sum() / BATCH as f32)
            })?;
            let next = (&*w - 0.1 * dw, &*b - 0.1 * db, &*v - 0.1 * dv, &*c - 0.1 * dc);
            assign((w, b, v, c), next)
        })?;
        Ok(it)
    };
    let (microseconds, _) = bench.time(1, || descend(&start, steps))?;

    // The first step of the first layer's weights depends on all the rest.
    let ((w, b, v, c), mut slopes) =
        ((start.0.to_vec()?, start.1.to_vec()?, start.2.to_vec()?, start.3.to_vec()?), vec![0.0; inputs * hidden]);
    let layer = |x: &[f32], w: &[f32], b: &[f32]| {
        Vec::from_iter(
            (0..b.len()).map(|j| b[j] + x.iter().zip(w[j..].iter().step_by(b.len())).map(|(x, w)| x * w).sum::<f32>()),
        )
    };
    for (x, y) in x.to_vec()?.chunks(inputs).zip(y.to_vec()?.chunks(classes)) {
        let middle = Vec::from_iter(layer(x, &w, &b).into_iter().map(f32::tanh));
        let odds = Vec::from_iter(layer(&middle, &v, &c).into_iter().map(f32::exp));
        let errors = Vec::from_iter(odds.iter().zip(y).map(|(own, y)| own / odds.iter().sum::<f32>() - y));
        for (j, (h, v)) in middle.iter().zip(v.chunks(classes)).enumerate() {
            let back = (1.0 - h * h) * errors.iter().zip(v).map(|(error, v)| error * v).sum::<f32>() / BATCH as f32;
            x.iter().enumerate().for_each(|(i, x)| slopes[i * hidden + j] += x * back);
        }
    }
    let expected = Vec::from_iter(w.iter().zip(slopes).map(|(w, slope)| w - 0.1 * slope));
    Ok(Measured {
        microseconds,
        bytes: steps * 8 * inputs * hidden,
        wrong: compare(&descend(&start, 1)?.0.into(), &expected, 5e-9)?,
    })
}
