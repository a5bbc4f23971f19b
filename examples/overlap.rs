//! Sends a large data set through the device in chunks, first with each stage waiting for the one before, and
//! then with uploads, kernels and downloads overlapped on streams.
//!
//! `cargo run --release --example overlap`. A GPU has an engine for each of the three, so it gains; a CPU does not.

#[path = "support/exit.rs"]
mod exit;

use std::collections::VecDeque;
use std::error::Error;
use std::process::ExitCode;
use std::thread;
use std::time::Instant;

use gpuarray::prelude::*;
use gpuarray::{Pending, Result};

const CHUNKS: usize = 64;
/// One for each stage, and one so that no engine waits for the host.
const STREAMS: usize = 4;
const ECCENTRICITY: f32 = 0.8;

/// Solves Kepler's equation, `E - e sin E = M`, for a body's place on its orbit.
#[device]
fn eccentric_anomaly(mean_anomaly: f32) -> f32 {
    let mut anomaly = mean_anomaly;
    for _ in 0..80 {
        anomaly = mean_anomaly + ECCENTRICITY * anomaly.sin();
    }
    anomaly
}

/// Waits for the upload, but not for the kernel.
fn solve(dev: &Device, chunk: &[f32]) -> Result<GpuArray<f32, 1>> {
    GpuArray::from_slice(dev, [chunk.len()], chunk)?.map(func!(eccentric_anomaly)).eval()
}

fn in_turn(dev: &Device, input: &[f32], output: &mut [f32], chunk: usize) -> Result<()> {
    input.chunks(chunk).zip(output.chunks_mut(chunk)).try_for_each(|(from, to)| solve(dev, from)?.copy_to(to))
}

/// The same loop on several threads. With a stream each, one thread's copy waits for no other's kernel.
fn on_threads(dev: &Device, input: &[f32], output: &mut [f32], chunk: usize) -> Result<()> {
    let share = input.len().div_ceil(STREAMS);
    thread::scope(|scope| {
        let parts = input.chunks(share).zip(output.chunks_mut(share));
        let threads: Vec<_> = parts
            .map(|(from, to)| scope.spawn(move || dev.new_stream()?.scope(|| in_turn(dev, from, to, chunk))))
            .collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("the thread does not panic"))
    })
}

/// Gives `take` each chunk's result as a new `Vec`, and waits for each before the next begins.
fn with_to_vec(dev: &Device, input: &[f32], chunk: usize, mut take: impl FnMut(Vec<f32>)) -> Result<()> {
    input.chunks(chunk).try_for_each(|from| solve(dev, from)?.to_vec().map(&mut take))
}

/// The same on one thread that waits only for the oldest of several reads.
fn with_read_async(dev: &Device, input: &[f32], chunk: usize, mut take: impl FnMut(Vec<f32>)) -> Result<()> {
    let streams = (0..STREAMS).map(|_| dev.new_stream()).collect::<Result<Vec<_>>>()?;
    let mut reads: VecDeque<Pending<Vec<f32>>> = VecDeque::new();
    for (from, stream) in input.chunks(chunk).zip(streams.iter().cycle()) {
        reads.push_back(stream.scope(|| solve(dev, from)?.read_async())?);
        if reads.len() == STREAMS {
            take(reads.pop_front().expect("there are reads").wait()?);
        }
    }
    reads.into_iter().try_for_each(|read| read.wait().map(&mut take))
}

/// The milliseconds of the best of three runs.
fn time(mut run: impl FnMut() -> Result<()>) -> Result<f64> {
    (0..3).try_fold(f64::INFINITY, |best, _| {
        let start = Instant::now();
        run().map(|()| best.min(start.elapsed().as_secs_f64() * 1e3))
    })
}

fn anomalies(dev: &Device, len: usize) -> Result<PinnedVec<f32>> {
    let mut input = PinnedVec::zeros(dev, len)?;
    GpuArray::<f32, 1>::linspace(dev, 0.0, 3.0, len)?.copy_to(&mut input)?;
    Ok(input)
}

fn run() -> Result<(), Box<dyn Error>> {
    let dev = gpuarray::device()?;
    let chunk = if dev.info().is_gpu { 1 << 21 } else { 1 << 10 };
    let input = anomalies(&dev, CHUNKS * chunk)?;
    let (mut expected, mut output) = (PinnedVec::zeros(&dev, input.len())?, PinnedVec::zeros(&dev, input.len())?);
    println!("{CHUNKS} chunks of {} KiB, on {dev}\n", size_of::<f32>() * chunk / 1024);

    let before = time(|| in_turn(&dev, &input, &mut expected, chunk))?;
    let after = time(|| on_threads(&dev, &input, &mut output, chunk))?;
    println!(
        "into pinned memory  in turn {before:7.1} ms   on {STREAMS} threads   {after:7.1} ms   {:.1} times as fast",
        before / after
    );

    let (mut lasts, mut async_lasts) = (Vec::new(), Vec::new());
    let before = time(|| with_to_vec(&dev, &input, chunk, |result| lasts.push(result[chunk - 1])))?;
    let after = time(|| with_read_async(&dev, &input, chunk, |result| async_lasts.push(result[chunk - 1])))?;
    println!(
        "into new vectors    in turn {before:7.1} ms   by read_async  {after:7.1} ms   {:.1} times as fast",
        before / after
    );
    if *output != *expected || async_lasts != lasts {
        return Err("overlapping changed the results".into());
    }
    Ok(())
}

fn main() -> ExitCode {
    exit::with(run())
}

#[cfg(all(test, feature = "cpu"))]
mod tests {
    use super::*;

    #[test]
    fn both_overlapped_loops_solve_keplers_equation_in_order() -> Result<()> {
        let dev = gpuarray::open_device("cpu")?;
        let (input, mut threaded, mut read) = (anomalies(&dev, 1001)?, vec![0.0; 1001], Vec::new());
        on_threads(&dev, &input, &mut threaded, 64)?;
        with_read_async(&dev, &input, 64, |result| read.extend(result))?;
        assert_eq!(read, threaded);
        assert!(input.iter().zip(read).all(|(mean, found)| (found - ECCENTRICITY * found.sin() - mean).abs() < 1e-5));
        Ok(())
    }
}
