//! `#[device]`: gives a function, or each function of an `impl` block or a trait, a twin that traces it.
//!
//! A function's twin hangs on a type of the same name, which `use` imports along with it. A method's is an inherent method.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::visit_mut::VisitMut;
use syn::{Error, ImplItem, ImplItemFn, Item, ItemFn, ItemImpl, Result, Type};

use crate::conditions::{Strip, strip};
use crate::lower::{self, function_twin, hidden, runtime, starts_upper};
use crate::signature::{Twin, generic_arguments, traced_generics};
use crate::{operator_item, trait_item};

/// The item as the host is to have it, and its twins.
pub fn expand(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    if !arguments.is_empty() {
        return Err(Error::new_spanned(arguments, "`#[device]` takes no arguments"));
    }
    let with_item = |twins: TokenStream| quote!(#item #twins);
    match strip(syn::parse2(item.clone())?, Strip::visit_item_mut)? {
        Item::Fn(function) => free_function(function),
        Item::Impl(block) => impl_block(&block),
        Item::Trait(declared) => trait_item::declaration(declared),
        Item::Struct(data) => operator_item::derived_equality(&data.into()).map(with_item),
        Item::Enum(data) => operator_item::derived_equality(&data.into()).map(with_item),
        _ => Err(Error::new(Span::call_site(), "`#[device]` goes on a function, an `impl` block or a trait")),
    }
}

pub fn quiet() -> TokenStream {
    let lints = lower::lints();
    quote! {
        #[doc(hidden)]
        #[allow(#lints, dead_code, deprecated, non_camel_case_types, non_snake_case, private_bounds, private_interfaces, unused_variables)]
    }
}

pub fn functions(block: &ItemImpl) -> impl Iterator<Item = &ImplItemFn> {
    block.items.iter().filter_map(|item| if let ImplItem::Fn(function) = item { Some(function) } else { None })
}

fn free_function(mut function: ItemFn) -> Result<TokenStream> {
    if let Some(receiver) = function.sig.receiver() {
        return Err(Error::new_spanned(receiver, "put `#[device]` on the `impl` block that holds this method"));
    }
    let (rt, args, quiet) = (runtime(), hidden("args", Span::call_site()), quiet());
    let (name, visibility, twin) = (&function.sig.ident, &function.vis, Twin::of(&function.sig, None)?);
    let (Twin { generics, params: types, result, .. }, body) =
        (&twin, twin.checked_body(quote!(#name), &function.block)?);
    let by_name = (!twin.names_original).then(|| quote!(#args.check_name(::core::any::type_name::<Self>());));
    let (held, arguments) = (generics.type_params().map(|param| &param.ident), generic_arguments(generics));
    let declared = arguments.iter().map(|&name| match generics.const_params().find(|param| param.ident == *name) {
        Some(param) => param.to_token_stream(),
        None => name.to_token_stream(),
    });
    let (params, _, bounds) = generics.split_for_impl();
    // A call of a name with a capital may be of a constructor, and goes through their trait.
    let as_constructor = starts_upper(name).then(|| {
        quote! {
            #quiet
            impl #params #rt::Constructor<#types, #result> for #name<#(#arguments),*> #bounds {
                fn construct(#args: #rt::Args<#types>) -> #rt::Val<#result> { Self::__device_call(#args) }
            }
        }
    });
    let twins = quote! {
        #quiet
        #visibility struct #name<#(#declared),*> {
            generics: ::core::marker::PhantomData<(#(#held,)*)>,
        }

        #quiet
        impl #params #name<#(#arguments),*> #bounds {
            #visibility fn __device_call(#args: #rt::Args<#types>) -> #rt::Val<#result> { #by_name #body }
        }

        #as_constructor
    };
    twin.adapt_host(&mut function.attrs, &mut function.block);
    Ok(quote!(#function #twins))
}

fn impl_block(block: &ItemImpl) -> Result<TokenStream> {
    let trait_path = block.trait_.as_ref().map(|(_, path, _)| path);
    if let Some(path) = trait_path.filter(|path| operator_item::is_operator(path)) {
        return operator_item::twins(block, path).map(|twins| quote!(#block #twins));
    }
    if let Type::Reference(ty) = &*block.self_ty {
        return Err(Error::new_spanned(
            ty,
            "only an operator can be `#[device]` for a reference; implement this for the value",
        ));
    }
    let mut host = block.clone();
    for item in &mut host.items {
        if let ImplItem::Fn(ImplItemFn { sig, attrs, block, .. }) = item {
            Twin::of(sig, None)?.adapt_host(attrs, block);
        }
    }
    if let Some(path) = trait_path {
        return trait_item::implementation(block, path, &host);
    }
    let mut twins = TokenStream::new();
    for ImplItemFn { sig, vis, block, .. } in functions(block) {
        let (twin, name, by_path) = (Twin::of(sig, None)?, &sig.ident, function_twin(&sig.ident));
        let (header, body) = (twin.header(&by_path), twin.checked_body(quote!(Self::#name), block)?);
        twins.extend(quote!(#vis #header #body));
        if sig.receiver().is_some() {
            let method = twin.method(quote!(Self::#by_path), quote!(), [quote!(Inherent), quote!(Inherent)]);
            twins.extend(quote!(#vis #method));
        }
    }
    let (generics, self_ty, quiet) = (traced_generics(&block.generics), &block.self_ty, quiet());
    let (params, _, bounds) = generics.split_for_impl();
    Ok(quote!(#host #quiet impl #params #self_ty #bounds { #twins }))
}
