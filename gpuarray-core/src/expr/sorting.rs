//! Sorting, and searching what is sorted. All of it keeps to one order: the two zeros are equal, and NaN is last.

use std::panic::Location;
use std::sync::Arc;

use super::operand::node_on;
use super::{JoinRank, Operand, Rank};
use crate::element::Scalar;
use crate::error::{Caller, place};
use crate::graph::{Node, gather};
use crate::trace::{Closure, Handle, Sym, element, iterate};
use crate::{Context, Error, Expr, Number, Result};

/// Whether `a` comes before `b`.
pub(super) fn precedes(a: Sym, b: Sym) -> Sym {
    a.lt(b) | (b.is_nan() & !a.is_nan())
}

/// In a closure, how many of the first `len` elements of `array` satisfy `is_before`, given that those come first.
pub(super) fn count_before(array: Handle, len: usize, is_before: impl FnOnce(Sym) -> Sym) -> Sym {
    let bounds = [Sym::bits(Scalar::U64, 0), Sym::capture(&len, None)];
    let halve = |[low, high]: [Sym; 2]| {
        let middle = low + ((high - low) >> 1);
        middle.promise((0, bounds[1].range().1 - 1));
        let is_before = is_before(element(array, middle.into()).sym());
        [is_before.select(middle + 1, low), is_before.select(high, middle)]
    };
    iterate(bounds, |[low, high]| low.lt(high), halve)[0]
}

impl<T: Number, const N: usize, C: Context> Expr<T, N, C> {
    fn sorted(&self, name: &str, axis: usize, how: [bool; 2], at: Caller) -> Result<Arc<Node>> {
        self.node.check()?;
        self.node.shape.check_axis(axis, name, at)?;
        Node::sort(&self.node, axis, how, at)
    }

    /// The elements in ascending order along `axis`. The sort is stable, the two zeros are equal, and NaN comes last.
    #[track_caller]
    pub fn sort(&self, axis: usize) -> Expr<T, N, C> {
        self.derive(self.sorted("sort", axis, [false, false], Location::caller()))
    }

    /// The indices along `axis` that would [`sort`](Expr::sort) the elements. Equal ones keep their order.
    #[track_caller]
    pub fn argsort(&self, axis: usize) -> Expr<usize, N, C> {
        self.derive(self.sorted("argsort", axis, [true, false], Location::caller()))
    }

    /// The `k` greatest elements along `axis`, greatest first, and their indices. Equal ones keep their order, and NaN
    /// comes last. It is an error if the axis is shorter than `k`.
    ///
    /// `gpuarray::eval(x.top_k(0, k))` sorts once for both.
    #[track_caller]
    pub fn top_k(&self, axis: usize, k: usize) -> (Expr<T, N, C>, Expr<usize, N, C>) {
        let at = Location::caller();
        let indices = self.sorted("top_k", axis, [true, true], at).and_then(|order| match order.shape[axis] {
            len if len < k => {
                let what = format!("the top {k} along axis {axis} of shape {:?} ({})", order.shape, place(at));
                Err(Error::shape(format!("cannot take {what}: that axis has {len} elements")))
            }
            _ => Ok(Node::stretch(&order, axis, 0, 1, k)),
        });
        let values = indices.clone().and_then(|indices| match indices.shape.count() {
            0 => Ok(Node::zeros(indices.shape, T::TYPE)),
            _ => gather(&self.node, axis, indices, at),
        });
        (self.derive(values), self.derive(indices))
    }
}

impl<T: Number, C: Context> Expr<T, 1, C> {
    /// For each of `values`, how many elements of this vector, which is sorted, come before it. That is the first
    /// place where it could go and keep the order.
    #[track_caller]
    pub fn searchsorted<O, const M: usize>(&self, values: O) -> Expr<usize, M, C>
    where
        O: Operand<C, Element = T> + JoinRank<Rank<0>, Out = Rank<M>>,
    {
        let (at, device) = (Location::caller(), self.context.device());
        self.derive(self.node.check().and_then(|()| {
            let search = Closure::trace(&[T::TYPE], at, |args| {
                count_before(self.node.capture(device), self.node.shape[0], |other| precedes(other, args[0]))
            })?;
            Node::map(search, [node_on(device, values, at)?], at)
        }))
    }
}
