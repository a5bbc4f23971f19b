//! `println!`, its kin and `dbg!`. The device gathers the arguments, and the host formats them.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprLit, Ident, Lit, LitStr, Macro, Result, parse_quote_spanned};

use super::macros::{macro_name, witness};
use super::{Lowering, refuse};
use crate::conditions;

pub fn prints(call: &Macro) -> bool {
    ["print", "println", "eprint", "eprintln"].contains(&macro_name(call).as_str())
}

/// Whether an argument is known when the program is compiled, and so never goes to the device.
fn is_text(argument: &Expr) -> bool {
    match argument {
        Expr::Lit(literal) => matches!(literal.lit, Lit::Str(_) | Lit::Char(_)),
        Expr::Macro(call) => ["file", "line", "column", "stringify", "concat"].contains(&&*macro_name(&call.mac)),
        _ => false,
    }
}

/// The names that a format string mentions: as `{name}`, or as `name$` for a width or a precision.
fn names_in(format: &str) -> Vec<String> {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let (format, mut names) = (format.replace("{{", ""), Vec::new());
    for field in format.split('{').skip(1).filter_map(|rest| rest.split_once('}')) {
        let (argument, spec) = field.0.split_once(':').unwrap_or((field.0, ""));
        let counts = spec.rsplit('$').skip(1).filter_map(|before| before.rsplit(|c| !is_in_name(c)).next());
        // A zero before a width is a flag.
        for name in [argument.trim()].into_iter().chain(counts.map(|name| name.trim_start_matches('0'))) {
            if name.starts_with(|c: char| c.is_alphabetic() || c == '_')
                && name.chars().all(is_in_name)
                && !names.iter().any(|known| known == name)
            {
                names.push(name.to_owned());
            }
        }
    }
    names
}

/// The arguments after a format string, each with its name if it has one, and then the variables that the string takes.
fn arguments_of(format: &LitStr, given: &[Expr]) -> Vec<(Option<Ident>, Expr)> {
    let split = |argument: &Expr| match argument {
        Expr::Assign(named) => {
            (syn::parse2(quote::ToTokens::to_token_stream(&named.left)).ok(), (*named.right).clone())
        }
        _ => (None, argument.clone()),
    };
    let mut all: Vec<(Option<Ident>, Expr)> = given.iter().map(split).collect();
    for name in names_in(&format.value()) {
        if !all.iter().any(|(known, _)| known.as_ref().is_some_and(|known| *known == name)) {
            let name = Ident::new(&name, format.span());
            all.push((Some(name.clone()), parse_quote_spanned!(format.span()=> #name)));
        }
    }
    all
}

/// A format string with its arguments.
pub struct Message {
    /// What the device computes, each with the name that it has in `text`.
    pub values: Vec<(Ident, Expr)>,
    /// An expression that gives a `String`.
    pub text: TokenStream,
}

impl Lowering {
    pub(super) fn message(&mut self, format: &LitStr, given: &[Expr]) -> Message {
        let (mut values, mut passed) = (Vec::new(), Vec::new());
        for (name, value) in arguments_of(format, given) {
            let (name, own) = (name.map(|name| quote!(#name =)), self.fresh(value.span()));
            if is_text(&value) {
                passed.push(quote!(#name #value));
            } else {
                passed.push(quote!(#name #own));
                values.push((own, value));
            }
        }
        Message { values, text: quote_spanned!(format.span()=> ::std::format!(#format #(, #passed)*)) }
    }

    /// The message's values as one, and a closure from that to its text.
    pub(super) fn formatted(&mut self, Message { values, text }: Message) -> Result<[TokenStream; 2]> {
        // Nested pairs, so that there can be any number of them.
        let each = values.iter().rev().map(|(name, value)| (quote!(#name), quote!(#value)));
        let (pattern, list) = each
            .reduce(|(names, rest), (name, value)| {
                (quote!((#name, #names)), quote_spanned!(value.span()=> (#value, #rest)))
            })
            .unwrap_or((quote!(_), quote!(0u8)));
        Ok([self.value(&syn::parse2(list)?)?, quote!(|#pattern| #text)])
    }

    pub(super) fn print(&mut self, call: &Macro) -> Result<TokenStream> {
        let (name, at) = (macro_name(call), call.path.span());
        let Message { values, text } = match &conditions::arguments(call.tokens.clone())?[..] {
            [] => self.message(&LitStr::new("", at), &[]),
            [Expr::Lit(ExprLit { lit: Lit::Str(format), .. }), rest @ ..] => self.message(format, rest),
            [other, ..] => return refuse(other, "write the format as a string literal"),
        };
        let (is_error, ending) = (name.starts_with('e'), name.ends_with("ln").then(|| quote!(+ "\n")));
        let [list, format] = self.formatted(Message { values, text: quote!(#text #ending) })?;
        let (witness, own, here) = (witness(call)?, self.fresh(at), self.here(at));
        Ok(
            quote_spanned!(at=> { #witness let #own = #list; #here ::gpuarray::__macros::print(#own, #is_error, #format); }),
        )
    }

    /// `dbg!`, which gives its arguments back.
    pub(super) fn debug(&mut self, call: &Macro) -> Result<TokenStream> {
        let (at, witness) = (call.path.span(), witness(call)?);
        let each = conditions::arguments(call.tokens.clone())?.into_iter().map(|value| -> Expr {
            let own = self.fresh(value.span());
            parse_quote_spanned!(at=> {
                let #own = #value;
                ::std::eprintln!("[{}:{}:{}] {} = {:#?}", file!(), line!(), column!(), stringify!(#value), #own);
                #own
            })
        });
        let each: Vec<_> = each.collect();
        let value = self.value(&match &each[..] {
            [] => parse_quote_spanned!(at=> ::std::eprintln!("[{}:{}:{}]", file!(), line!(), column!())),
            _ => parse_quote_spanned!(at=> (#(#each),*)),
        })?;
        Ok(quote!({ #witness #value }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_takes_its_fields_widths_and_precisions() {
        let mut names = names_in("{{no}} {a} {} {0:1$} {b:>0wide$.digits$e} {{{a:?}}} {c:#x}");
        names.sort();
        assert_eq!(names, ["a", "b", "c", "digits", "wide"]);
    }
}
