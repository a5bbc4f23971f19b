//! Products of floats, which carry their exponent apart.
//!
//! The work is split into parts, and one part could overflow where the whole product is small, or zero. So a partial
//! product is a significand and an integer exponent. Scaling by powers of two changes no rounding.

use crate::element::{Scalar, Type};
use crate::ir::{Binary, Math};
use crate::trace::Sym;
use crate::trace::methods::exponent::{format, scale, split, split_complex};
use crate::trace::op::arithmetic;

/// The type that holds the exponent of a product of `len` factors, if those of type `ty` need one.
pub(super) fn exponent_type(ty: Type, len: usize) -> Option<Scalar> {
    let scalar = ty.scalar().or(ty.complex_part()).filter(|scalar| scalar.is_float())?;
    let most = 2 * format(scalar).1 as usize;
    Some(if len < i32::MAX as usize / most { Scalar::I32 } else { Scalar::I64 })
}

/// A real or complex `f32` or `f64` as a partial product.
pub(super) fn factor(x: Sym, exponent_type: Scalar) -> Sym {
    let [significand, exponent] = match x.ty().scalar() {
        Some(_) => split(x),
        None => {
            let (parts, exponent) = split_complex(x.parts());
            [Sym::make(x.ty(), parts), exponent]
        }
    };
    Sym::tuple([significand, exponent.cast(exponent_type)])
}

pub(super) fn multiply(a: Sym, b: Sym) -> Sym {
    let (product, exponent) = (arithmetic(Binary::Mul, a.part(0), b.part(0)), a.part(1) + b.part(1));
    let [significand, more] = match product.ty().scalar() {
        Some(_) => {
            let is_over = product.math(Math::Abs).ge(2);
            [is_over.select(product * 0.5, product), is_over.cast(exponent.scalar())]
        }
        None => factor(product, exponent.scalar()).parts(),
    };
    Sym::tuple([significand, exponent + more])
}

/// The number that a partial product stands for.
pub(super) fn value(product: Sym) -> Sym {
    let [significand, exponent] = product.parts();
    match significand.ty().scalar() {
        Some(_) => scale(significand, exponent),
        None => Sym::make(significand.ty(), significand.parts::<2>().map(|part| scale(part, exponent))),
    }
}
