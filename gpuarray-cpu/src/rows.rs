//! Runs a step that reduces. The lanes either lie along one row, or each takes a row of its own.

use std::ops::Range;

use gpuarray_core::__backend::Step;

use crate::fold::{Columns, Tree};
use crate::job::{Elementwise, Job, Lanes};
use crate::machine::{Fault, Machine};
use crate::program::Program;
use crate::run::Programs;

/// One pass along a row.
pub struct Stage {
    pub lift: Elementwise,
    pub combine: Program,
    pub finish: Program,
}

/// Whether the lanes take a row each: where rows are short, or lie side by side in memory.
pub fn lanes_take_rows(step: &Step) -> bool {
    let side_by_side = step.leading_layout().is_some_and(|layout| layout.fastest_axis() < Some(step.row_axes().end));
    step.rows() > step.row_length() && step.row_length() < 512 || side_by_side && step.rows() >= 64
}

pub fn reduce(job: &Job, programs: &Programs) -> Result<(), Fault> {
    let (rows, length) = (job.step.rows(), job.step.row_length());
    let least_rows = job.least_work.div_ceil(length);
    let done = if lanes_take_rows(job.step) {
        Job::in_chunks((rows, least_rows.max(256)), || Worker::new(job, programs, rows), Worker::across)
    } else {
        let each = |worker: &mut Worker, rows: Range<usize>| rows.into_iter().try_for_each(|row| worker.along(row));
        Job::in_chunks((rows, least_rows), || Worker::new(job, programs, length), each)
    };
    done.map(drop)
}

/// The machines of one stage.
struct Machines<'a> {
    lift: Machine<'a>,
    tree: Tree<'a>,
    finish: Machine<'a>,
}

impl<'a> Machines<'a> {
    fn new(job: &'a Job, stage: &'a Stage, most: usize) -> Machines<'a> {
        let tree = Tree::new(&stage.combine, job.machine(&stage.combine, most));
        Machines { lift: job.machine(&stage.lift.program, most), tree, finish: job.machine(&stage.finish, most) }
    }
}

struct Worker<'a> {
    job: &'a Job<'a>,
    programs: &'a Programs,
    stages: Vec<Machines<'a>>,
    map: Machine<'a>,
}

impl<'a> Worker<'a> {
    fn new(job: &'a Job, programs: &'a Programs, most: usize) -> Worker<'a> {
        let stages = programs.stages.iter().map(|stage| Machines::new(job, stage, most)).collect();
        Worker { job, programs, stages, map: job.machine(&programs.map.program, most) }
    }

    /// Computes one row. Other threads share a long one.
    fn along(&mut self, row: usize) -> Result<(), Fault> {
        let (job, map, length) = (self.job, &self.programs.map, self.job.step.row_length());
        let axes = job.step.row_axes().end..job.step.shape.len();
        let lanes = |range: Range<usize>| (Lanes { axes: axes.clone(), first: range.start, at: row }, range.len());
        let (mut given, is_long) = (Columns::new(), length > job.least_work);
        for (stage, own) in self.programs.stages.iter().zip(&mut self.stages) {
            let fold = |Machines { lift, tree, .. }: &mut Machines, range| {
                job.each_block((&stage.lift, lift), lanes(range), &given, |lift, _| tree.push(lift.results()))?;
                tree.total()
            };
            let total = if is_long {
                let parts = Job::in_chunks((length, job.least_work), || Machines::new(job, stage, length), fold)?;
                parts.iter().try_for_each(|part| own.tree.push(part.iter().map(Vec::as_slice)))?;
                own.tree.total()?
            } else {
                fold(own, 0..length)?
            };
            given.extend(own.finish.apply(1, &[&total])?);
        }
        if job.step.kernel.per_row || !is_long {
            return job.map((map, &mut self.map), lanes(0..if job.step.kernel.per_row { 1 } else { length }), &given);
        }
        let start = || job.machine(&map.program, length);
        Job::in_chunks((length, job.least_work), start, |machine, range| job.map((map, machine), lanes(range), &given))
            .map(drop)
    }

    /// Computes some rows, one to a lane.
    fn across(&mut self, rows: Range<usize>) -> Result<(), Fault> {
        let (job, length) = (self.job, self.job.step.row_length());
        let capacities = self.stages.iter().flat_map(|own| [&own.lift, &own.tree.machine, &own.finish]);
        let most = capacities.fold(self.map.capacity, |most, machine| most.min(machine.capacity));
        for first in rows.clone().step_by(most) {
            let (count, mut given) = (most.min(rows.end - first), Columns::new());
            let lanes = |at| (Lanes { axes: job.step.row_axes(), first, at }, count);
            for (stage, own) in self.programs.stages.iter().zip(&mut self.stages) {
                // The totals of runs whose lengths are the bits of how far the rows have got, longest first.
                let mut runs: Vec<Columns> = Vec::new();
                for at in 0..length {
                    job.each_block((&stage.lift, &mut own.lift), lanes(at), &given, |_, _| Ok(()))?;
                    let mut run: Columns = own.lift.results().map(<[u8]>::to_vec).collect();
                    let kept = if at + 1 == length { 0 } else { runs.len() - at.trailing_ones() as usize };
                    for left in runs.drain(kept..).rev() {
                        run = own.tree.machine.apply(count, &[&left, &run])?;
                    }
                    runs.push(run);
                }
                given.extend(own.finish.apply(count, &[&runs[0]])?);
            }
            let places = if job.step.kernel.per_row { 1 } else { length };
            (0..places).try_for_each(|at| job.map((&self.programs.map, &mut self.map), lanes(at), &given))?;
        }
        Ok(())
    }
}
