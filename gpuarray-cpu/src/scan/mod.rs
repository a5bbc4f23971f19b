//! Scans. The lanes either lie along one line, or each takes a part of a line.
//!
//! Either way a line is cut into parts, whose totals are lines in their turn, and shorter. Each level is scanned from
//! left to right within its parts. A result is then its prefix within its own part, with one carry from each level put
//! in front of it, the nearest first. So what follows a part starts from exactly its last result, and a running sum of
//! floats neither falls nor moves at a zero.

mod across;
mod along;

use std::iter::successors;

use gpuarray_core::__backend::Lines;

use crate::job::Job;
use crate::machine::Fault;
use crate::rows::Stage;

fn is_along_memory(lines: Lines) -> bool {
    lines.inner == 1 && lines.length >= 64
}

/// The bytes that a scan takes for the totals of its parts, at the most.
pub fn working_bytes(job: &Job, stage: &Stage) -> usize {
    let (lines, length) = (job.pass.shape.count() / job.lines.length, job.lines.length);
    let totals = if is_along_memory(job.lines) { along::totals } else { across::totals };
    8 * stage.combine.program.results.len() * totals(lines, length)
}

/// An exclusive scan is the inclusive one of all but the last element, moved up by one place.
pub fn scan(job: &Job, stage: &Stage, exclusive: bool) -> Result<(), Fault> {
    let (lines, shift) = (job.lines, usize::from(exclusive));
    match is_along_memory(lines) {
        true => along::scan(job, stage, lines.length - shift, shift),
        false => across::scan(job, stage, lines.length - shift, shift),
    }
}

/// How many totals a line of `parts` parts has at each level, if `radix` of them make a part. The line's last part
/// has none, and nor has a part of totals that is not full.
fn levels(parts: usize, radix: usize) -> impl Iterator<Item = usize> {
    successors(parts.checked_sub(1), move |length| Some(length / radix)).take_while(|&length| length > 0)
}

/// The carries of part number `part`, each as a level and a place in it. The first of `radix` parts has none at that
/// level, since the next level's carry is exactly where the parts before it end.
fn carries(part: usize, radix: usize) -> impl Iterator<Item = (usize, usize)> {
    let has_carry = move |&(_, before): &(usize, usize)| before % radix > 0;
    levels(part + 1, radix).enumerate().filter(has_carry).map(|(level, before)| (level, before - 1))
}

/// Stores what an exclusive scan gives for an empty prefix.
fn store_init(job: &Job, positions: impl Iterator<Item = usize> + Clone) {
    if positions.clone().next().is_none() {
        return;
    }
    let kernel = &job.pass.kernel;
    let before = &kernel.captures[..kernel.init().expect("an exclusive scan has an `init`")];
    let init = job.captures[before.iter().map(|ty| ty.words()).sum()..].as_flattened();
    let ty = kernel.result_types().next().expect("a scan has a result");
    for leaf in ty.leaves() {
        let bits = leaf.scalar.read(&init[leaf.offset..]);
        positions.clone().for_each(|at| job.outputs[0].store(at * ty.size() + leaf.offset, leaf.scalar.size(), bits));
    }
}
