//! Small operations without end leave the host's and the device's memory flat.
//!
//! A GPU runs a million. Elsewhere, where each takes far longer, `GPUARRAY_TEST_ROUNDS=25` asks for as many.

use std::sync::atomic::Ordering::Relaxed;

use gpuarray::Result;
use gpuarray::prelude::*;

#[path = "support/counting.rs"]
mod counting;

gpuarray_tests::trials! {
    small_operations_leave_memory_flat in ["cpu", "opencl", "cuda"];
}

fn main() {
    gpuarray_tests::optional::run([trials()])
}

/// The process's resident bytes, which take in the driver's own, or 0 where the system does not say.
fn resident() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    line.and_then(|line| line.trim_end_matches("kB").trim().parse().ok()).map_or(0, |kibibytes: usize| kibibytes << 10)
}

/// Makes `count` operations of every kind that keeps anything, on sizes and values that keep changing.
fn operate(dev: &Device, count: usize) -> Result<()> {
    let (mut total, ones) = (GpuArray::<u32, 1>::zeros(dev, [1024])?, GpuArray::<u32, 1>::ones(dev, [1024])?);
    for round in 1..=count as u32 / 40 {
        let (len, stream) = (1 + round as usize % 1024, dev.new_stream()?);
        for _ in 0..10 {
            total.assign(&total + &ones)?;
            total.assign(&total / &ones)?;
            (ones.slice(s![..len]) + round).eval()?;
        }
        let (mut part, event) = (GpuArray::from_slice(dev, [len], &[round; 1024][..len])?, stream.record()?);
        (0..4).try_for_each(|_| stream.scope(|| part.assign(broadcast!(|v| v + round, &part))))?;
        let reads = [stream.scope(|| part.read_async())?, total.read_async()?];
        assert_eq!(total.max().get()?, 10 * round);
        assert_eq!(reads.map(|read| read.wait().map(|values| values[len - 1])), [Ok(5 * round), Ok(10 * round)]);
        event.wait()?;
    }
    dev.synchronize()
}

fn small_operations_leave_memory_flat(backend: &str) -> Result<()> {
    // The heap is the whole process's.
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = gpuarray_core::__backend::lock(&TURN);
    let rounds: usize = std::env::var("GPUARRAY_TEST_ROUNDS").map_or(1, |text| text.parse().unwrap());
    let dev = gpuarray_tests::optional::device(backend);
    let count = rounds * if dev.info().is_gpu { 1_000_000 } else { 40_000 };
    let measure = || [counting::LIVE.load(Relaxed), resident(), dev.stats().bytes_in_use, dev.stats().bytes_pooled];
    operate(&dev, 41_000)?;
    let before = measure();
    operate(&dev, count)?;
    let after = measure();
    println!("{dev}: {count} operations took heap, resident, in use and pooled from {before:?} to {after:?}");
    // A few more blocks or queues may have been wanted at once. A byte for each operation would show.
    for ((before, after), slack) in before.into_iter().zip(after).zip([32 << 10, 4 << 20, 0, 64 << 10]) {
        assert!(after <= before + slack, "{dev} grew from {before} to {after}");
    }
    Ok(())
}
