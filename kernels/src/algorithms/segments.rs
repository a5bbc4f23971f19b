//! The launch of `segments.cu`.

use gpuarray_core::__backend::{Pass, Segments};
use gpuarray_core::Result;

use super::Strategy;
use super::scan::unroll_of;
use crate::Grid;
use crate::commands::Recorder;
use crate::geometry::Geometry;
use crate::tiling::{Tiling, USUAL_GROUP, floor_power};
use crate::variant::Variant;

/// The cells of a tile for each thread, which is a strip.
const CELLS_EACH: usize = 8;

impl Recorder<'_> {
    pub(super) fn segments(&mut self, pass: &Pass, table: usize, sizes: Segments) -> Result<()> {
        let (target, Segments { entries, inner, ends, steps, columns }) = (self.target, sizes);
        let is_plain = target.is_serial || pass.kernel.summary().has_loops;
        let unroll = if is_plain { 1 } else { unroll_of(pass, 1, pass.kernel.accumulators().size()).min(CELLS_EACH) };
        let mut tiling = Tiling::new(1, unroll);
        let threads = if target.is_serial { 1 } else { (steps * columns / CELLS_EACH).clamp(32, USUAL_GROUP) };
        tiling.max_group = floor_power(threads.min(target.threads_that_fit(tiling.stack_bytes(pass))));
        let longest = (entries + ends + 2 * steps).saturating_mul(inner);
        let (mut variant, frame) = Variant::flat(pass, Strategy::Segments, tiling, longest, &target);
        (variant.cells, variant.has_columns) = (steps * columns, inner > 1);
        variant.has_wide_table = sizes.table_scalar().size() == 8;
        let (kernel, parts) = (self.fused(pass, &variant)?, inner.div_ceil(columns));
        let geometry = Geometry {
            grid: kernel.fitted(Grid { groups: sizes.tiles() * parts, group_size: tiling.max_group }),
            rows: ends,
            length: entries,
            vectors: steps,
            depth: columns.ilog2() as usize,
            across: inner,
            parts,
            ..Geometry::default()
        };
        self.launch_fused(pass, kernel, (&variant, &frame), &geometry, Some(table));
        Ok(())
    }
}
