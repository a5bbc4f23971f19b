//! Sorts a step's layout into a small class. A kernel's source depends on its IR and this class alone,
//! so a new size or stride compiles nothing.

use gpuarray_core::__backend::{Input, Layout, Step};

use crate::share::Share;
use crate::strategy::{Frame, Strategy};
use crate::{Exchange, Target, params};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Access {
    pub along: Along,
    pub route: Route,
    /// Whether it stays the same along the lead axes, so that a thread which moves along them needs it once.
    pub same_rows: bool,
}

/// How an input or output moves along a vector.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Along {
    /// One element after another, from an offset that whole vectors can be moved at.
    Aligned,
    /// The same from any offset.
    Shifted,
    Reversed,
    /// Not at all.
    Repeated,
    Strided,
}

/// How an input reaches a thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    /// A vector at a time.
    Direct,
    /// The same, but an element at a time where a vector runs over the end of the last axis.
    Broken,
    /// Through a tile in local memory. A transposition fills it by vectors along the last axis but one.
    Staged,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variant {
    pub strategy: Strategy,
    pub rank: usize,
    pub lead: usize,
    /// Each input's, then the outputs'.
    pub access: Vec<Access>,
    pub share: Share,
    /// Whether rows of results have elements before their first aligned vector, or after their last.
    pub skewed: bool,
    /// Whether a vector may run over more than one end of the last axis.
    pub short_lines: bool,
    pub exchange: Exchange,
    /// Whether some offset needs more than 31 bits.
    pub wide: bool,
    pub params_in_buffer: bool,
    /// Whether a scan in one pass has several rows.
    pub is_segmented: bool,
    /// The counters that a group keeps in local memory, if it counts there.
    pub cells: usize,
}

impl Variant {
    /// Also settles the frame, whose lead axes depend on the width of a vector.
    pub fn of(step: &Step, target: &Target) -> (Variant, Frame) {
        let mut frame = Frame::of(step);
        // Teams are cut from warps of a known size. Other subgroups serve only a group that works as one.
        let as_one = frame.strategy == Strategy::Rows && frame.lead == 0 && step.kernel.can_split_rows();
        let exchange =
            if as_one || target.exchange == Exchange::Nvidia { target.exchange } else { Exchange::LocalMemory };
        let share = Share::of(step, &mut frame, &Target { exchange, ..*target });
        if target.is_serial && target.threads_that_fit(share.stack_bytes(step)) < share.max_group {
            return Variant::of(step, &Target { max_group: share.max_group / 2, ..*target });
        }
        let maps = !step.kernel.per_row && frame.strategy != Strategy::Columns;
        Variant::with(step, frame, share, maps, &Target { exchange, ..*target })
    }

    /// For a kernel that takes the step's elements as one run.
    pub fn flat(step: &Step, strategy: Strategy, share: Share, target: &Target) -> (Variant, Frame) {
        // A tile may reach past the end of the run, and no position may overflow.
        let (mut variant, frame) = Variant::with(step, Frame::flat(step, strategy), share, false, target);
        variant.wide |= step.shape.count() + (1 << 24) >= 1 << 31 || step.lines.length >= 1 << 31;
        variant.params_in_buffer = params::size(step, &variant) + params::pointer_bytes(step) > target.argument_bytes;
        (variant, frame)
    }

    /// `maps` is whether vectors are aligned in the outputs.
    fn with(step: &Step, frame: Frame, share: Share, maps: bool, target: &Target) -> (Variant, Frame) {
        let skewed = maps && (!frame.is_aligned(frame.target(), share.width) || frame.has_ragged_rows(share.width));

        let output = step.kernel.result_types().next().map_or(Input::Position, Input::Element);
        let inputs = step.kernel.inputs.iter().copied().chain([output]);
        // Where each element has a result, vectors start where the outputs' do.
        let anywhere = Layout { offset: 0, strides: frame.shape.iter().map(|_| 0).collect() };
        let access = |(k, input)| frame.access(k, input, &share, if maps { frame.target() } else { &anywhere });
        let beyond_31_bits = |offset: usize| offset >= 1 << 31;
        let mut variant = Variant {
            strategy: frame.strategy,
            rank: frame.shape.len(),
            lead: frame.lead,
            access: inputs.enumerate().map(access).collect(),
            share,
            skewed,
            short_lines: frame.shape.len() > frame.lead + 1 && frame.shape[frame.last()] < share.width,
            exchange: target.exchange,
            wide: beyond_31_bits(step.shape.count())
                || frame.layouts.iter().any(|layout| beyond_31_bits(layout.last(&frame.shape))),
            params_in_buffer: false,
            is_segmented: false,
            cells: 0,
        };
        variant.params_in_buffer = params::size(step, &variant) + params::pointer_bytes(step) > target.argument_bytes;
        (variant, frame)
    }
}

impl Frame {
    /// Whether every row of `layout` starts at a multiple of `width`.
    pub fn is_aligned(&self, layout: &Layout, width: usize) -> bool {
        layout.offset.is_multiple_of(width)
            && layout.strides[..self.lead].iter().all(|stride| stride.unsigned_abs().is_multiple_of(width))
    }

    fn has_ragged_rows(&self, width: usize) -> bool {
        self.lead > 0 && !self.shape[self.last()].is_multiple_of(width)
    }

    /// The access of layout `k`, when vectors start wherever `reference` is at a multiple of their width.
    fn access(&self, k: usize, input: Input, share: &Share, reference: &Layout) -> Access {
        let (layout, is_output) = (&self.layouts[k], k + 1 == self.layouts.len());
        let (last, width, is_position, dense) =
            (self.last(), share.width, input == Input::Position, input.dense_stride());
        let ragged = !self.shape[last].is_multiple_of(width) || !reference.offset.is_multiple_of(width);
        let route = match self.strategy {
            Strategy::Transpose if !is_position && self.runs_across(layout) => Route::Staged,
            Strategy::Columns if !is_position && share.tile > 0 && self.is_one_piece(layout, input) => Route::Staged,
            Strategy::Map | Strategy::Rows | Strategy::Scan | Strategy::Compact | Strategy::Count
                if ragged && !self.is_even(layout, self.lead) =>
            {
                Route::Broken
            }
            _ => Route::Direct,
        };
        let period = match input {
            Input::Run(ty) => (share.chunk_bytes(ty) >> input.unit().size().trailing_zeros()).max(1) as isize,
            _ => width as isize,
        };
        let follows = if route == Route::Staged { 0 } else { dense };
        let agree = |own: isize, other: isize| (own - follows * other) % period == 0;
        let in_step = |axis: usize| agree(layout.strides[axis], reference.strides[axis]);
        let axis = if route == Route::Staged { last - 1 } else { last };
        let aligned = agree(layout.offset as isize, reference.offset as isize)
            && match (route, self.strategy) {
                (Route::Broken, _) => false,
                (Route::Staged, _) => {
                    self.shape[axis].is_multiple_of(width) && (0..=last).all(|k| k == axis || in_step(k))
                }
                (_, Strategy::Columns) => (is_output || !ragged) && (0..last).all(in_step),
                _ => (0..if self.is_even(layout, self.lead) { self.lead } else { last }).all(in_step),
            };
        let along = match layout.strides[axis] {
            0 => Along::Repeated,
            stride if stride == dense && aligned => Along::Aligned,
            stride if stride == dense => Along::Shifted,
            stride if stride == -dense && width > 1 && !is_position => Along::Reversed,
            _ => Along::Strided,
        };
        Access { along, route, same_rows: self.repeats_rows(layout) }
    }
}
