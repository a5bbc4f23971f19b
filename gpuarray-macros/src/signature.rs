//! The signature of a function's twin, in which references are erased and each bound has its traced counterpart.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{
    Block, Error, FnArg, GenericArgument, Generics, Ident, ParenthesizedGenericArguments, Pat, PathArguments, Result,
    ReturnType, Signature, Token, Type, TypeParamBound, WherePredicate, parse_quote,
};

use crate::lower::{self, Local, hidden, referent, runtime, unaliased};
use crate::operator_item::is_arithmetic;

pub type Bounds = Punctuated<TypeParamBound, Token![+]>;

/// The type and constant parameters, as the arguments of a turbofish.
pub fn generic_arguments(generics: &Generics) -> Vec<&Ident> {
    let names = generics.params.iter().filter_map(|param| match param {
        syn::GenericParam::Type(param) => Some(&param.ident),
        syn::GenericParam::Const(param) => Some(&param.ident),
        syn::GenericParam::Lifetime(_) => None,
    });
    names.collect()
}

fn last_segment(bound: &TypeParamBound) -> Option<&syn::PathSegment> {
    if let TypeParamBound::Trait(bound) = bound { bound.path.segments.last() } else { None }
}

/// What follows `Fn`, `FnMut` or `FnOnce` among some bounds.
fn function_bound(bounds: &Bounds) -> Option<&ParenthesizedGenericArguments> {
    bounds.iter().filter_map(last_segment).find_map(|segment| match &segment.arguments {
        PathArguments::Parenthesized(signature) => Some(signature),
        _ => None,
    })
}

/// The tuple of a function bound's parameters, and its result.
fn traced_function(signature: &ParenthesizedGenericArguments) -> [TokenStream; 2] {
    let params = signature.inputs.iter().map(referent);
    let result = if let ReturnType::Type(_, ty) = &signature.output { quote!(#ty) } else { quote!(()) };
    [quote!((#(#params,)*)), result]
}

/// What a twin needs of `subject` in order to trace the operator that `bound` names, if it names one.
fn traced_operator(subject: Option<&Type>, bound: &TypeParamBound) -> Option<TypeParamBound> {
    let (rt, segment) = (runtime(), last_segment(bound)?);
    let (mut right, mut output) = (None, None);
    if let PathArguments::AngleBracketed(arguments) = &segment.arguments {
        for argument in &arguments.args {
            match argument {
                GenericArgument::Type(Type::Reference(_)) => return None,
                GenericArgument::Type(ty) => right = Some(ty),
                GenericArgument::AssocType(syn::AssocType { ty, .. }) => output = Some(quote!(, Gives = #ty)),
                _ => {}
            }
        }
    }
    match &segment.ident {
        name if name == "PartialEq" && right.is_none() => Some(parse_quote!(#rt::op::DeviceEq)),
        name if (name == "PartialOrd" || name == "Ord") && right.is_none() => Some(parse_quote!(#rt::op::Comparable)),
        name if name == "Neg" || name == "Not" => Some(parse_quote!(#rt::op::DeviceOp<#rt::op::#name, () #output>)),
        name if is_arithmetic(name) => {
            right.or(subject).map(|right| parse_quote!(#rt::op::DeviceOp<#rt::op::#name, #right #output>))
        }
        _ => None,
    }
}

/// Turns the bounds on `subject` into those of a twin.
pub fn trace_bounds(subject: Option<&Type>, bounds: &mut Bounds) {
    let rt = runtime();
    match function_bound(bounds).map(traced_function) {
        Some([params, result]) => *bounds = parse_quote!(#rt::DeviceFn<Params = #params, Gives = #result>),
        None => bounds.extend(Vec::from_iter(bounds.iter().filter_map(|bound| traced_operator(subject, bound)))),
    }
}

/// The bounds of each type that `generics` has any for.
fn bounded(generics: &Generics) -> impl Iterator<Item = (Type, &Bounds)> {
    let declared = generics.type_params().map(|syn::TypeParam { ident, bounds, .. }| (parse_quote!(#ident), bounds));
    let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    declared.chain(predicates.filter_map(|predicate| match predicate {
        WherePredicate::Type(predicate) => Some((predicate.bounded_ty.clone(), &predicate.bounds)),
        _ => None,
    }))
}

fn is_named(ty: &Type, name: &Ident) -> bool {
    matches!(ty, Type::Path(path) if path.path.is_ident(name))
}

/// The signature that the type parameter `name` is bound to have, if it is a function.
fn function_parameter<'a>(generics: &'a Generics, name: &Ident) -> Option<&'a ParenthesizedGenericArguments> {
    bounded(generics).filter(|(ty, _)| is_named(ty, name)).find_map(|(_, bounds)| function_bound(bounds))
}

/// The generics of a twin. Every type parameter that is not a function must be an element.
pub fn traced_generics(generics: &Generics) -> Generics {
    let (rt, mut traced) = (runtime(), generics.clone());
    traced.type_params_mut().for_each(|param| param.bounds.clear());
    let predicates = &mut traced.make_where_clause().predicates;
    *predicates = predicates
        .iter()
        .filter(|it| !matches!(it, WherePredicate::Type(it) if it.lifetimes.is_none()))
        .cloned()
        .collect();
    let has_lifetimes = |bounds: &Bounds| {
        let mut all = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
        all.any(
            |it| matches!(it, WherePredicate::Type(it) if it.lifetimes.is_some() && std::ptr::eq(&it.bounds, bounds)),
        )
    };
    let functions = Vec::from_iter(
        generics.type_params().filter_map(|it| Some((&it.ident, function_parameter(generics, &it.ident)?))),
    );
    for (ty, bounds) in bounded(generics).filter(|(_, bounds)| !bounds.is_empty() && !has_lifetimes(bounds)) {
        if !functions.iter().any(|(name, _)| is_named(&ty, name)) {
            let mut bounds: Bounds =
                bounds.iter().filter(|it| last_segment(it).is_none_or(|it| it.ident != "Sized")).cloned().collect();
            if !matches!(ty, Type::Reference(_)) {
                trace_bounds(Some(&ty), &mut bounds);
            }
            predicates.push(parse_quote!(#ty: #bounds));
        }
    }
    for name in generics.type_params().map(|param| &param.ident) {
        predicates.push(match functions.iter().find(|function| function.0 == name).map(|it| traced_function(it.1)) {
            Some([params, result]) => parse_quote!(#name: #rt::DeviceFn<Params = #params, Gives = #result>),
            None => parse_quote!(#name: ::gpuarray::Element),
        });
    }
    traced
}

/// The element and the rank, if a type is spelled as one of the library's arrays.
fn array_arguments(ty: &Type) -> Option<Result<TokenStream>> {
    let Type::Path(path) = referent(ty) else { return None };
    let segment = path.path.segments.last().filter(|segment| segment.ident == "Expr" || segment.ident == "GpuArray")?;
    let PathArguments::AngleBracketed(syn::AngleBracketedGenericArguments { args, .. }) = &segment.arguments else {
        return None;
    };
    Some(match (Local::of_type(ty), args.len()) {
        (_, ..2) => return None,
        (Some(_), 2) => Ok(quote!(#args)),
        _ => Err(Error::new_spanned(ty, "take an array as `&Expr<T, N>`, `&GpuArray<T, N>` or `&mut GpuArray<T, N>`")),
    })
}

/// A function's twin, but for its name.
pub struct Twin<'a> {
    original: &'a Signature,
    pub generics: Generics,
    /// The tuple of its parameters' types.
    pub params: TokenStream,
    pub result: TokenStream,
    patterns: Vec<(Pat, Option<Local>)>,
    /// Whether the twin can name the original with its own type parameters.
    pub names_original: bool,
    takes_arrays: bool,
}

impl Twin<'_> {
    /// `self_ty` is what `Self` means in the original, if the twin's own `Self` differs.
    pub fn of<'a>(original: &'a Signature, self_ty: Option<&Type>) -> Result<Twin<'a>> {
        if let Some(token) = &original.asyncness {
            return Err(Error::new_spanned(token, "a `#[device]` function cannot be `async`"));
        }
        let result = match &original.output {
            ReturnType::Default => quote!(()),
            ReturnType::Type(_, ty) if matches!(**ty, Type::Reference(_) | Type::ImplTrait(_)) => {
                return Err(Error::new_spanned(
                    ty,
                    "a `#[device]` function returns an element by value; name its type",
                ));
            }
            ReturnType::Type(_, ty) => quote!(#ty),
        };
        let (generics, params, patterns) = (traced_generics(&original.generics), quote!(), Vec::new());
        let mut twin = Twin { original, generics, params, result, patterns, names_original: true, takes_arrays: false };
        let types = original.inputs.iter().map(|input| twin.add(input, self_ty)).collect::<Result<Vec<_>>>()?;
        Ok(Twin { params: quote!((#(#types,)*)), ..twin })
    }

    /// Notes a parameter, and gives its type in the twin.
    fn add(&mut self, input: &FnArg, self_ty: Option<&Type>) -> Result<TokenStream> {
        let (pattern, ty) = match input {
            FnArg::Typed(typed) => ((*typed.pat).clone(), &*typed.ty),
            FnArg::Receiver(receiver) => {
                let (ident, mutability) = (
                    Ident::new("self", receiver.self_token.span),
                    receiver.mutability.filter(|_| receiver.reference.is_none()),
                );
                (
                    Pat::Ident(syn::PatIdent { attrs: Vec::new(), by_ref: None, mutability, ident, subpat: None }),
                    &*receiver.ty,
                )
            }
        };
        let (rt, mut kind) = (runtime(), Local::of_type(unaliased(ty, self_ty)));
        let inner = if let Type::Paren(inner) = referent(ty) { &inner.elem } else { referent(ty) };
        let function = match inner {
            Type::ImplTrait(syn::TypeImplTrait { bounds, .. })
            | Type::TraitObject(syn::TypeTraitObject { bounds, .. }) => function_bound(bounds),
            Type::Path(path) => {
                path.path.get_ident().and_then(|name| function_parameter(&self.original.generics, name))
            }
            _ => None,
        };
        self.names_original &= function.is_none() && !matches!(inner, Type::ImplTrait(_));
        kind = function.map(|function| Local::Function(function.inputs.len())).or(kind);
        let traced = match (inner, function.map(traced_function), array_arguments(ty).transpose()?) {
            (_, _, Some(arguments)) => {
                self.takes_arrays = true;
                let (own, traced) = match kind {
                    Some(Local::Alias) => (Local::Array, quote!(#rt::ArrayMut<#arguments>)),
                    _ => (Local::Input, quote!(impl #rt::Readable<#arguments>)),
                };
                kind = Some(own);
                traced
            }
            (Type::ImplTrait(_) | Type::TraitObject(_), Some([params, result]), _) => {
                quote!(#rt::Function<#params, #result>)
            }
            (Type::ImplTrait(syn::TypeImplTrait { bounds, .. }), ..) => {
                let mut bounds = bounds.clone();
                trace_bounds(None, &mut bounds);
                quote!(impl ::gpuarray::Element + #bounds)
            }
            (Type::TraitObject(_) | Type::BareFn(_), ..) => {
                return Err(Error::new_spanned(
                    ty,
                    "a device has no dynamic calls; take an `impl Trait` or an `impl Fn(..)`",
                ));
            }
            (Type::Slice(_), ..) => {
                return Err(Error::new_spanned(inner, "a device has no slices; take `[T; K]` or `&GpuArray<T, 1>`"));
            }
            _ if matches!(input, FnArg::Receiver(_)) => quote!(Self),
            _ => quote!(#inner),
        };
        self.patterns.push((pattern, kind));
        Ok(traced)
    }

    /// Its statements, which find the arguments in `__args`.
    pub fn body(&self, block: &Block) -> Result<TokenStream> {
        lower::function(&self.patterns, &self.original.output, block)
    }

    /// The header of the twin that a call by path reaches, under the name `name`.
    pub fn header(&self, name: &Ident) -> TokenStream {
        let (rt, args, Twin { params, result, .. }) = (runtime(), hidden("args", Span::call_site()), self);
        let (generics, _, bounds) = self.generics.split_for_impl();
        quote!(fn #name #generics(#args: #rt::Args<#params>) -> #rt::Val<#result> #bounds)
    }

    /// The body of that twin, for the original at `path`.
    pub fn checked_body(&self, path: TokenStream, block: &Block) -> Result<TokenStream> {
        let (rt, args, body) = (runtime(), hidden("args", Span::call_site()), self.body(block)?);
        let generics = generic_arguments(&self.generics);
        let check =
            self.names_original.then(|| quote!(#args.check(#rt::resolution::function_id(&#path::<#(#generics),*>));));
        Ok(quote!({ #check #body }))
    }

    /// The twin that `value.name(..)` reaches. It forwards to `by_path` after `check`, and gives a `Lookup` that has the `origins`
    /// in its signature and in its body.
    pub fn method(&self, by_path: TokenStream, check: TokenStream, origins: [TokenStream; 2]) -> TokenStream {
        let (rt, args, Twin { params, result, .. }) = (runtime(), hidden("args", Span::call_site()), self);
        let takes = match self.original.receiver().and_then(|receiver| Local::of_type(&receiver.ty)) {
            Some(Local::Alias) => quote!(TakesMut),
            Some(_) => quote!(TakesRef),
            None => quote!(TakesValue),
        };
        let (name, arguments) = (lower::method_twin(&self.original.ident), generic_arguments(&self.generics));
        let (generics, _, bounds) = self.generics.split_for_impl();
        let [declared, made] =
            origins.map(|origin| quote!(#rt::resolution::Lookup::<#rt::resolution::#takes, #rt::resolution::#origin>));
        quote! {
            fn #name #generics(self, #args: #rt::Args<#params>) -> (#rt::Val<#result>, #declared) #bounds {
                #check
                (#by_path::<#(#arguments),*>(#args), #made::NEW)
            }
        }
    }

    /// Leaves the host a function that only panics, if it takes an array, which the host cannot index.
    pub fn adapt_host(&self, attrs: &mut Vec<syn::Attribute>, block: &mut Block) {
        if self.takes_arrays {
            let message = format!("`{}` takes an array, so only code on a device can call it", self.original.ident);
            attrs.push(parse_quote!(#[allow(unused_variables, unused_mut)]));
            *block = syn::parse2(quote_spanned!(block.span()=> { ::core::panic!(#message) })).expect("it is a block");
        }
    }
}
