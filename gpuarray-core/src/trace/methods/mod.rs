//! The methods of the built-in types, written in terms of the IR's few operations.
//!
//! A witness has already checked each call against the real signature, and `table` that the method is the built-in
//! one. So a method is found by its name and its receiver's run-time type.

pub(super) mod complex;
mod complex_functions;
pub(crate) mod exponent;
mod float;
pub(super) mod integer;
mod table;

use std::any::TypeId;

use half::{bf16, f16};
pub use table::{Builtin, BuiltinConversion, Half, key, traits};

use super::resolution::function_id;
use super::tracer::with;
use super::{Args, Handle, Sym, Traceable, Val, arrays};
use crate::Error;
use crate::element::{Scalar, Type};
use crate::ir::Binary;

/// Traces the built-in method or associated function `name`.
pub fn call<A, R: Traceable>(name: &str, args: Args<A>) -> Val<R> {
    Val::new(call_erased(name, args.callee(), args.handles(), R::TRACED))
}

/// `clone`, which alone may give an array in device memory.
pub fn clone<A, R>(args: Args<A>) -> Val<R> {
    Val::new(args.handles()[0].copy())
}

fn call_erased(name: &str, callee: Option<TypeId>, args: &[Handle], result: Option<Type>) -> Handle {
    let syms = |args: &[Handle]| args.iter().map(|arg| arg.sym()).collect::<Vec<_>>();
    match (args, result) {
        // `half`'s own conversions round twice, unlike `Number::from_f64`.
        ([x], _) if callee == Some(function_id(&f16::from_f64)) => x.sym().cast(Scalar::F32).cast(Scalar::F16).into(),
        ([x], _) if callee == Some(function_id(&bf16::from_f64)) => {
            (x.sym().unsigned() & (u64::MAX << 32)).bitcast(Scalar::F64).cast(Scalar::BF16).into()
        }
        ([Handle::Array(array), rest @ ..], Some(result)) => {
            or_refuse(name, result, arrays::method(name, *array, rest, result)).into()
        }
        (_, Some(result)) => apply(name, &syms(args), result).into(),
        (_, None) => unreachable!("every built-in method gives a value"),
    }
}

/// Like [`call`], on values.
pub(crate) fn apply(name: &str, args: &[Sym], result: Type) -> Sym {
    or_refuse(name, result, conversion(name, args[0], result).or_else(|| by_receiver(name, args, result)))
}

fn or_refuse(name: &str, result: Type, traced: Option<Sym>) -> Sym {
    traced.filter(|value| value.ty() == result).unwrap_or_else(|| {
        let message =
            format!("`{name}` giving `{result:?}` cannot run in a device closure; call a `#[device]` function instead");
        with(|tracer| tracer.fail(Error::unsupported, &message));
        Sym::zero(result)
    })
}

fn by_receiver(name: &str, args: &[Sym], result: Type) -> Option<Sym> {
    let (x, ty) = (args[0], args[0].ty());
    match (name, ty.scalar()) {
        ("len", None) => Some(Sym::bits(Scalar::U64, ty.part_count() as u64)),
        ("is_empty", None) => Some(Sym::boolean(false)),
        ("new" | "from_polar" | "cis", _) => complex::method(name, args, result),
        (_, None) => ty.complex_part().and_then(|_| complex::method(name, args, result)),
        ("min", _) => Some(x.binary(Binary::Min, args[1])),
        ("max", _) => Some(x.binary(Binary::Max, args[1])),
        ("is_zero", _) => Some(x.eq(0)),
        ("clamp", _) => {
            let (low, high) = (args[1], args[2]);
            low.le(high).or_fault("`clamp` needs min <= max, and neither NaN");
            Some(x.lt(low).select(low, x.gt(high).select(high, x)))
        }
        (_, Some(scalar)) if scalar.is_float() => float::method(name, args),
        _ => integer::method(name, args),
    }
}

fn conversion(name: &str, x: Sym, result: Type) -> Option<Sym> {
    let bytes = |ty: Type| {
        (0..ty.part_count() as u64).map(move |k| if name.ends_with("be_bytes") { ty.size() as u64 - 1 - k } else { k })
    };
    Some(match name {
        "from" | "into" if x.ty() == result => x,
        "from" | "into"
            if result.scalar().is_none() && x.ty() == result.part(0).0 && result.complex_part().is_some() =>
        {
            Sym::make(result, [x, x.like(0.0)])
        }
        "cast" | "from" | "into" | "from_f32" | "from_f64" | "to_f32" | "to_f64" | "cast_signed" | "cast_unsigned" => {
            x.ty().scalar()?;
            x.cast(result.scalar()?)
        }
        "to_bits" | "from_bits" => x.bitcast(result.scalar()?),
        "to_le_bytes" | "to_ne_bytes" | "to_be_bytes" => {
            Sym::make(result, bytes(result).map(|k| (x.unsigned() >> (8 * k)).cast(Scalar::U8)))
        }
        "from_le_bytes" | "from_ne_bytes" | "from_be_bytes" => {
            let scalar = result.scalar()?;
            let placed = bytes(x.ty()).enumerate().map(|(from, k)| x.part(from).cast(scalar.unsigned()) << (8 * k));
            placed.reduce(|a, b| a | b)?.bitcast(scalar)
        }
        _ => return None,
    })
}
