//! Calls of functions and methods, which become calls of their twins.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprCall, ExprMethodCall, ExprPath, Ident, PathArguments, Result};

use super::arguments::Argument;
use super::iteration::Item;
use super::methods::{self, Called};
use super::{Lowering, bare, function_twin, hidden, method_twin, refuse, runtime, starts_upper};
use crate::table::{Entry, Property};

/// The types whose names do not start with a capital, and so would be taken for modules.
const PRIMITIVES: [&str; 15] =
    ["bool", "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize", "f16", "bf16", "f32", "f64"];

/// The function at `path` as a value, whose type identifies it.
pub(super) fn function_item(path: &ExprPath) -> TokenStream {
    let (rt, segments) = (runtime(), &path.path.segments);
    // A module may have a primitive type's name, and then hides some of the type's functions but not their twins.
    let check = (segments.len() == 2 && path.qself.is_none() && is_primitive(&segments[0].ident)).then(|| {
        let (ty, name, item) = (&segments[0], &segments[1], hidden("function", path.span()));
        quote_spanned!(path.span()=> #rt::resolution::same_function(&#item, &<#ty>::#name);)
    });
    let item = hidden("function", path.span());
    quote_spanned!(path.span()=> { use #rt::methods::traits::*; let #item = #path; #check #item })
}

pub(super) fn is_primitive(name: &Ident) -> bool {
    PRIMITIVES.iter().any(|primitive| name == primitive)
}

/// Whether a module is spelled as one of the standard library's, whose functions' twins take no turbofish.
fn is_standard(module: Option<&Ident>) -> bool {
    module.is_some_and(|module| ["array", "cmp", "mem"].iter().any(|name| module == name))
}

/// The twin of the function at `path`, called with `args`. `function` refers to the function's item.
///
/// Letter case tells a module from a type: `geom::dist` is a free function, and `Vec3::new` an associated one. A wrong
/// guess finds no twin, or one that knows itself not to be that of `function`.
pub(super) fn twin_of(
    path: &ExprPath,
    function: TokenStream,
    called: &mut Vec<Called>,
    args: TokenStream,
) -> TokenStream {
    let (rt, at, segments) = (runtime(), path.span(), &path.path.segments);
    let last = segments.last().expect("a path has a segment");
    let (name, generics) = (&last.ident, &last.arguments);
    let args = quote_spanned!(at=> #args.calling(#function));
    let owner = segments.iter().nth_back(1).map(|segment| &segment.ident);
    if path.qself.is_some() || owner.is_some_and(|owner| starts_upper(owner) || is_primitive(owner)) {
        called.push(Called::Function(name.clone()));
        let mut twin = path.clone();
        let last = twin.path.segments.last_mut().expect("a path has a segment");
        last.ident = function_twin(name);
        if Entry::of(name).has(Property::Generic) {
            last.arguments = PathArguments::None;
        }
        return quote_spanned!(at=> #twin(#args));
    }
    if starts_upper(name) {
        // The pattern has the type of a tuple struct, of a variant's enum, or of a `#[device]` function's twin.
        let owner = hidden("owner", at);
        return quote_spanned!(at=> {
            let #owner = #rt::Of::witness();
            if false { match #owner.host() { #path { .. } => {}, _ => {} } }
            #owner.construct(#args)
        });
    }
    // `use` brings in the type of this name, which is a `#[device]` function's twin. If there is none, the outer alias shows
    // through, and a trait looks for the function in the library or explains.
    let fallback = if Entry::of(name).has(Property::Free) { quote!(InLibrary) } else { quote!(NotDevice) };
    let generics = Some(generics).filter(|_| !(Entry::of(name).has(Property::Free) && is_standard(owner)));
    let (root, names, alias) =
        (path.path.leading_colon, segments.iter().map(|segment| &segment.ident), Ident::new("__DeviceFunction", at));
    quote_spanned!(at=> {
        #[allow(dead_code)]
        type #alias = ();
        {
            use { #root #(#names)::* as #alias, #rt::#fallback as _ };
            #alias #generics::__device_call(#args)
        }
    })
}

/// The body of a closure that only calls the function at `path`.
pub(super) fn by_name(path: &ExprPath) -> TokenStream {
    let (args, lints, mut called) = (hidden("args", path.span()), super::lints(), Vec::new());
    let ([output, of, function], rt) = (["output", "of", "function"].map(|name| hidden(name, path.span())), runtime());
    let (item, call) = (function_item(path), twin_of(path, quote!(&#function), &mut called, quote!(#args)));
    let declarations = methods::declarations(&called);
    quote_spanned!(path.span()=>
        #[allow(#lints)]
        let #output = {
            #declarations
            let (#of, #function) = (#rt::Of::witness(), #item);
            if false { #of.is(#rt::TakesTuple::witness(#function, #args.host())); }
            #of.same(#call)
        };
        #output
    )
}

impl Lowering {
    /// Computes `arguments`, then gives `twin(args)` the type of `witness`.
    fn invoke(
        &mut self,
        at: Span,
        arguments: &[Argument],
        witness: Option<TokenStream>,
        twin: impl FnOnce(&mut Self, TokenStream) -> TokenStream,
    ) -> TokenStream {
        let (rt, [types, result, handles], here) = (self.rt.clone(), [(); 3].map(|()| self.fresh(at)), self.here(at));
        let names = Vec::from_iter(arguments.iter().map(|argument| &argument.name));
        let (before, after) = (arguments.iter().map(|it| &it.before), arguments.iter().map(|it| &it.after));
        let call = twin(self, quote_spanned!(at=> ::gpuarray::__macros::Args::new(&#types, &#handles)));
        let witness = witness.map(|witness| quote_spanned!(at=> if false { #result.is(#witness); }));
        let traced = quote_spanned!(at=> #result.same({ #here #call }));
        quote!({
            #(#before)*
            let (#types, #result) = (#rt::Of::witness(), #rt::Of::witness());
            #witness
            #(#after)*
            if false { #types.is((#(#names.host(),)*)); }
            let #handles = [#(#names.0),*];
            #traced
        })
    }

    pub(super) fn call(&mut self, call: &ExprCall) -> Result<TokenStream> {
        let (rt, at) = (self.rt.clone(), call.func.span());
        let path = match bare(&call.func) {
            Expr::Path(path) if self.local(&call.func).is_none() => path,
            Expr::Path(_) | Expr::Closure(_) => {
                let (function, name) = (self.value(&call.func)?, self.fresh(at));
                let arguments = self.arguments(&call.args, Entry::default(), &Item::Whole(None))?;
                let traced = self.invoke(at, &arguments, None, |_, args| quote_spanned!(at=> #name.call(#args)));
                return Ok(quote!({ let #name = #function; #traced }));
            }
            other => return refuse(other, "a device closure calls a function by its name, or a `Func` as `f.call(x)`"),
        };
        if let Some(rounds) = self.par_for(path, call)? {
            return Ok(rounds);
        }
        let name = &path.path.segments.last().expect("a path has a segment").ident;
        if path.path.is_ident("Self") {
            return self.make(call.span(), quote!(#path), call.args.iter());
        }
        let (entry, is_associated) = (Entry::of(name), path.path.segments.len() > 1 || path.qself.is_some());
        if call.args.is_empty() && is_associated && (entry.has(Property::OnHost) || starts_upper(name)) {
            return Ok(quote_spanned!(call.span()=> #rt::host_call(#path)));
        }
        // A free function shares nothing but its name with a method.
        let entry = if entry.has(Property::Free) { entry } else { Entry::default() };
        let (arguments, function) = (self.arguments(&call.args, entry, &Item::Whole(None))?, self.fresh(at));
        let witnesses = arguments.iter().map(|argument| &argument.witness);
        let witness = quote_spanned!(call.span()=> #function(#(#witnesses),*));
        let traced = self.invoke(name.span(), &arguments, Some(witness), |this, args| {
            twin_of(path, quote!(#function), &mut this.called, args)
        });
        // A closure takes its signature from the function's bounds only if the item is never coerced, as a block or a plain
        // `let` would.
        let takes_closure = call.args.iter().any(|arg| self.is_function(arg));
        let item = if takes_closure { quote!(#path) } else { function_item(path) };
        Ok(quote!({ let ref #function = #item; #traced }))
    }

    pub(super) fn method_call(&mut self, call: &ExprMethodCall) -> Result<TokenStream> {
        if let Some(comparisons) = self.containment(call) {
            return comparisons;
        }
        let (method, at, turbofish) = (&call.method, call.method.span(), &call.turbofish);
        let (entry, this, rt) = (Entry::of(method), self.fresh(call.receiver.span()), self.rt.clone());
        let place = match method == "iter_mut" {
            true => self.mutable_place(&call.receiver, true)?,
            false => self.place(&call.receiver)?,
        };
        let host = match self.read_only(&call.receiver, true) {
            _ if entry.has(Property::Restated) => quote_spanned!(at=> ::core::convert::identity(#this.restated())),
            Some(_) => quote_spanned!(at=> (*#this.host_ref())),
            None => quote_spanned!(at=> #this.host()),
        };
        let mut arguments = vec![Argument::new(this.clone(), quote!(#place.load()), quote!())];
        let item = self.item_of_chain(&call.receiver);
        arguments.extend(self.arguments(&call.args, entry, &item)?);
        let witnesses = arguments[1..].iter().map(|argument| &argument.witness);
        let witness = quote_spanned!(at=> { use #rt::methods::traits::*; #host.#method #turbofish(#(#witnesses),*) });
        self.called.push(Called::Method(method.clone(), call.args.len()));
        let (twin, turbofish) = (method_twin(method), turbofish.as_ref().filter(|_| !entry.has(Property::Generic)));
        let [result, lookup] = [(); 2].map(|()| self.fresh(at));
        let checks = self.no_other_method(call, &this, &lookup);
        Ok(self.invoke(at, &arguments, Some(witness), |_, args| {
            quote_spanned!(at=> {
                let (#result, #lookup) = #this.receiver().#twin #turbofish(#args);
                if false { #checks }
                #result
            })
        }))
    }

    /// Statements that compile only if the method that `lookup` describes is the one that rustc finds for `call`.
    fn no_other_method(&mut self, call: &ExprMethodCall, this: &Ident, lookup: &Ident) -> TokenStream {
        let (rt, method, at) = (self.rt.clone(), &call.method, call.method.span());
        let (module, receivers) = (methods::competitors(call.args.len()), self.fresh(at));
        let args = vec![quote_spanned!(at=> #rt::resolution::any()); call.args.len()];
        let call_on = |receiver| quote_spanned!(at=> #receiver.#method(#(#args),*));
        let each = [0, 1, 2].map(|k| {
            let k = syn::Index { index: k, span: at };
            call_on(quote!(#receivers.#k))
        });
        let of_pointer = self
            .pointer_form(&call.receiver, this)
            .map(|form| quote!(#lookup.pointers(#module::Unchecked, #this, #form)));
        let lists = [quote!(#lookup.receivers(#module::Unchecked, #this))].into_iter().chain(of_pointer);
        let check = quote_spanned!(at=> let _: [#rt::resolution::NoOtherMethodOfThisName; 3] = [#(#each),*];);
        let in_scope = call_on(quote!(#lookup.proxy(#module::Unchecked)));
        quote! {
            #in_scope;
            {
                use #module::TheMethodThatADeviceRuns as _;
                #(let #receivers = #lists; #check)*
            }
        }
    }
}
