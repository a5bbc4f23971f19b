//! Keeps the elements that a mask chooses.

use std::ops::Range;

use crate::blocks::Elementwise;
use crate::columns::Columns;
use crate::job::Job;
use crate::machine::{Fault, Machine};
use crate::registers::by_size;

/// Each chunk packs what it keeps at the start of its own part of the output, and then the gaps are closed.
pub fn compact(job: &Job, map: &Elementwise) -> Result<(), Fault> {
    let (ty, output) = (job.pass.kernel.result_types().next().expect("there are values"), job.outputs[0]);
    let (leaves, (&keep, values)) = (ty.leaves(), map.program.results.split_last().expect("there is a mask"));
    let pack = |machine: &mut Machine, range: Range<usize>| {
        let (mut kept, mut packed) =
            (range.start * ty.size()..range.start * ty.size(), Columns::new(values, machine.capacity()));
        job.each_block((map, machine), job.elements(range), &[], |machine, _| {
            let mut count = 0;
            for ((leaf, &register), packed) in leaves.iter().zip(values).zip(packed.renew(machine.lanes())) {
                by_size!(register.size, W => {
                    let packed = bytemuck::cast_slice_mut::<u8, W>(packed);
                    count = 0;
                    // Each is written, and is then kept or written over, since a branch would often be guessed wrongly.
                    for (&value, &keep) in machine.get::<W>(register).iter().zip(machine.get::<u8>(keep)) {
                        packed[count] = value;
                        count += usize::from(keep);
                    }
                    output.write(kept.end + leaf.offset, ty.size() as isize, &packed[..count]);
                })
            }
            kept.end += count * ty.size();
            Ok(())
        })?;
        Ok(kept)
    };
    let count = job.pass.shape.count();
    let chunks = Job::in_chunks((count, job.least_work), || job.machine(&map.program, count), pack)?;
    let end = chunks.into_iter().fold(0, |start, kept| {
        output.copy_within(kept.clone(), start);
        start + kept.len()
    });
    job.outputs[1].store(0, 8, (end / ty.size()) as u64);
    Ok(())
}
