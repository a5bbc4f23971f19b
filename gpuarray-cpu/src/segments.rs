//! Reduces segments, a tile at a time.
//!
//! A tile's entries are computed into columns, and each piece is folded in place as a tree. One level of all the pieces' trees
//! goes through the operator together, so its lanes are full however short they are. A plain sum or product needs no lanes.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use gpuarray_core::__backend::Segments;

use crate::columns::Columns;
use crate::job::Job;
use crate::machine::{Fault, Machine};
use crate::memory::HostMemory;
use crate::registers::by_size;
use crate::rows::Stage;
use crate::threads::share;

/// The most columns of the input that are taken at once.
const MAX_WIDTH: usize = 256;

struct Worker<'a> {
    job: &'a Job<'a>,
    stage: &'a Stage,
    lift: Machine<'a>,
    combine: Machine<'a>,
    cells: Columns<'a>,
    /// The cells in question, and the results that they go to.
    from: Vec<usize>,
    to: Vec<usize>,
}

pub fn reduce(job: &Job, stage: &Stage, table: &HostMemory, sizes: Segments) -> Result<(), Fault> {
    let (width, across) = (sizes.inner.min(MAX_WIDTH), sizes.inner.div_ceil(MAX_WIDTH));
    let room = sizes.steps.min(sizes.entries) * width;
    let start = || Worker {
        job,
        stage,
        lift: job.machine(&stage.lift.program, room),
        combine: job.machine(&stage.combine.program, room),
        cells: Columns::new(&stage.combine.program.results, room),
        from: Vec::new(),
        to: Vec::new(),
    };
    let each = |worker: &mut Worker, mut tiles: Range<usize>| {
        tiles.try_for_each(|tile| {
            let left = tile % across * width;
            worker.tile(table, sizes, tile / across, left..sizes.inner.min(left + width))
        })
    };
    share((sizes.tiles() * across, job.least_work.div_ceil(room)), start, each)
}

impl Worker<'_> {
    fn tile(&mut self, table: &HostMemory, sizes: Segments, tile: usize, columns: Range<usize>) -> Result<(), Fault> {
        // The table may be what a fault has left.
        let size = sizes.table_scalar().size();
        let listed = |k: usize| table.load(size * k, size) as usize;
        let [before, through] = [tile, tile + 1].map(|k| listed(sizes.ends + k).min(sizes.ends));
        let ends = before..through.clamp(before, before + sizes.steps);
        let first = (tile * sizes.steps).saturating_sub(before).min(sizes.entries);
        let (entries, width) = ((sizes.steps - ends.len()).min(sizes.entries - first), columns.len());

        self.cells.len = 0;
        let (runs, each) = if width == sizes.inner { (1, entries * width) } else { (entries, width) };
        for start in (first..first + runs).map(|row| row * sizes.inner + columns.start).filter(|_| each > 0) {
            self.job.collect(
                (&self.stage.lift, &mut self.lift),
                self.job.elements(start..start + each),
                &[],
                &mut self.cells,
            )?;
        }

        let (mut pieces, mut rows) = (Vec::with_capacity(ends.len() + 1), Vec::with_capacity(ends.len() + 1));
        let mut begin = 0;
        let mut add = |row: usize, end: usize| {
            let end = end.min(entries);
            if begin < end {
                pieces.push(begin..end);
                rows.push(row);
                begin = end;
            }
        };
        ends.for_each(|end| add(end, listed(end).saturating_sub(first)));
        add(sizes.ends + tile, entries);
        self.fold(&pieces, width)?;

        self.from.clear();
        self.to.clear();
        for (across, column) in columns.enumerate() {
            self.from.extend(pieces.iter().map(|piece| piece.start * width + across));
            self.to.extend(rows.iter().map(|row| row * sizes.inner + column));
        }
        let ty = self.job.pass.kernel.result_types().next().expect("a reduction has a result");
        for (leaf, cells) in ty.leaves().into_iter().zip(self.cells.all()) {
            by_size!(leaf.scalar.size(), W => {
                let totals: Vec<W> = self.from.iter().map(|&cell| cast_slice::<u8, W>(cells)[cell]).collect();
                self.job.outputs[0].write_at((leaf.offset, ty.size()), &self.to, &totals)
            });
        }
        Ok(())
    }

    /// Leaves the total of each piece in its first row.
    fn fold(&mut self, pieces: &[Range<usize>], width: usize) -> Result<(), Fault> {
        let (program, len) = (&self.stage.combine.program, self.cells.len);
        if let Some(fold_pieces) = self.stage.combine.fold_pieces.filter(|_| width == 1) {
            fold_pieces(self.cells.get_mut(0..len).next().expect("there is a scalar"), pieces);
            return Ok(());
        }
        let mut pieces = pieces.to_vec();
        let (left, right) = program.params.split_at(program.results.len());
        for gap in (0..).map(|level| 1 << level) {
            pieces.retain(|piece| piece.len() > gap);
            if pieces.is_empty() {
                break;
            }
            self.from.clear();
            for rows in pieces.iter().map(|piece| (piece.start..piece.end - gap).step_by(2 * gap)) {
                match width {
                    1 => self.from.extend(rows),
                    _ => rows.for_each(|row| self.from.extend(row * width..(row + 1) * width)),
                }
            }
            for firsts in self.from.chunks(self.combine.capacity()) {
                self.combine.begin(firsts.len());
                for (registers, ahead) in [(left, 0), (right, gap * width)] {
                    for (&register, cells) in registers.iter().zip(self.cells.all()) {
                        by_size!(register.size, W => {
                            let (cells, lanes) = (&cast_slice::<u8, W>(cells)[ahead..], self.combine.get_mut::<W>(register));
                            lanes.iter_mut().zip(firsts).for_each(|(lane, &cell)| *lane = cells[cell])
                        });
                    }
                }
                self.combine.run()?;
                for (&register, cells) in program.results.iter().zip(self.cells.get_mut(0..len)) {
                    by_size!(register.size, W => {
                        let cells = cast_slice_mut::<u8, W>(cells);
                        self.combine.get::<W>(register).iter().zip(firsts).for_each(|(&lane, &cell)| cells[cell] = lane)
                    });
                }
            }
        }
        Ok(())
    }
}
