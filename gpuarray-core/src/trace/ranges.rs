//! Proves checks unnecessary, from the ranges that integers can take.
//!
//! While a closure is traced, its shape and captured values are known. That is enough to show that
//! `a[[i + 1, j]]` or `if i > 0 { a[i - 1] }` is in bounds for every index, and a stencil with no checks
//! runs twice as fast. Only checks are ever dropped, so a kernel varies with sizes only where they
//! decide whether it can fault.
//!
//! Memory safety rests on this module. Every range must hold even after some other check has failed,
//! so none assumes that one passed.

use crate::element::{Scalar, Type};
use crate::ir::{Binary, Builder, Compare, Op, Part, Root, Unary, Value};

/// The least and greatest that an integer or `bool` can be. The least is greater in code that cannot be reached.
pub(super) type Range = (i128, i128);

/// How many values one question may visit. Past that, a value can be anything that its type holds.
const BUDGET: u32 = 256;

/// What is known beyond the definitions of values.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Facts(Vec<(Value, Range)>);

impl Facts {
    pub fn add(&mut self, value: Value, range: Range) {
        self.0.push((value, range));
    }

    /// A point to [`Facts::forget`] back to, when the block that the later facts hold in ends.
    pub fn mark(&self) -> usize {
        self.0.len()
    }

    pub fn forget(&mut self, mark: usize) {
        self.0.truncate(mark);
    }
}

pub(super) struct Prover<'a> {
    builder: &'a Builder,
    facts: &'a mut Facts,
    /// The bytes of each capture.
    capture: &'a dyn Fn(u32) -> &'a [u8],
    budget: u32,
}

fn whole(scalar: Scalar) -> Range {
    if scalar == Scalar::Bool { (0, 1) } else { scalar.range() }
}

fn hull(values: impl IntoIterator<Item = i128>) -> Range {
    values.into_iter().fold((i128::MAX, i128::MIN), |(low, high), value| (low.min(value), high.max(value)))
}

impl<'a> Prover<'a> {
    pub fn new(builder: &'a Builder, facts: &'a mut Facts, capture: &'a dyn Fn(u32) -> &'a [u8]) -> Prover<'a> {
        Prover { builder, facts, capture, budget: BUDGET }
    }

    fn integer_type(&self, value: Value) -> Option<Scalar> {
        self.builder.function.ty(value).scalar().filter(|scalar| !scalar.is_float())
    }

    fn spend(&mut self) -> Option<()> {
        self.budget = self.budget.checked_sub(1)?;
        Some(())
    }

    /// The range of an integer or `bool`.
    pub fn range(&mut self, value: Value) -> Range {
        let all = whole(self.builder.function.scalar(value));
        // A result that could leave its type's range wraps, and so could be anything.
        let computed =
            self.unwrapped(value).filter(|&(low, high)| all.0 <= low && low <= high && high <= all.1).unwrap_or(all);
        let facts = self.facts.0.iter().filter(|(about, _)| *about == value);
        facts.fold(computed, |(low, high), (_, fact)| (low.max(fact.0), high.min(fact.1)))
    }

    /// Gives `value` what is known of others that are computed in the same way, as in `if i + k < n { a[i + k] }`.
    /// Tells whether there were any.
    pub fn learn_from_twins(&mut self, value: Value) -> bool {
        let known = self.facts.mark();
        for k in 0..known {
            let (other, range) = self.facts.0[k];
            if other != value && self.is_twin(value, other, 4) {
                self.facts.add(value, range);
            }
        }
        self.facts.mark() > known
    }

    fn is_twin(&self, a: Value, b: Value, depth: u32) -> bool {
        let twins = |a, b| depth > 0 && self.is_twin(a, b, depth - 1);
        a == b
            || self.builder.function.ty(a) == self.builder.function.ty(b)
                && match (self.builder.definition(a), self.builder.definition(b)) {
                    (Some(op @ (Op::Const(_) | Op::Capture(_))), Some(other)) => op == other,
                    (Some(&Op::Cast(a)), Some(&Op::Cast(b))) => twins(a, b),
                    (Some(&Op::Binary(op, a, c)), Some(&Op::Binary(other, b, d))) => {
                        op == other && twins(a, b) && twins(c, d)
                    }
                    _ => false,
                }
    }

    fn operand(&mut self, value: Value) -> Option<Range> {
        self.integer_type(value)?;
        Some(self.range(value)).filter(|(low, high)| low <= high)
    }

    /// The range that a value would have if integers did not wrap.
    fn unwrapped(&mut self, value: Value) -> Option<Range> {
        self.spend()?;
        let scalar = self.integer_type(value)?;
        let exactly = |bits: u64| Some((scalar.integer(bits), scalar.integer(bits)));
        match *self.builder.definition(value)? {
            Op::Const(bits) => exactly(bits),
            Op::Capture(_) | Op::Load(_) => exactly(scalar.read(self.captured(value)?)),
            Op::Cast(a) | Op::Bitcast(a) => self.operand(a),
            Op::Unary(Unary::Neg, a) => self.operand(a).map(|(low, high)| (-high, -low)),
            Op::Unary(Unary::Not, a) if scalar == Scalar::Bool => {
                self.operand(a).map(|(low, high)| (1 - high, 1 - low))
            }
            Op::Unary(Unary::Not, a) => {
                let ones = scalar.integer(u64::MAX);
                self.operand(a).map(|(low, high)| (ones - high, ones - low))
            }
            Op::Unary(Unary::LeadingZeros, a) => {
                let zeros = |value: i128| i128::from(value.leading_zeros() + scalar.bits()) - 128;
                self.operand(a).map(|(low, high)| (zeros(high), zeros(low)))
            }
            Op::Binary(op, a, b) => arithmetic(op, self.operand(a)?, self.operand(b)?, scalar),
            Op::Compare(op, a, b) => Some(comparison(op, self.operand(a)?, self.operand(b)?)),
            Op::Select(cond, a, b) => {
                let possible = self.operand(cond)?;
                let sides = [(true, a), (false, b)]
                    .into_iter()
                    .filter(|&(holds, _)| (possible.0..=possible.1).contains(&holds.into()));
                let side = |(holds, side)| {
                    let mark = self.facts.mark();
                    self.assume(cond, holds);
                    let (low, high) = self.range(side);
                    self.facts.forget(mark);
                    [low, high]
                };
                Some(hull(sides.flat_map(side)))
            }
            _ => None,
        }
    }

    /// The bytes of a capture, or of a fixed part of one.
    fn captured(&self, value: Value) -> Option<&'a [u8]> {
        match self.builder.definition(value)? {
            Op::Capture(k) => Some((self.capture)(*k)),
            Op::Load(place) => {
                let Root::Value(root) = place.root else { return None };
                let start = (self.builder.function.ty(root), self.captured(root)?);
                let part = |(ty, bytes): (Type, &'a [u8]), part: &Part| match part {
                    Part::Fixed(k) => Some(ty.part(*k as usize)).map(|(ty, offset)| (ty, &bytes[offset..])),
                    Part::Indexed(_) => None,
                };
                place.path.iter().try_fold(start, part).map(|(_, bytes)| bytes)
            }
            _ => None,
        }
    }

    /// Adds what follows from `cond` being `holds`.
    pub fn assume(&mut self, cond: Value, holds: bool) -> Option<()> {
        self.spend()?;
        self.facts.add(cond, (holds.into(), holds.into()));
        let is = |value: Value, holds: bool| self.builder.bits(value) == Some(holds.into());
        let (first, second) = match *self.builder.definition(cond)? {
            Op::Unary(Unary::Not, a) => return self.assume(a, !holds),
            Op::Compare(op, a, b) => return self.assume_comparison(op, a, b, holds),
            Op::Binary(Binary::And, a, b) if holds => ((a, true), b),
            Op::Binary(Binary::Or, a, b) if !holds => ((a, false), b),
            // `&&` and `||`: one side is a constant that rules that side out.
            Op::Select(choice, a, b) if is(b, !holds) => ((choice, true), a),
            Op::Select(choice, a, b) if is(a, !holds) => ((choice, false), b),
            _ => return None,
        };
        self.assume(first.0, first.1);
        self.assume(second, holds)
    }

    fn assume_comparison(&mut self, op: Compare, a: Value, b: Value, holds: bool) -> Option<()> {
        let (left, right) = (self.operand(a)?, self.operand(b)?);
        let without = |(low, high): Range, (value, same): Range| match value == same {
            true => (low + i128::from(low == value), high - i128::from(high == value)),
            false => (low, high),
        };
        let below = |small: Range, large: Range, gap: i128| ((small.0, large.1 - gap), (small.0 + gap, large.1));
        let swapped = |(b, a): (Range, Range)| (a, b);
        let (left, right) = match (op, holds) {
            (Compare::Eq, true) | (Compare::Ne, false) => (right, left),
            (Compare::Eq, false) | (Compare::Ne, true) => (without(left, right), without(right, left)),
            (Compare::Lt, true) => below(left, right, 1),
            (Compare::Le, true) => below(left, right, 0),
            (Compare::Lt, false) => swapped(below(right, left, 0)),
            (Compare::Le, false) => swapped(below(right, left, 1)),
        };
        self.narrow(a, left);
        self.narrow(b, right)
    }

    /// Notes that `value` is in `range`, and what that says of the operands of a sum that cannot wrap.
    fn narrow(&mut self, value: Value, range: Range) -> Option<()> {
        self.facts.add(value, range);
        let &Op::Binary(op @ (Binary::Add | Binary::Sub), a, b) = self.builder.definition(value)? else { return None };
        let (all, (low, high)) = (whole(self.integer_type(value)?), self.unwrapped(value)?);
        if low < all.0 || high > all.1 {
            return None;
        }
        let other = self.operand(b)?;
        self.narrow(
            a,
            if op == Binary::Add {
                (range.0 - other.1, range.1 - other.0)
            } else {
                (range.0 + other.0, range.1 + other.1)
            },
        )
    }
}

fn arithmetic(op: Binary, a: Range, b: Range, scalar: Scalar) -> Option<Range> {
    let corners =
        |f: fn(i128, i128) -> Option<i128>| Some(hull([f(a.0, b.0)?, f(a.0, b.1)?, f(a.1, b.0)?, f(a.1, b.1)?]));
    let shifts = 0 <= b.0 && b.1 < scalar.bits().into();
    let are_known = a.0 == a.1 && b.0 == b.1;
    match op {
        Binary::Rem if are_known => corners(i128::checked_rem),
        Binary::And if are_known => corners(|a, b| Some(a & b)),
        Binary::Or if are_known => corners(|a, b| Some(a | b)),
        Binary::Xor if are_known => corners(|a, b| Some(a ^ b)),
        Binary::Add => corners(i128::checked_add),
        Binary::Sub => corners(i128::checked_sub),
        Binary::Mul => corners(i128::checked_mul),
        Binary::Min => corners(|a, b| Some(a.min(b))),
        Binary::Max => corners(|a, b| Some(a.max(b))),
        Binary::Div if b.0 > 0 => corners(i128::checked_div),
        Binary::Rem if b.0 > 0 => Some((a.0.clamp(1 - b.1, 0), a.1.clamp(0, b.1 - 1))),
        Binary::Shl if shifts => corners(|a, b| a.checked_mul(1 << b)),
        Binary::Shr if shifts => corners(|a, b| Some(a >> b)),
        Binary::And if scalar == Scalar::Bool => Some((a.0 & b.0, a.1 & b.1)),
        Binary::Or if scalar == Scalar::Bool => Some((a.0 | b.0, a.1 | b.1)),
        Binary::And => [a, b].into_iter().filter(|side| side.0 >= 0).map(|side| (0, side.1)).min(),
        _ => None,
    }
}

fn comparison(op: Compare, a: Range, b: Range) -> Range {
    let (can_equal, must_equal) = (a.0 <= b.1 && b.0 <= a.1, a.0 == a.1 && a == b);
    let (must, can) = match op {
        Compare::Eq => (must_equal, can_equal),
        Compare::Ne => (!can_equal, !must_equal),
        Compare::Lt => (a.1 < b.0, a.0 < b.1),
        Compare::Le => (a.1 <= b.0, a.0 <= b.1),
    };
    (must.into(), can.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranges() -> impl Iterator<Item = Range> + Clone {
        (-4..=4).flat_map(|low| (low..=4).map(move |high| (low, high)))
    }

    fn each_pair(mut check: impl FnMut(Range, Range, i128, i128)) {
        for (a, b) in ranges().flat_map(|a| ranges().map(move |b| (a, b))) {
            (a.0..=a.1).for_each(|x| (b.0..=b.1).for_each(|y| check(a, b, x, y)));
        }
    }

    #[test]
    fn every_result_lies_in_the_range_given_for_it() {
        use Binary::*;
        type Exact = fn(i128, i128) -> i128;
        let operations: [(Binary, Exact); 12] = [
            (Add, |x, y| x + y),
            (Sub, |x, y| x - y),
            (Mul, |x, y| x * y),
            (Div, |x, y| x / y),
            (Rem, |x, y| x % y),
            (Min, i128::min),
            (Max, i128::max),
            (And, |x, y| x & y),
            (Or, |x, y| x | y),
            (Xor, |x, y| x ^ y),
            (Shl, |x, y| x << y),
            (Shr, |x, y| x >> y),
        ];
        for (op, exact) in operations {
            each_pair(|a, b, x, y| {
                if let Some((low, high)) = arithmetic(op, a, b, Scalar::I32) {
                    assert!((low..=high).contains(&exact(x, y)), "{op:?} of {x} in {a:?} and {y} in {b:?}");
                }
            });
        }
    }

    #[test]
    fn a_comparison_and_what_follows_from_it_hold_for_every_pair() {
        each_pair(|a, b, x, y| {
            for (op, holds) in
                [(Compare::Eq, x == y), (Compare::Ne, x != y), (Compare::Lt, x < y), (Compare::Le, x <= y)]
            {
                let (mut builder, mut facts) = (Builder::default(), Facts::default());
                let [left, right] = [(); 2].map(|()| builder.param(Scalar::I32.ty()));
                let one = builder.constant(Scalar::I32, 1);
                let sum = builder.define(Scalar::I32.ty(), Op::Binary(Binary::Add, left, one));
                let cond = builder.define(Type::BOOL, Op::Compare(op, sum, right));
                facts.add(left, (a.0 - 1, a.1 - 1));
                facts.add(right, b);
                let mut prover = Prover::new(&builder, &mut facts, &|_| &[]);
                let inside = |(low, high): Range, value: i128| low <= value && value <= high;
                assert!(inside(prover.range(cond), holds.into()));
                prover.assume(cond, holds);
                assert!(
                    inside(prover.range(left), x - 1) && inside(prover.range(right), y),
                    "{x} {op:?} {y} in {a:?} and {b:?}"
                );
            }
        });
    }
}
