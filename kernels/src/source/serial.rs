//! A kernel for a CPU's OpenCL, with no barriers: one thread goes over all of a group's, a stretch at a time.
//!
//! Such a platform does the same to a kernel with barriers, but PoCL 3.1 and 7.1 both get it wrong, silently, for
//! loops with several exits and for structs. Here the structure is known.
//!
//! The group has one fault, which ends the loops and writes of all its threads.

use gpuarray_core::__backend::Type;
use gpuarray_core::__backend::ir::{Function, Label, Op, Root, Stmt, Value, Var, pieces};
use gpuarray_core::{Error, Result};
use rustc_hash::FxHashSet;

use super::function::Body;
use super::{Code, emit};

/// What is kept lies on the stack of one of the platform's threads, which has 2 MiB or more.
const MAX_KEPT_BYTES: usize = 1 << 20;

struct Serial<'a> {
    body: Body<'a>,
    kept: FxHashSet<Root>,
    declarations: String,
    kept_bytes: usize,
    /// The spanning loops and blocks around the current place.
    labels: Vec<Label>,
    stretches: usize,
}

/// What `away[t]` holds while a thread waits for the end of a block that it has left, or of a round of a loop.
fn way(label: Label, continues: bool) -> u32 {
    2 * label.0 + 1 + u32::from(continues)
}

impl Code {
    /// The statements that run `function` for each thread `t` of a group of `threads`.
    pub(super) fn serial_body(&mut self, function: &Function, params: &[String], threads: usize) -> Result<String> {
        let kept = function.kept_for_each_thread();
        let (body, declarations) = (Body::new(self, function, params), "    u32 away[THREADS] = {0};\n".to_owned());
        let mut serial = Serial { body, kept, declarations, kept_bytes: 4, labels: Vec::new(), stretches: 0 };
        for (k, &ty) in function.vars.iter().enumerate() {
            if serial.kept.contains(&Root::Var(Var(k as u32))) {
                serial.body.vars[k] = serial.keep(ty, &format!("var{k}"));
            }
        }
        serial.block(&function.body);
        match serial.kept_bytes * threads {
            ..=MAX_KEPT_BYTES => Ok(serial.declarations + &serial.body.out),
            bytes => Err(Error::limit(format!(
                "its group keeps {bytes} bytes across barriers, and on a CPU's OpenCL may keep 1 MiB"
            ))),
        }
    }
}

impl Serial<'_> {
    /// Declares room for each thread's `name`, and gives the expression for thread `t`'s.
    fn keep(&mut self, ty: Type, name: &str) -> String {
        self.kept_bytes += ty.size();
        emit!(self.declarations, "    {} each_{name}[THREADS];", self.body.code.types.name(ty));
        format!("each_{name}[t]")
    }

    fn keep_value(&mut self, value: Value) -> String {
        self.keep(self.body.function.ty(value), &format!("v{}", value.0))
    }

    fn indented(&mut self, head: &str, inner: impl FnOnce(&mut Self)) {
        self.body.line(head);
        self.body.depth += 1;
        inner(self);
        self.body.depth -= 1;
        self.body.line("}");
    }

    fn block(&mut self, block: &[Stmt]) {
        for piece in pieces(block) {
            match &piece[0] {
                Stmt::Barrier(_) => {}
                stmt if stmt.spans_group() => self.indented("if (!away[0]) {", |this| this.spanning(stmt)),
                _ => self.stretch(piece),
            }
        }
    }

    fn stretch(&mut self, stmts: &[Stmt]) {
        self.stretches += 1;
        let next = format!("next_thread_{}", self.stretches);
        let leaving = |label, continues| format!("{{ away[t] = {}; goto {next}; }}", way(label, continues));
        self.body.foreign =
            self.labels.iter().map(|&label| (label, [false, true].map(|on| leaving(label, on)))).collect();
        let mut renamed = Vec::new();
        self.indented("EACH_THREAD {", |this| {
            this.indented("if (!away[t]) {", |this| {
                for stmt in stmts {
                    this.body.stmt(stmt);
                    if let Stmt::Let(value, op) = stmt
                        && this.kept.contains(&Root::Value(*value))
                        && !matches!(op, Op::Const(_) | Op::Capture(_))
                    {
                        let kept = this.keep_value(*value);
                        this.body.line(&format!("{kept} = {};", this.body.name(*value)));
                        renamed.push((*value, kept));
                    }
                }
            });
            this.body.line(&format!("{next}:;"));
        });
        renamed.into_iter().for_each(|(value, kept)| self.body.names[value.0 as usize] = kept);
    }

    fn labelled(&mut self, label: Label, body: &[Stmt], continues: bool) {
        self.labels.push(label);
        self.block(body);
        self.labels.pop();
        self.gather(label, continues);
    }

    /// Brings back the threads that left by one way.
    fn gather(&mut self, label: Label, continues: bool) {
        self.body.line(&format!("EACH_THREAD if (away[t] == {}) away[t] = 0;", way(label, continues)));
    }

    fn spanning(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Halt => self.body.line("if (fault->failed) goto halted;"),
            Stmt::If { cond, then, otherwise } => {
                self.body.line("const u32 t = 0;");
                self.indented(&format!("if ({}) {{", self.body.name(*cond)), |this| this.block(then));
                self.indented("else {", |this| this.block(otherwise));
            }
            Stmt::Scope(label, body) => self.labelled(*label, body, false),
            Stmt::Loop(label, body) => {
                self.indented("for (; !away[0]; END_BLOCK()) {", |this| this.labelled(*label, body, true));
                self.gather(*label, false);
            }
            Stmt::Let(value, op) => {
                let (kept, name) = (self.keep_value(*value), |value| self.body.name(value));
                let (gather, deal) = match *op {
                    Op::Shuffle { word, from, .. } => (
                        format!("u32 words[THREADS]; EACH_THREAD words[t] = {};", name(word)),
                        format!("words[{}]", name(from)),
                    ),
                    Op::Any(a) => (format!("boolean vote = 0; EACH_THREAD vote |= {};", name(a)), "vote".to_owned()),
                    _ => unreachable!("no other value is collective"),
                };
                self.body.line(&gather);
                self.body.line(&format!("EACH_THREAD {kept} = {deal};"));
                self.body.names[value.0 as usize] = kept;
            }
            _ => unreachable!("no other statement spans a group"),
        }
    }
}
