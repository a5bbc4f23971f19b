//! The methods of numbers, `bool` and complex numbers, which are found by the receiver's run-time type.

use half::{bf16, f16};

use super::{Invocation, Method as M, complex, float, integer};
use crate::element::{Scalar, Type};
use crate::ir::Binary;
use crate::trace::resolution::function_id;
use crate::trace::{Handle, Sym};

pub fn trace(call: Invocation) -> Option<Handle> {
    let (args, result) = (call.syms(), call.result());
    let value = match args[0] {
        // `half`'s own conversions round twice, unlike `Number::from_f64`.
        x if call.callee == Some(function_id(&f16::from_f64)) => x.cast(Scalar::F32).cast(Scalar::F16),
        x if call.callee == Some(function_id(&bf16::from_f64)) => {
            (x.unsigned() & (u64::MAX << 32)).bitcast(Scalar::F64).standing_for(M::cast, &[x]).cast(Scalar::BF16)
        }
        x => conversion(call.method, x, result).or_else(|| by_receiver(call.method, &args, result))?,
    };
    Some(value.into())
}

pub(super) fn by_receiver(method: M, args: &[Sym], result: Type) -> Option<Sym> {
    let (x, ty) = (args[0], args[0].ty());
    match (method, ty.scalar()) {
        (M::new | M::from_polar | M::cis, _) => complex::method(method, args, result),
        (_, None) => ty.complex_part().and_then(|_| complex::method(method, args, result)),
        (M::min, _) => Some(x.binary(Binary::Min, args[1])),
        (M::max, _) => Some(x.binary(Binary::Max, args[1])),
        (M::is_zero, _) => Some(x.eq(0)),
        (M::clamp, _) => {
            let (low, high) = (args[1], args[2]);
            low.le(high).or_fault("`clamp` needs min <= max, and neither NaN");
            Some(x.lt(low).select(low, x.gt(high).select(high, x)))
        }
        (_, Some(scalar)) if scalar.is_float() => float::method(method, args),
        _ => integer::method(method, args),
    }
}

fn conversion(method: M, x: Sym, result: Type) -> Option<Sym> {
    let is_big = matches!(method, M::to_be_bytes | M::from_be_bytes);
    let bytes = |ty: Type| (0..ty.part_count() as u64).map(move |k| if is_big { ty.size() as u64 - 1 - k } else { k });
    Some(match method {
        M::cast | M::from_f32 | M::from_f64 | M::to_f32 | M::to_f64 | M::cast_signed | M::cast_unsigned => {
            x.ty().scalar()?;
            x.cast(result.scalar()?)
        }
        M::to_bits | M::from_bits => x.bitcast(result.scalar()?),
        M::to_le_bytes | M::to_ne_bytes | M::to_be_bytes => {
            Sym::make(result, bytes(result).map(|k| (x.unsigned() >> (8 * k)).cast(Scalar::U8)))
        }
        M::from_le_bytes | M::from_ne_bytes | M::from_be_bytes => {
            let scalar = result.scalar()?;
            let placed = bytes(x.ty()).enumerate().map(|(from, k)| x.part(from).cast(scalar.unsigned()) << (8 * k));
            placed.reduce(|a, b| a | b)?.bitcast(scalar)
        }
        _ => return None,
    })
}
