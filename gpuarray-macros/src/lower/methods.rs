//! The names of the built-in methods, and the twins that calls fall back on.
//!
//! A call `x.name(..)` becomes a call of `name`'s twin. `#[device]` makes that an inherent method, which
//! rustc prefers. For every other type the expansion declares a trait that supplies it: the built-in
//! method if the type has one, and otherwise an error that says what to do.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Ident;

use super::{function_twin, method_twin, runtime};

/// Of scalars only.
const REAL: &str = "
    min max clamp abs signum div_euclid rem_euclid midpoint cast to_bits from_bits to_f32 to_f64 from_f32 from_f64
    to_le_bytes to_be_bytes to_ne_bytes from_le_bytes from_be_bytes from_ne_bytes
    floor ceil round round_ties_even trunc fract copysign mul_add recip cbrt hypot atan2 sin_cos
    exp2 exp_m1 log log2 log10 ln_1p to_degrees to_radians next_up next_down
    is_normal is_subnormal is_sign_positive is_sign_negative
    unsigned_abs abs_diff is_positive is_negative pow isqrt ilog ilog2 ilog10 div_ceil next_multiple_of is_multiple_of
    wrapping_add wrapping_sub wrapping_mul wrapping_div wrapping_rem wrapping_neg wrapping_abs wrapping_pow
    wrapping_shl wrapping_shr wrapping_add_signed wrapping_add_unsigned wrapping_sub_signed wrapping_sub_unsigned
    overflowing_add overflowing_sub overflowing_mul overflowing_neg
    saturating_add saturating_sub saturating_mul saturating_neg saturating_abs saturating_add_signed
    count_ones count_zeros leading_zeros leading_ones trailing_zeros trailing_ones rotate_left rotate_right
    reverse_bits swap_bytes to_be to_le from_be from_le is_power_of_two next_power_of_two cast_signed cast_unsigned";

/// Of complex numbers, and many of scalars too.
const NUMERIC: &str = "
    from into is_zero is_nan is_finite is_infinite sqrt exp ln powf powi
    sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
    new from_polar to_polar cis conj norm norm_sqr l1_norm arg scale unscale inv powu powc";

/// Of local and device arrays.
const CONTAINER: &str = "len is_empty shape atomic_add atomic_min atomic_max";

/// Associated functions that take nothing and always give the same value.
const CONSTANTS: &str =
    "zero one i default nan infinity neg_infinity neg_zero epsilon min_value max_value min_positive_value";

fn listed(list: &str, name: &Ident) -> bool {
    list.split_whitespace().any(|known| name == known)
}

fn group(name: &Ident) -> Option<TokenStream> {
    let groups = [(REAL, quote!(Real)), (NUMERIC, quote!(Numeric)), (CONTAINER, quote!(Container))];
    groups.into_iter().find(|(list, _)| listed(list, name)).map(|(_, group)| group)
}

pub fn is_builtin(name: &Ident) -> bool {
    group(name).is_some()
}

pub fn gives_constant(name: &Ident) -> bool {
    listed(CONSTANTS, name)
}

#[derive(PartialEq)]
pub enum Called {
    Method(Ident),
    Function(Ident),
}

pub fn fallbacks(called: &[Called]) -> TokenStream {
    if called.is_empty() {
        return quote!();
    }
    let rt = runtime();
    let distinct = called.iter().enumerate().filter(|&(k, call)| !called[..k].contains(call));
    let twins = distinct.map(|(_, call)| {
        let (name, twin, receiver) = match call {
            Called::Method(name) => (name, method_twin(name), quote!(self,)),
            Called::Function(name) => (name, function_twin(name), quote!()),
        };
        let (text, group) = (name.to_string(), group(name).unwrap_or(quote!(Unknown)));
        // Tying `Self` to the result lets `Complex::new(..)` leave its type parameter out.
        let makes_self = matches!(call, Called::Function(_))
            && (text.starts_with("from") || ["new", "cis"].contains(&text.as_str()));
        let (result, param) = if makes_self { (quote!(Self), quote!()) } else { (quote!(R), quote!(R)) };
        quote! {
            fn #twin<A, #param>(#receiver args: #rt::Args<A>) -> #rt::Val<#result>
            where
                Self: #rt::methods::HasMethods<#rt::methods::#group>,
                #result: #rt::Traceable,
            {
                #rt::methods::call(#text, args.handles())
            }
        }
    });
    quote! {
        #[allow(dead_code, non_snake_case)]
        trait __Builtin: ::core::marker::Sized {
            #(#twins)*
        }
        impl<__T> __Builtin for __T {}
    }
}
