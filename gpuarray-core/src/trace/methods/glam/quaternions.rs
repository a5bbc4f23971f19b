//! The methods of glam's quaternions, whose items are x, y, z and then the real part w.

use super::super::{Invocation, Method as M};
use super::vectors::{add, classify, cross, dot, length, lerp, multiply, normalize};
use super::{each, items};
use crate::element::Scalar;
use crate::ir::Math;
use crate::trace::{Handle, Sym};

/// The rotation by `angle` about a unit axis.
pub(super) fn about(axis: [Sym; 3], angle: Sym) -> [Sym; 4] {
    let half = angle * 0.5;
    let [x, y, z] = axis.map(|it| it * half.math(Math::Sin));
    [x, y, z, half.math(Math::Cos)]
}

/// The columns of a unit quaternion's matrix.
pub(super) fn rotation([x, y, z, w]: [Sym; 4]) -> [Vec<Sym>; 3] {
    let (axis, twice) = ([x, y, z], |a: Sym, b: Sym| a * (b + b));
    let entry = |column: usize, row: usize| {
        let (next, last) = (axis[(column + 1) % 3], axis[(column + 2) % 3]);
        match (row + 3 - column) % 3 {
            0 => w.like(1.0) - (twice(next, next) + twice(last, last)),
            1 => twice(axis[column], next) + twice(w, last),
            _ => twice(axis[column], last) - twice(w, next),
        }
    };
    [0, 1, 2].map(|column| (0..3).map(|row| entry(column, row)).collect())
}

/// A quaternion times another, or turning a vector.
pub(super) fn product(a: Sym, b: Sym) -> Sym {
    let (u, w, v): ([Sym; 3], _, [Sym; 3]) = (a.parts(), a.part(3), b.parts());
    let (across, inner) = (cross(u, v), |a: [Sym; 3], b: [Sym; 3]| a[0] * b[0] + a[1] * b[1] + a[2] * b[2]);
    if b.ty().part_count() == 3 {
        let (kept, along) = (w * w - inner(u, u), inner(v, u) * 2.0);
        return Sym::make(b.ty(), [0, 1, 2].map(|k| v[k] * kept + u[k] * along + across[k] * (w * 2.0)));
    }
    let [x, y, z] = [0, 1, 2].map(|k| w * v[k] + u[k] * b.part(3) + across[k]);
    Sym::make(b.ty(), [x, y, z, w * b.part(3) - inner(u, v)])
}

/// `lerp` or `slerp`, the shorter way round.
fn between(from: Sym, to: Sym, share: Sym, is_spherical: bool) -> Sym {
    let cosine = dot(from, to);
    let to = cosine.lt(0).select(each(to, &|it| -it), to);
    let (straight, cosine) = (normalize(lerp(from, to, share)), cosine.math(Math::Abs));
    let epsilon = if cosine.scalar() == Scalar::F32 { f32::EPSILON.into() } else { f64::EPSILON };
    (Sym::boolean(is_spherical) & cosine.le(1.0 - epsilon)).replace(straight, || {
        let angle = cosine.math(Math::Acos);
        let weight = |share: Sym| (angle * share).math(Math::Sin) / angle.math(Math::Sin);
        add(multiply(from, weight(share.like(1.0) - share)), multiply(to, weight(share)))
    })
}

pub fn trace(call: Invocation) -> Option<Handle> {
    let (args, result) = (call.syms(), call.result());
    let (x, y, make) = (args[0], args[args.len() - 1], |items: &[Sym]| Sym::make(result, items.iter().copied()));
    let about_axis = |axis: usize| make(&about([0, 1, 2].map(|k| x.like(f64::from(k == axis))), x));
    let value = match call.method {
        M::from_xyzw => make(&args),
        M::from_array | M::from_vec4 | M::to_array => make(&items(x)),
        M::from_axis_angle => make(&about(x.parts(), y)),
        M::from_scaled_axis => {
            let angle = length(x);
            make(&about(x.parts().map(|it| angle.eq(0).select(it.like(0.0), it / angle)), angle))
        }
        M::from_rotation_x => about_axis(0),
        M::from_rotation_y => about_axis(1),
        M::from_rotation_z => about_axis(2),
        M::xyz => make(&x.parts::<3>()),
        M::conjugate | M::inverse => make(&[-x.part(0), -x.part(1), -x.part(2), x.part(3)]),
        M::dot | M::length_squared => dot(x, y),
        M::length => length(x),
        M::normalize => normalize(x),
        M::is_finite | M::is_nan => classify(call.method, items(x))?,
        M::lerp | M::slerp => between(x, args[1], y, call.method == M::slerp),
        M::mul_vec3 | M::mul_quat => product(x, y),
        _ => return None,
    };
    Some(value.into())
}
