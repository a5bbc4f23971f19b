//! The IR's scalar operations as C expressions.
//!
//! Integer arithmetic goes through an unsigned type of at least 32 bits, where C wraps as Rust does.

use gpuarray_core::__backend::Scalar;
use gpuarray_core::__backend::ir::{Atomic, Binary, Compare, Math, Unary};

use super::types::scalar_name;
use crate::Dialect;

pub fn constant(scalar: Scalar, bits: u64) -> String {
    let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
    match scalar {
        Scalar::F32 if single.is_finite() => format!("({single:?}f)"),
        Scalar::F64 if double.is_finite() => format!("({double:?})"),
        Scalar::F32 => format!("f32_from_bits({bits:#x}u)"),
        Scalar::F64 => format!("f64_from_bits({bits:#x}ul)"),
        Scalar::U32 => format!("{bits}u"),
        Scalar::I32 if bits < 1 << 31 => format!("{bits}"),
        _ if bits < 1 << 15 && !scalar.is_half() => format!("({}){bits}", scalar_name(scalar)),
        _ => format!("({}){bits:#x}ul", scalar_name(scalar)),
    }
}

/// A constant, given as `text`, in a form that Mesa does not misuse. See `prelude.cl`.
pub fn guarded_constant(dialect: Dialect, scalar: Scalar, bits: u64, text: String) -> String {
    let is_zero = matches!(scalar, Scalar::F32 | Scalar::F64) && bits << (65 - scalar.bits()) == 0;
    if is_zero && dialect == Dialect::OpenCl { format!("FLOAT_ZERO({text})") } else { text }
}

/// A choice between two values of `scalar`, or of a compound type.
pub fn select(dialect: Dialect, scalar: Option<Scalar>, [cond, a, b]: [&str; 3]) -> String {
    match (dialect, scalar) {
        (Dialect::OpenCl, Some(Scalar::I8 | Scalar::U8)) => format!("SELECT_BYTE({cond}, {a}, {b})"),
        _ => format!("{cond} ? {a} : {b}"),
    }
}

/// A function of C's math library. CUDA's names carry the precision; OpenCL's are overloaded.
pub fn math(dialect: Dialect, scalar: Scalar, name: &str, args: &[&str]) -> String {
    let suffix = if dialect == Dialect::Cuda && scalar == Scalar::F32 { "f" } else { "" };
    format!("{name}{suffix}({})", args.join(", "))
}

fn wrapping(scalar: Scalar, a: &str, operator: &str, b: &str) -> String {
    let (ty, wide) = (scalar.name(), if scalar.size() == 8 { "u64" } else { "u32" });
    let narrowed = if scalar.size() == 2 { "low_half" } else { "" };
    match ty == wide {
        true => format!("{a} {operator} {b}"),
        false => format!("({ty}){narrowed}(({wide}){a} {operator} ({wide}){b})"),
    }
}

pub fn unary(dialect: Dialect, op: Unary, scalar: Scalar, a: &str) -> String {
    let ty = scalar.name();
    match op {
        Unary::Neg if scalar.is_float() => format!("-{a}"),
        Unary::Neg => wrapping(scalar, "0", "-", a),
        Unary::Not if scalar == Scalar::Bool => format!("!{a}"),
        Unary::Not => format!("({ty})~{a}"),
        Unary::CountOnes => format!("({ty})count_ones_{ty}({a})"),
        Unary::LeadingZeros => format!("({ty})leading_zeros_{ty}({a})"),
        Unary::Math(function @ (Math::Exp | Math::Sinh | Math::Cosh))
            if dialect == Dialect::OpenCl && scalar == Scalar::F64 =>
        {
            format!("{}_f64({a})", function.c_name())
        }
        Unary::Math(Math::ExpOfHalf) => format!("exp_of_half({a})"),
        Unary::Math(function) => math(dialect, scalar, function.c_name(), &[a]),
    }
}

pub fn binary(dialect: Dialect, op: Binary, scalar: Scalar, a: &str, b: &str) -> String {
    let call = |name| math(dialect, scalar, name, &[a, b]);
    let plain = |operator| format!("{a} {operator} {b}");
    let may_wrap = |operator| if scalar.is_float() { plain(operator) } else { wrapping(scalar, a, operator, b) };
    match op {
        Binary::Add => may_wrap("+"),
        Binary::Sub => may_wrap("-"),
        Binary::Mul => may_wrap("*"),
        Binary::Shl => may_wrap("<<"),
        Binary::Div => plain("/"),
        Binary::Rem if scalar.is_float() => call("fmod"),
        Binary::Rem => plain("%"),
        Binary::Min if scalar.is_float() => call("fmin"),
        Binary::Max if scalar.is_float() => call("fmax"),
        Binary::Min => select(dialect, Some(scalar), [&plain("<"), a, b]),
        Binary::Max => select(dialect, Some(scalar), [&plain(">"), a, b]),
        Binary::Minimum => format!("minimum_{}({a}, {b})", scalar.name()),
        Binary::Maximum => format!("maximum_{}({a}, {b})", scalar.name()),
        Binary::And => plain("&"),
        Binary::Or => plain("|"),
        Binary::Xor => plain("^"),
        Binary::Shr => plain(">>"),
        Binary::MulHigh => format!("mul_high_{}({a}, {b})", scalar.name()),
        Binary::Pow => call("pow"),
        Binary::Atan2 => call("atan2"),
        Binary::Hypot => call("hypot"),
        Binary::CopySign => call("copysign"),
    }
}

pub fn compare(op: Compare, a: &str, b: &str) -> String {
    let operator = match op {
        Compare::Eq => "==",
        Compare::Ne => "!=",
        Compare::Lt => "<",
        Compare::Le => "<=",
    };
    format!("{a} {operator} {b}")
}

pub fn cast(dialect: Dialect, from: Scalar, to: Scalar, a: &str) -> String {
    if from.is_half() || to.is_half() {
        return format!("{}_to_{}({a})", from.name(), to.name());
    }
    if !from.is_float() && from.size() > 2 && to.size() == 2 {
        return format!("({})low_half((u32){a})", to.name());
    }
    if !from.is_float() && to == Scalar::F32 && dialect == Dialect::OpenCl {
        return format!("FROM_INTEGER((f32){a})");
    }
    if !from.is_float() || to.is_float() {
        return format!("({}){a}", to.name());
    }
    let (least, greatest) = to.range();
    let float = |value: i128| {
        constant(from, if from == Scalar::F32 { (value as f32).to_bits().into() } else { (value as f64).to_bits() })
    };
    let integer = |value: i128| constant(to, to.unsigned().integer(value as u64) as u64);
    format!(
        "SATURATE({}, {a}, {}, {}, {}, {})",
        to.name(),
        float(least),
        float(greatest + 1),
        integer(least),
        integer(greatest)
    )
}

/// What to put before a parenthesised `from` to get the `to` with the same bits.
pub fn bitcast(from: Scalar, to: Scalar) -> String {
    match (from, to) {
        (_, Scalar::F32 | Scalar::F64) => format!("{}_from_bits", to.name()),
        (Scalar::F32 | Scalar::F64, _) => format!("({}){}_to_bits", to.name(), from.name()),
        _ => format!("({})", scalar_name(to)),
    }
}

/// The name of an atomic operation, and a definition that applies unless the prelude has one.
pub fn atomic(dialect: Dialect, op: Atomic, scalar: Scalar, is_shared: bool) -> (String, String) {
    let (verb, op) = match op {
        Atomic::Add => ("add", Binary::Add),
        Atomic::Min => ("min", Binary::Min),
        Atomic::Max => ("max", Binary::Max),
    };
    let update = match scalar.is_half() {
        true => {
            let [old, x] = ["old", "x"].map(|name| cast(dialect, scalar, Scalar::F32, name));
            cast(dialect, Scalar::F32, scalar, &binary(dialect, op, Scalar::F32, &old, &x))
        }
        false => binary(dialect, op, scalar, "old", "x"),
    };
    let (ty, bits, word) = (scalar.name(), scalar.unsigned(), if scalar.size() == 8 { "u64" } else { "u32" });
    let (name, from_bits, to_bits) = (format!("atomic_{verb}_{ty}"), bitcast(bits, scalar), bitcast(scalar, bits));
    let rest = format!("{ty}, {}, {word}, {from_bits}, {to_bits}, {update}", bits.name());
    // CUDA has one kind of pointer. OpenCL's own atomics take both of its kinds, but it has none on floats.
    if !is_shared || dialect == Dialect::Cuda {
        return (name.clone(), format!("#ifndef {name}\nATOMIC_UPDATE({name}, GLOBAL, {rest})\n#endif\n"));
    }
    let (local, own) = (format!("local_{name}"), format!("#if defined({name}) && {}", u8::from(!scalar.is_float())));
    let definition =
        format!("{own}\n#define {local} {name}\n#else\nATOMIC_UPDATE({local}, IN_LOCAL, {rest})\n#endif\n");
    (local, definition)
}
