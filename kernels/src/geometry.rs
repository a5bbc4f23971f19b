//! Sizes a launch. Each kernel's file says what it takes the fields of `Geometry` to mean.

use gpuarray_core::__backend::Pass;

use crate::algorithms::Strategy;
use crate::frame::Frame;
use crate::variant::Variant;
use crate::{Grid, Target};

#[derive(Default)]
pub struct Geometry {
    pub grid: Grid,
    pub count: usize,
    /// The places along the lead axes, and along the others.
    pub rows: usize,
    pub length: usize,
    pub vectors: usize,
    pub rounds: usize,
    pub depth: usize,
    /// Whether a reduction's results are final, and are not partial ones for another launch.
    pub concludes: bool,
    /// Whether the last group waits for the other parts of the only row, and folds them.
    pub gathers_parts: bool,
    // Kernels divide by the rest.
    pub slots: usize,
    pub edges: usize,
    pub team: usize,
    pub across: usize,
    pub parts: usize,
}

/// The size of the pieces, multiples of `unit`, that `total` is cut into when each is at most `most`. A few
/// pieces are made even, and many keep to `most`, which is the better aligned.
pub fn evenly(total: usize, most: usize, unit: usize) -> usize {
    let (most, pieces) = (most / unit * unit, total.div_ceil((most / unit * unit).max(1)));
    if pieces > 8 { most } else { total.div_ceil(pieces.max(1)).next_multiple_of(unit).min(most) }
}

impl Geometry {
    pub fn of(pass: &Pass, frame: &Frame, variant: &Variant, target: &Target, group_size: usize) -> Geometry {
        let (rows, length) = frame.extents();
        let grid = Grid { groups: 0, group_size };
        let mut geometry = Geometry { grid, rows, length, parts: 1, concludes: true, ..Geometry::default() };
        match frame.strategy {
            Strategy::Map => geometry.map(frame, variant),
            Strategy::Stencil => geometry.stencil(frame, variant),
            Strategy::HeavyMap => geometry.heavy_map(variant, target),
            Strategy::Transpose => geometry.transpose(frame, variant),
            Strategy::Rows => geometry.rows(pass, frame, variant, target),
            Strategy::Columns => geometry.columns(pass, frame, variant, target),
            Strategy::Scan
            | Strategy::NarrowScan
            | Strategy::Compact
            | Strategy::Parts
            | Strategy::Segments
            | Strategy::Count => {
                unreachable!("these are sized as their commands are listed")
            }
        }
        geometry
    }

    /// Cuts each row into the same number of aligned vectors, and the elements at its edges.
    pub fn cut_rows(&mut self, frame: &Frame, variant: &Variant) {
        let (target, width) = (frame.target(), variant.tiling.width);
        let rows_agree = target.strides[..frame.lead].iter().all(|stride| stride.unsigned_abs().is_multiple_of(width));
        let most_before = if rows_agree { target.offset.wrapping_neg() % width } else { width - 1 };
        self.vectors = self.length.saturating_sub(if variant.skewed { most_before } else { 0 }) / width;
        self.edges = self.length - self.vectors * width;
    }
}
