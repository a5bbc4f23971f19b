//! `gpuarray check`.

use std::io::{Write, stdout};
use std::time::Instant;

use gpuarray::Device;
use gpuarray_conformance::{Case, Outcome};
use indicatif::{ProgressBar, ProgressStyle};

use crate::Verdict;
use crate::filters::Filters;

fn chosen(filters: &Filters) -> Vec<Case> {
    gpuarray_conformance::cases("").into_iter().filter(|case| filters.choose(case.name())).collect()
}

pub fn list(filters: &Filters) -> Verdict {
    chosen(filters).iter().try_for_each(|case| writeln!(stdout(), "{}", case.name()))?;
    Ok(true)
}

pub fn run(device: &Device, filters: &Filters, serial: bool) -> Verdict {
    let cases = chosen(filters);
    if let Some(filter) = filters.unmatched(cases.iter().map(Case::name)) {
        return Err(
            format!("no case has `{filter}` in its name; names look like `reductions::init_enters_once`").into()
        );
    }
    writeln!(stdout(), "Checking {device} with {} cases", cases.len())?;
    let bar = ProgressBar::new(cases.len() as u64)
        .with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}")?);
    let (start, mut written) = (Instant::now(), Ok(()));
    let (mut passed, mut failed, mut skipped) = (0, 0, 0);
    let mut report = |case: &Case, outcome| {
        let name = case.name();
        let (count, line) = match outcome {
            // With no terminal for the bar, a line for each case is the progress.
            Outcome::Passed => (&mut passed, bar.is_hidden().then(|| format!("ok      {name}"))),
            Outcome::Skipped(reason) => (&mut skipped, Some(format!("skipped {name}: {reason}"))),
            Outcome::Failed(reason) => (&mut failed, Some(format!("FAILED  {name}: {reason}"))),
            other => (&mut failed, Some(format!("FAILED  {name}: {other:?}"))),
        };
        *count += 1;
        if let (Some(line), Ok(())) = (line, &written) {
            written = bar.suspend(|| writeln!(stdout(), "{line}"));
        }
        bar.set_message(name.to_owned());
        bar.inc(1);
    };
    for batch in cases.chunks(if serial { 1 } else { cases.len() }) {
        gpuarray_conformance::run(device, batch, &mut report);
    }
    bar.finish_and_clear();
    written?;
    let (stats, seconds) = (device.stats(), start.elapsed().as_secs_f64());
    writeln!(stdout(), "{} kernels compiled and {} loaded, in {seconds:.1} s", stats.compiles, stats.cache_hits)?;
    writeln!(stdout(), "{passed} passed, {failed} failed, {skipped} skipped")?;
    Ok(failed == 0)
}
