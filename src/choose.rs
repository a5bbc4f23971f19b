//! Finds the devices, and picks one.

use std::sync::OnceLock;

use gpuarray_core::__backend::current_device;

use crate::backend::{BUILT_IN, Provider, providers};
use crate::{BackendKind, Device, DeviceInfo, Error, Result};

const VARIABLE: &str = "GPUARRAY_DEVICE";

/// Each of a backend's devices by its number, or why it will not do; or why the backend has none.
fn list(provider: &dyn Provider) -> Result<Vec<Result<DeviceInfo>>> {
    let name = provider.name();
    let numbered = provider.devices().map_err(|reason| Error::unavailable(name, reason))?.into_iter().enumerate();
    Ok(numbered.map(|(k, info)| info.map_err(|reason| Error::unavailable(format!("{name}:{k}"), reason))).collect())
}

/// Every device that passes its test, and the error for each other one and for each backend that has none.
fn survey() -> impl Iterator<Item = Result<DeviceInfo>> {
    providers().into_iter().flat_map(|provider| {
        let tested = move |(number, info): (usize, Result<DeviceInfo>)| {
            let info = info?;
            provider.check(number).map_err(|reason| Error::unavailable(&info.name, reason)).map(|()| info)
        };
        list(provider).unwrap_or_else(|error| vec![Err(error)]).into_iter().enumerate().map(tested)
    })
}

/// Opens the first of a backend's devices that is `wanted` and will open, GPUs first. The error has every reason.
fn open_first(provider: &dyn Provider, wanted: impl Fn(&DeviceInfo) -> bool) -> Result<Device> {
    let mut listed: Vec<_> = list(provider)?.into_iter().enumerate().collect();
    listed.retain(|(_, info)| info.as_ref().map_or(true, &wanted));
    listed.sort_by_key(|(_, info)| !info.as_ref().is_ok_and(|info| info.is_gpu));
    let mut reasons = Vec::new();
    for (number, info) in listed {
        match info.and_then(|_| provider.open(number)) {
            Err(Error::Unavailable { reason, .. }) => reasons.push(reason),
            outcome => return outcome,
        }
    }
    reasons.dedup();
    Err(Error::unavailable(
        provider.name(),
        if reasons.is_empty() { "it has no GPU".to_owned() } else { reasons.join("; ") },
    ))
}

/// Every device that can be opened: CUDA's, then OpenCL's, then the CPU, then those of [other backends](crate::backend).
///
/// [`unavailable_devices`] says why any other is not among them.
pub fn devices() -> Vec<DeviceInfo> {
    survey().flatten().collect()
}

/// An [`Error::Unavailable`], with the reason, for each backend that is missing and each device that is refused.
pub fn unavailable_devices() -> Vec<Error> {
    survey().filter_map(Result::err).collect()
}

/// Opens a device by name: `cuda:0`, `opencl:1` or `cpu`. With no number, it is the backend's first
/// usable GPU, or else its first usable device. Case and outer spaces are ignored.
///
/// A name always gives the same device, with the same memory pool and compiled kernels. If it is not
/// there, the error says why and what to install; no other device is tried.
pub fn open_device(name: &str) -> Result<Device> {
    let asked = name.trim().to_lowercase();
    let (family, number) =
        asked.split_once(':').map_or((&*asked, None), |(family, number)| (family, Some(number.parse())));
    let providers = providers();
    match (providers.iter().find(|provider| provider.name() == family), number) {
        (Some(provider), Some(Ok(number))) => provider.open(number),
        (Some(&provider), None) => open_first(provider, |_| true),
        _ => {
            let mut names: Vec<_> = providers.iter().map(|provider| format!("`{}`", provider.name())).collect();
            let last = names.pop().unwrap_or_default();
            let rule = format!("a device is named {} or {last}, or with a number, as in `cuda:0`", names.join(", "));
            Err(Error::unavailable(name.trim(), rule))
        }
    }
}

/// The current device: the last that this thread called [`Device::make_current`] on, else the one that
/// the variable `GPUARRAY_DEVICE` names, else the best there is, in the order CUDA, OpenCL GPU, CPU.
pub fn device() -> Result<Device> {
    if let Some(device) = current_device() {
        return Ok(device);
    }
    let named = std::env::var_os(VARIABLE).unwrap_or_default();
    match named.to_string_lossy().trim() {
        "" => best(),
        name => open_device(name).map_err(|error| match error {
            Error::Unavailable { name, reason, .. } => {
                Error::unavailable(name, format!("{reason} ({VARIABLE} asks for it)"))
            }
            other => other,
        }),
    }
}

fn best() -> Result<Device> {
    static BEST: OnceLock<Device> = OnceLock::new();
    if let Some(device) = BEST.get() {
        return Ok(device.clone());
    }
    // OpenCL on a CPU is slower to start than our own backend, so it serves only if that is left out.
    let is_wanted = |info: &DeviceInfo| info.is_gpu || info.backend == BackendKind::Cpu || !cfg!(feature = "cpu");
    let mut reasons = Vec::new();
    for provider in BUILT_IN {
        match open_first(provider, is_wanted) {
            Ok(device) => return Ok(BEST.get_or_init(|| device).clone()),
            Err(error) => reasons.push(error.to_string()),
        }
    }
    Err(Error::unavailable("any", reasons.join("; ")))
}
