//! The bodies of kernels and programs, and what only a program can say.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Block, Expr, ExprCall, ExprClosure, ExprPath, Pat, Result, ReturnType, Type, parse_quote_spanned};

use super::iteration::start_of_chain;
use super::{Local, Lowering, as_expr, bare, refuse, written_type};

/// What a kernel or a program may do with a parameter.
#[derive(Clone, Copy)]
pub enum Role {
    Value,
    Read,
    /// An array's elements.
    Written,
    /// A `&mut` scalar.
    Updated,
}

/// A parameter's pattern, the expression that gives its `Val`, and its role.
pub struct Bound<'a>(pub &'a Pat, pub TokenStream, pub Role);

pub fn kernel(params: &[Bound], block: &Block) -> Result<TokenStream> {
    Lowering::new(false).procedure(params, None, block)
}

pub fn program(params: &[Bound], output: &ReturnType, block: &Block) -> Result<TokenStream> {
    Lowering { is_program: true, ..Lowering::new(false) }.procedure(params, written_type(output), block)
}

fn ends_with(path: &ExprPath, names: &[&str]) -> bool {
    let segments = &path.path.segments;
    segments.len() >= names.len()
        && segments.iter().rev().zip(names.iter().rev()).all(|(found, name)| found.ident == name)
}

impl Lowering {
    fn procedure(mut self, params: &[Bound], result: Option<&Type>, block: &Block) -> Result<TokenStream> {
        let mut bindings = TokenStream::new();
        for Bound(pattern, value, role) in params {
            let kind = match role {
                Role::Value => None,
                Role::Read => Some(Local::Input),
                Role::Written => Some(Local::Array),
                Role::Updated => Some(Local::Alias),
            };
            bindings.extend(self.bind_typed(pattern, None, value.clone(), kind)?);
        }
        let unit: Type = parse_quote_spanned!(block.span()=> ());
        self.after(bindings, result.or(Some(&unit)), &as_expr(block))
    }

    /// The call of `path`, if it is a `par_for`.
    pub(super) fn par_for(&mut self, path: &ExprPath, call: &ExprCall) -> Result<Option<TokenStream>> {
        let args: Vec<_> = call.args.iter().map(bare).collect();
        let (indices, closure) = match (&args[..], self.is_program) {
            _ if !ends_with(path, &["par_for"]) => return Ok(None),
            (&[indices, Expr::Closure(closure)], true) if closure.inputs.len() == 1 => (indices, closure),
            (_, true) => {
                return refuse(call, "expected `par_for(range, |i| ..)` or `par_for([rows, columns], |[i, j]| ..)`");
            }
            ([_, Expr::Closure(_)], false) => {
                return refuse(path, "`par_for` works only in the body of a `#[program]`; use `for`");
            }
            (_, false) => return Ok(None),
        };
        if matches!(start_of_chain(indices), Expr::Range(range) if range.end.is_none()) {
            return refuse(indices, "the range of a `par_for` needs an end");
        }
        let (rt, at) = (self.rt.clone(), path.span());
        let (over, indices) = (
            if matches!(start_of_chain(indices), Expr::Range(_)) { quote!(over_range) } else { quote!(over_shape) },
            self.value(indices)?,
        );
        let [given, parallel, item] = [(); 3].map(|()| self.fresh(call.args[0].span()));
        let (here, body) = (self.here(at), self.round(closure, quote!(#item))?);
        Ok(Some(quote_spanned!(at=> {
            if false {
                let #given = #path;
                #given((), |()| {});
                #rt::resolution::same_function(&#given, &::gpuarray::program::par_for);
            }
            let #given = #indices;
            #here
            let (#parallel, #item) = #rt::procedure::Parallel::#over(#given);
            #body
            #parallel.end()
        })))
    }

    /// The body of a `par_for`. As in any closure, `return` leaves only it, and it cannot leave a loop around it.
    fn round(&mut self, closure: &ExprClosure, item: TokenStream) -> Result<TokenStream> {
        let outer = (std::mem::take(&mut self.exits), self.returns.take());
        let body = self.scoped(|this| {
            let binding = match &closure.inputs[0] {
                Pat::Type(typed) => this.bind_typed(&typed.pat, Some(&typed.ty), item, None)?,
                pattern => this.bind_typed(pattern, None, item, None)?,
            };
            let body = this.effect(&closure.body)?;
            Ok(quote!({ #binding #body }))
        })?;
        let (rt, returns) = (&self.rt, self.returns.take());
        (self.exits, self.returns) = outer;
        Ok(returns.map_or(body.clone(), |join| quote!({ let #join = #rt::Join::<()>::scope(); #body #join.end(); })))
    }
}
