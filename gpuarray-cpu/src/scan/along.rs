//! Scans lines that lie along memory, a part of some thousands of elements at a time.
//!
//! A part is cut into runs, and each lane walks along one. The runs' totals are then scanned in turn, and each is put in
//! front of the next run. A first pass does that to find the total of each part, and a second to give the results.

use std::ops::Range;

use super::{carries, levels, store_init};
use crate::blocks::Lanes;
use crate::columns::{Columns, copy, repeat_each, stride_from, stride_into};
use crate::job::Job;
use crate::machine::{Fault, Machine};
use crate::rows::Stage;
use crate::shortcuts::Prefixes;

/// The most elements in a run, and runs in a part.
const RUN: usize = 64;
const PART: usize = RUN * RUN;

/// The totals that a scan keeps of its parts.
pub fn totals(lines: usize, length: usize) -> usize {
    lines * levels(length.div_ceil(PART), RUN).sum::<usize>()
}

/// Scans the first `length` elements of each line, and stores each result `shift` places further on.
pub fn scan(job: &Job, stage: &Stage, length: usize, shift: usize) -> Result<(), Fault> {
    let (whole, scalars) = (job.lines.length, &stage.combine.program.results);
    let (lines, parts, most) = (job.pass.shape.count() / whole, length.div_ceil(PART), PART.min(length));
    let least = job.least_work.div_ceil(most);
    let start = || (job.machine(&stage.lift.program, most), Part::new(Runs::new(job, stage, most, 2 * RUN), most));
    let load = |(lift, own): &mut (Machine, Part), line: usize, part: usize| {
        let lanes = Lanes { axes: 0..job.pass.shape.len(), first: line * whole + part * PART, at: 0 };
        own.elements.len = 0;
        job.collect((&stage.lift, lift), (lanes, PART.min(length - part * PART)), &[], &mut own.elements)?;
        own.scan_runs()
    };

    let lengths: Vec<usize> = levels(parts, RUN).collect();
    let mut totals: Vec<Columns> = lengths.iter().map(|length| Columns::new(scalars, lines * length)).collect();
    if let Some(&kept) = lengths.first() {
        let found = Job::in_chunks((lines * kept, least), start, |state, numbers| {
            let mut found = Columns::new(scalars, numbers.len());
            for number in numbers {
                load(state, number / kept, number % kept)?;
                found.append(1, state.1.totals.get(RUN - 1..RUN));
            }
            Ok(found)
        })?;
        found.iter().for_each(|some| totals[0].append(some.len, some.all()));
        let mut runs = Runs::new(job, stage, kept, kept.div_ceil(RUN));
        for (level, line) in (0..lengths.len()).flat_map(|level| (0..lines).map(move |line| (level, line))) {
            let ([.., own], next) = totals.split_at_mut(level + 1) else { unreachable!("the level is there") };
            let first = line * lengths[level];
            runs.scan(own, first..first + lengths[level], RUN)?;
            if let Some(next) = next.first_mut() {
                stride_from(scalars, own.get(first + RUN - 1..own.len), RUN, next.grow(lengths[level + 1]));
            }
        }
    }

    let start = || (start(), job.machine(&stage.finish.program, most));
    let done = Job::in_chunks((lines * parts, least), start, |(state, finish), numbers| {
        for (line, part) in numbers.map(|number| (number / parts, number % parts)) {
            load(state, line, part)?;
            let own = &mut state.1;
            own.join_runs()?;
            for (level, place) in carries(part, RUN) {
                own.prepend(&totals[level], line * lengths[level] + place)?;
            }
            if part == 0 {
                store_init(job, line * whole..line * whole + shift);
            }
            job.map_columns((&stage.finish, finish), line * whole + part * PART + shift, &own.elements)?;
        }
        Ok(())
    });
    done.map(drop)
}

/// One thread's part.
struct Part<'a> {
    runs: Runs<'a>,
    run: usize,
    elements: Columns<'a>,
    /// For each whole run, its total and that of those before it.
    totals: Columns<'a>,
    carries: Columns<'a>,
    joined: Columns<'a>,
}

impl<'a> Part<'a> {
    fn new(runs: Runs<'a>, most: usize) -> Part<'a> {
        let columns = |room| Columns::new(&runs.combine.program.results, room);
        let (elements, totals, carries, joined) = (columns(most), columns(RUN), columns(most), columns(most));
        // Each step along the runs costs a call, and so does each of their totals.
        Part { run: most.isqrt().next_power_of_two(), runs, elements, totals, carries, joined }
    }

    fn scan_runs(&mut self) -> Result<(), Fault> {
        let (len, run, scalars) = (self.elements.len, self.run, &self.runs.combine.program.results);
        self.runs.scan(&mut self.elements, 0..len, run)?;
        stride_from(scalars, self.elements.get(len.min(run - 1)..len), run, self.totals.renew(len / run));
        self.runs.scan(&mut self.totals, 0..len / run, usize::MAX)
    }

    /// Puts the total of the runs before in front of each element.
    fn join_runs(&mut self) -> Result<(), Fault> {
        let (len, run, scalars) = (self.elements.len, self.run, &self.runs.combine.program.results);
        let later = len.saturating_sub(run);
        repeat_each(scalars, self.totals.all(), run, self.carries.renew(later));
        join(&mut self.runs.combine, later, (&self.carries, 0), (&self.elements, run), &mut self.joined)?;
        copy(self.joined.all(), self.elements.get_mut(len - later..len));
        Ok(())
    }

    /// Puts one of some other elements in front of each element.
    fn prepend(&mut self, others: &Columns, k: usize) -> Result<(), Fault> {
        let (len, scalars) = (self.elements.len, &self.runs.combine.program.results);
        repeat_each(scalars, others.get(k..k + 1), len, self.carries.renew(len));
        join(&mut self.runs.combine, len, (&self.carries, 0), (&self.elements, 0), &mut self.joined)?;
        std::mem::swap(&mut self.elements, &mut self.joined);
        Ok(())
    }
}

/// Scans runs side by side, one to a lane.
struct Runs<'a> {
    combine: Machine<'a>,
    shortcut: Option<Prefixes>,
    so_far: Columns<'a>,
    next: Columns<'a>,
    joined: Columns<'a>,
}

impl<'a> Runs<'a> {
    /// Takes up to `most` runs, with a machine of so many `lanes`.
    fn new(job: &'a Job, stage: &'a Stage, lanes: usize, most: usize) -> Runs<'a> {
        let combine = job.machine(&stage.combine.program, lanes);
        let [so_far, next, joined] = [(); 3].map(|()| Columns::new(&combine.program.results, most));
        Runs { combine, shortcut: stage.combine.prefixes, so_far, next, joined }
    }

    /// Replaces each run of `run` elements in `range` with its inclusive prefixes. The last run may be shorter.
    fn scan(&mut self, all: &mut Columns, range: Range<usize>, run: usize) -> Result<(), Fault> {
        let (scalars, run) = (&self.combine.program.results, run.min(range.len()));
        if let Some(shortcut) = self.shortcut {
            all.get_mut(range).for_each(|column| shortcut(column, run.max(1)));
            return Ok(());
        }
        for step in 0..run {
            let (rest, lanes) = (range.start + step..range.end, (range.len() - step).div_ceil(run));
            stride_from(scalars, all.get(rest.clone()), run, self.next.renew(lanes));
            if step == 0 {
                std::mem::swap(&mut self.so_far, &mut self.next);
                continue;
            }
            join(&mut self.combine, lanes, (&self.so_far, 0), (&self.next, 0), &mut self.joined)?;
            stride_into(scalars, self.joined.all(), all.get_mut(rest), run);
            std::mem::swap(&mut self.so_far, &mut self.joined);
        }
        Ok(())
    }
}

/// Makes `to` the joins of `count` elements of `left` and `right`. Each comes with the number of its first.
fn join(
    combine: &mut Machine,
    count: usize,
    left: (&Columns, usize),
    right: (&Columns, usize),
    to: &mut Columns,
) -> Result<(), Fault> {
    to.len = 0;
    while to.len < count {
        let (done, lanes) = (to.len, combine.capacity().min(count - to.len));
        let block = |first: usize| first + done..first + done + lanes;
        combine.apply(lanes, left.0.get(block(left.1)).chain(right.0.get(block(right.1))), to.grow(lanes))?;
    }
    Ok(())
}
