//! `#[cfg]` and `#[cfg_attr]` inside a macro's input, which rustc leaves for the macro to evaluate.
//!
//! Only rustc knows whether a predicate holds. So a macro that finds one expands to two calls of itself, under the
//! predicate and under its negation, and each call has the answer written in. Once every predicate has become
//! `cfg(false)` or has gone, [`strip`] removes what is switched off.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Error, Expr, Meta, Result, Token};

/// The predicate of a `cfg` or `cfg_attr`, given what is inside its brackets, and the attributes that it guards.
fn condition(attribute: TokenStream) -> Option<(TokenStream, Option<Vec<Meta>>)> {
    let Ok(Meta::List(list)) = syn::parse2(attribute) else { return None };
    let mut tokens = list.tokens.into_iter();
    let predicate =
        tokens.by_ref().take_while(|token| !matches!(token, TokenTree::Punct(comma) if comma.as_char() == ','));
    let predicate: TokenStream = predicate.collect();
    if list.path.is_ident("cfg_attr") {
        let guarded = Punctuated::<Meta, Token![,]>::parse_terminated.parse2(tokens.collect()).ok()?;
        return Some((predicate, Some(guarded.into_iter().collect())));
    }
    (list.path.is_ident("cfg") && predicate.to_string() != "false").then_some((predicate, None))
}

/// Writes in the answer to one predicate, wherever it stands. If `asked` is `None`, that is the first one.
fn answer(input: TokenStream, asked: &mut Option<TokenStream>, holds: bool) -> TokenStream {
    let mut out: Vec<TokenTree> = Vec::new();
    for token in input {
        let TokenTree::Group(group) = token else {
            out.push(token);
            continue;
        };
        let is = |back: usize, sign: char| matches!(out.iter().nth_back(back), Some(TokenTree::Punct(punct)) if punct.as_char() == sign);
        let opening = if is(0, '!') && is(1, '#') { 2 } else { usize::from(is(0, '#')) };
        let found =
            (opening > 0 && group.delimiter() == Delimiter::Bracket).then(|| condition(group.stream())).flatten();
        match found.filter(|(found, _)| asked.get_or_insert_with(|| found.clone()).to_string() == found.to_string()) {
            Some((_, guarded)) => {
                let opening = out.split_off(out.len() - opening);
                let left = match (guarded, holds) {
                    (Some(guarded), true) => guarded.iter().map(Meta::to_token_stream).collect(),
                    (None, false) => vec![quote!(cfg(false))],
                    _ => Vec::new(),
                };
                left.iter().for_each(|attribute| out.extend(quote!(#(#opening)* [#attribute])));
            }
            None => {
                let mut inner = Group::new(group.delimiter(), answer(group.stream(), asked, holds));
                inner.set_span(group.span());
                out.push(inner.into());
            }
        }
    }
    out.into_iter().collect()
}

/// If `input` has a predicate to evaluate, the two calls that `again` makes of it, each under its condition.
pub fn ask_rustc(input: &TokenStream, again: impl Fn(TokenStream) -> TokenStream) -> Option<TokenStream> {
    let mut predicate = None;
    let holds = answer(input.clone(), &mut predicate, true);
    predicate.as_ref()?;
    let (holds, fails) = (again(holds), again(answer(input.clone(), &mut predicate, false)));
    Some(quote!(#[cfg(#predicate)] #holds #[cfg(not(#predicate))] #fails))
}

/// Whether a piece of syntax stays, which it does unless it starts with a `#[cfg(false)]`.
fn is_enabled(syntax: &impl ToTokens) -> bool {
    let leading = |input: ParseStream| {
        let attributes = input.call(Attribute::parse_outer)?;
        input.parse::<TokenStream>()?;
        Ok(!attributes.iter().any(|attribute| attribute.path().is_ident("cfg")))
    };
    leading.parse2(syntax.to_token_stream()).unwrap_or(true)
}

/// Removes what is switched off from each list that Rust allows it in. One that is left over is an error.
pub struct Strip(Result<()>);

/// Lets `visit`, which is a method of [`VisitMut`], strip `syntax`.
pub fn strip<T: ToTokens>(mut syntax: T, visit: fn(&mut Strip, &mut T)) -> Result<T> {
    let mut strip = Strip(Ok(()));
    // Most input has no such attribute, and looking for one in each list takes far longer.
    if syntax.to_token_stream().to_string().contains("cfg") {
        visit(&mut strip, &mut syntax);
    }
    strip.0.map(|()| syntax)
}

/// The arguments of a macro call, without what is switched off.
pub fn arguments(input: TokenStream) -> Result<Vec<Expr>> {
    let all = Punctuated::<Expr, Token![,]>::parse_terminated.parse2(input)?;
    all.into_iter().filter(is_enabled).map(|argument| strip(argument, Strip::visit_expr_mut)).collect()
}

macro_rules! lists {
    ($($visit:ident $node:ident.$list:ident;)*) => {$(
        fn $visit(&mut self, node: &mut syn::$node) {
            node.$list = std::mem::take(&mut node.$list).into_iter().filter(is_enabled).collect();
            visit_mut::$visit(self, node);
        }
    )*};
}

impl VisitMut for Strip {
    lists! {
        visit_block_mut Block.stmts;
        visit_expr_array_mut ExprArray.elems;
        visit_expr_call_mut ExprCall.args;
        visit_expr_closure_mut ExprClosure.inputs;
        visit_expr_match_mut ExprMatch.arms;
        visit_expr_method_call_mut ExprMethodCall.args;
        visit_expr_tuple_mut ExprTuple.elems;
        visit_generics_mut Generics.params;
        visit_item_impl_mut ItemImpl.items;
        visit_pat_struct_mut PatStruct.fields;
        visit_signature_mut Signature.inputs;
    }

    fn visit_expr_struct_mut(&mut self, node: &mut syn::ExprStruct) {
        // Each field keeps its comma, without which `..rest` would be printed as a range.
        node.fields = std::mem::take(&mut node.fields).into_pairs().filter(|field| is_enabled(field.value())).collect();
        visit_mut::visit_expr_struct_mut(self, node);
    }

    fn visit_attribute_mut(&mut self, attribute: &mut Attribute) {
        if attribute.path().is_ident("cfg") {
            self.0 = Err(Error::new_spanned(attribute, "`#[cfg]` cannot stand here; put it on a statement or a block"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rest_of_a_struct_stays_apart_from_its_fields() {
        let given = quote!(Pair {
            a: 1,
            #[cfg(false)]
            b: 2,
            ..other
        });
        let stripped = arguments(given).unwrap().remove(0);
        assert_eq!(stripped.to_token_stream().to_string(), quote!(Pair { a: 1, ..other }).to_string());
    }
}
