//! Comparisons that give an `Ordering`, and its methods.

use std::cmp::Ordering;

use super::{Invocation, Method as M};
use crate::element::{Element, Scalar};
use crate::trace::equality::{equal, less};
use crate::trace::{Handle, Sym};

pub(super) fn is_less(a: Sym, b: Sym) -> Sym {
    less(a, b, Sym::boolean(false))
}

fn compare(a: Sym, b: Sym) -> Sym {
    Sym::make(Ordering::TYPE, [is_less(b, a).cast(Scalar::I8) - is_less(a, b).cast(Scalar::I8)])
}

/// A signed integer that is in the total order of IEEE 754.
fn total_key(x: Sym) -> Sym {
    let bits = x.bitcast(x.scalar().signed());
    bits.lt(0).select(bits ^ bits.limits().1, bits)
}

pub fn trace(call: Invocation) -> Option<Handle> {
    let (x, sign) = (call.sym(0), || call.sym(0).part(0));
    let value = match call.method {
        M::cmp => compare(x, call.sym(1)),
        M::total_cmp => compare(total_key(x), total_key(call.sym(1))),
        M::partial_cmp => {
            let order = compare(x, call.sym(1));
            (order.part(0).ne(0) | equal(x, call.sym(1))).then_some(call.result(), order)
        }
        M::is_eq => sign().eq(0),
        M::is_ne => sign().ne(0),
        M::is_lt => sign().lt(0),
        M::is_le => sign().le(0),
        M::is_gt => sign().gt(0),
        M::is_ge => sign().ge(0),
        M::reverse => Sym::make(x.ty(), [-sign()]),
        M::then => sign().eq(0).select(call.sym(1), x),
        M::then_with => sign().eq(0).replace(x, || call.function().call(&[]).sym()),
        _ => return None,
    };
    Some(value.into())
}
