//! `#[device]`: gives a function, or each function of an `impl` block, a twin that traces it.
//!
//! A function's twin hangs on a type of the same name, which `use` imports along with it. A method's
//! twin is an inherent method, and an operator's is an impl of `DeviceOp`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::{
    Error, FnArg, GenericArgument, ImplItem, ImplItemFn, Item, ItemFn, ItemImpl, PathArguments, Result, ReturnType,
    Signature, Type, Visibility, parse_quote,
};

use crate::element::of_elements;
use crate::lower::{self, function_twin, hidden, method_twin, referent, runtime};

const OPERATORS: [&str; 12] =
    ["Add", "Sub", "Mul", "Div", "Rem", "BitAnd", "BitOr", "BitXor", "Shl", "Shr", "Neg", "Not"];

pub fn expand(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    if !arguments.is_empty() {
        return Err(Error::new_spanned(arguments, "`#[device]` takes no arguments"));
    }
    match syn::parse2(item)? {
        Item::Fn(function) => free_function(&function),
        Item::Impl(block) => impl_block(&block),
        _ => Err(Error::new(
            Span::call_site(),
            "`#[device]` goes on a function or an `impl` block; for a struct, use `#[derive(Element)]`",
        )),
    }
}

/// The tuple of a function's parameter types, with references erased, and its result type.
fn traced_types(signature: &Signature) -> Result<(TokenStream, TokenStream)> {
    if let Some(token) = &signature.asyncness {
        return Err(Error::new_spanned(token, "a `#[device]` function cannot be `async`"));
    }
    let param = |arg: &FnArg| match arg {
        FnArg::Receiver(_) => Ok(quote!(Self)),
        FnArg::Typed(arg) => match referent(&arg.ty) {
            ty @ Type::ImplTrait(_) => Err(Error::new_spanned(ty, "name this type, as in `fn f<T: Float>(x: T)`")),
            ty @ Type::Slice(_) => Err(Error::new_spanned(ty, "a device has no slices; take an array, `[T; K]`")),
            ty => Ok(quote!(#ty)),
        },
    };
    let params = signature.inputs.iter().map(param).collect::<Result<Vec<_>>>()?;
    let result = match &signature.output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, ty) if matches!(**ty, Type::Reference(_) | Type::ImplTrait(_)) => {
            return Err(Error::new_spanned(ty, "a `#[device]` function returns an element by value; name its type"));
        }
        ReturnType::Type(_, ty) => quote!(#ty),
    };
    Ok((quote!((#(#params,)*)), result))
}

/// `fn name(args: Args<..>) -> Val<..>`, with `receiver` before `args`.
fn twin(name: &syn::Ident, receiver: TokenStream, signature: &Signature, body: TokenStream) -> Result<TokenStream> {
    let (rt, args, (params, result)) = (runtime(), hidden("args", Span::call_site()), traced_types(signature)?);
    let generics = of_elements(&signature.generics);
    let (generics, _, bounds) = generics.split_for_impl();
    Ok(quote!(fn #name #generics(#receiver #args: #rt::Args<#params>) -> #rt::Val<#result> #bounds { #body }))
}

fn quiet() -> TokenStream {
    let lints = lower::lints();
    quote!(#[doc(hidden)] #[allow(#lints, dead_code, non_camel_case_types, non_snake_case, unused_variables)])
}

fn free_function(function: &ItemFn) -> Result<TokenStream> {
    if let Some(receiver) = function.sig.receiver() {
        return Err(Error::new_spanned(receiver, "put `#[device]` on the `impl` block that holds this method"));
    }
    let (name, visibility, quiet) = (&function.sig.ident, &function.vis, quiet());
    let twin =
        twin(&format_ident!("trace"), quote!(), &function.sig, lower::function(&function.sig, &function.block)?)?;
    Ok(quote! {
        #quiet
        #visibility struct #name {}

        #quiet
        impl #name {
            #visibility #twin
        }
    })
}

fn impl_block(block: &ItemImpl) -> Result<TokenStream> {
    let functions: Vec<&ImplItemFn> = block
        .items
        .iter()
        .filter_map(|item| if let ImplItem::Fn(function) = item { Some(function) } else { None })
        .collect();
    if let Type::Reference(ty) = &*block.self_ty {
        return Err(Error::new_spanned(
            ty,
            "put `#[device]` on the `impl` for the value; it serves references in closures too",
        ));
    }
    let trait_name = block.trait_.as_ref().and_then(|(_, path, _)| path.segments.last());
    let (generics, self_ty, quiet) = (of_elements(&block.generics), &block.self_ty, quiet());
    let (params, _, bounds) = generics.split_for_impl();

    if let (Some(segment), Some(function)) = (trait_name, functions.first()) {
        let name = segment.ident.to_string();
        if name == "PartialEq" || OPERATORS.contains(&name.trim_end_matches("Assign")) {
            let (implemented, items) =
                operator(block, segment, functions.iter().find(|f| f.sig.ident == "eq").unwrap_or(function))?;
            return Ok(quote!(#quiet impl #params #implemented for #self_ty #bounds { #items }));
        }
    }
    let mut twins = TokenStream::new();
    for function in functions {
        let (signature, name) = (&function.sig, &function.sig.ident);
        let visibility =
            if trait_name.is_some() { Visibility::Public(Default::default()) } else { function.vis.clone() };
        let conditions = function.attrs.iter().filter(|attribute| attribute.path().is_ident("cfg"));
        let prefix = quote!(#(#conditions)* #visibility);
        let (by_path, args) = (function_twin(name), hidden("args", Span::call_site()));
        let traced = twin(&by_path, quote!(), signature, lower::function(signature, &function.block)?)?;
        twins.extend(quote!(#prefix #traced));
        if signature.receiver().is_some() {
            let names = signature
                .generics
                .type_params()
                .map(|p| &p.ident)
                .chain(signature.generics.const_params().map(|p| &p.ident));
            let forward =
                twin(&method_twin(name), quote!(self,), signature, quote!(Self::#by_path::<#(#names),*>(#args)))?;
            twins.extend(quote!(#prefix #forward));
        }
    }
    Ok(quote!(#quiet impl #params #self_ty #bounds { #twins }))
}

/// The `DeviceOp` trait that stands for an operator trait, and the items that implement it.
fn operator(block: &ItemImpl, segment: &syn::PathSegment, function: &ImplItemFn) -> Result<(TokenStream, TokenStream)> {
    let (rt, name, self_ty) = (runtime(), &segment.ident, &block.self_ty);
    let right: Type = match &segment.arguments {
        _ if function.sig.inputs.len() == 1 => parse_quote!(()),
        PathArguments::AngleBracketed(arguments) => match arguments.args.first() {
            Some(GenericArgument::Type(ty)) => referent(ty).clone(),
            _ => return Err(Error::new_spanned(arguments, "expected the type of the right operand")),
        },
        _ => (**self_ty).clone(),
    };
    let declared =
        block.items.iter().find_map(|item| if let ImplItem::Type(output) = item { Some(&output.ty) } else { None });
    let (marker, output) = match declared {
        Some(output) => (name.clone(), quote!(#output)),
        None if name == "PartialEq" => (format_ident!("Eq"), quote!(bool)),
        None => (name.clone(), quote!(())),
    };
    let [left, other, args] = ["left", "right", "args"].map(|name| hidden(name, Span::call_site()));
    let (params, body) = (traced_types(&function.sig)?.0, lower::function(&function.sig, &function.block)?);
    let items = quote! {
        type Output = #output;

        fn trace(#left: #rt::Val<Self>, #other: #rt::Val<#right>) -> #rt::Val<#output> {
            let #args = #rt::Args::<#params>::new(&#rt::Of::witness(), &[#left.0, #other.0]);
            #body
        }
    };
    Ok((quote!(#rt::op::DeviceOp<#rt::op::#marker, #right>), items))
}
