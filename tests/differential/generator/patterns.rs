//! Patterns, and the constructs that test them.

use crate::types::{BOOL, Ty};
use crate::writer::{Access, Binding, Writer};

impl Writer {
    /// A pattern that always fits. It declares its names, as references if `through` is one.
    pub fn binding(&mut self, ty: &Ty, through: Binding) -> String {
        if matches!(ty, Ty::Scalar(_)) || !self.one_in(3) {
            let name = self.fresh("v");
            return self.named(name, ty, through);
        }
        let (parts, skipped) = (ty.parts(), self.below(8));
        let may_rest = matches!(ty, Ty::Tuple(_) | Ty::Array(..));
        let each = parts.iter().enumerate().map(|(k, (_, part))| match k == skipped {
            true if may_rest && self.one_in(2) => "..".to_owned(),
            true => "_".to_owned(),
            false => self.binding(part, through),
        });
        ty.around(&each.collect::<Vec<_>>())
    }

    pub fn named(&mut self, name: String, ty: &Ty, through: Binding) -> String {
        let is_mutable = through == Binding::Value && !self.one_in(3);
        self.declare(&name, ty, if is_mutable { Binding::Mutable } else { through });
        if is_mutable { format!("mut {name}") } else { name }
    }

    /// A pattern that may not fit. A `|` cannot have names inside it.
    fn refutable(&mut self, ty: &Ty, may_bind: bool) -> String {
        match self.below(10) {
            0 | 1 => format!("({} | {})", self.refutable(ty, false), self.refutable(ty, false)),
            2 | 3 if may_bind => {
                // Before an `@`, a capital does not make a constant.
                let prefix = self.word("v v V");
                let name = self.fresh(prefix);
                self.declare(&name, ty, Binding::Value);
                if prefix == "v" && self.one_in(3) { name } else { format!("{name} @ {}", self.refutable(ty, false)) }
            }
            4 => "_".to_owned(),
            _ if *ty == BOOL => self.rng.bool().to_string(),
            _ if ty.is_integer() => {
                let (a, b) = (self.integer(ty), self.integer(ty));
                match self.below(7) {
                    0 => format!("({a}..)"),
                    1 => format!("(..={a})"),
                    2 => format!("({ty}::MIN..={a})"),
                    3 if a != b => format!("({}..{})", a.min(b), a.max(b)),
                    4 => format!("({}..={})", a.min(b), a.max(b)),
                    _ => a.to_string(),
                }
            }
            _ => ty.around(&ty.parts().iter().map(|(_, part)| self.refutable(part, may_bind)).collect::<Vec<_>>()),
        }
    }

    /// Something to match, with its type and the variable that a guard may not change.
    fn subject(&mut self) -> (String, Ty, Option<usize>) {
        let ty = match self.below(6) {
            0 => Ty::Tuple(vec![self.integer_type(), BOOL]),
            1 => Ty::Tuple(vec![self.integer_type(), self.integer_type()]),
            _ => self.integer_type(),
        };
        match self.one_in(2).then(|| self.place(Access::Read, |found| *found == ty)).flatten() {
            Some(place) => (place.text, ty, Some(place.root)),
            None => (format!("({{ {} }})", self.value(&ty)), ty, None),
        }
    }

    fn guarded(&mut self, ty: &Ty, root: Option<usize>) -> String {
        let pattern = self.refutable(ty, true);
        if !self.one_in(3) {
            return pattern;
        }
        self.scoped(|this| {
            this.borrows.extend(root.map(|root| (root, Access::Read)));
            format!("{pattern} if {}", this.noted_condition())
        })
    }

    pub fn choice(&mut self, result: Option<&Ty>) -> String {
        let (subject, ty, root) = self.subject();
        if self.one_in(5) {
            let then = self.scoped(|this| format!("{} = {subject} {}", this.refutable(&ty, true), this.block(result)));
            return format!("if let {then} else {}", self.block(result));
        }
        let arms: String = (0..1 + self.below(3))
            .map(|_| self.scoped(|this| format!("{} => {},\n", this.guarded(&ty, root), this.alternative(result))))
            .collect();
        let last = self.scoped(|this| format!("{} => {}", this.binding(&ty, Binding::Value), this.block(result)));
        format!("match {subject} {{\n{}{arms}{last}\n}}", self.left_out("_ => panic!()"))
    }

    pub fn pattern_test(&mut self) -> String {
        let (subject, ty, root) = self.subject();
        self.scoped(|this| format!("matches!({subject}, {})", this.guarded(&ty, root)))
    }
}
