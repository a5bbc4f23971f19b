//! Replaces jumps by conditions, so that a block which is entered always runs to its end, and can be reversed.

use crate::element::Type;
use crate::ir::{Compare, Function, Label, Op, Root, Stmt, Value, Var, any_statement};

struct Rewriter {
    values: Vec<Type>,
    /// A `u32` that says which jump is under way, or is 0.
    pending: Var,
}

/// The same function with no `Scope`, whose only jumps are the conditional `Break` that is the last statement of each loop.
pub fn structured(source: &Function) -> Function {
    let mut rewriter = Rewriter { values: source.values.clone(), pending: Var(source.vars.len() as u32) };
    let mut body = Vec::new();
    rewriter.set(&mut body, 0);
    rewriter.block(&source.body, &mut body);
    Function { values: rewriter.values, vars: [&source.vars[..], &[Type::U32]].concat(), body, ..source.clone() }
}

fn breaking(label: Label) -> u64 {
    2 * u64::from(label.0) + 1
}

fn continuing(label: Label) -> u64 {
    breaking(label) + 1
}

/// Whether a statement may jump to something outside it.
fn may_leave(stmt: &Stmt) -> bool {
    let all = std::slice::from_ref(stmt);
    let is_own =
        |label| any_statement(all, &|it| matches!(it, Stmt::Loop(own, _) | Stmt::Scope(own, _) if *own == label));
    any_statement(all, &|it| matches!(it, Stmt::Break(label) | Stmt::Continue(label) if !is_own(*label)))
}

impl Rewriter {
    fn define(&mut self, out: &mut Vec<Stmt>, ty: Type, op: Op) -> Value {
        let value = Value(self.values.len() as u32);
        self.values.push(ty);
        out.push(Stmt::Let(value, op));
        value
    }

    fn set(&mut self, out: &mut Vec<Stmt>, jump: u64) {
        let jump = self.define(out, Type::U32, Op::Const(jump));
        out.push(Stmt::Store(Root::Var(self.pending).into(), jump));
    }

    /// Adds `then`, for when the pending jump compares so with `jump`.
    fn when(&mut self, out: &mut Vec<Stmt>, (compare, jump): (Compare, u64), then: Vec<Stmt>) {
        let [pending, jump] =
            [Op::Load(Root::Var(self.pending).into()), Op::Const(jump)].map(|op| self.define(out, Type::U32, op));
        let cond = self.define(out, Type::BOOL, Op::Compare(compare, pending, jump));
        out.push(Stmt::If { cond, then, otherwise: Vec::new() });
    }

    /// Ends a jump, if it is the one under way.
    fn land(&mut self, out: &mut Vec<Stmt>, jump: u64) {
        let mut clear = Vec::new();
        self.set(&mut clear, 0);
        self.when(out, (Compare::Eq, jump), clear);
    }

    fn rewritten(&mut self, block: &[Stmt]) -> Vec<Stmt> {
        let mut out = Vec::new();
        self.block(block, &mut out);
        out
    }

    fn block(&mut self, block: &[Stmt], out: &mut Vec<Stmt>) {
        for (k, stmt) in block.iter().enumerate() {
            match *stmt {
                Stmt::Break(label) => return self.set(out, breaking(label)),
                Stmt::Continue(label) => return self.set(out, continuing(label)),
                Stmt::If { cond, ref then, ref otherwise } => {
                    out.push(Stmt::If { cond, then: self.rewritten(then), otherwise: self.rewritten(otherwise) });
                }
                Stmt::Scope(label, ref body) => {
                    self.block(body, out);
                    self.land(out, breaking(label));
                }
                Stmt::Loop(label, ref body) => {
                    let mut round = Vec::new();
                    self.set(&mut round, 0);
                    self.block(body, &mut round);
                    self.land(&mut round, continuing(label));
                    self.when(&mut round, (Compare::Ne, 0), vec![Stmt::Break(label)]);
                    out.push(Stmt::Loop(label, round));
                    self.land(out, breaking(label));
                }
                _ => out.push(stmt.clone()),
            }
            if may_leave(stmt) {
                let rest = self.rewritten(&block[k + 1..]);
                return self.when(out, (Compare::Eq, 0), rest);
            }
        }
    }
}
