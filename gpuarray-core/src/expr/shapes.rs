//! Stacking, repeating, and the parts of a matrix. Like views, these copy nothing.

use std::panic::Location;
use std::sync::Arc;

use super::{JoinRank, Lower, Operand, Raise, Rank, concatenate, mapping, node_on};
use crate::element::Scalar;
use crate::error::{Caller, place};
use crate::graph::{Node, line};
use crate::layout::{Axes, MAX_RANK, Shape, Walk};
use crate::trace::Sym;
use crate::{Context, Element, Error, Expr, Integer, Result};

/// Joins arrays or expressions of one shape along a new axis: `gpuarray::stack(0, [&a, &b])`. There must be at least one.
#[track_caller]
pub fn stack<T: Element, const N: usize, const R: usize, C: Context>(
    axis: usize,
    parts: impl IntoIterator<Item: Into<Expr<T, N, C>>>,
) -> Expr<T, R, C>
where
    Rank<N>: Raise<Out = Rank<R>>,
{
    let mut raised = Vec::new();
    for part in parts {
        raised.push(part.into().insert_axis(axis));
    }
    concatenate::<T, R, C>(axis, raised)
}

/// The node with each axis `times` as long. It repeats each element if it `is_each`, and otherwise the whole axis.
fn repeated(node: &Arc<Node>, times: &[usize], is_each: bool, at: Caller) -> Result<Arc<Node>> {
    let lengths: Shape = node.shape.iter().zip(times).map(|(len, &times)| len.saturating_mul(times)).collect();
    let shape = Shape::new(&lengths, at)?;
    if shape.count() == 0 {
        return Ok(Node::zeros(shape, node.ty));
    }
    // The repeats are new axes, which a reshape merges with the old. There may be room for only one at a time.
    let mut spread = Vec::new();
    for (&len, &times) in node.shape.iter().zip(times) {
        let both = if is_each { [(len, len), (1, times)] } else { [(1, times), (len, len)] };
        spread.extend(both.into_iter().filter(|&(_, after)| after > 1));
    }
    if spread.len() <= MAX_RANK {
        let (before, after): (Vec<usize>, Vec<usize>) = spread.into_iter().unzip();
        let wide = Node::broadcast_to(&Node::reshape(node, Shape::of(&before), at)?, Shape::of(&after), at)?;
        return Node::reshape(&wide, shape, at);
    }
    times.iter().enumerate().try_fold(node.clone(), |node, (axis, &times)| {
        let (len, inner) = (node.shape[axis], node.shape[axis + 1..].iter().product::<usize>());
        let three = Node::reshape(&node, Shape::of(&[node.shape.count() / len / inner, len, inner]), at)?;
        Node::reshape(&repeated(&three, &[1, times, 1], is_each, at)?, node.shape.with(axis, len * times), at)
    })
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    /// Drops `axis`, which must have length 1.
    #[track_caller]
    pub fn squeeze<const R: usize>(&self, axis: usize) -> Expr<T, R, C>
    where
        Rank<N>: Lower<Out = Rank<R>>,
    {
        let (at, shape) = (Location::caller(), self.node.shape);
        self.derive(self.check_axis("squeeze", axis, at).and_then(|()| match shape[axis] {
            1 => Node::reshape(&self.node, shape.without(axis), at),
            len => {
                let what = format!("axis {axis} of shape {shape:?} ({})", place(at));
                Err(Error::shape(format!("cannot squeeze {what}: its length is {len}, not 1")))
            }
        }))
    }

    /// The elements in reverse order along `axis`.
    #[track_caller]
    pub fn flip(&self, axis: usize) -> Expr<T, N, C> {
        self.derive(self.check_axis("flip", axis, Location::caller()).map(|()| Node::flipped(&self.node, axis)))
    }

    /// The same elements, with axes `a` and `b` in each other's place.
    #[track_caller]
    pub fn swap_axes(&self, a: usize, b: usize) -> Expr<T, N, C> {
        let at = Location::caller();
        let checked = self.check_axis("swap_axes", a, at).and(self.check_axis("swap_axes", b, at));
        self.derive(checked.and_then(|()| Node::swap_axes(&self.node, a, b, at)))
    }

    /// The whole array so many times along each axis: `[1, 2]` by `[2]` is `[1, 2, 1, 2]`.
    #[track_caller]
    pub fn tile(&self, times: [usize; N]) -> Expr<T, N, C> {
        let at = Location::caller();
        self.derive(self.node.check().and_then(|()| repeated(&self.node, &times, false, at)))
    }

    /// Each element so many times along `axis`: `[1, 2]` twice is `[1, 1, 2, 2]`.
    #[track_caller]
    pub fn repeat(&self, axis: usize, times: usize) -> Expr<T, N, C> {
        let at = Location::caller();
        self.derive(
            self.check_axis("repeat", axis, at).and_then(|()| repeated(&self.node, &line(N, axis, times), true, at)),
        )
    }

    /// The elements `[i, i + k]` of the last two axes, as one last axis. `k` is positive above the main diagonal.
    #[track_caller]
    pub fn diagonal<const R: usize>(&self, k: isize) -> Expr<T, R, C>
    where
        Rank<N>: Lower<Out = Rank<R>>,
    {
        self.derive(self.check_matrices("diagonal", Location::caller()).map(|()| {
            let (shape, [top, left]) = (self.node.shape, [k.min(0), k.max(0)].map(isize::unsigned_abs));
            let len = shape[N - 2].saturating_sub(top).min(shape[N - 1].saturating_sub(left));
            let diagonal = [top, left].map(|start| Walk { start, step: 1, with: N - 2 });
            let walks: Axes<Walk> = (0..N - 2).map(Walk::whole).chain(diagonal).collect();
            Node::view(&self.node, shape.without(N - 1).with(N - 2, len), &walks)
        }))
    }

    /// The elements on and below [`diagonal`](Expr::diagonal) `k`, with zeros above it.
    #[track_caller]
    pub fn tril(&self, k: isize) -> Expr<T, N, C> {
        self.triangle("tril", k, Sym::le)
    }

    /// The elements on and above [`diagonal`](Expr::diagonal) `k`, with zeros below it.
    #[track_caller]
    pub fn triu(&self, k: isize) -> Expr<T, N, C> {
        self.triangle("triu", k, Sym::ge)
    }

    #[track_caller]
    fn triangle(&self, name: &str, k: isize, keeps: fn(Sym, Sym) -> Sym) -> Expr<T, N, C> {
        let (at, node) = (Location::caller(), &self.node);
        self.derive(self.check_matrices(name, at).and_then(|()| {
            let [row, column] = [N - 2, N - 1].map(|axis| Node::index_along(node.shape, axis));
            let mask = mapping([&row, &column], at, |[i, j]| keeps((j - i).cast(Scalar::I64), Sym::capture(&k, None)))?;
            Node::select([mask, node.clone(), Node::zeros(Shape::default(), T::TYPE)], at)
        }))
    }

    fn check_matrices(&self, name: &str, at: Caller) -> Result<()> {
        self.node.check()?;
        if N < 2 {
            let what = format!("`{name}` of shape {:?} ({})", self.node.shape, place(at));
            return Err(Error::shape(format!("cannot take {what}: it needs at least two axes")));
        }
        Ok(())
    }

    /// For each element of `index`, the element that it names along `axis`: `x.take_along_axis(1, x.argsort(1))` is sorted.
    ///
    /// The two broadcast along the other axes. An index that is negative, or past the end, is a fault.
    #[track_caller]
    pub fn take_along_axis<O>(&self, axis: usize, index: O) -> Expr<T, N, C>
    where
        O: Operand<C, Element: Integer> + JoinRank<Rank<0>, Out = Rank<N>>,
    {
        let at = Location::caller();
        self.derive(self.check_axis("take_along_axis", axis, at).and_then(|()| {
            let index = node_on(self.device(), index, at)?;
            index.check()?;
            let (own, its) = (self.node.shape, index.shape);
            let shape = own.with(axis, 1).broadcast(&its.with(axis, 1), at).map_err(|_| {
                let what = format!("indices of shape {its:?} along axis {axis} of shape {own:?} ({})", place(at));
                Error::shape(format!("cannot take {what}: their other axes must broadcast"))
            })?;
            let source = Node::broadcast_to(&self.node, Shape::new(&shape.with(axis, own[axis]), at)?, at)?;
            Node::take_along(&source, axis, index, at)
        }))
    }
}
