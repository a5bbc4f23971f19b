//! Math functions that have no branches, so that a loop over lanes is vectorised.
//!
//! All work in `f64`, and without fused multiply-adds, so every processor gives the same bits. `WIDE` is false for an `f32`
//! result, which needs fewer terms. A lane that a formula does not cover, such as the sine of 1e20, then goes to the
//! scalar library.

mod circular;
mod error;
mod exponential;
mod logarithm;
mod routines;
#[cfg(test)]
mod tests;

use gpuarray_core::__backend::Scalar;
use gpuarray_core::__backend::ir::{Binary, Math};
use num_traits::AsPrimitive;

use crate::instructions::{Instruction, by_type, map1};
use crate::registers::Register;
pub use routines::{Callout, Routine};

/// Adding it rounds a number under 2^51 to a whole one, and leaves that in the sum's low bits.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;

#[inline(always)]
fn nearest(x: f64) -> f64 {
    (x + ROUNDER) - ROUNDER
}

/// The first so many bits of the significand, so that a product with a short number is exact.
#[inline(always)]
const fn head(x: f64, bits: u32) -> f64 {
    f64::from_bits(x.to_bits() & u64::MAX << (53 - bits))
}

/// Unlike `f64::min`, it keeps a NaN.
#[inline(always)]
fn at_most(x: f64, most: f64) -> f64 {
    if x > most { most } else { x }
}

/// The sum of each coefficient times its power of `x`, from the 0th. The even and odd terms do not wait for each other.
#[inline(always)]
fn polynomial(x: f64, coefficients: &[f64]) -> f64 {
    let (square, mut k) = (x * x, coefficients.len() - 2);
    let mut sums = [coefficients[k], coefficients[k + 1]];
    while k >= 2 {
        k -= 2;
        sums = [sums[0] * square + coefficients[k], sums[1] * square + coefficients[k + 1]];
    }
    if k == 0 { sums[0] + sums[1] * x } else { coefficients[0] + sums[0] * x + sums[1] * square }
}

/// The first `$wide` or `$narrow` terms of the series whose coefficient `$k` is `$coefficient`, at `$x`.
macro_rules! series {
    ($x:expr, $wide:literal or $narrow:literal, |$k:ident| $coefficient:expr) => {{
        const TERMS: [f64; $wide] = {
            let (mut all, mut $k) = ([0.0; $wide], 0);
            while $k < $wide {
                all[$k] = $coefficient;
                $k += 1;
            }
            all
        };
        $crate::math::polynomial($x, &TERMS[..if WIDE { $wide } else { $narrow }])
    }};
}
use series;

const fn factorial(n: usize) -> f64 {
    if n == 0 { 1.0 } else { n as f64 * factorial(n - 1) }
}

/// -1 to the power of `k`.
const fn alternating(k: usize) -> f64 {
    if k.is_multiple_of(2) { 1.0 } else { -1.0 }
}

pub fn unary(function: Math, scalar: Scalar, to: Register, a: Register) -> Instruction {
    macro_rules! plain {
        ($function:expr) => {
            by_type!(float scalar, T => map1(to, a, $function))
        };
    }
    match function {
        Math::Abs => plain!(T::abs),
        Math::Sqrt => plain!(T::sqrt),
        Math::Floor => plain!(T::floor),
        Math::Ceil => plain!(T::ceil),
        Math::Trunc => plain!(T::trunc),
        Math::Round => plain!(T::round),
        Math::RoundEven => plain!(T::round_ties_even),
        Math::Rsqrt => plain!(|x: T| f64::sqrt(x.as_()).recip() as T),
        _ => (Routine::unary(function, scalar).instruction)(to, [a; 2]),
    }
}

/// `op` is `Rem`, `Pow`, `Atan2` or `Hypot`.
pub fn binary(op: Binary, scalar: Scalar, to: Register, operands: [Register; 2]) -> Instruction {
    (Routine::binary(op, scalar).instruction)(to, operands)
}
