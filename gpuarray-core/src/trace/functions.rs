//! Functions as values: inner closures, parameters that take them, and captured [`Func`]s. Each is inlined where it is called.

use std::marker::PhantomData;
use std::rc::Rc;

use super::arrays::Array;
use super::func::Closure;
use super::methods::Invocation;
use super::object::Object;
use super::resolution::{ByValue, any};
use super::tracer::with;
use super::{Args, Bindable, Call, Capture, Directly, Func, Handle, Outcome, Receiver, Sym, Val};
use crate::element::{Element, Type, for_tuples};
use crate::ir::Interned;
use crate::{Error, Few};

/// A `Func`'s function, with the numbers that its first capture and its first array have in the recording.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Inlined(Interned, u32, u32);

type Body = dyn Fn(&[Handle]) -> Handle;

#[derive(Clone)]
pub(super) enum Callable {
    /// With the type of its result.
    Closure(Rc<Body>, Option<Type>),
    Func(Inlined),
    /// A `Func` that failed to trace, as the recording then has.
    Failed(Type),
}

impl Callable {
    pub fn of(function: Handle) -> Callable {
        let Some(Object::Function(callable)) = function.object() else { unreachable!("the witness is a function") };
        callable
    }

    pub fn result(&self) -> Option<Type> {
        match self {
            Callable::Closure(_, result) => *result,
            Callable::Func(Inlined(function, ..)) => function.result_type(),
            Callable::Failed(result) => Some(*result),
        }
    }

    pub fn call(&self, args: &[Handle]) -> Handle {
        match (self, Call::enter()) {
            (Callable::Closure(body, _), Some(_call)) => body(args),
            (&Callable::Func(Inlined(function, capture, array)), Some(_call)) => {
                let args: Few<_> = args.iter().map(|arg| arg.sym().0).collect();
                Handle::Value(with(|tracer| tracer.builder.inline(&function, &args, capture, array))[0])
            }
            _ => self.result().map_or(Handle::Unit, |ty| Sym::zero(ty).into()),
        }
    }

    /// The same for a function that gives an element.
    pub fn give<const K: usize>(&self, args: [impl Into<Handle>; K]) -> Sym {
        self.call(&args.map(Into::into)).sym()
    }
}

/// A function from the tuple `A` to `R`, whose references are erased.
pub struct Function<A, R>(PhantomData<fn(A) -> R>);

impl<A, R> Clone for Function<A, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A, R> Copy for Function<A, R> {}

impl<A, R> Bindable for Function<A, R> {}

/// What a twin asks of a parameter that the original bounds by `Fn`.
#[diagnostic::on_unimplemented(
    message = "a device cannot call `{Self}`",
    note = "it calls closures that are written in device code, and a captured `Func` as `f.call(x)`"
)]
pub trait DeviceFn: 'static {
    type Params;
    type Gives;
}

impl<A: 'static, R: 'static> DeviceFn for Function<A, R> {
    type Params = A;
    type Gives = R;
}

impl<A, R> Function<A, R> {
    pub fn witness() -> Self {
        Function(PhantomData)
    }

    /// The signature of a function that is named by its path.
    pub fn like(_function: impl TakesTuple<A, R>) -> Self {
        Function(PhantomData)
    }

    /// The signature of a function that is being passed on, and the function.
    pub fn of<F: DeviceFn<Params = A, Gives = R>>(function: Val<F>) -> (Self, Val<Self>) {
        (Function(PhantomData), Val::new(function.0))
    }

    /// The result of a call, in a witness.
    pub fn called(self, _args: A) -> R {
        any()
    }

    pub fn closure(self, body: impl Fn(Args<A>) -> Val<R> + 'static) -> Val<Self>
    where
        R: Outcome,
    {
        let erased = move |args: &[Handle]| body(Args::from_handles(args)).0;
        Val::new(Object::Function(Callable::Closure(Rc::new(erased), R::ELEMENT)))
    }
}

impl<F> Val<F> {
    /// `self(args)`.
    pub fn call(self, args: Args<F::Params>) -> Val<F::Gives>
    where
        F: DeviceFn,
    {
        Val::new(Callable::of(self.0).call(args.handles()))
    }
}

/// A function that takes the parts of the tuple `A`.
#[diagnostic::on_unimplemented(message = "this function cannot be called with the arguments `{A}`")]
pub trait TakesTuple<A, R> {
    fn witness(self, args: A) -> R;
}

macro_rules! takes_tuple {
    ($($ty:ident $_other:ident $k:tt),*) => {
        impl<F: FnOnce($($ty),*) -> R, R, $($ty),*> TakesTuple<($($ty,)*), R> for F {
            fn witness(self, _args: ($($ty,)*)) -> R {
                self($(_args.$k),*)
            }
        }
    };
}
takes_tuple!();
for_tuples!(takes_tuple);

/// An element, or a reference to one. `Via` keeps the impls from overlapping.
#[diagnostic::on_unimplemented(message = "a closure on a device cannot take `{Self}`", note = "capture it instead")]
pub trait Erases<Via> {
    type To;
}

impl<T: Element> Erases<Directly> for T {
    type To = T;
}

impl<T: Element> Erases<()> for &T {
    type To = T;
}

impl<T: Element> Erases<()> for &mut T {
    type To = T;
}

/// What a closure's argument refers to, in a witness.
pub fn erased<Via, T: Erases<Via>>(_argument: T) -> T::To {
    any()
}

impl Closure {
    /// Gives the closure that is being traced this one's captures and arrays, so that it can call it.
    fn inlined(&self) -> Inlined {
        with(|tracer| {
            tracer.reads_host = true;
            let own = &tracer.builder.function;
            let inlined = Inlined(self.function, own.captures.len() as u32, own.arrays.len() as u32);
            tracer.add_captures(&self.function.captures, &self.captures);
            tracer.builder.function.arrays.extend(&self.function.arrays);
            tracer.arrays.extend(self.arrays.iter().map(|_| Array::Inlined));
            tracer.sources.extend(self.arrays.iter().cloned());
            tracer.funcs.push(inlined);
            inlined
        })
    }

    /// Calls it from the closure that is being traced.
    pub(crate) fn call<const K: usize>(&self, args: [Sym; K]) -> Sym {
        Callable::Func(self.inlined()).give(args)
    }
}

#[diagnostic::do_not_recommend]
impl<A: Element, R: Element> Capture<Directly> for Func<A, R> {
    type Captured = Self;
    type Form = ByValue;

    fn capture(&self) -> Val<Self> {
        let callable = match &self.closure {
            Ok(closure) => Callable::Func(closure.inlined()),
            Err(error) => {
                with(|tracer| tracer.fail_with(error.clone()));
                Callable::Failed(R::TYPE)
            }
        };
        Val::new(Object::Function(callable))
    }
}

impl<A, R> Receiver for Func<A, R> {
    fn any() -> Self {
        Func { closure: Err(Error::usage(String::new())), signature: PhantomData }
    }
}

macro_rules! calls {
    ($($ty:ident $arg:ident $_k:tt),+) => {
        impl<$($ty,)+ R> Func<($($ty,)+), R> {
            /// Calls it, in a closure that has captured it or in a function or a kernel that has been given it.
            ///
            /// # Panics
            ///
            /// On the host.
            #[track_caller]
            #[allow(non_snake_case, unused_variables, clippy::too_many_arguments)]
            pub fn call(&self, $($arg: $ty),+) -> R {
                panic!("only code on a device can call a `Func`")
            }
        }
    };
}
for_tuples!(calls);

/// `f.call(..)`.
pub(super) fn trace(call: Invocation) -> Option<Handle> {
    Some(Callable::of(call.args[0]).call(&call.args[1..]))
}
