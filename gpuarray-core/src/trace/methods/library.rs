//! The free functions of the standard library and of glam. They have no twins, and are known by the name of their item's type.

use super::local_arrays::tabulate;
use super::ordering::is_less;
use super::{Invocation, Method};
use crate::Error;
use crate::element::{Kind, Type};
use crate::trace::tracer::with;
use crate::trace::{Args, Handle, Outcome, Sym, Val, procedure};

/// What a call falls back on when the function has no twin, and has the name of one of the library's.
pub trait InLibrary {
    fn __device_call<A, R: Outcome>(args: Args<A>) -> Val<R> {
        let call = Invocation { method: Method::unknown, args: args.handles(), result: R::ELEMENT, callee: None };
        Val::new(call_erased(args.callee_path(), call))
    }
}

impl<T> InLibrary for T {}

/// Swaps what two places hold.
pub(super) fn exchange([a, b]: [Handle; 2]) -> Handle {
    let [a, b] = [a, b].map(Handle::alias);
    let (first, second) = (a.sym(), b.sym());
    a.store(second);
    b.store(first);
    Handle::Unit
}

/// Whether the order of a type is Rust's own.
fn has_known_order(ty: Type) -> bool {
    match ty.kind() {
        Kind::Scalar(_) => true,
        Kind::Array(item, _) => has_known_order(item),
        Kind::Record(name, fields) => name.is_empty() && fields.iter().all(|field| has_known_order(field.ty)),
    }
}

fn call_erased(path: &str, call: Invocation) -> Handle {
    match (path, call.args) {
        ("core::mem::swap", &[Handle::Array(a), Handle::Array(b)]) => procedure::swap(a, b),
        ("core::mem::swap", &[a, b]) if !matches!(a, Handle::Object(_)) => exchange([a, b]),
        ("core::mem::replace", &[place, new]) if call.result.is_some() => {
            let old = place.alias().sym();
            place.alias().store(new.sym());
            old.into()
        }
        ("core::cmp::min", &[a, b]) if has_known_order(a.ty()) => {
            is_less(b.sym(), a.sym()).select(b.sym(), a.sym()).into()
        }
        ("core::cmp::max", &[a, b]) if has_known_order(a.ty()) => {
            is_less(b.sym(), a.sym()).select(a.sym(), b.sym()).into()
        }
        ("core::array::from_fn", _) => tabulate(call.result(), |k| call.function().give([k])).into(),
        _ if path.starts_with("glam::") => Sym::make(call.result(), call.syms()).into(),
        _ => {
            let message = format!("a device cannot run `{path}` on these arguments; write a `#[device]` function");
            with(|tracer| tracer.fail(Error::unsupported, &message));
            call.result.map_or(Handle::Unit, |ty| Sym::zero(ty).into())
        }
    }
}
