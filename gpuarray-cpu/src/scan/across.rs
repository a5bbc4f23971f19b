//! Scans lines by cutting each into parts, and giving each lane a part to walk along.
//!
//! A first walk takes the total of each part. Those totals are scanned in the same way, and a second walk then puts
//! the total of the parts before in front of each prefix.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gpuarray_core::__backend::{Leaf, Type};

use super::store_init;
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
    exclusive: bool,
    result: Type,
    leaves: Vec<Leaf>,
}

/// One walk along lines of `length`: of the step's own elements, or of a table of totals, which it scans in place.
#[derive(Clone, Copy)]
struct Walk<'a> {
    length: usize,
    table: Option<&'a Table>,
    /// The totals of the parts.
    totals: Option<&'a Table>,
    /// Whether it gives prefixes, and not those totals.
    concludes: bool,
}

struct Machines<'a> {
    lift: Machine<'a>,
    /// Its left operands hold the prefix of the part so far.
    own: Machine<'a>,
    /// Its left operands hold the total of the parts before.
    carry: Machine<'a>,
    finish: Machine<'a>,
    spare: Columns<'a>,
}

fn copy(from: (&Machine, &[Register]), to: (&mut Machine, &[Register])) {
    from.1.iter().zip(to.1).for_each(|(&source, &target)| to.0.bytes_mut(target).copy_from_slice(from.0.bytes(source)));
}

pub fn scan(job: &Job, stage: &Stage, exclusive: bool) -> Result<(), Fault> {
    let result = job.step.kernel.result_types().next().expect("a scan has a result");
    Scan { job, stage, exclusive, result, leaves: result.leaves() }.level(job.step.lines.length, None)
}

impl<'a> Scan<'a> {
    fn lines(&self) -> usize {
        self.job.step.shape.count() / self.job.step.lines.length
    }

    fn level(&self, length: usize, table: Option<&Table>) -> Result<(), Fault> {
        let (parts, scalars) = (length.div_ceil(PART), self.stage.combine.program.results.len());
        let mut walk = Walk { length, table, totals: None, concludes: true };
        if parts == 1 {
            return self.walk(walk, 0..1);
        }
        // The last part's total is in no prefix.
        let totals = Table((0..self.lines() * (parts - 1) * scalars).map(|_| AtomicU64::new(0)).collect(), scalars);
        walk.totals = Some(&totals);
        self.walk(Walk { concludes: false, ..walk }, 0..parts - 1)?;
        self.level(parts - 1, Some(&totals))?;
        [0..1, 1..parts - 1, parts - 1..parts].into_iter().try_for_each(|parts| self.walk(walk, parts))
    }

    /// Walks some parts of every line. They have one length, and all or none have a part before them.
    fn walk(&self, walk: Walk, parts: Range<usize>) -> Result<(), Fault> {
        let (job, stage, inner) = (self.job, self.stage, self.job.step.lines.inner);
        let machine = |program| job.machine(program, LANES);
        let start = || Machines {
            lift: machine(&stage.lift.program),
            own: machine(&stage.combine.program),
            carry: machine(&stage.combine.program),
            finish: machine(&stage.finish.program),
            spare: Columns::new(&stage.combine.program.results, LANES),
        };
        let (steps, kept) = (PART.min(walk.length - parts.start * PART), walk.length.div_ceil(PART) - 1);
        let least = job.least_work.div_ceil(steps);
        let done = Job::in_chunks((self.lines() * parts.len(), least), start, |machines, lanes| {
            let most = [&machines.lift, &machines.own, &machines.finish]
                .map(|machine| machine.capacity())
                .into_iter()
                .min()
                .unwrap_or(1);
            for first in lanes.clone().step_by(most) {
                let places = (first..lanes.end.min(first + most)).map(|lane| {
                    let (line, part, column) =
                        (lane / inner / parts.len(), parts.start + lane / inner % parts.len(), lane % inner);
                    ((line * walk.length + part * PART) * inner + column, (line * kept + part) * inner + column)
                });
                let (positions, own_totals): (Vec<_>, Vec<_>) = places.unzip();
                self.block(walk, machines, (positions, &own_totals), steps, parts.start > 0)?;
            }
            Ok(())
        });
        done.map(drop)
    }

    fn block(
        &self,
        walk: Walk,
        machines: &mut Machines,
        (mut positions, own_totals): (Vec<usize>, &[usize]),
        steps: usize,
        has_carry: bool,
    ) -> Result<(), Fault> {
        let (Machines { lift, own, carry, finish, spare }, stage, inner) =
            (machines, self.stage, self.job.step.lines.inner);
        let (both, lifted) = (&stage.combine.program.results[..], &stage.lift.program.results[..]);
        let (left, right) = stage.combine.program.params.split_at(both.len());
        [&mut *own, carry, finish].into_iter().for_each(|machine| machine.begin(positions.len()));
        let (has_carry, lags) = (has_carry && walk.concludes, self.exclusive && walk.concludes && walk.table.is_none());
        if let (true, Some(totals)) = (has_carry, walk.totals) {
            totals.read(carry, left, &own_totals.iter().map(|own| own - inner).collect::<Vec<_>>());
        }
        if lags {
            self.give(has_carry.then_some((&*carry, left)), finish, &positions)?;
        }
        for step in 0..steps - usize::from(lags) {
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
            if lags {
                positions.iter_mut().for_each(|position| *position += inner);
            }
            if has_carry {
                copy((own, left), (carry, right));
                carry.run()?;
            }
            let prefix = if has_carry { (&*carry, both) } else { (&*own, left) };
            match walk.table {
                _ if !walk.concludes => {}
                Some(table) => table.write(prefix.0, prefix.1, &positions),
                None => self.give(Some(prefix), finish, &positions)?,
            }
            if !lags {
                positions.iter_mut().for_each(|position| *position += inner);
            }
        }
        if let (false, Some(totals)) = (walk.concludes, walk.totals) {
            totals.write(own, left, own_totals);
        }
        Ok(())
    }

    /// Stores the results for some prefixes, or for empty ones.
    fn give(
        &self,
        prefix: Option<(&Machine, &[Register])>,
        finish: &mut Machine,
        positions: &[usize],
    ) -> Result<(), Fault> {
        let (job, program) = (self.job, &self.stage.finish.program);
        let Some(prefix) = prefix else {
            store_init(job, positions.iter().copied());
            return Ok(());
        };
        copy(prefix, (finish, &program.params));
        finish.run()?;
        let ty = self.result;
        for (leaf, &register) in self.leaves.iter().zip(&program.results) {
            let (output, offset) = (job.outputs[0], |position: usize| position * ty.size() + leaf.offset);
            by_size!(register.size, W => match finish.get::<W>(register) {
                lanes if are_neighbours(positions) => output.write(offset(positions[0]), ty.size() as isize, lanes),
                lanes => lanes.iter().zip(positions).for_each(|(&bits, &at)| output.store(offset(at), size_of::<W>(), bits.into())),
            })
        }
        Ok(())
    }
}
