//! The methods of glam's vectors and masks. A method that glam lacks for the type is some trait's, and is refused.

use glam::{Vec3A, Vec4};

use super::super::conversions::from_scalars;
use super::super::float::is_finite;
use super::super::numbers::by_receiver;
use super::super::{Invocation, Method as M};
use super::{each, items, pairwise};
use crate::element::Element;
use crate::ir::{Binary, Math};
use crate::trace::{Handle, Sym};

pub(super) fn add(a: Sym, b: Sym) -> Sym {
    pairwise(a, b, &|a, b| a + b)
}

pub(super) fn subtract(a: Sym, b: Sym) -> Sym {
    pairwise(a, b, &|a, b| a - b)
}

pub(super) fn multiply(a: Sym, b: Sym) -> Sym {
    pairwise(a, b, &|a, b| a * b)
}

fn fold(vector: Sym, step: impl Fn(Sym, Sym) -> Sym) -> Sym {
    items(vector).into_iter().reduce(step).expect("a vector has items")
}

pub(super) fn dot(a: Sym, b: Sym) -> Sym {
    fold(multiply(a, b), |a, b| a + b)
}

pub(super) fn cross([x, y, z]: [Sym; 3], [a, b, c]: [Sym; 3]) -> [Sym; 3] {
    [y * c - b * z, z * a - c * x, x * b - a * y]
}

pub(super) fn length(vector: Sym) -> Sym {
    dot(vector, vector).math(Math::Sqrt)
}

fn reciprocal(x: Sym) -> Sym {
    x.like(1.0) / x
}

pub(super) fn normalize(vector: Sym) -> Sym {
    multiply(vector, reciprocal(length(vector)))
}

pub(super) fn lerp(from: Sym, to: Sym, share: Sym) -> Sym {
    add(multiply(from, share.like(1.0) - share), multiply(to, share))
}

/// `is_finite` or `is_nan` of some scalars.
pub(super) fn classify(method: M, scalars: Vec<Sym>) -> Option<Sym> {
    match method {
        M::is_finite => scalars.into_iter().map(is_finite).reduce(|all, next| all & next),
        _ => scalars.into_iter().map(Sym::is_nan).reduce(|any, next| any | next),
    }
}

// glam's give the second operand if either is NaN.
fn least(a: Sym, b: Sym) -> Sym {
    a.lt(b).select(a, b)
}

fn greatest(a: Sym, b: Sym) -> Sym {
    a.gt(b).select(a, b)
}

pub fn trace(call: Invocation) -> Option<Handle> {
    let (result, make) = (call.result(), |items: Vec<Sym>| Sym::make(call.result(), items));
    if call.method == M::map {
        return Some(make(Vec::from_iter(items(call.sym(0)).into_iter().map(|it| call.function().give([it])))).into());
    }
    let (args, len) = (call.syms(), result.part_count());
    let value = match call.method {
        M::new => make(args),
        M::splat => make(vec![args[0]; len]),
        M::from_array => make(items(args[0])),
        M::from_angle if len == 2 => make(vec![args[0].math(Math::Cos), args[0].math(Math::Sin)]),
        M::select => make((0..len).map(|k| args[0].part(k).select(args[1].part(k), args[2].part(k))).collect()),
        M::from_angle => return None,
        _ => of_any(call, &args).or_else(|| of_floats(call, &args))?,
    };
    Some(value.into())
}

fn of_any(call: Invocation, args: &[Sym]) -> Option<Sym> {
    let (x, y, result) = (args[0], args[args.len() - 1], call.result());
    let (all, make) = (items(x), |items: Vec<Sym>| Sym::make(result, items));
    let (len, is_signed) = (all.len(), all[0].scalar().is_signed() || all[0].scalar().is_float());
    let compare = |test: fn(Sym, Sym) -> Sym| make((0..len).map(|k| test(all[k], y.part(k))).collect());
    let with = |k: usize| (k < len).then(|| make((0..len).map(|n| if n == k { y } else { all[n] }).collect()));
    Some(match call.method {
        M::any => fold(x, |a, b| a | b),
        M::all => fold(x, |a, b| a & b),
        M::extend if len < 4 => make([all, vec![y]].concat()),
        M::truncate if len > 2 => make(all[..len - 1].to_vec()),
        M::with_x => with(0)?,
        M::with_y => with(1)?,
        M::with_z => with(2)?,
        M::with_w => with(3)?,
        M::dot | M::length_squared => dot(x, y),
        M::cross if len == 3 => make(cross(x.parts(), y.parts()).to_vec()),
        M::min => pairwise(x, y, &least),
        M::max => pairwise(x, y, &greatest),
        M::clamp => pairwise(pairwise(x, args[1], &greatest), y, &least),
        M::min_element => fold(x, least),
        M::max_element => fold(x, greatest),
        M::element_sum => fold(x, |a, b| a + b),
        M::element_product => fold(x, |a, b| a * b),
        M::cmpeq => compare(Sym::eq),
        M::cmpne => compare(Sym::ne),
        M::cmplt => compare(Sym::lt),
        M::cmple => compare(Sym::le),
        M::cmpgt => compare(Sym::gt),
        M::cmpge => compare(Sym::ge),
        M::abs | M::signum | M::div_euclid | M::rem_euclid if is_signed => by_item(call.method, args)?,
        M::distance_squared if is_signed => dot(subtract(x, y), subtract(x, y)),
        M::perp if is_signed && len == 2 => make(vec![-all[1], all[0]]),
        M::perp_dot if is_signed && len == 2 => all[0] * y.part(1) - all[1] * y.part(0),
        M::rotate if is_signed && len == 2 => {
            make(vec![all[0] * y.part(0) - all[1] * y.part(1), all[1] * y.part(0) + all[0] * y.part(1)])
        }
        method if method == M::to_array || method.name().starts_with("as_") => {
            (result.part_count() == len && result != x.ty()).then(|| from_scalars(result, &mut all.into_iter()))?
        }
        _ => return None,
    })
}

/// The method of numbers that has the same name, on each item of the arguments that are vectors.
fn by_item(method: M, args: &[Sym]) -> Option<Sym> {
    let one = |k: usize| {
        let args = Vec::from_iter(args.iter().map(|arg| if arg.ty().scalar().is_some() { *arg } else { arg.part(k) }));
        by_receiver(method, &args, args[0].ty())
    };
    (0..args[0].ty().part_count()).map(one).collect::<Option<Vec<_>>>().map(|items| Sym::make(args[0].ty(), items))
}

fn of_floats(call: Invocation, args: &[Sym]) -> Option<Sym> {
    let (x, y, len) = (args[0], args[args.len() - 1], args[0].ty().part_count());
    let has_direction = || {
        let scale = reciprocal(length(x));
        is_finite(scale) & scale.gt(0)
    };
    let stretched = |to: Sym| multiply(to, pairwise(x, length(x), &|a, b| a / b));
    let at_least = |least: Sym, otherwise: Sym| dot(x, x).lt(least * least).select(stretched(least), otherwise);
    let at_most = |most: Sym| dot(x, x).gt(most * most).select(stretched(most), x);
    let projection = || multiply(y, dot(x, y) / dot(y, y));
    Some(match call.method {
        // With some of the host's vector instructions, these two round ties to even.
        M::round if [Vec4::TYPE, Vec3A::TYPE].contains(&x.ty()) && Vec4::splat(0.5).round().x == 0.0 => {
            each(x, &|x| x.math(Math::RoundEven))
        }
        M::round
        | M::floor
        | M::ceil
        | M::trunc
        | M::fract
        | M::exp
        | M::powf
        | M::recip
        | M::copysign
        | M::mul_add => by_item(call.method, args)?,
        M::fract_gl => each(x, &|x| x - x.math(Math::Floor)),
        M::is_finite | M::is_nan => classify(call.method, items(x))?,
        M::length => length(x),
        M::length_recip => reciprocal(length(x)),
        M::distance => length(subtract(x, y)),
        M::normalize => normalize(x),
        M::try_normalize => has_direction().then_some(call.result(), normalize(x)),
        M::normalize_or => has_direction().select(normalize(x), y),
        M::normalize_or_zero => has_direction().select(normalize(x), Sym::zero(x.ty())),
        M::is_normalized => (dot(x, x) - 1.0).math(Math::Abs).le(2e-4),
        M::lerp => lerp(x, args[1], y),
        M::midpoint => each(add(x, y), &|sum| sum * 0.5),
        M::abs_diff_eq => {
            items(subtract(x, args[1])).into_iter().map(|it| it.math(Math::Abs).le(y)).reduce(|a, b| a & b)?
        }
        M::clamp_length => at_least(args[1], at_most(y)),
        M::clamp_length_min => at_least(y, x),
        M::clamp_length_max => at_most(y),
        M::project_onto => projection(),
        M::reject_from => subtract(x, projection()),
        M::reflect => subtract(x, multiply(dot(x, y) * 2.0, y)),
        M::refract => {
            let (normal, one) = (args[1], y.like(1.0));
            let cosine = dot(normal, x);
            let square = one - y * y * (one - cosine * cosine);
            let bent = subtract(multiply(y, x), multiply(y * cosine + square.math(Math::Sqrt), normal));
            square.ge(0).select(bent, Sym::zero(x.ty()))
        }
        M::angle_between if len == 3 => {
            let cosine = dot(x, y) / (length(x) * length(y));
            cosine
                .math(Math::Abs)
                .gt(1)
                .select(cosine.like(1.0).binary(Binary::CopySign, cosine), cosine)
                .math(Math::Acos)
        }
        M::to_angle if len == 2 => x.part(1).binary(Binary::Atan2, x.part(0)),
        _ => return None,
    })
}
