//! Functions as values: inner closures, and what stands for a function in a witness.
//!
//! An inner closure becomes a host closure over handles, which is run, and so inlined, at each call. In the witness of a call
//! that takes it, an empty closure takes its place, and ties its types to those that rustc expects there.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{ExprClosure, ExprPath, Ident, Pat, Result};

use super::arguments::Argument;
use super::iteration::Item;
use super::{Local, Lowering, Param, hidden, refuse, variable, written_type};

/// What is evaluated just before an inner closure, so that the closure holds no reference to the outside.
pub(super) struct Frame {
    /// How many items were in scope there.
    pub items: usize,
    pub statements: TokenStream,
}

fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(other) => other.unraw() == name.unraw(),
        TokenTree::Group(group) => mentions(group.stream(), name),
        _ => false,
    })
}

impl Lowering {
    /// Binds `types` to the signature of a function of `arity` parameters, whose types are still open.
    fn open_signature(&self, types: &Ident, arity: usize) -> TokenStream {
        let (rt, params) = (&self.rt, vec![quote!(_); arity]);
        quote!(let #types = #rt::Function::<(#(#params,)*), _>::witness();)
    }

    /// The closure that stands in a witness for a function with the signature `types`.
    fn stand_in(&self, types: &Ident, arity: usize, at: Span) -> TokenStream {
        let (rt, params) = (&self.rt, Vec::from_iter((0..arity).map(|k| hidden(&format!("param{k}"), at))));
        quote_spanned!(at=> move |#(#params),*| #types.called((#(#rt::erased(#params),)*)))
    }

    /// Copies the variables that a `move` closure mentions, and hides the originals.
    fn moved(&mut self, closure: &ExprClosure) -> TokenStream {
        let mut copies = TokenStream::new();
        for (name, _) in self.locals.clone() {
            let kind = match self.kind_of(&name) {
                _ if closure.capture.is_none() || !mentions(closure.body.to_token_stream(), &name) => continue,
                Some(Local::Variable) => Local::Moved,
                Some(Local::SharedVariable) => Local::Shared,
                _ => continue,
            };
            let held = variable(&name);
            copies.extend(quote!(#[allow(unused_variables)] let #held = #held.value();));
            self.locals.push((name, kind));
        }
        copies
    }

    /// The `Val` of a closure whose signature is in `types`. Its last parameter is given `item`.
    fn closure_of(&mut self, types: &Ident, closure: &ExprClosure, item: &Item) -> Result<TokenStream> {
        if let Some(token) = &closure.asyncness {
            return refuse(token, "a device closure cannot be `async`");
        }
        let outer = (std::mem::take(&mut self.exits), self.returns.take(), std::mem::take(&mut self.ways));
        self.frames.push(Frame { items: self.items.len(), statements: TokenStream::new() });
        let (copies, body) = self.scoped(|this| {
            let copies = this.moved(closure);
            let params = closure.inputs.iter().enumerate().map(|(k, input)| {
                let item = if k + 1 == closure.inputs.len() { item.clone() } else { Item::Whole(None) };
                match input {
                    Pat::Type(typed) => Param(&typed.pat, Some(&typed.ty), Item::Whole(None)),
                    pattern => Param(pattern, None, item),
                }
            });
            let bindings = this.bind_arguments(&params.collect::<Vec<_>>())?;
            let (value, output) = (this.returning(&closure.body)?, hidden("output", closure.body.span()));
            let (rt, ty) = (&this.rt, written_type(&closure.output).into_iter());
            Ok((copies, quote!(#bindings let #output #(: #rt::Val<#ty>)* = #value; #output.value())))
        })?;
        (self.exits, self.returns, self.ways) = outer;
        let (ahead, args) = (self.frames.pop().map(|frame| frame.statements), hidden("args", Span::call_site()));
        Ok(quote_spanned!(closure.or1_token.span=> { #ahead #copies #types.closure(move |#args| { #body }) }))
    }

    pub(super) fn closure(&mut self, closure: &ExprClosure) -> Result<TokenStream> {
        let types = self.fresh(closure.span());
        let (signature, value) =
            (self.open_signature(&types, closure.inputs.len()), self.closure_of(&types, closure, &Item::Whole(None))?);
        Ok(quote!({ #signature #value }))
    }

    /// A closure that is written as an argument, after the `&` or `&mut` in `sign`.
    pub(super) fn closure_argument(
        &mut self,
        name: Ident,
        sign: TokenStream,
        closure: &ExprClosure,
        item: &Item,
    ) -> Result<Argument> {
        let (types, arity) = (self.fresh(closure.span()), closure.inputs.len());
        let (stand_in, value) = (self.stand_in(&types, arity, closure.span()), self.closure_of(&types, closure, item)?);
        let (before, after) = (self.open_signature(&types, arity), quote!(let #name = #value;));
        Ok(Argument { name, before, witness: quote!(#sign #stand_in), after })
    }

    /// A closure or a parameter that is passed on by its name.
    pub(super) fn function_argument(
        &mut self,
        name: Ident,
        sign: TokenStream,
        local: &Ident,
        arity: usize,
    ) -> Argument {
        let (rt, at, types) = (self.rt.clone(), local.span(), self.fresh(local.span()));
        let stand_in = self.stand_in(&types, arity, at);
        let before = quote_spanned!(at=> let (#types, #name) = #rt::Function::of(#local););
        Argument { name, before, witness: quote!(#sign #stand_in), after: quote!() }
    }

    /// A function or a constructor that is passed by its path.
    pub(super) fn named_function_argument(&mut self, name: Ident, sign: TokenStream, path: &ExprPath) -> Argument {
        let (rt, at, function) = (self.rt.clone(), path.span(), self.fresh(path.span()));
        let (args, item) = (hidden("args", at), super::calls::function_item(path));
        let (here, call) =
            (self.here(at), super::calls::twin_of(path, quote!(&#function), &mut self.called, quote!(#args)));
        let after =
            quote_spanned!(at=> let #name = #rt::Function::like(#function).closure(move |#args| { #here #call }););
        Argument { name, before: quote!(let #function = #item;), witness: quote!(#sign #function), after }
    }
}
