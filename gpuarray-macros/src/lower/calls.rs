//! Calls of functions and methods, which become calls of their twins.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprCall, ExprMethodCall, ExprPath, Ident, PathArguments, Result};

use super::methods::{self, Called};
use super::{Local, Lowering, bare, function_twin, hidden, method_twin, refuse, runtime, starts_upper};

/// The types whose names do not start with a capital, and so would be taken for modules.
const PRIMITIVES: [&str; 15] =
    ["bool", "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize", "f16", "bf16", "f32", "f64"];

/// One argument of a call.
struct Argument {
    name: Ident,
    value: TokenStream,
    /// The argument in a witness, with the `&` that tracing erases.
    witness: TokenStream,
}

/// The function at `path` as a value, whose type identifies it.
fn function_item(path: &ExprPath) -> TokenStream {
    let (rt, segments) = (runtime(), &path.path.segments);
    // A module may have a primitive type's name, and then hides some of the type's functions but not their twins.
    let check = (segments.len() == 2 && path.qself.is_none() && is_primitive(&segments[0].ident)).then(|| {
        let (ty, name, item) = (&segments[0], &segments[1], hidden("function", path.span()));
        quote_spanned!(path.span()=> #rt::resolution::same_function(&#item, &<#ty>::#name);)
    });
    let item = hidden("function", path.span());
    quote_spanned!(path.span()=> { use #rt::methods::traits::*; let #item = #path; #check #item })
}

fn is_primitive(name: &Ident) -> bool {
    PRIMITIVES.iter().any(|primitive| name == primitive)
}

/// The twin of the function at `path`, called with `args`. `function` holds the function's item.
///
/// Letter case tells a module from a type: `geom::dist` is a free function, and `Vec3::new` an associated one. A wrong
/// guess finds no twin, or one that knows itself not to be that of `function`.
fn twin_of(path: &ExprPath, function: &Ident, called: &mut Vec<Called>, args: TokenStream) -> TokenStream {
    let (rt, at, segments) = (runtime(), path.span(), &path.path.segments);
    let last = segments.last().expect("a path has a segment");
    let (name, generics) = (&last.ident, &last.arguments);
    let args = quote_spanned!(at=> #args.calling(#rt::resolution::function_id(&#function)));
    let owner = segments.iter().nth_back(1).map(|segment| &segment.ident);
    if path.qself.is_some() || owner.is_some_and(|owner| starts_upper(owner) || is_primitive(owner)) {
        called.push(Called::Function(name.clone()));
        let mut twin = path.clone();
        let last = twin.path.segments.last_mut().expect("a path has a segment");
        last.ident = function_twin(name);
        if methods::is_generic_builtin(name) {
            last.arguments = PathArguments::None;
        }
        return quote_spanned!(at=> #twin(#args));
    }
    // `use` brings in the type of this name: a `#[device]` function's, or a tuple struct. If there is none, the outer
    // alias shows through, and `NotDevice` explains.
    let (root, names, alias) =
        (path.path.leading_colon, segments.iter().map(|segment| &segment.ident), Ident::new("__DeviceFunction", at));
    quote_spanned!(at=> {
        #[allow(dead_code)]
        type #alias = ();
        {
            use { #root #(#names)::* as #alias, #rt::NotDevice as _ };
            #alias #generics::__device_call(#args)
        }
    })
}

/// The body of a closure that only calls the function at `path`.
pub(super) fn by_name(path: &ExprPath) -> TokenStream {
    let (args, lints, mut called) = (hidden("args", path.span()), super::lints(), Vec::new());
    let ([output, of, function], rt) = (["output", "of", "function"].map(|name| hidden(name, path.span())), runtime());
    let (item, call) = (function_item(path), twin_of(path, &function, &mut called, quote!(#args)));
    let declarations = methods::declarations(&called);
    quote_spanned!(path.span()=>
        #[allow(#lints)]
        let #output = {
            #declarations
            let (#of, #function) = (#rt::Of::witness(), #item);
            if false { #of.is(#rt::Callable::witness(#function, #args.host())); }
            #of.same(#call)
        };
        #output
    )
}

impl Lowering {
    fn argument(&mut self, expr: &Expr) -> Result<Argument> {
        let (at, name) = (expr.span(), self.fresh(expr.span()));
        let (value, witness) = match (bare(expr), self.local(expr)) {
            (Expr::Reference(reference), _) if reference.mutability.is_some() => {
                let place = self.mutable_place(&reference.expr, true)?;
                (quote!(#place.load()), quote_spanned!(at=> #name.host_mut()))
            }
            (_, Some((local, Local::Alias))) => (quote!(#local.load()), quote_spanned!(at=> #name.host_mut())),
            (Expr::Reference(_), _) | (_, Some((_, Local::Input))) => {
                (self.value(expr)?, quote_spanned!(at=> #name.host_ref()))
            }
            _ if self.sharing(expr).is_some() => (self.value(expr)?, quote_spanned!(at=> #name.host_or_ref())),
            // Only the outside expression knows whether it is a reference.
            _ if self.is_capture(expr) => (self.value(expr)?, quote!(#expr)),
            _ => (self.value(expr)?, quote_spanned!(at=> #name.host())),
        };
        Ok(Argument { name, value, witness })
    }

    /// Computes `arguments`, then gives `twin(args)` the type of `witness`.
    fn invoke(
        &mut self,
        at: Span,
        arguments: &[Argument],
        witness: TokenStream,
        twin: impl FnOnce(&mut Self, TokenStream) -> TokenStream,
    ) -> TokenStream {
        let (rt, types, here) = (self.rt.clone(), self.fresh(at), self.here(at));
        let (names, values): (Vec<_>, Vec<_>) =
            arguments.iter().map(|argument| (&argument.name, &argument.value)).unzip();
        let call = twin(self, quote_spanned!(at=> ::gpuarray::__macros::Args::new(&#types, &[#(#names.0),*])));
        let result = self.typed(at, witness, quote_spanned!(at=> same({ #here #call })));
        quote!({
            #(let #names = #values;)*
            let #types = #rt::Of::witness();
            if false { #types.is((#(#names.host(),)*)); }
            #result
        })
    }

    pub(super) fn call(&mut self, call: &ExprCall) -> Result<TokenStream> {
        let path = match bare(&call.func) {
            Expr::Path(path) if self.local(&call.func).is_none() => path,
            other => return refuse(other, "a device closure can only call a `#[device]` function, by its name"),
        };
        if let Some(rounds) = self.par_for(path, call)? {
            return Ok(rounds);
        }
        let name = &path.path.segments.last().expect("a path has a segment").ident;
        if path.path.is_ident("Self") {
            return self.make(call.span(), quote!(#path), call.args.iter());
        }
        let rt = self.rt.clone();
        if call.args.is_empty() && (path.path.segments.len() > 1 || path.qself.is_some()) && methods::runs_on_host(name)
        {
            return Ok(quote_spanned!(call.span()=> #rt::host_call(#path)));
        }
        let arguments = call.args.iter().map(|arg| self.argument(arg)).collect::<Result<Vec<_>>>()?;
        let (witnesses, function) = (arguments.iter().map(|argument| &argument.witness), self.fresh(path.span()));
        let witness = quote_spanned!(call.span()=> #function(#(#witnesses),*));
        let traced = self.invoke(name.span(), &arguments, witness, |this, args| match this.is_swap(path) {
            true => quote_spanned!(path.span()=> {
                #rt::resolution::same_function(&#function, &::core::mem::swap);
                #rt::procedure::swap(#args)
            }),
            false => twin_of(path, &function, &mut this.called, args),
        });
        let item = function_item(path);
        Ok(quote!({ let #function = #item; #traced }))
    }

    pub(super) fn method_call(&mut self, call: &ExprMethodCall) -> Result<TokenStream> {
        let (method, at, turbofish) = (&call.method, call.method.span(), &call.turbofish);
        let (place, this, rt) = (self.place(&call.receiver)?, self.fresh(call.receiver.span()), self.rt.clone());
        let host = match self.read_only(&call.receiver, true) {
            Some(_) => quote_spanned!(at=> (*#this.host_ref())),
            None => quote_spanned!(at=> #this.host()),
        };
        let mut arguments = vec![Argument { name: this.clone(), value: quote!(#place.load()), witness: quote!() }];
        for arg in &call.args {
            arguments.push(self.argument(arg)?);
        }
        let witnesses = arguments[1..].iter().map(|argument| &argument.witness);
        let witness = quote_spanned!(at=> { use #rt::methods::traits::*; #host.#method #turbofish(#(#witnesses),*) });
        self.called.push(Called::Method(method.clone(), call.args.len()));
        let (twin, turbofish) =
            (method_twin(method), turbofish.as_ref().filter(|_| !methods::is_generic_builtin(method)));
        let [result, lookup] = [(); 2].map(|()| self.fresh(at));
        let checks = self.no_other_method(call, &this, &lookup);
        Ok(self.invoke(at, &arguments, witness, |_, args| {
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
        let of_pointer =
            self.pointer_form(&call.receiver).map(|form| quote!(#lookup.pointers(#module::Unchecked, #this, #form)));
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
