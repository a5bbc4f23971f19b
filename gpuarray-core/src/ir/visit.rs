//! Walks over statements and their operands.

use super::{Op, Part, Place, Root, Stmt, Value};
use crate::Few;

/// Whether `test` holds of a statement in `block`, at any depth.
pub fn any_statement(block: &[Stmt], test: &impl Fn(&Stmt) -> bool) -> bool {
    block.iter().any(|stmt| test(stmt) || stmt.blocks().iter().any(|inner| any_statement(inner, test)))
}

/// Visits the statements of `block`, at any depth.
pub fn for_each_statement<'a>(block: &'a [Stmt], each: &mut impl FnMut(&'a Stmt)) {
    for stmt in block {
        each(stmt);
        stmt.blocks().into_iter().for_each(|inner| for_each_statement(inner, each));
    }
}

/// The same, to change them.
pub(crate) fn each_statement(block: &mut [Stmt], each: &mut impl FnMut(&mut Stmt)) {
    for stmt in block {
        each(stmt);
        stmt.blocks_mut().into_iter().flatten().for_each(|inner| each_statement(inner, each));
    }
}

impl Place {
    fn operands_mut(&mut self, each: &mut impl FnMut(&mut Value)) {
        if let Root::Value(value) | Root::Element { offset: value, .. } = &mut self.root {
            each(value);
        }
        for part in &mut self.path {
            if let Part::Indexed(index) = part {
                each(index);
            }
        }
    }
}

impl Stmt {
    /// Whether all the threads of a group must come to it together.
    pub fn is_collective(&self) -> bool {
        matches!(self, Stmt::Barrier(_) | Stmt::Halt | Stmt::Let(_, Op::Shuffle { .. } | Op::Any(_)))
    }

    /// Visits the values that the statement itself reads, leaving out those of nested blocks.
    pub(crate) fn operands_mut(&mut self, mut each: impl FnMut(&mut Value)) {
        match self {
            Stmt::Let(_, op) => match op {
                Op::Param(_) | Op::Capture(_) | Op::Const(_) | Op::Fault => {}
                Op::Unary(_, a) | Op::Cast(a) | Op::Bitcast(a) | Op::Repeat(a) | Op::Any(a) => each(a),
                Op::Binary(_, a, b)
                | Op::Compare(_, a, b)
                | Op::Atomic { offset: a, value: b, .. }
                | Op::Shuffle { word: a, from: b, .. } => [a, b].into_iter().for_each(each),
                Op::Fma(a, b, c) | Op::Select(a, b, c) => [a, b, c].into_iter().for_each(each),
                Op::Make(parts) | Op::Host(_, parts) => parts.iter_mut().for_each(each),
                Op::Load(place) => place.operands_mut(&mut each),
            },
            Stmt::Store(place, value) => {
                place.operands_mut(&mut each);
                each(value);
            }
            Stmt::If { cond: value, .. } | Stmt::SetFault(value) => each(value),
            Stmt::Check { ok, site, index, len } => [ok, site, index, len].into_iter().for_each(each),
            Stmt::Loop(..) | Stmt::Scope(..) | Stmt::Break(_) | Stmt::Continue(_) | Stmt::Barrier(_) | Stmt::Halt => {}
        }
    }

    /// The values that [`Stmt::operands_mut`] visits.
    pub fn operands(&self) -> Few<Value> {
        let mut operands = Few::new();
        match self {
            Stmt::If { cond, .. } => operands.push(*cond),
            Stmt::Loop(..) | Stmt::Scope(..) => {}
            flat => flat.clone().operands_mut(|value| operands.push(*value)),
        }
        operands
    }

    /// The blocks nested directly in the statement, with empty ones for any that it lacks.
    pub fn blocks(&self) -> [&[Stmt]; 2] {
        match self {
            Stmt::If { then, otherwise, .. } => [then, otherwise],
            Stmt::Loop(_, body) | Stmt::Scope(_, body) => [body, &[]],
            _ => [&[], &[]],
        }
    }

    /// The blocks nested directly in the statement.
    pub fn blocks_mut(&mut self) -> [Option<&mut Vec<Stmt>>; 2] {
        match self {
            Stmt::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Stmt::Loop(_, body) | Stmt::Scope(_, body) => [Some(body), None],
            _ => [None, None],
        }
    }
}
