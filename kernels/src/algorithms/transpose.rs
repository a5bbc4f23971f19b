//! When to use `transpose.cu`, the shape of its tile, and its launch.

use gpuarray_core::__backend::{Pass, Type};

use crate::Target;
use crate::frame::{Frame, SMALL};
use crate::geometry::{Geometry, evenly};
use crate::tiling::{Sizes, TILE_BYTES, Tiling, USUAL_GROUP, floor_power, inputs, total};
use crate::variant::Variant;

/// The axis along which some large input of a map lies in memory, where that is not the last.
pub fn axis_across(pass: &Pass) -> Option<usize> {
    // Threads that write shorter rows read few enough runs of memory for the cache to keep them all.
    const LEAST_ROW: usize = 16;
    let last = pass.shape.len() - 1;
    let across = |(k, _): (usize, usize)| {
        let layout = &pass.operands[k].layout;
        let axis = layout.fastest_axis().filter(|&axis| axis != last && layout.strides[last] != 0)?;
        Some(axis).filter(|&axis| {
            (pass.shape[last] >= 2 * LEAST_ROW || pass.shape[last] == LEAST_ROW)
                && pass.shape[axis] * pass.shape[last] >= 1024
        })
    };
    pass.streamed().find_map(across).filter(|_| pass.shape.count() >= SMALL)
}

pub fn tiling(pass: &Pass, frame: &Frame, sizes: &Sizes, target: &Target) -> Option<Tiling> {
    let staged = inputs(pass, frame, |layout, _| frame.runs_across(layout));
    let with_tile = |tile: usize| {
        let unroll = (tile / (USUAL_GROUP * sizes.width)).min(sizes.unroll(sizes.width, 128));
        Tiling { tile, ..Tiling::new(sizes.width, unroll.min(4)) }
    };
    let fits = |tiling: &Tiling| {
        let bytes: usize = staged.iter().map(|&ty| room(tiling, ty, true) * ty.size() + 8).sum();
        bytes <= target.local_bytes && side(tiling) >= 16.max(4 * tiling.width) && Tile::of(frame, tiling).is_some()
    };
    let largest = floor_power(TILE_BYTES / total(&staged));
    [largest, largest.div_ceil(2)].into_iter().map(with_tile).find(fits)
}

/// The sides of a tile, in elements.
pub struct Tile {
    pub rows: usize,
    pub columns: usize,
}

/// The side, along the outputs' rows, of a tile that is as near square as can be.
pub fn side(tiling: &Tiling) -> usize {
    1 << tiling.tile.ilog2().div_ceil(2)
}

/// The elements after each block of columns: the fewest that are whole words.
pub fn padding(ty: Type) -> usize {
    4 >> ty.size().trailing_zeros().min(2)
}

/// The elements of a tile with the two blocks of columns that skewed rows may need beside it.
fn with_margin(tiling: &Tiling) -> usize {
    tiling.tile + 2 * tiling.width * (tiling.tile / side(tiling))
}

/// The elements that local memory must have room for. A block has at least two rows.
pub fn room(tiling: &Tiling, ty: Type, skewed: bool) -> usize {
    let elements = if skewed { with_margin(tiling) } else { tiling.tile };
    elements + padding(ty) * (elements / (2 * tiling.width) + 1)
}

impl Tile {
    /// `None` if the staged inputs cannot be loaded by whole vectors.
    pub fn of(frame: &Frame, tiling: &Tiling) -> Option<Tile> {
        let (last, width) = (frame.last(), tiling.width);
        let (height, length) = (frame.shape[last - 1], frame.shape[last]);
        let mut tallest = tiling.tile / side(tiling).min(length.next_multiple_of(width));
        if width == 16 && !length.is_multiple_of(width) {
            // Skewed rows read different columns, and columns of 128 bytes would all start on one bank.
            tallest = tallest * 3 / 4;
        }
        let with = |rows: usize| {
            let mut columns = tiling.tile.checked_div(rows)?;
            if columns < length {
                columns = columns.min((with_margin(tiling) / rows).saturating_sub(2 * width));
            }
            (columns >= width).then_some(Tile { rows, columns: columns / width * width })
        };
        // Where short columns follow one another in memory, a vector may run from one into the next.
        let mut staged = frame.layouts.iter().filter(|layout| frame.runs_across(layout));
        let run_on = staged.all(|layout| layout.strides[last] == layout.strides[last - 1] * height as isize);
        let suits = |tile: &Tile| run_on && 2 * height <= 3 * tallest && tile.columns + 2 * width <= length;
        with(height).filter(suits).or_else(|| with(evenly(height, tallest, width).min(height / width * width)))
    }
}

impl Geometry {
    pub fn transpose(&mut self, frame: &Frame, variant: &Variant) {
        let (width, height) = (variant.tiling.width, frame.shape[frame.last() - 1]);
        let tile = Tile::of(frame, &variant.tiling).expect("the strategy was chosen for having a tile");
        self.cut_rows(frame, variant);
        (self.across, self.parts) = (self.vectors.div_ceil(tile.columns / width).max(1), height.div_ceil(tile.rows));
        (self.team, self.slots) = (tile.rows, evenly(self.vectors, tile.columns / width, 1).max(1));
        self.grid.groups = self.rows / height * self.parts * self.across;
    }
}
