//! Random chains of views, operations and writes, held to `ndarray`.
//!
//! `draw` makes up the steps, which are plain data; `host` and `ranked` each carry them out. The
//! environment variable `GPUARRAY_TEST_ROUNDS` multiplies the number of chains.

mod draw;
mod host;
mod ranked;

use std::panic::{self, AssertUnwindSafe};

use ndarray::{ArrayD, Slice};
use num_traits::{WrappingAdd, WrappingMul, WrappingSub};

use super::prelude::*;
use draw::{Draw, Ending};

cases! {
    tiny_chains_match_ndarray<u8, i32, i64>;
    large_chains_match_ndarray<u8, i32, i64>;
    large_chains_into_a_reduction_match_ndarray<u8, i32, i64>;
    large_chains_into_a_slice_match_ndarray<u8, i32, i64>;
}

/// An integer, whose wrapping arithmetic gives the same bits in any order.
trait Exact: Integer + WrappingAdd + WrappingSub + WrappingMul {}

impl<T: Integer + WrappingAdd + WrappingSub + WrappingMul> Exact for T {}

#[derive(Clone, Debug)]
struct Chain {
    start: Start,
    steps: Vec<Step>,
}

#[derive(Clone, Debug)]
enum Start {
    /// The value that the enclosing step applies to.
    Own,
    /// A new array of this shape, filled from this seed.
    Fresh(Vec<usize>, u64),
}

#[derive(Clone, Debug)]
enum Step {
    /// A range for each axis, of which one may be replaced by an index.
    Slice(Vec<Slice>, Option<(usize, isize)>),
    SliceAxis(usize, std::ops::Range<isize>),
    Transpose,
    Permute(Vec<usize>),
    Reshape(Vec<usize>),
    InsertAxis(usize),
    BroadcastTo(Vec<usize>),
    Roll(usize, isize),
    /// The indices come from [`indices`].
    Take {
        axis: usize,
        count: usize,
    },
    Concatenate(usize, Vec<Chain>),
    Combine(Operator, Chain),
    Reduce(Reduction, Along),
    Eval,
    /// Evaluates, and then assigns to a slice of the result.
    Assign(Vec<Slice>, Chain),
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Add,
    Sub,
    Mul,
    Xor,
}

#[derive(Clone, Copy, Debug)]
enum Reduction {
    Sum,
    Max,
    Argmin,
    /// `if a is odd { a - b } else { a + b }` from 3: associative, and changed by nearly any swap.
    Dihedral,
}

#[derive(Clone, Copy, Debug)]
enum Along {
    All,
    Axis(usize),
    Keep(usize),
}

/// `count` scattered places along an axis of `len`.
fn indices(count: usize, len: usize) -> Vec<usize> {
    let mut rng = fastrand::Rng::with_seed(count as u64);
    (0..count).map(|_| rng.usize(..len)).collect()
}

fn check<T: Exact>(dev: &Device, seed: u64, large: bool, ending: Ending) -> Check {
    let mut draw = Draw::new(seed, large, unless_simulated(dev, 1, 8));
    let mut chain = draw.start();
    let mut expected: ArrayD<T> = host::run(&chain, None);
    for left in (0..draw.length()).rev() {
        let step = draw.step(expected.shape(), if left == 0 { ending } else { Ending::Any });
        expected = host::apply(expected, &step);
        chain.steps.push(step);
    }
    let compare = || {
        let (shape, found) = ranked::run::<T>(dev, &chain, None)?.fetch()?;
        same(&shape[..], expected.shape())?;
        equal(&found, &row_major(&expected))
    };
    let outcome = panic::catch_unwind(AssertUnwindSafe(compare));
    within(outcome.unwrap_or_else(|_| ensure(false, || "it panicked".into())), || format!("seed {seed}, {chain:?}"))
}

/// Runs `count` chains, each with a seed that no other case or round uses.
fn run<T: Exact>(dev: &Device, count: u64, large: bool, ending: Ending) -> Check {
    let first = (size_of::<T>() as u64 * 100 + u64::from(large) * 10 + ending as u64) * 1_000_000;
    (first..first + count * rounds()?).try_for_each(|seed| check::<T>(dev, seed, large, ending))
}

fn tiny_chains_match_ndarray<T: Exact>(dev: &Device) -> Check {
    run::<T>(dev, affordable(dev, 6, 100), false, Ending::Any)
}

fn large_chains_match_ndarray<T: Exact>(dev: &Device) -> Check {
    run::<T>(dev, 8, true, Ending::Any)
}

fn large_chains_into_a_reduction_match_ndarray<T: Exact>(dev: &Device) -> Check {
    run::<T>(dev, 7, true, Ending::Reduction)
}

fn large_chains_into_a_slice_match_ndarray<T: Exact>(dev: &Device) -> Check {
    run::<T>(dev, 5, true, Ending::Assignment)
}
