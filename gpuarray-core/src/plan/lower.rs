//! Turns the fusable part of a graph into one step.
//!
//! Broadcasts and reshapes cost nothing, because they are pushed down to the leaves as strides. The
//! walk carries the chain of such views between the node it is at and the step's own shape.

use std::ptr;

use super::step::{Input, Operand, Reducer, Step, Term};
use super::{Planner, Slot};
use crate::Few;
use crate::graph::{Node, NodeKind};
use crate::layout::{Layout, Shape, merge_axes};
use crate::trace::Closure;

/// One link of a chain of views, from `node`'s shape to `seen_as`.
struct View<'g> {
    node: &'g Node,
    seen_as: &'g Shape,
    reshapes: bool,
    outer: Option<usize>,
}

struct Lowering<'p, 'g> {
    planner: &'p Planner,
    slots: &'p mut Few<Slot>,
    step: &'p mut Step,
    views: Few<View<'g>, 2>,
    /// The term of each node that is already lowered under a chain of views.
    done: Few<(&'g Node, Option<usize>, u32), 8>,
    missing: Vec<&'g Node>,
}

/// Fills in an empty `step` to compute `roots`, which are all maps of one shape or all reductions over
/// one. Fails with the nodes that must be stored first.
pub(super) fn lower<'g>(
    planner: &Planner,
    slots: &mut Few<Slot>,
    roots: &[&'g Node],
    step: &mut Step,
) -> Result<(), Vec<&'g Node>> {
    let mut lowering = Lowering { planner, slots, step, views: Few::new(), done: Few::new(), missing: Vec::new() };
    for root in roots {
        if let NodeKind::Reduce(reduction) = &root.kind {
            let combine = lowering.bind(&reduction.combine);
            reduction.init.iter().for_each(|init| lowering.capture(init));
            let finish = reduction.finish.as_ref().map(|finish| lowering.bind(finish));
            let (commutes, has_init) = (reduction.commutes, reduction.init.is_some());
            lowering.step.kernel.reducers.push(Reducer { combine, commutes, has_init, finish });
        }
    }
    for root in roots {
        let term = lowering.term(super::mapped(root), None);
        lowering.step.kernel.results.push(term);
    }
    let missing = std::mem::take(&mut lowering.missing);
    if !missing.is_empty() {
        return Err(missing);
    }
    let step = &mut *lowering.step;
    step.shape = merge_axes(&super::mapped(roots[0]).shape, &mut step.operands, |operand| &mut operand.layout);
    Ok(())
}

impl<'g> Lowering<'_, 'g> {
    fn capture(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            let captures = &mut self.step.captures;
            captures.extend_from_slice(bytes);
            captures.resize(captures.len().next_multiple_of(8), 0);
        }
    }

    fn bind(&mut self, closure: &'g Closure) -> crate::ir::Interned {
        self.capture(&closure.captures);
        for source in &closure.arrays {
            let buffer = self.buffer(&source.node);
            self.step.arrays.push(buffer);
        }
        closure.function
    }

    /// The buffer that holds `node`. If there is none yet, this step will be thrown away.
    fn buffer(&mut self, node: &'g Node) -> usize {
        self.planner.buffer(self.slots, node).unwrap_or_else(|| {
            self.missing.push(node);
            0
        })
    }

    fn view(&mut self, node: &'g Node, seen_as: &'g Shape, reshapes: bool, outer: Option<usize>) -> Option<usize> {
        if node.shape == *seen_as {
            return outer;
        }
        // A reshape is told apart by its node, which is what must be stored if strides cannot express it.
        let same = |view: &View| {
            let same_source = if reshapes { ptr::eq(view.node, node) } else { view.node.shape == node.shape };
            same_source && (view.seen_as, view.reshapes, view.outer) == (seen_as, reshapes, outer)
        };
        self.views.iter().position(same).or_else(|| {
            self.views.push(View { node, seen_as, reshapes, outer });
            Some(self.views.len() - 1)
        })
    }

    /// The term of an operand of `parent`.
    fn operand(&mut self, node: &'g Node, parent: &'g Node, views: Option<usize>) -> u32 {
        let views = self.view(node, &parent.shape, matches!(parent.kind, NodeKind::Reshape(_)), views);
        self.term(node, views)
    }

    fn term(&mut self, node: &'g Node, views: Option<usize>) -> u32 {
        if let Some(&(.., term)) = self.done.iter().find(|done| ptr::eq(done.0, node) && done.1 == views) {
            return term;
        }
        let term = match &node.kind {
            _ if self.planner.is_stored(node) => self.read(node, views),
            NodeKind::Array(_) | NodeKind::Reduce(_) => self.read(node, views),
            NodeKind::Stored(operand) => self.read(operand, views),
            NodeKind::Position(layout) => self.input(Input::Position, None, *layout, views),
            NodeKind::Uniform(bytes) => {
                self.capture(bytes);
                self.push(Term::Uniform(node.ty))
            }
            NodeKind::Broadcast(operand) | NodeKind::Reshape(operand) => self.operand(operand, node, views),
            NodeKind::Select(operands) => {
                let operands = operands.each_ref().map(|operand| self.operand(operand, node, views));
                self.push(Term::Select(operands))
            }
            NodeKind::Map(closure, operands) => {
                let mut args = [0; 16];
                for (arg, operand) in args.iter_mut().zip(operands) {
                    *arg = self.operand(operand, node, views);
                }
                let (function, all_args) = (self.bind(closure), &mut self.step.kernel.args);
                let first = all_args.len() as u32;
                args[..operands.len()].iter().for_each(|&arg| all_args.push(arg));
                self.push(Term::Call(function, first..first + operands.len() as u32))
            }
            NodeKind::Failed(_) => unreachable!("a failed operand fails whatever is built on it"),
        };
        self.done.push((node, views, term));
        term
    }

    fn push(&mut self, term: Term) -> u32 {
        self.step.kernel.terms.push(term);
        self.step.kernel.terms.len() as u32 - 1
    }

    fn read(&mut self, node: &'g Node, views: Option<usize>) -> u32 {
        let buffer = self.buffer(node);
        self.input(Input::Element(node.ty), Some(buffer), Layout::dense(&node.shape), views)
    }

    fn input(&mut self, input: Input, buffer: Option<usize>, mut layout: Layout, mut views: Option<usize>) -> u32 {
        while let Some(view) = views.map(|k| &self.views[k]) {
            let from = &view.node.shape;
            let seen = if view.reshapes {
                layout.reshape(from, view.seen_as)
            } else {
                Some(layout.broadcast(from, view.seen_as))
            };
            let Some(seen) = seen else {
                self.missing.push(view.node);
                break;
            };
            (layout, views) = (seen, view.outer);
        }
        let (operand, step) = (Operand { buffer, layout }, &mut *self.step);
        let k = step.operands.iter().position(|known| *known == operand).unwrap_or_else(|| {
            step.operands.push(operand);
            step.kernel.inputs.push(input);
            step.operands.len() - 1
        });
        self.push(Term::Input(k as u32))
    }
}
