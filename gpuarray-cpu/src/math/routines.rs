//! Each math function in the forms that the interpreter and native code call, which give the same bits.

use bytemuck::Pod;
use gpuarray_core::__backend::Scalar;
use gpuarray_core::__backend::ir::{Binary, Math};
use num_traits::AsPrimitive;

use super::{circular, error, exponential, logarithm};
use crate::instructions::{Instruction, by_type};
use crate::registers::{Register, from_bits, to_bits};
use crate::simd::vectorised;

/// A function that native code calls.
pub type Callout = extern "C" fn(u64, u64) -> u64;

/// A function of two floats. One that takes a single float is given it twice.
#[derive(Clone, Copy)]
pub struct Routine {
    pub instruction: fn(Register, [Register; 2]) -> Instruction,
    /// From the bits of the operands to those of the result.
    pub of_one: Callout,
    /// Takes the addresses of four of each operand, and writes the results over the first.
    pub of_four: Callout,
}

/// A formula with no branches, and a library's function for the arguments that it does not cover.
trait Formula: 'static {
    fn formula<const WIDE: bool>(a: f64, b: f64) -> f64;
    fn covers(a: f64, b: f64) -> bool;
    fn library(a: f64, b: f64) -> f64;
}

trait Float: Pod + AsPrimitive<f64> {
    fn rounded(wide: f64) -> Self;
}

impl Float for f32 {
    #[inline(always)]
    fn rounded(wide: f64) -> f32 {
        wide as f32
    }
}

impl Float for f64 {
    #[inline(always)]
    fn rounded(wide: f64) -> f64 {
        wide
    }
}

#[inline(always)]
fn formula<T: Float, F: Formula>(a: f64, b: f64) -> T {
    T::rounded(if size_of::<T>() == 8 { F::formula::<true>(a, b) } else { F::formula::<false>(a, b) })
}

#[inline(always)]
fn apply<T: Float, F: Formula>(to: &mut [T], a: &[T], b: &[T]) {
    let operands = || a.iter().zip(b).map(|(a, b)| (a.as_(), b.as_()));
    let mut covers_all = true;
    for (to, (a, b)) in to.iter_mut().zip(operands()) {
        *to = formula::<T, F>(a, b);
        covers_all &= F::covers(a, b);
    }
    if !covers_all {
        let uncovered = to.iter_mut().zip(operands()).filter(|(_, (a, b))| !F::covers(*a, *b));
        uncovered.for_each(|(to, (a, b))| *to = T::rounded(F::library(a, b)));
    }
}

fn instruction<T: Float, F: Formula>(to: Register, [a, b]: [Register; 2]) -> Instruction {
    Box::new(move |machine| {
        let (to, others) = machine.split::<T>(to);
        vectorised!(apply::<T, F>(to, others.get(a), others.get(b)))
    })
}

extern "C" fn of_one<T: Float, F: Formula>(a: u64, b: u64) -> u64 {
    let (a, b) = (from_bits::<T>(a).as_(), from_bits::<T>(b).as_());
    to_bits(if F::covers(a, b) { formula::<T, F>(a, b) } else { T::rounded(F::library(a, b)) })
}

extern "C" fn of_four<T: Float, F: Formula>(a: u64, b: u64) -> u64 {
    let [a, b] = [a, b].map(|address| std::ptr::with_exposed_provenance_mut::<[T; 4]>(address as usize));
    // SAFETY: native code gives the addresses of its own aligned room for four of each.
    vectorised!(unsafe {
        let (first, second) = (*a, *b);
        apply::<T, F>(&mut *a, &first, &second)
    });
    0
}

/// The routine for a scalar: by a formula alone, with a library for what it does not cover, or by a library alone.
macro_rules! routine {
    ($scalar:expr, $module:ident::$name:ident) => {
        routine!($scalar, |x, _| $module::$name::<WIDE>(x), if true, else x)
    };
    ($scalar:expr, $module:ident::$name:ident, if |$x:ident| $covers:expr, else $library:expr) => {
        routine!($scalar, |$x, _| $module::$name::<WIDE>($x), if $covers, else ($library)($x))
    };
    ($scalar:expr, |$a:ident, $b:pat_param| $library:expr) => {
        routine!($scalar, |$a, $b| $library, if true, else $a)
    };
    ($scalar:expr, |$a:ident, $b:pat_param| $formula:expr, if $covers:expr, else $library:expr) => {{
        struct This;
        #[allow(unused_variables)]
        impl Formula for This {
            #[inline(always)]
            fn formula<const WIDE: bool>($a: f64, $b: f64) -> f64 {
                $formula
            }

            #[inline(always)]
            fn covers($a: f64, $b: f64) -> bool {
                $covers
            }

            fn library($a: f64, $b: f64) -> f64 {
                $library
            }
        }
        by_type!(float $scalar, T => Routine {
            instruction: instruction::<T, This>,
            of_one: of_one::<T, This>,
            of_four: of_four::<T, This>,
        })
    }};
}

impl Routine {
    /// For a function that is more than an instruction or two.
    pub fn unary(function: Math, scalar: Scalar) -> Routine {
        match function {
            Math::Gamma => routine!(scalar, |x, _| libm::tgamma(x)),
            Math::LnGamma => routine!(scalar, |x, _| libm::lgamma(x)),
            Math::Cbrt if scalar == Scalar::F64 => routine!(scalar, |x, _| x.cbrt()),
            Math::Cbrt => {
                routine!(scalar, |x, _| logarithm::power(x.abs(), 1.0 / 3.0).copysign(x), if is_ordinary(x.abs()), else x.cbrt())
            }
            Math::Exp | Math::ExpOfHalf => routine!(scalar, exponential::exp),
            Math::Exp2 => routine!(scalar, exponential::exp2),
            Math::ExpM1 => routine!(scalar, exponential::exp_m1, if |x| x < 700.0, else f64::exp_m1),
            Math::Sinh => routine!(scalar, exponential::sinh, if |x| x.abs() < 700.0, else f64::sinh),
            Math::Cosh => routine!(scalar, exponential::cosh, if |x| x.abs() < 700.0, else f64::cosh),
            Math::Tanh => routine!(scalar, exponential::tanh),
            Math::Ln => routine!(scalar, logarithm::ln, if |x| is_ordinary(x), else f64::ln),
            Math::Log2 => routine!(scalar, logarithm::log2, if |x| is_ordinary(x), else f64::log2),
            Math::Log10 => routine!(scalar, logarithm::log10, if |x| is_ordinary(x), else f64::log10),
            Math::Ln1p => routine!(scalar, logarithm::ln_1p, if |x| is_ordinary(1.0 + x), else f64::ln_1p),
            // `std` has these three by formulas that lose accuracy, and `libm`'s `acosh` gives a number for some negative arguments.
            Math::Asinh => routine!(scalar, logarithm::asinh, if |x| x.abs() < 1e150, else libm::asinh),
            Math::Acosh => {
                routine!(scalar, logarithm::acosh, if |x| (1.0..1e150).contains(&x), else |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) })
            }
            Math::Atanh => routine!(scalar, logarithm::atanh, if |x| x.abs() < 1.0, else libm::atanh),
            Math::Sin => routine!(scalar, circular::sin, if |x| x.abs() < circular::REACH, else f64::sin),
            Math::Cos => routine!(scalar, circular::cos, if |x| x.abs() < circular::REACH, else f64::cos),
            Math::Tan => routine!(scalar, circular::tan, if |x| x.abs() < circular::REACH, else f64::tan),
            Math::Asin => routine!(scalar, circular::asin, if |x| x.abs() <= 1.0, else f64::asin),
            Math::Acos => routine!(scalar, circular::acos, if |x| x.abs() <= 1.0, else f64::acos),
            Math::Atan => routine!(scalar, circular::atan, if |x| x.abs() < 1e150, else f64::atan),
            Math::Erf => routine!(scalar, error::erf),
            Math::Erfc => routine!(scalar, error::erfc),
            _ => unreachable!("{function:?} needs no routine"),
        }
    }

    /// `op` is `Rem`, `Pow`, `Atan2` or `Hypot`.
    pub fn binary(op: Binary, scalar: Scalar) -> Routine {
        match op {
            Binary::Rem => routine!(scalar, |a, b| a % b),
            Binary::Pow if scalar == Scalar::F64 => routine!(scalar, |a, b| a.powf(b)),
            Binary::Pow => {
                routine!(scalar, |a, b| logarithm::power(a, b), if is_ordinary(a) & b.is_finite(), else a.powf(b))
            }
            Binary::Atan2 => {
                routine!(scalar, |y, x| circular::atan2::<WIDE>(y, x), if are_middling(y, x), else y.atan2(x))
            }
            _ => routine!(scalar, |a, b| (a * a + b * b).sqrt(), if are_middling(a, b), else a.hypot(b)),
        }
    }
}

/// Whether it is positive and normal.
#[inline(always)]
fn is_ordinary(x: f64) -> bool {
    (f64::MIN_POSITIVE..=f64::MAX).contains(&x)
}

#[inline(always)]
fn are_middling(a: f64, b: f64) -> bool {
    (1e-150..1e150).contains(&(a.abs() + b.abs()))
}
