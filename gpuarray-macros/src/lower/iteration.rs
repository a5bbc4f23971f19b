//! Ranges, what a `for` loop runs over, and which parts of an iterator's items are references.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprMethodCall, ExprRange, Pat, RangeLimits, Result, parse_quote_spanned};

use super::{Local, Lowering, bare, hidden, refuse};
use crate::table::{Entry, Property};

/// The kind of a value, or of each part of a tuple. Tracing erases references, so only the syntax tells.
#[derive(Clone)]
pub(super) enum Item {
    Whole(Option<Local>),
    Tuple(Vec<Item>),
}

/// The receiver of the first call in a chain of methods.
pub(super) fn start_of_chain(chain: &Expr) -> &Expr {
    if let Expr::MethodCall(call) = bare(chain) { start_of_chain(&call.receiver) } else { bare(chain) }
}

impl Lowering {
    /// The items of a chain of adaptors.
    pub(super) fn item_of_chain(&self, chain: &Expr) -> Item {
        let Expr::MethodCall(call) = bare(chain) else { return Item::Whole(None) };
        match call.args.first() {
            None if call.method == "iter" => Item::Whole(Some(Local::Shared)),
            None if call.method == "iter_mut" => Item::Whole(Some(Local::Alias)),
            None if call.method == "enumerate" => {
                Item::Tuple(vec![Item::Whole(None), self.item_of_chain(&call.receiver)])
            }
            Some(other) if call.method == "zip" => {
                Item::Tuple(vec![self.item_of_chain(&call.receiver), self.item_of(other)])
            }
            _ if Entry::of(&call.method).has(Property::KeepsItems) => self.item_of_chain(&call.receiver),
            _ => Item::Whole(None),
        }
    }

    /// The items that [`Lowering::iterable`] gives.
    pub(super) fn item_of(&self, iterable: &Expr) -> Item {
        match self.reference(iterable) {
            Some(Local::Alias) => Item::Whole(Some(Local::Alias)),
            Some(_) => Item::Whole(Some(Local::Shared)),
            None => self.item_of_chain(iterable),
        }
    }

    /// The `Val` of something to iterate over.
    pub(super) fn iterable(&mut self, expr: &Expr) -> Result<TokenStream> {
        if self.reference(expr) != Some(Local::Alias) {
            return self.value(expr);
        }
        let array = if let Expr::Reference(reference) = bare(expr) { &reference.expr } else { expr };
        self.value(&parse_quote_spanned!(expr.span()=> (#array).iter_mut()))
    }

    /// The statements that bind a pattern to `value`, whose parts are of the kinds in `item`.
    pub(super) fn bind_item(&mut self, pattern: &Pat, value: TokenStream, item: &Item) -> Result<TokenStream> {
        match (pattern, item) {
            (_, Item::Whole(kind)) => self.destructure(pattern, value, *kind, None),
            (Pat::Tuple(tuple), Item::Tuple(items))
                if tuple.elems.len() == items.len() && !tuple.elems.iter().any(|it| matches!(it, Pat::Rest(_))) =>
            {
                let whole = self.fresh(pattern.span());
                let mut out = quote!(let #whole = #value;);
                for (k, (pattern, item)) in tuple.elems.iter().zip(items).enumerate() {
                    let part = self.position(&whole, k, items.len(), |slots| quote!((#slots)));
                    out.extend(self.bind_item(pattern, part, item)?);
                }
                Ok(out)
            }
            _ => self.destructure(pattern, value, None, None),
        }
    }

    pub(super) fn range(&mut self, range: &ExprRange) -> Result<TokenStream> {
        let Some(start) = &range.start else {
            return refuse(
                range,
                "in a device closure a range needs a start, and an array is indexed one element at a time",
            );
        };
        let (rt, start, at) = (self.rt.clone(), self.value(start)?, range.span());
        Ok(match (range.limits, range.end.as_ref().map(|end| self.value(end)).transpose()?) {
            (_, None) => quote_spanned!(at=> #rt::Iter::endless(#start)),
            (RangeLimits::HalfOpen(_), Some(end)) => quote_spanned!(at=> #rt::Iter::exclusive(#start, #end)),
            (RangeLimits::Closed(_), Some(end)) => quote_spanned!(at=> #rt::Iter::inclusive(#start, #end)),
        })
    }

    /// `(start..end).contains(&x)` as comparisons, if that is what the call is. It serves floats too.
    pub(super) fn containment(&mut self, call: &ExprMethodCall) -> Option<Result<TokenStream>> {
        let (Expr::Range(range), Some(tested), true) =
            (bare(&call.receiver), call.args.first(), call.method == "contains")
        else {
            return None;
        };
        let (at, tested) = (call.method.span(), if let Expr::Reference(it) = bare(tested) { &it.expr } else { tested });
        let [start, end, x] = ["start", "end", "tested"].map(|name| hidden(name, at));
        let below = if let RangeLimits::Closed(_) = range.limits { quote!(<=) } else { quote!(<) };
        let (first, last) = (range.start.iter(), range.end.iter());
        let above = range.start.as_ref().map(|_| quote_spanned!(at=> & (#start <= #x)));
        let under = range.end.as_ref().map(|_| quote_spanned!(at=> & (#x #below #end)));
        let tests = parse_quote_spanned!(at=> { #(let #start = #first;)* #(let #end = #last;)* let #x = #tested; true #above #under });
        Some(self.value(&tests))
    }
}
