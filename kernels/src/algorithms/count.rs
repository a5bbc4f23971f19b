//! The launch of `count.cu`.

use gpuarray_core::__backend::Pass;
use gpuarray_core::Result;

use super::Strategy;
use super::scan::{unroll_of, width_of};
use crate::Grid;
use crate::commands::{Command, Recorder};
use crate::geometry::Geometry;
use crate::tiling::{Tiling, USUAL_GROUP, floor_power};
use crate::variant::Variant;

/// The counters that a group keeps, at most.
const MAX_CELLS: usize = 8192;
/// The most elements that a group with a cache takes. It must do much more than empty that, and its bins may drift.
const MAX_CACHED: usize = 1 << 15;

impl Recorder<'_> {
    pub(super) fn count(&mut self, pass: &Pass, bins: usize) -> Result<()> {
        let (target, count) = (self.target, pass.shape.count());
        let width = if target.is_serial { 1 } else { width_of(pass, false) };
        let mut tiling = Tiling::new(width, if target.is_serial { 1 } else { unroll_of(pass, width, 8) });
        let (most, cells) = (
            if target.is_serial { 1 } else { 2 * USUAL_GROUP },
            floor_power(target.local_bytes * 2 / 3 / 4).min(MAX_CELLS),
        );
        (tiling.max_group, tiling.shifted_bytes) = (floor_power(most.min(target.max_group)), 4);
        let (mut variant, frame) = Variant::flat(pass, Strategy::Count, tiling, bins, &target);
        let is_weighted = pass.kernel.result_types().any(|ty| ty.scalar().is_none());
        (variant.cells, variant.caches_bins) = (cells, is_weighted || bins > cells);
        // Each group must have enough to do to pay for clearing its counters and adding them up.
        let worthwhile = count.div_ceil(tiling.max_group.max(USUAL_GROUP) * 16);
        let mut groups = worthwhile.min(4 * target.compute_units).max(count.div_ceil(1 << 31));
        let round = tiling.max_group * tiling.unroll;
        let rounds = count.div_ceil(groups).min(MAX_CACHED).div_ceil(width).next_multiple_of(round);
        if variant.caches_bins {
            groups = count.div_ceil(rounds * width);
        }
        let (grid, team) =
            (Grid { groups, group_size: tiling.max_group }, floor_power(cells / bins).min(32).min(tiling.max_group));
        let (kernel, output) = (self.fused(pass, &variant)?, pass.outputs[0].buffer);
        let geometry = Geometry {
            grid: kernel.fitted(grid),
            rounds,
            count,
            length: bins,
            vectors: count / width,
            team,
            ..Geometry::default()
        };
        self.commands.list.push(Command::Clear(output));
        self.launch_fused(pass, kernel, (&variant, &frame), &geometry, Some(output));
        Ok(())
    }
}
