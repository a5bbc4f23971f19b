//! What a step does and what it moves, for people to read.

use std::collections::BTreeMap;
use std::fmt;

use super::{Lines, Pass, Step};

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Step::Map(passes) => {
                let shapes: Vec<String> = passes.iter().map(|pass| format!("{:?}", pass.shape)).collect();
                write!(f, "map over {}", shapes.join(" and "))
            }
            Step::Update { pass, .. } => write!(f, "update by {} threads", pass.shape.count()),
            Step::Reduce(pass) => f.write_str(&reductions(pass)),
            Step::Scan { pass, lines: Lines { length, inner }, .. } => {
                write!(f, "scan of {} in lines of {length} that step by {inner}", pass.shape.count())
            }
            Step::Segments { pass, sizes, .. } => {
                write!(f, "reduction of {} in {} segments", pass.shape.count(), sizes.ends - 1)
            }
            Step::Compact(pass) => write!(f, "compaction of {}", pass.shape.count()),
            Step::Count { pass, bins } => write!(f, "count of {} into {bins} bins", pass.shape.count()),
            Step::Sort { pass, length, .. } => write!(f, "sort of {} in rows of {length}", pass.shape.count()),
            Step::Library { routine, .. } => routine.fmt(f),
            Step::Kernel(step) => write!(f, "kernel {}", step.kernel.name),
            Step::Source(_) => f.write_str("kernel from source text"),
        }
    }
}

fn reductions(pass: &Pass) -> String {
    let (rows, row) = pass.shape.split_at(pass.row_axes().end);
    let reductions = match (pass.kernel.reducers.len(), pass.kernel.stages()) {
        (1, _) => "1 reduction".to_owned(),
        (count, 1) => format!("{count} reductions"),
        (count, stages) => format!("{count} reductions in {stages} stages"),
    };
    let each = if rows.is_empty() { String::new() } else { format!(" for each of {rows:?}") };
    format!("{reductions} of {row:?}{each}{}", if pass.kernel.per_row { "" } else { ", then a map" })
}

impl Step {
    /// The bytes that it reads and writes, counting each element once. `size` gives those of a buffer. An array that is indexed
    /// counts whole, unless the step is an update, in which each thread is taken to touch one element.
    pub(crate) fn traffic(&self, size: impl Fn(usize) -> usize) -> (usize, usize) {
        let (mut read, mut written) = (BTreeMap::<usize, usize>::new(), 0usize);
        for pass in self.passes() {
            for (operand, input) in pass.operands.iter().zip(&pass.kernel.inputs) {
                let Some(buffer) = operand.buffer else { continue };
                let bytes = read.entry(buffer).or_default();
                *bytes = bytes.saturating_add(operand.layout.places(&pass.shape).saturating_mul(input.ty().size()));
            }
            for (&buffer, ty) in pass.arrays.iter().zip(&pass.kernel.arrays) {
                let one_each = pass.shape.count().saturating_mul(ty.size()).min(size(buffer));
                match self {
                    Step::Update { written: own, .. } if own.contains(&buffer) => written += one_each,
                    Step::Update { .. } => _ = read.insert(buffer, one_each),
                    _ => _ = read.insert(buffer, usize::MAX),
                }
            }
            let outputs = pass.outputs.iter().zip(pass.kernel.result_types());
            written = outputs.fold(written, |all, (it, ty)| {
                all.saturating_add(it.layout.places(&pass.shape).saturating_mul(ty.size()))
            });
        }
        if let Step::Segments { table, .. } = self {
            read.insert(*table, usize::MAX);
        }
        if let Step::Kernel(_) | Step::Source(_) = self {
            self.each_read(|buffer| _ = read.insert(buffer, usize::MAX));
            self.each_write(|buffer, _| written += size(buffer));
        }
        let read = read.into_iter().fold(0usize, |all, (buffer, bytes)| all.saturating_add(bytes.min(size(buffer))));
        match self {
            Step::Map(_) | Step::Reduce(_) | Step::Update { .. } | Step::Kernel(_) | Step::Source(_) => (read, written),
            Step::Library { routine, output, .. } => (routine.bytes_read(), size(*output)),
            _ => (read, size(self.passes()[0].outputs[0].buffer)),
        }
    }
}
