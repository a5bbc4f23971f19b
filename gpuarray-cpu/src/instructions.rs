//! The IR's operations as loops over lanes. A `bool` is a `u8` of 0 or 1, and a half its bits.
//!
//! These run on inactive lanes too, whose operands are stale, so none may panic on any input.

use bytemuck::Pod;
use gpuarray_core::__backend::Scalar;
use gpuarray_core::__backend::ir::{Binary, Compare, Op, Unary};
use gpuarray_core::{bf16, f16};
use half::slice::HalfFloatSliceExt;

use crate::extremes::{Extremes, IeeeExtremes};
use crate::machine::{ACTIVE, FAULT, Machine};
use crate::math;
use crate::registers::{Register, by_size};
use crate::simd::vectorised;

pub type Instruction = Box<dyn Fn(&mut Machine) + Send + Sync>;

/// Evaluates `$body` with `$name` as the Rust type of a scalar, which must be one of those listed.
macro_rules! by_type {
    (integer $scalar:expr, $name:ident => $body:expr) => {
        by_type!($scalar, $name => $body; Bool u8, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64)
    };
    (float $scalar:expr, $name:ident => $body:expr) => {
        by_type!($scalar, $name => $body; F32 f32, F64 f64)
    };
    (any $scalar:expr, $name:ident => $body:expr) => {
        if $scalar.is_float() { by_type!(float $scalar, $name => $body) } else { by_type!(integer $scalar, $name => $body) }
    };
    ($scalar:expr, $name:ident => $body:expr; $($variant:ident $rust:ty),*) => {
        match $scalar {
            $(Scalar::$variant => {
                type $name = $rust;
                $body
            })*
            other => unreachable!("the IR has no such operation on {other:?}"),
        }
    };
}
pub(crate) use by_type;

/// Runs a vectorised loop over some slices of lanes, a piece at a time if there is memory to ask for between the pieces.
macro_rules! paced {
    ($ahead:expr, $to:ident, [$($from:ident),*], $each:expr) => {
        match $ahead {
            None => vectorised!($each),
            Some(ahead) => vectorised!(ahead.pace(
                $to.len(),
                #[inline(always)]
                |lanes| {
                    $(let $from = &$from[lanes.clone()];)*
                    let $to = &mut $to[lanes];
                    $each
                }
            )),
        }
    };
}

pub fn map1<A: Pod, R: Pod>(result: Register, a: Register, f: impl Fn(A) -> R + Send + Sync + 'static) -> Instruction {
    Box::new(move |machine| {
        let (to, others) = machine.split::<R>(result);
        let (registers, a) = ([a, result], others.get::<A>(a));
        paced!(others.lookahead(registers), to, [a], {
            for (to, &a) in to.iter_mut().zip(a) {
                *to = f(a)
            }
        });
    })
}

fn map2<A: Pod, R: Pod>(
    result: Register,
    [a, b]: [Register; 2],
    f: impl Fn(A, A) -> R + Send + Sync + 'static,
) -> Instruction {
    Box::new(move |machine| {
        let (to, others) = machine.split::<R>(result);
        let (registers, a, b) = ([a, b, result], others.get::<A>(a), others.get::<A>(b));
        paced!(others.lookahead(registers), to, [a, b], {
            for ((to, &a), &b) in to.iter_mut().zip(a).zip(b) {
                *to = f(a, b)
            }
        });
    })
}

fn map3<A: Pod, R: Pod>(
    result: Register,
    [a, b, c]: [Register; 3],
    f: impl Fn(A, R, R) -> R + Send + Sync + 'static,
) -> Instruction {
    Box::new(move |machine| {
        let (to, others) = machine.split::<R>(result);
        let (registers, a, b, c) = ([result, a, b, c], others.get::<A>(a), others.get::<R>(b), others.get::<R>(c));
        paced!(others.lookahead(registers), to, [a, b, c], {
            for (((to, &a), &b), &c) in to.iter_mut().zip(a).zip(b).zip(c) {
                *to = f(a, b, c)
            }
        });
    })
}

pub fn copy(to: Register, from: Register) -> Instruction {
    by_size!(to.size, T => map1(to, from, |a: T| a))
}

/// Makes any non-zero byte from outside 1.
pub fn truth(to: Register, from: Register) -> Instruction {
    map1(to, from, |a: u8| u8::from(a != 0))
}

/// Copies the active lanes only.
pub fn assign(to: Register, from: Register) -> Instruction {
    by_size!(to.size, T => Box::new(move |machine: &mut Machine| {
        let (to, others) = machine.split::<T>(to);
        let (active, from) = (others.get::<u8>(ACTIVE), others.get::<T>(from));
        vectorised!(for ((to, &active), &from) in to.iter_mut().zip(active).zip(from) {
            let mask = T::from(active).wrapping_neg();
            *to = from & mask | *to & !mask;
        });
    }))
}

pub fn select(to: Register, operands: [Register; 3]) -> Instruction {
    by_size!(to.size, T => map3(to, operands, |cond: u8, a: T, b: T| if cond != 0 { a } else { b }))
}

/// An operation on scalars, given the types of its first operand and of its result.
pub fn of_scalars(op: &Op, [of, scalar]: [Scalar; 2], to: Register, operands: &[Register]) -> Instruction {
    match (op, operands) {
        (Op::Unary(op, _), &[a]) => unary(*op, scalar, to, a),
        (Op::Cast(_), &[a]) => cast(of, scalar, to, a),
        (Op::Binary(op, ..), &[a, b]) => binary(*op, scalar, to, [a, b]),
        (Op::Compare(op, ..), &[a, b]) => compare(*op, of, to, [a, b]),
        (Op::Fma(..), &[a, b, c]) => by_type!(float scalar, T => map3(to, [a, b, c], T::mul_add)),
        _ => unreachable!("it is not an operation on scalars"),
    }
}

fn unary(op: Unary, scalar: Scalar, to: Register, a: Register) -> Instruction {
    match op {
        Unary::Neg if scalar.is_float() => by_type!(float scalar, T => map1(to, a, |a: T| -a)),
        Unary::Neg => by_size!(to.size, T => map1(to, a, T::wrapping_neg)),
        Unary::Not if scalar == Scalar::Bool => map1(to, a, |a: u8| a ^ 1),
        Unary::Not => by_size!(to.size, T => map1(to, a, |a: T| !a)),
        Unary::CountOnes => by_size!(to.size, T => map1(to, a, |a: T| a.count_ones() as T)),
        Unary::LeadingZeros => by_size!(to.size, T => map1(to, a, |a: T| a.leading_zeros() as T)),
        Unary::Math(function) => math::unary(function, scalar, to, a),
    }
}

fn binary(op: Binary, scalar: Scalar, to: Register, operands: [Register; 2]) -> Instruction {
    macro_rules! each {
        (bits $size:expr, |$a:ident, $b:ident| $body:expr) => {
            by_size!($size, T => map2(to, operands, |$a: T, $b: T| $body))
        };
        ($kind:ident $of:expr, |$a:ident, $b:ident| $body:expr) => {
            by_type!($kind $of, T => map2(to, operands, |$a: T, $b: T| $body))
        };
    }
    match (op, scalar.is_float()) {
        (Binary::Add, true) => each!(float scalar, |a, b| a + b),
        (Binary::Sub, true) => each!(float scalar, |a, b| a - b),
        (Binary::Mul, true) => each!(float scalar, |a, b| a * b),
        (Binary::Div, true) => each!(float scalar, |a, b| a / b),
        (Binary::Rem | Binary::Pow | Binary::Atan2 | Binary::Hypot, true) => math::binary(op, scalar, to, operands),
        (Binary::CopySign, _) => each!(float scalar, |a, b| a.copysign(b)),
        (Binary::Min, _) => each!(any scalar, |a, b| a.least(b)),
        (Binary::Max, _) => each!(any scalar, |a, b| a.greatest(b)),
        (Binary::Minimum, _) => each!(float scalar, |a, b| a.ieee_minimum(b)),
        (Binary::Maximum, _) => each!(float scalar, |a, b| a.ieee_maximum(b)),
        (Binary::Add, _) => each!(bits to.size, |a, b| a.wrapping_add(b)),
        (Binary::Sub, _) => each!(bits to.size, |a, b| a.wrapping_sub(b)),
        (Binary::Mul, _) => each!(bits to.size, |a, b| a.wrapping_mul(b)),
        (Binary::Div, _) => each!(integer scalar, |a, b| a.checked_div(b).unwrap_or(0)),
        (Binary::Rem, _) => each!(integer scalar, |a, b| a.checked_rem(b).unwrap_or(0)),
        (Binary::And, _) => each!(bits to.size, |a, b| a & b),
        (Binary::Or, _) => each!(bits to.size, |a, b| a | b),
        (Binary::Xor, _) => each!(bits to.size, |a, b| a ^ b),
        (Binary::Shl, _) => each!(bits to.size, |a, b| a.wrapping_shl(b as u32)),
        (Binary::Shr, _) => each!(integer scalar, |a, b| a.wrapping_shr(b as u32)),
        (Binary::Pow | Binary::Atan2 | Binary::Hypot, false) => unreachable!("it takes floats"),
        (Binary::MulHigh, _) => {
            by_type!(scalar, T => map2(to, operands, |a: T, b: T| ((a as i128).wrapping_mul(b as i128) >> T::BITS) as T); U32 u32, I64 i64, U64 u64)
        }
    }
}

fn compare(op: Compare, scalar: Scalar, to: Register, operands: [Register; 2]) -> Instruction {
    by_type!(any scalar, T => match op {
        Compare::Eq => map2(to, operands, |a: T, b: T| u8::from(a == b)),
        Compare::Ne => map2(to, operands, |a: T, b: T| u8::from(a != b)),
        Compare::Lt => map2(to, operands, |a: T, b: T| u8::from(a < b)),
        Compare::Le => map2(to, operands, |a: T, b: T| u8::from(a <= b)),
    })
}

fn cast(from: Scalar, into: Scalar, to: Register, a: Register) -> Instruction {
    match (from, into) {
        (Scalar::F16, _) => Box::new(move |machine| {
            let (to, others) = machine.split(to);
            others.get::<f16>(a).convert_to_f32_slice(to)
        }),
        (Scalar::BF16, _) => map1(to, a, bf16::to_f32),
        (_, Scalar::F16) => Box::new(move |machine| {
            let (to, others) = machine.split::<f16>(to);
            to.convert_from_f32_slice(others.get(a))
        }),
        (_, Scalar::BF16) => map1(to, a, bf16::from_f32),
        _ if from.is_float() && !into.is_float() && into.size() <= 4 => by_type!(float from, A => by_type!(into, R => {
            // `as` saturates by branches, which are not vectorised. This bound is exact or rounded up.
            let (least, beyond) = (R::MIN as A, R::MAX as A);
            map1(to, a, move |a: A| {
                let within = if a < beyond { a } else { 0.0 };
                // SAFETY: it is a number from the least `R` to the greatest.
                let whole = unsafe { if within > least { within } else { least }.to_int_unchecked::<R>() };
                if a >= beyond { R::MAX } else { whole }
            })
        }; I8 i8, I16 i16, I32 i32, U8 u8, U16 u16, U32 u32)),
        _ => by_type!(any from, A => by_type!(any into, R => map1(to, a, |a: A| a as R))),
    }
}

/// Records `fault` in the active lanes where `ok` is false and nothing has failed before. The index may be of any integer type.
pub fn check(ok: Register, fault: [Register; 3], is_signed: bool) -> Instruction {
    Box::new(move |machine| {
        let (active, holds) = (machine.get::<u8>(ACTIVE), machine.get::<u8>(ok));
        if vectorised!(active.iter().zip(holds).fold(0, |any, (active, holds)| any | active & !holds)) == 0 {
            return;
        }
        machine.may_have_failed = true;
        for lane in 0..machine.lanes() {
            if machine.may_write(lane) && machine.bits(ok, lane) == 0 {
                machine.copy_lane(&FAULT, &fault, lane);
                if is_signed {
                    let (index, spare) = (machine.bits(FAULT[1], lane), 64 - 8 * fault[1].size);
                    machine.set_bits(FAULT[1], lane, ((index << spare) as i64 >> spare) as u64);
                }
            }
        }
    })
}
