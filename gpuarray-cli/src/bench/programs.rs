//! Whole programs, written with slices and plain loops as a NumPy user would. A time is that of all of a program's steps.
//!
//! A small program is checked against plain Rust in full. A large one is checked in the corners, which depend only on what
//! is near them.

use std::array;

use gpuarray::Result;
use gpuarray::prelude::*;

use super::inputs::{differs, input, noise, sample_some};
use super::{Bench, Measured, Row};

pub const ALL: [(&str, Row); 8] = [
    ("heat", heat),
    ("shallow_water", shallow_water),
    ("lorenz", lorenz),
    ("conjugate_gradient", conjugate_gradient),
    ("wave_3d", wave_3d),
    ("lattice_boltzmann", lattice_boltzmann),
    ("gaussian_blur", gaussian_blur),
    ("matmul_4x4", matmul_4x4),
];

/// The steps of a large program, and the side of the corners in which it is checked.
const LARGE_STEPS: usize = 20;
const CORNER: usize = 48;

fn field<T: Float, const N: usize>(bench: &Bench, seed: u64, shape: [usize; N]) -> Result<GpuArray<T, N>> {
    input(bench, seed, shape.iter().product()).cast::<T>().reshape(shape).eval()
}

fn field_on_host<T: Float>(seed: u64, len: usize) -> Vec<T> {
    (0..len).map(|k| noise(seed, k).cast()).collect()
}

/// A copy for a run to change, so that the next starts from the same values.
fn fresh<T: Element, const N: usize>(start: &GpuArray<T, N>) -> Result<GpuArray<T, N>> {
    let mut copy = start.clone();
    copy.assign(start).map(|()| copy)
}

/// The first element that is further than `tolerance` from what is expected.
fn compare<T: Float, const N: usize>(found: &Expr<T, N>, expected: &[T], tolerance: f64) -> Result<Option<String>> {
    let complaint = |(k, (found, expected)): (usize, (T, &T))| {
        Some(format!("at {k} {}", differs(found.cast(), (*expected).cast(), tolerance)?))
    };
    Ok(found.to_vec()?.into_iter().zip(expected).enumerate().find_map(complaint))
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

fn heat(bench: &Bench) -> Result<Measured> {
    const SIDE: usize = 256;
    const STEPS: usize = 2000;
    let start = field::<f32, 2>(bench, 1, [SIDE; 2])?;
    let (microseconds, u) = bench.time(1, || {
        let mut u = fresh(&start)?;
        for _ in 0..STEPS {
            u.assign_slice(s![1..-1, 1..-1], 0.25 * around!(u))?;
        }
        Ok(u)
    })?;

    let mut expected = field_on_host::<f32>(1, SIDE * SIDE);
    for _ in 0..STEPS {
        let old = expected.clone();
        interior(SIDE).for_each(|k| expected[k] = 0.25 * (old[k - SIDE] + old[k + SIDE] + old[k - 1] + old[k + 1]));
    }
    Ok(Measured { microseconds, bytes: STEPS * 8 * SIDE * SIDE, wrong: compare(&u, &expected, 0.0)? })
}

fn shallow_water(bench: &Bench) -> Result<Measured> {
    const N: usize = 200;
    const STEPS: usize = 1000;
    let start = (
        field::<f64, 2>(bench, 1, [N, N])?,
        field::<f64, 2>(bench, 2, [N, N + 1])?,
        field::<f64, 2>(bench, 3, [N + 1, N])?,
    );
    let (microseconds, h) = bench.time(1, || {
        let (mut h, mut u, mut v) = (fresh(&start.0)?, fresh(&start.1)?, fresh(&start.2)?);
        for _ in 0..STEPS {
            u.assign_slice(
                s![.., 1..-1],
                u.slice(s![.., 1..-1]) - 0.1 * (h.slice(s![.., 1..]) - h.slice(s![.., ..-1])),
            )?;
            v.assign_slice(
                s![1..-1, ..],
                v.slice(s![1..-1, ..]) - 0.1 * (h.slice(s![1.., ..]) - h.slice(s![..-1, ..])),
            )?;
            u.assign_slice(s![.., 0], -u.slice(s![.., 1]))?;
            u.assign_slice(s![.., -1], -u.slice(s![.., -2]))?;
            v.assign_slice(s![0, ..], -v.slice(s![1, ..]))?;
            v.assign_slice(s![-1, ..], -v.slice(s![-2, ..]))?;
            h.assign(
                &h - 0.1
                    * (u.slice(s![.., 1..]) - u.slice(s![.., ..-1]) + v.slice(s![1.., ..]) - v.slice(s![..-1, ..])),
            )?;
        }
        Ok(h)
    })?;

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
fn lorenz(bench: &Bench) -> Result<Measured> {
    const N: usize = 4096;
    const STEPS: usize = 1000;
    let start = [field::<f32, 1>(bench, 1, [N])?, field(bench, 2, [N])?, field(bench, 3, [N])?];
    let (microseconds, x) = bench.time(1, || {
        let (mut x, mut y, mut z) = (fresh(&start[0])?, fresh(&start[1])?, fresh(&start[2])?);
        for _ in 0..STEPS {
            let [next_x, next_y, next_z] = lorenz_step!([&x, &y, &z]);
            gpuarray::assign((&mut x, &mut y, &mut z), (next_x, next_y, next_z))?;
        }
        Ok(x)
    })?;

    let trajectory = |k| (0..STEPS).fold([1, 2, 3].map(|seed| noise(seed, k)), |s, _| lorenz_step!(s.each_ref()))[0];
    Ok(Measured {
        microseconds,
        bytes: STEPS * 24 * N,
        wrong: compare(&x, &Vec::from_iter((0..N).map(trajectory)), 0.0)?,
    })
}

fn conjugate_gradient(bench: &Bench) -> Result<Measured> {
    const SIDE: usize = 512;
    let mut b = GpuArray::<f64, 2>::zeros(bench.dev, [SIDE; 2])?;
    b.assign_slice(s![1..-1, 1..-1], field::<f64, 2>(bench, 1, [SIDE - 2; 2])?)?;
    let (microseconds, (x, steps)) = bench.time(1, || {
        let (mut x, mut r, mut p, mut ap) = (b.zeros_like()?, fresh(&b)?, fresh(&b)?, b.zeros_like()?);
        let (mut rr, mut steps) = ((&r * &r).sum(), 0);
        while rr.get()? > 1e-12 {
            ap.assign_slice(s![1..-1, 1..-1], 4.0 * p.slice(s![1..-1, 1..-1]) - around!(p))?;
            let alpha = &rr / (&p * &ap).sum();
            let next = (&x + &alpha * &p, &r - &alpha * &ap);
            gpuarray::assign((&mut x, &mut r), next)?;
            let new = (&r * &r).sum();
            p.assign(&r + &new / &rr * &p)?;
            (rr, steps) = (new, steps + 1);
        }
        Ok((x, steps))
    })?;

    let (x, b) = (x.to_vec()?, b.to_vec()?);
    let residual = |k: usize| b[k] - (4.0 * x[k] - (x[k - SIDE] + x[k + SIDE] + x[k - 1] + x[k + 1]));
    let wrong = differs(interior(SIDE).map(|k| residual(k).powi(2)).sum(), 0.0, 2e-12);
    Ok(Measured { microseconds, bytes: steps * 80 * SIDE * SIDE, wrong })
}

fn wave_3d(bench: &Bench) -> Result<Measured> {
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
fn lattice_boltzmann(bench: &Bench) -> Result<Measured> {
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

fn gaussian_blur(bench: &Bench) -> Result<Measured> {
    const REACH: usize = 12;
    let side = (bench.n / 4).isqrt();
    let bell: [f32; 2 * REACH + 1] = array::from_fn(|k| (-(k.abs_diff(REACH).pow(2) as f32) / 18.0).exp());
    let (image, taps) = (field::<f32, 2>(bench, 1, [side; 2])?, bell.map(|tap| tap / bell.iter().sum::<f32>()));
    let blur = |a: Expr<f32, 2>, axis| {
        let terms = taps.iter().enumerate().map(|(k, &tap)| tap * a.slice_axis(axis, k..k + side));
        terms.reduce(|sum, term| sum + term).expect("there are taps")
    };
    let (microseconds, blurred) = bench.time(10, || {
        let (near, far) = (1..REACH + 1, side - REACH - 1..side - 1);
        let tall = gpuarray::concatenate(
            0,
            [image.slice(s![near.clone();-1, ..]), Expr::from(&image), image.slice(s![far.clone();-1, ..])],
        );
        let padded = gpuarray::concatenate(1, [tall.slice(s![.., near;-1]), tall.clone(), tall.slice(s![.., far;-1])]);
        blur(blur(padded, 0), 1).eval()
    })?;

    let mirrored = |index: usize| (side - 1) - (side - 1).abs_diff(index.abs_diff(REACH));
    let along = |at: &dyn Fn(usize) -> f32| taps.iter().enumerate().map(|(k, tap)| tap * at(k)).sum::<f32>();
    let expected = |k: usize| {
        along(&|right| along(&|down| noise(1, mirrored(k / side + down) * side + mirrored(k % side + right))))
    };
    let wrong = sample_some(&blurred.flatten(), 1 << 13, |k, found| differs(found.into(), expected(k).into(), 0.0))?;
    Ok(Measured { microseconds, bytes: 8 * side * side, wrong })
}

fn matmul_4x4(bench: &Bench) -> Result<Measured> {
    let count = bench.n / 64;
    let (a, b) = (field::<f32, 3>(bench, 1, [count, 4, 4])?, field(bench, 2, [count, 4, 4])?);
    let (microseconds, c) = bench.time(10, || a.matmul(&b).eval())?;
    let expected =
        |k: usize| (0..4).map(|i| f64::from(noise(1, k / 4 * 4 + i) * noise(2, k / 16 * 16 + 4 * i + k % 4))).sum();
    let wrong = sample_some(&c.flatten(), 1 << 16, |k, found| differs(found.into(), expected(k), 1e-6))?;
    Ok(Measured { microseconds, bytes: 3 * 64 * count, wrong })
}
