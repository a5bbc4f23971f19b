//! Histograms, whose bins have the edges that NumPy gives them.
//!
//! Those edges are rounded, so no formula in the element's own type finds the same bins. A first step makes a table of
//! them. The second estimates the nearest edge to each element, and looks up on which side of it the element lies.

use std::ops::{Bound, RangeBounds};
use std::panic::Location;
use std::sync::Arc;

use super::counting::{SKIPPED, check_bins};
use super::searching::count_before;
use super::weighted::sums_by_bin;
use super::{JoinRank, Operand, Rank, mapping, node_on};
use crate::element::Scalar;
use crate::error::{Caller, place};
use crate::graph::Node;
use crate::ir::Binary;
use crate::trace::{Sym, element};
use crate::{Context, Device, Element, Error, Expr, GpuArray, Number, Result, device, from_fn};

/// `np.linspace(start, end, bins + 1)`, at half the scale if that would overflow.
#[derive(Clone, Copy, Element)]
struct Edges {
    start: f64,
    step: f64,
    scale: f64,
}

impl Edges {
    fn new([start, end]: [f64; 2], bins: usize) -> Edges {
        let scale = if (end - start).is_finite() { 1.0 } else { 2.0 };
        Edges { start: start / scale, step: (end / scale - start / scale) / bins as f64, scale }
    }
}

#[device]
impl Edges {
    fn at(self, k: usize) -> f64 {
        (k as f64 * self.step + self.start) * self.scale
    }

    /// How far above `low` the first integer lies that is not under edge `k`.
    fn offset(self, k: usize, low: f64) -> u64 {
        (self.at(k).ceil() - low) as u64
    }
}

/// A table of the lower edge of each bin. It takes `f64`, so for a device without that, the host makes it.
fn table<U: Element>(
    device: &Device,
    bins: usize,
    on_device: impl FnOnce() -> Expr<U, 1>,
    on_host: impl Fn(usize) -> U,
) -> Result<Arc<Node>> {
    match device.info().has_f64 {
        true => Ok(on_device().node),
        false => Ok(GpuArray::from_slice(device, [bins], &(0..bins).map(on_host).collect::<Vec<_>>())?.node.clone()),
    }
}

/// What a histogram compares with its table: the element itself, or an integer's offset from the start of the range.
struct Bins {
    edges: Arc<Node>,
    /// The width of the range, and the most by which rounding may have moved an edge.
    span: f64,
    slack: f64,
}

impl Bins {
    fn of_floats<T: Number>(device: &Device, bins: usize, bounds @ [low, high]: [f64; 2]) -> Result<Bins> {
        let edges = Edges::new(bounds, bins);
        let on_device = || from_fn!(device, [bins], |[k]| edges.at(k).cast::<T>());
        let (epsilon, least_normal) = match T::TYPE.scalar() {
            Some(Scalar::F16) => (2f64.powi(-10), 2f64.powi(-14)),
            Some(Scalar::BF16) => (2f64.powi(-7), f32::MIN_POSITIVE.into()),
            Some(Scalar::F32) => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
            _ => (4.0 * f64::EPSILON, f64::MIN_POSITIVE),
        };
        let edges = table(device, bins, on_device, |k| edges.at(k).cast())?;
        Ok(Bins { edges, span: high - low, slack: epsilon * low.abs().max(high.abs()) + least_normal })
    }

    fn of_integers(device: &Device, bins: usize, [low, high]: [i128; 2]) -> Result<Bins> {
        let (span, largest) = ((high - low) as u64, low.abs().max(high.abs()));
        // NumPy's edges would be far from equally spaced, so these are exact.
        if largest >= 1 << 52 {
            let (whole, rest, count) = (span / bins as u64, span % bins as u64, bins as u64);
            let edges = from_fn!(device, [bins], |[k]| k as u64 * whole + (k as u64 * rest).div_ceil(count));
            return Ok(Bins { edges: edges.node, span: span as f64, slack: 0.0 });
        }
        // NumPy widens a range of one value.
        let (low, margin) = (low as f64, if span == 0 { 0.5 } else { 0.0 });
        let edges = Edges::new([low - margin, high as f64 + margin], bins);
        let edges =
            table(device, bins, || from_fn!(device, [bins], |[k]| edges.offset(k, low)), |k| edges.offset(k, low))?;
        Ok(Bins { edges, span: span as f64, slack: 4.0 * f64::EPSILON * largest as f64 })
    }

    /// The bin of an `x` in the range, which starts at `low`.
    fn find(self, x: Sym, low: Sym, device: &Device) -> Sym {
        let (bins, is_float) = (self.edges.shape[0], x.scalar().is_float());
        let edges = self.edges.capture(device);
        let offset = if is_float { x.widen() - low.widen() } else { (x - low).unsigned() };
        let key = if is_float { x } else { offset.cast(Scalar::U64) };
        let offset = if is_float { offset } else { offset.cast(Scalar::F32) };
        let (density, is_single) = (bins as f64 / self.span, offset.scalar() == Scalar::F32);
        let fits = |number: f64| if is_single { (number as f32).is_normal() } else { number.is_normal() };
        let epsilon = if is_single { f32::EPSILON.into() } else { f64::EPSILON };
        // An estimate that may be out by half a bin could miss the nearest edge.
        if !(fits(self.span) && fits(density) && self.slack * density + 4.0 * epsilon * (bins as f64) < 0.5) {
            return (count_before(edges, bins, |edge| edge.le(key)) - 1).cast(Scalar::U32);
        }
        let nearest = (offset * Sym::argument(density, offset) + 0.5).cast(Scalar::U32);
        let nearest = nearest.binary(Binary::Min, Sym::capture(&(bins as u32 - 1), None));
        nearest - key.lt(element(edges, nearest.cast(Scalar::U64).into()).sym()).cast(Scalar::U32)
    }
}

/// The ends of a range, and whether it includes the last.
fn ends<T: Number>(range: &impl RangeBounds<T>, at: Caller) -> Result<([T; 2], bool)> {
    let (Bound::Included(&start), Bound::Included(&end) | Bound::Excluded(&end)) =
        (range.start_bound(), range.end_bound())
    else {
        return Err(Error::shape(format!(
            "cannot take a histogram ({}): its range must be `lo..hi` or `lo..=hi`",
            place(at)
        )));
    };
    let is_closed = matches!(range.end_bound(), Bound::Included(_));
    let is_one_integer = is_closed && start == end && !T::TYPE.scalar().is_some_and(Scalar::is_float);
    if !((start < end || is_one_integer) && [start, end].iter().all(|bound| bound.cast::<f64>().is_finite())) {
        let what = format!("a histogram from {start} to {end} ({})", place(at));
        return Err(Error::shape(format!("cannot take {what}: the range must be finite, and not empty")));
    }
    Ok(([start, end], is_closed))
}

impl<T: Number, const N: usize, C: Context> Expr<T, N, C> {
    /// How many elements lie in each of `bins` equal parts of `range`. Those outside it, and NaN, are left out.
    ///
    /// The bins are those of `np.histogram(x, bins, (lo, hi))`. With `lo..=hi` the last one takes `hi` too, as NumPy's
    /// does, and with `lo..hi` it does not. It is an error if there are no bins, or if the range is empty or not finite.
    #[track_caller]
    pub fn histogram(&self, bins: usize, range: impl RangeBounds<T>) -> Expr<u64, 1, C> {
        let at = Location::caller();
        self.derive(self.bins_in(bins, range, at).map(|each| Node::count(each, bins, at)))
    }

    /// The sum of `weights` in each bin of the [`histogram`](Expr::histogram). They are broadcast to this shape, and are added
    /// as [`bincount_weighted`](Expr::bincount_weighted) adds them.
    #[track_caller]
    pub fn histogram_weighted<O, W: Number>(
        &self,
        bins: usize,
        range: impl RangeBounds<T>,
        weights: O,
    ) -> Expr<W::Sum, 1, C>
    where
        O: Operand<C, Element = W> + JoinRank<Rank<N>, Out = Rank<N>>,
    {
        let (at, device) = (Location::caller(), self.device());
        self.derive(self.bins_in(bins, range, at).and_then(|each| {
            let weights = Node::broadcast_to(&node_on(device, weights, at)?, each.shape, at)?;
            sums_by_bin([&each, &weights], bins, W::Sum::TYPE, device, at)
        }))
    }

    /// Each element's bin, as a `u32`.
    fn bins_in(&self, bins: usize, range: impl RangeBounds<T>, at: Caller) -> Result<Arc<Node>> {
        self.node.check()?;
        check_bins(bins, 1, at)?;
        let (device, (bounds, is_closed)) = (self.device(), ends(&range, at)?);
        let table = match T::TYPE.scalar().is_some_and(Scalar::is_float) {
            true => Bins::of_floats::<T>(device, bins, bounds.map(Number::cast))?,
            false => Bins::of_integers(device, bins, bounds.map(|bound| bound.to_i128().expect("it is an integer")))?,
        };
        mapping([&self.node], at, |[x]| {
            let [low, high] = bounds.map(|bound| Sym::capture(&bound, None));
            (x.ge(low) & if is_closed { x.le(high) } else { x.lt(high) }).select(table.find(x, low, device), SKIPPED)
        })
    }
}
