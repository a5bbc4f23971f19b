//! Removes values that nothing reads, and summarises what is left.

use super::{Binary, Function, Math, Op, Stmt, Summary, Unary};
use crate::element::{Scalar, Type};

pub(super) fn prune(function: &mut Function) {
    let mut read = vec![false; function.values.len()];
    for result in &function.results {
        read[result.0 as usize] = true;
    }
    let aggregates = function.vars.iter().filter(|ty| ty.scalar().is_none());
    function.summary = Summary { aggregate_bytes: aggregates.map(|ty| ty.size()).sum(), ..Summary::default() };
    prune_block(&mut function.body, &function.values, &mut read, &mut function.summary);
}

/// Every use of a value comes after its definition, so one backward pass finds them all.
fn prune_block(block: &mut Vec<Stmt>, types: &[Type], read: &mut [bool], summary: &mut Summary) {
    block.reverse();
    block.retain_mut(|stmt| {
        match stmt {
            Stmt::Let(value, op) => {
                if !read[value.0 as usize] && !op.has_effect() {
                    return false;
                }
                let ty = types[value.0 as usize];
                summary.uses_f64 |= ty.contains(Scalar::F64);
                summary.prints |= matches!(op, Op::Host(super::Action::Print(_), _));
                summary.asks_position |= matches!(op, Op::Host(super::Action::Position, _));
                summary.aggregate_bytes += if ty.scalar().is_none() { ty.size() } else { 0 };
                summary.routines += usize::from(ty.scalar().is_some_and(Scalar::is_float) && is_routine(op));
            }
            Stmt::Check { .. } => summary.may_fault = true,
            Stmt::Loop(..) => summary.has_loops = true,
            _ => {}
        }
        summary.operations += 1;
        for inner in stmt.blocks_mut().into_iter().flatten() {
            prune_block(inner, types, read, summary);
        }
        stmt.operands_mut(|value| read[value.0 as usize] = true);
        true
    });
    block.reverse();
}

/// Whether a device needs a routine for an operation on floats.
pub(super) fn is_routine(op: &Op) -> bool {
    use Math::{Abs, Ceil, Floor, Round, RoundEven, Trunc};
    match op {
        Op::Unary(Unary::Math(function), _) => !matches!(function, Abs | Floor | Ceil | Trunc | Round | RoundEven),
        Op::Binary(op, ..) => matches!(op, Binary::Div | Binary::Rem | Binary::Pow | Binary::Atan2 | Binary::Hypot),
        _ => false,
    }
}
