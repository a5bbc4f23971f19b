//! Methods that work on each element by itself.

use std::panic::Location;
use std::sync::Arc;

use num_complex::Complex;
use num_traits::One;

use super::operand::node_on;
use super::recipes::convert;
use super::{JoinRank, Operand, Rank};
use crate::element::for_tuples;
use crate::graph::Node;
use crate::ir::{Binary, Math};
use crate::trace::methods::Method;
use crate::trace::op::{self, DeviceOp, array_arithmetic};
use crate::trace::{Closure, Sym, Val, methods};
use crate::{Context, Element, Expr, Float, Inexact, Number, Numeric, Result};

/// The greater of two scalars, or a NaN if either is one.
fn maximum(a: Sym, b: Sym) -> Sym {
    (a.ge(b) | a.is_nan()).select(a, b)
}

fn minimum(a: Sym, b: Sym) -> Sym {
    (a.le(b) | a.is_nan()).select(a, b)
}

fn log_of_sum(a: Sym, b: Sym) -> Sym {
    let (scalar, a, b) = (a.scalar(), a.widen(), b.widen());
    // `maximum` and `abs` have kinks at a tie, which would lose the second derivative there.
    let is_first = a.gt(b) | a.is_nan();
    let (high, low) = (is_first.select(a, b), is_first.select(b, a));
    let gap = low - high;
    // Two equal infinities have no difference.
    gap.is_nan().select(maximum(a, b), high + gap.math(Math::Exp).math(Math::Ln1p)).cast(scalar)
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    /// Applies the built-in operation `name` to this expression and `others`.
    #[track_caller]
    fn apply<U: Element, const R: usize>(
        &self,
        name: &'static str,
        others: &[Result<Arc<Node>>],
        body: impl FnOnce(&[Sym]) -> Sym,
    ) -> Expr<U, R, C> {
        let at = Location::caller();
        let operands: Result<crate::Few<_>> = [Ok(self.node.clone())].iter().chain(others).cloned().collect();
        self.derive(operands.and_then(|operands| {
            let params: Vec<_> = operands.iter().map(|operand| operand.ty).collect();
            super::closures::applied(
                Closure::builtin::<(T, U)>(name, &params, at, body)?,
                operands,
                self.context.device(),
                at,
            )
        }))
    }

    /// Calls the closure language's method on each element.
    #[track_caller]
    fn method<U: Element, const R: usize>(&self, method: Method, others: &[Result<Arc<Node>>]) -> Expr<U, R, C> {
        self.apply(method.name(), others, |args| methods::apply(method, args, U::TYPE))
    }

    #[track_caller]
    fn converted<U: Element>(&self) -> Expr<U, N, C> {
        self.apply("cast", &[], |args| convert(args[0], U::TYPE))
    }

    #[track_caller]
    fn beside(&self, other: impl Operand<C>) -> Result<Arc<Node>> {
        node_on(self.context.device(), other, Location::caller())
    }

    #[track_caller]
    fn part<U: Element>(&self, name: &'static str, k: usize) -> Expr<U, N, C> {
        self.apply(name, &[], |args| args[0].part(k))
    }
}

/// Methods of one operand: `name -> Element "what it gives"`.
macro_rules! unary {
    ($($name:ident -> $output:ty, $doc:literal;)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $name(&self) -> Expr<$output, N, C> {
            self.method(Method::$name, &[])
        }
    )*};
}

/// Methods of two operands, which broadcast: `name(Other) -> Element "what it gives"`.
macro_rules! binary {
    ($($name:ident($other:ty) -> $output:ty, $doc:literal $(, $body:expr)?;)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $name<O, const R: usize>(&self, other: O) -> Expr<$output, R, C>
        where
            O: Operand<C, Element = $other> + JoinRank<Rank<N>, Out = Rank<R>>,
        {
            binary!(@apply self, $name, &[self.beside(other)] $(, $body)?)
        }
    )*};
    (@apply $self:ident, $name:ident, $others:expr) => { $self.method(Method::$name, $others) };
    (@apply $self:ident, $name:ident, $others:expr, $body:expr) => { $self.apply(stringify!($name), $others, |args| $body(args[0], args[1])) };
}

/// Methods of three operands, which broadcast.
macro_rules! ternary {
    ($name:ident($a:ident, $b:ident), $doc:literal) => {
        #[doc = $doc]
        #[track_caller]
        pub fn $name<A, B, const Q: usize, const R: usize>(&self, $a: A, $b: B) -> Expr<T, R, C>
        where
            A: Operand<C, Element = T> + JoinRank<Rank<N>, Out = Rank<Q>>,
            B: Operand<C, Element = T> + JoinRank<Rank<Q>, Out = Rank<R>>,
        {
            self.method(Method::$name, &[self.beside($a), self.beside($b)])
        }
    };
}

/// What a complex array can be cast to.
#[diagnostic::on_unimplemented(
    message = "cannot cast complex numbers to `{Self}`",
    note = "cast to a `Complex`, or take `re()`, `im()` or `norm()` first"
)]
pub trait ComplexNumber: Numeric {}

impl<T: Float> ComplexNumber for Complex<T> {}

fn compare<O, T: DeviceOp<O, T>>(a: Sym, b: Sym) -> Sym {
    T::trace(Val::new(a), Val::new(b)).0.sym()
}

impl<T: Element + DeviceOp<op::Eq, T> + DeviceOp<op::Ne, T>, const N: usize, C: Context> Expr<T, N, C> {
    binary! {
        equal(T) -> bool, "Where `self == other`.", compare::<op::Eq, T>;
        not_equal(T) -> bool, "Where `self != other`.", compare::<op::Ne, T>;
    }
}

impl<T: Number, const N: usize, C: Context> Expr<T, N, C> {
    binary! {
        less(T) -> bool, "Where `self < other`.", Sym::lt;
        less_equal(T) -> bool, "Where `self <= other`.", Sym::le;
        greater(T) -> bool, "Where `self > other`.", Sym::gt;
        greater_equal(T) -> bool, "Where `self >= other`.", Sym::ge;
        maximum(T) -> T, "The greater of each pair, or NaN if either is NaN.", maximum;
        minimum(T) -> T, "The lesser of each pair, or NaN if either is NaN.", minimum;
        div_euclid(T) -> T, "The quotient that leaves a remainder of zero or more.";
        rem_euclid(T) -> T, "The remainder that is zero or more.";
        midpoint(T) -> T, "Half way between each pair, without overflow.";
    }
    unary! {
        abs -> T, "The absolute value. The least value of a signed integer wraps to itself.";
        signum -> T, "The sign, as Rust's `signum` gives it.";
    }
    ternary!(clamp(min, max), "Each element held between `min` and `max`. It is a fault unless `min <= max`.");

    /// Each element `as U`: floats saturate into integers, NaN gives 0, and integers wrap. It is the real part of a complex `U`.
    #[track_caller]
    pub fn cast<U: Numeric>(&self) -> Expr<U, N, C> {
        self.converted()
    }
}

impl<T: Float, const N: usize, C: Context> Expr<T, N, C> {
    unary! {
        cbrt -> T, "The cube root.";
        floor -> T, "Rounded down.";
        ceil -> T, "Rounded up.";
        trunc -> T, "Rounded towards zero.";
        round -> T, "Rounded to the nearest integer, with ties away from zero.";
        round_ties_even -> T, "Rounded to the nearest integer, with ties to the even one.";
        fract -> T, "`x - x.trunc()`.";
        exp2 -> T, "`2^x`.";
        exp_m1 -> T, "`e^x - 1`, accurate near zero.";
        log2 -> T, "The logarithm to base 2.";
        log10 -> T, "The logarithm to base 10.";
        ln_1p -> T, "`ln(1 + x)`, accurate near zero.";
        sin_cos -> (T, T), "The sine and the cosine.";
        to_degrees -> T, "Radians as degrees.";
        to_radians -> T, "Degrees as radians.";
        next_up -> T, "The least value that is greater.";
        next_down -> T, "The greatest value that is less.";
        is_normal -> bool, "Where the element is not zero, subnormal, infinite or NaN.";
        is_subnormal -> bool, "Where the element is subnormal.";
        is_sign_positive -> bool, "Where the sign bit is clear.";
        is_sign_negative -> bool, "Where the sign bit is set.";
    }
    binary! {
        log(T) -> T, "The logarithm to the base `other`.";
        atan2(T) -> T, "The angle of the point `(other, self)`.";
        hypot(T) -> T, "The length of `(self, other)`, without overflow.";
        copysign(T) -> T, "The magnitude of `self` with the sign of `other`.";
        logaddexp(T) -> T, "`ln(e^self + e^other)`, without overflow.", log_of_sum;
    }
    ternary!(mul_add(factor, addend), "`self * factor + addend`, rounded once.");
}

/// Of a complex number, each function gives the principal value.
impl<T: Inexact, const N: usize, C: Context> Expr<T, N, C> {
    unary! {
        sqrt -> T, "The square root.";
        exp -> T, "`e^x`.";
        ln -> T, "The natural logarithm.";
        sin -> T, "The sine, of radians.";
        cos -> T, "The cosine, of radians.";
        tan -> T, "The tangent, of radians.";
        asin -> T, "The inverse sine.";
        acos -> T, "The inverse cosine.";
        atan -> T, "The inverse tangent.";
        sinh -> T, "The hyperbolic sine.";
        cosh -> T, "The hyperbolic cosine.";
        tanh -> T, "The hyperbolic tangent.";
        asinh -> T, "The inverse hyperbolic sine.";
        acosh -> T, "The inverse hyperbolic cosine.";
        atanh -> T, "The inverse hyperbolic tangent.";
        is_nan -> bool, "Where the element, or a part of it, is NaN.";
        is_finite -> bool, "Where the element is neither infinite nor NaN.";
        is_infinite -> bool, "Where the element is infinite.";
    }
    binary! {
        powf(T::Real) -> T, "`self` to the real power `other`.";
    }

    /// `1 / x`.
    #[track_caller]
    pub fn recip(&self) -> Expr<T, N, C> {
        self.apply("recip", &[], |args| array_arithmetic(Binary::Div, Sym::constant(T::Real::one()), args[0]))
    }

    /// Each element to an integer power.
    #[track_caller]
    pub fn powi(&self, exponent: i32) -> Expr<T, N, C> {
        // The commonest powers are written into the kernel, where they are a few multiplications.
        match ["powi -2", "powi -1", "powi 0", "powi 1", "powi 2", "powi 3", "powi 4"]
            .get(exponent.wrapping_add(2) as usize)
        {
            Some(name) => {
                self.apply(name, &[], |args| methods::apply(Method::powi, &[args[0], Sym::constant(exponent)], T::TYPE))
            }
            None => self.method(Method::powi, &[self.beside(exponent)]),
        }
    }
}

impl<T: Float, const N: usize, C: Context> Expr<Complex<T>, N, C> {
    /// The real part.
    #[track_caller]
    pub fn re(&self) -> Expr<T, N, C> {
        self.part("re", 0)
    }

    /// The imaginary part.
    #[track_caller]
    pub fn im(&self) -> Expr<T, N, C> {
        self.part("im", 1)
    }

    unary! {
        conj -> Complex<T>, "The conjugate.";
        norm -> T, "The magnitude.";
        norm_sqr -> T, "The square of the magnitude.";
        l1_norm -> T, "The sum of the magnitudes of the two parts.";
        arg -> T, "The angle, from -π to π.";
        to_polar -> (T, T), "The magnitude and the angle.";
    }
    binary! {
        scale(T) -> Complex<T>, "Both parts times a real number.";
        unscale(T) -> Complex<T>, "Both parts over a real number.";
        powu(u32) -> Complex<T>, "`self` to an unsigned integer power.";
        powc(Complex<T>) -> Complex<T>, "`self` to a complex power.";
    }

    /// Both parts as another float: `z.cast::<Complex<f64>>()`.
    #[track_caller]
    pub fn cast<U: ComplexNumber>(&self) -> Expr<U, N, C> {
        self.converted()
    }
}

impl<const N: usize, C: Context> Expr<bool, N, C> {
    /// 1 where true and 0 where false.
    #[track_caller]
    pub fn cast<U: Numeric>(&self) -> Expr<U, N, C> {
        self.converted()
    }

    /// `then` where this mask is true, and `otherwise` where it is false. All three broadcast. A
    /// fault on the side that an element does not take, such as a division by zero, does not count.
    #[track_caller]
    pub fn select<A, B, const Q: usize, const R: usize>(&self, then: A, otherwise: B) -> Expr<A::Element, R, C>
    where
        A: Operand<C> + JoinRank<Rank<N>, Out = Rank<Q>>,
        B: Operand<C, Element = A::Element> + JoinRank<Rank<Q>, Out = Rank<R>>,
    {
        let (at, then, otherwise) = (Location::caller(), self.beside(then), self.beside(otherwise));
        self.derive(then.and_then(|then| Node::select([self.node.clone(), then, otherwise?], at)))
    }
}

macro_rules! unzip {
    ($($ty:ident $_other:ident $k:tt),+) => {
        impl<$($ty: Element,)+ const N: usize, C: Context> Expr<($($ty,)+), N, C> {
            /// One expression for each field of the tuples. Run them together, with `gpuarray::eval`
            /// or `gpuarray::assign`, and one kernel writes them all.
            #[track_caller]
            #[allow(clippy::type_complexity)]
            pub fn unzip(&self) -> ($(Expr<$ty, N, C>,)+) {
                ($(self.part(stringify!($k), $k),)+)
            }
        }
    };
}
for_tuples!(unzip);
