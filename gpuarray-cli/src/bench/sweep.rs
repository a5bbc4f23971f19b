//! `gpuarray bench --sweep`: looks for the shapes, layouts and element types on which a kind of work is slow.

use std::io::{Write, stdout};
use std::sync::Mutex;
use std::thread;

use gpuarray::{Device, Result, f16};
use serde_json::json;

use super::works::{Item, Operands, Work, flat_input};
use super::{Bench, median, rows};
use crate::Verdict;
use crate::filters::Filters;

/// The share of a copy's bandwidth under which a case is a cliff.
const FLOOR: f64 = 0.7;

struct Case {
    /// The work and the element type.
    kind: String,
    /// The layout and the shape.
    variation: String,
    share: f64,
    wrong: Option<String>,
}

impl Case {
    fn name(&self) -> String {
        format!("{} {}", self.kind, self.variation)
    }
}

/// Each layout, with its shapes of about `1 << power` elements and the offset of its views.
fn layouts(power: u32) -> Vec<(&'static str, [usize; 2], usize)> {
    let even = |k: u32| [1 << k, 1 << (power - k)];
    let odd = |k: u32| {
        let short: usize = (1 << k.min(power - k)) + 1;
        let long = ((1 << power) / short - 1) | 1;
        if 2 * k < power { [short, long] } else { [long, short] }
    };
    // The other layouts take the shapes near each end, where the strategies change, and a few between.
    let mut some: Vec<u32> =
        [1, 2, 4, 6, 9, 13].into_iter().filter(|k| 2 * k <= power).flat_map(|k| [k, power - k]).collect();
    some.sort_unstable();
    some.dedup();
    let dense = (0..=power).map(|k| ("dense", even(k), 0));
    dense.chain(some.iter().map(|&k| ("odd", odd(k), 0))).chain(some.iter().map(|&k| ("offset", even(k), 1))).collect()
}

/// Checks every work, which compiles its kernels too, on as many threads as the device has memory for.
fn check_all(bench: &Bench, works: &[(String, String, Work)]) -> Result<Vec<Option<String>>> {
    let room = bench.dev.info().memory.map_or(1, |memory| memory / (16 * bench.n));
    let mut found: Vec<Result<Option<String>>> = vec![Ok(None); works.len()];
    let queue = Mutex::new(works.iter().zip(&mut found));
    let next = || queue.lock().expect("taking a work does not panic").next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from).min(room).max(1) {
            scope.spawn(|| std::iter::from_fn(next).for_each(|((.., work), found)| *found = (work.check)()));
        }
    });
    found.into_iter().collect()
}

fn cases_of<T: Item>(bench: &Bench, filters: &Filters, copy_rate: f64) -> Result<Vec<Case>> {
    // Smaller elements come in greater numbers, so that no input fits in a cache.
    let len = bench.n / size_of::<T>().min(4);
    let flat = [flat_input::<T>(bench, 1, len + 1)?, flat_input::<T>(bench, 2, len + 1)?];
    let mut works = Vec::new();
    for (layout, shape, offset) in layouts(len.ilog2()) {
        for work in (Operands { flat: flat.clone(), shape, offset }).works() {
            // Adding equal shapes is the same whatever they are.
            if work.name != "add" || shape[0].min(shape[1]).ilog2() == 1 {
                works.push((format!("{} {}", work.name, T::NAME), format!("{layout} {}x{}", shape[0], shape[1]), work));
            }
        }
    }
    works.retain(|(kind, variation, _)| filters.choose(&format!("{kind} {variation}")));
    let wrongs = check_all(bench, &works)?;
    // Each work's batches are timed in passes of their own, so that one stall of the machine spoils only one.
    let pass = |_| works.iter().map(|(.., work)| (work.time)(bench)).collect::<Result<Vec<f64>>>();
    let passes = (0..5).map(pass).collect::<Result<Vec<_>>>()?;
    let times: Vec<f64> = (0..works.len()).map(|k| median(passes.iter().map(|pass| pass[k]).collect())).collect();
    let timed = |(((kind, variation, work), wrong), time): (((_, _, Work), _), f64)| Case {
        kind,
        variation,
        share: work.bytes as f64 / time / copy_rate,
        wrong,
    };
    let cases = works.into_iter().zip(wrongs).zip(times).map(timed).collect();
    bench.dev.trim();
    Ok(cases)
}

pub fn run(device: &Device, filters: &Filters, as_json: bool) -> Verdict {
    let (bench, mut out) = (Bench::new(device), stdout());
    let copy = rows::copy(&bench)?;
    let copy_rate = copy.bytes as f64 / copy.microseconds;
    let mut cases = Vec::new();
    let types = [cases_of::<f32>, cases_of::<u8>, cases_of::<f16>, cases_of::<[f32; 3]>, cases_of::<f64>];
    for of_type in &types[..types.len() - usize::from(!device.info().has_f64)] {
        cases.extend(of_type(&bench, filters, copy_rate)?);
    }
    let names: Vec<_> = cases.iter().map(Case::name).collect();
    if let Some(filter) = filters.unmatched(names.iter().map(String::as_str)) {
        return Err(format!("no case has `{filter}` in its name, which reads like `sum_axis0 f32 dense 2x512`").into());
    }
    let all_right = cases.iter().all(|case| case.wrong.is_none());
    if as_json {
        let record =
            |case: &Case| json!({ "name": case.name(), "share_of_copy": case.share, "correct": case.wrong.is_none() });
        let (info, records) = (device.info(), cases.iter().map(record).collect::<Vec<_>>());
        writeln!(
            out,
            "{}",
            json!({ "device": info.name, "model": info.model, "driver": info.driver, "n": bench.n, "cases": records })
        )?;
        return Ok(all_right);
    }

    writeln!(out, "{device}, copy at {:.0} GB/s\n", copy_rate / 1e3)?;
    writeln!(out, "{:<24}{:>6}{:>11}{:>8}{:>7}  slowest case", "work", "cases", "under 70%", "median", "worst")?;
    let mut sorted: Vec<&Case> = cases.iter().collect();
    sorted.sort_by(|a, b| a.kind.cmp(&b.kind).then(a.share.total_cmp(&b.share)));
    for kind in sorted.chunk_by(|a, b| a.kind == b.kind) {
        let (worst, under) = (kind[0], kind.iter().filter(|case| case.share < FLOOR).count());
        let [middle, least] = [kind[kind.len() / 2], worst].map(|case| 100.0 * case.share);
        writeln!(
            out,
            "{:<24}{:>6}{under:>11}{middle:>7.0}%{least:>6.0}%  {}",
            worst.kind,
            kind.len(),
            worst.variation
        )?;
    }
    for case in &cases {
        if let Some(wrong) = &case.wrong {
            writeln!(out, "WRONG: {} {}: {wrong}", case.kind, case.variation)?;
        }
    }
    let under = cases.iter().filter(|case| case.share < FLOOR).count();
    writeln!(out, "\n{under} of {} cases are under 70% of the copy's bandwidth", cases.len())?;
    Ok(all_right)
}
