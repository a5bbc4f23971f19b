//! Closures with loops, branches and local arrays. Each body is written once, and runs as ours and as plain Rust under `rayon`.

#![allow(
    clippy::needless_range_loop,
    clippy::manual_swap,
    clippy::manual_memcpy,
    reason = "closures have no iterators"
)]

use gpuarray::Result;
use gpuarray::kernel::*;
use gpuarray::prelude::*;
use rayon::prelude::*;

use crate::{Row, Times, difference, medians};

pub const ALL: [(&str, Row); 16] = [
    ("collatz", collatz),
    ("mandelbrot", mandelbrot),
    ("gcd", gcd),
    ("crc", crc),
    ("power_method", power_method),
    ("products_3x3", products_3x3),
    ("sort_nine", sort_nine),
    ("median_5x5", median_5x5),
    ("sparse_rows", sparse_rows),
    ("binary_search", binary_search),
    ("bounces", bounces),
    ("life", life),
    ("gravity", gravity),
    ("fourier_series", fourier_series),
    ("tiled_product", tiled_product),
    ("tree_sums", tree_sums),
];

/// Plain Rust writes to memory that exists, and so maps no pages.
fn beside<T: Number>(ours: impl Fn() -> Result<GpuArray<T, 1>>, theirs: impl Fn(&mut [T])) -> Result<Times> {
    let found = ours()?.to_vec()?;
    let mut kept = vec![T::zero(); found.len()];
    let [ours, theirs] = medians([&mut || drop(ours()), &mut || theirs(std::hint::black_box(&mut kept))]);
    Ok(Times { ours, theirs, theirs_in_place: None, difference: difference(&found, &kept) })
}

/// Times a function of an index, which may read the vectors that are named.
macro_rules! both {
    ($dev:expr, $len:expr, [$($array:ident),*], |$i:ident| $body:expr) => {{
        let theirs = |all: &mut [_]| all.par_iter_mut().enumerate().for_each(|($i, to)| *to = $body);
        $(let $array = GpuArray::from_slice($dev, [$array.len()], &$array)?;)*
        beside(|| from_fn!($dev, [$len], |[$i]| $body).eval(), theirs)
    }};
}

fn drawn<T>(len: usize, draw: impl FnMut() -> T) -> Vec<T> {
    std::iter::repeat_with(draw).take(len).collect()
}

fn collatz(dev: &Device) -> Result<Times> {
    both!(dev, 1 << 18, [], |i| {
        let (mut n, mut steps) = (i as u64 + 1, 0u32);
        while n != 1 {
            n = if n & 1 == 0 { n / 2 } else { 3 * n + 1 };
            steps += 1;
        }
        steps
    })
}

fn mandelbrot(dev: &Device) -> Result<Times> {
    both!(dev, 1 << 20, [], |i| {
        let (re, im) = ((i % 1024) as f32 * (3.0 / 1024.0) - 2.0, (i / 1024) as f32 * (3.0 / 1024.0) - 1.5);
        let (mut x, mut y, mut steps) = (0.0f32, 0.0f32, 0u32);
        while steps < 256 && x * x + y * y <= 4.0 {
            (x, y) = (x * x - y * y + re, 2.0 * x * y + im);
            steps += 1;
        }
        steps
    })
}

fn gcd(dev: &Device) -> Result<Times> {
    let [x, y] = [(); 2].map(|()| drawn(1 << 19, || fastrand::u32(..)));
    both!(dev, 1 << 19, [x, y], |i| {
        let (mut a, mut b) = (x[i], y[i]);
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a
    })
}

fn crc(dev: &Device) -> Result<Times> {
    let words = drawn(1 << 21, || fastrand::u32(..));
    both!(dev, 1 << 21, [words], |i| {
        let mut crc = !words[i];
        for _ in 0..32 {
            crc = if crc & 1 == 1 { crc >> 1 ^ 0xEDB8_8320 } else { crc >> 1 };
        }
        !crc
    })
}

fn power_method(dev: &Device) -> Result<Times> {
    let matrices = drawn(1 << 17, || [(); 4].map(|()| [(); 4].map(|()| fastrand::f32())));
    both!(dev, 1 << 17, [matrices], |i| {
        let (m, mut v, mut norm) = (matrices[i], [1.0f32; 4], 0.0f32);
        for _ in 0..30 {
            let mut next = [0.0f32; 4];
            for row in 0..4 {
                for column in 0..4 {
                    next[row] += m[row][column] * v[column];
                }
            }
            norm = (next[0] * next[0] + next[1] * next[1] + next[2] * next[2] + next[3] * next[3]).sqrt();
            for row in 0..4 {
                v[row] = next[row] / norm;
            }
        }
        norm
    })
}

fn products_3x3(dev: &Device) -> Result<Times> {
    let [x, y] = [(); 2].map(|()| drawn(100_000, || [(); 3].map(|()| [(); 3].map(|()| fastrand::f64()))));
    both!(dev, 100_000, [x, y], |i| {
        let (a, b, mut c) = (x[i], y[i], [[0.0f64; 3]; 3]);
        for row in 0..3 {
            for column in 0..3 {
                for k in 0..3 {
                    c[row][column] += a[row][k] * b[k][column];
                }
            }
        }
        c[0][0] * (c[1][1] * c[2][2] - c[1][2] * c[2][1]) - c[0][1] * (c[1][0] * c[2][2] - c[1][2] * c[2][0])
            + c[0][2] * (c[1][0] * c[2][1] - c[1][1] * c[2][0])
    })
}

/// Defines the middle one of so many numbers, by an insertion sort.
macro_rules! median_of {
    ($name:ident, $len:literal) => {
        #[device]
        fn $name(mut all: [f32; $len]) -> f32 {
            for k in 1..$len {
                let (item, mut at) = (all[k], k);
                while at > 0 && all[at - 1] > item {
                    all[at] = all[at - 1];
                    at -= 1;
                }
                all[at] = item;
            }
            all[$len / 2]
        }
    };
}
median_of!(median_of_9, 9);
median_of!(median_of_25, 25);

fn sort_nine(dev: &Device) -> Result<Times> {
    let rows = drawn(1 << 18, || [(); 9].map(|()| fastrand::f32()));
    both!(dev, 1 << 18, [rows], |i| median_of_9(rows[i]))
}

fn median_5x5(dev: &Device) -> Result<Times> {
    const SIDE: usize = 256;
    let image = drawn(SIDE * SIDE, fastrand::f32);
    both!(dev, SIDE * SIDE, [image], |i| {
        let mut near = [0.0f32; 25];
        for down in 0..5 {
            for right in 0..5 {
                let (row, column) = ((i / SIDE + down).clamp(2, SIDE + 1), (i % SIDE + right).clamp(2, SIDE + 1));
                near[5 * down + right] = image[(row - 2) * SIDE + column - 2];
            }
        }
        median_of_25(near)
    })
}

/// The first row has 435,000 entries, and the last a few.
fn sparse_rows(dev: &Device) -> Result<Times> {
    const ROWS: usize = 1 << 17;
    let mut starts = vec![0u32];
    (0..ROWS).for_each(|row| starts.push(starts[row] + 435_000 / (row as u32 + 1)));
    let entries = starts[ROWS] as usize;
    let (columns, values, x) =
        (drawn(entries, || fastrand::u32(..ROWS as u32)), drawn(entries, fastrand::f32), drawn(ROWS, fastrand::f32));
    both!(dev, ROWS, [starts, columns, values, x], |row| {
        let mut sum = 0.0f32;
        for k in starts[row] as usize..starts[row + 1] as usize {
            sum += values[k] * x[columns[k] as usize];
        }
        sum
    })
}

fn binary_search(dev: &Device) -> Result<Times> {
    let [mut sorted, wanted] = [1 << 16, 1 << 19].map(|len| drawn(len, || fastrand::u32(..)));
    sorted.sort();
    both!(dev, 1 << 19, [sorted, wanted], |i| {
        let (mut low, mut high) = (0, sorted.len());
        while low < high {
            let middle = (low + high) / 2;
            if sorted[middle] < wanted[i] {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low as u32
    })
}

#[derive(Clone, Copy, Element)]
struct Ball {
    place: [f64; 2],
    speed: [f64; 2],
    bounces: u32,
}

#[device]
fn moved(mut ball: Ball, dt: f64) -> Ball {
    ball.speed[1] -= 9.8 * dt;
    for axis in 0..2 {
        ball.place[axis] += dt * ball.speed[axis];
        if ball.place[axis] < 0.0 || ball.place[axis] > 1.0 {
            ball.speed[axis] *= -0.9;
            ball.place[axis] = ball.place[axis].clamp(0.0, 1.0);
            ball.bounces += 1;
        }
    }
    ball
}

fn bounces(dev: &Device) -> Result<Times> {
    let pair = || [fastrand::f64(), fastrand::f64()];
    let (balls, steps) =
        (drawn(1 << 16, || Ball { place: pair(), speed: pair(), bounces: 0 }), std::hint::black_box(200));
    both!(dev, 1 << 16, [balls], |i| {
        let mut ball = balls[i];
        for _ in 0..steps {
            ball = moved(ball, 0.01);
        }
        ball.place[0] + ball.place[1] + ball.bounces as f64
    })
}

fn life(dev: &Device) -> Result<Times> {
    const SIDE: usize = 2048;
    let cells = drawn(SIDE * SIDE, || fastrand::u8(..2));
    both!(dev, SIDE * SIDE, [cells], |i| {
        let ((row, column), mut alive) = ((i / SIDE, i % SIDE), 0u8);
        for down in 0..3 {
            for right in 0..3 {
                let (y, x) = (row + down, column + right);
                if y > 0 && y <= SIDE && x > 0 && x <= SIDE {
                    alive += cells[(y - 1) * SIDE + x - 1];
                }
            }
        }
        match alive {
            3 => 1u8,
            4 => cells[i],
            _ => 0,
        }
    })
}

fn gravity(dev: &Device) -> Result<Times> {
    let bodies = drawn(4096, || [(); 4].map(|()| fastrand::f32()));
    both!(dev, 4096, [bodies], |i| {
        let (own, mut pull) = (bodies[i], [0.0f32; 3]);
        for j in 0..bodies.len() {
            let other = bodies[j];
            let apart = [other[0] - own[0], other[1] - own[1], other[2] - own[2]];
            let square = apart[0] * apart[0] + apart[1] * apart[1] + apart[2] * apart[2] + 1e-4;
            let strength = other[3] / (square * square.sqrt());
            for axis in 0..3 {
                pull[axis] += strength * apart[axis];
            }
        }
        pull[0].abs() + pull[1].abs() + pull[2].abs()
    })
}

fn fourier_series(dev: &Device) -> Result<Times> {
    let weights = drawn(100, fastrand::f32);
    both!(dev, 1 << 15, [weights], |i| {
        let (x, mut sum) = (i as f32 * 1e-4, 0.0f32);
        for k in 0..weights.len() {
            sum += weights[k] * (k as f32 * x).sin() * (-0.01 * k as f32 * x).exp();
        }
        sum
    })
}

const TILE: usize = 16;

#[kernel]
fn multiply(a: &GpuArray<f32, 1>, b: &GpuArray<f32, 1>, c: &mut GpuArray<f32, 1>, side: usize) {
    let (mut from_a, mut from_b) = (shared::<[f32; TILE]>(TILE), shared::<[f32; TILE]>(TILE));
    let (x, y, row, column, mut sum) = (local_id(0), local_id(1), global_id(1), global_id(0), 0.0);
    for first in (0..side).step_by(TILE) {
        from_a[y][x] = a[row * side + first + x];
        from_b[y][x] = b[(first + y) * side + column];
        barrier();
        for k in 0..TILE {
            sum += from_a[y][k] * from_b[k][x];
        }
        barrier();
    }
    c[row * side + column] = sum;
}

/// For a kernel, plain Rust has a loop over a group's threads from each barrier to the next.
fn tiled_product(dev: &Device) -> Result<Times> {
    let side = std::hint::black_box(512);
    let [a, b] = [(); 2].map(|()| drawn(side * side, fastrand::f32));
    let (our_a, our_b) = (GpuArray::from_slice(dev, [a.len()], &a)?, GpuArray::from_slice(dev, [b.len()], &b)?);
    let ours = || {
        let mut c = our_a.zeros_like()?;
        multiply(Launch::new([side; 2]).group([TILE; 2]), &our_a, &our_b, &mut c, side).map(|()| c)
    };
    let threads = || (0..TILE * TILE).map(|thread| (thread / TILE, thread % TILE));
    beside(ours, |c| {
        c.par_chunks_mut(TILE * side).enumerate().for_each(|(band, c)| {
            for left in (0..side).step_by(TILE) {
                let [mut from_a, mut from_b, mut sums] = [[[0.0; TILE]; TILE]; 3];
                for first in (0..side).step_by(TILE) {
                    for (y, x) in threads() {
                        from_a[y][x] = a[(band * TILE + y) * side + first + x];
                        from_b[y][x] = b[(first + y) * side + left + x];
                    }
                    threads().for_each(|(y, x)| (0..TILE).for_each(|k| sums[y][x] += from_a[y][k] * from_b[k][x]));
                }
                threads().for_each(|(y, x)| c[y * side + left + x] = sums[y][x]);
            }
        })
    })
}

const GROUP: usize = 256;

#[kernel]
fn sum_groups(x: &GpuArray<f32, 1>, sums: &mut GpuArray<f32, 1>) {
    let (mut parts, thread, mut half) = (shared::<f32>(GROUP), local_id(0), GROUP / 2);
    parts[thread] = x[global_id(0)];
    while half > 0 {
        barrier();
        if thread < half {
            parts[thread] += parts[thread + half];
        }
        half /= 2;
    }
    if thread == 0 {
        sums[group_id(0)] = parts[0];
    }
}

fn tree_sums(dev: &Device) -> Result<Times> {
    let x = drawn(1 << 22, fastrand::f32);
    let our_x = GpuArray::from_slice(dev, [x.len()], &x)?;
    let ours = || {
        let mut sums = GpuArray::zeros(dev, [x.len() / GROUP])?;
        sum_groups(Launch::new([x.len()]).group([GROUP]), &our_x, &mut sums).map(|()| sums)
    };
    beside(ours, |sums| {
        sums.par_iter_mut().enumerate().for_each(|(group, sum)| {
            let (mut parts, mut half) = ([0.0; GROUP], GROUP / 2);
            (0..GROUP).for_each(|thread| parts[thread] = x[group * GROUP + thread]);
            while half > 0 {
                for thread in 0..GROUP {
                    if thread < half {
                        parts[thread] += parts[thread + half];
                    }
                }
                half /= 2;
            }
            *sum = parts[0];
        })
    })
}
