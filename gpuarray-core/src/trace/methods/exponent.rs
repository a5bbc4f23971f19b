//! Takes an `f32` or `f64` apart into a significand and an exponent, and scales one by a power of two.

use crate::element::Scalar;
use crate::ir::{Binary, Math};
use crate::trace::Sym;

/// The bits of the fraction, and the greatest exponent, which is also the bias.
pub(crate) fn format(scalar: Scalar) -> (u64, i32) {
    if scalar == Scalar::F64 { (52, 1023) } else { (23, 127) }
}

/// `2^exponent`, for an `i32` in the range of the normal numbers.
fn power_of_two(exponent: Sym, scalar: Scalar) -> Sym {
    let (fraction, bias) = format(scalar);
    ((exponent + f64::from(bias)).cast(scalar.unsigned()) << fraction).bitcast(scalar)
}

/// `x` as a significand whose magnitude is in `1..2`, and an `i32` exponent. Zero, infinity and NaN stay as they are,
/// with an exponent of 0.
pub(crate) fn split(x: Sym) -> [Sym; 2] {
    let (scalar, magnitude) = (x.scalar(), x.math(Math::Abs));
    let (fraction, bias) = format(scalar);
    let is_denormal = magnitude.lt(2f64.powi(1 - bias));
    let normal = is_denormal.select(x * 2f64.powi(64), x);
    let exponent = (normal.unsigned() >> fraction & (2 * bias as u64 + 1)).cast(Scalar::I32) - f64::from(bias);
    // Unlike a change of bits, a product has a derivative. Half of this factor might not be a normal number.
    let significand = normal * power_of_two(exponent.like(1.0) - exponent, scalar) * 0.5;
    let exponent = is_denormal.select(exponent - 64, exponent);
    let is_ordinary = magnitude.gt(0) & magnitude.lt(f64::INFINITY);
    [is_ordinary.select(significand, x), is_ordinary.select(exponent, 0)]
}

/// `x * 2^exponent`, for an exponent of any signed type. It rounds once, unless `x` is tiny too.
pub(crate) fn scale(x: Sym, exponent: Sym) -> Sym {
    let bias = f64::from(format(x.scalar()).1);
    let in_range = |exponent: Sym| exponent.binary(Binary::Max, 1.0 - bias).binary(Binary::Min, bias);
    let last = in_range(exponent);
    let [first, last] = [in_range(exponent - last), last].map(|part| power_of_two(part.cast(Scalar::I32), x.scalar()));
    x * first * last
}

/// A complex number as parts and an `i32` exponent. The larger part is as large as it can be for the product of two
/// such numbers not to overflow, which leaves the most room under it for the smaller.
pub(crate) fn split_complex(parts: [Sym; 2]) -> ([Sym; 2], Sym) {
    let [re, im] = parts.map(|part| part.math(Math::Abs));
    let [significand, exponent] = split(re.binary(Binary::Max, im));
    let exponent =
        (significand.ge(1) & significand.lt(2)).select(exponent - f64::from(format(re.scalar()).1 / 2 - 3), 0);
    (parts.map(|part| scale(part, -exponent)), exponent)
}
