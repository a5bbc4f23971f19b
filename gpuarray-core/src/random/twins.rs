//! The functions whose twins `#[device]` cannot write: those that are one operation of the IR, and those that
//! choose by type while tracing, so that narrower floats need no `f64` of a device.

use super::draws::{Run, normal_f32, normal_f64, uniform_f32, uniform_f64};
use crate::element::Scalar;
use crate::ir::Binary;
use crate::trace::{Args, Sym, twin};
use crate::{Element, Float, Integer, Number};

/// An `if` that leaves no branch in the IR.
pub(super) fn select<T: Element>(cond: bool, then: T, otherwise: T) -> T {
    if cond { then } else { otherwise }
}

twin!(pub(super) fn select<T: [Element]>(cond: bool, then: T, otherwise: T) -> T { cond.select(then, otherwise) });

/// The high half of the whole product, of `u32` or `u64`.
pub(super) fn multiply_high<T: Integer + Into<u128>>(a: T, b: T) -> T {
    (((a.into() * b.into()) >> (8 * size_of::<T>())) as u64).cast()
}

twin!(pub(super) fn multiply_high<T: [Integer + Into<u128>]>(a: T, b: T) -> T { a.binary(Binary::MulHigh, b) });

fn is_f64<T: Float>() -> bool {
    T::TYPE == Scalar::F64.ty()
}

/// As many of a word's top bits as a float of at most 32 bits has digits.
fn kept_bits<T: Float>() -> u32 {
    let digits = match T::TYPE.scalar() {
        Some(Scalar::BF16) => 8,
        Some(Scalar::F16) => 11,
        _ => 24,
    };
    u32::MAX << (32 - digits)
}

pub(super) fn uniform<T: Float>(run: Run, k: u64) -> T {
    if is_f64::<T>() { uniform_f64(run, k).cast() } else { uniform_f32(run, k, kept_bits::<T>()).cast() }
}

twin!(pub(super) fn uniform<T: [Float]>(run: Run, k: u64) -> T {
    let drawn = match is_f64::<T>() {
        true => uniform_f64::__device_call(Args::from_handles(&[run, k].map(Into::into))).0,
        false => uniform_f32::__device_call(Args::from_handles(&[run, k, Sym::constant(kept_bits::<T>())].map(Into::into))).0,
    };
    drawn.sym().cast_to::<T>()
});

pub(super) fn normal<T: Float>(run: Run, k: u64) -> T {
    if is_f64::<T>() { normal_f64(run, k).cast() } else { normal_f32(run, k).cast() }
}

twin!(pub(super) fn normal<T: [Float]>(run: Run, k: u64) -> T {
    let drawn = match is_f64::<T>() {
        true => normal_f64::__device_call(Args::from_handles(&[run, k].map(Into::into))).0,
        false => normal_f32::__device_call(Args::from_handles(&[run, k].map(Into::into))).0,
    };
    drawn.sym().cast_to::<T>()
});
