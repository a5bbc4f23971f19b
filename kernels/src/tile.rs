//! The shape of a transposition's tile, and the local memory that it takes.

use gpuarray_core::__backend::Type;

use crate::geometry::evenly;
use crate::share::Share;
use crate::strategy::Frame;

/// The sides of a tile, in elements.
pub struct Tile {
    pub rows: usize,
    pub columns: usize,
}

/// The side, along the outputs' rows, of a tile that is as near square as can be.
pub fn side(share: &Share) -> usize {
    1 << share.tile.ilog2().div_ceil(2)
}

/// The elements after each block of columns: the fewest that are whole words.
pub fn padding(ty: Type) -> usize {
    4 >> ty.size().trailing_zeros().min(2)
}

/// The elements of a tile with the two blocks of columns that skewed rows may need beside it.
fn with_margin(share: &Share) -> usize {
    share.tile + 2 * share.width * (share.tile / side(share))
}

/// The elements that local memory must have room for. A block has at least two rows.
pub fn room(share: &Share, ty: Type, skewed: bool) -> usize {
    let elements = if skewed { with_margin(share) } else { share.tile };
    elements + padding(ty) * (elements / (2 * share.width) + 1)
}

impl Tile {
    /// `None` if the staged inputs cannot be loaded by whole vectors.
    pub fn of(frame: &Frame, share: &Share) -> Option<Tile> {
        let (last, width) = (frame.last(), share.width);
        let (height, length) = (frame.shape[last - 1], frame.shape[last]);
        let mut tallest = share.tile / side(share).min(length.next_multiple_of(width));
        if width == 16 && !length.is_multiple_of(width) {
            // Skewed rows read different columns, and columns of 128 bytes would all start on one bank.
            tallest = tallest * 3 / 4;
        }
        let with = |rows: usize| {
            let mut columns = share.tile.checked_div(rows)?;
            if columns < length {
                columns = columns.min((with_margin(share) / rows).saturating_sub(2 * width));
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
