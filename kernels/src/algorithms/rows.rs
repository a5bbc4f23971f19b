//! The tiling and the launch of `rows.cu`.

use gpuarray_core::__backend::{Launch, Pass};

use crate::frame::{Frame, SMALL, outputs_apart};
use crate::geometry::{Geometry, evenly};
use crate::tiling::{HEAVY_BODY, LEAST_FITTED, ROWS_GROUP, Sizes, Tiling, USUAL_GROUP, floor_power, room_for_totals};
use crate::variant::Variant;
use crate::{Grid, Shuffles, Target};

/// One group takes up to this many rounds of a row, which spares a second launch. A warp adds up its
/// rounds one after another, so this also bounds how far a sum is from a pure tree.
pub(super) const MAX_ROUNDS: usize = 4;

/// The fewest neighbouring bytes that a team stores directly. Pieces of sectors cost up to two thirds of the bandwidth.
const LEAST_STORED_RUN: usize = 64;
/// The most bytes of results that a thread passes through local memory.
const MAX_DEALT_BYTES: usize = 128;
/// Resident rows are prefetched if the body has this weight for each byte loaded. A softmax of `f16` has, and one of `f32` has not.
const BUSY_PER_BYTE: usize = 10;

/// Many short rows that are passed over several times, as in a softmax over a few classes. A few lanes take each row, in
/// vectors that leave no edges and few lanes idle.
fn short_rows(pass: &Pass, frame: &Frame, sizes: &Sizes, target: &Target) -> Option<Tiling> {
    let (kernel, length) = (&pass.kernel, frame.extents().1);
    let is_many = frame.lead > 0 && pass.shape.count() >= LEAST_FITTED;
    let is_plain = kernel.commutes() && kernel.accumulators().size() <= 32;
    if target.shuffles != Shuffles::Nvidia || kernel.can_split_rows() || !is_many || !is_plain {
        return None;
    }
    let width = match kernel.per_row {
        true => sizes.width.min(1 << length.trailing_zeros()),
        false => frame.width_that_fits(sizes.width),
    };
    // A thread's results for one vector, with the most padding that their struct can have.
    let chunk = kernel.result_types().map(|ty| Tiling::new(width, 1).chunk_bytes(ty)).fold(1, usize::max);
    let stored: usize = kernel.result_types().map(|ty| (width * ty.size()).next_multiple_of(chunk)).sum();
    let vectors = length / width;
    let mut most = sizes.unroll(width, 64).min(16).min(floor_power(MAX_DEALT_BYTES / stored.max(1)));
    if !pass.streamed().all(|(k, _)| frame.is_aligned(&frame.layouts[k], width)) {
        // Shifted vectors are loaded by words, so a warp's must lie close together.
        most = most.min(floor_power(vectors.isqrt()).max(2));
    }
    let team = vectors.div_ceil(most).next_power_of_two();
    // Longer rows gain more from full vectors than they lose at their edges.
    let most_lanes = if width == sizes.width { 16 } else { (2 * width * sizes.loaded).min(8) };
    let is_dense = !kernel.per_row && frame.target().is_contiguous(&frame.shape) && outputs_apart(pass).count() == 0;
    let is_in_scraps = team * width * sizes.stored < LEAST_STORED_RUN && vectors > team;
    let stores_via_local = is_dense && is_in_scraps && !kernel.summary().may_fault;
    let tiling = Tiling { resident: true, narrow: true, stores_via_local, ..Tiling::new(width, most) };
    // With one vector to a lane, some lanes would have none.
    (most > 1 && team <= most_lanes).then(|| tiling.fitted_to(vectors.div_ceil(team)))
}

pub fn tiling(pass: &Pass, frame: &Frame, sizes: &Sizes, target: &Target) -> Tiling {
    if let Some(tiling) = short_rows(pass, frame, sizes, target) {
        return tiling;
    }
    let (kernel, length, totals) = (&pass.kernel, frame.extents().1, pass.kernel.accumulators().size());
    let mut width = sizes.width;
    if frame.lead > 0 && pass.shape.count() < SMALL {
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
        let fits = |unroll: &usize| unroll * unroll <= vectors.next_power_of_two() && pass.shape.count() >= SMALL;
        unroll = [unroll, unroll.min(4), unroll.min(2)].into_iter().find(fits).unwrap_or(1);
    }
    // Without a warp size that is known, each thread may need a place in local memory.
    let threads_per_place = if target.shuffles == Shuffles::Nvidia { 32 } else { 1 };
    let most = floor_power((room_for_totals(target) / (2 * totals) * threads_per_place).min(target.max_group));
    let mut tiling = Tiling { max_group: ROWS_GROUP.min(most), ..Tiling::new(width, unroll) };
    if !kernel.can_split_rows() && !sizes.solitary {
        let options = [(USUAL_GROUP, unroll), (ROWS_GROUP, 2 * unroll), (1024, 2 * unroll)];
        let holds = |&(group, unroll): &(usize, usize)| group.min(most) * unroll >= vectors && unroll <= 32;
        if let Some((group, unroll)) = options.into_iter().find(holds) {
            // Two large groups must fit on a multiprocessor, so that one loads while the other computes.
            let can_share = group == ROWS_GROUP && width * unroll <= 32 && kernel.weight() <= 2 * HEAVY_BODY;
            let registers = if can_share { 64 } else { 0 };
            // The largest groups have 64 registers to a thread.
            let is_full = group > ROWS_GROUP && width * unroll > 32;
            let keeps_packed = is_full && target.shuffles == Shuffles::Nvidia && !kernel.summary().may_fault;
            // Only one or two such groups fit on a multiprocessor, so a long computation would leave memory idle.
            let is_busy = group >= ROWS_GROUP && kernel.weight() >= BUSY_PER_BYTE * sizes.loaded;
            let prefetches = is_busy && frame.lead > 0 && frame.lead == frame.last();
            let max_group = group.min(most);
            tiling = Tiling { max_group, unroll, resident: true, keeps_packed, prefetches, registers, ..tiling };
        }
    }
    let tiling = if tiling.resident { tiling } else { tiling.for_weight(kernel.weight()) };
    Tiling { narrow: frame.lead > 0 && target.shuffles == Shuffles::Nvidia && vectors <= 16 * tiling.unroll, ..tiling }
}

impl Geometry {
    pub fn rows(&mut self, pass: &Pass, frame: &Frame, variant: &Variant, target: &Target) {
        let (Tiling { width, unroll, .. }, most) = (variant.tiling, self.grid.group_size);
        self.cut_rows(frame, variant);
        // Lanes that trade their vectors must be as many as each has.
        let threads = self.vectors.div_ceil(unroll).max(if variant.tiling.in_bounds > 0 { 1 } else { unroll });
        // Small elements take more arithmetic for each byte, which leaves less time for anything else.
        let usual_rounds = if width >= 8 { 4 } else { 2 };
        self.team = match variant.shuffles {
            _ if variant.lead == 0 => most,
            Shuffles::Nvidia if !variant.tiling.narrow => {
                // Small teams that take several rounds spend the least time in folding across threads.
                let rounds = if variant.tiling.resident { 1 } else { usual_rounds };
                let most = if threads <= rounds * most || !pass.kernel.can_split_rows() {
                    most
                } else {
                    most.min(USUAL_GROUP)
                };
                evenly(threads.div_ceil(rounds), most, 32)
            }
            _ => threads.next_power_of_two().min(most),
        };
        let tiles = self.vectors.div_ceil(self.team * unroll).max(1);
        self.rounds = match variant.shuffles {
            _ if !pass.kernel.can_split_rows() => tiles,
            // Some platforms allow a group only one thread, and each launch must still leave fewer results.
            _ if self.team * width * unroll == 1 => MAX_ROUNDS,
            // A thread's rounds would lie side by side, which a GPU cannot coalesce.
            Shuffles::None => 1,
            _ if tiles <= MAX_ROUNDS => tiles,
            // Heavy groups all take as long, so one wave of them will do, and may save the second launch.
            _ if variant.tiling.is_heavy && variant.lead == 0 => {
                tiles.div_ceil(2 * target.compute_units).min(MAX_ROUNDS)
            }
            // A few rounds make fewer partial results. With more, the groups that end last leave the device idle.
            _ => (self.rows * tiles / (16 * target.compute_units)).clamp(1, usual_rounds),
        };
        self.parts = tiles.div_ceil(self.rounds);
        // The last group takes a part to a thread. It could loop for ever on the total of one that has failed.
        self.gathers_parts = variant.lead == 0
            && self.parts > 1
            && variant.shuffles == Shuffles::Nvidia
            && self.team >= 32
            && self.parts <= self.team
            && 8 * self.parts * pass.kernel.accumulators().size().div_ceil(4) <= Launch::ZEROED_BYTES
            && !pass.kernel.summary().has_loops;
        (self.count, self.concludes) = (self.rows * self.parts, self.parts == 1 || self.gathers_parts);
        // Rows that are prefetched from twice as far ahead are evicted before they are used.
        self.across = target.compute_units / 2;
        self.depth = (most.min(USUAL_GROUP) / self.team).max(1);
        self.grid = Grid { groups: self.count.div_ceil(self.depth), group_size: self.depth * self.team };
    }
}
