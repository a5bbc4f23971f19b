//! Each case of the conformance suite on each backend, as a test such as `cpu::reductions::init_enters_once`.
//!
//! `cuda_source` only compiles the kernels, and `replayed` runs loops and linear algebra on the CPU as a GPU would. `interpreted` and `native`
//! hold the CPU to one of its engines. `GPUARRAY_TEST_SAMPLE=2/10` takes, on all but `cpu` and `replayed`, the second of every ten cases.

use std::sync::{Arc, RwLock};

use gpuarray::Device;
use gpuarray_conformance::{Case, Outcome};
use gpuarray_cpu::{Cpu, Engine};
use gpuarray_tests::optional::{Trial, ignore, need, run, sample, trial};
use gpuarray_tests::{compile_only, watched_cpu};

fn trials(backend: &'static str, device: Result<Device, String>, takes: fn(&Case) -> bool) -> Vec<Trial> {
    let device = match device {
        Ok(device) => Arc::new(RwLock::new(device)),
        absent => return vec![trial(format!("{backend}::all_cases"), move || _ = need(backend, absent))],
    };
    let (which, of) = if ["cpu", "replayed"].contains(&backend) { (1, 1) } else { sample() };
    let cases = gpuarray_conformance::cases("").into_iter().filter(|case| takes(case) && !is_spared(backend, case));
    let mut cases: Vec<_> = cases.skip(which - 1).step_by(of).collect();
    // Those that must have the device to themselves hold up the others least at the end.
    cases.sort_by_key(|case| case.runs_alone());
    let each = cases.into_iter().map(|case| {
        let device = device.clone();
        trial(format!("{backend}::{}", case.name()), move || {
            let outcome = match case.runs_alone() {
                true => case.run(&device.write().unwrap()),
                false => case.run(&device.read().unwrap()),
            };
            match outcome {
                Outcome::Passed => Ok(()),
                Outcome::Skipped(reason) => ignore(reason),
                failed => Err(failed),
            }
        })
    });
    each.collect()
}

fn main() {
    // Every kernel is to be compiled, and PoCL would take twice as long to give an image of each.
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("GPUARRAY_CACHE_DIR", if cfg!(windows) { "NUL" } else { "/dev/null" }) };
    let real = ["cpu", "opencl", "cuda"]
        .map(|name| trials(name, gpuarray::open_device(name).map_err(|error| error.to_string()), |_| true));
    let imitated = [
        trials("interpreted", Ok(Device::new(Cpu::with_engine(Engine::Interpreter))), |_| true),
        trials("native", Ok(Device::new(Cpu::with_engine(Engine::Native))), |_| true),
        trials("replayed", Ok(watched_cpu::open_with_graphs(|_| Ok(()))), is_planned_for_gpus),
        trials("cuda_source", compile_only::open(false), |case| !is_planned_for_gpus(case)),
        compile_only::open(true)
            .map_or_else(|_| Vec::new(), |device| trials("cuda_source", Ok(device), is_planned_for_gpus)),
    ];
    run(real.into_iter().chain(imitated))
}

/// Whether a sample leaves a case out for its time. Of the accuracy of factorisations, it takes one type on each of two backends.
fn is_spared(backend: &str, case: &Case) -> bool {
    let is_kept =
        [("cpu", "<f64>"), ("replayed", "<C32>")].iter().any(|it| it.0 == backend && case.name().ends_with(it.1));
    sample().1 > 1 && case.name().starts_with("linalg::accuracy") && !is_kept
}

/// Whether a case's work is planned in another way for a GPU.
fn is_planned_for_gpus(case: &Case) -> bool {
    let group = case.name().split("::").next().unwrap_or_default();
    group.contains("loop") || group == "linalg" || case.name().contains("inside_a_loop")
}
