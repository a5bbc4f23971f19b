//! Random bodies give the bits of the plain loop, and the values of plain Rust.

use gpuarray::{iterate, iterate_while};
use ndarray::Array2;

use super::prelude::*;

cases! {
    random_bodies_of_slices_match_plain_rust;
    random_sweeps_match_plain_rust;
    random_bodies_with_float_sums_match_the_plain_loop;
}

const ARRAYS: usize = 3;

/// A box of one of the arrays. Along each axis it has a start, which moves on with the round if `moving` says so, and a step.
#[derive(Clone, Copy, Debug)]
struct Part {
    array: usize,
    start: [usize; 2],
    step: [isize; 2],
    moving: Option<usize>,
}

#[derive(Clone, Debug)]
enum Statement {
    /// The destination takes a mixture of the sources, and the round's number if that is `counted`.
    Write {
        size: [usize; 2],
        to: Part,
        from: Vec<Part>,
        counted: bool,
    },
    /// An array gains its own sum, or is rolled.
    AddSum(usize),
    Roll(usize, usize),
    Swap(usize, usize),
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Boxes, as stencils and their boundaries are.
    Slices,
    /// Lines that move along this axis, and mostly keep to their places across it.
    Sweep(usize),
}

fn draw(random: &mut fastrand::Rng, shape: [usize; 2], kind: Kind, rounds: usize) -> Statement {
    let [a, b] = [(); 2].map(|()| random.usize(..ARRAYS));
    match random.usize(..if kind == Kind::Slices { 12 } else { 40 }) {
        0 => return Statement::AddSum(a),
        1 => return Statement::Roll(a, random.usize(..2)),
        2 => return Statement::Swap(a, b),
        _ => {}
    }
    let size = [0, 1].map(|axis| match kind {
        Kind::Sweep(along) if along == axis => 1,
        Kind::Sweep(_) => shape[axis] - 1,
        Kind::Slices => {
            [1, 1, shape[axis], shape[axis], shape[axis] - 1, shape[axis] - 2, shape[axis] / 2][random.usize(..7)]
        }
    });
    let (sources, counted) = (random.usize(..4), random.usize(..4) == 0);
    let mut part = |array| {
        let moving = if let (Kind::Sweep(axis), 1..) = (kind, random.usize(..5)) { Some(axis) } else { None };
        let is_odd = random.usize(..if kind == Kind::Slices { 8 } else { 30 }) == 0;
        let step = [0, 1].map(|axis| {
            if is_odd { [-1, if 2 * size[axis] <= shape[axis] { 2 } else { 1 }][random.usize(..2)] } else { 1isize }
        });
        let start = [0, 1].map(|axis| {
            let room = shape[axis]
                - (size[axis] - 1) * step[axis].unsigned_abs()
                - if moving == Some(axis) { rounds } else { 1 };
            match kind {
                Kind::Sweep(along) if along != axis && !is_odd => 0,
                _ => [0, room.min(1), room.saturating_sub(1), room][random.usize(..4)],
            }
        });
        Part { array: array % ARRAYS, start, step, moving }
    };
    Statement::Write {
        size,
        to: part(a),
        from: (0..sources).map(|k| part(if k == 0 { b } else { a + k / 2 })).collect(),
        counted,
    }
}

impl Part {
    fn range(&self, axis: usize, size: [usize; 2]) -> std::ops::Range<usize> {
        self.start[axis]..self.start[axis] + (size[axis] - 1) * self.step[axis].unsigned_abs() + 1
    }

    fn place(&self, index: [usize; 2], size: [usize; 2], round: usize) -> [usize; 2] {
        [0, 1].map(|axis| {
            let first = if self.step[axis] < 0 { self.range(axis, size).end - 1 } else { self.start[axis] };
            first.wrapping_add_signed(index[axis] as isize * self.step[axis])
                + if self.moving == Some(axis) { round } else { 0 }
        })
    }
}

/// Uses the slice of a part, in which a moving axis is an index on the device.
macro_rules! with_slice {
    ($part:expr, $size:expr, $step:expr, |$slice:ident| $body:expr) => {{
        let ([rows, columns], [down, right]) = ([0, 1].map(|axis| $part.range(axis, $size)), $part.step);
        match $part.moving {
            None => { let $slice = s![rows;down, columns;right]; $body }
            Some(0) => { let $slice = s![$step + rows.start, NewAxis, columns;right]; $body }
            Some(_) => { let $slice = s![rows;down, $step + columns.start, NewAxis]; $body }
        }
    }};
}

/// One round on the device. `mix` takes the value so far and a source.
fn on_device<T: Number>(
    body: &[Statement],
    step: &Expr<usize, 0>,
    state: &mut [GpuArray<T, 2>; ARRAYS],
    mix: fn(Expr<T, 2>, Expr<T, 2>) -> Expr<T, 2>,
) -> gpuarray::Result<()> {
    body.iter().try_for_each(|statement| match *statement {
        Statement::Write { size, to, ref from, counted } => {
            let sources = from.iter().map(|part| with_slice!(part, size, step, |slice| state[part.array].slice(slice)));
            let first = if counted {
                step.cast::<T>().broadcast_to(size)
            } else {
                from_fn!(step.device(), size, |[i, j]| i + 2 * j).cast()
            };
            let value = sources.fold(first, mix);
            with_slice!(to, size, step, |slice| state[to.array].assign_slice(slice, value))
        }
        Statement::AddSum(k) => {
            state[k].assign(mix(state[k].sum().cast::<T>().broadcast_to(state[k].shape()), (&state[k]).into()))
        }
        Statement::Roll(k, axis) => state[k].assign(state[k].roll(axis, 1)),
        Statement::Swap(a, b) => {
            state.swap(a, b);
            Ok(())
        }
    })
}

fn on_host(body: &[Statement], round: usize, state: &mut [Array2<u32>; ARRAYS]) {
    let mix = |so_far: u32, source: u32| so_far.wrapping_mul(3).wrapping_add(source);
    for statement in body {
        let old = state.clone();
        match *statement {
            Statement::Write { size, to, ref from, counted } => {
                for index in (0..size[0]).flat_map(|i| (0..size[1]).map(move |j| [i, j])) {
                    let sources = from.iter().map(|part| old[part.array][part.place(index, size, round)]);
                    state[to.array][to.place(index, size, round)] =
                        sources.fold(if counted { round } else { index[0] + 2 * index[1] } as u32, mix);
                }
            }
            Statement::AddSum(k) => {
                let sum = old[k].fold(0u32, |sum, it| sum.wrapping_add(*it));
                state[k].mapv_inplace(|it| mix(sum, it));
            }
            Statement::Roll(k, axis) => state[k].indexed_iter_mut().for_each(|((i, j), it)| {
                let (mut index, len) = ([i, j], old[k].shape()[axis]);
                index[axis] = (index[axis] + len - 1) % len;
                *it = old[k][index];
            }),
            Statement::Swap(a, b) => state.swap(a, b),
        }
    }
}

/// Calls `check` with seeded bodies, each with a shape and a number of rounds.
fn each_body(
    dev: &Device,
    kind: fn(u64) -> Kind,
    check: impl Fn(&[Statement], [usize; 2], usize, u64) -> Check,
) -> Check {
    (0..rounds()? * affordable(dev, unless_simulated(dev, 4, 1), 40)).try_for_each(|seed| {
        let (mut random, kind) = (fastrand::Rng::with_seed(seed), kind(seed));
        let (rounds, mut shape) = (
            [1, 2, 3, 7, 70, 256 + seed as usize % 4][random.usize(..unless_simulated(dev, 6, 4))],
            [random.usize(4..12), random.usize(4..40)],
        );
        if let Kind::Sweep(axis) = kind {
            shape[axis] = rounds + 2;
        }
        let body: Vec<_> = (0..random.usize(1..8)).map(|_| draw(&mut random, shape, kind, rounds)).collect();
        within(check(&body, shape, rounds, seed), || format!("seed {seed}: {rounds} rounds on {shape:?} of {body:?}"))
    })
}

fn matches_plain_rust(dev: &Device, kind: fn(u64) -> Kind) -> Check {
    each_body(dev, kind, |body, shape, rounds, seed| {
        let twins = [twins::<u32, _, 2>(dev, 0, shape)?, twins(dev, 1, shape)?, twins(dev, 2, shape)?];
        let (mut state, mut host) = (twins.each_ref().map(|it| it.0.clone()), twins.map(|it| it.1));
        let round =
            |step: &Expr<usize, 0>, state: &mut _| on_device(body, step, state, |so_far, source| so_far * 3 + source);
        match seed % 4 {
            3 => same(
                iterate_while(1000, &mut state, |step, state| round(step, state).map(|()| step.less(rounds - 1)))?,
                rounds,
            )?,
            _ => iterate(rounds, &mut state, round)?,
        }
        (0..rounds).for_each(|round| on_host(body, round, &mut host));
        state.iter().zip(host).try_for_each(|(found, expected)| mirrors(found, expected))
    })
}

fn random_bodies_of_slices_match_plain_rust(dev: &Device) -> Check {
    matches_plain_rust(dev, |_| Kind::Slices)
}

fn random_sweeps_match_plain_rust(dev: &Device) -> Check {
    matches_plain_rust(dev, |seed| Kind::Sweep(usize::from(seed % 3 == 0)))
}

fn random_bodies_with_float_sums_match_the_plain_loop(dev: &Device) -> Check {
    each_body(
        dev,
        |_| Kind::Slices,
        |body, shape, rounds, seed| {
            let (body, rounds) = ([body, &[Statement::AddSum(seed as usize % ARRAYS)]].concat(), rounds.min(7));
            let mut state = [0, 1, 2]
                .map(|k| GpuArray::from_slice(dev, shape, &uniform::<f32>(k, shape[0] * shape[1], -1.0, 1.0)).unwrap());
            let round = |step: &Expr<usize, 0>, state: &mut _| {
                on_device(&body, step, state, |so_far, source| (so_far * 0.37 + source).sin())
            };
            let mut plain = state.clone();
            (0..rounds).try_for_each(|step| round(&*GpuArray::full(dev, [], step)?, &mut plain))?;
            match seed % 2 {
                1 => same(
                    iterate_while(99, &mut state, |step, state| round(step, state).map(|()| step.less(rounds - 1)))?,
                    rounds,
                )?,
                _ => iterate(rounds, &mut state, round)?,
            }
            state.iter().zip(&plain).try_for_each(|(found, expected)| holds(found, expected.to_vec()?))
        },
    )
}
