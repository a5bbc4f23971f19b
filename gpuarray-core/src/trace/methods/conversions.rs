//! `from`, `into` and `clone` among the library's types.

use super::{Invocation, Method as M};
use crate::element::Type;
use crate::trace::{Handle, Sym};

/// The scalars of a value, in order.
pub(in crate::trace) fn scalars(value: Sym) -> Vec<Sym> {
    match value.ty().part_count() {
        0 => vec![value],
        count => (0..count).flat_map(|k| scalars(value.part(k))).collect(),
    }
}

/// A value from as many of `scalars` as it takes, each cast to its place.
pub(super) fn from_scalars(ty: Type, scalars: &mut impl Iterator<Item = Sym>) -> Sym {
    match ty.scalar() {
        Some(scalar) => scalars.next().expect("there are enough").cast(scalar),
        None => Sym::make(ty, Vec::from_iter((0..ty.part_count()).map(|k| from_scalars(ty.part(k).0, scalars)))),
    }
}

pub fn trace(call: Invocation) -> Option<Handle> {
    let (x, result) = (call.sym(0), call.result());
    let value = match x.ty() {
        ty if ty == result || call.method == M::clone => x,
        ty if result.is_option() && ty == result.held() => Sym::some(result, x),
        ty if result.complex_part().is_some() && ty == result.part(0).0 => Sym::make(result, [x, x.like(0.0)]),
        // Numbers widen, and tuples, arrays and vectors are put together in another way.
        ty if ty.scalar_count() == result.scalar_count() && !ty.has_enum() && !result.has_enum() => {
            from_scalars(result, &mut scalars(x).into_iter())
        }
        _ => return None,
    };
    Some(value.into())
}
