//! Counting integers, each in the bin of its own number.

use std::panic::Location;
use std::sync::Arc;

use super::operand::node_on;
use super::weighted::sums_by_bin;
use super::{JoinRank, Operand, Rank};
use crate::element::Scalar;
use crate::error::{Caller, place};
use crate::graph::Node;
use crate::trace::{Closure, Sym, recalled};
use crate::{Context, Element, Error, Expr, Integer, Number, Result};

/// The bin of an element that is in none.
pub(crate) const SKIPPED: u64 = u32::MAX as u64;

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
    /// is a fault. The weights are broadcast to this shape, and their sums are as accurate as [`sum`](Expr::sum)'s, with the same bits every run.
    #[track_caller]
    pub fn bincount_weighted<O, W: Number>(&self, bins: usize, weights: O) -> Expr<W::Sum, 1, C>
    where
        O: Operand<C, Element = W> + JoinRank<Rank<N>, Out = Rank<N>>,
    {
        let (at, device) = (Location::caller(), self.context.device());
        self.derive(self.bins(bins, at).and_then(|each| {
            let weights = Node::broadcast_to(&node_on(device, weights, at)?, each.shape, at)?;
            sums_by_bin([&each, &weights], bins, W::Sum::TYPE, device, at)
        }))
    }
}
