//! `#[device]` on a trait, and on an `impl` of one.
//!
//! Such a trait has its functions' twins as hidden functions of its own, so generic code finds them through the bound. An
//! `impl` of a plain trait has inherent twins instead. An `impl` cannot see which kind its trait is, so it hands both forms to a
//! macro: the one that a `#[device]` trait exports under its own name, or else `plain_trait!`.

use std::hash::{DefaultHasher, Hash, Hasher};

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{
    Generics, Ident, ItemImpl, ItemTrait, Path, PathArguments, Result, Signature, TraitItem, Visibility, parse_quote,
};

use crate::device_item::{functions, quiet};
use crate::lower::{function_twin, runtime};
use crate::signature::{Twin, generic_arguments, trace_bounds, traced_generics};

/// The function that every `impl` must have. Otherwise one without the attribute could override a function but not its twin.
fn marker() -> TokenStream {
    quote!(fn this_impl_needs_the_device_attribute() where Self: ::core::marker::Sized)
}

fn is_generic(signature: &Signature, twin: &Twin) -> bool {
    !twin.names_original || !generic_arguments(&signature.generics).is_empty()
}

pub fn declaration(mut item: ItemTrait) -> Result<TokenStream> {
    let (name, quiet, mut twins, mut checked) = (item.ident.clone(), quiet(), Vec::<TraitItem>::new(), Vec::new());
    let (arguments, of_trait) = (item.generics.split_for_impl().1.to_token_stream(), traced_generics(&item.generics));
    for function in item.items.iter_mut().filter_map(|item| if let TraitItem::Fn(it) = item { Some(it) } else { None })
    {
        let (mut twin, original) = (Twin::of(&function.sig, None)?, &function.sig.ident);
        let predicates = &mut twin.generics.make_where_clause().predicates;
        predicates.push(parse_quote!(Self: ::gpuarray::Element));
        predicates.extend(of_trait.where_clause.iter().flat_map(|clause| clause.predicates.iter().cloned()));
        let (by_path, own) = (function_twin(original), quote!(<Self as #name #arguments>));
        let body = function.default.as_ref().map(|block| twin.checked_body(quote!(#own::#original), block));
        let (header, body) = (twin.header(&by_path), body.transpose()?.unwrap_or(quote!(;)));
        twins.push(parse_quote!(#quiet #header #body));
        if function.sig.receiver().is_some() {
            let method = twin.method(quote!(#own::#by_path), quote!(), [quote!(Inherent), quote!(Inherent)]);
            twins.push(parse_quote!(#quiet #method));
        }
        checked.extend((!is_generic(&function.sig, &twin)).then(|| original.clone()));
        function.default.iter_mut().for_each(|block| twin.adapt_host(&mut function.attrs, block));
    }
    let (rt, marker) = (runtime(), marker());
    item.items.extend(twins.into_iter().chain([parse_quote!(#quiet #marker;)]));
    trace_bounds(Some(&parse_quote!(Self)), &mut item.supertraits);

    // An exported macro lies at its crate's root, so it needs a name that no other trait there has.
    let (mut hasher, at) = (DefaultHasher::new(), name.span().unwrap());
    (item.to_token_stream().to_string(), at.file(), at.line(), at.column()).hash(&mut hasher);
    let (own, visibility) = (format_ident!("__device_trait_{name}_{:x}", hasher.finish()), &item.vis);
    let export = matches!(visibility, Visibility::Public(_)).then(|| quote!(#[macro_export]));
    Ok(quote! {
        #item

        #[doc(hidden)]
        #[allow(non_local_definitions, unused_macros)]
        #export
        macro_rules! #own {
            ($plain:tt { $($header:tt)* } { $($items:tt)* } [$open:ty] [$path:path]) => {
                $($header)* {
                    $($items)*

                    // A path finds an inherent function before a trait's.
                    #marker {
                        #(#rt::resolution::same_function(&<$open>::#checked, &<Self as $path>::#checked);)*
                    }
                }
            };
        }

        #[doc(hidden)]
        #[allow(unused_imports)]
        #visibility use #own as #name;
    })
}

/// A type with `_` in place of each of the type parameters of `generics`.
fn with_open_parameters(ty: TokenStream, generics: &Generics) -> TokenStream {
    let open = |token| match token {
        TokenTree::Ident(name) if generics.type_params().any(|param| param.ident == name) => {
            Ident::new("_", name.span()).into()
        }
        TokenTree::Group(group) => Group::new(group.delimiter(), with_open_parameters(group.stream(), generics)).into(),
        other => other,
    };
    ty.into_iter().map(open).collect()
}

fn without_arguments(path: &Path) -> Path {
    let mut path = path.clone();
    path.segments.iter_mut().for_each(|segment| segment.arguments = PathArguments::None);
    path
}

/// An `impl` of the trait at `path`, with its twins. `host` is the same block as the host is to have it.
pub fn implementation(block: &ItemImpl, path: &Path, host: &ItemImpl) -> Result<TokenStream> {
    let (rt, quiet, self_ty, unapplied) = (runtime(), quiet(), &block.self_ty, without_arguments(path));
    // Open parameters find an inherent function that only some of them have.
    let open = with_open_parameters(self_ty.to_token_stream(), &block.generics);
    let (mut in_trait, mut inherent) = (TokenStream::new(), TokenStream::new());
    for function in functions(block) {
        let (twin, name) = (Twin::of(&function.sig, None)?, &function.sig.ident);
        let (by_path, arguments) = (function_twin(name), generic_arguments(&function.sig.generics));
        let (header, body) =
            (twin.header(&by_path), twin.checked_body(quote!(<Self as #path>::#name), &function.block)?);
        let check = twin.names_original.then(|| {
            quote_spanned!(name.span()=> if false {
                use #unapplied as _;
                #rt::resolution::same_function(&<#open>::#name, &<Self as #path>::#name::<#(#arguments),*>);
            })
        });
        let of_generic = check.as_ref().filter(|_| is_generic(&function.sig, &twin));
        in_trait.extend(quote!(#quiet #header { #of_generic #body }));
        inherent.extend(quote!(pub #header #body));
        if function.sig.receiver().is_some() {
            // A call could not infer the parameters of a generic method from the proxy.
            let origins = match is_generic(&function.sig, &twin) {
                true => [quote!(Inherent), quote!(Inherent)],
                false => [quote!(InTrait<impl #path>), quote!(InTrait<Self>)],
            };
            let method = twin.method(quote!(Self::#by_path), quote!(#check), origins);
            inherent.extend(quote!(pub #method));
        }
    }
    let (generics, ItemImpl { attrs, unsafety, items, .. }) = (traced_generics(&block.generics), host);
    let ((params, _, bounds), alias) = (generics.split_for_impl(), Ident::new("__DeviceTrait", Span::call_site()));
    // The import has a block of its own, since it could not be resolved beside the macro's call.
    Ok(quote! {
        #[allow(unused_imports, non_local_definitions)]
        const _: () = {
            use #rt::plain_trait as #alias;
            {
                use #unapplied as #alias;
                {
                    #alias! {
                        { #host #quiet impl #params #self_ty #bounds { #inherent } }
                        { #(#attrs)* #unsafety impl #params #path for #self_ty #bounds }
                        { #(#items)* #in_trait }
                        [#open] [#path]
                    }
                }
            }
        };
    })
}
