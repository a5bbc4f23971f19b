//! How the work of reducing segments is cut into tiles.
//!
//! The entries and the ends of the segments are merged into one sequence, in which each end follows its segment's last entry.
//! A tile is a fixed number of *steps* along that, so tiles are equal work however long or empty the segments are.

use crate::element::Scalar;

/// The most accumulators in a tile, and the most bytes that they take. Any GPU has twice that much local memory.
const MAX_CELLS: usize = 2048;
const MAX_BYTES: usize = 16 << 10;
/// The most columns that a tile takes side by side, and the fewest steps that it then has.
const MAX_COLUMNS: usize = 32;
const LEAST_STEPS: usize = 16;

/// The sizes of a [`Step::Segments`](super::Step::Segments).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Segments {
    /// The rows of the input, and the elements in each.
    pub entries: usize,
    pub inner: usize,
    /// The number of offsets. Each ends a segment, and the first segment starts at entry 0.
    pub ends: usize,
    /// The steps in a tile, and the columns that a GPU's group takes of it. Both are powers of two.
    pub steps: usize,
    pub columns: usize,
}

impl Segments {
    /// The sizes for an input of a shape, whose accumulators have `bytes`.
    pub(crate) fn new(shape: &[usize], ends: usize, bytes: usize) -> Segments {
        let (cells, inner) = (1 << MAX_CELLS.min(MAX_BYTES / bytes).ilog2(), shape[1..].iter().product::<usize>());
        let columns = inner.next_power_of_two().min(MAX_COLUMNS).min(cells / LEAST_STEPS).max(1);
        Segments { entries: shape[0], inner, ends, steps: cells / columns, columns }
    }

    /// The type of the numbers in its table. With short segments, reading that is much of the work.
    pub fn table_scalar(&self) -> Scalar {
        if u32::try_from(self.entries.max(self.ends)).is_ok() { Scalar::U32 } else { Scalar::U64 }
    }

    /// The number of tiles.
    pub fn tiles(&self) -> usize {
        (self.entries + self.ends).div_ceil(self.steps)
    }
}
