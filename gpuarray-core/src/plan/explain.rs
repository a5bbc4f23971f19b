//! A plan as text, for `Expr::explain`.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::group::{Group, Purpose, Reason};
use super::{Outline, Plan, Schedule, Statement};
use crate::device::{Device, Explained};
use crate::step::{Lines, Pass, Step};
use crate::{Error, Result};

fn summary(step: &Step) -> String {
    match step {
        Step::Map(passes) => {
            let shapes: Vec<String> = passes.iter().map(|pass| format!("{:?}", pass.shape)).collect();
            format!("map over {}", shapes.join(" and "))
        }
        Step::Reduce(pass) => reductions(pass),
        Step::Scan { pass, lines: Lines { length, inner }, .. } => {
            format!("scan of {} in lines of {length} that step by {inner}", pass.shape.count())
        }
        Step::Compact(pass) => format!("compaction of {}", pass.shape.count()),
        Step::Count { pass, bins } => format!("count of {} into {bins} bins", pass.shape.count()),
        Step::Sort { pass, length, .. } => format!("sort of {} in rows of {length}", pass.shape.count()),
        Step::Library { routine, .. } => routine.to_string(),
        Step::Update { .. } | Step::Kernel(_) | Step::Source(_) => unreachable!("an expression has no such step"),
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

/// The bytes that a step reads and writes, counting each element once. `sizes` has those of each buffer.
fn traffic(step: &Step, sizes: &[usize]) -> (usize, usize) {
    let (mut read, mut written) = (BTreeMap::<usize, usize>::new(), 0usize);
    for pass in step.passes() {
        for (operand, input) in pass.operands.iter().zip(&pass.kernel.inputs) {
            let Some(buffer) = operand.buffer else { continue };
            let bytes = read.entry(buffer).or_default();
            *bytes = bytes.saturating_add(operand.layout.places(&pass.shape).saturating_mul(input.ty().size()));
        }
        read.extend(pass.arrays.iter().map(|&buffer| (buffer, usize::MAX)));
        let outputs = pass.outputs.iter().zip(pass.kernel.result_types());
        written = outputs
            .fold(written, |all, (it, ty)| all.saturating_add(it.layout.places(&pass.shape).saturating_mul(ty.size())));
    }
    let read = read.into_iter().fold(0usize, |all, (buffer, bytes)| all.saturating_add(bytes.min(sizes[buffer])));
    match step {
        Step::Map(_) | Step::Reduce(_) => (read, written),
        Step::Library { routine, output, .. } => (routine.bytes_read(), sizes[*output]),
        _ => (read, sizes[step.passes()[0].outputs[0].buffer]),
    }
}

/// The user's lines that a group computes, as `src/main.rs:3, 5; src/lib.rs:7`.
fn source_lines(outline: &Outline, group: &Group) -> String {
    let alone = if let Purpose::Alone(entry) = group.purpose { Some(entry) } else { None };
    let entries = group.computed.keys().map(|value| value.entry).chain(alone);
    let mut lines: Vec<_> =
        entries.filter_map(|entry| outline.entries[entry].at.0).map(|at| (at.file(), at.line())).collect();
    lines.sort_unstable();
    lines.dedup();
    let in_file = |lines: &[(&str, u32)]| {
        format!("{}:{}", lines[0].0, lines.iter().map(|(_, line)| line.to_string()).collect::<Vec<_>>().join(", "))
    };
    lines.chunk_by(|a, b| a.0 == b.0).map(in_file).collect::<Vec<_>>().join("; ")
}

pub(crate) fn explain(statement: &Statement, device: &Device) -> Result<String> {
    let schedule = Schedule::new(&statement.outline, device.abilities().costs);
    let Plan { steps, temporaries, .. } = schedule.lay_out(&statement.outline, &statement.dimensions);
    let inputs = statement.buffers.iter().flatten().map(|storage| storage.bytes());
    let sizes: Vec<usize> =
        inputs.chain(temporaries.iter().map(|(ty, count)| count.saturating_mul(ty.size()))).collect();
    // Such a plan could not run, and its launches are not worked out with care for overflow.
    const TOO_MANY: usize = 1 << 56;
    if let Some(&bytes) = sizes.iter().find(|&&bytes| bytes >= TOO_MANY)
        && steps.iter().any(|step| !matches!(step, Step::Map(_) | Step::Reduce(_)))
    {
        return Err(Error::out_of_memory(bytes, "no device has that much"));
    }
    let (mut text, mut sources, mut launches) = (String::new(), Vec::new(), 0);
    for (k, (step, group)) in steps.iter().zip(&schedule.groups).enumerate() {
        let ((read, written), lines) = (traffic(step, &sizes), source_lines(&statement.outline, group));
        let _ = writeln!(text, "step {}: {}; reads {read} bytes, writes {written}", k + 1, summary(step));
        if !lines.is_empty() {
            let _ = writeln!(text, "  from {lines}");
        }
        if group.reason != Reason::Result {
            let _ = writeln!(text, "  stored because {}", group.reason);
        }
        for Explained { strategy, source } in device.explain(step)? {
            let number = sources.iter().position(|known| *known == source).unwrap_or_else(|| {
                sources.push(source);
                sources.len() - 1
            });
            let _ = writeln!(text, "  kernel {}: {strategy}", number + 1);
            launches += 1;
        }
    }
    let mut text = format!("{launches} launch{} on {device}\n{text}", if launches == 1 { "" } else { "es" });
    for (k, source) in sources.iter().enumerate() {
        let _ = write!(text, "\n---- kernel {} ----\n{source}", k + 1);
    }
    Ok(text)
}
