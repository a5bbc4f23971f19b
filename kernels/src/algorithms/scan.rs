//! The launch of `scan.cu` and `compact.cu`, which take one pass, and the choice between them and `parts.cu`.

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
/// The largest accumulator that takes large groups, and the most that a few columns may have together to be scanned as one
/// element. Each word makes a tile wait longer for its carries.
const MAX_SMALL_BYTES: usize = 24;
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
        if self.target.shuffles != Shuffles::Nvidia || held.size() > MAX_TILED_BYTES || is_risky {
            return self.in_parts(pass, lines, is_exclusive);
        }
        if lines.inner == 1 {
            return self.in_one_pass(pass, lines, is_exclusive, held.size());
        }
        let is_narrow = lines.inner <= MAX_SMALL_BYTES / held.size().max(4) && !is_exclusive;
        match is_narrow.then(|| pass.with_columns_in_elements(lines.inner)).flatten() {
            Some(pass) => self.prefixes(&pass, Lines { inner: 1, ..lines }, false),
            None => self.in_parts(pass, lines, is_exclusive),
        }
    }

    fn in_one_pass(&mut self, pass: &Pass, lines: Lines, is_exclusive: bool, held: usize) -> Result<()> {
        let (count, scans, width) = (pass.shape.count(), pass.kernel.reduces(), width_of(pass, true));
        let width = floor_power(width.min(HELD_BYTES / held));
        let most = if count < LEAST_FOR_LARGE_TILES { floor_power(8 / width) } else { usize::MAX };
        let mut tiling = Tiling::new(width, unroll_of(pass, width, held).min(most));
        // Large groups wait for fewer tiles, which matters where the one row is all of them.
        let is_one_scan = scans && held <= MAX_SMALL_BYTES && lines.length == count;
        (tiling.max_group, tiling.shifted_bytes) = (if is_one_scan { 2 * USUAL_GROUP } else { USUAL_GROUP }, 4);
        tiling.registers = match (scans, held) {
            (true, ..=MAX_SMALL_BYTES) => 64,
            (false, ..=8) => 48,
            _ => 128,
        };
        let (mut variant, frame) =
            Variant::flat(pass, if scans { Strategy::Scan } else { Strategy::Compact }, tiling, 0, &self.target);
        (variant.is_segmented, variant.is_exclusive) = (lines.length < count, is_exclusive);
        let tiles = count.div_ceil(tiling.max_group * tiling.unroll * width);
        let depth = (tiles - 1).checked_ilog(32).map_or(0, |top| top as usize + 1);
        let entries: usize = (0..=depth).map(|level| (tiles >> (5 * level)) + 1).sum();
        let partials = self.scratch(16 + 8 * entries * if scans { held.div_ceil(4) } else { 2 });
        self.commands.list.push(Command::Clear(partials));
        let grid = Grid { groups: tiles, group_size: tiling.max_group };
        let geometry = Geometry {
            grid,
            count,
            depth,
            team: lines.length,
            across: self.target.compute_units,
            parts: tiles,
            ..Geometry::default()
        };
        let kernel = self.fused(pass, &variant)?;
        self.launch_fused(pass, kernel, (&variant, &frame), &geometry, Some(partials));
        Ok(())
    }
}
