//! Random numbers that depend only on a seed and a position.
//!
//! `block` is the Philox function, `draws` says which bits each draw takes, and `box_muller` makes normals of
//! them. All three are `#[device]` code, so the host and every backend share one definition. `docs/random.md`
//! gives the mapping, which may never change.

pub(crate) mod block;
mod box_muller;
mod draws;
mod twins;

use std::ops::Range;
use std::panic::Location;

use crate::element::Type;
use crate::error::place;
use crate::graph::Node;
use crate::layout::Shape;
use crate::trace::{Args, Closure, Val};
use crate::{Device, Element, Error, Expr, Float, Integer, device};
use draws::{Interval, Run};

/// A generator of random arrays: Philox4x32-10.
///
/// Each call gives an [`Expr`] that fuses like any other, and takes its place in the sequence when it is built.
/// So it has the same values each time it runs, on any device. It is not for secrets.
#[derive(Clone, Debug)]
pub struct Philox {
    /// The blocks of stream 0 that no expression has taken.
    unused: Run,
    splits: u64,
}

/// A stream of random numbers that can be drawn in any order, on the host or in device code.
///
/// [`Philox::split`] makes one. It has no state: the same `n` always gives the same draw.
#[derive(Clone, Copy, Debug, Element)]
pub struct PhiloxKey {
    seed: u64,
    stream: u64,
}

impl Philox {
    /// A generator at the start of the sequence that `seed` names.
    pub fn new(seed: u64) -> Philox {
        Philox { unused: Run { key: PhiloxKey { seed, stream: 0 }, first: 0 }, splits: 0 }
    }

    /// Floats spread evenly over `[0, 1)`.
    #[track_caller]
    pub fn uniform<T: Float, const N: usize>(&mut self, dev: &Device, shape: [usize; N]) -> Expr<T, N> {
        self.take(dev, shape, draws::per_block::<T>(), "uniform", |run| run, twins::uniform::__device_call)
    }

    /// Normal floats with mean 0 and variance 1.
    #[track_caller]
    pub fn normal<T: Float, const N: usize>(&mut self, dev: &Device, shape: [usize; N]) -> Expr<T, N> {
        self.take(dev, shape, draws::per_block::<T>(), "normal", |run| run, twins::normal::__device_call)
    }

    /// Integers in `range`, each exactly as likely as any other. An empty range is an error when the result is run.
    #[track_caller]
    pub fn integers<T: Integer, const N: usize>(
        &mut self,
        dev: &Device,
        shape: [usize; N],
        range: Range<T>,
    ) -> Expr<T, N> {
        if range.is_empty() {
            let asked = format!("cannot draw integers from {range:?} ({})", place(Location::caller()));
            let error = Error::argument(format!("{asked}: the range is empty; its end must be above its start"));
            return Expr::new(dev.clone(), Err(error));
        }
        let with_interval = |run| (run, Interval::of(range));
        self.take(dev, shape, draws::per_block::<u64>(), "integers", with_interval, draws::integer::__device_call)
    }

    /// The numbers `0..n` in a random order: the [`argsort`](Expr::argsort) of `n` [`integers`](Philox::integers) in `0..u64::MAX`.
    #[track_caller]
    pub fn permutation(&mut self, dev: &Device, n: usize) -> Expr<usize, 1> {
        self.integers(dev, [n], 0..u64::MAX).argsort(0)
    }

    /// A key that shares no bits with this generator's arrays or its other keys, for a closure to capture.
    pub fn split(&mut self) -> PhiloxKey {
        self.splits += 1;
        PhiloxKey { stream: self.splits, ..self.unused.key }
    }

    /// Gives the next blocks to an expression whose element `k` is `draw(settings, k)`. The settings are a scalar
    /// operand, so they reach the kernel as arguments, and the ten rounds are traced only once for each `name` and `T`.
    #[track_caller]
    fn take<S: Element, T: Element, const N: usize>(
        &mut self,
        dev: &Device,
        shape: [usize; N],
        per_block: usize,
        name: &'static str,
        settings: impl FnOnce(Run) -> S,
        draw: impl FnOnce(Args<(S, u64)>) -> Val<T>,
    ) -> Expr<T, N> {
        let at = Location::caller();
        let node = Shape::new(&shape, at).and_then(|shape| {
            let closure = Closure::builtin::<(Philox, T)>(name, &[S::TYPE, Type::U64], at, |args| {
                draw(Args::from_handles(&[args[0].into(), args[1].into()])).0.sym()
            })?;
            let operands = [Node::uniform(Shape::default(), &settings(self.unused)), Node::flat_index(shape)];
            self.unused.first = self.unused.first.wrapping_add(shape.count().div_ceil(per_block) as u64);
            Node::map(closure, operands, at)
        });
        Expr::new(dev.clone(), node)
    }
}

#[device]
impl PhiloxKey {
    /// The `n`-th of this key's floats in `[0, 1)`.
    pub fn uniform<T: Float>(self, n: u64) -> T {
        twins::uniform::<T>(Run { key: self, first: 0 }, n)
    }

    /// The `n`-th of this key's normal floats, with mean 0 and variance 1. It is independent of every uniform.
    pub fn normal<T: Float>(self, n: u64) -> T {
        twins::normal::<T>(Run { key: self, first: 0 }, n)
    }
}
