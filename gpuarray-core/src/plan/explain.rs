//! A plan as text, for `Expr::explain`.

use std::fmt::Write;

use super::group::{Group, Purpose, Reason};
use super::{Outline, Plan, Schedule, Statement};
use crate::device::{Device, Explained};
use crate::step::Step;
use crate::{Error, Result};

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
        let ((read, written), lines) = (step.traffic(|buffer| sizes[buffer]), source_lines(&statement.outline, group));
        let _ = writeln!(text, "step {}: {step}; reads {read} bytes, writes {written}", k + 1);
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
