//! How much of a step one thread and one group take. The figures were tuned on `gpuarray bench`.

use gpuarray_core::__backend::{Input, Layout, Step, Type};

use crate::strategy::{Frame, SMALL, Strategy};
use crate::tile::{self, Tile};
use crate::{Exchange, Target};

/// The widest access that a thread can make.
const CHUNK_BYTES: usize = 16;
const MAX_VECTOR_BYTES: usize = 64;
/// Half this was a tenth slower, and twice this no faster.
const TILE_BYTES: usize = 16 << 10;
pub const USUAL_GROUP: usize = 256;
/// A walking kernel with more work than this many groups can hold goes round again.
pub const MAX_GROUPS: usize = 1 << 22;
/// Larger, because the last stage of a reduction is a single group.
const ROWS_GROUP: usize = 512;
/// A body with more operations than this is bound by arithmetic, and copies of it only cost compile time.
const LONG_BODY: usize = 400;
/// With this many routines, each copy of a body adds some 12 ms to NVRTC's time.
const HEAVY_BODY: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    /// The elements in a vector.
    pub width: usize,
    /// The vectors that a thread takes at a time.
    pub unroll: usize,
    /// The most threads in a group.
    pub max_group: usize,
    /// The elements of each staged input that a group keeps in local memory, or 0 if none is staged.
    pub tile: usize,
    /// Whether a row that is passed over several times stays in registers.
    pub resident: bool,
    /// Whether a row is too short for a warp.
    pub narrow: bool,
    /// The widest load that a vector at an odd address is made from.
    pub shifted_bytes: usize,
    /// The registers that a thread may spend, or 0 to leave that to the compiler.
    pub registers: usize,
}

/// The power of two that is no greater than `count`, or 1.
pub fn floor_power(count: usize) -> usize {
    1 << count.max(1).ilog2()
}

/// The types of the inputs in memory that `pick` chooses.
fn inputs(step: &Step, frame: &Frame, pick: impl Fn(&Layout, Input) -> bool) -> Vec<Type> {
    let all = step.kernel.inputs.iter().zip(&frame.layouts);
    all.filter(|&(&input, layout)| input != Input::Position && pick(layout, input))
        .map(|(input, _)| input.ty())
        .collect()
}

/// The local memory that a group's accumulators may take. A CPU offers far more, but also keeps a dozen or so copies of each
/// thread's on one stack.
fn room_for_totals(target: &Target) -> usize {
    target.local_bytes.min(128 << 10)
}

fn total(types: &[Type]) -> usize {
    types.iter().map(|ty| ty.size()).sum()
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
        let moves = |layout: &Layout| layout.strides[frame.last()] != 0;
        // What stays the same down a column is loaded only once.
        let again = |layout: &Layout| frame.strategy != Strategy::Columns || !frame.repeats_rows(layout);
        let loaded = total(&inputs(step, frame, |layout, _| moves(layout) && again(layout)));
        let stored: Vec<Type> = kernel.result_types().collect();
        let moved = inputs(step, frame, |layout, _| moves(layout));
        let largest =
            moved.iter().chain(stored.iter().filter(|_| !kernel.per_row)).map(|ty| ty.size()).max().unwrap_or(4);

        let mut width =
            (CHUNK_BYTES >> largest.trailing_zeros().min(CHUNK_BYTES.ilog2())).min(MAX_VECTOR_BYTES / largest);
        if !step.arrays.is_empty() {
            // An indexed array is read one element at a time, which coalesces less the wider a thread's vector is.
            width /= 2;
        }
        if !largest.is_power_of_two() {
            // A thread that loads several chunks in a row counts on the first-level cache, which holds only so much.
            width = width.min(96 / loaded.max(1));
        }
        // A body that writes must run exactly once for each index, and a long one gains nothing from company.
        let solitary = kernel.writes_arrays() || summary.has_loops || summary.operations > LONG_BODY;
        let has_gaps = !kernel.per_row && frame.target().strides[frame.last()] != 1;
        Sizes {
            width: if solitary || has_gaps { 1 } else { floor_power(width) },
            loaded,
            stored: total(&stored),
            solitary,
        }
    }

    /// How many vectors of `width` keep about `bytes` of loads in flight.
    fn unroll(&self, width: usize, bytes: usize) -> usize {
        if self.solitary { 1 } else { floor_power(bytes / (width * self.loaded.max(1))) }
    }
}

impl Share {
    /// Turns the frame into a plain map if it cannot be tiled, and settles a map's lead axes.
    pub fn of(step: &Step, frame: &mut Frame, target: &Target) -> Share {
        let sizes = Sizes::of(step, frame);
        let tiled = (frame.strategy == Strategy::Transpose).then(|| transpose(step, frame, &sizes, target)).flatten();
        let mut share = match (frame.strategy, tiled) {
            (_, Some(share)) => share,
            (Strategy::Rows, _) => rows(step, frame, &sizes, target),
            (Strategy::Columns, _) if !step.kernel.can_split_rows() => revisited_columns(step, frame, &sizes, target),
            (Strategy::Columns, _) => columns(step, frame, &sizes, target),
            _ => map(step, frame, &sizes),
        };
        share.max_group = floor_power(share.max_group.min(target.max_group));
        if step.kernel.reduces() || share.tile > 0 {
            // Several vectors are in flight at once, and made from whole chunks each would take twice the registers.
            share.shifted_bytes = 4;
        }
        let streams =
            step.kernel.reduces() && sizes.loaded > 0 && share.unroll > 1 && share.tile == 0 && !share.resident;
        // On one long aligned row, any but the shortest body would spend so many registers that a group less fits.
        let is_flat = frame.lead == 0 && frame.layouts.iter().all(|layout| frame.is_aligned(layout, share.width));
        let is_crowded = is_flat && step.kernel.summary().operations > 8;
        if streams && !is_crowded && share.max_group >= USUAL_GROUP {
            // Left to itself, NVIDIA's compiler saves registers by waiting for one load before it starts the next.
            // Half as many let twice the threads run, and are enough for a short body that goes down columns.
            let is_light = frame.strategy == Strategy::Columns && step.kernel.summary().operations <= 32;
            share.registers = if is_light && share.width * step.kernel.accumulators().size() <= 64 { 64 } else { 128 };
        }
        share
    }

    /// An upper estimate of a thread's locals, where each inlined call keeps its own, as on PoCL.
    pub fn stack_bytes(&self, step: &Step) -> usize {
        let kernel = &step.kernel;
        let (totals, passes) = (kernel.accumulators().size(), if kernel.can_split_rows() { 1 } else { 4 });
        let moved: usize =
            kernel.inputs.iter().map(|input| input.ty()).chain(kernel.result_types()).map(Type::size).sum();
        let each = 24 * totals
            + 4 * (moved + kernel.summary().aggregate_bytes)
            + if kernel.reduces() { 64 * (8 + kernel.inputs.len()) } else { 0 };
        (self.width * self.unroll + 2) * each * passes
    }

    /// The bytes of the units in which a vector of `ty` moves.
    pub fn chunk_bytes(&self, ty: Type) -> usize {
        CHUNK_BYTES.min(1 << (self.width * ty.size()).trailing_zeros())
    }

    pub fn new(width: usize, unroll: usize) -> Share {
        Share {
            width,
            unroll: floor_power(unroll),
            max_group: USUAL_GROUP,
            tile: 0,
            resident: false,
            narrow: false,
            shifted_bytes: CHUNK_BYTES,
            registers: 0,
        }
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
    if is_plain && width >= 2 && is_heavy(step, frame) {
        frame.strategy = Strategy::HeavyMap;
        return Share { max_group: USUAL_GROUP / 2, ..Share::new(2, 1) };
    }
    // Outputs with no gaps are walked as one long row, unless there are long ones that gain by being taken in bands.
    let repeats = |layout: &Layout| frame.repeats_rows(layout) && layout.strides[frame.last()] != 0;
    let reuses = frame.lead > 0
        && length >= 1 << 16
        && step.operands.iter().any(|input| input.buffer.is_some() && repeats(&input.layout));
    if frame.is_even(frame.target(), 0) && (length < 32 * width || rows < 32 && !reuses) {
        frame.lead = 0;
        if width > 4 && 2 * length == width {
            width = length;
        }
    } else if frame.lead > 0 && length < 8 * width {
        width = frame.width_that_fits(width);
    }
    let unroll = match (frame.lead, step.arrays.is_empty()) {
        _ if sizes.solitary => 1,
        // A row that every row is combined with may be too long for the cache.
        _ if reuses => (rows + 1).min(4).min(128 / (width * sizes.stored)),
        // A last band that is not full repeats a row, which few rows would feel.
        (1.., _) if rows < 32 => 1,
        (_, false) => (8 / width).min(64 / (width * sizes.loaded.max(sizes.stored))),
        // Much of a random draw's work depends only on its seed, and is done once for each thread.
        _ if sizes.loaded == 0 && step.kernel.summary().operations > LONG_BODY / 4 => {
            (64 / (width * sizes.stored)).min(4)
        }
        _ if sizes.loaded == 0 => (16 / (width * sizes.stored)).min(4),
        _ => sizes.unroll(width, 16).min(4).min(64 / (width * sizes.stored)),
    };
    Share::new(width, unroll)
}

/// Whether a map of one row suits `heavy_map.cu`.
fn is_heavy(step: &Step, frame: &Frame) -> bool {
    let summary = step.kernel.summary();
    let mut inputs = step.kernel.inputs.iter().zip(&frame.layouts);
    // Only such a pair is sure to lie in one chunk.
    let is_even = |(input, layout): (&Input, &Layout)| {
        !matches!(input, Input::Run(_))
            && matches!(layout.strides[0], 0 | 1)
            && CHUNK_BYTES.is_multiple_of(2 * input.ty().size())
    };
    summary.routines >= HEAVY_BODY && !summary.may_fault && step.arrays.is_empty() && inputs.all(is_even)
}

fn transpose(step: &Step, frame: &Frame, sizes: &Sizes, target: &Target) -> Option<Share> {
    let staged = inputs(step, frame, |layout, _| frame.runs_across(layout));
    let with_tile = |tile: usize| {
        let unroll = (tile / (USUAL_GROUP * sizes.width)).min(sizes.unroll(sizes.width, 128));
        Share { tile, ..Share::new(sizes.width, unroll.min(4)) }
    };
    let fits = |share: &Share| {
        let bytes: usize = staged.iter().map(|&ty| tile::room(share, ty, true) * ty.size() + 8).sum();
        bytes <= target.local_bytes && tile::side(share) >= 16.max(4 * share.width) && Tile::of(frame, share).is_some()
    };
    let largest = floor_power(TILE_BYTES / total(&staged));
    [largest, largest.div_ceil(2)].into_iter().map(with_tile).find(fits)
}

fn rows(step: &Step, frame: &Frame, sizes: &Sizes, target: &Target) -> Share {
    let (kernel, length, totals) = (&step.kernel, frame.extents().1, step.kernel.accumulators().size());
    let mut width = sizes.width;
    if frame.lead > 0 && step.shape.count() < SMALL {
        width = 1;
    } else if !kernel.can_split_rows() && length < 4 * width {
        width = frame.width_that_fits(width);
    } else if frame.lead > 0 {
        width = width.min(floor_power(length));
    }
    let vectors = length / width;
    let mut unroll = floor_power(sizes.unroll(width, 64).min(64 / width).min(16).min(1024 / (width * totals)));
    if frame.lead > 0 {
        // A team has at least as many threads as each has vectors.
        let fits = |unroll: &usize| unroll * unroll <= vectors.next_power_of_two() && step.shape.count() >= SMALL;
        unroll = [unroll, unroll.min(4), unroll.min(2)].into_iter().find(fits).unwrap_or(1);
    }
    // Without a warp size that is known, each thread may need a place in local memory.
    let threads_per_place = if target.exchange == Exchange::Nvidia { 32 } else { 1 };
    let most = floor_power((room_for_totals(target) / (2 * totals) * threads_per_place).min(target.max_group));
    let mut share = Share { max_group: ROWS_GROUP.min(most), ..Share::new(width, unroll) };
    if !kernel.can_split_rows() && !sizes.solitary {
        let options = [(USUAL_GROUP, unroll), (ROWS_GROUP, 2 * unroll), (1024, 2 * unroll)];
        let holds = |&(group, unroll): &(usize, usize)| group.min(most) * unroll >= vectors && unroll <= 32;
        if let Some((group, unroll)) = options.into_iter().find(holds) {
            share = Share { max_group: group.min(most), unroll, resident: true, ..share };
        }
    }
    Share { narrow: frame.lead > 0 && target.exchange == Exchange::Nvidia && vectors <= 16 * share.unroll, ..share }
}

fn columns(step: &Step, frame: &Frame, sizes: &Sizes, target: &Target) -> Share {
    let (totals, line) = (step.kernel.accumulators().size(), frame.shape[frame.last()]);
    let group = |width: usize| USUAL_GROUP.min(target.max_group).min(room_for_totals(target) / (2 * width * totals));
    let bytes = total(&inputs(step, frame, |layout, input| frame.is_one_piece(layout, input)));
    // Threads that take rows in turn coalesce as they are, unless their vectors are a few bytes at odd places.
    let in_scraps = if step.kernel.commutes() { bytes <= 2 && line % 4 != 0 && line <= 64 } else { line * bytes <= 96 };
    // Bytes take the most arithmetic, so they get the largest tiles, which spend the least on folding layers.
    let room = if bytes == 1 { 2 * TILE_BYTES } else { 3 * TILE_BYTES / 2 };
    let tile = floor_power(room.min(2 * target.local_bytes / 3) / bytes.max(1));
    let fills_tiles = (4 * USUAL_GROUP..=step.shape.count()).contains(&tile) && 2 * line <= floor_power(group(2));
    if bytes > 0 && in_scraps && fills_tiles {
        // For the same reason, small elements in short rows take half the layers, each twice as deep.
        let halves = if bytes <= 2 && line <= 32 && group(2) == USUAL_GROUP { 2 } else { 1 };
        let unroll = sizes.unroll(1, 1024).min(8 * halves).min(512 / totals);
        return Share { max_group: group(2) / halves, tile, ..Share::new(1, unroll) };
    }
    let mut width = sizes.width.min(floor_power(line)).min(floor_power(64 / totals));
    if frame.extents().0 * sizes.loaded < 8 * sizes.stored {
        // The results are much of the traffic, so they too must be stored a chunk or two to a thread.
        width = width.min(floor_power(2 * CHUNK_BYTES / sizes.stored));
    }
    let unroll =
        sizes.unroll(width, 64).min(if (1..=4).contains(&(width * sizes.loaded)) { 16 } else { 8 }).min(512 / totals);
    Share { max_group: group(width), ..Share::new(width, unroll) }
}

fn revisited_columns(step: &Step, frame: &Frame, sizes: &Sizes, target: &Target) -> Share {
    let (totals, rows, to) = (step.kernel.accumulators().size(), frame.extents().0, frame.target());
    let mut starts = to.strides[..frame.last()]
        .iter()
        .map(|stride| stride.unsigned_abs())
        .chain([to.offset, frame.shape[frame.last()]]);
    // Each lane has totals of its own to fold through local memory, which costs more than wider loads save.
    let width = sizes.width.min(floor_power(64 / totals)).min(4);
    let width = if starts.all(|start| start.is_multiple_of(width)) { width } else { 1 };
    let most = floor_power(target.max_group.min(room_for_totals(target) / (2 * width * totals)));
    // Enough threads to read a line of the cache, or 32 elements, or at least half that, must fit side by side.
    let side_by_side = ((128 / sizes.loaded.max(1)).min(32) / width).max(4);
    let options =
        [(USUAL_GROUP, 64), (USUAL_GROUP, 128), (ROWS_GROUP, 128), (ROWS_GROUP, 256)].map(|(group, bytes)| {
            let unroll = sizes.unroll(width, bytes).min(32).min(512 / totals).min(rows.next_power_of_two());
            Share { max_group: group.min(most), resident: true, ..Share::new(width, unroll) }
        });
    let holding = |team: usize| options.into_iter().find(|share| share.max_group / team * share.unroll >= rows);
    let resident = holding(side_by_side).or_else(|| holding(side_by_side / 2)).filter(|_| !sizes.solitary);
    resident.unwrap_or(Share { resident: false, ..options[2] })
}

impl Frame {
    /// The widest vector, up to `width`, that whole rows of the outputs can be cut into.
    fn width_that_fits(&self, width: usize) -> usize {
        let fits = |&width: &usize| self.extents().1.is_multiple_of(width) && self.is_aligned(self.target(), width);
        (1..=width.ilog2()).rev().map(|power| 1 << power).find(fits).unwrap_or(1)
    }
}
