//! Writes a program's functions as C that is meant to be read: with the user's names, `for` and `while`, and each
//! variable declared where it is first needed. A failed check leaves the function.

use gpuarray_core::__backend::ir::{Binary, Compare, Function, Label, Op, Place, Root, Stmt, Unary, Value, Var};
use gpuarray_core::__backend::program::{Names, Procedure};

use super::text::Scope;
use super::types::Types;
use super::values::{Changing, Text};
use crate::source::{Code, emit};

const WIDTH: usize = 120;

pub struct Writer<'a> {
    pub function: &'a Function,
    pub names: &'a Names,
    pub procedure: &'a Procedure,
    pub types: &'a mut Types,
    pub code: &'a mut Code,
    pub scope: Scope,
    /// The name of each array, or on the host of its buffer.
    pub arrays: Vec<String>,
    /// On the host, the pointer to each array that is an input, and so never changes.
    pub inputs: Vec<Option<String>>,
    /// The function that launches each `par_for`.
    pub launchers: Vec<String>,
    pub texts: Vec<Text>,
    /// The values that have been given no name, and may still be used.
    pub waiting: Vec<Value>,
    /// What the expression that is being written reads.
    pub reading: Vec<Changing>,
    /// Empty until the variable is declared.
    pub vars: Vec<String>,
    pub depth: usize,
    pub out: String,
    /// The block whose end is the kernel's.
    pub last: Option<Label>,
    /// Whether this is a kernel with structs or arrays, whose stores need the `END_BLOCK` of `prelude.cl`.
    pub parts_stores: bool,
    loops: Vec<Label>,
    targets: Vec<String>,
}

fn variable(stmt: &Stmt) -> Option<Var> {
    match stmt {
        Stmt::Let(_, Op::Load(Place { root: Root::Var(var), .. }))
        | Stmt::Store(Place { root: Root::Var(var), .. }, _) => Some(*var),
        _ => None,
    }
}

fn each_statement<'a>(block: &'a [Stmt], each: &mut impl FnMut(&'a Stmt)) {
    for stmt in block {
        each(stmt);
        stmt.blocks().into_iter().for_each(|inner| each_statement(inner, each));
    }
}

fn mentions(block: &[Stmt], var: Var) -> usize {
    let mut count = 0;
    each_statement(block, &mut |stmt| count += usize::from(variable(stmt) == Some(var)));
    count
}

/// The condition, if this is `if condition { break }` for the loop `label`.
fn exit_of(stmt: &Stmt, label: Label) -> Option<Value> {
    match stmt {
        Stmt::If { cond, then, otherwise } if then[..] == [Stmt::Break(label)] && otherwise.is_empty() => Some(*cond),
        _ => None,
    }
}

/// A loop over `start..end`.
struct Counting<'a> {
    counter: Var,
    start: Value,
    end: Value,
    item: Value,
    label: Label,
    body: &'a [Stmt],
}

/// Recognises what tracing makes of `for`.
fn counting<'a>(function: &Function, block: &'a [Stmt]) -> Option<Counting<'a>> {
    let [first @ Stmt::Store(_, start), Stmt::Loop(label, body), ..] = block else { return None };
    let [
        load @ Stmt::Let(item, _),
        Stmt::Let(below, Op::Compare(Compare::Lt, compared, end)),
        Stmt::Let(beyond, Op::Unary(Unary::Not, negated)),
        exit,
        Stmt::Let(one, Op::Const(1)),
        Stmt::Let(next, Op::Binary(Binary::Add, added, step)),
        store @ Stmt::Store(place, stored),
        body @ ..,
    ] = &body[..]
    else {
        return None;
    };
    let counter = variable(first)?;
    let is_linked = [compared, negated, added, step, stored] == [item, below, item, one, next]
        && exit_of(exit, *label) == Some(*beyond);
    let is_own = [load, store].map(variable) == [Some(counter); 2]
        && place.path.is_empty()
        && mentions(&function.body, counter) == 3;
    let mut is_private = true;
    each_statement(body, &mut |stmt| {
        is_private &= stmt.operands().iter().all(|used| ![below, beyond, one, next].contains(&used))
    });
    (is_linked && is_own && is_private).then_some(Counting {
        counter,
        start: *start,
        end: *end,
        item: *item,
        label: *label,
        body,
    })
}

impl<'a> Writer<'a> {
    pub fn new(
        procedure: &'a Procedure,
        (function, names): (&'a Function, &'a Names),
        types: &'a mut Types,
        code: &'a mut Code,
        scope: Scope,
    ) -> Writer<'a> {
        let mut texts = vec![Text::default(); function.values.len()];
        let mut count = |value: &Value| texts[value.0 as usize].uses += 1;
        each_statement(&function.body, &mut |stmt| stmt.operands().iter().for_each(&mut count));
        function.results.iter().for_each(count);
        Writer {
            function,
            names,
            procedure,
            types,
            code,
            scope,
            texts,
            vars: vec![String::new(); function.vars.len()],
            depth: 1,
            arrays: Vec::new(),
            inputs: Vec::new(),
            launchers: Vec::new(),
            waiting: Vec::new(),
            reading: Vec::new(),
            out: String::new(),
            last: None,
            parts_stores: false,
            loops: Vec::new(),
            targets: Vec::new(),
        }
    }

    /// Writes a line. A long one is broken after commas, so it must hold no string and no comment.
    pub fn line(&mut self, text: &str) {
        let mut line = " ".repeat(4 * self.depth);
        for (k, piece) in text.split_inclusive(", ").enumerate() {
            if k > 0 && line.len() + piece.trim_end().len() > WIDTH {
                emit!(self.out, "{}", line.trim_end());
                line = " ".repeat(4 * self.depth + 4);
            }
            line += piece;
        }
        emit!(self.out, "{line}");
    }

    /// Writes statements at the current depth.
    pub fn statements(&mut self, mut block: &[Stmt]) {
        while let [stmt, rest @ ..] = block {
            if let Some(counting) = counting(self.function, block) {
                self.count(&rest[0], counting);
                block = &rest[1..];
            } else {
                self.declare_variables(stmt);
                self.stmt(stmt);
                block = rest;
            }
        }
    }

    /// Writes what `inner` does one level deeper, in a scope of its own.
    fn nested(&mut self, inner: impl FnOnce(&mut Self)) {
        let (mark, waiting) = (self.scope.mark(), self.waiting.clone());
        self.depth += 1;
        inner(self);
        self.depth -= 1;
        self.scope.forget(mark);
        self.waiting = waiting;
    }

    /// Declares the variables that `stmt` is the first to mention, unless one of its blocks has them to itself.
    fn declare_variables(&mut self, stmt: &Stmt) {
        let mut found = Vec::new();
        each_statement(std::slice::from_ref(stmt), &mut |inner| found.extend(variable(inner)));
        for var in found {
            let is_set_here = matches!(stmt, Stmt::Store(place, _) if place.path.is_empty());
            let is_inner =
                || stmt.blocks().iter().any(|inner| mentions(inner, var) == mentions(&self.function.body, var));
            if self.vars[var.0 as usize].is_empty() && !is_set_here && !is_inner() {
                let (ty, name) = (self.function.vars[var.0 as usize], self.declare(Root::Var(var)));
                let declared = self.types.name(ty);
                self.line(&format!("{declared} {name} = {};", if ty.scalar().is_some() { "0" } else { "{0}" }));
                self.vars[var.0 as usize] = name;
            }
        }
    }

    fn jump(&mut self, label: Label, keyword: &str, target: &str) {
        let target = format!("{target}_{}", label.0);
        match (self.loops.last() == Some(&label), self.last == Some(label)) {
            (true, _) => self.line(&format!("{keyword};")),
            (_, true) => self.line("return;"),
            _ => {
                self.line(&format!("goto {target};"));
                self.targets.push(target);
            }
        }
    }

    fn land(&mut self, label: Label, target: &str) {
        let target = format!("{target}_{}", label.0);
        if self.targets.contains(&target) {
            self.line(&format!("{target}:;"));
        }
    }

    /// The rest of a loop, whose head is written.
    fn rounds(&mut self, label: Label, body: &[Stmt]) {
        self.loops.push(label);
        if self.parts_stores {
            self.line("END_BLOCK();");
        }
        self.statements(body);
        self.loops.pop();
        self.land(label, "next");
    }

    fn count(&mut self, whole: &Stmt, Counting { counter, start, end, item, label, body }: Counting) {
        self.vars[counter.0 as usize] = "declared by the loop".to_owned();
        self.declare_variables(whole);
        let start = self.whole(start);
        self.settle_before(whole);
        let (ty, end) = (self.types.name(self.function.ty(item)), self.operand(end));
        let mark = self.scope.mark();
        let name = self.scope.declare(self.names.get(&Root::Value(item)).copied().unwrap_or("k"));
        self.line(&format!("for ({ty} {name} = {start}; {name} < {end}; {name}++) {{"));
        self.set_name(item, name);
        self.nested(|this| this.rounds(label, body));
        self.scope.forget(mark);
        self.line("}");
        self.land(label, "end");
    }

    fn repeat(&mut self, label: Label, body: &[Stmt]) {
        let (start, indent) = (self.out.len(), " ".repeat(4 * self.depth));
        let mut head = "for (;;)".to_owned();
        self.nested(|this| {
            let is_pure = |stmt: &&Stmt| matches!(stmt, Stmt::Let(_, op) if !op.has_effect());
            let (before, mut rest) = body.split_at(body.iter().take_while(is_pure).count());
            this.statements(before);
            let exit = rest.first().and_then(|stmt| exit_of(stmt, label)).filter(|_| this.out.len() == start);
            if let Some((exit, cond)) = exit.and_then(|exit| Some((exit, this.negated(exit)?))) {
                this.whole(exit);
                (head, rest) = (format!("while ({cond})"), &rest[1..]);
            }
            this.rounds(label, rest);
        });
        self.out.insert_str(start, &format!("{indent}{head} {{\n"));
        self.line("}");
        self.land(label, "end");
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Let(value, op) => self.define(stmt, *value, op),
            Stmt::Store(place, value) => {
                let value = self.whole(*value);
                let declared = match place.root {
                    Root::Var(var) if self.vars[var.0 as usize].is_empty() => {
                        self.vars[var.0 as usize] = self.declare(place.root);
                        self.types.name(self.function.vars[var.0 as usize]) + " "
                    }
                    _ => String::new(),
                };
                let (is_to_part, place) = (!place.path.is_empty(), self.place(place));
                self.settle_before(stmt);
                if self.parts_stores && is_to_part {
                    self.line("END_BLOCK();");
                }
                self.line(&format!("{declared}{place} = {value};"));
            }
            Stmt::If { cond, then, otherwise } => {
                let cond = self.whole(*cond);
                self.settle_before(stmt);
                self.line(&format!("if ({cond}) {{"));
                self.nested(|this| this.statements(then));
                if !otherwise.is_empty() {
                    self.line("} else {");
                    self.nested(|this| this.statements(otherwise));
                }
                self.line("}");
            }
            Stmt::Loop(label, body) => {
                self.settle_before(stmt);
                self.repeat(*label, body);
            }
            Stmt::Scope(label, body) if self.last == Some(*label) => self.statements(body),
            Stmt::Scope(label, body) => {
                self.settle_before(stmt);
                self.line("{");
                self.nested(|this| this.statements(body));
                self.line("}");
                self.land(*label, "end");
            }
            Stmt::Break(label) => self.jump(*label, "break", "end"),
            Stmt::Continue(label) => self.jump(*label, "continue", "next"),
            Stmt::Check { ok, site, index, len } => {
                // `tidied` leaves a check of an index no other condition.
                let is_index = ok == site;
                let [ok, site, index, len] = [ok, site, index, len].map(|value| self.whole(*value));
                self.line(&if is_index {
                    format!("CHECK_INDEX({index}, {len}, {site});")
                } else {
                    format!("REQUIRE({ok}, {site});")
                });
            }
            _ => unreachable!("a program has no groups, and catches no faults"),
        }
    }
}
