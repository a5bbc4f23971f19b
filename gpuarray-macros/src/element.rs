//! `#[derive(Element)]`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Data, DataEnum, DeriveInput, Error, Fields, Ident, Result, parse_quote};

use crate::lower::{function_twin, hidden, member_name, runtime, starts_upper};

/// What differs between the impls for a struct and for an enum.
struct Parts {
    /// The `TypeInfo`.
    info: TokenStream,
    /// The bodies of `encode` and `decode`.
    encode: TokenStream,
    decode: TokenStream,
    /// The path and the variant's number for each constructor that is a function.
    constructors: Vec<(TokenStream, usize)>,
    /// The names under which a call by path reaches those.
    twins: Vec<Ident>,
}

/// The names that `encode` and `decode` give their bytes.
fn buffers() -> [Ident; 2] {
    ["out", "bytes"].map(|name| hidden(name, Span::call_site()))
}

/// The `Field`s of a struct, which says where Rust put each, or of a variant.
fn described(fields: &Fields, is_struct: bool) -> TokenStream {
    let rt = runtime();
    let each = fields.iter().zip(fields.members()).map(|(field, member)| {
        let (ty, name) = (&field.ty, member_name(&member));
        let ty = quote_spanned!(ty.span()=> <#ty as ::gpuarray::Element>::TYPE);
        let offset = if is_struct { quote!(::core::mem::offset_of!(Self, #member)) } else { quote!(0) };
        quote!(#rt::Field { name: #name, ty: #ty, host_offset: #offset })
    });
    quote!(&[#(#each),*])
}

/// A pattern for `path`, the statements that write what it binds, and the expression that reads it all back.
fn coded(path: TokenStream, fields: &Fields, offset: impl Fn(usize) -> TokenStream) -> [TokenStream; 3] {
    let (rt, [out, bytes], members) = (runtime(), buffers(), Vec::from_iter(fields.members()));
    let names = Vec::from_iter((0..members.len()).map(|k| hidden(&format!("field{k}"), Span::call_site())));
    let offsets = Vec::from_iter((0..members.len()).map(offset));
    [
        quote!(#path { #(#members: #names),* }),
        quote!(#(#rt::write(&#names, &mut #out[const { #offsets }..]);)*),
        quote!(#path { #(#members: #rt::read(&#bytes[const { #offsets }..])?),* }),
    ]
}

fn of_struct(name: &Ident, fields: &Fields) -> Parts {
    let (rt, text, all) = (runtime(), name.to_string(), described(fields, true));
    let [pattern, writes, read] =
        coded(quote!(Self), fields, |k| quote!(<Self as ::gpuarray::Element>::TYPE.part(#k).1));
    let is_tuple = matches!(fields, Fields::Unnamed(_));
    Parts {
        info: match fields.is_empty() {
            true => quote!(#rt::TypeInfo::unit(#text)),
            false => quote!(#rt::TypeInfo::record(#text, #all, ::core::mem::size_of::<Self>())),
        },
        encode: quote!(let #pattern = *self; #writes),
        decode: quote!(::core::option::Option::Some(#read)),
        constructors: Vec::from_iter(is_tuple.then(|| (quote!(Self), 0))),
        twins: Vec::from_iter((is_tuple && !starts_upper(name)).then(|| Ident::new("__device_call", name.span()))),
    }
}

/// The integer type that a `#[repr]` gives an enum's discriminant.
fn representation(attrs: &[Attribute]) -> Option<TokenStream> {
    let lists = attrs.iter().filter(|it| it.path().is_ident("repr")).filter_map(|it| it.meta.require_list().ok());
    let words = Vec::from_iter(lists.flat_map(|list| list.tokens.clone()).map(|token| (token.to_string(), token)));
    let integer = words.iter().find(|(word, _)| word.starts_with(['i', 'u'])).map(|(_, token)| quote!(#token));
    integer.or_else(|| words.iter().any(|(word, _)| word == "C").then(|| quote!(::core::ffi::c_int)))
}

fn of_enum(input: &DeriveInput, data: &DataEnum) -> Parts {
    let (rt, [out, bytes], own) = (runtime(), buffers(), quote!(<Self as ::gpuarray::Element>::TYPE));
    let (mut variants, mut fields, mut encode, mut decode) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let (repr, mut constructors, mut twins) = (representation(&input.attrs), Vec::new(), Vec::new());
    // A discriminant that is not written is one more than the last.
    let (mut last_written, mut since) = (quote!(0), 0i128);
    for (k, syn::Variant { ident, fields: its_fields, discriminant, .. }) in data.variants.iter().enumerate() {
        if let Some((_, value)) = discriminant {
            let is_integer = repr.as_ref().filter(|repr| !repr.to_string().contains("c_int"));
            let (ty, tag) = (is_integer.cloned().unwrap_or(quote!(isize)), hidden("tag", Span::call_site()));
            (last_written, since) = (quote!(({ let #tag: #ty = #value; #tag } as i128)), 0);
        }
        let (text, all, mut field) = (ident.unraw().to_string(), described(its_fields, false), quote!(None));
        if !its_fields.is_empty() {
            fields.push(quote!(#rt::Field::encoded(#text, #rt::Type(&#rt::TypeInfo::record(#text, #all, 0)))));
            let number = fields.len();
            field = quote!(Some(#number));
        }
        variants.push(quote!(#rt::Variant { name: #text, tag: const { #last_written + #since }, field: ::core::option::Option::#field }));
        since += 1;
        let [pattern, writes, read] =
            coded(quote!(Self::#ident), its_fields, |n| quote!(#own.offset_in_variant(#k, #n)));
        encode.push(quote!(#pattern => { #own.start_variant(#k, #out); #writes }));
        decode.push(quote!(#k => ::core::option::Option::Some(#read),));
        if let Fields::Unnamed(_) = its_fields {
            constructors.push((quote!(Self::#ident), k));
            twins.push(function_twin(ident));
        }
    }
    let (text, variants) = (input.ident.to_string(), quote!(&[#(#variants),*]));
    let tag =
        repr.map_or(quote!(#rt::Variant::tag_type(#variants)), |repr| quote!(<#repr as ::gpuarray::Element>::TYPE));
    Parts {
        info: quote!(#rt::TypeInfo::enumeration(#text, &[#rt::Field::encoded("tag", #tag), #(#fields),*], #variants)),
        encode: quote!(match *self { #(#encode)* }),
        decode: quote!(match #own.variant_in(#bytes)? { #(#decode)* _ => ::core::option::Option::None }),
        constructors,
        twins,
    }
}

pub fn derive(input: DeriveInput) -> Result<TokenStream> {
    let (rt, name, [out, bytes]) = (runtime(), &input.ident, buffers());
    let Parts { info, encode, decode, constructors, twins } = match &input.data {
        Data::Struct(data) => of_struct(name, &data.fields),
        Data::Enum(data) if !data.variants.is_empty() => of_enum(&input, data),
        _ => return Err(Error::new(name.span(), "an `Element` is a struct, or an enum with at least one variant")),
    };
    let mut generics = input.generics.clone();
    for param in input.generics.type_params().map(|param| &param.ident) {
        generics.make_where_clause().predicates.push(parse_quote!(#param: ::gpuarray::Element));
    }
    let (params, arguments, bounds) = generics.split_for_impl();
    // A closure calls a constructor as it does any other function.
    let construction = (!constructors.is_empty()).then(|| {
        let (args, mut with_arguments) = (hidden("args", Span::call_site()), generics.clone());
        with_arguments.params.push(parse_quote!(__A));
        let known = constructors.iter().map(|(path, variant)| quote!((#rt::resolution::function_id(&#path), #variant)));
        let wider = with_arguments.split_for_impl().0;
        quote! {
            #[diagnostic::do_not_recommend]
            impl #wider #rt::Constructor<__A, Self> for #name #arguments #bounds {
                fn construct(#args: #rt::Args<__A>) -> #rt::Val<Self> {
                    #rt::construct(#args, &[#(#known),*])
                }
            }

            #[doc(hidden)]
            #[allow(dead_code, non_snake_case)]
            impl #params #name #arguments #bounds {
                #(pub fn #twins<__A>(#args: #rt::Args<__A>) -> #rt::Val<Self> {
                    <Self as #rt::Constructor<__A, Self>>::construct(#args)
                })*
            }
        }
    });
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #params ::gpuarray::Element for #name #arguments #bounds {
            const TYPE: #rt::Type = #rt::Type(&#info);

            #[inline]
            fn encode(&self, #out: &mut [u8]) { #encode }

            #[inline]
            fn decode(#bytes: &#rt::Bytes) -> ::core::option::Option<Self> { #decode }
        }

        #construction
    })
}
