//! The conformance suite of gpuarray: cases that hold a device to what plain Rust computes.
//!
//! One line runs it all, on any device:
//!
//! ```no_run
//! gpuarray_conformance::assert_conforms(&gpuarray::device()?);
//! # Ok::<(), gpuarray::Error>(())
//! ```

mod compare;
mod groups;
mod oracle;
mod samples;

use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::thread;

use gpuarray::Device;

use compare::{Check, Stop};

/// One behaviour that every device must have.
pub struct Case {
    name: String,
    run: fn(&Device) -> Check,
    alone: bool,
}

/// How a case ended.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Outcome {
    /// The device agreed with plain Rust.
    Passed,
    /// The device lacks what the case needs, which is given.
    Skipped(String),
    /// What differed.
    Failed(String),
}

impl Case {
    /// Its group and its own name, as in `reductions::init_enters_once`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether nothing else may use the device while it runs, since it reads the counters or sets the limits.
    pub fn runs_alone(&self) -> bool {
        self.alone
    }

    /// Runs it on this thread.
    pub fn run(&self, device: &Device) -> Outcome {
        match panic::catch_unwind(AssertUnwindSafe(|| (self.run)(device))) {
            Ok(Ok(())) => Outcome::Passed,
            Ok(Err(Stop::Skip(reason))) => Outcome::Skipped(reason),
            Ok(Err(Stop::Fail(reason) | Stop::OutOfMemory(reason))) => Outcome::Failed(reason),
            Err(_) => Outcome::Failed("it panicked".to_owned()),
        }
    }
}

/// The cases whose names contain `filter`.
pub fn cases(filter: &str) -> Vec<Case> {
    groups::all().into_iter().filter(|case| case.name.contains(filter)).collect()
}

/// Runs `cases` on several threads, and calls `report` as each ends. Nothing else may use the device
/// meanwhile, since some cases read its counters.
pub fn run(device: &Device, cases: &[Case], report: impl FnMut(&Case, Outcome) + Send) {
    let report = Mutex::new(report);
    let run_one = |case: &Case| {
        let outcome = case.run(device);
        report.lock().expect("reporting does not panic")(case, outcome);
    };
    let shared = Mutex::new(cases.iter().filter(|case| !case.alone));
    let next = || shared.lock().expect("taking a case does not panic").next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| std::iter::from_fn(next).for_each(run_one));
        }
    });
    cases.iter().filter(|case| case.alone).for_each(run_one);
}

/// Runs the whole suite, printing the cases that it skips.
///
/// # Panics
///
/// If any case fails, with what differed in each.
pub fn assert_conforms(device: &Device) {
    let mut failures = Vec::new();
    run(device, &cases(""), |case, outcome| match outcome {
        Outcome::Passed => {}
        Outcome::Skipped(reason) => println!("skipped {}: {reason}", case.name),
        Outcome::Failed(reason) => failures.push(format!("{}: {reason}", case.name)),
    });
    assert!(failures.is_empty(), "{} case(s) failed on {device}:\n{}", failures.len(), failures.join("\n"));
}
