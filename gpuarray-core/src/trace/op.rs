//! Operators. Each has a marker type, and each pair of operand types that has it a [`DeviceOp`].

use std::marker::PhantomData;

use num_complex::Complex;

use super::methods::{complex, integer};
use super::resolution::{ByValue, HasOperator, Indirect, Selects};
use super::{Handle, Sym, Val};
use crate::element::{Element, Float, Integer, Number, for_tuples};
use crate::ir::Binary;

/// The traced twin of an operator trait. `#[device]` implements it beside a user's `impl Add`. `Forms` says which of
/// the operands that `impl` takes by reference.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no `{O}` with `{R}` that a device can run",
    note = "numbers need the same type on both sides: convert one with `as` or `cast`",
    note = "for a struct, write the operator's `impl` (`PartialEq` too) by hand and mark it `#[device]`",
    note = "an `impl` that takes a reference needs its own `#[device]`"
)]
pub trait DeviceOp<O, R, Forms = (ByValue, ByValue)> {
    type Output;

    fn trace(left: Val<Self>, right: Val<R>) -> Val<Self::Output>
    where
        Self: Sized;

    /// The operator between whole arrays.
    fn trace_for_arrays(left: Val<Self>, right: Val<R>) -> Val<Self::Output>
    where
        Self: Sized,
    {
        Self::trace(left, right)
    }
}

/// Applies the operator `O`. One with a single operand takes `()` as its second.
pub fn apply<O, L: DeviceOp<O, R, F>, R, F>(
    _operator: O,
    _forms: PhantomData<F>,
    left: Val<L>,
    right: Val<R>,
) -> Handle {
    L::trace(left, right).0
}

/// Compares a value with the constant of a pattern.
pub fn test<O, T: DeviceOp<O, T, Output = bool>>(_operator: O, value: Val<T>, constant: Val<T>) -> Val<bool> {
    T::trace(value, constant)
}

/// Rust's meaning of a binary operator on numbers, `bool` and complex numbers.
pub(crate) fn arithmetic(op: Binary, a: Sym, b: Sym) -> Sym {
    match (a.ty().scalar(), b.ty().scalar()) {
        (Some(scalar), Some(_)) => match op {
            Binary::Div | Binary::Rem if !scalar.is_float() => integer::divide(op, a, b),
            Binary::Shl | Binary::Shr => integer::shift(op, a, b),
            _ => a.binary(op, b),
        },
        _ => complex::arithmetic(op, a, b),
    }
}

/// The same between whole arrays, which need not copy the overflow in `num-complex`'s division.
fn array_arithmetic(op: Binary, a: Sym, b: Sym) -> Sym {
    if op == Binary::Div && b.ty().scalar().is_none() { complex::scaled_quotient(a, b) } else { arithmetic(op, a, b) }
}

/// Defines the marker of an operator, given the bound under which Rust has it for `L` and `R`.
macro_rules! marker {
    ($operator:ident: $($bound:tt)*) => {
        pub struct $operator;

        impl<L: $($bound)*, R> HasOperator<$operator, R> for L {}
    };
}

/// The same for an operator that has an `impl` for each way of writing its operands.
macro_rules! arithmetic_marker {
    ($operator:ident $($right:ident)?) => {
        marker!($operator: std::ops::$operator $(<$right>)?);

        impl<F, G> Selects<F, G> for $operator {
            type Forms = (F, G);
        }
    };
}

/// Implements an operator and its assigning form for each `[generics] Left, Right => Output`.
macro_rules! binary {
    ($operator:ident $assign:ident $op:ident: $([$($generics:tt)*] $left:ty, $right:ty => $output:ty;)*) => {
        arithmetic_marker!($operator R);
        arithmetic_marker!($assign R);
        $(
            impl<F, $($generics)*> DeviceOp<$operator, $right, F> for $left {
                type Output = $output;

                fn trace(left: Val<Self>, right: Val<$right>) -> Val<$output> {
                    Val::new(arithmetic(Binary::$op, left.0.sym(), right.0.sym()))
                }

                fn trace_for_arrays(left: Val<Self>, right: Val<$right>) -> Val<$output> {
                    Val::new(array_arithmetic(Binary::$op, left.0.sym(), right.0.sym()))
                }
            }

            impl<F, $($generics)*> DeviceOp<$assign, $right, F> for $left {
                type Output = ();

                fn trace(left: Val<Self>, right: Val<$right>) -> Val<()> {
                    left.0.store(arithmetic(Binary::$op, left.load().0.sym(), right.0.sym()));
                    super::unit()
                }
            }
        )*
    };
}

macro_rules! field_operators {
    ($($operator:ident $assign:ident),*) => {$(
        binary! {
            $operator $assign $operator:
            [T: Number] T, T => T;
            [T: Float] Complex<T>, Complex<T> => Complex<T>;
            [T: Float] Complex<T>, T => Complex<T>;
            [T: Float] T, Complex<T> => Complex<T>;
        }
    )*};
}

field_operators!(Add AddAssign, Sub SubAssign, Mul MulAssign, Div DivAssign);
binary!(Rem RemAssign Rem: [T: Number] T, T => T;);
binary!(BitAnd BitAndAssign And: [T: Integer] T, T => T; [] bool, bool => bool;);
binary!(BitOr BitOrAssign Or: [T: Integer] T, T => T; [] bool, bool => bool;);
binary!(BitXor BitXorAssign Xor: [T: Integer] T, T => T; [] bool, bool => bool;);
binary!(Shl ShlAssign Shl: [T: Integer, U: Integer] T, U => T;);
binary!(Shr ShrAssign Shr: [T: Integer, U: Integer] T, U => T;);

macro_rules! unary {
    ($operator:ident: $([$($generics:tt)*] $ty:ty, |$x:ident| $body:expr;)*) => {
        arithmetic_marker!($operator);
        $(
            impl<F, $($generics)*> DeviceOp<$operator, (), F> for $ty {
                type Output = Self;

                fn trace(operand: Val<Self>, _: Val<()>) -> Val<Self> {
                    let $x = operand.0.sym();
                    Val::new($body)
                }
            }
        )*
    };
}

unary! {
    Neg:
    [T: Number + std::ops::Neg] T, |x| -x;
    [T: Float] Complex<T>, |z| Sym::make(z.ty(), z.parts::<2>().map(|part| -part));
}
unary!(Not: [T: Integer] T, |x| !x; [] bool, |x| !x;);

/// The elements that compare part by part. A struct may not, so its `PartialEq` must be traced.
pub trait Comparable: Element {}

impl<T: Number> Comparable for T {}
impl Comparable for bool {}
impl<T: Float> Comparable for Complex<T> {}
impl<T: Comparable, const K: usize> Comparable for [T; K] {}

macro_rules! comparable {
    ($($ty:ident $_other:ident $k:tt),+) => {
        impl<$($ty: Comparable),+> Comparable for ($($ty,)+) {}
    };
}
for_tuples!(comparable);

fn equal(a: Sym, b: Sym) -> Sym {
    let parts = (0..a.ty().part_count()).map(|k| equal(a.part(k), b.part(k)));
    parts.reduce(|all, next| all & next).unwrap_or_else(|| a.eq(b))
}

/// Lexicographic order. `tie` is the answer when every part is equal.
fn less(a: Sym, b: Sym, tie: Sym) -> Sym {
    match (a.ty().part_count(), tie.known()) {
        (0, Some(0)) => a.lt(b),
        (0, Some(_)) => a.le(b),
        (0, None) => a.lt(b) | (a.eq(b) & tie),
        (count, _) => (0..count).rev().fold(tie, |tie, k| less(a.part(k), b.part(k), tie)),
    }
}

macro_rules! comparisons {
    ($($operator:ident $trait:ident $([$bound:ident])? |$a:ident, $b:ident| $body:expr;)*) => {$(
        marker!($operator: $trait<R>);

        impl<G> Selects<ByValue, G> for $operator {
            type Forms = (ByValue, G);
        }

        impl<F: Indirect> Selects<F, ByValue> for $operator {
            type Forms = (F, ByValue);
        }

        // The standard library compares two pointers by what they point to.
        impl<F: Indirect, G: Indirect> Selects<F, G> for $operator {
            type Forms = (ByValue, ByValue);
        }

        impl<F, T: Comparable $(+ $bound)?> DeviceOp<$operator, T, F> for T {
            type Output = bool;

            fn trace(left: Val<T>, right: Val<T>) -> Val<bool> {
                let ($a, $b) = (left.0.sym(), right.0.sym());
                Val::new($body)
            }
        }
    )*};
}

comparisons! {
    Eq PartialEq |a, b| equal(a, b);
    Ne PartialEq |a, b| !equal(a, b);
    Lt PartialOrd [PartialOrd] |a, b| less(a, b, Sym::boolean(false));
    Le PartialOrd [PartialOrd] |a, b| less(a, b, Sym::boolean(true));
    Gt PartialOrd [PartialOrd] |a, b| less(b, a, Sym::boolean(false));
    Ge PartialOrd [PartialOrd] |a, b| less(b, a, Sym::boolean(true));
}

impl Val<bool> {
    pub fn negated(self) -> Val<bool> {
        Val::new(!self.0.sym())
    }

    pub fn and(self, other: Val<bool>) -> Val<bool> {
        Val::new(self.0.sym() & other.0.sym())
    }

    pub fn or(self, other: Val<bool>) -> Val<bool> {
        Val::new(self.0.sym() | other.0.sym())
    }
}
