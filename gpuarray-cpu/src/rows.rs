//! Runs a step that reduces. The lanes either lie along one row, or each takes a row of its own.

use std::mem::swap;
use std::ops::Range;

use gpuarray_core::__backend::Pass;

use crate::blocks::{Elementwise, Lanes};
use crate::columns::{Columns, copy};
use crate::fold::{Operator, Tree};
use crate::job::Job;
use crate::machine::{Fault, Machine};
use crate::products::{PIECE, Terms};
use crate::run::Programs;

/// How many rows that were folded in turn are finished together.
const BATCH: usize = 64;

/// The most rows that take a lane each.
const SIDE_BY_SIDE: usize = 4096;

/// How many of a lane's elements are joined in turn, as a leaf of its tree. Memory is idle while leaves are joined.
const IN_TURN: usize = 8;

/// One pass along a row.
pub struct Stage {
    pub lift: Elementwise,
    pub combine: Operator,
    pub finish: Elementwise,
    pub terms: Option<Terms>,
}

fn lie_side_by_side(pass: &Pass) -> bool {
    pass.leading_layout().is_some_and(|layout| layout.fastest_axis() < Some(pass.row_axes().end))
}

/// Whether the lanes take a row each: where rows are short, or many lie side by side in memory.
pub fn lanes_take_rows(pass: &Pass) -> bool {
    pass.rows() > pass.row_length() && pass.row_length() < 128 || lie_side_by_side(pass) && pass.rows() >= 64
}

pub fn reduce(job: &Job, programs: &Programs) -> Result<(), Fault> {
    let (rows, length) = (job.pass.rows(), job.pass.row_length());
    let least_rows = job.least_work.div_ceil(length);
    let done = if lanes_take_rows(job.pass) {
        // Short rows are read across once for each place, and so must stay in the cache.
        let most = rows.min(if lie_side_by_side(job.pass) {
            SIDE_BY_SIDE
        } else {
            (8 * SIDE_BY_SIDE / length).min(SIDE_BY_SIDE)
        });
        let start = || Worker::new(job, programs, most, most);
        Job::in_chunks((rows, least_rows.max(SIDE_BY_SIDE)), start, Worker::across)
    } else if length > job.least_work {
        // Rows that lie side by side share each chunk while it is in the cache.
        let together = if lie_side_by_side(job.pass) { rows } else { 1 };
        Job::in_chunks((rows, together), || (), |(), rows| long(job, programs, rows))
    } else if job.pass.kernel.can_split_rows() && rows > 1 {
        let start = || Worker::new(job, programs, length, rows.min(BATCH));
        Job::in_chunks((rows, least_rows.max(16)), start, Worker::totals_along)
    } else {
        let each = |worker: &mut Worker, rows: Range<usize>| rows.into_iter().try_for_each(|row| worker.along(row));
        Job::in_chunks((rows, least_rows), || Worker::new(job, programs, length, 1), each)
    };
    done.map(drop)
}

/// Some of the elements of one row.
fn part_of(job: &Job, row: usize, range: Range<usize>) -> (Lanes, usize) {
    (Lanes { axes: job.pass.row_axes().end..job.pass.shape.len(), first: range.start, at: row }, range.len())
}

/// One place in each of some rows.
fn place_of(job: &Job, rows: &Range<usize>, at: usize) -> (Lanes, usize) {
    (Lanes { axes: job.pass.row_axes(), first: rows.start, at }, rows.len())
}

/// The fewest places in each of some rows that are worth a thread, and a block of partial results.
fn least_places(job: &Job, rows: &Range<usize>) -> usize {
    job.least_work.div_ceil(rows.len()).max(128)
}

/// How many results a row has.
fn places(job: &Job) -> usize {
    if job.pass.kernel.per_row { 1 } else { job.pass.row_length() }
}

/// Computes rows that are long enough for threads to share each.
fn long(job: &Job, programs: &Programs, rows: Range<usize>) -> Result<(), Fault> {
    let (length, map) = (job.pass.row_length(), &programs.map);
    let mut given: Vec<Vec<Columns>> = rows.clone().map(|_| Vec::new()).collect();
    for stage in &programs.stages {
        let parts = Job::in_chunks(
            (length, job.least_work),
            || Machines::new(job, stage, length, 1),
            |own, range| {
                let mut totals = Columns::new(&stage.combine.program.results, rows.len());
                for (row, given) in rows.clone().zip(&given) {
                    own.take(job, part_of(job, row, range.clone()), given)?;
                    totals.append(1, own.tree.total()?);
                }
                Ok(totals)
            },
        )?;
        let mut own = Machines::new(job, stage, 1, 1);
        for (k, given) in given.iter_mut().enumerate() {
            parts.iter().try_for_each(|part| own.tree.push(1, part.get(k..k + 1)))?;
            given.push(Columns::new(&stage.finish.program.results, 1));
            own.finish.apply(1, own.tree.total()?, given.last_mut().expect("it was just added").grow(1))?;
        }
    }
    let each = |machine: &mut Machine, range: Range<usize>| {
        rows.clone()
            .zip(&given)
            .try_for_each(|(row, given)| job.map((map, machine), part_of(job, row, range.clone()), given))
    };
    Job::in_chunks((places(job), job.least_work), || job.machine(&map.program, places(job)), each).map(drop)
}

/// The machines of one stage.
struct Machines<'a> {
    stage: &'a Stage,
    lift: Machine<'a>,
    tree: Tree<'a>,
    finish: Machine<'a>,
    /// Room for the totals of runs, when each lane has a row.
    spare: Vec<Columns<'a>>,
    /// Room for the sums of the pieces of a dot product.
    sums: Vec<u64>,
}

impl<'a> Machines<'a> {
    /// For up to `most` lanes, of which `rows` are of different rows.
    fn new(job: &'a Job, stage: &'a Stage, most: usize, rows: usize) -> Machines<'a> {
        let combine =
            job.machine(&stage.combine.program, if stage.combine.has_shortcuts() { rows.max(64) } else { most });
        let (lift, finish) = (job.machine(&stage.lift.program, most), job.machine(&stage.finish.program, rows));
        Machines { stage, lift, tree: Tree::new(&stage.combine, combine), finish, spare: Vec::new(), sums: Vec::new() }
    }

    /// Adds some elements of a row to the tree.
    fn take(&mut self, job: &Job, lanes: (Lanes, usize), given: &[Columns]) -> Result<(), Fault> {
        if let Some(all) = job.lying(&self.stage.lift, &lanes) {
            return self.tree.push(lanes.1, [all].into_iter());
        }
        if let Some(terms) = self.stage.terms {
            self.sums.resize(lanes.1.div_ceil(PIECE), 0);
            if let Some(bytes) = terms.along(job, &lanes, &mut self.sums) {
                return self.tree.push(self.sums.len(), [&bytemuck::cast_slice(&self.sums)[..bytes]].into_iter());
            }
        }
        job.each_block((&self.stage.lift, &mut self.lift), lanes, given, |lift, _| {
            self.tree.push(lift.lanes(), lift.results())
        })
    }

    /// Folds some places of one block of rows, each of which has a lane.
    fn total_across(
        &mut self,
        job: &'a Job,
        rows: Range<usize>,
        places: Range<usize>,
        given: &[Columns],
    ) -> Result<Columns<'a>, Fault> {
        let Machines { stage, lift, tree: Tree { machine: combine, .. }, spare, .. } = self;
        let (count, room) = (rows.len(), combine.capacity());
        let fresh = |spare: &mut Vec<Columns<'a>>| {
            spare.pop().unwrap_or_else(|| Columns::new(&stage.combine.program.results, room))
        };
        // The totals of runs whose lengths are the bits of how far the rows have got, longest first.
        let mut runs: Vec<Columns> = Vec::new();
        for (leaf, first) in places.clone().step_by(IN_TURN).enumerate() {
            let end = places.end.min(first + IN_TURN);
            let kept = if end == places.end { 0 } else { runs.len() - leaf.trailing_ones() as usize };
            let (mut run, mut both) = (fresh(spare), fresh(spare));
            let is_added = stage.terms.is_some_and(|terms| {
                let sums = run.renew(count).next().expect("a sum is one scalar");
                terms.across(job, |at| place_of(job, &rows, at), first..end, sums)
            });
            for at in if is_added { end..end } else { first..end } {
                job.each_block((&stage.lift, lift), place_of(job, &rows, at), given, |_, _| Ok(()))?;
                match at == first {
                    true => copy(lift.results(), both.renew(count)),
                    false => combine.apply(count, run.all().chain(lift.results()), both.renew(count))?,
                }
                swap(&mut run, &mut both);
            }
            for left in runs.drain(kept..).rev() {
                combine.apply(count, left.all().chain(run.all()), both.renew(count))?;
                swap(&mut run, &mut both);
                spare.push(left);
            }
            spare.push(both);
            runs.push(run);
        }
        Ok(runs.pop().expect("a row has elements"))
    }

    /// The same for whole rows, with other threads' help if they are long.
    fn shared_total_across(
        &mut self,
        job: &'a Job,
        rows: Range<usize>,
        given: &[Columns],
    ) -> Result<Columns<'a>, Fault> {
        let (stage, count, length) = (self.stage, rows.len(), job.pass.row_length());
        if length <= least_places(job, &rows) {
            return self.total_across(job, rows, 0..length, given);
        }
        let start = || Machines::new(job, stage, count, count);
        let mut parts = Job::in_chunks((length, least_places(job, &rows)), start, |own, places| {
            own.total_across(job, rows.clone(), places, given)
        })?;
        let mut total = Columns::new(&stage.combine.program.results, self.tree.machine.capacity());
        for apart in (0..parts.len().next_power_of_two().ilog2()).map(|level| 1 << level) {
            for left in (0..parts.len() - apart).step_by(2 * apart) {
                self.tree.machine.apply(
                    count,
                    parts[left].all().chain(parts[left + apart].all()),
                    total.renew(count),
                )?;
                copy(total.all(), parts[left].renew(count));
            }
        }
        copy(parts[0].all(), total.renew(count));
        Ok(total)
    }
}

struct Worker<'a> {
    job: &'a Job<'a>,
    programs: &'a Programs,
    stages: Vec<Machines<'a>>,
    /// What each stage gave.
    given: Vec<Columns<'a>>,
    map: Machine<'a>,
}

impl<'a> Worker<'a> {
    /// For up to `most` lanes, and `room` rows at a time.
    fn new(job: &'a Job, programs: &'a Programs, most: usize, room: usize) -> Worker<'a> {
        let stages = programs.stages.iter().map(|stage| Machines::new(job, stage, most, room)).collect();
        let given = programs.stages.iter().map(|stage| Columns::new(&stage.finish.program.results, room)).collect();
        Worker {
            job,
            programs,
            stages,
            given,
            map: job.machine(&programs.map.program, if job.pass.kernel.per_row { room } else { most }),
        }
    }

    /// Computes one row.
    fn along(&mut self, row: usize) -> Result<(), Fault> {
        let job = self.job;
        for (k, own) in self.stages.iter_mut().enumerate() {
            let (earlier, later) = self.given.split_at_mut(k);
            own.take(job, part_of(job, row, 0..job.pass.row_length()), earlier)?;
            own.finish.apply(1, own.tree.total()?, later[0].renew(1))?;
        }
        job.map((&self.programs.map, &mut self.map), part_of(job, row, 0..places(job)), &self.given)
    }

    /// Takes as many of the first of some rows as one block holds.
    fn next_block(&self, rest: &mut Range<usize>) -> Option<Range<usize>> {
        let machines =
            self.stages.iter().flat_map(|own| [&own.lift, &own.tree.machine, &own.finish]).chain([&self.map]);
        let (first, most) = (rest.start, machines.fold(rest.len(), |most, machine| most.min(machine.capacity())));
        rest.start += self.job.block_len(&self.job.pass.row_axes(), first, most);
        (most > 0).then_some(first..rest.start)
    }

    /// Folds each row in turn, for a kernel of one stage and one result to a row.
    fn totals_along(&mut self, mut rest: Range<usize>) -> Result<(), Fault> {
        while let Some(rows) = self.next_block(&mut rest) {
            let (job, own) = (self.job, &mut self.stages[0]);
            let mut totals = Columns::new(&own.stage.combine.program.results, rows.len());
            for row in rows.clone() {
                own.take(job, part_of(job, row, 0..job.pass.row_length()), &[])?;
                totals.append(1, own.tree.total()?);
            }
            own.finish.apply(rows.len(), totals.all(), self.given[0].renew(rows.len()))?;
            job.map((&self.programs.map, &mut self.map), place_of(job, &rows, 0), &self.given)?;
        }
        Ok(())
    }

    /// Computes some rows, one to a lane.
    fn across(&mut self, mut rest: Range<usize>) -> Result<(), Fault> {
        let (job, map) = (self.job, &self.programs.map);
        while let Some(rows) = self.next_block(&mut rest) {
            for (k, own) in self.stages.iter_mut().enumerate() {
                let (earlier, later) = self.given.split_at_mut(k);
                let total = own.shared_total_across(job, rows.clone(), earlier)?;
                own.finish.apply(rows.len(), total.all(), later[0].renew(rows.len()))?;
            }
            let given = &self.given;
            let store = |machine: &mut Machine, mut places: Range<usize>| {
                places.try_for_each(|at| job.map((map, machine), place_of(job, &rows, at), given))
            };
            match places(job) > least_places(job, &rows) {
                true => drop(Job::in_chunks(
                    (places(job), least_places(job, &rows)),
                    || job.machine(&map.program, rows.len()),
                    store,
                )?),
                false => store(&mut self.map, 0..places(job))?,
            }
        }
        Ok(())
    }
}
