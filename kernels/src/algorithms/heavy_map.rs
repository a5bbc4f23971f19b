//! When to use `heavy_map.cu`, and its launch.

use gpuarray_core::__backend::{Input, Layout, Pass};

use super::map::MAX_GROUPS;
use crate::Target;
use crate::frame::Frame;
use crate::geometry::Geometry;
use crate::tiling::CHUNK_BYTES;
use crate::variant::Variant;

/// With this many routines, each copy of a body adds some 12 ms to NVRTC's time.
const HEAVY_BODY: usize = 6;
/// The pairs that a thread of a heavy map takes. Half or twice this was as fast.
const HEAVY_ROUNDS: usize = 8;

/// Whether a map of one row suits `heavy_map.cu`.
pub fn suits(pass: &Pass, frame: &Frame) -> bool {
    let summary = pass.kernel.summary();
    let mut inputs = pass.kernel.inputs.iter().zip(&frame.layouts);
    // Only such a pair is sure to lie in one chunk.
    let is_even = |(input, layout): (&Input, &Layout)| {
        !matches!(input, Input::Run(_))
            && matches!(layout.strides[0], 0 | 1)
            && CHUNK_BYTES.is_multiple_of(2 * input.ty().size())
    };
    summary.routines >= HEAVY_BODY && !summary.may_fault && pass.arrays.is_empty() && inputs.all(is_even)
}

impl Geometry {
    pub fn heavy_map(&mut self, variant: &Variant, target: &Target) {
        (self.count, self.vectors) = (self.length.div_ceil(variant.tiling.width), self.length / variant.tiling.width);
        let turns = self.count.div_ceil(self.grid.group_size);
        self.rounds = (turns / (16 * target.compute_units)).clamp(1, HEAVY_ROUNDS).max(turns.div_ceil(MAX_GROUPS));
        self.grid.groups = turns.div_ceil(self.rounds);
    }
}
