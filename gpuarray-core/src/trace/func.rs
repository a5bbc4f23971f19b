//! Traced closures, and the argument lists that they and `#[device]` functions take.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Handle, Of, Sym, Val, tracer};
use crate::element::{Element, Type, Word, Words, for_tuples};
use crate::error::Caller;
use crate::ir::Interned;
use crate::{Device, Few, Result};

/// An array that a closure indexes. The function names it by its position among these.
#[derive(Clone)]
pub(crate) struct CapturedArray {
    /// What stands for its elements, which means nothing to tracing.
    pub node: Arc<dyn Any + Send + Sync>,
    pub device: Device,
}

/// A function together with what it captured.
#[derive(Clone)]
pub(crate) struct Closure {
    pub function: Interned,
    pub captures: Words,
    pub arrays: Vec<CapturedArray>,
}

impl Closure {
    pub fn trace(params: &[Type], at: Caller, body: impl FnOnce(&[Sym]) -> Sym) -> Result<Closure> {
        tracer::record(params, at, |args| smallvec::smallvec![body(args)]).map(|(closure, _)| closure)
    }

    /// A closure that is run for its writes, and gives nothing.
    pub fn trace_effects(params: &[Type], at: Caller, body: impl FnOnce(&[Sym])) -> Result<Closure> {
        let effects = |args: &[Sym]| {
            body(args);
            Few::new()
        };
        tracer::record(params, at, effects).map(|(closure, _)| closure)
    }

    /// One of the library's own operations, which `name` and the type `K` together identify. It is traced once on each
    /// thread, or once for each line if it may fault. One that captures a value is not kept here, and may be `recalled`.
    #[inline]
    pub fn builtin<K: 'static>(
        name: &'static str,
        params: &[Type],
        at: Caller,
        body: impl FnOnce(&[Sym]) -> Sym,
    ) -> Result<Closure> {
        let key = (TypeId::of::<K>(), name.as_ptr().addr(), name.len());
        match known_builtin(key, at) {
            Some((function, captures)) => Ok(Closure { function, captures, arrays: Vec::new() }),
            None => Closure::trace(params, at, body).inspect(|closure| keep_builtin(key, at, closure)),
        }
    }

    pub fn result_type(&self) -> Type {
        self.function.result_type().expect("the closure gives a value")
    }
}

/// A type, and the address and length of a name.
type BuiltinKey = (TypeId, usize, usize);

/// A function, and for each line that has used it, the number of its first site.
type Builtin = (Interned, FxHashMap<usize, Word>);

thread_local! {
    static BUILTINS: RefCell<FxHashMap<BuiltinKey, Builtin>> = RefCell::default();
}

#[inline(always)]
fn known_builtin(key: BuiltinKey, at: Caller) -> Option<(Interned, Words)> {
    let find = |all: &RefCell<FxHashMap<BuiltinKey, Builtin>>| match all.borrow().get(&key)? {
        (function, _) if function.captures.is_empty() => Some((*function, Words::new())),
        (function, sites) => Some((*function, smallvec::smallvec![*sites.get(&std::ptr::from_ref(at).addr())?])),
    };
    // A thread that is ending may have lost the table.
    BUILTINS.try_with(find).ok().flatten()
}

fn keep_builtin(key: BuiltinKey, at: Caller, closure: &Closure) {
    // One that may fault captures the number of its first site.
    if closure.function.captures.len() == usize::from(closure.function.summary.may_fault) {
        let _ = BUILTINS.try_with(|all| {
            let mut all = all.borrow_mut();
            let (_, sites) = all.entry(key).or_insert_with(|| (closure.function, FxHashMap::default()));
            sites.extend(closure.captures.first().map(|&site| (std::ptr::from_ref(at).addr(), site)));
        });
    }
}

/// A closure that a device can run, from the arguments `A` (a tuple) to `R`. Made by `func!`.
///
/// It holds the values that its captured variables had when it was made.
#[derive(Clone)]
pub struct Func<A, R> {
    pub(crate) closure: Result<Closure>,
    signature: PhantomData<fn(A) -> R>,
}

impl<A, R> fmt::Debug for Func<A, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(std::any::type_name::<Self>())
    }
}

impl<A: Element, R: Element> Func<A, R> {
    /// Takes a `dyn` so that the method which receives the result can give the closure its types.
    #[doc(hidden)]
    #[track_caller]
    pub fn trace(body: &mut dyn FnMut(Args<A>) -> Val<R>) -> Func<A, R> {
        let params: Few<Type> = (0..A::TYPE.part_count()).map(|k| A::TYPE.part(k).0).collect();
        let closure = Closure::trace(&params, Location::caller(), |args| {
            body(Args::from_handles(args.iter().map(|&arg| arg.into()))).0.sym()
        });
        Func { closure, signature: PhantomData }
    }
}

/// The arguments of a call, whose types are those of the tuple `A`.
pub struct Args<A> {
    handles: Few<Handle>,
    /// The function that rustc resolved, if it was called by its path.
    callee: Option<TypeId>,
    types: PhantomData<fn() -> A>,
}

impl<A> Args<A> {
    pub(crate) fn from_handles(handles: impl IntoIterator<Item = Handle>) -> Args<A> {
        Args { handles: handles.into_iter().collect(), callee: None, types: PhantomData }
    }

    pub fn new(_types: &Of<A>, handles: &[Handle]) -> Args<A> {
        Args::from_handles(handles.iter().copied())
    }

    pub fn calling(self, callee: TypeId) -> Args<A> {
        Args { callee: Some(callee), ..self }
    }

    pub fn callee(&self) -> Option<TypeId> {
        self.callee
    }

    pub fn host(&self) -> A {
        unreachable!("a witness never runs")
    }

    pub fn handles(&self) -> &[Handle] {
        &self.handles
    }
}

/// Gives a function of ours the twin that `#[device]` would, with a body that works on the arguments' `Sym`s.
macro_rules! twin {
    ($visibility:vis fn $name:ident $(<$param:ident: [$($bound:tt)*]>)? ($($arg:ident: $ty:ty),*) -> $result:ty $body:block) => {
        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        $visibility struct $name $(<$param>)? {
            generics: std::marker::PhantomData<($($param,)?)>,
        }

        #[doc(hidden)]
        impl $(<$param: $($bound)*>)? $name $(<$param>)? {
            $visibility fn __device_call(args: $crate::trace::Args<($($ty,)*)>) -> $crate::trace::Val<$result> {
                $crate::trace::Call::check(args.callee(), $crate::trace::resolution::function_id(&$name $(::<$param>)?));
                let &[$($arg),*] = args.handles() else { unreachable!("the witness has these arguments") };
                $(let $arg = $arg.sym();)*
                $crate::trace::Val::new($body)
            }
        }
    };
}
pub(crate) use twin;

/// A tuple that can be made one longer.
#[diagnostic::on_unimplemented(message = "a closure takes at most 12 operands")]
pub trait Append<T> {
    type Longer;
}

impl<T> Append<T> for () {
    type Longer = (T,);
}

macro_rules! append {
    ($($ty:ident $_other:ident $k:tt),+) => {
        impl<T, $($ty),+> Append<T> for ($($ty,)+) {
            type Longer = ($($ty,)+ T);
        }
    };
}
for_tuples!(append);

/// A function that takes the parts of the tuple `A`, as a witness for a name that stands for a closure.
#[diagnostic::on_unimplemented(message = "this function cannot be called with the arguments `{A}`")]
pub trait Callable<A, R> {
    fn witness(self, args: A) -> R;
}

macro_rules! callable {
    ($($ty:ident $_other:ident $k:tt),+) => {
        impl<F: FnOnce($($ty),+) -> R, R, $($ty),+> Callable<($($ty,)+), R> for F {
            fn witness(self, args: ($($ty,)+)) -> R {
                self($(args.$k),+)
            }
        }
    };
}
for_tuples!(callable);

#[diagnostic::on_unimplemented(
    message = "a device closure can only call functions marked `#[device]`",
    label = "not a `#[device]` function",
    note = "add `#[device]` to its definition, or call it in a `let` before the closure and capture the result"
)]
pub trait DeviceFunction {}

/// What a call falls back on when `#[device]` has not given the function a twin.
pub trait NotDevice {
    fn __device_call<A: DeviceFunction, R>(_args: A) -> Val<R> {
        unreachable!("nothing implements the bound")
    }
}

impl<T> NotDevice for T {}
