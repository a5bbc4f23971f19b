//! Picks the algorithm for a pass from its layouts, and orders its axes as that algorithm wants them.

use gpuarray_core::__backend::{Axes, Input, Layout, Pass, Shape};
use smallvec::SmallVec;

use crate::algorithms::{Strategy, columns, transpose};

/// Under this many elements a launch costs the same however it is done, so it is done the simplest way.
pub const SMALL: usize = 1 << 12;

/// The outputs whose layout is not that of the first. Each element's offset in those is found as an input's position is.
pub fn outputs_apart(pass: &Pass) -> impl Iterator<Item = usize> {
    (1..pass.outputs.len()).filter(|&k| pass.outputs[k].layout != pass.outputs[0].layout)
}

/// A pass as its kernel sees it. Vectors run along the last axis.
pub struct Frame {
    pub strategy: Strategy,
    pub shape: Shape,
    /// The first axes, which pick a row, or which `Columns` reduces along. The others are walked as one.
    pub lead: usize,
    /// Each input's, then that of each output that lies apart from the first, then the first output's.
    pub layouts: SmallVec<[Layout; 6]>,
}

impl Frame {
    pub fn of(pass: &Pass) -> Frame {
        let (rank, rows) = (pass.shape.len(), pass.row_axes().end);
        let (strategy, order, lead): (_, Axes<usize>, _) = if !pass.kernel.reduces() {
            match transpose::axis_across(pass) {
                Some(axis) => {
                    let others = (0..rank - 1).filter(|&other| other != axis);
                    (Strategy::Transpose, others.chain([axis, rank - 1]).collect(), rank - 1)
                }
                None => return Frame::as_map(pass),
            }
        } else {
            match columns::kept_axes(pass) {
                Some(kept) => (Strategy::Columns, (kept..rank).chain(0..kept).collect(), rank - kept),
                None => (Strategy::Rows, (0..rank).collect(), rows),
            }
        };
        Frame::new(pass, strategy, &order, lead)
    }

    pub fn as_map(pass: &Pass) -> Frame {
        Frame::in_order(pass, Strategy::Map, pass.shape.len() - 1)
    }

    /// The pass's elements as one run, in row-major order.
    pub fn flat(pass: &Pass, strategy: Strategy) -> Frame {
        Frame::in_order(pass, strategy, 0)
    }

    #[inline]
    fn in_order(pass: &Pass, strategy: Strategy, lead: usize) -> Frame {
        let mut frame = Frame { strategy, shape: pass.shape, lead, layouts: SmallVec::new() };
        pass.operands.iter().for_each(|operand| frame.layouts.push(operand.layout));
        outputs_apart(pass).for_each(|k| frame.layouts.push(pass.outputs[k].layout));
        frame.layouts.push(pass.target());
        frame
    }

    fn new(pass: &Pass, strategy: Strategy, order: &[usize], lead: usize) -> Frame {
        let mut frame = Frame::in_order(pass, strategy, lead);
        frame.shape = pass.shape.picked(order);
        frame.layouts.iter_mut().for_each(|layout| layout.strides = layout.strides.picked(order));
        frame
    }

    pub fn last(&self) -> usize {
        self.shape.len() - 1
    }

    pub fn target(&self) -> &Layout {
        self.layouts.last().expect("the outputs have a layout")
    }

    /// The places along the lead axes, and along the others.
    pub fn extents(&self) -> (usize, usize) {
        (self.shape[..self.lead].iter().product(), self.shape[self.lead..].iter().product())
    }

    /// Whether `layout` steps evenly through the axes from `first` on.
    pub fn is_even(&self, layout: &Layout, first: usize) -> bool {
        (first..self.last())
            .all(|axis| layout.strides[axis] == layout.strides[axis + 1] * self.shape[axis + 1] as isize)
    }

    /// Whether `layout` stays the same along the lead axes.
    pub fn repeats_rows(&self, layout: &Layout) -> bool {
        layout.strides[..self.lead].iter().all(|&stride| stride == 0)
    }

    /// Whether an input of a reduction across one axis has no gaps between its rows or its columns.
    pub fn is_one_piece(&self, layout: &Layout, input: Input) -> bool {
        self.last() == 1 && layout.strides[1] == input.dense_stride() && self.is_even(layout, 0)
    }

    /// Whether an input of a reduction across memory lies along a reduced axis after all.
    pub fn runs_down(&self, layout: &Layout) -> bool {
        layout.fastest_axis().is_some_and(|axis| axis < self.lead) && layout.strides[self.last()] != 0
    }

    /// Whether an input of a transposition runs across the outputs' rows.
    pub fn runs_across(&self, layout: &Layout) -> bool {
        layout.fastest_axis() == self.last().checked_sub(1) && layout.strides[self.last()] != 0
    }
}
