//! Expressions that compute a value or name a place.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprBinary, ExprStruct, Ident, Lifetime, Lit, Result, UnOp};

use super::effects::may_act;
use super::{Local, Lowering, bare, member_name, refuse};

/// Whether rustc can work the expression out by itself. Such an expression is kept whole, so that
/// `-128i8` and `3_000_000_000 as u64` mean what they do in plain Rust.
fn is_literal(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Lit(literal) => matches!(literal.lit, Lit::Int(_) | Lit::Float(_) | Lit::Bool(_) | Lit::Byte(_)),
        Expr::Unary(unary) => !matches!(unary.op, UnOp::Deref(_)) && is_literal(&unary.expr),
        Expr::Cast(cast) => is_literal(&cast.expr),
        // Arithmetic is left to the device, where overflow wraps even in a debug build.
        _ => false,
    }
}

/// The marker of an operator in `trace::op`.
fn marker(op: &BinOp) -> Option<&'static str> {
    macro_rules! by_name {
        ($($name:ident)*) => {
            match op {
                $(BinOp::$name(_) => Some(stringify!($name)),)*
                _ => None,
            }
        };
    }
    by_name!(Add Sub Mul Div Rem BitAnd BitOr BitXor Shl Shr Eq Ne Lt Le Gt Ge AddAssign SubAssign MulAssign DivAssign RemAssign BitAndAssign BitOrAssign BitXorAssign ShlAssign ShrAssign)
}

pub(super) fn assigns(op: &BinOp) -> bool {
    marker(op).is_some_and(|name| name.ends_with("Assign"))
}

fn is_indexed(place: &Expr) -> bool {
    match bare(place) {
        Expr::Field(field) => is_indexed(&field.base),
        other => matches!(other, Expr::Index(_)),
    }
}

/// An operand's `Val`, and its expression if it has one.
type Operand<'a> = (TokenStream, Option<&'a Expr>);

impl Lowering {
    /// The expression, as one that gives a `Val`.
    pub(super) fn value(&mut self, expr: &Expr) -> Result<TokenStream> {
        let (rt, expr) = (self.rt.clone(), bare(expr));
        let at = expr.span();
        Ok(match expr {
            _ if is_literal(expr) => quote_spanned!(at=> #rt::constant(&(#expr))),
            Expr::Path(_) if matches!(self.local(expr), Some((_, Local::Alias))) => {
                return refuse(
                    expr,
                    "write `*` before this `&mut` to read it; a `&mut` can otherwise only be passed to a call",
                );
            }
            Expr::Path(_)
            | Expr::Field(_)
            | Expr::Index(_)
            | Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), .. }) => {
                let place = self.place(expr)?;
                quote_spanned!(at=> #place.value())
            }
            Expr::Reference(reference) if reference.mutability.is_some() => {
                return refuse(
                    expr,
                    "in a device closure, `&mut` can only be an argument of a call or the value of a `let`",
                );
            }
            Expr::Reference(reference) => self.value(&reference.expr)?,
            Expr::Unary(unary) => {
                let (operand, a, op) = (self.value(&unary.expr)?, self.fresh(at), unary.op);
                let marker = if matches!(op, UnOp::Neg(_)) { quote!(Neg) } else { quote!(Not) };
                let applied = self.apply(at, marker, (quote!(#a), Some(&unary.expr)), (quote!(#rt::unit()), None));
                let result = self.typed(at, quote_spanned!(at=> #op #a.host()), quote_spanned!(at=> val(#applied.0)));
                quote!({ let #a = #operand; #result })
            }
            Expr::Binary(binary) if matches!(binary.op, BinOp::And(_) | BinOp::Or(_)) => self.short_circuit(binary)?,
            Expr::Binary(binary) if !assigns(&binary.op) => self.binary(binary)?,
            Expr::Cast(cast) => {
                let (operand, a, ty) = (self.value(&cast.expr)?, self.fresh(at), &cast.ty);
                let result = self.typed(at, quote_spanned!(at=> #a.host() as #ty), quote_spanned!(at=> cast(#a.0)));
                quote!({ let #a = #operand; #result })
            }
            Expr::Tuple(tuple) if tuple.elems.is_empty() => quote_spanned!(at=> #rt::unit()),
            Expr::Tuple(tuple) => self.make(at, quote!(), tuple.elems.iter())?,
            Expr::Array(array) if array.elems.is_empty() => quote_spanned!(at=> #rt::no_indices()),
            Expr::Array(array) => {
                let items = array.elems.iter().map(|item| self.value(item)).collect::<Result<Vec<_>>>()?;
                quote_spanned!(at=> #rt::Val::array([#(#items),*]))
            }
            Expr::Repeat(repeat) => {
                let (item, len) = (self.value(&repeat.expr)?, &repeat.len);
                let len =
                    if matches!(**len, Expr::Path(_) | Expr::Lit(_)) { quote!({ #len }) } else { quote!({ (#len) }) };
                quote_spanned!(at=> #rt::Val::<[_; #len]>::repeat(#item))
            }
            Expr::Struct(literal) => self.record(literal)?,
            Expr::Call(call) => self.call(call)?,
            Expr::MethodCall(call) => self.method_call(call)?,
            Expr::Const(block) => quote_spanned!(at=> #rt::constant(&#block)),
            Expr::Lit(_) => {
                return refuse(expr, "a device has no strings or `char`s; use a number, or a byte such as `b'a'`");
            }
            Expr::Closure(closure) => self.closure(closure)?,
            Expr::Range(range) => self.range(range)?,
            Expr::Try(tried) => self.tried(tried)?,
            Expr::Unsafe(block) => {
                return refuse(
                    block.unsafe_token,
                    "`unsafe` cannot be used in a device closure; indexing is already cheap, and always checked",
                );
            }
            Expr::Let(_) => {
                return refuse(
                    expr,
                    "in a device closure, `let` can only be a condition of an `if` or a `while`; use `matches!`",
                );
            }
            _ => self.flow_value(expr)?,
        })
    }

    /// The expression as a `Val` that has not been read yet, so that a part of it can be read or written.
    pub(super) fn place(&mut self, expr: &Expr) -> Result<TokenStream> {
        let expr = bare(expr);
        let at = expr.span();
        if let Some((name, _)) = self.local(expr) {
            return Ok(quote_spanned!(at=> ::gpuarray::__macros::capture(&#name)));
        }
        Ok(match expr {
            // A path of several segments cannot be a variable, and a function can see none outside itself.
            Expr::Path(path) if path.path.get_ident().is_none_or(|name| name == "None") || !self.captures => {
                let rt = &self.rt;
                quote_spanned!(at=> #rt::constant(&#expr))
            }
            _ if self.is_capture(expr) => self.capture(expr),
            Expr::Field(field) => {
                let (base, member) = (self.place(&field.base)?, &field.member);
                let [whole, of, sample] = [(); 3].map(|()| self.fresh(field.base.span()));
                let (rt, name) = (&self.rt, member_name(member));
                // The witness runs only for a type with a `Deref`, to see where rustc found the field.
                quote_spanned!(member.span()=> {
                    let (#whole, #of) = (#base, #rt::Of::witness());
                    if #rt::resolution::MaybeDeref::of(#whole).has_deref() && #whole.has_field(#name) {
                        let #sample = #whole.sample();
                        #of.check_own_field(&#sample, &raw const #sample.#member, #name);
                    }
                    #of.field(#whole.0, #name)
                })
            }
            Expr::Index(indexing) if matches!(bare(&indexing.index), Expr::Range(_)) => {
                return refuse(
                    &indexing.index,
                    "a device has no slices; iterate with `skip` and `take`, or over the indices",
                );
            }
            Expr::Index(indexing) => {
                let (base, index) = (self.place(&indexing.expr)?, self.value(&indexing.index)?);
                let (whole, at_index, here) = (
                    self.fresh(indexing.expr.span()),
                    self.fresh(indexing.index.span()),
                    self.here(indexing.bracket_token.span.open()),
                );
                quote_spanned!(at=> { let #whole = #base; let #at_index = #index; #here #whole.index(#at_index) })
            }
            Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr, .. }) if self.reference(expr).is_some() => {
                self.place(if let Expr::Reference(reference) = bare(expr) { &reference.expr } else { expr })?
            }
            Expr::Unary(syn::ExprUnary { op: UnOp::Deref(star), expr, .. }) => {
                let (operand, a, rt) = (self.place(expr)?, self.fresh(at), &self.rt);
                quote_spanned!(star.span=> { let #a = #operand; #rt::resolution::MaybeDeref::of(#a).refuse_deref(); #a })
            }
            _ => self.value(expr)?,
        })
    }

    /// Whether the expression is an outside variable or a field of one. Only the field is captured,
    /// so `self.dt` works whatever else `self` holds.
    pub(super) fn is_capture(&self, expr: &Expr) -> bool {
        match bare(expr) {
            Expr::Path(_) => self.local(expr).is_none(),
            Expr::Field(field) => self.is_capture(&field.base),
            Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr, .. }) => self.is_capture(expr),
            _ => false,
        }
    }

    /// Why the expression cannot be written to, if it cannot. `None` also for a temporary.
    pub(super) fn read_only(&self, expr: &Expr, inside: bool) -> Option<&'static str> {
        match bare(expr) {
            Expr::Field(field) => self.read_only(&field.base, true),
            Expr::Index(indexing) => self.read_only(&indexing.expr, true),
            Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr, .. }) => match self.local(expr) {
                Some((_, Local::Alias)) => None,
                _ => Some("only a `&mut` can be written through"),
            },
            Expr::Path(_) => match self.local(expr).map(|(_, kind)| kind) {
                None => Some(
                    "a device closure cannot change what it captures; copy it with `let mut`, or pass an array to `mapidx!` as `&mut`",
                ),
                Some(Local::Moved) => Some("on a device, a `move` closure cannot change its own copy; remove `move`"),
                Some(Local::Value | Local::Shared | Local::Function(_)) => {
                    Some("this is not mutable; declare it with `let mut`")
                }
                Some(Local::Input) => Some("this parameter can only be read; take it as `&mut` to write to it"),
                Some(Local::Alias) if !inside => Some("write `*` before this `&mut` to assign to what it points to"),
                Some(Local::Array) if !inside => Some("assign to one element of this array at a time"),
                Some(Local::Variable | Local::SharedVariable | Local::Alias | Local::Array) => None,
            },
            _ => None,
        }
    }

    /// Like [`Lowering::place`], for a place that will be written.
    pub(super) fn mutable_place(&mut self, expr: &Expr, inside: bool) -> Result<TokenStream> {
        match self.read_only(expr, inside) {
            Some(why) => refuse(expr, why),
            None => self.place(expr),
        }
    }

    fn binary(&mut self, binary: &ExprBinary) -> Result<TokenStream> {
        let (left, right) = (self.value(&binary.left)?, self.value(&binary.right)?);
        let (a, b) = (self.fresh(binary.left.span()), self.fresh(binary.right.span()));
        let result = self.operator(binary, quote!(#a.host()), &a, &b)?;
        Ok(quote!({ let #a = #left; let #b = #right; #result }))
    }

    /// The call that traces an operator. Each `Val` comes with the expression that it is written as.
    fn apply(&mut self, at: Span, marker: TokenStream, left: Operand, right: Operand) -> TokenStream {
        let (rt, by_value) = (quote_spanned!(at=> ::gpuarray::__macros), Local::form(None));
        let forms = match [&left, &right].map(|(val, expr)| self.pointer_form((*expr)?, val)) {
            [None, None] => quote_spanned!(at=> ::core::marker::PhantomData::<(#by_value, #by_value)>),
            forms => {
                let [f, g] = forms.map(|form| form.unwrap_or(quote!(#rt::resolution::form::<#by_value>())));
                let (a, b) = (&left.0, &right.0);
                quote_spanned!(at=> #rt::resolution::Operands::new(#rt::op::#marker, (#a, #f), (#b, #g)).forms())
            }
        };
        let (a, b) = (left.0, right.0);
        quote_spanned!(at=> ::gpuarray::__macros::op::apply(#rt::op::#marker, #forms, (#a).operand(), (#b).operand()))
    }

    /// Applies a binary operator to the `Val`s `a` and `b`. `left` stands for `a` in the witness.
    fn operator(&mut self, binary: &ExprBinary, left: TokenStream, a: &Ident, b: &Ident) -> Result<TokenStream> {
        let op = &binary.op;
        let at = op.span();
        let Some(name) = marker(op) else { return refuse(op, "this operator cannot be used in a device closure") };
        let (marker, here) = (
            format_ident!("{name}", span = at),
            (name.starts_with("Div") || name.starts_with("Rem")).then(|| self.here(at)),
        );
        let applied =
            self.apply(at, quote!(#marker), (quote!(#a), Some(&binary.left)), (quote!(#b), Some(&binary.right)));
        // Here a witness would infer nothing more, and would only report a mistake a second time.
        let is_array = matches!(self.local(&binary.right), Some((_, Local::Input | Local::Array)));
        if is_literal(&binary.left) || is_literal(&binary.right) || self.is_capture(&binary.right) || is_array {
            return Ok(quote_spanned!(at=> { #here #applied }));
        }
        Ok(self.typed(at, quote_spanned!(at=> #left #op #b.host()), quote_spanned!(at=> val({ #here #applied.0 }))))
    }

    /// `place += value` and its kin. Rust computes the right side first for primitives, and otherwise the place.
    pub(super) fn compound_assignment(&mut self, binary: &ExprBinary) -> Result<TokenStream> {
        let (right, left) = (self.value(&binary.right)?, self.mutable_place(&binary.left, false)?);
        let (a, b) = (self.fresh(binary.left.span()), self.fresh(binary.right.span()));
        let update = self.operator(binary, quote!(*#a.host_mut()), &a, &b)?;
        if !(is_indexed(&binary.left) && (may_act(&binary.left) || may_act(&binary.right))) {
            return Ok(quote!({ let #b = #right; let #a = #left; #update; }));
        }
        // Only rustc knows which order applies, so a copy of the operator tells which side it comes to first.
        let (rt, op, at) = (self.rt.clone(), binary.op, binary.op.span());
        let (sides, probe) = (self.fresh(at), Lifetime::new("'__probe", Span::mixed_site()));
        Ok(quote!({
            let (mut #sides, mut #a, mut #b) = (#rt::Sides::default(), #rt::Val::pending(), #rt::Val::pending());
            while #sides.remain() {
                if #sides.is_right() { #b = #right; }
                if #sides.is_left() { #a = #left; }
                #sides.advance(#probe: {
                    *{ if true { break #probe true; } #a.host_mut() } #op { if true { break #probe false; } #b.host() };
                    false
                });
            }
            #update;
        }))
    }

    /// `target = value`, where the target is a place, or a tuple or array of targets.
    pub(super) fn assignment(&mut self, target: &Expr, value: TokenStream) -> Result<TokenStream> {
        let (at, whole) = (target.span(), self.fresh(target.span()));
        let writes = match bare(target) {
            Expr::Infer(_) => quote!(),
            shape @ (Expr::Tuple(syn::ExprTuple { elems, .. }) | Expr::Array(syn::ExprArray { elems, .. })) => {
                let mut writes = TokenStream::new();
                for (k, target) in elems.iter().enumerate() {
                    let part = self.position(&whole, k, elems.len(), |slots| match shape {
                        Expr::Tuple(_) => quote!((#slots)),
                        _ => quote!([#slots]),
                    });
                    writes.extend(self.assignment(target, part)?);
                }
                writes
            }
            Expr::Path(_) | Expr::Field(_) | Expr::Index(_) | Expr::Unary(_) => {
                let place = self.mutable_place(target, false)?;
                quote_spanned!(at=> let _ = #place.set(#whole);)
            }
            _ => return refuse(target, "assign to a variable, a field, an element, or a tuple of those"),
        };
        Ok(quote!({ let #whole = #value; #writes }))
    }

    /// A tuple, or a tuple struct if `constructor` is `Self`.
    pub(super) fn make<'a>(
        &mut self,
        at: Span,
        constructor: TokenStream,
        parts: impl Iterator<Item = &'a Expr>,
    ) -> Result<TokenStream> {
        let (names, values) = self.named_values(parts)?;
        let made = self.typed(
            at,
            quote_spanned!(at=> #constructor(#(#names.host(),)*)),
            quote_spanned!(at=> make(&[#(#names.0),*])),
        );
        Ok(quote!({ #(let #names = #values;)* #made }))
    }

    pub(super) fn named_values<'a>(
        &mut self,
        exprs: impl Iterator<Item = &'a Expr>,
    ) -> Result<(Vec<Ident>, Vec<TokenStream>)> {
        exprs.map(|expr| Ok((self.fresh(expr.span()), self.value(expr)?))).collect()
    }

    fn record(&mut self, literal: &ExprStruct) -> Result<TokenStream> {
        let (at, path) = (literal.span(), &literal.path);
        let (names, values) =
            self.named_values(literal.fields.iter().map(|field| &field.expr).chain(literal.rest.as_deref()))?;
        let members: Vec<_> = literal.fields.iter().map(|field| &field.member).collect();
        let (texts, fields) = (members.iter().map(|member| member_name(member)), &names[..members.len()]);
        let rt = &self.rt;
        let (rest, base) = match names.get(members.len()) {
            Some(base) => (quote!(..#base.sample()), quote!(::core::option::Option::Some(#base))),
            None => (quote!(), quote!(::core::option::Option::None)),
        };
        // This witness runs for an enum, to tell which variant the path is.
        let witness = quote_spanned!(at=> || #path { #(#members: #fields.sample(),)* #rest });
        let made = quote_spanned!(at=> #rt::record(#witness, &[#((#texts, #fields.0)),*], #base));
        Ok(quote!({ #(let #names = #values;)* #made }))
    }
}
