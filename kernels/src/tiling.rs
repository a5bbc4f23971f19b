//! How much of a pass one thread and one group take. The figures were tuned on `gpuarray bench`.

use std::ops::RangeInclusive;

use gpuarray_core::__backend::{Input, Layout, Pass, Type};

use crate::Target;
use crate::algorithms::{Strategy, columns, map, rows, transpose};
use crate::frame::Frame;

/// The widest access that a thread can make.
pub const CHUNK_BYTES: usize = 16;
const MAX_VECTOR_BYTES: usize = 64;
/// Half this was a tenth slower, and twice this no faster.
pub const TILE_BYTES: usize = 16 << 10;
pub const USUAL_GROUP: usize = 256;
/// A walking kernel with more work than this many groups can hold goes round again.
pub const MAX_GROUPS: usize = 1 << 22;
/// Larger, because the last stage of a reduction is a single group.
pub const ROWS_GROUP: usize = 512;
/// A body with more instructions than this is bound by arithmetic, and copies of it only cost compile time.
pub const LONG_BODY: usize = 400;
/// The weight from which a reduction's body is heavy, and the most that a round of such bodies may have.
pub const HEAVY_BODY: usize = 56;
const MAX_ROUND_WEIGHT: usize = 1024;
/// From this many elements on, a kernel that is fitted to the length of a short axis repays its compile.
pub const LEAST_FITTED: usize = 1 << 18;
/// The bytes of a row, and of a column, that [`table_width`] serves.
const PAIRED_BYTES: RangeInclusive<usize> = 20..=160;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tiling {
    /// The elements in a vector.
    pub width: usize,
    /// The vectors that a thread takes at a time.
    pub unroll: usize,
    /// How many of those every thread is known to have, so that they need no test.
    pub in_bounds: usize,
    /// The most threads in a group.
    pub max_group: usize,
    /// The elements of each staged input that a group keeps in local memory, or 0 if none is staged.
    pub tile: usize,
    /// Whether a row that is passed over several times stays in registers.
    pub resident: bool,
    /// Whether a group that holds such a row also fetches a later one into the cache.
    pub prefetches: bool,
    /// Whether its small elements must share registers to fit.
    pub keeps_packed: bool,
    /// Whether a row is too short for a warp, or a column for more than one thread.
    pub narrow: bool,
    /// Whether the results of such rows pass through local memory, so that a warp stores neighbouring ones.
    pub stores_via_local: bool,
    /// Whether a reduction's body is so long that a second copy for whole rounds is not worth compiling.
    pub is_heavy: bool,
    /// Whether a thread keeps large elements of its columns in registers, and so should take as many rows as it may.
    pub keeps_columns: bool,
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
pub fn inputs(pass: &Pass, frame: &Frame, pick: impl Fn(&Layout, Input) -> bool) -> Vec<Type> {
    let all = pass.kernel.inputs.iter().zip(&frame.layouts);
    all.filter(|&(&input, layout)| input != Input::Position && pick(layout, input))
        .map(|(input, _)| input.ty())
        .collect()
}

/// The local memory that a group's accumulators may take. A CPU offers far more, but also keeps a dozen or so copies of each
/// thread's on one stack.
pub fn room_for_totals(target: &Target) -> usize {
    target.local_bytes.min(128 << 10)
}

pub fn total(types: &[Type]) -> usize {
    types.iter().map(|ty| ty.size()).sum()
}

/// What the sizing goes by.
pub struct Sizes {
    /// The elements in a vector whose chunks are the widest.
    pub width: usize,
    /// The bytes of one element of each input that moves along a vector, and of each output.
    pub loaded: usize,
    pub stored: usize,
    /// Whether the body must run, or is best run, for one element at a time.
    pub solitary: bool,
}

impl Sizes {
    fn of(pass: &Pass, frame: &Frame) -> Sizes {
        let (kernel, summary) = (&pass.kernel, pass.kernel.summary());
        let moves = |layout: &Layout| layout.strides[frame.last()] != 0;
        // What stays the same down a column is loaded only once.
        let again = |layout: &Layout| frame.strategy != Strategy::Columns || !frame.repeats_rows(layout);
        let loaded = total(&inputs(pass, frame, |layout, _| moves(layout) && again(layout)));
        let stored: Vec<Type> = kernel.result_types().collect();
        let moved = inputs(pass, frame, |layout, _| moves(layout));
        let largest =
            moved.iter().chain(stored.iter().filter(|_| !kernel.per_row)).map(|ty| ty.size()).max().unwrap_or(4);

        let mut width =
            (CHUNK_BYTES >> largest.trailing_zeros().min(CHUNK_BYTES.ilog2())).min(MAX_VECTOR_BYTES / largest);
        if !pass.arrays.is_empty() {
            // An indexed array is read one element at a time, which coalesces less the wider a thread's vector is.
            width /= 2;
        }
        if !largest.is_power_of_two() {
            // A thread that loads several chunks in a row counts on the first-level cache, which holds only so much.
            width = width.min(96 / loaded.max(1));
        }
        // A body that writes must run exactly once for each index, and a long one gains nothing from company.
        let solitary = kernel.writes_arrays() || summary.has_loops || kernel.instructions() > LONG_BODY;
        let has_gaps = !kernel.per_row && frame.target().strides[frame.last()] != 1;
        Sizes {
            width: if solitary || has_gaps { 1 } else { floor_power(width) },
            loaded,
            stored: total(&stored),
            solitary,
        }
    }

    /// How many vectors of `width` keep about `bytes` of loads in flight.
    pub fn unroll(&self, width: usize, bytes: usize) -> usize {
        if self.solitary { 1 } else { floor_power(bytes / (width * self.loaded.max(1))) }
    }
}

/// The width for a table that pairs large elements of its rows with those of its columns, as one of distances does. Loading them
/// would be most of the work, so a thread keeps several columns' in registers, and takes many rows.
pub fn table_width(pass: &Pass, frame: &Frame, sizes: &Sizes) -> Option<usize> {
    let moves = |layout: &Layout| layout.strides[frame.last()] != 0;
    let [of_rows, of_columns, of_both] = [(true, false), (false, true), (true, true)]
        .map(|wanted| total(&inputs(pass, frame, |layout, _| (!frame.repeats_rows(layout), moves(layout)) == wanted)));
    let is_table = PAIRED_BYTES.contains(&of_rows) && PAIRED_BYTES.contains(&of_columns) && of_both == 0;
    let is_plain = !sizes.solitary && pass.arrays.is_empty() && pass.kernel.instructions() <= LONG_BODY / 2;
    (is_table && is_plain && sizes.stored <= 16).then(|| floor_power(320 / of_columns).min(4))
}

impl Tiling {
    /// Turns the frame into a plain map if it cannot be tiled, and settles a map's lead axes.
    pub fn of(pass: &Pass, frame: &mut Frame, target: &Target) -> Tiling {
        let sizes = Sizes::of(pass, frame);
        let tiled =
            (frame.strategy == Strategy::Transpose).then(|| transpose::tiling(pass, frame, &sizes, target)).flatten();
        let mut tiling = match (frame.strategy, tiled) {
            (_, Some(tiling)) => tiling,
            (Strategy::Rows, _) => rows::tiling(pass, frame, &sizes, target),
            (Strategy::Columns, _) if !pass.kernel.can_split_rows() => {
                columns::revisiting_tiling(pass, frame, &sizes, target)
            }
            (Strategy::Columns, _) => columns::tiling(pass, frame, &sizes, target),
            _ => map::tiling(pass, frame, &sizes),
        };
        tiling.max_group = floor_power(tiling.max_group.min(target.max_group));
        if pass.kernel.reduces() || tiling.tile > 0 {
            // Several vectors are in flight at once, and made from whole chunks each would take twice the registers.
            tiling.shifted_bytes = 4;
        }
        let streams =
            pass.kernel.reduces() && sizes.loaded > 0 && tiling.unroll > 1 && tiling.tile == 0 && !tiling.resident;
        // On one long aligned row, any but the shortest body would spend so many registers that a group less fits.
        let is_flat = frame.lead == 0 && frame.layouts.iter().all(|layout| frame.is_aligned(layout, tiling.width));
        let is_crowded = is_flat && pass.kernel.summary().operations > 8;
        if streams && !is_crowded && tiling.max_group >= USUAL_GROUP {
            // Left to itself, NVIDIA's compiler saves registers by waiting for one load before it starts the next.
            // Half as many let twice the threads run, and are enough for a short body that goes down columns.
            let is_light = frame.strategy == Strategy::Columns && pass.kernel.summary().operations <= 32;
            tiling.registers =
                if is_light && tiling.width * pass.kernel.accumulators().size() <= 64 { 64 } else { 128 };
        }
        // Math routines branch, so a heavy body needs many threads to keep the device busy.
        let is_slim = || !sizes.solitary && !pass.kernel.summary().uses_f64 && pass.kernel.accumulators().size() <= 48;
        if tiling.is_heavy && is_slim() && tiling.max_group >= USUAL_GROUP {
            tiling.registers = 64;
        }
        tiling
    }

    /// A row that is kept in registers, or a tile of columns, needs the threads that it was cut for.
    pub fn needed_group(&self) -> Option<usize> {
        (self.resident || self.tile > 0).then_some(self.max_group)
    }

    /// An upper estimate of a thread's locals, where each inlined call keeps its own, as on PoCL.
    pub fn stack_bytes(&self, pass: &Pass) -> usize {
        let kernel = &pass.kernel;
        let (totals, passes) = (kernel.accumulators().size(), if kernel.can_split_rows() { 1 } else { 4 });
        let moved: usize =
            kernel.inputs.iter().map(|input| input.ty()).chain(kernel.result_types()).map(Type::size).sum();
        let each = 24 * totals
            + 4 * (moved + kernel.summary().aggregate_bytes)
            + if kernel.reduces() { 64 * (8 + kernel.inputs.len()) } else { 0 };
        (self.width * self.unroll + 2) * each * passes
    }

    /// For a reduction in rounds whose body has this weight. A heavy one has fewer copies.
    pub fn for_weight(self, weight: usize) -> Tiling {
        let unroll = self.unroll.min(floor_power(MAX_ROUND_WEIGHT / (self.width * weight).max(1)));
        if weight >= HEAVY_BODY { Tiling { unroll, is_heavy: true, ..self } } else { self }
    }

    /// For threads that each have `vectors`, or one fewer. Only its top three bits count, so that many lengths share a kernel.
    pub fn fitted_to(self, vectors: usize) -> Tiling {
        let step = floor_power(vectors / 4);
        let unroll = vectors.next_multiple_of(step);
        Tiling { unroll, in_bounds: (unroll - step).max(1), ..self }
    }

    /// The bytes of the units in which a vector of `ty` moves.
    pub fn chunk_bytes(&self, ty: Type) -> usize {
        CHUNK_BYTES.min(1 << (self.width * ty.size()).trailing_zeros())
    }

    pub fn new(width: usize, unroll: usize) -> Tiling {
        Tiling {
            width,
            unroll: floor_power(unroll),
            in_bounds: 0,
            max_group: USUAL_GROUP,
            tile: 0,
            resident: false,
            prefetches: false,
            keeps_packed: false,
            narrow: false,
            stores_via_local: false,
            is_heavy: false,
            keeps_columns: false,
            shifted_bytes: CHUNK_BYTES,
            registers: 0,
        }
    }
}

impl Frame {
    /// The widest vector, up to `width`, that whole rows of the outputs can be cut into.
    pub fn width_that_fits(&self, width: usize) -> usize {
        let fits = |&width: &usize| self.extents().1.is_multiple_of(width) && self.is_aligned(self.target(), width);
        (1..=width.ilog2()).rev().map(|power| 1 << power).find(fits).unwrap_or(1)
    }
}
