//! What an array can hold.

#[allow(missing_docs, reason = "public only to our own crates")]
mod enums;
mod number;
pub(crate) mod pack;
#[allow(missing_docs, reason = "public only to our own crates")]
mod scalar;
mod signature;
#[allow(missing_docs, reason = "public only to our own crates")]
mod types;

use std::mem::offset_of;

use half::{bf16, f16};
use num_complex::Complex;

pub use enums::Variant;
pub use number::{Float, Inexact, Integer, Number, Numeric};
pub(crate) use number::{cast_bits, float_bits, odd_f32};
pub use scalar::Scalar;
pub use signature::{Signature, SignatureField};
pub use types::{Field, Kind, Leaf, Type, TypeInfo};

use crate::error::{Caller, place};
use crate::{Error, Few, Result};

/// A type that arrays hold and closures compute with.
///
/// The elements are `bool`, the integers up to 64 bits, `f16`, `bf16`, `f32`, `f64`, `Complex` of a
/// float and, nested freely, tuples of up to twelve, `[T; K]`, `Option`, and structs and enums that derive this trait.
/// On a device an element is laid out as C would, in declaration order, whatever order Rust chose. An enum there is a
/// struct of its discriminant and then the fields of every variant.
///
/// # Safety
///
/// Implement this only through `#[derive(Element)]`: transfers trust the layout that it reports.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be held in an array or used in a device closure",
    note = "elements are numbers, `bool`, and tuples, arrays, `Option`s and `#[derive(Element)]` types of them"
)]
pub unsafe trait Element: Copy + Send + Sync + 'static {
    #[doc(hidden)]
    const TYPE: Type;

    /// Writes the value to the start of `out` in the device's layout, if its type is encoded.
    #[doc(hidden)]
    fn encode(&self, _out: &mut [u8]) {
        unreachable!("the type is not encoded")
    }

    /// The other way. Gives `None` if an enum has a bad tag.
    #[doc(hidden)]
    fn decode(_bytes: &pack::Bytes) -> Option<Self> {
        unreachable!("the type is not encoded")
    }

    /// The names, types and offsets of its fields on a device, for code of your own that shares its memory.
    fn signature() -> Signature {
        Signature::of(Self::TYPE)
    }
}

/// The most bytes that an element of an array may take.
pub(crate) const MAX_ELEMENT_BYTES: usize = 1024;

/// The unit in which values are passed to a kernel. Each value starts a new one.
pub type Word = [u8; 8];

/// Values in the device's layout.
pub(crate) type Words = Few<Word, 2>;

#[inline]
pub(crate) fn check_element(ty: Type, at: Caller) -> Result<()> {
    if ty.size() > MAX_ELEMENT_BYTES {
        let found = format!("`{ty:?}` takes {} bytes ({})", ty.size(), place(at));
        return Err(Error::limit(format!("{found}, and an array's element may take at most 1 KiB")));
    }
    Ok(())
}

macro_rules! scalars {
    ($($rust:ty => $scalar:ident),*) => {$(
        // SAFETY: the scalar has the size and the valid values of the Rust type.
        unsafe impl Element for $rust {
            const TYPE: Type = Scalar::$scalar.ty();
        }
    )*};
}

scalars!(bool => Bool, f16 => F16, bf16 => BF16, f32 => F32, f64 => F64);
scalars!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, isize => I64);
scalars!(u8 => U8, u16 => U16, u32 => U32, u64 => U64, usize => U64);

// SAFETY: Rust and C both store the items of an array one after another.
unsafe impl<T: Element, const K: usize> Element for [T; K] {
    const TYPE: Type = Type(&TypeInfo::array(T::TYPE, K));

    fn encode(&self, out: &mut [u8]) {
        self.iter().zip(out.chunks_mut(T::TYPE.size())).for_each(|(item, out)| pack::write(item, out));
    }

    fn decode(bytes: &pack::Bytes) -> Option<Self> {
        let items: [Option<T>; K] = std::array::from_fn(|k| pack::read(&bytes[k * T::TYPE.size()..]));
        items.iter().all(Option::is_some).then(|| items.map(Option::unwrap))
    }
}

macro_rules! record {
    ($name:literal, $($field:tt: $ty:ty),+) => {
        Type(&TypeInfo::record(
            $name,
            &[$(Field { name: stringify!($field), ty: <$ty>::TYPE, host_offset: offset_of!(Self, $field) }),+],
            size_of::<Self>(),
        ))
    };
}

// SAFETY: every field is listed, at the offset that the compiler reports.
unsafe impl<T: Float> Element for Complex<T> {
    const TYPE: Type = record!("Complex", re: T, im: T);
}

/// Calls the macro `$each` for every tuple of up to twelve, with two type names and a number for each field.
macro_rules! for_tuples {
    ($each:ident) => {
        $crate::element::for_tuples!($each; ; T0 S0 0 T1 S1 1 T2 S2 2 T3 S3 3 T4 S4 4 T5 S5 5 T6 S6 6 T7 S7 7 T8 S8 8 T9 S9 9 T10 S10 10 T11 S11 11);
    };
    ($each:ident; $($done:ident $other:ident $at:tt)*; $next:ident $second:ident $k:tt $($rest:tt)*) => {
        $each!($($done $other $at,)* $next $second $k);
        $crate::element::for_tuples!($each; $($done $other $at)* $next $second $k; $($rest)*);
    };
    ($each:ident; $($done:ident $other:ident $at:tt)*;) => {};
}
pub(crate) use for_tuples;

macro_rules! tuple {
    ($($ty:ident $_other:ident $k:tt),+) => {
        // SAFETY: every field is listed, at the offset that the compiler reports.
        unsafe impl<$($ty: Element),+> Element for ($($ty,)+) {
            const TYPE: Type = record!("", $($k: $ty),+);

            fn encode(&self, out: &mut [u8]) {
                $(pack::write(&self.$k, &mut out[const { Self::TYPE.part($k).1 }..]);)+
            }

            fn decode(bytes: &pack::Bytes) -> Option<Self> {
                Some(($(pack::read(&bytes[const { Self::TYPE.part($k).1 }..])?,)+))
            }
        }
    };
}
for_tuples!(tuple);
