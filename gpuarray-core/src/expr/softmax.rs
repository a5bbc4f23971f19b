//! Online softmax: the sum of `exp(x - max(x))`, as in a softmax or a log-sum-exp, with no pass of its own for the maximum.
//!
//! A partial result is the greatest element so far, and the sum relative to that. The sum then does not wait for the maximum, so
//! the planner finds both in one read of `x`.

use std::sync::Arc;

use super::recipes::{Recipe, Reducing};
use crate::element::Scalar;
use crate::graph::{Node, NodeKind};
use crate::ir::{Binary, Math, Op, Stmt, Unary, Value};
use crate::layout::Walk;
use crate::step::{MAX_PEELED_AXIS, ReduceKind};
use crate::trace::Sym;
use crate::{Device, Element, Result};

/// Shorter rows, and shorter columns, stay on chip between two passes, which then need only one `exp` for each element.
const LEAST_ROW: usize = (1 << 15) + 1;
const LEAST_COLUMN: usize = (1 << 10) + 1;

/// A value in the function of a map that has no effects.
#[derive(Clone, Copy)]
struct Computed<'a> {
    map: &'a Node,
    op: &'a Op,
}

impl<'a> Computed<'a> {
    /// The map's result, or another `value`.
    fn of(map: &'a Node, value: Option<Value>) -> Option<Computed<'a>> {
        let NodeKind::Map(call) = &map.kind else { return None };
        let (function, summary) = (&*call.function, call.function.summary);
        let value = value.or(function.results.first().copied()).filter(|_| !summary.may_fault && !summary.prints)?;
        function.body.iter().find_map(|stmt| match stmt {
            Stmt::Let(defined, op) if *defined == value => Some(Computed { map, op }),
            _ => None,
        })
    }

    /// The map's operand, if this is a parameter.
    fn operand(self) -> Option<&'a Arc<Node>> {
        if let Op::Param(k) = self.op { Some(&self.map.operands[*k as usize]) } else { None }
    }
}

/// The `x` and the `top` of a node that is `exp(x - top)`, in one map or two.
fn shifted_power(node: &Node) -> Option<[&Arc<Node>; 2]> {
    let &Op::Unary(Unary::Math(Math::Exp), power) = Computed::of(node, None)?.op else { return None };
    let power = Computed::of(node, Some(power))?;
    let gap = power.operand().map_or(Some(power), |inner| Computed::of(inner, None))?;
    let &Op::Binary(Binary::Sub, x, top) = gap.op else { return None };
    let operand = |value| Computed::of(gap.map, Some(value))?.operand();
    Some([operand(x)?, operand(top)?])
}

/// Whether a node has its operand's elements, in their order.
fn keeps_order(node: &Node) -> bool {
    match &node.kind {
        NodeKind::View(walks) => {
            let source = node.operands[0].shape;
            let is_whole = |(walk, &len): (&Walk, _)| walk.step == 1 && node.shape[walk.with] == len;
            let has_all = node.shape.count() == source.count() && walks.iter().zip(source.iter()).all(is_whole);
            has_all && walks.is_sorted_by(|a, b| a.with < b.with)
        }
        kind => matches!(kind, NodeKind::Reshape | NodeKind::Detached),
    }
}

/// Whether the elements of `top` are the greatest of `x` along an axis, or of all of it.
fn is_maximum(top: &Arc<Node>, x: &Arc<Node>, axis: Option<usize>) -> bool {
    let mut top = top.remembered().unwrap_or_else(|| top.clone());
    while keeps_order(&top) {
        top = top.operands[0].remembered().unwrap_or_else(|| top.operands[0].clone());
    }
    let NodeKind::Reduce(how) = &top.kind else { return false };
    let reduced = Computed::of(&top.operands[0], None).and_then(Computed::operand);
    let is_max = how.combine.function.only_operation() == Some(Binary::Maximum) && top.ty == x.ty;
    is_max && how.axis == axis && reduced.is_some_and(|reduced| Arc::ptr_eq(reduced, x))
}

fn merge(a: Sym, b: Sym) -> Sym {
    let ([top_a, sum_a], [top_b, sum_b]) = (a.parts(), b.parts());
    // Two equal infinities have no difference.
    let gap = top_a.eq(top_b).select(top_a.like(0.0), top_a - top_b);
    let (is_first, ratio) = (gap.ge(0), (-gap.math(Math::Abs)).math(Math::Exp));
    let sum = is_first.select(sum_b, sum_a).fma(ratio, is_first.select(sum_a, sum_b));
    Sym::tuple([is_first.select(top_a, top_b), sum])
}

impl Reducing<'_> {
    /// The sum, if its input is such a power and that pays. Halves would round differently, and a CPU is bound by `exp`.
    pub fn sum_of_powers<T: Element>(&self, device: &Device) -> Option<Result<Arc<Node>>> {
        let scalar = T::TYPE.scalar().filter(|scalar| matches!(scalar, Scalar::F32 | Scalar::F64))?;
        let axis = match self.axes[..] {
            _ if self.shape.is_empty() => None,
            [axis] => Some(axis),
            _ => return None,
        };
        let shape = self.input.shape;
        let columns = axis.map_or(1, |axis| shape[axis + 1..].iter().product());
        let is_long = self.len >= if columns > 1 { LEAST_COLUMN } else { LEAST_ROW };
        // A few columns are reduced side by side in one thread, which in `f64` then has too many merges to do.
        let pays = is_long && (scalar == Scalar::F32 || !(2..=MAX_PEELED_AXIS).contains(&columns));
        if !pays || self.input.is_tracked() || device.abilities().runs_on_host {
            return None;
        }
        let [x, top] = shifted_power(self.input)?;
        // A maximum that has lost its axis could be broadcast along another.
        let from_end = |axis| top.shape.len().checked_sub(shape.len() - axis);
        let is_in_place = axis.and_then(from_end).is_none_or(|axis| top.shape[axis] == 1);
        let recipe = Recipe {
            lift: &|args| Sym::tuple([args[0], args[0].like(1.0)]),
            combine: &merge,
            kind: ReduceKind::Commutes,
            // An infinite maximum less itself is NaN.
            finish: &|total| total.part(1) + (total.part(0) - total.part(0)),
        };
        (x.shape == shape && is_in_place && is_maximum(top, x, axis))
            .then(|| self.of_other(x).follow::<(T, Math)>(&recipe, None))
    }
}
