//! Statements and blocks. Each block notes its variables in the log as it ends.

use crate::types::{BOOL, PAIR, Ty};
use crate::writer::{Access, Binding, Writer};

/// The statements that put every scalar of `place` in the log.
fn notes(place: &str, ty: &Ty) -> String {
    match ty {
        _ if ty.is_float() => format!("note_float({place} as f64, log);\n"),
        Ty::Scalar(_) => format!("note({place} as u64, log);\n"),
        Ty::Struct(_) => format!("{place}.note(log);\n"),
        Ty::Tuple(_) => ty.parts().iter().map(|(name, part)| notes(&format!("{place}.{name}"), part)).collect(),
        Ty::Array(item, len) => {
            let k = format!("k{}", place.len());
            format!("for {k} in 0..{len} {{\n{}}}\n", notes(&format!("{place}[{k}]"), item))
        }
    }
}

impl Writer {
    /// Notes the variables from number `first` on. What is behind a reference is noted by its owner.
    pub fn notes_from(&self, first: usize) -> String {
        let readable = (first..self.variables.len()).filter(|&k| self.access(k) >= Access::Read);
        let each = readable.map(|k| &self.variables[k]).map(|variable| match variable.binding {
            Binding::Value | Binding::Mutable => notes(&variable.name, &variable.ty),
            Binding::Shared | Binding::Unique => String::new(),
        });
        each.collect()
    }

    pub fn block(&mut self, result: Option<&Ty>) -> String {
        self.scoped(|this| {
            let first = this.variables.len();
            let count = if this.fuel > 0 { 1 + this.below(2) } else { usize::from(result.is_none()) };
            let statements: String = (0..count).map(|_| this.statement()).collect();
            let tail = result.map(|ty| this.value(ty) + "\n").unwrap_or_default();
            format!("{{\n{statements}{}{tail}}}", this.notes_from(first))
        })
    }

    pub fn statement(&mut self) -> String {
        self.fuel -= 1;
        let text = match if self.fuel > 0 { self.below(28) } else { 27 } {
            0..=2 => self.declaration(),
            3 | 4 => self.branch(None),
            5 => self.choice(None),
            6..=8 => self.repetition(),
            9 | 10 => self.reference(),
            11..=14 => self.call_for_effect().unwrap_or_else(|| self.assignment()),
            15 if self.dares() => self.assertion(),
            16 if self.dares() => self.close_call(),
            17 => self.destructuring_assignment(),
            18 | 19 => self.conditional_statement(),
            _ => self.assignment(),
        };
        text + "\n"
    }

    pub fn declaration(&mut self) -> String {
        let ty = self.any_type();
        match self.below(8) {
            0 => {
                let (name, condition, a, b) = (self.fresh("v"), self.condition(), self.value(&ty), self.value(&ty));
                self.declare(&name, &ty, Binding::Value);
                format!("let {name};\nif {condition} {{ {name} = {a}; }} else {{ {name} = {b}; }}")
            }
            1 => {
                let value = self.value(&ty);
                let names = self.variables.iter().map(|old| old.name.clone()).filter(|name| name.starts_with('v'));
                let (mut names, fresh) = (names.collect::<Vec<_>>(), self.fresh("v"));
                names.push(fresh);
                let name = self.pick(&names);
                format!("let {} = {value};", self.named(name, &ty, Binding::Value))
            }
            2 | 3 => {
                let value = self.inferred(&ty);
                format!("let {}: {ty} = {value};", self.binding(&ty, Binding::Value))
            }
            _ => {
                let value = self.value(&ty);
                format!("let {} = {value};", self.binding(&ty, Binding::Value))
            }
        }
    }

    /// A block in which a place is reached through references.
    fn reference(&mut self) -> String {
        self.scoped(|this| {
            let binding = this.pick(&[Binding::Unique, Binding::Unique, Binding::Shared]);
            let access = if binding == Binding::Unique { Access::Write } else { Access::Read };
            let Some(place) = this.place(access, |_| true) else { return this.assignment() };
            let value = if binding == Binding::Unique {
                this.borrows.push((place.root, Access::None));
                format!("&mut {}", place.text)
            } else {
                this.borrows.push((place.root, Access::Read));
                this.either_reference(format!("&{}", place.text), &place.ty)
            };
            let pattern = this.binding(&place.ty, binding);
            format!("{{\nlet {pattern} = {value};\n{}{}}}", this.statement(), this.statement())
        })
    }

    fn assignment(&mut self) -> String {
        let wants_pair = self.one_in(6);
        let pair = wants_pair.then(|| self.place(Access::Write, |ty| *ty == PAIR)).flatten();
        let Some(place) = pair.or_else(|| self.place(Access::Write, |_| true)) else {
            let ty = self.integer_type();
            return format!("note({} as u64, log);", self.value(&ty));
        };
        match &place.ty {
            _ if self.one_in(3) => format!("{} = {};", place.text, self.inferred(&place.ty)),
            Ty::Scalar(_) => {
                let (operator, right) = self.operator(&place.ty);
                format!("{} {operator}= {right};", place.text)
            }
            ty if *ty == PAIR => self.scoped(|this| {
                this.borrows.push((place.root, Access::Read));
                format!("{} -= {};", place.text, this.value(ty))
            }),
            ty => format!("{} = {};", place.text, self.value(ty)),
        }
    }

    fn destructuring_assignment(&mut self) -> String {
        let (Some(a), Some(b)) = (self.place(Access::Write, |_| true), self.place(Access::Write, |_| true)) else {
            return self.assignment();
        };
        let ty = match a.ty == b.ty && self.one_in(2) {
            true => Ty::Array(Box::new(a.ty), 2),
            false => Ty::Tuple(vec![a.ty, b.ty]),
        };
        format!("{} = {};", ty.around(&[a.text, b.text]), self.value(&ty))
    }

    fn assertion(&mut self) -> String {
        if self.one_in(2) {
            return format!("assert!({} || {}, \"drawn\");", self.condition(), self.value(&BOOL));
        }
        self.scoped(|this| {
            let ty = this.integer_type();
            format!("assert_ne!({}, {});", this.borrowed(&ty, Access::Read, Access::Read), this.value(&ty))
        })
    }
}
