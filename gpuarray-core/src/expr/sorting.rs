//! Sorting, and the greatest few. Both keep to one order: the two zeros are equal, and NaN is last.

use std::panic::Location;
use std::sync::Arc;

use super::mapping;
use super::recipes::{Along, Reducing, converted};
use crate::element::{Scalar, for_tuples};
use crate::error::{Caller, place};
use crate::graph::{Node, gather, line};
use crate::ir::Binary;
use crate::layout::MAX_RANK;
use crate::trace::Sym;
use crate::{Context, Element, Error, Expr, Number, Result};

/// `top_k` sorts an axis whole unless it is this many times `k`, and the array has this many elements.
const LEAST_RATIO: usize = 32;
const LEAST_PRUNED: usize = 1 << 13;

/// The elements that have an order: numbers, `bool`, and tuples of them, which go by their parts in turn. Only gpuarray
/// implements this trait.
pub trait Sortable: Element + sealed::HasOrder {}

mod sealed {
    pub trait HasOrder {}
}

impl<T: Element + sealed::HasOrder> Sortable for T {}
impl<T: Number> sealed::HasOrder for T {}
impl sealed::HasOrder for bool {}

macro_rules! sortable {
    ($($ty:ident $_other:ident $_k:tt),+) => { impl<$($ty: Sortable),+> sealed::HasOrder for ($($ty,)+) {} };
}
for_tuples!(sortable);

/// Whether `a` comes before `b`.
pub(super) fn precedes(a: Sym, b: Sym) -> Sym {
    match a.ty().scalar() {
        Some(Scalar::Bool) => !a & b,
        Some(_) => a.lt(b) | (b.is_nan() & !a.is_nan()),
        None => (0..a.ty().part_count()).rfold(Sym::boolean(false), |by_later, k| {
            precedes(a.part(k), b.part(k)) | by_later & !precedes(b.part(k), a.part(k))
        }),
    }
}

/// The indices that sort `keys` stably, starting from an `order` that breaks their ties. A tuple's last part is sorted first.
fn order_by(keys: &Arc<Node>, axis: usize, order: Option<Arc<Node>>, at: Caller) -> Result<Arc<Node>> {
    let Some(scalar) = keys.ty.scalar() else {
        let by_part = |order, k| order_by(&mapping([keys], at, |[key]| key.part(k))?, axis, order, at).map(Some);
        return Ok((0..keys.ty.part_count()).try_rfold(order, by_part)?.expect("a tuple has a part"));
    };
    let keys = converted(keys, if scalar == Scalar::Bool { Scalar::U8 } else { scalar }.ty(), at)?;
    let Some(order) = order else { return Node::sort(&keys, axis, [true, false], at) };
    gather(&order, axis, Node::sort(&gather(&keys, axis, order.clone(), at)?, axis, [true, false], at)?, at)
}

/// The indices of the `k` greatest along an axis, where `k` is at least 1.
///
/// A long axis is cut into runs. The greatest elements all lie in the `k` runs whose own greatest are greatest, or in what is
/// left over at the end. Those are taken in their order, so that ties still go to the earlier.
fn greatest<T: Number>(input: &Arc<Node>, axis: usize, k: usize, at: Caller) -> Result<Arc<Node>> {
    let (len, rank) = (input.shape[axis], input.shape.len());
    if len / k < LEAST_RATIO || input.shape.count() < LEAST_PRUNED || rank == MAX_RANK {
        return Ok(Node::stretch(&Node::sort(input, axis, [true, true], at)?, axis, 0, 1, k));
    }
    let log_run = (len / k).ilog2() / 2;
    let (run, runs) = (1 << log_run, len >> log_run);
    let split = input.shape[..axis].iter().chain(&[runs, run]).chain(&input.shape[axis + 1..]).copied().collect();
    let whole = Node::reshape(&Node::stretch(input, axis, 0, 1, runs * run), split, at)?;
    let of_runs = Reducing::new(&whole, "nanmax", Along::Axis(axis + 1), at)?.extreme_number::<T>(Binary::Max)?;
    // A sort makes a pass for each byte of its keys.
    let narrow = [Scalar::U8, Scalar::U16, Scalar::U32].into_iter().find(|it| runs <= 1 << it.bits());
    let chosen = converted(&greatest::<T>(&of_runs, axis, k, at)?, narrow.unwrap_or(Scalar::U64).ty(), at)?;
    let chosen = Node::sort(&chosen, axis, [false; 2], at)?;

    let (place, shift) = (Node::index_along(line(rank, axis, k * run + len % run), axis), u64::from(log_run));
    let which = mapping([&place], at, |[place]| {
        (place >> Sym::capture(&shift, None)).binary(Binary::Min, Sym::capture(&(k - 1), None))
    })?;
    let candidates = mapping([&place, &gather(&chosen, axis, which, at)?], at, |[place, chosen]| {
        let [run, kept, runs] = [run, k * run, runs].map(|it| Sym::capture(&it, None));
        place.lt(kept).select(chosen.cast(Scalar::U64), runs) * run + (place & (run - 1))
    })?;
    gather(&candidates, axis, greatest::<T>(&gather(input, axis, candidates.clone(), at)?, axis, k, at)?, at)
}

impl<T: Sortable, const N: usize, C: Context> Expr<T, N, C> {
    /// The elements in ascending order along `axis`. The sort is stable, the two zeros are equal, and NaN comes last.
    #[track_caller]
    pub fn sort(&self, axis: usize) -> Expr<T, N, C> {
        let (at, node) = (Location::caller(), &self.node);
        self.derive(self.check_axis("sort", axis, at).and_then(|()| match T::TYPE.scalar() {
            _ if node.shape.count() == 0 => Ok(Node::zeros(node.shape, T::TYPE)),
            Some(Scalar::Bool) | None => gather(node, axis, order_by(node, axis, None, at)?, at),
            Some(_) => Node::sort(node, axis, [false; 2], at),
        }))
    }

    /// The indices along `axis` that would [`sort`](Expr::sort) the elements. Equal ones keep their order.
    #[track_caller]
    pub fn argsort(&self, axis: usize) -> Expr<usize, N, C> {
        let at = Location::caller();
        self.derive(self.check_axis("argsort", axis, at).and_then(|()| order_by(&self.node, axis, None, at)))
    }
}

impl<T: Number, const N: usize, C: Context> Expr<T, N, C> {
    /// The `k` greatest elements along `axis`, greatest first, and their indices. Equal ones keep their order, and NaN
    /// comes last. It is an error if the axis is shorter than `k`.
    ///
    /// `gpuarray::eval(x.top_k(0, k))` finds both at once.
    #[track_caller]
    pub fn top_k(&self, axis: usize, k: usize) -> (Expr<T, N, C>, Expr<usize, N, C>) {
        let (at, shape) = (Location::caller(), self.node.shape);
        let indices = self.check_axis("top_k", axis, at).and_then(|()| match shape[axis] {
            len if len < k => {
                let what = format!("the top {k} along axis {axis} of shape {shape:?} ({})", place(at));
                Err(Error::shape(format!("cannot take {what}: that axis has {len} elements")))
            }
            _ if k == 0 || shape.count() == 0 => Ok(Node::zeros(shape.with(axis, k), usize::TYPE)),
            _ => greatest::<T>(&self.node, axis, k, at),
        });
        let values = indices.clone().and_then(|indices| gather(&self.node, axis, indices, at));
        (self.derive(values), self.derive(indices))
    }
}
