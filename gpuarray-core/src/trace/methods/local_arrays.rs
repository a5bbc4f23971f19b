//! The methods of `[T; K]`.

use super::{Invocation, Method as M};
use crate::element::{Scalar, Type};
use crate::ir::{Op, Part};
use crate::trace::arrays::item_of_local;
use crate::trace::equality::equal;
use crate::trace::iterator::Source;
use crate::trace::span::Span;
use crate::trace::tracer::with;
use crate::trace::{Handle, Sym};

/// An array that is made item by item has each written out, up to this many. A longer one takes a loop.
const MAX_UNROLLED: usize = 32;

/// An array of type `ty`, whose items `item` gives in order from their index.
pub(super) fn tabulate(ty: Type, item: impl Fn(Sym) -> Sym) -> Sym {
    let number = |k: usize| Sym::bits(Scalar::U64, k as u64);
    with(|tracer| tracer.reserve(ty, false));
    if ty.part_count() <= MAX_UNROLLED {
        return Sym::make(ty, Vec::from_iter((0..ty.part_count()).map(number).map(item)));
    }
    let array = Handle::variable(Sym::zero(ty));
    let indices = Source::range(Span::Plain(number(0), number(ty.part_count())));
    indices.each(|k, _| array.part(Part::Indexed(k.sym().0)).store(item(k.sym())));
    array.sym()
}

pub fn trace(call: Invocation) -> Option<Handle> {
    let (array, ty) = (call.args[0], call.args[0].ty());
    let (len, item) = (ty.part_count() as u64, |k: Sym| array.value().item(k).sym());
    let from_end =
        |k: Sym| k.known().map_or_else(|| k.like(len as f64) - 1 - k, |k| Sym::bits(Scalar::U64, len - 1 - k as u64));
    let set = |value: Sym| {
        array.alias().store(value);
        Handle::Unit
    };
    Some(match call.method {
        M::len => Sym::bits(Scalar::U64, len).into(),
        M::is_empty => Sym::boolean(false).into(),
        M::iter => Source::items(array, false).into(),
        M::iter_mut => Source::items(array.alias(), true).into(),
        M::into_iter => Source::items(array.value(), false).into(),
        M::map => tabulate(call.result(), |k| call.function().give([item(k)])).into(),
        M::fill => set(Sym::define(ty, Op::Repeat(call.sym(1).0))),
        M::reverse => set(tabulate(ty, |k| item(from_end(k)))),
        M::contains => {
            (0..ty.part_count()).map(|k| equal(array.sym().part(k), call.sym(1))).reduce(|a, b| a | b)?.into()
        }
        M::swap => {
            let array = array.alias();
            super::library::exchange([1, 2].map(|k| item_of_local(array, call.sym(k))))
        }
        _ => return None,
    })
}
