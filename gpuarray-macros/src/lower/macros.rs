//! The macros that a closure may call: assertions, panics, `matches!` and `cfg!`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::parse::ParseStream;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Expr, ExprLit, ExprMatch, Lit, Macro, Pat, Result, Stmt, Token, parse_quote_spanned};

use super::printing::Message;
use super::{Lowering, refuse};
use crate::conditions::{self, Strip, strip};

pub fn macro_name(call: &Macro) -> String {
    call.path.segments.last().map(|segment| segment.ident.to_string()).unwrap_or_default()
}

pub fn panics(call: &Macro) -> bool {
    ["panic", "unreachable", "unimplemented", "todo"].contains(&macro_name(call).as_str())
}

/// A statement that compiles only if the macro is the standard library's, whose meaning is what is traced.
pub fn witness(call: &Macro) -> Result<TokenStream> {
    let (path, at) = (&call.path, call.path.span());
    if panics(call) {
        // `core`'s may stand for `std`'s, and so may any other that never returns.
        return Ok(quote_spanned!(at=> let _: fn() -> ! = || #path!();));
    }
    let arguments = match (&*macro_name(call), &path.segments[0].ident) {
        (_, root) if path.segments.len() == 2 && (root == "std" || root == "core") => return Ok(quote!()),
        _ if path.segments.len() > 1 => {
            return refuse(path, "a device closure can use only the standard library's macros");
        }
        ("assert" | "debug_assert" | "cfg", _) => quote!(true),
        _ if super::printing::prints(call) => quote!("-"),
        _ => quote!((), ()),
    };
    Ok(quote_spanned!(at=> if false {
        use ::gpuarray::__macros::std_macros::*;
        let _ = #path!(#arguments);
    }))
}

impl Lowering {
    /// `assert!` and its kin. The message's arguments are computed only on a failure.
    pub(super) fn assertion(&mut self, call: &Macro) -> Result<TokenStream> {
        let (name, at) = (macro_name(call), call.path.span());
        let operands = match name.as_str() {
            _ if panics(call) => 0,
            "assert" => 1,
            "assert_eq" | "assert_ne" => 2,
            // A closure computes what release mode does.
            "debug_assert" | "debug_assert_eq" | "debug_assert_ne" => {
                return witness(call).map(|witness| quote!({ #witness }));
            }
            _ => {
                return refuse(
                    &call.path,
                    "a device closure can use `assert!`, `panic!`, `println!` and their kin, `dbg!`, `matches!` and `cfg!`, but no other macro; write this out, or move it before the closure",
                );
            }
        };
        let (witness, args) = (witness(call)?, conditions::arguments(call.tokens.clone())?);
        let sides = [(); 2].map(|()| self.fresh(at));
        let (cond, text): (Expr, _) = match (&args[..], operands) {
            (_, 0) => (parse_quote_spanned!(at=> false), quote!(::core::concat!("reached `", #name, "!`"))),
            ([cond, ..], 1) => (cond.clone(), quote!(::core::concat!("assertion failed: ", ::core::stringify!(#cond)))),
            ([a, b, ..], 2) => {
                let op = if name == "assert_eq" { quote_spanned!(at=> ==) } else { quote_spanned!(at=> !=) };
                let [left, right] = &sides;
                (
                    parse_quote_spanned!(at=> #left #op #right),
                    quote!(::core::concat!("assertion failed: ", ::core::stringify!(#a #op #b))),
                )
            }
            _ => return refuse(call, "this assertion lacks its condition"),
        };
        let text = args.get(operands).map_or(text, |format| quote!(#format));
        let mut message = match &args[operands..] {
            [Expr::Lit(ExprLit { lit: Lit::Str(format), .. }), rest @ ..] => self.message(format, rest),
            _ => Message { values: Vec::new(), text: quote!(::std::string::String::from(#text)) },
        };
        self.scoped(|this| {
            let mut bindings = TokenStream::new();
            if operands == 2 {
                for (side, value) in sides.iter().zip(&args) {
                    let Stmt::Local(local) = parse_quote_spanned!(value.span()=> let #side = #value;) else {
                        unreachable!("it is a `let`")
                    };
                    bindings.extend(this.declaration(&local)?);
                }
                let ([left, right], own) = (&sides, &message.text);
                message.text = quote_spanned!(at=> ::std::format!("{} (left: {:?}, right: {:?})", #own, #left, #right));
                message.values.extend(sides.iter().map(|side| (side.clone(), parse_quote_spanned!(at=> #side))));
            }
            let (rt, holds, cond, here) = (this.rt.clone(), this.fresh(cond.span()), this.value(&cond)?, this.here(at));
            let check = if message.values.is_empty() {
                quote!(#rt::assert(#holds, #text))
            } else {
                let [list, format] = this.formatted(message)?;
                quote!(#rt::assert_showing(#holds, #text, || { let #holds = #list; #here #holds }, #format))
            };
            Ok(quote!({ #witness #bindings let #holds = #cond; #here #check }))
        })
    }
}

pub fn matches_as_match(call: &Macro) -> Result<ExprMatch> {
    call.parse_body_with(|input: ParseStream| {
        let (value, _): (Expr, Token![,]) = (input.parse()?, input.parse()?);
        let pattern = Pat::parse_multi_with_leading_vert(input)?;
        let guard = input
            .parse::<Option<Token![if]>>()?
            .map(|_| input.parse::<Expr>())
            .transpose()?
            .map(|guard| quote!(if #guard));
        input.parse::<Option<Token![,]>>()?;
        let choice = parse_quote_spanned!(call.span()=> match (#value) { #pattern #guard => true, _ => false });
        strip(choice, Strip::visit_expr_match_mut)
    })
}
