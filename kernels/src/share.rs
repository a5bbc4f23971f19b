//! How much of a step one thread and one group take. The figures were tuned on `gpuarray bench`.

use gpuarray_core::__backend::{Input, Step, Type};

use crate::geometry::Tile;
use crate::strategy::{Frame, SMALL, Strategy};
use crate::{Exchange, Target};

/// The widest access that a thread can make.
pub const CHUNK_BYTES: usize = 16;
const MAX_VECTOR_BYTES: usize = 64;
pub const USUAL_GROUP: usize = 256;
/// Larger, because the last stage of a reduction is a single group.
const ROWS_GROUP: usize = 512;
/// A body with more operations than this is bound by arithmetic, and copies of it only cost compile time.
const LONG_BODY: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    /// The elements in a vector.
    pub width: usize,
    /// The vectors that a thread takes at a time.
    pub unroll: usize,
    /// The most threads in a group.
    pub max_group: usize,
    /// The elements in a tile of a transposition.
    pub tile: usize,
    /// Whether a row that is passed over several times stays in registers.
    pub resident: bool,
}

/// The power of two that is no greater than `count`, or 1.
pub fn floor_power(count: usize) -> usize {
    1 << count.max(1).ilog2()
}

/// What the sizing goes by.
struct Sizes {
    /// The elements in a vector whose chunks are the widest.
    width: usize,
    /// The bytes of one element of each input that moves along a vector, and of each output.
    loaded: usize,
    stored: usize,
    /// Whether the body must run, or is best run, for one element at a time.
    solitary: bool,
}

impl Sizes {
    fn of(step: &Step, frame: &Frame) -> Sizes {
        let (kernel, summary) = (&step.kernel, step.kernel.summary());
        let inputs = kernel.inputs.iter().zip(&frame.layouts);
        let moving = inputs.filter(|&(&input, layout)| input != Input::Position && layout.strides[frame.last()] != 0);
        let loaded: Vec<usize> = moving.map(|(input, _)| input.ty().size()).collect();
        let stored: Vec<usize> = kernel.result_types().map(Type::size).collect();
        let largest = loaded.iter().chain(stored.iter().filter(|_| !kernel.per_row)).max().copied().unwrap_or(4);
        let lanes = CHUNK_BYTES >> largest.trailing_zeros().min(CHUNK_BYTES.ilog2());
        // An indexed array is read one element at a time, which coalesces less the wider a thread's vector is.
        let width = lanes.div_ceil(if step.arrays.is_empty() { 1 } else { 2 });
        // A body that writes must run exactly once for each index, and a long one gains nothing from company.
        let solitary = kernel.writes_arrays() || summary.has_loops || summary.operations > LONG_BODY;
        let width = if solitary || lanes * largest > MAX_VECTOR_BYTES { 1 } else { width };
        Sizes { width, loaded: loaded.iter().sum(), stored: stored.iter().sum(), solitary }
    }

    /// How many vectors of `width` keep about `bytes` of loads in flight.
    fn unroll(&self, width: usize, bytes: usize) -> usize {
        if self.solitary { 1 } else { floor_power(bytes / (width * self.loaded.max(1))) }
    }
}

impl Share {
    /// Turns the frame into a plain map if it cannot be tiled, and settles a map's lead axes.
    pub fn of(step: &Step, frame: &mut Frame, target: &Target) -> Share {
        let mut sizes = Sizes::of(step, frame);
        if !step.kernel.reduces() && frame.target().strides[frame.last()] != 1 {
            sizes.width = 1;
        }
        let tiled = (frame.strategy == Strategy::Transpose).then(|| transpose(step, frame, &sizes, target)).flatten();
        let mut share = match (frame.strategy, tiled) {
            (_, Some(share)) => share,
            (Strategy::Rows, _) => rows(step, frame, &sizes, target),
            (Strategy::Columns, _) => columns(step, frame, &sizes, target),
            _ => map(step, frame, &sizes),
        };
        share.max_group = floor_power(share.max_group.min(target.max_group));
        share
    }

    fn new(width: usize, unroll: usize) -> Share {
        Share { width, unroll: floor_power(unroll), max_group: USUAL_GROUP, tile: 0, resident: false }
    }
}

fn map(step: &Step, frame: &mut Frame, sizes: &Sizes) -> Share {
    *frame = Frame::as_map(step);
    let (mut width, (rows, length)) = (sizes.width, frame.extents());
    let is_plain = frame.lead == 0 && frame.layouts.iter().all(|layout| frame.is_aligned(layout, width));
    if step.shape.count() < SMALL && !is_plain {
        frame.lead = 0;
        return Share::new(1, 1);
    }
    // Outputs with no gaps are walked as one long row, unless there are enough long ones to take in bands.
    if frame.is_even(frame.target(), 0) && (length < 64 * width || rows < 32) {
        frame.lead = 0;
    } else if frame.lead > 0 && length < 8 * width {
        width = frame.width_that_fits(width);
    }
    let unroll = match (frame.lead, step.arrays.is_empty()) {
        _ if sizes.solitary => 1,
        // A last band that is not full repeats a row, which few rows would feel.
        (1.., _) if rows < 32 => 1,
        (_, false) => (8 / width).min(64 / (width * sizes.loaded.max(sizes.stored))),
        _ if sizes.loaded == 0 => (16 / (width * sizes.stored)).min(4),
        _ => sizes.unroll(width, 16).min(4).min(64 / (width * sizes.stored)),
    };
    Share::new(width, unroll)
}

fn transpose(step: &Step, frame: &Frame, sizes: &Sizes, target: &Target) -> Option<Share> {
    const TILE_BYTES: usize = 16 << 10;
    let inputs = step.kernel.inputs.iter().zip(&frame.layouts);
    let staged = inputs.filter(|&(&input, layout)| input != Input::Position && frame.runs_across(layout));
    let bytes: usize = staged.map(|(input, _)| input.ty().size()).sum();
    // Padding and the margin of skewed rows can take as much again.
    let tile = floor_power(TILE_BYTES.min(target.local_bytes / 3) / bytes.max(1));
    let unroll = (tile / (USUAL_GROUP * sizes.width)).min(sizes.unroll(sizes.width, 128));
    let share = Share { tile, ..Share::new(sizes.width, unroll.min(4)) };
    (tile >= 256 && Tile::of(frame, &share).is_some()).then_some(share)
}

fn rows(step: &Step, frame: &Frame, sizes: &Sizes, target: &Target) -> Share {
    let (kernel, length, totals) = (&step.kernel, frame.extents().1, step.kernel.accumulators().size());
    let mut width = sizes.width;
    if frame.lead > 0 && step.shape.count() < SMALL {
        width = 1;
    } else if !kernel.can_split_rows() {
        width = frame.width_that_fits(width);
    } else if frame.lead > 0 {
        width = width.min(floor_power(length));
    }
    let vectors = length / width;
    let mut unroll = floor_power(sizes.unroll(width, 64).min(32 / width).min(16).min(1024 / (width * totals)));
    if frame.lead > 0 {
        // A team has at least as many threads as each has vectors.
        let fits = |unroll: &usize| unroll * unroll <= vectors.next_power_of_two() && step.shape.count() >= SMALL;
        unroll = [unroll, unroll.min(4)].into_iter().find(fits).unwrap_or(1);
    }
    // Without a warp size that is known, each thread may need a place in local memory.
    let threads_per_place = if target.exchange == Exchange::Nvidia { 32 } else { 1 };
    let most = floor_power((target.local_bytes / (2 * totals) * threads_per_place).min(target.max_group));
    let mut share = Share { max_group: ROWS_GROUP.min(most), ..Share::new(width, unroll) };
    if !kernel.can_split_rows() && !sizes.solitary {
        let options = [(USUAL_GROUP, unroll), (ROWS_GROUP, 2 * unroll), (1024, 2 * unroll)];
        let holds = |&(group, unroll): &(usize, usize)| group.min(most) * unroll >= vectors && unroll <= 32;
        if let Some((group, unroll)) = options.into_iter().find(holds) {
            share = Share { max_group: group.min(most), unroll, resident: true, ..share };
        }
    }
    share
}

fn columns(step: &Step, frame: &Frame, sizes: &Sizes, target: &Target) -> Share {
    let totals = step.kernel.accumulators().size();
    let width = sizes.width.min(floor_power(frame.shape[frame.last()])).min(floor_power(64 / totals));
    let unroll = sizes.unroll(width, 128).min(if width * sizes.loaded <= 4 { 16 } else { 8 }).min(512 / totals);
    let max_group = USUAL_GROUP.min(target.local_bytes / (2 * width * totals));
    Share { max_group, ..Share::new(width, unroll) }
}

impl Frame {
    /// The widest vector, up to `width`, that whole rows of the outputs can be cut into.
    fn width_that_fits(&self, width: usize) -> usize {
        let (target, length) = (self.target(), self.extents().1);
        let is_stored = target.strides[self.last()] != 0;
        let fits = |&width: &usize| {
            length.is_multiple_of(width)
                && (!is_stored || target.strides[self.last()] == 1 && self.is_aligned(target, width))
        };
        (1..=width.ilog2()).rev().map(|power| 1 << power).find(fits).unwrap_or(1)
    }
}
