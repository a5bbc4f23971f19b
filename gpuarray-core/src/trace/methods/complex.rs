//! Complex arithmetic and methods. Arithmetic uses the textbook formulas, as `num-complex` does, and so agrees with it
//! bit for bit.

use super::Method as M;
use super::complex_functions::{acos, acosh, asin, atanh, cosh, exp, ln, over_i, powf, sinh, sqrt, tanh, times_i};
use super::exponent::{format, scale, split_complex};
use super::float::{is_finite, is_infinite};
use super::integer::power;
use crate::element::{Scalar, Type};
use crate::ir::{Binary, Math};
use crate::trace::Sym;

pub(super) type Parts = [Sym; 2];

fn multiply([a, b]: Parts, [c, d]: Parts) -> Parts {
    [a * c - b * d, a * d + b * c]
}

fn norm_sqr([re, im]: Parts) -> Sym {
    re * re + im * im
}

fn divide([a, b]: Parts, [c, d]: Parts) -> Parts {
    let norm = norm_sqr([c, d]);
    [(a * c + b * d) / norm, (b * c - a * d) / norm]
}

fn inverse([re, im]: Parts) -> Parts {
    let norm = norm_sqr([re, im]);
    [re / norm, -im / norm]
}

/// Gives `quotient`, which is `a / b` by the textbook formula, unless a step of that has left the range of the type.
/// Then it divides again with both scaled by powers of two.
fn rescue_quotient(quotient: Sym, a: Parts, b: Parts) -> Sym {
    let (scalar, larger) =
        (b[0].scalar(), |[re, im]: Parts| re.math(Math::Abs).binary(Binary::Max, im.math(Math::Abs)));
    // Under this, what underflows is more than a rounding error.
    let (fraction, bias) = if scalar == Scalar::F16 { (0, 15) } else { format(scalar) };
    let least = 2f64.powi(fraction as i32 + 1 - bias);
    let is_in_range = |size: Sym| size.ge(least) & is_finite(size);
    let above @ [re, im] = multiply(a, [b[0], -b[1]]);
    let is_sound =
        is_in_range(norm_sqr(b)) & (is_in_range(larger(above)) | larger(a).eq(0)) & !re.is_nan() & !im.is_nan();
    (!is_sound & larger(b).ne(0)).replace(quotient, || {
        let [a, b] = [a, b].map(|z| z.map(Sym::widen));
        // An infinite divisor has only a direction, and makes a finite number zero.
        let is_endless = is_infinite(larger(b));
        let b =
            b.map(|part| is_endless.select(is_infinite(part).cast(part.scalar()).binary(Binary::CopySign, part), part));
        let [(a, up), (b, down)] = [a, b].map(split_complex);
        let parts = divide(a, b).map(|part| is_endless.select(part * 0.0, scale(part, up - down)).cast(scalar));
        Sym::make(quotient.ty(), parts)
    })
}

/// `a / b` on whole arrays, where `b` is complex. Unlike `num-complex`'s, it overflows only if the result does.
pub(in crate::trace) fn scaled_quotient(a: Sym, b: Sym) -> Sym {
    let parts = if a.ty().scalar().is_some() { [a, a.like(0.0)] } else { a.parts() };
    rescue_quotient(arithmetic(Binary::Div, a, b), parts, b.parts())
}

/// `+`, `-`, `*` or `/`, of which one operand may be real.
pub(in crate::trace) fn arithmetic(op: Binary, a: Sym, b: Sym) -> Sym {
    let parts = |z: Sym| z.ty().scalar().is_none().then(|| z.parts::<2>());
    let result = match (op, parts(a), parts(b)) {
        (Binary::Mul, Some(a), Some(b)) => multiply(a, b),
        (Binary::Div, Some(a), Some(b)) => divide(a, b),
        (_, Some(a), Some(b)) => [0, 1].map(|k| a[k].binary(op, b[k])),
        (Binary::Add | Binary::Sub, Some([re, im]), None) => [re.binary(op, b), im],
        (_, Some(a), None) => a.map(|part| part.binary(op, b)),
        (Binary::Add, None, Some([re, im])) => [a + re, im],
        (Binary::Sub, None, Some([re, im])) => [a - re, a.like(0.0) - im],
        (Binary::Mul, None, Some(b)) => b.map(|part| a * part),
        (_, None, Some([re, im])) => {
            let norm = norm_sqr([re, im]);
            [a * re / norm, a.like(0.0) - a * im / norm]
        }
        (_, None, None) => unreachable!("one operand is complex"),
    };
    Sym::make(if a.ty().scalar().is_none() { a.ty() } else { b.ty() }, result)
}

pub(super) fn norm([re, im]: Parts) -> Sym {
    re.binary(Binary::Hypot, im)
}

pub(super) fn arg([re, im]: Parts) -> Sym {
    im.binary(Binary::Atan2, re)
}

fn from_polar(radius: Sym, angle: Sym) -> Parts {
    [radius * angle.math(Math::Cos), radius * angle.math(Math::Sin)]
}

pub(super) fn method(method: M, args: &[Sym], result: Type) -> Option<Sym> {
    let (x, y) = (args[0], args[args.len() - 1]);
    let make = |parts: Parts| Sym::make(result, parts);
    match method {
        M::new => return Some(make([x, y])),
        M::from_polar => return Some(make(from_polar(x, y))),
        M::cis => return Some(make(from_polar(x.like(1.0), x))),
        _ => {}
    }
    let z @ [re, im] = x.parts();
    let one = || make([re.like(1.0), re.like(0.0)]);
    let raise = |exponent| power(one(), x, exponent, |a, b| arithmetic(Binary::Mul, a, b));
    // Functions of several steps compute halves in `f32` throughout.
    let through =
        |function: &dyn Fn(Parts) -> Parts| make(function(z.map(Sym::widen)).map(|part| part.cast(re.scalar())));
    let is_nan = || re.is_nan() | im.is_nan();
    let value = match method {
        M::conj => make([re, -im]),
        M::norm => norm(z),
        M::norm_sqr => norm_sqr(z),
        M::l1_norm => re.math(Math::Abs) + im.math(Math::Abs),
        M::arg => arg(z),
        M::to_polar => Sym::tuple([norm(z), arg(z)]),
        M::scale => arithmetic(Binary::Mul, x, y),
        M::unscale => arithmetic(Binary::Div, x, y),
        M::inv => make(inverse(z)),
        M::is_zero => re.eq(0) & im.eq(0),
        M::is_nan => is_nan(),
        M::is_finite => is_finite(re) & is_finite(im),
        M::is_infinite => !is_nan() & (is_infinite(re) | is_infinite(im)),
        M::powu => raise(y),
        M::powi => {
            let magnitude = y
                .known()
                .map_or_else(|| y.lt(0).select(-y, y).unsigned(), |n| Sym::bits(Scalar::U32, n.unsigned_abs() as u64));
            let base = y.lt(0).select(rescue_quotient(make(inverse(z)), one().parts(), z), x);
            power(one(), base, magnitude, |a, b| arithmetic(Binary::Mul, a, b))
        }
        M::powf => y.eq(0).select(one(), through(&|z| powf(z, y.widen()))),
        M::powc => (y.part(0).eq(0) & y.part(1).eq(0))
            .select(one(), through(&|z| exp(multiply(y.parts().map(Sym::widen), ln(z))))),
        M::exp => through(&exp),
        M::ln => through(&ln),
        M::sqrt => through(&sqrt),
        M::sinh => through(&sinh),
        M::cosh => through(&cosh),
        M::tanh => through(&tanh),
        M::sin => through(&|z| over_i(sinh(times_i(z)))),
        M::cos => through(&|z| cosh(times_i(z))),
        M::tan => through(&|z| over_i(tanh(times_i(z)))),
        M::asin => through(&asin),
        M::acos => through(&acos),
        M::atan => through(&|z| over_i(atanh(times_i(z)))),
        M::asinh => through(&|z| over_i(asin(times_i(z)))),
        M::acosh => through(&acosh),
        M::atanh => through(&atanh),
        _ => return None,
    };
    Some(if super::DIFFERENTIATED.contains(&method) { value.standing_for(method, args) } else { value })
}
