//! The methods of the integer types.

use super::Method as M;
use crate::element::Scalar;
use crate::ir::{Binary, Unary};
use crate::trace::Sym;
use crate::trace::flow::iterate;

/// `/` or `%`, with Rust's two panics.
pub(in crate::trace) fn divide(op: Binary, a: Sym, b: Sym) -> Sym {
    let message = match op {
        Binary::Div => "attempt to divide with overflow",
        _ => "attempt to calculate the remainder with overflow",
    };
    divide_where(division_fits(a, b).or_fault(message), op, a, b)
}

pub(super) fn division_fits(a: Sym, b: Sym) -> Sym {
    if a.scalar().is_signed() { b.ne(u64::MAX) | a.ne(a.limits().0) } else { Sym::boolean(true) }
}

/// Unless it `fits`, this is `MIN / -1`, which wraps to `MIN` with nothing left over, as if by 1.
fn divide_where(fits: Sym, op: Binary, a: Sym, b: Sym) -> Sym {
    let message = match op {
        Binary::Div => "attempt to divide by zero",
        _ => "attempt to calculate the remainder with a divisor of zero",
    };
    a.binary(op, (b.ne(0).or_fault(message) & fits).select(b, 1))
}

/// `<<` or `>>` by a count of any integer type, masked as in release mode.
pub(in crate::trace) fn shift(op: Binary, a: Sym, count: Sym) -> Sym {
    a.binary(op, count.cast(a.scalar()) & u64::from(a.scalar().bits() - 1))
}

pub(super) fn negative(x: Sym) -> Sym {
    if x.scalar().is_signed() { x.lt(0) } else { Sym::boolean(false) }
}

fn abs(x: Sym) -> Sym {
    negative(x).select(-x, x)
}

/// The wrapped result of `+`, `-` or `*`, and whether it overflowed.
pub(super) fn overflowing(op: Binary, a: Sym, b: Sym) -> [Sym; 2] {
    let (scalar, result) = (a.scalar(), a.binary(op, b));
    let overflowed = match (op, scalar.is_signed()) {
        (Binary::Add, false) => result.lt(a),
        (Binary::Sub, false) => a.lt(b),
        (Binary::Add, true) => ((a ^ result) & (b ^ result)).lt(0),
        (Binary::Sub, true) => ((a ^ b) & (a ^ result)).lt(0),
        (_, false) if scalar.size() == 8 => a.binary(Binary::MulHigh, b).ne(0),
        (_, true) if scalar.size() == 8 => a.binary(Binary::MulHigh, b).ne(result >> 63),
        _ => (a.cast(Scalar::I64) * b.cast(Scalar::I64)).ne(result.cast(Scalar::I64)),
    };
    [result, overflowed]
}

fn saturating(op: Binary, a: Sym, b: Sym) -> Sym {
    let [result, overflowed] = overflowing(op, a, b);
    let downward = match op {
        Binary::Add => negative(b),
        Binary::Sub => !negative(b),
        _ => negative(a ^ b),
    };
    let (least, greatest) = a.limits();
    overflowed.select(downward.select(least, greatest), result)
}

/// `base` to an unsigned power, by squaring. A known exponent needs no loop.
pub(super) fn power(one: Sym, base: Sym, exponent: Sym, multiply: impl Fn(Sym, Sym) -> Sym) -> Sym {
    if let Some(exponent) = exponent.known() {
        let bits = (0..128 - exponent.leading_zeros()).rev().skip(1);
        let step = |result, bit: u32| match multiply(result, result) {
            square if exponent >> bit & 1 == 1 => multiply(square, base),
            square => square,
        };
        return if exponent == 0 { one } else { bits.fold(base, step) };
    }
    let step = |[result, base, left]: [Sym; 3]| {
        [(left & 1).ne(0).select(multiply(result, base), result), multiply(base, base), left >> 1]
    };
    iterate([one, base, exponent], |[_, _, left]| left.ne(0), step)[0]
}

/// Counts bits in a `u32` or `u64`, which are the widths that devices have instructions for.
fn count(op: Unary, x: Sym) -> Sym {
    let wide = if x.scalar().size() == 8 { Scalar::U64 } else { Scalar::U32 };
    let count = x.unsigned().cast(wide).unary(op).cast(Scalar::U32);
    if op == Unary::LeadingZeros { count - u64::from(wide.bits() - x.scalar().bits()) } else { count }
}

fn trailing_zeros(x: Sym) -> Sym {
    count(Unary::CountOnes, !x & (x - 1))
}

fn rotate_left(x: Sym, by: Sym) -> Sym {
    (shift(Binary::Shl, x.unsigned(), by) | shift(Binary::Shr, x.unsigned(), -by)).bitcast(x.scalar())
}

/// Reverses the order of the groups of `group` bits.
fn reverse(x: Sym, group: u32) -> Sym {
    let swap = |x: Sym, level: u32| {
        let width = 1u64 << level;
        let low = u64::MAX / ((1 << width) + 1);
        ((x & low) << width) | ((x >> width) & low)
    };
    (group.ilog2()..x.scalar().bits().ilog2()).fold(x.unsigned(), swap).bitcast(x.scalar())
}

fn logarithm(x: Sym, base: Sym) -> Sym {
    let usable = base.ge(2).or_fault("base of integer logarithm must be at least 2");
    x.gt(0).or_fault("argument of integer logarithm must be positive");
    let base = usable.select(base, 2);
    iterate([Sym::bits(Scalar::U32, 0), x], |[_, x]| x.ge(base), |[digits, x]| [digits + 1, x / base])[0]
}

/// Decides one bit of the root at a time, from the top.
fn square_root(x: Sym) -> Sym {
    (!negative(x)).or_fault("argument of integer square root cannot be negative");
    let square = x.unsigned();
    let top = Sym::bits(square.scalar(), 1 << (x.scalar().bits() / 2 - 1));
    let step = |[root, bit]: [Sym; 2]| [((root | bit) * (root | bit)).le(square).select(root | bit, root), bit >> 1];
    iterate([square.like(0.0), top], |[_, bit]| bit.ne(0), step)[0].bitcast(x.scalar())
}

pub(super) fn method(method: M, args: &[Sym]) -> Option<Sym> {
    use Binary::{Add, Div, Mul, Rem, Shl, Shr, Sub};
    let (x, y) = (args[0], args[args.len() - 1]);
    let (scalar, bits) = (x.scalar(), u64::from(x.scalar().bits()));
    Some(match method {
        M::abs | M::wrapping_abs => abs(x),
        M::unsigned_abs => abs(x).unsigned(),
        M::abs_diff => x.lt(y).select(y - x, x - y).unsigned(),
        M::signum => x.gt(0).cast(scalar) - negative(x).cast(scalar),
        M::is_positive => x.gt(0),
        M::is_negative => negative(x),
        M::pow | M::wrapping_pow => power(x.like(1.0), x, y, |a, b| a * b),
        M::isqrt => square_root(x),
        M::ilog => logarithm(x, y),
        M::ilog10 => logarithm(x, x.like(10.0)),
        M::ilog2 => {
            x.gt(0).or_fault("argument of integer logarithm must be positive");
            Sym::bits(Scalar::U32, bits - 1) - count(Unary::LeadingZeros, x)
        }
        M::midpoint => {
            let down = ((x ^ y) >> 1) + (x & y);
            down + (negative(down).cast(scalar) & (x ^ y))
        }

        M::div_euclid => {
            let quotient = divide(Div, x, y);
            negative(x - quotient * y).select(y.gt(0).select(quotient - 1, quotient + 1), quotient)
        }
        M::rem_euclid => {
            let left = divide(Rem, x, y);
            negative(left).select(left + abs(y), left)
        }
        M::div_ceil => {
            let quotient = divide(Div, x, y);
            quotient + (quotient * y).ne(x).cast(scalar)
        }
        M::next_multiple_of => {
            let left = divide(Rem, x, y);
            left.eq(0).select(x, x + y - left)
        }
        M::is_multiple_of => y.eq(0).select(x, x % y.eq(0).select(y.like(1.0), y)).eq(0),

        M::wrapping_add | M::wrapping_add_signed | M::wrapping_add_unsigned => x + y.cast(scalar),
        M::wrapping_sub | M::wrapping_sub_signed | M::wrapping_sub_unsigned => x - y.cast(scalar),
        M::wrapping_mul => x * y,
        M::wrapping_div => divide_where(division_fits(x, y), Div, x, y),
        M::wrapping_rem => divide_where(division_fits(x, y), Rem, x, y),
        M::wrapping_neg => -x,
        M::wrapping_shl => shift(Shl, x, y),
        M::wrapping_shr => shift(Shr, x, y),
        M::overflowing_add => Sym::tuple(overflowing(Add, x, y)),
        M::overflowing_sub => Sym::tuple(overflowing(Sub, x, y)),
        M::overflowing_mul => Sym::tuple(overflowing(Mul, x, y)),
        M::overflowing_neg => Sym::tuple(overflowing(Sub, x.like(0.0), x)),
        M::saturating_add => saturating(Add, x, y),
        M::saturating_sub => saturating(Sub, x, y),
        M::saturating_mul => saturating(Mul, x, y),
        M::saturating_neg => saturating(Sub, x.like(0.0), x),
        M::saturating_abs => negative(x).select(saturating(Sub, x.like(0.0), x), x),
        M::saturating_add_signed => {
            negative(y).select(saturating(Sub, x, (-y).unsigned()), saturating(Add, x, y.unsigned()))
        }

        M::count_ones => count(Unary::CountOnes, x),
        M::count_zeros => count(Unary::CountOnes, !x),
        M::leading_zeros => count(Unary::LeadingZeros, x),
        M::leading_ones => count(Unary::LeadingZeros, !x),
        M::trailing_zeros => trailing_zeros(x),
        M::trailing_ones => trailing_zeros(!x),
        M::rotate_left => rotate_left(x, y),
        M::rotate_right => rotate_left(x, -y),
        M::reverse_bits => reverse(x, 1),
        M::swap_bytes | M::to_be | M::from_be => reverse(x, 8),
        M::to_le | M::from_le => x,
        M::is_power_of_two => count(Unary::CountOnes, x).eq(1),
        M::next_power_of_two => {
            x.le(1).select(x.like(1.0), shift(Shr, x.limits().1, count(Unary::LeadingZeros, x - 1)) + 1)
        }
        _ => return None,
    })
}
