//! When to use `columns.cu`, its tiling, and its launch.

use gpuarray_core::__backend::{Layout, Pass};

use super::rows::MAX_ROUNDS;
use super::transpose;
use crate::Target;
use crate::frame::{Frame, SMALL};
use crate::geometry::{Geometry, evenly};
use crate::tiling::{
    CHUNK_BYTES, LEAST_FITTED, ROWS_GROUP, Sizes, TILE_BYTES, Tiling, USUAL_GROUP, floor_power, inputs,
    room_for_totals, table_width, total,
};
use crate::variant::{Along, Route, Variant};

/// The most rounds of a thread that goes down a column. It bounds how far a sum is from a pure tree.
const MAX_COLUMN_ROUNDS: usize = 32;
/// The threads of a group that keeps its columns in registers, and the bytes that each loads, from the smallest up.
const RESIDENT_GROUPS: [(usize, usize); 5] =
    [(USUAL_GROUP, 64), (USUAL_GROUP, 128), (ROWS_GROUP, 128), (ROWS_GROUP, 256), (1024, 128)];
/// A transposed input needs this many threads side by side.
const LEAST_CROSSING: usize = 16;
/// Rows up to this long read few enough runs of a transposed input for the cache to keep them all.
const MAX_CACHED_ROW: usize = 64;
/// A table with fewer columns than this needs more threads than one to a vector.
const LEAST_TABLE_COLUMNS: usize = 1 << 16;

/// How many of the first axes the threads should lie along, if that is better than along the reduced ones.
pub fn kept_axes(pass: &Pass) -> Option<usize> {
    let (rank, rows) = (pass.shape.len(), pass.row_axes().end);
    if pass.shape.count() < SMALL {
        return None;
    }
    // Threads side by side can follow an input that lies along the last axis too, through the cache, but not the reverse.
    let crossing = transpose::axis_across(pass).filter(|&axis| {
        pass.kernel.can_split_rows() && pass.shape[axis] >= LEAST_CROSSING && pass.shape[rank - 1] > MAX_CACHED_ROW
    });
    match crossing.or(pass.leading_layout().and_then(Layout::fastest_axis)) {
        Some(axis) if axis < rows => Some(rows),
        _ if !pass.kernel.can_split_rows() => None,
        // Order must be kept across a transposed input: the later axes are reduced first, and then the rest.
        Some(axis) if pass.shape[axis + 1..rank].iter().product::<usize>() >= 16 => Some(axis + 1),
        Some(_) => None,
        // Nothing is streamed, so what counts is that threads need not talk.
        None => Some(rows).filter(|_| pass.rows() >= 4 * pass.row_length().min(2048)),
    }
}

pub fn tiling(pass: &Pass, frame: &Frame, sizes: &Sizes, target: &Target) -> Tiling {
    let (totals, line) = (pass.kernel.accumulators().size(), frame.shape[frame.last()]);
    let group = |width: usize| USUAL_GROUP.min(target.max_group).min(room_for_totals(target) / (2 * width * totals));
    let bytes = total(&inputs(pass, frame, |layout, input| frame.is_one_piece(layout, input)));
    // Threads that take rows in turn coalesce as they are, unless their vectors are a few bytes at odd places.
    let in_scraps = if pass.kernel.commutes() { bytes <= 2 && line % 4 != 0 && line <= 64 } else { line * bytes <= 96 };
    // Bytes take the most arithmetic, so they get the largest tiles, which spend the least on folding layers.
    let room = if bytes == 1 { 2 * TILE_BYTES } else { 3 * TILE_BYTES / 2 };
    let tile = floor_power(room.min(2 * target.local_bytes / 3) / bytes.max(1));
    let fills_tiles = (4 * USUAL_GROUP..=pass.shape.count()).contains(&tile) && 2 * line <= floor_power(group(2));
    if bytes > 0 && in_scraps && fills_tiles {
        // For the same reason, small elements in short rows take half the layers, each twice as deep.
        let halves = if bytes <= 2 && line <= 32 && group(2) == USUAL_GROUP { 2 } else { 1 };
        let unroll = sizes.unroll(1, 1024).min(8 * halves).min(512 / totals);
        return Tiling { max_group: group(2) / halves, tile, ..Tiling::new(1, unroll) };
    }
    if let Some(width) = table_width(pass, frame, sizes).filter(|_| line >= LEAST_TABLE_COLUMNS && totals <= 16) {
        return Tiling { max_group: group(width), keeps_columns: true, ..Tiling::new(width, 2) };
    }
    let mut width = sizes.width.min(floor_power(line)).min(floor_power(64 / totals));
    if frame.extents().0 * sizes.loaded < 8 * sizes.stored {
        // The results are much of the traffic, so they too must be stored a chunk or two to a thread.
        width = width.min(floor_power(2 * CHUNK_BYTES / sizes.stored));
    }
    // Small vectors take 16 rows to a round, unless the second and last round would be at least half empty.
    let is_deep = (1..=4).contains(&(width * sizes.loaded)) && !(17..=24).contains(&frame.extents().0);
    let unroll = sizes.unroll(width, 64).min(if is_deep { 16 } else { 8 }).min(512 / totals);
    Tiling { max_group: group(width), ..Tiling::new(width, unroll) }.for_weight(pass.kernel.weight())
}

pub fn revisiting_tiling(pass: &Pass, frame: &Frame, sizes: &Sizes, target: &Target) -> Tiling {
    let (totals, rows, to) = (pass.kernel.accumulators().size(), frame.extents().0, frame.target());
    let mut starts = to.strides[..frame.last()]
        .iter()
        .map(|stride| stride.unsigned_abs())
        .chain([to.offset, frame.shape[frame.last()]]);
    // Each lane has totals of its own to fold through local memory, which costs more than wider loads save.
    let width = sizes.width.min(floor_power(64 / totals)).min(if sizes.loaded <= 2 && rows > 128 { 2 } else { 4 });
    let width = if starts.all(|start| start.is_multiple_of(width)) { width } else { 1 };
    let most = floor_power(target.max_group.min(room_for_totals(target) / (2 * width * totals)));
    let option = |&(group, bytes): &(usize, usize)| {
        let unroll = sizes.unroll(width, bytes).min(32 / width).min(512 / totals).min(rows.next_power_of_two());
        Tiling { max_group: group.min(most), resident: true, ..Tiling::new(width, unroll) }
    };
    // The columns that a group should take, best first: a line of the cache, or at least half that. Words gain from more, and
    // so do elements up to that size in rows at odd places, whose ends share sectors with other groups.
    let line = (128 / sizes.loaded.max(1)).min(32);
    let (wanted, groups): (&[usize], _) = match (sizes.loaded, width) {
        (1..=4, 1) => (&[128, 64, 32, 16], &RESIDENT_GROUPS[..]),
        (4, _) => (&[64, 32, 16], &RESIDENT_GROUPS[..4]),
        _ => (&[line.max(4 * width), (line / 2).max(2 * width)], &RESIDENT_GROUPS[..4]),
    };
    // In `f64`, this group is a little too large for two to share a multiprocessor, and alone it has too few loads in flight.
    let suits = |&&group: &&(usize, usize)| group != (ROWS_GROUP, 128) || !pass.kernel.summary().uses_f64;
    let options = || groups.iter().filter(suits).map(option);
    let holding = |columns: &usize| options().find(|it| it.max_group / (columns / width) * it.unroll >= rows);
    let resident = wanted.iter().find_map(holding).filter(|_| !sizes.solitary);
    match resident {
        Some(tiling) if pass.shape.count() >= LEAST_FITTED => {
            let layers = rows.div_ceil(tiling.unroll);
            Tiling { narrow: layers == 1, ..tiling.fitted_to(rows.div_ceil(layers)) }
        }
        Some(tiling) => tiling,
        None => Tiling { resident: false, ..option(&(ROWS_GROUP, 128)) },
    }
}

/// How many ways a warp's read of local memory conflicts, where each of its layers has `rows` of `columns` elements, and
/// each element has `size` bytes. It is summed over the offsets in a word at which the first element may lie.
fn bank_conflicts([rows, columns]: [usize; 2], size: usize) -> usize {
    let ways = |skew: usize| {
        let (mut in_bank, mut last) = ([0; 32], None);
        for thread in 0..32 {
            let word = (skew + (thread / columns * rows * columns + thread % columns) * size) / 4;
            in_bank[word % 32] += usize::from(last.replace(word) != Some(word));
        }
        in_bank.into_iter().fold(0, usize::max)
    };
    (0..4).step_by(size.max(1)).map(ways).sum()
}

impl Geometry {
    pub fn columns(&mut self, pass: &Pass, frame: &Frame, variant: &Variant, target: &Target) {
        let (tiling, line, group_size) = (&variant.tiling, frame.shape[frame.last()], self.grid.group_size);
        self.slots = line.div_ceil(tiling.width);
        self.count = self.length / line * self.slots;
        if tiling.tile > 0 {
            (self.team, self.depth) = (line, group_size / line);
            let staged = pass.kernel.inputs.iter().zip(&variant.access).filter(|(_, it)| it.route == Route::Staged);
            let sizes = staged.map(|(input, _)| input.ty().size());
            let conflicts = |&rows: &usize| sizes.clone().map(|size| bank_conflicts([rows, line], size)).sum::<usize>();
            // A layer gives up a few of its rows, so that it reads other banks of local memory than its neighbours.
            let most = tiling.tile / (line * self.depth);
            self.vectors =
                (most - (most / 8).clamp(1, 8)..=most).rev().min_by_key(conflicts).expect("there is a choice");
        } else if pass.kernel.can_split_rows() {
            self.layers_in_parts(pass, frame, variant, target);
        } else {
            let most = if tiling.resident { group_size } else { group_size.div_ceil(16) };
            self.depth = self.rows.div_ceil(tiling.unroll).min(most);
            self.team = floor_power(group_size / self.depth);
            let unit = if tiling.resident { 1 } else { tiling.unroll };
            self.vectors = self.rows.div_ceil(self.depth).next_multiple_of(unit);
            self.grid.group_size = group_size.min((self.depth * self.team).next_multiple_of(32));
        }
        (self.rounds, self.across) = (self.vectors.div_ceil(tiling.unroll), self.count.div_ceil(self.team));
        self.parts = self.rows.div_ceil(self.depth * self.vectors);
        self.concludes = self.parts == 1 && self.rows == pass.row_length();
        self.grid.groups = self.across * self.parts;
    }

    /// Shapes the groups of columns that may be cut into parts, and gives each layer its rows.
    fn layers_in_parts(&mut self, pass: &Pass, frame: &Frame, variant: &Variant, target: &Target) {
        let (tiling, group_size) = (&variant.tiling, self.grid.group_size);
        let turns = self.rows.div_ceil(tiling.unroll);
        let is_small = self.count < 16 * target.compute_units && turns <= 256;
        let down = pass.streamed().filter(|&(k, _)| frame.runs_down(&frame.layouts[k]));
        let runs_down = down.map(|(k, _)| pass.kernel.inputs[k].ty().size()).min();
        let side_by_side = match is_small {
            // More layers let a small array do without a second launch.
            true => 8,
            // The layers of a warp together read half a sector of an input that lies along the columns.
            false if runs_down.is_some_and(|bytes| bytes < 4) => 4,
            false if runs_down.is_some() => 8,
            // Shifted vectors take a sector more at each end, which small elements have no time to spare for.
            false if tiling.width >= 8 && variant.access.iter().any(|access| access.along == Along::Shifted) => 32,
            false => 16,
        };
        let wanted_depth = match () {
            _ if tiling.keeps_columns => turns.div_ceil(MAX_COLUMN_ROUNDS),
            // With the device far from full, the time is that of a thread's rounds, each of which waits for its loads.
            _ if is_small || runs_down.is_some() => turns,
            _ => turns / 4,
        };
        let wanted_depth = floor_power(wanted_depth).min(group_size.div_ceil(side_by_side));
        self.team = evenly(self.count, group_size / wanted_depth, 1);
        self.depth = group_size / self.team;
        let turns = turns.div_ceil(self.depth);
        // Fewer rounds make more groups, until there are enough to fill the device many times over.
        let enough = self.count.div_ceil(self.team) * turns / (16 * target.compute_units);
        let least = match self.depth * tiling.unroll == 1 || turns <= 2 * MAX_ROUNDS {
            _ if tiling.keeps_columns => MAX_COLUMN_ROUNDS,
            true => 2 * MAX_ROUNDS,
            false => 2,
        };
        self.vectors = turns.div_ceil(turns.div_ceil(enough.clamp(least, MAX_COLUMN_ROUNDS))) * tiling.unroll;
    }
}
