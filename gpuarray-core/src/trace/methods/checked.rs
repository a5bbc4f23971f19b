//! The `checked_*` methods of the integer types.

use super::integer::{self, negative, overflowing};
use super::{Invocation, Method as M};
use crate::ir::Binary::{Add, Mul, Sub};
use crate::trace::flow::iterate;
use crate::trace::{Handle, Sym};

/// A power, and whether it overflowed. The base is squared only while a higher bit of the exponent needs it.
fn power(base: Sym, exponent: Sym) -> [Sym; 2] {
    let step = |[result, base, left, failed]: [Sym; 4]| {
        let ([product, too_large], [square, too_wide]) = (overflowing(Mul, result, base), overflowing(Mul, base, base));
        let is_odd = (left & 1).ne(0);
        [is_odd.select(product, result), square, left >> 1, failed | (is_odd & too_large) | (left.gt(1) & too_wide)]
    };
    let start = [base.like(1.0), base, exponent, Sym::boolean(false)];
    let [result, _, _, failed] = iterate(start, |[_, _, left, _]| left.ne(0), step);
    [result, failed]
}

pub fn trace(call: Invocation) -> Option<Handle> {
    let (x, y) = (call.sym(0), call.sym(call.args.len() - 1));
    // The method that would panic, on operands that are made harmless if it `fails`.
    let unless = |fails: Sym, method: M, [x, y]: [Sym; 2]| {
        Some([integer::method(method, &[fails.select(x.like(1.0), x), fails.select(y.like(1.0), y)])?, fails])
    };
    let dividing = |method: M| unless(y.eq(0) | !integer::division_fits(x, y), method, [x, y]);
    let shifting = |method: M| unless(y.ge(u64::from(x.scalar().bits())), method, [x, y]);
    // With an operand of the other signedness, a wrong sign and an overflow cancel out.
    let mixed = |op| {
        let [result, overflowed] = overflowing(op, x, y.cast(x.scalar()));
        [result, overflowed ^ negative(y.bitcast(y.scalar().signed()))]
    };
    let [value, fails] = match call.method {
        M::checked_add => overflowing(Add, x, y),
        M::checked_sub => overflowing(Sub, x, y),
        M::checked_mul => overflowing(Mul, x, y),
        M::checked_neg => overflowing(Sub, x.like(0.0), x),
        M::checked_abs => [integer::method(M::abs, &[x])?, x.eq(x.limits().0)],
        M::checked_pow => power(x, y),
        M::checked_add_signed | M::checked_add_unsigned => mixed(Add),
        M::checked_sub_unsigned => mixed(Sub),
        M::checked_div => dividing(M::wrapping_div)?,
        M::checked_rem => dividing(M::wrapping_rem)?,
        M::checked_div_euclid => dividing(M::div_euclid)?,
        M::checked_rem_euclid => dividing(M::rem_euclid)?,
        M::checked_shl => shifting(M::wrapping_shl)?,
        M::checked_shr => shifting(M::wrapping_shr)?,
        M::checked_isqrt => unless(negative(x), M::isqrt, [x, x])?,
        M::checked_ilog2 => unless(x.le(0), M::ilog2, [x, x])?,
        M::checked_ilog10 => unless(x.le(0), M::ilog10, [x, x])?,
        M::checked_next_power_of_two => {
            let power = integer::method(M::next_power_of_two, &[x])?;
            [power, power.eq(0)]
        }
        M::checked_next_multiple_of => {
            let [multiple, is_zero] = unless(y.eq(0), M::next_multiple_of, [x, y])?;
            [multiple, is_zero | multiple.lt(x)]
        }
        _ => return None,
    };
    Some((!fails).then_some(call.result(), value).into())
}
