//! Branches: `if`, `match`, and the other ways to test a pattern.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Arm, BinOp, Expr, ExprBinary, ExprIf, ExprMatch, ExprTry, Ident, Pat, Result, Type, parse_quote_spanned};

use super::effects::may_act;
use super::patterns::{binds_names, without_references};
use super::{Local, Lowering, as_expr, bare, hidden, referent};

/// The conditions that `&&` joins.
fn conjuncts(cond: &Expr) -> Vec<&Expr> {
    match cond {
        Expr::Binary(ExprBinary { left, op: BinOp::And(_), right, .. }) => [conjuncts(left), conjuncts(right)].concat(),
        _ => vec![cond],
    }
}

pub(super) fn tests_pattern(cond: &Expr) -> bool {
    conjuncts(cond).iter().any(|part| matches!(bare(part), Expr::Let(_)))
}

/// An arm's patterns. Each alternative that binds names is an arm of its own.
fn alternatives(arm: &Arm) -> Vec<(&Pat, &Arm)> {
    match &arm.pat {
        Pat::Or(choices) if binds_names(&arm.pat) => choices.cases.iter().map(|case| (case, arm)).collect(),
        pattern => vec![(pattern, arm)],
    }
}

impl Lowering {
    pub(super) fn branch(&mut self, branch: &ExprIf, valued: bool) -> Result<TokenStream> {
        let (at, then, otherwise) =
            (branch.if_token.span, &branch.then_branch, branch.else_branch.as_ref().map(|(_, other)| &**other));
        if let Expr::Let(test) = bare(&branch.cond) {
            let (pattern, value) = (&test.pat, &test.expr);
            return self
                .choice(&parse_quote_spanned!(at=> match (#value) { #pattern => #then, _ => { #otherwise } }), valued);
        }
        if tests_pattern(&branch.cond) {
            return self.chain(branch, valued);
        }
        let (rt, cond, join) = (self.rt.clone(), self.value(&branch.cond)?, valued.then(|| self.fresh(at)));
        let then = self.either(&as_expr(then), join.as_ref())?;
        let otherwise = otherwise
            .map(|other| self.either(other, join.as_ref()))
            .transpose()?
            .map(|other| quote!(#rt::otherwise(); #other));
        let opened = quote_spanned!(branch.cond.span()=> #rt::branch(#cond); #then #otherwise);
        Ok(match join {
            Some(join) => quote!({ let #join = #rt::Join::branches(); #opened #join.end() }),
            None => quote!({ #opened #rt::end() }),
        })
    }

    /// An `if` whose conditions include a `let`.
    fn chain(&mut self, branch: &ExprIf, valued: bool) -> Result<TokenStream> {
        let (rt, at) = (self.rt.clone(), branch.if_token.span);
        let [join, passed] = [(); 2].map(|()| self.fresh(at));
        let then = self.scoped(|this| {
            let mut out = TokenStream::new();
            for part in conjuncts(&branch.cond) {
                let (bindings, tests) = match bare(part) {
                    Expr::Let(test) => this.test(&test.pat, None, &test.expr)?,
                    _ => (quote!(), vec![this.value(part)?]),
                };
                out.extend(quote!(#bindings #(#passed.require(#tests);)*));
            }
            out.extend(this.either(&as_expr(&branch.then_branch), valued.then_some(&join))?);
            Ok(out)
        })?;
        let otherwise = branch.else_branch.as_ref().map(|(_, other)| self.either(other, valued.then_some(&join)));
        let (otherwise, ty) = (otherwise.transpose()?, (!valued).then(|| quote!(::<()>)));
        Ok(quote_spanned!(at=> {
            let (#join, mut #passed) = (#rt::Join #ty::scope(), #rt::Tests::default());
            { #then }
            #join.leave();
            #passed.end();
            #otherwise
            #join.end()
        }))
    }

    /// What a pattern is tested against, and the kind of the names that it binds.
    fn subject(&mut self, expr: &Expr) -> Result<(TokenStream, Option<Local>)> {
        let place = match (bare(expr), self.reference(expr)) {
            (Expr::Reference(reference), Some(Local::Alias)) => self.mutable_place(&reference.expr, true)?,
            (_, Some(Local::Alias)) => self.place(expr)?,
            _ => return Ok((self.value(expr)?, self.sharing(expr))),
        };
        Ok((quote!(#place.alias()), Some(Local::Alias)))
    }

    /// The statements that bind a pattern's names to the parts of `value`, and the conditions under which it fits.
    fn test(&mut self, pattern: &Pat, ty: Option<&Type>, value: &Expr) -> Result<(TokenStream, Vec<TokenStream>)> {
        let ((subject, kind), whole, mut tests) = (self.subject(value)?, self.fresh(value.span()), Vec::new());
        let (bindings, plain) =
            (self.destructure(pattern, quote!(#whole), kind, Some(&mut tests))?, without_references(pattern));
        self.ways.clear();
        let (rt, ty) = (&self.rt, ty.map(referent).into_iter());
        let statements = quote! {
            let #whole #(: #rt::Val<#ty>)* = #subject;
            #[allow(unused_variables)]
            if false { match #whole.host() { #plain => {}, _ => {} } }
            #bindings
        };
        Ok((statements, tests))
    }

    /// `let pattern: ty = value else { otherwise };`.
    pub(super) fn let_else(
        &mut self,
        pattern: &Pat,
        ty: Option<&Type>,
        value: &Expr,
        otherwise: &Expr,
    ) -> Result<TokenStream> {
        // The block cannot see the pattern's names, so it is written ahead of them.
        let (rt, leave, name) = (self.rt.clone(), self.value(otherwise)?, self.fresh(otherwise.span()));
        let (bindings, tests) = self.test(pattern, ty, value)?;
        let must_leave = (!super::never::diverges(otherwise))
            .then(|| syn::Error::new_spanned(otherwise, "end this with `return`, `break`, `continue` or `panic!`"));
        must_leave.map_or(Ok(quote!(let #name = || #leave; #bindings #rt::unless(&[#(#tests),*], #name);)), Err)
    }

    /// `value?`, which only an `Option` can take.
    pub(super) fn tried(&mut self, tried: &ExprTry) -> Result<TokenStream> {
        let (at, value) = (tried.question_token.span, &tried.expr);
        let (inner, option) = (hidden("inner", at), quote_spanned!(at=> ::core::option::Option));
        self.choice(
            &parse_quote_spanned!(at=> match (#value) { #option::Some(#inner) => #inner, _ => return #option::None }),
            true,
        )
    }

    /// `a && b` is `if a { b } else { false }`, so a fault in `b` counts only if `b` is reached.
    pub(super) fn short_circuit(&mut self, binary: &ExprBinary) -> Result<TokenStream> {
        let (a, b, at) = (&binary.left, &binary.right, binary.op.span());
        if let Expr::Let(test) = bare(a) {
            return self.value(&Expr::Let(test.clone()));
        }
        let branch = match binary.op {
            BinOp::And(_) => parse_quote_spanned!(at=> if (#a) { (#b) } else { false }),
            _ => parse_quote_spanned!(at=> if (#a) { true } else { (#b) }),
        };
        self.branch(&branch, true)
    }

    /// Each arm tests its pattern, then its guard, and leaves the scope when it has run.
    pub(super) fn choice(&mut self, choice: &ExprMatch, valued: bool) -> Result<TokenStream> {
        let (rt, at) = (self.rt.clone(), choice.match_token.span);
        let ((subject, kind), whole, join) =
            (self.subject(&choice.expr)?, self.fresh(choice.expr.span()), self.fresh(at));
        let (all, mut arms) = (Vec::from_iter(choice.arms.iter().flat_map(alternatives)), TokenStream::new());
        for (k, &(pattern, arm)) in all.iter().enumerate() {
            let is_last = k + 1 == all.len();
            arms.extend(self.scoped(|this| this.arm((&whole, kind), pattern, arm, is_last, (&join, valued)))?);
        }
        let witness = choice.arms.iter().map(|arm| {
            let (pattern, guard) = (without_references(&arm.pat), arm.guard.as_ref().map(|_| quote!(if false)));
            quote!(#pattern #guard => {})
        });
        let ty = (!valued).then(|| quote!(::<()>));
        Ok(quote_spanned!(at=> {
            let #whole = #subject;
            #[allow(unused_variables)]
            if false { match #whole.host() { #(#witness)* } }
            let #join = #rt::Join #ty::scope();
            #arms
            #join.end()
        }))
    }

    fn arm(
        &mut self,
        (whole, kind): (&Ident, Option<Local>),
        pattern: &Pat,
        arm: &Arm,
        is_last: bool,
        (join, valued): (&Ident, bool),
    ) -> Result<TokenStream> {
        let mut tests = Vec::new();
        let bindings = self.destructure(pattern, quote!(#whole), kind, Some(&mut tests))?;
        // The match is exhaustive, so whatever reaches the last arm fits it.
        if is_last && arm.guard.is_none() {
            tests.clear();
        }
        let ways = std::mem::take(&mut self.ways).into_iter().reduce(|all, next| quote!(#all.times(#next)));
        if let Some((_, guard)) = &arm.guard {
            let holds = self.value(guard)?;
            tests.push(match ways.filter(|_| may_act(guard)) {
                Some(ways) => quote!(#ways.attempt(|| #holds)),
                None => holds,
            });
        }
        let (body, passed, rt) = (self.either(&arm.body, valued.then_some(join))?, self.fresh(arm.span()), &self.rt);
        Ok(quote!({
            #bindings
            let mut #passed = #rt::Tests::default();
            #(#passed.require(#tests);)*
            #body
            #join.leave();
            #passed.end();
        }))
    }
}
