//! Patterns: taking a value apart, binding its parts, and testing them.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Ident, Pat, PatIdent, RangeLimits, Result, Token, Type};

use super::{Local, Lowering, hidden, member_name, referent, refuse, starts_upper, variable};

/// The conditions under which a pattern fits. `None` where it must always fit, as in a `let`.
type Tests<'a> = Option<&'a mut Vec<TokenStream>>;

/// Whether a name in a `match` is spelled as a constant. rustc refuses the expansion if that is the wrong guess.
fn is_constant(name: &PatIdent) -> bool {
    starts_upper(&name.ident) && name.subpat.is_none() && name.mutability.is_none() && name.by_ref.is_none()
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
                tests.push(compare(quote!(Eq), &quote_spanned!(at=> const { #name })))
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
                    Local::Value | Local::Shared | Local::Input | Local::Array => quote!(value),
                };
                let ident = variable(&name.ident);
                out.extend(quote_spanned!(at=> let #ident = #whole.#method();));
                if self.is_program {
                    let text = name.ident.unraw().to_string();
                    out.extend(quote!(#rt::procedure::named(#ident.0, #text);));
                }
                self.locals.push((name.ident.clone(), kind));
            }
            (Pat::Tuple(tuple), _) => out.extend(self.positions(
                &whole,
                &tuple.elems,
                inherited,
                tests,
                |slots| quote_spanned!(at=> (#slots)),
            )?),
            (Pat::Slice(slice), _) => out.extend(self.positions(
                &whole,
                &slice.elems,
                inherited,
                tests,
                |slots| quote_spanned!(at=> [#slots]),
            )?),
            (Pat::TupleStruct(record), _) => {
                let path = &record.path;
                out.extend(self.positions(
                    &whole,
                    &record.elems,
                    inherited,
                    tests,
                    |slots| quote_spanned!(at=> #path(#slots)),
                )?);
            }
            (Pat::Struct(record), _) => {
                for field in &record.fields {
                    let (path, member, item) = (&record.path, &field.member, hidden("item", field.span()));
                    let (witness, name) = (
                        quote_spanned!(at=> { let #path { #member: #item, .. } = #whole.host(); #item }),
                        member_name(member),
                    );
                    let part = self.typed(field.span(), witness, quote!(field(#whole.0, #name)));
                    out.extend(self.destructure(&field.pat, part, inherited, tests.as_deref_mut())?);
                }
            }
            (Pat::Lit(literal), Some(tests)) => tests.push(compare(quote!(Eq), literal)),
            (Pat::Path(path), Some(tests)) => tests.push(compare(quote!(Eq), path)),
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
                        "in a device closure, a `|` pattern cannot bind names; write `name @ (a | b)`, or one arm for each",
                    );
                }
                tests.push(any);
            }
            _ => {
                return refuse(
                    pattern,
                    "this pattern cannot be used here in a device closure; use names, `_`, tuples, arrays and structs, and in a `match` literals and ranges too",
                );
            }
        }
        Ok(out)
    }

    /// Takes a tuple, array or tuple struct apart. `shape` puts its brackets around a list of patterns.
    fn positions(
        &mut self,
        whole: &Ident,
        parts: &Punctuated<Pat, Token![,]>,
        kind: Option<Local>,
        mut tests: Tests,
        shape: impl Fn(TokenStream) -> TokenStream,
    ) -> Result<TokenStream> {
        let rest = parts.iter().position(|part| matches!(part, Pat::Rest(_)));
        let mut out = TokenStream::new();
        for (k, pattern) in parts.iter().enumerate().filter(|&(k, _)| Some(k) != rest) {
            let part = self.position(whole, k, parts.len(), rest, &shape);
            out.extend(self.destructure(pattern, part, kind, tests.as_deref_mut())?);
        }
        Ok(out)
    }

    /// The part of `whole` that pattern `k` of `count` stands for, where pattern `rest` is `..`.
    pub(super) fn position(
        &mut self,
        whole: &Ident,
        k: usize,
        count: usize,
        rest: Option<usize>,
        shape: impl Fn(TokenStream) -> TokenStream,
    ) -> TokenStream {
        let (at, item) = (whole.span(), hidden("item", whole.span()));
        let slots = (0..count).map(|n| {
            if n == k {
                quote!(#item)
            } else if Some(n) == rest {
                quote!(..)
            } else {
                quote!(_)
            }
        });
        let (pattern, from_end) = (shape(quote!(#(#slots,)*)), rest.is_some_and(|rest| k > rest));
        let k = if from_end { count - 1 - k } else { k };
        self.typed(
            at,
            quote_spanned!(at=> { let #pattern = #whole.host(); #item }),
            quote!(position(#whole.0, #k, #from_end)),
        )
    }
}
