//! Holds tracing to the items that rustc resolved.
//!
//! The macros see only how a name is spelled, so the twin that they call is a guess. Each guess is checked:
//!
//! - A function's item type identifies it. A call by path passes that type's id, and the twin compares it with its own.
//! - `x.name()` has no such type. rustc tries the receiver as `T`, `&T` and `&mut T` in turn, and takes the first method
//!   that fits. The twin returns a [`Lookup`], which lists the receivers that could reach another method first. The
//!   expansion calls `name` on each with a competing trait in scope, so any other method there is a compile error.
//! - Tracing erases references, but an operator may have a separate `impl` for them. [`Operands`] tells which one applies.

use std::any::{Any, TypeId};
use std::marker::PhantomData;
use std::ops::Deref;

use super::Val;

/// The identity of a function, given its item.
pub fn function_id<F: Any>(_function: &F) -> TypeId {
    TypeId::of::<F>()
}

/// Compiles only if both are one function.
pub fn same_function<F>(_what_rustc_calls: &F, _what_a_device_runs: &F) {}

/// Nothing implements this. With a second candidate to try, rustc reports a trait's own message, and not the
/// bound that its only other `impl` lacks.
pub trait Never {}

/// A value of any type, in a witness.
pub fn any<T>() -> T {
    unreachable!("a witness never runs")
}

/// What the competing trait's methods return. A call that gives anything else has found another method.
pub struct NoOtherMethodOfThisName;

/// A `bool` among types.
pub trait Flag {
    type Pick<A, B>;
}

pub struct Yes;
pub struct No;

impl Flag for Yes {
    type Pick<A, B> = A;
}

impl Flag for No {
    type Pick<A, B> = B;
}

type Pick<F, A, B> = <F as Flag>::Pick<A, B>;

/// How a method takes its receiver. Each flag says whether another method could be found there instead.
pub trait Takes {
    /// As `T`, `&T` and `&mut T`.
    type AtValue: Flag;
    type AtRef: Flag;
    type AtMut: Flag;
    /// On the pointer itself, if the receiver is a `&T`, a `&mut T` or a smart pointer.
    type OnRef: Flag;
    type OnMut: Flag;
    type OnPointer: Flag;
}

macro_rules! takes {
    ($($(#[$doc:meta])* $name:ident: $value:ty, $shared:ty, $unique:ty; $on_ref:ty, $on_mut:ty, $on_pointer:ty;)*) => {$(
        $(#[$doc])*
        pub struct $name;

        impl Takes for $name {
            type AtValue = $value;
            type AtRef = $shared;
            type AtMut = $unique;
            type OnRef = $on_ref;
            type OnMut = $on_mut;
            type OnPointer = $on_pointer;
        }
    )*};
}

takes! {
    TakesValue: No, No, No; Yes, Yes, Yes;
    TakesRef: Yes, No, No; No, Yes, Yes;
    TakesMut: Yes, Yes, No; Yes, No, Yes;
    /// A method of a library's trait, which the user may not have imported. Then a later method would be taken.
    TraitTakesValue: No, Yes, Yes; Yes, Yes, Yes;
    /// The same for `&self`.
    TraitTakesRef: Yes, No, Yes; No, Yes, Yes;
    /// A method of slices, which an array reaches last.
    TakesSlice: Yes, Yes, Yes; Yes, Yes, Yes;
    /// A method of Rust's prelude that takes the value or a pointer to it. rustc itself finds any other ambiguous.
    TakesAny: No, No, No; No, No, No;
}

/// How an operand is written: as a value, or as one of the pointers that tracing erases.
pub trait Form {
    type Of<T: 'static>;
    /// Whether a method of the pointer would be found before one that takes its receiver as `K`.
    type Hides<K: Takes>: Flag;
}

/// Every form but [`ByValue`].
pub trait Indirect: Form {}

pub struct ByValue;
pub struct ByRef;
pub struct ByMut;
pub struct ByPointer<P>(PhantomData<P>);

impl Form for ByValue {
    type Of<T: 'static> = T;
    type Hides<K: Takes> = No;
}

impl Form for ByRef {
    type Of<T: 'static> = &'static T;
    type Hides<K: Takes> = K::OnRef;
}

impl Form for ByMut {
    type Of<T: 'static> = &'static mut T;
    type Hides<K: Takes> = K::OnMut;
}

impl<P> Form for ByPointer<P> {
    type Of<T: 'static> = P;
    type Hides<K: Takes> = K::OnPointer;
}

impl Indirect for ByRef {}
impl Indirect for ByMut {}
impl<P> Indirect for ByPointer<P> {}

/// The form `F`, as a value.
pub fn form<F: Form>() -> PhantomData<F> {
    PhantomData
}

/// Where a method comes from.
pub trait Origin {
    /// A type that has the method only if its trait is in scope, or else `U`.
    type Proxy<U>;
}

pub struct Inherent;

/// A user's trait. `P` is an `impl Trait`, which has that trait's methods and no others.
pub struct InTrait<P>(PhantomData<P>);

impl Origin for Inherent {
    type Proxy<U> = U;
}

impl<P> Origin for InTrait<P> {
    type Proxy<U> = P;
}

/// What a method's twin says of its original. In each list of receivers, the expansion's own type `U` fills the places
/// that need no check.
pub struct Lookup<K, O = Inherent>(PhantomData<(K, O)>);

impl<K, O> Lookup<K, O> {
    pub const NEW: Self = Lookup(PhantomData);
}

type Receivers<'a, T, U, A, B, C> = (Pick<A, T, U>, Pick<B, &'a T, U>, Pick<C, &'a mut T, U>);

impl<K: Takes, O: Origin> Lookup<K, O> {
    /// The receivers at which no other method may apply.
    pub fn receivers<U, T>(&self, _unchecked: U, _this: Val<T>) -> Receivers<'_, T, U, K::AtValue, K::AtRef, K::AtMut> {
        any()
    }

    /// The same for the pointer that the receiver is written as.
    #[allow(clippy::type_complexity)]
    pub fn pointers<U, T: 'static, F: Form>(
        &self,
        _unchecked: U,
        _this: Val<T>,
        _form: PhantomData<F>,
    ) -> Receivers<'_, F::Of<T>, U, F::Hides<K>, F::Hides<K>, F::Hides<K>> {
        any()
    }

    /// A receiver on which the call must compile.
    pub fn proxy<U>(&self, _unchecked: U) -> O::Proxy<U> {
        any()
    }
}

/// Holds if Rust has the operator `O` for `Self` and `R`.
pub trait HasOperator<O, R> {
    type Gives;
}

/// The forms that select an operator's `impl`, given those that its operands are written in.
pub trait Selects<F, G> {
    type Forms;
}

/// The types of an operator's operands, and how each is written.
pub struct Operands<O, L, R, F, G>(PhantomData<(O, L, R, F, G)>);

impl<O, L, R, F, G> Operands<O, L, R, F, G> {
    pub fn new(_operator: O, _left: (Val<L>, PhantomData<F>), _right: (Val<R>, PhantomData<G>)) -> Self {
        Operands(PhantomData)
    }
}

impl<O: Selects<F, G>, L: 'static, R: 'static, F: Form, G: Form> Operands<O, L, R, F, G>
where
    F::Of<L>: HasOperator<O, G::Of<R>>,
{
    /// The forms of the `impl` that rustc chooses.
    pub fn forms(&self) -> PhantomData<O::Forms> {
        PhantomData
    }
}

/// What [`Operands`] falls back on where Rust has no operator for the pointers, as in `x < limit` for a captured
/// `limit: &f32`. Then no other `impl` can be meant.
pub struct Values;

impl<O, L, R, F, G> Deref for Operands<O, L, R, F, G> {
    type Target = Values;

    fn deref(&self) -> &Values {
        &Values
    }
}

impl Values {
    pub fn forms(&self) -> PhantomData<(ByValue, ByValue)> {
        PhantomData
    }
}

/// Asks whether `T` implements `Deref`. If it does not, calls fall back on the methods of [`Plain`].
pub struct MaybeDeref<T>(PhantomData<T>);

pub struct Plain;

#[diagnostic::on_unimplemented(
    message = "a device closure cannot run the `Deref` of `{Self}`",
    label = "name the field that it leads to, as in `x.0`"
)]
pub trait DeviceDeref {}

impl<T> MaybeDeref<T> {
    pub fn of(_value: Val<T>) -> MaybeDeref<T> {
        MaybeDeref(PhantomData)
    }
}

impl<T: Deref> MaybeDeref<T> {
    pub fn has_deref(&self) -> bool {
        true
    }

    /// For `*x`, where `x` is not known to be a reference.
    pub fn refuse_deref(&self)
    where
        T: DeviceDeref,
    {
    }
}

impl<T> Deref for MaybeDeref<T> {
    type Target = Plain;

    fn deref(&self) -> &Plain {
        &Plain
    }
}

impl Plain {
    pub fn has_deref(&self) -> bool {
        false
    }

    pub fn refuse_deref(&self) {}
}
