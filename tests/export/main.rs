//! Exported programs, compiled by gcc with every warning an error, run on OpenCL and compared with plain Rust.

#[macro_use]
mod compiled;
#[macro_use]
mod agreement;

mod aggregates;
mod algorithms;
mod calls;
mod faults;
mod flow;
mod interface;
mod names;
mod numbers;
mod warnings;

fn main() {
    let modules = [
        aggregates::trials,
        algorithms::trials,
        calls::trials,
        faults::trials,
        flow::trials,
        interface::trials,
        names::trials,
        numbers::trials,
        warnings::trials,
    ];
    gpuarray_tests::optional::run(modules.map(|trials| trials()))
}
