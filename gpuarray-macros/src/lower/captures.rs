//! What a closure takes from outside. It is all captured before the body runs, so a body that is known need not run at all.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Block, Expr, Ident, Item, Stmt, UseTree};

use super::{Lowering, bare, hidden, lints, runtime, starts_upper};

/// The statements that make a closure's captures, and return at once if its body has been traced before.
pub(super) fn recall(captures: &[(Ident, TokenStream)]) -> TokenStream {
    let (rt, lints, args) = (runtime(), lints(), hidden("args", Span::call_site()));
    let (names, values): (Vec<_>, Vec<_>) = captures.iter().map(|(name, value)| (name, value)).unzip();
    quote! {
        #(#[allow(#lints)] let #names = #values;)*
        #[allow(#lints)]
        if #rt::recall_closure(|| {}, &#args, &[#(#names.0),*]) {
            return #rt::Val::recalled();
        }
    }
}

/// The first name in a captured variable, or in the path or variable whose field is captured.
fn first_name(expr: &Expr) -> Option<&Ident> {
    match bare(expr) {
        Expr::Path(path) if path.qself.is_none() => Some(&path.path.segments[0].ident),
        Expr::Field(field) => first_name(&field.base),
        Expr::Unary(unary) => first_name(&unary.expr),
        _ => None,
    }
}

fn imported(tree: &UseTree, parent: Option<&Ident>, names: &mut Vec<Option<Ident>>) {
    match tree {
        UseTree::Path(path) => imported(&path.tree, Some(&path.ident), names),
        UseTree::Name(name) => names.push(Some(parent.filter(|_| name.ident == "self").unwrap_or(&name.ident).clone())),
        UseTree::Rename(rename) => names.push(Some(rename.rename.clone())),
        UseTree::Glob(_) => names.push(None),
        UseTree::Group(group) => group.items.iter().for_each(|tree| imported(tree, parent, names)),
    }
}

impl Lowering {
    /// Notes the items of a block, which can be named anywhere in it.
    pub(super) fn declare_items(&mut self, block: &Block) {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Item(Item::Const(item)) => self.items.push(Some(item.ident.clone())),
                Stmt::Item(Item::Type(item)) => self.items.push(Some(item.ident.clone())),
                Stmt::Item(Item::Use(item)) => imported(&item.tree, None, &mut self.items),
                _ => {}
            }
        }
    }

    /// An expression that mentions an outside variable, moved out of as many inner closures as see the same items.
    pub(super) fn ahead_of_closures(&mut self, at: Span, expr: TokenStream) -> TokenStream {
        let (name, items) = (self.fresh(at), self.items.len());
        let Some(frame) = self.frames.iter_mut().find(|frame| frame.items == items).filter(|_| self.captures) else {
            return expr;
        };
        frame.statements.extend(quote!(let #name = #expr;));
        quote!(#name)
    }

    /// The `Val` of an outside variable or item, or of a field of one.
    pub(super) fn capture(&mut self, expr: &Expr) -> TokenStream {
        let (at, first) = (expr.span(), first_name(expr));
        let capture = quote_spanned!(at=> ::gpuarray::__macros::capture(&#expr));
        let is_declared =
            first.is_some_and(|name| self.items.iter().flatten().any(|item| item.unraw() == name.unraw()));
        // A field may be reached through a `Deref`, which can give another value each time.
        if is_declared && first.is_some_and(starts_upper) && matches!(bare(expr), Expr::Path(_)) {
            return quote_spanned!(at=> ::gpuarray::__macros::capture_item(|| #capture));
        }
        // What may be one of the body's own items is captured where it stands, and the body is then traced each time.
        if !self.captures || is_declared || self.items.contains(&None) || first.is_none() {
            return self.ahead_of_closures(at, capture);
        }
        let name = self.fresh(at);
        self.hoisted.push((name.clone(), capture));
        quote!(#name)
    }
}
