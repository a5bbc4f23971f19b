//! Fourier transforms along all the axes, and the order and frequencies of their results.

use std::panic::Location;
use std::sync::Arc;

use num_complex::Complex;

use super::fourier::transform;
use super::mapping;
use super::recipes::{accumulator, convert, converted};
use crate::element::{Scalar, Type};
use crate::error::{Caller, place};
use crate::graph::Node;
use crate::layout::Shape;
use crate::step::Direction;
use crate::trace::Sym;
use crate::{Buffer, Context, Element, Error, Expr, Float, GpuArray, Inexact, Result};

/// The transforms along each of the first `axes` axes, from the last of them back. Halves stay in `f32` meanwhile.
fn along_each(node: &Arc<Node>, axes: usize, direction: Direction, ty: Type, at: Caller) -> Result<Arc<Node>> {
    node.check()?;
    (0..axes).try_rfold(node.clone(), |node, axis| transform(&node, axis, direction, None, accumulator(ty), at))
}

impl<T: Inexact, const N: usize, C: Context> Expr<T, N, C> {
    /// The [`fft`](Self::fft) along every axis.
    #[track_caller]
    pub fn fftn(&self) -> Expr<Complex<T::Real>, N, C> {
        self.along_all(Direction::Forward)
    }

    /// The inverse of [`fftn`](Self::fftn).
    #[track_caller]
    pub fn ifftn(&self) -> Expr<Complex<T::Real>, N, C> {
        self.along_all(Direction::Inverse)
    }
}

impl<T: Float, const N: usize, C: Context> Expr<T, N, C> {
    /// The [`rfft`](Self::rfft) along the last axis, and the [`fft`](Self::fft) along the others.
    #[track_caller]
    pub fn rfftn(&self) -> Expr<Complex<T>, N, C> {
        let (at, last, ty) = (Location::caller(), N.saturating_sub(1), Complex::<T>::TYPE);
        let half = transform(&self.node, last, Direction::FromReal, None, accumulator(ty), at);
        self.derive(half.and_then(|half| converted(&along_each(&half, last, Direction::Forward, ty, at)?, ty, at)))
    }
}

impl<T: Float, const N: usize, C: Context> Expr<Complex<T>, N, C> {
    /// The inverse of [`rfftn`](Expr::rfftn), for real numbers whose last axis has length `n`.
    #[track_caller]
    pub fn irfftn(&self, n: usize) -> Expr<T, N, C> {
        let (at, last) = (Location::caller(), N.saturating_sub(1));
        let half = along_each(&self.node, last, Direction::Inverse, Complex::<T>::TYPE, at);
        self.derive(half.and_then(|half| transform(&half, last, Direction::ToReal, Some(n), T::TYPE, at)))
    }
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    #[track_caller]
    fn along_all<U: Element>(&self, direction: Direction) -> Expr<U, N, C> {
        let at = Location::caller();
        self.derive(along_each(&self.node, N, direction, U::TYPE, at).and_then(|all| converted(&all, U::TYPE, at)))
    }

    /// Rolls each axis by half, which brings the zero frequency of a transform to the middle.
    #[track_caller]
    pub fn fftshift(&self) -> Expr<T, N, C> {
        self.rolled_by_half(1)
    }

    /// The inverse of [`fftshift`](Expr::fftshift), from which it differs along axes of odd length.
    #[track_caller]
    pub fn ifftshift(&self) -> Expr<T, N, C> {
        self.rolled_by_half(-1)
    }

    #[track_caller]
    fn rolled_by_half(&self, sign: isize) -> Expr<T, N, C> {
        let at = Location::caller();
        let roll = |node: Arc<Node>, axis: usize| Node::roll(&node, axis, sign * (node.shape[axis] / 2) as isize, at);
        self.derive(self.node.check().and_then(|()| (0..N).try_fold(self.node.clone(), roll)))
    }
}

impl<T: Float, B: Buffer, C: Context<Buffer = B>> GpuArray<T, 1, B, C> {
    /// The frequency of each result of an [`fft`](Expr::fft) of `n` samples that lie `spacing` apart. The second half are negative.
    #[track_caller]
    pub fn fftfreq(context: &C, n: usize, spacing: f64) -> Result<Self> {
        Self::frequencies(context, [n, n, n.div_ceil(2)], spacing)
    }

    /// The same for the `n / 2 + 1` results of an [`rfft`](Expr::rfft), of which none is negative.
    #[track_caller]
    pub fn rfftfreq(context: &C, n: usize, spacing: f64) -> Result<Self> {
        Self::frequencies(context, [n, n / 2 + 1, usize::MAX], spacing)
    }

    #[track_caller]
    fn frequencies(context: &C, [n, len, first_negative]: [usize; 3], spacing: f64) -> Result<Self> {
        let (at, unit) = (Location::caller(), 1.0 / (n as f64 * spacing));
        if !unit.is_finite() {
            let what = format!("the frequencies of {n} samples that lie {spacing} apart ({})", place(at));
            return Err(Error::argument(format!("cannot list {what}: they must span some length")));
        }
        let node = mapping([&Node::flat_index(Shape::new(&[len], at)?)], at, |[k]| {
            let turns = k.lt(Sym::capture(&first_negative, None)).select(k, k - Sym::capture(&n, None));
            let turns = convert(turns.cast(Scalar::I64), accumulator(T::TYPE));
            convert(turns * Sym::argument(unit, turns), T::TYPE)
        });
        Expr::new(context.clone(), node).eval()
    }
}
