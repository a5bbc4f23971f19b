//! Blocks, statements and loops.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Block, Expr, Ident, Item, Label, Lifetime, Pat, Result, Stmt, parse_quote_spanned};

use super::choices::tests_pattern;
use super::macros::{self, macro_name, matches_as_match};
use super::never::{block_diverges, diverges};
use super::values::assigns;
use super::{Exit, Local, Lowering, bare, refuse};

/// The variable for a label's `Join`. It has the label's hygiene, so rustc tells two labels apart as it would in Rust.
fn join_of_label(label: &Lifetime) -> Ident {
    format_ident!("__label_{}", label.ident, span = label.ident.span())
}

impl Lowering {
    /// The value of a construct that steers, or that is run only for its effect.
    pub(super) fn flow_value(&mut self, expr: &Expr) -> Result<TokenStream> {
        let (rt, at) = (self.rt.clone(), expr.span());
        match expr {
            Expr::Block(block) if block.label.is_none() => self.block(&block.block, true),
            Expr::Block(block) => self.enclosed(&block.label, false, |this, join| {
                let value = this.block(&block.block, true)?;
                Ok(quote!(let #join = #rt::Join::scope(); #join.set(#value);))
            }),
            Expr::If(branch) if branch.else_branch.is_some() => self.branch(branch, true),
            Expr::Match(choice) => self.choice(choice, true),
            Expr::Loop(repeat) => self.enclosed(&repeat.label, true, |this, join| {
                let body = this.block(&repeat.body, false)?;
                Ok(quote!(let #join = #rt::Join::repeat(); #body))
            }),
            Expr::Macro(call) if macro_name(&call.mac) == "matches" => {
                let (witness, value) = (macros::witness(&call.mac)?, self.choice(&matches_as_match(&call.mac)?, true)?);
                Ok(quote!({ #witness #value }))
            }
            Expr::Macro(call) if macro_name(&call.mac) == "dbg" => self.debug(&call.mac),
            Expr::Macro(call) if macro_name(&call.mac) == "cfg" => {
                let witness = macros::witness(&call.mac)?;
                Ok(quote!({ #witness #rt::constant(&#call) }))
            }
            Expr::If(_)
            | Expr::While(_)
            | Expr::ForLoop(_)
            | Expr::Assign(_)
            | Expr::Binary(_)
            | Expr::Macro(_)
            | Expr::Return(_)
            | Expr::Break(_)
            | Expr::Continue(_) => {
                let (effect, value) = (self.effect(expr)?, if diverges(expr) { quote!(never) } else { quote!(unit) });
                Ok(quote_spanned!(at=> { #effect #rt::#value() }))
            }
            _ => refuse(expr, "this cannot be used in a device closure; compute it in a `let` before the closure"),
        }
    }

    /// The expression as statements, with its value thrown away.
    pub(super) fn effect(&mut self, expr: &Expr) -> Result<TokenStream> {
        let (rt, expr) = (self.rt.clone(), bare(expr));
        let tokens = match expr {
            Expr::Block(block) if block.label.is_none() => self.block(&block.block, false)?,
            Expr::Block(_) | Expr::Loop(_) => {
                let (value, ty) = (self.value(expr)?, diverges(expr).then(|| quote!(: #rt::Val<()>)));
                quote!(let _ #ty = #value)
            }
            Expr::If(branch) => self.branch(branch, false)?,
            Expr::Match(choice) => self.choice(choice, false)?,
            Expr::While(syn::ExprWhile { label, cond, body, while_token, .. }) if tests_pattern(cond) => {
                self.effect(&parse_quote_spanned!(while_token.span=> #label loop { if #cond #body else { break; } }))?
            }
            Expr::While(repeat) => self.enclosed(&repeat.label, true, |this, join| {
                let (cond, body) = (this.value(&repeat.cond)?, this.block(&repeat.body, false)?);
                Ok(quote!(let #join = #rt::Join::<()>::repeat(); #join.leave_unless(#cond); #body))
            })?,
            Expr::ForLoop(repeat) => {
                let (at, kinds) = (repeat.expr.span(), self.item_of(&repeat.expr));
                let (items, item) = (self.iterable(&repeat.expr)?, self.fresh(repeat.pat.span()));
                let here = self.here(at);
                let begin = quote_spanned!(at=> { let #item = #items; #here ::gpuarray::__macros::begin_for(#item) });
                self.enclosed(&repeat.label, true, |this, join| {
                    let (binding, body) =
                        (this.bind_item(&repeat.pat, quote!(#item), &kinds)?, this.block(&repeat.body, false)?);
                    Ok(quote!(let (#join, #item) = #begin; #binding #body))
                })?
            }
            Expr::Break(exit) => {
                let join = self.exit(expr, exit.label.as_ref())?;
                self.leave(&join, exit.expr.as_deref())?
            }
            Expr::Continue(exit) => {
                let join = self.exit(expr, exit.label.as_ref())?;
                quote!(#join.again())
            }
            Expr::Return(exit) => {
                let join = self.returns.get_or_insert_with(|| super::hidden("return", exit.span())).clone();
                self.leave(&join, exit.expr.as_deref())?
            }
            Expr::Assign(assign) => {
                let value = self.value(&assign.right)?;
                self.assignment(&assign.left, value)?
            }
            Expr::Binary(binary) if assigns(&binary.op) => self.compound_assignment(binary)?,
            Expr::Macro(call) if super::printing::prints(&call.mac) => self.print(&call.mac)?,
            Expr::Macro(call) if !["matches", "cfg", "dbg"].contains(&&*macro_name(&call.mac)) => {
                self.assertion(&call.mac)?
            }
            _ => self.value(expr)?,
        };
        Ok(quote!(#tokens;))
    }

    pub(super) fn either(&mut self, expr: &Expr, join: Option<&Ident>) -> Result<TokenStream> {
        let Some(join) = join else { return self.effect(expr) };
        let value = self.value(expr)?;
        Ok(quote_spanned!(expr.span()=> #join.set(#value);))
    }

    pub(super) fn block(&mut self, block: &Block, valued: bool) -> Result<TokenStream> {
        self.scoped(|this| {
            let (mut stmts, mut tail) = (TokenStream::new(), None);
            this.declare_items(block);
            for (k, stmt) in block.stmts.iter().enumerate() {
                match stmt {
                    Stmt::Expr(expr, None) if valued && k + 1 == block.stmts.len() => tail = Some(this.value(expr)?),
                    Stmt::Expr(expr, _) => stmts.extend(this.effect(expr)?),
                    Stmt::Local(local) => stmts.extend(this.declaration(local)?),
                    Stmt::Macro(call) => stmts.extend(
                        this.effect(&Expr::Macro(syn::ExprMacro { attrs: Vec::new(), mac: call.mac.clone() }))?,
                    ),
                    Stmt::Item(item @ (Item::Const(_) | Item::Use(_) | Item::Type(_))) => stmts.extend(quote!(#item)),
                    Stmt::Item(item) => {
                        return refuse(
                            item,
                            "define this outside the closure; a function that it calls needs `#[device]`",
                        );
                    }
                }
            }
            let (rt, none) = (&this.rt, if block_diverges(block) { quote!(never) } else { quote!(unit) });
            let tail = tail.or_else(|| valued.then(|| quote_spanned!(block.span()=> #rt::#none())));
            Ok(quote!({ #stmts #tail }))
        })
    }

    pub(super) fn declaration(&mut self, local: &syn::Local) -> Result<TokenStream> {
        let (pattern, ty) =
            if let Pat::Type(typed) = &local.pat { (&*typed.pat, Some(&*typed.ty)) } else { (&local.pat, None) };
        let Some(init) = &local.init else {
            let rt = &self.rt;
            return self.bind_typed(pattern, ty, quote!(#rt::never()), Some(Local::Variable));
        };
        if let Some((_, otherwise)) = &init.diverge {
            return self.let_else(pattern, ty, &init.expr, otherwise);
        }
        // Bound one by one, the parts of `let (a, b) = (x, y)` need not be elements: they may be arrays.
        if let (Pat::Tuple(patterns), Expr::Tuple(parts), None) = (pattern, bare(&init.expr), ty)
            && patterns.elems.len() == parts.elems.len()
            && !patterns.elems.iter().any(|pattern| matches!(pattern, Pat::Rest(_)))
        {
            let (names, values) = self.named_values(parts.elems.iter())?;
            let kinds: Vec<_> = parts.elems.iter().map(|part| self.sharing(part)).collect();
            let each = patterns.elems.iter().zip(&names).zip(kinds);
            let each = each.map(|((pattern, name), kind)| self.bind_typed(pattern, None, quote!(#name), kind));
            let bindings = each.collect::<Result<TokenStream>>()?;
            return Ok(quote!(#(let #names = #values;)* #bindings));
        }
        let (value, kind) = match (bare(&init.expr), self.local(&init.expr)) {
            (Expr::Reference(reference), _) if reference.mutability.is_some() => {
                (self.mutable_place(&reference.expr, false)?, Some(Local::Alias))
            }
            (Expr::Closure(closure), _) => (self.closure(closure)?, Some(Local::Function(closure.inputs.len()))),
            (
                _,
                Some((name, kind @ (Local::Shared | Local::Input | Local::Alias | Local::Array | Local::Function(_)))),
            ) => (quote!(#name), Some(kind)),
            _ => (self.value(&init.expr)?, self.sharing(&init.expr)),
        };
        self.bind_typed(pattern, ty, value, kind)
    }

    /// A loop or labelled block, which `open` opens as `join` and fills.
    fn enclosed(
        &mut self,
        label: &Option<Label>,
        is_loop: bool,
        open: impl FnOnce(&mut Self, &Ident) -> Result<TokenStream>,
    ) -> Result<TokenStream> {
        let label = label.as_ref().map(|label| &label.name);
        let join = label.map_or_else(|| self.fresh(Span::call_site()), join_of_label);
        self.exits.push(Exit { label: label.map(|label| label.ident.clone()), join: join.clone(), is_loop });
        let opened = self.scoped(|this| open(this, &join));
        self.exits.pop();
        let opened = opened?;
        Ok(quote!({ #opened; #join.end() }))
    }

    fn exit(&self, expr: &Expr, label: Option<&Lifetime>) -> Result<Ident> {
        let named = |exit: &&Exit| label.map_or(exit.is_loop, |label| exit.label.as_ref() == Some(&label.ident));
        match self.exits.iter().rev().find(named).filter(|exit| exit.is_loop || matches!(expr, Expr::Break(_))) {
            Some(exit) => Ok(label.map_or_else(|| exit.join.clone(), join_of_label)),
            None => refuse(expr, "there is no such loop inside the closure"),
        }
    }

    fn leave(&mut self, join: &Ident, value: Option<&Expr>) -> Result<TokenStream> {
        let unit = parse_quote_spanned!(join.span()=> ());
        let bring = self.either(value.unwrap_or(&unit), Some(join))?;
        Ok(quote!({ #bring #join.leave() }))
    }
}
