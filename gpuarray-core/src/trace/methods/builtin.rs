//! Which types have each built-in method, and where rustc finds the original. The rows come from the macros' table.

use std::cmp::Ordering;

use half::{bf16, f16};
use num_complex::Complex;
use num_traits::Signed;
use num_traits::float::FloatCore;

#[cfg(feature = "glam")]
use super::glam;
use super::{Trace, checked, conversions, iterators, local_arrays, numbers, option, ordering};
use crate::element::{Element, Float, Integer, Number};
use crate::made_arrays::{Shared, Temporary};
use crate::trace::op::Comparable;
use crate::trace::resolution::*;
use crate::trace::{ArrayMut, ArrayRef, Func, Iter, arrays, functions};

/// The traits that some originals come from. A witness imports them, so that rustc finds a look-alike ambiguous.
pub mod traits {
    pub use num_traits::{Float as _, PrimInt as _, Saturating as _, Zero as _};

    pub use crate::Number as _;
}

/// The types that have the built-in method or associated function `NAME`. `Row` keeps the impls from overlapping.
#[diagnostic::on_unimplemented(
    message = "this method of `{Self}` cannot run in a device closure",
    label = "not a built-in or `#[device]` method",
    note = "mark the `impl` block or the trait that defines it `#[device]`, or call it in a `let` before the closure"
)]
pub trait Builtin<const NAME: u16, Row> {
    type Takes: Takes;
    const TRACE: Trace;
}

#[diagnostic::do_not_recommend]
impl<T: Never, const NAME: u16> Builtin<NAME, Yes> for T {
    type Takes = TakesAny;
    const TRACE: Trace = |_| None;
}

// An unknown name has no row of its own, so it needs two such candidates.
#[diagnostic::do_not_recommend]
impl<T: Never, const NAME: u16> Builtin<NAME, No> for T {
    type Takes = TakesAny;
    const TRACE: Trace = |_| None;
}

/// The argument and the result of a `from` or an `into`. No crate of the user's can convert between such types.
#[diagnostic::on_unimplemented(
    message = "a device closure converts only numbers, tuples, arrays and vectors with `from` and `into`",
    note = "for a struct, call a `#[device]` function"
)]
pub trait BuiltinConversion {}

#[diagnostic::do_not_recommend]
impl<A: Comparable, R: Comparable> BuiltinConversion for ((A,), R) {}

/// Defines a trait for some concrete types, whose inherent methods no bound could give. rustc does not search those
/// for a literal whose type is still open, and the associated type then stays open too, which is an error.
macro_rules! concrete {
    ($($family:ident: $($ty:ty),*;)*) => {$(
        pub trait $family {
            type Takes: Takes;
        }
        $(impl $family for $ty {
            type Takes = TakesValue;
        })*
    )*};
}

concrete! {
    AnyInt: i8, i16, i32, i64, isize, u8, u16, u32, u64, usize;
    SignedInt: i8, i16, i32, i64, isize;
    UnsignedInt: u8, u16, u32, u64, usize;
    StdFloat: f32, f64;
    HalfFloat: f16, bf16;
}

/// Stands for a receiver that is known to be `f16` or `bf16`. Most of their methods come from `num_traits::Float`,
/// where `f32` has its own and a generic `T` those of its bound.
pub struct Half<T>(pub T);

#[diagnostic::do_not_recommend]
impl<T: Builtin<NAME, R>, R: Row, const NAME: u16> Builtin<NAME, Half<R>> for Half<T> {
    type Takes = R::OfHalf<T::Takes>;
    const TRACE: Trace = T::TRACE;
}

pub trait Row {
    type OfHalf<K: Takes>: Takes;
}

macro_rules! methods {
    ($($name:ident)*) => {
        /// The name of a built-in method or function.
        #[derive(Clone, Copy, PartialEq)]
        #[allow(non_camel_case_types, reason = "these are Rust's names")]
        pub enum Method {
            $($name),*
        }

        impl Method {
            pub(crate) fn name(self) -> &'static str {
                [$(stringify!($name)),*][self as usize]
            }
        }
    };
}

macro_rules! row {
    ($row:ident $generics:tt $ty:ty => $takes:ty $(| $of_half:ty)?, $trace:path { $($name:ident)* }) => {
        pub struct $row;

        impl Row for $row {
            type OfHalf<K: Takes> = row!(@first $($of_half,)? K);
        }

        $(row!(@method $row $generics $ty, $takes, $trace, $name);)*
    };
    (@first $first:ty $(, $rest:ty)?) => { $first };
    (@method $row:ident [$($generics:tt)*] $ty:ty, $takes:ty, $trace:path, $name:ident) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Builtin<{ Method::$name as u16 }, $row> for $ty {
            type Takes = $takes;
            const TRACE: Trace = $trace;
        }
    };
}

gpuarray_macros::builtin_methods!();
