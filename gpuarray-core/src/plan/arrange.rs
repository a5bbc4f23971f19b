//! Orders and merges a step's axes, so that kernels walk through memory in order and divide little.

use std::cmp::Reverse;

use super::step::{Operand, Step};
use crate::layout::{Axes, Layout, merge_axes};

impl Step {
    fn layouts(&mut self) -> impl Iterator<Item = &mut Layout> {
        self.operands.iter_mut().map(|operand| &mut operand.layout).chain([&mut self.target])
    }

    /// Arranges a map whose outputs are dense, which is the usual step, and the one that must be quick.
    #[inline]
    pub(super) fn arrange_dense_map(&mut self) {
        self.shape = merge_axes(&self.shape, 0, &mut self.operands, |operand| &mut operand.layout).0;
        self.target = Layout::dense(&self.shape);
    }

    /// Arranges any step, given which of its axes are folded.
    pub(super) fn arrange(&mut self, is_folded: impl Fn(usize) -> bool) {
        let (shape, kernel) = (self.shape, &self.kernel);
        let leading = self.leading_layout().copied();
        // Rows are independent, so they may come in any order, but a row's elements only if they commute.
        let follows_input = |axis| if is_folded(axis) { kernel.commutes() } else { kernel.per_row };
        let guide = |axis| leading.filter(|_| follows_input(axis)).map(|layout| layout.strides[axis]);
        let mut order: Axes<usize> = (0..shape.len()).collect();
        // What does not move comes first, so that the last axis is the one along memory.
        order.sort_by_key(|&axis| {
            (is_folded(axis), guide(axis).map(|stride| Reverse(stride.unsigned_abs().wrapping_sub(1))))
        });
        let backwards = |axis| guide(axis).unwrap_or(if is_folded(axis) { 0 } else { self.target.strides[axis] }) < 0;
        let flipped: Axes<usize> = (0..shape.len()).filter(|&axis| backwards(axis)).collect();
        for layout in self.layouts() {
            flipped.iter().for_each(|&axis| layout.flip(axis, shape[axis]));
            layout.strides = layout.strides.picked(&order);
        }

        let fence = if self.kernel.reduces() { order.iter().filter(|&&axis| !is_folded(axis)).count() } else { 0 };
        self.operands.push(Operand { buffer: None, layout: self.target });
        let (shape, fence) =
            merge_axes(&shape.picked(&order), fence, &mut self.operands, |operand| &mut operand.layout);
        self.target = self.operands.pop().expect("the target was just added").layout;
        (self.shape, self.folded) = (shape, if self.kernel.reduces() { shape.len() - fence } else { 0 });
        if self.kernel.per_row {
            self.target.strides[fence..].fill(0);
        }
    }
}
