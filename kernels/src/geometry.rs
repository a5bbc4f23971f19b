//! Sizes a launch. Each kernel's file says what it takes the fields of `Geometry` to mean.

use gpuarray_core::__backend::Step;

use crate::share::{Share, USUAL_GROUP, floor_power};
use crate::strategy::{Frame, Strategy};
use crate::variant::Variant;
use crate::{Exchange, Grid, Target};

/// A map with more work than this many groups can hold goes round again. It keeps any device busy.
const MAX_GROUPS: usize = 1 << 23;

/// One group takes up to this many rounds of a row, which spares a second launch. A warp adds up its
/// rounds one after another, so this also bounds how far a sum is from a pure tree.
const MAX_ROUNDS: usize = 4;
/// The same for a thread that goes down a column.
const MAX_COLUMN_ROUNDS: usize = 16;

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
    // Kernels divide by the rest.
    pub slots: usize,
    pub edges: usize,
    pub team: usize,
    pub across: usize,
    pub parts: usize,
}

/// The sides of a transposition's tile, in elements.
pub struct Tile {
    rows: usize,
    columns: usize,
}

impl Tile {
    /// The side of a tile that is as near square as can be, along the outputs' rows.
    pub fn side(share: &Share) -> usize {
        1 << share.tile.ilog2().div_ceil(2)
    }

    /// `None` if the staged inputs cannot be loaded by whole vectors.
    pub fn of(frame: &Frame, share: &Share) -> Option<Tile> {
        let (last, width) = (frame.last(), share.width);
        let (height, length) = (frame.shape[last - 1], frame.shape[last]);
        let tallest = share.tile / Tile::side(share).min(length.next_multiple_of(width));
        let with = |rows: usize| (rows > 0).then(|| Tile { rows, columns: share.tile / rows / width * width });
        // Where short columns follow one another in memory, a vector may run from one into the next.
        let mut staged = frame.layouts.iter().filter(|layout| frame.runs_across(layout));
        let run_on = staged.all(|layout| layout.strides[last] == layout.strides[last - 1] * height as isize);
        let whole_columns = with(height).filter(|tile| run_on && height <= tallest && tile.columns + width <= length);
        whole_columns.or_else(|| with(height.min(tallest) / width * width)).filter(|tile| tile.columns > 0)
    }
}

impl Geometry {
    pub fn of(step: &Step, frame: &Frame, variant: &Variant, target: &Target, group_size: usize) -> Geometry {
        let (rows, length) = frame.extents();
        let grid = Grid { groups: 0, group_size };
        let mut geometry = Geometry { grid, rows, length, parts: 1, concludes: true, ..Geometry::default() };
        match frame.strategy {
            Strategy::Map => geometry.map(frame, variant),
            Strategy::Transpose => geometry.transpose(frame, variant),
            Strategy::Rows => geometry.rows(step, variant, target),
            Strategy::Columns => geometry.columns(step, frame, &variant.share, target),
        }
        geometry
    }

    /// Cuts each row of a map into the same number of aligned vectors, and the elements at its edges.
    fn cut_rows(&mut self, frame: &Frame, width: usize) {
        let target = frame.target();
        let rows_agree = target.strides[..frame.lead].iter().all(|stride| stride.unsigned_abs().is_multiple_of(width));
        let most_before = if rows_agree { target.offset.wrapping_neg() % width } else { width - 1 };
        self.vectors = self.length.saturating_sub(most_before) / width;
        self.edges = self.length - self.vectors * width;
    }

    fn map(&mut self, frame: &Frame, variant: &Variant) {
        let Share { width, unroll, .. } = variant.share;
        self.cut_rows(frame, width);
        (self.slots, self.count) = match frame.lead {
            0 => (self.vectors.div_ceil(unroll), self.vectors.div_ceil(unroll)),
            _ => (self.vectors, self.rows.div_ceil(unroll) * self.vectors),
        };
        let groups = self.count.max(self.rows * self.edges).div_ceil(self.grid.group_size);
        self.grid.groups = groups.min(if variant.wide { MAX_GROUPS } else { usize::MAX });
    }

    fn transpose(&mut self, frame: &Frame, variant: &Variant) {
        let (width, height) = (variant.share.width, frame.shape[frame.last() - 1]);
        let tile = Tile::of(frame, &variant.share).expect("the strategy was chosen for having a tile");
        self.cut_rows(frame, width);
        (self.team, self.slots) = (tile.rows, (tile.columns / width).min(self.vectors).max(1));
        self.depth = self.length.min((self.slots + usize::from(variant.skewed)) * width);
        (self.across, self.parts) = (self.vectors.div_ceil(self.slots).max(1), height.div_ceil(tile.rows));
        self.grid.groups = self.rows / height * self.parts * self.across;
    }

    fn rows(&mut self, step: &Step, variant: &Variant, target: &Target) {
        let (Share { width, unroll, .. }, most) = (variant.share, self.grid.group_size);
        self.vectors = self.length / width;
        self.team = match variant.lead {
            0 => most,
            _ => self.vectors.div_ceil(unroll).max(unroll).next_power_of_two().min(most),
        };
        let tiles = self.vectors.div_ceil(self.team * unroll).max(1);
        self.rounds = match variant.exchange {
            _ if !step.kernel.can_split_rows() => tiles,
            // Some platforms allow a group only one thread, and each launch must still leave fewer results.
            _ if self.team * width * unroll == 1 => MAX_ROUNDS,
            // A thread's rounds would lie side by side, which a GPU cannot coalesce.
            Exchange::LocalMemory => 1,
            _ if tiles <= MAX_ROUNDS => tiles,
            // Two rounds halve the partial results. With more, the groups that end last leave the device idle.
            _ => (self.rows * tiles / (16 * target.compute_units)).clamp(1, 2),
        };
        self.parts = tiles.div_ceil(self.rounds);
        (self.count, self.concludes) = (self.rows * self.parts, self.parts == 1);
        let group_size = most.min(self.team.max(USUAL_GROUP));
        self.grid = Grid { groups: self.count.div_ceil(group_size / self.team), group_size };
    }

    fn columns(&mut self, step: &Step, frame: &Frame, share: &Share, target: &Target) {
        let (line, group_size) = (frame.shape[frame.last()], self.grid.group_size);
        self.slots = line.div_ceil(share.width);
        self.count = self.length / line * self.slots;
        let turns = self.rows.div_ceil(share.unroll);
        // A warp's width of threads side by side, and more where the columns are too short to share out.
        let wanted_depth = floor_power(turns / 4).min(group_size.div_ceil(32));
        self.team = (group_size / wanted_depth).min(self.count);
        (self.depth, self.across) = (group_size / self.team, self.count.div_ceil(self.team));
        let turns = turns.div_ceil(self.depth);
        // Fewer rounds make more groups, until there are enough to fill the device many times over.
        let enough = self.across * turns / (64 * target.compute_units);
        let least = if self.depth * share.unroll == 1 || turns <= MAX_ROUNDS { MAX_ROUNDS } else { 2 };
        self.parts = turns.div_ceil(enough.clamp(least, MAX_COLUMN_ROUNDS));
        self.rounds = turns.div_ceil(self.parts);
        self.concludes = self.parts == 1 && self.rows == step.row_length();
        self.grid.groups = self.across * self.parts;
    }
}
