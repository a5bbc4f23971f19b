//! The functions of one float, with their names in Rust and in C.

macro_rules! math_functions {
    ($($variant:ident $rust:ident $c:ident,)*) => {
        /// The functions of one float.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Math {
            $($variant,)*
            /// `Exp` of a widened half, whose result is rounded to a half again. It need only have 16 good bits.
            ExpOfHalf,
        }

        impl Math {
            /// The function that Rust knows by `name`.
            pub(crate) fn named(name: &str) -> Option<Math> {
                match name {
                    $(stringify!($rust) => Some(Math::$variant),)*
                    _ => None,
                }
            }

            /// Its name in CUDA and OpenCL C.
            pub fn c_name(self) -> &'static str {
                match self {
                    $(Math::$variant => stringify!($c),)*
                    Math::ExpOfHalf => "exp",
                }
            }
        }
    };
}

math_functions! {
    Abs abs fabs, Sqrt sqrt sqrt, Rsqrt rsqrt rsqrt, Cbrt cbrt cbrt,
    Floor floor floor, Ceil ceil ceil, Trunc trunc trunc, Round round round, RoundEven round_ties_even rint,
    Exp exp exp, Exp2 exp2 exp2, ExpM1 exp_m1 expm1, Ln ln log, Log2 log2 log2, Log10 log10 log10, Ln1p ln_1p log1p,
    Sin sin sin, Cos cos cos, Tan tan tan, Asin asin asin, Acos acos acos, Atan atan atan,
    Sinh sinh sinh, Cosh cosh cosh, Tanh tanh tanh, Asinh asinh asinh, Acosh acosh acosh, Atanh atanh atanh,
    Erf erf erf, Erfc erfc erfc, Gamma gamma tgamma, LnGamma ln_gamma lgamma,
}
