//! The elementary functions of a complex `f32` or `f64`.
//!
//! No step overflows, underflows or cancels where the result does not. Infinities, NaN and the signs of zeros give
//! what Annex G of C99 says. The inverse functions follow Kahan's "Branch Cuts for Complex Elementary Functions".

use std::f64::consts::{FRAC_PI_2, LN_2};

use super::complex::{Parts, arg, norm};
use super::exponent::format;
use super::float::{self, is_finite, is_infinite};
use crate::element::Scalar;
use crate::ir::{Binary, Math};
use crate::trace::Sym;

fn abs(x: Sym) -> Sym {
    x.math(Math::Abs)
}

fn with_sign(x: Sym, of: Sym) -> Sym {
    x.binary(Binary::CopySign, of)
}

/// The gap between 1 and the next number.
fn epsilon(x: Sym) -> f64 {
    0.5f64.powi(format(x.scalar()).0 as i32)
}

/// The greatest whole number whose exponential is finite.
fn exp_limit(x: Sym) -> f64 {
    if x.scalar() == Scalar::F64 { 709.0 } else { 88.0 }
}

/// Whether a part is so large that 1 is nothing beside it.
fn is_large([re, im]: Parts) -> Sym {
    abs(re).gt(1.0 / epsilon(re)) | abs(im).gt(1.0 / epsilon(re))
}

/// `factor * e^x` for each of two factors of at most 1, which may be finite where `e^x` is not. Beyond
/// [`exp_limit`], it is multiplied by `weight` too.
fn times_exp(mut factors: Parts, mut x: Sym, weight: f64) -> Parts {
    let limit = exp_limit(x);
    for step in [limit.exp() * weight, limit.exp()] {
        let is_over = x.gt(limit);
        (factors, x) = (factors.map(|factor| is_over.select(factor * step, factor)), is_over.select(x - limit, x));
    }
    let rest = x.math(Math::Exp);
    factors.map(|factor| factor * rest)
}

pub(super) fn exp([re, im]: Parts) -> Parts {
    // An infinite `re` decides the magnitude, even where there is no angle.
    let has_no_angle = is_infinite(re) & !is_finite(im);
    let angle = has_no_angle.select(im.like(0.0), im);
    let [x, y] = times_exp([angle.math(Math::Cos), angle.math(Math::Sin)], re, 1.0);
    [x, im.eq(0).select(im, y)]
}

/// The magnitude of `z` over a power of two, and that power's exponent. It is 0 unless the magnitude itself would
/// overflow, or lose bits as a denormal.
fn scaled_norm([re, im]: Parts) -> [Sym; 2] {
    let (larger, edge) = (abs(re).binary(Binary::Max, abs(im)), 2f64.powi(format(re.scalar()).1 - 3));
    let choose = |large: f64, small: f64, usual: f64| {
        larger.gt(edge).select(re.like(large), larger.lt(1.0 / edge).select(re.like(small), usual))
    };
    let factor = choose(0.25, 2f64.powi(60), 1.0);
    [norm([re * factor, im * factor]), choose(2.0, -60.0, 0.0)]
}

fn ln_norm(z: Parts) -> Sym {
    let [norm, exponent] = scaled_norm(z);
    norm.math(Math::Ln) + exponent * LN_2
}

pub(super) fn ln(z @ [re, im]: Parts) -> Parts {
    let is_steep = abs(re).lt(abs(im));
    let (larger, smaller) = (abs(is_steep.select(im, re)), is_steep.select(re, im));
    let near_one = ((larger - 1) * (larger + 1) + smaller * smaller).math(Math::Ln1p) * 0.5;
    [(larger.gt(0.5) & larger.lt(2)).select(near_one, ln_norm(z)), arg(z)]
}

pub(super) fn powf(z: Parts, power: Sym) -> Parts {
    let ([norm, exponent], angle) = (scaled_norm(z), arg(z) * power);
    let radius =
        norm.binary(Binary::Pow, power) * exponent.eq(0).select(power.like(1.0), (exponent * power).math(Math::Exp2));
    [radius * angle.math(Math::Cos), angle.eq(0).select(angle, radius * angle.math(Math::Sin))]
}

/// Takes the larger part from the half-angle formula, where nothing cancels, and the other from it.
pub(super) fn sqrt([re, im]: Parts) -> Parts {
    let (x, y) = (abs(re), abs(im));
    // Scaling by an even power of two keeps the sum from overflowing, or from losing denormal bits.
    let big = x.binary(Binary::Max, y).gt(1);
    let scale = big.select(x.like(0.25), 2f64.powi(60));
    let unscale = big.select(x.like(2.0), 2f64.powi(-30));
    let large = ((x * scale + norm([x * scale, y * scale])) * 0.5).math(Math::Sqrt) * unscale;
    let small = is_infinite(y).select(y, large.eq(0).select(large, y / (large * 2)));
    let large = is_infinite(y).select(y, large);
    let left = re.lt(0);
    [left.select(small, large), with_sign(left.select(large, small), im)]
}

/// `sinh x` and `cosh x`, each times a factor of at most 1.
fn times_hyperbolic([of_sinh, of_cosh]: Parts, x: Sym) -> Parts {
    let far = times_exp([of_sinh * with_sign(x.like(1.0), x), of_cosh], abs(x), 0.5);
    let is_far = abs(x).gt(exp_limit(x));
    [is_far.select(far[0], x.math(Math::Sinh) * of_sinh), is_far.select(far[1], x.math(Math::Cosh) * of_cosh)]
}

pub(super) fn sinh([re, im]: Parts) -> Parts {
    let [x, y] = times_hyperbolic([im.math(Math::Cos), im.math(Math::Sin)], re);
    [(!is_finite(im) & (re.eq(0) | is_infinite(re))).select(re, x), im.eq(0).select(im, y)]
}

pub(super) fn cosh([re, im]: Parts) -> Parts {
    let [y, x] = times_hyperbolic([im.math(Math::Sin), im.math(Math::Cos)], re);
    let y = im.eq(0).select(im * with_sign(re.like(1.0), re), (!is_finite(im) & re.eq(0)).select(re, y));
    [(!is_finite(im) & is_infinite(re)).select(abs(re), x), y]
}

/// `(tanh x + i tan y) / (1 + i tanh x tan y)`, multiplied out so that nothing overflows or cancels.
pub(super) fn tanh([re, im]: Parts) -> Parts {
    let angle = (is_infinite(re) & !is_finite(im)).select(with_sign(im.like(0.0), im), im);
    let (a, b, sech) = (float::tanh(re), angle.math(Math::Tan), re.like(1.0) / re.math(Math::Cosh));
    let below = a * b * (a * b) + 1;
    [re.eq(0).select(re, a * (b * b + 1) / below), im.eq(0).select(im, b * sech * sech / below)]
}

pub(super) fn times_i([re, im]: Parts) -> Parts {
    [-im, re]
}

pub(super) fn over_i([re, im]: Parts) -> Parts {
    [im, -re]
}

/// `sqrt(1 - z)` and `sqrt(1 + z)`, which keep the branch cuts right, and the imaginary part of `asin z`.
fn roots(z @ [re, im]: Parts) -> (Parts, Parts, Sym) {
    let ([a, b], [c, d]) = (sqrt([re.like(1.0) - re, -im]), sqrt([re + 1, im]));
    ([a, b], [c, d], with_sign(is_large(z).select(ln_norm(z) + LN_2, (a * d - b * c).math(Math::Asinh)), im))
}

pub(super) fn asin(z @ [re, im]: Parts) -> Parts {
    let ([a, b], [c, d], height) = roots(z);
    [re.eq(0).select(re, re.binary(Binary::Atan2, is_large(z).select(abs(im), a * c - b * d))), height]
}

pub(super) fn acos(z @ [re, im]: Parts) -> Parts {
    let ([a, _], [c, _], height) = roots(z);
    let angle = is_large(z).select(abs(im).binary(Binary::Atan2, re), a.binary(Binary::Atan2, c) * 2);
    [re.eq(0).select(re.like(FRAC_PI_2), angle), -height]
}

pub(super) fn acosh(z: Parts) -> Parts {
    let [re, im] = acos(z);
    [abs(im), with_sign(re, z[1])]
}

pub(super) fn atanh(z @ [re, im]: Parts) -> Parts {
    let (x, y) = (abs(re), abs(im));
    let near = x.like(1.0) - x;
    let usual = (x * 4 / (near * near + y * y)).math(Math::Ln1p) * 0.25;
    // Beside the pole `y * y` underflows, and far from it the result is `1 / z` plus a quarter turn.
    let at_pole = (x.like(LN_2) - y.math(Math::Ln)) * 0.5;
    let half_norm = norm([x * 0.5, y * 0.5]);
    let far = x * 0.25 / half_norm / half_norm;
    let real = is_large(z).select(far, (near.eq(0) & y.lt(epsilon(y))).select(at_pole, usual));
    let real = (is_infinite(x) | is_infinite(y) | x.eq(0)).select(x.like(0.0), real);
    let angle = (y * 2).binary(Binary::Atan2, near * (x + 1) - y * y) * 0.5;
    let is_quarter_turn = is_infinite(y) | (is_large(z) & !x.is_nan() & !y.is_nan());
    [with_sign(real, re), with_sign(is_quarter_turn.select(y.like(FRAC_PI_2), angle), im)]
}
