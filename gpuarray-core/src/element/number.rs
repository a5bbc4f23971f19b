//! The traits that generic numeric code is bounded by.

use std::cmp::Ordering;
use std::fmt::{Debug, Display};
use std::ops::{BitAndAssign, BitOrAssign, BitXorAssign};

use half::{bf16, f16};
use num_complex::Complex;
use num_traits::{FloatConst, NumAssign, NumCast, PrimInt};

use super::{Element, Scalar, pack};
use crate::sealed::Sealed;

/// The integer and floating-point elements. Sealed.
pub trait Number: Element + Sealed + NumAssign + NumCast + PartialOrd + Default + Debug + Display {
    /// What sums and products of this type give: `i64` or `u64` for an integer, else the type itself.
    type Sum: Number;

    /// `value as Self`, for constants in generic code. Works in closures too.
    fn from_f64(value: f64) -> Self;

    /// `self as U`, for generic code and the half types. It rounds once. Works in closures too.
    fn cast<U: Number>(self) -> U {
        let scalar = |ty: super::Type| ty.scalar().expect("numbers are scalars");
        pack::from_bits(cast_bits(pack::to_bits(self), scalar(Self::TYPE), scalar(U::TYPE)))
    }
}

/// The integer elements. Sealed.
pub trait Integer: Number + PrimInt + BitAndAssign + BitOrAssign + BitXorAssign {}

/// `f16`, `bf16`, `f32` and `f64`. Sealed.
pub trait Float: Number<Sum = Self> + num_traits::Float + FloatConst {}

/// The numbers, and complex numbers of floats. Sealed.
pub trait Numeric: Element + Sealed {}

impl<T: Number> Numeric for T {}
impl<T: Float> Sealed for Complex<T> {}
impl<T: Float> Numeric for Complex<T> {}

/// The floats, and complex numbers of them. Sealed.
pub trait Inexact: Numeric {
    /// The float itself, or the type of a complex number's parts.
    type Real: Float;
}

impl<T: Float> Inexact for T {
    type Real = T;
}

impl<T: Float> Inexact for Complex<T> {
    type Real = T;
}

macro_rules! integers {
    ($($ty:ty),* => $sum:ty) => {$(
        impl Sealed for $ty {}
        impl Integer for $ty {}
        impl Number for $ty {
            type Sum = $sum;

            #[inline]
            fn from_f64(value: f64) -> Self {
                value as Self
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, isize => i64);
integers!(u8, u16, u32, u64, usize => u64);

/// The four floats. They share one `Number` impl, so that rustc knows `Sum` even for an array made from
/// literals, whose type stays open until the end of the function.
pub trait AnyFloat: Element + Sealed + NumAssign + NumCast + PartialOrd + Default + Debug + Display {}

impl<T: AnyFloat> Number for T {
    type Sum = T;

    #[inline]
    fn from_f64(value: f64) -> T {
        value.cast()
    }
}

macro_rules! floats {
    ($($ty:ty),*) => {$(
        impl Sealed for $ty {}
        impl Float for $ty {}
        impl AnyFloat for $ty {}
    )*};
}

floats!(f16, bf16, f32, f64);

/// An `f64` or an integer as the nearest `f32` towards zero, with its last bit set unless it is exact. Rounding that
/// to a half gives what rounding the number itself would.
#[inline]
pub(crate) fn odd_f32(bits: u64, from: Scalar) -> f32 {
    let (nearest, order) = match from {
        Scalar::F64 => {
            let value = f64::from_bits(bits);
            (value as f32, (value as f32 as f64).abs().partial_cmp(&value.abs()))
        }
        _ => {
            let value = from.integer(bits);
            (value as f32, (value as f32 as i128).abs().partial_cmp(&value.abs()))
        }
    };
    match order {
        Some(Ordering::Greater) => f32::from_bits((nearest.to_bits() - 1) | 1),
        Some(Ordering::Less) => f32::from_bits(nearest.to_bits() | 1),
        _ => nearest,
    }
}

/// The bits of `value as ty`.
#[inline]
pub(crate) fn float_bits(value: f64, ty: Scalar) -> u64 {
    match ty {
        Scalar::F64 => value.to_bits(),
        Scalar::F32 => (value as f32).to_bits().into(),
        Scalar::F16 => f16::from_f32(odd_f32(value.to_bits(), Scalar::F64)).to_bits().into(),
        Scalar::BF16 => bf16::from_f32(odd_f32(value.to_bits(), Scalar::F64)).to_bits().into(),
        _ => {
            let (least, greatest) = ty.range();
            ty.unsigned().integer((value as i128).clamp(least, greatest) as u64) as u64
        }
    }
}

/// Rust's `as`, on the bits of a scalar whose type is known only at run time.
#[inline]
pub(crate) fn cast_bits(bits: u64, from: Scalar, to: Scalar) -> u64 {
    let value = match from {
        _ if from == to => return bits,
        Scalar::F64 => f64::from_bits(bits),
        Scalar::F32 => f32::from_bits(bits as u32).into(),
        Scalar::F16 => f16::from_bits(bits as u16).into(),
        Scalar::BF16 => bf16::from_bits(bits as u16).into(),
        _ if to == Scalar::F64 => from.integer(bits) as f64,
        _ if to.is_half() => odd_f32(bits, from).into(),
        // Straight to `f32`: rounding to `f64` first could round twice.
        _ if to.is_float() => (from.integer(bits) as f32).into(),
        _ => return to.unsigned().integer(from.integer(bits) as u64) as u64,
    };
    float_bits(value, to)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cast_is_as() {
        assert_eq!(f32::NAN.cast::<i32>(), 0);
        assert_eq!(f32::INFINITY.cast::<i32>(), i32::MAX);
        assert_eq!((-1.0f64).cast::<u8>(), 0);
        assert_eq!((-1i8).cast::<u32>(), u32::MAX);
        assert_eq!(300u16.cast::<i8>(), 44);
        let past_a_tie = (1u64 << 60) + (1 << 36) + 1;
        assert_eq!(past_a_tie.cast::<f32>(), past_a_tie as f32);
        assert_eq!(f16::from_f32(-2.5).cast::<i64>(), -2);
    }
}
