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
    /// Through a tile in local memory, which is filled by vectors along the last axis but one.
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
    /// Whether a map's rows have elements before their first aligned vector, or after their last.
    pub skewed: bool,
    pub exchange: Exchange,
    /// Whether some offset needs more than 31 bits.
    pub wide: bool,
    pub params_in_buffer: bool,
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
        let maps = matches!(frame.strategy, Strategy::Map | Strategy::Transpose);
        let skewed = maps && (!frame.is_aligned(frame.target(), share.width) || frame.has_ragged_rows(share.width));

        let inputs = step.kernel.inputs.iter().map(|&input| input == Input::Position).chain([false]);
        let beyond_31_bits = |offset: usize| offset >= 1 << 31;
        let mut variant = Variant {
            strategy: frame.strategy,
            rank: frame.shape.len(),
            lead: frame.lead,
            access: frame.layouts.iter().zip(inputs).map(|(layout, is)| frame.access(layout, is, &share)).collect(),
            share,
            skewed,
            exchange,
            wide: beyond_31_bits(step.shape.count())
                || frame.layouts.iter().any(|layout| beyond_31_bits(layout.last(&frame.shape))),
            params_in_buffer: false,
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

    fn access(&self, layout: &Layout, is_position: bool, share: &Share) -> Access {
        let (last, width) = (self.last(), share.width);
        let ragged = !self.shape[last].is_multiple_of(width);
        let route = match self.strategy {
            Strategy::Transpose if !is_position && self.runs_across(layout) => Route::Staged,
            Strategy::Map | Strategy::Rows if ragged && !self.is_even(layout, self.lead) => Route::Broken,
            _ => Route::Direct,
        };
        // A map's vectors start where the outputs' do.
        let none = Layout { offset: 0, strides: self.shape.iter().map(|_| 0).collect() };
        let follows_target = matches!(self.strategy, Strategy::Map | Strategy::Transpose) && route != Route::Staged;
        let reference = if follows_target { self.target() } else { &none };
        let in_step = |axis: usize| (layout.strides[axis] - reference.strides[axis]) % width as isize == 0;
        let axis = if route == Route::Staged { last - 1 } else { last };
        let aligned = layout.offset.abs_diff(reference.offset).is_multiple_of(width)
            && match (route, self.strategy) {
                (Route::Broken, _) => false,
                (Route::Staged, _) => {
                    self.shape[axis].is_multiple_of(width) && (0..=last).all(|k| k == axis || in_step(k))
                }
                (_, Strategy::Columns) => !ragged && (0..last).all(in_step),
                _ => (0..if self.is_even(layout, self.lead) { self.lead } else { last }).all(in_step),
            };
        let along = match layout.strides[axis] {
            0 => Along::Repeated,
            1 if aligned || is_position => Along::Aligned,
            1 => Along::Shifted,
            -1 if width > 1 && !is_position => Along::Reversed,
            _ => Along::Strided,
        };
        Access { along, route, same_rows: layout.strides[..self.lead].iter().all(|&stride| stride == 0) }
    }
}
