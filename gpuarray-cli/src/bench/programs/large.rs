//! Programs of large steps. Each is checked in the corners, which depend only on what is near them.

use std::array;

use gpuarray::Result;
use gpuarray::prelude::*;

use super::{compare, field, fresh};
use crate::bench::inputs::{differs, input, noise, sample_some};
use crate::bench::{Bench, Measured};

/// The steps of a large program, and the side of the corners in which it is checked.
const LARGE_STEPS: usize = 20;
const CORNER: usize = 48;

pub fn wave_3d(bench: &Bench) -> Result<Measured> {
    let side = ((bench.n / 2) as f64).cbrt().round().max(CORNER as f64) as usize;
    let start = [field::<f32, 3>(bench, 1, [side; 3])?, field(bench, 2, [side; 3])?];
    let inner = s![1..-1, 1..-1, 1..-1];
    let advance = |[mut u, mut old]: [GpuArray<f32, 3>; 2]| {
        for _ in 0..LARGE_STEPS {
            let centre = u.slice(inner);
            let near = u.slice(s![..-2, 1..-1, 1..-1])
                + u.slice(s![2.., 1..-1, 1..-1])
                + u.slice(s![1..-1, ..-2, 1..-1])
                + u.slice(s![1..-1, 2.., 1..-1])
                + u.slice(s![1..-1, 1..-1, ..-2])
                + u.slice(s![1..-1, 1..-1, 2..]);
            old.assign_slice(inner, 2.0 * &centre - old.slice(inner) + 0.1 * (near - 6.0 * &centre))?;
            std::mem::swap(&mut u, &mut old);
        }
        Ok(u)
    };
    let (microseconds, u) = bench.time(1, || advance([fresh(&start[0])?, fresh(&start[1])?]))?;

    let mut wrong = None;
    for (first, valid) in [(0, 0..CORNER - LARGE_STEPS), (side - CORNER, LARGE_STEPS..CORNER)] {
        let cube = |range: std::ops::Range<usize>| {
            let square = range.clone().flat_map(|i| range.clone().map(move |j| (i, j))).collect::<Vec<_>>();
            square.into_iter().flat_map(move |(i, j)| range.clone().map(move |k| [i, j, k]))
        };
        let ([plane, row], place) =
            ([CORNER * CORNER, CORNER], |[i, j, k]: [usize; 3], side: usize| (i * side + j) * side + k);
        let [mut now, mut old] =
            [1, 2].map(|seed| Vec::from_iter(cube(first..first + CORNER).map(|at| noise(seed, place(at, side)))));
        for _ in 0..LARGE_STEPS {
            for k in cube(1..CORNER - 1).map(|at| place(at, CORNER)) {
                let near = now[k - plane] + now[k + plane] + now[k - row] + now[k + row] + now[k - 1] + now[k + 1];
                old[k] = 2.0 * now[k] - old[k] + 0.1 * (near - 6.0 * now[k]);
            }
            std::mem::swap(&mut now, &mut old);
        }
        let (from, to, expected) =
            (first + valid.start, first + valid.end, cube(valid).map(|at| now[place(at, CORNER)]));
        wrong = wrong.or(compare(&u.slice(s![from..to, from..to, from..to]), &Vec::from_iter(expected), 0.0)?);
    }
    Ok(Measured { microseconds, bytes: LARGE_STEPS * 12 * side.pow(3), wrong })
}

const MOVES: [[isize; 2]; 9] = [[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1], [1, 1], [-1, 1], [-1, -1], [1, -1]];

fn weight(k: usize) -> f32 {
    [4.0 / 9.0, 1.0 / 9.0, 1.0 / 36.0][k.div_ceil(4)]
}

/// The collision of nine populations, which are expressions or numbers.
macro_rules! collide {
    ($f:expr) => {{
        let f = $f;
        let rho = f[2..].iter().fold(&f[0] + &f[1], |sum, a| sum + a);
        let [ux, uy] = [0, 1].map(|axis| {
            let moving = (0..9).filter(|&k| MOVES[k][axis] != 0).map(|k| &f[k] * MOVES[k][axis] as f32);
            moving.reduce(|sum, a| sum + a).expect("some populations move") / &rho
        });
        let speed = 1.5f32 * (&ux * &ux + &uy * &uy);
        array::from_fn::<_, 9, _>(|k| {
            let c = 3.0f32 * (MOVES[k][0] as f32 * &ux + MOVES[k][1] as f32 * &uy);
            &f[k] + 1.2f32 * (weight(k) * &rho * (1.0f32 + &c + 0.5f32 * &c * &c - &speed) - &f[k])
        })
    }};
}

#[allow(clippy::op_ref, reason = "the same collision serves arrays")]
pub fn lattice_boltzmann(bench: &Bench) -> Result<Measured> {
    let side = (bench.n / 16).isqrt().max(2 * CORNER);
    let population = |k: usize| (weight(k) + 0.01 * input(bench, k as u64, side * side)).reshape([side; 2]).eval();
    let start = (0..9).map(population).collect::<Result<Vec<_>>>()?;
    let (microseconds, f) = bench.time(1, || {
        let mut f: [GpuArray<f32, 2>; 9] = array::from_fn(|k| start[k].clone());
        for _ in 0..LARGE_STEPS {
            let streamed: [_; 9] = array::from_fn(|k| f[k].roll(0, MOVES[k][0]).roll(1, MOVES[k][1]));
            f = gpuarray::eval(<(_, _, _, _, _, _, _, _, _)>::from(collide!(streamed)))?.into();
        }
        Ok(f)
    })?;

    // The four corners meet, so a torus of twice their side has the same values in the middle.
    let (small, valid) = (2 * CORNER, LARGE_STEPS..2 * CORNER - LARGE_STEPS);
    let cell = |at: usize| [at / small, at % small].map(|index| (index + side - CORNER) % side);
    let cells =
        (0..small * small).map(cell).map(|[i, j]| array::from_fn(|k| weight(k) + 0.01 * noise(k as u64, i * side + j)));
    let expected = (0..LARGE_STEPS).fold(Vec::<[f32; 9]>::from_iter(cells), |cells, _| {
        let from = |at: usize, k: usize| {
            (at + cells.len()).wrapping_add_signed(-MOVES[k][0] * small as isize - MOVES[k][1]) % cells.len()
        };
        (0..cells.len()).map(|at| collide!(array::from_fn::<f32, 9, _>(|k| cells[from(at, k)][k]))).collect()
    });
    let mut wrong = None;
    for (k, found) in f.iter().enumerate() {
        let found = found.roll(0, CORNER as isize).roll(1, CORNER as isize).slice(s![valid.clone(), valid.clone()]);
        let expected = valid.clone().flat_map(|i| expected[i * small..][valid.clone()].iter().map(|cell| cell[k]));
        wrong = wrong.or(compare(&found, &Vec::from_iter(expected), 1e-6)?);
    }
    Ok(Measured { microseconds, bytes: LARGE_STEPS * 72 * side * side, wrong })
}

pub fn matmul_4x4(bench: &Bench) -> Result<Measured> {
    let count = bench.n / 64;
    let (a, b) = (field::<f32, 3>(bench, 1, [count, 4, 4])?, field(bench, 2, [count, 4, 4])?);
    let (microseconds, c) = bench.time(10, || a.matmul(&b).eval())?;
    let expected =
        |k: usize| (0..4).map(|i| f64::from(noise(1, k / 4 * 4 + i) * noise(2, k / 16 * 16 + 4 * i + k % 4))).sum();
    let wrong = sample_some(&c.flatten(), 1 << 16, |k, found| differs(found.into(), expected(k), 1e-6))?;
    Ok(Measured { microseconds, bytes: 3 * 64 * count, wrong })
}
