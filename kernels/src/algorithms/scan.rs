//! The launch of `scan.cu`, `narrow_scan.cu` and `compact.cu`, which take one pass, and the choice between them and `parts.cu`.

use gpuarray_core::__backend::{Input, Lines, Pass};
use gpuarray_core::Result;

use super::Strategy;
use crate::commands::{Command, Recorder};
use crate::geometry::Geometry;
use crate::tiling::{Tiling, USUAL_GROUP, floor_power};
use crate::variant::Variant;
use crate::{Grid, Shuffles};

/// The largest accumulator or value that goes through shuffles and tiles.
const MAX_TILED_BYTES: usize = 64;
/// The largest accumulator that takes large groups. Each word makes a tile wait longer for its carries.
const MAX_SMALL_BYTES: usize = 24;
/// The most columns, and the largest accumulator, of a narrow scan.
const MAX_NARROW_COLUMNS: usize = 16;
const MAX_NARROW_BYTES: usize = 16;
/// Fewer elements are not worth a tile, whose partial results must be cleared first.
const LEAST_NARROW: usize = 1 << 10;
/// The bytes of its elements that a thread of a tile keeps.
const HELD_BYTES: usize = 128;
/// Fewer elements make too few large tiles to fill a device, and small ones take half as long to compile.
const LEAST_FOR_LARGE_TILES: usize = 1 << 19;

/// The bytes of one element of all the inputs in memory, and of the largest input or result, if it `stores` those.
fn element_bytes(pass: &Pass, stores: bool) -> (usize, usize) {
    let inputs = pass.kernel.inputs.iter().filter(|input| **input != Input::Position).map(|input| input.ty().size());
    let results = pass.kernel.result_types().map(|ty| ty.size()).filter(|_| stores);
    (inputs.clone().sum(), inputs.chain(results).max().unwrap_or(4))
}

/// The elements in a vector. A long body gains nothing from company, and its copies take time to compile.
pub(super) fn width_of(pass: &Pass, stores: bool) -> usize {
    let (summary, largest) = (pass.kernel.summary(), element_bytes(pass, stores).1);
    if summary.has_loops || summary.operations > 400 {
        1
    } else {
        floor_power((16 >> largest.trailing_zeros().min(4)).min(64 / largest))
    }
}

/// How many vectors a thread takes, to hold about `HELD_BYTES` of elements of `bytes`.
pub(super) fn unroll_of(pass: &Pass, width: usize, bytes: usize) -> usize {
    let summary = pass.kernel.summary();
    let elements = (HELD_BYTES / bytes.max(element_bytes(pass, false).0).max(4)).min(1600 / summary.operations.max(1));
    floor_power(elements / width)
}

/// The rows that a thread of a narrow scan takes, which are one less than a power of two. With each layer's columns taken in
/// reverse, a warp's threads then use different banks of local memory.
pub fn run_of(tiling: &Tiling) -> usize {
    (tiling.width * tiling.unroll - 1).max(1)
}

impl Recorder<'_> {
    /// A scan or a compaction.
    pub(super) fn prefixes(&mut self, pass: &Pass, lines: Lines, is_exclusive: bool) -> Result<()> {
        let (kernel, summary) = (&pass.kernel, pass.kernel.summary());
        let held = if kernel.reduces() {
            kernel.accumulators()
        } else {
            kernel.result_types().next().expect("there are values")
        };
        // A tile could loop for ever on the total of one that has failed.
        let is_risky = summary.may_fault && summary.has_loops;
        let has_few_columns =
            lines.inner <= MAX_NARROW_COLUMNS && held.size() <= MAX_NARROW_BYTES && pass.shape.count() >= LEAST_NARROW;
        let fits = held.size() <= MAX_TILED_BYTES && (lines.inner == 1 || has_few_columns);
        match self.target.shuffles == Shuffles::Nvidia && fits && !is_risky {
            true => self.in_one_pass(pass, lines, is_exclusive, held.size()),
            false => self.in_parts(pass, lines, is_exclusive),
        }
    }

    fn in_one_pass(&mut self, pass: &Pass, lines: Lines, is_exclusive: bool, held: usize) -> Result<()> {
        let (count, scans, columns) = (pass.shape.count(), pass.kernel.reduces(), lines.inner);
        let (strategy, widest) = match (scans, columns) {
            (false, _) => (Strategy::Compact, usize::MAX),
            (true, 1) => (Strategy::Scan, usize::MAX),
            // Its tiles start at whole vectors, which wide ones would leave many threads out of.
            (true, _) => (Strategy::NarrowScan, 4),
        };
        let width = floor_power(width_of(pass, true).min(HELD_BYTES / held).min(widest));
        let most = if count < LEAST_FOR_LARGE_TILES { floor_power(8 / width) } else { usize::MAX };
        let mut tiling = Tiling::new(width, unroll_of(pass, width, held).min(most));
        // Large groups wait for fewer tiles, which matters where the one line is all of them.
        let is_one_scan = scans && held <= MAX_SMALL_BYTES && lines.length == count;
        (tiling.max_group, tiling.shifted_bytes) = (if is_one_scan { 2 * USUAL_GROUP } else { USUAL_GROUP }, 4);
        tiling.registers = match (scans, held) {
            (true, ..=MAX_SMALL_BYTES) => 64,
            (false, ..=8) => 48,
            _ => 128,
        };
        let (mut variant, frame) = Variant::flat(pass, strategy, tiling, 0, &self.target);
        let rows = count / columns;
        (variant.is_segmented, variant.is_exclusive) = (lines.length < rows, is_exclusive);
        let layers = tiling.max_group / columns / width * width;
        let tiles = rows.div_ceil(layers * if columns > 1 { run_of(&tiling) } else { tiling.unroll * width });
        let depth = (tiles - 1).checked_ilog(32).map_or(0, |top| top as usize + 1);
        let entries: usize = (0..=depth).map(|level| (tiles >> (5 * level)) + 1).sum();
        let partials = self.scratch(16 + 8 * columns * entries * if scans { held.div_ceil(4) } else { 2 });
        self.commands.list.push(Command::Clear(partials));
        let geometry = Geometry {
            grid: Grid { groups: tiles, group_size: tiling.max_group },
            count,
            rows,
            depth,
            vectors: layers,
            rounds: entries,
            slots: self.target.compute_units,
            team: lines.length,
            across: columns,
            parts: tiles,
            ..Geometry::default()
        };
        let kernel = self.fused(pass, &variant)?;
        self.launch_fused(pass, kernel, (&variant, &frame), &geometry, Some(partials));
        Ok(())
    }
}
