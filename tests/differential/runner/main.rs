//! Runs the generated programs on each backend. One that is absent is reported as ignored.
//!
//! `GPUARRAY_TEST_REQUIRE=opencl` makes its absence a failure instead, and `GPUARRAY_DEVICE` names the only one to run.

mod compare;
mod gradients;
mod inputs;
// A short run may leave some of it out.
#[allow(dead_code)]
mod library;
mod oracle;

#[allow(warnings, unused, arithmetic_overflow, overflowing_literals, unconditional_panic, clippy::all)]
mod generated {
    use gpuarray::glam;
    use gpuarray::prelude::*;
    use num_traits::Float as _;

    use crate::compare::Group;
    use crate::gradients::Smooth;
    use crate::inputs::{Row, Wrapped};
    use crate::library::*;

    include!(concat!(env!("OUT_DIR"), "/programs.rs"));
}

use std::sync::Mutex;
use std::{env, thread};

use fastrand::Rng;
use gpuarray::Device;
use gpuarray_cpu::{Cpu, Engine};
use libtest_mimic::{Arguments, Failed, Trial};

use compare::{Group, Tally};
use inputs::Row;

/// A trace, unoptimised, keeps every temporary of a program on the stack.
const STACK: usize = 64 << 20;

/// The failures of a group's programs. Inputs and captures follow from a program's seed, whichever group it is in.
fn check(dev: &Device, group: fn(&Device, Row) -> Group, tally: &mut Tally) -> Vec<String> {
    // A capture can decide which checks a kernel has, and only the CPU backend makes a new one quickly.
    let rounds = if dev.info().backend == gpuarray::BackendKind::Cpu { 4 } else { 1 };
    let captures = (0..rounds).map(|round| Row::draw(&mut Rng::with_seed(round)));
    let groups: Vec<_> = captures.map(|c| (c, group(dev, c))).collect();
    let failure = |(which, &(seed, source)): (usize, &(u64, &str))| {
        let mut rng = Rng::with_seed(seed);
        groups.iter().find_map(|(c, group)| {
            let difference = group.compare(dev, which, &mut rng, tally).err()?;
            Some(format!("GPUARRAY_TEST_SEED={seed} GPUARRAY_TEST_PROGRAMS=1: {difference}\nc = {c:?}\n{source}\n"))
        })
    };
    groups[0].1.programs.iter().enumerate().filter_map(failure).collect()
}

fn check_all(dev: &Device) -> Result<(), Failed> {
    let waiting = Mutex::new(generated::GROUPS.iter());
    let next = || waiting.lock().expect("taking a group does not panic").next();
    let work = || {
        let mut tally = Tally::default();
        let failures: Vec<_> = std::iter::from_fn(next).flat_map(|&group| check(dev, group, &mut tally)).collect();
        (tally, failures)
    };
    let (tallies, failures): (Vec<_>, Vec<_>) = thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work).expect("a thread starts");
        let threads: Vec<_> = (0..thread::available_parallelism().map_or(1, usize::from)).map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().expect("the library does not panic")).unzip()
    });
    let (values, panics) = tallies.iter().fold((0, 0), |sum, tally| (sum.0 + tally.values, sum.1 + tally.panics));
    eprintln!("{dev}: {values} values and {panics} panics agree");
    match failures.concat() {
        failures if failures.is_empty() => Ok(()),
        failures => Err(format!("{} program(s) differ on {dev}:\n{}", failures.len(), failures.join("\n")).into()),
    }
}

fn check_gradients(dev: &Device) -> Result<(), Failed> {
    for &(seed, source, smooth) in generated::SMOOTH {
        let difference = gradients::compare(dev, seed, smooth).unwrap_or_else(|error| Some(error.to_string()));
        difference
            .map_or(Ok(()), |it| Err(format!("GPUARRAY_TEST_SEED={seed} GPUARRAY_TEST_PROGRAMS=1: {it}\n{source}")))?;
    }
    Ok(())
}

fn main() {
    // These kernels are never wanted again, and PoCL would take twice as long to give an image of each.
    // SAFETY: there is no other thread yet.
    unsafe { env::set_var("GPUARRAY_CACHE_DIR", if cfg!(windows) { "NUL" } else { "/dev/null" }) };
    oracle::install();
    let (chosen, required) = (env::var("GPUARRAY_DEVICE").ok(), env::var("GPUARRAY_TEST_REQUIRE").unwrap_or_default());
    let names = chosen.as_deref().map_or(vec!["cpu", "interpreted", "native", "opencl", "cuda"], |name| vec![name]);
    let trials = names.into_iter().flat_map(|name| {
        let device = match name {
            "interpreted" => Ok(Device::new(Cpu::with_engine(Engine::Interpreter))),
            "native" => Ok(Device::new(Cpu::with_engine(Engine::Native))),
            _ => gpuarray::open_device(name).map_err(|error| error.to_string()),
        };
        let is_required = chosen.is_some() || required.split(',').any(|required| required == name);
        let skipped = device.as_ref().err().filter(|_| !is_required);
        if let Some(reason) = skipped {
            eprintln!("skipped {name}: {reason}");
        }
        let ignored = skipped.is_some();
        let again = device.clone();
        let values = Trial::test(format!("{name}_computes_what_rust_does"), move || check_all(&device?));
        let gradients = Trial::test(format!("{name}_has_the_right_gradients"), move || check_gradients(&again?));
        [values, gradients].map(|trial| trial.with_ignored_flag(ignored))
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}
