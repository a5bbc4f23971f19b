//! `#[kernel]`: turns a function into one that takes a `Launch`, traces its body and submits that.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Error, FnArg, Ident, ItemFn, Pat, PatType, Result, ReturnType, Signature, Type};

use crate::conditions::{Strip, strip};
use crate::lower::{self, Bound, Role, hidden, runtime};

/// A parameter of the function that the user calls: its name there, and the original.
pub struct Parameter<'a>(pub Ident, pub &'a PatType);

/// The parameters of a function that `attribute` is on, if it is one that can be traced.
pub fn parameters<'a>(signature: &'a Signature, attribute: &str) -> Result<Vec<Parameter<'a>>> {
    let modifiers =
        [signature.constness.map(|t| t.span), signature.asyncness.map(|t| t.span), signature.unsafety.map(|t| t.span)];
    if let Some(at) = modifiers.into_iter().flatten().next() {
        return Err(Error::new(at, format!("a `#[{attribute}]` function cannot be `const`, `async` or `unsafe`")));
    }
    let parameter = |(k, input): (usize, &'a FnArg)| match input {
        FnArg::Receiver(receiver) => {
            Err(Error::new_spanned(receiver, format!("a `#[{attribute}]` function has no `self`; pass what it needs")))
        }
        FnArg::Typed(typed) => Ok(match &*typed.pat {
            Pat::Ident(name) => Parameter(name.ident.clone(), typed),
            _ => Parameter(hidden(&format!("argument{k}"), typed.span()), typed),
        }),
    };
    signature.inputs.iter().enumerate().map(parameter).collect()
}

/// Whether a type is a `&mut`, if it is a reference.
pub fn mutability(ty: &Type) -> Option<bool> {
    match ty {
        Type::Reference(reference) => Some(reference.mutability.is_some()),
        Type::Group(group) => mutability(&group.elem),
        _ => None,
    }
}

pub fn expand(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    if !arguments.is_empty() {
        return Err(Error::new_spanned(arguments, "`#[kernel]` takes no arguments; a `Launch` gives the group's size"));
    }
    let ItemFn { attrs, vis, sig, block } = &strip(syn::parse2(item)?, Strip::visit_item_fn_mut)?;
    if let ReturnType::Type(_, ty) = &sig.output {
        return Err(Error::new_spanned(ty, "a kernel gives nothing back; write its results to a `&mut GpuArray`"));
    }
    let (rt, [launch, call]) = (runtime(), ["launch", "call"].map(|name| hidden(name, Span::call_site())));
    let (parameters, mut bound) = (parameters(sig, "kernel")?, Vec::new());
    let (mut writes, mut reads) = (TokenStream::new(), TokenStream::new());
    for (k, Parameter(name, typed)) in parameters.iter().enumerate() {
        let (at, outer) = (typed.ty.span(), hidden(&format!("outer{k}"), typed.ty.span()));
        let (bindings, value, role) = match mutability(&typed.ty) {
            Some(true) => (&mut writes, quote_spanned!(at=> #call.writes(#name)), Role::Written),
            Some(false) => (&mut reads, quote_spanned!(at=> #rt::KernelInput::traced(#name)), Role::Read),
            None => (&mut reads, quote_spanned!(at=> #rt::KernelInput::traced(&#name)), Role::Value),
        };
        bindings.extend(quote!(let #outer = #value;));
        bound.push(Bound(&typed.pat, quote!(#outer), role));
    }
    if writes.is_empty() {
        return Err(Error::new_spanned(&sig.ident, "a kernel needs a `&mut GpuArray` to write its results to"));
    }
    let (name, text, generics) = (&sig.ident, sig.ident.unraw().to_string(), &sig.generics);
    let (names, types): (Vec<_>, Vec<_>) = parameters.iter().map(|Parameter(name, typed)| (name, &typed.ty)).unzip();
    let (bounds, body) = (&generics.where_clause, lower::kernel(&bound, block)?);
    let values = bound.iter().map(|Bound(_, value, _)| value);
    Ok(quote! {
        #(#attrs)*
        #[track_caller]
        #[allow(clippy::too_many_arguments)]
        #vis fn #name #generics(#launch: ::gpuarray::kernel::Launch, #(#names: #types),*) -> ::gpuarray::Result<()> #bounds {
            let mut #call = #rt::KernelCall::new(#text, #launch);
            #writes
            #call.run(&|| {
                #reads
                if !#rt::recall(|| {}, &[#(#values.0),*]) {
                    let _ = { #body };
                }
            })
        }
    })
}
