//! The arguments of a call, each as a `Val` and as what a witness passes.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, Ident, Lit, Result, Token};

use super::calls::is_primitive;
use super::iteration::Item;
use super::{Local, Lowering, bare, starts_upper};
use crate::table::{Entry, Property};

pub(super) struct Argument {
    pub name: Ident,
    /// The statements that come before the witness. They bind the name, unless `after` does.
    pub before: TokenStream,
    /// The argument in the witness, with the `&` that tracing erases.
    pub witness: TokenStream,
    /// A closure's body comes after the witness, which gives its parameters their types.
    pub after: TokenStream,
}

impl Argument {
    pub fn new(name: Ident, value: TokenStream, witness: TokenStream) -> Argument {
        Argument { before: quote!(let #name = #value;), name, witness, after: quote!() }
    }
}

/// Whether a path is spelled as a function of a number, such as `f32::sqrt`.
fn is_function_of_number(path: &syn::ExprPath) -> bool {
    let segments = &path.path.segments;
    segments.len() == 2 && is_primitive(&segments[0].ident) && !starts_upper(&segments[1].ident)
}

/// The `&` or `&mut` that an argument starts with, and the rest.
fn unreferenced(arg: &Expr) -> (TokenStream, &Expr) {
    match bare(arg) {
        Expr::Reference(syn::ExprReference { and_token, mutability, expr, .. }) => {
            (quote!(#and_token #mutability), bare(expr))
        }
        other => (quote!(), other),
    }
}

impl Lowering {
    /// Whether an argument is a closure, written out or by its name.
    pub(super) fn is_function(&self, arg: &Expr) -> bool {
        let (_, inner) = unreferenced(arg);
        matches!(inner, Expr::Closure(_)) || matches!(self.local(inner), Some((_, Local::Function(_))))
    }

    /// The arguments of a call of `entry`. If that is an iterator's method, `item` is what it gives a closure.
    pub(super) fn arguments(
        &mut self,
        args: &Punctuated<Expr, Token![,]>,
        entry: Entry,
        item: &Item,
    ) -> Result<Vec<Argument>> {
        let item = if entry.has(Property::Inspects) { &Item::Whole(Some(Local::Shared)) } else { item };
        let mut all = Vec::new();
        for (k, arg) in args.iter().enumerate() {
            let (at, name, rt) = (arg.span(), self.fresh(arg.span()), self.rt.clone());
            let takes_function = entry.has(Property::Calls) && k + 1 == args.len();
            let (sign, inner) = unreferenced(arg);
            all.push(match (inner, self.local(inner)) {
                (Expr::Closure(closure), _) => self.closure_argument(name, sign, closure, item)?,
                (_, Some((local, Local::Function(arity)))) => self.function_argument(name, sign, &local, arity),
                (Expr::Path(path), None) if takes_function || is_function_of_number(path) => {
                    self.named_function_argument(name, sign, path)
                }
                (Expr::Lit(text), _) if entry.has(Property::Message) && matches!(text.lit, Lit::Str(_)) => {
                    Argument::new(name, quote_spanned!(at=> #rt::message(#text)), quote!(#text))
                }
                // An iterator's item may hold a reference that the syntax does not show.
                _ if entry.has(Property::Borrows) && sign.is_empty() && !self.is_capture(arg) => {
                    Argument::new(name.clone(), self.value(arg)?, quote_spanned!(at=> #name.host_or_ref()))
                }
                _ if entry.has(Property::Iterates) => {
                    Argument::new(name.clone(), self.iterable(arg)?, quote_spanned!(at=> #name.host()))
                }
                _ => self.argument(name, arg)?,
            });
        }
        Ok(all)
    }

    fn argument(&mut self, name: Ident, expr: &Expr) -> Result<Argument> {
        let at = expr.span();
        let (value, witness) = match (bare(expr), self.local(expr)) {
            (Expr::Reference(reference), _) if reference.mutability.is_some() => {
                let place = self.mutable_place(&reference.expr, true)?;
                (quote!(#place.load()), quote_spanned!(at=> #name.host_mut()))
            }
            (_, Some((local, Local::Alias | Local::Array))) => {
                (quote!(#local.load()), quote_spanned!(at=> #name.host_mut()))
            }
            (Expr::Reference(_), _) | (_, Some((_, Local::Input))) => {
                (self.value(expr)?, quote_spanned!(at=> #name.host_ref()))
            }
            _ if self.sharing(expr).is_some() => (self.value(expr)?, quote_spanned!(at=> #name.host_or_ref())),
            // Only the outside expression knows whether it is a reference.
            _ if self.is_capture(expr) => {
                let form = self.pointer_form(expr, &name);
                (self.value(expr)?, quote_spanned!(at=> #name.host_as(#form)))
            }
            _ => (self.value(expr)?, quote_spanned!(at=> #name.host())),
        };
        Ok(Argument::new(name, value, witness))
    }
}
