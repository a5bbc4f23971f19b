//! Medians and quantiles. Each lies between two neighbours in sorted order, which are found in one of three ways.
//!
//! | Rows | Way |
//! |---|---|
//! | Many short ones, such as windows | A sorting network in registers, less whatever the two do not depend on |
//! | Long ones | Radix selection: each pass counts one digit of the elements whose earlier digits match |
//! | Any others | A sort, which a GPU does in local memory |

use std::sync::Arc;

use super::counting::SKIPPED;
use super::mapping;
use super::recipes::Reducing;
use super::searching::count_below;
use crate::element::{Scalar, Type};
use crate::error::{Caller, place};
use crate::graph::{Node, NodeKind, Reduction};
use crate::ir::Binary;
use crate::layout::{Axes, Shape, Walk};
use crate::step::ReduceKind;
use crate::trace::{Closure, Sym, element, recalled};
use crate::{Device, Error, Float, Result};

/// The longest rows that a network takes, and the fewest of them that pay for compiling one for their length.
const MAX_NETWORK: usize = 81;
const LEAST_NETWORK_ROWS: usize = 256;
/// The longest rows, and the most elements in all, for which the launches and tables of selection cost more than a sort.
const MAX_SORTED_ROW: usize = 4096;
const MAX_SORTED: usize = 1 << 16;
/// Rows of this length have digits of 11 bits, and shorter ones of 8.
const LONG_ROW: usize = 1 << 17;

/// Where a quantile lies among `len` sorted elements.
#[derive(Clone, Copy)]
struct Between {
    /// The places of its two neighbours.
    ranks: [usize; 2],
    /// How far it is from the first to the second.
    share: f64,
}

impl Between {
    fn new(q: f64, len: usize) -> Between {
        let place = q * (len - 1) as f64;
        Between { ranks: [place.floor(), place.ceil()].map(|it| (it as usize).min(len - 1)), share: place.fract() }
    }
}

/// NumPy's interpolation, which starts from the nearer end, unless the gap overflows.
fn interpolated([low, high]: [Sym; 2], share: Sym, has_nan: Sym) -> Sym {
    let (gap, rest) = (high - low, share.like(1.0) - share);
    let near = share.lt(0.5).select(low + gap * share, high - gap * rest);
    let value = low.eq(high).select(low, gap.lt(f64::INFINITY).select(near, low * rest + high * share));
    has_nan.select(low.like(f64::NAN), value)
}

impl Reducing<'_> {
    /// The quantile `q`, or the median if there is none.
    pub fn quantile<T: Float>(&self, q: Option<f64>, device: &Device) -> Result<Arc<Node>> {
        if let Some(q) = q.filter(|q| !(0.0..=1.0).contains(q)) {
            let what = format!("the quantile {q} ({})", place(self.at));
            return Err(Error::argument(format!("cannot take {what}: `q` must be from 0 to 1")));
        }
        if self.len == 0 || self.shape.count() == 0 {
            return Ok(Node::uniform(self.shape, &T::nan()));
        }
        let (between, rows) = (Between::new(q.unwrap_or(0.5), self.len), self.shape.count());
        let found = match self.len {
            ..=MAX_NETWORK if rows >= LEAST_NETWORK_ROWS => self.by_network(between, q.is_none()),
            len if len <= MAX_SORTED_ROW || len * rows <= MAX_SORTED || rows >= 1 << 20 => self.by_sorting(between),
            // Selection goes by bits, which have no derivative.
            _ if self.input.is_tracked() => self.by_sorting(between),
            _ => self.by_selection(between, device),
        };
        Node::reshape(&found?, self.shape, self.at)
    }

    /// One view for each place in a row.
    fn places(&self) -> Vec<Arc<Node>> {
        let (mut source, mut axes, last) = (self.input, self.axes, self.input.shape.len() - 1);
        // Windows are often merged into one axis, which strides cannot express. Each place of them still is a view.
        if let (NodeKind::Reshape, [operand]) = (&source.kind, &source.operands[..])
            && axes[..] == [last]
            && operand.shape.starts_with(&source.shape[..last])
        {
            (source, axes) = (operand, (last..operand.shape.len()).collect());
        }
        let kept: Axes<usize> = (0..source.shape.len()).filter(|axis| !axes.contains(axis)).collect();
        let view = |mut place: usize| {
            let mut walks: Axes<Walk> = source.shape.iter().map(|_| Walk::fixed(0)).collect();
            kept.iter().enumerate().for_each(|(with, &axis)| walks[axis] = Walk::whole(with));
            for &axis in axes.iter().rev() {
                (walks[axis].start, place) = (place % source.shape[axis], place / source.shape[axis]);
            }
            Node::view(source, source.shape.picked(&kept), &walks)
        };
        (0..self.len).map(view).collect()
    }

    /// Unless it `is_median`, the ranks are arguments, so that another quantile compiles nothing.
    fn by_network(&self, between: Between, is_median: bool) -> Result<Arc<Node>> {
        let closure = Closure::trace(&vec![self.input.ty; self.len], self.at, |args| {
            let ranks = between.ranks.map(|rank| Sym::capture(&(rank as u32), None));
            let share = Sym::argument(between.share, args[0]);
            recalled(
                || {},
                Some(usize::from(is_median)),
                || {
                    let mut values: Vec<Sym> = args.iter().map(|arg| arg.widen()).collect();
                    let has_nan = values.iter().fold(Sym::boolean(false), |any, value| any | value.is_nan());
                    for (a, b) in odd_even_merge_sort(values.len()) {
                        [values[a], values[b]] = [Binary::Min, Binary::Max].map(|op| values[a].binary(op, values[b]));
                    }
                    let pick = |side: usize| match is_median {
                        true => values[between.ranks[side]],
                        false => {
                            (0..).zip(&values).fold(values[0], |found, (k, &it)| ranks[side].eq(k).select(it, found))
                        }
                    };
                    let value = match is_median && values.len() % 2 == 1 {
                        true => has_nan.select(share.like(f64::NAN), pick(0)),
                        false => interpolated([pick(0), pick(1)], share, has_nan),
                    };
                    value.cast(args[0].scalar())
                },
            )
        })?;
        Node::map(closure, self.places(), self.at)
    }

    fn by_sorting(&self, between: Between) -> Result<Arc<Node>> {
        let (at, kept) = (self.at, (0..self.input.shape.len()).filter(|axis| !self.axes.contains(axis)));
        let rows = Node::permute(self.input, &kept.chain(self.axes.iter().copied()).collect::<Axes<_>>(), at)?;
        let sorted =
            Node::sort(&Node::reshape(&rows, Shape::of(&[self.shape.count(), self.len]), at)?, 1, [false; 2], at)?;
        let [low, high, last] =
            [between.ranks[0], between.ranks[1], self.len - 1].map(|rank| Node::stretch(&sorted, 1, rank, 1, 1));
        mapping([&low, &high, &last], at, |[low, high, last]| {
            interpolated([low, high].map(Sym::widen), Sym::argument(between.share, low), last.is_nan())
                .cast(low.scalar())
        })
    }

    /// Both neighbours are sought at once. A row has two runs of bins, of which the second is for the later neighbour once its
    /// digits differ. In the first pass they cannot, and it counts the NaNs.
    fn by_selection(&self, between: Between, device: &Device) -> Result<Arc<Node>> {
        let (at, rows, scalar) = (self.at, self.shape.count(), self.input.ty.scalar().expect("floats are scalars"));
        let (width, word) =
            (if self.len >= LONG_ROW { 11 } else { 8 }, if scalar.size() == 8 { Scalar::U64 } else { Scalar::U32 });
        let (radix, sign) = (1usize << width, 1u64 << (scalar.bits() - 1));
        let one_each: Shape = (0..self.input.shape.len())
            .map(|axis| if self.axes.contains(&axis) { 1 } else { self.input.shape[axis] })
            .collect();
        // For each row: the digits of the two neighbours so far, their ranks among the elements with those, and its NaNs.
        let mut state = mapping([&Node::zeros(one_each, Type::U64)], at, |[zero]| {
            let [low, high] = between.ranks.map(|rank| Sym::capture(&rank, None));
            Sym::tuple([zero.cast(word), zero.cast(word), low, high, zero])
        })?;
        let (row, mut left) = (Node::flat_index(one_each), u64::from(scalar.bits()));
        while left > 0 {
            let (is_first, taken) = (left == u64::from(scalar.bits()), left.min(width));
            left -= taken;
            let digits = Node::stored(&mapping([&state], at, |[state]| Sym::tuple(state.parts::<2>()))?);
            let bins = mapping([self.input, &digits, &row], at, |[x, digits, row]| {
                // Flipping these bits puts floats in the order of unsigned integers.
                let bits = x.unsigned().cast(word);
                let key = bits ^ bits.lt(sign).select(Sym::bits(word, sign), sign | (sign - 1));
                let [left, taken] = [left, taken].map(|it| Sym::capture(&(it as u32), None).cast(word));
                let (earlier, digit) =
                    (key >> left >> taken, (key >> left & ((taken.like(1.0) << taken) - 1)).cast(Scalar::U32));
                let is_second = earlier.ne(digits.part(0)) | x.is_nan() & Sym::capture(&is_first, None);
                let bin = ((row.cast(Scalar::U32) * 2 + is_second.cast(Scalar::U32)) << width) + digit;
                (earlier.eq(digits.part(0)) | earlier.eq(digits.part(1))).select(bin, SKIPPED)
            })?;
            let counts = Node::reshape(&Node::count(bins, rows * 2 * radix, at), Shape::of(&[rows * 2, radix]), at)?;
            let through = running_counts(counts, at)?;
            state = Node::stored(&mapping([&state, &row], at, |[state, row]| {
                let (through, [low, high, low_rank, high_rank, nans]) = (through.capture(device), state.parts());
                let count = |run: Sym, digit: Sym| {
                    element(through, Sym::make(Type::array(Type::U64, 2), [run, digit]).into()).sym()
                };
                let (last, taken) = (Sym::bits(Scalar::U64, radix as u64 - 1), Sym::capture(&taken, None).cast(word));
                let narrow = |run: Sym, digits: Sym, rank: Sym| {
                    let digit = count_below(last, |digit| count(run, digit).le(rank));
                    let passed = digit.ne(0).select(count(run, digit.binary(Binary::Max, 1) - 1), 0);
                    (digits << taken | digit.cast(word), rank - passed)
                };
                let (first, second) =
                    (narrow(row * 2, low, low_rank), narrow(row * 2 + low.ne(high).cast(Scalar::U64), high, high_rank));
                let nans = Sym::capture(&is_first, None).select(count(row * 2 + 1, last), nans);
                Sym::tuple([first.0, second.0, first.1, second.1, nans])
            })?);
        }
        mapping([&state], at, |[state]| {
            let value = |key: Sym| {
                let bits = key ^ key.ge(sign).select(Sym::bits(word, sign), sign | (sign - 1));
                bits.cast(scalar.unsigned()).bitcast(scalar).widen()
            };
            let ends = state.parts::<2>().map(value);
            interpolated(ends, Sym::argument(between.share, ends[0]), state.part(4).ne(0)).cast(scalar)
        })
    }
}

fn running_counts(counts: Arc<Node>, at: Caller) -> Result<Arc<Node>> {
    let combine = Closure::trace(&[Type::U64; 2], at, |args| args[0] + args[1])?;
    let how = Reduction { axis: Some(1), combine, kind: ReduceKind::Commutes, init: None, finish: None };
    Ok(Node::scan(counts, how, Type::U64, at))
}

/// The pairs that Batcher's network puts in order, in turn.
fn odd_even_merge_sort(len: usize) -> Vec<(usize, usize)> {
    let mut pairs = Vec::new();
    for run in (0..len.next_power_of_two().ilog2()).map(|level| 1 << level) {
        for gap in std::iter::successors(Some(run), |&gap| (gap > 1).then_some(gap / 2)) {
            let is_compared = |&a: &usize| (a / gap % 2 == 0) == (gap == run) && a / (2 * run) == (a + gap) / (2 * run);
            pairs.extend((0..len - gap).filter(is_compared).map(|a| (a, a + gap)));
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_network_sorts() {
        for (len, factor) in (1..=MAX_NETWORK).flat_map(|len| (1..83).map(move |factor| (len, factor))) {
            let mut values = Vec::from_iter((0..len).map(|k| (k + 1) * factor % 83));
            for (a, b) in odd_even_merge_sort(len) {
                (values[a], values[b]) = (values[a].min(values[b]), values[a].max(values[b]));
            }
            assert!(values.is_sorted(), "{len} values, by {factor}");
        }
    }
}
