//! The function-like macros: they take their arguments apart, and hand closures to `lower`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, Expr, Result};

use crate::conditions;
use crate::lower::{self, hidden, runtime};

const MAX_OPERANDS: usize = 12;

/// Splits the input into `K` leading arguments and the operands, of which there are none unless `with_operands`.
fn arguments<const K: usize>(input: TokenStream, with_operands: bool, usage: &str) -> Result<([Expr; K], Vec<Expr>)> {
    let mut leading = conditions::arguments(input)?;
    let operands = leading.split_off(K.min(leading.len()));
    if let Some(extra) = operands.get(MAX_OPERANDS) {
        return Err(Error::new_spanned(
            extra,
            "at most 12 operands are allowed; capture the others and index them, or use a struct element",
        ));
    }
    match leading.try_into() {
        Ok(leading) if operands.is_empty() != with_operands => Ok((leading, operands)),
        _ => Err(Error::new(Span::call_site(), format!("expected `{usage}`"))),
    }
}

/// Binds the value before the block ends, so that the temporaries in `value` are dropped by then and
/// do not count as live clones for an `assign` that takes the result.
fn with_temporaries_dropped(value: TokenStream) -> TokenStream {
    let result = hidden("result", Span::call_site());
    quote!({
        let #result = #value;
        #result
    })
}

fn chain(start: TokenStream, operands: &[Expr]) -> TokenStream {
    operands.iter().fold(start, |chain, operand| quote_spanned!(operand.span()=> #chain.and(#operand)))
}

fn map(closure: &Expr, operands: &[Expr]) -> Result<TokenStream> {
    let rt = runtime();
    let (body, operands) =
        (lower::closure(closure, Some(operands.len()))?, chain(quote!(#rt::Operands::none()), operands));
    Ok(quote!(#operands.map(&mut #body)))
}

fn traced(closure: &Expr, arity: Option<usize>) -> Result<TokenStream> {
    let (rt, body) = (runtime(), lower::closure(closure, arity)?);
    Ok(quote!(#rt::Func::trace(&mut #body)))
}

pub fn broadcast(input: TokenStream) -> Result<TokenStream> {
    let ([closure], operands) = arguments(input, true, "broadcast!(closure, operands..)")?;
    map(&closure, &operands).map(with_temporaries_dropped)
}

pub fn mapreduce(input: TokenStream) -> Result<TokenStream> {
    let ([closure, op, init], operands) = arguments(input, true, "mapreduce!(f, op, init, operands..)")?;
    let (mapped, op) = (map(&closure, &operands)?, traced(&op, Some(2))?);
    Ok(with_temporaries_dropped(quote!(#mapped.reduce(#init, #op))))
}

pub fn from_fn(input: TokenStream) -> Result<TokenStream> {
    let ([device, shape, closure], _) = arguments(input, false, "from_fn!(&device, shape, |[i, j]| value)")?;
    let (rt, body) = (runtime(), lower::closure(&closure, Some(1))?);
    Ok(with_temporaries_dropped(quote!(#rt::from_fn(#device, #shape, &mut #body))))
}

pub fn mapidx(input: TokenStream) -> Result<TokenStream> {
    let ([shape, closure], arrays) = arguments(input, true, "mapidx!(shape, |[i, j], a| { .. }, &mut a)")?;
    let rt = runtime();
    let (body, call) =
        (lower::writing_closure(&closure, arrays.len())?, chain(quote!(#rt::Indexed::over(#shape)), &arrays));
    Ok(with_temporaries_dropped(quote!(#call.run(&mut #body))))
}

pub fn func(input: TokenStream) -> Result<TokenStream> {
    let ([closure], _) = arguments(input, false, "func!(closure)")?;
    traced(&closure, None)
}
