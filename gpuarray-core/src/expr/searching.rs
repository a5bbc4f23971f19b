//! Binary searches of what is sorted.

use std::panic::Location;

use super::sorting::{Sortable, precedes};
use super::{JoinRank, Operand, Rank, mapping, node_on};
use crate::element::Type;
use crate::error::place;
use crate::ir::{Binary, Math};
use crate::trace::methods::Method;
use crate::trace::{Handle, Sym, element, iterate};
use crate::{Context, Error, Expr, Float};

/// In a closure, how many of the numbers under `len` satisfy `is_before`, given that those come first.
pub(super) fn count_below(len: Sym, is_before: impl FnOnce(Sym) -> Sym) -> Sym {
    let halve = |[low, high]: [Sym; 2]| {
        let middle = low + ((high - low) >> 1);
        middle.promise((0, len.range().1 - 1));
        let is_before = is_before(middle);
        [is_before.select(middle + 1, low), is_before.select(high, middle)]
    };
    iterate([Sym::zero(Type::U64), len], |[low, high]| low.lt(high), halve)[0]
}

/// The same of the first `len` elements of `array`.
pub(crate) fn count_before(array: Handle, len: usize, is_before: impl FnOnce(Sym) -> Sym) -> Sym {
    count_below(Sym::capture(&len, None), |k| is_before(element(array, k.into()).sym()))
}

/// Whether two elements are equal by `==`, so that NaN equals nothing.
fn equal(a: Sym, b: Sym) -> Sym {
    match a.ty().scalar() {
        Some(_) => a.eq(b),
        None => (0..a.ty().part_count()).fold(Sym::boolean(true), |all, k| all & equal(a.part(k), b.part(k))),
    }
}

impl<T: Sortable, C: Context> Expr<T, 1, C> {
    /// For each of `values`, how many elements of this vector, which is sorted, come before it. That is the first
    /// place where it could go and keep the order.
    #[track_caller]
    pub fn searchsorted<O, const M: usize>(&self, values: O) -> Expr<usize, M, C>
    where
        O: Operand<C, Element = T> + JoinRank<Rank<0>, Out = Rank<M>>,
    {
        self.search(values, precedes)
    }

    /// As [`searchsorted`](Expr::searchsorted), but gives the last place, after any equal elements.
    #[track_caller]
    pub fn searchsorted_right<O, const M: usize>(&self, values: O) -> Expr<usize, M, C>
    where
        O: Operand<C, Element = T> + JoinRank<Rank<0>, Out = Rank<M>>,
    {
        self.search(values, |other, value| !precedes(value, other))
    }

    #[track_caller]
    fn search<const M: usize>(&self, values: impl Operand<C>, is_before: fn(Sym, Sym) -> Sym) -> Expr<usize, M, C> {
        let (at, device) = (Location::caller(), self.device());
        self.derive(self.node.check().and_then(|()| {
            mapping([&node_on(device, values, at)?], at, |[value]| {
                count_before(self.node.capture(device), self.node.shape[0], |other| is_before(other, value))
            })
        }))
    }
}

impl<T: Sortable, const N: usize, C: Context> Expr<T, N, C> {
    /// Where the element equals any of `set`, which may have any shape and order. NaN equals nothing.
    #[track_caller]
    pub fn isin<O, const M: usize>(&self, set: O) -> Expr<bool, N, C>
    where
        O: Operand<C, Element = T> + JoinRank<Rank<0>, Out = Rank<M>>,
    {
        let (at, device) = (Location::caller(), self.device());
        let sorted = self.derive::<T, M>(node_on(device, set, at)).flatten().sort(0).node;
        self.derive(sorted.check().and_then(|()| {
            mapping([&self.node], at, |[x]| {
                let Some(last) = sorted.shape[0].checked_sub(1) else { return Sym::boolean(false) };
                let sorted = sorted.capture(device);
                equal(element(sorted, count_before(sorted, last, |other| precedes(other, x)).into()).sym(), x)
            })
        }))
    }
}

impl<T: Float, const N: usize, C: Context> Expr<T, N, C> {
    /// The value at each element of the straight lines that join the points `(xs, ys)`, as `np.interp`. `xs` must not fall.
    /// Beyond them it gives the first or the last of `ys`.
    #[track_caller]
    pub fn interp<X, Y>(&self, xs: X, ys: Y) -> Expr<T, N, C>
    where
        X: Operand<C, Element = T> + JoinRank<Rank<0>, Out = Rank<1>>,
        Y: Operand<C, Element = T> + JoinRank<Rank<0>, Out = Rank<1>>,
    {
        let (at, device) = (Location::caller(), self.device());
        self.derive(node_on(device, xs, at).and_then(|xs| {
            let ys = node_on(device, ys, at)?;
            xs.check().and(ys.check())?;
            let len = xs.shape[0];
            if len == 0 || ys.shape[0] != len {
                let what = format!("between {len} `xs` and {} `ys` ({})", ys.shape[0], place(at));
                return Err(Error::shape(format!(
                    "cannot interpolate {what}: there must be as many of each, and not 0"
                )));
            }
            mapping([&self.node], at, |[x]| {
                let (scalar, x, arrays) = (x.scalar(), x.widen(), [&xs, &ys].map(|it| it.capture(device)));
                let passed = count_before(arrays[0], len, |other| other.widen().le(x));
                let places =
                    [passed.binary(Binary::Max, 1) - 1, passed.binary(Binary::Min, Sym::capture(&(len - 1), None))];
                let [[x0, x1], [y0, y1]] = arrays.map(|it| places.map(|k| element(it, k.into()).sym().widen()));
                // Next to an infinite `y`, one end gives NaN and the other may not.
                let slope = (y1 - y0) / (x1 - x0);
                let [forwards, backwards] = [(x0, y0), (x1, y1)].map(|(from, y)| slope * (x - from) + y);
                let is_beyond = places[0].eq(places[1]);
                let is_level = is_beyond | x.eq(x0) | y0.eq(y1);
                let value = x.is_nan().select(x, is_level.select(y0, forwards.is_nan().select(backwards, forwards)));
                // Where `y0` is only a shortcut, the derivatives are still those of the line.
                let is_on_line = !is_beyond & forwards.math(Math::Abs).lt(f64::INFINITY);
                value.standing_for(Method::cast, &[is_on_line.select(forwards, value)]).cast(scalar)
            })
        }))
    }
}
