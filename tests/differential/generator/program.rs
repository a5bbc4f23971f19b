//! Whole functions, and the entry that calls them.

use crate::calls::Signature;
use crate::types::{STRUCTS, Ty, U64};
use crate::writer::{Binding, Writer};

pub struct Program {
    /// `#[device]` items.
    pub functions: String,
    /// A `u64`, from the element `x` and the captured `c`. Each is a `Row`. It may also capture that row as `wrapped`
    /// and `boxed`, and the arrays `line` and `grid`, and call the `Func`.
    pub entry: String,
    /// The name of a `Func` from a `u64` and an `i16` to a `u64`, and its closure.
    pub func: (String, String),
}

pub fn draw(seed: u64) -> Program {
    let mut writer = Writer::new(seed);
    let func = (writer.func.clone(), writer.fuelled(5, |this| this.closure(&[&U64, &Ty::Scalar("i16")], &U64)));
    if seed % 4 == 3 {
        writer.captures = true;
        return Program { functions: String::new(), entry: indented(&writer.entry(true)), func };
    }
    let mut functions: String = (0..1 + writer.below(3)).map(|k| writer.item(seed, k)).collect();
    writer.captures = writer.one_in(2);
    let mut entry = writer.entry(false);
    if !writer.captures {
        functions += &format!("#[device]\nfn entry{seed}(x: Row, c: &Row) -> u64 {entry}\n");
        entry = format!("entry{seed}(x, &c)");
    }
    Program { functions: indented(&functions), entry: indented(&entry), func }
}

/// A method as its trait declares it.
fn declaration(name: &str, params: &[(Ty, Binding)], result: Option<&Ty>) -> String {
    let rest: String = params[1..].iter().map(|(ty, binding)| format!("_: {}{ty}, ", binding.prefix())).collect();
    let arrow = result.map(|ty| format!(" -> {ty}")).unwrap_or_default();
    format!("fn {name}({}self, {rest}_: &mut u64){arrow}", params[0].1.prefix())
}

fn indented(text: &str) -> String {
    let mut depth = 0;
    let line = |line: &str| {
        let margin = depth - usize::from(line.starts_with('}'));
        depth = depth + line.matches('{').count() - line.matches('}').count();
        "    ".repeat(margin) + line
    };
    text.split_inclusive('\n').map(line).collect()
}

impl Writer {
    /// What the function gives back. The entry's takes in the log.
    pub fn outcome(&mut self, ty: &Ty) -> String {
        let value = self.value(ty);
        if self.is_entry { format!("({value} ^ *log)") } else { value }
    }

    fn fuelled(&mut self, fuel: i32, write: impl FnOnce(&mut Writer) -> String) -> String {
        self.fuel = fuel;
        write(self)
    }

    fn item(&mut self, seed: u64, number: usize) -> String {
        // With a capital, a function is spelled like a constructor.
        let (name, is_method) = (format!("{}{seed}_{number}", self.word("f F")), self.one_in(3));
        let mut params = Vec::new();
        for k in 0..1 + self.below(3) {
            let ty = if is_method && k == 0 { Ty::Struct(self.pick(&STRUCTS)) } else { self.any_type() };
            params.push((ty, self.pick(&[Binding::Value, Binding::Shared, Binding::Unique, Binding::Unique])));
        }
        self.result = (!self.one_in(5)).then(|| self.any_type());
        let text = self.scoped(|this| {
            let each =
                params.iter().enumerate().map(|(k, (ty, binding))| this.param(ty, *binding, is_method && k == 0));
            let list: String = each.collect();
            let body: String = (0..1 + this.below(2)).map(|_| this.fuelled(7, Writer::statement)).collect();
            let (arrow, tail) = match this.result.clone() {
                Some(ty) => (format!(" -> {ty}"), this.fuelled(3, |this| this.value(&ty) + "\n")),
                None => Default::default(),
            };
            format!("fn {name}({list}log: &mut u64){arrow} {{\n{body}{}{tail}}}\n", this.notes_from(0))
        });
        let (owner, text) = match (is_method, self.one_in(2)) {
            (false, _) => (String::new(), text),
            (true, false) => (String::new(), format!("impl {} {{\n{text}}}\n", params[0].0)),
            (true, true) => {
                let mark = self.pick(&["", "#[device]\n"]);
                let owner =
                    format!("{mark}trait Has{name} {{ {}; }}\n", declaration(&name, &params, self.result.as_ref()));
                (owner, format!("impl Has{name} for {} {{\n{text}}}\n", params[0].0))
            }
        };
        self.functions.push(Signature { name, is_method, params, result: self.result.take() });
        format!("{owner}#[device]\n{text}")
    }

    fn param(&mut self, ty: &Ty, binding: Binding, is_receiver: bool) -> String {
        let prefix = binding.prefix();
        match is_receiver {
            true => format!("{prefix}{}, ", self.named("self".to_owned(), ty, binding)),
            false => format!("{}: {prefix}{ty}, ", self.binding(ty, binding)),
        }
    }

    /// A value whose scalars come from the element, or now and then from the capture.
    fn input(&mut self, ty: &Ty) -> String {
        match ty {
            Ty::Scalar(name) => {
                let rows = if self.captures { "x x x x x x c wrapped boxed" } else { "x x x x c" };
                format!("{}.{name}[{}]", self.word(rows), self.below(3))
            }
            _ => ty.around(&ty.parts().iter().map(|(_, part)| self.input(part)).collect::<Vec<_>>()),
        }
    }

    /// Faults hide values, so the programs that are mostly checks are kept apart.
    fn entry(&mut self, only_checks: bool) -> String {
        (self.result, self.is_entry) = (Some(U64), true);
        let mut types = vec![self.integer_type(), self.integer_type(), self.scalar_type(), self.any_type()];
        let borrowed = self.functions.iter().flat_map(|function| &function.params).map(|(ty, _)| ty.clone());
        for ty in borrowed.collect::<Vec<_>>() {
            if !types.contains(&ty) {
                types.push(ty);
            }
        }
        let mut body = String::new();
        for ty in &types {
            let (name, value) = (self.fresh("v"), self.input(ty));
            body += &format!("let {} = {value};\n", self.named(name, ty, Binding::Value));
        }
        if only_checks {
            let arms: String = (0..8).map(|k| format!("{k} => {}\n", self.fuelled(0, Writer::close_call))).collect();
            body += &format!("match x.turn % 8 {{\n{arms}_ => {{}}\n}}\n");
        } else {
            for function in self.functions.clone() {
                body += &self.fuelled(9, Writer::statement);
                body += &self.fuelled(5, |this| this.call_and_keep(&function) + "\n");
            }
            body += &self.fuelled(9, Writer::statement);
        }
        format!("{{\nlet mut hash = 0u64;\nlet log = &mut hash;\n{body}{}hash\n}}", self.notes_from(0))
    }
}
