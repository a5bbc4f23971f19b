//! A small test that a device must pass before it is used, unless its platform is one that the whole suite is run on.
//!
//! Some OpenCL compilers turn valid kernels into wrong numbers, with no error. Each check runs one of our algorithms on
//! integers, or on floats that hold them exactly, so the answer does not depend on how the device rounds.

use std::fmt::Debug;

use gpuarray_core::{Complex, Context, Device, Error, GpuArray, Result, Usage};
use gpuarray_kernels::Cache;

use crate::driver::OpenCl;
use crate::maker::Maker;
use crate::platforms::Found;

/// What the cache holds for a device that passed. For one that failed, it holds the reason.
const PASSED: &str = "passed";

/// Fails, with the reason, if the device gives a wrong answer or none. It is asked once, and the result is remembered
/// with the kernel cache.
pub fn verdict(found: &'static Found) -> Result<(), String> {
    // Options that PoCL is told to add make it another compiler than the one that was tested.
    if found.maker.is_tested() && (found.maker != Maker::Pocl || std::env::var_os("POCL_EXTRA_BUILD_FLAGS").is_none()) {
        return Ok(());
    }
    let cache = Cache::from_environment();
    let key = ["known answers", env!("CARGO_PKG_VERSION"), &found.cache_key(), &found.build_options];
    let entry = cache.as_ref().map(|cache| cache.entry(&key));
    let remembered = || entry.as_ref()?.read().and_then(|bytes| String::from_utf8(bytes).ok());
    let result = match found.verdict.get().cloned().or_else(remembered) {
        Some(known) => known,
        None => {
            let result = run(found)?;
            if let Some(draft) = entry.and_then(|entry| entry.draft()) {
                draft.commit(result.as_bytes());
            }
            result
        }
    };
    match found.verdict.get_or_init(|| result).as_str() {
        PASSED => Ok(()),
        why => Err(format!(
            "{} ({}) failed a known-answer test: {why}. Update its driver, or use another device",
            found.info.model, found.info.driver
        )),
    }
}

/// Runs the test on a context of its own, so that the user's counters start from zero. An error may pass with time.
fn run(found: &'static Found) -> Result<String, String> {
    let device = Device::new(OpenCl::open(found)?);
    let mut outcomes = CHECKS.iter().map(|(what, check)| (what, check(&device)));
    let failure = outcomes.find_map(|(what, outcome)| Some((what, outcome.transpose()?)));
    device.trim();
    match failure {
        None => Ok(PASSED.to_owned()),
        Some((what, Ok(difference))) => Ok(format!("{what} gave {difference}")),
        Some((_, Err(error @ Error::OutOfMemory { .. }))) => Err(format!("it could not be tested: {error}")),
        Some((what, Err(error))) => Ok(format!("{what} ended with \"{error}\"")),
    }
}

/// How the result differed, if it did.
type Check = fn(&Device) -> Result<Option<String>>;

fn compare<T: PartialEq + Debug>(found: Vec<T>, expected: impl IntoIterator<Item = T>) -> Result<Option<String>> {
    let wrong = found.into_iter().zip(expected).find(|(found, expected)| found != expected);
    Ok(wrong.map(|(found, expected)| format!("{found:?}, not {expected:?}")))
}

/// A prime, and enough for several groups.
const LEN: usize = 20_011;

/// The numbers under 101, out of order.
fn samples() -> impl Iterator<Item = i32> + Clone {
    (0..LEN as i32).map(|k| (k * 37 + 11) % 101)
}

fn integers(device: &Device) -> Result<GpuArray<i32, 1>> {
    GpuArray::from_slice(device, [LEN], &samples().collect::<Vec<_>>())
}

fn floats(device: &Device) -> Result<GpuArray<f32, 1>> {
    GpuArray::from_slice(device, [LEN], &samples().map(|x| x as f32).collect::<Vec<_>>())
}

const CHECKS: [(&str, Check); 10] = [
    ("arithmetic", |device| compare((floats(device)? * 3.0 - 7.0).to_vec()?, samples().map(|x| x as f32 * 3.0 - 7.0))),
    // It gets the memory that the last check has left.
    ("clearing a buffer", |device| {
        let zeros = GpuArray::<i32, 1>::from_buffer(device, [LEN], device.create_buffer::<i32>(LEN, Usage::Input)?)?;
        compare(zeros.to_vec()?, [0; LEN])
    }),
    ("a test for NaN", |device| {
        let x = GpuArray::from_slice(device, [3], &[f32::NAN, f32::INFINITY, 1.0])?;
        #[expect(clippy::eq_op, reason = "a compiler that takes this for zero is what is looked for")]
        compare((&x - &x).equal(0.0).to_vec()?, [false, false, true])
    }),
    ("a sum", |device| compare(floats(device)?.sum().to_vec()?, [samples().sum::<i32>() as f32])),
    ("an argmax", |device| compare(floats(device)?.argmax().to_vec()?, samples().position(|x| x == 100))),
    ("the sums of columns", |device| {
        let table = GpuArray::from_slice(device, [500, 40], &samples().take(20_000).collect::<Vec<_>>())?;
        let column = |first| samples().take(20_000).skip(first).step_by(40).map(i64::from).sum::<i64>();
        compare(table.sum_axis::<1>(0).to_vec()?, (0..40).map(column))
    }),
    ("a running sum", |device| {
        let sums = samples().scan(0, |sum, x| Some(*sum + i64::from(x)).inspect(|next| *sum = *next));
        compare(integers(device)?.cumsum(0).to_vec()?, sums)
    }),
    ("a sort", |device| {
        let mut sorted: Vec<_> = samples().collect();
        sorted.sort_unstable();
        compare(integers(device)?.sort(0).to_vec()?, sorted)
    }),
    ("a Fourier transform", |device| {
        let wave = |k: usize| Complex::new([1.0f32, 0.0, -1.0, 0.0][k % 4], 0.0);
        let spectrum = GpuArray::from_slice(device, [64], &(0..64).map(wave).collect::<Vec<_>>())?.fft(0).to_vec()?;
        let rounded = spectrum.iter().map(|z| (z.re.round(), z.im.round())).collect();
        compare(rounded, (0..64).map(|k| (if k % 32 == 16 { 32.0 } else { 0.0 }, 0.0)))
    }),
    ("a division by zero", |device| match (1 / integers(device)?).to_vec() {
        Err(Error::Fault { .. }) => Ok(None),
        outcome => outcome.map(|_| Some("numbers, not an error".to_owned())),
    }),
];
