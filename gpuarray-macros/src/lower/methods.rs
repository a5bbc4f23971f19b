//! What a body declares for the methods that it calls.
//!
//! A call `x.name(..)` becomes a call of `name`'s twin. `#[device]` makes that an inherent method, which rustc prefers.
//! For every other type a trait supplies it: the built-in method if the type has one, and otherwise an error that says
//! what to do. `gpuarray_core::trace::resolution` explains the competing trait that goes with it.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::Ident;
use syn::ext::IdentExt;

use super::{function_twin, method_twin, runtime};

/// The associated functions that take nothing and are run on the host, beside those with a capital such as `T::PI`.
const RUN_ON_HOST: &str =
    "zero one i default nan infinity neg_infinity neg_zero epsilon min_value max_value min_positive_value";

pub fn runs_on_host(name: &Ident) -> bool {
    super::starts_upper(name) || RUN_ON_HOST.split_whitespace().any(|known| name == known)
}

/// Whether a turbofish is the original's alone. The witness has applied it, and the built-in twin takes none.
pub fn is_generic_builtin(name: &Ident) -> bool {
    name == "cast"
}

#[derive(PartialEq)]
pub enum Called {
    /// With the number of its arguments.
    Method(Ident, usize),
    Function(Ident),
}

/// The module whose competing trait has the methods that take `arity` arguments, as does its type `Unchecked`.
pub fn competitors(arity: usize) -> Ident {
    format_ident!("__device_methods_{arity}")
}

fn distinct<T: PartialEq>(all: impl IntoIterator<Item = T>) -> Vec<T> {
    all.into_iter().fold(Vec::new(), |mut kept, next| {
        if !kept.contains(&next) {
            kept.push(next);
        }
        kept
    })
}

fn fallback(name: &Ident, is_method: bool) -> TokenStream {
    let (rt, text) = (runtime(), name.unraw().to_string());
    let builtin = quote!(#rt::methods::Builtin<{ #rt::methods::key(#text) }, Row>);
    // Tying `Self` to the result lets `Complex::new(..)` leave its type parameter out.
    let makes_self = !is_method && (text.starts_with("from") || ["new", "cis"].contains(&text.as_str()));
    let (result, param) = if makes_self { (quote!(Self), quote!()) } else { (quote!(R), quote!(R)) };
    let conversion =
        ["from", "into"].contains(&text.as_str()).then(|| quote!((A, #result): #rt::methods::BuiltinConversion));
    let (bounds, call) = match &*text {
        "clone" => (quote!(where Self: #builtin), quote!(#rt::methods::clone(args))),
        _ => (
            quote!(where Self: #builtin, #result: #rt::Traceable, #conversion),
            quote!(#rt::methods::call(#text, args)),
        ),
    };
    if is_method {
        let (twin, lookup) = (method_twin(name), quote!(#rt::resolution::Lookup<<Self as #builtin>::Takes>));
        return quote! {
            fn #twin<Row, A, R>(self, args: #rt::Args<A>) -> (#rt::Val<R>, #lookup) #bounds {
                (#call, ::core::default::Default::default())
            }
        };
    }
    let twin = function_twin(name);
    quote!(fn #twin<Row, A, #param>(args: #rt::Args<A>) -> #rt::Val<#result> #bounds { #call })
}

fn competing(arity: usize, called: &[Called]) -> TokenStream {
    let names = called.iter().filter_map(|call| match call {
        Called::Method(name, count) if *count == arity => Some(name),
        _ => None,
    });
    let (module, none) = (competitors(arity), quote!(::gpuarray::__macros::resolution::NoOtherMethodOfThisName));
    let params = vec![quote!(_: ()); arity];
    let methods = distinct(names)
        .into_iter()
        .map(|name| quote_spanned!(name.span()=> fn #name(self, #(#params),*) -> #none { #none }));
    let methods: Vec<_> = methods.collect();
    quote! {
        #[allow(dead_code, non_snake_case)]
        mod #module {
            pub trait TheMethodThatADeviceRuns: ::core::marker::Sized { #(#methods)* }
            impl<T> TheMethodThatADeviceRuns for T {}

            pub struct Unchecked;
            impl Unchecked { #(pub #methods)* }
        }
    }
}

/// The items that the calls need.
pub fn declarations(called: &[Called]) -> TokenStream {
    if called.is_empty() {
        return quote!();
    }
    let names = called.iter().map(|call| match call {
        Called::Method(name, _) => (name, true),
        Called::Function(name) => (name, false),
    });
    let twins = distinct(names).into_iter().map(|(name, is_method)| fallback(name, is_method));
    let arities =
        called.iter().filter_map(|call| if let Called::Method(_, arity) = call { Some(*arity) } else { None });
    let modules = distinct(arities).into_iter().map(|arity| competing(arity, called));
    quote! {
        #[allow(dead_code, non_snake_case)]
        trait __Builtin: ::core::marker::Sized {
            #(#twins)*
        }
        impl<__T> __Builtin for __T {}
        #(#modules)*
    }
}
