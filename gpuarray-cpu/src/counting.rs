//! Counts elements into bins, or adds up their weights.
//!
//! Where the bin depends on one scalar, and its bits are a small number, as they are in `bincount` and in a histogram of
//! an image, a chunk tallies those numbers. It then finds the bin of each that it met, once.

use std::ops::Range;

use bytemuck::{Pod, cast_slice};
use gpuarray_core::__backend::Input;

use crate::blocks::Elementwise;
use crate::job::Job;
use crate::machine::{Fault, Machine};
use crate::registers::{Register, by_size};

pub fn count(job: &Job, map: &Elementwise) -> Result<(), Fault> {
    let count = job.pass.shape.count();
    // Each chunk ends by adding to bins that all share, so there are few. Counts are the same however they are cut.
    let threads = if count > job.least_work { rayon::current_num_threads() } else { 1 };
    let least = job.least_work.max(count / threads / 8);
    let chunk = if map.program.results.len() > 1 { weigh_chunk } else { count_chunk };
    let each = |machine: &mut Machine, range| chunk(job, map, machine, range);
    Job::in_chunks((count, least), || job.machine(&map.program, count), each).map(drop)
}

/// The sums so far are in a direct-mapped cache, and go to the bins that all share when they lose their place.
fn weigh_chunk(job: &Job, map: &Elementwise, machine: &mut Machine, range: Range<usize>) -> Result<(), Fault> {
    let bins = job.lines.length;
    let mut cache = vec![(0u32, 0u64); bins.min(range.len() / 4).min(1 << 14).next_power_of_two()];
    let add = |(bin, sum): (u32, u64)| {
        if sum != 0 && (bin as usize) < bins {
            job.outputs[0].update(8 * bin as usize, 8, |old| old.wrapping_add(sum));
        }
    };
    job.each_block((map, machine), job.elements(range), &[], |machine, _| {
        let mask = cache.len() - 1;
        for &[bins, amounts] in map.program.results.as_chunks().0 {
            for (&bin, &amount) in machine.get::<u32>(bins).iter().zip(machine.get::<u64>(amounts)) {
                match &mut cache[bin as usize & mask] {
                    (owner, sum) if *owner == bin => *sum = sum.wrapping_add(amount),
                    slot => add(std::mem::replace(slot, (bin, amount))),
                }
            }
        }
        Ok(())
    })?;
    cache.into_iter().for_each(add);
    Ok(())
}

fn count_chunk(job: &Job, map: &Elementwise, machine: &mut Machine, range: Range<usize>) -> Result<(), Fault> {
    // Longer tables would take more time to clear and to read than they save.
    let (bins, room) = (job.lines.length, (range.len() / 16).clamp(256, 1 << 16));
    let add = |bin: usize, count: u64| _ = (bin < bins).then(|| job.outputs[0].update(8 * bin, 8, |old| old + count));
    let mut own = vec![0; bins.min(room)];
    let mut tallied = match (&job.pass.kernel.inputs[..], &map.program.params[..]) {
        ([Input::Element(_)], &[scalar]) => Some(scalar),
        _ => None,
    };
    let mut tallies = vec![0; tallied.map_or(0, |scalar| if scalar.size == 1 { 256 } else { room })];
    job.each_loaded((map, machine), job.elements(range), &[], |machine, _, _| {
        tallied =
            tallied.filter(|&scalar| by_size!(scalar.size, W => tally_all(machine.get::<W>(scalar), &mut tallies)));
        if tallied.is_none() {
            machine.run()?;
            tally(machine.get::<u32>(map.program.results[0]), &mut own, |bin| add(bin, 1));
        }
        Ok(())
    })?;
    met(&own).for_each(|bin| add(bin, own[bin]));
    for numbers in met(&tallies).collect::<Vec<_>>().chunks(machine.capacity()) {
        let found = bins_of(numbers, map.program.params[0], machine)?;
        found.iter().zip(numbers).for_each(|(&bin, &number)| add(bin as usize, tallies[number]));
    }
    Ok(())
}

/// Adds 1 at each of `numbers`, and hands on those that lie beyond the table.
fn tally<W: Pod + Into<u64>>(numbers: &[W], table: &mut [u64], mut beyond: impl FnMut(usize)) {
    let mut count = |&number: &W| match table.get_mut(number.into() as usize) {
        Some(count) => *count += 1,
        None => beyond(number.into() as usize),
    };
    let (eights, rest) = numbers.as_chunks::<8>();
    eights.iter().for_each(|eight| eight.iter().for_each(&mut count));
    rest.iter().for_each(count);
}

/// Tallies all of `numbers` if none lies beyond the table, and otherwise none.
fn tally_all<W: Pod + Into<u64>>(numbers: &[W], table: &mut [u64]) -> bool {
    let mut all_fit = true;
    tally(numbers, table, |_| all_fit = false);
    for &number in if all_fit { &[] } else { numbers } {
        table.get_mut(number.into() as usize).into_iter().for_each(|count| *count -= 1);
    }
    all_fit
}

fn met(table: &[u64]) -> impl Iterator<Item = usize> {
    (0..table.len()).filter(|&number| table[number] > 0)
}

/// Runs the machine with each of `numbers` as the bits of its one parameter.
fn bins_of(numbers: &[usize], scalar: Register, machine: &mut Machine) -> Result<Vec<u32>, Fault> {
    let mut bins = vec![0; numbers.len()];
    machine.is_along_row = false;
    by_size!(scalar.size, W => {
        let scalars: Vec<W> = numbers.iter().map(|&number| number as W).collect();
        machine.apply(numbers.len(), [cast_slice(&scalars)].into_iter(), [bytemuck::cast_slice_mut(&mut bins)].into_iter())?
    });
    Ok(bins)
}
