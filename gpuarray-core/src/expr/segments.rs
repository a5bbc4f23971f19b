//! Reductions of the runs of rows that offsets mark out.
//!
//! One step reduces the pieces that its tiles cut the segments into. A scan then joins the pieces that run on from one tile
//! into the next, and a last map, which fuses with what follows, puts that in front of the piece that ends each segment.

use std::panic::Location;
use std::sync::Arc;

use num_complex::Complex;

use super::recipes::{accumulator, convert, converted};
use super::searching::count_below;
use super::{JoinRank, Operand, Rank, check_combining, mapping, node_on};
use crate::element::{Scalar, Type, pack};
use crate::error::{Caller, place};
use crate::graph::tape::Operation;
use crate::graph::{Call, Node, Reduction, gather, line};
use crate::ir::Binary;
use crate::layout::Shape;
use crate::step::{ReduceKind, Segments};
use crate::trace::op::arithmetic;
use crate::trace::{Closure, Func, Sym, element};
use crate::{Context, Device, Element, Error, Expr, Float, Integer, Number, Result};

/// The segment of a piece that has no entries.
const NO_SEGMENT: u64 = u64::MAX;

/// The table of a [`Step::Segments`](crate::step::Step::Segments). Computing it faults unless the offsets are in order.
pub(crate) fn table_of(offsets: &Arc<Node>, sizes: &Segments, device: &Device, at: Caller) -> Result<Arc<Node>> {
    mapping([&Node::flat_index(Shape::of(&[sizes.ends + sizes.tiles() + 1]))], at, |[k]| {
        let offsets = offsets.capture(device);
        let offset = |k: Sym| element(offsets, k.into()).sym().cast(Scalar::U64);
        let [entries, ends, steps] = [sizes.entries, sizes.ends, sizes.steps].map(|it| Sym::capture(&it, None));
        let checked = k.lt(ends).replace(k, || {
            let (own, before) = (offset(k), offset(k.binary(Binary::Max, 1) - 1));
            own.le(entries).or_fault("an offset is negative, or past the end of the array");
            (before.le(own) | before.gt(entries)).or_fault("an offset is less than the one before it");
            own
        });
        let ends_before = || count_below(ends, |end| (end + offset(end)).lt((k - ends) * steps));
        k.ge(ends).replace(checked, ends_before).cast(sizes.table_scalar())
    })
}

/// A part of a table, as `u64`s along the first of `rank` axes.
pub(crate) fn part_of_table(table: &Arc<Node>, first: usize, len: usize, rank: usize, at: Caller) -> Result<Arc<Node>> {
    converted(&Node::reshape(&Node::stretch(table, 0, first, 1, len), line(rank, 0, len), at)?, Type::U64, at)
}

/// A reduction of segments in the making.
pub(crate) struct Segmenting<'a> {
    /// The accumulators of the entries.
    pub input: Arc<Node>,
    pub table: &'a Arc<Node>,
    pub sizes: Segments,
    pub combine: &'a dyn Fn(Sym, Sym) -> Sym,
    pub at: Caller,
}

impl Segmenting<'_> {
    /// Each segment's result, which `finish` makes from whether it has any entries, and their total if so.
    pub fn reduce(&self, finish: &dyn Fn(Sym, Sym) -> Sym) -> Result<Arc<Node>> {
        let (&Segmenting { ref input, sizes, at, .. }, count) = (self, self.sizes.ends - 1);
        let shape = Shape::new(&input.shape.with(0, count), at)?;
        let (begins, ends) = (self.listed(0, count)?, self.listed(1, count)?);
        if input.shape.count() == 0 {
            let zeros = Node::zeros(shape, input.ty);
            return mapping([&begins, &ends, &zeros], at, |[begin, end, zero]| finish(begin.lt(end), zero));
        }
        let combine = Closure::trace(&[input.ty; 2], at, |args| (self.combine)(args[0], args[1]))?;
        let pieces = Node::segments(input.clone(), self.table.clone(), sizes, combine, at)?;
        let last_pieces = Node::stretch(&pieces, 0, 1, 1, count);
        if sizes.tiles() == 1 {
            return mapping([&begins, &ends, &last_pieces], at, |[begin, end, last]| finish(begin.lt(end), last));
        }
        let [steps, last_tile] = [sizes.steps, sizes.tiles() - 1];
        let tile = mapping([&ends, &Node::index_along(ends.shape, 0)], at, |[end, segment]| {
            let shift = Sym::capture(&u64::from(steps.ilog2()), None);
            ((end + segment + 1) >> shift).binary(Binary::Min, Sym::capture(&last_tile, None))
        })?;
        let ends_before = gather(&self.listed(sizes.ends, sizes.tiles())?, 0, tile.clone(), at)?;
        let carry = gather(&self.carries(&pieces)?, 0, one_before(&tile, usize::MAX, at)?, at)?;
        let operands = [&begins, &ends, &last_pieces, &tile, &ends_before, &carry];
        mapping(operands, at, |[begin, end, last, tile, ends_before, carry]| {
            let (first_of_tile, carry) = (tile * Sym::capture(&steps, None) - ends_before, carry.part(1));
            let (has_carry, has_last) = (begin.lt(first_of_tile), first_of_tile.lt(end));
            let total = (has_carry & has_last).replace(has_carry.select(carry, last), || (self.combine)(carry, last));
            finish(begin.lt(end), total)
        })
    }

    /// The sum of each segment, as elements of `ty`.
    pub fn sum(input: Arc<Node>, table: &Arc<Node>, sizes: Segments, ty: Type, at: Caller) -> Result<Arc<Node>> {
        let segmenting = Segmenting { input, table, sizes, combine: &|a, b| arithmetic(Binary::Add, a, b), at };
        let sums = segmenting.reduce(&|any, total| any.select(convert(total, ty), Sym::zero(ty)))?;
        Ok(sums.noted(&[&segmenting.input], at, || Operation::Segments { table: table.clone(), sizes, fold: None }))
    }

    fn listed(&self, first: usize, len: usize) -> Result<Arc<Node>> {
        part_of_table(self.table, first, len, self.input.shape.len(), self.at)
    }

    /// For each tile but the last, the segment that it leaves open, and the total of that so far.
    fn carries(&self, pieces: &Arc<Node>) -> Result<Arc<Node>> {
        let (&Segmenting { sizes, at, .. }, count) = (self, self.sizes.tiles() - 1);
        let open = self.listed(sizes.ends + 1, count)?;
        let begin = gather(&self.listed(0, sizes.ends)?, 0, one_before(&open, sizes.ends - 1, at)?, at)?;
        let (tile, own) = (Node::index_along(open.shape, 0), Node::stretch(pieces, 0, sizes.ends, 1, count));
        let pairs = mapping([&open, &begin, &tile, &own], at, |[open, begin, tile, piece]| {
            let has_entries = (begin + open).lt((tile + 1) * Sym::capture(&sizes.steps, None));
            Sym::tuple([has_entries.select(open, NO_SEGMENT), piece])
        })?;
        let combine = Closure::trace(&[pairs.ty; 2], at, |args| {
            let ([earlier, so_far], [segment, piece]) = (args[0].parts(), args[1].parts());
            let goes_on = earlier.eq(segment) & segment.ne(NO_SEGMENT);
            Sym::tuple([segment, goes_on.replace(piece, || (self.combine)(so_far, piece))])
        })?;
        let (how, ty) =
            (Reduction { axis: Some(0), combine, kind: ReduceKind::Unknown, init: None, finish: None }, pairs.ty);
        Ok(Node::scan(pairs, how, ty, at))
    }
}

/// Each index less one, held between 0 and `most`.
pub(crate) fn one_before(index: &Arc<Node>, most: usize, at: Caller) -> Result<Arc<Node>> {
    mapping([index], at, |[k]| (k.binary(Binary::Max, 1) - 1).binary(Binary::Min, Sym::capture(&most, None)))
}

/// The table and the sizes for reducing `input` by a user's offsets.
fn prepared(input: &Node, offsets: &Arc<Node>, device: &Device, at: Caller) -> Result<(Arc<Node>, Segments)> {
    offsets.check()?;
    input.shape.check_axis(0, "a reduction of segments", at)?;
    if offsets.shape[0] == 0 {
        let what = format!("cannot reduce segments with no offsets ({})", place(at));
        return Err(Error::shape(format!("{what}: there must be one more of them than there are segments")));
    }
    let sizes = Segments::new(&input.shape, offsets.shape[0], input.ty.size());
    Ok((table_of(offsets, &sizes, device, at)?, sizes))
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    /// Combines `init` and the rows `offsets[k]..offsets[k + 1]` along axis 0 with `op`, for each `k`.
    ///
    /// As in [`reduce`](Expr::reduce), `op` need only be associative, and `init` enters each result once, on the left. It is
    /// a fault if an offset is negative, past the end of the axis, or less than the one before it.
    #[track_caller]
    pub fn segment_reduce<O>(&self, offsets: O, init: T, op: Func<(T, T), T>) -> Expr<T, N, C>
    where
        O: Operand<C, Element: Integer> + JoinRank<Rank<0>, Out = Rank<1>>,
    {
        let (at, device, input) = (Location::caller(), self.device(), self.node.clone());
        self.derive(input.check().and_then(|()| {
            let (table, sizes) = prepared(&input, &node_on(device, offsets, at)?, device, at)?;
            let op = check_combining(op.closure, device, at)?;
            let combine = &|a, b| op.call([a, b]);
            let results = Segmenting { input, table: &table, sizes, combine, at }.reduce(&|any, total| {
                let init = Sym::capture(&init, None);
                any.replace(init, || combine(init, total))
            })?;
            let mut inputs = smallvec::smallvec![self.node.clone()];
            let fold = Some((Call::of(op.clone(), &mut inputs, at), pack::words(&init)));
            Ok(results.noted(&Vec::from_iter(&inputs), at, || Operation::Segments { table, sizes, fold }))
        }))
    }

    #[track_caller]
    pub(crate) fn summed_by<U: Element>(&self, offsets: impl Operand<C>) -> Expr<U, N, C> {
        let (at, device) = (Location::caller(), self.device());
        self.derive(self.node.check().and_then(|()| {
            let input = converted(&self.node, accumulator(U::TYPE), at)?;
            let (table, sizes) = prepared(&input, &node_on(device, offsets, at)?, device, at)?;
            Segmenting::sum(input, &table, sizes, U::TYPE, at)
        }))
    }
}

macro_rules! segment_sum {
    ($($bound:ident: $element:ty => $total:ty),*) => {$(
        impl<T: $bound, const N: usize, C: Context> Expr<$element, N, C> {
            /// The [`sum`](Self::sum) of the rows `offsets[k]..offsets[k + 1]` along axis 0, for each `k`. It is a fault if an
            /// offset is negative, past the end of the axis, or less than the one before it.
            #[track_caller]
            pub fn segment_sum<O>(&self, offsets: O) -> Expr<$total, N, C>
            where
                O: Operand<C, Element: Integer> + JoinRank<Rank<0>, Out = Rank<1>>,
            {
                self.summed_by(offsets)
            }
        }
    )*};
}

segment_sum!(Number: T => T::Sum, Float: Complex<T> => Complex<T>);
