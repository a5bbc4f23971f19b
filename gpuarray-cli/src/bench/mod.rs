//! `gpuarray bench`.

mod axes;
pub mod first_call;
mod inputs;
mod programs;
mod routines;
mod rows;
mod sequences;
mod statements;
pub mod sweep;
mod tiled;
mod transfers;
mod works;

use std::cell::Cell;
use std::io::{Write, stdout};
use std::time::Instant;

use gpuarray::{BackendKind, Device};
use serde_json::json;

use crate::Verdict;
use crate::filters::Filters;

type Row = fn(&Bench) -> gpuarray::Result<Measured>;

const LARGE_CALLS: u32 = 10;

/// What one row found.
struct Measured {
    microseconds: f64,
    /// Each input read once, and each output written once.
    bytes: usize,
    /// What was wrong with the result, if anything was.
    wrong: Option<String>,
}

/// A device, and the size of problem that suits it.
struct Bench<'a> {
    dev: &'a Device,
    /// The elements in a large array: a power of four.
    n: usize,
    /// The microseconds that the first call of the latest row took, with its compiles.
    first_run: Cell<f64>,
}

impl Bench<'_> {
    fn new(dev: &Device) -> Bench<'_> {
        Bench { dev, n: problem_size(dev), first_run: Cell::new(f64::NAN) }
    }

    /// The median, over five batches after a warm-up, of the wall clock around `calls` calls and one
    /// synchronisation, in microseconds a call. Also gives the last result.
    fn time<R>(&self, calls: u32, call: impl FnMut() -> gpuarray::Result<R>) -> gpuarray::Result<(f64, R)> {
        self.time_batches(5, calls, call)
    }

    fn time_batches<R>(
        &self,
        batches: usize,
        calls: u32,
        mut call: impl FnMut() -> gpuarray::Result<R>,
    ) -> gpuarray::Result<(f64, R)> {
        let start = self.dev.synchronize().map(|()| Instant::now())?;
        let mut result = call()?;
        self.first_run.set(self.dev.synchronize().map(|()| start.elapsed().as_secs_f64() * 1e6)?);
        let mut batch = |calls: u32| {
            let start = Instant::now();
            for _ in 0..calls {
                result = call()?;
            }
            self.dev.synchronize().map(|()| start.elapsed().as_secs_f64() * 1e6 / f64::from(calls))
        };
        batch(1)?;
        let times = (0..batches).map(|_| batch(calls)).collect::<Result<_, _>>()?;
        Ok((median(times), result))
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// 2^28 on a GPU with room for the largest row, which holds four arrays of that many `f32`; else less.
fn problem_size(device: &Device) -> usize {
    let info = device.info();
    let fits = |n: &usize| {
        info.memory.is_none_or(|memory| 24 * n <= memory) && info.max_allocation.is_none_or(|most| 4 * n <= most)
    };
    (8..=if info.is_gpu { 14 } else { 12 }).rev().map(|power| 1 << (2 * power)).find(fits).unwrap_or(1 << 16)
}

pub fn run(device: &Device, filters: &Filters, as_json: bool) -> Verdict {
    let in_cuda_c = if device.info().backend == BackendKind::Cuda { &tiled::IN_CUDA_C[..] } else { &[] };
    let groups = [
        &rows::ALL[..],
        &statements::ALL,
        &axes::ALL,
        &sequences::ALL,
        &routines::ALL,
        &programs::ALL,
        &tiled::ALL,
        in_cuda_c,
        &transfers::ALL,
        &first_call::ALL,
    ];
    let all = || groups.into_iter().flatten();
    if let Some(filter) = filters.unmatched(all().map(|(name, _)| *name)) {
        let names: Vec<_> = all().map(|(name, _)| *name).collect();
        return Err(format!("no row has `{filter}` in its name; the rows are {}", names.join(", ")).into());
    }
    let (bench, mut out) = (Bench::new(device), stdout());
    if !as_json {
        writeln!(
            out,
            "{device}, N = 2^{}\n\n{:<28}{:>12}{:>10}{:>10}  result",
            bench.n.ilog2(),
            "row",
            "time (us)",
            "GB/s",
            "of copy"
        )?;
    }
    let (mut records, mut copy_rate, mut all_right) = (Vec::new(), None, true);
    // The copy comes first and always runs, as the yardstick.
    for (name, row) in all().filter(|(name, _)| *name == "copy" || filters.choose(name)) {
        let Measured { microseconds, bytes, wrong } = row(&bench)?;
        device.trim();
        let rate = bytes as f64 / microseconds / 1e3;
        let share = rate / *copy_rate.get_or_insert(rate);
        all_right &= wrong.is_none();
        if !as_json {
            let result = wrong.as_ref().map_or("right".to_owned(), |wrong| format!("WRONG: {wrong}"));
            writeln!(out, "{name:<28}{microseconds:>12.1}{rate:>10.1}{:>9.0}%  {result}", 100.0 * share)?;
        }
        records.push(json!({ "name": name, "microseconds": microseconds, "first_run_microseconds": bench.first_run.replace(f64::NAN), "gigabytes_per_second": rate, "share_of_copy": share, "correct": wrong.is_none() }));
    }
    if as_json {
        let info = device.info();
        writeln!(
            out,
            "{}",
            json!({ "device": info.name, "model": info.model, "driver": info.driver, "n": bench.n, "rows": records })
        )?;
    }
    Ok(all_right)
}
