//! Three numerical methods: optimal transport, dynamic programming, and a spectral solver.

use std::f32::consts::TAU;

use gpuarray::prelude::*;
use gpuarray::{Complex, Result, iterate};

use super::{compare, field, field_on_host};
use crate::bench::inputs::noise;
use crate::bench::{Bench, Measured};

pub fn sinkhorn(bench: &Bench) -> Result<Measured> {
    const ROUNDS: usize = 10;
    const CHECKED: usize = 64;
    const BLUR: f32 = 0.05;
    let side = (bench.n / 4).isqrt();
    let (cost, zeros) = (field::<f32, 2>(bench, 1, [side; 2])?, GpuArray::<f32, 1>::zeros(bench.dev, [side])?);
    let soft_min = |gaps: Expr<f32, 2>, axis| {
        let scores = gaps * (1.0 / BLUR);
        let top = scores.max_keep(axis);
        -BLUR * (&top + (scores - &top).exp().sum_keep(axis).ln()).flatten()
    };
    let (microseconds, [f, g]) = bench.time(1, || {
        let mut potentials = [zeros.clone(), zeros.clone()];
        iterate(ROUNDS, &mut potentials, |_, [f, g]| {
            f.assign(soft_min(&*g - &cost, 1))?;
            g.assign(soft_min(f.insert_axis(1) - &cost, 0))
        })?;
        Ok(potentials)
    })?;

    let f = f.to_vec()?;
    let power = |i: usize, j| f64::from((f[i] - noise(1, i * side + j)) / BLUR).exp();
    let expected = (0..CHECKED).map(|j| -BLUR * (0..side).map(|i| power(i, j)).sum::<f64>().ln() as f32);
    let wrong = compare(&g.slice(s![..CHECKED]), &Vec::from_iter(expected), 1e-6)?;
    Ok(Measured { microseconds, bytes: ROUNDS * 8 * side * side, wrong })
}

pub fn floyd_warshall(bench: &Bench) -> Result<Measured> {
    let side = (bench.n / 64).isqrt();
    let edges = field::<f32, 2>(bench, 1, [side; 2])?;
    let (microseconds, distances) = bench.time(1, || {
        let mut d = edges.clone();
        iterate(side, &mut d, |k, d| d.assign(d.minimum(d.slice(s![.., k]).insert_axis(1) + d.slice(s![k, ..]))))?;
        Ok(d)
    })?;

    // The paths from the first vertex, by Bellman and Ford's method.
    let edges: Vec<f32> = field_on_host(1, side * side);
    let (mut expected, mut earlier) = (edges[..side].to_vec(), Vec::new());
    while expected != earlier {
        earlier.clone_from(&expected);
        for (k, edge) in edges.iter().enumerate() {
            expected[k % side] = expected[k % side].min(expected[k / side] + edge);
        }
    }
    let wrong = compare(&distances.slice(s![0, ..]), &expected, 1e-7)?;
    Ok(Measured { microseconds, bytes: 8 * side.pow(3), wrong })
}

pub fn spectral_flow(bench: &Bench) -> Result<Measured> {
    const STEPS: usize = 200;
    const DT: f32 = 1e-3;
    const VISCOSITY: f32 = 0.01;
    let (dev, side) = (bench.dev, (bench.n >> 10).isqrt());
    let spacing = 1.0 / side as f64;
    let kx = GpuArray::<f32, 1>::fftfreq(dev, side, spacing)?.insert_axis(1);
    let ky = GpuArray::<f32, 1>::rfftfreq(dev, side, spacing)?.insert_axis(0);
    let squared = &kx * &kx + &ky * &ky;
    let complex = |real: Expr<f32, 2>| real.cast::<Complex<f32>>().eval();
    let (inverse, decay) = (complex(1.0 / squared.maximum(1.0))?, complex((-VISCOSITY * DT * squared).exp())?);
    let (dx, dy) = ((complex(kx)? * Complex::i()).eval()?, (complex(ky)? * Complex::i()).eval()?);

    let angles = move |k: usize| [k / side, k % side].map(|index| TAU * index as f32 / side as f32);
    let start = Vec::from_iter((0..side * side).map(angles).map(|[x, y]| x.cos() + (2.0 * y).cos()));
    let start = GpuArray::from_slice(dev, [side; 2], &start)?.rfftn().eval()?;
    let advance = |steps| {
        let mut w = start.clone();
        iterate(steps, &mut w, |_, w| {
            let (psi, real) = (&*w * &inverse, |spectrum: Expr<Complex<f32>, 2>| spectrum.irfftn(side));
            let carried = real(&dy * &psi) * real(&dx * &*w) - real(&dx * &psi) * real(&dy * &*w);
            w.assign((&*w - (DT * carried).rfftn()) * &decay)
        })?;
        Ok(w)
    };
    let (microseconds, _) = bench.time(1, || advance(STEPS))?;

    // The first step has a closed form.
    let decay = |squared: f32| (-VISCOSITY * DT * squared).exp();
    let stepped = |[x, y]: [f32; 2]| {
        x.cos() * decay(1.0) + (2.0 * y).cos() * decay(4.0) + 1.5 * DT * x.sin() * (2.0 * y).sin() * decay(5.0)
    };
    let wrong = compare(&advance(1)?.irfftn(side), &Vec::from_iter((0..side * side).map(angles).map(stepped)), 5e-6)?;
    Ok(Measured { microseconds, bytes: STEPS * 8 * side * side, wrong })
}
