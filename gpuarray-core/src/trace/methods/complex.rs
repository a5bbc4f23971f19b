//! Complex arithmetic and functions. Arithmetic uses the textbook formulas, as `num-complex` does,
//! and so agrees with it bit for bit.

use super::float::{self, is_finite, is_infinite};
use super::integer::power;
use crate::element::{Scalar, Type};
use crate::ir::{Binary, Math};
use crate::trace::Sym;

type Parts = [Sym; 2];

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

fn norm([re, im]: Parts) -> Sym {
    re.binary(Binary::Hypot, im)
}

fn arg([re, im]: Parts) -> Sym {
    im.binary(Binary::Atan2, re)
}

fn from_polar(radius: Sym, angle: Sym) -> Parts {
    [radius * angle.math(Math::Cos), radius * angle.math(Math::Sin)]
}

fn exp([re, im]: Parts) -> Parts {
    // A radius of zero hides the angle, even an infinite one; an angle of zero hides the radius.
    let angle = (re.eq(f64::NEG_INFINITY) & !is_finite(im)).select(im.like(0.0), im);
    let [x, y] = from_polar(re.math(Math::Exp), angle);
    [x, im.eq(0).select(im, y)]
}

fn ln(z: Parts) -> Parts {
    [norm(z).math(Math::Ln), arg(z)]
}

/// Takes the larger part from the half-angle formula, where nothing cancels, and the other from it.
fn sqrt([re, im]: Parts) -> Parts {
    let (x, y) = (re.math(Math::Abs), im.math(Math::Abs));
    // Scaling by an even power of two keeps the sum from overflowing, or from losing denormal bits.
    let big = x.binary(Binary::Max, y).gt(1);
    let scale = big.select(x.like(0.25), f64::from(1 << 30) * f64::from(1 << 30));
    let unscale = big.select(x.like(2.0), 1.0 / f64::from(1 << 30));
    let large = ((x * scale + norm([x * scale, y * scale])) * 0.5).math(Math::Sqrt) * unscale;
    let small = is_infinite(y).select(y, large.eq(0).select(large, y / (large * 2)));
    let large = is_infinite(y).select(y, large);
    let left = re.lt(0);
    [left.select(small, large), left.select(large, small).binary(Binary::CopySign, im)]
}

fn sinh([re, im]: Parts) -> Parts {
    [re.math(Math::Sinh) * im.math(Math::Cos), re.math(Math::Cosh) * im.math(Math::Sin)]
}

fn cosh([re, im]: Parts) -> Parts {
    [re.math(Math::Cosh) * im.math(Math::Cos), re.math(Math::Sinh) * im.math(Math::Sin)]
}

/// `(tanh x + i tan y) / (1 + i tanh x tan y)`, multiplied out so that nothing overflows or cancels.
fn tanh([re, im]: Parts) -> Parts {
    let (a, b, sech) = (float::tanh(re), im.math(Math::Tan), re.like(1.0) / re.math(Math::Cosh));
    let below = a * b * (a * b) + 1;
    [a * (b * b + 1) / below, b * sech * sech / below]
}

fn times_i([re, im]: Parts) -> Parts {
    [-im, re]
}

fn over_i([re, im]: Parts) -> Parts {
    [im, -re]
}

fn asinh(z: Parts) -> Parts {
    over_i(asin(times_i(z)))
}

/// The inverse functions go through `sqrt(1 - z)` and `sqrt(1 + z)`, which keeps the branch cuts right.
fn roots([re, im]: Parts) -> (Parts, Parts) {
    (sqrt([re.like(1.0) - re, -im]), sqrt([re + 1, im]))
}

fn asin(z: Parts) -> Parts {
    let ([a, b], [c, d]) = roots(z);
    [z[0].binary(Binary::Atan2, a * c - b * d), (a * d - b * c).math(Math::Asinh)]
}

fn acos(z: Parts) -> Parts {
    let ([a, b], [c, d]) = roots(z);
    [a.binary(Binary::Atan2, c) * 2, (c * b - d * a).math(Math::Asinh)]
}

fn acosh(z: Parts) -> Parts {
    let [re, im] = acos(z);
    [im.math(Math::Abs), re.binary(Binary::CopySign, z[1])]
}

fn atanh([re, im]: Parts) -> Parts {
    let x = re.math(Math::Abs);
    let near = x.like(1.0) - x;
    let real = (x * 4 / norm_sqr([near, im])).math(Math::Ln1p) * 0.25;
    [real.binary(Binary::CopySign, re), (im * 2).binary(Binary::Atan2, near * (x + 1) - im * im) * 0.5]
}

pub(super) fn method(name: &str, args: &[Sym], result: Type) -> Option<Sym> {
    let (x, y) = (args[0], args[args.len() - 1]);
    let make = |parts: Parts| Sym::make(result, parts);
    match name {
        "new" => return Some(make([x, y])),
        "from_polar" => return Some(make(from_polar(x, y))),
        "cis" => return Some(make(from_polar(x.like(1.0), x))),
        _ => {}
    }
    let z @ [re, im] = x.parts();
    let one = || make([re.like(1.0), re.like(0.0)]);
    let raise = |exponent| power(one(), x, exponent, |a, b| arithmetic(Binary::Mul, a, b));
    // Functions of several steps compute halves in `f32` throughout.
    let through =
        |function: &dyn Fn(Parts) -> Parts| make(function(z.map(Sym::widen)).map(|part| part.cast(re.scalar())));
    let is_nan = || re.is_nan() | im.is_nan();
    Some(match name {
        "conj" => make([re, -im]),
        "norm" => norm(z),
        "norm_sqr" => norm_sqr(z),
        "l1_norm" => re.math(Math::Abs) + im.math(Math::Abs),
        "arg" => arg(z),
        "to_polar" => Sym::tuple([norm(z), arg(z)]),
        "scale" => arithmetic(Binary::Mul, x, y),
        "unscale" => arithmetic(Binary::Div, x, y),
        "inv" => make(inverse(z)),
        "is_zero" => re.eq(0) & im.eq(0),
        "is_nan" => is_nan(),
        "is_finite" => is_finite(re) & is_finite(im),
        "is_infinite" => !is_nan() & (is_infinite(re) | is_infinite(im)),
        "powu" => raise(y),
        "powi" => {
            let magnitude = y
                .known()
                .map_or_else(|| y.lt(0).select(-y, y).unsigned(), |n| Sym::bits(Scalar::U32, n.unsigned_abs() as u64));
            let base = y.lt(0).select(make(inverse(z)), x);
            power(one(), base, magnitude, |a, b| arithmetic(Binary::Mul, a, b))
        }
        "powf" => {
            y.eq(0).select(one(), through(&|z| from_polar(norm(z).binary(Binary::Pow, y.widen()), arg(z) * y.widen())))
        }
        "powc" => (y.part(0).eq(0) & y.part(1).eq(0))
            .select(one(), through(&|z| exp(multiply(y.parts().map(Sym::widen), ln(z))))),
        "exp" => through(&exp),
        "ln" => through(&ln),
        "sqrt" => through(&sqrt),
        "sinh" => through(&sinh),
        "cosh" => through(&cosh),
        "tanh" => through(&tanh),
        "sin" => through(&|z| over_i(sinh(times_i(z)))),
        "cos" => through(&|z| cosh(times_i(z))),
        "tan" => through(&|z| over_i(tanh(times_i(z)))),
        "asin" => through(&asin),
        "acos" => through(&acos),
        "atan" => through(&|z| over_i(atanh(times_i(z)))),
        "asinh" => through(&asinh),
        "acosh" => through(&acosh),
        "atanh" => through(&atanh),
        _ => return None,
    })
}
