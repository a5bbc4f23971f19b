//! Compiles a kernel, and runs a step of it.

use gpuarray_core::__backend::{Kernel, Launch, Lines, Pass, Step, Storage};

use crate::blocks::Elementwise;
use crate::fold::Operator;
use crate::job::Job;
use crate::machine::Fault;
use crate::memory::HostMemory;
use crate::native::Engine;
use crate::products::Terms;
use crate::rows::{self, Stage};
use crate::{compaction, counting, scan, segments, sort};

/// Where the fields of a fault record lie, and their sizes.
const TAG: (usize, usize) = (0, 4);
const FAULT_FIELDS: [(usize, usize); 3] = [(4, 4), (8, 8), (16, 8)];

pub fn holds_fault(status: Option<(&Storage, u32)>) -> bool {
    status.is_some_and(|(record, tag)| record.memory::<HostMemory>().load(TAG.0, TAG.1) == u64::from(tag))
}

pub fn report(outcome: Result<(), Fault>, status: Option<(&Storage, u32)>) {
    if let (Err(fault), Some((record, tag))) = (outcome, status) {
        let record = record.memory::<HostMemory>();
        record.store(TAG.0, TAG.1, tag.into());
        FAULT_FIELDS.iter().zip(fault).for_each(|(&(offset, size), bits)| record.store(offset, size, bits));
    }
}

/// A compiled kernel.
pub struct Programs {
    pub stages: Vec<Stage>,
    pub map: Elementwise,
    pub has_loops: bool,
}

impl Programs {
    pub fn new(kernel: &Kernel, engine: Engine) -> Programs {
        let fused = kernel.fuse(false);
        let stages = fused.stages.iter().map(|fold| Stage {
            lift: Elementwise::new(&kernel.inputs, &fold.lift, engine),
            combine: Operator::new(fold, engine),
            finish: Elementwise::new(&[], &fold.finish, engine),
            terms: Terms::of(&kernel.inputs, fold),
        });
        let (map, has_loops) = (Elementwise::new(&kernel.inputs, &fused.map, engine), kernel.summary().has_loops);
        Programs { stages: stages.collect(), map, has_loops }
    }

    /// Runs one of the passes of a launch's step.
    pub fn run(&self, launch: &Launch, pass: &Pass) -> gpuarray_core::Result<()> {
        if holds_fault(launch.status) {
            return Ok(());
        }
        let outputs = pass.outputs.iter().map(|output| launch.buffer(output.buffer).memory::<HostMemory>());
        let mut job = Job::new(launch, pass, outputs.collect(), self);
        let outcome = match *launch.step {
            Step::Reduce(_) => rows::reduce(&job, self),
            Step::Scan { lines, exclusive, .. } => {
                job.lines = lines;
                let _totals = launch.device.reserve(scan::working_bytes(&job, &self.stages[0]))?;
                scan::scan(&job, &self.stages[0], exclusive)
            }
            Step::Segments { table, sizes, .. } => {
                job.outputs[0].clear(launch.buffer(pass.outputs[0].buffer).bytes());
                segments::reduce(&job, &self.stages[0], launch.buffer(table).memory(), sizes)
            }
            Step::Compact(_) => compaction::compact(&job, &self.map),
            Step::Count { bins, .. } => {
                job.lines = Lines { length: bins, inner: 1 };
                job.outputs[0].clear(bins * size_of::<u64>());
                counting::count(&job, &self.map)
            }
            Step::Sort { length, indices, descending, .. } => {
                job.lines = Lines { length, inner: 1 };
                let ty = pass.kernel.result_types().next().expect("a sort has keys");
                let room = indices.then(|| launch.scratch(ty, pass.shape.count())).transpose()?;
                let keys = room.as_ref().map_or(job.outputs[0], |room| room.memory());
                let mapped = Job::new(launch, pass, vec![keys], self).map_all(&self.map);
                let keys = sort::Keys { memory: keys, scalar: ty.scalar().expect("keys are numbers"), descending };
                sort::sort(&job, launch.device, keys, indices)?;
                mapped
            }
            _ => job.map_all(&self.map),
        };
        report(outcome, launch.status);
        Ok(())
    }
}
