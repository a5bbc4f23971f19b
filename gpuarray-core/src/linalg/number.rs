//! A traced number that may be real or complex, and the formulas that matrices of every size share.

use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::element::{Scalar, Type};
use crate::ir::{Binary, Math};
use crate::trace::Sym;
use crate::trace::methods::exponent::{scale, split};
use crate::trace::op::array_arithmetic;

#[derive(Clone, Copy)]
pub struct Num(pub Sym);

pub fn epsilon(scalar: Scalar) -> f64 {
    if scalar == Scalar::F32 { f32::EPSILON.into() } else { f64::EPSILON }
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl $trait for Num {
            type Output = Num;

            fn $method(self, other: Num) -> Num {
                Num(array_arithmetic(Binary::$trait, self.0, other.0))
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Num {
    type Output = Num;

    fn neg(self) -> Num {
        self.each_part(Sym::neg)
    }
}

impl Num {
    /// A real number as one of type `ty`.
    pub fn real(ty: Type, re: Sym) -> Num {
        Num(if ty.scalar().is_some() { re } else { Sym::make(ty, [re, re.like(0.0)]) })
    }

    /// A constant of this number's type.
    pub fn like(self, value: f64) -> Num {
        Num::real(self.0.ty(), self.re().like(value))
    }

    /// `if condition { self } else { other }`.
    pub fn if_else(self, condition: Sym, other: Num) -> Num {
        Num(condition.select(self.0, other.0))
    }

    fn complex(self) -> Option<[Sym; 2]> {
        self.0.ty().scalar().is_none().then(|| self.0.parts())
    }

    fn each_part(self, each: impl Fn(Sym) -> Sym) -> Num {
        Num(self.complex().map_or_else(|| each(self.0), |parts| Sym::make(self.0.ty(), parts.map(&each))))
    }

    fn over_parts(self, each: impl Fn(Sym) -> Sym, join: impl Fn(Sym, Sym) -> Sym) -> Sym {
        self.complex().map_or_else(|| each(self.0), |[re, im]| join(each(re), each(im)))
    }

    pub fn re(self) -> Sym {
        self.complex().map_or(self.0, |[re, _]| re)
    }

    pub fn conj(self) -> Num {
        self.complex().map_or(self, |[re, im]| Num(Sym::make(self.0.ty(), [re, -im])))
    }

    pub fn is_zero(self) -> Sym {
        self.over_parts(|part| part.eq(0), |a, b| a & b)
    }

    pub fn abs(self) -> Sym {
        self.over_parts(|part| part.math(Math::Abs), |a, b| a.binary(Binary::Hypot, b))
    }

    pub fn abs_squared(self) -> Sym {
        self.over_parts(|part| part * part, |a, b| a + b)
    }

    /// The sum of its parts' magnitudes, by which LAPACK chooses pivots.
    pub fn size(self) -> Sym {
        self.over_parts(|part| part.math(Math::Abs), |a, b| a + b)
    }

    /// The greater magnitude of its parts, with infinity for NaN.
    pub fn bound(self) -> Sym {
        self.over_parts(|part| part.math(Math::Abs).binary(Binary::Min, f64::INFINITY), |a, b| a.binary(Binary::Max, b))
    }

    /// `self * 2^exponent`.
    pub fn scaled(self, exponent: Sym) -> Num {
        self.each_part(|part| scale(part, exponent))
    }

    /// `self + a * b`, by fused operations. `a` may be real where the others are not.
    pub fn plus_product(self, a: Num, b: Num) -> Num {
        let (Some([re, im]), Some([c, d])) = (self.complex(), b.complex()) else { return Num(a.0.fma(b.0, self.0)) };
        let parts = match a.complex() {
            Some([a, b]) => [(-b).fma(d, a.fma(c, re)), b.fma(c, a.fma(d, im))],
            None => [a.0.fma(c, re), a.0.fma(d, im)],
        };
        Num(Sym::make(self.0.ty(), parts))
    }

    /// `self / pivot`, or zero if that is. Elimination then goes on, and a determinant comes out as zero.
    pub fn over_pivot(self, pivot: Num) -> Num {
        self.like(0.0).if_else(pivot.is_zero(), self / pivot)
    }
}

/// The power of two that brings a [`bound`](Num::bound) to between 1 and 2, negated. Squares then neither overflow nor vanish.
pub fn exponent_of(bound: Sym) -> Sym {
    split(bound)[1]
}

/// The Householder reflection `I - tau v v^H` whose adjoint leaves only `head` of a column, as LAPACK makes it.
pub struct Reflection {
    pub head: Num,
    pub tau: Num,
    /// `v` is 1, and then the rest of the column times this.
    pub factor: Num,
}

impl Reflection {
    /// For a column that starts with `first`, and whose other elements' squares sum to `rest`. It was scaled to about 1, so
    /// what is left of it does not matter if its square is near to underflow.
    pub fn of(first: Num, rest: Sym) -> Reflection {
        let (total, zero) = (first.abs_squared() + rest, first.like(0.0));
        let is_real = (first - Num(first.re())).is_zero();
        let is_done = rest.eq(0) & is_real | total.lt(epsilon(rest.scalar()).powi(4));
        let norm = total.math(Math::Sqrt);
        let head = Num::real(first.0.ty(), first.re().ge(0).select(-norm, norm));
        Reflection {
            head: first.if_else(is_done, head),
            tau: zero.if_else(is_done, (head - first) / Num(head.re())),
            factor: zero.if_else(is_done, Num(norm.like(1.0)) / (first - head)),
        }
    }
}

/// The Jacobi rotation that makes two rows orthogonal.
#[derive(Clone, Copy)]
pub struct Rotation {
    /// The sine over one more than the cosine. With it a small rotation adds a small amount, and rounds little.
    half_tangent: Num,
    sine: Num,
}

impl Rotation {
    /// From the rows' squared norms, and the sum of the first times the second's conjugate. It does nothing unless `is_needed`.
    pub fn of([first, second]: [Sym; 2], product: Num, is_needed: Sym) -> Rotation {
        let gap = (second - first) * 0.5;
        let unit = Num(is_needed.select(gap.math(Math::Abs).binary(Binary::Max, product.bound()), 1.0));
        let (gap, product) = (gap / unit.0, product / unit);
        let below = gap.math(Math::Abs) + gap.fma(gap, product.abs_squared()).math(Math::Sqrt);
        let tangent = (product / Num(gap.lt(0).select(-below, below))).if_else(is_needed, product.like(0.0));
        let secant = (tangent.abs_squared() + 1.0).math(Math::Sqrt);
        Rotation { half_tangent: tangent / Num(secant + 1.0), sine: tangent / Num(secant) }
    }

    /// Whether two rows of a matrix that was scaled to about 1 are still to be rotated. Those under its rounding are not.
    pub fn is_needed([first, second]: [Sym; 2], product: Num, tolerance: Sym) -> Sym {
        let least = epsilon(first.scalar()).powi(2) / 16.0;
        let norms = first.math(Math::Sqrt) * second.math(Math::Sqrt);
        product.size().gt(tolerance * norms) & first.gt(least) & second.gt(least)
    }

    /// The same rotation for two columns, which is from the right and by the adjoint.
    pub fn conj(self) -> Rotation {
        Rotation { half_tangent: self.half_tangent.conj(), sine: self.sine.conj() }
    }

    pub fn apply(self, [p, q]: [Num; 2]) -> [Num; 2] {
        let Rotation { half_tangent, sine } = self;
        [
            p.plus_product(-sine, q.plus_product(half_tangent.conj(), p)),
            q.plus_product(sine.conj(), p.plus_product(-half_tangent, q)),
        ]
    }
}
