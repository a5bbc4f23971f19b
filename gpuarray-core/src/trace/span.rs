//! The values of a range, reversed, stepped and shortened without overflow.

use super::{Handle, Join, Sym, Val};
use crate::element::Scalar;
use crate::ir::Binary;

/// Takes the next item inside a loop, or leaves that.
type Advance = dyn FnOnce(&Join<()>) -> Sym;

#[derive(Clone, Copy)]
pub(super) enum Span {
    /// `start..end`, kept apart because compilers unroll and widen this form best.
    Plain(Sym, Sym),
    Stepped(Steps),
    /// `start..` and its step, which wraps around as it does in a release build.
    Endless(Sym, Sym),
}

/// From `first` to exactly `last`, so that nothing overflows even at the ends of the type.
#[derive(Clone, Copy)]
pub(super) struct Steps {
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
    /// `first..=last`.
    pub fn inclusive(first: Sym, last: Sym) -> Span {
        Span::Stepped(Steps::new(first.le(last), first, last, last.range().1))
    }

    pub fn endless(start: Sym) -> Span {
        Span::Endless(start, start.like(1.0))
    }

    pub fn is_endless(self) -> bool {
        matches!(self, Span::Endless(..))
    }

    /// Whether each value is its own number.
    pub fn starts_at_zero(self) -> bool {
        matches!(self, Span::Plain(start, _) if start.known() == Some(0))
    }

    pub fn scalar(self) -> Scalar {
        let (Span::Plain(start, _) | Span::Endless(start, _) | Span::Stepped(Steps { first: start, .. })) = self;
        start.scalar()
    }

    fn steps(self) -> Steps {
        match self {
            Span::Plain(start, end) => Steps::new(start.lt(end), start, end - 1, end.range().1 - 1),
            Span::Stepped(steps) => steps,
            Span::Endless(..) => unreachable!("an endless range has no last value"),
        }
    }

    /// `step` is a `u64` of at least 1.
    pub fn step_by(self, step: Sym) -> Span {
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

    pub fn rev(self) -> Span {
        let steps = self.steps();
        Span::Stepped(Steps { first: steps.last, last: steps.first, descending: !steps.descending, ..steps })
    }

    /// Without its first values, of which `count` is the number as a `u64`.
    pub fn skip(self, count: Sym) -> Span {
        match self {
            Span::Endless(start, stride) => Span::Endless(start + stride * count.cast(start.scalar()), stride),
            Span::Plain(start, end) => {
                Span::Plain(start + count.binary(Binary::Min, self.count()).cast(start.scalar()), end)
            }
            Span::Stepped(steps) => {
                let any = steps.any & count.le(steps.distance() / steps.stride);
                Span::Stepped(Steps { any, first: self.item(count), ..steps })
            }
        }
    }

    /// How many values there are, as a `u64`, which stops at its greatest.
    pub fn count(self) -> Sym {
        match self {
            Span::Plain(_, end) if self.starts_at_zero() && !end.scalar().is_signed() => end.cast(Scalar::U64),
            Span::Plain(start, end) => start.lt(end).select((end - start).unsigned().cast(Scalar::U64), 0),
            _ => {
                let steps = self.steps();
                steps.any.select((steps.distance() / steps.stride).binary(Binary::Min, u64::MAX - 1) + 1, 0)
            }
        }
    }

    /// Value number `k`, which is under the count.
    pub fn item(self, k: Sym) -> Sym {
        match self {
            Span::Plain(start, _) if self.starts_at_zero() => k.cast(start.scalar()),
            Span::Plain(start, _) => start + k.cast(start.scalar()),
            _ => {
                let steps = self.steps();
                steps.advance(steps.first, k * steps.stride)
            }
        }
    }

    /// Declares its counter. Gives what records, at the start of a loop's body, the test for the end and the next value.
    pub fn start(self) -> Box<Advance> {
        match self {
            Span::Plain(start, end) => {
                let next = Handle::variable(start);
                Box::new(move |join| {
                    let item = next.sym();
                    item.promise_at_least(start);
                    join.leave_unless(Val::new(item.lt(end)));
                    next.store(item + 1);
                    item
                })
            }
            Span::Stepped(steps) => {
                let (next, more) = (Handle::variable(steps.first), Handle::variable(steps.any));
                Box::new(move |join| {
                    join.leave_unless(Val::new(more));
                    let item = next.sym();
                    item.promise(steps.within);
                    more.store(item.ne(steps.last));
                    next.store(steps.advance(item, steps.stride));
                    item
                })
            }
            Span::Endless(start, stride) => {
                let next = Handle::variable(start);
                Box::new(move |_| {
                    let item = next.sym();
                    next.store(item + stride);
                    item
                })
            }
        }
    }
}
