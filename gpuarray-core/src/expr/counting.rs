//! Counting integers, each in the bin of its own number.

use std::panic::Location;
use std::sync::Arc;

use super::operand::node_on;
use super::recipes::{accumulator, convert, converted};
use super::sorting::count_before;
use super::{JoinRank, Operand, Rank};
use crate::element::{Scalar, Type};
use crate::error::{Caller, place};
use crate::graph::{Node, Reduction, gather};
use crate::ir::Binary;
use crate::layout::Shape;
use crate::step::ReduceKind;
use crate::trace::{Closure, Sym, element, recalled};
use crate::{Context, Element, Error, Expr, Integer, Number, Result};

/// The bin of an element that is in none.
pub(super) const SKIPPED: u64 = u32::MAX as u64;

pub(super) fn check_bins(bins: usize, least: usize, at: Caller) -> Result<()> {
    let refusal = |why| format!("cannot count into {bins} bins ({}): {why}", place(at));
    match bins {
        _ if bins < least => Err(Error::shape(refusal("there must be at least one"))),
        _ if bins as u64 > SKIPPED => Err(Error::limit(refusal("the limit is 2^32 - 1"))),
        _ => Ok(()),
    }
}

impl<T: Integer, const N: usize, C: Context> Expr<T, N, C> {
    /// Each element as a `u32`, with a fault unless it is under `bins`.
    fn bins(&self, bins: usize, at: Caller) -> Result<Arc<Node>> {
        self.node.check()?;
        check_bins(bins, 0, at)?;
        if bins == 0 && self.node.shape.count() > 0 {
            return Err(Error::shape(format!("cannot count elements into 0 bins ({})", place(at))));
        }
        let checked = Closure::trace(&[T::TYPE], at, |args| {
            let bins = Sym::capture(&(bins as u32), None);
            recalled(|| {}, None, || args[0].check_below(bins, None).select(args[0].cast(Scalar::U32), SKIPPED))
        })?;
        Node::map(checked, [self.node.clone()], at)
    }

    /// How many elements equal each number in `0..bins`. An element outside that range is a fault.
    #[track_caller]
    pub fn bincount(&self, bins: usize) -> Expr<u64, 1, C> {
        let at = Location::caller();
        self.derive(self.bins(bins, at).map(|each| Node::count(each, bins, at)))
    }

    /// For each number in `0..bins`, the sum of `weights` where the element equals it. An element outside that range
    /// is a fault. The weights are broadcast to this shape, and are added as [`sum`](Expr::sum) adds, in tree order.
    #[track_caller]
    pub fn bincount_weighted<O, W: Number>(&self, bins: usize, weights: O) -> Expr<W::Sum, 1, C>
    where
        O: Operand<C, Element = W> + JoinRank<Rank<N>, Out = Rank<N>>,
    {
        let (at, device) = (Location::caller(), self.context.device());
        self.derive(self.bins(bins, at).and_then(|each| {
            let weights = Node::broadcast_to(&node_on(device, weights, at)?, each.shape, at)?;
            let (shape, len) = (Shape::of(&[bins]), each.shape.count());
            if len == 0 {
                return Ok(Node::uniform(shape, &W::Sum::default()));
            }
            let [each, weights] = [each, weights].map(|node| Node::reshape(&node, Shape::of(&[len]), at));
            let runs = running_by_bin(&each?, bins, &weights?, accumulator(W::Sum::TYPE), at)?;
            let last_of_run = Closure::trace(&[Type::U64], at, |args| {
                let (runs, bin) = (runs.capture(device), args[0].cast(Scalar::U32));
                let end = count_before(runs, len, |pair| pair.part(0).le(bin));
                let [found, total] = element(runs, (end.binary(Binary::Max, 1) - 1).into()).sym().parts();
                convert(found.eq(bin).select(total, 0), W::Sum::TYPE)
            })?;
            Node::map(last_of_run, [Node::flat_index(shape)], at)
        }))
    }
}

/// The bins in order, each with the sum of its weights so far. Atomics would be quicker, but would add in no set order.
fn running_by_bin(bins: &Arc<Node>, count: usize, weights: &Arc<Node>, total: Type, at: Caller) -> Result<Arc<Node>> {
    let pair = Closure::trace(&[Type::U32, weights.ty], at, |args| Sym::tuple([args[0], convert(args[1], total)]))?;
    let pairs = Node::map(pair, [bins.clone(), weights.clone()], at)?;
    // A sort makes a pass for each byte of its keys.
    let key = [Scalar::U8, Scalar::U16].into_iter().find(|key| count <= 1 << (8 * key.size())).unwrap_or(Scalar::U32);
    let keys = converted(bins, key.ty(), at)?;
    let input = gather(&pairs, 0, Node::sort(&keys, 0, [true, false], at)?, at)?;
    let combine = Closure::trace(&[input.ty; 2], at, |args| {
        let ([earlier, sum], [bin, more]) = (args[0].parts(), args[1].parts());
        Sym::tuple([bin, earlier.eq(bin).select(sum + more, more)])
    })?;
    let ty = input.ty;
    Ok(Node::scan(
        input,
        Reduction { axis: Some(0), combine, kind: ReduceKind::Unknown, init: None, finish: None },
        ty,
        at,
    ))
}
