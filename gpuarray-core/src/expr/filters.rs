//! Correlation and convolution, as SciPy's `ndimage` has them.

use std::panic::Location;
use std::sync::Arc;

use super::padding::{Edge, padded};
use super::recipes::{accumulator, conjugated, convert, converted};
use super::{JoinRank, Operand, Rank, mapping, node_on};
use crate::element::Type;
use crate::error::{Caller, place};
use crate::graph::Node;
use crate::graph::tape::Operation;
use crate::ir::Binary;
use crate::layout::{Axes, Layout, Shape, Walk};
use crate::slab::Slab;
use crate::trace::op::arithmetic;
use crate::trace::{Closure, Sym, element, iterate, recalled};
use crate::{Context, Device, Error, Expr, Numeric, Result};

/// A stencil, whose loads are shared, takes up to this many weights and bytes of them, and there may be this many stencils.
const MAX_TAPS: usize = 64;
const MAX_TAP_BYTES: usize = 512;
const MAX_STENCILS: usize = 256;
/// With fewer elements than this for each stencil, compiling and launching it would cost more than it saves over a loop.
const LEAST_UNROLLED: usize = 1 << 12;
/// A loop adds up this many products at a time, which keeps a long sum accurate.
const RUN: u64 = 128;

/// `total + weight * x`. A weight of zero adds nothing, even to NaN.
fn add_product(total: Sym, weight: Sym, x: Sym) -> Sym {
    let [weight, x] = [weight, x].map(|it| convert(it, total.ty()));
    match total.ty().scalar() {
        Some(scalar) if scalar.is_float() => weight.ne(0).select(weight.fma(x, total), total),
        Some(_) => total + weight * x,
        None => (weight.part(0).ne(0) | weight.part(1).ne(0))
            .select(arithmetic(Binary::Add, total, arithmetic(Binary::Mul, weight, x)), total),
    }
}

/// The sum of `weights` times the elements of `wide` from each place of `shape` on, by a stencil for each of their `blocks`.
fn unrolled(wide: &Arc<Node>, weights: &Arc<Node>, blocks: &[Slab], shape: Shape, at: Caller) -> Result<Arc<Node>> {
    let (ty, wide) = (wide.ty, &if blocks.len() > 1 { Node::stored(wide) } else { wide.clone() });
    let mut total = Node::zeros(Shape::default(), accumulator(ty));
    for (number, block) in blocks.iter().enumerate() {
        let (taps, strides) = (block.shape.count(), Layout::dense(&block.shape).strides);
        let view = |of, shape: Shape, tap: usize| {
            let start = |axis: usize| block.corner[axis] + tap / strides[axis] as usize % block.shape[axis];
            Node::view(
                of,
                shape,
                &(0..shape.len()).map(|axis| Walk { start: start(axis), step: 1, with: axis }).collect::<Axes<_>>(),
            )
        };
        // As one element, the weights are loaded once for all that a thread computes.
        let own = Node::reshape(&view(weights, block.shape, 0), Shape::of(&[taps]), at)?;
        let own = Node::reshape(&Node::reinterpret(&own, Type::array(ty, taps), at)?, Shape::default(), at)?;
        let so_far = if number == 0 { total } else { Node::stored(&total) };
        let operands: Vec<_> = [so_far, own].into_iter().chain((0..taps).map(|tap| view(wide, shape, tap))).collect();
        let closure = Closure::trace(&Vec::from_iter(operands.iter().map(|it| it.ty)), at, |args| {
            recalled(
                || {},
                None,
                || {
                    let add = |sum, (k, &x)| add_product(sum, args[1].part(k), x);
                    arithmetic(Binary::Add, args[0], args[2..].iter().enumerate().fold(Sym::zero(args[0].ty()), add))
                },
            )
        })?;
        total = Node::map(closure, operands, at)?;
    }
    converted(&total, ty, at)
}

/// The same by a loop for each axis.
fn looped(wide: &Arc<Node>, weights: &Arc<Node>, shape: Shape, device: &Device, at: Caller) -> Result<Arc<Node>> {
    let (layout, ty) = (Layout::dense(&wide.shape), accumulator(wide.ty));
    let flat = |node: &Arc<Node>| Node::reshape(node, Shape::of(&[node.shape.count()]), at);
    let (nodes, weight_strides) = ([flat(wide)?, flat(weights)?], Layout::dense(&weights.shape).strides);
    mapping([&Node::position(shape, layout)], at, |[corner]| {
        let arrays = nodes.each_ref().map(|node| node.capture(device));
        let axis = |k: usize| [weights.shape[k], layout.strides[k] as usize, weight_strides[k] as usize];
        let axes: Vec<[Sym; 3]> = (0..shape.len()).map(|k| axis(k).map(|it| Sym::capture(&it, None))).collect();
        let add = |total, [x, weight]: [Sym; 2]| {
            add_product(total, element(arrays[1], weight.into()).sym(), element(arrays[0], x.into()).sym())
        };
        convert(add_along(&axes, [corner, Sym::zero(Type::U64)], Sym::zero(ty), &add), wide.ty)
    })
}

/// Adds to `total` the products over some axes, each of which has a length and its strides in the array and the weights.
fn add_along(axes: &[[Sym; 3]], offsets: [Sym; 2], total: Sym, add: &dyn Fn(Sym, [Sym; 2]) -> Sym) -> Sym {
    let Some((&[len, stride, weight_stride], later)) = axes.split_first() else { return add(total, offsets) };
    let run = |[first, total]: [Sym; 2]| {
        let end = (first + RUN).binary(Binary::Min, len);
        let next = |[k, sum]: [Sym; 2]| {
            [k + 1, add_along(later, [offsets[0] + k * stride, offsets[1] + k * weight_stride], sum, add)]
        };
        let [_, sum] = iterate([first, Sym::zero(total.ty())], |[k, _]| k.lt(end), next);
        [end, arithmetic(Binary::Add, total, sum)]
    };
    iterate([Sym::zero(Type::U64), total], |[first, _]| first.lt(len), run)[1]
}

/// The sum of `weights` times each window of `wide` that has their shape. There is at least one of each.
pub(crate) fn correlated(wide: &Arc<Node>, weights: &Arc<Node>, device: &Device, at: Caller) -> Result<Arc<Node>> {
    let shape: Shape = wide.shape.iter().zip(weights.shape.iter()).map(|(len, taps)| len + 1 - taps).collect();
    let most = MAX_STENCILS.min(shape.count() / LEAST_UNROLLED);
    let blocks: Vec<Slab> = weights.shape.slabs(MAX_TAPS.min(MAX_TAP_BYTES / wide.ty.size())).take(most + 1).collect();
    let sums = match blocks.len() <= most {
        true => unrolled(wide, weights, &blocks, shape, at),
        false => looped(wide, weights, shape, device, at),
    };
    Ok(sums?.noted(&[wide, weights], at, || Operation::Correlation))
}

impl<T: Numeric, const N: usize, C: Context> Expr<T, N, C> {
    /// The sum of `weights` times the neighbours of each element, as `scipy.ndimage.correlate`. Weight `len / 2` along each
    /// axis falls on the element, and `edge` says what lies beyond the array.
    ///
    /// Complex weights are conjugated. Integers keep their type, and wrap; halves accumulate in `f32`.
    #[track_caller]
    pub fn correlate<O>(&self, weights: O, edge: Edge<T>) -> Expr<T, N, C>
    where
        O: Operand<C, Element = T> + JoinRank<Rank<0>, Out = Rank<N>>,
    {
        let at = Location::caller();
        let weights = node_on(self.device(), weights, at).and_then(|weights| conjugated(&weights, at));
        self.derive(weights.and_then(|weights| self.filtered(&weights, |len| len / 2, edge, at)))
    }

    /// As [`correlate`](Expr::correlate), with the weights reversed and not conjugated: `scipy.ndimage.convolve`.
    #[track_caller]
    pub fn convolve<O>(&self, weights: O, edge: Edge<T>) -> Expr<T, N, C>
    where
        O: Operand<C, Element = T> + JoinRank<Rank<0>, Out = Rank<N>>,
    {
        let at = Location::caller();
        self.derive(node_on(self.device(), weights, at).and_then(|weights| {
            weights.check()?;
            self.filtered(&(0..N).fold(weights, |it, axis| Node::flipped(&it, axis)), |len| (len - 1) / 2, edge, at)
        }))
    }

    /// `centre` gives which of an axis's weights falls on the element.
    fn filtered(
        &self,
        weights: &Arc<Node>,
        centre: fn(usize) -> usize,
        edge: Edge<T>,
        at: Caller,
    ) -> Result<Arc<Node>> {
        self.node.check().and(weights.check())?;
        let (shape, taps) = (self.node.shape, weights.shape.count());
        if taps == 0 {
            let what = format!("with weights of shape {:?} ({})", weights.shape, place(at));
            return Err(Error::shape(format!("cannot filter {what}: there must be at least one")));
        }
        if shape.count() == 0 {
            return Ok(Node::zeros(shape, T::TYPE));
        }
        let widths: Axes<_> = weights.shape.iter().map(|&len| (centre(len), len - 1 - centre(len))).collect();
        correlated(&padded(&self.node, &widths, edge, at)?, weights, self.device(), at)
    }
}
