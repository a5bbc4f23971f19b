//! `#[device]`: gives a function, or each function of an `impl` block, a twin that traces it.
//!
//! A function's twin hangs on a type of the same name, which `use` imports along with it. A method's
//! twin is an inherent method, and an operator's is an impl of `DeviceOp`.

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::visit_mut::VisitMut;
use syn::{
    Error, FnArg, GenericArgument, Generics, Ident, ImplItem, ImplItemFn, Item, ItemFn, ItemImpl, Path, PathArguments,
    Result, ReturnType, Signature, Type, Visibility, parse_quote,
};

use crate::conditions::{Strip, strip};
use crate::element::of_elements;
use crate::lower::{self, form_of_type, function_twin, hidden, method_twin, referent, runtime, unaliased};

const OPERATORS: [&str; 12] =
    ["Add", "Sub", "Mul", "Div", "Rem", "BitAnd", "BitOr", "BitXor", "Shl", "Shr", "Neg", "Not"];

pub fn expand(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    if !arguments.is_empty() {
        return Err(Error::new_spanned(arguments, "`#[device]` takes no arguments"));
    }
    match strip(syn::parse2(item)?, Strip::visit_item_mut)? {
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

/// The type and constant parameters, as the arguments of a turbofish.
pub fn generic_arguments(generics: &Generics) -> Vec<&Ident> {
    let names = generics.params.iter().filter_map(|param| match param {
        syn::GenericParam::Type(param) => Some(&param.ident),
        syn::GenericParam::Const(param) => Some(&param.ident),
        syn::GenericParam::Lifetime(_) => None,
    });
    names.collect()
}

/// The parameter list, result and body of the twin that a call by path reaches. `original` is the function's path.
fn twin_by_path(original: TokenStream, signature: &Signature, block: &syn::Block) -> Result<[TokenStream; 2]> {
    let (rt, args, (params, result)) = (runtime(), hidden("args", Span::call_site()), traced_types(signature)?);
    let (generics, body) = (generic_arguments(&signature.generics), lower::function(signature, block, None)?);
    let id = quote!(#rt::resolution::function_id(&#original::<#(#generics),*>));
    Ok([
        quote!((#args: #rt::Args<#params>) -> #rt::Val<#result>),
        quote!({ #rt::Call::check(#args.callee(), #id); #body }),
    ])
}

fn quiet() -> TokenStream {
    let lints = lower::lints();
    quote! {
        #[doc(hidden)]
        #[allow(#lints, dead_code, deprecated, non_camel_case_types, non_snake_case, private_bounds, unused_variables)]
    }
}

fn free_function(function: &ItemFn) -> Result<TokenStream> {
    if let Some(receiver) = function.sig.receiver() {
        return Err(Error::new_spanned(receiver, "put `#[device]` on the `impl` block that holds this method"));
    }
    let (name, visibility, quiet) = (&function.sig.ident, &function.vis, quiet());
    let [signature, body] = twin_by_path(quote!(#name), &function.sig, &function.block)?;
    let generics = of_elements(&function.sig.generics);
    let (types, arguments) = (generics.type_params().map(|param| &param.ident), generic_arguments(&generics));
    let declared = arguments.iter().map(|&name| match generics.const_params().find(|param| param.ident == *name) {
        Some(param) => param.to_token_stream(),
        None => name.to_token_stream(),
    });
    let (params, _, bounds) = generics.split_for_impl();
    Ok(quote! {
        #quiet
        #visibility struct #name<#(#declared),*> {
            generics: ::core::marker::PhantomData<(#(#types,)*)>,
        }

        #quiet
        impl #params #name<#(#arguments),*> #bounds {
            #visibility fn __device_call #signature #body
        }
    })
}

fn impl_block(block: &ItemImpl) -> Result<TokenStream> {
    let functions = block.items.iter().filter_map(|item| if let ImplItem::Fn(f) = item { Some(f) } else { None });
    let functions: Vec<&ImplItemFn> = functions.collect();
    let trait_path = block.trait_.as_ref().map(|(_, path, _)| path);
    let (generics, self_ty, quiet) = (of_elements(&block.generics), referent(&block.self_ty), quiet());
    let (params, _, bounds) = generics.split_for_impl();

    if let Some(path) = trait_path.filter(|path| is_operator(path)) {
        let impls = operator(block, path, &functions)?.into_iter();
        return Ok(impls
            .map(|(name, items)| quote!(#quiet impl #params #name for #self_ty #bounds { #items }))
            .collect());
    }
    if let Type::Reference(ty) = &*block.self_ty {
        return Err(Error::new_spanned(
            ty,
            "only an operator can be `#[device]` for a reference; implement this for the value",
        ));
    }
    let mut twins = TokenStream::new();
    for function in functions {
        let (signature, name) = (&function.sig, &function.sig.ident);
        let visibility =
            if trait_path.is_some() { Visibility::Public(Default::default()) } else { function.vis.clone() };
        let original = trait_path.map_or(quote!(Self::#name), |path| quote!(<Self as #path>::#name));
        let ([declared, body], generics) =
            (twin_by_path(original, signature, &function.block)?, of_elements(&signature.generics));
        let (twin, (params, _, bounds)) = (function_twin(name), generics.split_for_impl());
        twins.extend(quote!(#visibility fn #twin #params #declared #bounds #body));
        if signature.receiver().is_some() {
            let method = twin_of_method(block, signature)?;
            twins.extend(quote!(#visibility #method));
        }
    }
    Ok(quote!(#quiet impl #params #self_ty #bounds { #twins }))
}

/// The twin that `value.name(..)` reaches. It also tells the call how to check that rustc found this method.
fn twin_of_method(block: &ItemImpl, signature: &Signature) -> Result<TokenStream> {
    let (rt, args, (params, result)) = (runtime(), hidden("args", Span::call_site()), traced_types(signature)?);
    let (name, arguments, generics) =
        (&signature.ident, generic_arguments(&signature.generics), of_elements(&signature.generics));
    let takes = match signature.receiver().map(|receiver| &*receiver.ty) {
        Some(Type::Reference(reference)) if reference.mutability.is_some() => quote!(TakesMut),
        Some(Type::Reference(_)) => quote!(TakesRef),
        _ => quote!(TakesValue),
    };
    let (mut origin, mut hidden_origin, mut check) = (quote!(Inherent), quote!(Inherent), quote!());
    if let Some((_, path, _)) = &block.trait_ {
        // A call could not infer the parameters of a generic method from the proxy.
        if arguments.is_empty() {
            (origin, hidden_origin) = (quote!(InTrait<impl #path>), quote!(InTrait<Self>));
        }
        // A path finds an inherent method before a trait's. Open parameters find one that only some of them have.
        let (open, unapplied) =
            (with_open_parameters(block.self_ty.to_token_stream(), &block.generics), without_arguments(path));
        check = quote_spanned!(name.span()=> if false {
            use #unapplied as _;
            #rt::resolution::same_function(&<#open>::#name, &<Self as #path>::#name::<#(#arguments),*>);
        });
    }
    let (twin, by_path, (generics, _, bounds)) = (method_twin(name), function_twin(name), generics.split_for_impl());
    let lookup = |origin| quote!(#rt::resolution::Lookup::<#rt::resolution::#takes, #rt::resolution::#origin>);
    let (declared, made) = (lookup(origin), lookup(hidden_origin));
    Ok(quote! {
        fn #twin #generics(self, #args: #rt::Args<#params>) -> (#rt::Val<#result>, #declared) #bounds {
            #check
            (Self::#by_path::<#(#arguments),*>(#args), #made::default())
        }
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

fn is_operator(path: &Path) -> bool {
    let name = path.segments.last().expect("a path has a segment").ident.to_string();
    name == "PartialEq" || OPERATORS.contains(&name.trim_end_matches("Assign"))
}

/// Each `DeviceOp` trait that stands for the operator trait at `path`, with the items that implement it.
fn operator(block: &ItemImpl, path: &Path, functions: &[&ImplItemFn]) -> Result<Vec<(TokenStream, TokenStream)>> {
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
    let declared = block.items.iter().find_map(|item| if let ImplItem::Type(ty) = item { Some(&ty.ty) } else { None });
    let output = declared.map_or(if is_equality { quote!(bool) } else { quote!(()) }, |output| quote!(#output));
    let (forms, right) = ([self_ty, right].map(form_of_type), referent(right));
    let [left, other, args] = ["left", "right", "args"].map(|name| hidden(name, Span::call_site()));
    let implement = |marker: &Ident, body: TokenStream| {
        let items = quote! {
            type Output = #output;

            fn trace(#left: #rt::Val<Self>, #other: #rt::Val<#right>) -> #rt::Val<#output> { #body }
        };
        (quote!(#rt::op::DeviceOp<#rt::op::#marker, #right, (#(#forms),*)>), items)
    };
    let (module, arguments) = (if is_equality { quote!(cmp) } else { quote!(ops) }, &segment.arguments);
    let (right_value, operands) = match is_unary {
        true => (quote!(), quote!(#left.host())),
        false => (quote!(<#right>), quote!(#left.host(), #other.host())),
    };
    let mut impls = Vec::new();
    for function in functions {
        let (method, params) = (&function.sig.ident, traced_types(&function.sig)?.0);
        let marker = if method == "ne" {
            format_ident!("Ne")
        } else if is_equality {
            format_ident!("Eq")
        } else {
            name.clone()
        };
        let body = lower::function(&function.sig, &function.block, Some(self_ty))?;
        // The trait is known by its spelling, and a user's own may be spelled the same.
        let check = quote_spanned!(name.span()=> #rt::resolution::same_function(
            &<#self_ty as #path>::#method,
            &<#self_ty as ::core::#module::#name #arguments>::#method,
        ););
        // A witness erases references, so it takes the result's type from the `impl` for values.
        let by_value = declared.map(|_| quote_spanned!(name.span()=> let _: #output = <Self as ::core::ops::#name #right_value>::#method(#operands);));
        let args = quote!(let #args = #rt::Args::<#params>::new(&#rt::Of::witness(), &[#left.0, #other.0]););
        impls.push(implement(&marker, quote!(if false { #check #by_value } #args #body)));
    }
    if let (true, [(equal, _)]) = (is_equality, &impls[..]) {
        impls.push(implement(&format_ident!("Ne"), quote!(<Self as #equal>::trace(#left, #other).negated())));
    }
    Ok(impls)
}
