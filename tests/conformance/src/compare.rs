//! How cases compare a device's results with the host's.

use std::fmt::Debug;
use std::panic::Location;

use gpuarray::prelude::*;

/// Why a case ended early.
pub enum Stop {
    Skip(String),
    Fail(String),
    /// A failure, unless the case needs most of the device's memory.
    OutOfMemory(String),
}

pub type Check<T = ()> = Result<T, Stop>;

impl From<gpuarray::Error> for Stop {
    #[track_caller]
    fn from(error: gpuarray::Error) -> Stop {
        match error {
            // A device says when it lacks `f64` or 64-bit atomics, and is not wrong to.
            gpuarray::Error::Unsupported { message, missing: Some(_), .. } => Stop::Skip(message),
            error @ gpuarray::Error::OutOfMemory { .. } => Stop::OutOfMemory(located(error.to_string())),
            error => failure(format!("unexpected error: {error}")),
        }
    }
}

#[track_caller]
fn located(what: String) -> String {
    let at = Location::caller();
    format!("{what} [{}:{}]", at.file(), at.line())
}

#[track_caller]
fn failure(what: String) -> Stop {
    Stop::Fail(located(what))
}

#[track_caller]
pub fn ensure(holds: bool, what: impl FnOnce() -> String) -> Check {
    if holds { Ok(()) } else { Err(failure(what())) }
}

pub fn needs(present: bool, what: &str) -> Check {
    if present { Ok(()) } else { Err(Stop::Skip(format!("it needs {what}"))) }
}

/// Whether the device is neither CUDA's nor OpenCL's, and so is taken to compile quickly.
pub fn interprets(dev: &Device) -> bool {
    !matches!(dev.info().backend, gpuarray::BackendKind::Cuda | gpuarray::BackendKind::OpenCl)
}

/// `many` on the CPU backend, and `few` where each new kernel must be compiled. For work whose size
/// matters to the planner, which all backends share.
pub fn affordable<T>(dev: &Device, few: T, many: T) -> T {
    if interprets(dev) { many } else { few }
}

/// Whether `GPUARRAY_TEST_LIGHT` says that a sanitizer or a simulator has made the device slow.
fn is_light() -> bool {
    std::env::var_os("GPUARRAY_TEST_LIGHT").is_some_and(|value| value != "0")
}

/// Whether the device takes many millions of elements in its stride.
pub fn is_fast(dev: &Device) -> bool {
    dev.info().is_gpu && !is_light()
}

/// `few` in Oclgrind, which says that it is a GPU, and takes minutes over tens of thousands of elements.
pub fn unless_simulated<T>(dev: &Device, many: T, few: T) -> T {
    if dev.info().model.starts_with("Oclgrind") { few } else { many }
}

/// Whether to try so many elements.
pub fn can_afford(dev: &Device, count: usize) -> bool {
    count <= unless_simulated(dev, usize::MAX, 30_000)
}

/// `light` in a light run.
pub fn unless_light<T>(full: T, light: T) -> T {
    if is_light() { light } else { full }
}

/// Skips a case whose whole point is its size, in a light run.
pub fn needs_full_sizes() -> Check {
    needs(!is_light(), "full sizes, and GPUARRAY_TEST_LIGHT is set")
}

/// Skips a case whose kernels or launches race on purpose, in a light run, whose tool would report it or lose track.
pub fn needs_to_race() -> Check {
    needs(!is_light(), "to race, and GPUARRAY_TEST_LIGHT is set")
}

/// `many` on a GPU, for which a library picks its kernels by size, and `few` elsewhere.
pub fn more_on_gpus<T>(dev: &Device, few: T, many: T) -> T {
    if unless_simulated(dev, dev.info().is_gpu, false) { many } else { few }
}

/// Skips a case that compares floats bit for bit on a device that says it cannot match Rust.
pub fn needs_exact_floats(dev: &Device) -> Check {
    needs(dev.info().keeps_denormals && dev.info().exact_division, "denormals and correctly rounded division")
}

/// Equality as `Debug` sees it: exact, with the two zeros apart and every NaN alike.
#[track_caller]
pub fn same<T: Debug>(found: T, expected: T) -> Check {
    let (found, expected) = (format!("{found:?}"), format!("{expected:?}"));
    ensure(found == expected, || format!("found {found}, expected {expected}"))
}

/// Runs `found` and compares each element as [`same`] does. `input` describes where one came from.
#[track_caller]
pub fn same_for<T: Element + Debug, const N: usize>(
    found: &Expr<T, N>,
    expected: &[T],
    input: impl Fn(usize) -> String,
) -> Check {
    let found = found.to_vec()?;
    same(found.len(), expected.len())?;
    match found.iter().zip(expected).position(|(a, b)| format!("{a:?}") != format!("{b:?}")) {
        Some(k) => Err(failure(format!("for {} found {:?}, expected {:?}", input(k), found[k], expected[k]))),
        None => Ok(()),
    }
}

#[track_caller]
pub fn holds<T: Element + Debug, const N: usize>(found: &Expr<T, N>, expected: impl IntoIterator<Item = T>) -> Check {
    let expected: Vec<T> = expected.into_iter().collect();
    same_for(found, &expected, |k| format!("element {k} of {}", expected.len()))
}

/// How many times as long the seeded property tests are to run.
pub fn rounds() -> Check<u64> {
    let Ok(text) = std::env::var("GPUARRAY_TEST_ROUNDS") else { return Ok(1) };
    text.parse().map_err(|_| Stop::Fail(format!("GPUARRAY_TEST_ROUNDS is `{text}`, not a count")))
}

/// Compares with `==`, which on large arrays is far faster than [`same`].
#[track_caller]
pub fn equal<T: PartialEq + Debug>(found: &[T], expected: &[T]) -> Check {
    same(found.len(), expected.len())?;
    ensure(found == expected, || {
        let wrong: Vec<usize> = (0..found.len()).filter(|&k| found[k] != expected[k]).collect();
        let (k, counts) = (wrong[0], format!("{} of {} elements differ", wrong.len(), found.len()));
        format!("{counts}: at {k} found {:?}, expected {:?}", found[k], expected[k])
    })
}

/// Says which of a case's many inputs a failure belongs to.
pub fn within(outcome: Check, input: impl FnOnce() -> String) -> Check {
    outcome.map_err(|stop| match stop {
        Stop::Fail(what) => Stop::Fail(format!("{what}, for {}", input())),
        skip => skip,
    })
}

/// Checks that a call failed, with each of `phrases` in its message.
#[track_caller]
pub fn fails<T>(outcome: gpuarray::Result<T>, phrases: &[&str]) -> Check {
    let Err(error) = outcome else {
        return Err(failure(format!("succeeded, but should have failed with {phrases:?}")));
    };
    ensure(phrases.iter().all(|phrase| error.to_string().contains(phrase)), || {
        format!("failed with `{error}`, expected {phrases:?}")
    })
}

/// Checks that `outcome` failed with each of `phrases`, and names the line of this call.
#[track_caller]
pub fn fails_here<T>(outcome: gpuarray::Result<T>, phrases: &[&str]) -> Check {
    let at = Location::caller();
    fails(outcome, &[phrases, &[&*format!("{}:{})", at.file(), at.line())]].concat())
}

/// The kernels that the device has compiled, or loaded from the disk cache.
pub fn kernels(dev: &Device) -> u64 {
    dev.stats().compiles + dev.stats().cache_hits
}

/// Runs `work` with only `room` bytes left to allocate, and counts its launches. For `alone` cases.
#[track_caller]
pub fn launches<T>(dev: &Device, room: usize, work: impl FnOnce() -> gpuarray::Result<T>) -> Check<(u64, T)> {
    let before = dev.stats();
    dev.set_memory_limit(before.bytes_in_use.saturating_add(room));
    let outcome = work();
    dev.set_memory_limit(usize::MAX);
    Ok((dev.stats().launches - before.launches, outcome?))
}

#[track_caller]
pub fn close(found: f64, expected: f64, relative: f64) -> Check {
    ensure((found - expected).abs() <= relative * expected.abs(), || {
        format!("found {found}, expected {expected} within {relative:e}")
    })
}

pub fn vector<T: Element>(dev: &Device, data: &[T]) -> Check<GpuArray<T, 1>> {
    Ok(GpuArray::from_slice(dev, [data.len()], data)?)
}

/// Checks that a closure gives on `dev` what it gives on the host, for each of `inputs`. A second
/// closure may stand in on the host, where a debug build would panic on overflow.
macro_rules! agrees {
    ($dev:expr, $inputs:expr, $closure:expr) => {
        agrees!($dev, $inputs, $closure, $closure)
    };
    ($dev:expr, $inputs:expr, $closure:expr, $on_host:expr) => {{
        let inputs = $inputs;
        let found = broadcast!($closure, $crate::compare::vector($dev, &inputs[..])?);
        let expected: Vec<_> = inputs.iter().copied().map($on_host).collect();
        $crate::compare::same_for(&found, &expected, |k| format!("{:?}", inputs[k]))
    }};
}
pub(crate) use agrees;
