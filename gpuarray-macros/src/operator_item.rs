//! `#[device]` on the `impl` of an operator, and above a derived `PartialEq`. The twin is an impl of `DeviceOp` or `DeviceEq`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{
    Data, DeriveInput, Error, Fields, GenericArgument, Ident, ImplItem, ItemImpl, Path, PathArguments, Result, Token,
    Type, parse_quote, parse_quote_spanned,
};

use crate::device_item::{functions, quiet};
use crate::lower::{form_of_type, hidden, referent, runtime, unaliased};
use crate::signature::{Twin, traced_generics};

const OPERATORS: [&str; 12] =
    ["Add", "Sub", "Mul", "Div", "Rem", "BitAnd", "BitOr", "BitXor", "Shl", "Shr", "Neg", "Not"];

pub fn is_arithmetic(name: &Ident) -> bool {
    OPERATORS.contains(&name.to_string().trim_end_matches("Assign"))
}

pub fn is_operator(path: &Path) -> bool {
    path.segments.last().is_some_and(|segment| segment.ident == "PartialEq" || is_arithmetic(&segment.ident))
}

/// Renames `Self::Output` to what the twin calls it.
struct InTwin;

impl VisitMut for InTwin {
    fn visit_path_mut(&mut self, path: &mut Path) {
        if path.segments.len() > 1 && path.segments[0].ident == "Self" && path.segments[1].ident == "Output" {
            path.segments[1].ident = Ident::new("Gives", path.segments[1].ident.span());
        }
        syn::visit_mut::visit_path_mut(self, path);
    }
}

/// The twins of an `impl` of the operator trait at `path`.
pub fn twins(block: &ItemImpl, path: &Path) -> Result<TokenStream> {
    let (rt, self_ty, segment) = (runtime(), &*block.self_ty, path.segments.last().expect("a path has a segment"));
    let (name, is_equality) = (&segment.ident, segment.ident == "PartialEq");
    let (is_unary, unit): (_, Type) = (name == "Neg" || name == "Not", parse_quote!(()));
    let right = match &segment.arguments {
        _ if is_unary => &unit,
        PathArguments::AngleBracketed(arguments) => match arguments.args.first() {
            Some(GenericArgument::Type(ty)) => unaliased(ty, Some(self_ty)),
            _ => return Err(Error::new_spanned(arguments, "expected the type of the right operand")),
        },
        _ => self_ty,
    };
    let text = |ty: &Type| ty.to_token_stream().to_string();
    let compares_alike = is_equality && text(right) == text(referent(self_ty)) && text(right) == text(self_ty);
    let declared = block.items.iter().find_map(|item| if let ImplItem::Type(ty) = item { Some(&ty.ty) } else { None });
    let output = declared.map_or(if is_equality { quote!(bool) } else { quote!(()) }, |output| quote!(#output));
    let (forms, right) = ([self_ty, right].map(form_of_type), referent(right));
    let [left, other, args] = ["left", "right", "args"].map(|name| hidden(name, Span::call_site()));
    let signature = quote!((#left: #rt::Val<Self>, #other: #rt::Val<#right>) -> #rt::Val<#output>);
    let (module, arguments) = (if is_equality { quote!(cmp) } else { quote!(ops) }, &segment.arguments);
    let (right_value, operands) = match is_unary {
        true => (quote!(), quote!(#left.host())),
        false => (quote!(<#right>), quote!(#left.host(), #other.host())),
    };
    let mut bodies = Vec::new();
    for mut function in functions(block).cloned() {
        InTwin.visit_impl_item_fn_mut(&mut function);
        let (method, twin) = (&function.sig.ident, Twin::of(&function.sig, Some(self_ty))?);
        // The trait is known by its spelling, and a user's own may be spelled the same.
        let check = quote_spanned!(name.span()=> #rt::resolution::same_function(
            &<#self_ty as #path>::#method,
            &<#self_ty as ::core::#module::#name #arguments>::#method,
        ););
        // A witness erases references, so it takes the result's type from the `impl` for values.
        let by_value = declared.map(|_| quote_spanned!(name.span()=> let _: #output = <Self as ::core::ops::#name #right_value>::#method(#operands);));
        let (params, body) = (&twin.params, twin.body(&function.block)?);
        let args = quote! {
            let #args = [#left.0, #other.0];
            let #args = #rt::Args::<#params>::new(&#rt::Of::witness(), &#args);
        };
        bodies.push((method.clone(), quote!({ if false { #check #by_value } #args #body })));
    }

    let (generics, self_ty, quiet) = (traced_generics(&block.generics), referent(self_ty), quiet());
    let (params, _, bounds) = generics.split_for_impl();
    if compares_alike {
        let methods = bodies.iter().map(|(method, body)| quote!(fn #method #signature #body));
        return Ok(quote!(#quiet impl #params #rt::op::DeviceEq for #self_ty #bounds { #(#methods)* }));
    }
    let device_op = |marker: &Ident| quote!(#rt::op::DeviceOp<#rt::op::#marker, #right, (#(#forms),*)>);
    if is_equality && bodies.len() == 1 {
        let equal = device_op(&format_ident!("Eq"));
        bodies.push((format_ident!("ne"), quote!({ <Self as #equal>::trace(#left, #other).negated() })));
    }
    let implement = |(method, body): &(Ident, TokenStream)| {
        let of_equality = format_ident!("{}", if method == "ne" { "Ne" } else { "Eq" });
        let device_op = device_op(if is_equality { &of_equality } else { name });
        quote!(#quiet impl #params #device_op for #self_ty #bounds { type Gives = #output; fn trace #signature #body })
    };
    Ok(bodies.iter().map(implement).collect())
}

/// The twin of the `PartialEq` that a struct or an enum derives.
pub fn derived_equality(input: &DeriveInput) -> Result<TokenStream> {
    let lists = input.attrs.iter().filter(|attribute| attribute.path().is_ident("derive"));
    let derived = lists.filter_map(|list| list.parse_args_with(Punctuated::<Path, Token![,]>::parse_terminated).ok());
    if !derived.flatten().any(|path| path.segments.last().is_some_and(|segment| segment.ident == "PartialEq")) {
        let message = "on a type, `#[device]` goes above `#[derive(PartialEq)]`; `#[derive(Element)]` is what lets a device hold it";
        return Err(Error::new(Span::call_site(), message));
    }
    let variants: Vec<(TokenStream, &Fields)> = match &input.data {
        Data::Struct(data) => vec![(quote!(Self), &data.fields)],
        Data::Enum(data) => {
            data.variants.iter().map(|syn::Variant { ident, fields, .. }| (quote!(Self::#ident), fields)).collect()
        }
        Data::Union(_) => return Err(Error::new(Span::call_site(), "a device has no unions; use an enum")),
    };
    let arms = variants.iter().map(|(path, fields)| {
        let members = Vec::from_iter(fields.members());
        let [a, b] = ["a", "b"].map(|side| {
            Vec::from_iter(fields.iter().enumerate().map(|(k, field)| hidden(&format!("{side}{k}"), field.ty.span())))
        });
        let tests = a.iter().zip(&b).map(|(a, b)| quote_spanned!(a.span()=> #a == #b));
        quote!((#path { #(#members: #a),* }, #path { #(#members: #b),* }) => true #(&& #tests)*,)
    });
    let (name, mut generics) = (&input.ident, input.generics.clone());
    generics.type_params_mut().for_each(|param| param.bounds.push(parse_quote!(::core::cmp::PartialEq)));
    let (params, arguments, bounds) = generics.split_for_impl();
    let block: ItemImpl = parse_quote_spanned!(Span::call_site()=> impl #params ::core::cmp::PartialEq for #name #arguments #bounds {
        fn eq(&self, other: &Self) -> bool {
            match (*self, *other) { #(#arms)* _ => false }
        }
    });
    twins(&block, &parse_quote!(::core::cmp::PartialEq))
}
