//! The tiling and the launch of `map.cu`.

use gpuarray_core::__backend::{Layout, Pass};

use super::Strategy;
use crate::frame::{Frame, SMALL};
use crate::geometry::Geometry;
use crate::tiling::{LONG_BODY, Sizes, Tiling, USUAL_GROUP, floor_power, table_width};
use crate::variant::Variant;

/// A map with more work than this many groups can hold goes round again. It keeps any device busy.
pub(super) const MAX_GROUPS: usize = 1 << 23;
/// The instructions of all a thread's elements, where it indexes arrays. A long body has enough loads in flight by itself.
const MAX_GATHER_CODE: usize = 512;
/// The same in a table of pairs.
const MAX_TABLE_CODE: usize = 2048;

pub fn tiling(pass: &Pass, frame: &mut Frame, sizes: &Sizes) -> Tiling {
    if frame.strategy != Strategy::Map {
        *frame = Frame::as_map(pass);
    }
    let (mut width, (rows, length)) = (sizes.width, frame.extents());
    let is_plain = frame.lead == 0 && frame.layouts.iter().all(|layout| frame.is_aligned(layout, width));
    if pass.shape.count() < SMALL && !is_plain {
        frame.lead = 0;
        return Tiling::new(1, 1);
    }
    if is_plain && width >= 2 && super::heavy_map::suits(pass, frame) {
        frame.strategy = Strategy::HeavyMap;
        return Tiling { max_group: USUAL_GROUP / 2, ..Tiling::new(2, 1) };
    }
    if let Some(tiling) = super::stencil::tiling(pass, frame, sizes) {
        frame.strategy = Strategy::Stencil;
        return tiling;
    }
    // Outputs with no gaps are walked as one long row, unless there are long ones that gain by being taken in bands.
    let repeats = |layout: &Layout| frame.repeats_rows(layout) && layout.strides[frame.last()] != 0;
    let reuses = frame.lead > 0
        && length >= 1 << 16
        && pass.operands.iter().any(|input| input.buffer.is_some() && repeats(&input.layout));
    if let Some(width) = table_width(pass, frame, sizes).filter(|_| rows >= SMALL) {
        let has_gaps = frame.target().strides[frame.last()] != 1;
        let band = floor_power(MAX_TABLE_CODE / (width * pass.kernel.instructions())).min(8);
        return Tiling::new(if has_gaps { 1 } else { frame.width_that_fits(width) }, band);
    }
    if frame.is_even(frame.target(), 0) && (length < 32 * width || rows < 32 && !reuses) {
        frame.lead = 0;
        if width > 4 && 2 * length == width {
            width = length;
        }
    } else if frame.lead > 0 && length < 8 * width {
        width = frame.width_that_fits(width);
    }
    let unroll = match (frame.lead, pass.arrays.is_empty()) {
        _ if sizes.solitary => 1,
        // A row that every row is combined with may be too long for the cache.
        _ if reuses => (rows + 1).min(4).min(128 / (width * sizes.stored)),
        // A last band that is not full repeats a row, which few rows would feel.
        (1.., _) if rows < 32 => 1,
        (_, false) => {
            let elements =
                (64 / sizes.loaded.max(sizes.stored)).min(MAX_GATHER_CODE / pass.kernel.instructions().max(1));
            elements.min(8) / width
        }
        // Much of a random draw's work depends only on its seed, and is done once for each thread.
        _ if sizes.loaded == 0 && pass.kernel.summary().operations > LONG_BODY / 4 => {
            (64 / (width * sizes.stored)).min(4)
        }
        _ if sizes.loaded == 0 => (16 / (width * sizes.stored)).min(4),
        _ => sizes.unroll(width, 16).min(4).min(64 / (width * sizes.stored)),
    };
    Tiling::new(width, unroll)
}

impl Geometry {
    pub fn map(&mut self, frame: &Frame, variant: &Variant) {
        let unroll = variant.tiling.unroll;
        self.cut_rows(frame, variant);
        (self.slots, self.count) = match frame.lead {
            0 => (self.vectors.div_ceil(unroll), self.vectors.div_ceil(unroll).max(self.edges)),
            _ => (self.vectors, self.rows.div_ceil(unroll) * self.vectors),
        };
        let groups = self.count.div_ceil(self.grid.group_size);
        self.grid.groups = groups.min(if variant.wide { MAX_GROUPS } else { usize::MAX });
    }
}
