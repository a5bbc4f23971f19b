//! Scans lines by cutting each into parts, and giving each lane a part to walk along.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gpuarray_core::__backend::{Leaf, Lines, Type};

use super::{carries, levels, store_init};
use crate::blocks::are_neighbours;
use crate::columns::Columns;
use crate::job::Job;
use crate::machine::{Fault, Machine};
use crate::registers::{Register, by_size};
use crate::rows::Stage;

/// The elements in a part, which bounds how far a sum is from a pure tree.
const PART: usize = 128;
/// Each lane reads its own line of the cache, and these fit in the first level.
const LANES: usize = 128;

/// Some accumulators, as the bits of each scalar of each.
struct Table(Vec<AtomicU64>, usize);

impl Table {
    fn read(&self, machine: &mut Machine, registers: &[Register], positions: &[usize]) {
        for (lane, position) in positions.iter().enumerate() {
            (position * self.1..)
                .zip(registers)
                .for_each(|(at, &to)| machine.set_bits(to, lane, self.0[at].load(Relaxed)));
        }
    }

    fn write(&self, machine: &Machine, registers: &[Register], positions: &[usize]) {
        for (lane, position) in positions.iter().enumerate() {
            (position * self.1..)
                .zip(registers)
                .for_each(|(at, &from)| self.0[at].store(machine.bits(from, lane), Relaxed));
        }
    }
}

struct Scan<'a> {
    job: &'a Job<'a>,
    stage: &'a Stage,
    /// How many places further on each result is stored.
    shift: usize,
    result: Type,
    leaves: Vec<Leaf>,
    /// The totals of each level, and how many of them a line has.
    levels: Vec<(Table, usize)>,
}

/// One walk along the step's own elements, or along a level of totals, whose parts it scans in place.
#[derive(Clone, Copy)]
struct Walk<'a> {
    /// The elements of a line that are walked, and all that it has.
    length: usize,
    whole: usize,
    table: Option<&'a Table>,
    /// Where the totals of the parts go. With neither this nor `table`, the walk gives the results.
    totals: Option<&'a (Table, usize)>,
}

/// Where a lane is.
#[derive(Clone, Copy)]
struct Place {
    line: usize,
    part: usize,
    column: usize,
}

struct Machines<'a> {
    lift: Machine<'a>,
    /// Its left operands hold the prefix of the part so far.
    own: Machine<'a>,
    /// The left operands of each hold one level's carry.
    carries: Vec<Machine<'a>>,
    finish: Machine<'a>,
    spare: Columns<'a>,
}

fn copy(from: (&Machine, &[Register]), to: (&mut Machine, &[Register])) {
    from.1.iter().zip(to.1).for_each(|(&source, &target)| to.0.bytes_mut(target).copy_from_slice(from.0.bytes(source)));
}

/// The totals that a scan keeps of its parts.
pub fn totals(lines: usize, length: usize) -> usize {
    lines * levels(length.div_ceil(PART), PART).sum::<usize>()
}

/// Scans the first `length` elements of each line, and stores each result `shift` places further on.
pub fn scan(job: &Job, stage: &Stage, length: usize, shift: usize) -> Result<(), Fault> {
    let result = job.pass.kernel.result_types().next().expect("a scan has a result");
    let (Lines { length: whole, inner }, scalars) = (job.lines, stage.combine.program.results.len());
    let (lines, parts) = (job.pass.shape.count() / whole, length.div_ceil(PART));
    let table = |length| Table((0..lines * length * scalars).map(|_| AtomicU64::new(0)).collect(), scalars);
    let levels = levels(parts, PART).map(|length| (table(length), length)).collect();
    let scan = Scan { job, stage, shift, result, leaves: result.leaves(), levels };

    let elements = Walk { length, whole, table: None, totals: None };
    scan.walk(Walk { totals: scan.levels.first(), ..elements }, 0..parts.saturating_sub(1))?;
    for (level, &(ref table, length)) in scan.levels.iter().enumerate() {
        let (walk, full) = (Walk { length, whole: length, table: Some(table), totals: None }, length / PART);
        scan.walk(Walk { totals: scan.levels.get(level + 1), ..walk }, 0..full)?;
        scan.walk(walk, full..length.div_ceil(PART))?;
    }
    store_init(job, (0..lines * shift).map(|line| line / inner * whole * inner + line % inner));
    let mut alike = BTreeMap::<_, Vec<usize>>::new();
    for part in 0..parts {
        let carrying_levels: usize = carries(part, PART).map(|(level, _)| 1 << level).sum();
        alike.entry((part + 1 == parts, carrying_levels)).or_default().push(part);
    }
    alike.into_values().try_for_each(|parts| scan.walk(elements, parts))
}

impl<'a> Scan<'a> {
    /// Walks some parts of every line. They have one length, and carries from the same levels.
    fn walk(&self, walk: Walk, parts: impl IntoIterator<Item = usize>) -> Result<(), Fault> {
        let parts = Vec::from_iter(parts);
        if parts.is_empty() {
            return Ok(());
        }
        let (job, stage, inner) = (self.job, self.stage, self.job.lines.inner);
        let depth = if walk.table.is_none() && walk.totals.is_none() { carries(parts[0], PART).count() } else { 0 };
        let machine = |program| job.machine(program, LANES);
        let start = || Machines {
            lift: machine(&stage.lift.program),
            own: machine(&stage.combine.program),
            carries: (0..depth).map(|_| machine(&stage.combine.program)).collect(),
            finish: machine(&stage.finish.program),
            spare: Columns::new(&stage.combine.program.results, LANES),
        };
        let (steps, lines) = (PART.min(walk.length - parts[0] * PART), job.pass.shape.count() / job.lines.length);
        let done = Job::in_chunks((lines * parts.len(), job.least_work.div_ceil(steps)), start, |machines, lanes| {
            let most = machines.lift.capacity().min(machines.own.capacity()).min(machines.finish.capacity());
            let place = |lane: usize| Place {
                line: lane / inner / parts.len(),
                part: parts[lane / inner % parts.len()],
                column: lane % inner,
            };
            lanes.clone().step_by(most).try_for_each(|first| {
                self.block(walk, machines, &(first..lanes.end.min(first + most)).map(place).collect::<Vec<_>>(), steps)
            })
        });
        done.map(drop)
    }

    fn block(&self, walk: Walk, machines: &mut Machines, places: &[Place], steps: usize) -> Result<(), Fault> {
        let (Machines { lift, own, carries: carrying, finish, spare }, stage) = (machines, self.stage);
        let (both, lifted) = (&stage.combine.program.results[..], &stage.lift.program.results[..]);
        let ((left, right), inner) = (stage.combine.program.params.split_at(both.len()), self.job.lines.inner);
        // For each lane, where one element of its line lies, if lines have `length`.
        let locate = |length: usize, along: &dyn Fn(usize) -> usize| -> Vec<usize> {
            places.iter().map(|place| (place.line * length + along(place.part)) * inner + place.column).collect()
        };
        [&mut *own, finish].into_iter().chain(carrying.iter_mut()).for_each(|machine| machine.begin(places.len()));
        for (k, carry) in carrying.iter_mut().enumerate() {
            let of = |part| carries(part, PART).nth(k).expect("each has so many");
            let (table, length) = &self.levels[of(places[0].part).0];
            table.read(carry, left, &locate(*length, &|part| of(part).1));
        }
        let mut positions = locate(walk.whole, &|part| part * PART);
        for step in 0..steps {
            let operands = if step == 0 { left } else { right };
            match walk.table {
                Some(table) => table.read(own, operands, &positions),
                None => {
                    self.job.gather(&stage.lift, lift, &positions);
                    lift.run()?;
                    copy((lift, lifted), (own, operands));
                }
            }
            if step > 0 {
                own.run_into(spare.renew(positions.len()))?;
                own.set(left, std::slice::from_ref(spare));
            }
            let mut prefix = (&*own, left);
            for carry in carrying.iter_mut() {
                copy(prefix, (carry, right));
                carry.run()?;
                prefix = (carry, both);
            }
            match (walk.table, walk.totals) {
                (Some(table), _) => table.write(prefix.0, prefix.1, &positions),
                (None, Some(_)) => {}
                (None, None) => self.give(prefix, finish, &positions)?,
            }
            positions.iter_mut().for_each(|position| *position += inner);
        }
        if let Some((totals, length)) = walk.totals {
            totals.write(own, left, &locate(*length, &|part| part));
        }
        Ok(())
    }

    /// Stores the results for some prefixes.
    fn give(&self, prefix: (&Machine, &[Register]), finish: &mut Machine, positions: &[usize]) -> Result<(), Fault> {
        let (job, program, shift) = (self.job, &self.stage.finish.program, self.shift * self.job.lines.inner);
        copy(prefix, (finish, &program.params));
        finish.run()?;
        let ty = self.result;
        for (leaf, &register) in self.leaves.iter().zip(&program.results) {
            let (output, offset) = (job.outputs[0], |position: usize| (position + shift) * ty.size() + leaf.offset);
            by_size!(register.size, W => match finish.get::<W>(register) {
                lanes if are_neighbours(positions) => output.write(offset(positions[0]), ty.size() as isize, lanes),
                lanes => lanes.iter().zip(positions).for_each(|(&bits, &at)| output.store(offset(at), size_of::<W>(), bits.into())),
            })
        }
        Ok(())
    }
}
