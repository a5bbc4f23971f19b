//! The ranges that `for` and `par_for` run over, reversed and stepped without overflow.

use std::marker::PhantomData;

use super::{Handle, Join, Sym, Val};
use crate::element::{Integer, Scalar};
use crate::ir::Binary;

/// The values that a `for` loop visits.
pub struct Range<T>(Span, PhantomData<T>);

#[derive(Clone, Copy)]
enum Span {
    /// `start..end`, kept apart because compilers unroll and widen this form best.
    Plain(Sym, Sym),
    Stepped(Steps),
    /// `start..` and its step, which wraps around as it does in a release build.
    Endless(Sym, Sym),
}

/// From `first` to exactly `last`, so that nothing overflows even at the ends of the type.
#[derive(Clone, Copy)]
struct Steps {
    any: Sym,
    first: Sym,
    last: Sym,
    /// A `u64`, at least 1.
    stride: Sym,
    descending: bool,
    /// A range that holds every value visited.
    within: (i128, i128),
}

impl Steps {
    fn new(any: Sym, first: Sym, last: Sym, greatest: i128) -> Steps {
        Steps {
            any,
            first,
            last,
            stride: Sym::bits(Scalar::U64, 1),
            descending: false,
            within: (first.range().0, greatest),
        }
    }

    /// From the first value to the last, as a `u64`.
    fn distance(&self) -> Sym {
        let distance = if self.descending { self.first - self.last } else { self.last - self.first };
        distance.unsigned().cast(Scalar::U64)
    }

    fn advance(&self, from: Sym, by: Sym) -> Sym {
        let by = by.cast(from.scalar());
        if self.descending { from - by } else { from + by }
    }
}

impl Span {
    fn steps(self) -> Steps {
        match self {
            Span::Plain(start, end) => Steps::new(start.lt(end), start, end - 1, end.range().1 - 1),
            Span::Stepped(steps) => steps,
            Span::Endless(..) => unreachable!("the macros let only `for` and `step_by` take an endless range"),
        }
    }

    fn step_by(self, step: Sym) -> Span {
        let step = step.ne(0).or_fault("assertion failed: step != 0").select(step, 1);
        if let Span::Endless(start, stride) = self {
            return Span::Endless(start, stride * step.cast(start.scalar()));
        }
        let steps = self.steps();
        let count = steps.distance() / steps.stride / step;
        // If the new stride overflows, only `first` is visited and any stride will do.
        let stride = count.ne(0).select(steps.stride * step, 1);
        let (last, (least, greatest)) = (steps.advance(steps.first, count * stride), steps.within);
        let within = if steps.descending {
            (least.max(last.range().0), greatest)
        } else {
            (least, greatest.min(last.range().1))
        };
        Span::Stepped(Steps { last, stride, within, ..steps })
    }

    fn begin(self) -> (Join<()>, Sym) {
        match self {
            Span::Plain(start, end) => {
                let (next, join) = (Handle::variable(start), Join::repeat());
                let item = next.sym();
                item.promise_at_least(start);
                join.leave_unless(Val::new(item.lt(end)));
                next.store(item + 1);
                (join, item)
            }
            Span::Stepped(steps) => {
                let (next, more, join) = (Handle::variable(steps.first), Handle::variable(steps.any), Join::repeat());
                join.leave_unless(Val::new(more));
                let item = next.sym();
                item.promise(steps.within);
                more.store(item.ne(steps.last));
                next.store(steps.advance(item, steps.stride));
                (join, item)
            }
            Span::Endless(start, stride) => {
                let (next, join) = (Handle::variable(start), Join::repeat());
                let item = next.sym();
                next.store(item + stride);
                (join, item)
            }
        }
    }
}

impl<T: Integer> Range<T> {
    /// `start..end`.
    pub fn exclusive(start: Val<T>, end: Val<T>) -> Range<T> {
        Range(Span::Plain(start.0.sym(), end.0.sym()), PhantomData)
    }

    /// `start..=end`.
    pub fn inclusive(start: Val<T>, end: Val<T>) -> Range<T> {
        let (first, last) = (start.0.sym(), end.0.sym());
        Range(Span::Stepped(Steps::new(first.le(last), first, last, last.range().1)), PhantomData)
    }

    /// `start..`.
    pub fn endless(start: Val<T>) -> Range<T> {
        let start = start.0.sym();
        Range(Span::Endless(start, start.like(1.0)), PhantomData)
    }

    pub fn rev(self) -> Range<T> {
        let steps = self.0.steps();
        Range(
            Span::Stepped(Steps { first: steps.last, last: steps.first, descending: !steps.descending, ..steps }),
            PhantomData,
        )
    }

    pub fn step_by(self, step: Val<usize>) -> Range<T> {
        Range(self.0.step_by(step.0.sym()), PhantomData)
    }

    /// How many values there are, as a `u64`, which stops at its greatest.
    pub(super) fn count(&self) -> Sym {
        match self.0 {
            Span::Plain(start, end) if start.known() == Some(0) && !end.scalar().is_signed() => end.cast(Scalar::U64),
            Span::Plain(start, end) => start.lt(end).select((end - start).unsigned().cast(Scalar::U64), 0),
            _ => {
                let steps = self.0.steps();
                steps.any.select((steps.distance() / steps.stride).binary(Binary::Min, u64::MAX - 1) + 1, 0)
            }
        }
    }

    /// Value number `k`, which is under the count.
    pub(super) fn item(&self, k: Sym) -> Sym {
        match self.0 {
            Span::Plain(start, _) if start.known() == Some(0) => k.cast(start.scalar()),
            Span::Plain(start, _) => start + k.cast(start.scalar()),
            _ => {
                let steps = self.0.steps();
                steps.advance(steps.first, k * steps.stride)
            }
        }
    }

    /// Opens the loop, and gives its variable. The next value is stored first, so `continue` works.
    pub fn begin(self) -> (Join<()>, Val<T>) {
        let (join, item) = self.0.begin();
        (join, Val::new(item))
    }
}
