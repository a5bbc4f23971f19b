//! DLPack in and out, on the CPU, or on the CUDA device that `GPUARRAY_DEVICE` names.

mod exports;
mod imports;
mod peer;

use gpuarray::{Device, Result};

fn device() -> Device {
    gpuarray::open_device(&std::env::var("GPUARRAY_DEVICE").unwrap_or("cpu".to_owned())).unwrap()
}

#[track_caller]
fn expect_refusal<T>(outcome: Result<T>, words: &str) {
    let message = outcome.err().expect("the call fails").to_string();
    assert!(message.contains(words), "{message}");
}
