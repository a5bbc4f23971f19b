//! Copies between the host and the device.

use gpuarray::Result;
use gpuarray::prelude::*;

use super::inputs::{differs, input, noise, sample};
use super::{Bench, Measured, Row};

pub const ALL: [(&str, Row); 4] = [
    ("upload", |bench| upload(bench, &mut vec![0.0; bench.n])),
    ("download", |bench| download(bench, &mut vec![0.0; bench.n])),
    ("upload_pinned", |bench| upload(bench, &mut PinnedVec::zeros(bench.dev, bench.n)?)),
    ("download_pinned", |bench| download(bench, &mut PinnedVec::zeros(bench.dev, bench.n)?)),
];

const CALLS: u32 = 5;

fn upload(bench: &Bench, host: &mut [f32]) -> Result<Measured> {
    input(bench, 1, bench.n).copy_to(host)?;
    let (microseconds, x) = bench.time(CALLS, || GpuArray::from_slice(bench.dev, [bench.n], host))?;
    Ok(Measured { microseconds, bytes: 4 * bench.n, wrong: sample(&x, 0.0, |k| noise(1, k))? })
}

fn download(bench: &Bench, host: &mut [f32]) -> Result<Measured> {
    let x = input(bench, 1, bench.n).eval()?;
    let (microseconds, ()) = bench.time(CALLS, || x.copy_to(host))?;
    let wrong = (0..bench.n).step_by(4099).find_map(|k| differs(host[k].into(), noise(1, k).into(), 0.0));
    Ok(Measured { microseconds, bytes: 4 * bench.n, wrong })
}
