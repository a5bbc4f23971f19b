//! The methods of the built-in types, written in terms of the IR's few operations.
//!
//! A witness has already checked each call against the real signature, and `builtin` that the method is the built-in one. The
//! macros' table says which of these modules traces it.

mod builtin;
mod checked;
pub(super) mod complex;
mod complex_functions;
mod conversions;
pub(crate) mod exponent;
mod float;
#[cfg(feature = "glam")]
pub(super) mod glam;
pub(super) mod integer;
mod iterators;
mod library;
mod local_arrays;
mod numbers;
mod option;
mod ordering;

use std::any::TypeId;

pub use builtin::{Builtin, BuiltinConversion, Half, Method, traits};
pub(super) use conversions::scalars;
pub use library::InLibrary;

use super::functions::Callable;
use super::tracer::with;
use super::{Args, Handle, Outcome, Sym, Val};
use crate::Error;
use crate::element::Type;

/// One call of a built-in method, with its Rust types erased.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    pub(super) method: Method,
    /// The receiver comes first.
    pub(super) args: &'a [Handle],
    /// Its type, if it is an element.
    result: Option<Type>,
    callee: Option<TypeId>,
}

impl Invocation<'_> {
    fn sym(&self, k: usize) -> Sym {
        self.args[k].sym()
    }

    fn syms(&self) -> Vec<Sym> {
        self.args.iter().map(|arg| arg.sym()).collect()
    }

    pub(super) fn result(&self) -> Type {
        self.result.expect("the method gives an element")
    }

    /// The last argument, which is a function.
    fn function(&self) -> Callable {
        Callable::of(self.args[self.args.len() - 1])
    }

    /// What `trace` gives for it, or else an error.
    fn traced(self, trace: Trace) -> Handle {
        trace(self).filter(|value| self.result.is_none_or(|ty| value.ty() == ty)).unwrap_or_else(|| {
            let giving = self.result.map_or(String::new(), |ty| format!(" giving `{ty:?}`"));
            let message = format!("this `{}`{giving} cannot run in a device closure", self.method.name());
            with(|tracer| tracer.fail(Error::unsupported, &format!("{message}; call a `#[device]` function instead")));
            self.result.map_or(Handle::Unit, |ty| Sym::zero(ty).into())
        })
    }
}

/// Traces a call, or gives `None` if a device has no such method.
pub type Trace = fn(Invocation) -> Option<Handle>;

/// Traces a built-in method or associated function.
#[inline]
pub fn call<A, R: Outcome>(method: Method, trace: Trace, args: Args<A>) -> Val<R> {
    Val::new(Invocation { method, args: args.handles(), result: R::ELEMENT, callee: args.callee() }.traced(trace))
}

/// A method of numbers, on values.
pub(crate) fn apply(method: Method, args: &[Sym], result: Type) -> Sym {
    let args = Vec::from_iter(args.iter().map(|&arg| Handle::from(arg)));
    Invocation { method, args: &args, result: Some(result), callee: None }.traced(numbers::trace).sym()
}

/// The methods that gradients know by name: a conversion that rounds by its bits, and the functions of complex numbers.
pub(crate) const DIFFERENTIATED: [Method; 18] = {
    use Method::*;
    [cast, powf, powc, exp, ln, sqrt, sinh, cosh, tanh, sin, cos, tan, asin, acos, atan, asinh, acosh, atanh]
};
