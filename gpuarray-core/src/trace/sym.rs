//! Values of the recording with run-time types, on which built-in operations are written.

use std::ops;

use super::methods::{DIFFERENTIATED, Method};
use super::proofs::Proof;
use super::tracer::with;
use crate::device::site::Cause;
use crate::element::{Kind, Scalar, Type, float_bits, odd_f32};
use crate::ir::{Binary, Compare, DERIVATIVE_RULE, Math, Op, Unary, Value};

/// A value of the function being recorded. Its operators check nothing: they have the IR's
/// preconditions. Halves compute in `f32` and round after each operation.
#[derive(Clone, Copy)]
pub(crate) struct Sym(pub Value);

impl Sym {
    pub fn define(ty: Type, op: Op) -> Sym {
        Sym(with(|tracer| tracer.builder.define(ty, op)))
    }

    /// A constant with the low bits of `bits`.
    pub fn bits(scalar: Scalar, bits: u64) -> Sym {
        Sym::define(scalar.ty(), Op::Const(scalar.unsigned().integer(bits) as u64))
    }

    /// The constant `value as scalar`.
    pub fn number(scalar: Scalar, value: f64) -> Sym {
        Sym::bits(scalar, float_bits(value, scalar))
    }

    pub fn boolean(value: bool) -> Sym {
        Sym::bits(Scalar::Bool, value.into())
    }

    pub fn zero(ty: Type) -> Sym {
        match ty.kind() {
            _ if ty.is_enum() => Sym::variant(ty, ty.zero_variant(), None),
            Kind::Scalar(scalar) => Sym::bits(scalar, 0),
            Kind::Array(item, _) => Sym::define(ty, Op::Repeat(Sym::zero(item).0)),
            Kind::Record(_, fields) => Sym::make(ty, fields.iter().map(|field| Sym::zero(field.ty))),
        }
    }

    pub fn make(ty: Type, parts: impl IntoIterator<Item = Sym>) -> Sym {
        Sym::define(ty, Op::Make(parts.into_iter().map(|part| part.0).collect()))
    }

    pub fn tuple<const K: usize>(parts: [Sym; K]) -> Sym {
        Sym::make(Type::tuple(&parts.map(Sym::ty)), parts)
    }

    pub fn ty(self) -> Type {
        with(|tracer| tracer.builder.function.ty(self.0))
    }

    pub fn scalar(self) -> Scalar {
        with(|tracer| tracer.builder.function.scalar(self.0))
    }

    /// The value of an integer constant.
    pub fn known(self) -> Option<i128> {
        with(|tracer| tracer.builder.bits(self.0)).map(|bits| self.scalar().integer(bits))
    }

    /// The constant `value`, in this value's type.
    pub fn like(self, value: f64) -> Sym {
        Sym::number(self.scalar(), value)
    }

    /// The least and greatest constants of this value's integer type.
    pub fn limits(self) -> (Sym, Sym) {
        let (least, greatest) = self.scalar().range();
        (Sym::bits(self.scalar(), least as u64), Sym::bits(self.scalar(), greatest as u64))
    }

    pub fn part(self, k: usize) -> Sym {
        Sym(with(|tracer| tracer.builder.part(self.0, k)))
    }

    pub fn parts<const K: usize>(self) -> [Sym; K] {
        std::array::from_fn(|k| self.part(k))
    }

    /// This value, which gradients take to be `method` of `arguments`, however it was computed.
    pub fn standing_for(self, method: Method, arguments: &[Sym]) -> Sym {
        let number = DIFFERENTIATED.iter().position(|&known| known == method).expect("the method has a rule");
        let parts = [&[self], arguments, &[Sym::bits(Scalar::U64, DERIVATIVE_RULE + number as u64)]].concat();
        let marked = Sym::make(Type::tuple(&Vec::from_iter(parts.iter().map(|part| part.ty()))), parts);
        with(|tracer| tracer.builder.hide(marked.0));
        marked.part(0)
    }

    /// Rust's `as`.
    pub fn cast(self, to: Scalar) -> Sym {
        let from = self.scalar();
        let value = match from != to && (from.is_half() || to.is_half()) {
            true if to.is_half() && from.may_round_in_f32() => self.to_odd_f32(),
            true => Sym::define(Scalar::F32.ty(), Op::Cast(self.0)),
            false => self,
        };
        Sym::define(to.ty(), Op::Cast(value.0))
    }

    /// The nearest `f32` towards zero, with its last bit set unless it is exact. Rounding that to a half gives what
    /// rounding this value would.
    fn to_odd_f32(self) -> Sym {
        if let Some(bits) = with(|tracer| tracer.builder.bits(self.0)) {
            return Sym::bits(Scalar::F32, odd_f32(bits, self.scalar()).to_bits().into());
        }
        let nearest = self.cast(Scalar::F32);
        let (back, bits) = (nearest.cast(self.scalar()), nearest.unsigned());
        let (is_above, is_below) = (back.gt(self), back.lt(self));
        let is_further = nearest.lt(0).select(is_below, is_above & nearest.ne(0));
        let odd = (bits - is_further.cast(Scalar::U32)) | (is_above | is_below).cast(Scalar::U32);
        odd.bitcast(Scalar::F32).standing_for(Method::cast, &[nearest])
    }

    pub fn bitcast(self, to: Scalar) -> Sym {
        Sym::define(to.ty(), Op::Bitcast(self.0))
    }

    /// The same bits, as an unsigned integer.
    pub fn unsigned(self) -> Sym {
        self.bitcast(self.scalar().unsigned())
    }

    /// A half as `f32`, and any other scalar as it is.
    pub fn widen(self) -> Sym {
        if self.scalar().is_half() { self.cast(Scalar::F32) } else { self }
    }

    pub fn unary(self, op: Unary) -> Sym {
        let wide = self.widen();
        Sym::define(wide.ty(), Op::Unary(op, wide.0)).cast(self.scalar())
    }

    pub fn math(self, function: Math) -> Sym {
        self.unary(Unary::Math(function))
    }

    pub fn binary(self, op: Binary, other: impl Beside) -> Sym {
        let (a, b) = (self.widen(), other.beside(self).widen());
        Sym::define(a.ty(), Op::Binary(op, a.0, b.0)).cast(self.scalar())
    }

    /// `self * b + c`, rounded once.
    pub fn fma(self, b: Sym, c: Sym) -> Sym {
        let [a, b, c] = [self, b, c].map(Sym::widen);
        Sym::define(a.ty(), Op::Fma(a.0, b.0, c.0)).cast(self.scalar())
    }

    fn compare(self, op: Compare, other: Sym) -> Sym {
        Sym::define(Type::BOOL, Op::Compare(op, self.widen().0, other.widen().0))
    }

    pub fn eq(self, other: impl Beside) -> Sym {
        self.compare(Compare::Eq, other.beside(self))
    }

    pub fn ne(self, other: impl Beside) -> Sym {
        self.compare(Compare::Ne, other.beside(self))
    }

    pub fn lt(self, other: impl Beside) -> Sym {
        self.compare(Compare::Lt, other.beside(self))
    }

    pub fn le(self, other: impl Beside) -> Sym {
        self.compare(Compare::Le, other.beside(self))
    }

    pub fn gt(self, other: impl Beside) -> Sym {
        other.beside(self).lt(self)
    }

    pub fn ge(self, other: impl Beside) -> Sym {
        other.beside(self).le(self)
    }

    pub fn is_nan(self) -> Sym {
        if self.scalar().is_float() { self.ne(self) } else { Sym::boolean(false) }
    }

    /// `if self { then } else { otherwise }`, with both sides already computed.
    pub fn select(self, then: Sym, otherwise: impl Beside) -> Sym {
        Sym::define(then.ty(), Op::Select(self.0, then.0, otherwise.beside(then).0))
    }

    /// Records a fault with Rust's panic message unless this value is true, and gives it back.
    pub fn or_fault(self, message: &'static str) -> Sym {
        Sym(with(|tracer| tracer.check(self.0, Cause::Panic(message), None)))
    }

    /// Records a fault unless this index, of any integer type, is in `0..len`, and gives whether it is.
    /// The length is a `u64`, or a `u32`, which an index of up to 32 bits is compared with as it is.
    pub fn check_below(self, len: Sym, axis: Option<usize>) -> Sym {
        let (index, wide, signed) = (self.cast(Scalar::U64), len.cast(Scalar::U64), self.scalar().is_signed());
        let ok = match self.scalar().size().max(len.scalar().size()) {
            8 => index.lt(wide),
            _ => self.cast(Scalar::U32).lt(if signed { len.binary(Binary::Min, 1 << 31) } else { len }),
        };
        Sym(with(|tracer| tracer.check(ok.0, Cause::Index { axis, signed }, Some((index.0, wide.0)))))
    }

    /// The least and greatest that this integer can be.
    pub fn range(self) -> (i128, i128) {
        let Proof::Range(_, range) = with(|tracer| tracer.prove(Proof::Range(self.0, (0, 0)))) else {
            unreachable!("it is answered")
        };
        range
    }

    /// Promises that this integer is in `range` for the rest of the block. Checks rely on it.
    pub fn promise(self, range: (i128, i128)) {
        with(|tracer| tracer.prove(Proof::Promise(self.0, range)));
    }

    /// Promises likewise that this integer is no less than `bound` can be.
    pub fn promise_at_least(self, bound: Sym) {
        with(|tracer| tracer.prove(Proof::AtLeast(self.0, bound.0)));
    }
}

/// A right-hand operand: another value, or a number that takes the type of the left one.
pub(crate) trait Beside {
    fn beside(self, left: Sym) -> Sym;
}

impl Beside for Sym {
    fn beside(self, _: Sym) -> Sym {
        self
    }
}

impl Beside for f64 {
    fn beside(self, left: Sym) -> Sym {
        left.like(self)
    }
}

impl Beside for u64 {
    fn beside(self, left: Sym) -> Sym {
        if left.scalar().is_float() { left.like(self as f64) } else { Sym::bits(left.scalar(), self) }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<R: Beside> ops::$trait<R> for Sym {
            type Output = Sym;

            fn $method(self, other: R) -> Sym {
                self.binary(Binary::$op, other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr);

impl ops::Neg for Sym {
    type Output = Sym;

    fn neg(self) -> Sym {
        self.unary(Unary::Neg)
    }
}

impl ops::Not for Sym {
    type Output = Sym;

    fn not(self) -> Sym {
        self.unary(Unary::Not)
    }
}
