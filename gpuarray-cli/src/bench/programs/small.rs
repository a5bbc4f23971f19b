//! Programs of many small steps, each as a plain loop and as a recorded one. They are checked against plain Rust in full.

use gpuarray::Result;
use gpuarray::prelude::*;

use super::{compare, field, field_on_host, fresh};
use crate::bench::inputs::{differs, noise};
use crate::bench::{Bench, Measured};

#[derive(Clone, Copy)]
pub enum Looping {
    Plain,
    Recorded,
}

impl Looping {
    /// Gives the state after some steps from `start`.
    fn run<T: Element, const N: usize, const K: usize>(
        self,
        steps: usize,
        start: &[GpuArray<T, N>; K],
        step: impl Fn(&mut [GpuArray<T, N>; K]) -> Result<()> + Sync,
    ) -> Result<[GpuArray<T, N>; K]> {
        let mut state = start.clone();
        match self {
            Looping::Plain => (0..steps).try_for_each(|_| step(&mut state))?,
            Looping::Recorded => gpuarray::iterate(steps, &mut state, |_, state| step(state))?,
        }
        Ok(state)
    }
}

/// The positions of a square grid that are not on its edges.
fn interior(side: usize) -> impl Iterator<Item = usize> {
    (1..side - 1).flat_map(move |i| i * side + 1..(i + 1) * side - 1)
}

macro_rules! around {
    ($u:expr) => {
        $u.slice(s![..-2, 1..-1]) + $u.slice(s![2.., 1..-1]) + $u.slice(s![1..-1, ..-2]) + $u.slice(s![1..-1, 2..])
    };
}

pub fn heat(bench: &Bench, looping: Looping) -> Result<Measured> {
    const SIDE: usize = 256;
    const STEPS: usize = 2000;
    let start = [field::<f32, 2>(bench, 1, [SIDE; 2])?];
    let step = |[u]: &mut [GpuArray<f32, 2>; 1]| u.assign_slice(s![1..-1, 1..-1], 0.25 * around!(u));
    let (microseconds, [u]) = bench.time(1, || looping.run(STEPS, &start, step))?;

    let mut expected = field_on_host::<f32>(1, SIDE * SIDE);
    for _ in 0..STEPS {
        let old = expected.clone();
        interior(SIDE).for_each(|k| expected[k] = 0.25 * (old[k - SIDE] + old[k + SIDE] + old[k - 1] + old[k + 1]));
    }
    Ok(Measured { microseconds, bytes: STEPS * 8 * SIDE * SIDE, wrong: compare(&u, &expected, 0.0)? })
}

pub fn shallow_water(bench: &Bench, looping: Looping) -> Result<Measured> {
    const N: usize = 200;
    const STEPS: usize = 1000;
    let start = [field::<f64, 2>(bench, 1, [N, N])?, field(bench, 2, [N, N + 1])?, field(bench, 3, [N + 1, N])?];
    let step = |[h, u, v]: &mut [GpuArray<f64, 2>; 3]| {
        u.assign_slice(s![.., 1..-1], u.slice(s![.., 1..-1]) - 0.1 * h.diff(1))?;
        v.assign_slice(s![1..-1, ..], v.slice(s![1..-1, ..]) - 0.1 * h.diff(0))?;
        u.assign_slice(s![.., 0], -u.slice(s![.., 1]))?;
        u.assign_slice(s![.., -1], -u.slice(s![.., -2]))?;
        v.assign_slice(s![0, ..], -v.slice(s![1, ..]))?;
        v.assign_slice(s![-1, ..], -v.slice(s![-2, ..]))?;
        h.assign(&*h - 0.1 * (u.diff(1) + v.slice(s![1.., ..]) - v.slice(s![..-1, ..])))
    };
    let (microseconds, [h, ..]) = bench.time(1, || looping.run(STEPS, &start, step))?;

    let [mut expected, mut u, mut v] =
        [(1, N * N), (2, N * N + N), (3, N * N + N)].map(|(seed, len)| field_on_host::<f64>(seed, len));
    for _ in 0..STEPS {
        let h = &mut expected;
        for (row, h) in u.chunks_mut(N + 1).zip(h.chunks(N)) {
            (1..N).for_each(|j| row[j] -= 0.1 * (h[j] - h[j - 1]));
            (row[0], row[N]) = (-row[1], -row[N - 1]);
        }
        (N..N * N).for_each(|k| v[k] -= 0.1 * (h[k] - h[k - N]));
        (0..N).for_each(|j| (v[j], v[N * N + j]) = (-v[N + j], -v[N * N - N + j]));
        (0..N * N).for_each(|k| h[k] -= 0.1 * (u[k + k / N + 1] - u[k + k / N] + v[k + N] - v[k]));
    }
    Ok(Measured { microseconds, bytes: STEPS * 48 * N * N, wrong: compare(&h, &expected, 0.0)? })
}

/// One step of RK4, on references to arrays or to numbers.
macro_rules! lorenz_step {
    ($state:expr) => {{
        macro_rules! slope {
            ($at:expr) => {{
                let [x, y, z] = $at;
                [10.0f32 * (y - x), x * (28.0f32 - z) - y, x * y - 8.0f32 / 3.0 * z]
            }};
        }
        let s = $state;
        let k1 = slope!(s);
        let moved = [0, 1, 2].map(|i| s[i] + 0.005f32 * &k1[i]);
        let k2 = slope!(&moved);
        let moved = [0, 1, 2].map(|i| s[i] + 0.005f32 * &k2[i]);
        let k3 = slope!(&moved);
        let moved = [0, 1, 2].map(|i| s[i] + 0.01f32 * &k3[i]);
        let k4 = slope!(&moved);
        [0, 1, 2].map(|i| s[i] + 0.01f32 / 6.0 * (&k1[i] + 2.0f32 * &k2[i] + 2.0f32 * &k3[i] + &k4[i]))
    }};
}

#[allow(clippy::op_ref, reason = "the same step serves arrays")]
pub fn lorenz(bench: &Bench, looping: Looping) -> Result<Measured> {
    const N: usize = 4096;
    const STEPS: usize = 1000;
    let start = [field::<f32, 1>(bench, 1, [N])?, field(bench, 2, [N])?, field(bench, 3, [N])?];
    let step = |[x, y, z]: &mut [GpuArray<f32, 1>; 3]| {
        let [next_x, next_y, next_z] = lorenz_step!([&*x, &*y, &*z]);
        gpuarray::assign((x, y, z), (next_x, next_y, next_z))
    };
    let (microseconds, [x, ..]) = bench.time(1, || looping.run(STEPS, &start, step))?;

    let trajectory = |k| (0..STEPS).fold([1, 2, 3].map(|seed| noise(seed, k)), |s, _| lorenz_step!(s.each_ref()))[0];
    Ok(Measured {
        microseconds,
        bytes: STEPS * 24 * N,
        wrong: compare(&x, &Vec::from_iter((0..N).map(trajectory)), 0.0)?,
    })
}

pub fn conjugate_gradient(bench: &Bench, looping: Looping) -> Result<Measured> {
    const SIDE: usize = 512;
    let mut b = GpuArray::<f64, 2>::zeros(bench.dev, [SIDE; 2])?;
    b.assign_slice(s![1..-1, 1..-1], field::<f64, 2>(bench, 1, [SIDE - 2; 2])?)?;
    let step = |[x, r, p, ap]: &mut [GpuArray<f64, 2>; 4], rr: &Expr<f64, 0>| {
        ap.assign_slice(s![1..-1, 1..-1], 4.0 * p.slice(s![1..-1, 1..-1]) - around!(p))?;
        let alpha = rr / (&*p * &*ap).sum();
        let next = (&*x + &alpha * &*p, &*r - &alpha * &*ap);
        gpuarray::assign((&mut *x, &mut *r), next)?;
        let new = (&*r * &*r).sum();
        p.assign(&*r + &new / rr * &*p).map(|()| new)
    };
    let (microseconds, ([x, ..], steps)) = bench.time(1, || {
        let (mut state, mut rr, mut steps) =
            ([b.zeros_like()?, fresh(&b)?, fresh(&b)?, b.zeros_like()?], (&b * &b).sum(), 0);
        match looping {
            Looping::Plain => {
                while rr.get()? > 1e-12 {
                    (rr, steps) = (step(&mut state, &rr)?, steps + 1);
                }
            }
            Looping::Recorded => {
                steps = gpuarray::iterate_while(SIDE * SIDE, (&mut state, &mut rr.eval()?), |_, (state, rr)| {
                    *rr = step(state, rr)?.eval()?;
                    Ok(rr.greater(1e-12))
                })?
            }
        }
        Ok((state, steps))
    })?;

    let (x, b) = (x.to_vec()?, b.to_vec()?);
    let residual = |k: usize| b[k] - (4.0 * x[k] - (x[k - SIDE] + x[k + SIDE] + x[k - 1] + x[k + 1]));
    let wrong = differs(interior(SIDE).map(|k| residual(k).powi(2)).sum(), 0.0, 2e-12);
    Ok(Measured { microseconds, bytes: steps * 80 * SIDE * SIDE, wrong })
}
