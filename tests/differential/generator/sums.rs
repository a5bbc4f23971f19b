//! `Option` and an enum with fields, each made and then taken apart. `runner/library.rs` declares `Token`.

use crate::types::{PAIR, Ty, U32};
use crate::writer::{Binding, Writer};

impl Writer {
    /// A value that has passed through an `Option` or a `Token`.
    pub fn through_a_sum(&mut self, ty: &Ty) -> String {
        if self.one_in(3) {
            return self.token_match(ty);
        }
        let (inner, name) = (self.scalar_type(), self.fresh("v"));
        let given = |this: &mut Writer| {
            this.scoped(|this| {
                this.declare(&name, &inner, Binding::Value);
                this.value(ty)
            })
        };
        match self.below(7) {
            0 if self.dares() => format!("{}.unwrap()", self.option(ty)),
            1 => format!("{}.unwrap_or({})", self.option(ty), self.value(ty)),
            2 => format!("{}.map_or({}, {})", self.option(&inner), self.value(ty), self.closure(&[&inner], ty)),
            3 => format!("{}.unwrap_or_else({})", self.option(ty), self.closure(&[], ty)),
            4 => format!(
                "(if let Some({name}) = {} {{ {} }} else {{ {} }})",
                self.option(&inner),
                given(self),
                self.value(ty)
            ),
            5 => {
                let (option, label) = (self.option(&inner), self.fresh("'o"));
                let otherwise = self.closure(&[], ty);
                let then = self.sealed(given);
                format!(
                    "({{ let option = {option}; {label}: {{ let Some({name}) = option else {{ break {label} ({otherwise})() }}; {then} }} }})"
                )
            }
            _ => format!(
                "(match {} {{ Some({name}) => {}, None => {} }})",
                self.option(&inner),
                given(self),
                self.value(ty)
            ),
        }
    }

    pub fn option(&mut self, ty: &Ty) -> String {
        self.fuel -= 1;
        let other = self.scalar_type();
        match if self.fuel > 0 { self.below(12) } else { self.below(4) } {
            0 => format!("None::<{ty}>"),
            1 => format!("Some({})", self.value(ty)),
            2 | 3 if ty.is_integer() => {
                let (method, right) = match self.one_in(3) {
                    true => (self.word("shl shr"), self.value(&U32)),
                    false => (self.word("add sub mul div rem div_euclid rem_euclid"), self.value(ty)),
                };
                format!("({{ {} }}).checked_{method}({right})", self.value(ty))
            }
            4 => format!("{}.map({})", self.option(&other), self.closure(&[&other], ty)),
            5 => format!("{}.{}({})", self.option(ty), self.word("or xor and"), self.option(ty)),
            6 => format!("{}.filter({})", self.option(ty), self.predicate(ty, "&")),
            7 => {
                let (first, second) = (self.sealed(|this| this.option(&other)), self.sealed(|this| this.option(ty)));
                format!("(|| -> Option<{ty}> {{ let _first = {first}?; Some({second}?) }})()")
            }
            8 | 9 => self.search(ty),
            _ => format!("{}.then_some({})", self.condition(), self.value(ty)),
        }
    }

    pub fn token(&mut self) -> String {
        let mut variant = || match self.below(4) {
            0 => "Token::End".to_owned(),
            1 => format!("Token::Both({}, {})", self.value(&PAIR), self.value(&Ty::Scalar("i64"))),
            _ => format!("(Token::Small {{ value: {} }})", self.option(&Ty::Scalar("u8"))),
        };
        let (a, b) = (variant(), variant());
        format!("(if {} {{ {a} }} else {{ {b} }})", self.condition())
    }

    fn token_match(&mut self, ty: &Ty) -> String {
        let mut arms = [
            ("Token::End | Token::Small { value: None }", "usize"),
            ("Token::Small { value: Some(@ @ (0..=3 | 200..)) }", "u8"),
            ("Token::Both(Pair { a: @, .. }, ..0)", "i32"),
            ("Token::Both(_, @)", "i64"),
        ];
        self.rng.shuffle(&mut arms);
        let subject = self.token();
        let each = arms[..3].iter().map(|(pattern, bound)| {
            self.scoped(|this| {
                let name = this.fresh("v");
                if pattern.contains('@') {
                    this.declare(&name, &Ty::Scalar(bound), Binding::Value);
                }
                format!("{} => {},\n", pattern.replacen('@', &name, 1), this.value(ty))
            })
        });
        let arms: String = each.collect();
        format!("(match {subject} {{\n{arms}_ => {}\n}})", self.value(ty))
    }
}
