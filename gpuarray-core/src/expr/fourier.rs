//! Fourier transforms, with NumPy's signs and scaling.

use std::panic::Location;
use std::sync::Arc;

use num_complex::Complex;

use super::recipes::{accumulator, convert, converted};
use crate::element::{Scalar, Type};
use crate::error::{Caller, place};
use crate::graph::tape::Operation;
use crate::graph::{Node, Placed};
use crate::layout::Shape;
use crate::step::{Direction, Routine, Transform, parts_of};
use crate::trace::{Closure, Sym};
use crate::{Context, Element, Error, Expr, Float, Result};

/// The square of an index must fit in 64 bits.
const MAX_LENGTH: usize = 1 << 32;

/// The transform of `length` points along `axis`, whose elements are of type `ty`.
pub(crate) fn transform(
    input: &Arc<Node>,
    axis: usize,
    direction: Direction,
    length: Option<usize>,
    ty: Type,
    at: Caller,
) -> Result<Arc<Node>> {
    input.check()?;
    input.shape.check_axis(axis, direction.name(), at)?;
    let length = length.unwrap_or(input.shape[axis]);
    let noted = |result: Arc<Node>| result.noted(&[input], at, || Operation::Transform { axis, direction, length });
    let what = || {
        format!(
            "cannot take `{}` of {length} points along axis {axis} of shape {:?} ({})",
            direction.name(),
            input.shape,
            place(at)
        )
    };
    match length {
        0 => return Err(Error::shape(format!("{}: it needs at least one", what()))),
        1..=MAX_LENGTH => {}
        _ => return Err(Error::limit(format!("{}: the limit is 2^32", what()))),
    }
    let (scalar, lines) = (parts_of(accumulator(ty)).0, input.shape.without(axis).count());
    let mut transform = Transform { scalar, direction, length, lines, is_across: false, offset: 0 };
    let shape = Shape::new(&input.shape.with(axis, transform.lengths()[1]), at)?;
    if lines == 0 || input.shape[axis] == 0 {
        return Ok(noted(Node::zeros(shape, ty)));
    }

    let (last, inner) = (shape.len() - 1, shape[axis + 1..].iter().product::<usize>());
    transform.is_across = inner > 1 && inner == lines && matches!(direction, Direction::Forward | Direction::Inverse);
    let turned = |node: Arc<Node>| {
        if inner == 1 || transform.is_across { Ok(node) } else { Node::swap_axes(&node, axis, last, at) }
    };
    let complex = if scalar == Scalar::F64 { Complex::<f64>::TYPE } else { Complex::<f32>::TYPE };
    let source = turned(match direction {
        Direction::ToReal => symmetric_half(input, axis, length, at)?,
        Direction::FromReal => converted(input, scalar.ty(), at)?,
        _ => converted(input, complex, at)?,
    })?;
    let mut placed = Placed::of(&source);
    let is_aligned = direction != Direction::FromReal || placed.layout.offset.is_multiple_of(2);
    if !is_aligned || !placed.layout.is_contiguous(&source.shape) {
        placed = Placed::copy_of(&source);
    }
    let stored = if inner == 1 || transform.is_across { shape } else { source.shape.with(last, shape[axis]) };
    let routine = Routine::Fft(Transform { offset: placed.layout.offset, ..transform });
    let result = turned(Node::library(routine, smallvec::smallvec![placed.holder], (stored, accumulator(ty)), at))?;
    if direction != Direction::Inverse {
        return converted(&result, ty, at).map(noted);
    }
    Node::map(Closure::trace(&[complex], at, |args| convert(divided(args[0], length), ty))?, [result], at).map(noted)
}

fn divided(value: Sym, length: usize) -> Sym {
    let factor = Sym::argument(1.0 / length as f64, value.part(0));
    Sym::make(value.ty(), value.parts::<2>().map(|part| part * factor))
}

/// The input of an `irfft`: cut or padded to its length, scaled, and real at the frequencies that are their own mirror.
fn symmetric_half(input: &Arc<Node>, axis: usize, length: usize, at: Caller) -> Result<Arc<Node>> {
    let (given, needed) = (input.shape[axis], length / 2 + 1);
    let mut half = Node::stretch(input, axis, 0, 1, given.min(needed));
    if given < needed {
        let zeros = Node::zeros(input.shape.with(axis, needed - given), input.ty);
        half = Node::concatenate(axis, vec![half, zeros], at)?;
    }
    let prepare = Closure::trace(&[input.ty, Type::U64], at, |args| {
        let value = divided(convert(args[0], accumulator(input.ty)), length);
        let (twice, [re, im]) = (args[1] + args[1], value.parts());
        let is_real = twice.eq(0) | twice.eq(Sym::capture(&length, None));
        Sym::make(value.ty(), [re, is_real.select(Sym::zero(im.ty()), im)])
    })?;
    let frequency = Node::index_along(half.shape, axis);
    Node::map(prepare, [half, frequency], at)
}

macro_rules! both_ways {
    ($element:ty) => {
        impl<T: Float, const N: usize, C: Context> Expr<$element, N, C> {
            /// The discrete Fourier transform along `axis`, which may have any length but 0. It is not scaled.
            ///
            /// Result `k` is the sum of `x[j] * exp(-2 pi i j k / n)`. Halves are transformed in `f32`.
            #[track_caller]
            pub fn fft(&self, axis: usize) -> Expr<Complex<T>, N, C> {
                self.derive(transform(
                    &self.node,
                    axis,
                    Direction::Forward,
                    None,
                    Complex::<T>::TYPE,
                    Location::caller(),
                ))
            }

            /// The inverse of [`fft`](Self::fft), which divides by the length.
            #[track_caller]
            pub fn ifft(&self, axis: usize) -> Expr<Complex<T>, N, C> {
                self.derive(transform(
                    &self.node,
                    axis,
                    Direction::Inverse,
                    None,
                    Complex::<T>::TYPE,
                    Location::caller(),
                ))
            }
        }
    };
}

both_ways!(T);
both_ways!(Complex<T>);

impl<T: Float, const N: usize, C: Context> Expr<T, N, C> {
    /// The first `n / 2 + 1` results of [`fft`](Self::fft) along `axis`. The rest are their conjugates.
    #[track_caller]
    pub fn rfft(&self, axis: usize) -> Expr<Complex<T>, N, C> {
        self.derive(transform(&self.node, axis, Direction::FromReal, None, Complex::<T>::TYPE, Location::caller()))
    }
}

impl<T: Float, const N: usize, C: Context> Expr<Complex<T>, N, C> {
    /// The `n` real numbers along `axis` whose [`rfft`](Expr::rfft) this is.
    ///
    /// The axis is first cut, or padded with zeros, to `n / 2 + 1`. The imaginary part of its first element is ignored,
    /// and so is that of its last if `n` is even.
    #[track_caller]
    pub fn irfft(&self, axis: usize, n: usize) -> Expr<T, N, C> {
        self.derive(transform(&self.node, axis, Direction::ToReal, Some(n), T::TYPE, Location::caller()))
    }
}
