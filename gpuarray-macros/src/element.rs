//! `#[derive(Element)]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, Generics, Result, parse_quote};

use crate::lower::{member_name, runtime};

/// `generics` with every type parameter bound to be an element.
pub fn of_elements(generics: &Generics) -> Generics {
    let mut bounded = generics.clone();
    for name in generics.type_params().map(|param| &param.ident) {
        bounded.make_where_clause().predicates.push(parse_quote!(#name: ::gpuarray::Element));
    }
    bounded
}

pub fn derive(input: DeriveInput) -> Result<TokenStream> {
    let name = &input.ident;
    let Data::Struct(data) = &input.data else {
        return Err(Error::new(
            name.span(),
            "only a struct can be an `Element`; store an enum as an integer field with constants",
        ));
    };
    if data.fields.is_empty() {
        return Err(Error::new(name.span(), "an `Element` needs at least one field"));
    }
    let rt = runtime();
    let fields = data.fields.iter().zip(data.fields.members()).map(|(field, member)| {
        let (ty, name) = (&field.ty, member_name(&member));
        let ty = quote_spanned!(ty.span()=> <#ty as ::gpuarray::Element>::TYPE);
        quote!(#rt::Field { name: #name, ty: #ty, host_offset: ::core::mem::offset_of!(Self, #member) })
    });
    let generics = of_elements(&input.generics);
    let (params, arguments, bounds) = generics.split_for_impl();
    let text = name.to_string();
    // A closure calls a tuple struct's constructor as it does any other function.
    let constructor = matches!(data.fields, Fields::Unnamed(_)).then(|| {
        let types = data.fields.iter().map(|field| &field.ty);
        quote! {
            #[doc(hidden)]
            #[allow(dead_code, private_interfaces, clippy::type_complexity)]
            impl #params #name #arguments #bounds {
                pub fn __device_call(args: #rt::Args<(#(#types,)*)>) -> #rt::Val<Self> {
                    #rt::Call::check(args.callee(), #rt::resolution::function_id(&Self));
                    #rt::Of::witness().make(args.handles())
                }
            }
        }
    });
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #params ::gpuarray::Element for #name #arguments #bounds {
            const TYPE: #rt::Type = #rt::Type(&#rt::TypeInfo::record(#text, &[#(#fields),*], ::core::mem::size_of::<Self>()));
        }

        #constructor
    })
}
