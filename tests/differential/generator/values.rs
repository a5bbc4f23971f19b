//! Expressions of any type. Each is bracketed, so that it can stand anywhere.

use crate::types::{BOOL, PAIR, Ty};
use crate::writer::{Access, Writer};

impl Writer {
    pub fn value(&mut self, ty: &Ty) -> String {
        if self.fuel <= 0 || self.one_in(5) {
            return self.leaf(ty);
        }
        self.fuel -= 1;
        match self.below(30) {
            24..=26 => self.through_a_sum(ty),
            27.. => self.through_a_closure(ty),
            0..=6 if self.is_sealed => self.operation(ty),
            0 | 1 => format!("({})", self.branch(Some(ty))),
            2 => format!("({})", self.choice(Some(ty))),
            3..=5 => format!("({})", self.block(Some(ty))),
            6 => format!("({})", self.breakable(ty)),
            7 => self.part_of_temporary(ty),
            8..=11 => self.call_giving(ty).unwrap_or_else(|| self.operation(ty)),
            _ => self.operation(ty),
        }
    }

    /// A value where the context gives the type, so that a literal needs no suffix.
    pub fn inferred(&mut self, ty: &Ty) -> String {
        match self.one_in(5) {
            true if ty.is_integer() => self.integer(ty).to_string(),
            true if ty.is_float() => self.word("0.1 1.0 -2.5 1e10 16777217.0").to_owned(),
            _ => self.value(ty),
        }
    }

    pub fn leaf(&mut self, ty: &Ty) -> String {
        if !self.one_in(6)
            && let Some(place) = self.place(Access::Read, |found| found == ty)
        {
            return place.text;
        }
        match ty {
            Ty::Scalar(_) if self.one_in(2) => self.literal(ty),
            Ty::Scalar(_) => match self.place(Access::Read, Ty::is_integer) {
                Some(place) if *ty == BOOL => format!("({} & 1 == 0)", place.text),
                Some(place) => format!("({} as {ty})", place.text),
                None => self.literal(ty),
            },
            _ => self.compound(ty),
        }
    }

    fn operation(&mut self, ty: &Ty) -> String {
        match ty {
            _ if (ty.is_integer() || ty.is_float()) && self.one_in(8) => self.through_a_half(ty),
            Ty::Scalar(_) if self.one_in(12) => self.through_a_vector(ty),
            _ if ty.is_integer() && self.captures && self.one_in(4) => self.captured_element(ty),
            _ if ty.is_integer() && self.one_in(12) => self.look_alike_method(ty),
            _ if ty.is_integer() => self.integer_operation(ty),
            _ if ty.is_float() => self.float_operation(ty),
            _ if *ty == BOOL => self.condition(),
            _ if *ty == PAIR && self.one_in(2) => {
                let by = self.pick(&["", "", "&"]);
                format!("({by}({{ {} }}) - {by}({{ {} }}))", self.value(ty), self.value(ty))
            }
            _ if *ty == PAIR && self.one_in(3) => format!("({{ {} }}).{}()", self.value(ty), self.word("abs clone")),
            _ => self.compound(ty),
        }
    }

    fn compound(&mut self, ty: &Ty) -> String {
        match ty {
            Ty::Array(item, len) if self.one_in(3) => format!("[{}; {len}]", self.value(item)),
            // Fields are computed in the order written, and the base last.
            Ty::Struct(name) if self.fuel > 0 && self.one_in(2) => {
                let mut fields = ty.parts();
                self.rng.shuffle(&mut fields);
                let left_out = fields.split_off(1 + self.below(fields.len()));
                let given: String =
                    fields.iter().map(|(name, ty)| format!("{name}: {}, ", self.inferred(ty))).collect();
                let base = if left_out.is_empty() { String::new() } else { format!("..{}", self.value(ty)) };
                let dropped = self.left_out("absent: 0");
                format!("({name} {{ {dropped}{given}{base} }})")
            }
            Ty::Struct(_) => ty.around(&ty.parts().iter().map(|(_, part)| self.value(part)).collect::<Vec<_>>()),
            _ => ty
                .around(&ty.parts().iter().map(|(_, part)| self.left_out("0") + &self.value(part)).collect::<Vec<_>>()),
        }
    }

    /// A struct's method that has the name of a built-in one.
    fn look_alike_method(&mut self, ty: &Ty) -> String {
        let (owner, method) = self.pick(&[("Pair", "count_ones"), ("Bag", "len"), ("Id", "to_bits")]);
        format!("(({{ {} }}).{method}() as {ty})", self.value(&Ty::Struct(owner)))
    }

    pub fn condition(&mut self) -> String {
        self.fuel -= 1;
        let (ty, comparison) = (self.scalar_type(), self.word("< <= > >= == !="));
        match if self.fuel > 0 { self.below(16) } else { 15 } {
            0..=3 => format!("({} {} {})", self.condition(), self.word("&& || && || & | ^"), self.value(&BOOL)),
            4 => format!("(!{})", self.value(&BOOL)),
            5 if !self.is_sealed => self.pattern_test(),
            6 => self.scoped(|this| {
                let (ty, comparison) = match this.below(3) {
                    0 => (PAIR, this.word("== !=")),
                    1 => (Ty::Array(Box::new(ty), 2), comparison),
                    _ => (Ty::Tuple(vec![ty, this.scalar_type()]), comparison),
                };
                format!("({} {comparison} {})", this.borrowed(&ty, Access::Read, Access::Read), this.value(&ty))
            }),
            9 if self.one_in(2) => format!("({} {} {})", self.token(), self.word("== !="), self.token()),
            7 | 8 if ty != BOOL => self.number_test(&ty),
            _ => format!("({} {comparison} {})", self.value(&ty), self.inferred(&ty)),
        }
    }
}
