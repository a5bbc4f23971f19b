//! Calls from native code to Rust, for what takes more than a few instructions.

use bytemuck::Pod;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{self, AbiParam, InstBuilder, MemFlags, Signature, StackSlotData, StackSlotKind};
use cranelift_frontend::FunctionBuilder;
use gpuarray_core::__backend::Scalar;
use gpuarray_core::__backend::ir::Atomic;
use gpuarray_core::{bf16, f16};

use super::lanes::{Lanes, WIDTH, by_lane, recast, type_of, vector_count, vector_of};
use crate::extremes::Extremes;
use crate::instructions::by_type;
use crate::math::{Callout, Routine};
use crate::memory::update_at;
use crate::registers::{from_bits, to_bits};

fn call(builder: &mut FunctionBuilder, function: Callout, arguments: [ir::Value; 2]) -> ir::Value {
    let [params, returns] = [2, 1].map(|count| vec![AbiParam::new(I64); count]);
    let signature =
        builder.import_signature(Signature { params, returns, call_conv: builder.func.signature.call_conv });
    let address = builder.ins().iconst(I64, function as usize as i64);
    let call = builder.ins().call_indirect(signature, address, &arguments);
    builder.inst_results(call)[0]
}

/// Calls a function from the bits of two scalars to the bits of another.
pub fn on_bits(
    builder: &mut FunctionBuilder,
    function: Callout,
    operands: [ir::Value; 2],
    result: Scalar,
) -> ir::Value {
    let arguments = operands.map(|operand| {
        let ty = builder.func.dfg.value_type(operand).as_int();
        let bits = recast(builder, ty, operand);
        if ty == I64 { bits } else { builder.ins().uextend(I64, bits) }
    });
    let (bits, ty) = (call(builder, function, arguments), type_of(result));
    let bits = if ty.bytes() == 8 { bits } else { builder.ins().ireduce(ty.as_int(), bits) };
    recast(builder, ty, bits)
}

/// A math function of one or two floats.
pub fn math(builder: &mut FunctionBuilder, routine: Routine, scalar: Scalar, operands: [Lanes; 2]) -> Lanes {
    if operands.iter().all(|lanes| lanes.is_one()) {
        let each = |builder: &mut FunctionBuilder, values| on_bits(builder, routine.of_one, values, scalar);
        return by_lane(builder, operands.map(|lanes| (lanes, scalar)), each);
    }
    let (bytes, count) = ((WIDTH * scalar.size()) as i32, vector_count(scalar));
    let slot = builder.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 2 * bytes as u32, 4));
    let addresses = [0, bytes].map(|offset| builder.ins().stack_addr(I64, slot, offset));
    let is_unary = operands[0] == operands[1];
    for (lanes, address) in operands.into_iter().zip(addresses).take(if is_unary { 1 } else { 2 }) {
        for (vector, offset) in lanes.vectors(builder, scalar).into_iter().zip([0, 16]).take(count) {
            builder.ins().store(MemFlags::trusted(), vector, address, offset);
        }
    }
    call(builder, routine.of_four, if is_unary { [addresses[0]; 2] } else { addresses });
    Lanes::from_vectors(count, |half| {
        builder.ins().load(vector_of(scalar), MemFlags::trusted(), addresses[0], 16 * half as i32)
    })
}

/// A conversion between a half and `f32`.
pub fn conversion(from: Scalar, into: Scalar) -> Callout {
    macro_rules! converting {
        ($function:path) => {{
            extern "C" fn convert(bits: u64, _: u64) -> u64 {
                to_bits($function(from_bits(bits)))
            }
            convert as Callout
        }};
    }
    match (from, into) {
        (Scalar::F16, _) => converting!(f16::to_f32),
        (Scalar::BF16, _) => converting!(bf16::to_f32),
        (_, Scalar::F16) => converting!(f16::from_f32),
        _ => converting!(bf16::from_f32),
    }
}

/// From the address of a float and an operand to the float's old bits.
pub fn float_atomic(op: Atomic, scalar: Scalar) -> Callout {
    fn update<T: Pod>(address: u64, operand: u64, combine: impl Fn(T, T) -> T) -> u64 {
        let place = std::ptr::with_exposed_provenance_mut(address as usize);
        // SAFETY: native code gives the address of an element of an array that is only touched atomically.
        unsafe { update_at(place, size_of::<T>(), |old| to_bits(combine(from_bits(old), from_bits(operand)))) }
    }
    macro_rules! updating {
        ($combine:expr) => {{
            extern "C" fn apply(address: u64, operand: u64) -> u64 {
                update::<T>(address, operand, $combine)
            }
            apply as Callout
        }};
    }
    by_type!(scalar, T => match op {
        Atomic::Add => updating!(|a, b| a + b),
        Atomic::Min => updating!(T::least),
        Atomic::Max => updating!(T::greatest),
    }; F16 f16, BF16 bf16, F32 f32, F64 f64)
}
