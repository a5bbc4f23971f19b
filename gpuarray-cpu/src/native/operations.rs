//! The IR's operations on scalars, as Cranelift's instructions. Each gives the bits that the interpreter does.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F32X4, F64, F64X2, I32, I32X4, I64};
use cranelift_codegen::ir::{self, InstBuilder, InstructionData, ValueDef};
use cranelift_frontend::FunctionBuilder;
use gpuarray_core::__backend::Scalar;
use gpuarray_core::__backend::ir::{Binary, Compare, Math, Op, Unary};

use super::callouts;
use super::lanes::{
    Lanes, by_lane, by_vector, is_packable, mask_for, pick_words, recast, should_pack, type_of, vector_count, vector_of,
};
use crate::math::Routine;

/// Whether an operation is a call. `types` are those of its last operand and of its result.
pub fn is_called_out(op: &Op, types: [Scalar; 2]) -> bool {
    use Math::{Abs, Ceil, Floor, Round, RoundEven, Rsqrt, Sqrt, Trunc};
    match op {
        Op::Unary(Unary::Math(function), _) => {
            !matches!(function, Abs | Sqrt | Rsqrt | Floor | Ceil | Trunc | Round | RoundEven)
        }
        Op::Binary(Binary::Pow | Binary::Atan2 | Binary::Hypot | Binary::Rem, ..) => types[1].is_float(),
        Op::Cast(_) => types.iter().any(|scalar| scalar.is_half()),
        _ => false,
    }
}

/// Whether an operation that is no call can work on vectors.
pub fn has_vector_form(op: &Op, types: [Scalar; 2], last_varies: bool) -> bool {
    let has_form = match op {
        Op::Unary(Unary::CountOnes | Unary::LeadingZeros, _) | Op::Binary(Binary::MulHigh, ..) => false,
        Op::Binary(Binary::Div | Binary::Rem, ..) => types[1].is_float(),
        Op::Binary(Binary::Shl | Binary::Shr, ..) => !last_varies,
        Op::Cast(_) => types.iter().all(|scalar| scalar.is_float()) || !types.contains(&Scalar::F64),
        _ => true,
    };
    has_form && types.into_iter().all(is_packable)
}

pub fn constant(builder: &mut FunctionBuilder, scalar: Scalar, bits: u64) -> ir::Value {
    match scalar {
        Scalar::F32 => builder.ins().f32const(ir::immediates::Ieee32::with_bits(bits as u32)),
        Scalar::F64 => builder.ins().f64const(ir::immediates::Ieee64::with_bits(bits)),
        _ => builder.ins().iconst(type_of(scalar), (bits & u64::MAX >> (64 - 8 * scalar.size())) as i64),
    }
}

/// The bits of a value that `constant` made.
pub fn constant_bits(builder: &FunctionBuilder, value: ir::Value) -> Option<u64> {
    let ValueDef::Result(instruction, _) = builder.func.dfg.value_def(value) else { return None };
    match builder.func.dfg.insts[instruction] {
        InstructionData::UnaryImm { imm, .. } => Some(imm.bits() as u64),
        InstructionData::UnaryIeee32 { imm, .. } => Some(imm.bits().into()),
        InstructionData::UnaryIeee64 { imm, .. } => Some(imm.bits()),
        _ => None,
    }
}

/// An operation on scalars, given the types of its last operand and of its result.
pub fn apply(builder: &mut FunctionBuilder, op: &Op, types @ [of, scalar]: [Scalar; 2], operands: &[Lanes]) -> Lanes {
    match (op, operands) {
        (Op::Unary(Unary::Math(function), _), &[a]) if is_called_out(op, types) => {
            callouts::math(builder, Routine::unary(*function, scalar), scalar, [a; 2])
        }
        (Op::Binary(binary, ..), &[a, b]) if is_called_out(op, types) => {
            callouts::math(builder, Routine::binary(*binary, scalar), scalar, [a, b])
        }
        (Op::Unary(op, _), &[a]) => unary(builder, *op, scalar, a),
        (Op::Binary(op, ..), &[a, b]) if scalar.is_float() => of_floats(builder, *op, scalar, [a, b]),
        (Op::Binary(op, ..), &[a, b]) => of_integers(builder, *op, scalar, [a, b]),
        (Op::Compare(op, ..), &[a, b]) => compare(builder, *op, of, [a, b]),
        (Op::Fma(..), &[a, b, c]) => by_vector(builder, [a, b, c], scalar, |it, [a, b, c]| it.ins().fma(a, b, c)),
        (Op::Cast(_), &[a]) => cast(builder, of, scalar, a),
        (Op::Bitcast(_), &[a]) => bitcast(builder, of, scalar, a),
        _ => unreachable!("it is not an operation on scalars"),
    }
}

fn float(builder: &mut FunctionBuilder, scalar: Scalar, [narrow, wide]: [f64; 2]) -> Lanes {
    Lanes::One(if scalar == Scalar::F32 { builder.ins().f32const(narrow as f32) } else { builder.ins().f64const(wide) })
}

fn unary(builder: &mut FunctionBuilder, op: Unary, scalar: Scalar, a: Lanes) -> Lanes {
    macro_rules! each {
        ($instruction:ident) => {
            by_vector(builder, [a], scalar, |it, [a]| it.ins().$instruction(a))
        };
    }
    match op {
        Unary::Neg if scalar.is_float() => each!(fneg),
        Unary::Neg => each!(ineg),
        Unary::Not if scalar == Scalar::Bool && !a.is_packed() => {
            by_lane(builder, [(a, scalar)], |it, [a]| it.ins().icmp_imm(IntCC::Equal, a, 0))
        }
        Unary::Not => each!(bnot),
        Unary::CountOnes => by_lane(builder, [(a, scalar)], |it, [a]| it.ins().popcnt(a)),
        Unary::LeadingZeros => by_lane(builder, [(a, scalar)], |it, [a]| it.ins().clz(a)),
        Unary::Math(Math::Abs) => each!(fabs),
        Unary::Math(Math::Sqrt) => each!(sqrt),
        Unary::Math(Math::Floor) => each!(floor),
        Unary::Math(Math::Ceil) => each!(ceil),
        Unary::Math(Math::Trunc) => each!(trunc),
        Unary::Math(Math::RoundEven) => each!(nearest),
        Unary::Math(Math::Round) => {
            // With the float just under a half, the sum never rounds up to a whole number that it should not reach.
            let half = float(builder, scalar, [0.5f32.next_down().into(), 0.5f64.next_down()]);
            let half = of_floats(builder, Binary::CopySign, scalar, [half, a]);
            let sum = of_floats(builder, Binary::Add, scalar, [a, half]);
            unary(builder, Unary::Math(Math::Trunc), scalar, sum)
        }
        Unary::Math(Math::Rsqrt) => {
            let (wide, one) = (cast(builder, scalar, Scalar::F64, a), float(builder, Scalar::F64, [1.0; 2]));
            let root = unary(builder, Unary::Math(Math::Sqrt), Scalar::F64, wide);
            let inverse = of_floats(builder, Binary::Div, Scalar::F64, [one, root]);
            cast(builder, Scalar::F64, scalar, inverse)
        }
        Unary::Math(_) => unreachable!("it is called out"),
    }
}

/// Chooses by the result of a comparison of `a`'s type. For scalar floats this may be a branch.
fn choose(builder: &mut FunctionBuilder, compared: ir::Value, a: ir::Value, b: ir::Value) -> ir::Value {
    let ty = builder.func.dfg.value_type(a);
    if !ty.is_vector() {
        return builder.ins().select(compared, a, b);
    }
    let mask = recast(builder, ty, compared);
    builder.ins().bitselect(mask, a, b)
}

fn of_floats(builder: &mut FunctionBuilder, op: Binary, scalar: Scalar, operands: [Lanes; 2]) -> Lanes {
    by_vector(builder, operands, scalar, |it, [a, b]| match op {
        Binary::Add => it.ins().fadd(a, b),
        Binary::Sub => it.ins().fsub(a, b),
        Binary::Mul => it.ins().fmul(a, b),
        Binary::Div => it.ins().fdiv(a, b),
        Binary::CopySign if it.func.dfg.value_type(a).is_vector() => {
            let sign = constant(it, scalar, 1 << (scalar.bits() - 1));
            let sign = it.ins().splat(vector_of(scalar), sign);
            it.ins().bitselect(sign, b, a)
        }
        Binary::CopySign => it.ins().fcopysign(a, b),
        Binary::Minimum => it.ins().fmin(a, b),
        Binary::Maximum => it.ins().fmax(a, b),
        Binary::Min | Binary::Max => {
            let (lower, upper) = if op == Binary::Min { (b, a) } else { (a, b) };
            let (is_better, is_nan) =
                (it.ins().fcmp(FloatCC::LessThan, lower, upper), it.ins().fcmp(FloatCC::Unordered, a, a));
            let best = choose(it, is_better, b, a);
            choose(it, is_nan, b, best)
        }
        _ => unreachable!("floats have no such operation"),
    })
}

fn of_integers(builder: &mut FunctionBuilder, op: Binary, scalar: Scalar, [a, b]: [Lanes; 2]) -> Lanes {
    let is_signed = scalar.is_signed();
    let operation = |it: &mut FunctionBuilder, [a, b]: [ir::Value; 2]| match (op, is_signed) {
        (Binary::Add, _) => it.ins().iadd(a, b),
        (Binary::Sub, _) => it.ins().isub(a, b),
        (Binary::Mul, _) => it.ins().imul(a, b),
        (Binary::Div | Binary::Rem, _) => divide(it, op, scalar, a, b),
        (Binary::Min, true) => it.ins().smin(a, b),
        (Binary::Min, false) => it.ins().umin(a, b),
        (Binary::Max, true) => it.ins().smax(a, b),
        (Binary::Max, false) => it.ins().umax(a, b),
        (Binary::And, _) => it.ins().band(a, b),
        (Binary::Or, _) => it.ins().bor(a, b),
        (Binary::Xor, _) => it.ins().bxor(a, b),
        (Binary::Shl, _) => it.ins().ishl(a, b),
        (Binary::Shr, true) => it.ins().sshr(a, b),
        (Binary::Shr, false) => it.ins().ushr(a, b),
        (Binary::MulHigh, true) => it.ins().smulhi(a, b),
        (Binary::MulHigh, false) => it.ins().umulhi(a, b),
        _ => unreachable!("integers have no such operation"),
    };
    match (op, b) {
        (Binary::Shl | Binary::Shr, Lanes::One(count)) => {
            by_vector(builder, [a], scalar, |it, [a]| operation(it, [a, count]))
        }
        (Binary::Shl | Binary::Shr | Binary::Div | Binary::Rem | Binary::MulHigh, _) => {
            by_lane(builder, [(a, scalar), (b, scalar)], operation)
        }
        (Binary::Min | Binary::Max, _) if scalar == Scalar::Bool => {
            of_integers(builder, if op == Binary::Min { Binary::And } else { Binary::Or }, scalar, [a, b])
        }
        _ => by_vector(builder, [a, b], scalar, operation),
    }
}

/// A processor ends the program at a bad division, which a lane may come to after a fault that is caught.
fn divide(builder: &mut FunctionBuilder, op: Binary, scalar: Scalar, a: ir::Value, mut b: ir::Value) -> ir::Value {
    if constant_bits(builder, b).is_none_or(|bits| scalar.integer(bits) <= 0) {
        let (mut is_bad, one) = (builder.ins().icmp_imm(IntCC::Equal, b, 0), constant(builder, scalar, 1));
        if scalar.is_signed() {
            let [is_least, is_minus_one] = [(a, scalar.range().0), (b, -1)].map(|(value, number)| {
                let number = constant(builder, scalar, number as u64);
                builder.ins().icmp(IntCC::Equal, value, number)
            });
            let overflows = builder.ins().band(is_least, is_minus_one);
            is_bad = builder.ins().bor(is_bad, overflows);
        }
        b = builder.ins().select(is_bad, one, b);
    }
    match (op == Binary::Div, scalar.is_signed()) {
        (true, true) => builder.ins().sdiv(a, b),
        (true, false) => builder.ins().udiv(a, b),
        (false, true) => builder.ins().srem(a, b),
        (false, false) => builder.ins().urem(a, b),
    }
}

fn compare(builder: &mut FunctionBuilder, op: Compare, scalar: Scalar, operands: [Lanes; 2]) -> Lanes {
    let (of_floats, of_signed) = match op {
        Compare::Eq => (FloatCC::Equal, IntCC::Equal),
        Compare::Ne => (FloatCC::NotEqual, IntCC::NotEqual),
        Compare::Lt => (FloatCC::LessThan, IntCC::SignedLessThan),
        Compare::Le => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual),
    };
    let compared = by_vector(builder, operands, scalar, |it, [a, b]| match scalar.is_float() {
        true => it.ins().fcmp(of_floats, a, b),
        false => it.ins().icmp(if scalar.is_signed() { of_signed } else { of_signed.unsigned() }, a, b),
    });
    match compared {
        Lanes::Packed(masks) if scalar.size() == 8 => {
            Lanes::Packed([pick_words(builder, masks, [0, 2, 4, 6], I32X4); 2])
        }
        _ => compared,
    }
}

pub fn select(builder: &mut FunctionBuilder, scalar: Scalar, [cond, a, b]: [Lanes; 3]) -> Lanes {
    if should_pack(&[cond, a, b], scalar) {
        let mask = cond.vectors(builder, Scalar::Bool)[0];
        if !scalar.is_float() && b.is_one() && constant_bits(builder, b.one()) == Some(0) {
            return by_vector(builder, [Lanes::Packed([mask; 2]), a], scalar, |it, [mask, a]| it.ins().band(mask, a));
        }
        let (masks, [a, b]) = (mask_for(builder, mask, scalar), [a, b].map(|side| side.vectors(builder, scalar)));
        return Lanes::from_vectors(vector_count(scalar), |half| choose(builder, masks[half], a[half], b[half]));
    }
    // Between integers it is never a branch.
    by_lane(builder, [(cond, Scalar::Bool), (a, scalar), (b, scalar)], |it, [cond, a, b]| {
        let [a, b] = [a, b].map(|side| recast(it, type_of(scalar).as_int(), side));
        let chosen = it.ins().select(cond, a, b);
        recast(it, type_of(scalar), chosen)
    })
}

fn bitcast(builder: &mut FunctionBuilder, from: Scalar, into: Scalar, a: Lanes) -> Lanes {
    match a {
        Lanes::Packed([vector, _]) if from.size() == 4 => Lanes::Packed([recast(builder, vector_of(into), vector); 2]),
        _ => by_lane(builder, [(a, from)], |it, [a]| recast(it, type_of(into), a)),
    }
}

fn cast(builder: &mut FunctionBuilder, from: Scalar, into: Scalar, a: Lanes) -> Lanes {
    use Scalar::{Bool, F32 as Single, F64 as Double, I32 as Signed, U32 as Unsigned};
    let Lanes::Packed([low, high]) = a else {
        return by_lane(builder, [(a, from)], |it, [a]| cast_one(it, from, into, a));
    };
    let vector = match (from, into) {
        _ if from == into => return a,
        (Signed | Unsigned, Signed | Unsigned) => low,
        (Bool, Signed | Unsigned) => builder.ins().ineg(low),
        (Signed, Single) => builder.ins().fcvt_from_sint(F32X4, low),
        (Unsigned, Single) => builder.ins().fcvt_from_uint(F32X4, low),
        (Single, Signed) => builder.ins().fcvt_to_sint_sat(I32X4, low),
        (Single, Unsigned) => builder.ins().fcvt_to_uint_sat(I32X4, low),
        (Single, Double) => {
            let halves = [low, pick_words(builder, [low; 2], [2, 3, 2, 3], F32X4)];
            return Lanes::Packed(halves.map(|half| builder.ins().fvpromote_low(half)));
        }
        (Double, Single) => {
            debug_assert!(builder.func.dfg.value_type(high) == F64X2);
            let halves = [low, high].map(|half| builder.ins().fvdemote(half));
            pick_words(builder, halves, [0, 1, 4, 5], F32X4)
        }
        _ => return by_lane(builder, [(a, from)], |it, [a]| cast_one(it, from, into, a)),
    };
    Lanes::Packed([vector; 2])
}

/// An integer of some other size.
pub fn resize(builder: &mut FunctionBuilder, value: ir::Value, is_signed: bool, ty: ir::Type) -> ir::Value {
    match (builder.func.dfg.value_type(value).bits().cmp(&ty.bits()), is_signed) {
        (std::cmp::Ordering::Equal, _) => value,
        (std::cmp::Ordering::Greater, _) => builder.ins().ireduce(ty, value),
        (_, true) => builder.ins().sextend(ty, value),
        (_, false) => builder.ins().uextend(ty, value),
    }
}

fn cast_one(builder: &mut FunctionBuilder, from: Scalar, into: Scalar, a: ir::Value) -> ir::Value {
    let ty = type_of(into);
    match (from.is_float(), into.is_float()) {
        _ if from == into => a,
        _ if from.is_half() || into.is_half() => {
            callouts::on_bits(builder, callouts::conversion(from, into), [a; 2], into)
        }
        (true, true) if into == Scalar::F64 => builder.ins().fpromote(F64, a),
        (true, true) => builder.ins().fdemote(F32, a),
        (false, false) => resize(builder, a, from.is_signed(), ty),
        (false, true) if from == Scalar::U64 => builder.ins().fcvt_from_uint(ty, a),
        (false, true) => {
            let wide = resize(builder, a, from.is_signed(), I64);
            builder.ins().fcvt_from_sint(ty, wide)
        }
        (true, false) if into.size() >= 4 && into.is_signed() => builder.ins().fcvt_to_sint_sat(ty, a),
        (true, false) if into.size() >= 4 => builder.ins().fcvt_to_uint_sat(ty, a),
        (true, false) => {
            let (whole, (least, greatest)) = (builder.ins().fcvt_to_sint_sat(I32, a), into.range());
            let [least, greatest] = [least, greatest].map(|bound| constant(builder, Scalar::I32, bound as u64));
            let above = builder.ins().smax(whole, least);
            let within = builder.ins().smin(above, greatest);
            builder.ins().ireduce(ty, within)
        }
    }
}
