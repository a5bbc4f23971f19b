//! `#[program]`: turns a function into one that runs on a device, beside a type of its name that exports it.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Error, ItemFn, Meta, Pat, Result, ReturnType, Type};

use crate::conditions::{Strip, strip};
use crate::kernel_item::{Parameter, mutability, parameters};
use crate::lower::{self, Bound, Role, hidden, referent, runtime};
use crate::signature::generic_arguments;

pub fn expand(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    if !arguments.is_empty() {
        return Err(Error::new_spanned(arguments, "`#[program]` takes no arguments"));
    }
    let ItemFn { attrs, vis, sig, block } = &strip(syn::parse2(item)?, Strip::visit_item_fn_mut)?;
    let (rt, parameters) = (runtime(), parameters(sig, "program")?);
    let (mut bound, mut given) = (Vec::new(), Vec::new());
    for Parameter(name, typed) in &parameters {
        let (ty, argument) = (referent(&typed.ty), quote!(#name));
        let (kind, element, role, argument) = match (ty, mutability(&typed.ty)) {
            (Type::Slice(slice), Some(true)) => ("output_slice", &*slice.elem, Role::Written, argument),
            (Type::Slice(slice), _) => ("input_slice", &*slice.elem, Role::Read, argument),
            (_, Some(true)) => ("output_scalar", ty, Role::Updated, argument),
            (_, Some(false)) => ("input_scalar", ty, Role::Read, argument),
            (_, None) => ("input_scalar", ty, Role::Value, quote!(&#name)),
        };
        let (at, kind) = (typed.ty.span(), format_ident!("{kind}"));
        let text = if let Pat::Ident(_) = *typed.pat { name.unraw().to_string() } else { "argument".to_owned() };
        bound.push(Bound(&typed.pat, quote_spanned!(at=> #rt::procedure::#kind::<#element>(#text)), role));
        given.push(quote_spanned!(at=> ::gpuarray::program::__macros::Given::#kind(#argument)));
    }
    let (name, text, device) = (&sig.ident, sig.ident.unraw().to_string(), hidden("device", Span::call_site()));
    let (generics, bounds) = (&sig.generics, &sig.generics.where_clause);
    let order = generic_arguments(generics);
    let (names, types): (Vec<_>, Vec<_>) = parameters.iter().map(|Parameter(name, typed)| (name, &typed.ty)).unzip();
    let result = if let ReturnType::Type(_, ty) = &sig.output { quote!(#ty) } else { quote!(()) };
    let doc = attrs.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(line) if line.path.is_ident("doc") => Some(&line.value),
        _ => None,
    });
    let (body, module) = (lower::program(&bound, &sig.output, block)?, quote!(::gpuarray::program));
    let (traced, about) = (quote!(#name::__traced::<#(#order),*>()), format!("Exports the program `{text}` as C."));
    Ok(quote! {
        #(#attrs)*
        #[track_caller]
        #[allow(clippy::too_many_arguments)]
        #vis fn #name #generics(#device: &::gpuarray::Device, #(#names: #types),*) -> ::gpuarray::Result<#result> #bounds {
            #module::__macros::run(#device, #traced, &mut [#(#given),*], #module::__macros::interpret)
        }

        #[doc = #about]
        #[allow(non_camel_case_types)]
        #vis struct #name {}

        #[allow(dead_code)]
        impl #name {
            /// The program as a C header, C99 source and OpenCL kernels, under its own name.
            #vis fn export #generics() -> ::gpuarray::Result<#module::Export> #bounds {
                Self::export_as::<#(#order),*>(#text)
            }

            /// The same under another name, which starts the name of each file and of each C function.
            #vis fn export_as #generics(name: &str) -> ::gpuarray::Result<#module::Export> #bounds {
                #module::__macros::export(#traced, name)
            }

            fn __traced #generics() -> ::gpuarray::Result<#module::__macros::Procedure> #bounds {
                #rt::procedure::procedure(#text, ::core::concat!(#(#doc, "\n"),*), ::core::panic::Location::caller(), || { #body })
            }
        }
    })
}
