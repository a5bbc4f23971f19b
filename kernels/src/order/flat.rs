//! The launches of scans, compaction and counting, whose kernels take a step's elements as one run.

use gpuarray_core::__backend::{Input, Kernel, Order, Step};

use super::{Buffer, Recipe, Work};
use crate::geometry::Geometry;
use crate::params::Params;
use crate::share::{MAX_GROUPS, Share, USUAL_GROUP, floor_power};
use crate::strategy::{Frame, Strategy};
use crate::variant::Variant;
use crate::{Exchange, Grid, Target};

/// The largest accumulator or value that goes through shuffles and tiles.
const MAX_TILED_BYTES: usize = 64;
/// The bytes of its elements that a thread of a tile keeps.
const HELD_BYTES: usize = 128;
/// The elements in a part of a long line, and the most in a line that is walked whole. They bound how far a sum is
/// from a pure tree.
const PART: usize = 64;
const MAX_WHOLE: usize = 256;
/// The counters that a group keeps, at most.
const MAX_CELLS: usize = 8192;

/// The bytes of one element of all the inputs in memory, and of the largest input or result.
fn element_bytes(step: &Step) -> (usize, usize) {
    let inputs = step.kernel.inputs.iter().filter(|input| **input != Input::Position).map(|input| input.ty().size());
    let results = step.kernel.result_types().map(|ty| ty.size()).filter(|_| step.kernel.order != Some(Order::Count));
    (inputs.clone().sum(), inputs.chain(results).max().unwrap_or(4))
}

/// The elements in a vector. A long body gains nothing from company, and its copies take time to compile.
fn width_of(step: &Step) -> usize {
    let (summary, largest) = (step.kernel.summary(), element_bytes(step).1);
    if summary.has_loops || summary.operations > 400 {
        1
    } else {
        floor_power((16 >> largest.trailing_zeros().min(4)).min(64 / largest))
    }
}

/// How many vectors a thread takes, to hold about `HELD_BYTES` of elements of `bytes`.
fn unroll_of(step: &Step, width: usize, bytes: usize) -> usize {
    let summary = step.kernel.summary();
    let elements = (HELD_BYTES / bytes.max(element_bytes(step).0).max(4)).min(1600 / summary.operations.max(1));
    floor_power(elements / width)
}

impl Recipe {
    fn fused(
        &mut self,
        step: &Step,
        kernel: Kernel,
        (variant, frame): &(Variant, Frame),
        geometry: &Geometry,
        partials: Buffer,
    ) {
        let (params, grid) = (Params::new(step, frame, variant, geometry), geometry.grid);
        self.works.push(Work::Fused { kernel: Box::new(kernel), variant: variant.clone(), params, grid, partials });
    }

    /// A scan or a compaction.
    pub(super) fn prefixes(&mut self, step: &Step, target: &Target) {
        let (kernel, summary) = (&step.kernel, step.kernel.summary());
        let held = if kernel.reduces() {
            kernel.accumulators()
        } else {
            kernel.result_types().next().expect("there are values")
        };
        // A tile could loop for ever on the total of one that has failed.
        let is_risky = summary.may_fault && summary.has_loops;
        match target.exchange == Exchange::Nvidia
            && step.lines.inner == 1
            && held.size() <= MAX_TILED_BYTES
            && !is_risky
        {
            true => self.in_one_pass(step, target, held.size()),
            false => self.in_parts(step, target),
        }
    }

    fn in_one_pass(&mut self, step: &Step, target: &Target, held: usize) {
        let (count, scans, width) = (step.shape.count(), step.kernel.reduces(), width_of(step));
        let width = floor_power(width.min(HELD_BYTES / held));
        let mut share = Share::new(width, unroll_of(step, width, held));
        (share.max_group, share.shifted_bytes) = (if scans && held <= 8 { 2 * USUAL_GROUP } else { USUAL_GROUP }, 4);
        share.registers = if held > 8 {
            128
        } else if scans {
            64
        } else {
            48
        };
        let (mut variant, frame) =
            Variant::flat(step, if scans { Strategy::Scan } else { Strategy::Compact }, share, target);
        variant.is_segmented = step.lines.length < count;
        let tiles = count.div_ceil(share.max_group * share.unroll * width);
        let depth = (tiles - 1).checked_ilog(32).map_or(0, |top| top as usize + 1);
        let entries: usize = (0..=depth).map(|level| (tiles >> (5 * level)) + 1).sum();
        let partials = self.scratch(16 + 8 * entries * if scans { held.div_ceil(4) } else { 2 }, true);
        let grid = Grid { groups: tiles, group_size: share.max_group };
        let geometry = Geometry { grid, count, depth, team: step.lines.length, parts: tiles, ..Geometry::default() };
        self.fused(step, step.kernel.clone(), &(variant, frame), &geometry, partials);
    }

    fn in_parts(&mut self, step: &Step, target: &Target) {
        let (kernel, summary) = (&step.kernel, step.kernel.summary());
        let mut share = Share::new(1, if target.is_serial || summary.has_loops { 1 } else { unroll_of(step, 1, 16) });
        share.max_group = floor_power(USUAL_GROUP.min(target.threads_that_fit(share.stack_bytes(step))));
        let flat = Variant::flat(step, Strategy::Parts, share, target);
        let (lines, mut levels, mut totals) = (step.shape.count() / step.lines.length, Vec::new(), 0);
        // Where lines lie close together, short parts keep what a warp reads within a few lines of the cache.
        let part = if (2..8).contains(&step.lines.inner) && !target.is_serial { PART / 8 } else { PART };
        let (mut length, mut source) = (step.lines.length, 0);
        let team = if length <= MAX_WHOLE { length } else { part };
        loop {
            let (across, depth) = (step.lines.inner, levels.len());
            // Every full part of a line of totals has a total in its turn.
            let parts = if depth == 0 { length.div_ceil(team) } else { length / team + 1 };
            let grid =
                Grid { groups: (lines * parts).div_ceil(share.max_group).min(MAX_GROUPS), group_size: share.max_group };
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
        let size = if kernel.reduces() { kernel.accumulators().size() } else { 8 };
        let partials = if totals == 0 { Buffer::Step(step.outputs[0]) } else { self.scratch(totals * size, false) };
        // A later launch could loop for ever on what a failed one has left.
        let mut kernel = kernel.clone();
        kernel.inherits_fault |= summary.may_fault && summary.has_loops;
        let up = if totals == 0 { 0 } else { levels.len() };
        for (level, concludes) in (0..up).map(|level| (level, false)).chain([(0, true)]) {
            levels[level].concludes = concludes;
            self.fused(step, kernel.clone(), &flat, &levels[level], partials);
        }
    }

    pub(super) fn count(&mut self, step: &Step, target: &Target) {
        let (count, bins, width) =
            (step.shape.count(), step.lines.length, if target.is_serial { 1 } else { width_of(step) });
        let mut share = Share::new(width, if target.is_serial { 1 } else { unroll_of(step, width, 8) });
        let (most, cells) = (
            if target.is_serial { 1 } else { 2 * USUAL_GROUP },
            floor_power(target.local_bytes * 2 / 3 / 4).min(MAX_CELLS),
        );
        (share.max_group, share.shifted_bytes) = (floor_power(most.min(target.max_group)), 4);
        let (mut variant, frame) = Variant::flat(step, Strategy::Count, share, target);
        variant.cells = if bins <= cells { cells } else { 0 };
        // Each group must have enough to do to pay for clearing its counters and adding them up.
        let worthwhile = count.div_ceil(share.max_group.max(USUAL_GROUP) * 16);
        let groups = worthwhile.min(4 * target.compute_units).max(count.div_ceil(1 << 31));
        let (grid, team) =
            (Grid { groups, group_size: share.max_group }, floor_power(cells / bins).min(32).min(share.max_group));
        let geometry = Geometry { grid, count, length: bins, vectors: count / width, team, ..Geometry::default() };
        self.fused(step, step.kernel.clone(), &(variant, frame), &geometry, Buffer::Step(step.outputs[0]));
    }
}
