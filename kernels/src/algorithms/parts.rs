//! The launches of `parts.cu`: scans and compaction with no waiting between groups.

use gpuarray_core::__backend::{Lines, Pass};
use gpuarray_core::Result;

use super::Strategy;
use super::scan::unroll_of;
use crate::Grid;
use crate::commands::Recorder;
use crate::geometry::Geometry;
use crate::tiling::{MAX_GROUPS, Tiling, USUAL_GROUP, floor_power};
use crate::variant::Variant;

/// The elements in a part of a long line, and the most in a line that is walked whole. They bound how far a sum is
/// from a pure tree.
const PART: usize = 64;
const MAX_WHOLE: usize = 256;

impl Recorder<'_> {
    pub(super) fn in_parts(&mut self, pass: &Pass, lines: Lines, is_exclusive: bool) -> Result<()> {
        let (target, summary) = (&self.target, pass.kernel.summary());
        // A later launch could loop for ever on what a failed one has left.
        let guarded =
            (summary.may_fault && summary.has_loops).then(|| Pass { kernel: pass.kernel.guarded(), ..pass.clone() });
        let pass = guarded.as_ref().unwrap_or(pass);
        let mut tiling = Tiling::new(1, if target.is_serial || summary.has_loops { 1 } else { unroll_of(pass, 1, 16) });
        tiling.max_group = floor_power(USUAL_GROUP.min(target.threads_that_fit(tiling.stack_bytes(pass))));
        let (mut variant, frame) = Variant::flat(pass, Strategy::Parts, tiling, 0, target);
        variant.is_exclusive = is_exclusive;
        let (Lines { mut length, inner }, lines) = (lines, pass.shape.count() / lines.length);
        let (mut levels, mut totals, mut source) = (Vec::new(), 0, 0);
        // Where lines lie close together, short parts keep what a warp reads within a few lines of the cache.
        let part = if (2..8).contains(&inner) && !target.is_serial { PART / 8 } else { PART };
        let team = if length <= MAX_WHOLE { length } else { part };
        loop {
            let (across, depth) = (inner, levels.len());
            // Every full part of a line of totals has a total in its turn.
            let parts = if depth == 0 { length.div_ceil(team) } else { length / team + 1 };
            let grid = Grid {
                groups: (lines * parts).div_ceil(tiling.max_group).min(MAX_GROUPS),
                group_size: tiling.max_group,
            };
            levels.push(Geometry {
                grid,
                count: lines * parts,
                rows: totals,
                length,
                vectors: lines,
                rounds: source,
                depth,
                team,
                across,
                parts,
                ..Geometry::default()
            });
            if parts == 1 {
                break;
            }
            (length, source, totals) = (parts - 1, totals, totals + lines * (parts - 1));
        }
        let size = if pass.kernel.reduces() { pass.kernel.accumulators().size() } else { 8 };
        let partials = if totals == 0 { pass.outputs[0].buffer } else { self.scratch(totals * size) };
        let up = if totals == 0 { 0 } else { levels.len() };
        for (level, concludes) in (0..up).map(|level| (level, false)).chain([(0, true)]) {
            let (kernel, geometry) = (self.fused(pass, &variant)?, &mut levels[level]);
            (geometry.concludes, geometry.grid) = (concludes, kernel.fitted(geometry.grid));
            self.launch_fused(pass, kernel, (&variant, &frame), geometry, Some(partials));
        }
        Ok(())
    }
}
