//! Results whose length depends on the data. Each waits for the device, to learn that length.

use std::panic::Location;
use std::sync::Arc;

use super::operand::node_on;
use super::sorting::precedes;
use super::{JoinRank, Operand, Rank};
use crate::device::Storage;
use crate::error::Caller;
use crate::graph::Node;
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

    /// The distinct elements, in ascending order. The two zeros count as one, and so do all NaNs, which come last.
    #[track_caller]
    pub fn unique(&self) -> Result<Vector<T, C>> {
        let (at, sorted) = (Location::caller(), self.flatten().sort(0).eval()?);
        let is_new = Closure::builtin::<T>("unique", &[T::TYPE, T::TYPE, usize::TYPE], at, |args| {
            precedes(args[0], args[1]) | args[2].eq(0)
        })?;
        let operands = [sorted.roll(0, 1).node, sorted.node.clone(), Node::flat_index(sorted.node.shape)];
        compact(&self.context, sorted.node.clone(), Node::map(is_new, operands, at)?, at)
    }
}
