//! Operators. Each has a marker type, and each pair of operand types that has it a [`DeviceOp`].

use std::marker::PhantomData;

use num_complex::Complex;

pub use super::equality::{Comparable, DeviceEq};
use super::equality::{equal, less};
use super::methods::{complex, integer};
use super::resolution::{ByValue, HasOperator, Indirect, Selects};
use super::{ArrayMut, ArrayRef, Handle, Sym, Val};
use crate::element::{Float, Integer, Number};
use crate::ir::Binary;

/// The traced twin of an operator trait. `#[device]` implements it beside a user's `impl Add`. `Forms` says which of
/// the operands that `impl` takes by reference.
#[diagnostic::on_unimplemented(
    message = "a device has no such operator for `{Self}` and `{R}`",
    note = "numbers need one type: convert with `as`, and in generic code write `T::from_f64(0.5)` or `x.cast()`",
    note = "for a type of your own, put `#[device]` on the operator's `impl`, or above `#[derive(PartialEq)]`",
    note = "an `impl` for references needs its own `#[device]`"
)]
pub trait DeviceOp<O, R, Forms = (ByValue, ByValue)> {
    type Gives;

    fn trace(left: Val<Self>, right: Val<R>) -> Val<Self::Gives>
    where
        Self: Sized;

    /// The operator between whole arrays.
    fn trace_for_arrays(left: Val<Self>, right: Val<R>) -> Val<Self::Gives>
    where
        Self: Sized,
    {
        Self::trace(left, right)
    }
}

/// Applies the operator `O`. One with a single operand takes `()` as its second.
pub fn apply<O, L: DeviceOp<O, R, F, Gives = G>, R, F, G>(
    _operator: O,
    _forms: PhantomData<F>,
    left: Val<L>,
    right: Val<R>,
) -> Val<G> {
    L::trace(left, right)
}

/// Whether a value fits the constant of a pattern.
pub fn fits<T>(value: Val<T>, constant: Val<T>) -> Val<bool> {
    Val::new(equal(value.0.sym(), constant.0.sym()))
}

/// Compares a value with an end of a range pattern.
pub fn test<O, T: DeviceOp<O, T, Gives = bool>>(_operator: O, value: Val<T>, constant: Val<T>) -> Val<bool> {
    T::trace(value, constant)
}

/// Rust's meaning of a binary operator on the library's types.
pub(crate) fn arithmetic(op: Binary, a: Sym, b: Sym) -> Sym {
    match (a.ty().scalar(), b.ty().scalar()) {
        (Some(scalar), Some(_)) => match op {
            Binary::Div | Binary::Rem if !scalar.is_float() => integer::divide(op, a, b),
            Binary::Shl | Binary::Shr => integer::shift(op, a, b),
            _ => a.binary(op, b),
        },
        #[cfg(feature = "glam")]
        _ if a.ty().complex_part().or(b.ty().complex_part()).is_none() => super::methods::glam::arithmetic(op, a, b),
        _ => complex::arithmetic(op, a, b),
    }
}

/// The same between whole arrays, which need not copy the overflow in `num-complex`'s division.
pub(crate) fn array_arithmetic(op: Binary, a: Sym, b: Sym) -> Sym {
    if op == Binary::Div && b.ty().scalar().is_none() { complex::scaled_quotient(a, b) } else { arithmetic(op, a, b) }
}

/// An operator of two operands, or its assigning form.
pub trait Arithmetic {
    /// Applies it to the library's types.
    fn apply(left: Handle, right: Handle) -> Handle;
}

fn assign(op: Binary, place: Handle, value: Handle) -> Handle {
    place.store(arithmetic(op, place.load().sym(), value.sym()));
    Handle::Unit
}

/// Defines the marker of an operator, given what it gives and the bound under which Rust has it for `L` and `R`.
macro_rules! marker {
    ($operator:ident -> $gives:ty: $($bound:tt)*) => {
        pub struct $operator;

        impl<L: $($bound)*, R> HasOperator<$operator, R> for L {
            type Gives = $gives;
        }
    };
}

/// The same for an operator that has an `impl` for each way of writing its operands.
macro_rules! arithmetic_marker {
    ($operator:ident $($right:ident)? -> $gives:ty) => {
        marker!($operator -> $gives: std::ops::$operator $(<$right>)?);

        impl<F, G> Selects<F, G> for $operator {
            type Forms = (F, G);
        }
    };
}

/// Nothing implements this.
#[diagnostic::on_unimplemented(
    message = "this is a whole array, and a closure computes with its elements",
    label = "index it, as in `x[i]`, or `mean[[]]` if its rank is 0"
)]
pub trait IsIndexed {}

/// Gives an array as an operand an error of its own. On the left, its witness is let through.
macro_rules! refuse_arrays {
    ($($array:ident),*) => {$(
        refuse_arrays!(@impl [L: Number, T, const N: usize] L, $array<T, N>, $array<T, N>, L);
        refuse_arrays!(@impl [R, T, const N: usize] $array<T, N>, R, $array<T, N>, T);
        refuse_arrays!(@witness $array: Add add, Sub sub, Mul mul, Div div, Rem rem);
    )*};
    (@impl [$($generics:tt)*] $left:ty, $right:ty, $array:ty, $gives:ty) => {
        impl<O, F, $($generics)*> DeviceOp<O, $right, F> for $left
        where
            $array: IsIndexed,
        {
            type Gives = $gives;

            fn trace(_: Val<Self>, _: Val<$right>) -> Val<$gives> {
                unreachable!("nothing implements the bound")
            }
        }
    };
    (@witness $array:ident: $($operator:ident $method:ident),*) => {$(
        impl<R, T, const N: usize> std::ops::$operator<R> for $array<T, N> {
            type Output = T;

            fn $method(self, _: R) -> T {
                unreachable!("a witness never runs")
            }
        }
    )*};
}

refuse_arrays!(ArrayRef, ArrayMut);

/// Implements an operator and its assigning form for each `[generics] Left, Right => Output`.
macro_rules! binary {
    ($operator:ident $assign:ident $op:ident: $([$($generics:tt)*] $left:ty, $right:ty => $output:ty;)*) => {
        arithmetic_marker!($operator R -> L::Output);
        arithmetic_marker!($assign R -> ());

        impl Arithmetic for $operator {
            fn apply(left: Handle, right: Handle) -> Handle {
                arithmetic(Binary::$op, left.sym(), right.sym()).into()
            }
        }

        impl Arithmetic for $assign {
            fn apply(left: Handle, right: Handle) -> Handle {
                assign(Binary::$op, left, right)
            }
        }

        $(
            #[diagnostic::do_not_recommend]
            impl<F, $($generics)*> DeviceOp<$operator, $right, F> for $left {
                type Gives = $output;

                fn trace(left: Val<Self>, right: Val<$right>) -> Val<$output> {
                    Val::new($operator::apply(left.0, right.0))
                }

                fn trace_for_arrays(left: Val<Self>, right: Val<$right>) -> Val<$output> {
                    Val::new(array_arithmetic(Binary::$op, left.0.sym(), right.0.sym()))
                }
            }

            #[diagnostic::do_not_recommend]
            impl<F, $($generics)*> DeviceOp<$assign, $right, F> for $left {
                type Gives = ();

                fn trace(left: Val<Self>, right: Val<$right>) -> Val<()> {
                    Val::new($assign::apply(left.0, right.0))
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
        arithmetic_marker!($operator -> L::Output);
        $(
            #[diagnostic::do_not_recommend]
            impl<F, $($generics)*> DeviceOp<$operator, (), F> for $ty {
                type Gives = Self;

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

macro_rules! comparisons {
    ($($operator:ident $trait:ident [$($bound:tt)*] |$a:ident, $b:ident| $body:expr;)*) => {$(
        marker!($operator -> bool: $trait<R>);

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

        #[diagnostic::do_not_recommend]
        impl<T: $($bound)*> DeviceOp<$operator, T> for T {
            type Gives = bool;

            fn trace($a: Val<T>, $b: Val<T>) -> Val<bool> {
                $body
            }
        }
    )*};
}

fn precedes(a: Handle, b: Handle, or_equals: bool) -> Val<bool> {
    Val::new(less(a.sym(), b.sym(), Sym::boolean(or_equals)))
}

comparisons! {
    Eq PartialEq [DeviceEq] |a, b| <T as DeviceEq>::eq(a, b);
    Ne PartialEq [DeviceEq] |a, b| <T as DeviceEq>::ne(a, b);
    Lt PartialOrd [Comparable + PartialOrd] |a, b| precedes(a.0, b.0, false);
    Le PartialOrd [Comparable + PartialOrd] |a, b| precedes(a.0, b.0, true);
    Gt PartialOrd [Comparable + PartialOrd] |a, b| precedes(b.0, a.0, false);
    Ge PartialOrd [Comparable + PartialOrd] |a, b| precedes(b.0, a.0, true);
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
