//! The first call of a kernel in a new process: with nothing cached, and from the disk cache.

use std::error::Error;
use std::ffi::OsString;
use std::io::{Write, stdout};
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Instant;

use gpuarray::Device;
use serde_json::{Value, json};

use super::{Bench, Measured, Row, median, rows};
use crate::Verdict;

pub(super) const ALL: [(&str, Row); 2] =
    [("first_call", |bench| Ok(row(bench, false))), ("first_call_cached", |bench| Ok(row(bench, true)))];

const PROCESSES: usize = 3;

/// Must be read before any device is opened: Khronos's OpenCL loader cuts its list of drivers short in place.
pub static ENVIRONMENT: LazyLock<Vec<(OsString, OsString)>> = LazyLock::new(|| std::env::vars_os().collect());

/// Times one call of `black_scholes`. Making its inputs has loaded the compiler, if the cache was empty.
pub fn report(device: &Device) -> Verdict {
    let measured = rows::time_black_scholes(&Bench::new(device), |call| {
        device.synchronize()?;
        let start = Instant::now();
        let prices = call()?;
        device.synchronize().map(|()| (start.elapsed().as_secs_f64() * 1e6, prices))
    })?;
    let Measured { microseconds, bytes, wrong } = measured;
    writeln!(stdout(), "{}", json!({ "microseconds": microseconds, "bytes": bytes, "wrong": wrong }))?;
    Ok(true)
}

/// Runs `report` in a process whose caches, the driver's own too, are all in `folder`.
fn in_a_new_process(bench: &Bench, folder: &Path) -> Result<Measured, Box<dyn Error>> {
    let mut command = Command::new(std::env::current_exe()?);
    command.envs(ENVIRONMENT.iter().cloned());
    command.envs(["GPUARRAY_CACHE_DIR", "CUDA_CACHE_PATH", "POCL_CACHE_DIR"].map(|name| (name, folder.join(name))));
    let output = command.args(["first-call", "--device", &bench.dev.info().name]).output()?;
    let report: Value = serde_json::from_slice(&output.stdout).map_err(|_| String::from_utf8_lossy(&output.stderr))?;
    let number = |name: &str| report[name].as_f64().ok_or("the report lacks a number");
    let wrong = report["wrong"].as_str().map(str::to_owned);
    Ok(Measured { microseconds: number("microseconds")?, bytes: number("bytes")? as usize, wrong })
}

fn row(bench: &Bench, cached: bool) -> Measured {
    let all = || {
        let root = tempfile::tempdir()?;
        let run = |k: usize| in_a_new_process(bench, &root.path().join(if cached { 0 } else { k }.to_string()));
        // One more goes first to fill the cache.
        let runs = (usize::from(!cached)..=PROCESSES).map(run).collect::<Result<Vec<_>, _>>()?;
        let microseconds = median(runs.iter().rev().take(PROCESSES).map(|run| run.microseconds).collect());
        Ok(Measured { microseconds, bytes: runs[0].bytes, wrong: runs.into_iter().find_map(|run| run.wrong) })
    };
    all().unwrap_or_else(|error: Box<dyn Error>| Measured {
        microseconds: f64::NAN,
        bytes: 0,
        wrong: Some(format!("the new process failed: {error}")),
    })
}
