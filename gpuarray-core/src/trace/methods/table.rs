//! Which types have each built-in method, and where rustc finds the original.
//!
//! A row names only types for which the original is sure to exist, so a user's method of the same name is never taken
//! for it: `to_f32` is listed for the halves alone, and `sqrt` needs `T: Float` and not just `T: Number`.

use half::{bf16, f16};
use num_complex::Complex;
use num_traits::Signed;
use num_traits::float::FloatCore;

use crate::element::{Element, Float, Integer, Number};
use crate::made_arrays::{Shared, Temporary};
use crate::trace::op::Comparable;
use crate::trace::resolution::*;
use crate::trace::{ArrayMut, ArrayRef};

/// The traits that some originals come from. A witness imports them, so that rustc finds a look-alike ambiguous.
pub mod traits {
    pub use num_traits::{Float as _, PrimInt as _, Saturating as _, Zero as _};

    pub use crate::Number as _;
}

/// A method's name, in a form that a type can be generic over: its FNV-1a hash.
pub const fn key(name: &str) -> u64 {
    let (mut hash, mut k) = (0xcbf2_9ce4_8422_2325u64, 0);
    while k < name.len() {
        hash = (hash ^ name.as_bytes()[k] as u64).wrapping_mul(0x100_0000_01b3);
        k += 1;
    }
    hash
}

/// The types that have the built-in method or associated function `NAME`. `Row` keeps the impls from overlapping.
#[diagnostic::on_unimplemented(
    message = "this method of `{Self}` cannot run in a device closure",
    label = "not a built-in or `#[device]` method",
    note = "mark the `impl` block that defines it `#[device]`, or call it in a `let` before the closure",
    note = "there is no `Option` or iterator on a device: use `overflowing_*` for `checked_*`, and `for i in 0..n`"
)]
pub trait Builtin<const NAME: u64, Row> {
    type Takes: Takes;
}

#[diagnostic::do_not_recommend]
impl<T: Never, const NAME: u64> Builtin<NAME, Yes> for T {
    type Takes = TakesAny;
}

// An unknown name has no row of its own, so it needs two such candidates.
#[diagnostic::do_not_recommend]
impl<T: Never, const NAME: u64> Builtin<NAME, No> for T {
    type Takes = TakesAny;
}

/// The argument and the result of a `from` or an `into`. No crate of the user's can convert between such types.
#[diagnostic::on_unimplemented(
    message = "a device closure converts only between numbers with `from` and `into`",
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
impl<T: Builtin<NAME, R>, R: Row, const NAME: u64> Builtin<NAME, Half<R>> for Half<T> {
    type Takes = R::OfHalf<T::Takes>;
}

pub trait Row {
    type OfHalf<K: Takes>: Takes;
}

macro_rules! rows {
    ($($row:ident $generics:tt $ty:ty => $takes:ty $(| $of_half:ty)?: $($name:ident)*;)*) => {$(
        pub struct $row;

        impl Row for $row {
            type OfHalf<K: Takes> = rows!(@first $($of_half,)? K);
        }

        $(rows!(@method $row $generics $ty, $takes, $name);)*
    )*};
    (@first $first:ty $(, $rest:ty)?) => { $first };
    (@method $row:ident [$($generics:tt)*] $ty:ty, $takes:ty, $name:ident) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Builtin<{ key(stringify!($name)) }, $row> for $ty {
            type Takes = $takes;
        }
    };
}

rows! {
    OfNumber [T: Number] T => TraitTakesValue: cast from_f64;
    OfZero [T: Number] T => TraitTakesRef: is_zero;
    OfConversion [T: Comparable] T => TakesAny: from into;
    OfClone [T: Comparable] T => TakesRef: clone;

    OfFloat [T: Float] T => TakesValue | TraitTakesValue:
        min max clamp abs signum copysign floor ceil round trunc fract mul_add recip sqrt cbrt hypot powf powi
        exp exp2 exp_m1 ln log log2 log10 ln_1p to_degrees to_radians
        sin cos tan sin_cos asin acos atan atan2 sinh cosh tanh asinh acosh atanh
        is_nan is_finite is_infinite is_normal is_subnormal is_sign_positive is_sign_negative;
    OfStdFloat [T: StdFloat] T => T::Takes:
        round_ties_even div_euclid rem_euclid midpoint next_up next_down to_bits from_bits
        to_le_bytes to_be_bytes to_ne_bytes from_le_bytes from_be_bytes from_ne_bytes;
    OfHalfFloat [T: HalfFloat] T => T::Takes:
        to_f32 to_f64 from_f32 to_bits from_bits
        to_le_bytes to_be_bytes to_ne_bytes from_le_bytes from_be_bytes from_ne_bytes;

    OfOrd [T: Integer] T => TakesAny: min max clamp;
    OfBool [] bool => TakesAny: min max clamp;
    OfSigned [T: Integer + Signed] T => TakesAny: abs signum is_positive is_negative;
    OfInteger [T: Integer] T => TakesValue:
        pow saturating_add saturating_sub count_ones count_zeros leading_zeros leading_ones trailing_zeros trailing_ones
        rotate_left rotate_right reverse_bits swap_bytes to_be to_le from_be from_le;
    OfAnyInt [T: AnyInt] T => T::Takes:
        div_euclid rem_euclid midpoint abs_diff isqrt ilog ilog2 ilog10 saturating_mul
        wrapping_add wrapping_sub wrapping_mul wrapping_div wrapping_rem wrapping_neg wrapping_pow wrapping_shl wrapping_shr
        overflowing_add overflowing_sub overflowing_mul overflowing_neg
        to_le_bytes to_be_bytes to_ne_bytes from_le_bytes from_be_bytes from_ne_bytes;
    OfSignedInt [T: SignedInt] T => T::Takes:
        unsigned_abs cast_unsigned wrapping_abs wrapping_add_unsigned wrapping_sub_unsigned saturating_neg saturating_abs;
    OfUnsignedInt [T: UnsignedInt] T => T::Takes:
        div_ceil next_multiple_of is_multiple_of is_power_of_two next_power_of_two cast_signed
        wrapping_add_signed wrapping_sub_signed saturating_add_signed;

    OfComplex [T: Float] Complex<T> => TakesValue:
        new from_polar cis to_polar norm arg sqrt exp ln powf powc sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh;
    OfComplexRef [T: Float] Complex<T> => TakesRef: conj norm_sqr scale unscale inv powu powi;
    OfComplexZero [T: Float] Complex<T> => TraitTakesRef: is_zero;
    OfComplexSigned [T: Float + Signed] Complex<T> => TakesRef: l1_norm;
    OfComplexCore [T: Float + FloatCore] Complex<T> => TakesValue: is_nan is_finite is_infinite;

    OfLocalArray [T: Element, const K: usize] [T; K] => TakesSlice: len is_empty;
    OfArrayRef [T, const N: usize] ArrayRef<T, N> => TakesRef: len is_empty shape clone;
    OfArrayMut [T, const N: usize] ArrayMut<T, N> => TakesRef: len is_empty shape clone atomic_add atomic_min atomic_max;
    OfShared [T] Shared<T> => TakesRef: len is_empty atomic_add atomic_min atomic_max;
    OfTemporary [T] Temporary<T> => TakesRef: len is_empty atomic_add atomic_min atomic_max;
}
