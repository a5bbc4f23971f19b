//! One launch of a compiled kernel, and the dealing of its work to threads.

use std::ops::Range;

use gpuarray_core::__backend::{Launch, Lines, Pass, Word};

use crate::blocks::{Elementwise, Lanes};
use crate::machine::{Fault, Machine};
use crate::memory::HostMemory;
use crate::program::Program;
use crate::run::Programs;
use crate::threads::{map_each, share};

/// One launch, in a form that threads can share.
pub struct Job<'a> {
    pub pass: &'a Pass,
    /// The lines of a scan. Only their length is set for the rows of a sort, or the bins of a count.
    pub lines: Lines,
    pub captures: Vec<Word>,
    pub inputs: Vec<Option<&'a HostMemory>>,
    pub arrays: Vec<&'a HostMemory>,
    pub outputs: Vec<&'a HostMemory>,
    /// The fewest elements that are worth waking a thread for.
    pub least_work: usize,
    /// For each of the arrays and then the inputs, whether it is sure that the launch does not write it.
    pub steady: Vec<bool>,
}

impl<'a> Job<'a> {
    pub fn new(launch: &Launch<'a>, pass: &'a Pass, outputs: Vec<&'a HostMemory>, programs: &Programs) -> Job<'a> {
        let memory = |&buffer: &usize| launch.buffer(buffer).memory::<HostMemory>();
        let inputs: Vec<_> = pass.operands.iter().map(|operand| operand.buffer.as_ref().map(&memory)).collect();
        let arrays: Vec<_> = pass.arrays.iter().map(memory).collect();
        let written = || outputs.iter().chain(programs.map.program.written.iter().map(|&array| &arrays[array]));
        let read = arrays.iter().copied().map(Some).chain(inputs.iter().copied());
        let steady = read.map(|read| read.is_some_and(|read| written().all(|other| !other.overlaps(read)))).collect();
        let (lines, captures) = (Lines { length: 0, inner: 1 }, pass.captures.words(launch.arguments).collect());
        Job {
            pass,
            lines,
            captures,
            inputs,
            arrays,
            outputs,
            least_work: if programs.has_loops { 256 } else { 1 << 15 },
            steady,
        }
    }

    pub fn machine<'b>(&'b self, program: &'b Program, most: usize) -> Machine<'b> {
        let mut machine = Machine::new(program, self.captures.as_flattened(), &self.arrays, most);
        machine.steady = &self.steady[..self.arrays.len()];
        machine
    }

    /// Applies `work` to chunks of `0..count`, each `least` or more long, in parallel if there are several. They
    /// depend on the counts alone and are a power of two long, so results do not depend on the number of threads.
    pub fn in_chunks<S, R: Send>(
        (count, least): (usize, usize),
        start: impl Fn() -> S + Sync + Send,
        work: impl Fn(&mut S, Range<usize>) -> Result<R, Fault> + Sync + Send,
    ) -> Result<Vec<R>, Fault> {
        let chunk = (count / 1024).max(least).next_power_of_two();
        if count <= chunk {
            return Ok(vec![work(&mut start(), 0..count)?]);
        }
        map_each((0..count).step_by(chunk).map(|first| first..count.min(first + chunk)), start, work)
    }

    /// The elements at some row-major positions.
    pub fn elements(&self, range: Range<usize>) -> (Lanes, usize) {
        (Lanes { axes: 0..self.pass.shape.len(), first: range.start, at: 0 }, range.len())
    }

    /// Stores the results for all the pass's elements.
    pub fn map_all(&self, function: &Elementwise) -> Result<(), Fault> {
        /// The rows and columns of a tile.
        const TILE: [usize; 2] = [64, 128];
        let (shape, rank) = (&self.pass.shape, self.pass.shape.len());
        let (count, columns) = (shape.count(), shape[rank - 1]);
        let lies_down =
            |(k, _): (usize, _)| self.pass.operands[k].layout.fastest_axis().is_some_and(|axis| axis + 2 == rank);
        if columns < 2 * TILE[1] || !self.pass.streamed().any(lies_down) {
            let each = |machine: &mut Machine, range| self.map((function, machine), self.elements(range), &[]);
            let (summary, start) = (self.pass.kernel.summary(), || self.machine(&function.program, count));
            if summary.has_loops {
                return function.pace.share((count, function.program.native_width.unwrap_or(256)), start, each);
            }
            let least = (1 << 18) / (1 + summary.operations + 8 * summary.routines);
            return share((count, least.clamp(256, self.least_work).next_power_of_two()), start, each);
        }
        // The next rows use the other elements in the lines of the cache that one row brings in.
        let (rows, across) = (count / columns, columns.div_ceil(TILE[1]));
        let tiles = (rows.div_ceil(TILE[0]) * across, self.least_work.div_ceil(TILE[0] * TILE[1]));
        let each = |machine: &mut Machine, tiles: Range<usize>| {
            for (top, first) in tiles.map(|tile| (tile / across * TILE[0], tile % across * TILE[1])) {
                let lanes = |at| (Lanes { axes: rank - 1..rank, first, at }, TILE[1].min(columns - first));
                (top..rows.min(top + TILE[0])).try_for_each(|row| self.map((function, machine), lanes(row), &[]))?;
            }
            Ok(())
        };
        share(tiles, || self.machine(&function.program, TILE[1]), each)
    }
}
