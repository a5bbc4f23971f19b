//! The IR's `Min` and `Max`, which pass over any NaN, and its `Minimum` and `Maximum`, which pass it on.

use gpuarray_core::{bf16, f16};

pub trait Extremes {
    fn least(self, other: Self) -> Self;
    fn greatest(self, other: Self) -> Self;
}

macro_rules! extremes {
    ($($ty:ty),* => |$a:ident, $b:ident| $operands:expr) => {$(
        impl Extremes for $ty {
            #[inline(always)]
            fn least(self, other: $ty) -> $ty {
                let ($a, $b) = (self, other);
                let (a, b) = $operands;
                a.min(b)
            }

            #[inline(always)]
            fn greatest(self, other: $ty) -> $ty {
                let ($a, $b) = (self, other);
                let (a, b) = $operands;
                a.max(b)
            }
        }
    )*};
}

extremes!(i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16 => |a, b| (a, b));
// On Arm, `std` gives NaN for a signalling NaN, though its docs say that it gives the other operand.
extremes!(f32, f64 => |a, b| match cfg!(target_arch = "aarch64") {
    true => (if a.is_nan() { b } else { a }, if b.is_nan() { a } else { b }),
    false => (a, b),
});

pub trait IeeeExtremes {
    fn ieee_minimum(self, other: Self) -> Self;
    fn ieee_maximum(self, other: Self) -> Self;
}

/// The two orders of the operands give different results only for a NaN or two zeros, and merging their bits then keeps the NaN or the sign.
macro_rules! ieee_extremes {
    ($($ty:ty),*) => {$(
        impl IeeeExtremes for $ty {
            #[inline(always)]
            fn ieee_minimum(self, other: $ty) -> $ty {
                let lesser = |a: $ty, b: $ty| if a < b { a } else { b };
                <$ty>::from_bits(lesser(self, other).to_bits() | lesser(other, self).to_bits())
            }

            #[inline(always)]
            fn ieee_maximum(self, other: $ty) -> $ty {
                -(-self).ieee_minimum(-other)
            }
        }
    )*};
}

ieee_extremes!(f32, f64);
