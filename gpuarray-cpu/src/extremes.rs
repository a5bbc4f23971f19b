//! The IR's `Min` and `Max`, which pass over any NaN.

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
