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
use crate::{Device, Error, Few, Result};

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
    // Each of these is generic only at its surface, since a user's crate compiles what is generic anew for each closure.

    pub fn trace(params: &[Type], at: Caller, body: impl FnOnce(&[Sym]) -> Sym) -> Result<Closure> {
        let mut body = Some(body);
        Closure::trace_erased(params, at, &mut |args| body.take().map(|body| body(args)))
    }

    /// A closure that is run for its writes, and gives nothing.
    pub fn trace_effects(params: &[Type], at: Caller, mut body: impl FnMut(&[Sym])) -> Result<Closure> {
        Closure::trace_erased(params, at, &mut |args| {
            body(args);
            None
        })
    }

    /// `body` is called once.
    pub fn trace_erased(params: &[Type], at: Caller, body: &mut dyn FnMut(&[Sym]) -> Option<Sym>) -> Result<Closure> {
        tracer::record(params, at, &mut |args| body(args).into_iter().collect()).map(|(closure, _)| closure)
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
        let mut body = Some(body);
        let key = (TypeId::of::<K>(), name.as_ptr().addr(), name.len());
        Closure::builtin_erased(key, params, at, &mut |args| body.take().map(|body| body(args)))
    }

    #[inline(never)]
    pub fn builtin_erased(
        key: BuiltinKey,
        params: &[Type],
        at: Caller,
        body: &mut dyn FnMut(&[Sym]) -> Option<Sym>,
    ) -> Result<Closure> {
        match known_builtin(key, at) {
            Some((function, captures)) => Ok(Closure { function, captures, arrays: Vec::new() }),
            None => Closure::trace_erased(params, at, body).inspect(|closure| keep_builtin(key, at, closure)),
        }
    }

    /// The same closure for a use in which a failed assertion has no element to name.
    pub fn of_no_element(mut self) -> Closure {
        if self.function.summary.asks_position {
            self.function = self.function.with_position(false);
        }
        self
    }

    pub fn result_type(&self) -> Type {
        self.function.result_type().expect("the closure gives a value")
    }
}

/// A type, and two numbers, such as the address and length of a name.
pub(crate) type BuiltinKey = (TypeId, usize, usize);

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
/// It holds the values that its captured variables had when it was made. Another closure may capture it, and
/// call it as `f.call(x, y)`, so host code can be generic over a closure that its caller supplies.
#[derive(Clone)]
pub struct Func<A, R> {
    pub(crate) closure: Result<Closure>,
    pub(super) signature: PhantomData<fn(A) -> R>,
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
        let closure = trace_tuple(A::TYPE, Location::caller(), &mut |args| body(Args::from_handles(args)).0);
        Func { closure, signature: PhantomData }
    }
}

/// Traces a closure whose parameters are the parts of the tuple `params`.
fn trace_tuple(params: Type, at: Caller, body: &mut dyn FnMut(&[Handle]) -> Handle) -> Result<Closure> {
    let params: Few<Type> = (0..params.part_count()).map(|k| params.part(k).0).collect();
    Closure::trace(&params, at, |args| body(&args.iter().map(|&arg| arg.into()).collect::<Few<_, 12>>()).sym())
}

/// The arguments of a call, whose types are those of the tuple `A`.
pub struct Args<'a, A> {
    handles: &'a [Handle],
    /// The function that rustc resolved, if it was called by its path: the id and the name of its item's type.
    callee: Option<(TypeId, &'static str)>,
    types: PhantomData<fn() -> A>,
}

/// The path in the name of a type, without the generic arguments.
fn path_in(name: &str) -> &str {
    name.split('<').next().unwrap_or(name)
}

/// A plain function can hide a `#[device]` one among values, and leave its twin in sight among types.
fn refuse_hidden() {
    let message = "this function is not `#[device]`, and hides one of the same name that is";
    tracer::with(|tracer| tracer.fail(Error::unsupported, &format!("{message}; mark it `#[device]`, or rename it")));
}

impl<'a, A> Args<'a, A> {
    pub(crate) fn from_handles(handles: &'a [Handle]) -> Args<'a, A> {
        Args { handles, callee: None, types: PhantomData }
    }

    pub fn new(_types: &Of<A>, handles: &'a [Handle]) -> Args<'a, A> {
        Args::from_handles(handles)
    }

    pub fn calling<F: Any>(self, _function: &F) -> Args<'a, A> {
        Args { callee: Some((TypeId::of::<F>(), std::any::type_name::<F>())), ..self }
    }

    pub(super) fn callee(&self) -> Option<TypeId> {
        self.callee.map(|(id, _)| id)
    }

    pub(super) fn callee_path(&self) -> &'static str {
        self.callee.map_or("", |(_, name)| path_in(name))
    }

    /// Refuses a call by path that has reached the twin of `original`, if rustc resolved another function.
    pub fn check(&self, original: TypeId) {
        if self.callee().is_some_and(|resolved| resolved != original) {
            refuse_hidden();
        }
    }

    /// The same for a function that its twin cannot name, given the name of the twin's type.
    pub fn check_name(&self, twin: &str) {
        if self.callee.is_some() && self.callee_path() != path_in(twin) {
            refuse_hidden();
        }
    }

    pub fn host(&self) -> A {
        unreachable!("a witness never runs")
    }

    pub fn handle(&self, k: usize) -> Handle {
        self.handles[k]
    }

    pub fn handles(&self) -> &'a [Handle] {
        self.handles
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
                args.check($crate::trace::resolution::function_id(&$name $(::<$param>)?));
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
