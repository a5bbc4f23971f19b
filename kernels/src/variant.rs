//! Sorts a pass's layout into a small class. A kernel's source depends on its IR and this class alone,
//! so all sizes and strides share a few kernels.

use gpuarray_core::__backend::{Input, Layout, Pass};
use smallvec::SmallVec;

use crate::algorithms::Strategy;
use crate::algorithms::stencil::{self, Tap};
use crate::frame::{Frame, outputs_apart};
use crate::tiling::Tiling;
use crate::{Shuffles, Target, params};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub along: Along,
    pub route: Route,
    /// Whether it stays the same along the lead axes, so that a thread which moves along them needs it once.
    pub same_rows: bool,
    /// The first input that reads the same buffer, whose pointer it shares, and the first that also has its strides.
    pub pointer: u16,
    pub strides: u16,
}

/// How an input or output moves along a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    /// A vector at a time.
    Direct,
    /// The same, but an element at a time where a vector runs over the end of the last axis.
    Broken,
    /// Through a tile in local memory. A transposition fills it by vectors along the last axis but one.
    Staged,
    /// Once, before a thread goes down its columns.
    Kept,
    /// From the loads that it shares with its neighbours in a stencil.
    Window(Tap),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    pub strategy: Strategy,
    pub rank: usize,
    pub lead: usize,
    /// One for each of the frame's layouts.
    pub access: SmallVec<[Access; 6]>,
    /// The outputs that have layouts of their own.
    pub outputs_apart: SmallVec<[u16; 8]>,
    pub tiling: Tiling,
    /// Whether rows of results have elements before their first aligned vector, or after their last.
    pub skewed: bool,
    /// Whether a vector may run over more than one end of the last axis.
    pub short_lines: bool,
    pub shuffles: Shuffles,
    /// Whether some offset needs more than 31 bits.
    pub wide: bool,
    pub params_in_buffer: bool,
    /// Whether a scan in one pass has several rows.
    pub is_segmented: bool,
    /// Whether a scan's prefixes end before their elements.
    pub is_exclusive: bool,
    /// The counters, or the accumulators of a tile of segments, that a group keeps in local memory.
    pub cells: usize,
    /// Whether those counters are a cache of some bins, and not copies of them all.
    pub caches_bins: bool,
    /// Whether the rows that make up segments have more than one element.
    pub has_columns: bool,
    /// Whether their table has 64-bit numbers.
    pub has_wide_table: bool,
}

impl Variant {
    /// Also settles the frame, whose lead axes depend on the width of a vector.
    pub fn of(pass: &Pass, target: &Target) -> (Variant, Frame) {
        let mut frame = Frame::of(pass);
        // Teams are cut from warps of a known size. Other subgroups serve only a group that works as one.
        let as_one = frame.strategy == Strategy::Rows && frame.lead == 0 && pass.kernel.can_split_rows();
        let shuffles = if as_one || target.shuffles == Shuffles::Nvidia { target.shuffles } else { Shuffles::None };
        let tiling = Tiling::of(pass, &mut frame, &Target { shuffles, ..*target });
        if target.is_serial && target.threads_that_fit(tiling.stack_bytes(pass)) < tiling.max_group {
            return Variant::of(pass, &Target { max_group: tiling.max_group / 2, ..*target });
        }
        let maps = !pass.kernel.per_row && frame.strategy != Strategy::Columns;
        Variant::with(pass, frame, tiling, maps, &Target { shuffles, ..*target })
    }

    /// For a kernel that takes the pass's elements as one run.
    /// `longest` is the greatest number that it is given.
    pub fn flat(pass: &Pass, strategy: Strategy, tiling: Tiling, longest: usize, target: &Target) -> (Variant, Frame) {
        // A tile may reach past the end of the run, and no position may overflow.
        let (mut variant, frame) = Variant::with(pass, Frame::flat(pass, strategy), tiling, false, target);
        variant.wide |= pass.shape.count() + (1 << 24) >= 1 << 31 || longest >= 1 << 31;
        variant.params_in_buffer = params::overflow(pass, &variant, target);
        (variant, frame)
    }

    /// `maps` is whether vectors are aligned in the outputs.
    fn with(pass: &Pass, frame: Frame, tiling: Tiling, maps: bool, target: &Target) -> (Variant, Frame) {
        let skewed = maps && (!frame.is_aligned(frame.target(), tiling.width) || frame.has_ragged_rows(tiling.width));

        let output = pass.kernel.result_types().next().map_or(Input::Position, Input::Element);
        let outputs_apart: SmallVec<_> = outputs_apart(pass).map(|k| k as u16).collect();
        let positions = outputs_apart.iter().map(|_| Input::Position);
        let inputs = pass.kernel.inputs.iter().copied().chain(positions).chain([output]);
        // Where each element has a result, vectors start where the outputs' do.
        let anywhere = Layout { offset: 0, strides: frame.shape.iter().map(|_| 0).collect() };
        let access = |(k, input)| {
            let (pointer, strides) = first_alike(pass, k);
            Access {
                pointer,
                strides,
                ..frame.access(k, input, &tiling, if maps { frame.target() } else { &anywhere })
            }
        };
        let beyond_31_bits = |offset: usize| offset >= 1 << 31;
        let mut variant = Variant {
            strategy: frame.strategy,
            rank: frame.shape.len(),
            lead: frame.lead,
            access: inputs.enumerate().map(access).collect(),
            outputs_apart,
            tiling,
            skewed,
            short_lines: frame.shape.len() > frame.lead + 1 && frame.shape[frame.last()] < tiling.width,
            shuffles: target.shuffles,
            wide: beyond_31_bits(pass.shape.count())
                || frame.layouts.iter().any(|layout| beyond_31_bits(layout.last(&frame.shape))),
            params_in_buffer: false,
            is_segmented: false,
            is_exclusive: false,
            cells: 0,
            caches_bins: false,
            has_columns: false,
            has_wide_table: false,
        };
        if frame.strategy == Strategy::Stencil {
            stencil::taps(pass, &frame, &tiling).for_each(|(k, tap)| variant.access[k].route = Route::Window(tap));
        }
        variant.params_in_buffer = params::overflow(pass, &variant, target);
        (variant, frame)
    }

    /// Whether the inputs of some window lie in several rows.
    pub fn has_tall_window(&self) -> bool {
        self.access.iter().any(|access| matches!(access.route, Route::Window(tap) if tap.row != 0))
    }

    /// The layouts that have strides of their own among the parameters.
    pub fn with_own_strides(&self) -> impl Iterator<Item = usize> {
        (0..self.access.len()).filter(|&k| usize::from(self.access[k].strides) == k)
    }

    /// The buffers of a pass's inputs, each once.
    pub fn input_buffers(&self, pass: &Pass) -> impl Iterator<Item = usize> {
        let own = pass.operands.iter().enumerate().filter(|&(k, _)| usize::from(self.access[k].pointer) == k);
        own.filter_map(|(_, operand)| operand.buffer)
    }
}

/// The first input that reads the same buffer as layout `k` does, and the first that also has its strides.
fn first_alike(pass: &Pass, k: usize) -> (u16, u16) {
    let Some(own) = pass.operands.get(k).filter(|own| own.buffer.is_some()) else { return (k as u16, k as u16) };
    let (inputs, operands) = (&pass.kernel.inputs, &pass.operands);
    let mut alike =
        (0..=k).filter(|&other| operands[other].buffer == own.buffer && inputs[other].unit() == inputs[k].unit());
    let pointer = alike.clone().next().unwrap_or(k);
    (pointer as u16, alike.find(|&other| operands[other].layout.strides == own.layout.strides).unwrap_or(k) as u16)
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
    fn access(&self, k: usize, input: Input, tiling: &Tiling, reference: &Layout) -> Access {
        let (layout, is_output) = (&self.layouts[k], k + 1 == self.layouts.len());
        let (last, width, is_position, dense) =
            (self.last(), tiling.width, input == Input::Position, input.dense_stride());
        let ragged = !self.shape[last].is_multiple_of(width) || !reference.offset.is_multiple_of(width);
        let route = match self.strategy {
            Strategy::Transpose if !is_position && self.runs_across(layout) => Route::Staged,
            Strategy::Columns if tiling.keeps_columns && self.repeats_rows(layout) => Route::Kept,
            Strategy::Columns if !is_position && tiling.tile > 0 && self.is_one_piece(layout, input) => Route::Staged,
            Strategy::Map
            | Strategy::Rows
            | Strategy::Scan
            | Strategy::NarrowScan
            | Strategy::Compact
            | Strategy::Count
                if ragged && !self.is_even(layout, self.lead) =>
            {
                Route::Broken
            }
            _ => Route::Direct,
        };
        let period = match input {
            Input::Run(ty) => (tiling.chunk_bytes(ty) >> input.unit().size().trailing_zeros()).max(1) as isize,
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
        Access { along, route, same_rows: self.repeats_rows(layout), pointer: 0, strides: 0 }
    }
}
