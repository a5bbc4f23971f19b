//! What a body declares for the methods that it calls.
//!
//! A call `x.name(..)` becomes a call of `name`'s twin. The one that `#[device]` makes takes `self`, and so rustc prefers it.
//! For every other type a trait supplies one that takes `&self`: the built-in method if the type has one, and otherwise an error
//! that says what to do. `gpuarray_core::trace::resolution` explains the competing trait that goes with it.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::Ident;

use super::{function_twin, method_twin, runtime};
use crate::table::{self, Entry, Property};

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

/// The trait of the types that have the built-in `name`, the bounds on a call that gives `result`, and the call.
fn builtin(name: &Ident, result: &TokenStream) -> [TokenStream; 3] {
    let (rt, method) = (runtime(), table::method(name));
    let has = quote!(#rt::methods::Builtin<{ #method as u16 }, Row>);
    let converts =
        Entry::of(name).has(Property::Converts).then(|| quote!((A, #result): #rt::methods::BuiltinConversion));
    let call = quote!(#rt::methods::call(#method, <Self as #has>::TRACE, args));
    [has, quote!(#result: #rt::Outcome, #converts), call]
}

fn method(name: &Ident) -> TokenStream {
    let (rt, twin, [has, bounds, call]) = (runtime(), method_twin(name), builtin(name, &quote!(R)));
    quote! {
        fn #twin<Row, A, R>(&self, args: #rt::Args<A>) -> (#rt::Val<R>, #rt::resolution::Lookup<<Self as #has>::Takes>)
        where Self: #has, #bounds {
            (#call, #rt::resolution::Lookup::NEW)
        }
    }
}

/// A path has no receiver to rank it below a `#[device]` trait's, so only the types that have the built-in get it.
fn function(name: &Ident) -> TokenStream {
    let (result, param) =
        if Entry::of(name).has(Property::MakesSelf) { (quote!(Self), quote!()) } else { (quote!(R), quote!(R)) };
    let (rt, twin, [has, bounds, call]) = (runtime(), function_twin(name), builtin(name, &result));
    let signature = quote!(fn #twin<A, #param>(args: #rt::Args<A>) -> #rt::Val<#result> where #bounds);
    let twin = Ident::new(&twin.to_string(), proc_macro2::Span::call_site());
    quote! {
        #[allow(dead_code, non_snake_case, non_camel_case_types)]
        trait #twin<Row>: ::core::marker::Sized { #signature; }
        #[allow(non_snake_case)]
        impl<__T: #has, Row> #twin<Row> for __T { #signature { #call } }
    }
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
            #[doc(hidden)]
            pub trait TheMethodThatADeviceRuns: ::core::marker::Sized { #(#methods)* }
            impl<T> TheMethodThatADeviceRuns for T {}

            pub struct Unchecked;
            impl Unchecked { #(pub #methods)* }
        }
    }
}

/// The items that the calls need.
pub fn declarations(called: &[Called]) -> TokenStream {
    let (mut methods, mut arities, mut functions) = (Vec::new(), Vec::new(), Vec::new());
    for call in called {
        match call {
            Called::Method(name, arity) => _ = (methods.push(name), arities.push(*arity)),
            Called::Function(name) => functions.push(name),
        }
    }
    let twins = distinct(methods).into_iter().map(method).reduce(|all, next| quote!(#all #next)).map(|twins| {
        quote! {
            #[allow(dead_code, non_snake_case)]
            trait __Builtin: ::core::marker::Sized { #twins }
            impl<__T> __Builtin for __T {}
        }
    });
    let modules = distinct(arities).into_iter().map(|arity| competing(arity, called));
    twins.into_iter().chain(modules).chain(distinct(functions).into_iter().map(function)).collect()
}
