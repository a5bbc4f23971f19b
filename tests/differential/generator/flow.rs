//! Branches, loops of a few rounds, and the jumps out of them.

use crate::types::{Ty, USIZE};
use crate::writer::{Access, Binding, Writer};

/// A construct around the code being written.
#[derive(Clone)]
pub enum Exit {
    /// With its label, and the type that `break` brings.
    Loop(String, Option<Ty>),
    Block(String, Ty),
    /// The condition of a `while`, where a jump needs a label.
    Condition,
}

impl Writer {
    pub fn inside<T>(&mut self, exit: Exit, inner: impl FnOnce(&mut Writer) -> T) -> T {
        self.exits.push(exit);
        let result = self.scoped(inner);
        self.exits.pop();
        result
    }

    /// A condition, which may leave a mark each time that it is computed.
    pub fn noted_condition(&mut self) -> String {
        match self.one_in(3) {
            true => format!("({{ note({}, log); {} }})", self.below(100), self.condition()),
            false => self.condition(),
        }
    }

    pub fn branch(&mut self, result: Option<&Ty>) -> String {
        let condition = self.condition();
        match self.below(5) {
            0 | 1 if result.is_none() => format!("if {condition} {}", self.block(None)),
            2 if self.fuel > 0 => format!("if {condition} {} else {}", self.block(result), self.branch(result)),
            3 => format!("if {condition} {} else {{ {} }}", self.block(result), self.alternative(result)),
            _ => format!("if {condition} {{ {} }} else {}", self.alternative(result), self.block(result)),
        }
    }

    /// One way of several, which may jump and so give no value.
    pub fn alternative(&mut self, result: Option<&Ty>) -> String {
        match (self.below(10), result) {
            (0, _) if self.dares() => self.word("panic!() unreachable!()").to_owned(),
            (1, _) if !self.exits.is_empty() || self.one_in(3) => self.jump(),
            (2, _) if !self.exits.is_empty() => format!("{{\n{}{};\n}}", self.scoped(Writer::statement), self.jump()),
            (_, Some(ty)) => self.value(ty),
            (_, None) => self.block(None),
        }
    }

    pub fn jump(&mut self) -> String {
        self.fuel -= 1;
        let depth = if self.one_in(2) { 1 } else { 1 + self.below(self.exits.len() + 1) };
        let (keyword, brings) = match self.exits.iter().nth_back(depth - 1).cloned() {
            Some(Exit::Loop(label, ty)) => {
                let label = if depth == 1 && self.one_in(2) { "" } else { &label };
                if self.one_in(2) { (format!("continue {label}"), None) } else { (format!("break {label}"), ty) }
            }
            Some(Exit::Block(label, ty)) => (format!("break {label}"), Some(ty)),
            Some(Exit::Condition) | None => ("return".to_owned(), self.result.clone()),
        };
        match brings {
            Some(ty) if keyword == "return" => format!("return {}", self.outcome(&ty)),
            Some(ty) => format!("{keyword} {}", self.value(&ty)),
            None => keyword,
        }
    }

    /// A labelled block or a `loop`, which `break` gives a value.
    pub fn breakable(&mut self, ty: &Ty) -> String {
        let label = self.fresh("'l");
        if self.one_in(2) {
            return self.counted(label, Some(ty));
        }
        self.inside(Exit::Block(label.clone(), ty.clone()), |this| {
            let early = format!("if {} {{ {}; }}", this.condition(), this.jump());
            format!("{label}: {{\n{early}\n{}\n}}", this.value(ty))
        })
    }

    pub fn repetition(&mut self) -> String {
        let label = self.fresh("'l");
        if self.one_in(3) {
            return self.counted(label, None);
        }
        if self.one_in(3) {
            return self.for_each_item(label);
        }
        let ty = self.integer_type();
        // For `usize`, a debug build reuses the library's copy of `step_by`, which has overflow checks.
        if self.one_in(8) && ty != USIZE {
            let (start, step, count) = (self.value(&ty), self.word("1 1 3 100 300"), self.fresh("n"));
            let body = format!("note(i as u64, log);\n{count} += 1;\nif {count} == 4 {{ break; }}\n");
            return format!("{{\nlet mut {count} = 0;\nfor i in ({start}..).step_by({step}) {{\n{body}}}\n}}");
        }
        let range = self.range(&ty);
        self.inside(Exit::Loop(label.clone(), None), |this| {
            let (name, body) = (this.fresh("i"), Writer::loop_body);
            let pattern = this.named(name.clone(), &ty, Binding::Value);
            format!("{label}: for {pattern} in {range} {{\nnote({name} as u64, log);\n{}}}", body(this))
        })
    }

    pub fn loop_body(&mut self) -> String {
        let mut body: String = (0..1 + self.below(2)).map(|_| self.statement()).collect();
        if self.one_in(2) {
            body += &format!("if {} {{ {}; }}\n{}", self.condition(), self.jump(), self.statement());
        }
        body
    }

    /// A `while` or `loop` that counts its rounds, so that it ends.
    fn counted(&mut self, label: String, result: Option<&Ty>) -> String {
        let (count, rounds) = (self.fresh("n"), 1 + self.below(4));
        let repeat = self.scoped(|this| {
            this.declare(&count, &USIZE, Binding::Value);
            let exit = Exit::Loop(label.clone(), result.cloned());
            if result.is_none() && this.one_in(4) {
                let (name, ty) = (this.fresh("v"), this.scalar_type());
                let option = this.inside(Exit::Condition, |this| this.option(&ty));
                this.declare(&name, &ty, Binding::Value);
                let (subject, body) =
                    (format!("{option}.filter(|_| {count} < {rounds})"), this.inside(exit, Writer::loop_body));
                return format!("while let Some({name}) = {subject} {{\n{count} += 1;\n{body}}}");
            }
            if result.is_none() && this.one_in(2) {
                let condition = this.inside(Exit::Condition, Writer::noted_condition);
                let body = this.inside(exit, Writer::loop_body);
                return format!("while {count} < {rounds} && {condition} {{\n{count} += 1;\n{body}}}");
            }
            // A `continue` in the last value would never let the loop end.
            let last = result.map(|ty| this.inside(Exit::Condition, |this| this.value(ty))).unwrap_or_default();
            let body = this.inside(exit, Writer::loop_body);
            format!("loop {{\nif {count} == {rounds} {{ break {last}; }}\n{count} += 1;\n{body}}}")
        });
        format!("{{\nlet mut {count} = 0usize;\n{label}: {repeat}\n}}")
    }

    /// A range of at most a few values.
    pub fn range(&mut self, ty: &Ty) -> String {
        let (dots, (least, greatest)) = (self.word(".. ..="), ty.limits());
        let (near, is_wide) = (format!("({} & 3)", self.value(ty)), self.one_in(5));
        let bounds = match self.below(5) {
            _ if is_wide => format!("{}{dots}{}", self.value(ty), self.value(ty)),
            0 => format!("({ty}::MAX - {near}){dots}{ty}::MAX"),
            1 => format!("{ty}::MIN{dots}({ty}::MIN + {near})"),
            2 => format!("{near}{dots}{}", self.below(7)),
            3 => match self.place(Access::Read, |found| found == ty).filter(|place| !place.text.contains('[')) {
                Some(place) => format!("{0}{dots}{0}.saturating_add(3)", place.text),
                None => format!("0{dots}{near}"),
            },
            _ => format!("{}{dots}({} % 6)", self.rng.i128(least.max(-2)..3), self.value(ty)),
        };
        let step = match self.below(3) {
            _ if is_wide => format!("{}usize", (greatest - least) / self.rng.i128(1..6)),
            0 => format!("({} & 3) + {}", self.value(&USIZE), u8::from(!self.dares())),
            _ => (1 + self.below(3)).to_string(),
        };
        // Only a range that knows its length can be reversed after `step_by`.
        let has_length = ty.bits() <= 16 || dots == ".." && (ty.bits() == 32 || ty.to_string().ends_with("size"));
        let adapters = match self.below(if is_wide { 4 } else { 8 }) {
            0 => format!(".rev().step_by({step})"),
            1 if has_length => format!(".step_by({step}).rev()"),
            2 => format!(".step_by({step}).step_by(2)"),
            1 | 3 => format!(".step_by({step})"),
            4 => ".rev()".to_owned(),
            _ => String::new(),
        };
        format!("({bounds}){adapters}")
    }
}
