//! Results whose length depends on the data. Each waits for the device, to learn that length.

use std::panic::Location;
use std::sync::Arc;

use super::operand::node_on;
use super::sorting::{Sortable, precedes};
use super::{Edge, JoinRank, Operand, Rank};
use crate::device::Storage;
use crate::error::Caller;
use crate::graph::{Node, gather};
use crate::layout::Shape;
use crate::trace::{Closure, Func};
use crate::{Context, Element, Expr, GpuArray, Number, Result, exec};

type Vector<T, C> = GpuArray<T, 1, <C as Context>::Buffer, C>;

/// The `values` where `keep`, which has their shape, is true.
fn compact<T: Element, C: Context>(
    context: &C,
    values: Arc<Node>,
    keep: Arc<Node>,
    at: Caller,
) -> Result<Vector<T, C>> {
    let (device, room) = (context.device(), values.shape.count());
    let as_vector = |storage, len| GpuArray::from_storage(context.clone(), Shape::of(&[len]), Arc::new(storage));
    if room == 0 {
        return Ok(as_vector(Storage::new(device, T::TYPE, 0)?, 0));
    }
    if values.is_tracked() {
        let places = compact::<usize, C>(context, Node::flat_index(values.shape), keep, at)?;
        let all = Node::reshape(&values, Shape::of(&[room]), at)?;
        return Expr::new(context.clone(), gather(&all, 0, places.node.clone(), at)).eval();
    }
    let [kept, count] = exec::compact(device, &Node::compact(values, keep, at), at)?;
    let len = count.read_vec::<usize>(0, 1)?[0];
    kept.check_marks()?;
    let kept = as_vector(Arc::into_inner(kept).expect("only the plan had it").truncated(len), len);
    // A copy of a small part is quick, and lets the rest of the room go.
    if len >= room / 4 {
        return Ok(kept);
    }
    Expr::new(context.clone(), Ok(Node::copy(&kept.node))).eval()
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    /// The elements for which `keep` holds, in row-major order: `x.filter(func!(|v| v > 0.5))`.
    #[track_caller]
    pub fn filter(&self, keep: Func<(T,), bool>) -> Result<Vector<T, C>> {
        let keep = self.map(keep).node;
        keep.check()?;
        compact(&self.context, self.node.clone(), keep, Location::caller())
    }

    /// The elements where `mask`, broadcast to this shape, is true, in row-major order.
    #[track_caller]
    pub fn compress<O>(&self, mask: O) -> Result<Vector<T, C>>
    where
        O: Operand<C, Element = bool> + JoinRank<Rank<N>, Out = Rank<N>>,
    {
        let at = Location::caller();
        self.node.check()?;
        let keep = Node::broadcast_to(&node_on(self.context.device(), mask, at)?, self.node.shape, at)?;
        compact(&self.context, self.node.clone(), keep, at)
    }

    fn positions(&self, at: Caller) -> Result<Vector<usize, C>> {
        let is_set = Closure::builtin::<T>("nonzero", &[T::TYPE], at, |args| args[0].ne(0))?;
        let keep = Node::map(is_set, [self.node.clone()], at)?;
        compact(&self.context, Node::flat_index(keep.shape), keep, at)
    }
}

impl<const N: usize, C: Context> Expr<bool, N, C> {
    /// The row-major positions of the elements that are true.
    #[track_caller]
    pub fn nonzero(&self) -> Result<Vector<usize, C>> {
        self.positions(Location::caller())
    }
}

impl<T: Number, const N: usize, C: Context> Expr<T, N, C> {
    /// The row-major positions of the elements that are not zero. NaN is not zero.
    #[track_caller]
    pub fn nonzero(&self) -> Result<Vector<usize, C>> {
        self.positions(Location::caller())
    }
}

impl<T: Sortable, const N: usize, C: Context> Expr<T, N, C> {
    /// The distinct elements, in ascending order. The two zeros count as one, and so do all NaNs, which come last.
    #[track_caller]
    pub fn unique(&self) -> Result<Vector<T, C>> {
        let sorted = self.flatten().sort(0).eval()?;
        sorted.compress(sorted.starts_of_runs())
    }

    /// The [`unique`](Expr::unique) elements, and how often each comes.
    #[track_caller]
    pub fn unique_counts(&self) -> Result<(Vector<T, C>, Vector<u64, C>)> {
        let sorted = self.flatten().sort(0).eval()?;
        let offsets = sorted.starts_of_runs().nonzero()?;
        let counts = offsets.pad([(0, 1)], Edge::Constant(sorted.len())).diff(0).cast::<u64>();
        super::eval((sorted.take(0, &offsets), counts))
    }

    /// The [`unique`](Expr::unique) elements, and the place of each element of this array among them.
    #[track_caller]
    #[allow(clippy::type_complexity)]
    pub fn unique_inverse(&self) -> Result<(Vector<T, C>, GpuArray<usize, N, C::Buffer, C>)> {
        let (values, shape) = (self.unique()?, self.try_shape()?);
        let places = values.searchsorted(self.flatten()).reshape(shape).eval()?;
        Ok((values, places))
    }
}

impl<T: Sortable, C: Context> Expr<T, 1, C> {
    /// Where an element of a sorted vector differs from the one before it, or is the first.
    #[track_caller]
    pub(crate) fn starts_of_runs(&self) -> Expr<bool, 1, C> {
        let at = Location::caller();
        let is_new = Closure::builtin::<T>("unique", &[T::TYPE, T::TYPE, usize::TYPE], at, |args| {
            precedes(args[0], args[1]) | args[2].eq(0)
        });
        let operands = [self.roll(0, 1).node, self.node.clone(), Node::flat_index(self.node.shape)];
        self.derive(is_new.and_then(|is_new| Node::map(is_new, operands, at)))
    }
}
