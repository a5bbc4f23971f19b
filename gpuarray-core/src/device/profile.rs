//! What some work cost, by source line, as a table and as a timeline.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use miniserde::{Serialize, json};

use crate::{Error, Result};

/// The events that a timeline keeps. The table counts them all.
const MAX_SPANS: usize = 200_000;

/// A file and a line of the user's program, or `None` for work of our own that no line asked for.
pub(super) type Line = Option<(&'static str, u32)>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Activity {
    /// A step, with so many launches.
    Launch(u64),
    Copy,
    Compile,
}

#[derive(Clone)]
pub(super) struct Span {
    pub activity: Activity,
    pub name: String,
    pub line: Line,
    pub bytes: usize,
    /// The number of its stream, or `None` if the host waited for it.
    pub queue: Option<usize>,
    pub start: Duration,
    pub duration: Duration,
}

/// An event of the trace format. `ph` is "X" for a span, and "M" for the name of a track or of the device.
#[derive(Default, Serialize)]
struct TraceEvent {
    ph: &'static str,
    name: String,
    cat: &'static str,
    pid: usize,
    tid: usize,
    ts: f64,
    dur: f64,
    args: BTreeMap<&'static str, String>,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    launches: u64,
    time: Duration,
    bytes: u128,
    compile_time: Duration,
    copies: u64,
    copied_bytes: u128,
    copy_time: Duration,
}

/// What [`Device::profile`](crate::Device::profile) measured. It prints as a table with a row for each source line, the
/// costliest first.
#[derive(Clone)]
pub struct Profile {
    device: String,
    lines: BTreeMap<Line, Totals>,
    total: Totals,
    spans: Vec<Span>,
    keeps_spans: bool,
    /// Why some times are missing.
    pub(super) failure: Option<Error>,
}

impl Profile {
    pub(super) fn new(device: String, keeps_spans: bool) -> Profile {
        Profile {
            device,
            lines: BTreeMap::new(),
            total: Totals::default(),
            spans: Vec::new(),
            keeps_spans,
            failure: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub(super) fn add(&mut self, span: &Span) {
        for totals in [self.lines.entry(span.line).or_default(), &mut self.total] {
            match span.activity {
                Activity::Launch(count) => {
                    totals.launches += count;
                    totals.time += span.duration;
                    totals.bytes += span.bytes as u128;
                }
                Activity::Copy => {
                    totals.copies += 1;
                    totals.copied_bytes += span.bytes as u128;
                    totals.copy_time += span.duration;
                }
                Activity::Compile => totals.compile_time += span.duration,
            }
        }
        if self.keeps_spans && self.spans.len() < MAX_SPANS {
            self.spans.push(span.clone());
        }
    }

    /// Writes a timeline of the first 200,000 steps, copies and compiles, in the JSON that Perfetto (`ui.perfetto.dev`) and
    /// Chrome's `about:tracing` open. It has a track for the host, and one for each stream.
    pub fn save_trace(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let failed =
            |error: io::Error| Error::file(format!("cannot save a trace to {}: {error}", path.display()), error.kind());
        File::create(path).and_then(|file| self.write_trace(BufWriter::new(file))).map_err(failed)
    }

    fn write_trace(&self, mut out: impl Write) -> io::Result<()> {
        let track = |span: &Span| span.queue.map_or(2, |queue| queue + 3);
        let tracks: BTreeMap<usize, Option<usize>> = self.spans.iter().map(|span| (track(span), span.queue)).collect();
        let naming = |what: &str, tid, name| TraceEvent {
            ph: "M",
            name: what.to_owned(),
            pid: 1,
            tid,
            args: [("name", name)].into(),
            ..TraceEvent::default()
        };
        let names = tracks
            .into_iter()
            .map(|(track, queue)| naming("thread_name", track, queue.map_or("host", |_| "stream").to_owned()));
        let spans = self.spans.iter().map(|span| {
            let (cat, launches) = match span.activity {
                Activity::Launch(count) => ("launch", count),
                Activity::Copy => ("copy", 0),
                Activity::Compile => ("compile", 0),
            };
            let [ts, dur] = [span.start, span.duration].map(|time| time.as_nanos() as f64 / 1e3);
            let args = [("launches", launches.to_string()), ("bytes", span.bytes.to_string())].into();
            TraceEvent {
                ph: "X",
                name: format!("{} {}", label(span.line), span.name),
                cat,
                pid: 1,
                tid: track(span),
                ts,
                dur,
                args,
            }
        });
        write!(out, "[{}", json::to_string(&naming("process_name", 1, self.device.clone())))?;
        names.chain(spans).try_for_each(|event| write!(out, ",\n{}", json::to_string(&event)))?;
        writeln!(out, "]").and_then(|()| out.flush())
    }
}

fn label(line: Line) -> String {
    line.map_or("(gpuarray)".to_owned(), |(file, line)| format!("{file}:{line}"))
}

/// A quantity in the largest of some units, a thousand apart, that leaves it at least 1.
fn scaled(value: f64, units: [&str; 4]) -> String {
    let unit = (0..units.len()).rfind(|&k| value >= 1e3f64.powi(k as i32));
    unit.map_or("-".to_owned(), |k| format!("{:.*} {}", usize::from(k > 0), value / 1e3f64.powi(k as i32), units[k]))
}

impl Totals {
    fn cells(&self, label: String) -> [String; 9] {
        let time = |time: Duration| scaled(time.as_nanos() as f64, ["ns", "us", "ms", "s"]);
        let bytes = |bytes: u128| scaled(bytes as f64, ["B", "kB", "MB", "GB"]);
        let rate = if self.time.is_zero() {
            "-".to_owned()
        } else {
            format!("{:.1}", self.bytes as f64 / self.time.as_nanos() as f64)
        };
        let (launches, copies) = (self.launches.to_string(), self.copies.to_string());
        [
            label,
            launches,
            time(self.time),
            bytes(self.bytes),
            rate,
            time(self.compile_time),
            copies,
            bytes(self.copied_bytes),
            time(self.copy_time),
        ]
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::from_iter(&self.lines);
        lines.sort_by_key(|(_, totals)| std::cmp::Reverse(totals.time + totals.copy_time));
        let heads =
            ["line", "launches", "device time", "bytes", "GB/s", "compile time", "copies", "copied", "copy time"];
        let mut rows = vec![heads.map(str::to_owned)];
        rows.extend(lines.into_iter().map(|(&line, totals)| totals.cells(label(line))));
        rows.push(self.total.cells("total".to_owned()));
        let widths: [usize; 9] =
            std::array::from_fn(|k| rows.iter().map(|row| row[k].chars().count()).max().unwrap_or(0));
        write!(f, "Profile of {}", self.device)?;
        for row in rows {
            write!(f, "\n{:<1$}", row[0], widths[0])?;
            row.iter().zip(widths).skip(1).try_for_each(|(cell, width)| write!(f, "  {cell:>width$}"))?;
        }
        self.failure.iter().try_for_each(|error| write!(f, "\nSome work was not timed: {error}"))
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
