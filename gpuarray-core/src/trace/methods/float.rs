//! The methods of the floating-point types.

use super::Method as M;
use super::integer::power;
use crate::element::Scalar;
use crate::ir::{Binary, Math};
use crate::trace::Sym;

/// The bits of the least positive normal number.
fn least_normal(scalar: Scalar) -> u64 {
    1 << match scalar {
        Scalar::BF16 => 7,
        Scalar::F16 => 10,
        Scalar::F32 => 23,
        _ => 52,
    }
}

fn sign_bit(x: Sym) -> Sym {
    x.bitcast(x.scalar().signed()).lt(0)
}

pub(super) fn is_finite(x: Sym) -> Sym {
    x.math(Math::Abs).lt(f64::INFINITY)
}

pub(super) fn is_infinite(x: Sym) -> Sym {
    x.math(Math::Abs).eq(f64::INFINITY)
}

fn next_up(x: Sym) -> Sym {
    let bits = x.unsigned();
    let next = x.eq(0).select(bits.like(1.0), sign_bit(x).select(bits - 1, bits + 1));
    x.lt(f64::INFINITY).select(next.bitcast(x.scalar()), x)
}

/// Repeated multiplication loses about half a unit in the last place for each power, so it serves
/// only small, known exponents.
fn powi(x: Sym, exponent: Sym) -> Sym {
    let multiply_out = |base, n: i128| power(x.like(1.0), base, Sym::bits(Scalar::U32, n as u64), |a, b| a * b);
    match exponent.known() {
        Some(n @ 0..=16) => multiply_out(x, n),
        Some(n @ -8..0) => multiply_out(x.like(1.0) / x, -n),
        _ if x.scalar() == Scalar::F64 => x.binary(Binary::Pow, exponent.cast(Scalar::F64)),
        // An `f32` holds only 24 bits of the exponent, so a larger one is applied in two parts.
        _ => {
            let high = exponent / (1 << 24) * (1 << 24);
            let [high, low] = [high, exponent - high].map(|part| x.binary(Binary::Pow, part.cast(Scalar::F32)));
            high * low
        }
    }
}

/// `(a + b) / 2` with neither overflow nor a lost bit.
fn midpoint(a: Sym, b: Sym) -> Sym {
    let sum = a + b;
    is_finite(sum).select(sum / 2, a / 2 + b / 2)
}

/// Some OpenCL libraries stop one unit short of 1, even at infinity.
pub(super) fn tanh(x: Sym) -> Sym {
    x.math(Math::Abs).gt(20).select(x.like(1.0).binary(Binary::CopySign, x), x.math(Math::Tanh))
}

/// Some OpenCL libraries lose the sign of a result that underflows. Left of zero it alternates.
fn gamma(x: Sym) -> Sym {
    let (result, half) = (x.math(Math::Gamma), x * 0.5);
    result.eq(0).select((half - half.math(Math::Floor)).gt(0.5).select(x.like(-0.0), 0), result)
}

pub(super) fn method(method: M, args: &[Sym]) -> Option<Sym> {
    let x = args[0];
    let scalar = x.scalar();
    let magnitude = || x.unsigned() & (u64::MAX >> (65 - scalar.bits()));
    // These depend on the type's own bits. The rest compute a half in `f32` and round once.
    Some(match method {
        M::is_sign_negative => sign_bit(x),
        M::is_sign_positive => !sign_bit(x),
        M::is_normal => is_finite(x) & magnitude().ge(least_normal(scalar)),
        M::is_subnormal => x.ne(0) & magnitude().lt(least_normal(scalar)),
        M::is_nan => x.is_nan(),
        M::is_finite => is_finite(x),
        M::is_infinite => is_infinite(x),
        M::next_up => next_up(x),
        M::next_down => -next_up(-x),
        M::exp if scalar.is_half() => x.math(Math::ExpOfHalf),
        M::sin_cos => Sym::tuple([x.math(Math::Sin), x.math(Math::Cos)]),
        _ => widened(method, &args.iter().map(|arg| arg.widen()).collect::<Vec<_>>())?.cast(scalar),
    })
}

fn widened(method: M, args: &[Sym]) -> Option<Sym> {
    let (x, y) = (args[0], args[args.len() - 1]);
    Some(match method {
        M::powf => x.binary(Binary::Pow, y),
        M::powi => powi(x, y),
        M::atan2 => x.binary(Binary::Atan2, y),
        M::hypot => x.binary(Binary::Hypot, y),
        M::copysign => x.binary(Binary::CopySign, y),
        M::mul_add => x.fma(args[1], y),
        M::log => x.math(Math::Ln) / y.math(Math::Ln),
        M::recip => x.like(1.0) / x,
        M::fract => x - x.math(Math::Trunc),
        M::signum => x.is_nan().select(x, x.like(1.0).binary(Binary::CopySign, x)),
        M::midpoint => midpoint(x, y),
        M::to_degrees => x * 1f64.to_degrees(),
        M::to_radians => x * 1f64.to_radians(),
        M::div_euclid => {
            let quotient = (x / y).math(Math::Trunc);
            (x % y).lt(0).select(y.gt(0).select(quotient - 1, quotient + 1), quotient)
        }
        M::rem_euclid => {
            let left = x % y;
            left.lt(0).select(left + y.math(Math::Abs), left)
        }
        M::tanh => tanh(x),
        M::gamma => gamma(x),
        _ => x.math(Math::named(method.name())?),
    })
}
