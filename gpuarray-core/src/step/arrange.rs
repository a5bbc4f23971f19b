//! Orders and merges a pass's axes, so that kernels walk through memory in order and divide little.

use std::cmp::Reverse;

use super::{Operand, Pass};
use crate::Few;
use crate::layout::{Axes, Layout, merge_axes};

impl Pass {
    /// The fewest elements for which a stencil shares its loads. Smaller arrays stay in the caches, and are bound by the launch.
    pub const LEAST_STENCIL: usize = 1 << 18;

    /// Merges neighbouring axes, which keeps the elements in row-major order. Those before `fence` stay apart from the
    /// rest. Gives the number of axes that then come before it.
    pub(crate) fn merge_axes(&mut self, fence: usize) -> usize {
        let shape = self.shape;
        let (merged, fence) = {
            let mut layouts: Few<&mut Layout, 16> = self.layouts_mut().collect();
            merge_axes(&shape, fence, &mut layouts, |layout| layout)
        };
        self.shape = merged;
        fence
    }

    /// Arranges a map, so that it goes forwards through its outputs.
    pub(crate) fn arrange_map(&mut self) {
        let (shape, target) = (self.shape, self.target());
        for axis in (0..shape.len()).filter(|&axis| target.strides[axis] < 0) {
            self.layouts_mut().for_each(|layout| layout.flip(axis, shape[axis]));
        }
        let fence = (1..shape.len()).rev().find(|&axis| self.is_stencil_along(axis - 1));
        self.merge_axes(fence.unwrap_or(0));
    }

    /// Whether a large map reads one array at neighbouring places along an axis. Those can share loads only while the axis
    /// stays apart from the rows after it.
    fn is_stencil_along(&self, axis: usize) -> bool {
        const LEAST_ROW: usize = 256;
        let follows = |a: &Operand, b: &Operand| {
            let step = a.layout.strides[axis];
            a.buffer.is_some()
                && a.buffer == b.buffer
                && step != 0
                && a.layout.offset.wrapping_add_signed(step) == b.layout.offset
        };
        self.shape.count() >= Pass::LEAST_STENCIL
            && self.shape[axis + 1..].iter().product::<usize>() >= LEAST_ROW
            && self.operands.iter().filter(|a| self.operands.iter().any(|b| follows(a, b))).count() >= 2
    }

    /// Arranges a pass that reduces, so that the axes which it folds come last.
    pub(crate) fn arrange_reduction(&mut self, is_folded: impl Fn(usize) -> bool) {
        let (shape, target, leading) = (self.shape, self.target(), self.leading_layout().copied());
        let (commutes, per_row) = (self.kernel.commutes(), self.kernel.per_row);
        // Rows are independent, so they may come in any order, but a row's elements only if they commute.
        let follows_input = |axis| if is_folded(axis) { commutes } else { per_row };
        let guide = |axis| leading.filter(|_| follows_input(axis)).map(|layout| layout.strides[axis]);
        let mut order: Axes<usize> = (0..shape.len()).collect();
        // What does not move comes first, so that the last axis is the one along memory.
        order.sort_by_key(|&axis| {
            (is_folded(axis), guide(axis).map(|stride| Reverse(stride.unsigned_abs().wrapping_sub(1))))
        });
        let backwards = |axis| guide(axis).unwrap_or(if is_folded(axis) { 0 } else { target.strides[axis] }) < 0;
        let flipped: Axes<usize> = (0..shape.len()).filter(|&axis| backwards(axis)).collect();
        for layout in self.layouts_mut() {
            flipped.iter().for_each(|&axis| layout.flip(axis, shape[axis]));
            layout.strides = layout.strides.picked(&order);
        }
        self.shape = shape.picked(&order);
        let fence = self.merge_axes(order.iter().filter(|&&axis| !is_folded(axis)).count());
        self.folded = self.shape.len() - fence;
        if per_row {
            self.outputs.iter_mut().for_each(|output| output.layout.strides[fence..].fill(0));
        }
    }
}
