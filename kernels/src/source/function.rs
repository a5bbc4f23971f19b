//! The statements of an IR function as C.

use gpuarray_core::__backend::ir::{Function, Label, Op, Part, Place, Root, Stmt, Value, any_statement};
use gpuarray_core::__backend::{Kind, Type};

use super::halves::Halves;
use super::{Code, emit, scalar, types};
use crate::Dialect;

pub(super) struct Body<'a> {
    pub code: &'a mut Code,
    pub function: &'a Function,
    params: &'a [String],
    /// The C expression for each value: its name, or the constant or argument that it is.
    pub names: Vec<String>,
    /// The C expression for each variable.
    pub vars: Vec<String>,
    halves: Halves,
    loops: Vec<Label>,
    /// The labels that some `goto` needs.
    targets: Vec<String>,
    /// What stands for a `break` and for a `continue` of blocks that someone else is writing.
    pub foreign: Vec<(Label, [String; 2])>,
    pub depth: usize,
    pub out: String,
}

impl Code {
    /// The statements that compute `function` from the expressions `params`, and the expressions
    /// that then hold its results.
    pub(super) fn body(&mut self, function: &Function, params: &[String]) -> (String, Vec<String>) {
        let mut body = Body::new(self, function, params);
        function.body.iter().for_each(|stmt| body.stmt(stmt));
        let results = function.results.iter().map(|&result| body.name(result).to_owned()).collect();
        (body.out, results)
    }
}

impl<'a> Body<'a> {
    /// Starts with the function's variables.
    pub fn new(code: &'a mut Code, function: &'a Function, params: &'a [String]) -> Body<'a> {
        let mut body = Body {
            code,
            function,
            params,
            names: vec![String::new(); function.values.len()],
            vars: (0..function.vars.len()).map(|k| format!("var{k}")).collect(),
            halves: Halves::default(),
            loops: Vec::new(),
            targets: Vec::new(),
            foreign: Vec::new(),
            depth: 1,
            out: String::new(),
        };
        body.end_block();
        for (k, &ty) in function.vars.iter().enumerate() {
            let name = body.code.types.name(ty);
            body.line(&format!("{name} var{k} = {};", if ty.scalar().is_some() { "0" } else { "{0}" }));
        }
        body
    }

    pub fn line(&mut self, text: &str) {
        emit!(self.out, "{:1$}{text}", "", 4 * self.depth);
    }

    /// Keeps the stores to fields before here apart from those after, for Mesa's sake. See `prelude.cl`.
    fn end_block(&mut self) {
        if self.code.dialect == Dialect::OpenCl {
            self.line("END_BLOCK();");
        }
    }

    pub fn name(&self, value: Value) -> &str {
        &self.names[value.0 as usize]
    }

    fn block(&mut self, head: &str, stmts: &[Stmt]) {
        self.line(head);
        self.depth += 1;
        stmts.iter().for_each(|stmt| self.stmt(stmt));
        self.depth -= 1;
    }

    /// Leaves or repeats `label`: with `keyword` if that is the innermost loop, else by `goto`.
    fn jump(&mut self, label: Label, keyword: &str) {
        if let Some((_, ways)) = self.foreign.iter().find(|(foreign, _)| *foreign == label) {
            return self.line(&ways[usize::from(keyword == "continue")].clone());
        }
        if self.loops.last() == Some(&label) {
            return self.line(&format!("{keyword};"));
        }
        let target = format!("{keyword}_{}", label.0);
        self.line(&format!("goto {target};"));
        self.targets.push(target);
    }

    fn land(&mut self, label: Label, keyword: &str) {
        let target = format!("{keyword}_{}", label.0);
        if self.targets.contains(&target) {
            self.line(&format!("{target}:;"));
        }
    }

    pub fn stmt(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Let(value, op) => self.define(*value, op),
            Stmt::Store(place, value) => {
                if !place.path.is_empty() {
                    self.end_block();
                }
                let guard = if matches!(place.root, Root::Element { .. }) { "if (!fault->failed) " } else { "" };
                self.line(&format!("{guard}{} = {};", self.place(place), self.name(*value)));
            }
            Stmt::If { cond, then, otherwise } => {
                self.block(&format!("if ({}) {{", self.name(*cond)), then);
                if !otherwise.is_empty() {
                    self.block("} else {", otherwise);
                }
                self.line("}");
            }
            Stmt::Loop(label, body) => {
                // The inner braces let a `goto` reach the end of the body without crossing a declaration.
                self.loops.push(*label);
                // A thread must not leave alone a loop in which others will wait for it. That one has a `Halt`.
                let ends_on_fault = self.code.may_fault && !any_statement(body, &Stmt::is_collective);
                let condition = if ends_on_fault { "!fault->failed" } else { "" };
                let step = if self.function.summary.aggregate_bytes > 0 { "END_BLOCK()" } else { "" };
                self.block(&format!("for (; {condition}; {step}) {{{{"), body);
                self.loops.pop();
                self.line("}");
                self.land(*label, "continue");
                self.line("}");
                self.land(*label, "break");
            }
            Stmt::Scope(label, body) => {
                self.block("{", body);
                self.line("}");
                self.land(*label, "break");
            }
            Stmt::Break(label) => self.jump(*label, "break"),
            Stmt::Continue(label) => self.jump(*label, "continue"),
            Stmt::Check { ok, site, index, len } => {
                let [ok, site, index, len] = [ok, site, index, len].map(|value| self.name(*value));
                self.line(&format!("check(fault, {ok}, {site}, {index}, {len});"));
            }
            Stmt::Barrier(_) => self.line("BARRIER();"),
            Stmt::Halt => self.line("if (VOTE(fault->failed)) goto halted;"),
            Stmt::SetFault(value) => {
                let value = self.name(*value);
                self.line(&format!(
                    "{{ const Fault saved = {{{value}.m0 != 0, fault->detailed, {value}.m0, {value}.m1, {value}.m2}}; *fault = saved; }}"
                ));
            }
        }
    }

    fn place(&self, place: &Place) -> String {
        let mut text = match place.root {
            Root::Value(value) => self.name(value).to_owned(),
            Root::Var(var) => self.vars[var.0 as usize].clone(),
            Root::Element { array, offset } => format!("array{array}[{}]", self.name(offset)),
        };
        let mut ty = self.function.root_type(place.root);
        for part in &place.path {
            let (access, k) = match (part, ty.kind()) {
                (Part::Fixed(k), Kind::Record(..)) => (format!(".m{k}"), *k),
                (Part::Fixed(k), _) => (format!(".item[{k}]"), 0),
                (Part::Indexed(index), _) => (format!(".item[(u32){}]", self.name(*index)), 0),
            };
            text += &access;
            ty = ty.part(k as usize).0;
        }
        text
    }

    fn define(&mut self, value: Value, op: &Op) {
        let (ty, name) = (self.function.ty(value), format!("v{}", value.0));
        let declared = format!("{} {name}", self.code.types.name(ty));
        let mut alias = None;
        match op {
            Op::Const(bits) => {
                let scalar = self.function.scalar(value);
                alias =
                    Some(scalar::guarded_constant(self.code.dialect, scalar, *bits, scalar::constant(scalar, *bits)));
            }
            Op::Capture(k) => alias = Some(format!("p->captures.m{k}")),
            Op::Repeat(item) => {
                self.line(&format!("{declared};"));
                self.line(&format!(
                    "for (int k = 0; k < {}; k++) {name}.item[k] = {};",
                    ty.part_count(),
                    self.name(*item)
                ));
            }
            // `?:` on structs chooses between addresses, which can force both out of registers.
            Op::Select(cond, a, b) if ty.scalar().is_none() => {
                self.line(&format!("{declared} = {};", self.name(*b)));
                self.line(&format!("if ({}) {name} = {};", self.name(*cond), self.name(*a)));
            }
            _ => {
                let expression = self.expression(value, op);
                self.line(&format!("const {declared} = {expression};"));
            }
        }
        self.names[value.0 as usize] = alias.unwrap_or(name);
    }

    fn expression(&mut self, value: Value, op: &Op) -> String {
        let (function, dialect, ty) = (self.function, self.code.dialect, self.function.ty(value));
        let names = &self.names;
        let name = |value: &Value| names[value.0 as usize].as_str();
        if let Some((call, [a, b])) = self.halves.shortcut(function, value, op) {
            return format!("{call}({}, {})", name(&a), name(&b));
        }
        // Memory from outside may hold any non-zero byte for `true`.
        let read = |text: String| if ty == Type::BOOL { text + " != 0" } else { text };
        match op {
            Op::Param(k) => read(self.params[*k as usize].clone()),
            Op::Load(place) => read(self.place(place)),
            Op::Unary(op, a) => scalar::unary(dialect, *op, function.scalar(*a), name(a)),
            Op::Binary(op, a, b) => scalar::binary(dialect, *op, function.scalar(*a), name(a), name(b)),
            Op::Compare(op, a, b) => scalar::compare(*op, name(a), name(b)),
            Op::Fma(a, b, c) => scalar::math(dialect, function.scalar(*a), "fma", &[a, b, c].map(name)),
            Op::Select(cond, a, b) => scalar::select(dialect, ty.scalar(), [cond, a, b].map(name)),
            Op::Cast(a) => scalar::cast(dialect, function.scalar(*a), function.scalar(value), name(a)),
            Op::Bitcast(a) => format!("{}({})", scalar::bitcast(function.scalar(*a), function.scalar(value)), name(a)),
            Op::Make(parts) => types::initialiser(ty, &parts.iter().map(name).collect::<Vec<_>>()),
            Op::Atomic { op, array, offset, value } => {
                let call = self.code.atomic(*op, function.scalar(*value), *array);
                format!("fault->failed ? {1} : {call}(array{array} + {0}, {1})", name(offset), name(value))
            }
            Op::Shuffle { word, from, .. } => format!("SHUFFLE({}, {})", name(word), name(from)),
            Op::Any(a) => format!("VOTE({})", name(a)),
            Op::Fault => types::initialiser(ty, &["site_of(fault)", "fault->index", "fault->len"]),
            Op::Host(..) => unreachable!("no kernel has the host's part of a program"),
            Op::Const(_) | Op::Capture(_) | Op::Repeat(_) => unreachable!("`define` handles these"),
        }
    }
}
