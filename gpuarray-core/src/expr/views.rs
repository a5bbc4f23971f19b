//! Views: the same elements in another arrangement. None copies, whether of an array or an expression.

use std::panic::Location;

use super::operand::node_on;
use super::{JoinRank, Operand, Raise, Rank};
use crate::error::place;
use crate::graph::tape::Cut;
use crate::graph::{Node, Selection, Window, check_same_device};
use crate::layout::{Axes, Shape, Walk};
use crate::slice::{AxisRange, SliceIndices, Slices};
use crate::{Context, Device, Element, Error, Expr, Integer};

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    /// A part of the array, described by [`s!`](crate::s): `x.slice(s![1..-1, ..;-2, 3])`.
    #[track_caller]
    pub fn slice<const R: usize>(&self, slices: Slices<Rank<N>, Rank<R>, impl SliceIndices>) -> Expr<T, R, C> {
        let at = Location::caller();
        self.derive(self.node.check().and_then(|()| slices.of(&self.node.shape, self.device(), at)?.of(&self.node, at)))
    }

    /// A range along one axis, with all of the others. Negative ends count from the end.
    #[track_caller]
    pub fn slice_axis(&self, axis: usize, range: impl AxisRange) -> Expr<T, N, C> {
        let (at, shape) = (Location::caller(), &self.node.shape);
        let checked = self.node.check().and_then(|()| shape.check_axis(axis, "slice_axis", at));
        let part = checked.and_then(|()| range.span().along(shape, axis, at));
        self.derive(part.map(|(start, step, len)| Node::stretch(&self.node, axis, start, step, len)))
    }

    /// `len` places along `axis` from `start` on, which is an integer of rank 0 that may stay on the device. A start that is
    /// negative, or a window that passes the end, is a fault.
    #[track_caller]
    pub fn slice_at<O>(&self, axis: usize, start: O, len: usize) -> Expr<T, N, C>
    where
        O: Operand<C, Element: Integer> + JoinRank<Rank<0>, Out = Rank<0>>,
    {
        let at = Location::caller();
        self.derive(node_on(self.device(), start, at).and_then(|start| {
            let shape = self.node.shape;
            self.node.check().and(start.check()).and_then(|()| shape.check_axis(axis, "slice_at", at))?;
            if len > shape[axis] {
                let what = format!("{len} places along axis {axis} of shape {shape:?} ({})", place(at));
                return Err(Error::shape(format!("cannot slice {what}: it has only {}", shape[axis])));
            }
            let (walks, windows) = ((0..N).map(Walk::whole).collect(), vec![Window { axis, start, len }]);
            Selection { shape: shape.with(axis, len), walks, windows }.of(&self.node, at)
        }))
    }

    /// The transpose: the axes in reverse order.
    #[track_caller]
    pub fn t(&self) -> Expr<T, N, C> {
        self.permute(std::array::from_fn(|axis| N - 1 - axis))
    }

    /// The axes in another order: axis `k` of the result is axis `order[k]` of this.
    #[track_caller]
    pub fn permute(&self, order: [usize; N]) -> Expr<T, N, C> {
        self.derive(Node::permute(&self.node, &order, Location::caller()))
    }

    /// The same elements, in row-major order, under another shape with as many.
    #[track_caller]
    pub fn reshape<const M: usize>(&self, shape: [usize; M]) -> Expr<T, M, C> {
        let at = Location::caller();
        self.derive(Shape::new(&shape, at).and_then(|shape| Node::reshape(&self.node, shape, at)))
    }

    /// The same elements, in row-major order, along one axis.
    #[track_caller]
    pub fn flatten(&self) -> Expr<T, 1, C> {
        self.reshape([self.node.shape.count()])
    }

    /// Adds an axis of length 1, which becomes axis `axis`. That may be anything from 0 to `N`.
    #[track_caller]
    pub fn insert_axis<const R: usize>(&self, axis: usize) -> Expr<T, R, C>
    where
        Rank<N>: Raise<Out = Rank<R>>,
    {
        let (at, old) = (Location::caller(), &self.node.shape);
        self.derive(self.node.check().and_then(|()| {
            if axis > N {
                let what = format!("axis {axis} into shape {old:?} ({})", place(at));
                return Err(Error::shape(format!("cannot insert {what}: the new axis can be from 0 to {N}")));
            }
            let shape = old[..axis].iter().chain(&[1]).chain(&old[axis..]).copied().collect();
            let walks: Axes<Walk> = (0..N).map(|k| Walk::whole(k + usize::from(k >= axis))).collect();
            Ok(Node::view(&self.node, shape, &walks))
        }))
    }

    /// The elements repeated to fill `shape`, by NumPy's rule.
    #[track_caller]
    pub fn broadcast_to<const M: usize>(&self, shape: [usize; M]) -> Expr<T, M, C> {
        let at = Location::caller();
        self.derive(Shape::new(&shape, at).and_then(|shape| Node::broadcast_to(&self.node, shape, at)))
    }

    /// The same bytes as elements of `U`, with the last axis rescaled: six `f32` are two `[f32; 3]`.
    ///
    /// It is an error if the last axis does not hold whole elements of `U`, if either type has padding,
    /// or if `U` holds a `bool`.
    #[track_caller]
    pub fn reinterpret<U: Element>(&self) -> Expr<U, N, C> {
        let at = Location::caller();
        if self.node.is_tracked() {
            return self.derive(Err(Cut::Dependence.error(Some(at))));
        }
        self.derive(Node::reinterpret(&self.node, U::TYPE, at))
    }

    /// Moves each element `by` places along `axis`, and wraps around: `[1, 2, 3]` by 1 is `[3, 1, 2]`.
    #[track_caller]
    pub fn roll(&self, axis: usize, by: isize) -> Expr<T, N, C> {
        self.derive(Node::roll(&self.node, axis, by, Location::caller()))
    }

    /// The places along `axis` that `index` lists, in that order. An index that is negative, or past
    /// the end, is a fault.
    #[track_caller]
    pub fn take<O>(&self, axis: usize, index: O) -> Expr<T, N, C>
    where
        O: Operand<C, Element: Integer> + JoinRank<Rank<0>, Out = Rank<1>>,
    {
        let at = Location::caller();
        self.derive(
            node_on(self.context.device(), index, at).and_then(|index| Node::take(&self.node, axis, &index, at)),
        )
    }
}

/// Joins arrays or expressions along `axis`: `gpuarray::concatenate(0, [&a, &b])`.
///
/// There must be at least one, and their other axes must match.
#[track_caller]
pub fn concatenate<T: Element, const N: usize, C: Context>(
    axis: usize,
    parts: impl IntoIterator<Item: Into<Expr<T, N, C>>>,
) -> Expr<T, N, C> {
    let (at, parts) = (Location::caller(), parts.into_iter().map(Into::into).collect::<Vec<_>>());
    let Some(first) = parts.first() else {
        let error = Error::shape(format!("cannot concatenate no arrays ({}): give at least one", place(at)));
        return Expr::new(C::from_device(Device::nowhere()), Err(error));
    };
    let node = |part: &Expr<T, N, C>| {
        check_same_device(first.context.device(), part.context.device(), at).map(|()| part.node.clone())
    };
    first.derive(parts.iter().map(node).collect::<Result<_, _>>().and_then(|nodes| Node::concatenate(axis, nodes, at)))
}
