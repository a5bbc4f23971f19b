//! The step of the commonest expression: maps of whole arrays of one shape, and of single values.
//!
//! It is the step that `lower` would make. But it has no layouts to work out, and on a small array working
//! them out is a tenth of all that a call costs.

use std::ptr;

use super::kernel::{Input, Term};
use super::step::{Operand, Step};
use super::{Slot, slot_for};
use crate::Few;
use crate::graph::{Node, NodeKind};
use crate::layout::{Axes, Layout};

struct Plain<'a> {
    slots: &'a mut Few<Slot>,
    step: &'a mut Step,
    done: Few<(*const Node, u32), 8>,
}

/// Fills in an empty `step` to compute a root that [is plain](Node::is_plain).
#[inline]
pub(super) fn lower(slots: &mut Few<Slot>, root: &Node, step: &mut Step) {
    step.shape.push(root.shape.count());
    step.target = Layout { offset: 0, strides: Axes::of(&[1]) };
    let result = Plain { slots, step, done: Few::new() }.term(root);
    step.kernel.results.push(result);
}

impl Plain<'_> {
    fn term(&mut self, node: &Node) -> u32 {
        if let NodeKind::Array(storage) = &node.kind {
            let buffer = Some(slot_for(self.slots, storage, node));
            return self.step.input(Input::Element(node.ty), Operand { buffer, layout: self.step.target });
        }
        if let Some(&(_, term)) = self.done.iter().find(|(known, _)| ptr::eq(*known, node)) {
            return term;
        }
        let term = match &node.kind {
            NodeKind::Map(closure, operands) => {
                let mut args = [0; 16];
                args.iter_mut().zip(operands).for_each(|(arg, operand)| *arg = self.term(operand));
                self.step.capture(&closure.captures);
                Term::Call(closure.function, self.step.kernel.add_args(&args[..operands.len()]))
            }
            NodeKind::Uniform(bytes) => {
                self.step.capture(bytes);
                Term::Uniform(node.ty)
            }
            NodeKind::Broadcast(operand) => return self.term(operand),
            _ => unreachable!("nothing else is plain"),
        };
        let term = self.step.kernel.push(term);
        self.done.push((node, term));
        term
    }
}
