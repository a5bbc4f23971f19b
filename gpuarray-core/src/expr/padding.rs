//! Padding and sliding windows.

use std::panic::Location;
use std::sync::Arc;

use super::{Raise, Rank, mapping};
use crate::error::{Caller, place};
use crate::graph::{Node, gather, line};
use crate::layout::Shape;
use crate::trace::Sym;
use crate::{Context, Element, Error, Expr, Result};

/// What lies beyond the ends of an axis, shown here for `a b c`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edge<T> {
    /// `v v | a b c | v v`: `constant` in NumPy and SciPy.
    Constant(T),
    /// `a a | a b c | c c`: NumPy's `edge`, and SciPy's `nearest`.
    Nearest,
    /// `c b | a b c | b a`: NumPy's `reflect`, and SciPy's `mirror`.
    Reflect,
    /// `b a | a b c | c b`: NumPy's `symmetric`, and SciPy's `reflect`.
    Symmetric,
    /// `b c | a b c | a b`: `wrap` in NumPy and SciPy.
    Wrap,
}

/// A node, which has not failed, with so many more places before and after each axis.
pub(super) fn padded<T: Element>(
    node: &Arc<Node>,
    widths: &[(usize, usize)],
    edge: Edge<T>,
    at: Caller,
) -> Result<Arc<Node>> {
    let mut wanted = widths.iter().enumerate().filter(|(_, width)| **width != (0, 0));
    wanted.try_fold(node.clone(), |node, (axis, &(before, after))| along(&node, axis, [before, after], edge, at))
}

/// Short margins are views that are joined to the node, so that a large one is read with no arithmetic on indices.
fn along<T: Element>(
    node: &Arc<Node>,
    axis: usize,
    widths: [usize; 2],
    edge: Edge<T>,
    at: Caller,
) -> Result<Arc<Node>> {
    let (len, [before, after]) = (node.shape[axis], widths);
    let total = Shape::new(&node.shape.with(axis, len.saturating_add(before).saturating_add(after)), at)?[axis];
    let (widest, view) = (before.max(after), |start, step, count| Node::stretch(node, axis, start, step, count));
    let [first, last] = match edge {
        Edge::Constant(value) => widths.map(|width| Node::uniform(node.shape.with(axis, width), &value)),
        _ if len == 0 => {
            let what = format!("axis {axis} of shape {:?} ({})", node.shape, place(at));
            return Err(Error::shape(format!("cannot pad {what}: it is empty, so only `Edge::Constant` has a value")));
        }
        _ if len == 1 => widths.map(|width| view(0, 0, width)),
        Edge::Nearest => [view(0, 0, before), view(len - 1, 0, after)],
        Edge::Reflect if widest < len => [view(before, -1, before), view(len - 2, -1, after)],
        Edge::Symmetric if widest <= len => [view(before.saturating_sub(1), -1, before), view(len - 1, -1, after)],
        Edge::Wrap if widest <= len => [view(len - before, 1, before), view(0, 1, after)],
        _ => {
            // One period goes up the axis, and perhaps back down from `turn` less the place.
            let (period, turn) = match edge {
                Edge::Reflect => (2 * len - 2, 2 * len - 2),
                Edge::Symmetric => (2 * len, 2 * len - 1),
                _ => (len, 0),
            };
            let index = mapping([&Node::index_along(line(node.shape.len(), axis, total), axis)], at, |[k]| {
                let [len, period, turn, ahead] =
                    [len, period, turn, period - before % period].map(|it| Sym::capture(&it, None));
                let place = (k + ahead) % period;
                place.lt(len).select(place, turn - place)
            })?;
            return gather(node, axis, index, at);
        }
    };
    Node::concatenate(axis, vec![first, node.clone(), last], at)
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    /// The array with `(before, after)` more places along each axis, which `edge` fills: `x.pad([(1, 1); 2], Edge::Wrap)`.
    /// They may be more than the axis has.
    #[track_caller]
    pub fn pad(&self, widths: [(usize, usize); N], edge: Edge<T>) -> Expr<T, N, C> {
        let at = Location::caller();
        self.derive(self.node.check().and_then(|()| padded(&self.node, &widths, edge, at)))
    }

    /// Each run of `len` neighbours along `axis`, as a new last axis: `[1, 2, 3]` by 2 is `[[1, 2], [2, 3]]`.
    ///
    /// `axis` becomes `len - 1` shorter, and it is an error if it is shorter than `len`. The windows of an array are a view,
    /// and any other expression is stored once for them.
    #[track_caller]
    pub fn windows<const R: usize>(&self, axis: usize, len: usize) -> Expr<T, R, C>
    where
        Rank<N>: Raise<Out = Rank<R>>,
    {
        let (at, old) = (Location::caller(), self.node.shape);
        self.derive(self.check_axis("windows", axis, at).and_then(|()| {
            let Some(spare) = old[axis].checked_sub(len) else {
                let what = format!("windows of {len} along axis {axis} of shape {old:?} ({})", place(at));
                return Err(Error::shape(format!("cannot take {what}: that axis has {} elements", old[axis])));
            };
            let shape: Shape = old.with(axis, spare + 1).iter().chain([&len]).copied().collect();
            Ok(Node::windows(&self.node, axis, Shape::new(&shape, at)?))
        }))
    }
}
