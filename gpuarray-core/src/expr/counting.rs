//! Counting elements into bins.

use std::ops::{Bound, RangeBounds};
use std::panic::Location;
use std::sync::Arc;

use super::operand::node_on;
use super::recipes::{accumulator, convert, converted};
use super::sorting::count_before;
use super::{JoinRank, Operand, Rank};
use crate::element::{Scalar, Type};
use crate::error::{Caller, place};
use crate::graph::{Nature, Node, Reduction, gather};
use crate::ir::Binary;
use crate::layout::Shape;
use crate::trace::{Closure, Handle, Source, Sym, element};
use crate::{Context, Element, Error, Expr, Integer, Number, Result};

/// The bin of an element that is in none.
const SKIPPED: u64 = u32::MAX as u64;

fn check_bins(bins: usize, least: usize, at: Caller) -> Result<()> {
    let refusal = |why| format!("cannot count into {bins} bins ({}): {why}", place(at));
    match bins {
        _ if bins < least => Err(Error::shape(refusal("there must be at least one"))),
        _ if bins as u64 > SKIPPED => Err(Error::limit(refusal("the limit is 2^32 - 1"))),
        _ => Ok(()),
    }
}

/// `floor(offset * bins / span)` exactly, for an `offset` under `span`, with no division on the device.
fn share_of(offset: Sym, bins: usize, span: u128) -> Sym {
    let Ok(span) = u64::try_from(span) else { return offset.binary(Binary::MulHigh, Sym::capture(&bins, None)) };
    let (whole, rest) = (bins as u64 / span, bins as u64 % span);
    let [whole, rest, span, fraction] = [whole, rest, span, ((u128::from(rest) << 64) / u128::from(span)) as u64]
        .map(|number| Sym::capture(&number, None));
    // The fraction was rounded down, so this is the quotient or one less. One more must not pass the product.
    let guess = offset.binary(Binary::MulHigh, fraction);
    let [high, limit] = [(guess + 1, span), (offset, rest)].map(|(a, b)| a.binary(Binary::MulHigh, b));
    let is_short = high.lt(limit) | (high.eq(limit) & ((guess + 1) * span).le(offset * rest));
    offset * whole + guess + is_short.cast(Scalar::U64)
}

/// The bin of a float in `low..high`. The edges are those of `linspace`, and settle what rounding leaves open.
fn bin_of_float(x: Sym, bins: usize, [low, high]: [f64; 2]) -> Sym {
    // Halving first keeps the widest ranges from overflowing.
    let halved = if (high - low).is_finite() && (x.scalar() == Scalar::F64 || ((high - low) as f32).is_finite()) {
        1.0
    } else {
        0.5
    };
    let [factor, start, step] =
        [halved, low * halved, (high * halved - low * halved) / bins as f64].map(|number| Sym::argument(number, x));
    let (x, last) = (x * factor, Sym::capture(&(bins as u32 - 1), None));
    let guess = ((x - start) / step).cast(Scalar::U32).binary(Binary::Min, last);
    let edge = |bin: Sym| bin.cast(x.scalar()) * step + start;
    guess - (x.lt(edge(guess)) & guess.ne(0)).cast(Scalar::U32)
        + (x.ge(edge(guess + 1)) & guess.ne(last)).cast(Scalar::U32)
}

impl<T: Number, const N: usize, C: Context> Expr<T, N, C> {
    /// How many elements lie in each of `bins` equal parts of `range`. Those outside it, and NaN, are left out.
    ///
    /// The range is `lo..hi`, or `lo..=hi`, whose last bin takes `hi` too. It is an error if there are no bins, or if
    /// the range is empty or not finite.
    #[track_caller]
    pub fn histogram(&self, bins: usize, range: impl RangeBounds<T>) -> Expr<u64, 1, C> {
        let at = Location::caller();
        self.derive(self.node.check().and_then(|()| {
            check_bins(bins, 1, at)?;
            let (Bound::Included(&start), Bound::Included(&end) | Bound::Excluded(&end)) =
                (range.start_bound(), range.end_bound())
            else {
                return Err(Error::shape(format!(
                    "cannot take a histogram ({}): its range must be `lo..hi` or `lo..=hi`",
                    place(at)
                )));
            };
            let (bounds, is_closed) =
                ([start, end].map(|bound| bound.cast::<f64>()), matches!(range.end_bound(), Bound::Included(_)));
            let is_one_integer = is_closed && start == end && T::TYPE.scalar().is_some_and(|scalar| !scalar.is_float());
            if !((start < end || is_one_integer) && bounds.iter().all(|bound| bound.is_finite())) {
                let what = format!("a histogram from {start} to {end} ({})", place(at));
                return Err(Error::shape(format!("cannot take {what}: the range must be finite, and not empty")));
            }
            let bin = Closure::trace(&[T::TYPE], at, |args| {
                let (x, [low, high]) = (args[0], [start, end].map(|bound| Sym::capture(&bound, None)));
                let bin = match x.scalar().is_float() {
                    true => bin_of_float(x.widen(), bins, bounds),
                    false => {
                        let span =
                            (end.to_i128().unwrap_or(0) - start.to_i128().unwrap_or(0)) as u128 + u128::from(is_closed);
                        share_of((x - low).unsigned().cast(Scalar::U64), bins, span).cast(Scalar::U32)
                    }
                };
                (x.ge(low) & if is_closed { x.le(high) } else { x.lt(high) }).select(bin, SKIPPED)
            })?;
            Ok(Node::count(Node::map(bin, [self.node.clone()], at)?, bins))
        }))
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
            args[0].check_below(Sym::capture(&(bins as u32), None), None).select(args[0].cast(Scalar::U32), SKIPPED)
        })?;
        Node::map(checked, [self.node.clone()], at)
    }

    /// How many elements equal each number in `0..bins`. An element outside that range is a fault.
    #[track_caller]
    pub fn bincount(&self, bins: usize) -> Expr<u64, 1, C> {
        self.derive(self.bins(bins, Location::caller()).map(|each| Node::count(each, bins)))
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
            let runs = Source {
                node: running_by_bin(&each?, bins, &weights?, accumulator(W::Sum::TYPE), at)?,
                device: device.clone(),
            };
            let last_of_run = Closure::trace(&[Type::U64], at, |args| {
                let (runs, bin) = (Handle::array(runs), args[0].cast(Scalar::U32));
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
        Reduction { input, axis: None, combine, nature: Nature::Unknown, init: None, finish: None },
        0,
        false,
        ty,
    ))
}
