//! Tells which expressions are references. Tracing erases those, but they decide which item rustc resolves.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Block, Expr, Ident, PatIdent, Stmt};

use super::{Local, Lowering, bare};

/// The names that patterns inside an expression bind.
struct Bound(Vec<Ident>);

impl Visit<'_> for Bound {
    fn visit_pat_ident(&mut self, name: &PatIdent) {
        self.0.push(name.ident.clone());
        visit::visit_pat_ident(self, name);
    }
}

/// The expressions that may give `expr` its value.
fn tails(expr: &Expr) -> Vec<&Expr> {
    fn of_block(block: &Block) -> Vec<&Expr> {
        if let Some(Stmt::Expr(tail, None)) = block.stmts.last() { tails(tail) } else { Vec::new() }
    }
    match bare(expr) {
        Expr::Block(block) => of_block(&block.block),
        Expr::If(branch) => {
            let otherwise = branch.else_branch.iter().flat_map(|(_, other)| tails(other));
            of_block(&branch.then_branch).into_iter().chain(otherwise).collect()
        }
        Expr::Match(choice) => choice.arms.iter().flat_map(|arm| tails(&arm.body)).collect(),
        other => vec![other],
    }
}

impl Lowering {
    /// [`Local::Shared`], if the value of `expr` is a `&T`.
    pub(super) fn sharing(&self, expr: &Expr) -> Option<Local> {
        let is_shadowed = |name: &Ident| {
            let mut bound = Bound(Vec::new());
            bound.visit_expr(expr);
            bound.0.contains(name)
        };
        let is_shared = |tail: &Expr| match (tail, self.local(tail)) {
            (Expr::Reference(reference), _) => reference.mutability.is_none(),
            (_, Some((name, Local::Shared | Local::SharedVariable))) => !is_shadowed(&name),
            _ => false,
        };
        tails(expr).into_iter().any(is_shared).then_some(Local::Shared)
    }

    /// The kind of reference that `expr` is written as, if it is one.
    pub(super) fn reference(&self, expr: &Expr) -> Option<Local> {
        match (bare(expr), self.local(expr)) {
            (Expr::Reference(reference), _) if reference.mutability.is_some() => Some(Local::Alias),
            (_, Some((_, kind @ (Local::Alias | Local::Input)))) => Some(kind),
            _ => self.sharing(expr),
        }
    }

    /// An expression whose type says what sort of pointer `expr` is, whose `Val` is `val`, unless it is known to be none.
    pub(super) fn pointer_form(&mut self, expr: &Expr, val: &dyn ToTokens) -> Option<TokenStream> {
        let (rt, at) = (self.rt.clone(), expr.span());
        if self.is_capture(expr) {
            let form = self.ahead_of_closures(at, quote_spanned!(at=> ::gpuarray::__macros::form_of(&#expr)));
            return Some(quote_spanned!(at=> #val.written_as(#form)));
        }
        let form = Local::form(Some(self.reference(expr)?));
        Some(quote!(#rt::resolution::form::<#form>()))
    }
}
