//! Rewrites the body of a closure or function into calls that trace it.
//!
//! Every expression becomes one that gives a `Val`. References are erased, except that a `&mut`
//! keeps its place. `gpuarray_core::trace` explains the witnesses that give each `Val` its type.

mod arguments;
mod calls;
mod captures;
mod choices;
mod closures;
mod effects;
mod flow;
mod iteration;
mod macros;
mod methods;
mod never;
mod patterns;
mod printing;
mod procedures;
mod references;
mod values;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Block, Error, Expr, Ident, Member, Pat, Result, ReturnType, Type, parse_quote_spanned};

use iteration::Item;
pub use procedures::{Bound, Role, kernel, program};

/// The path of the module that expansions call.
pub fn runtime() -> TokenStream {
    quote!(::gpuarray::__macros)
}

/// The lints that generated code would trip in the user's crate.
pub fn lints() -> TokenStream {
    quote!(
        clippy::all,
        clippy::pedantic,
        clippy::nursery,
        clippy::restriction,
        unused_parens,
        unused_braces,
        unused_mut,
        unreachable_code,
        unreachable_patterns,
        path_statements,
        unused_must_use,
        non_local_definitions,
        unused_imports
    )
}

/// A name that the user's code cannot see, reported at `at`.
pub fn hidden(name: &str, at: Span) -> Ident {
    Ident::new(&format!("__{name}"), Span::mixed_site().located_at(at))
}

/// The twin that `value.name(..)` calls.
pub fn method_twin(name: &Ident) -> Ident {
    format_ident!("__device_method_{}", name.unraw(), span = name.span())
}

/// The twin that `Type::name(..)` calls.
pub fn function_twin(name: &Ident) -> Ident {
    format_ident!("__device_fn_{}", name.unraw(), span = name.span())
}

pub fn member_name(member: &Member) -> String {
    match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(index) => index.index.to_string(),
    }
}

/// `T`, given `T`, `&T` or `&mut T`.
pub fn referent(ty: &Type) -> &Type {
    match ty {
        Type::Reference(reference) => referent(&reference.elem),
        Type::Group(group) => referent(&group.elem),
        _ => ty,
    }
}

/// `ty`, or what it stands for if it is `Self`.
pub fn unaliased<'a>(ty: &'a Type, self_ty: Option<&'a Type>) -> &'a Type {
    self_ty.filter(|_| matches!(ty, Type::Path(path) if path.path.is_ident("Self"))).unwrap_or(ty)
}

/// The name of the form in which a value of type `ty` is written. `gpuarray_core::trace::resolution` has them.
pub fn form_of_type(ty: &Type) -> TokenStream {
    Local::form(Local::of_type(ty))
}

/// An expression without the parentheses, visible or not, around it.
fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => bare(&inner.expr),
        Expr::Group(inner) => bare(&inner.expr),
        _ => expr,
    }
}

pub fn starts_upper(name: &Ident) -> bool {
    name.unraw().to_string().starts_with(char::is_uppercase)
}

fn refuse<T>(what: impl ToTokens, why: &str) -> Result<T> {
    Err(Error::new_spanned(what, why))
}

/// What a name that the closure declares stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Local {
    /// `let x`.
    Value,
    /// `let mut x`, or `let x;`.
    Variable,
    /// A `move` closure's copy of a variable.
    Moved,
    /// A closure, or a parameter that is one, with the number of its own parameters.
    Function(usize),
    /// A `&T`.
    Shared,
    /// A `&T` that may be made to refer to something else.
    SharedVariable,
    /// A `&mut T`.
    Alias,
    /// An array that `mapidx!`, a kernel or a program may write.
    Array,
    /// A `&` parameter of a kernel or a program, or an array that a function takes so.
    Input,
}

impl Local {
    /// The kind of a binding of type `ty`, if that is a reference.
    pub fn of_type(ty: &Type) -> Option<Local> {
        match ty {
            Type::Reference(reference) => {
                Some(if reference.mutability.is_some() { Local::Alias } else { Local::Shared })
            }
            Type::Group(group) => Local::of_type(&group.elem),
            _ => None,
        }
    }

    fn form(kind: Option<Local>) -> TokenStream {
        let form = match kind {
            Some(Local::Shared | Local::SharedVariable | Local::Input) => quote!(ByRef),
            Some(Local::Alias) => quote!(ByMut),
            _ => quote!(ByValue),
        };
        quote!(::gpuarray::__macros::resolution::#form)
    }
}

/// A loop or labelled block that encloses the code being rewritten.
struct Exit {
    label: Option<Ident>,
    join: Ident,
    is_loop: bool,
}

struct Lowering {
    rt: TokenStream,
    /// The names in scope, innermost last.
    locals: Vec<(Ident, Local)>,
    exits: Vec<Exit>,
    /// Where `return` goes, once one is met.
    returns: Option<Ident>,
    /// Whether this is a closure, whose outside names may be variables, and not a function.
    captures: bool,
    /// The captures that are made before the body, each with the name that it is bound to.
    hoisted: Vec<(Ident, TokenStream)>,
    /// The inner closures that enclose the code, outermost first.
    frames: Vec<closures::Frame>,
    /// The names that the enclosing blocks declare or import as items. `None` is a glob, which may import any.
    items: Vec<Option<Ident>>,
    /// Whether this is a program, which has `par_for`, and whose names are kept for its export.
    is_program: bool,
    /// The methods and associated functions that are called, which need declarations.
    called: Vec<methods::Called>,
    /// For each `|` pattern since this was last taken, the number of ways in which it fits.
    ways: Vec<TokenStream>,
    names: usize,
}

/// One parameter: its pattern, its type if it was written, and its kind if the pattern does not tell.
struct Param<'a>(&'a Pat, Option<&'a Type>, Item);

impl Lowering {
    fn new(captures: bool) -> Lowering {
        Lowering {
            rt: runtime(),
            locals: Vec::new(),
            exits: Vec::new(),
            returns: None,
            captures,
            hoisted: Vec::new(),
            frames: Vec::new(),
            items: Vec::new(),
            is_program: false,
            called: Vec::new(),
            ways: Vec::new(),
            names: 0,
        }
    }

    fn fresh(&mut self, at: Span) -> Ident {
        self.names += 1;
        hidden(&self.names.to_string(), at)
    }

    fn local(&self, expr: &Expr) -> Option<(Ident, Local)> {
        let Expr::Path(path) = bare(expr) else { return None };
        let name = path.path.get_ident().filter(|_| path.qself.is_none())?;
        Some((variable(name), self.kind_of(name)?))
    }

    fn kind_of(&self, name: &Ident) -> Option<Local> {
        self.locals.iter().rev().find(|(local, _)| local.unraw() == name.unraw()).map(|(_, kind)| *kind)
    }

    /// Forgets the names that `inner` declares.
    fn scoped<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (locals, items) = (self.locals.len(), self.items.len());
        let result = inner(self);
        self.locals.truncate(locals);
        self.items.truncate(items);
        result
    }

    /// `method`, called on the type of `witness`.
    fn typed(&mut self, at: Span, witness: TokenStream, method: TokenStream) -> TokenStream {
        let (of, rt) = (self.fresh(at), &self.rt);
        quote_spanned!(at=> {
            let #of = #rt::Of::witness();
            if false { #of.is(#witness); }
            #of.#method
        })
    }

    /// Tells the tracer the line of `at`, for an operation that may fault.
    fn here(&self, at: Span) -> TokenStream {
        quote_spanned!(at=> ::gpuarray::__macros::here();)
    }

    /// The statements that bind parameters to the arguments in `__args`.
    fn bind_arguments(&mut self, params: &[Param]) -> Result<TokenStream> {
        let (args, mut bindings) = (hidden("args", Span::call_site()), TokenStream::new());
        for (k, Param(pattern, ty, item)) in params.iter().enumerate() {
            let (at, name) = (pattern.span(), hidden("item", pattern.span()));
            let slots = (0..params.len()).map(|n| if n == k { quote!(#name) } else { quote!(_) });
            let witness = quote_spanned!(at=> { let (#(#slots,)*) = #args.host(); #name });
            let mut argument = self.typed(at, witness, quote!(val(#args.handle(#k))));
            if let Item::Whole(Some(Local::Input)) = item {
                argument = quote!(::gpuarray::__macros::Readable::read_only(#argument));
            }
            bindings.extend(match ty {
                Some(_) => self.bind_typed(pattern, *ty, argument, None)?,
                None => self.bind_item(pattern, argument, item)?,
            });
        }
        Ok(bindings)
    }

    /// The statements of a body whose arguments are in `__args`, ending in its value.
    fn body(mut self, params: &[Param], result: Option<&Type>, body: &Expr) -> Result<TokenStream> {
        let bindings = self.bind_arguments(params)?;
        self.after(bindings, result, body)
    }

    /// The value of a body that `return` may leave.
    fn returning(&mut self, body: &Expr) -> Result<TokenStream> {
        let (value, rt) = (self.value(body)?, &self.rt);
        Ok(match &self.returns {
            Some(join) => quote!({ let #join = #rt::Join::scope(); #join.set(#value); #join.end() }),
            None => value,
        })
    }

    /// The statements of a body whose parameters `bindings` binds, ending in its value.
    fn after(mut self, bindings: TokenStream, result: Option<&Type>, body: &Expr) -> Result<TokenStream> {
        let (rt, lints, value) = (runtime(), lints(), self.returning(body)?);
        let (declarations, output) = (methods::declarations(&self.called), hidden("output", body.span()));
        let ty = result.map(|ty| quote!(: #rt::Val<#ty>));
        let recall = self.captures.then(|| captures::recall(&self.hoisted));
        Ok(quote! {
            #recall
            #[allow(#lints)]
            let #output #ty = {
                use #rt::AsReceiver as _;
                #declarations
                #bindings
                #value
            };
            #output.value()
        })
    }
}

/// The identifier that holds the local `name`. Only `self` cannot be declared with `let`.
fn variable(name: &Ident) -> Ident {
    if name == "self" { hidden("self", name.span()) } else { name.clone() }
}

fn written_type(output: &ReturnType) -> Option<&Type> {
    if let ReturnType::Type(_, ty) = output { Some(ty) } else { None }
}

/// A closure from `Args` to `Val`, given a closure or the path of a `#[device]` function.
pub fn closure(expr: &Expr, arity: Option<usize>) -> Result<TokenStream> {
    closure_with(expr, arity, None)
}

/// Like [`closure`], for `mapidx!`: the index is followed by `arrays` writable arrays.
pub fn writing_closure(expr: &Expr, arrays: usize) -> Result<TokenStream> {
    closure_with(expr, Some(arrays + 1), Some(Local::Array))
}

fn closure_with(expr: &Expr, arity: Option<usize>, later_params: Option<Local>) -> Result<TokenStream> {
    let args = hidden("args", Span::call_site());
    let body = match bare(expr) {
        Expr::Closure(closure) => {
            let found = closure.inputs.len();
            if let Some(arity) = arity.filter(|&arity| arity != found) {
                return refuse(
                    &closure.inputs,
                    &format!("this closure is called with {arity} argument(s), and takes {found}"),
                );
            }
            if let Some(token) = &closure.asyncness {
                return refuse(token, "a device closure cannot be `async`");
            }
            let params = closure.inputs.iter().enumerate().map(|(k, input)| match input {
                Pat::Type(typed) => Param(&typed.pat, Some(&typed.ty), Item::Whole(None)),
                pattern => Param(pattern, None, Item::Whole(later_params.filter(|_| k > 0))),
            });
            Lowering::new(true).body(&params.collect::<Vec<_>>(), written_type(&closure.output), &closure.body)?
        }
        Expr::Path(path) if later_params.is_none() => {
            [captures::recall(&[]), calls::by_name(path)].into_iter().collect()
        }
        _ => return refuse(expr, "expected a closure, or the name of a `#[device]` function"),
    };
    Ok(quote!(|#args| { #body }))
}

fn as_expr(block: &Block) -> Expr {
    Expr::Block(syn::ExprBlock { attrs: Vec::new(), label: None, block: block.clone() })
}

/// The body of a function's twin, whose arguments are in `__args`. Each parameter comes with its kind.
pub fn function(params: &[(Pat, Option<Local>)], output: &ReturnType, block: &Block) -> Result<TokenStream> {
    let params = Vec::from_iter(params.iter().map(|(pattern, kind)| Param(pattern, None, Item::Whole(*kind))));
    let (rt, call) = (runtime(), hidden("call", Span::call_site()));
    let unit: Type = parse_quote_spanned!(block.span()=> ());
    let body = Lowering::new(false).body(&params, written_type(output).or(Some(&unit)), &as_expr(block))?;
    Ok(quote! {
        let ::core::option::Option::Some(#call) = #rt::Call::enter() else { return #rt::never() };
        #body
    })
}
