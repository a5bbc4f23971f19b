//! Special functions that `std` lacks. Each works on the host and in closures.

use crate::trace::{methods, twin};
use crate::{Float, Number};

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident => $host:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name<T: Float>(x: T) -> T {
            $host(x.cast::<f64>()).cast()
        }

        twin!(pub fn $name<T: [Float]>(x: T) -> T { methods::apply(methods::Method::$name, &[x], T::TYPE) });
    )*};
}

functions! {
    /// `1 / sqrt(x)`.
    rsqrt => |x: f64| x.sqrt().recip();
    /// The error function.
    erf => libm::erf;
    /// `1 - erf(x)`, accurate where `erf(x)` is close to 1.
    erfc => libm::erfc;
    /// The gamma function.
    gamma => libm::tgamma;
    /// The natural logarithm of the magnitude of the gamma function.
    ln_gamma => libm::lgamma;
}
