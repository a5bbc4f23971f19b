//! Patterns: taking a value apart, binding its parts, and testing them.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::visit_mut::{self, VisitMut};
use syn::{Ident, Pat, PatIdent, RangeLimits, Result, Token, Type};

use super::{Local, Lowering, hidden, member_name, referent, refuse, starts_upper, variable};

/// The conditions under which a pattern fits. `None` where it must always fit, as in a `let`.
type Tests<'a> = Option<&'a mut Vec<TokenStream>>;

/// Whether a name in a `match` is spelled as a constant. rustc refuses the expansion if that is the wrong guess.
fn is_constant(name: &PatIdent) -> bool {
    starts_upper(&name.ident) && name.subpat.is_none() && name.mutability.is_none() && name.by_ref.is_none()
}

pub(super) fn binds_names(pattern: &Pat) -> bool {
    struct Search(bool);
    impl Visit<'_> for Search {
        fn visit_pat_ident(&mut self, name: &PatIdent) {
            self.0 |= !is_constant(name);
            visit::visit_pat_ident(self, name);
        }
    }
    let mut search = Search(false);
    search.visit_pat(pattern);
    search.0
}

/// The pattern for a witness, in which references are erased.
pub(super) fn without_references(pattern: &Pat) -> Pat {
    struct Erase;
    impl VisitMut for Erase {
        fn visit_pat_mut(&mut self, pattern: &mut Pat) {
            visit_mut::visit_pat_mut(self, pattern);
            if let Pat::Reference(reference) = pattern {
                *pattern = (*reference.pat).clone();
            }
        }
    }
    let mut pattern = pattern.clone();
    Erase.visit_pat_mut(&mut pattern);
    pattern
}

/// The expression for the name `item` in `pattern`, which `whole` must fit unless the pattern is being tested.
fn part_in_witness(whole: &Ident, pattern: TokenStream, item: &Ident, is_tested: bool) -> TokenStream {
    match is_tested {
        true => quote_spanned!(whole.span()=> match #whole.host() { #pattern => #item, _ => loop {} }),
        false => quote_spanned!(whole.span()=> { let #pattern = #whole.host(); #item }),
    }
}

impl Lowering {
    /// `let pattern: ty = value;`.
    pub(super) fn bind_typed(
        &mut self,
        pattern: &Pat,
        ty: Option<&Type>,
        value: TokenStream,
        kind: Option<Local>,
    ) -> Result<TokenStream> {
        let Some(ty) = ty else { return self.destructure(pattern, value, kind, None) };
        let (whole, rt, element) = (self.fresh(ty.span()), self.rt.clone(), referent(ty));
        let bindings = self.destructure(pattern, quote!(#whole), kind.or(Local::of_type(ty)), None)?;
        Ok(quote!(let #whole: #rt::Val<#element> = #value; #bindings))
    }

    /// The statements that bind the pattern's names to the parts of `value`.
    pub(super) fn destructure(
        &mut self,
        pattern: &Pat,
        value: TokenStream,
        kind: Option<Local>,
        mut tests: Tests,
    ) -> Result<TokenStream> {
        let (at, rt) = (pattern.span(), self.rt.clone());
        let whole = self.fresh(at);
        let compare = |marker: TokenStream, constant: &dyn ToTokens| quote_spanned!(at=> #rt::op::test(#rt::op::#marker, #whole, #rt::constant(&#constant)));
        let equals = |constant: &dyn ToTokens| quote_spanned!(at=> #rt::op::fits(#whole, #rt::constant(&#constant)));
        // A name that is declared without a value is assigned later, each part for itself.
        let inherited = kind.filter(|&kind| kind != Local::Array);
        let mut out = quote!(let #whole = #value;);
        match (pattern, tests.as_deref_mut()) {
            (Pat::Wild(_), _) => {}
            (Pat::Paren(inner), _) => out.extend(self.destructure(&inner.pat, quote!(#whole), kind, tests)?),
            (Pat::Reference(inner), _) => out.extend(self.destructure(&inner.pat, quote!(#whole), None, tests)?),
            (Pat::Ident(name), Some(tests)) if is_constant(name) => {
                // `const` keeps a variable of this name from standing in, where the pattern would bind it anew.
                let name = &name.ident;
                tests.push(equals(&quote_spanned!(at=> const { #name })))
            }
            (Pat::Ident(name), _) => {
                if let Some(token) = name.by_ref {
                    return refuse(token, "`ref` cannot be used in a device closure; bind the value, which is a copy");
                }
                if let Some((_, inner)) = &name.subpat {
                    out.extend(self.destructure(inner, quote!(#whole), kind, tests)?);
                }
                let kind = match kind {
                    None if name.mutability.is_some() => Local::Variable,
                    Some(Local::Shared) if name.mutability.is_some() => Local::SharedVariable,
                    _ => kind.unwrap_or(Local::Value),
                };
                let method = match kind {
                    Local::Variable | Local::SharedVariable => quote!(local),
                    Local::Alias => quote!(alias),
                    _ => quote!(value),
                };
                let ident = variable(&name.ident);
                out.extend(quote_spanned!(at=> let #ident = #whole.#method();));
                if self.is_program {
                    let text = name.ident.unraw().to_string();
                    out.extend(quote!(#rt::procedure::named(#ident.0, #text);));
                }
                self.locals.push((name.ident.clone(), kind));
            }
            (Pat::Tuple(tuple), _) => {
                let shape = |slots| quote_spanned!(at=> (#slots));
                out.extend(self.positions([&whole; 2], &tuple.elems, inherited, tests, shape)?)
            }
            (Pat::Slice(slice), _) => {
                let shape = |slots| quote_spanned!(at=> [#slots]);
                out.extend(self.positions([&whole; 2], &slice.elems, inherited, tests, shape)?)
            }
            (Pat::TupleStruct(syn::PatTupleStruct { path, elems, .. }), _) => {
                let fields = self.variant(&whole, path, &mut out, tests.as_deref_mut());
                let shape = |slots| quote_spanned!(at=> #path(#slots));
                out.extend(self.positions([&whole, &fields], elems, inherited, tests, shape)?);
            }
            (Pat::Struct(syn::PatStruct { path, fields: patterns, .. }), _) => {
                let fields = self.variant(&whole, path, &mut out, tests.as_deref_mut());
                for field in patterns {
                    let (member, item) = (&field.member, hidden("item", field.span()));
                    let pattern = quote_spanned!(at=> #path { #member: #item, .. });
                    let (witness, name) =
                        (part_in_witness(&whole, pattern, &item, tests.is_some()), member_name(member));
                    let part = self.typed(field.span(), witness, quote!(field(#fields.0, #name)));
                    out.extend(self.destructure(&field.pat, part, inherited, tests.as_deref_mut())?);
                }
            }
            (Pat::Lit(literal), Some(tests)) => tests.push(equals(literal)),
            (Pat::Path(path), Some(tests)) => tests.push(equals(path)),
            (Pat::Range(range), Some(tests)) => {
                let below = if matches!(range.limits, RangeLimits::Closed(_)) { quote!(Le) } else { quote!(Lt) };
                tests.extend(range.start.as_ref().map(|start| compare(quote!(Ge), start)));
                tests.extend(range.end.as_ref().map(|end| compare(below, end)));
            }
            (Pat::Or(choices), Some(tests)) => {
                let (bound, mut any) = (self.locals.len(), quote!(#rt::constant(&false)));
                let (earlier, mut ways) = (self.ways.len(), Vec::new());
                for case in &choices.cases {
                    let mut all = Vec::new();
                    out.extend(self.destructure(case, quote!(#whole), None, Some(&mut all))?);
                    any = quote!(#any.or(#rt::constant(&true)#(.and(#all))*));
                    let inner = self.ways.split_off(earlier);
                    ways.push(quote!(#rt::Ways::of(&[#(#all),*])#(.times(#inner))*));
                }
                self.ways.extend(ways.into_iter().reduce(|sum, next| quote!(#sum.plus(#next))));
                if self.locals.len() > bound {
                    return refuse(
                        pattern,
                        "in a device closure, a `|` that binds names must be the whole pattern of an arm; write one arm for each",
                    );
                }
                tests.push(any);
            }
            _ => {
                return refuse(
                    pattern,
                    "this pattern cannot be used here in a device closure; use names, `_`, tuples, arrays, structs and variants, and where it is tested literals and ranges too",
                );
            }
        }
        Ok(out)
    }

    /// Declares what holds the fields of the struct or the variant at `path`, and tests that `whole` is one.
    fn variant(&mut self, whole: &Ident, path: &syn::Path, out: &mut TokenStream, tests: Tests) -> Ident {
        let (at, [fields, fits, value]) = (path.span(), [(); 3].map(|()| self.fresh(path.span())));
        out.extend(quote_spanned!(at=>
            let (#fields, #fits) = #whole.variant(|#value| match #value { #path { .. } => true, _ => false });
        ));
        tests.into_iter().for_each(|tests| tests.push(quote!(#fits)));
        fields
    }

    /// Takes a tuple, array or tuple struct apart, whose parts are in `fields`. `shape` puts its brackets around some patterns.
    fn positions(
        &mut self,
        [whole, fields]: [&Ident; 2],
        parts: &Punctuated<Pat, Token![,]>,
        kind: Option<Local>,
        mut tests: Tests,
        shape: impl Fn(TokenStream) -> TokenStream,
    ) -> Result<TokenStream> {
        let rest = parts.iter().position(|part| matches!(part, Pat::Rest(_)));
        let (mut out, item) = (TokenStream::new(), hidden("item", whole.span()));
        for (k, pattern) in parts.iter().enumerate().filter(|&(k, _)| Some(k) != rest) {
            let witness = part_in_witness(whole, shape(slots(&item, k, parts.len(), rest)), &item, tests.is_some());
            let from_end = rest.is_some_and(|rest| k > rest);
            let k = if from_end { parts.len() - 1 - k } else { k };
            let part = self.typed(whole.span(), witness, quote!(position(#fields.0, #k, #from_end)));
            out.extend(self.destructure(pattern, part, kind, tests.as_deref_mut())?);
        }
        Ok(out)
    }

    /// Part `k` of the `count` in `whole`.
    pub(super) fn position(
        &mut self,
        whole: &Ident,
        k: usize,
        count: usize,
        shape: impl Fn(TokenStream) -> TokenStream,
    ) -> TokenStream {
        let item = hidden("item", whole.span());
        let witness = part_in_witness(whole, shape(slots(&item, k, count, None)), &item, false);
        self.typed(whole.span(), witness, quote!(position(#whole.0, #k, false)))
    }
}

/// A list of `count` patterns, of which number `k` is `item` and number `rest` is `..`.
fn slots(item: &Ident, k: usize, count: usize, rest: Option<usize>) -> TokenStream {
    let slot = |n| match n {
        _ if n == k => quote!(#item,),
        _ if Some(n) == rest => quote!(..,),
        _ => quote!(_,),
    };
    (0..count).map(slot).collect()
}
